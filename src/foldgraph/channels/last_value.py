"""The channel of a key without a reducer, and a form of it that waits for the other nodes."""

from collections.abc import Sequence
from typing import Any

from foldgraph.channels._value import ValueChannel, only_write
from foldgraph.channels.base import MISSING, Value
from foldgraph.errors import EmptyChannelError

__all__ = ["LastValue", "LastValueAfterFinish"]


class LastValue(ValueChannel[Value]):
    """Holds the last value written. Two writes in one step are an error."""

    def _fold(self, current: Any, writes: Sequence[Any]) -> Any:
        return only_write(self.key, writes)


class LastValueAfterFinish(ValueChannel[Value]):
    """Holds the last write, but is absent until no other node is due. Its subscribers empty it.

    Its `value` is the write, paired with whether that has been released.
    """

    def get(self) -> Value:
        """The last write. Raises `EmptyChannelError` until that has been released."""
        if self.value is MISSING or not self.value[1]:
            raise EmptyChannelError(f"{self.key!r} has no value, or waits for the other nodes")
        write: Value = self.value[0]
        return write

    def finish(self) -> bool:
        """Release the write, and say whether one was waiting."""
        if is_waiting := self.value is not MISSING and not self.value[1]:
            self.value = self.value[0], True
        return is_waiting

    def consume(self) -> bool:
        """Drop the write if it has been released, and say whether it was."""
        if is_released := self.is_available():
            self.value = MISSING
        return is_released

    def _fold(self, current: Any, writes: Sequence[Any]) -> Any:
        return only_write(self.key, writes[-1:]), False
