"""The right to execute a database's runs: one server has it, or any number of workers.

Each lock ends with its process, so a crash leaves nothing to clear away. On PostgreSQL it also ends
with its connection, so its holder keeps asking. The lock only spares nodes from running twice:
what keeps the data right is that a later attempt fences an earlier one.
"""

from __future__ import annotations

import os
import sqlite3
import threading
from typing import Any, Protocol

from foldgraph._sql import is_postgres_url

_SECONDS_FOR_THE_DEAD_TO_LET_GO = 1
_LOCK = int.from_bytes(b"fold")
# By default, a machine that vanished would keep its lock for over two hours. PostgreSQL gives up
# on it after 25 s, and a holder that is cut off gives up on PostgreSQL well before that.
_SETTINGS = {
    "idle_in_transaction_session_timeout": "0",
    "tcp_keepalives_idle": "10",
    "tcp_keepalives_interval": "5",
    "tcp_keepalives_count": "3",
}
_PATIENCE: dict[str, Any] = {"connect_timeout": 5, "tcp_user_timeout": 5000}
_TAKEN = (
    "Another server or worker is executing the runs of this database. Stop it, or choose another "
    "database. Servers can share a PostgreSQL database; with workers, give them all --temporal."
)


class Ownership(Protocol):
    """A claim to that right. Its methods block."""

    def hold(self) -> bool:
        """Whether this process has had the right since the last call, or has just got it."""

    def close(self) -> None:
        """Give the right up for good."""


def claim(db: str | os.PathLike[str], *, alone: bool) -> Ownership:
    """Claim the right for a server, which has it alone, or for a worker.

    A server may have to wait its turn behind another on PostgreSQL. Any other rival makes this
    raise `RuntimeError`.
    """
    return _AdvisoryLock(os.fspath(db), alone) if is_postgres_url(db) else _FileLock(db)


class _FileLock:
    """SQLite's own lock, on an empty file beside the database, works on every system."""

    def __init__(self, db: str | os.PathLike[str]) -> None:
        private = os.fspath(db) in ("", ":memory:")
        path = ":memory:" if private else f"{os.path.realpath(db)}-lock"
        wait = _SECONDS_FOR_THE_DEAD_TO_LET_GO
        self._lock = sqlite3.connect(path, timeout=wait, check_same_thread=False)
        try:
            self._lock.execute("PRAGMA journal_mode=OFF")
            self._lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            self._lock.close()
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            raise RuntimeError(_TAKEN) from None

    def hold(self) -> bool:
        return True

    def close(self) -> None:
        self._lock.close()


class _AdvisoryLock:
    """A transaction holds it: behind a pooler, a session's lock would outlive this process."""

    def __init__(self, url: str, alone: bool) -> None:
        self._url, self._alone = url, alone
        self._connection: Any = None
        self._is_held = self._is_closed = False
        self._one_at_a_time = threading.Lock()
        if not self._take(alone, wait=True) and (not alone or self._is_held_by_workers()):
            self.close()
            raise RuntimeError(_TAKEN)

    def hold(self) -> bool:
        import psycopg

        with self._one_at_a_time:
            try:
                if self._is_held:
                    self._connection.execute("SELECT 1")
                return self._is_held or (not self._is_closed and self._take(self._alone))
            except psycopg.Error:
                self._disconnect()
                return False

    def close(self) -> None:
        with self._one_at_a_time:
            self._is_closed = True
            self._disconnect()

    def _take(self, alone: bool, wait: bool = False) -> bool:
        import psycopg

        if self._connection is None:
            options = {"autocommit": True, "prepare_threshold": None, **_PATIENCE}
            self._connection = psycopg.connect(self._url, **options)
        execute = self._connection.execute
        execute("BEGIN ISOLATION LEVEL READ COMMITTED")
        lock = (
            f"advisory_xact_lock{'' if alone else '_shared'}({_LOCK}, hashtext(current_schema()))"
        )
        if wait:
            execute(f"SET LOCAL lock_timeout = '{_SECONDS_FOR_THE_DEAD_TO_LET_GO}s'")
        try:
            # Only the form that does not wait says false; the other raises.
            [answer] = execute(f"SELECT pg_{'' if wait else 'try_'}{lock}").fetchone()
            self._is_held = answer is not False
        except psycopg.errors.LockNotAvailable:
            self._is_held = False
        if not self._is_held:
            execute("ROLLBACK")
            return False
        for name, value in _SETTINGS.items():
            execute(f"SET LOCAL {name} = {value}")
        return True

    def _is_held_by_workers(self) -> bool:
        query = f"""SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND mode = 'ShareLock'
            AND granted AND classid = {_LOCK} AND objid = hashtext(current_schema())::oid
            AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"""
        return bool(self._connection.execute(query).fetchall())

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.close()
        self._connection, self._is_held = None, False
