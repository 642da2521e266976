"""Comparing what a replay made with what is stored, leaving out what no two runs have alike."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from foldgraph._codec import decode, encode, header_of
from foldgraph._codec.masking import MASK, comparable
from foldgraph.analysis import Edit
from foldgraph.analysis._edits import Path, key_edits
from foldgraph.analysis._encoded import content
from foldgraph.errors import UnknownClassError


class Differs(Exception):
    """Ends a replay. Its arguments are the kind, summary, detail and edits of a `Difference`."""

    def __init__(self, kind: str, summary: str, detail: str = "", edits: Sequence[Edit] = ()):
        super().__init__(kind, summary, detail, list(edits))

    def with_more(self, edits: Sequence[Edit]) -> Differs:
        kind, summary, detail, own = self.args
        return Differs(kind, summary, detail, [*own, *edits])


def raised(who: str, error: BaseException) -> Differs:
    """The difference that it is for something to raise."""
    notes = [each for each in getattr(error, "__notes__", ()) if not each.startswith("During task")]
    told = " ".join(" ".join([str(error)[:600], *notes]).split())
    return Differs("error", f"{who} raises {type(error).__name__}.", told)


def value_edits(key: str, stored: bytes | None, new: bytes | None) -> list[Edit]:
    """How a value differs from the stored one, but for the ids of messages and dicts' order."""
    if stored == new:
        return []
    shared = 0
    if stored and new:
        shared, stored, new = _after_the_shared_items(stored, new)
        # A class that has gained a field gives the same object other bytes.
        with suppress(UnknownClassError):
            stored = encode(decode(stored, key), key)
    edits = key_edits(key, *(blob and comparable(blob) for blob in (stored, new)))
    edits = [edit for edit in edits if not all(_is_masked(leaf) for _, leaf in _leaves(edit))]
    return [_shifted(edit, shared) for edit in edits]


def _after_the_shared_items(one: bytes, other: bytes) -> tuple[int, bytes, bytes]:
    """For two lists, how many items both begin with, and the lists without those."""
    was, now = content(one), content(other)
    if not (was and now and was.kind == now.kind == "list") or was.label or now.label:
        return 0, one, other
    size, count = was.shared_start(now)
    old, new = was.entries(size), now.entries(size)
    return count, b"".join([header_of(old), *old]), b"".join([header_of(new), *new])


def _shifted(edit: Edit, positions: int) -> Edit:
    key, *rest = edit.path
    if not (positions and rest and isinstance(rest[0], int)):
        return edit
    return dataclasses.replace(edit, path=(key, rest[0] + positions, *rest[1:]))


def all_edits(stored: Mapping[str, bytes | None], new: Mapping[str, bytes | None]) -> list[Edit]:
    """`value_edits` for each key of `new`."""
    return [edit for key, blob in new.items() for edit in value_edits(key, stored.get(key), blob)]


def beyond(edits: Sequence[Edit], noise: Sequence[Edit]) -> list[Edit]:
    """Those of `edits` that concern a place which `noise` does not."""
    noisy = {path for edit in noise for path, _ in _leaves(edit)}
    return [edit for edit in edits if not all(_is_within(path, noisy) for path, _ in _leaves(edit))]


def _is_within(path: Path, places: set[Path]) -> bool:
    return any(path[:length] in places for length in range(1, len(path) + 1))


def _leaves(edit: Edit, above: Path = ()) -> Iterator[tuple[Path, Edit]]:
    if not edit.details:
        yield (*above, *edit.path), edit
    for detail in edit.details:
        yield from _leaves(detail, (*above, *edit.path))


def _is_masked(edit: Edit) -> bool:
    """Whether the new value came from a recorded response, in which a secret was masked."""
    after: Any = edit.after
    if edit.kind != "replaced" or not (isinstance(after, str) and isinstance(edit.before, str)):
        return False
    first, *others = after.split(MASK)
    return bool(others) and edit.before.startswith(first) and edit.before.endswith(others[-1])
