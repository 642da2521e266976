"""Adding up what tasks cost."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from foldgraph.analysis._results import ModelUse, Sum, Usage
from foldgraph.analysis._steps import Timeline, subgraph_path
from foldgraph.analysis._stored import Source, each_thread


def usage(source: Source, threads: Iterable[str] | None = None) -> Usage:
    """The time and the tokens that served and recorded runs took, by thread, node and model.

    Failed attempts and abandoned forks count too. By default all threads are read.
    """
    total: Any = Counter()
    by_thread: defaultdict[str, Any] = defaultdict(Counter)
    by_node: defaultdict[str, Any] = defaultdict(Counter)
    by_model: defaultdict[str, Any] = defaultdict(Counter)
    for stored in each_thread(source, threads):
        timeline = Timeline(stored)
        for checkpoint in stored.outlines.values():
            for cost in timeline.costs(checkpoint):
                path = [*subgraph_path(checkpoint.ns), cost.node, *filter(None, [cost.task])]
                of_node = by_node[" > ".join(path)]
                # The time of what runs inside a node is part of that node's.
                outermost = [total, by_thread[stored.id]] if len(path) == 1 else []
                for sums in (of_node, *outermost):
                    sums.update(tasks=1, seconds=cost.seconds)
                for use in cost.models:
                    by_model[use.model].update(tasks=1, seconds=use.seconds)
                    for sums in (total, by_thread[stored.id], of_node, by_model[use.model]):
                        sums.update(_tokens(use))
    return Usage(Sum("total", **total), _ranked(by_thread), _ranked(by_node), _ranked(by_model))


def _tokens(use: ModelUse) -> dict[str, int]:
    counted = ("calls", "input_tokens", "output_tokens", "cached_tokens")
    return {name: getattr(use, name) for name in counted}


def _ranked(sums: dict[str, Any]) -> list[Sum]:
    found = [Sum(name, **numbers) for name, numbers in sums.items()]
    return sorted(found, key=lambda each: (-each.input_tokens - each.output_tokens, -each.seconds))
