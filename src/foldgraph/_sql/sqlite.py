"""SQLite, through `sqlite3` or a user's aiosqlite connection.

If the user's connection is in a transaction of its own, reads happen inside it, and a write
commits it first: what is reported as stored must be stored.

A file is kept in WAL mode, which has two more files beside it. The last process to close the
database deletes them, and it knows that it is the last by the others' locks. A forked child has
no locks although its copy of SQLite believes so, which is why forks get such care here. A folder
that cannot be written has no room for the two files, which is why it gets a class of its own.
"""

from __future__ import annotations

import os
import sqlite3
import sys
import threading
import time
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from foldgraph._sql import forks
from foldgraph._sql.blocks import block
from foldgraph._sql.database import Database, shared_wrapper
from foldgraph._sql.session import Row, Session, explain_bad_text
from foldgraph._sql.threads import background_loop, run_on

BUSY_SECONDS = 60.0
_BUSY = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_BUSY_RECOVERY)
_OUTAGES = (
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_NOMEM,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_PROTOCOL,
)
_NO_ROOM_FOR_THE_LOG = (sqlite3.SQLITE_READONLY_DIRECTORY, sqlite3.SQLITE_CANTOPEN)
_NEEDED_VERSION = (3, 35)  # for RETURNING
# SQLite's own wait for a lock is deaf to Ctrl-C, so it is short, and `_Session` repeats it.
_OPTIONS: dict[str, Any] = {"check_same_thread": False, "isolation_level": None, "timeout": 1}


def wrap(conn: Any) -> Database:
    """Use a `sqlite3` or aiosqlite connection that the caller owns."""
    return shared_wrapper(conn, _Sqlite)


def connect(path: str | os.PathLike[str], *, read_only: bool = False) -> Database:
    """Open or create the database file at `path`."""
    name = os.fspath(path)
    if name in ("", ":memory:") or name.startswith("file:"):  # Some builds read that as a URI.
        return shared_wrapper(sqlite3.connect(path, **_OPTIONS), _Owned)
    file = Path(path).resolve()
    try:
        conn = sqlite3.connect(_uri(file, read_only), uri=True, **_OPTIONS)
    except sqlite3.OperationalError as error:
        error.add_note(f"Check that the folder of {name!r} exists and is writable.")
        raise
    effective_ids = os.access in os.supports_effective_ids
    writable = os.access(file.parent, os.W_OK, effective_ids=effective_ids)
    kind = _OwnedFile if writable else _InReadOnlyFolder
    return shared_wrapper(conn, lambda conn: kind(conn, file, read_only))


def is_outage(error: BaseException) -> bool:
    """Whether this is a lock, or a lack of room, or a fault of the disk."""
    return (_code(error) & 0xFF) in _OUTAGES


def _code(error: BaseException) -> int:
    return getattr(error, "sqlite_errorcode", 0)


def _uri(file: Path, read_only: bool) -> str:
    return f"{file.as_uri()}?mode={'ro' if read_only else 'rwc'}"


class _Session:
    """Runs statements on a `sqlite3` connection."""

    def __init__(self, conn: Any) -> None:
        self._conn = conn
        self._cursor: Any = None

    def in_transaction(self) -> bool:
        return bool(self._conn.in_transaction)

    def _run(self, method: str, sql: str, params: Sequence[Any]) -> list[Row]:
        # Ctrl-C can leave a statement unfetched, and then no COMMIT succeeds until it has ended.
        # With one cursor for all of them, the next statement ends it.
        if self._cursor is None:
            cursor = self._conn.cursor()
            cursor.row_factory = None
            self._cursor = cursor
        rows: list[Row] = getattr(self._cursor, method)(sql, params).fetchall()
        return rows

    def execute(self, sql: str, params: Sequence[Any] = ()) -> list[Row]:
        # SQLite's own timeout is the user's to set, and does not cover the switch to WAL.
        deadline = time.monotonic() + BUSY_SECONDS
        while True:
            try:
                return self._run("execute", sql, params)
            except sqlite3.Error as error:
                if _code(error) not in _BUSY or time.monotonic() > deadline:
                    _explain(error)
                    raise
                time.sleep(0.005)
            except UnicodeEncodeError:
                explain_bad_text([params])
                raise

    def defer(self, sql: str, params: Sequence[Any] = ()) -> None:
        self.execute(sql, params)

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        rows = list(rows)
        try:
            self._run("executemany", sql, rows)
        except sqlite3.Error as error:
            _explain(error)
            raise
        except UnicodeEncodeError:
            explain_bad_text(rows)
            raise


def _explain(error: sqlite3.Error) -> None:
    """Add the cause and the fix to an error of SQLite's, or raise one that has them."""
    if "same thread" in str(error):
        raise sqlite3.ProgrammingError(
            "This SQLite connection works only in the thread that made it, but async and "
            "parallel runs use other threads. Open it with "
            "sqlite3.connect(path, check_same_thread=False); foldgraph does the locking."
        ) from None
    if "syntax error" in str(error) and sqlite3.sqlite_version_info < _NEEDED_VERSION:
        raise sqlite3.NotSupportedError(
            f"This Python uses SQLite {sqlite3.sqlite_version}, and foldgraph needs "
            f"{'.'.join(map(str, _NEEDED_VERSION))} or newer. Upgrade the system's SQLite "
            "library, or use a Python that brings its own, as those of uv and conda do."
        ) from error
    if _code(error) in _BUSY:
        error.add_note(f"Another connection held the lock for {BUSY_SECONDS:g} s.")
    elif _code(error) in _NO_ROOM_FOR_THE_LOG:
        error.add_note(
            "SQLite could not make the files that it keeps beside the database. Make its folder "
            "writable; to only read it, open it with from_conn_string(path)."
        )
    elif _code(error) & 0xFF == sqlite3.SQLITE_READONLY:
        error.add_note("To change the database, make its file and its folder writable.")


class _AiosqliteSession(_Session):
    """aiosqlite answers on whichever loop asks, so ours serves even the user's loop's thread."""

    def __init__(self, conn: Any) -> None:
        import asyncio

        super().__init__(conn)
        # After Ctrl-C the statement goes on, and the ROLLBACK must not overtake it.
        self._in_order = asyncio.Lock()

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
            async with self._in_order, self._conn.cursor() as cursor:
                cursor.row_factory = None
                await getattr(cursor, method)(sql, params)
                return list(await cursor.fetchall())

        return run_on(background_loop(), run())


class _Sqlite(Database, forks.Forking):
    """A connection that the user opened, and the base of those that foldgraph opens."""

    dialect = "sqlite"

    def __init__(self, conn: Any) -> None:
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
        self._lock = threading.Lock()
        self._wal = False
        self._file: str | None = None  # Known from the first use on; "" is a database in memory.
        self._inherited = False
        self._copied_log: int | None = None
        self.watch_forks()

    @block
    def _session(self, write: bool) -> Iterator[Session]:
        with self._lock:
            self._prepare()
            session = self._statements
            theirs = session.in_transaction()
            if theirs and write:
                session.execute("COMMIT")
            joined = theirs and not write
            try:
                if write and not self._wal:
                    session.execute("PRAGMA journal_mode=WAL")
                    self._wal = True
                if not joined:
                    session.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                yield session
                if not joined:
                    session.execute("COMMIT")
                self._verify()
            except BaseException:
                # After some failures, such as a full disk, SQLite has rolled back by itself.
                # The user's transaction stays open, but our last statement in it has to end.
                with suppress(sqlite3.Error):
                    session.execute("SELECT 1" if joined else "ROLLBACK")
                raise
            finally:
                # Python's autocommit=False mode counts on a transaction always being open.
                if theirs and write and getattr(self.conn, "autocommit", None) is False:
                    session.execute("BEGIN")

    def _prepare(self) -> None:
        """Make the connection ready for a transaction."""
        if self._inherited:
            raise forks.inherited("SQLite connection")
        if self._file is None:
            self._statements.in_transaction()  # starts an aiosqlite connection
            self._file = self._statements.execute("PRAGMA database_list")[0][2]
        self._verify()

    def _verify(self) -> None:
        """Raise if what a transaction reads or writes cannot be trusted."""
        log = _inherited_logs.get(self._file or "")
        if log is not None and log != _log_id(self._file):
            raise RuntimeError(
                f"The parent of this process had a connection to {self._file!r} when it forked, "
                "and has closed it since. SQLite would now lose what this process writes there. "
                "Have the parent use from_conn_string(path), or close its own before it forks."
            )

    def before_fork(self, afterwards: ExitStack) -> None:
        if isinstance(self.conn, sqlite3.Connection) and not self._this_thread.inside:
            afterwards.enter_context(self._lock)  # so that no transaction is copied half done
            self._before_copy(afterwards)

    def _before_copy(self, afterwards: ExitStack) -> None:
        self._copied_log = _log_id(self._file) if _is_open(self.conn) else None

    def in_child(self) -> None:
        if not isinstance(self.conn, sqlite3.Connection):
            self._inherited, self._lock = True, threading.Lock()  # aiosqlite's thread is gone
        elif self._file and _is_open(self.conn):
            self._inherited = True
            if self._copied_log is not None:
                _inherited_logs.setdefault(self._file, self._copied_log)

    def _lock_schema(self, session: Session) -> None:
        """BEGIN IMMEDIATE has locked the whole file."""

    def close(self) -> None:
        """The user's connection is theirs to close."""


_inherited_logs: dict[str, int] = {}
"""For each file that was open when this process was forked, the `_log_id` that it had then.

A new connection to that file shares the old one's log and its belief in locks. It is sound only
until the parent lets go of the real ones.
"""


def _log_id(file: str | None) -> int | None:
    try:
        return os.stat(f"{file}-shm").st_ino if file else None
    except FileNotFoundError:
        return None


def _is_open(conn: sqlite3.Connection) -> bool:
    try:
        return conn.total_changes >= 0
    except sqlite3.ProgrammingError:
        return False


class _Owned(_Sqlite):
    """A connection that foldgraph opened."""

    def __init__(self, conn: sqlite3.Connection) -> None:
        super().__init__(conn)
        self._close = weakref.finalize(self, conn.close)
        self._close.atexit = False  # A daemon thread may be in the middle of a statement.

    def close(self) -> None:
        with self._lock:
            self._close()


class _OwnedFile(_Owned):
    """It is closed while the process forks, the one way that SQLite allows."""

    def __init__(self, conn: sqlite3.Connection, file: Path, read_only: bool) -> None:
        self._path, self._uri = file, _uri(file, read_only)
        super().__init__(conn)

    def _reopen(self, uri: str) -> None:
        # The same object, since users and other savers hold it as `saver.conn`.
        self.conn.close()
        self.conn.__init__(uri, uri=True, **_OPTIONS)
        self._statements = _Session(self.conn)

    def _before_copy(self, afterwards: ExitStack) -> None:
        if _is_open(self.conn) and not self.conn.in_transaction:
            self.conn.close()
            afterwards.callback(self._reopen, self._uri)
        super()._before_copy(afterwards)


class _InReadOnlyFolder(_OwnedFile):
    """Where SQLite cannot make its files, each read opens the database anew, without locks.

    Another user may still be able to write there. While they have it open, their files exist and
    are used as usual. If they write during a read that has no lock, the read fails.
    """

    _unlocked_at: tuple[int, int] | None = None

    def _prepare(self) -> None:
        if self._unlocked_at and self._close.alive:
            self._reopen(self._uri)
            self._unlocked_at = None
        try:
            self._statements.execute("PRAGMA schema_version")
        except sqlite3.OperationalError as error:
            if _code(error) not in _NO_ROOM_FOR_THE_LOG:
                raise
            self._unlocked_at = self._version()
            if os.path.exists(f"{self._path}-wal"):
                # The log holds commits. In this mode SQLite keeps its index of them in memory.
                no_locks = "win32-none" if os.name == "nt" else "unix-none"
                self._reopen(f"{_uri(self._path, read_only=True)}&vfs={no_locks}")
                self._statements.execute("PRAGMA locking_mode=EXCLUSIVE")
            else:
                self._reopen(f"{_uri(self._path, read_only=True)}&immutable=1")
        super()._prepare()

    def _version(self) -> tuple[int, int]:
        status = self._path.stat()
        return status.st_mtime_ns, status.st_size

    def _verify(self) -> None:
        super()._verify()
        if self._unlocked_at and self._unlocked_at != self._version():
            error = sqlite3.OperationalError(
                f"{os.fspath(self._path)!r} was written to while it was read, and its folder is "
                "read-only, so it could not be locked. Try again."
            )
            error.sqlite_errorcode = sqlite3.SQLITE_BUSY
            raise error
