"""The frontier: what runs next, given what just ran."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from foldgraph._engine.plan import Node, Plan
from foldgraph._state.fold import Write
from foldgraph.types import Send

if TYPE_CHECKING:
    from foldgraph._engine.task import Task


@dataclass(slots=True)
class Frontier:
    """The tasks of the next step, and those that wait for a later one. It is never edited.

    Attributes:
        nodes: The nodes that are due, in fold order. Their `sends` follow them.
        joins: The sources that each unfinished join has seen.
        commanded: The nodes, and the positions in `sends`, that a `Command` chose.
        fired: The joins whose target is among `nodes` because they were full.
        input: What START writes, when it is among `nodes`.
        validated: The keys of `input` that came from an instance of their Pydantic model.
    """

    nodes: Sequence[Node] = ()
    sends: Sequence[Send] = ()
    joins: Mapping[str, frozenset[str]] = field(default_factory=dict)
    deferred: frozenset[str] = frozenset()
    commanded: Sequence[str | int] = ()
    fired: Sequence[str] = ()
    input: Sequence[Write] = ()
    validated: Sequence[str] = ()


def advance(plan: Plan, frontier: Frontier, tasks: Sequence[Task]) -> Frontier:
    """The frontier after `tasks`, which are in fold order."""
    if len(tasks) == 1 and not (frontier.joins or frontier.deferred):
        task = tasks[0]
        routed = task.routed
        if not task.commanded and (not routed or (len(routed) == 1 and type(routed[0]) is str)):
            following, choice = task.acting.following, routed[0] if routed else None
            if choice not in following:
                following[choice] = _advance(plan, frontier, tasks)  # type: ignore[index]
            return following[choice]  # type: ignore[index]
    return _advance(plan, frontier, tasks)


def _advance(plan: Plan, frontier: Frontier, tasks: Sequence[Task]) -> Frontier:
    due: set[str] = set()
    sends: list[Send] = []
    commanded: dict[str | int, None] = {}
    joins = dict(frontier.joins)
    arrivals: dict[str, set[str]] = {}
    for task in tasks:
        due.update(task.acting.edges)
        for join in task.acting.joins:
            arrivals.setdefault(join.key, set()).add(task.acting.name)
        for position, target in enumerate((*task.commanded, *task.routed)):
            if position < len(task.commanded):
                commanded[target if isinstance(target, str) else len(sends)] = None
            if isinstance(target, str):
                due.add(target)
            else:
                sends.append(target)
    for key, sources in arrivals.items():
        joins[key] = frozenset(sources.union(joins.get(key, ())))
    full = [key for key, seen in joins.items() if seen.issuperset(plan.joins[key].sources)]
    due.update(plan.joins[key].target for key in full)
    deferred = frontier.deferred | {name for name in due if plan.nodes[name].defer}
    due -= deferred
    if not due:
        due, deferred = set(deferred), frozenset()
    # The join of a deferred node stays full, absorbing arrivals, until that node is due.
    fired = [key for key in full if plan.joins[key].target in due]
    for key in fired:
        del joins[key]
    nodes = [plan.nodes[name] for name in sorted(due)]
    return Frontier(nodes, sends, joins, deferred, list(commanded), fired)


def rewound(plan: Plan, frontier: Frontier, ran: Collection[str]) -> Frontier:
    """`frontier` before its joins fired and its deferred nodes were released, but for `ran`."""
    joins = [plan.joins[key] for key in frontier.fired if key in plan.joins]
    full = {join.key: frozenset(join.sources) for join in joins if join.target not in ran}
    released = {node.name for node in frontier.nodes if node.defer and node.name not in ran}
    return Frontier(joins={**frontier.joins, **full}, deferred=frontier.deferred | released)
