"""What foldgraph's own savers share."""

from __future__ import annotations

from typing import Any

from foldgraph.checkpoint._storage.archive import Archive
from foldgraph.checkpoint._storage.patch_archive import PatchArchive
from foldgraph.checkpoint._storage.rows import Tables, ThreadSummary
from foldgraph.checkpoint.serde.jsonplus import JsonPlusSerializer


class Saver:
    """A saver on any `Tables`."""

    def __init__(self, tables: Tables, serde: Any = None) -> None:
        if serde is not None and type(serde) is not JsonPlusSerializer:
            raise TypeError("serde= is not supported by foldgraph's own savers. Leave it out.")
        self._archive = PatchArchive(tables)

    def _threads(self) -> list[ThreadSummary]:
        """Every thread, by id."""
        with self._archive.tables.reading() as reader:
            return reader.threads()

    def _namespaces(self, thread: str) -> list[str]:
        """The namespaces of a thread, each before those inside it."""
        with self._archive.tables.reading() as reader:
            return reader.namespaces(thread)


def archive_of(saver: Any) -> Archive:
    """The engine's way into `saver`."""
    if isinstance(saver, Saver):
        return saver._archive
    raise TypeError(f"{saver!r} is not a checkpointer")
