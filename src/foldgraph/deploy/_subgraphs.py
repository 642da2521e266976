"""Finding the graph that a stored namespace belongs to."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from foldgraph._engine.plan import Compiled, Node, Plan
from foldgraph._engine.threads.classes import declare_classes
from foldgraph._engine.threads.migrate import key_name, node_name
from foldgraph._storage.checkpoint import Checkpoint
from foldgraph._storage.ids import Namespace


def graph_of(root: Compiled, checkpoints: Iterable[Checkpoint]) -> Compiled | None:
    """The graph that stored these checkpoints of one namespace, if `root` is seen to call it.

    A node that is a graph settles it. A function may call several, or one that it makes as it
    runs, so a graph that it refers to counts only if it has some of the stored nodes or keys.
    """
    nodes, keys, ns = set[str](), set[str](), ""
    for each in checkpoints:
        nodes.update(each.next, each.actors)
        keys.update(each.image, *(written for _, _, written in each.writers))
        ns = each.ns

    def likeness(graph: Compiled) -> tuple[int, int]:
        plan = graph._plan
        return (
            sum(node_name(plan, name) in plan.nodes for name in nodes),
            sum(key_name(plan, name) in plan.layout.fields for name in keys),
        )

    candidates, is_certain = [root], True
    for name, call in Namespace(ns).calls():
        plans = [graph._plan for graph in candidates]
        found = [plan.nodes.get(node_name(plan, name)) for plan in plans]
        callees = [node.callee for node in found if node and node.callee]
        candidates = [graph for callee in callees for graph in callee.graphs()]
        candidates = [*candidates[call:], *candidates[:call]]  # of equals, the one in its place
        is_certain = is_certain and any(isinstance(each.target, Compiled) for each in callees)
    best = max(candidates, key=likeness, default=None)
    if best is None or is_certain:
        return best
    shared_nodes, shared_keys = likeness(best)
    return best if shared_nodes or (shared_keys and len(candidates) == 1) else None


def nodes_in(*plans: Plan) -> Iterator[tuple[tuple[str, ...], Node]]:
    """The nodes of the last of `plans` and its subgraphs, each with the names that lead to it."""
    for node in plans[-1].nodes.values():
        yield (node.name,), node
        for graph in node.callee.graphs() if node.callee else ():
            if graph._plan not in plans:  # a node may call its own graph
                for path, inner in nodes_in(*plans, graph._plan):
                    yield (node.name, *path), inner


def compiled(graph: object) -> Compiled:
    """`graph`, ready to load stored values, or an error if it is not a compiled graph."""
    if not isinstance(graph, Compiled):
        hint = " Call .compile() on it first." if hasattr(graph, "add_node") else ""
        raise TypeError(f"Expected a compiled graph of foldgraph's, not {graph!r:.80}.{hint}")
    declare_classes(graph._plan)
    return graph
