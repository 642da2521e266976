"""The log of a server or a worker, the app's own lines included."""

from __future__ import annotations

import json
import logging
from datetime import UTC, datetime
from typing import Annotated, Literal

import typer

from foldgraph._runs.current import CURRENT_RUN
from foldgraph._text import safe

LogFormat = Annotated[
    Literal["text", "json"],
    typer.Option(envvar="FOLDGRAPH_LOG_FORMAT", help="json is one object a line."),
]
LogLevel = Annotated[
    Literal["debug", "info", "warning", "error"],
    typer.Option(envvar="FOLDGRAPH_LOG_LEVEL", help="From info on, each request is a line."),
]


def start_logging(form: str, level: str) -> None:
    """Send every logger's lines and Python's warnings to standard error.

    Call it before the app is imported, which then finds logging set up and leaves it so.
    """
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if form == "json" else _Text())
    logging.basicConfig(level=level.upper(), handlers=[handler], force=True)
    logging.captureWarnings(True)


def _fields(record: logging.LogRecord) -> dict[str, str]:
    """What a line says. One from inside a run names it, and has none of its secrets."""
    message, run = logging.Formatter().format(record), CURRENT_RUN.get()
    return {
        "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
        "level": record.levelname,
        "logger": record.name,
        **({"thread_id": run.thread_id, "run_id": run.run_id} if run else {}),
        "message": run.secrets.scrub(message) if run else message,
    }


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return json.dumps(_fields(record))


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = _fields(record)
        where = f" thread={line['thread_id']!r} run={line['run_id']}" if "run_id" in line else ""
        # Further lines are indented, so that no text of a user's can pass for an entry.
        message = "\n    ".join(map(safe, line["message"].splitlines()))
        return f"{line['time']} {line['level']} {line['logger']}{where}: {message}"
