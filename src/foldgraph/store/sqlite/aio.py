"""`AsyncSqliteStore`."""

from foldgraph.store._sql_store import AsyncSweeping
from foldgraph.store.sqlite.base import BaseSqliteStore

__all__ = ["AsyncSqliteStore"]


class AsyncSqliteStore(BaseSqliteStore, AsyncSweeping):
    """Like `SqliteStore`, except that its sweeping methods are awaited."""
