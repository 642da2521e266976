"""The channel of a key with a reducer."""

from __future__ import annotations

from collections import abc
from collections.abc import Callable, Sequence
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

from foldgraph.channels._reducer import FoldAll, folding, picks_one
from foldgraph.channels._value import RivalWrites, ValueChannel, overwritten
from foldgraph.channels.base import MISSING, Value

__all__ = ["BinaryOperatorAggregate"]

_CONCRETE: dict[Any, type] = {
    abc.Sequence: list,
    abc.MutableSequence: list,
    abc.Set: set,
    abc.MutableSet: set,
    abc.Mapping: dict,
    abc.MutableMapping: dict,
}


class BinaryOperatorAggregate(ValueChannel[Value]):
    """Merges each write into the value with `operator(current, write)`.

    The value starts as `typ()`. If there is no such value, the first write becomes the value;
    but a nullable list, dict or set folds its first write into an empty one.
    """

    def __init__(self, typ: Any, operator: Callable[[Value, Any], Value]) -> None:
        super().__init__(typ)
        self.operator = operator
        self._fold_all = folding(operator)
        self._container = None if picks_one(operator) else _nullable_container(typ)
        self.value = self._start()

    def _start(self) -> Any:
        if picks_one(self.operator):
            return MISSING
        try:
            return _constructor(self.typ)()
        except Exception:
            return MISSING

    def _fold(self, current: Any, writes: Sequence[Any], fold_all: FoldAll | None = None) -> Any:
        fold_all, forced = fold_all or self._fold_all, MISSING
        for write in writes:
            if type(write) is not list and (value := overwritten(write)) is not MISSING:
                if forced is not MISSING:
                    raise RivalWrites(self.key, overwrites=True)
                forced = value
        if forced is not MISSING:
            return forced
        if current is MISSING and self._container:
            if writes[0] is None:
                return fold_all(None, writes[1:]) if len(writes) > 1 else None
            current = self._container()
        return fold_all(current, writes)


def _constructor(annotation: Any) -> Any:
    origin = get_origin(annotation) or annotation
    return _CONCRETE.get(origin, origin)


def _nullable_container(annotation: Any) -> type | None:
    if get_origin(annotation) not in (Union, UnionType):
        return None
    kinds = {_constructor(member) for member in get_args(annotation) if member is not NoneType}
    return kinds.pop() if len(kinds) == 1 and kinds <= {list, dict, set} else None
