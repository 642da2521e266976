"""How an attempt writes: its events, and with them its thread's checkpoints.

Events are numbered as they come, and wait in the attempt's `Journal`. Whatever transaction the
attempt makes next takes them along, so a step's events are stored with the step or not at all. A
timer stores those that would otherwise wait long. Each such transaction first updates the run's
row, which fails once a later attempt has begun: a process that was given up for dead writes
nothing. Storing the same events again changes nothing, so a commit that was not acknowledged does
no harm.

A transaction for every token would cost more than the rest of a run. So where a client streams
tokens, readers in this process are shown events before they are stored. If the process dies, the
unstored ones belonged to a step that will run again; the next attempt skips ahead in its
numbering, so that it reuses no number that a client may have seen.
"""

from __future__ import annotations

import asyncio
import json
import logging
import threading
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from foldgraph._runs.references import Written
from foldgraph._runs.run_rows import RunRecord, keep_for_rollback
from foldgraph._sql import Database, Session
from foldgraph._storage.archive import conflict
from foldgraph._storage.rows import Row, TaskRow
from foldgraph._storage.sql_tables import SqlTables, write_in
from foldgraph.errors import ThreadConflictError

PAGE_BYTES = 256 << 10

_TOKEN_MODES = frozenset({"messages", "custom", "events"})
_NUMBERS_OF_AN_ATTEMPT = 10**9
_EVENT_OVERHEAD = 100
_SECONDS_IF_AWAITED, _SECONDS_IF_SHOWN = 0.02, 1.0
_SECONDS_BETWEEN_WRITES = 0.05
_MOST_WARNINGS = 100
_FENCE = """UPDATE foldgraph_runs SET events = ?, warnings = coalesce(?, warnings)
    WHERE id = ? AND attempt = ? AND status = 'running' RETURNING 1"""
_ADD_BATCH = """INSERT INTO foldgraph_run_events VALUES (?, ?, ?, ?)
    ON CONFLICT (run, number) DO UPDATE SET size = excluded.size, batch = excluded.batch"""
_log = logging.getLogger("foldgraph.server")


class Event(NamedTuple):
    """`number` rises through a run; `data` is JSON."""

    number: int
    name: str
    data: str


def unpack(first: int, batch: bytes) -> list[Event]:
    """The events of a row, with their data as it is stored."""
    lines = zlib.decompress(batch).decode().split("\n")
    return [Event(number, *line.split("\t", 1)) for number, line in enumerate(lines, first)]


class Pace:
    """The beat at which a process's journals rouse their readers.

    A write to a socket costs as much as a token, so tokens that follow closely share one. All
    runs keep the same beat, since writes cost less in a row than each on its own.
    """

    def __init__(self) -> None:
        self._due: list[Callable[[], None]] = []

    def at_next_beat(self, callback: Callable[[], None]) -> None:
        if not self._due:
            asyncio.get_running_loop().call_later(_SECONDS_BETWEEN_WRITES, self._beat)
        self._due.append(callback)

    def _beat(self) -> None:
        due, self._due = self._due, []
        for callback in due:
            callback()


class Journal:
    """The events of one attempt, from when they are made until readers can do without them.

    Attributes:
        is_last: Whether the run has ended, and all its events are stored.
        checkpoint_id: The outermost graph's checkpoint, if the last commit made one.
        is_at_rest: Whether that commit was made as the graph's last.
    """

    def __init__(
        self, database: Database, run: RunRecord, pace: Pace, wake: Callable[[], bool]
    ) -> None:
        """`wake` rouses the run's readers in this process, and says whether it has any."""
        self.run = run
        self.is_last = self.is_at_rest = False
        self.checkpoint_id: str | None = None
        self._database, self._pace, self._wake = database, pace, wake
        self._loop = asyncio.get_running_loop()
        self._shows_unstored = not _TOKEN_MODES.isdisjoint(run.request.graph_modes())
        skipped = (run.attempt - 1) * _NUMBERS_OF_AN_ATTEMPT
        self._last = max(run.events, skipped) if run.lost and self._shows_unstored else run.events
        self._last_dropped = self._last_announced = run.events
        self._recent: list[Event] = []
        self._unstored: list[str] = []  # the stored form of the last of `_recent`
        self._warnings = list(run.warnings or ())
        self._lock, self._writing = threading.Lock(), threading.Lock()
        self._is_announced = self._is_shown = self._is_closed = False
        self._timer: asyncio.Task[None] | None = None

    def add(self, name: str, data: Written) -> None:
        """Add an event. Any thread may call this."""
        # A node's name must not break the line of a server-sent event.
        name = name if name.isprintable() else name.encode("unicode_escape").decode()
        with self._lock:
            self._last += 1
            self._recent.append(Event(self._last, name, data.text))
            self._unstored.append(f"{name}\t{data.stored}")
            was_announced, self._is_announced = self._is_announced, True
        if not was_announced:
            self._loop.call_soon_threadsafe(self._announce)

    def warn(self, warning: dict[str, str | None]) -> None:
        """Keep a warning with the run. Any thread may call this."""
        if warning not in self._warnings and len(self._warnings) < _MOST_WARNINGS:
            self._warnings.append(warning)

    def since(self, after: int) -> list[Event] | None:
        """A page of the events above a number; `None` if only the database still has those."""
        with self._lock:
            if after < self._last_dropped:
                return None
            start = max(0, len(self._recent) - (self._last - after))
            return self._recent[start : self._page_end(start, self._count_shown())]

    def has_news(self, after: int) -> bool:
        """Whether a reader that has got this far may be shown more."""
        with self._lock:
            shown = self._count_shown()
            return after < (self._recent[shown - 1].number if shown else self._last_dropped)

    @contextmanager
    def storing(self) -> Iterator[Callable[[Session], None]]:
        """Wrap a transaction in this, and call what it gives in there. This blocks."""
        with self._writing:
            with self._lock:
                count, last = len(self._unstored), self._last
                batches = list(self._batches())
            rows = [
                (self.run.id, first, size, zlib.compress("\n".join(lines).encode(), 3))
                for first, size, lines in batches
            ]

            def write(session: Session) -> None:
                warnings = json.dumps(self._warnings) if self._warnings else None
                if not session.execute(_FENCE, (last, warnings, self.run.id, self.run.attempt)):
                    raise conflict(self.run.thread)
                session.execute_many(_ADD_BATCH, rows)

            yield write
            with self._lock:
                self._drop_old()
                del self._unstored[:count]
        if count and not self._shows_unstored:
            self._loop.call_soon_threadsafe(self._wake)

    def close(self) -> None:
        """The attempt is over. What it has not stored is lost."""
        self._is_closed = True
        if self._timer:
            self._timer.cancel()

    def _announce(self) -> None:
        """The first event after a pause is announced at once, and those after it on the beat."""
        with self._lock:
            has_news = self._is_announced = self._last > self._last_announced
            self._last_announced = self._last
        if not has_news:
            return
        self._pace.at_next_beat(self._announce)
        self._is_shown = self._wake() and self._shows_unstored
        if not self._is_closed and (self._timer is None or self._timer.done()):
            self._timer = asyncio.create_task(self._keep_storing())

    async def _keep_storing(self) -> None:
        while self._unstored:
            await asyncio.sleep(_SECONDS_IF_SHOWN if self._is_shown else _SECONDS_IF_AWAITED)
            try:
                if self._unstored:
                    await self._database.offload(self._store)
            except ThreadConflictError:
                return  # the attempt will learn it too, at its next commit
            except Exception as error:
                _log.warning("Cannot store the events of run %s yet: %s", self.run.id, error)
                await asyncio.sleep(_SECONDS_IF_SHOWN)

    def _store(self) -> None:
        with self.storing() as write, self._database.transaction() as session:
            write(session)

    def _batches(self) -> Iterator[tuple[int, int, list[str]]]:
        """The first number, the size as read, and the lines of each row that is to be stored."""
        start = first = len(self._recent) - len(self._unstored)
        while start < len(self._recent):
            end = self._page_end(start, len(self._recent))
            size = sum(map(_size, self._recent[start:end]))
            yield self._recent[start].number, size, self._unstored[start - first : end - first]
            start = end

    def _count_shown(self) -> int:
        return len(self._recent) - (0 if self._shows_unstored else len(self._unstored))

    def _page_end(self, start: int, most: int) -> int:
        end, size = start, 0
        while end < most and size < PAGE_BYTES:
            end, size = end + 1, size + _size(self._recent[end])
        return end

    def _drop_old(self) -> None:
        """Of what earlier transactions stored, keep a page, for readers that nearly keep up."""
        keep_from, size = len(self._recent) - len(self._unstored), 0
        while keep_from and size < PAGE_BYTES:
            keep_from -= 1
            size += _size(self._recent[keep_from])
        if keep_from:
            self._last_dropped = self._recent[keep_from - 1].number
            del self._recent[:keep_from]


def _size(event: Event) -> int:
    return len(event.data) + _EVENT_OVERHEAD


class JournalledTables(SqlTables):
    """The checkpoints' tables. A write to a thread that an attempt has goes through its journal."""

    def __init__(self, database: Database) -> None:
        super().__init__(database)
        self.journals: dict[str, Journal] = {}

    def write(
        self,
        thread: str,
        revision: int | None,
        busy: bool,
        rows: Sequence[Row],
        tasks: Sequence[TaskRow],
        replace: bool = False,
    ) -> int:
        journal = self.journals.get(thread)
        if journal is None or replace:
            return super().write(thread, revision, busy, rows, tasks, replace)
        with journal.storing() as write_events, self.database.transaction() as session:
            write_events(session)
            keep_for_rollback(session, journal.run, tasks)
            following = write_in(session, thread, revision, busy, rows, tasks, replace)
        journal.checkpoint_id = rows[-1].id if rows and not rows[-1].ns else None
        journal.is_at_rest = not (busy or tasks)
        return following
