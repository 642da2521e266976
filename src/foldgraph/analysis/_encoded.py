"""Taking encoded lists and dicts apart without decoding what they hold."""

from __future__ import annotations

from collections.abc import Iterator
from io import BytesIO
from itertools import islice
from typing import Literal, NamedTuple

from msgpack import Unpacker

from foldgraph._codec.wire import Tag

_ARRAYS = frozenset([*range(0x90, 0xA0), 0xDC, 0xDD])
_MAPS = frozenset([*range(0x80, 0x90), 0xDE, 0xDF])
_TEXTS = frozenset([*range(0xA0, 0xC0), 0xD9, 0xDA, 0xDB])
_LONG_HEADERS = {0xD9: 2, 0xDA: 3, 0xDB: 5, 0xDC: 3, 0xDD: 5, 0xDE: 3, 0xDF: 5}
_MARK = b"\xc7\x00"

_CONTENT_AT = {
    **dict.fromkeys([Tag.SET, Tag.FROZENSET, Tag.ORDERED_DICT, Tag.COUNTER, Tag.NAMESPACE], 0),
    **dict.fromkeys([Tag.DEQUE, Tag.DEFAULTDICT, Tag.SUBCLASS], 1),
    **dict.fromkeys([Tag.NAMEDTUPLE, Tag.DATACLASS, Tag.MODEL], 1),
}
"""Which of its parts holds the items or fields of a marked value."""


class Content(NamedTuple):
    """The items, entries or characters of a value: its bytes from `start` on.

    Attributes:
        label: What says which type of container it is; empty for a plain list or dict.
    """

    kind: Literal["list", "dict", "text"]
    blob: bytes
    start: int
    label: bytes = b""

    @property
    def body(self) -> memoryview:
        return memoryview(self.blob)[self.start :]

    def entries(self, skipping: int = 0) -> list[bytes]:
        """The encoded items, or keys joined to their values, after some bytes of the body."""
        start = self.start + skipping
        ends = list(self._ends(start))
        return [self.blob[at:end] for at, end in zip([start, *ends], ends, strict=False)]

    def shared_start(self, other: Content) -> tuple[int, int]:
        """The bytes that both begin with, up to the end of an entry, and the entries in them."""
        if other.blob.startswith(self.body, other.start):
            return len(self.body), self.length()
        limit = self.start + _common_length(other, self.body)
        size = count = 0
        for end in self._ends(self.start):
            if end > limit:
                break
            size, count = end - self.start, count + 1
        return size, count

    def length(self) -> int:
        """The number of items or entries."""
        header = self.blob[: _header_size(self.blob)]
        declared = int.from_bytes(header[1:]) if header[1:] else header[0] & 0x0F
        return declared - (self.start > len(header))  # a tuple's mark is no item

    def _ends(self, start: int) -> Iterator[int]:
        ends = _value_ends(self.blob, start)
        return islice(ends, 1, None, 2) if self.kind == "dict" else ends


def content(blob: bytes) -> Content | None:
    """What an encoded container, object or string holds; `None` for any other value."""
    start = _header_size(blob)
    if blob[0] in _TEXTS:
        return Content("text", blob, start)
    if blob[0] in _MAPS:
        return Content("dict", blob, start)
    if blob[0] not in _ARRAYS:
        return None
    if not blob.startswith(_MARK, start):
        return Content("list", blob, start)
    mark = blob[start : start + 3]
    if mark[2] == Tag.TUPLE:
        return Content("list", blob, start + 3, mark)
    at = _CONTENT_AT.get(Tag(mark[2]))
    if at is None:
        return None
    parts = Content("list", blob, start + 3).entries()
    inner = content(parts[at])
    return inner and inner._replace(label=b"".join([mark, *parts[:at]]))


def split(blob: bytes) -> list[bytes]:
    """The encoded items of a plain list."""
    return Content("list", blob, _header_size(blob)).entries()


def key_and_value(entry: bytes) -> tuple[bytes, bytes]:
    """The two halves of a dict's entry."""
    middle = next(_value_ends(entry, 0))
    return entry[:middle], entry[middle:]


def _header_size(blob: bytes) -> int:
    return _LONG_HEADERS.get(blob[0], 1)


def _value_ends(blob: bytes, start: int) -> Iterator[int]:
    """Where each of the values that follow one another from `start` ends."""
    file = BytesIO(blob)
    file.seek(start)
    reader = Unpacker(file, read_size=min(len(blob), 1 << 16), max_buffer_size=len(blob))
    end = start
    while end < len(blob):
        reader.skip()
        yield (end := start + reader.tell())


def _common_length(content: Content, other: memoryview) -> int:
    low, high = 0, len(other) + 1
    while high - low > 1:
        middle = (low + high) // 2
        if content.blob.startswith(other[low:middle], content.start + low):
            low = middle
        else:
            high = middle
    return low
