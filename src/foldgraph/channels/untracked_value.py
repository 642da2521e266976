"""A channel that is never stored."""

from collections.abc import Sequence
from typing import Any

from foldgraph.channels._value import ValueChannel, only_write
from foldgraph.channels.base import MISSING, Value

__all__ = ["UntrackedValue"]


class UntrackedValue(ValueChannel[Value]):
    """Holds the last value for the rest of the run, outside checkpoints: a client, say.

    With `guard=False` the last of a step's several writes wins.
    """

    def __init__(self, typ: Any, guard: bool = True) -> None:
        super().__init__(typ)
        self.guard = guard

    def _fold(self, current: Any, writes: Sequence[Any]) -> Any:
        return only_write(self.key, writes if self.guard else writes[-1:])

    def checkpoint(self) -> Any:
        """Nothing is stored."""
        return MISSING
