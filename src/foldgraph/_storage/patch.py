"""Patches: an encoded value as new bytes and copies from an earlier checkpoint.

Working on bytes makes one algorithm serve lists, strings, dicts and objects at any depth, and
needs none of the user's code to read back. A copy may come from any key, so that a value which
passes from the input into a key, a `Send` or a subgraph is stored once.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from foldgraph.errors import CorruptDataError

Image: TypeAlias = dict[str, bytes]
"""The encoded value of each key."""

Patch: TypeAlias = bytes | list[Any]
"""The whole value, or its pieces: bytes, and `[key, offset, length]` copies."""

_WORTH_DIFFING = 96
_ANCHOR = 32
_SHORTEST_COPY = 48
_NEARBY = 2048
_SEARCH_EFFORT = 32
"""How many bytes may be searched for each byte that a match could save."""


def diff(new: bytes, base: Mapping[str, bytes], key: str = "") -> Patch:
    """`new` as a patch on `base`, where it is likely to resemble `base[key]`."""
    if len(new) < _WORTH_DIFFING:
        return new
    pieces: list[Any] = []
    search = _Search(new, base, key)
    done = at = 0
    while at + _ANCHOR <= len(new):
        copy = search.copy_around(at, done)
        if copy is None:
            # Long strides over new data; a match is extended backwards, so little is missed.
            at += max(_ANCHOR // 2, (at - done) // 2)
            continue
        start, source, offset, length = copy
        if start > done:
            pieces.append(new[done:start])
        pieces.append([source, offset, length])
        done = at = start + length
    if not pieces:
        return new
    return [*pieces, new[done:]] if done < len(new) else pieces


class _Search:
    """Finds stretches of `new` in `base`: first where the last copy ended, then anywhere."""

    def __init__(self, new: bytes, base: Mapping[str, bytes], key: str) -> None:
        self.new = new
        self.base = base
        self.source = key
        self.offset = 0
        self.budget = _SEARCH_EFFORT * len(new)

    def copy_around(self, at: int, done: int) -> tuple[int, str, int, int] | None:
        """A copy that covers position `at` and starts no earlier than `done`."""
        view = memoryview(self.new)
        for source, found in self._candidates(self.new[at : at + _ANCHOR], at - done, done):
            old = self.base[source]
            ahead = _common_prefix(old, found, view[at:])
            behind = _common_suffix(old, found, view[done:at])
            if ahead + behind >= _SHORTEST_COPY:
                self.source, self.offset = source, found + ahead
                return at - behind, source, found - behind, ahead + behind
        return None

    def _candidates(self, anchor: bytes, gap: int, done: int) -> Iterator[tuple[str, int]]:
        if last := self.base.get(self.source):
            if last.startswith(anchor, self.offset + gap):
                yield self.source, self.offset + gap
            found = last.find(anchor, self.offset, self.offset + 2 * gap + _NEARBY)
            if found >= 0:
                yield self.source, found
            if gap < 2 * _ANCHOR:
                return
        reach = _SEARCH_EFFORT * (len(self.new) - done)
        for source, old in self.base.items():
            if self.budget > 0 and len(old) >= _SHORTEST_COPY:
                # Of a much larger value only the end is searched: that is where values grow.
                start = max(0, len(old) - reach)
                found = old.find(anchor, start)
                self.budget -= ((len(old) if found < 0 else found) - start) // 8
                if found >= 0:
                    yield source, found


def _common_prefix(old: bytes, start: int, new: memoryview) -> int:
    low, high = 0, min(len(old) - start, len(new))
    if old.startswith(new[:high], start):
        return high
    while high - low > 1:
        middle = (low + high) // 2
        if old.startswith(new[low:middle], start + low):
            low = middle
        else:
            high = middle
    return low


def _common_suffix(old: bytes, end: int, new: memoryview) -> int:
    low, high = 0, min(end, len(new)) + 1
    while high - low > 1:
        middle = (low + high) // 2
        if old.endswith(new[len(new) - middle : len(new) - low], 0, end - low):
            low = middle
        else:
            high = middle
    return low


def expand(patch: Patch, base: Mapping[str, bytes | bytearray]) -> bytes:
    """The value that `patch` describes."""
    if isinstance(patch, bytes):
        return patch
    return b"".join(piece if isinstance(piece, bytes) else _copied(piece, base) for piece in patch)


def _copied(copy: Sequence[Any], base: Mapping[str, bytes | bytearray]) -> bytes | bytearray:
    _, offset, length = copy
    return _source(copy, base)[offset : offset + length]


def _source(copy: Sequence[Any], base: Mapping[str, bytes | bytearray]) -> bytes | bytearray:
    source, offset, length = copy
    if source not in base or offset + length > len(base[source]):
        raise CorruptDataError(f"A stored patch refers to bytes that {source!r} does not have")
    return base[source]


def replay(base: Image, changes: Sequence[Mapping[str, Patch | None]]) -> Image:
    """The image after each checkpoint's patches in turn. `None` removes a key."""
    buffers: dict[str, bytes | bytearray] = dict(base)
    for patches in _without_dead_values(changes):
        # Every copy reads the image as it was, so nothing is edited until all have been taken.
        edits = [(key, _edit(key, patch, buffers)) for key, patch in patches if patch is not None]
        for key, patch in patches:
            if patch is None:
                buffers.pop(key, None)
        for key, (head, start, end, tail) in edits:
            if start == end:
                buffers[key] = head
                continue
            buffer = buffers[key]
            if not isinstance(buffer, bytearray):
                buffer = buffers[key] = bytearray(buffer)
            buffer[end:] = tail
            buffer[:start] = head
    return {key: bytes(buffer) for key, buffer in buffers.items()}


def _edit(
    key: str, patch: Patch, buffers: Mapping[str, bytes | bytearray]
) -> tuple[bytes, int, int, bytes]:
    """The longest stretch that stays in place, and what goes around it: an append moves nothing."""
    own = (
        []
        if isinstance(patch, bytes)
        else [
            (piece[2], at)
            for at, piece in enumerate(patch)
            if type(piece) is list and piece[0] == key
        ]
    )
    if not own or isinstance(patch, bytes):
        return expand(patch, buffers), 0, 0, b""
    length, at = max(own)
    _source(patch[at], buffers)
    start = patch[at][1]
    return expand(patch[:at], buffers), start, start + length, expand(patch[at + 1 :], buffers)


def _without_dead_values(
    changes: Sequence[Mapping[str, Patch | None]],
) -> list[list[tuple[str, Patch | None]]]:
    """Leave out the patches whose result is replaced before anything copies from it."""
    dead: set[str] = set()
    live = []
    for patches in reversed(changes):
        kept = [(key, patch) for key, patch in patches.items() if key not in dead]
        dead.update(patches)
        for _, patch in kept:
            if isinstance(patch, list):
                dead.difference_update(piece[0] for piece in patch if type(piece) is list)
        live.append(kept)
    return live[::-1]
