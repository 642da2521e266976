"""The channel of a conversation. Needs the `langchain` extra."""

from collections.abc import Callable
from typing import Any

from foldgraph.channels._messages import add_messages
from foldgraph.channels.binop import BinaryOperatorAggregate

__all__ = ["TranscriptChannel"]


class TranscriptChannel(BinaryOperatorAggregate[list[Any]]):
    """A list of messages that takes its writes as `add_messages` does.

    `search_text` has no effect: savers keep no index of a conversation's text.
    """

    def __init__(self, typ: Any, *, search_text: Callable[[Any], str | None] | None = None) -> None:
        super().__init__(typ, add_messages)

    def _start(self) -> Any:
        return []
