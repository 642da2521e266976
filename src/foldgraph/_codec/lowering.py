"""Choosing, once per type, how a value that MessagePack lacks is written."""

import threading
from typing import Any

from msgpack import Packer, unpackb

from foldgraph._codec.arrays import array_lowerer
from foldgraph._codec.classes import declare, is_reachable
from foldgraph._codec.messages import message_lowerer
from foldgraph._codec.models import model_lowerer
from foldgraph._codec.objects import object_lowerer
from foldgraph._codec.registry import lowerers, registered_lowerer
from foldgraph._codec.standard import standard_lowerer
from foldgraph._codec.wire import LEAF_TYPES, MARKS, MAX_DEPTH, TEXT_ERRORS, Lowerer, Refusal, Tag

_MAX_CACHED_TYPES = 1024
_MAX_KEPT_BUFFER = 8 << 20
_UNCHECKED_SETS = 2

_open_sets = threading.local()

# A packer is taken out while in use, which makes packing thread-safe and re-entrant.
_idle_packers: list[Any] = []


def pack(value: Any) -> bytes:
    """The bytes of `value`. Any failure is left unexplained."""
    try:
        packer = _idle_packers.pop()
    except IndexError:
        packer = Packer(default=lower, strict_types=True, unicode_errors=TEXT_ERRORS, buf_size=4096)
    blob: bytes = packer.pack(value)
    if len(blob) < _MAX_KEPT_BUFFER:
        _idle_packers.append(packer)
    return blob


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
    if fixed:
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
        unpackb(blob, list_hook=_Lowered, strict_map_key=False, unicode_errors=TEXT_ERRORS)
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


_OWN: dict[type, Lowerer] = {
    set: lambda v: [MARKS[Tag.SET], _in_byte_order(v)],
    frozenset: lambda v: [MARKS[Tag.FROZENSET], _in_byte_order(v)],
    _Lowered: lambda v: v.items,
}
