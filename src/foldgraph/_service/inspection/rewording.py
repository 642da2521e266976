"""Editing a chat message: where in a thread it came from, and what takes its place."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import takewhile
from typing import Any

from foldgraph._codec import decode_plain
from foldgraph._runs.refusals import Invalid
from foldgraph._storage.checkpoint import Checkpoint
from foldgraph.analysis._edits import id_of
from foldgraph.analysis._encoded import content
from foldgraph.analysis._stored import StoredThread


def origin(thread: StoredThread, at: Checkpoint, key: str, position: int) -> tuple[Checkpoint, int]:
    """The step that brought the message which is at a position now, and its position then."""

    def messages(checkpoint: Checkpoint) -> list[bytes]:
        blob = thread.full(checkpoint).image.get(key)
        held = content(blob) if blob else None
        return held.entries() if held and held.kind == "list" else []

    if not 0 <= position < len(messages(at)):
        raise Invalid(f"{key!r} has no message at position {position}.")
    message = messages(at)[position]
    message_id = id_of(decode_plain(message))
    while parent := thread.parent(at):
        earlier = messages(parent)
        if earlier[position : position + 1] != [message]:
            # It may have been moved by trimming, or have been reworded before.
            ids = [id_of(decode_plain(each)) for each in earlier] if message_id else []
            if message_id not in ids:
                break
            position = ids.index(message_id)
            message = earlier[position]
        at = parent
    return at, position


def ending_with(messages: Iterable[Any], position: int, text: str) -> list[Any]:
    """The messages up to a position, with another text there.

    Models refuse a conversation in which a call lacks its result, so a result keeps its fellows.
    """
    held = list(messages)
    results = list(takewhile(lambda each: _field(each, "tool_call_id"), held[position:]))
    return [*held[:position], _reworded(held[position], text), *results[1:]]


def _field(message: Any, name: str) -> Any:
    return message.get(name) if isinstance(message, dict) else getattr(message, name, None)


def _reworded(message: Any, text: str) -> Any:
    """A message with another text. Its images and other blocks stay."""
    old = _field(message, "content")
    new: Any = text
    if isinstance(old, list):
        is_text = [isinstance(each, str) or each.get("type") == "text" for each in old]
        at = is_text.index(True) if True in is_text else len(old)
        rest = [each for each, skip in zip(old[at:], is_text[at:], strict=True) if not skip]
        new = [*old[:at], {"type": "text", "text": text}, *rest]
    if isinstance(message, dict):
        return message | {"content": new}
    if not hasattr(message, "model_copy"):
        raise Invalid("Only LangChain's messages, and dicts with a content, can be edited as text.")
    return message.model_copy(update={"content": new})
