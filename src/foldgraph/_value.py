"""Frozen values for the loop's hottest paths.

A `NamedTuple` takes twice as long to make and three times as long to read, and a frozen dataclass
longer still. So these are frozen for the type checker only.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn, Self, TypeVar

from typing_extensions import dataclass_transform

T = TypeVar("T")


class Value:
    """The base of a `@frozen` class."""

    __slots__: tuple[str, ...] = ()

    def _replace(self, **changes: Any) -> Self:
        """A copy with some fields replaced, as a `NamedTuple` gives."""
        kind: Any = type(self)
        made: Self = kind(*_fields_of(kind)(self))
        for name, value in changes.items():
            setattr(made, name, value)
        return made


@functools.cache
def _fields_of(cls: type[Value]) -> Callable[[Any], Any]:
    return operator.attrgetter(*cls.__slots__)  # only values of several fields are ever replaced


@dataclass_transform(frozen_default=True)
def frozen(cls: type[T]) -> type[T]:
    """Give a class the `__init__` and the slots of its annotated fields."""
    return dataclass(slots=True, eq=False)(cls)


class _Nothing(dict[Any, Any]):
    """Unlike other read-only mappings, it can be the default of a field."""

    def __hash__(self) -> int:  # type: ignore[override]
        return 0

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("NOTHING stays empty")

    __setitem__ = __ior__ = update = setdefault = _refuse


NOTHING: Mapping[Any, Any] = _Nothing()
