"""What channels add to the schedule, in the few graphs whose `Layout.signals` is set.

A graph of `NodeBuilder`s has no edges. A node is due when one of its triggers was written in the
last step and has a value. And in any graph, a channel may hold its value back until nothing is left
to run but deferred nodes; releasing it then counts as a write.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterable

from foldgraph._engine.schedule import Frontier
from foldgraph._state.fold import State


def triggered(state: State, keys: Iterable[str]) -> list[str]:
    """The nodes that subscribe to any of `keys` that has a value."""
    present = {key for key in keys if key in state.holding((key,))}
    return [name for name, own in state.layout.triggers.items() if not present.isdisjoint(own)]


def noticeable(state: State) -> list[str]:
    """The keys that the last step wrote, less those that still wait for the finish."""
    waiting = state.layout.finishing
    return [key for key in state.written if key not in waiting or key in state.holding((key,))]


def settled(state: State, frontier: Frontier, kept: Collection[str] = ()) -> tuple[State, Frontier]:
    """The state and frontier after a step, with what its writes trigger and its end releases.

    Args:
        kept: For an edit, the subscribers that were due before it, and still are.
    """
    due = {*triggered(state, state.written), *kept}
    if not due and all(node.defer for node in frontier.nodes):
        state, released = state.finished()
        due = set(triggered(state, released))
    if not due:
        return state, frontier
    names = sorted(due.union(node.name for node in frontier.nodes))
    return state, dataclasses.replace(frontier, nodes=[frontier.plan.nodes[n] for n in names])
