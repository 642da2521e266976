"""Runs' stream events, in the database.

A reader pulls from there at its own pace, so a slow one costs no memory, and it can rejoin after a
restart or on another server.
"""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import logging
import sys
from collections.abc import AsyncGenerator, Iterator, Sequence
from typing import Any, NamedTuple

from foldgraph._runs.records import UNFINISHED, Refused, RunRecord
from foldgraph._sql import Database, Session

_MOST_UNWRITTEN_BYTES = 8 << 20
_PAGE_BYTES = 256 << 10
_PAGE_EVENTS = 500
_EVENT_OVERHEAD = 100
_PAGE = f"""SELECT number, name, data FROM foldgraph_run_events
    WHERE run = ? AND number > ? AND number <= (
        SELECT max(number) FROM (
            SELECT number, sum(size) OVER (ORDER BY number) - size AS earlier FROM (
                SELECT number, size FROM foldgraph_run_events
                WHERE run = ? AND number > ? ORDER BY number LIMIT {_PAGE_EVENTS}) AS sizes
        ) AS sums WHERE earlier < {_PAGE_BYTES})
    ORDER BY number"""
_COUNT = """WITH added (run, of_attempt, amount) AS (VALUES {})
    UPDATE foldgraph_runs SET events = events + amount FROM added
    WHERE id = run AND attempt = of_attempt RETURNING id, attempt, events"""
_log = logging.getLogger("foldgraph.server")


class Event(NamedTuple):
    """`number` counts from 1 in each run; `data` is JSON."""

    number: int
    name: str
    data: str


class _Reader:
    """One that keeps up is handed each batch as it is written; any other asks the database."""

    def __init__(self) -> None:
        self.news = asyncio.Event()
        self._handed: list[Event] | None = None
        self._bytes = 0

    def wake(self, events: list[Event] | None = None) -> None:
        self._bytes += sum(len(each.data) + _EVENT_OVERHEAD for each in events or ())
        if events is None or self._handed is None or self._bytes > _PAGE_BYTES:
            self._handed = None
        else:
            self._handed += events
        self.news.set()

    def take(self, after: int) -> list[Event]:
        """What it was handed, if that follows `after` without a gap."""
        events = [each for each in self._handed or () if each.number > after]
        self._handed, self._bytes = [], 0
        self.news.clear()
        return events if events and events[-1].number == after + len(events) else []


def events_gone(run_id: str) -> Refused:
    """Why a run's stream cannot be read any more."""
    return Refused(
        410,
        f"The events of run {run_id} have expired, or were deleted with its thread. "
        "Read the thread's state or history instead.",
    )


class EventLog:
    """Writes all runs' events in shared batches, and wakes their readers."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._batch: dict[tuple[str, int], list[tuple[str, str]]] = {}
        self._batch_bytes = 0
        self._writer: asyncio.Task[None] | None = None
        self._written: asyncio.Future[None] | None = None
        self._being_written: asyncio.Future[None] | None = None
        self._readers: dict[str, set[_Reader]] = {}
        self.closed = False

    async def add(self, run: RunRecord, name: str, data: str) -> None:
        """Queue an event of this attempt. It waits only if the database is far behind."""
        self._batch.setdefault((run.id, run.attempt), []).append((name, data))
        self._batch_bytes += len(data) + _EVENT_OVERHEAD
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
            reader.wake()

    def close(self) -> None:
        """End each reader once it has what is written."""
        self.closed = True
        for run_id in self._readers:
            self.wake(run_id)

    async def read(self, run_id: str, after: int = 0) -> AsyncGenerator[list[Event], None]:
        """The events above a number, in pages as they come, until the run ends.

        Raises `Refused` if they have expired, or if this log is closed before that end.
        """
        with self._reading(run_id) as reader:
            while True:
                closed, goes_on, last = self.closed, True, after
                events = reader.take(after)
                if closed or not events:
                    goes_on, last, events = await self._database.offload(self._page, run_id, after)
                if events:
                    after = events[-1].number
                    yield events
                if after < last:
                    reader.wake()
                elif not goes_on:
                    return
                elif closed:
                    told = f"The server is shutting down. Run {run_id} will go on: join it again."
                    raise Refused(503, told)
                else:
                    await reader.news.wait()

    async def wait_for_end(self, run_id: str) -> None:
        """Return when the run has finished. This raises as `read` does."""
        async for _ in self.read(run_id, after=sys.maxsize):
            pass

    def last(self, run_id: str, name: str) -> str | None:
        """The data of a run's last event of that name. This blocks."""
        query = """SELECT data FROM foldgraph_run_events WHERE run = ? AND name = ?
            ORDER BY number DESC LIMIT 1"""
        with self._database.snapshot() as session:
            return next((row[0] for row in session.execute(query, (run_id, name))), None)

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
    def _reading(self, run_id: str) -> Iterator[_Reader]:
        reader = _Reader()
        self._readers.setdefault(run_id, set()).add(reader)
        try:
            yield reader
        finally:
            self._readers[run_id].discard(reader)
            if not self._readers[run_id]:
                del self._readers[run_id]

    async def _write_batches(self) -> None:
        while self._written:
            batch, self._batch, self._batch_bytes = self._batch, {}, 0
            self._being_written, self._written = self._written, None
            # Giving up would lose events unnoticed. Meanwhile `add` holds the runs back.
            for pause in itertools.chain((0.1, 0.5), itertools.repeat(2.0)):
                try:
                    written = await self._database.offload(self._write, batch)
                    break
                except Exception as error:
                    _log.warning("Cannot store the events of %d runs yet: %s", len(batch), error)
                    await asyncio.sleep(pause)
            self._being_written.set_result(None)
            for run_id, events in written.items():
                for reader in self._readers.get(run_id, ()):
                    reader.wake(events)

    def _write(self, batch: dict[tuple[str, int], list[tuple[str, str]]]) -> dict[str, list[Event]]:
        written = {}
        with self._database.transaction() as session:
            counts = [(*attempt, len(events)) for attempt, events in batch.items()]
            # An attempt that was given up for dead matches no row, and its events are dropped.
            for run_id, attempt, last in _with_values(session, _COUNT, counts):
                events = batch[run_id, attempt]
                numbered = enumerate(events, last - len(events) + 1)
                written[run_id] = [Event(number, *each) for number, each in numbered]
            rows = [
                (run_id, number, len(data), name, data)
                for run_id, events in written.items()
                for number, name, data in events
            ]
            _with_values(session, "INSERT INTO foldgraph_run_events VALUES {}", rows)
        return written

    def _page(self, run_id: str, after: int) -> tuple[bool, int, list[Event]]:
        """Whether the run goes on, the number of its last event, and the next few events."""
        with self._database.snapshot() as session:
            query = f"SELECT {UNFINISHED}, events, expired FROM foldgraph_runs WHERE id = ?"
            found = session.execute(query, (run_id,))
            if not found or (found[0][2] and after < found[0][1]):
                raise events_gone(run_id)
            goes_on, last, _ = found[0]
            rows = session.execute(_PAGE, (run_id, after, run_id, after)) if after < last else []
        return bool(goes_on), last, [Event(*row) for row in rows]

    def _open_runs(self) -> dict[str, int]:
        with self._database.snapshot() as session:
            query = f"SELECT id, events FROM foldgraph_runs WHERE {UNFINISHED}"
            return {row[0]: row[1] for row in session.execute(query)}


def _with_values(session: Session, statement: str, rows: Sequence[Sequence[Any]]) -> list[Any]:
    """Run `statement` on many rows at a time: each one waits for the GIL, or for the network."""
    results = []
    for start in range(0, len(rows), _PAGE_EVENTS):
        part = rows[start : start + _PAGE_EVENTS]
        places = ", ".join([f"({', '.join('?' * len(part[0]))})"] * len(part))
        results += session.execute(statement.format(places), [each for row in part for each in row])
    return results
