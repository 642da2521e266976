"""A channel that waits for names."""

from collections.abc import Sequence
from typing import Any

from foldgraph.channels._value import ValueChannel
from foldgraph.channels.base import Value
from foldgraph.errors import EmptyChannelError, InvalidUpdateError

__all__ = ["NamedBarrierValue"]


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
            self.value = set()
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
