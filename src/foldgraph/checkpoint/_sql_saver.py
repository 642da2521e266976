"""What the SQLite and PostgreSQL savers share."""

from __future__ import annotations

from collections.abc import Awaitable

from foldgraph._sql import Database
from foldgraph._storage.sql_tables import SqlTables
from foldgraph.checkpoint._saver import Saver
from foldgraph.checkpoint.serde.base import SerializerProtocol


class SqlSaver(Saver):
    """A saver in a database. `conn` is its connection or pool."""

    def __init__(self, database: Database, serde: SerializerProtocol | None = None) -> None:
        self._sql_tables = SqlTables(database)
        self.conn = database.conn
        super().__init__(self._sql_tables, serde)

    def setup(self) -> Awaitable[None]:
        """Create the tables now, and not on first use. It may be called or awaited."""
        self._sql_tables.database.forget_migrations()
        return self._sql_tables.database.call_or_await(self._sql_tables.setup)
