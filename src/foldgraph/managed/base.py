"""The contract of a managed value."""

from abc import ABC, abstractmethod
from typing import Any, Generic, NamedTuple, TypeAlias, TypeGuard

from typing_extensions import TypeVar

__all__ = [
    "ManagedValue",
    "ManagedValueMapping",
    "ManagedValueSpec",
    "Scratchpad",
    "is_managed_value",
]

Value = TypeVar("Value", default=Any)


class Scratchpad(NamedTuple):
    """How far a run is: the number of its present `step`, and of the last that it may take."""

    step: int
    stop: int


class ManagedValue(ABC, Generic[Value]):
    """A key that is worked out for each reader. Declare a subclass as `Annotated[T, Subclass]`."""

    @staticmethod
    @abstractmethod
    def get(scratchpad: Scratchpad) -> Value:
        """The value in the present step."""


ManagedValueSpec: TypeAlias = type[ManagedValue]
ManagedValueMapping: TypeAlias = dict[str, ManagedValueSpec]


def is_managed_value(value: Any) -> TypeGuard[ManagedValueSpec]:
    """Whether `value` is a subclass of `ManagedValue`."""
    return isinstance(value, type) and issubclass(value, ManagedValue)
