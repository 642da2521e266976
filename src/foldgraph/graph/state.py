"""`StateGraph`, the builder, and what it compiles to."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import timedelta
from typing import (
    TYPE_CHECKING,
    Any,
    Generic,
    Literal,
    Self,
    TypeAlias,
    TypedDict,
    Unpack,
    overload,
)

from foldgraph._engine.configs import is_switched_on
from foldgraph._state.layout import merge_fields
from foldgraph._state.schema import ROOT, Field, read_fields
from foldgraph._wording import caller_place, function_place
from foldgraph.channels import BaseChannel
from foldgraph.constants import END, START
from foldgraph.graph._compile import build_plan, check_graph, checked_migrations
from foldgraph.graph._signatures import Function, Invokable, View
from foldgraph.graph._specs import (
    NodeSpec,
    Policies,
    RouterSpec,
    node_view,
    retry_policies,
    returned_literals,
    router_view,
)
from foldgraph.managed.base import ManagedValueMapping, ManagedValueSpec
from foldgraph.pregel import Pregel
from foldgraph.pregel._callees import Subgraph, as_callee
from foldgraph.pregel._launch import breakpoints
from foldgraph.types import (
    All,
    CachePolicy,
    Checkpointer,
    Command,
    Limits,
    RetryPolicy,
    Send,
    TimeoutPolicy,
    TracePolicy,
)
from foldgraph.typing import ContextT, InputT, OutputT, StateT

if TYPE_CHECKING:
    from foldgraph.cache.base import BaseCache
    from foldgraph.check import Report
    from foldgraph.store.base import BaseStore

__all__ = ["END", "START", "Command", "CompiledStateGraph", "Send", "StateGraph"]


_Action: TypeAlias = Callable[..., Any] | Invokable
_Timeout: TypeAlias = float | timedelta | TimeoutPolicy | None
_PathMap: TypeAlias = Mapping[Any, str] | Sequence[str] | None


class _NodeOptions(TypedDict, total=False):
    defer: bool
    metadata: Mapping[str, Any] | None
    retry_policy: RetryPolicy | Sequence[RetryPolicy] | None
    cache_policy: CachePolicy | None
    error_handler: _Action | None
    destinations: Mapping[str, str] | Sequence[str] | None
    timeout: _Timeout
    trace_policy: TracePolicy | None
    merge: Literal["state", "changes"]
    input_schema: type[Any] | None
    input: type[Any] | None
    retry: RetryPolicy | Sequence[RetryPolicy] | None


class StateGraph(Generic[StateT, ContextT, InputT, OutputT]):
    """Builds a graph of nodes that read one shared state and return the keys that they change.

    Args:
        state_schema: A TypedDict, dataclass, Pydantic model, `Annotation.Root({...})` or `dict`.
        context_schema: The type of the `context=` that each run may be given.
        input_schema: The keys that a caller may pass; by default those of the state.
        output_schema: The keys that a caller gets back; by default those of the state.
        config_schema: The older name of `context_schema`.
        input: The older name of `input_schema`.
        output: The older name of `output_schema`.
    """

    def __init__(
        self,
        state_schema: type[StateT],
        context_schema: type[ContextT] | None = None,
        *,
        input_schema: type[InputT] | None = None,
        output_schema: type[OutputT] | None = None,
        config_schema: type[ContextT] | None = None,
        input: type[InputT] | None = None,
        output: type[OutputT] | None = None,
    ) -> None:
        self.state_schema = state_schema
        self.context_schema = context_schema or config_schema
        self.input_schema: Any = input_schema or input or state_schema
        self.output_schema: Any = output_schema or output or state_schema
        self.nodes: dict[str, NodeSpec] = {}
        self.edges: set[tuple[str, str]] = set()
        self.waiting_edges: set[tuple[tuple[str, ...], str]] = set()
        self.branches: defaultdict[str, dict[str, RouterSpec]] = defaultdict(dict)
        self.schemas: dict[Any, dict[str, BaseChannel | ManagedValueSpec]] = {}
        self._declared: dict[Any, dict[str, Field]] = {}
        self._fields: dict[str, Field] = {}
        self._defaults = Policies()
        for schema in (self.state_schema, self.input_schema, self.output_schema):
            self._add_schema(schema)

    @property
    def channels(self) -> dict[str, BaseChannel]:
        """The channel of each key that any schema declares."""
        return {key: field.channel for key, field in self._fields.items() if not field.managed}

    @property
    def managed(self) -> ManagedValueMapping:
        """What fills in each managed key that any schema declares."""
        return {key: field.managed for key, field in self._fields.items() if field.managed}

    @overload
    def add_node(
        self,
        node: str | Function[StateT, ContextT] | Invokable,
        action: Function[StateT, ContextT] | Invokable | None = None,
        **options: Unpack[_NodeOptions],
    ) -> Self: ...

    @overload
    def add_node(
        self,
        node: str | Function[View, ContextT],
        action: Function[View, ContextT] | None = None,
        **options: Unpack[_NodeOptions],
    ) -> Self: ...

    def add_node(
        self,
        node: str | _Action,
        action: _Action | None = None,
        *,
        defer: bool = False,
        metadata: Mapping[str, Any] | None = None,
        input_schema: type[Any] | None = None,
        retry_policy: RetryPolicy | Sequence[RetryPolicy] | None = None,
        cache_policy: CachePolicy | None = None,
        error_handler: _Action | None = None,
        destinations: Mapping[str, str] | Sequence[str] | None = None,
        timeout: _Timeout = None,
        trace_policy: TracePolicy | None = None,
        merge: Literal["state", "changes"] = "state",
        input: type[Any] | None = None,
        retry: RetryPolicy | Sequence[RetryPolicy] | None = None,
    ) -> Self:
        """Add a function, compiled graph or Runnable, under a name or its own.

        Args:
            defer: Run it only when no other node is due.
            metadata: Added to its config's metadata.
            input_schema: Its view, in place of its first parameter's annotation.
            retry_policy: When to run it again after an error. The first policy that fits applies.
            cache_policy: Reuse its result for the same input, if the graph has a cache.
            error_handler: A node that stands in when it has failed for good.
            destinations: Where its `Command`s may go, for drawings and checks.
            timeout: Seconds for each attempt, or a `TimeoutPolicy`. Async nodes only.
            trace_policy: What callbacks are told of its input and output.
            merge: What a subgraph passes up: its whole "state", or only its "changes".
            input: The older name of `input_schema`.
            retry: The older name of `retry_policy`.
        """
        if isinstance(node, str) == (action is None):
            raise TypeError("Use add_node(function) or add_node('name', function)")
        callee = as_callee(node if action is None else action, "A node")
        name = str.__str__(node) if isinstance(node, str) else callee.name or "Runnable"
        self._check_new_name(name)
        if merge != "state" and not (merge == "changes" and isinstance(callee, Subgraph)):
            raise ValueError(
                f"Node {name!r} has merge={merge!r}: use 'state', or 'changes' for a subgraph. "
                "A function returns just the keys that it changes."
            )
        ends = destinations or returned_literals(callee, within_command=True)
        view = input_schema or input or node_view(callee, self.state_schema)
        self.nodes[name] = NodeSpec(
            callee,
            self._add_view(view) or self.state_schema,
            function_place(callee.target) or caller_place(),
            _policies(
                retry if retry_policy is None else retry_policy,
                cache_policy,
                error_handler,
                timeout,
            ),
            dict(ends) if isinstance(ends, Mapping) else dict.fromkeys(ends),
            defer,
            metadata,
            trace_policy,
            merge == "changes",
        )
        return self

    def set_node_defaults(
        self,
        *,
        retry_policy: RetryPolicy | Sequence[RetryPolicy] | None = None,
        cache_policy: CachePolicy | None = None,
        error_handler: _Action | None = None,
        timeout: _Timeout = None,
    ) -> Self:
        """Give these settings to every node that lacks its own, whenever it is added."""
        given = _policies(retry_policy, cache_policy, error_handler, timeout)
        self._defaults = given.over(self._defaults)
        return self

    def add_edge(self, start_key: str | Sequence[str], end_key: str) -> Self:
        """Run `end_key` after `start_key`; after a list of nodes, once all of them have run."""
        sources = (start_key,) if isinstance(start_key, str) else start_key
        for name in (*sources, end_key) if isinstance(sources, list | tuple) else (start_key,):
            if not isinstance(name, str):
                raise TypeError(f"add_edge takes the names of nodes, not {name!r:.80}")
        if not sources:
            raise ValueError(f"The edge into {end_key!r} has an empty list of nodes to wait for")
        if END in sources:
            raise ValueError(f"The edge to {end_key!r} begins at END, but nothing runs after END")
        if end_key == START:
            raise ValueError("No edge may lead to START. To loop, go back to the first node.")
        if isinstance(start_key, str):
            self.edges.add((start_key, end_key))
        else:
            self.waiting_edges.add((tuple(start_key), end_key))
        return self

    def add_conditional_edges(self, source: str, path: _Action, path_map: _PathMap = None) -> Self:
        """After `source`, call `path` with the state, and run what it returns.

        That is a node's name, a `Send`, a list of them, or END. `path_map` translates other values
        into names, or just lists the names; so does a `Literal` return annotation.
        """
        callee = as_callee(path, "A router")
        name = callee.name or "condition"
        if name in self.branches[source]:
            if self.branches[source][name].callee.target is callee.target:
                raise ValueError(f"The router {name!r} was added to {source!r} twice. Remove one.")
            name = f"{name}#{len(self.branches[source])}"
        ends = path_map or returned_literals(callee, within_command=False)
        self.branches[source][name] = RouterSpec(
            callee,
            (dict(ends) if isinstance(ends, Mapping) else {end: end for end in ends}) or None,
            self._add_view(router_view(callee)),
            function_place(callee.target) or caller_place(),
        )
        return self

    def add_sequence(self, nodes: Sequence[_Action | tuple[str, _Action]]) -> Self:
        """Add nodes, each a function or a `(name, function)` pair, with an edge to the next."""
        if not nodes:
            raise ValueError("add_sequence was given an empty list. Give it the nodes in order.")
        previous = None
        for node in nodes:
            self.add_node(*node) if isinstance(node, tuple) else self.add_node(node)
            name = next(reversed(self.nodes))
            if previous is not None:
                self.add_edge(previous, name)
            previous = name
        return self

    def set_entry_point(self, key: str) -> Self:
        """The same as `add_edge(START, key)`."""
        return self.add_edge(START, key)

    def set_conditional_entry_point(self, path: _Action, path_map: _PathMap = None) -> Self:
        """The same as `add_conditional_edges(START, path, path_map)`."""
        return self.add_conditional_edges(START, path, path_map)

    def set_finish_point(self, key: str) -> Self:
        """The same as `add_edge(key, END)`."""
        return self.add_edge(key, END)

    def validate(self, interrupt: Sequence[str] | None = None) -> Self:
        """Raise `ValueError` if an edge or breakpoint names no node, or nothing follows START."""
        check_graph(self, interrupt or ())
        return self

    def check(self, *, ignore: Collection[str] = ()) -> Report:
        """Look for mistakes in the graph and its nodes' source, without running a node."""
        return self.compile().check(ignore=ignore)

    def compile(
        self,
        checkpointer: Checkpointer = None,
        *,
        cache: BaseCache[Any] | None = None,
        store: BaseStore | None = None,
        interrupt_before: All | Sequence[str] | None = None,
        interrupt_after: All | Sequence[str] | None = None,
        debug: bool = False,
        name: str | None = None,
        limits: Limits | None = None,
        strict: bool | None = None,
        ignore: Collection[str] = (),
        renamed: Mapping[str, str] | None = None,
        version: int = 1,
        migrations: Mapping[int, Callable[[Any], Any]] | None = None,
        record: bool | None = None,
        exact_history: bool = False,
        transformers: Sequence[Any] | None = None,
    ) -> CompiledStateGraph[StateT, ContextT, InputT, OutputT]:
        """Check the graph and make it ready to run.

        Args:
            checkpointer: A saver, to keep threads. For a subgraph, `None` uses its parent's for
                one call at a time, `True` remembers between calls, and `False` stores nothing.
            cache: Where nodes with a `cache_policy` keep their results.
            store: Long-term memory for the nodes.
            interrupt_before: Nodes to pause before, or "*".
            interrupt_after: Nodes to pause after, or "*".
            debug: Print each update and state.
            name: Its name as a node, in traces and in drawings.
            limits: Bounds on each run's time, visits and state size.
            strict: Raise each `StateWarning`, and look for the costlier mistakes too.
                By default, whether `FOLDGRAPH_STRICT=1` is set.
            ignore: The names of warnings to silence, such as "unknown-key".
            renamed: `{"old": "new"}` for keys and nodes that stored threads know by old names.
            version: The version of the state's shape. Each checkpoint is stored with it.
            migrations: By an earlier version, a function that takes a stored state of that
                version as a dict, and returns the next version's.
            record: Store each node's calls of models, tools and tasks, for a replay to answer
                them offline, and its duration and tokens. By default, whether
                `FOLDGRAPH_RECORD=1` is set.
            exact_history: Compare the whole state at every stored step, so that even an edit
                inside an old item is in the checkpoint of the very step that made it.
            transformers: Stream transformers, which only the unsupported v3 streams would use.
        """
        self.validate()
        plan = build_plan(self, name or "LangGraph", limits, strict, ignore, renamed or {})
        plan.exact_history = exact_history
        plan.records = is_switched_on("FOLDGRAPH_RECORD") if record is None else record
        plan.version, plan.migrations = version, checked_migrations(version, migrations or {})
        compiled: CompiledStateGraph[StateT, ContextT, InputT, OutputT] = CompiledStateGraph(plan)
        if checkpointer is not None and not isinstance(checkpointer, bool):
            from foldgraph.checkpoint._saver import archive_of

            archive_of(checkpointer)
        for names in (interrupt_before, interrupt_after):
            breakpoints(plan, names or ())
        compiled.builder = self
        compiled.checkpointer, compiled.cache, compiled.store = checkpointer, cache, store
        compiled.interrupt_before_nodes = interrupt_before or []
        compiled.interrupt_after_nodes = interrupt_after or []
        compiled.debug, compiled.stream_transformers = debug, tuple(transformers or ())
        return compiled

    def _check_new_name(self, name: str) -> None:
        if name in self.nodes:
            raise ValueError(f"There is a node {name!r} already. Use add_node('other name', ...).")
        if name in (START, END):
            raise ValueError(f"{name!r} is the name of START or END. Choose another for the node.")
        for mark in set(name) & {":", "|"}:
            raise ValueError(
                f"The node's name {name!r} contains {mark!r}, which separates the parts of a "
                "namespace. Use '_' or '-' in its place."
            )

    def _add_view(self, schema: Any) -> Any:
        """Add a reader's schema. A state that has no keys has no narrower views."""
        if schema is None or ROOT in self._fields:
            return None
        if schema not in self._declared and ROOT in read_fields(schema):
            return None
        self._add_schema(schema)
        return schema

    def _add_schema(self, schema: Any) -> None:
        if isinstance(schema, dict | list) or schema not in self._declared:
            fields = read_fields(
                schema, may_be_empty=bool(self._fields) and ROOT not in self._fields
            )
            if self._fields and (ROOT in fields) != (ROOT in self._fields):
                raise ValueError(
                    f"{schema!r} and {self.state_schema!r} cannot be schemas of one graph: "
                    "only one of them declares keys. Make both TypedDicts."
                )
            merge_fields(self._fields, fields)
            self._declared[schema] = fields
            self.schemas[schema] = {
                key: each.managed or each.channel for key, each in fields.items()
            }


def _policies(retry: Any, cache: CachePolicy | None, handler: Any, timeout: _Timeout) -> Policies:
    stand_in = None if handler is None else as_callee(handler, "An error handler")
    return Policies(retry_policies(retry), cache, stand_in, TimeoutPolicy.coerce(timeout))


class CompiledStateGraph(Pregel[StateT, ContextT, InputT, OutputT]):
    """A `StateGraph` that is ready to run."""

    builder: StateGraph[StateT, ContextT, InputT, OutputT]

    def with_version(
        self,
        version: int,
        migrations: Mapping[int, Callable[[Any], Any]] | None = None,
        *,
        renamed: Mapping[str, str] | None = None,
    ) -> Self:
        """This graph, as if `compile` had been given these arguments too.

        It is for a graph that a library compiles, as `create_agent` does.
        """
        plan = self._plan
        recompiled = self.builder.compile(
            name=plan.name,
            limits=plan.limits,
            strict=plan.strict,
            ignore=plan.ignored,
            renamed={**plan.renamed, **(renamed or {})},
            version=version,
            migrations={**plan.migrations, **(migrations or {})},
            record=plan.records,
            exact_history=plan.exact_history,
        )
        return self.copy({"_plan": recompiled._plan})
