"""What an attempt makes of the checkpoints that earlier attempts at its run have left."""

from __future__ import annotations

from typing import Any

from foldgraph._runs.hub import Graph, Hub
from foldgraph._runs.records import RunRecord
from foldgraph._runs.request import RunRequest
from foldgraph.constants import START
from foldgraph.types import StateSnapshot


def took_input(run: RunRecord, request: RunRequest, at: StateSnapshot) -> bool:
    """Whether an earlier attempt, which wrote to the thread, stored the run's input there.

    With `durability="exit"`, a subgraph is stored before the input is. A command makes no
    checkpoint of its own, but is the first thing to be stored under the one that it continues.
    """
    if request.command is not None:
        return at.created_at is not None
    metadata: Any = at.metadata or {}
    return bool(metadata.get("run_id") == run.id)


def reached_breakpoint(
    hub: Hub, run: RunRecord, graph: Graph, at: StateSnapshot, request: RunRequest | None = None
) -> bool:
    """Whether an earlier attempt got to a breakpoint, which continuing would step over.

    A breakpoint at another run's checkpoint is the one that this run was asked to pass.
    """
    metadata: Any = at.metadata or {}
    if metadata.get("run_id") == run.id and metadata["source"] == "loop":
        entry = hub.saver._archive.load(
            run.thread, at.config["configurable"]["checkpoint_ns"]
        ).entry
        ran = [name for name in (entry.checkpoint.actors if entry else ()) if name != START]
        before = (request and request.interrupt_before) or graph.interrupt_before_nodes
        after = (request and request.interrupt_after) or graph.interrupt_after_nodes
        for names, nodes in ((before, at.next), (after, ran)):
            if any(names == "*" or name in names for name in nodes):
                return True
    return any(
        reached_breakpoint(hub, run, subgraph, task.state)
        for task in at.tasks
        if isinstance(task.state, StateSnapshot)
        for _, subgraph in graph.get_subgraphs(namespace=task.name)
    )
