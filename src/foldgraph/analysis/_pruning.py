"""Deleting history, and saying beforehand what would go."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from foldgraph.analysis._results import Pruned
from foldgraph.analysis._stored import Source, StoredThread, opened


def prune(
    source: Source,
    threads: Sequence[str],
    *,
    strategy: Literal["keep_latest", "delete"] = "keep_latest",
    dry_run: bool = False,
) -> list[Pruned]:
    """Call the saver's `prune`, and say what it deleted. If a thread is unknown, nothing is.

    Args:
        source: A saver, a SQLite path or a PostgreSQL URL.
        threads: The ids of the threads.
        strategy: "keep_latest" keeps what a thread needs to continue; "delete" keeps nothing.
        dry_run: Whether only to say what would be deleted.
    """
    if isinstance(threads, str):
        raise TypeError(f"prune takes a list of thread ids: pass [{threads!r}]")
    with opened(source) as saver:
        found = [
            _rehearsed(StoredThread(saver, thread), strategy)
            for thread in dict.fromkeys(map(str, threads))
        ]
        if not dry_run:
            saver.prune([each.thread for each in found if each.deleted], strategy=strategy)
    return found


def _rehearsed(thread: StoredThread, strategy: str) -> Pruned:
    """Prune a copy, so that what is announced is what the saver will do."""
    copy = thread.copy()
    copy.prune([thread.id], strategy=strategy)
    kept = left = 0
    if strategy != "delete":
        rest = StoredThread(copy, thread.id)
        kept, left = len(rest.outlines), rest.stored_bytes
    return Pruned(thread.id, len(thread.outlines) - kept, kept, max(thread.stored_bytes - left, 0))
