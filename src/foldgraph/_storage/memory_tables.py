"""Tables in this process's memory."""

from __future__ import annotations

import bisect
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from foldgraph._sql.blocks import block
from foldgraph._storage.archive import conflict
from foldgraph._storage.rows import Reader, Row, TaskRow, ThreadSummary, next_revision

T = TypeVar("T")


@dataclass
class _Thread:
    revision: int | None = None
    busy: bool = False
    rows: dict[str, list[Row]] = field(default_factory=dict)
    tasks: dict[tuple[str, str], dict[str, TaskRow]] = field(default_factory=dict)


_ABSENT = _Thread()


def _position(rows: list[Row], checkpoint_id: str) -> int:
    return bisect.bisect_left(rows, checkpoint_id, key=lambda row: row.id)


class MemoryTables:
    """Implements `Tables`, and is its own `Reader`."""

    instant = True

    def __init__(self) -> None:
        self._threads: dict[str, _Thread] = {}
        self._lock = threading.RLock()

    async def offload(self, function: Callable[..., T], /, *args: Any) -> T:
        return function(*args)

    @block
    def reading(self) -> Iterator[Reader]:
        with self._lock:
            yield self

    def write(
        self,
        thread: str,
        revision: int | None,
        busy: bool,
        rows: Sequence[Row],
        tasks: Sequence[TaskRow],
        replace: bool = False,
    ) -> int:
        with self._lock:
            stored = self._threads.get(thread) or _Thread()
            if stored.revision != revision:
                raise conflict(thread)
            self._threads[thread] = stored = _Thread() if replace else stored
            if replace and not rows:
                del self._threads[thread]
            for row in rows:
                namespace = stored.rows.setdefault(row.ns, [])
                if namespace and row.id < namespace[-1].id:
                    namespace.insert(_position(namespace, row.id), row)
                else:
                    namespace.append(row)
            for task in tasks:
                of_checkpoint = stored.tasks.setdefault((task.ns, task.checkpoint_id), {})
                of_checkpoint[task.task_id] = task
                if task.record is None:
                    del of_checkpoint[task.task_id]
            stored.busy = busy
            stored.revision = revision = next_revision(revision)
            return revision

    def threads(self) -> list[ThreadSummary]:
        return [
            ThreadSummary(thread, stored.busy, rows[-1].id if rows else None)
            for thread, stored in sorted(self._threads.items())
            for rows in [stored.rows.get("")]
        ]

    def namespaces(self, thread: str) -> list[str]:
        return sorted(self._threads.get(thread, _ABSENT).rows)

    def heads(self, thread: str | None) -> list[tuple[str, str, str]]:
        return [
            (rows[-1].id, each, ns)
            for each in (self._threads if thread is None else [thread])
            for ns, rows in self._threads.get(each, _ABSENT).rows.items()
        ]

    def status(self, thread: str) -> tuple[int | None, bool]:
        stored = self._threads.get(thread, _ABSENT)
        return stored.revision, stored.busy

    def row(self, thread: str, ns: str, checkpoint_id: str) -> Row | None:
        rows = self._rows(thread, ns)
        at = _position(rows, checkpoint_id)
        return rows[at] if at < len(rows) and rows[at].id == checkpoint_id else None

    def before(self, thread: str, ns: str, checkpoint_id: str | None, limit: int) -> list[Row]:
        rows = self._rows(thread, ns)
        end = len(rows) if checkpoint_id is None else _position(rows, checkpoint_id)
        return rows[max(0, end - limit) : end][::-1]

    def after(self, thread: str, ns: str, checkpoint_id: str) -> Row | None:
        rows = self._rows(thread, ns)
        at = _position(rows, checkpoint_id + "\0")
        return rows[at] if at < len(rows) else None

    def chain(self, thread: str, ns: str, checkpoint_id: str) -> list[Row]:
        chain = []
        row = self.row(thread, ns, checkpoint_id)
        while row:
            chain.append(row)
            row = self.row(thread, row.base_ns or "", row.base_id) if row.base_id else None
        return chain

    def tasks(self, thread: str, ns: str, first_id: str, last_id: str) -> list[TaskRow]:
        rows, tasks = self._rows(thread, ns), self._threads.get(thread, _ABSENT).tasks
        in_range = rows[_position(rows, first_id) : _position(rows, last_id) + 1]
        return [task for row in in_range for task in tasks.get((ns, row.id), {}).values()]

    def _rows(self, thread: str, ns: str) -> list[Row]:
        return self._threads.get(thread, _ABSENT).rows.get(ns, [])
