"""Following a value from step to step, so that a step encodes only what it changed.

For a list or dict, a `Tracked` keeps the items that its bytes were made from. The next value reuses
the bytes of the items that are the same objects, and encodes the rest, along with any item that the
step's writes hold. That is exact for `append`, `pop`, `sort` and assignment in place. Only an edit
inside an old item escapes it, whether a node or a reducer made it, and `compare` finds those.
"""

from __future__ import annotations

import itertools
import threading
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

from foldgraph._codec import SetEncoder, decode, encode, entry_sizes, header_of
from foldgraph._state.copying import ATOMS, begins_with, same
from foldgraph._storage.image import Blob, Span, appended, spliced
from foldgraph.types import Overwrite

Written: TypeAlias = Sequence[tuple[Any, bytes]]
"""The values that a step wrote to a key, each with its bytes."""

_WORTH_SPLICING = 1024
_SMALLEST_ENTRY = 64
"""Where the entries take fewer bytes than this, encoding them is quicker than finding them."""

_SETS = (set, frozenset)
_MANY_MEMBERS = 64

_NEW = -1
_reading = threading.RLock()


class Tracked:
    """The stored bytes of one key, and what they were made from.

    Attributes:
        is_read: Whether there is a value. One that comes from storage is decoded by `read`.
        is_exact: Whether all of `blob` was made from, or compared with, the value in this step.
        new_entries: How many entries the last `follow` encoded, if it reused the others.
    """

    __slots__ = (
        "key",
        "blob",
        "is_read",
        "is_exact",
        "new_entries",
        "value",
        "_items",
        "_sizes",
        "_sets",
    )

    def __init__(self, key: str, blob: Blob) -> None:
        self.key = key
        self.blob = blob
        self.is_read = False
        self.is_exact = True
        self.new_entries = 0
        self.value: Any = None
        self._items: Any = None
        self._sizes: list[int] | None = None
        self._sets: SetEncoder | None = None

    def encoded(self, value: Any, expected: bytes = b"") -> bytes:
        """`encode`, for a value of this key or a write to it."""
        if type(value) in _SETS and len(value) >= _MANY_MEMBERS:
            self._sets = self._sets or SetEncoder()
            if blob := self._sets.encode(value):
                return expected if blob == expected else blob
        return encode(value, self.key, expected)

    def read(self) -> Any:
        """The value, decoded on the first call."""
        with _reading:
            if not self.is_read:
                self.hold(decode(bytes(self.blob), self.key), self.blob)
        return self.value

    def hold(self, value: Any, blob: Blob, *, is_exact: bool = True) -> None:
        """Take `value`, whose bytes are `blob`."""
        self.value, self.blob, self.is_exact, self._sizes = value, blob, is_exact, None
        self._items = value.copy() if type(value) is list or type(value) is dict else None
        self.is_read = True

    def stands_for(self, value: Any) -> bool:
        """Whether `value` is the one that it holds, or has the very same items."""
        if self._items is None:
            return self.is_read and value is self.value
        return type(value) is type(self._items) and self._has_items_of(value, by_equality=False)

    def as_stored(self) -> Any:
        """The value without the items that were added or removed in place since it was stored."""
        is_whole = self._items is None or same(self.value, self._items)
        return self.value if is_whole else self._items.copy()

    def follow(self, value: Any, written: Written, keeps_items: bool) -> None:
        """Move on to `value`. With `keeps_items`, no code of the user's can have rebuilt them."""
        is_same = not written and value is self.value and self.is_read
        if is_same and (self._items is None or same(value, self._items)):
            self.is_exact = type(value) in ATOMS
            return
        for each, blob in written:
            if each is value:
                self.hold(value, blob)
                return
        is_alike = self._items is not None and type(value) is type(self._items)
        is_worth_it = (
            is_alike and len(self.blob) + sum(len(blob) for _, blob in written) >= _WORTH_SPLICING
        )
        if is_worth_it and (
            self._append(value, written, keeps_items) or self._splice(value, written)
        ):
            return
        self.hold(value, self.encoded(value))

    def compare(self) -> bool:
        """Encode the whole value, and say whether it had been edited inside."""
        value, expected = self.as_stored(), bytes(self.blob)
        blob = self.encoded(value, expected)
        self.is_exact = True
        if blob is expected:
            return False
        self.blob, self._sizes = blob, None
        self._items = None if self._items is None else value.copy()
        return True

    def _has_items_of(self, value: Any, *, by_equality: bool) -> bool:
        # `==` is ten times as fast on the same objects. It takes 1 and True for the same, so
        # replacing one with the other counts as an edit inside an item.
        if by_equality:
            return same(value, self._items)
        return len(value) == len(self._items) and _begins_with(value, self._items)

    def _append(self, value: Any, written: Written, keeps_items: bool) -> bool:
        """Follow a value that has only grown at its end, in a time that depends on the growth."""
        items, count = self._items, len(self._items)
        if len(value) <= count:
            return False
        is_list = type(value) is list
        tail: Any = value[count:] if is_list else dict(itertools.islice(value.items(), count, None))
        old_header = header_of(items)
        if is_list and _consists_of(tail, written):
            items += tail
            if not self._has_items_of(value, by_equality=keeps_items):
                del items[count:]
                return False
            more = b"".join([blob[len(header_of(each)) :] for each, blob in written])
        elif _begins_with(value, items) and _held_by(written).isdisjoint(map(id, _values(items))):
            more = encode(tail, self.key)[len(header_of(tail)) :]
            self._items = value.copy()
        else:
            return False
        self.blob = appended(self.blob, old_header, header_of(value), more)
        self.value, self.is_exact, self._sizes = value, count == 0, None
        self.new_entries = len(tail)
        return True

    def _splice(self, value: Any, written: Written) -> bool:
        """Follow a value whose items have moved, unless most of them are new."""
        items = self._items
        if len(self.blob) < _SMALLEST_ENTRY * len(items):
            return False
        if set(map(id, _values(items))).isdisjoint(map(id, _values(value))):
            return False
        runs = _runs(items, value, _held_by(written))
        self.new_entries = sum(length for old, _, length in runs if old == _NEW)
        if 2 * self.new_entries > len(value):
            return False
        old_sizes = self._sizes or entry_sizes(bytes(self.blob))
        offsets = list(itertools.accumulate(old_sizes, initial=len(header_of(items))))
        entries = value if type(value) is list else list(value.items())
        spans: list[Span] = [header_of(value)]
        sizes: list[int] = []
        for old, start, length in runs:
            if old == _NEW:
                fresh = type(value)(entries[start : start + length])
                blob = encode(fresh, self.key)
                spans.append(blob[len(header_of(fresh)) :])
                sizes += entry_sizes(blob)
            else:
                spans.append((offsets[old], offsets[old + length] - offsets[old]))
                sizes += old_sizes[old : old + length]
        self.hold(value, spliced(self.blob, spans), is_exact=False)
        self._sizes = sizes
        return True


def _values(container: Any) -> Any:
    return container.values() if type(container) is dict else container


def _begins_with(container: Any, start: Any) -> bool:
    if type(container) is dict and not begins_with(container.values(), start.values()):
        return False
    return begins_with(container, start)


def _consists_of(items: list[Any], written: Written) -> bool:
    """Whether `items` are exactly those of the written lists."""
    flat: list[Any] = []
    for value, _ in written:
        if type(value) is not list:
            return False
        flat += value
    return len(flat) == len(items) and begins_with(items, flat)


def _held_by(written: Written) -> set[int]:
    """The ids of what the writes hold, down to the items in `{"upsert": {"group": [item]}}`."""
    level = [value.value if type(value) is Overwrite else value for value, _ in written]
    held = set(map(id, level))
    for _ in range(3):
        level = [
            item
            for each in level
            if type(each) in (list, dict, tuple)
            for item in _values(each)
            if type(item) not in ATOMS
        ]
        held.update(map(id, level))
    return held


def _marks(container: Any) -> Iterable[Hashable]:
    """What tells each entry from any other."""
    if type(container) is list:
        return map(id, container)
    return zip(map(id, container), map(id, container.values()), strict=True)


def _runs(old: Any, new: Any, changed: set[int]) -> list[list[int]]:
    """Each stretch of `new`: its start in `old` (or `_NEW`), its start in `new`, its length."""
    places: dict[Hashable, int] = dict(zip(_marks(old), itertools.count()))
    if not changed.isdisjoint(map(id, _values(old))):
        is_changed: Iterator[bool] = map(changed.__contains__, map(id, _values(old)))
        places.update(dict.fromkeys(itertools.compress(_marks(old), is_changed), _NEW))
    runs: list[list[int]] = []
    expected = None
    for start, place in enumerate(map(places.get, _marks(new), itertools.repeat(_NEW))):
        if place == expected:
            runs[-1][2] += 1
        else:
            runs.append([place, start, 1])
        expected = _NEW if place == _NEW else place + 1
    return runs
