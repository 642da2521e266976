"""Threads in a SQLite file."""

import os
from typing import Any, Self

from foldgraph._sql import Opened, sqlite
from foldgraph.checkpoint._sql_saver import SqlSaver
from foldgraph.checkpoint.serde.base import SerializerProtocol

__all__ = ["SqliteSaver"]


class SqliteSaver(SqlSaver):
    """Keeps threads in SQLite, for sync and async runs.

    `conn` is an aiosqlite connection, or a `sqlite3` one made with `check_same_thread=False`.
    """

    def __init__(self, conn: Any, *, serde: SerializerProtocol | None = None) -> None:
        super().__init__(sqlite.wrap(conn), serde)

    @classmethod
    def from_conn_string(
        cls, conn_string: str | os.PathLike[str], *, serde: SerializerProtocol | None = None
    ) -> Opened[Self]:
        """Open the file at this path for the length of a `with` or `async with` block."""
        return cls._opened(lambda: sqlite.connect(conn_string), serde)
