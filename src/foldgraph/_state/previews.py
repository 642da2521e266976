"""The state that a router sees when its task's writes cannot be folded for good yet.

A router sees its own node's writes. In a parallel step, or under retries, the step's real fold
comes later, so each write is folded twice: once as a preview, and once for good. A reducer of the
user's may edit its arguments, and then the preview must not reach the real values.

Most reducers only join the write to the value, and never look at an old item. That is tried first,
on `_StandIn`s for the items, which nothing can be done with. It costs no copy.

Any other reducer previews on a `_Shadow`: deep copies of the value's items. They are made once in a
run, and each preview gets only a list or dict of its own around them. Almost every reducer leaves
the items alone, and then the router is shown the real items again. That is checked after each
preview while it is cheap, and otherwise once a step; if the check fails then, the step's routers
are asked again. A key whose reducer was caught gets a fresh deep copy for each preview from then
on.
"""

from __future__ import annotations

import threading
from collections.abc import Iterable
from contextlib import suppress
from enum import Enum
from typing import Any, NoReturn

from foldgraph._state.copying import (
    ATOMS,
    begins_with,
    detached,
    fields_or_itself,
    plain_copy,
    same,
    with_fields,
)
from foldgraph._state.fold import State, Update
from foldgraph.channels._reducer import FoldAll
from foldgraph.types import Overwrite

_CHEAP_TO_CHECK = 64
"""A shadow with at most this many containers is checked after each preview."""


class Previews:
    """The previews of one run. `editing` has the keys whose reducers are known to edit items."""

    def __init__(self, editing: set[str]) -> None:
        self._editing = editing
        self._shadows: dict[str, _Shadow] = {}
        self._unchecked: set[str] = set()
        self._curious: set[str] = set()  # the keys whose reducers do more than join
        self._lock = threading.Lock()

    def fold(self, state: State, update: Update, step: int) -> State:
        """The state after `update` alone, leaving `state` and `update` fit to fold again."""
        layout = state.layout
        risky = {
            key
            for key, value in update.writes
            # Folding uses an iterator up.
            if key in layout.impure or (key in layout.accumulating and hasattr(value, "__next__"))
        }
        own_channels = layout.impure & state.channels.keys()
        channels = {key: detached(state.channels[key]) for key in own_channels}
        if not risky:
            return state.replacing({}, channels).fold([update], step)
        writes = [(key, detached(value) if key in risky else value) for key, value in update.writes]
        held = state.holding(risky)
        if len(dict(writes)) == len(writes):
            joined = {
                key: self._joined(state, key, value) for key, value in update.writes if key in risky
            }
            risky -= {key for key in joined if joined[key]}
            writes = [(key, joined.get(key) or value) for key, value in writes]
        keys = (risky & held.keys()) - state.channels.keys()
        with self._lock:
            copies = {key: self._copy(key, held[key]) for key in keys}
            self._unchecked |= keys & self._shadows.keys()
            after = state.replacing(copies, channels).fold([update._replace(writes=writes)], step)
            values = after.holding(keys)
            for key in keys & self._shadows.keys():
                shadow = self._shadows[key]
                if not shadow.is_cheap_to_check or self._check(key):
                    values[key] = shadow.with_real_items(values[key])
        return after

    def _joined(self, state: State, key: str, write: Any) -> Overwrite | None:
        """The key's value after `write`, if its reducer does no more than put that at the end."""
        value: Any = state.holding((key,)).get(key)
        is_long = type(value) is type(write) in (list, dict) and len(value) > _CHEAP_TO_CHECK
        if not is_long or key in self._curious or key not in state.layout.folds:
            return None
        fold, write = state.layout.folds[key], detached(write)
        # A reducer can still ask a stand-in for its type. Then the write's own items give it away.
        with suppress(_LookedAt, Exception):
            on_its_own_items = same(fold(detached(write), [detached(write)]), _join(write, write))
            if on_its_own_items and _only_joins(fold, _stand_ins_for(value), write):
                return Overwrite(_join(value, write))
        self._curious.add(key)
        return None

    def were_right(self) -> bool:
        """Whether the previews since the last call showed each router its own writes alone."""
        with self._lock:
            verdicts = [self._check(key) for key in list(self._unchecked)]
            self._shadows = {key: each for key, each in self._shadows.items() if not each.is_stale}
        return all(verdicts)

    def _copy(self, key: str, value: Any) -> Any:
        if key not in self._editing and type(value) in (list, dict):
            shadow = self._shadows.get(key) or self._shadows.setdefault(key, _Shadow())
            copy = shadow.copy_of(value)
            if shadow.can_be_checked:
                return copy
            self._editing.add(key)
        self._shadows.pop(key, None)
        return detached(value)

    def _check(self, key: str) -> bool:
        self._unchecked.discard(key)
        if key in self._shadows and self._shadows[key].is_unedited():
            return True
        self._editing.add(key)
        self._shadows.pop(key, None)
        return False


class _LookedAt(BaseException):
    """A reducer has used a `_StandIn`."""


class _StandIn:
    """Takes the place of an item, and can only be moved about."""

    __slots__ = ()

    def _refuse(self, *args: Any) -> NoReturn:
        raise _LookedAt

    __getattribute__ = __setattr__ = __eq__ = __hash__ = __bool__ = __repr__ = _refuse
    __getitem__ = __setitem__ = __iter__ = __len__ = __contains__ = __lt__ = __add__ = _refuse


_stand_ins: list[_StandIn] = []


def _stand_ins_for(value: Any) -> Any:
    _stand_ins.extend([_StandIn() for _ in range(len(value) - len(_stand_ins))])
    return (
        dict(zip(value, _stand_ins, strict=False))
        if type(value) is dict
        else _stand_ins[: len(value)]
    )


def _only_joins(fold: FoldAll, value: Any, write: Any) -> bool:
    expected = _join(value, write)
    made = fold(value, [detached(write)])
    return same(made, expected) and list(made) == list(expected)


def _join(value: Any, write: Any) -> Any:
    return value | write if type(value) is dict else value + write


class _Shadow:
    """Deep copies of the items of a list or dict, which can tell whether they have been edited."""

    def __init__(self) -> None:
        self.can_be_checked = True
        self._copies: dict[int, Any] = {}  # by the id of the real item
        self._real: dict[int, Any] = {}  # by the id of the copy
        self._in_use = 0
        self._last: tuple[Any, Any, Any] | None = None  # a value, its items then, their copies
        # Everything in the copies that can be edited, and what each held when it was made.
        self._containers: list[Any] = []
        self._contents: list[Any] = []
        self._arrays: list[tuple[Any, bytes]] = []

    @property
    def is_cheap_to_check(self) -> bool:
        return len(self._containers) <= _CHEAP_TO_CHECK and not self._arrays

    @property
    def is_stale(self) -> bool:
        """Whether most of its items have left the value."""
        return len(self._copies) > 2 * self._in_use + _CHEAP_TO_CHECK

    def copy_of(self, value: list[Any] | dict[Any, Any]) -> Any:
        """A new container that holds the copies of the items of `value`."""
        if not (self._last and self._last[0] is value and same(value, self._last[1])):
            self._in_use = len(value)
            items = value.values() if isinstance(value, dict) else value
            new = {id(each): each for each in items if type(each) not in ATOMS}
            self._add([item for address, item in new.items() if address not in self._copies])
            self._last = value, value.copy(), _swapped(value, self._copies)
        return self._last[2].copy()

    def with_real_items(self, value: Any) -> Any:
        """`value`, which a reducer made from `copy_of`, with each copy turned back."""
        assert self._last is not None
        _, real, copies = self._last
        if type(value) is type(real) is list and begins_with(value, copies):
            return real + _swapped(value[len(real) :], self._real)
        return _swapped(value, self._real) if type(value) in (list, dict) else value

    def is_unedited(self) -> bool:
        # A container's items are the very objects that were noted, which `==` skips at once.
        return same(self._containers, self._contents) and all(
            array.tobytes() == held for array, held in self._arrays
        )

    def _add(self, items: list[Any]) -> None:
        bodies = list(map(fields_or_itself, items))
        copies = plain_copy(bodies)
        if copies is not None:  # plain data can simply be compared with what it was copied from
            self._containers += copies
            self._contents += bodies
            copies = list(map(with_fields, items, copies))
        else:
            copies = list(map(detached, items))
            # What could not be copied is a client, say, which changes by itself.
            self._watch([a for a, b in zip(copies, items, strict=True) if a is not b], set())
        self._copies.update(zip(map(id, items), copies, strict=True))
        self._real.update(zip(map(id, copies), items, strict=True))

    def _watch(self, values: Iterable[Any], seen: set[int]) -> None:
        for value in values:
            kind = type(value)
            if kind in ATOMS or id(value) in seen:
                continue
            seen.add(id(value))
            if kind is dict or kind is list or kind is set:
                self._containers.append(value)
                self._contents.append(value.copy())
                self._watch(value.values() if kind is dict else value, seen)
            elif isinstance(value, tuple | frozenset):
                self._watch(value, seen)
            elif _is_all_attributes(value):
                self._watch([vars(value), getattr(value, "__pydantic_extra__", None)], seen)
            elif kind.__name__ == "ndarray" and not value.dtype.hasobject:
                self._arrays.append((value, value.tobytes()))
            elif not _is_constant(value):
                self.can_be_checked = False


def _swapped(container: Any, swaps: dict[int, Any]) -> Any:
    items = container.values() if type(container) is dict else container
    swapped = map(swaps.get, map(id, items), items)
    return dict(zip(container, swapped, strict=True)) if type(container) is dict else list(swapped)


def _is_all_attributes(value: Any) -> bool:
    """Whether `value` is an ordinary object, which keeps what it holds in its `__dict__`."""
    if hasattr(value, "__pydantic_fields_set__"):
        return True
    kind: Any = type(value)
    return kind.__new__ is object.__new__ and hasattr(value, "__dict__")


def _is_constant(value: Any) -> bool:
    """By Python's convention, what is hashed by its value, such as a date, never changes."""
    is_code = callable(value) or isinstance(value, Enum)
    return is_code or getattr(type(value), "__hash__", None) not in (None, object.__hash__)
