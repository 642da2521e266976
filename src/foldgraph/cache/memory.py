"""A cache that lasts as long as the process."""

from foldgraph.cache.base import Serializer, ValueT
from foldgraph.cache.sqlite import SqliteCache

__all__ = ["InMemoryCache"]


class InMemoryCache(SqliteCache[ValueT]):
    """A cache in memory. It holds encoded copies, so editing a result never changes it."""

    def __init__(self, *, serde: Serializer | None = None) -> None:
        super().__init__(path=":memory:", serde=serde)
