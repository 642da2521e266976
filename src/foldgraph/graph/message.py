"""A conversation as a key of the state. Needs the `langchain` extra."""

from typing import Annotated, Any

from typing_extensions import TypedDict

from foldgraph._current import current_attempt
from foldgraph._engine.tasks.writes import node_writes
from foldgraph._extras import needs_extra
from foldgraph.channels._messages import (
    REMOVE_ALL_MESSAGES,
    Messages,
    add_messages,
    as_messages,
    input_message_id,
)
from foldgraph.graph.state import StateGraph

with needs_extra("langchain", "A list of messages"):
    from langchain_core.messages import AnyMessage, BaseMessage, RemoveMessage

__all__ = [
    "REMOVE_ALL_MESSAGES",
    "AnyMessage",
    "MessageGraph",
    "Messages",
    "MessagesAnnotation",
    "MessagesState",
    "RemoveMessage",
    "add_messages",
    "input_message_id",
    "messages_state_reducer",
    "push_message",
]

messages_state_reducer = add_messages


def push_message(message: Any, *, state_key: str | None = "messages") -> BaseMessage:
    """From inside a node, stream a message now, and write it to `state_key` when the node ends."""
    attempt = current_attempt("push_message")
    [made] = as_messages([message])
    if state_key is not None:
        attempt = attempt.of_node
        attempt.push(node_writes(attempt, {state_key: made}))
    attempt.run.stream("messages", (made, attempt.config["metadata"]))
    return made


class MessagesState(TypedDict):
    """A state with a conversation in `messages`. Subclass it to add keys."""

    messages: Annotated[list[AnyMessage], add_messages]


MessagesAnnotation = MessagesState


class MessageGraph(StateGraph[Any]):
    """A graph whose whole state is a list of messages."""

    def __init__(self) -> None:
        super().__init__(Annotated[list[AnyMessage], add_messages])  # type: ignore[arg-type]
