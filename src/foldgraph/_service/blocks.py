"""A model's tokens as the thread protocol has them: messages that are made of content blocks.

    message-start, then for each block: content-block-start, -delta ..., -finish; message-finish

A model may go back and forth between its tool calls, so the blocks all finish with the message.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any, TypeAlias

Json: TypeAlias = dict[str, Any]

ROLES = {"ai": "ai", "AIMessageChunk": "ai", "human": "human", "system": "system"}
"""By a message's type. A tool's message is no part of this channel."""

_GROWING = {
    "text": ("text", "text-delta"),
    "reasoning": ("reasoning", "reasoning-delta"),
    "tool_call_chunk": ("args", "tool-call-delta"),
}
"""By a block's type: its field that comes in pieces, and the name of such a piece."""


class BlockMessage:
    """One message, from its first chunk to its end."""

    def __init__(self, first: Json, metadata: Json) -> None:
        self.node: str | None = metadata.get("langgraph_node")
        self._role, self._id = ROLES[first["type"]], first["id"]
        self._blocks: list[Json] = []
        self._positions: dict[tuple[str, Any], int] = {}
        self._usage: Any = None

    def start(self) -> Json:
        return self._event("message-start", role=self._role, metadata={"langgraph_node": self.node})

    def add(self, chunk: Json) -> Iterator[Json]:
        """The events of a chunk, or of a message that comes whole."""
        if usage := chunk.get("usage_metadata"):
            from langchain_core.messages.ai import add_usage

            self._usage = add_usage(self._usage, usage)
        for block in _content_blocks(chunk):
            yield from self._add_block(dict(block))

    def finish(self) -> Iterator[Json]:
        for index, block in enumerate(self._blocks):
            yield self._event("content-block-finish", index=index, content=_finished(block))
        yield self._event("message-finish", **({"usage": self._usage} if self._usage else {}))

    def _add_block(self, piece: Json) -> Iterator[Json]:
        kind, place = piece["type"], piece.pop("index", None)
        field, delta_type = _GROWING.get(kind, ("", ""))
        text = piece.pop(field, None)
        # Plain tokens have no index, and go on with the block before. Other pieces stand alone.
        if place is None and kind not in ("text", "reasoning"):
            place = object()
        index = self._positions.setdefault((kind, place), len(self._blocks))
        if index == len(self._blocks):
            self._blocks.append(piece | ({field: ""} if field else {}))
            yield self._event("content-block-start", index=index, content=dict(self._blocks[index]))
        elif fields := {key: item for key, item in piece.items() if item and key != "type"}:
            self._blocks[index] |= fields
            delta = {"type": "block-delta", "fields": {"type": kind, **fields}}
            yield self._event("content-block-delta", index=index, delta=delta)
        if text:
            self._blocks[index][field] += text
            delta = {"type": delta_type, field: text}
            yield self._event("content-block-delta", index=index, delta=delta)

    def _event(self, name: str, **fields: Any) -> Json:
        # Of messages that stream at once, one client tells them apart by "id", one by "run_id".
        return {"event": name, "id": self._id, "run_id": self._id, **fields}


def _content_blocks(message: Json) -> Any:
    """LangChain knows each provider's way of writing content."""
    from langchain_core.messages import AIMessageChunk, messages_from_dict

    if message["type"] != "AIMessageChunk":
        return messages_from_dict([{"type": message["type"], "data": message}])[0].content_blocks
    # Marked as the last, a chunk would have its own piece of a tool call parsed as a whole one.
    return AIMessageChunk.model_validate(message | {"chunk_position": None}).content_blocks


def _finished(block: Json) -> Json:
    if block["type"] != "tool_call_chunk":
        return block
    try:
        return block | {"type": "tool_call", "args": json.loads(block["args"] or "{}")}
    except ValueError as error:
        return block | {"type": "invalid_tool_call", "error": str(error)}
