"""The text of exceptions in a run's events: scrubbing it of secrets, or hiding it from clients.

The log and the database still have a text that is hidden.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

from foldgraph._runs.wire import to_json

HIDDEN = "The details are in the server's log."

_MAY_HOLD_ERRORS = ("error", "tasks", "checkpoints", "debug", "tools", "events")


def hidden(mode: str, data: Any) -> Any:
    """A run's "error", or one of its "tasks", or another event's data, without any error's text."""
    return with_error_texts(mode, data, lambda text: HIDDEN)


def hidden_in_event(name: str, text: str) -> str:
    """The same for the JSON of a stored event."""
    mode = name.partition("|")[0]
    return to_json(hidden(mode, json.loads(text))) if mode in _MAY_HOLD_ERRORS else text


def with_error_texts(mode: str, data: Any, change: Callable[[str], str]) -> Any:
    """The data of an event, live or as it is stored, with each error's text changed."""
    if mode == "error":
        return data | {"message": change(data["message"])}
    if mode == "debug":
        inner = "checkpoints" if data["type"] == "checkpoint" else "tasks"
        return data | {"payload": with_error_texts(inner, data["payload"], change)}
    if mode == "checkpoints":
        return data | {"tasks": [with_error_texts("tasks", each, change) for each in data["tasks"]]}
    if mode == "events":
        return data | {"data": _in_runnable_event(data, change)}
    if mode in ("tasks", "tools") and isinstance(data, dict) and data.get("error"):
        return data | {"error": change(_text(data["error"]))}
    return data


def _in_runnable_event(event: dict[str, Any], change: Callable[[str], str]) -> Any:
    """The outermost graph's own events quote its chunks, each a list that ends in mode and data."""

    def in_chunk(chunk: Any) -> Any:
        is_ours = (
            isinstance(chunk, list | tuple) and len(chunk) in (2, 3) and not event["parent_ids"]
        )
        if is_ours and chunk[-2] in ("tasks", "checkpoints", "debug"):
            return [*chunk[:-1], with_error_texts(chunk[-2], chunk[-1], change)]
        if is_ours and chunk[-2] == "tools" and "message" in chunk[-1]:
            return [*chunk[:-1], with_error_texts("error", chunk[-1], change)]
        return chunk

    data = with_error_texts("tasks", event["data"], change)
    if not isinstance(data, dict):
        return data
    return data | {key: in_chunk(data[key]) for key in data.keys() & {"chunk", "output"}}


def _text(error: Any) -> str:
    return error if isinstance(error, str) else repr(error)
