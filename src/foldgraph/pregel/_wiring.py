"""From channels and `NodeBuilder`s to a plan. `_engine/signals.py` schedules it."""

from __future__ import annotations

import copy
import functools
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Required

from typing_extensions import TypedDict

from foldgraph._engine import configs
from foldgraph._engine.callee import Callee, Function
from foldgraph._engine.drivers import finish
from foldgraph._engine.plan import Compiled, Node, Plan
from foldgraph._engine.run import Attempt
from foldgraph._engine.tasks.execute import call_callee
from foldgraph._state.fold import Write
from foldgraph._state.layout import Layout
from foldgraph._state.schema import Field
from foldgraph._state.view import BareView, View
from foldgraph._wording import caller_place, did_you_mean, function_place, listed
from foldgraph.channels import BaseChannel, LastValue
from foldgraph.channels.base import MISSING
from foldgraph.constants import END, START
from foldgraph.managed.base import ManagedValueSpec, is_managed_value
from foldgraph.pregel._callees import as_callee
from foldgraph.pregel._launch import Config, Keys
from foldgraph.pregel._node_builder import NodeBuilder
from foldgraph.types import All, CachePolicy, Checkpointer, RetryPolicy, StreamMode

if TYPE_CHECKING:
    from foldgraph.cache.base import BaseCache
    from foldgraph.store.base import BaseStore


class Parts(TypedDict, total=False):
    """The arguments of `Pregel`. Those not listed here become its attributes of the same name.

    Attributes:
        channels: The channel of each key, or the class that manages it.
        input_channels: One key, which takes the whole input; or the keys that a dict may have.
        retry_policy: For the nodes that have none of their own, as is `cache_policy`.
        auto_validate: Has no effect: a graph that names an unknown channel is always refused.
    """

    nodes: Required[Mapping[str, NodeBuilder]]
    channels: Required[Mapping[str, BaseChannel | ManagedValueSpec] | None]
    input_channels: Required[Keys]
    output_channels: Required[Keys]
    retry_policy: RetryPolicy | Sequence[RetryPolicy]
    cache_policy: CachePolicy | None
    context_schema: type[Any] | None
    auto_validate: bool
    name: str
    stream_channels: Keys | None
    stream_mode: StreamMode
    interrupt_before_nodes: All | Sequence[str]
    interrupt_after_nodes: All | Sequence[str]
    step_timeout: float | None
    debug: bool | None
    checkpointer: Checkpointer
    store: BaseStore | None
    cache: BaseCache[Any] | None
    config: Config | None
    stream_transformers: Sequence[Any] | None


_CHANNELS = type("channels={...}", (), {})
"""What messages name as the schema that declares a key."""

_OF_THE_PLAN = (
    *("nodes", "channels", "input_channels", "retry_policy", "cache_policy", "context_schema"),
    "auto_validate",
)


def attributes(parts: Parts) -> dict[str, Any]:
    """Those of `parts` that are to be assigned to the graph."""
    given = {k: value for k, value in parts.items() if k not in _OF_THE_PLAN and value is not None}
    return {"stream_mode": "values"} | given


def wired_plan(parts: Parts) -> Plan:
    """The plan of a graph without edges."""
    _check_arguments(parts)
    builders = parts["nodes"]
    fields = {key: _field(key, channel) for key, channel in (parts["channels"] or {}).items()}
    layout = Layout(fields, {name: tuple(each.triggers) for name, each in builders.items()})
    inputs = _known(parts["input_channels"], layout.fields, "input_channels has")
    outputs = _known(parts["output_channels"], layout.fields, "output_channels has")

    def view(keys: Iterable[str], title: str = _CHANNELS.__name__) -> View:
        chosen = {key: fields[key] for key in keys}
        make: Any = TypedDict
        schema = make(title, {key: each.annotation for key, each in chosen.items()}, total=False)
        return View(schema, chosen, layout)

    name = parts.get("name", "LangGraph")
    start = Node(START, None, view(inputs, f"{name}Input"), caller_place())
    start.destinations = _subscribers(layout, inputs)
    if not start.destinations:
        raise ValueError(
            f"No node subscribes to input_channels ({listed(inputs)}), so none would ever run. "
            "Use subscribe_to or subscribe_only."
        )
    nodes = {}
    for order, (node, builder) in enumerate(builders.items(), 1):
        _known(builder.triggers, layout.fields, f"Node {node!r} subscribes to")
        reads = _known(builder.channels, fields, f"Node {node!r} reads")
        is_bare = isinstance(builder.channels, str)
        own = BareView(fields[reads[0]], layout) if is_bare else view(reads)
        nodes[node] = _node(node, builder, own, order, layout, parts)
    everything = view(fields)
    output = view(outputs, f"{name}Output")
    plan = Plan(name, layout, start, nodes, {}, start.view, output, everything, everything)
    plan.context_schema = parts.get("context_schema")
    plan.strict = configs.is_switched_on("FOLDGRAPH_STRICT")
    plan.records = configs.is_switched_on("FOLDGRAPH_RECORD")
    plan.bare_input = inputs[0] if isinstance(parts["input_channels"], str) else None
    return plan


def _check_arguments(parts: Parts) -> None:
    for name in parts.keys() - Parts.__annotations__.keys():
        raise TypeError(
            f"Pregel has no argument {name!r}{did_you_mean(name, Parts.__annotations__)}"
        )
    if missing := {"nodes", "channels", "input_channels", "output_channels"} - parts.keys():
        raise TypeError(f"Pregel needs the keyword arguments {listed(sorted(missing))}")
    for name, node in parts["nodes"].items():
        if not isinstance(node, NodeBuilder):
            raise TypeError(f"Node {name!r} must be a NodeBuilder, not {node!r:.80}")
        if name in (START, END) or set(name) & {":", "|"}:
            raise ValueError(f"A node cannot be named {name!r}: START, END, : and | are reserved.")


def _field(key: str, channel: Any) -> Field:
    if is_managed_value(channel):
        return Field(key, _CHANNELS, Any, LastValue(Any, key), managed=channel)
    if not isinstance(channel, BaseChannel):
        raise TypeError(f"Channel {key!r} must be one such as LastValue(int), not {channel!r:.80}")
    own = copy.copy(channel)
    own.key = key
    return Field(key, _CHANNELS, channel.ValueType, own)


def _known(keys: Keys, known: Collection[str], subject: str) -> list[str]:
    names = [keys] if isinstance(keys, str) else list(keys)
    for key in names:
        if key not in known:
            raise ValueError(
                f"{subject} the unknown channel {key!r}{did_you_mean(key, known)} "
                "Declare it in channels={...}."
            )
    return names


def _subscribers(layout: Layout, keys: Collection[str]) -> dict[str, None]:
    return {name: None for name, own in layout.triggers.items() if set(own).intersection(keys)}


def _node(
    name: str, builder: NodeBuilder, view: View, order: int, layout: Layout, defaults: Parts
) -> Node:
    keys = [entry.channel for entry in builder._writes]
    _known(keys, layout.fields, f"Node {name!r} writes to")
    callee = _Pipeline(name, builder.build())
    retry = builder._retry or defaults.get("retry_policy", ())
    cache = builder._cache or defaults.get("cache_policy")
    return Node(
        name,
        callee,
        view,
        function_place(callee.target) or caller_place(),
        order,
        destinations=_subscribers(layout, keys),
        metadata=dict(builder._metadata) or None,
        retry=[retry] if isinstance(retry, RetryPolicy) else list(retry),
        timeout=builder._timeout,
        cache=cache,
        blocking=callee.is_sync and not builder._timeout,
        guarded=bool(retry or cache),
    )


class _Pipeline(Callee):
    """What a `NodeBuilder` does: its steps in turn, with the last result going to its channels."""

    def __init__(self, name: str, builder: NodeBuilder) -> None:
        super().__init__(next(iter(builder._steps), None), name)
        self._builder = builder
        self._steps = [_step(each, name) for each in builder._steps]
        self.as_writes = self._writes
        self.call = lambda given, attempt: finish(self._run(False, given, attempt))
        if not all(step.is_sync for step in self._steps):
            self.acall = functools.partial(self._run, True)

    def graphs(self) -> Sequence[Any]:
        given = [each for each in self._builder._steps if isinstance(each, Compiled)]
        return [*given, *(graph for step in self._steps for graph in step.graphs())]

    async def _run(self, on_loop: bool, value: Any, attempt: Attempt) -> Any:
        if self._builder._tags:
            attempt.use_config(configs.merge(attempt.config, {"tags": self._builder._tags}))
        for step in self._steps:
            value = await call_callee(attempt, step, on_loop, value)
        return value

    def _writes(self, result: Any) -> list[Write]:
        writes = []
        for key, value, skip_none, mapper in self._builder._writes:
            value = result if value is MISSING else value
            value = mapper(value) if mapper else value
            if not (skip_none and value is None):
                writes.append((key, value))
        return writes


def _step(action: Any, node: str) -> Callee:
    # As a node of a StateGraph, a graph would hand back only the keys that its parent has.
    if isinstance(action, Compiled):
        graph: Any = action
        return Function(graph.invoke, graph.ainvoke, name=action.name)
    return as_callee(action, f"What node {node!r} does")
