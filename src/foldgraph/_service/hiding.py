"""Keeping the text of nodes' exceptions from clients. The log and the database still have it."""

from __future__ import annotations

import json
from typing import Any

from foldgraph._runs.wire import to_json

HIDDEN = "The details are in the server's log."

_MAY_HOLD_ERRORS = ("error", "tasks", "checkpoints", "debug", "tools")


def hidden_error(error: dict[str, str]) -> dict[str, str]:
    """A run's error with only its type."""
    return {"error": error["error"], "message": HIDDEN}


def hidden_in_task(task: dict[str, Any]) -> dict[str, Any]:
    """A task or a tool's event, without the text of its error."""
    return task | {"error": HIDDEN} if task.get("error") else task


def hidden_in_event(name: str, text: str) -> str:
    """The JSON of a stored event, without the text of any error."""
    mode = name.partition("|")[0]
    if mode not in _MAY_HOLD_ERRORS:
        return text
    data = json.loads(text)
    if mode == "error":
        return to_json(hidden_error(data))
    if mode == "debug":
        return to_json(data | {"payload": _hidden_in_payload(data["payload"])})
    return to_json(_hidden_in_payload(data))


def _hidden_in_payload(payload: dict[str, Any]) -> dict[str, Any]:
    if "tasks" in payload:
        return payload | {"tasks": list(map(hidden_in_task, payload["tasks"]))}
    return hidden_in_task(payload)
