"""Threads in memory."""

from foldgraph.checkpoint._saver import Saver
from foldgraph.checkpoint._storage.memory_tables import MemoryTables

__all__ = ["InMemorySaver", "MemorySaver"]


class InMemorySaver(Saver):
    """Keeps threads for as long as the process lives."""

    def __init__(self) -> None:
        super().__init__(MemoryTables())


MemorySaver = InMemorySaver
