"""Threads in PostgreSQL."""

from typing import Any, Literal, Self

from foldgraph._sql import Opened, postgres
from foldgraph.checkpoint._sql_saver import SqlSaver
from foldgraph.checkpoint.serde.base import SerializerProtocol

__all__ = ["PostgresSaver"]


class PostgresSaver(SqlSaver):
    """Keeps threads in PostgreSQL. `conn` is a psycopg connection or pool, sync or async."""

    def __init__(
        self, conn: Any, pipe: None = None, serde: SerializerProtocol | None = None
    ) -> None:
        _refuse_pipeline("pipe", pipe)
        super().__init__(postgres.wrap(conn), serde)

    @classmethod
    def from_conn_string(
        cls,
        conn_string: str,
        *,
        pipeline: Literal[False] = False,
        serde: SerializerProtocol | None = None,
    ) -> Opened[Self]:
        """Open a pool to this URL for the length of a `with` or `async with` block."""
        _refuse_pipeline("pipeline", pipeline)
        return cls._opened(lambda: postgres.connect(conn_string), serde)


def _refuse_pipeline(name: str, value: object) -> None:
    if value is not None and value is not False:
        raise TypeError(
            f"{name}= is not supported: each commit waits for the answer to its revision check. "
            "Leave it out."
        )
