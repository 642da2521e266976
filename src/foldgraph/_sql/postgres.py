"""PostgreSQL, through a psycopg connection or pool, sync or async.

A connection needs no particular `autocommit` or `row_factory`. If it is in a transaction of the
user's, our work joins that transaction under a savepoint, and is stored when they commit.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from foldgraph._extras import needs_extra
from foldgraph._sql import forks
from foldgraph._sql.blocks import block
from foldgraph._sql.database import Database, shared_wrapper
from foldgraph._sql.migrations import LOCK_CLASS
from foldgraph._sql.session import Session
from foldgraph._sql.threads import run_on, running_loop

with needs_extra("postgres", "PostgreSQL"):
    import psycopg
    from psycopg_pool import AsyncConnectionPool, ConnectionPool, PoolClosed

    from foldgraph._sql.postgres_sessions import CursorSession, PipelinedSession, PooledConnection

T = TypeVar("T")

POOL_SIZE = 10
_HAS_PIPELINES = psycopg.capabilities.has_pipeline()  # a system's libpq may be older than 14
_LOCK_SCHEMA = f"""SELECT 1 FROM pg_advisory_xact_lock({LOCK_CLASS},
    (SELECT CAST(oid AS INT) FROM pg_namespace WHERE nspname = current_schema()))"""
# By SQLSTATE: connections, rolled-back transactions, resources, operators, the system, locks.
_OUTAGES = ("08", "40", "53", "57", "58", "55P03")


def wrap(conn: Any) -> Database:
    """Use a psycopg connection or pool that the caller owns."""
    is_async = isinstance(conn, psycopg.AsyncConnection | AsyncConnectionPool)
    return shared_wrapper(conn, _AsyncPostgres if is_async else _Postgres)


def connect(
    url: str,
    *,
    min_size: int = 1,
    max_size: int | None = None,
    kwargs: dict[str, Any] | None = None,
    **pool_options: Any,
) -> Database:
    """Open a pool of connections, which replaces those that drop. The options are the pool's."""
    # Prepared statements do not survive a transaction pooler such as older PgBouncers.
    kwargs = {"autocommit": True, "prepare_threshold": None, **(kwargs or {})}
    # A pool would retry a wrong address or password until it timed out, and not say why.
    psycopg.connect(url, **kwargs).close()
    max_size = max_size or max(min_size, POOL_SIZE)
    options = {"min_size": min_size, "max_size": max_size, "kwargs": kwargs, **pool_options}
    options["connection_class"] = PooledConnection
    pool = ConnectionPool(url, open=True, **options)
    return shared_wrapper(pool, lambda pool: _OwnedPool(pool, url, options))


def is_outage(error: BaseException) -> bool:
    """Whether the server is away, overloaded or in a conflict, rather than the work wrong."""
    if not isinstance(error, psycopg.OperationalError) or isinstance(error, PoolClosed):
        return False
    return error.sqlstate is None or error.sqlstate.startswith(_OUTAGES)


class _Postgres(Database, forks.Forking):
    """A connection or pool that the user opened, and the base of the other kinds."""

    dialect = "postgres"

    def __init__(self, conn: Any) -> None:
        super().__init__(conn)
        self._pooled = isinstance(conn, ConnectionPool | AsyncConnectionPool)
        if not self._pooled and not isinstance(conn, psycopg.Connection | psycopg.AsyncConnection):
            raise TypeError(
                f"Expected a psycopg connection or pool, got {type(conn).__name__}. "
                "To connect by URL, use from_conn_string(url) in a `with` block."
            )
        self._lock = threading.Lock()
        self._inherited = False
        self.watch_forks()

    def in_child(self) -> None:
        # A pool that has not been opened yet has no sockets or threads to inherit.
        self._inherited = not self.conn.closed

    def _prepare(self) -> None:
        """Make the connection or pool ready for a transaction."""
        if self._inherited:
            raise forks.inherited(f"PostgreSQL {'pool' if self._pooled else 'connection'}")

    def _waiter(self) -> Callable[[Any], Any]:
        return lambda result: result

    @block
    def _borrow(self, wait: Callable[[Any], Any]) -> Iterator[Any]:
        if not self._pooled:
            with self._lock:
                yield self.conn
            return
        conn = wait(self.conn.getconn())
        try:
            yield conn
        finally:
            wait(self.conn.putconn(conn))

    @block
    def _session(self, write: bool) -> Iterator[Session]:
        self._prepare()
        wait = self._waiter()
        # After a server restart, each idle connection of a pool is found dead at its BEGIN.
        retries = self.conn.max_size if self._pooled else 0
        while True:
            with self._borrow(wait) as conn:
                session = CursorSession(conn, wait)
                begun = False
                try:
                    session.begin(write)
                    begun = True
                    yield session
                    session.commit()
                    return
                except BaseException as error:
                    session.roll_back()
                    dead = isinstance(error, psycopg.Error) and conn.broken
                    if begun or not dead or not retries:
                        raise
                    retries -= 1

    def _lock_schema(self, session: Session) -> None:
        session.execute(_LOCK_SCHEMA)

    def close(self) -> None:
        """The user's connection or pool is theirs to close."""


class _OwnedPool(_Postgres):
    """A pool that foldgraph opened. A forked child gets connections of its own."""

    def __init__(self, pool: Any, url: str, options: dict[str, Any]) -> None:
        self._url, self._options = url, options
        self._close = weakref.finalize(self, pool.close)
        super().__init__(pool)

    def in_child(self) -> None:
        # The same object, since users hold it as `saver.conn`. The parent's connections are only
        # dropped: psycopg does not close those of another process.
        if self._close.alive:
            self.conn.__init__(self._url, open=False, **self._options)
            self._inherited = True

    def _prepare(self) -> None:
        if self._inherited:
            self.conn.open()
            self._inherited = False

    def _session(self, write: bool) -> AbstractContextManager[Session]:
        return self._pipelined(write) if _HAS_PIPELINES else super()._session(write)

    @block
    def _pipelined(self, write: bool) -> Iterator[Session]:
        self._prepare()
        session = PipelinedSession(self.conn, write)
        try:
            yield session
            session.commit()
        finally:
            session.close()

    def close(self) -> None:
        self._inherited = False
        self._close()


class _AsyncPostgres(_Postgres):
    """An async connection or pool belongs to an event loop, so its calls are sent there."""

    def __init__(self, conn: Any) -> None:
        super().__init__(conn)
        self._loop = running_loop()

    def _waiter(self) -> Callable[[Any], Any]:
        loop = self._loop
        if loop is None or not loop.is_running() or loop is running_loop():
            raise RuntimeError(
                "An async PostgreSQL connection serves synchronous calls only from other threads, "
                "while its event loop runs. Await the async method instead (ainvoke, aget_state, "
                "aget, ...), or connect with from_conn_string(url), which serves both kinds."
            )
        return lambda coroutine: run_on(loop, coroutine)

    async def offload(self, fn: Callable[..., T], /, *args: Any) -> T:
        if self._loop is None or not self._loop.is_running():
            self._loop = running_loop()
        return await super().offload(fn, *args)

    def call_or_await(self, fn: Callable[[], None]) -> Awaitable[None]:
        return self.offload(fn)
