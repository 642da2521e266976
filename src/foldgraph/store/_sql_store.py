"""The one implementation behind the in-memory, SQLite and PostgreSQL stores."""

from __future__ import annotations

import logging
import math
import threading
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from concurrent.futures import Future, wait
from typing import TYPE_CHECKING, Any, ClassVar

from foldgraph._sql import Database
from foldgraph._sql.forks import Forking
from foldgraph.store import _langgraph_tables, _table
from foldgraph.store._batch import Batch
from foldgraph.store._index import Index, check_keys
from foldgraph.store._pgvector import PgVector
from foldgraph.store.base import BaseStore, IndexConfig, Op, PutOp, Result, TTLConfig

if TYPE_CHECKING:
    import asyncio

_DEFAULT_SWEEP_MINUTES = 5
_ITEMS_AT_A_TIME = 100

logger = logging.getLogger("foldgraph.store")


def refuse_options(**options: object) -> None:
    """Raise for those of LangGraph's options that have no meaning here, if they were given."""
    for name, value in options.items():
        if value is not None and value is not False:
            raise TypeError(
                f"{name}= is not supported: the store encodes its values and runs its "
                "transactions by itself. Leave it out."
            )


class _Sweeper(Forking):
    """The thread that removes a store's expired items at an interval."""

    def __init__(self) -> None:
        self._running: tuple[Future[None], threading.Event] | None = None
        self._lock = threading.Lock()
        self.watch_forks()

    def in_child(self) -> None:
        self._running, self._lock = None, threading.Lock()  # The parent goes on sweeping.

    def start(self, sweep: Callable[[], object], seconds: float) -> Future[None]:
        with self._lock:
            if self._running is None or self._running[0].done():
                ended, stop = self._running = Future[None](), threading.Event()
                ended.add_done_callback(lambda _: stop.set())  # Cancelling it stops the thread.
                threading.Thread(
                    target=_keep_sweeping,
                    args=(sweep, seconds, ended, stop),
                    name="foldgraph-ttl-sweeper",
                    daemon=True,
                ).start()
            return self._running[0]

    def stop(self, timeout: float | None) -> bool:
        with self._lock:
            running, self._running = self._running, None
        if running is None:
            return True
        ended, stop = running
        stop.set()
        return bool(wait([ended], timeout).done)


def _keep_sweeping(
    sweep: Callable[[], object], seconds: float, ended: Future[None], stop: threading.Event
) -> None:
    while not stop.wait(seconds):
        try:
            sweep()
        except Exception:
            logger.exception("Could not remove expired items; trying again in %g s", seconds)
    if ended.set_running_or_notify_cancel():
        ended.set_result(None)


def _as_put(record: _table.Record) -> PutOp:
    return PutOp(_table.split(record.namespace), record.key, record.load())


class SqlStore(BaseStore):
    """A store in one table. Every instance serves both sync and async callers."""

    supports_ttl = True
    _order: ClassVar[str] = _table.NEWEST_FIRST
    _keep_unindexed: ClassVar[bool] = False

    def __init__(
        self, database: Database, index: IndexConfig | None, ttl: TTLConfig | None
    ) -> None:
        check_keys(ttl or {}, "ttl", list(TTLConfig.__annotations__))
        self.conn = database.conn
        self.index_config = index
        self.ttl_config = ttl
        self._index = Index(index) if index else None
        self.embeddings = self._index.embeddings if self._index else None
        self._database = database
        self._misses_no_items = False
        self._pgvector: PgVector | None = None
        self._has_looked_for_pgvector = False
        self._sweeper = _Sweeper()

    def setup(self) -> Awaitable[None]:
        """Create the table now, and not on first use. It may be called or awaited."""
        self._database.forget_migrations()
        self._has_looked_for_pgvector = False
        return self._database.call_or_await(self._set_up)

    def _set_up(self) -> None:
        if not self._misses_no_items:
            _langgraph_tables.refuse_unless_imported(self._database)
            self._misses_no_items = True
        _table.create(self._database)
        if self._index and not self._has_looked_for_pgvector:
            self._pgvector, self._has_looked_for_pgvector = PgVector.find(self._database), True

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """Run the reads on one snapshot, then the writes in one transaction."""
        return self._run(self._prepare(ops))

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        """The async form of `batch`."""
        return await self._database.offload(self._run, await self._aprepare(ops))

    def reindex(self) -> int:
        """Embed every item anew by the index's `fields`, and give their number.

        Call it after adding an index or changing its model. Values, times and lifetimes stay.
        """
        count, page = 0, self._page_after(None)
        while page:
            self._set_vectors(page, self._prepare(map(_as_put, page)))
            count, page = count + len(page), self._page_after(page[-1])
        return count

    async def areindex(self) -> int:
        """The async form of `reindex`."""
        offload = self._database.offload
        count, page = 0, await offload(self._page_after, None)
        while page:
            await offload(self._set_vectors, page, await self._aprepare(map(_as_put, page)))
            count, page = count + len(page), await offload(self._page_after, page[-1])
        return count

    def _page_after(self, last: _table.Record | None) -> list[_table.Record]:
        if self._index is None:
            raise ValueError("This store has no index to embed by. Create it with index={...}.")
        self._set_up()
        with self._database.snapshot() as session:
            reader = _table.Reader(session, -math.inf, self._order)
            return reader.after(*(last[:2] if last else ("", "")), _ITEMS_AT_A_TIME)

    def _set_vectors(self, page: list[_table.Record], embedded: Batch) -> None:
        with self._database.transaction() as session:
            for old, new in zip(page, filter(None, embedded.changes(0).values()), strict=True):
                record = old._replace(dims=new.dims, vectors=new.vectors)
                if _table.set_vectors(session, record) and self._pgvector:
                    self._pgvector.write(session, [record])

    async def _aprepare(self, ops: Iterable[Op]) -> Batch:
        batch = Batch(ops, self._index, self._keep_unindexed)
        if model := self.embeddings:
            batch.set_vectors(
                await model.aembed_documents(batch.texts) if batch.texts else [],
                [await model.aembed_query(query) for query in batch.queries],
            )
        return batch

    def _prepare(self, ops: Iterable[Op]) -> Batch:
        batch = Batch(ops, self._index, self._keep_unindexed)
        if model := self.embeddings:
            batch.set_vectors(
                model.embed_documents(batch.texts) if batch.texts else [],
                [model.embed_query(query) for query in batch.queries],
            )
        return batch

    def _run(self, batch: Batch) -> list[Result]:
        self._set_up()
        now = time.time()
        if batch.has_reads:
            ttl: Mapping[str, Any] = self.ttl_config or {}
            cutoff = now if ttl.get("omit_expired") else -math.inf
            with self._database.snapshot() as session:
                results = batch.results(_table.Reader(session, cutoff, self._order), self._pgvector)
        else:
            results = batch.results(None)
        if batch.to_refresh:
            with self._database.transaction() as session:
                _table.refresh(session, batch.to_refresh, now)
        if changes := batch.changes(now):
            if self._database.dialect == "postgres":
                changes = dict(sorted(changes.items()))  # One order of row locks: no deadlock.
            with self._database.transaction() as session:
                _table.write(session, changes)
                if self._pgvector:
                    self._pgvector.write(session, filter(None, changes.values()))
        return results

    def _sweep(self) -> int:
        self._set_up()
        with self._database.transaction() as session:
            return _table.sweep(session, time.time())

    def _start_sweeper(self, minutes: float | None) -> Future[None]:
        if minutes is None:
            minutes = (self.ttl_config or {}).get("sweep_interval_minutes")
        seconds = 60 * (_DEFAULT_SWEEP_MINUTES if minutes is None else minutes)
        if not seconds > 0:
            raise ValueError(f"sweep_interval_minutes must be above 0, got {minutes!r}")
        return self._sweeper.start(self._sweep, seconds)

    def _stop_sweeper(self, timeout: float | None = None) -> bool:
        return self._sweeper.stop(timeout)


class SyncSweeping(SqlStore):
    """A store whose sweeping methods are called."""

    def sweep_ttl(self) -> int:
        """Delete the expired items, and return how many there were."""
        return self._sweep()

    def start_ttl_sweeper(self, sweep_interval_minutes: float | None = None) -> Future[None]:
        """Sweep in the background at an interval. The future is done when sweeping stops."""
        return self._start_sweeper(sweep_interval_minutes)

    def stop_ttl_sweeper(self, timeout: float | None = None) -> bool:
        """Stop sweeping. Returns False if a sweep is still running after `timeout` seconds."""
        return self._stop_sweeper(timeout)


class AsyncSweeping(SqlStore):
    """A store whose sweeping methods are awaited."""

    async def sweep_ttl(self) -> int:
        """Delete the expired items, and return how many there were."""
        return await self._database.offload(self._sweep)

    async def start_ttl_sweeper(
        self, sweep_interval_minutes: float | None = None
    ) -> asyncio.Future[None]:
        """Sweep in the background at an interval. The future is done when sweeping stops."""
        import asyncio

        ended = await self._database.offload(self._start_sweeper, sweep_interval_minutes)
        return asyncio.wrap_future(ended)

    async def stop_ttl_sweeper(self, timeout: float | None = None) -> bool:
        """Stop sweeping. Returns False if a sweep is still running after `timeout` seconds."""
        return await self._database.offload(self._stop_sweeper, timeout)
