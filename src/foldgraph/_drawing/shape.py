"""From a compiled graph to the nodes and edges that stand for it."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from foldgraph._drawing.edges import Exits, edges_of
from foldgraph._drawing.graph import Graph
from foldgraph._drawing.parts import Edge, InputNode, Node
from foldgraph._engine import plan as planned
from foldgraph.constants import END, START

if TYPE_CHECKING:
    from foldgraph._engine.plan import Compiled


def shape_of(compiled: Compiled, xray: int | bool, within: tuple[planned.Plan, ...] = ()) -> Graph:
    """The graph of `compiled`, which is a subgraph of those `within`."""
    if not isinstance(xray, int) or xray < 0:
        raise ValueError(f"xray must be True, False or a number of levels, not {xray!r}")
    plan = compiled._plan
    if plan.start.name == START:
        nodes = (plan.start, *plan.nodes.values())
        graph = Graph(edges=edges_of({node.name: _exits(plan, node) for node in nodes}))
        if not plan.layout.triggers:  # there START is no node, and comes last, as END does
            graph.nodes[START] = InputNode(START, START, None, None)
    else:  # an @entrypoint
        graph = Graph(edges=[Edge(START, plan.start.name), Edge(plan.start.name, END, None, True)])
    for node in plan.nodes.values():
        for each in filter(None, (node.handler, node)):
            graph.nodes[each.name] = Node(
                each.name, each.name, each.bound, _metadata(compiled, each)
            )
    for edge in graph.edges:
        for marker in edge[:2]:
            graph.nodes.setdefault(marker, Node(marker, marker, None, None))
    within = (*within, plan)
    deeper = xray is True or xray - 1
    for node in plan.nodes.values() if xray else ():
        inner = next(iter(node.callee.graphs() if node.callee else ()), None)
        if inner is not None and inner._plan not in within:
            _open(graph, node.name, shape_of(inner, deeper, within))
        elif _is_remote(node.bound):
            _open(graph, node.name, node.bound.get_graph(xray=deeper))
    return graph


def _is_remote(action: Any) -> bool:
    remote = sys.modules.get("foldgraph.pregel.remote")  # loading it would need its extra
    return remote is not None and isinstance(action, remote.RemoteGraph)


def _metadata(compiled: Compiled, node: planned.Node) -> dict[str, Any] | None:
    metadata = dict(node.metadata or {})
    if node.defer:
        metadata["defer"] = True
    pauses = {"before": compiled.interrupt_before_nodes, "after": compiled.interrupt_after_nodes}
    if when := [word for word, names in pauses.items() if node.name in list(names)]:
        metadata["__interrupt"] = ",".join(when)
    if tools := getattr(node.bound, "tools_by_name", None):
        metadata["__tools"] = list(tools)
    return metadata or None


def _exits(plan: planned.Plan, node: planned.Node) -> Exits:
    if plan.layout.triggers:
        return Exits(list(node.destinations), (), (), False)
    choices: list[tuple[str, str | None]] = []
    for router in node.routers:
        choices += [(target, str(value)) for value, target in (router.targets or {}).items()]
    choices += node.destinations.items()
    joins = [(join.sources, join.target) for join in node.joins]
    return Exits(node.edges, joins, choices, node.defer)


def _open(graph: Graph, name: str, inner: Graph) -> None:
    """Put the nodes of `inner` in place of the node `name`, if it has one first and one last."""
    if len(inner.nodes) < 2 or not (inner.first_node() and inner.last_node()):
        return
    inner.trim_first_node()
    inner.trim_last_node()
    first, last = inner.first_node(), inner.last_node()
    if first is None or last is None:
        return
    prefix = f"{name}:"
    del graph.nodes[name]
    graph.edges[:] = [
        edge.copy(
            source=prefix + last.id if edge.source == name else None,
            target=prefix + first.id if edge.target == name else None,
        )
        for edge in graph.edges
    ]
    graph.nodes.update({prefix + id: node.copy(id=prefix + id) for id, node in inner.nodes.items()})
    graph.edges += [
        edge.copy(source=prefix + edge.source, target=prefix + edge.target) for edge in inner.edges
    ]
