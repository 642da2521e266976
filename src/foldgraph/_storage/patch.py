"""Patches: an encoded value as new bytes and copies from an earlier checkpoint.

Working on bytes makes one algorithm serve lists, strings, dicts and objects at any depth, and
needs none of the user's code to read back. A copy may come from any key, so that a value which
passes from the input into a key, a `Send` or a subgraph is stored once.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, TypeAlias

from foldgraph._codec import header_of
from foldgraph._lazy import lazy
from foldgraph._storage.image import Blob, Writes, tail_of
from foldgraph.errors import CorruptDataError

Patch: TypeAlias = bytes | list[Any]
"""The whole value, or its pieces: bytes, and `[key, offset, length]` copies."""

_WORTH_DIFFING = 96
_ANCHOR = 32
_LONG_ANCHOR = 384
_SHORTEST_COPY = 48
_NEARBY = 2048
_AS_ONE_NUMBER = 256
_LONGEST_HEADER = 5
_REACH = 8
"""How far back from the end of another value to search, for each byte that a match could save."""

_FREE_SEARCH = 1 << 15
_FREE_COPIES = 3
_BYTES_PER_COPY = 4096
"""Finding a copy takes about as long as encoding this many bytes."""


def patch_of(new: Blob, base: Mapping[str, Blob], key: str) -> Patch:
    """`new` as a patch on `base`. Spans that are known to be unchanged are not searched for."""
    if isinstance(new, bytes):
        return new if len(new) < _WORTH_DIFFING else diff(new, base, key)
    if not new.is_made_from(base.get(key)):
        return diff(bytes(new), base, key)
    pieces: list[Any] = []
    search = _Search(base, key, sum(len(each) for each in new.spans if isinstance(each, bytes)))
    for span in new.spans:
        if isinstance(span, bytes):
            pieces += search.pieces_of(span)
        elif span[1]:
            pieces.append([key, *span])
            search.source, search.offset = key, sum(span)
    return pieces


def diff(new: bytes, base: Mapping[str, Blob], key: str = "") -> Patch:
    """`new` as a patch on `base`, where it is likely to resemble `base[key]`."""
    if len(new) < _WORTH_DIFFING:
        return new
    pieces = _Search(base, key, len(new)).pieces_of(new)
    return new if isinstance(pieces[0], bytes) and len(pieces) == 1 else pieces


def patch_of_writes(written: bytes | Writes, image: Mapping[str, Blob]) -> Patch:
    """An encoded list of writes, as a patch on the image that they led to.

    Most are the new value of their key, or were added at its end, so they are found at once.
    """
    if isinstance(written, bytes):
        return diff(written, image)
    size = sum(map(len, written.blobs))
    if size < _WORTH_DIFFING:
        return bytes(written)
    pieces: list[Any] = []
    new, ends = header_of(written.blobs), dict[str, tuple[int, bytes, int]]()
    for key, blob in zip(written.keys, written.blobs, strict=True):
        if len(blob) < _WORTH_DIFFING:
            new += blob
            continue
        if key not in image:
            return diff(bytes(written), image)
        shift, end, offset = ends.get(key) or (*tail_of(image[key], len(image[key]) - size), 0)
        # A list that was added to another has lost its header.
        body = memoryview(blob)[0 if blob is end else _LONGEST_HEADER :]
        found = 0 if blob is end else end.find(body[:_SHORTEST_COPY], max(offset, len(end) - size))
        if found < 0 or not (blob is end or end.startswith(body, found)):
            return diff(bytes(written), image)
        ends[key] = shift, end, found + len(body)
        pieces += [new + blob[: len(blob) - len(body)], [key, shift + found, len(body)]]
        new = b""
    return [*pieces, new] if pieces else new


def diff_of_wrapper(new: bytes, base: Mapping[str, Blob]) -> Patch:
    """`diff`, for new bytes that may hold a long stretch of `base` deep inside them.

    A recorded request holds the whole conversation so. A search from the left would spend its
    effort on what comes before that, so a few long anchors from the middle are tried first.
    """
    if len(new) < 2 * _LONG_ANCHOR:
        return diff(new, base)
    sources = {key: bytes(blob) for key, blob in base.items() if len(blob) >= 2 * _LONG_ANCHOR}

    def around_long_copies(part: bytes) -> list[Any]:
        view, size = memoryview(part), len(part)
        for at in (size // 2, size // 4, 3 * size // 4) if size >= 2 * _LONG_ANCHOR else ():
            for source, old in sources.items():
                if (found := old.find(part[at : at + _LONG_ANCHOR])) < 0:
                    continue
                start = at - _common_suffix(old, found, view[:at])
                end = at + _common_prefix(old, found, view[at:])
                if end - start >= size // 16:
                    copy = [source, found - (at - start), end - start]
                    return [
                        *around_long_copies(part[:start]),
                        copy,
                        *around_long_copies(part[end:]),
                    ]
        return _pieces(diff(part, base))

    return around_long_copies(new)


def _pieces(patch: Patch) -> list[Any]:
    return patch if isinstance(patch, list) else [patch]


class _Search:
    """Finds stretches of new bytes in `base`: first where the last copy ended, then anywhere.

    Its effort is bounded by the size of the new bytes. Once many short copies have used that up,
    as when one field has changed in each of many records, only long ones count.
    """

    def __init__(self, base: Mapping[str, Blob], key: str, size: int) -> None:
        self.base = base
        self.source = self._key = key
        self.offset = 0
        self._bytes_to_search = min(_FREE_SEARCH, _REACH * max(size, _NEARBY // 2)) + size
        self._windows: dict[str, tuple[int, bytes]] = {}
        self._credit = min(_FREE_COPIES * _BYTES_PER_COPY, _BYTES_PER_COPY + size // 2)
        self._shortest_copy = _SHORTEST_COPY

    def pieces_of(self, new: bytes) -> list[Any]:
        if len(new) < _WORTH_DIFFING:
            return [new]
        pieces: list[Any] = []
        done = at = 0
        while at + _ANCHOR <= len(new) and len(new) - done >= self._shortest_copy:
            copy = self._copy_around(new, at, done)
            if copy is None:
                # Long strides over new data; a match is extended backwards, so little is missed.
                at += max(_ANCHOR, 2 * (at - done))
                continue
            start, source, offset, length = copy
            if start > done:
                pieces.append(new[done:start])
            pieces.append([source, offset, length])
            done = at = start + length
        return [*pieces, new[done:]] if done < len(new) else pieces

    def _copy_around(self, new: bytes, at: int, done: int) -> tuple[int, str, int, int] | None:
        """A copy that covers position `at` and starts no earlier than `done`."""
        view, anchor = memoryview(new), new[at : at + _ANCHOR]
        for source, shift, old, found in self._candidates(anchor, at - done, len(new) - done):
            ahead = _common_prefix(old, found, view[at:])
            behind = _common_suffix(old, found, view[done:at])
            if ahead + behind >= self._shortest_copy:
                self._credit += ahead + behind - _BYTES_PER_COPY
                self._shortest_copy = _SHORTEST_COPY if self._credit > 0 else _BYTES_PER_COPY
                if self._credit <= 0:
                    self._bytes_to_search = min(self._bytes_to_search, _FREE_SEARCH + len(new) // 8)
                self.source, self.offset = source, shift + found + ahead
                return at - behind, source, shift + found - behind, ahead + behind
        return None

    def _candidates(
        self, anchor: bytes, gap: int, left: int
    ) -> Iterator[tuple[str, int, bytes, int]]:
        """Each is a key, then `_window` of it, then the anchor's place in that window."""
        last = self.base.get(self.source)
        # What follows a copy of the end of a value was appended to it, and is new to that value.
        used_up = self.source if last and self.offset == len(last) else None
        if last and not used_up:
            shift, old = self._window(self.source, self.offset - left)
            here = self.offset - shift
            if old.startswith(anchor, here + gap):
                yield self.source, shift, old, here + gap
            found = self._find(old, anchor, here, here + 2 * gap + _NEARBY)
            if found >= 0:
                yield self.source, shift, old, found
            if gap < 2 * _ANCHOR:
                return
        # Most often a whole value has moved, and its start is then just behind the anchor.
        for source, size in self._sizes if left > _NEARBY else ():
            if _NEARBY < size <= left + _LONGEST_HEADER and gap < _NEARBY:
                _, old = self._window(source, 0)
                found = old.find(anchor, 0, gap + _ANCHOR + _LONGEST_HEADER)
                if found >= 0:
                    yield source, 0, old, found
        for source, size in self._sizes:
            if self._bytes_to_search <= 0:
                return
            if not (source == used_up == self._key):
                # Of a much larger value only the end is searched: that is where values grow.
                start = max(0, size - _REACH * left)
                shift, old = self._window(source, start)
                found = self._find(old, anchor, start - shift, len(old))
                if found >= 0:
                    yield source, shift, old, found

    @lazy
    def _sizes(self) -> list[tuple[str, int]]:
        """The keys worth searching. The likeliest, the input and the `Send`s, are stored last."""
        sizes = zip(self.base, map(len, self.base.values()), strict=True)
        return [each for each in sizes if each[1] >= _SHORTEST_COPY][::-1]

    def _window(self, source: str, start: int) -> tuple[int, bytes]:
        """An offset in `source` that is no later than `start`, and its bytes from there on."""
        window = self._windows.get(source)
        if window is None or window[0] > max(start, 0):
            window = self._windows[source] = tail_of(self.base[source], start)
        return window

    def _find(self, old: bytes, anchor: bytes, start: int, end: int) -> int:
        end = min(end, len(old), start + max(self._bytes_to_search, _NEARBY))
        found = old.find(anchor, start, end)
        self._bytes_to_search -= max((end if found < 0 else found) - start, _NEARBY)
        return found


def _common_prefix(old: bytes, start: int, new: memoryview) -> int:
    """How many bytes of `old` from `start` on are those that `new` begins with."""
    low, high = 0, min(len(old) - start, len(new))
    if old.startswith(new[:high], start):
        return high
    middle = _AS_ONE_NUMBER  # most matches are short
    while high - low > _AS_ONE_NUMBER:
        if old.startswith(new[low:middle], start + low):
            low = middle
        else:
            high = middle
        middle = (low + high) // 2
    return high - _up_to_last_difference(old[start + low : start + high], new[low:high], "big")


def _common_suffix(old: bytes, end: int, new: memoryview) -> int:
    """How many bytes of `old` up to `end` are those that `new` ends with."""
    low, high, size = 0, min(end, len(new)), len(new)
    while high - low > _AS_ONE_NUMBER:
        middle = (low + high) // 2
        if old.endswith(new[size - middle : size - low], 0, end - low):
            low = middle
        else:
            high = middle
    ours, theirs = new[size - high : size - low], old[end - high : end - low]
    return high - _up_to_last_difference(theirs, ours, "little")


def _up_to_last_difference(one: bytes, other: memoryview, order: Literal["big", "little"]) -> int:
    """How many bytes of two equally long stretches are left, without those that they share.

    Read as numbers, the shared bytes are the leading ones, and cancel out.
    """
    return ((int.from_bytes(one, order) ^ int.from_bytes(other, order)).bit_length() + 7) // 8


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


def replay(
    base: Mapping[str, bytes], changes: Sequence[Mapping[str, Patch | None]]
) -> dict[str, bytes]:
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
