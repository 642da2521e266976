"""Building graphs. The names that deal in messages need the `langchain` extra."""

from typing import TYPE_CHECKING, Any

from foldgraph._state.annotation import Annotation
from foldgraph.constants import END, START
from foldgraph.graph.state import StateGraph
from foldgraph.types import Limits

if TYPE_CHECKING:
    from foldgraph.graph.message import (
        REMOVE_ALL_MESSAGES,
        MessageGraph,
        MessagesAnnotation,
        MessagesState,
        RemoveMessage,
        add_messages,
        messages_state_reducer,
    )
else:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from foldgraph.graph import message

        return getattr(message, name)


__all__ = [
    "END",
    "REMOVE_ALL_MESSAGES",
    "START",
    "Annotation",
    "Limits",
    "MessageGraph",
    "MessagesAnnotation",
    "MessagesState",
    "RemoveMessage",
    "StateGraph",
    "add_messages",
    "messages_state_reducer",
]
