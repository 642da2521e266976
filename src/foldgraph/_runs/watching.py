"""Telling those who follow a thread that it has changed, with one query for them all."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Iterator

from foldgraph._sql import Database

_SECONDS_OF_SLACK = 3  # for a slow commit, and for another machine's clock
_SECONDS_AT_MOST = 5


class ThreadWatch:
    """The followers of threads in one process."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._followers: dict[str, set[asyncio.Event]] = {}
        self._seen: dict[str, float] = {}

    @contextlib.contextmanager
    def following(self, thread_id: str) -> Iterator[asyncio.Event]:
        """An event that is set when the thread may have changed."""
        news = asyncio.Event()
        self._followers.setdefault(thread_id, set()).add(news)
        try:
            yield news
        finally:
            self._followers[thread_id].discard(news)
            if not self._followers[thread_id]:
                del self._followers[thread_id]

    def wake(self, thread_id: str) -> None:
        for news in self._followers.get(thread_id, ()):
            news.set()

    def wake_all(self) -> None:
        for thread_id in self._followers:
            self.wake(thread_id)

    async def look(self) -> None:
        """Wake the followers of the threads that any process has changed lately."""
        if self._followers:
            changed = await self._database.offload(self._changed)
            for thread_id, _ in changed.items() - self._seen.items():
                self.wake(thread_id)
            self._seen = changed

    def _changed(self) -> dict[str, float]:
        query = "SELECT id, updated FROM foldgraph_server_threads WHERE updated > ?"
        with self._database.snapshot() as session:
            return dict(session.execute(query, (time.time() - _SECONDS_OF_SLACK,)))


async def next_news(news: asyncio.Event) -> None:
    """Wait for news, but not for long: a deletion leaves no row for `look` to find."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_SECONDS_AT_MOST):
            await news.wait()
    news.clear()
