"""Telling the loss of the runs' own database from the failure of one that a node uses."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from foldgraph._sql import Database, Session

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
