"""The database of a server or a worker: opening it, and noticing when it is lost.

Its loss must be told from the failure of a database that a node uses, which fails the run.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from foldgraph._runs.grouping import with_group_commit
from foldgraph._sql import Database, Session, is_postgres_url, open_database

_PAST_A_LIMIT = "54"  # PostgreSQL's class of errors that no retry mends


class LostDatabaseError(ConnectionError):
    """The database cannot be used for now. The same work may succeed later."""


class Watched(Database):
    """A database whose outages raise `LostDatabaseError`, whichever driver it has."""

    def __init__(self, database: Database) -> None:
        super().__init__(database.conn)
        self._database = database

    def __getattr__(self, name: str) -> Any:
        return getattr(self._database, name)  # what describes its dialect

    @contextmanager
    def _session(self, write: bool) -> Iterator[Session]:
        try:
            with self._database._session(write) as session:
                yield session
        except Exception as error:
            if (getattr(error, "sqlstate", None) or "").startswith(_PAST_A_LIMIT):
                cause = str(error).splitlines()[0]
                raise ValueError(
                    f"This is too large for the database ({cause}). Use a shorter key or id."
                ) from error
            if self._database.is_outage(error):
                raise LostDatabaseError(str(error)) from error
            raise

    def _lock_schema(self, session: Session) -> None:
        self._database._lock_schema(session)

    def close(self) -> None:
        self._database.close()


def open_for_runs(db: str | os.PathLike[str], **pool_options: Any) -> Database:
    """Connect to a PostgreSQL URL or a SQLite path. This blocks."""
    if not is_postgres_url(db):
        _keep_private(os.fspath(db))
        return with_group_commit(open_database(db))
    from foldgraph._sql import postgres

    # Left alone, a pool doubles its pause between tries, and so sleeps long after a long outage.
    # This one starts afresh every two seconds.
    prompt: dict[str, Any] = {
        "reconnect_timeout": 2,
        "reconnect_failed": lambda pool: pool.check(),
        "timeout": 15,
    }
    return postgres.connect(os.fspath(db), **prompt | pool_options)


def _keep_private(path: str) -> None:
    """Create the file for its owner alone, or close it to others if everyone can read it.

    SQLite gives the files beside it the same mode. One that is shared with a group only is left so.
    """
    if path in ("", ":memory:") or path.startswith("file:"):
        return
    with suppress(OSError):  # it exists, or opening it will say what is wrong
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
    for file in (path, f"{path}-wal", f"{path}-shm"):
        with suppress(OSError):  # it is missing, or is someone else's
            if os.stat(file).st_mode & stat.S_IROTH:
                os.chmod(file, 0o600)
