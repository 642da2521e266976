"""An image is the encoded value of each key of a state.

A step that appends one message should not have to copy the bytes of all the others. So while a run
goes on, the bytes of a long list or dict stay in pieces (`Spliced`), and say which spans they share
with the bytes of the step before. They are joined only for a reader that needs them whole.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from typing import TypeAlias

from foldgraph._codec import header_of
from foldgraph._value import Value, frozen

Image: TypeAlias = MutableMapping[str, bytes]

Span: TypeAlias = bytes | tuple[int, int]
"""New bytes, or the offset and length of a stretch of the earlier value's bytes."""


class Spliced:
    """The bytes of a value, made from spans of those of an earlier value."""

    __slots__ = ("spans", "_size", "_pieces", "_identity", "_made_from")

    def __init__(
        self, earlier: Blob, spans: Sequence[Span], pieces: list[bytes], size: int
    ) -> None:
        self.spans = spans
        self._size = size
        self._pieces = pieces
        # Holding `earlier` itself would keep every step's value alive.
        self._identity = object()
        self._made_from = _identity_of(earlier)

    def is_made_from(self, other: Blob | None) -> bool:
        """Whether its spans refer to `other`."""
        return _identity_of(other) is self._made_from

    def __len__(self) -> int:
        return self._size

    def __bytes__(self) -> bytes:
        whole = b"".join(self._pieces)
        self._pieces = [whole]
        return whole


Blob: TypeAlias = bytes | Spliced


def _identity_of(blob: Blob | None) -> object:
    return blob._identity if isinstance(blob, Spliced) else blob


def spliced(earlier: Blob, spans: Sequence[Span]) -> Spliced:
    """The bytes that `spans` describe."""
    old = memoryview(bytes(earlier))
    whole = b"".join(
        each if isinstance(each, bytes) else old[each[0] : sum(each)] for each in spans
    )
    return Spliced(earlier, spans, [whole], len(whole))


def appended(earlier: Blob, old_header: bytes, header: bytes, more: bytes) -> Spliced:
    """The bytes of a list or dict that has grown at its end, without copying the old ones."""
    pieces = earlier._pieces if isinstance(earlier, Spliced) else [earlier]
    if len(pieces[0]) > len(old_header):
        pieces = [old_header, pieces[0][len(old_header) :], *pieces[1:]]
    kept = len(earlier) - len(old_header)
    spans: list[Span] = [header, (len(old_header), kept), more]
    return Spliced(earlier, spans, [header, *pieces[1:], more], len(header) + kept + len(more))


def tail_of(blob: Blob, start: int) -> tuple[int, bytes]:
    """An offset in `blob` that is no later than `start`, and its bytes from there on."""
    if isinstance(blob, bytes):
        return 0, blob
    if start <= 0:
        return 0, bytes(blob)
    pieces, offset = blob._pieces, len(blob)
    first = len(pieces) - 1
    while (offset := offset - len(pieces[first])) > start:
        first -= 1
    return start, b"".join([memoryview(pieces[first])[start - offset :], *pieces[first + 1 :]])


@frozen
class Writes(Value):
    """The encoded list of what a step wrote, still in pieces: each write's key, and its bytes."""

    keys: list[str]
    blobs: list[bytes]

    def __bytes__(self) -> bytes:
        return b"".join([header_of(self.blobs), *self.blobs])


class SplicedImage(MutableMapping[str, bytes]):
    """An image whose values may still be in pieces."""

    def __init__(self, blobs: dict[str, Blob]) -> None:
        self.blobs = blobs

    def __getitem__(self, key: str) -> bytes:
        return bytes(self.blobs[key])

    def __setitem__(self, key: str, blob: bytes) -> None:
        self.blobs[key] = blob

    def __delitem__(self, key: str) -> None:
        del self.blobs[key]

    def __contains__(self, key: object) -> bool:
        return key in self.blobs

    def __iter__(self) -> Iterator[str]:
        return iter(self.blobs)

    def __len__(self) -> int:
        return len(self.blobs)


def blobs_of(image: Image) -> Mapping[str, Blob]:
    """The values of `image`, without joining any."""
    return image.blobs if type(image) is SplicedImage else image
