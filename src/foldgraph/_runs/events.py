"""Runs' stream events, in the database.

A reader pulls from there at its own pace, so a slow one costs no memory, and it can rejoin after a
restart or on another server.
"""

from __future__ import annotations

import asyncio
import contextlib
import logging
from collections.abc import AsyncGenerator, Iterator
from typing import NamedTuple

from foldgraph._runs.records import UNFINISHED, RunRecord
from foldgraph._sql import Database

_MOST_UNWRITTEN_BYTES = 8 << 20
_PAGE_BYTES = 1 << 20
_log = logging.getLogger("foldgraph.server")


class Event(NamedTuple):
    """`number` counts from 1 in each run; `data` is JSON."""

    number: int
    name: str
    data: str


class EventLog:
    """Writes all runs' events in shared batches, and wakes their readers."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._batch: dict[tuple[str, int], list[tuple[str, str]]] = {}
        self._batch_bytes = 0
        self._writer: asyncio.Task[None] | None = None
        self._written: asyncio.Future[None] | None = None
        self._being_written: asyncio.Future[None] | None = None
        self._readers: dict[str, set[asyncio.Event]] = {}
        self.closed = False

    async def add(self, run: RunRecord, name: str, data: str) -> None:
        """Queue an event of this attempt. It waits only if the database is far behind."""
        self._batch.setdefault((run.id, run.attempt), []).append((name, data))
        self._batch_bytes += len(data) + 100
        if self._written is None:
            self._written = asyncio.get_running_loop().create_future()
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write_batches())
        if self._batch_bytes > _MOST_UNWRITTEN_BYTES:
            await self.flush()

    async def flush(self) -> None:
        """Wait until the events queued so far are written."""
        if waiting_for := self._written or self._being_written:
            await asyncio.shield(waiting_for)

    def wake(self, run_id: str) -> None:
        """Have a run's readers look again."""
        for reader in self._readers.get(run_id, ()):
            reader.set()

    def close(self) -> None:
        """End each reader once it has what is written."""
        self.closed = True
        for run_id in self._readers:
            self.wake(run_id)

    async def read(self, run_id: str, after: int, only: str = "%") -> AsyncGenerator[Event, None]:
        """The events above a number, as they come, until the run ends. `only` is a name."""
        size = 8
        with self._reading(run_id) as news:
            while True:
                news.clear()
                closed = self.closed
                goes_on, events = await self._database.offload(
                    self._page, run_id, after, only, size
                )
                for event in events:
                    yield event
                    after = event.number
                if len(events) == size:
                    size = max(1, min(1000, _PAGE_BYTES // max(len(each.data) for each in events)))
                elif goes_on and not closed:
                    await news.wait()
                else:
                    return

    async def watch_other_processes(self, interval: float) -> None:
        """Wake readers for what other processes write, with one query for them all. Never ends."""
        seen: dict[str, int] = {}
        while True:
            await asyncio.sleep(interval)
            if watched := list(self._readers):
                try:
                    counts = await self._database.offload(self._open_runs)
                except Exception as error:
                    _log.warning("Cannot look for events: %s", error)
                    continue
                for run_id in watched:
                    if run_id not in counts or counts[run_id] != seen.get(run_id):
                        self.wake(run_id)
                seen = {run_id: counts[run_id] for run_id in watched if run_id in counts}

    @contextlib.contextmanager
    def _reading(self, run_id: str) -> Iterator[asyncio.Event]:
        news = asyncio.Event()
        self._readers.setdefault(run_id, set()).add(news)
        try:
            yield news
        finally:
            self._readers[run_id].discard(news)
            if not self._readers[run_id]:
                del self._readers[run_id]

    async def _write_batches(self) -> None:
        while self._written:
            batch, self._batch, self._batch_bytes = self._batch, {}, 0
            self._being_written, self._written = self._written, None
            for pause in (0.1, 1.0, 5.0, None):
                try:
                    await self._database.offload(self._write, batch)
                    break
                except Exception as error:
                    _log.warning("Cannot store the events of %d runs: %s", len(batch), error)
                    await asyncio.sleep(pause or 0)
            self._being_written.set_result(None)
            for run_id, _ in batch:
                self.wake(run_id)

    def _write(self, batch: dict[tuple[str, int], list[tuple[str, str]]]) -> None:
        count = """UPDATE foldgraph_runs SET events = events + ? WHERE id = ? AND attempt = ?
            RETURNING events"""
        with self._database.transaction() as session:
            rows = []
            for (run_id, attempt), events in sorted(batch.items()):
                # An attempt that was given up for dead matches no row, and its events are dropped.
                for (last,) in session.execute(count, (len(events), run_id, attempt)):
                    first = last - len(events) + 1
                    rows += [(run_id, number, *each) for number, each in enumerate(events, first)]
            session.execute_many("INSERT INTO foldgraph_run_events VALUES (?, ?, ?, ?)", rows)

    def _page(self, run_id: str, after: int, only: str, size: int) -> tuple[bool, list[Event]]:
        with self._database.snapshot() as session:
            query = f"SELECT 1 FROM foldgraph_runs WHERE id = ? AND {UNFINISHED}"
            goes_on = bool(session.execute(query, (run_id,)))
            query = """SELECT number, name, data FROM foldgraph_run_events
                WHERE run = ? AND number > ? AND name LIKE ? ORDER BY number LIMIT ?"""
            rows = session.execute(query, (run_id, after, only, size))
        return goes_on, [Event(*row) for row in rows]

    def _open_runs(self) -> dict[str, int]:
        with self._database.snapshot() as session:
            query = f"SELECT id, events FROM foldgraph_runs WHERE {UNFINISHED}"
            return {row[0]: row[1] for row in session.execute(query)}
