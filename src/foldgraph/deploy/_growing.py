"""Sparing a replay the decoding and encoding of a long list's old items at every step.

Each step is loaded from its own checkpoint, so a conversation of n steps would be decoded n times.
Instead, the items that one checkpoint shares with the last are kept along with their bytes, and
only the others are decoded. In the same way, only the new items of a step's result are encoded.

That is right as long as no reducer or router edits an old item in place. So each item is encoded
once more when it is let go. If it has changed, the replay begins again, and keeps nothing.
"""

from __future__ import annotations

import dataclasses
import itertools
import operator
from bisect import bisect
from collections.abc import Mapping
from typing import Any

from foldgraph._codec import encode, entry_sizes, header_of
from foldgraph._engine.plan import Plan
from foldgraph._engine.position import Position
from foldgraph._engine.threads.load import load
from foldgraph._storage.archive import Entry
from foldgraph.analysis._encoded import Content, content
from foldgraph.channels._reducer import FoldAll
from foldgraph.errors import UnstorableValueError

_WORTH_KEEPING = 8192


class ItemsChanged(Exception):
    """Items that were kept are not what their stored bytes say."""


class WholeValues:
    """Decodes and encodes all of a value at every step."""

    def load(self, plan: Plan, entry: Entry) -> Position:
        """The position at a checkpoint."""
        return load(plan, entry, is_head=True)

    def encode(self, plan: Plan, key: str, value: Any) -> bytes:
        """The bytes of what a step has made of a key."""
        return encode(value, key)

    def verify(self) -> None:
        """Raise `ItemsChanged` if what the other methods have given cannot be trusted."""


class GrowingValues(WholeValues):
    """Keeps the items of the long lists and dicts that have a reducer."""

    def __init__(self) -> None:
        self._kept: dict[tuple[Plan, str], _Items] = {}
        self._folds: dict[Plan, Mapping[str, FoldAll]] = {}

    def load(self, plan: Plan, entry: Entry) -> Position:
        if entry.outcomes or entry.checkpoint.version != plan.version:
            return super().load(plan, entry)  # an edit or a migration needs the whole values
        image, growing = dict(entry.checkpoint.image), {}
        for key in plan.layout.accumulating & image.keys():
            held = content(image[key]) if len(image[key]) >= _WORTH_KEEPING else None
            if held and held.kind != "text" and not held.label and _loads_in_parts(plan, key):
                items = self._kept.setdefault((plan, key), _Items(key))
                image[key], growing[key] = items.move_to(held), items
        checkpoint = dataclasses.replace(entry.checkpoint, image=image)
        position = super().load(plan, entry._replace(checkpoint=checkpoint))
        if not position.state.unvalidated.isdisjoint(growing):
            raise ItemsChanged  # the schema has something to say about the value as a whole
        rests = position.state.holding(growing)
        wholes = {key: items.add(rests[key], image[key]) for key, items in growing.items()}
        assert position.restored is not None
        for key, value in wholes.items():
            position.restored.stored[key].hold(value, entry.checkpoint.image[key])
        state = position.state.replacing(wholes)
        # A reducer that indexes its items, as that of messages does, keeps the index too.
        state._folds = self._folds.setdefault(plan, state._folds)
        return position._replace(state=state)

    def encode(self, plan: Plan, key: str, value: Any) -> bytes:
        items = self._kept.get((plan, key))
        return items.encode(value) if items else encode(value, key)

    def verify(self) -> None:
        for items in self._kept.values():
            items.keep_only(0)


def _loads_in_parts(plan: Plan, key: str) -> bool:
    """Whether loading some of a key's items gives what loading all would make of them."""
    validators = [validator for validator, owned in plan.layout.owners if key in owned]
    return key in plan.layout.folds and all(
        key in getattr(each, "_itemwise", ()) for each in validators
    )


class _Items:
    """The items of a list, or the entries of a dict, that one stored value begins with.

    Attributes:
        offsets: Where each item begins in `body`, and where the last one ends.
    """

    def __init__(self, key: str) -> None:
        self.key = key
        self.value: Any = []
        self.body = memoryview(b"")
        self.offsets = [0]

    def move_to(self, stored: Content) -> bytes:
        """Keep the items that `stored` begins with. Gives its others, as an encoded value."""
        kind = dict if stored.kind == "dict" else list

        def differs_before(offset: int) -> bool:
            return not stored.blob.startswith(self.body[:offset], stored.start)

        if type(self.value) is not kind:
            self.keep_only(0)
            self.value = kind()
        elif differs_before(self.offsets[-1]):
            self.keep_only(bisect(self.offsets, False, key=differs_before) - 1)
        self.body, rest = stored.body, range(stored.length() - len(self.value))
        header = header_of(dict.fromkeys(rest) if kind is dict else rest)
        return header + self.body[self.offsets[-1] :]

    def add(self, rest: Any, blob: bytes) -> Any:
        """Take the decoded result of `move_to`. Gives the whole value, in a new container."""
        if type(rest) is not type(self.value):
            raise ItemsChanged
        self.offsets[-1:] = itertools.accumulate(entry_sizes(blob), initial=self.offsets[-1])
        self.value = self.value | rest if type(rest) is dict else self.value + rest
        return self.value.copy()

    def keep_only(self, count: int) -> None:
        """Let go of the later items, which must still be as they were stored."""
        try:
            found = self._encoded_from(self.value, count)
        except UnstorableValueError:
            raise ItemsChanged from None
        if found != bytes(self.body[self.offsets[count] : self.offsets[-1]]):
            raise ItemsChanged
        self.value = _part(self.value, 0, count)
        del self.offsets[count + 1 :]

    def encode(self, value: Any) -> bytes:
        """The bytes of `value`, with the known ones of the items that it begins with."""
        if type(value) is not type(self.value):
            return encode(value, self.key)
        count = _shared_count(value, self.value)
        if type(value) is dict:
            count = min(count, _shared_count(value.values(), self.value.values()))
        try:
            rest = self._encoded_from(value, count)
        except UnstorableValueError:
            return encode(value, self.key)  # so that the error has the item's place in the whole
        return b"".join([header_of(value), self.body[: self.offsets[count]], rest])

    def _encoded_from(self, value: Any, start: int) -> bytes:
        rest = _part(value, start, None)
        return encode(rest, self.key)[len(header_of(rest)) :]


def _part(value: Any, start: int, end: int | None) -> Any:
    is_dict = type(value) is dict
    return dict(itertools.islice(value.items(), start, end)) if is_dict else value[start:end]


def _shared_count(one: Any, other: Any) -> int:
    """How many of the very same objects two collections begin with."""
    differing = itertools.compress(itertools.count(), map(operator.is_not, one, other))
    return next(differing, min(len(one), len(other)))
