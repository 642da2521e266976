"""Encoding a value, and saying where and why when that fails."""

from collections.abc import Iterator, Sized
from itertools import pairwise
from reprlib import repr as short_repr
from typing import Any, NamedTuple

import ormsgpack
from msgpack import Unpacker

from foldgraph._codec.arrays import is_large_array_of
from foldgraph._codec.lowering import lower, pack, pack_if_shallow
from foldgraph._codec.messages import LAYOUTS
from foldgraph._codec.wire import LEAF_TYPES, MAX_DEPTH, TAG_OF_MARK, Refusal, Tag, is_too_deep
from foldgraph.errors import UnstorableValueError

_WITH_ATTRIBUTES = {Tag.NAMESPACE, Tag.NAMEDTUPLE, Tag.DATACLASS, Tag.MODEL}
_MAX_PATH = 160
_MANY_ITEMS = 32
_NUMBERS = (int, bool, float)
_TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep (an object or a set counts as two)"


def encode(value: Any, name: str = "value", expected: bytes = b"") -> bytes:
    """The bytes of `value`, always the same for the same value. `name` is for errors.

    If they are those `expected`, which an earlier call gave, it gives that very object.
    """
    try:
        if type(value) in _NUMBERS and not expected and abs(value) < 1 << 62:
            return ormsgpack.packb(value)
        if expected and is_large_array_of(expected, value):
            return expected
        is_long = type(value) in (list, dict) and len(value) > _MANY_ITEMS and not expected
        if is_long and (shallow := pack_if_shallow(value)):
            return shallow
        blob = pack(value)
    except Exception as error:
        cause = None if isinstance(error, Refusal | RecursionError) else error
        raise _explain(value, name, error) from cause
    if blob == expected:
        return expected
    is_flat = type(value) in LEAF_TYPES or type(value).__module__ == "numpy"
    if len(blob) > MAX_DEPTH and not is_flat and is_too_deep(blob):
        raise _explain(value, name, RecursionError())
    return blob


def header_of(container: Sized) -> bytes:
    """How the bytes of a dict, or else of a list, begin. Its entries' bytes follow."""
    count, is_map = len(container), type(container) is dict
    if count < 16:
        return ((0x80 if is_map else 0x90) + count).to_bytes()
    if count < 1 << 16:
        return (b"\xde" if is_map else b"\xdc") + count.to_bytes(2)
    return (b"\xdf" if is_map else b"\xdd") + count.to_bytes(4)


def entry_sizes(blob: bytes) -> list[int]:
    """The size of each item of an encoded list, or of each key with its value of a dict."""
    reader = Unpacker(read_size=len(blob), max_buffer_size=len(blob))
    reader.feed(blob)
    is_map = blob[0] < 0x90 or blob[0] >= 0xDE
    count = reader.read_map_header() if is_map else reader.read_array_header()
    ends = [reader.tell()]
    for _ in range(count):
        reader.skip()
        if is_map:
            reader.skip()
        ends.append(reader.tell())
    return [end - start for start, end in pairwise(ends)]


class _Part(NamedTuple):
    """Something inside a value. `step` is what it adds to the path."""

    step: str
    value: Any
    keys_are_attributes: bool = False


def _explain(value: Any, name: str, failure: Exception) -> UnstorableValueError:
    """Walk the value as the packer did, this time keeping the path."""
    trail: list[_Part] = []
    pending = [iter([_Part(name, value)])]

    def refuse(problem: str) -> UnstorableValueError:
        return UnstorableValueError(f"Cannot store {name!r}: {_path(trail)} {problem}")

    while pending:
        part = next(pending[-1], None)
        if part is None:
            pending.pop()
            del trail[-1:]
            continue
        if type(part.value) in LEAF_TYPES:
            continue
        again = next((at for at, outer in enumerate(trail) if outer.value is part.value), None)
        trail.append(part)
        if again is not None:
            return refuse(
                f"refers back to {_path(trail[: again + 1])}, which contains it. "
                "Break the cycle, for example by keeping an id in place of the object."
            )
        if len(trail) > MAX_DEPTH:
            return refuse(f"{_TOO_DEEP}. Flatten it.")
        try:
            pending.append(iter(list(_parts_of(part))))
        except Exception as error:
            return refuse(_why_refused(type(part.value), error))
    problem = _TOO_DEEP if isinstance(failure, RecursionError) else f"failed with {failure!r}"
    return UnstorableValueError(f"Cannot store {name!r}: it {problem}.")


def _parts_of(part: _Part) -> Iterator[_Part]:
    """What lies one level of arrays and maps further down."""
    value = part.value
    if type(value) is dict:
        for key, item in value.items():
            yield _Part(".keys()", key)
            yield _Part(f".{key}" if part.keys_are_attributes else f"[{short_repr(key)}]", item)
    elif type(value) in (list, tuple):
        yield from (_Part(f"[{index}]", item) for index, item in enumerate(value))
    elif type(value) in (set, frozenset):
        yield _Part("", list(value))
    else:
        mark, *parts = lower(value)
        tag = TAG_OF_MARK[mark]
        if tag == Tag.MESSAGE:
            for field, item in zip(LAYOUTS[parts[0]].fields, parts[2:], strict=True):
                yield _Part(f".{field}", item)
        elif tag == Tag.SUBCLASS:
            yield _Part("", parts[1])
            yield _Part("", parts[2], keys_are_attributes=True)
        else:
            step = ".tzinfo" if tag in (Tag.TIME, Tag.DATETIME) else ""
            yield from (_Part(step, item, tag in _WITH_ATTRIBUTES) for item in parts)


def _path(trail: list[_Part]) -> str:
    path = "".join(part.step for part in trail)
    return path if len(path) <= _MAX_PATH else f"{path[: _MAX_PATH - 40]}...{path[-40:]}"


def _why_refused(cls: type, error: Exception) -> str:
    subject = f"is of type {cls.__module__}.{cls.__qualname__}".replace(" builtins.", " ")
    if not isinstance(error, Refusal):
        return f"{subject}, and encoding it raised {error!r}."
    if error.args:
        return f"{subject}. {error}"
    if issubclass(cls, BaseException):
        return f"{subject}, an exception. Store str(error) instead."
    return (
        f"{subject}, which has no stored form. Keep it out of the state (pass clients, locks and "
        "functions in the run's context), turn it into plain data or a dataclass, or call "
        "foldgraph.checkpoint.serde.register_type(cls, encode=..., decode=...)."
    )
