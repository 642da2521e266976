"""How large each key is, and how it got there."""

from __future__ import annotations

from dataclasses import dataclass, field

from foldgraph._storage.checkpoint import RESERVED
from foldgraph.analysis._encoded import content
from foldgraph.analysis._results import KeySize, ThreadSize
from foldgraph.analysis._steps import Timeline, subgraph_path
from foldgraph.analysis._stored import Source, read_thread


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
    stored = read_thread(source, thread)
    graphs: dict[tuple[str, ...], dict[str, _Series]] = {(): {}}
    for each in filter(Timeline(stored).is_current, stored.outlines.values()):
        image = stored.full(each).image
        series = graphs.setdefault(tuple(subgraph_path(each.ns)), {})
        for key in (series.keys() | image.keys()) - RESERVED:
            series.setdefault(key, _Series()).add(each.step, image.get(key, b""))
    keys = [
        one.summary(key, subgraph)
        for subgraph, series in graphs.items()
        for key, one in series.items()
        if not (subgraph and key in graphs[()])
    ]
    keys.sort(key=lambda each: (-each.bytes, each.subgraph, each.key))
    return ThreadSize(len(stored.outlines), stored.stored_bytes, keys)
