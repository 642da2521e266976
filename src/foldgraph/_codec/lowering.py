"""Choosing, once per type, how a value that MessagePack lacks is written."""

import threading
from collections.abc import Generator
from contextlib import suppress
from typing import Any

import ormsgpack
from msgpack import ExtType, Packer, unpackb

from foldgraph._codec.arrays import array_lowerer
from foldgraph._codec.classes import declare, is_reachable
from foldgraph._codec.frames import pandas_lowerer
from foldgraph._codec.messages import message_lowerer
from foldgraph._codec.models import model_lowerer
from foldgraph._codec.objects import object_lowerer
from foldgraph._codec.registry import lowerers, registered_lowerer
from foldgraph._codec.standard import standard_lowerer
from foldgraph._codec.wire import (
    LEAF_TYPES,
    MARKS,
    MAX_DEPTH,
    TEXT_ERRORS,
    Lowerer,
    Refusal,
    Tag,
    Unloadable,
)

_MAX_CACHED_TYPES = 1024
_UNCHECKED_SETS = 2
_SPARE_DEPTH = 255 - MAX_DEPTH

_open_sets = threading.local()

# ormsgpack has forms of its own for these types, which would not come back as they were.
_LEAVE_TO_US = (
    ormsgpack.OPT_PASSTHROUGH_BIG_INT
    | ormsgpack.OPT_PASSTHROUGH_DATACLASS
    | ormsgpack.OPT_PASSTHROUGH_DATETIME
    | ormsgpack.OPT_PASSTHROUGH_ENUM
    | ormsgpack.OPT_PASSTHROUGH_SUBCLASS
    | ormsgpack.OPT_PASSTHROUGH_TUPLE
    | ormsgpack.OPT_PASSTHROUGH_UUID
)
_EXTENSIONS = {mark: ExtType(tag.value, b"") for tag, mark in MARKS.items()}


def pack(value: Any) -> bytes:
    """The bytes of `value`. Any failure is left unexplained."""
    return _pack_quickly(value) or _pack_anything(value)


def pack_if_shallow(value: Any) -> bytes | None:
    """`pack`, if that is quick and shows that `value` nests no deeper than `MAX_DEPTH`.

    Looking through long bytes for their depth takes a third as long as making them. ormsgpack has a
    limit of its own, which one-item lists around the value bring down to ours.
    """
    for _ in range(_SPARE_DEPTH):
        value = [value]
    blob = _pack_quickly(value)
    return blob and blob[_SPARE_DEPTH:]


def _pack_quickly(value: Any) -> bytes | None:
    failures: list[BaseException] = []
    try:
        if type(value) in LEAF_TYPES:
            return ormsgpack.packb(value)
        lowering = _lowering(failures)
        next(lowering)
        return ormsgpack.packb(value, default=lowering.send, option=_LEAVE_TO_US)
    except ormsgpack.MsgpackEncodeError:
        pass
    if failures:
        raise failures.pop()
    return None


def _pack_anything(value: Any) -> bytes:
    # msgpack gives the same bytes more slowly, and also takes what ormsgpack does not: keys that
    # are not text, and lone surrogates.
    packer = Packer(
        default=_lower_or_mark, strict_types=True, unicode_errors=TEXT_ERRORS, buf_size=1024
    )
    blob: bytes = packer.pack(value)
    return blob


def _lowering(failures: list[BaseException]) -> Generator[Any, Any, None]:
    """Lowers each value that it is sent, and notes the exception that stops it.

    ormsgpack drops whatever its hook raises. Ctrl-C would strike a function on entry, before any
    `try`, and be lost; a generator wakes up inside its `try`.
    """
    try:
        value = yield None
        while True:
            lowerer = lowerers.get(type(value)) or lower
            value = yield lowerer(value)
    except GeneratorExit:
        pass
    except BaseException as error:
        failures.append(error)


def _lower_or_mark(value: Any) -> Any:
    return _EXTENSIONS[value] if type(value) is ormsgpack.Ext else lower(value)


def lower(value: Any) -> list[Any]:
    """`[mark, *parts]` for a value that is not plain MessagePack."""
    lowerer = lowerers.get(type(value))
    if lowerer is None:
        if len(lowerers) >= _MAX_CACHED_TYPES:
            lowerers.clear()
        lowerer = lowerers[type(value)] = _choose_lowerer(type(value))
    return lowerer(value)


def _choose_lowerer(cls: type) -> Lowerer:
    fixed = registered_lowerer(cls) or _OWN.get(cls) or standard_lowerer(cls) or array_lowerer(cls)
    if fixed := fixed or pandas_lowerer(cls):
        return fixed
    if lower_model := model_lowerer(cls):
        named = message_lowerer(cls, lower_model) or lower_model
    elif lower_object := object_lowerer(cls):
        named = lower_object
    else:
        raise Refusal
    if is_reachable(cls):
        return named

    def declare_and_lower(value: Any) -> list[Any]:
        declare(cls)  # every time: a function that ran twice has made two classes of this name
        return named(value)

    return declare_and_lower


class _Lowered:
    """An array that was packed before. Unlike a list, it can be the key of a map."""

    __slots__ = ("items",)

    def __init__(self, items: list[Any]) -> None:
        self.items = items


def _in_byte_order(members: Any) -> list[Any]:
    if LEAF_TYPES.issuperset(map(type, members)):
        with suppress(ormsgpack.MsgpackEncodeError):
            return sorted(members, key=ormsgpack.packb)
        return sorted(members, key=pack)
    outer = getattr(_open_sets, "count", 0)
    if outer == _UNCHECKED_SETS:
        _check_depth(members)
    _open_sets.count = outer + 1
    try:
        blobs = sorted(map(pack, members))
    finally:
        _open_sets.count = outer
    # Lowering a member once to sort it and again to write it would double the work at each
    # level of nested sets, so read back the bytes that it was sorted by.
    return [
        unpackb(
            blob,
            list_hook=_Lowered,
            ext_hook=lambda code, _: MARKS[Tag(code)],
            strict_map_key=False,
            unicode_errors=TEXT_ERRORS,
        )
        for blob in blobs
    ]


def _check_depth(members: Any) -> None:
    """Each set starts a packer with a depth limit of its own; together they could crash Python."""
    pending = [(members, 1)]
    while pending:
        value, depth = pending.pop()
        if depth > MAX_DEPTH:
            raise RecursionError
        if type(value) is dict:
            parts = [*value, *value.values()]
        else:
            parts = value if type(value) in (list, set, frozenset) else lower(value)[1:]
        pending += [(part, depth + 1) for part in parts if type(part) not in LEAF_TYPES]


def _refuse_unloadable(value: Unloadable) -> list[Any]:
    raise Refusal(
        f"It stands for an object of class {value.class_name!r}, which no longer loads. Have the "
        "migration make a new object of it, or dict(...) to keep it as data."
    )


_OWN: dict[type, Lowerer] = {
    set: lambda v: [MARKS[Tag.SET], _in_byte_order(v)],
    frozenset: lambda v: [MARKS[Tag.FROZENSET], _in_byte_order(v)],
    Unloadable: _refuse_unloadable,
    _Lowered: lambda v: v.items,
}
