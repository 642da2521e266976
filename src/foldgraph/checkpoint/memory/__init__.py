"""Threads in memory."""

from typing import Self

from foldgraph._storage.memory_tables import MemoryTables
from foldgraph.checkpoint._saver import Saver
from foldgraph.checkpoint.serde.base import SerializerProtocol

__all__ = ["InMemorySaver", "MemorySaver"]


class InMemorySaver(Saver):
    """Keeps threads for as long as it lives. A `with` block is allowed, and closes nothing."""

    def __init__(self, *, serde: SerializerProtocol | None = None) -> None:
        super().__init__(MemoryTables(), serde)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        pass

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        pass


MemorySaver = InMemorySaver
