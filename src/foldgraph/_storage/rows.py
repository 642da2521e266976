"""The tables under a saver, as little as each kind of storage has to provide."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from datetime import datetime
from typing import Any, NamedTuple, Protocol, TypeVar

from foldgraph._storage.checkpoint import time_of

T = TypeVar("T")


class Row(NamedTuple):
    """A checkpoint's record. Its patches build on the row at `base_ns` and `base_id`, if any."""

    ns: str
    id: str
    base_ns: str | None
    base_id: str | None
    record: bytes


class TaskRow(NamedTuple):
    """A task's outcome. To write one without a record deletes it."""

    ns: str
    checkpoint_id: str
    task_id: str
    record: bytes | None


class ThreadSummary(NamedTuple):
    """A thread in a list. `newest_id` is that of its newest checkpoint in the outermost graph."""

    id: str
    busy: bool
    newest_id: str | None

    @property
    def updated_at(self) -> datetime | None:
        """When that checkpoint was made, unless its id was the user's own choice."""
        return time_of(self.newest_id or "")


class Reader(Protocol):
    """The tables at one moment."""

    def threads(self) -> list[ThreadSummary]:
        """Every thread, by id."""

    def namespaces(self, thread: str) -> list[str]:
        """The thread's namespaces, sorted, so that each comes before those inside it."""

    def heads(self, thread: str | None) -> list[tuple[str, str, str]]:
        """The newest id, the thread and the name of each namespace, in one thread or in all."""

    def status(self, thread: str) -> tuple[int | None, bool]:
        """The thread's revision and whether it is busy."""

    def row(self, thread: str, ns: str, checkpoint_id: str) -> Row | None:
        """The row with this id."""

    def before(self, thread: str, ns: str, checkpoint_id: str | None, limit: int) -> list[Row]:
        """The newest rows with a lower id, newest first."""

    def after(self, thread: str, ns: str, checkpoint_id: str) -> Row | None:
        """The row with the next higher id."""

    def chain(self, thread: str, ns: str, checkpoint_id: str) -> list[Row]:
        """This row, its base, that one's base and so on, for as long as ids fall."""

    def tasks(self, thread: str, ns: str, first_id: str, last_id: str) -> list[TaskRow]:
        """The task rows of a range of checkpoints."""


class Tables(Protocol):
    """Threads, their rows and their task rows."""

    instant: bool

    async def offload(self, function: Callable[..., T], /, *args: Any) -> T:
        """Call `function` without blocking the event loop."""

    def reading(self) -> AbstractContextManager[Reader]:
        """A consistent view."""

    def write(
        self,
        thread: str,
        revision: int | None,
        busy: bool,
        rows: Sequence[Row],
        tasks: Sequence[TaskRow],
        replace: bool = False,
    ) -> int:
        """Compare and swap the revision, and write the rows with it. Gives the new revision.

        With `replace` they are all that the thread holds afterwards; none delete the thread.
        """


def next_revision(revision: int | None) -> int:
    """A thread starts at a random revision, so that a run from before its deletion still loses."""
    return int.from_bytes(os.urandom(6)) if revision is None else revision + 1
