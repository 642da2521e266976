"""What a tool returned, checked and put in the shape of the node's output."""

import json
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import RemoveMessage, ToolCall, ToolMessage, convert_to_messages
from langchain_core.tools.base import TOOL_MESSAGE_BLOCK_TYPES

from foldgraph.graph.message import REMOVE_ALL_MESSAGES
from foldgraph.types import Command


def msg_content_output(output: Any) -> str | list[Any]:
    """`output` as the content of a message: text and content blocks as they are, else JSON."""
    if isinstance(output, str) or (isinstance(output, list) and all(map(_is_block, output))):
        return output
    try:
        return json.dumps(output, ensure_ascii=False)
    except (TypeError, ValueError):
        return str(output)


def _is_block(item: Any) -> bool:
    return isinstance(item, dict) and item.get("type") in TOOL_MESSAGE_BLOCK_TYPES


def check_result(result: Any, call: ToolCall, key: str | None) -> None:
    """Raise unless `result` answers `call`. `key` holds the messages; `None` for a list state."""
    if isinstance(result, ToolMessage):
        if not isinstance(result.content, str):
            result.content = msg_content_output(result.content)
        return
    parts = result if isinstance(result, list) else [result]
    if not (parts and all(isinstance(part, Command | ToolMessage) for part in parts)):
        raise TypeError(
            f"Tool {call['name']!r} returned an unexpected type, {type(result).__name__}. "
            + ("Its call has no id to answer." if call["id"] is None else "Return a ToolMessage.")
        )
    messages = [message for part in parts for message in _messages_of(part, call, key)]
    answers = [m for m in messages if isinstance(m, ToolMessage) and m.tool_call_id == call["id"]]
    for answer in answers:
        if not any(answer is part for part in parts):
            answer.name = call["name"]
    if isinstance(result, list):
        if len(answers) > 1 or not (answers or any(getattr(p, "graph", None) for p in parts)):
            raise ValueError(
                f"Tool {call['name']!r} returned a list with {len(answers)} messages for the call "
                f"{call['id']!r}. Exactly one ToolMessage must answer it."
            )
    elif not answers and _must_answer(result, messages):
        raise ValueError(
            f"The Command of tool {call['name']!r} has no ToolMessage that answers its call, and "
            "a model refuses a conversation with an unanswered call. Add ToolMessage(..., "
            "tool_call_id=runtime.tool_call_id) to the update's messages."
        )


def _must_answer(command: Command[Any], messages: Sequence[Any]) -> bool:
    """A command need not answer if it only routes, is for the parent, or clears the messages."""
    clears = [(type(each), each.id) for each in messages] == [(RemoveMessage, REMOVE_ALL_MESSAGES)]
    return command.graph is None and isinstance(command.update, dict | list) and not clears


def _messages_of(part: Command[Any] | ToolMessage, call: ToolCall, key: str | None) -> list[Any]:
    if isinstance(part, ToolMessage):
        return [part]
    update = part.update
    if not isinstance(update, dict | list):
        return []
    if isinstance(update, list) != (key is None):
        needed = "a list of messages" if key is None else f"a dict with the key {key!r}"
        raise ValueError(
            f"Tool {call['name']!r} returned a Command whose update is a {type(update).__name__}. "
            f"It must have the form of the ToolNode's input: {needed}."
        )
    written = update if isinstance(update, list) else update.get(key, [])
    written = getattr(written, "value", written)  # an Overwrite
    return convert_to_messages(written if isinstance(written, list | tuple) else [written])


def node_output(results: Sequence[Any], key: str | None) -> Any:
    """One update with all messages; or, if there are commands, a list of updates and commands."""

    def update(messages: list[Any]) -> Any:
        return messages if key is None else {key: messages}

    parts = [part for each in results for part in (each if isinstance(each, list) else [each])]
    if not any(isinstance(part, Command) for part in parts):
        return update(parts)
    return [part if isinstance(part, Command) else update([part]) for part in parts]
