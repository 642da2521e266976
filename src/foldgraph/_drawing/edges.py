"""Which edges a drawing has.

People keep drawings as snapshots, so the edges are LangGraph's, which are those of an imagined run
rather than those declared. The run takes all of a node's choices on its first visit, and only its
plain edges afterwards. Joins and deferred nodes wait, as in a real run.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from foldgraph._drawing.parts import Edge
from foldgraph.constants import END, START

_STEPS = 251
"""Where LangGraph leaves an endless cycle. A large graph gets more, so that no edge is lost."""

Join = tuple[tuple[str, ...], str]
"""The sources that a target waits for, if any, and the target."""


class Exits(NamedTuple):
    """The ways out of a node. A choice is a target with its label."""

    targets: Sequence[str]
    joins: Sequence[Join]
    choices: Sequence[tuple[str, str | None]]
    is_deferred: bool


def edges_of(nodes: Mapping[str, Exits]) -> list[Edge]:
    """The edges between `nodes`, of which START is one. Each pair of nodes has at most one."""
    run = _ImaginedRun(nodes)
    step = last = [START]
    for _ in range(max(_STEPS, 2 * len(nodes))):
        last, step = step, run.take(step)
        if not step:
            break
    edges: dict[tuple[str, str], Edge] = {}
    for edge in sorted(run.edges, key=lambda edge: (*edge[:2], edge.conditional, edge.data or "")):
        label = None if edge.data == edge.target else edge.data
        edges.setdefault((edge.source, edge.target), edge._replace(data=label))
    sources, targets = ({pair[end] for pair in edges} for end in (0, 1))
    closing = [Edge(name, END) for name in sorted(targets - sources - {END})]
    if not closing and len(last) == 1 and END not in targets:
        closing = [Edge(last[0], END, None, True)]
    return [*edges.values(), *closing]


class _ImaginedRun:
    def __init__(self, nodes: Mapping[str, Exits]) -> None:
        self.edges: set[Edge] = set()
        self._nodes = nodes
        self._visited: set[str] = set()
        self._followed: defaultdict[str, set[Edge]] = defaultdict(set)  # by target
        self._arrived: defaultdict[Join, set[str]] = defaultdict(set)

    def take(self, step: list[str]) -> list[str]:
        """Visit the nodes of a step, draw the edges into the next step, and give that."""
        for name in step:
            self._leave(name)
        ready = [join for join, arrived in self._arrived.items() if arrived >= set(join[0])]
        ready = [join for join in ready if not self._nodes[join[1]].is_deferred] or ready
        for join in ready:
            del self._arrived[join]
        due = sorted({target for _, target in ready})
        for target in due:
            self.edges |= self._followed[target]
            if {edge.source for edge in self._followed[target]}.isdisjoint(step):  # it was deferred
                self.edges |= {Edge(name, target, None, True) for name in step}
        return due

    def _leave(self, name: str) -> None:
        exits = self._nodes[name]
        choices = () if name in self._visited else exits.choices
        self._visited.add(name)
        self.edges |= {Edge(name, END, label, True) for target, label in choices if target == END}
        ways: dict[Join, Edge] = {((), target): Edge(name, target) for target in exits.targets}
        ways |= {join: Edge(name, join[1]) for join in exits.joins}
        ways |= {((), target): Edge(name, target, label, True) for target, label in choices}
        for join, edge in ways.items():
            if edge.target != END:
                self._followed[edge.target].add(edge)
                self._arrived[join].add(name)
