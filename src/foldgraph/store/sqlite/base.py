"""`SqliteStore`, and what it shares with `AsyncSqliteStore`."""

import os
from typing import Any, Self

from foldgraph._sql import Opened, sqlite
from foldgraph.store._sql_store import SqlStore, SyncSweeping, refuse_options
from foldgraph.store.base import IndexConfig, TTLConfig

__all__ = ["SqliteIndexConfig", "SqliteStore"]

SqliteIndexConfig = IndexConfig


class BaseSqliteStore(SqlStore):
    """Takes a `sqlite3` or aiosqlite connection."""

    def __init__(
        self,
        conn: Any,
        *,
        deserializer: None = None,
        index: IndexConfig | None = None,
        ttl: TTLConfig | None = None,
    ) -> None:
        refuse_options(deserializer=deserializer)
        super().__init__(sqlite.wrap(conn), index, ttl)

    @classmethod
    def from_conn_string(
        cls,
        conn_string: str | os.PathLike[str],
        *,
        index: IndexConfig | None = None,
        ttl: TTLConfig | None = None,
    ) -> Opened[Self]:
        """Open the file at this path for the length of a `with` or `async with` block."""
        return Opened(
            lambda: sqlite.connect(conn_string),
            lambda database: cls(database.conn, index=index, ttl=ttl),
            cls._stop_sweeper,
        )


class SqliteStore(BaseSqliteStore, SyncSweeping):
    """A store in a SQLite file, for sync and async callers. Searches list the newest first."""
