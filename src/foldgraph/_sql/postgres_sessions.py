"""The two ways in which a transaction's statements reach PostgreSQL.

A connection of the user's may be async, or in a transaction or a pipeline of theirs. It gets one
statement at a time, through a cursor. A pool of our own has none of that, so its statements go
through libpq's pipeline mode: those whose result nobody waits for, such as BEGIN and most inserts,
travel with the next one. That saves round trips, and the cursor's own work.
"""

from __future__ import annotations

import itertools
import re
import warnings
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import psycopg
from psycopg.adapt import AdaptersMap, Loader, PyFormat, Transformer
from psycopg.pq import ExecStatus, Format, TransactionStatus
from psycopg.rows import tuple_row
from psycopg.waiting import Wait

from foldgraph._sql.session import Row, explain_bad_text

_MOST_UNSENT = 1000
_WORTH_A_PIPELINE = 4
"""A cursor sends a batch in a pipeline, which Ctrl-C can break. Fewer rows than this go singly."""


class CursorSession:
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
            _read_ascii_as_utf8(conn, self._cursor.adapters)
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
            _explain(self.conn, error, [params])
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
            _explain(self.conn, error, rows)
            raise

    def defer(self, sql: str, params: Sequence[Any] = ()) -> None:
        self.execute(sql, params)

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
            self.execute(f"{start} {_isolation(write)}")

    def commit(self) -> None:
        _refuse_if_failed(self.conn)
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


@lru_cache(maxsize=512)
def _with_psycopg_placeholders(sql: str) -> str:
    return sql.replace("%", "%%").replace("?", "%s")


class _Statement(NamedTuple):
    """The arguments of libpq's `PQsendQueryParams`."""

    command: bytes
    values: Sequence[Any] | None = None
    types: Sequence[int] | None = None
    formats: Sequence[int] | None = None
    result_format: int = Format.BINARY


class PooledConnection(psycopg.Connection[Any]):
    """A connection that keeps what it has learnt of converting each type."""

    @cached_property
    def adapter(self) -> psycopg.abc.Transformer:
        _read_ascii_as_utf8(self, self.adapters)
        return Transformer(self)


class PipelinedSession:
    """One transaction on a `PooledConnection` of `pool`, which `close` gives back."""

    def __init__(self, pool: Any, write: bool) -> None:
        self._pool, self._has_begun = pool, False
        self._unsent = [_Statement(f"BEGIN {_isolation(write)}".encode())]
        self._borrow()

    def execute(self, sql: str, params: Sequence[Any] = ()) -> list[Row]:
        self.defer(sql, params)
        result = self._send()
        if not result.ntuples:
            return []
        adapter = self._conn.adapter
        adapter.set_pgresult(result)
        rows: list[Row] = adapter.load_rows(0, result.ntuples, tuple)
        adapter.set_pgresult(None)  # or an idle connection would keep its last result
        return rows

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        for row in rows:
            self.defer(sql, row)

    def defer(self, sql: str, params: Sequence[Any] = ()) -> None:
        if len(self._unsent) >= _MOST_UNSENT:
            self._send()
        adapter = self._conn.adapter
        try:
            values = adapter.dump_sequence(params, [PyFormat.AUTO] * len(params))
        except (UnicodeEncodeError, psycopg.DataError) as error:
            _explain(self._conn, error, [params])
            raise
        command = _with_numbered_placeholders(sql, adapter.encoding)
        self._unsent.append(_Statement(command, values, adapter.types, adapter.formats))

    def commit(self) -> None:
        if not self._has_begun:
            self._send()  # apart from the COMMIT, which must never be sent twice
        _refuse_if_failed(self._conn)
        self._unsent.append(_Statement(b"COMMIT"))
        self._send()

    def close(self) -> None:
        """Roll back what has not been committed."""
        conn = self._conn
        if conn is None:
            return
        try:
            if conn.closed or conn.pgconn.pipeline_status:
                conn.close()  # An exchange was cut short. The server rolls back.
            elif conn.pgconn.transaction_status != TransactionStatus.IDLE:
                with suppress(psycopg.Error):
                    conn.rollback()
        finally:
            self._pool.putconn(conn)

    def _borrow(self) -> None:
        self._conn: Any = None  # for `close`, in case the pool has none to give
        self._conn = self._pool.getconn()

    def _send(self) -> Any:
        """Send the unsent statements. Gives the last one's result, or raises the first error."""
        statements, self._unsent = self._unsent, []
        # After a server restart, each idle connection of a pool is found dead at its BEGIN.
        retries = 0 if self._has_begun else self._pool.max_size
        self._has_begun = True
        while True:
            try:
                return self._conn.wait(_exchange(self._conn, statements))
            except psycopg.Error:
                if not (retries and self._conn.broken):
                    raise
            retries -= 1
            self.close()
            self._borrow()


def _exchange(conn: Any, statements: Sequence[_Statement]) -> Generator[Wait, Any, Any]:
    """One round trip. It yields what to wait for on the socket, as `Connection.wait` expects."""
    pgconn, last, failure = conn.pgconn, None, None
    pgconn.enter_pipeline_mode()
    for statement in statements:
        pgconn.send_query_params(*statement)
    pgconn.pipeline_sync()
    while pgconn.flush():
        yield Wait.RW
        pgconn.consume_input()
    while True:
        while pgconn.is_busy():
            yield Wait.R
            pgconn.consume_input()
        result = pgconn.get_result()  # each statement's is followed by None
        if result is None:
            if conn.closed:
                raise failure or psycopg.OperationalError("The connection is lost")
        elif (status := result.status) == ExecStatus.PIPELINE_SYNC:
            break
        elif status == ExecStatus.FATAL_ERROR and failure is None:
            failure = psycopg.errors.error_from_result(result, conn.info.encoding)
        else:
            last = result
    pgconn.exit_pipeline_mode()
    if failure:
        raise failure
    return last


@lru_cache(maxsize=512)
def _with_numbered_placeholders(sql: str, encoding: str) -> bytes:
    numbers = itertools.count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", sql).encode(encoding)


# What the two have in common


def _isolation(write: bool) -> str:
    return f"ISOLATION LEVEL {'READ COMMITTED' if write else 'REPEATABLE READ READ ONLY'}"


def _refuse_if_failed(conn: Any) -> None:
    """COMMIT would roll back and report success."""
    if conn.pgconn.transaction_status == TransactionStatus.INERROR:
        raise psycopg.errors.InFailedSqlTransaction("A statement of this transaction failed")


def _explain(conn: Any, error: Exception, rows: Iterable[Sequence[Any]]) -> None:
    explain_bad_text(rows)
    if isinstance(error, UnicodeEncodeError):
        raise ValueError(
            f"The name or id {error.object[:80]!r} has characters that this database's "
            f"encoding, {conn.info.encoding}, lacks. Use a database with ENCODING 'UTF8'."
        ) from None


class _Utf8Loader(Loader):
    """psycopg writes text to a SQL_ASCII database as UTF-8, but reads it back as bytes."""

    format = Format.BINARY

    def load(self, data: Any) -> str:
        return str(data, "utf-8")


def _read_ascii_as_utf8(conn: Any, adapters: AdaptersMap) -> None:
    if conn.pgconn.parameter_status(b"client_encoding") == b"SQL_ASCII":
        for kind in ("text", "varchar", "name"):
            adapters.register_loader(kind, _Utf8Loader)
