"""SQLite, through `sqlite3` or a user's aiosqlite connection.

If the user's connection is in a transaction of its own, reads happen inside it, and a write
commits it first: what is reported as stored must be stored.
"""

from __future__ import annotations

import os
import sqlite3
import sys
import threading
import time
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from foldgraph._sql.database import Database, NoNesting, shared_wrapper
from foldgraph._sql.session import Row, Session, explain_bad_text
from foldgraph._sql.threads import background_loop, run_on

BUSY_SECONDS = 60.0
_BUSY = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_BUSY_RECOVERY)


def wrap(conn: Any) -> Database:
    """Use a `sqlite3` or aiosqlite connection that the caller owns."""
    return shared_wrapper(conn, _Sqlite)


def connect(path: str | os.PathLike[str]) -> Database:
    """Open or create the database file at `path`."""
    try:
        conn = sqlite3.connect(path, check_same_thread=False, isolation_level=None)
    except sqlite3.OperationalError as error:
        error.add_note(f"Check that the folder of {os.fspath(path)!r} exists and is writable.")
        raise
    return shared_wrapper(conn, lambda conn: _Sqlite(conn, owned=True))


class _Session:
    """Runs statements on a `sqlite3` connection."""

    def __init__(self, conn: Any) -> None:
        self._conn = conn

    def in_transaction(self) -> bool:
        return bool(self._conn.in_transaction)

    def _run(self, method: str, sql: str, params: Sequence[Any]) -> list[Row]:
        cursor = self._conn.cursor()
        cursor.row_factory = None
        rows: list[Row] = getattr(cursor, method)(sql, params).fetchall()
        return rows

    def execute(self, sql: str, params: Sequence[Any] = ()) -> list[Row]:
        # SQLite's own timeout is the user's to set, and does not cover the switch to WAL.
        deadline = time.monotonic() + BUSY_SECONDS
        while True:
            try:
                return self._run("execute", sql, params)
            except sqlite3.OperationalError as error:
                if getattr(error, "sqlite_errorcode", 0) not in _BUSY:
                    raise
                if time.monotonic() > deadline:
                    error.add_note(f"Another connection held the lock for {BUSY_SECONDS:g} s.")
                    raise
                time.sleep(0.005)
            except UnicodeEncodeError:
                explain_bad_text([params])
                raise
            except sqlite3.ProgrammingError as error:
                if "same thread" not in str(error):
                    raise
                raise sqlite3.ProgrammingError(
                    "This SQLite connection works only in the thread that made it, but async and "
                    "parallel runs use other threads. Open it with "
                    "sqlite3.connect(path, check_same_thread=False); foldgraph does the locking."
                ) from None

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        rows = list(rows)
        try:
            self._run("executemany", sql, rows)
        except UnicodeEncodeError:
            explain_bad_text(rows)
            raise


class _AiosqliteSession(_Session):
    """aiosqlite answers on whichever loop asks, so ours serves even the user's loop's thread."""

    def in_transaction(self) -> bool:
        try:
            return super().in_transaction()
        except ValueError:  # The result of aiosqlite.connect() has not been awaited yet.
            run_on(background_loop(), self._start())
            return False

    async def _start(self) -> None:
        try:
            await self._conn
        except RuntimeError:
            raise sqlite3.ProgrammingError("Cannot operate on a closed database.") from None

    def _run(self, method: str, sql: str, params: Sequence[Any]) -> list[Row]:
        async def run() -> list[Row]:
            async with self._conn.cursor() as cursor:
                cursor.row_factory = None
                await getattr(cursor, method)(sql, params)
                return list(await cursor.fetchall())

        return run_on(background_loop(), run())


class _Sqlite(Database):
    dialect = "sqlite"

    def __init__(self, conn: Any, owned: bool = False) -> None:
        super().__init__(conn)
        if isinstance(conn, sqlite3.Connection):
            self._statements = _Session(conn)
        elif isinstance(conn, getattr(sys.modules.get("aiosqlite"), "Connection", ())):
            self._statements = _AiosqliteSession(conn)
        else:
            raise TypeError(
                f"Expected a sqlite3 or aiosqlite connection, got {type(conn).__name__}. "
                "To open a file by its path, use from_conn_string(path) in a `with` block."
            )
        self._close = weakref.finalize(self, conn.close) if owned else None
        if self._close:
            self._close.atexit = False  # A daemon thread may be in the middle of a statement.
        self._lock = threading.Lock()
        self._no_nesting = NoNesting()
        self._wal = False

    @contextmanager
    def _session(self, write: bool) -> Iterator[Session]:
        session = self._statements
        with self._no_nesting, self._lock:
            theirs = session.in_transaction()
            if theirs:
                if not write:
                    yield session
                    return
                session.execute("COMMIT")
            try:
                if write and not self._wal:
                    session.execute("PRAGMA journal_mode=WAL")
                    self._wal = True
                session.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                yield session
                session.execute("COMMIT")
            except BaseException:
                # After some failures, such as a full disk, SQLite has rolled back by itself.
                with suppress(sqlite3.Error):
                    session.execute("ROLLBACK")
                raise
            finally:
                # Python's autocommit=False mode counts on a transaction always being open.
                if theirs and getattr(self.conn, "autocommit", None) is False:
                    session.execute("BEGIN")

    def _lock_schema(self, session: Session) -> None:
        """BEGIN IMMEDIATE has locked the whole file."""

    def close(self) -> None:
        if self._close:
            with self._lock:
                self._close()
