"""A store that lasts as long as the process."""

from foldgraph._sql import sqlite
from foldgraph.store import _table
from foldgraph.store._sql_store import SyncSweeping
from foldgraph.store.base import IndexConfig, TTLConfig

__all__ = ["InMemoryStore"]


class InMemoryStore(SyncSweeping):
    """A store in memory, for tests and prototypes.

    A search lists items in the order that they were first put, namespace by namespace. With a
    `query`, items that were not embedded follow the ranked ones.
    """

    _order = _table.AS_INSERTED
    _keep_unindexed = True

    def __init__(self, *, index: IndexConfig | None = None, ttl: TTLConfig | None = None) -> None:
        super().__init__(sqlite.connect(":memory:"), index, ttl)
