"""The options by which a command chooses stored threads."""

from __future__ import annotations

import contextlib
import json
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from foldgraph._cli.output import fail

if TYPE_CHECKING:
    from foldgraph._runs.thread_rows import ThreadRows
    from foldgraph.analysis import ThreadInfo


def _option(metavar: str | None, meaning: str) -> Any:
    return typer.Option(metavar=metavar, help=meaning, rich_help_panel="Which threads")


Status = Annotated[
    Literal[
        "done", "paused", "stopped", "failed", "running", "idle", "interrupted", "error", "busy"
    ]
    | None,
    _option(
        "STATUS",
        "done, paused, stopped, failed or running; or the server's word: idle, interrupted, "
        "error or busy.",
    ),
]
OlderThan = Annotated[str | None, _option("AGE", "Unchanged for so long, as in 30d, 12h or 5m.")]
NewerThan = Annotated[str | None, _option("AGE", "Changed within that time.")]
Metadata = Annotated[
    list[str] | None, _option("KEY=VALUE", "With this metadata, as JSON or text. Repeatable.")
]

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


@dataclass(frozen=True)
class Choice:
    """Threads that meet all of some conditions. The times are Unix seconds."""

    status: str | None
    before: float | None
    after: float | None
    metadata: dict[str, Any]

    @classmethod
    def of(cls, status: Status, older: OlderThan, newer: NewerThan, metadata: Metadata) -> Choice:
        """From the options' values."""
        return cls(status, _ago(older), _ago(newer), dict(map(_pair, metadata or ())))

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def threads(self, db: str) -> list[ThreadInfo]:
        """Those that have checkpoints, the most recently changed first.

        The metadata is either a server's, or that of the thread's newest checkpoint.
        """
        from foldgraph import analysis
        from foldgraph._runs.labels import Filter
        from foldgraph._runs.thread_rows import SERVED_STATUS
        from foldgraph.analysis._stored import opened

        found = [
            each
            for each in analysis.threads(db)
            if self.status in (None, each.status, SERVED_STATUS.get(each.status))
            and self._is_of_age(datetime.fromisoformat(each.updated_at).timestamp())
        ]
        if not self.metadata:
            return found
        wanted, served = Filter.containing(self.metadata), self._served(db)
        with opened(db) as saver:
            return [
                each
                for each in found
                if each.id in served or wanted.admits(_newest_metadata(saver, each.id))
            ]

    def without_checkpoints(self, db: str) -> list[str]:
        """A server may hold a thread's metadata, and its runs' input, before any step is stored."""
        if self.status is not None:
            return []
        with server_threads(db) as rows:
            return [
                thread_id
                for thread_id, updated in self._served(db).items()
                if rows and self._is_of_age(updated) and not rows.has_checkpoints(thread_id)
            ]

    def _is_of_age(self, changed: float) -> bool:
        return (self.after or 0) <= changed <= (self.before or float("inf"))

    def _served(self, db: str) -> dict[str, float]:
        """When each of a server's threads that has the metadata was last changed."""
        from foldgraph._runs.labels import Filter

        wanted = Filter.containing(self.metadata)
        with server_threads(db) as rows:
            listed = rows.outlines() if rows else []
        return {thread_id: at for thread_id, metadata, at in listed if wanted.admits(metadata)}


@contextlib.contextmanager
def server_threads(db: str) -> Iterator[ThreadRows | None]:
    """The threads that a server keeps in a database, if one has used it."""
    from foldgraph._runs.thread_rows import ThreadRows
    from foldgraph._sql import open_database
    from foldgraph._storage.thread_file import is_thread_file

    if is_thread_file(db):
        yield None
        return
    with contextlib.closing(open_database(db)) as database:
        yield ThreadRows(database) if database.stored_format("server") else None


def _newest_metadata(saver: Any, thread_id: str) -> dict[str, Any]:
    """Read without the thread's values, whose classes a command does not have."""
    from foldgraph._jsonable import jsonable
    from foldgraph.checkpoint._saver import archive_of

    entry = archive_of(saver).load(thread_id, "").entry
    return dict(jsonable(entry.checkpoint.full_metadata())) if entry else {}


def _ago(age: str | None) -> float | None:
    if age is None:
        return None
    if not (found := re.fullmatch(r"([0-9]{1,6})([smhdw])", age)):
        fail(f"{age!r} is not an age. Give a number and s, m, h, d or w, as in 30d.")
    return time.time() - int(found[1]) * _SECONDS[found[2]]


def _pair(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        fail(f"--metadata takes KEY=VALUE, as in owner=ann, not {text!r}.")
    try:
        return key, json.loads(value)
    except ValueError:
        return key, value
