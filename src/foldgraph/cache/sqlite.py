"""A cache in a SQLite file."""

import json
import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from foldgraph._sql import sqlite
from foldgraph.cache.base import BaseCache, FullKey, Namespace, Serializer, ValueT
from foldgraph.errors import CorruptDataError, UnknownClassError

__all__ = ["SqliteCache"]

_FORMAT_1 = (
    """CREATE TABLE IF NOT EXISTS foldgraph_cache (
        namespace {text} NOT NULL, key {text} NOT NULL, expires_at {real},
        encoding {text} NOT NULL, value {blob} NOT NULL,
        PRIMARY KEY (namespace, key))""",
    """CREATE INDEX IF NOT EXISTS foldgraph_cache_expiry
        ON foldgraph_cache (expires_at) WHERE expires_at IS NOT NULL""",
)
_SELECT = """SELECT encoding, value FROM foldgraph_cache
    WHERE namespace = ? AND key = ? AND (expires_at IS NULL OR expires_at > ?)"""


class SqliteCache(BaseCache[ValueT]):
    """A cache that outlives the process, and that several processes may share."""

    def __init__(self, *, path: str | os.PathLike[str], serde: Serializer | None = None) -> None:
        super().__init__(serde=serde)
        self._database = sqlite.connect(path)
        self._database.migrate("cache", [_FORMAT_1])

    def get(self, keys: Sequence[FullKey]) -> dict[FullKey, ValueT]:
        """The values of those keys that are cached and have not expired."""
        now = time.time()
        with self._database.snapshot() as session:
            found = [session.execute(_SELECT, (*map(json.dumps, key), now)) for key in keys]
        values = {}
        for key, rows in zip(keys, found, strict=True):
            # A value that is damaged, or whose class has changed, can be computed again.
            with suppress(CorruptDataError, UnknownClassError):
                if rows:
                    values[key] = self.serde.loads_typed(rows[0])
        return values

    def set(self, pairs: Mapping[FullKey, tuple[ValueT, float | None]]) -> None:
        """Cache each key's value for a number of seconds, and drop the values that have expired."""
        now = time.time()
        rows = [
            (*map(json.dumps, key), None if ttl is None else now + ttl, *self.serde.dumps_typed(v))
            for key, (v, ttl) in pairs.items()
        ]
        with self._database.transaction() as session:
            session.execute("DELETE FROM foldgraph_cache WHERE expires_at <= ?", (now,))
            session.execute_many("REPLACE INTO foldgraph_cache VALUES (?, ?, ?, ?, ?)", rows)

    def clear(self, namespaces: Sequence[Namespace] | None = None) -> None:
        """Forget the values in exactly these namespaces, or all values."""
        with self._database.transaction() as session:
            if namespaces is None:
                session.execute("DELETE FROM foldgraph_cache")
            else:
                rows = [(json.dumps(namespace),) for namespace in namespaces]
                session.execute_many("DELETE FROM foldgraph_cache WHERE namespace = ?", rows)

    async def aget(self, keys: Sequence[FullKey]) -> dict[FullKey, ValueT]:
        """The async form of `get`."""
        return await self._database.offload(self.get, keys)

    async def aset(self, pairs: Mapping[FullKey, tuple[ValueT, float | None]]) -> None:
        """The async form of `set`."""
        await self._database.offload(self.set, pairs)

    async def aclear(self, namespaces: Sequence[Namespace] | None = None) -> None:
        """The async form of `clear`."""
        await self._database.offload(self.clear, namespaces)

    def close(self) -> None:
        """Close the file now, and not when the cache is garbage-collected."""
        self._database.close()
