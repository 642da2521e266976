"""A thread's state, as clients are told it."""

from __future__ import annotations

from typing import Any

from foldgraph._runs.hub import Graph, Hub
from foldgraph._runs.records import ThreadRecord
from foldgraph.types import StateSnapshot

NO_STATE = StateSnapshot({}, (), {}, None, None, None, (), ())


def graph_of(hub: Hub, thread: ThreadRecord) -> Graph | None:
    """The graph that last ran on a thread, or the server's only one."""
    if thread.graph is None and len(hub.graphs) == 1:
        return next(iter(hub.graphs.values()))
    return None if thread.graph is None else hub.graphs[hub.graph_id(thread.graph)]


def latest_state(hub: Hub, thread: ThreadRecord) -> StateSnapshot:
    """A thread's newest state; an empty one if its graph is not served here. This blocks."""
    graph = graph_of(hub, thread) if thread.graph in (None, *hub.graphs) else None
    return graph.get_state({"configurable": {"thread_id": thread.id}}) if graph else NO_STATE


def result_of(snapshot: StateSnapshot) -> Any:
    """A thread's state as `wait` and `join` give it."""
    if not snapshot.interrupts:
        return snapshot.values
    values = snapshot.values if isinstance(snapshot.values, dict) else {}
    return values | {"__interrupt__": snapshot.interrupts}


def thread_status(snapshot: StateSnapshot) -> str:
    """The status of a thread that no run is working on."""
    return "interrupted" if snapshot.next else "idle"
