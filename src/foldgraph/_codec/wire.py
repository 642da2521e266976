"""The byte format: MessagePack, in which any other type is an array that starts with a mark.

A value is *lowered* to `[mark, *parts]` and *built* again from that list. The parts are ordinary
MessagePack, not an opaque payload, so one pass of the library writes or reads a whole value, and
no enclosing byte count changes when a part grows.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from enum import IntEnum
from typing import Any
from zlib import crc32

import ormsgpack
from msgpack import StackError, Unpacker, unpackb

from foldgraph.errors import CorruptDataError

Lowerer = Callable[[Any], list[Any]]
Builder = Callable[[list[Any]], Any]

MAX_DEPTH = 200
TEXT_ERRORS = "surrogatepass"
LEAF_TYPES = frozenset({type(None), bool, int, float, str, bytes, bytearray, memoryview})
NATIVE_TYPES = LEAF_TYPES | {list, dict}


class Tag(IntEnum):
    """The extension codes. They are stored: never change or reuse one."""

    TUPLE = 1
    SET = 2
    FROZENSET = 3
    DEQUE = 4
    ORDERED_DICT = 5
    COUNTER = 6
    DEFAULTDICT = 7
    NAMESPACE = 8

    BIG_INT = 16
    COMPLEX = 17
    RANGE = 18
    PATTERN = 19
    TEXT = 20
    SECRET = 21

    DATE = 32
    TIME = 33
    DATETIME = 34
    TIMEDELTA = 35
    TIMEZONE = 36
    ZONE = 37

    ENUM = 48
    FLAG = 49
    NAMEDTUPLE = 50
    DATACLASS = 51
    MODEL = 52
    SUBCLASS = 53
    REGISTERED = 54
    EXCEPTION = 55

    MESSAGE = 64
    ARRAY = 65
    ARRAY_SCALAR = 66
    PANDAS = 67


MARKS = {tag: ormsgpack.Ext(tag.value, b"") for tag in Tag}
TAG_OF_MARK = {mark: tag for tag, mark in MARKS.items()}


class Refusal(Exception):
    """A value cannot be lowered. The text, if any, gives the reason and the fix."""


class Mismatch(Exception):
    """Intact data does not fit this program's classes. The text follows "'key' holds"."""


class Unloadable(dict[str, Any]):
    """The fields of a stored object whose class, `class_name`, no longer loads.

    It is not stored again, or an object that a migration overlooks would turn into a dict.
    """

    __hash__ = object.__hash__  # type: ignore[assignment]  # the object may have been in a set

    def __init__(self, class_name: str, fields: dict[str, Any]) -> None:
        super().__init__(fields)
        self.class_name = class_name


_LIBRARY_DEPTH = 1024
_PADDING = b"\x91" * (_LIBRARY_DEPTH - MAX_DEPTH)
_CONTAINER_HEADERS = bytes([*range(0x80, 0xA0), *range(0xDC, 0xE0)])
_WORTH_COUNTING = 4096


def is_too_deep(blob: bytes) -> bool:
    """Whether arrays and maps nest deeper than `MAX_DEPTH`."""
    size = len(blob)
    if size < _WORTH_COUNTING and size - len(blob.translate(None, _CONTAINER_HEADERS)) <= MAX_DEPTH:
        return False
    # The library's limit is not adjustable, so use up the difference with one-item arrays.
    reader = Unpacker(read_size=size + len(_PADDING), max_buffer_size=size + len(_PADDING))
    reader.feed(_PADDING)
    reader.feed(blob)
    try:
        reader.skip()
    except StackError:
        return True
    return False


_WORTH_TWO_TRIES = 4096
_MARK_PREFIX = b"\xc7\x00"
_TAGS = {tag.value: tag for tag in Tag}


def _refuse_extension(code: int, data: bytes) -> None:
    raise ValueError(f"unknown extension {code}")


def read(
    blob: bytes,
    builders: Mapping[Tag, Builder],
    on_list: Builder | None = None,
    on_map: Builder | None = None,
) -> Any:
    """Parse `blob` from the leaves up, passing each marked array to the builder for its tag."""
    if on_list is None and len(blob) > _WORTH_TWO_TRIES:
        # ormsgpack is twice as fast, but gives up at a mark or at a key that is not text.
        with suppress(ormsgpack.MsgpackDecodeError):
            return ormsgpack.unpackb(blob)
        if (items := _list_of_flat_objects(blob)) is not None:
            return [builders[each[0]](each) for each in items]
    # Searching for one byte is many times faster than for two.
    if on_list is None and (_MARK_PREFIX[0] not in blob or _MARK_PREFIX not in blob):
        return unpackb(
            blob, ext_hook=_refuse_extension, strict_map_key=False, unicode_errors=TEXT_ERRORS
        )
    open_marks = 0

    def read_mark(code: int, data: bytes) -> Tag:
        nonlocal open_marks
        if data or code not in _TAGS:
            _refuse_extension(code, data)
        open_marks += 1
        return _TAGS[code]

    def read_array(items: list[Any]) -> Any:
        nonlocal open_marks
        if items and type(items[0]) is Tag:
            open_marks -= 1
            return builders[items[0]](items)
        return items if on_list is None else on_list(items)

    value = unpackb(
        blob,
        ext_hook=read_mark,
        list_hook=read_array,
        object_pairs_hook=on_map,
        strict_map_key=False,
        unicode_errors=TEXT_ERRORS,
    )
    if open_marks:
        raise ValueError("a type mark is out of place")
    return value


def _list_of_flat_objects(blob: bytes) -> list[Any] | None:
    """The items of a list of marked arrays that hold no other marks, such as a conversation.

    Only such a list can be read without a call into Python for each array in it.
    """
    kind = blob[0]
    count = kind - 0x90 if 0x90 <= kind < 0xA0 else int.from_bytes(blob[1:3]) if kind == 0xDC else 0
    # Text and numbers can look like a mark too, but then there seem to be too many.
    if not count or blob.count(_MARK_PREFIX) != count:
        return None
    try:
        items: list[Any] = ormsgpack.unpackb(blob, ext_hook=_TAGS.get)
    except ormsgpack.MsgpackDecodeError:
        return None
    is_flat = all(type(each) is list and each and type(each[0]) is Tag for each in items)
    return items if is_flat else None


def damaged(subject: str, cause: Exception) -> CorruptDataError:
    """The error for bytes that do not follow the format."""
    return CorruptDataError(
        f"{subject} is damaged, or was written by a newer foldgraph "
        f"({type(cause).__name__}: {str(cause)[:200]}). Restore it from a backup, or upgrade."
    )


# The checksum around stored bytes


# Not zero: with the usual start value, a record wiped to four zero bytes would pass.
_START = 1
_SIZE = 4


def seal(data: bytes, context: bytes = b"") -> bytes:
    """`data` followed by the CRC-32 of `context` and it."""
    return data + crc32(data, crc32(context, _START)).to_bytes(_SIZE)


def seal_pieces(pieces: Sequence[bytes], context: bytes = b"") -> bytes:
    """`seal` of the joined `pieces`, which copies them only once."""
    checksum = crc32(context, _START)
    for piece in pieces:
        checksum = crc32(piece, checksum)
    return b"".join([*pieces, checksum.to_bytes(_SIZE)])


def unseal(sealed: bytes, context: bytes = b"") -> bytes:
    """The data that was sealed, if it is intact."""
    data = sealed[:-_SIZE]
    if crc32(data, crc32(context, _START)).to_bytes(_SIZE) != sealed[-_SIZE:]:
        raise CorruptDataError(
            f"A stored record of {len(sealed)} bytes is damaged: it does not match its checksum. "
            "Restore it from a backup."
        )
    return data
