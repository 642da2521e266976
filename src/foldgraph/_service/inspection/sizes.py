"""The size of each key of each graph in a thread."""

from __future__ import annotations

from foldgraph._storage.checkpoint import RESERVED
from foldgraph.analysis import ThreadSize
from foldgraph.analysis._sizes import _Series
from foldgraph.analysis._steps import Timeline, subgraph_path
from foldgraph.analysis._stored import StoredThread


def key_sizes(thread: StoredThread) -> ThreadSize:
    """Unlike `analysis.size`, this also lists a subgraph's key whose name the outer graph has."""
    graphs: dict[tuple[str, ...], dict[str, _Series]] = {}
    for each in filter(Timeline(thread).is_current, thread.outlines.values()):
        image = thread.full(each).image
        series = graphs.setdefault(tuple(subgraph_path(each.ns)), {})
        for key in (series.keys() | image.keys()) - RESERVED:
            series.setdefault(key, _Series()).add(each.step, image.get(key, b""))
    keys = [
        one.summary(key, path) for path, series in graphs.items() for key, one in series.items()
    ]
    return ThreadSize(len(thread.outlines), thread.stored_bytes, keys)
