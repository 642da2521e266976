"""The archive of foldgraph's own savers, on any `Tables`."""

from __future__ import annotations

import bisect
import itertools
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from foldgraph._storage.archive import Archive, Commit, Entry, Loaded
from foldgraph._storage.checkpoint import Checkpoint
from foldgraph._storage.image import blobs_of
from foldgraph._storage.record import from_rows, from_task_row, to_row, to_task_row
from foldgraph._storage.rows import Reader, Row, Tables, ThreadSummary

T = TypeVar("T")

_CACHED_BYTES = 64 << 20
_BYTES_OF_AN_ENTRY = 4096


class PatchArchive(Archive):
    """Stores each checkpoint as patches on an earlier one."""

    def __init__(self, tables: Tables) -> None:
        self.tables = tables
        self.instant = tables.instant
        self._heads = _Heads()

    async def offload(self, function: Callable[..., T], /, *args: Any) -> T:
        return await self.tables.offload(function, *args)

    def load(self, thread: str, ns: str, checkpoint_id: str | None = None) -> Loaded:
        with self.tables.reading() as reader:
            revision, busy = reader.status(thread)
            head = next(iter(reader.before(thread, ns, None, 1)), None)
            row = reader.row(thread, ns, checkpoint_id) if checkpoint_id else head
            if head is None or row is None:
                return Loaded(revision, busy, head.id if head else "", None)
            [entry] = self._entries(reader, thread, [row], is_head=row.id == head.id)
            return Loaded(revision, busy, head.id, entry)

    def page(self, thread: str, ns: str, before: str | None, limit: int) -> list[Entry]:
        with self.tables.reading() as reader:
            rows = reader.before(thread, ns, before, limit)
            if not rows and before is None:
                reader.status(thread)  # raises for a thread that is waiting to be imported
            return self._entries(reader, thread, rows, is_head=before is None) if rows else []

    def commit(self, thread: str, revision: int | None, commit: Commit) -> int:
        rows = list(itertools.starmap(to_row, commit.checkpoints))
        tasks = [to_task_row(*outcome) for outcome in commit.outcomes] if commit.outcomes else ()
        following = self.tables.write(thread, revision, commit.busy, rows, tasks)
        if rows and not commit.busy:
            self._heads.put(thread, rows[-1], commit.checkpoints[-1][0])
        return following

    def head_entry(self, reader: Reader, thread: str, head: Row) -> Entry:
        """The entry of a namespace's newest row, for a caller that is reading already."""
        return self._entries(reader, thread, [head], is_head=True)[0]

    def threads(self) -> list[ThreadSummary]:
        """Every thread, by id."""
        with self.tables.reading() as reader:
            return reader.threads()

    def forget(self, thread: str) -> None:
        """Let go of what is cached of a deleted thread."""
        self._heads.forget(thread)

    def _entries(self, reader: Reader, thread: str, rows: list[Row], is_head: bool) -> list[Entry]:
        """The entries of adjacent rows, newest first. Each image is built on the one before it."""
        newest, oldest = rows[0], rows[-1]
        following = None if is_head else reader.after(thread, newest.ns, newest.id)
        built: dict[str | None, Checkpoint] = {}
        for row in reversed([following, *rows] if following else rows):
            checkpoint = self._heads.get(thread, row)
            if checkpoint is None and (row.base_id is None or row.base_id in built):
                checkpoint = from_rows([row], built.get(row.base_id))
            built[row.id] = checkpoint or from_rows(reader.chain(thread, row.ns, row.id))
        if is_head:
            self._heads.put(thread, newest, built[newest.id])
        successors = {each.parent_id: each for each in reversed(built.values())}
        outcomes: dict[str, dict[str, bytes]] = {row.id: {} for row in rows}
        for task in reader.tasks(thread, newest.ns, oldest.id, newest.id):
            if checkpoint := built.get(task.checkpoint_id):
                outcomes[checkpoint.id][task.task_id] = from_task_row(task, checkpoint)
        return [Entry(thread, built[r.id], outcomes[r.id], successors.get(r.id)) for r in rows]


class _Heads:
    """The newest checkpoints of recent threads, which spare their next run the patches.

    An entry counts only while the database gives the very same row, so other writers are safe.
    """

    def __init__(self) -> None:
        self._entries: dict[tuple[str, str], tuple[Row, Checkpoint, int]] = {}
        self._bytes = 0
        self._lock = threading.RLock()

    def get(self, thread: str, row: Row) -> Checkpoint | None:
        entry = self._entries.get((thread, row.ns))
        return entry[1] if entry and entry[0] == row else None

    def put(self, thread: str, row: Row, checkpoint: Checkpoint) -> None:
        size = (
            _BYTES_OF_AN_ENTRY
            + len(row.record)
            + sum(map(len, blobs_of(checkpoint.image).values()))
        )
        with self._lock:
            self._drop((thread, row.ns))
            self._entries[thread, row.ns] = (row, checkpoint, size)
            self._bytes += size
            while self._bytes > _CACHED_BYTES:
                self._drop(next(iter(self._entries)))

    def forget(self, thread: str) -> None:
        with self._lock:
            for key in [key for key in self._entries if key[0] == thread]:
                self._drop(key)

    def _drop(self, key: tuple[str, str]) -> None:
        if entry := self._entries.pop(key, None):
            self._bytes -= entry[2]


# Reading many checkpoints in one order, a page at a time


_LONGEST_PAGE = 32


def newest_first(
    archive: PatchArchive, thread: str | None, ns: str | None, before: str | None
) -> Iterator[Entry]:
    """The entries of a thread and a namespace; `None` stands for all of them."""
    if thread is not None and ns is not None:
        yield from _pages(archive, thread, ns, before)
        return
    with archive.tables.reading() as reader:
        heads = [head for head in reader.heads(thread) if ns in (None, head[2])]
    # A merge that reads from a namespace only once its newest id has come up.
    waiting: list[tuple[str, Entry | None, Iterator[Entry]]] = [
        (head[0], None, _pages(archive, *head[1:], before)) for head in sorted(heads)
    ]
    while waiting:
        _, entry, rest = waiting.pop()
        if entry:
            yield entry
        if entry := next(rest, None):
            bisect.insort(waiting, (entry.checkpoint.id, entry, rest), key=lambda each: each[0])


def _pages(archive: PatchArchive, thread: str, ns: str, before: str | None) -> Iterator[Entry]:
    size = 2
    while True:
        page = archive.page(thread, ns, before, size)
        yield from page
        if len(page) < size:
            return
        before, size = page[-1].checkpoint.id, min(4 * size, _LONGEST_PAGE)
