"""Ids for checkpoints that are made by hand."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING

from foldgraph._storage.checkpoint import Clock

if TYPE_CHECKING:
    from uuid import UUID

__all__ = ["uuid6"]

_lock = threading.Lock()
_newest = ""


def uuid6(node: int | None = None, clock_seq: int | None = None) -> UUID:
    """A version 6 UUID that sorts after all that this process has made before."""
    from uuid import UUID

    global _newest
    with _lock:
        _newest, _ = Clock().tick(_newest)
        *moment, high, low, random_node = UUID(_newest).fields
    if clock_seq is not None:
        high, low = divmod(0x8000 | clock_seq & 0x3FFF, 0x100)
    node = random_node if node is None else node & (2**48 - 1)
    return UUID(fields=(moment[0], moment[1], moment[2], high, low, node))
