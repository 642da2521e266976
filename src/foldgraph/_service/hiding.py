"""Keeping the text of nodes' exceptions from clients. The log and the database still have it."""

from __future__ import annotations

import json
from typing import Any

from foldgraph._runs.error_texts import MAY_HOLD_ERRORS, with_error_texts
from foldgraph._runs.wire import to_json

HIDDEN = "The details are in the server's log."


def hidden(mode: str, data: Any) -> Any:
    """A run's "error", or one of its "tasks", or another event's data, without any error's text."""
    return with_error_texts(mode, data, lambda text: HIDDEN)


def hidden_in_event(name: str, text: str) -> str:
    """The same for the JSON of a stored event."""
    mode = name.partition("|")[0]
    return to_json(hidden(mode, json.loads(text))) if mode in MAY_HOLD_ERRORS else text
