"""What foldgraph's own savers share."""

from __future__ import annotations

from typing import Any

from foldgraph.checkpoint._storage.archive import Archive
from foldgraph.checkpoint._storage.patch_archive import PatchArchive
from foldgraph.checkpoint._storage.rows import Tables


class Saver:
    """A saver on any `Tables`."""

    def __init__(self, tables: Tables) -> None:
        self._archive = PatchArchive(tables)


def archive_of(saver: Any) -> Archive:
    """The engine's way into `saver`."""
    if isinstance(saver, Saver):
        return saver._archive
    raise TypeError(f"{saver!r} is not a checkpointer")
