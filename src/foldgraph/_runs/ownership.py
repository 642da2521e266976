"""The right to execute a database's runs: one embedded server has it, or any number of workers.

Each lock ends with its process, so a crash leaves nothing to clear away.
"""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager

from foldgraph._sql import is_postgres_url

_SECONDS_FOR_THE_DEAD_TO_LET_GO = 1
_LOCK = int.from_bytes(b"fold")
_SETTINGS = {
    "idle_in_transaction_session_timeout": "0",
    # By default, a machine that vanished would keep its lock for over two hours.
    "tcp_keepalives_idle": "10",
    "tcp_keepalives_interval": "5",
    "tcp_keepalives_count": "3",
}
_TAKEN = (
    "Another server or worker is executing the runs of this database. Stop it, or choose another "
    "database. To share one, give every server and worker the same Temporal."
)


def executing(db: str | os.PathLike[str], *, alone: bool) -> AbstractContextManager[None]:
    """Hold the right to execute `db`'s runs, or raise `RuntimeError`. Entering it blocks."""
    return _advisory_lock(os.fspath(db), alone) if is_postgres_url(db) else _file_lock(db)


@contextmanager
def _file_lock(db: str | os.PathLike[str]) -> Iterator[None]:
    """SQLite's own lock, on an empty file beside the database, works on every system."""
    private = os.fspath(db) in ("", ":memory:")
    path = ":memory:" if private else f"{os.path.realpath(db)}-lock"
    wait = _SECONDS_FOR_THE_DEAD_TO_LET_GO
    with closing(sqlite3.connect(path, timeout=wait, check_same_thread=False)) as lock:
        try:
            lock.execute("PRAGMA journal_mode=OFF")
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            raise RuntimeError(_TAKEN) from None
        yield


@contextmanager
def _advisory_lock(url: str, alone: bool) -> Iterator[None]:
    """A transaction holds it: behind a pooler, a session's lock would outlive this process."""
    import psycopg

    function = "pg_advisory_xact_lock" if alone else "pg_advisory_xact_lock_shared"
    with closing(psycopg.connect(url, autocommit=True)) as lock:
        lock.execute("BEGIN ISOLATION LEVEL READ COMMITTED")
        lock.execute(f"SET LOCAL lock_timeout = '{_SECONDS_FOR_THE_DEAD_TO_LET_GO}s'")
        try:
            lock.execute(f"SELECT {function}({_LOCK}, hashtext(current_schema()))")
        except psycopg.errors.LockNotAvailable:
            raise RuntimeError(_TAKEN) from None
        for name, value in _SETTINGS.items():
            lock.execute(f"SET LOCAL {name} = {value}")
        yield
