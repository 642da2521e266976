"""`AsyncPostgresStore`."""

from foldgraph.store._sql_store import AsyncSweeping
from foldgraph.store.postgres.base import BasePostgresStore

__all__ = ["AsyncPostgresStore"]


class AsyncPostgresStore(BasePostgresStore, AsyncSweeping):
    """Like `PostgresStore`, except that its sweeping methods are awaited."""
