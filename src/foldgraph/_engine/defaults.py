"""The state that a run starts from, and the cases in which a key's default must stay out of it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from foldgraph._state.copying import same
from foldgraph._state.fold import State
from foldgraph._state.schema import Field
from foldgraph.channels.base import MISSING
from foldgraph.errors import UnstorableValueError

if TYPE_CHECKING:
    from foldgraph._engine.run import Run


def starting_state(run: Run, stored: Mapping[str, Any], given: Any = None) -> State:
    """`stored`, with a start for each key that it lacks. `given` is a new thread's input."""
    state = State.restore(run.plan.layout, stored)
    for field in run.plan.layout.defaulted:
        key = field.name
        if key in stored:
            continue
        if field.reducer and given is not None and _arrives_with_input(run, field, given):
            empty = field.channel.from_checkpoint(MISSING).checkpoint()
            if _builds_up(run.plan.layout.folds[key], empty, state.values[key]):
                run.undefaulted = (*run.undefaulted, key)
                state.values[key] = empty
        elif field.in_class and run.recorder and not _can_be_stored(state.values[key]):
            state.values[key] = MISSING  # such as a lock: the class makes one for each reader
        if state.values[key] is MISSING:
            del state.values[key]
    return state


def _arrives_with_input(run: Run, field: Field, given: Any) -> bool:
    """Whether the default is counted elsewhere: in an instance, or in the graph around this one."""
    if field.in_class and isinstance(given, field.schema):
        return True
    caller = run.caller
    if caller is None or getattr(caller.acting.bound, "_plan", None) is not run.plan:
        return False
    above = caller.run.plan.layout.fields.get(field.name)
    return bool(above and above.reducer and above.default)


def _builds_up(fold: Callable[..., Any], empty: Any, default: Any) -> bool:
    """Whether the reducer can get from `empty` to `default`. A product cannot get from 0 to 1."""
    try:
        return isinstance(default, list | dict | set) or same(fold(empty, [default]), default)
    except Exception:
        return False


def _can_be_stored(value: Any) -> bool:
    from foldgraph._codec import encode

    try:
        encode(value)
    except UnstorableValueError:
        return False
    return True
