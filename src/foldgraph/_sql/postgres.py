"""PostgreSQL, through a psycopg connection or pool, sync or async.

A connection needs no particular `autocommit` or `row_factory`. If it is in a transaction of the
user's, our work joins that transaction under a savepoint, and is stored when they commit.
"""

from __future__ import annotations

import threading
import warnings
import weakref
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, TypeVar

from foldgraph._extras import needs_extra
from foldgraph._sql import forks
from foldgraph._sql.blocks import block
from foldgraph._sql.database import Database, shared_wrapper
from foldgraph._sql.migrations import LOCK_CLASS
from foldgraph._sql.session import Row, Session, explain_bad_text
from foldgraph._sql.threads import run_on, running_loop

with needs_extra("postgres", "PostgreSQL"):
    import psycopg
    from psycopg.adapt import Loader
    from psycopg.pq import Format, TransactionStatus
    from psycopg.rows import tuple_row
    from psycopg_pool import AsyncConnectionPool, ConnectionPool, PoolClosed

T = TypeVar("T")

POOL_SIZE = 10
_WORTH_A_PIPELINE = 4
"""psycopg sends a batch in a pipeline, which Ctrl-C can break. Fewer rows than this go singly."""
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
    pool = ConnectionPool(url, open=True, **options)
    return shared_wrapper(pool, lambda pool: _OwnedPool(pool, url, options))


def is_outage(error: BaseException) -> bool:
    """Whether the server is away, overloaded or in a conflict, rather than the work wrong."""
    if not isinstance(error, psycopg.OperationalError) or isinstance(error, PoolClosed):
        return False
    return error.sqlstate is None or error.sqlstate.startswith(_OUTAGES)


@lru_cache(maxsize=512)
def _with_psycopg_placeholders(sql: str) -> str:
    return sql.replace("%", "%%").replace("?", "%s")


class _Utf8Loader(Loader):
    """psycopg writes text to a SQL_ASCII database as UTF-8, but reads it back as bytes."""

    format = Format.BINARY

    def load(self, data: Any) -> str:
        return str(data, "utf-8")


class _Session:
    """Runs statements on one connection. `wait` turns what psycopg returns into its result."""

    def __init__(self, conn: Any, wait: Callable[[Any], Any]) -> None:
        self.conn = conn
        self._wait = wait
        # Not conn.cursor(): the user's cursor_factory may expect other placeholders.
        cursor = psycopg.Cursor if isinstance(conn, psycopg.Connection) else psycopg.AsyncCursor
        self._cursor = cursor(conn, row_factory=tuple_row)
        self._pipelined = False
        if not conn.closed:
            self._pipelined = bool(conn.pgconn.pipeline_status)
            if conn.pgconn.parameter_status(b"client_encoding") == b"SQL_ASCII":
                for kind in ("text", "varchar", "name"):
                    self._cursor.adapters.register_loader(kind, _Utf8Loader)
        self._catch_up()
        self._joined = conn.pgconn.transaction_status in (
            TransactionStatus.INTRANS,
            TransactionStatus.INERROR,
        )

    def _catch_up(self) -> None:
        """In a pipeline of the user's, wait for the results of all that has been sent.

        That is what the end of a nested pipeline does.
        """
        if not self._pipelined:
            return
        if isinstance(self.conn, psycopg.Connection):
            with self.conn.pipeline():
                pass
        else:
            self._wait(_nested_pipeline(self.conn))

    def execute(self, sql: str, params: Sequence[Any] = ()) -> list[Row]:
        cursor = self._cursor
        try:
            self._wait(cursor.execute(_with_psycopg_placeholders(sql), params, binary=True))
            self._catch_up()
        except (UnicodeEncodeError, psycopg.DataError) as error:
            self._explain(error, [params])
            raise
        return self._wait(cursor.fetchall()) if cursor.rownumber is not None else []

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        rows = list(rows)
        if len(rows) < _WORTH_A_PIPELINE:
            for row in rows:
                self.execute(sql, row)
            return
        try:
            self._wait(self._cursor.executemany(_with_psycopg_placeholders(sql), rows))
            self._catch_up()
        except (UnicodeEncodeError, psycopg.DataError) as error:
            self._explain(error, rows)
            raise

    def _explain(self, error: Exception, rows: Iterable[Sequence[Any]]) -> None:
        explain_bad_text(rows)
        if isinstance(error, UnicodeEncodeError):
            raise ValueError(
                f"The name or id {error.object[:80]!r} has characters that this database's "
                f"encoding, {self.conn.info.encoding}, lacks. Use a database with ENCODING 'UTF8'."
            ) from None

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
            self._end_statement()
            if self._joined:
                self.execute("ROLLBACK TO foldgraph")
                self.execute("RELEASE foldgraph")
            else:
                self.execute("ROLLBACK")

    def _end_statement(self) -> None:
        """Ctrl-C can leave a result unread, and until it is read the connection takes no other."""
        pgconn = self.conn.pgconn
        if self._pipelined or not isinstance(self.conn, psycopg.Connection):
            return
        if pgconn.pipeline_status:
            # psycopg has lost count of a batch's results, and would wait for one for ever. The
            # server rolls back when the connection ends, and a pool replaces it.
            pgconn.finish()
        elif pgconn.transaction_status == TransactionStatus.ACTIVE:
            self.conn.cancel_safe()
            while pgconn.get_result() is not None:
                pass


async def _nested_pipeline(conn: Any) -> None:
    async with conn.pipeline():
        pass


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
