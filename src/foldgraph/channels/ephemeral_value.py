"""A channel that forgets."""

from collections.abc import Sequence
from typing import Any

from foldgraph.channels._value import ValueChannel, only_write
from foldgraph.channels.base import MISSING, Value

__all__ = ["EphemeralValue"]


class EphemeralValue(ValueChannel[Value]):
    """Holds a write for the next step only. With `guard=False` the last of several wins."""

    def __init__(self, typ: Any, guard: bool = True) -> None:
        super().__init__(typ)
        self.guard = guard

    def _fold(self, current: Any, writes: Sequence[Any]) -> Any:
        return only_write(self.key, writes if self.guard else writes[-1:])

    def _idle(self, current: Any) -> Any:
        return MISSING
