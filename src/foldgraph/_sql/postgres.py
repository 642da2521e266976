"""PostgreSQL, through a psycopg connection or pool, sync or async.

A connection needs no particular `autocommit` or `row_factory`. If it is in a transaction of the
user's, our work joins that transaction under a savepoint, and is stored when they commit.
"""

from __future__ import annotations

import threading
import warnings
import weakref
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any, TypeVar

from foldgraph._extras import needs_extra
from foldgraph._sql.database import Database, NoNesting, shared_wrapper
from foldgraph._sql.session import Row, Session, explain_bad_text
from foldgraph._sql.threads import run_on, running_loop

with needs_extra("postgres", "PostgreSQL"):
    import psycopg
    from psycopg.pq import TransactionStatus
    from psycopg.rows import tuple_row
    from psycopg_pool import AsyncConnectionPool, ConnectionPool

T = TypeVar("T")

POOL_SIZE = 10
_SCHEMA_LOCK = int.from_bytes(b"foldgrph")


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
    pool = ConnectionPool(
        url, min_size=min_size, max_size=max_size, kwargs=kwargs, open=True, **pool_options
    )
    return shared_wrapper(pool, lambda pool: _Postgres(pool, owned=True))


@lru_cache(maxsize=512)
def _with_psycopg_placeholders(sql: str) -> str:
    return sql.replace("%", "%%").replace("?", "%s")


class _Session:
    """Runs statements on one connection. `wait` turns what psycopg returns into its result."""

    def __init__(self, conn: Any, wait: Callable[[Any], Any]) -> None:
        self.conn = conn
        self._wait = wait
        # Not conn.cursor(): the user's cursor_factory may expect other placeholders.
        cursor = psycopg.Cursor if isinstance(conn, psycopg.Connection) else psycopg.AsyncCursor
        self._cursor = cursor(conn, row_factory=tuple_row)
        self._joined = conn.pgconn.transaction_status in (
            TransactionStatus.INTRANS,
            TransactionStatus.INERROR,
        )

    def execute(self, sql: str, params: Sequence[Any] = ()) -> list[Row]:
        cursor = self._cursor
        try:
            self._wait(cursor.execute(_with_psycopg_placeholders(sql), params, binary=True))
        except (UnicodeEncodeError, psycopg.DataError):
            explain_bad_text([params])
            raise
        return self._wait(cursor.fetchall()) if cursor.rownumber is not None else []

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        rows = list(rows)
        try:
            if rows:
                self._wait(self._cursor.executemany(_with_psycopg_placeholders(sql), rows))
        except (UnicodeEncodeError, psycopg.DataError):
            explain_bad_text(rows)
            raise

    def begin(self, write: bool) -> None:
        if self._joined:
            if write and not self.conn.autocommit:
                warnings.warn(
                    "This PostgreSQL connection has a transaction open, so what foldgraph writes "
                    "is lost unless you commit it. Connect with autocommit=True, or pass a pool.",
                    RuntimeWarning,
                    stacklevel=1,
                )
            self.execute("SAVEPOINT foldgraph")
        else:
            # Without autocommit, psycopg sends the BEGIN.
            start = "BEGIN" if self.conn.autocommit else "SET TRANSACTION"
            level = "READ COMMITTED" if write else "REPEATABLE READ READ ONLY"
            self.execute(f"{start} ISOLATION LEVEL {level}")

    def commit(self) -> None:
        if self.conn.pgconn.transaction_status == TransactionStatus.INERROR:
            # COMMIT would roll back and report success.
            raise psycopg.errors.InFailedSqlTransaction("A statement of this transaction failed")
        self.execute("RELEASE foldgraph" if self._joined else "COMMIT")

    def roll_back(self) -> None:
        with suppress(psycopg.Error):  # On a dropped connection the server has rolled back.
            if self._joined:
                self.execute("ROLLBACK TO foldgraph")
                self.execute("RELEASE foldgraph")
            else:
                self.execute("ROLLBACK")


class _Postgres(Database):
    dialect = "postgres"

    def __init__(self, conn: Any, owned: bool = False) -> None:
        super().__init__(conn)
        self._pooled = isinstance(conn, ConnectionPool | AsyncConnectionPool)
        if not self._pooled and not isinstance(conn, psycopg.Connection | psycopg.AsyncConnection):
            raise TypeError(
                f"Expected a psycopg connection or pool, got {type(conn).__name__}. "
                "To connect by URL, use from_conn_string(url) in a `with` block."
            )
        self._close = weakref.finalize(self, conn.close) if owned else None
        self._lock = threading.Lock()
        self._no_nesting = NoNesting()

    def _waiter(self) -> Callable[[Any], Any]:
        return lambda result: result

    @contextmanager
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

    @contextmanager
    def _session(self, write: bool) -> Iterator[Session]:
        wait = self._waiter()
        # After a server restart, each idle connection of a pool is found dead at its BEGIN.
        retries = self.conn.max_size if self._pooled else 0
        with self._no_nesting:
            while True:
                with self._borrow(wait) as conn:
                    session = _Session(conn, wait)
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
        session.execute("SELECT 1 FROM pg_advisory_xact_lock(?)", (_SCHEMA_LOCK,))

    def close(self) -> None:
        if self._close is not None:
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
