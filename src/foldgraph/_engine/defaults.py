"""The state that a run starts from, and making each default count exactly once."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from foldgraph._state.copying import same
from foldgraph._state.fold import State, Write
from foldgraph._state.schema import Field
from foldgraph.channels._value import overwritten
from foldgraph.channels.base import MISSING
from foldgraph.errors import UnstorableValueError
from foldgraph.types import Overwrite

if TYPE_CHECKING:
    from foldgraph._engine.run import Run


def starting_state(run: Run, stored: Mapping[str, Any]) -> State:
    """`stored`, with a start for each key that it lacks."""
    state = State.restore(run.plan.layout, stored)
    for field in run.plan.layout.defaulted if run.recorder else ():
        is_made_here = field.in_class and not field.reducer and field.name not in stored
        if is_made_here and not _can_be_stored(state.values[field.name]):
            del state.values[field.name]  # such as a lock: the class makes one for each reader
    return state


def first_writes(run: Run, given: Any, writes: list[Write]) -> list[Write]:
    """A new thread's input, changed so that it does not add to a default that it includes."""
    layout, values, by_key = run.plan.layout, run.state.values, dict(writes)
    whole: dict[str, Any] = {}
    for field in layout.defaulted:
        key = field.name
        if not field.reducer or same(values[key], _empty(field)):
            continue
        if field.in_class and isinstance(given, field.schema) and key in run.plan.input.key_set:
            whole[key] = getattr(given, key)
        elif _parent_has_default(run, field, values[key]):
            if key in by_key:
                whole[key] = by_key[key]
            elif key in run.plan.output.key_set and _builds_up(run, field, values[key]):
                values[key] = _empty(field)
    for key, value in whole.items():
        if overwritten(value) is MISSING:
            # `add_messages` also converts what it is given.
            is_converted = key in layout.preparers and value is not None
            whole[key] = Overwrite(layout.folds[key](MISSING, [value]) if is_converted else value)
    return list((by_key | whole).items()) if whole else writes


def _empty(field: Field) -> Any:
    return field.channel.from_checkpoint(MISSING).checkpoint()


def _builds_up(run: Run, field: Field, default: Any) -> bool:
    """Whether the reducer can get from empty to `default`. A product cannot get from 0 to 1."""
    empty, folds = _empty(field), run.plan.layout.folds
    try:
        return empty is not MISSING and same(folds[field.name](empty, [default]), default)
    except Exception:
        return False


def _parent_has_default(run: Run, field: Field, default: Any) -> bool:
    """Whether this graph is a node of another, whose key starts from the same default."""
    caller = run.caller
    if caller is None or getattr(caller.acting.bound, "_plan", None) is not run.plan:
        return False
    above = caller.run.plan.layout.fields.get(field.name)
    if above is None or above.reducer is None or above.default is None:
        return False
    return above.schema is field.schema or same(above.default(), default)


def _can_be_stored(value: Any) -> bool:
    from foldgraph._codec import encode

    try:
        encode(value)
    except UnstorableValueError:
        return False
    return True
