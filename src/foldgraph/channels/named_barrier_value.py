"""A channel that waits for names."""

from collections.abc import Sequence
from typing import Any, Self

from foldgraph.channels._value import ValueChannel
from foldgraph.channels.base import MISSING, Value
from foldgraph.errors import EmptyChannelError, InvalidUpdateError

__all__ = ["NamedBarrierValue", "NamedBarrierValueAfterFinish"]


class NamedBarrierValue(ValueChannel[Value | None]):
    """Absent until each of `names` has been written to it, and `None` from then on."""

    def __init__(self, typ: Any, names: set[Value]) -> None:
        super().__init__(typ)
        self.names = names
        self.value = set()

    @property
    def seen(self) -> set[Value]:
        """The names written so far."""
        return set(self.value)

    def get(self) -> None:
        """`None` once every name has arrived. Raises `EmptyChannelError` before."""
        if waiting := self.names - self.value:
            raise EmptyChannelError(f"{self.key!r} still waits for {waiting}")

    def consume(self) -> bool:
        """Empty the barrier if it is complete, and say whether it was."""
        if complete := self.is_available():
            self.value = self._start()
        return complete

    def _start(self) -> Any:
        return set()

    def _fold(self, current: Any, writes: Sequence[Any]) -> Any:
        for write in writes:
            if write not in self.names:
                raise InvalidUpdateError(
                    f"{self.key!r} is a barrier for {self.names}, but got {write!r}. "
                    "Write one of its names."
                )
        return {*current, *writes}


class NamedBarrierValueAfterFinish(NamedBarrierValue[Value]):
    """A barrier that, once complete, stays absent until no other node is due."""

    finished: bool = False

    def get(self) -> None:
        """`None` once it is complete and released. Raises `EmptyChannelError` before."""
        if not self.finished:
            raise EmptyChannelError(f"{self.key!r} still waits for names, or for the other nodes")

    def finish(self) -> bool:
        """Release the barrier if it is complete, and say whether that changed it."""
        was_released = self.finished
        self.finished = self.names <= self.seen
        return self.finished != was_released

    def consume(self) -> bool:
        """Empty the barrier if it has been released, and say whether it was."""
        is_emptied, self.finished = super().consume(), False
        return is_emptied

    def checkpoint(self) -> Any:
        """The names so far, and whether it has been released."""
        return self.value, self.finished

    def from_checkpoint(self, checkpoint: Any) -> Self:
        """A new channel that holds `checkpoint`, or a fresh one if that is `MISSING`."""
        seen, finished = (MISSING, False) if checkpoint is MISSING else checkpoint
        channel = super().from_checkpoint(seen)
        channel.finished = finished
        return channel
