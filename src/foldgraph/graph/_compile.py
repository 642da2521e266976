"""From a builder to a plan."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from foldgraph._engine.callee import is_async
from foldgraph._engine.configs import is_switched_on
from foldgraph._engine.plan import Join, Node, Plan, Router
from foldgraph._findings import FINDINGS
from foldgraph._state.layout import Layout
from foldgraph._state.view import View
from foldgraph._wording import caller_place, did_you_mean, function_place
from foldgraph.constants import END, START
from foldgraph.graph._specs import NodeSpec, Policies
from foldgraph.types import Limits

if TYPE_CHECKING:
    from foldgraph.graph.state import StateGraph

    Builder = StateGraph[Any, Any, Any, Any]


def check_graph(graph: Builder, breakpoints: Sequence[str]) -> None:
    """Raise if a name in the graph is not a node, or if it has no entry."""
    for subject, name, reserved in _references(graph, breakpoints):
        if name not in graph.nodes and name != reserved:
            advice = did_you_mean(name, graph.nodes)
            if name in ("START", "END"):
                advice = f"; did you mean the constant {name}, from foldgraph.graph?"
            raise ValueError(f"{subject} {name!r}, which is no node of the graph{advice}")
    sources = [source for source, _ in graph.edges] + [
        s for s in graph.branches if graph.branches[s]
    ]
    if START not in sources and not any(START in each for each, _ in graph.waiting_edges):
        first = next(iter(graph.nodes), "first")
        raise ValueError(
            f"No edge leaves START, so nothing would run. Use add_edge(START, {first!r})."
        )


def _references(graph: Builder, breakpoints: Sequence[str]) -> Iterator[tuple[str, Any, Any]]:
    joined = [(source, end) for sources, end in graph.waiting_edges for source in sources]
    for source, end in (*graph.edges, *joined):
        yield "An edge begins at", source, START
        yield "An edge leads to", end, END
    for source, routers in graph.branches.items():
        for router in routers.values():
            yield "A router was added after", source, START
            for end in (router.ends or {}).values():
                yield f"The router of {source!r} ({router.place}) leads to", end, END
    for name, spec in graph.nodes.items():
        for end in spec.ends:
            yield f"The Commands of {name!r} ({spec.place}) lead to", end, END
    for name in breakpoints:
        yield "A breakpoint is set at", name, None


def build_plan(
    graph: Builder,
    name: str,
    limits: Limits | None,
    strict: bool | None,
    ignore: Collection[str],
    renamed: Mapping[str, str],
) -> Plan:
    """The plan of a graph that has passed `check_graph`."""
    layout = Layout(graph._fields)
    views = {schema: View(schema, fields, layout) for schema, fields in graph._declared.items()}
    for field in graph._declared[graph.input_schema].values():
        layout.accept_aliases(field)
    start = Node(START, None, views[graph.input_schema], caller_place())
    nodes = {
        node: make_node(node, spec, views[spec.input_schema], graph._defaults, order)
        for order, (node, spec) in enumerate(graph.nodes.items(), 1)
    }
    plan = Plan(
        name=name,
        layout=layout,
        start=start,
        nodes=nodes,
        joins={},
        input=views[graph.input_schema],
        output=views[graph.output_schema],
        state=views[graph.state_schema],
        everything=View(dict, graph._fields, layout),
        context_schema=graph.context_schema,
        limits=limits,
        strict=is_switched_on("FOLDGRAPH_STRICT") if strict is None else strict,
        ignored=frozenset([ignore] if isinstance(ignore, str) else ignore),
        renamed=dict(renamed),
    )
    _connect(graph, plan, views)
    _check_settings(plan)
    return plan


def make_node(name: str, spec: NodeSpec, view: View, defaults: Policies, order: int = 0) -> Node:
    """A node without its edges."""
    policies = spec.policies.over(defaults)
    if policies.timeout and spec.callee.acall is None:
        raise ValueError(
            f"Node {name!r} ({spec.place}) has a timeout, but is sync, and sync code cannot be "
            "cancelled. Make it `async def`, or give the timeout only to the async nodes."
        )
    node = Node(
        name,
        spec.callee,
        view,
        spec.place,
        order,
        destinations=spec.ends,
        defer=spec.defer,
        metadata=spec.metadata,
        retry=policies.retry or (),
        timeout=policies.timeout,
        cache=policies.cache,
        trace=spec.trace,
        blocking=spec.callee.is_sync and not policies.timeout,
        guarded=bool(policies.retry or policies.cache or policies.handler),
        passes_changes=spec.passes_changes,
    )
    if handler := policies.handler:
        node.handler = Node(
            f"__error_handler__{name}" if spec.policies.handler else "__default_error_handler__",
            handler,
            view,
            function_place(handler.target) or spec.place,
            retry=defaults.retry or (),
            timeout=defaults.timeout if handler.acall else None,
            blocking=handler.acall is None,
        )
    return node


def _connect(graph: Builder, plan: Plan, views: Mapping[Any, View]) -> None:
    sources = {START: plan.start, **plan.nodes}
    for source, end in sorted(graph.edges):
        if end != END:
            sources[source].edges.append(plan.nodes[end].name)
    for names, end in sorted(graph.waiting_edges):
        if end != END:
            join = Join(tuple(sources[name].name for name in names), plan.nodes[end].name)
            plan.joins[join.key] = join
            for name in set(names):
                sources[name].joins.append(join)
    for source, node in sources.items():
        for spec in graph.branches.get(source, {}).values():
            annotated = spec.input_schema is not None
            view = views[spec.input_schema] if annotated else node.view
            wider = None if annotated or view is plan.state else plan.state
            node.routers.append(Router(spec.callee, view, wider, annotated, spec.ends, spec.place))
        callees = [each for each in (node.callee, *(r.callee for r in node.routers)) if each]
        node.blocking = bool(callees) and not node.timeout and all(each.is_sync for each in callees)


def _check_settings(plan: Plan) -> None:
    if plan.limits is not None and not isinstance(plan.limits, Limits):
        raise TypeError(f"limits takes Limits(seconds=..., visits=...), not {plan.limits!r:.80}")
    for setting, names, known in (
        ("Limits(visits=)", plan.limits.visits if plan.limits else (), plan.nodes),
        ("renamed=", plan.renamed.values(), [*plan.nodes, *plan.layout.fields]),
        ("ignore=", plan.ignored, FINDINGS),
    ):
        for name in names:
            if name not in known:
                raise ValueError(
                    f"{setting} has the unknown name {name!r}{did_you_mean(name, known)}"
                )


def checked_migrations(version: Any, migrations: Any) -> dict[int, Callable[[Any], Any]]:
    """The `migrations` that were given to `compile`, if they fit its `version`."""
    if type(version) is not int or version < 1:
        raise ValueError(f"version must be a whole number from 1 up, not {version!r:.40}")
    if not isinstance(migrations, Mapping):
        raise TypeError(f"migrations takes a dict such as {{1: function}}, not {migrations!r:.80}")
    for start, function in migrations.items():
        if type(start) is not int or not 1 <= start < version:
            raise ValueError(
                f"migrations has the key {start!r}, but the graph is version {version}. A key is "
                "the earlier version that its function starts from: version=2, migrations={1: f}."
            )
        if not callable(function) or is_async(function):
            raise TypeError(
                f"migrations[{start}] must be a sync function from a stored state to the next "
                f"version's, not {function!r:.80}"
            )
    return dict(migrations)
