"""Messages that tell a front end which of its components to show, and with which props."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias
from uuid import uuid4

from typing_extensions import TypedDict

from foldgraph._current import current_attempt
from foldgraph.config import get_config, get_stream_writer

__all__ = [
    "AnyUIMessage",
    "RemoveUIMessage",
    "UIMessage",
    "delete_ui_message",
    "push_ui_message",
    "ui_message_reducer",
]


class UIMessage(TypedDict):
    """Show the component `name` with `props`."""

    type: Literal["ui"]
    id: str
    name: str
    props: dict[str, Any]
    metadata: dict[str, Any]


class RemoveUIMessage(TypedDict):
    """Take away the component with this id."""

    type: Literal["remove-ui"]
    id: str


AnyUIMessage: TypeAlias = UIMessage | RemoveUIMessage


def push_ui_message(
    name: str,
    props: dict[str, Any],
    *,
    id: str | None = None,
    metadata: dict[str, Any] | None = None,
    message: Any = None,
    state_key: str | None = "ui",
    merge: bool = False,
) -> UIMessage:
    """From inside a node, send a component to the "custom" stream now, and write it to the state.

    Args:
        name: The component's name in the front end.
        props: What to give the component.
        id: That of an earlier UI message, to replace it. By default it is new.
        metadata: More entries for the message's metadata.
        message: The chat message beside which to show it.
        state_key: The key to write it to, or `None` to stream it only.
        merge: Whether to add `props` to those of the earlier message, rather than replace them.
    """
    config = get_config()
    run = {
        "run_id": config.get("run_id"),
        "tags": config.get("tags"),
        "name": config.get("run_name"),
    }
    beside = message.get("id") if isinstance(message, Mapping) else getattr(message, "id", None)
    made: UIMessage = {
        "type": "ui",
        "id": id or str(uuid4()),
        "name": name,
        "props": props,
        "metadata": {"merge": merge, **run, **(metadata or {})},
    }
    if beside:
        made["metadata"]["message_id"] = beside
    _publish(made, state_key)
    return made


def delete_ui_message(id: str, *, state_key: str = "ui") -> RemoveUIMessage:
    """From inside a node, take a component away, in the "custom" stream and in the state."""
    made: RemoveUIMessage = {"type": "remove-ui", "id": id}
    _publish(made, state_key)
    return made


def _publish(message: AnyUIMessage, state_key: str | None) -> None:
    get_stream_writer()(message)
    if state_key:
        current_attempt("push_ui_message").push([(state_key, message)])


def ui_message_reducer(
    left: list[AnyUIMessage] | AnyUIMessage, right: list[AnyUIMessage] | AnyUIMessage
) -> list[AnyUIMessage]:
    """Fold UI messages by id: add the new, replace or merge the known, and drop the removed."""
    by_id: dict[str, Any] = {each["id"]: each for each in _as_list(left)}
    removed = set()
    for message in _as_list(right):
        id = message["id"]
        if message.get("type") == "remove-ui":
            if id not in by_id:
                raise ValueError(
                    f"There is no UI message with the id {id!r} to remove. "
                    "Use an id that push_ui_message returned."
                )
            removed.add(id)
            continue
        removed.discard(id)
        if id in by_id and message.get("metadata", {}).get("merge"):
            message = {**message, "props": by_id[id]["props"] | message["props"]}
        by_id[id] = message
    return [message for id, message in by_id.items() if id not in removed]


def _as_list(messages: Any) -> list[Any]:
    return messages if isinstance(messages, list) else [messages]
