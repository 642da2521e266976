"""`PostgresStore`, and what it shares with `AsyncPostgresStore`."""

from typing import Any, Literal, Self

from typing_extensions import TypedDict

from foldgraph._sql import Opened, postgres
from foldgraph.store._sql_store import SqlStore, SyncSweeping, refuse_options
from foldgraph.store.base import IndexConfig, TTLConfig

__all__ = ["PoolConfig", "PostgresIndexConfig", "PostgresStore"]


class PoolConfig(TypedDict, total=False):
    """The size of the connection pool, and the `kwargs` of each connection."""

    min_size: int
    max_size: int | None
    kwargs: dict[str, Any]


class PostgresIndexConfig(IndexConfig, total=False):
    """An index with a choice of score. For `l2`, the score is minus the distance."""

    distance_type: Literal["cosine", "inner_product", "l2"]


class BasePostgresStore(SqlStore):
    """Takes a psycopg connection or pool, sync or async."""

    def __init__(
        self,
        conn: Any,
        *,
        pipe: None = None,
        deserializer: None = None,
        index: IndexConfig | PostgresIndexConfig | None = None,
        ttl: TTLConfig | None = None,
    ) -> None:
        refuse_options(pipe=pipe, deserializer=deserializer)
        super().__init__(postgres.wrap(conn), index, ttl)

    @classmethod
    def from_conn_string(
        cls,
        conn_string: str,
        *,
        pipeline: Literal[False] = False,
        pool_config: PoolConfig | None = None,
        index: IndexConfig | PostgresIndexConfig | None = None,
        ttl: TTLConfig | None = None,
    ) -> Opened[Self]:
        """Open a pool to this URL for the length of a `with` or `async with` block."""
        refuse_options(pipeline=pipeline)
        return Opened(
            lambda: postgres.connect(conn_string, **(pool_config or {})),
            lambda database: cls(database.conn, index=index, ttl=ttl),
            cls._stop_sweeper,
        )


class PostgresStore(BasePostgresStore, SyncSweeping):
    """A store in PostgreSQL, for sync and async callers. Searches list the newest first."""
