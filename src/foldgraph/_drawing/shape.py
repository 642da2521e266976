"""From a compiled graph to the nodes and edges that stand for it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from foldgraph._drawing.graph import Graph
from foldgraph._drawing.parts import Edge, Node
from foldgraph._engine import plan as planned
from foldgraph.constants import END, START

if TYPE_CHECKING:
    from foldgraph.pregel._core import Core


def shape_of(compiled: Core, xray: int | bool, within: tuple[planned.Plan, ...] = ()) -> Graph:
    """The graph of `compiled`, which is a subgraph of those `within`."""
    if not isinstance(xray, int) or xray < 0:
        raise ValueError(f"xray must be True, False or a number of levels, not {xray!r}")
    plan = compiled._plan
    graph = Graph(edges=_edges(plan))
    graph.nodes[START] = Node(START, START, None, None)
    for node in plan.nodes.values():
        for each in filter(None, (node.handler, node)):
            graph.nodes[each.name] = Node(
                each.name, each.name, each.bound, _metadata(compiled, each)
            )
    if any(edge.target == END for edge in graph.edges):
        graph.nodes[END] = Node(END, END, None, None)
    within = (*within, plan)
    for node in plan.nodes.values() if xray else ():
        inner = next(iter(node.callee.graphs() if node.callee else ()), None)
        if inner is not None and inner._plan not in within:
            _open(graph, node.name, shape_of(inner, xray is True or xray - 1, within))
    return graph


def _metadata(compiled: Core, node: planned.Node) -> dict[str, Any] | None:
    metadata = dict(node.metadata or {})
    if node.defer:
        metadata["defer"] = True
    pauses = {"before": compiled.interrupt_before_nodes, "after": compiled.interrupt_after_nodes}
    if when := [word for word, names in pauses.items() if names == "*" or node.name in names]:
        metadata["__interrupt"] = ",".join(when)
    return metadata or None


def _edges(plan: planned.Plan) -> list[Edge]:
    """The edges that a run can follow, one for each pair of nodes."""
    if plan.start.name != START:  # an @entrypoint
        return [Edge(START, plan.start.name), Edge(plan.start.name, END, None, True)]
    reached, last_step = _walk(plan)
    found = [edge for node in reached.values() for edge in _leaving(node, reached)]
    edges: dict[tuple[str, str], Edge] = {}
    for edge in sorted(found, key=lambda edge: (*edge[:2], edge.conditional, edge.data or "")):
        edges.setdefault((edge.source, edge.target), edge)
    dead_ends = sorted(reached.keys() - {source for source, _ in edges})
    closing = [Edge(name, END, None, name == START) for name in dead_ends]
    if not closing and len(last_step) == 1 and all(target != END for _, target in edges):
        closing = [Edge(last_step[0], END, None, True)]
    return [*edges.values(), *closing]


def _walk(plan: planned.Plan) -> tuple[dict[str, planned.Node], list[str]]:
    """The nodes reached by taking every choice once, and those at which that walk stops."""
    reached: dict[str, planned.Node] = {}
    step = newest = [START]
    for _ in range(2 * len(plan.nodes) + 2):
        fresh = {name: plan.nodes.get(name, plan.start) for name in step if name not in reached}
        reached.update(fresh)
        newest = list(fresh) or newest
        following = {
            edge.target
            for name in step
            for edge in _leaving(reached[name], reached)
            if edge.target != END and (name in fresh or not edge.conditional)
        }
        if not following:
            return reached, step
        step = sorted(following)
    return reached, newest  # a cycle of plain edges


def _leaving(node: planned.Node, reached: dict[str, planned.Node]) -> Iterator[Edge]:
    for target in node.edges:
        yield Edge(node.name, target)
    for join in node.joins:
        if all(source in reached for source in join.sources):
            yield Edge(node.name, join.target)
    choices: list[tuple[str, str | None]] = [*node.destinations.items()]
    for router in node.routers:
        choices += [(target, str(value)) for value, target in (router.targets or {}).items()]
    for target, label in choices:
        yield Edge(node.name, target, None if label == target else label, True)


def _open(graph: Graph, name: str, inner: Graph) -> None:
    """Put the nodes of `inner` in place of the node `name`."""
    if END not in inner.nodes:
        inner.nodes[END] = Node(END, END, None, None)
    entry, leave = START, END
    if len(inner.nodes) > 2:
        entry, leave = _inner_entry(inner), _inner_exit(inner)
    prefix = f"{name}:"
    del graph.nodes[name]
    graph.edges[:] = [
        edge.copy(
            source=prefix + leave if edge.source == name else None,
            target=prefix + entry if edge.target == name else None,
        )
        for edge in graph.edges
    ]
    graph.nodes.update({prefix + id: node.copy(id=prefix + id) for id, node in inner.nodes.items()})
    graph.edges += [
        edge.copy(source=prefix + edge.source, target=prefix + edge.target) for edge in inner.edges
    ]


def _inner_entry(inner: Graph) -> str:
    inner.trim_first_node()
    first = inner.first_node()
    return first.id if first and START not in inner.nodes else START


def _inner_exit(inner: Graph) -> str:
    inner.trim_last_node()
    last = inner.last_node()
    return last.id if last and END not in inner.nodes else END
