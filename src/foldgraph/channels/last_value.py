"""The channel of a key without a reducer."""

from collections.abc import Sequence
from typing import Any

from foldgraph.channels._value import ValueChannel, only_write
from foldgraph.channels.base import Value

__all__ = ["LastValue"]


class LastValue(ValueChannel[Value]):
    """Holds the last value written. Two writes in one step are an error."""

    def _fold(self, current: Any, writes: Sequence[Any]) -> Any:
        return only_write(self.key, writes)
