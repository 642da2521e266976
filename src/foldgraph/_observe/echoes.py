"""Noticing a node that hands an accumulating key's old contents back to its reducer.

It takes evidence that the write was made from the state, and then that the fold really did double
it: `add_messages`, for one, takes the same messages twice without harm. The evidence is a guess,
and chooses only whether to warn.

A subgraph hands back whole keys, so it can also fail the other way: what it removed from a key is
simply absent from its result, and the parent's reducer keeps it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from foldgraph._engine.events import Folded, Interrupted, NodeReturned
from foldgraph._engine.run import Attempt, Listener, Run
from foldgraph._engine.task import CallTask, WrittenTask
from foldgraph._findings import Mistake
from foldgraph._observe.bytecode import usage_of
from foldgraph._state.copying import begins_with, same
from foldgraph._state.fold import StepRejected, Update
from foldgraph.types import Command

_CAN_DOUBLE = frozenset({list, tuple, str, int, float})
_HAS_ITEMS = frozenset({list, dict, set})


class _Echo(NamedTuple):
    """A write that contains what the key held."""

    attempt: Attempt
    update: Update
    key: str
    held: Any
    write: Any
    by_subgraph: bool

    def mistake(self, now: Any) -> Mistake | None:
        if not _doubled(self.held, self.write, now):
            return None
        node, is_edit = self.attempt.node, isinstance(self.attempt.task, WrittenTask)
        fix = f"Return only what is new, and leave {self.key!r} out when nothing is."
        text = (
            f"{'update_state' if is_edit else f'node {node.name!r}'} handed back the {self.key!r} "
            f"that it was given, and the reducer added it again, so {self.held!r:.60} is now "
            f"counted twice. {_merge_changes(self.attempt) if self.by_subgraph else fix}"
        )
        return Mistake("state-echo", text, None if is_edit else node.place, node.name, self.key)


class _Removal(NamedTuple):
    """The items, or a dict's keys, that a subgraph was given and has removed."""

    attempt: Attempt
    update: Update
    key: str
    removed: Sequence[Any]

    def mistake(self, now: Any) -> Mistake | None:
        if type(now) in _HAS_ITEMS:
            if _absent(self.removed, now):
                return None
        elif not same([now], self.removed):
            return None
        node = self.attempt.node
        text = (
            f"the subgraph of node {node.name!r} removed {self.removed!r:.60} from {self.key!r}, "
            "with RemoveMessage or Overwrite. It hands back only what is left, so the parent's "
            f"reducer keeps what was removed. {_merge_changes(self.attempt)}"
        )
        return Mistake("lost-removal", text, node.place, node.name, self.key)


class Echoes(Listener):
    """Remembers suspect writes until their step is folded, and reports those that did harm."""

    def __init__(self) -> None:
        self._suspects: WeakKeyDictionary[Run, list[_Echo | _Removal]] = WeakKeyDictionary()
        self.handlers = {
            NodeReturned: self._on_returned,
            Folded: self._on_folded,
            Interrupted: self._on_interrupted,
        }

    def _on_returned(self, attempt: Attempt, event: NodeReturned) -> None:
        run = attempt.run
        accumulating = run.plan.layout.accumulating
        for key, write in event.update.writes:
            if key in accumulating and type(attempt.task) is not CallTask:
                held = run.position.state.holding((key,)).get(key)
                if type(write) is type(held) and (
                    found := _suspect(attempt, event, key, write, held)
                ):
                    self._suspects.setdefault(run, []).append(found)

    def _on_folded(self, run: Run, event: Folded) -> None:
        for suspect in self._suspects.pop(run, ()) if self._suspects else ():
            is_folded = any(update is suspect.update for update in event.updates)
            if is_folded and (mistake := suspect.mistake(event.state.values.get(suspect.key))):
                try:
                    run.report(mistake)
                except Warning as error:
                    raise StepRejected(error, [suspect.update]) from None

    def _on_interrupted(self, run: Run, event: Interrupted) -> None:
        """A sibling has paused the step, so another run will fold it, and have no suspects."""
        for suspect in self._suspects.pop(run, ()):
            with suppress(StepRejected):
                now = run.preview(suspect.update).values.get(suspect.key)
                if mistake := suspect.mistake(now):
                    run.report(mistake)


def _merge_changes(attempt: Attempt) -> str:
    node = attempt.node
    if node.callee and list(node.callee.graphs()[:1]) == [node.bound]:
        return f'Use add_node({node.name!r}, ..., merge="changes") to pass up only what it wrote.'
    return 'Return only what changed, or add the subgraph as a node with merge="changes".'


def _suspect(
    attempt: Attempt, event: NodeReturned, key: str, write: Any, held: Any
) -> _Echo | _Removal | None:
    kind = type(held)
    if not (kind in _CAN_DOUBLE or kind in _HAS_ITEMS) or not held:
        return None
    by_subgraph = attempt.subgraph_calls is not None and _came_from_subgraph(
        attempt, key, write, held
    )
    if by_subgraph and (removed := _removed_by_subgraph(attempt, key, write, held)):
        return _Removal(attempt, event.update, key, removed)
    if kind not in _CAN_DOUBLE:
        return None
    by_subgraph = by_subgraph and _still_holds(attempt, key, write, held)
    if type(attempt.task) is WrittenTask:
        is_echo = _repeats_snapshot(write, held)
    else:
        is_echo = by_subgraph or _made_from(attempt, event, key, write)
        is_echo = is_echo or (
            attempt.subgraph_calls is not None and _handed_off(attempt, event, key, write, held)
        )
    if not is_echo:
        return None
    return _Echo(
        attempt, event.update, key, list(held) if kind is list else held, write, by_subgraph
    )


def _repeats_snapshot(write: Any, held: Any) -> bool:
    """Whether an edit repeats a list, as it does when it is made from a snapshot's values."""
    if type(held) is not list or len(held) < 2:
        return False
    return same(write[: len(held)], held) and len(set(map(repr, held))) > 1


def _seen(given: Any, key: str) -> Any:
    return given.get(key) if isinstance(given, dict) else getattr(given, key, None)


# Subgraphs


def _came_from_subgraph(attempt: Attempt, key: str, write: Any, held: Any) -> bool:
    """Whether `write` is what a subgraph ended with, after it was given `held`."""
    child = attempt.subgraph
    if child is None or child.ending is None or attempt.node.passes_changes:
        return False
    result = child.ending.position.state.holding((key,)).get(key)
    is_result = result is write or (
        type(write) is type(result) is list
        and len(write) == len(result)
        and begins_with(write, result)
    )
    return is_result and key in child.plan.input.key_set and same(_seen(child.given, key), held)


def _still_holds(attempt: Attempt, key: str, write: Any, held: Any) -> bool:
    assert attempt.subgraph is not None
    if isinstance(held, list | tuple | str):
        return same(write[: len(held)], held)
    return key in attempt.subgraph.plan.layout.accumulating or same(write, held)


def _removed_by_subgraph(attempt: Attempt, key: str, write: Any, held: Any) -> list[Any]:
    assert attempt.subgraph is not None
    inner, outer = attempt.subgraph.plan.layout, attempt.run.plan.layout
    # With a plain key, or a reducer of its own, a subgraph means to end with something else.
    reduces_alike = key in inner.preparers or inner.fields[key].reducer is outer.fields[key].reducer
    if not reduces_alike:
        return []
    if type(held) not in _HAS_ITEMS:
        return [] if write else [held]  # a number or a text that it has reset
    return [] if begins_with(write, held) else _absent(held, write)


def _absent(items: Any, container: Any) -> list[Any]:
    """Those of `items` that `container` lacks."""
    present = set(_marks(container))
    return [item for item, mark in zip(items, _marks(items), strict=True) if mark not in present]


def _marks(items: Any) -> Iterator[str]:
    return (repr(getattr(item, "id", None) or item) for item in items)


def _handed_off(attempt: Attempt, event: NodeReturned, key: str, write: Any, held: Any) -> bool:
    """Whether a subgraph's `Command.PARENT` was built on the list that the subgraph was given."""
    child = attempt.subgraph
    if child is None or child.ending or not isinstance(event.returned, Command | tuple):
        return False
    if type(held) is not list or not same(write[: len(held)], held):
        return False
    if len(write) == len(held) and isinstance(held[0], str | int):
        return False  # it may be a constant, written again
    nodes = child.plan.nodes.values()
    return same(_seen(child.given, key), held) and any(usage_of(n).reads(key) for n in nodes)


# Functions


def _made_from(attempt: Attempt, event: NodeReturned, key: str, write: Any) -> bool:
    given, returned = event.given, event.returned
    seen = _seen(given, key)
    if type(seen) is not type(write) or not seen:
        return False
    if type(write) is not list:
        # Equal numbers and short strings are one object anyway, so identity proves nothing alone.
        if write is seen:
            return returned is given or _spreads(returned, given)
        for each in usage_of(attempt.node).added_to(key):
            if type(each) is type(seen) and seen + each == write:
                return True
        return False
    if write is seen:
        return True
    if len(write) < len(seen):
        return False
    # One constant written twice, as a loop may, is the same object too.
    could_be_constant = len(write) == 1 and isinstance(write[0], str | int)
    if begins_with(write, seen) and not could_be_constant and usage_of(attempt.node).reads(key):
        return True
    visible = attempt.task.node.view.key_set & _keys(given)
    if not (isinstance(returned, dict) and returned.keys() >= visible):
        return False
    return usage_of(attempt.node).copies and same(write[: len(seen)], seen)


def _keys(given: Any) -> Any:
    return given.keys() if isinstance(given, dict) else getattr(given, "__dict__", {}).keys()


def _spreads(result: Any, given: Any) -> bool:
    """Whether `result` looks like `{**state, ...}`."""
    if not (type(result) is dict and type(given) is dict and given.keys() <= result.keys()):
        return False
    return any(result[key] is value for key, value in given.items() if type(value) in (list, dict))


def _doubled(held: Any, write: Any, now: Any) -> bool:
    if type(now) is not type(held) or same(now, write):
        return False
    if isinstance(held, list | tuple):
        last = {id(held[-1]), id(write[min(len(held), len(write)) - 1])}
        return sum(id(item) in last for item in now) > sum(id(item) in last for item in held)
    if isinstance(held, str):
        return len(now) >= len(held) + len(write)
    return bool(now == held + write)
