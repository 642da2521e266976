"""A channel that collects."""

from collections.abc import Sequence
from typing import Any

from foldgraph.channels._value import ValueChannel
from foldgraph.channels.base import MISSING, Value

__all__ = ["Topic"]


class Topic(ValueChannel[Sequence[Value]]):
    """The list of what the last step wrote, or with `accumulate=True` of all that was written.

    A write is an item or a list of items. An empty topic is absent from the state.
    """

    def __init__(self, typ: Any, accumulate: bool = False) -> None:
        super().__init__(typ)
        self.accumulate = accumulate

    @property
    def values(self) -> list[Value]:
        """The items held."""
        return [] if self.value is MISSING else list(self.value)

    def _fold(self, current: Any, writes: Sequence[Any]) -> Any:
        items = list(current) if self.accumulate and current is not MISSING else []
        for write in writes:
            items.extend(write if isinstance(write, list) else [write])
        return items or MISSING

    def _idle(self, current: Any) -> Any:
        return current if self.accumulate else MISSING
