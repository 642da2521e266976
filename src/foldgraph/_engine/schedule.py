"""The frontier: what runs next, given what just ran."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from foldgraph._engine.plan import Node, Plan
from foldgraph._engine.task import ArgumentTask, Finished, SendTask, Target, Task, WrittenTask
from foldgraph._state.fold import Update
from foldgraph._value import NOTHING
from foldgraph.types import Send


@dataclass(slots=True)
class Frontier:
    """The tasks of the next step, and those that wait for a later one. It is never edited.

    Attributes:
        nodes: The nodes that are due, in fold order. Their `sends` follow them.
        joins: The sources that each unfinished join has seen.
        commanded: The nodes, and the positions in `sends`, that a `Command` chose.
        fired: The joins whose target is among `nodes` because they were full.
        input: What START writes, when it is among `nodes`.
        goto: What a `Command` that is the input adds to the targets of START.
        stored_names: The names that renamed nodes had when they were scheduled.
        tasks: A task for each of `nodes` and `sends`.
        names: The name of each of `nodes`.
    """

    plan: Plan
    nodes: Sequence[Node] = ()
    sends: Sequence[Send] = ()
    joins: Mapping[str, frozenset[str]] = NOTHING
    deferred: frozenset[str] = frozenset()
    commanded: Sequence[str | int] = ()
    fired: Sequence[str] = ()
    input: Update | None = None
    goto: Sequence[Target] = ()
    stored_names: Mapping[str, str] | None = None
    tasks: Sequence[Task] = field(init=False)
    names: Sequence[str] = field(init=False)

    def __post_init__(self) -> None:
        plan, names = self.plan, self.stored_names or NOTHING
        tasks: list[Task] = []
        due: list[str] = []
        for node in self.nodes:
            due.append(node.name)
            if node is not plan.start:
                tasks.append(Task(node, names.get(node.name)))
            elif node.callee is None:
                tasks.append(WrittenTask(node, self.input or Update(node.name, ()), self.goto))
            else:  # an entrypoint takes its input itself
                given = self.input.writes[0][1] if self.input and self.input.writes else None
                tasks.append(ArgumentTask(node, given))
        for position, send in enumerate(self.sends):
            node = plan.nodes.get(send.node) or plan.gone(send.node)
            tasks.append(SendTask(node, send, position, names.get(send.node)))
        self.tasks, self.names = tasks, due


def advance(frontier: Frontier, finished: Sequence[Finished]) -> Frontier:
    """The frontier after the tasks that have `finished`, which are in fold order."""
    if len(finished) == 1 and not (frontier.joins or frontier.deferred):
        result = finished[0]
        node, routed = result.by, result.routed
        if not result.commanded and (not routed or (len(routed) == 1 and type(routed[0]) is str)):
            choice: Any = routed[0] if routed else None
            if choice not in node.following:
                node.following[choice] = _advance(frontier, finished)
            following: Frontier = node.following[choice]
            return following
    return _advance(frontier, finished)


def _advance(frontier: Frontier, finished: Sequence[Finished]) -> Frontier:
    plan = frontier.plan
    due: set[str] = set()
    sends: list[Send] = []
    commanded: dict[str | int, None] = {}
    joins = dict(frontier.joins)
    arrivals: dict[str, set[str]] = {}
    for result in finished:
        due.update(result.by.edges)
        for join in result.by.joins:
            arrivals.setdefault(join.key, set()).add(result.by.name)
        for position, target in enumerate((*result.commanded, *result.routed)):
            if position < len(result.commanded):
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
    return Frontier(plan, nodes, sends, joins, deferred, list(commanded), fired)


def extended(frontier: Frontier, targets: Sequence[Target]) -> Frontier:
    """`frontier` with more tasks, which a `Command` asked for."""
    plan, names = frontier.plan, {each for each in targets if isinstance(each, str)}
    sends = [*frontier.sends, *(each for each in targets if isinstance(each, Send))]
    waiting = {name for name in names if name in plan.nodes and plan.nodes[name].defer}
    if not (frontier.nodes or names - waiting):
        waiting = set()
    due = sorted(names - waiting | {node.name for node in frontier.nodes})
    return dataclasses.replace(
        frontier,
        nodes=[plan.node(name) or plan.gone(name) for name in due],
        sends=sends,
        deferred=frontier.deferred | waiting.difference(due),
        commanded=[*frontier.commanded, *sorted(names), *range(len(frontier.sends), len(sends))],
    )


def rewound(frontier: Frontier, ran: Collection[str]) -> Frontier:
    """`frontier` before its joins fired and its deferred nodes were released, but for `ran`."""
    plan = frontier.plan
    joins = [plan.joins[key] for key in frontier.fired if key in plan.joins]
    full = {join.key: frozenset(join.sources) for join in joins if join.target not in ran}
    released = {node.name for node in frontier.nodes if node.defer and node.name not in ran}
    return Frontier(plan, joins={**frontier.joins, **full}, deferred=frontier.deferred | released)
