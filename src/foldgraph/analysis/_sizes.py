"""The space that a thread takes: how large each key is, and deleting history to free some."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from foldgraph._storage.checkpoint import RESERVED
from foldgraph.analysis._encoded import content
from foldgraph.analysis._results import KeySize, Pruned, ThreadSize
from foldgraph.analysis._steps import Timeline, subgraph_path
from foldgraph.analysis._stored import Source, StoredThread, opened, read_thread, refuse_export


@dataclass
class _Series:
    points: list[tuple[int, int]] = field(default_factory=list)
    checkpoints: int = 0
    newest: bytes = b""

    def add(self, step: int, blob: bytes) -> None:
        if len(blob) != len(self.newest):
            self.points.append((step, len(blob)))
        self.checkpoints += 1
        self.newest = blob

    def summary(self, key: str, subgraph: tuple[str, ...]) -> KeySize:
        held = content(self.newest) if self.newest else None
        return KeySize(
            key=key,
            subgraph=list(subgraph),
            bytes=len(self.newest),
            items=held.length() if held and held.kind != "text" else None,
            peak=max(size for _, size in self.points),
            growth=(len(self.newest) - self.points[0][1]) / max(self.checkpoints - 1, 1),
            points=self.points,
        )


def size(source: Source, thread: str) -> ThreadSize:
    """The bytes of each key and their growth, leaving out abandoned forks.

    A subgraph's keys are listed too, if the outermost graph has none of that name.
    """
    sizes = key_sizes(read_thread(source, thread))
    outer = {each.key for each in sizes.keys if not each.subgraph}
    keys = [each for each in sizes.keys if not (each.subgraph and each.key in outer)]
    keys.sort(key=lambda each: (-each.bytes, each.subgraph, each.key))
    return dataclasses.replace(sizes, keys=keys)


def key_sizes(stored: StoredThread) -> ThreadSize:
    """The size of each key of each graph in a thread."""
    graphs: dict[tuple[str, ...], dict[str, _Series]] = {}
    for each in filter(Timeline(stored).is_current, stored.outlines.values()):
        image = stored.full(each).image
        series = graphs.setdefault(tuple(subgraph_path(each.ns)), {})
        for key in (series.keys() | image.keys()) - RESERVED:
            series.setdefault(key, _Series()).add(each.step, image.get(key, b""))
    keys = [
        one.summary(key, path) for path, series in graphs.items() for key, one in series.items()
    ]
    return ThreadSize(len(stored.outlines), stored.stored_bytes, keys)


# Deleting history, and saying beforehand what would go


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
    refuse_export(source)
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
