"""Reading runs' events.

A reader pulls at its own pace: from the journal, if the run is in this process and the reader keeps
up, and else from the database. So a slow one costs no memory, and any can rejoin after a restart
or on another server.
"""

from __future__ import annotations

import asyncio
import contextlib
import sys
from collections.abc import AsyncGenerator, Callable, Iterator
from typing import NamedTuple

from foldgraph._runs.database import LostDatabaseError
from foldgraph._runs.journal import PAGE_BYTES, Event, Journal, JournalledTables, Pace, unpack
from foldgraph._runs.references import Resolver
from foldgraph._runs.refusals import Gone, ShuttingDown
from foldgraph._runs.run_rows import RunRecord
from foldgraph._runs.schema import OPEN, UNFINISHED
from foldgraph.checkpoint._saver import Saver

RESULT = "result"
"""The event that holds a run's last state, for `wait` and `join`. Streams leave it out."""

RunKey = tuple[str, str]
"""A thread's id and a run's."""

_SECONDS_BEFORE_RETRY, _SECONDS_TO_BEGIN = 1.0, 0.1
_PAGE = f"""WITH sizes AS (
        SELECT number, size FROM foldgraph_run_events WHERE run = ? AND number >= coalesce(
            (SELECT max(number) FROM foldgraph_run_events WHERE run = ? AND number <= ?), 0)
        ORDER BY number LIMIT 500
    ), sums AS (SELECT number, sum(size) OVER (ORDER BY number) - size
        - first_value(size) OVER (ORDER BY number) AS earlier FROM sizes)
    SELECT number, batch FROM foldgraph_run_events WHERE run = ?
        AND number IN (SELECT number FROM sums WHERE earlier < {PAGE_BYTES // 2}) ORDER BY number"""


class _Page(NamedTuple):
    """Some events, the number that they reach, and what is known of those after it."""

    events: list[Event]
    reached: int
    has_more: bool
    is_last: bool


def events_gone(run_id: str) -> Gone:
    """Why a run's stream cannot be read any more."""
    return Gone(
        f"The events of run {run_id} have expired, or the run was deleted or rolled back. "
        "Read the thread's state or history instead."
    )


class EventLog:
    """The readers of all runs in one process, and the journals of those that execute here."""

    def __init__(self, tables: JournalledTables, saver: Saver) -> None:
        self._database, self._journals, self._saver = tables.database, tables.journals, saver
        self._readers: dict[RunKey, set[asyncio.Event]] = {}
        self._watched: dict[str, int] = {}
        self._waiting_for_others = 0
        self._pace = Pace()
        self.closed = False

    @contextlib.contextmanager
    def journal(self, run: RunRecord) -> Iterator[Journal]:
        """The journal of the attempt that the block makes."""
        journal = Journal(self._database, run, self._pace, lambda: self.wake(run.thread, run.id))
        self._journals[run.thread] = journal
        try:
            yield journal
        finally:
            journal.close()
            del self._journals[run.thread]
            self.wake(run.thread, run.id)

    def wake(self, thread_id: str, run_id: str) -> bool:
        """Have a run's readers look again, and say whether it has any."""
        for news in self._readers.get((thread_id, run_id), ()):
            news.set()
        return (thread_id, run_id) in self._readers

    def close(self) -> None:
        """End each reader once it has what is stored."""
        self.closed = True
        for run in self._readers:
            self.wake(*run)

    async def read(
        self,
        thread_id: str,
        run_id: str,
        after: int,
        wanted: Callable[[str], bool],
        is_new: bool = False,
    ) -> AsyncGenerator[list[Event], None]:
        """The events above a number that have a wanted name, in pages, until the run ends.

        Raises `Gone` if they have expired, and `ShuttingDown` if this log is closed first.
        A run that `is_new` is given a moment to begin here, which spares a look at the database.
        """
        journal = None
        with self._reading((thread_id, run_id)) as news:
            if is_new and not self._journal_of(thread_id, run_id):
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_SECONDS_TO_BEGIN):
                        await news.wait()
            while True:
                news.clear()
                closed = self.closed
                if not (journal and journal.is_last):
                    journal = self._journal_of(thread_id, run_id)
                if journal and (recent := journal.since(after)) is not None:
                    events = [each for each in recent if wanted(each.name)]
                    reached = recent[-1].number if recent else after
                    has_more = bool(recent) and journal.has_news(reached)
                    page = _Page(events, reached, has_more, journal.is_last)
                else:
                    page = await self._page_once_possible(thread_id, run_id, after, wanted)
                if page.events:
                    yield page.events
                after = page.reached
                if page.has_more:
                    continue
                if page.is_last:
                    return
                if closed:
                    raise ShuttingDown(f"The server is stopping. Join run {run_id} again.")
                if journal is None:
                    await self._wait_for_other_processes(news)
                elif not journal.has_news(after):
                    await news.wait()

    async def wait_for_end(self, thread_id: str, run_id: str, is_new: bool = False) -> None:
        """Return when the run has finished. This raises as `read` does."""
        async for _ in self.read(thread_id, run_id, sys.maxsize, lambda name: False, is_new):
            pass

    def result(self, run: RunRecord) -> str | None:
        """The JSON of a finished run's last state, if it has one that is kept. This blocks."""
        query = """SELECT number, batch FROM foldgraph_run_events WHERE run = ?
            ORDER BY number DESC LIMIT 1"""
        with self._database.snapshot() as session:
            rows = session.execute(query, (run.id,))
        if rows and (last := unpack(*rows[0])[-1]).name == RESULT:
            return Resolver(self._saver, run.thread).text(last.data)
        return None

    async def look_for_other_processes(self) -> None:
        """Wake the readers of what other processes have written, with one query for them all."""
        if self._waiting_for_others:
            counts = await self._database.offload(self._counts)
            for thread_id, run_id in self._readers:
                has_news = run_id not in counts or counts[run_id] != self._watched.get(run_id)
                if has_news and not self._journal_of(thread_id, run_id):
                    self.wake(thread_id, run_id)
            self._watched = counts

    async def _wait_for_other_processes(self, news: asyncio.Event) -> None:
        self._waiting_for_others += 1
        try:
            await news.wait()
        finally:
            self._waiting_for_others -= 1

    def _journal_of(self, thread_id: str, run_id: str) -> Journal | None:
        journal = self._journals.get(thread_id)
        return journal if journal and journal.run.id == run_id else None

    @contextlib.contextmanager
    def _reading(self, run: RunKey) -> Iterator[asyncio.Event]:
        news = asyncio.Event()
        self._readers.setdefault(run, set()).add(news)
        try:
            yield news
        finally:
            self._readers[run].discard(news)
            if not self._readers[run]:
                del self._readers[run]

    async def _page_once_possible(
        self, thread_id: str, run_id: str, after: int, wanted: Callable[[str], bool]
    ) -> _Page:
        """A stream outlasts an outage, as its run does."""
        while True:
            try:
                return await self._database.offload(self._page, thread_id, run_id, after, wanted)
            except LostDatabaseError:
                if self.closed:
                    return _Page([], after, has_more=False, is_last=False)
                await asyncio.sleep(_SECONDS_BEFORE_RETRY)

    def _page(
        self, thread_id: str, run_id: str, after: int, wanted: Callable[[str], bool]
    ) -> _Page:
        with self._database.snapshot() as session:
            query = f"SELECT {OPEN}, events, expired FROM foldgraph_runs WHERE id = ?"
            found = session.execute(query, (run_id,))
            if not found or (found[0][2] and after < found[0][1]):
                raise events_gone(run_id)
            goes_on, last, _ = found[0]
            rows = (
                session.execute(_PAGE, (run_id, run_id, after + 1, run_id)) if after < last else []
            )
        stored = [each for row in rows for each in unpack(*row) if each.number > after]
        resolver = Resolver(self._saver, thread_id)
        events = [
            each._replace(data=text)
            for each in stored
            if wanted(each.name) and (text := resolver.text(each.data))
        ]
        reached = stored[-1].number if stored else max(after, last)
        return _Page(events, reached, has_more=reached < last, is_last=not goes_on)

    def _counts(self) -> dict[str, int]:
        query = "SELECT id, events FROM foldgraph_runs WHERE"
        with self._database.snapshot() as session:
            rows = session.execute(f"{query} {UNFINISHED} UNION ALL {query} status = 'scheduled'")
        return {row[0]: row[1] for row in rows}
