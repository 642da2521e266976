"""A channel for writers that agree."""

from collections.abc import Sequence
from typing import Any

from foldgraph.channels._value import ValueChannel, only_write
from foldgraph.channels.base import MISSING, Value

__all__ = ["AnyValue"]


class AnyValue(ValueChannel[Value]):
    """Holds the last of a step's writes, however many there were, for the next step only."""

    def _fold(self, current: Any, writes: Sequence[Any]) -> Any:
        return only_write(self.key, writes[-1:])

    def _idle(self, current: Any) -> Any:
        return MISSING
