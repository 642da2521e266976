"""`Pregel`, the public face of a runnable graph. Sync and async methods share one coroutine."""

# Its methods take more than those of Runnable do, and of two overloads the first one counts.
# mypy: disable-error-code="override, overload-overlap"

from __future__ import annotations

import copy
import typing
from collections.abc import AsyncIterator, Collection, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import (
    TYPE_CHECKING,
    Any,
    Generic,
    Literal,
    NoReturn,
    Self,
    TypeAlias,
    TypedDict,
    Unpack,
    overload,
)

from foldgraph._engine import configs
from foldgraph._engine.callee import Callee, parameters
from foldgraph._engine.drivers import finish, iterate
from foldgraph._engine.plan import Compiled, Plan
from foldgraph._lazy import lazy
from foldgraph._state.schema import ROOT
from foldgraph.constants import START
from foldgraph.pregel import _running
from foldgraph.pregel._callees import Subgraph
from foldgraph.pregel._launch import Config, Keys, RunOptions, breakpoints, known_keys, resolve
from foldgraph.pregel._node import PregelNode
from foldgraph.pregel._replaced import note_own_methods
from foldgraph.pregel._runnable import LikeRunnable, as_real_runnable, runnable_class
from foldgraph.types import Command, GraphOutput, StateSnapshot, StateUpdate, StreamMode, StreamPart
from foldgraph.typing import ContextT, InputT, OutputT, StateT

if TYPE_CHECKING:
    from langchain_core.runnables.schema import StreamEvent
    from pydantic import BaseModel

    from foldgraph._drawing.graph import Graph
    from foldgraph.check import Report
    from foldgraph.pregel._wiring import Parts


_Modes: TypeAlias = StreamMode | Sequence[StreamMode] | None


class _Turn(TypedDict):
    """Input for a conversation. Its reducer also takes dicts and pairs, which its type does not."""

    messages: Sequence[Any]


class _BatchOptions(RunOptions[ContextT], Generic[ContextT], total=False):
    stream_mode: _Modes
    version: Literal["v1", "v2"]


class _SetAtCompile:
    """A setting that the nodes took at `compile`, so that assigning it would do nothing."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, graph: Any, owner: type | None = None) -> Any:
        return self._value

    def __set__(self, graph: Any, value: Any) -> None:
        raise AttributeError(
            f"{self._name} cannot be assigned to a compiled graph. "
            f"Call builder.set_node_defaults({self._name}=...) before compile()."
        )


class Pregel(Compiled, LikeRunnable, Generic[StateT, ContextT, InputT, OutputT]):  # type: ignore[misc]
    """A graph that is ready to run. `StateGraph.compile` and `@entrypoint` make one.

    One can also be made by hand, of channels and of `NodeBuilder`s that subscribe to them:
    `Pregel(nodes={...}, channels={...}, input_channels=..., output_channels=...)`.
    """

    retry_policy = _SetAtCompile(())
    cache_policy = _SetAtCompile(None)
    stream_transformers: Sequence[Any] = ()
    """What `compile` was given as `transformers`. Only v3 streams would call them."""

    @overload
    def __init__(self, /, **low_level: Unpack[Parts]) -> None: ...

    @overload
    def __init__(self, plan: Plan, /) -> None: ...

    def __init__(self, plan: Plan | None = None, /, **low_level: Any) -> None:
        if isinstance(plan, Plan) and not low_level:
            self._plan, self.name = plan, plan.name
            return
        if plan is not None:
            raise TypeError("Pregel takes keyword arguments: nodes=, channels= and so on.")
        from foldgraph.pregel._wiring import attributes, wired_plan

        self._plan = wired_plan(typing.cast("Parts", low_level))
        self.name = self._plan.name
        for name, value in attributes(typing.cast("Parts", low_level)).items():
            setattr(self, name, value)
        for names in (self.interrupt_before_nodes, self.interrupt_after_nodes):
            breakpoints(self._plan, names)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r} of {len(self._plan.nodes)} nodes>"

    def _as_callee(self) -> Callee:
        return Subgraph(self)

    # Running it

    @overload
    def invoke(
        self,
        input: InputT | _Turn | Command[Any] | None,
        config: Config | None = None,
        *,
        version: Literal["v2"],
        stream_mode: Literal["values"] | None = ...,
        **options: Unpack[RunOptions[ContextT]],
    ) -> GraphOutput[OutputT]: ...

    @overload
    def invoke(
        self,
        input: InputT | _Turn | Command[Any] | None,
        config: Config | None = None,
        *,
        version: Literal["v2"],
        stream_mode: _Modes,
        **options: Unpack[RunOptions[ContextT]],
    ) -> list[StreamPart[StateT, OutputT]]: ...

    @overload
    def invoke(
        self,
        input: InputT | _Turn | Command[Any] | None,
        config: Config | None = None,
        *,
        version: Literal["v1"] = ...,
        stream_mode: _Modes = ...,
        **options: Unpack[RunOptions[ContextT]],
    ) -> dict[str, Any] | Any: ...

    def invoke(
        self,
        input: InputT | _Turn | Command[Any] | None,
        config: Config | None = None,
        **options: Any,
    ) -> Any:
        """Run to the end or a pause, and give the output keys.

        `input` starts a run; `None` continues the thread, and `Command(resume=)` answers it.
        A paused run's result lists its interrupts under "__interrupt__".
        """
        return finish(_running.invoke(self, input, config, options, False))

    @overload
    async def ainvoke(
        self,
        input: InputT | _Turn | Command[Any] | None,
        config: Config | None = None,
        *,
        version: Literal["v2"],
        stream_mode: Literal["values"] | None = ...,
        **options: Unpack[RunOptions[ContextT]],
    ) -> GraphOutput[OutputT]: ...

    @overload
    async def ainvoke(
        self,
        input: InputT | _Turn | Command[Any] | None,
        config: Config | None = None,
        *,
        version: Literal["v2"],
        stream_mode: _Modes,
        **options: Unpack[RunOptions[ContextT]],
    ) -> list[StreamPart[StateT, OutputT]]: ...

    @overload
    async def ainvoke(
        self,
        input: InputT | _Turn | Command[Any] | None,
        config: Config | None = None,
        *,
        version: Literal["v1"] = ...,
        stream_mode: _Modes = ...,
        **options: Unpack[RunOptions[ContextT]],
    ) -> dict[str, Any] | Any: ...

    async def ainvoke(
        self,
        input: InputT | _Turn | Command[Any] | None,
        config: Config | None = None,
        **options: Any,
    ) -> Any:
        """`invoke` on the event loop. Sync nodes run on worker threads."""
        return await _running.invoke(self, input, config, options, True)

    @overload
    def stream(
        self,
        input: InputT | _Turn | Command[Any] | None,
        config: Config | None = None,
        *,
        version: Literal["v2"],
        stream_mode: _Modes = ...,
        **options: Unpack[RunOptions[ContextT]],
    ) -> Iterator[StreamPart[StateT, OutputT]]: ...

    @overload
    def stream(
        self,
        input: InputT | _Turn | Command[Any] | None,
        config: Config | None = None,
        *,
        version: Literal["v1"] = ...,
        stream_mode: _Modes = ...,
        **options: Unpack[RunOptions[ContextT]],
    ) -> Iterator[Any]: ...

    def stream(
        self,
        input: InputT | _Turn | Command[Any] | None,
        config: Config | None = None,
        **options: Any,
    ) -> Iterator[Any]:
        """Run, and give chunks as they come: by default each node's update.

        No step starts before the chunks of the last one have been taken.
        """
        return iterate(_running.stream(self, input, config, options, False))

    @overload
    def astream(
        self,
        input: InputT | _Turn | Command[Any] | None,
        config: Config | None = None,
        *,
        version: Literal["v2"],
        stream_mode: _Modes = ...,
        **options: Unpack[RunOptions[ContextT]],
    ) -> AsyncIterator[StreamPart[StateT, OutputT]]: ...

    @overload
    def astream(
        self,
        input: InputT | _Turn | Command[Any] | None,
        config: Config | None = None,
        *,
        version: Literal["v1"] = ...,
        stream_mode: _Modes = ...,
        **options: Unpack[RunOptions[ContextT]],
    ) -> AsyncIterator[Any]: ...

    def astream(
        self,
        input: InputT | _Turn | Command[Any] | None,
        config: Config | None = None,
        **options: Any,
    ) -> AsyncIterator[Any]:
        """`stream` on the event loop."""
        return _running.stream(self, input, config, options, True)

    def batch(
        self,
        inputs: Sequence[InputT | _Turn | Command[Any] | None],
        config: Config | Sequence[Config] | None = None,
        *,
        return_exceptions: bool = False,
        **options: Unpack[_BatchOptions[ContextT]],
    ) -> list[Any]:
        """`invoke` each input, side by side, and give the results in order."""
        results: list[Any] = finish(
            _running.batch(self, inputs, config, return_exceptions, options, False)
        )
        return results

    async def abatch(
        self,
        inputs: Sequence[InputT | _Turn | Command[Any] | None],
        config: Config | Sequence[Config] | None = None,
        *,
        return_exceptions: bool = False,
        **options: Unpack[_BatchOptions[ContextT]],
    ) -> list[Any]:
        """`batch` on the event loop."""
        return await _running.batch(self, inputs, config, return_exceptions, options, True)

    # Its threads. These need a checkpointer; a config's `checkpoint_ns` leads into a subgraph.

    def get_state(self, config: Config, *, subgraphs: bool = False) -> StateSnapshot:
        """The thread's newest state, or the one at `checkpoint_id`.

        With `subgraphs`, each task's `state` is its subgraph's snapshot instead of a config.
        """
        from foldgraph.pregel import _threads

        snapshot: StateSnapshot = finish(_threads.state(self, config, subgraphs, False))
        return snapshot

    async def aget_state(self, config: Config, *, subgraphs: bool = False) -> StateSnapshot:
        """`get_state` without blocking the event loop."""
        from foldgraph.pregel import _threads

        return await _threads.state(self, config, subgraphs, True)

    def get_state_history(
        self,
        config: Config,
        *,
        filter: Mapping[str, Any] | None = None,
        before: Config | None = None,
        limit: int | None = None,
    ) -> Iterator[StateSnapshot]:
        """The thread's checkpoints, newest first, read as they are taken.

        `filter` keeps those whose metadata has the given values; `before` those older than it.
        """
        from foldgraph.pregel import _threads

        return iterate(_threads.history(self, config, filter, before, limit, False))

    def aget_state_history(
        self,
        config: Config,
        *,
        filter: Mapping[str, Any] | None = None,
        before: Config | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[StateSnapshot]:
        """`get_state_history` without blocking the event loop."""
        from foldgraph.pregel import _threads

        return _threads.history(self, config, filter, before, limit, True)

    def update_state(
        self, config: Config, values: Any, as_node: str | None = None, task_id: str | None = None
    ) -> dict[str, Any]:
        """Write `values` as if `as_node` had returned them, and give the new checkpoint's config.

        Reducers apply, and that node's edges decide what is next. It defaults to the node that
        ran last. `update_state(config, None, as_node=END)` clears what is pending.
        """
        return self.bulk_update_state(config, [[StateUpdate(values, as_node, task_id)]])

    async def aupdate_state(
        self, config: Config, values: Any, as_node: str | None = None, task_id: str | None = None
    ) -> dict[str, Any]:
        """`update_state` without blocking the event loop."""
        return await self.abulk_update_state(config, [[StateUpdate(values, as_node, task_id)]])

    def bulk_update_state(
        self, config: Config, supersteps: Sequence[Sequence[StateUpdate]]
    ) -> dict[str, Any]:
        """Make several edits, a checkpoint for each inner list. All are stored, or none."""
        from foldgraph.pregel import _threads

        made: dict[str, Any] = finish(_threads.edit(self, config, supersteps, False))
        return made

    async def abulk_update_state(
        self, config: Config, supersteps: Sequence[Sequence[StateUpdate]]
    ) -> dict[str, Any]:
        """`bulk_update_state` without blocking the event loop."""
        from foldgraph.pregel import _threads

        return await _threads.edit(self, config, supersteps, True)

    # What it consists of

    @property
    def nodes(self) -> Mapping[str, PregelNode]:
        """START and the nodes, by name."""
        return MappingProxyType(self._nodes)

    @lazy
    def _nodes(self) -> dict[str, PregelNode]:
        start = () if self._plan.layout.triggers else (self._plan.start,)
        nodes = (*start, *self._plan.nodes.values())
        return {node.name: PregelNode(self, node) for node in nodes}

    @property
    def channels(self) -> Mapping[str, Any]:
        """The channel of each key, or the class that manages it."""
        layout = self._plan.layout
        return {**{key: field.channel for key, field in layout.fields.items()}, **layout.managed}

    @property
    def input_channels(self) -> Keys:
        """Where the input goes: to START, unless the graph was made of channels by hand."""
        plan = self._plan
        return plan.bare_input or list(plan.input.keys) if plan.layout.triggers else START

    @property
    def output_channels(self) -> Keys:
        """The keys that `invoke` gives. Assigning it sets the default of `output_keys=`."""
        return self._output_keys or _spelt(self._plan.output.keys)

    @output_channels.setter
    def output_channels(self, keys: Keys) -> None:
        self._output_keys = known_keys(self._plan, "output_channels", keys)

    @property
    def stream_channels(self) -> Keys:
        """The keys that streams and `get_state` show: all, unless this is assigned."""
        return self._stream_keys or _spelt(self._plan.everything.keys)

    @stream_channels.setter
    def stream_channels(self, keys: Keys) -> None:
        self._stream_keys = known_keys(self._plan, "stream_channels", keys)

    @property
    def stream_channels_list(self) -> Sequence[str]:
        """`stream_channels`, as a list even if it is one key."""
        return _listed(self.stream_channels)

    @property
    def context_schema(self) -> Any:
        """The type of a run's `context`."""
        return self._plan.context_schema

    def validate(self) -> Self:
        """This graph, which `compile` has validated already."""
        return self

    def copy(self, update: Mapping[str, Any] | None = None) -> Self:
        """This graph with some of its attributes replaced."""
        twin = copy.copy(self)
        vars(twin).pop("_nodes", None)  # they run with the original's store and config
        for name, value in (update or {}).items():
            if not hasattr(self, name):
                raise TypeError(f"A compiled graph has no attribute {name!r} to replace")
            setattr(twin, name, value)
        return twin

    def with_config(self, config: Config | None = None, **kwargs: Any) -> Self:
        """This graph with defaults for the config of each run."""
        return self.copy({"config": configs.merge(self.config, config, kwargs)})

    def get_subgraphs(
        self, *, namespace: str | None = None, recurse: bool = False
    ) -> Iterator[tuple[str, Any]]:
        """The graphs that nodes are or are seen to call, with their paths of node names."""
        for name, node in self._plan.nodes.items():
            for graph in node.callee.graphs()[:1] if node.callee else ():
                inner = graph.get_subgraphs(recurse=True) if recurse and graph is not self else ()
                found = [(name, graph), *((f"{name}|{path}", each) for path, each in inner)]
                yield from (pair for pair in found if namespace in (None, pair[0]))

    async def aget_subgraphs(
        self, *, namespace: str | None = None, recurse: bool = False
    ) -> AsyncIterator[tuple[str, Any]]:
        """`get_subgraphs` as an async iterator."""
        for pair in self.get_subgraphs(namespace=namespace, recurse=recurse):
            yield pair

    def check(self, *, ignore: Collection[str] = ()) -> Report:
        """Find state mistakes in the schemas, the edges and the source of nodes and routers.

        No node runs. Where the source does not tell, nothing is reported.

        Args:
            ignore: The names of findings to leave out, besides those given to `compile`.
        """
        from foldgraph._check import check

        return check(self, ignore)

    def get_graph(self, config: Config | None = None, *, xray: int | bool = False) -> Graph:
        """The nodes and edges, to list or to draw. No node or router is run.

        Args:
            config: Part of the Runnable interface; no config changes a graph's shape.
            xray: Whether to open subgraphs, or how many levels of them to open.
        """
        from foldgraph._drawing.shape import shape_of

        return shape_of(self, xray)

    async def aget_graph(self, config: Config | None = None, *, xray: int | bool = False) -> Graph:
        """`get_graph`, for async code."""
        return self.get_graph(config, xray=xray)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        """What a notebook shows for the graph: a picture, or else how to get one."""
        try:
            return {"text/plain": repr(self), "image/png": self.get_graph().draw_png()}
        except ModuleNotFoundError as missing:
            return {"text/plain": f"{self!r}\n{missing}"}

    # Its cache

    def clear_cache(self, nodes: Sequence[str] | None = None) -> None:
        """Forget the cached results of the given nodes, or of all."""
        cache, namespaces = self._cached(nodes)
        cache.clear(namespaces)

    async def aclear_cache(self, nodes: Sequence[str] | None = None) -> None:
        """`clear_cache` without blocking the event loop."""
        cache, namespaces = self._cached(nodes)
        await cache.aclear(namespaces)

    def _cached(self, nodes: Sequence[str] | None) -> tuple[Any, list[tuple[str, ...]]]:
        from foldgraph._engine.tasks.caching import cache_namespace

        if self.cache is None:
            raise ValueError("This graph has no cache. Use compile(cache=InMemoryCache()).")
        known = self._plan.nodes
        return self.cache, [cache_namespace(known[name]) for name in nodes or known]

    # LangChain's Runnable interface. The schemas need only Pydantic.

    def get_name(self, suffix: str | None = None, *, name: str | None = None) -> str:
        """The graph's name, with `suffix` added in the same style."""
        name = name or self.name or "LangGraph"
        if not suffix:
            return name
        return name + suffix.title() if name[0].isupper() else f"{name}_{suffix.lower()}"

    @property
    def InputType(self) -> Any:
        """The input schema, as it was declared."""
        if function := self._plan.start.bound:  # an entrypoint
            return typing.get_type_hints(function).get(parameters(function)[0].name, Any)
        if key := self._plan.bare_input:
            return self._plan.layout.fields[key].annotation
        return self._plan.input.schema

    @property
    def OutputType(self) -> Any:
        """The output schema, as it was declared."""
        if function := self._plan.start.bound:
            hint = typing.get_type_hints(function).get("return", Any)
            origin = typing.get_origin(hint)
            is_final = getattr(origin, "__qualname__", None) == "entrypoint.final"
            return typing.get_args(hint)[0] if is_final else hint
        if key := self._bare_output:
            return self._plan.layout.fields[key].annotation
        return self._plan.output.schema

    @property
    def _bare_output(self) -> str | None:
        return self._output_keys if isinstance(self._output_keys, str) else None

    @property
    def input_schema(self) -> type[BaseModel]:
        """`get_input_schema()`."""
        return self.get_input_schema()

    @property
    def output_schema(self) -> type[BaseModel]:
        """`get_output_schema()`."""
        return self.get_output_schema()

    @property
    def config_specs(self) -> list[Any]:
        """Always empty: a graph declares its settings as a `context_schema`."""
        return []

    def get_input_schema(self, config: Config | None = None) -> type[BaseModel]:
        """A Pydantic model of the input. No config changes it."""
        from foldgraph.pregel._schemas import as_model

        return as_model(self.InputType, self.get_name("Input"))

    def get_output_schema(self, config: Config | None = None) -> type[BaseModel]:
        """A Pydantic model of the output. No config changes it."""
        from foldgraph.pregel._schemas import as_model, as_partial_model

        plan, name = self._plan, self.get_name("Output")
        if ROOT in plan.output.keys or self._bare_output:
            return as_model(self.OutputType, name)
        fields = {key: plan.layout.fields[key] for key in plan.output.keys}
        return as_partial_model(self.OutputType, fields, name)

    def get_input_jsonschema(self, config: Config | None = None) -> dict[str, Any]:
        """The JSON schema of the input. No config changes it."""
        from foldgraph.pregel._schemas import as_json_schema

        if self._plan.start.bound or self._plan.bare_input:
            return self.get_input_schema().model_json_schema()
        return as_json_schema(self.InputType, self.get_name("Input"))

    def get_output_jsonschema(self, config: Config | None = None) -> dict[str, Any]:
        """The JSON schema of the output. No config changes it."""
        from foldgraph.pregel._schemas import as_json_schema

        if self._plan.start.bound or self._bare_output:
            return self.get_output_schema().model_json_schema()
        return as_json_schema(self.OutputType, self.get_name("Output"))

    def get_context_jsonschema(self) -> dict[str, Any] | None:
        """The JSON schema of a run's `context`, if the graph declares one."""
        from foldgraph.pregel._schemas import as_json_schema

        return None if self.context_schema is None else as_json_schema(self.context_schema)

    def astream_events(
        self,
        input: Any,
        config: Config | None = None,
        *,
        version: Literal["v1", "v2"] = "v2",
        **options: Any,
    ) -> AsyncIterator[StreamEvent]:
        """Run, and give LangChain's events of the graph and of everything that runs in it.

        Takes the `include_...` and `exclude_...` filters of Runnable, and `astream`'s options.
        """
        if version not in ("v1", "v2") or "transformers" in options:
            _refuse_events(f"astream_events(version={version!r}) or transformers=")
        # Left out, the limit would become LangChain's own default of 25.
        limit = resolve(self.config, config)[0].get("recursion_limit")
        config = {**(config or {}), "recursion_limit": limit or configs.DEFAULT_RECURSION_LIMIT}
        events: AsyncIterator[StreamEvent] = runnable_class().astream_events(
            as_real_runnable(self), input, config, version=version, **options
        )
        return events

    def stream_events(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Not offered: it exists only for LangGraph's v3 protocol."""
        _refuse_events("stream_events")


note_own_methods(Pregel)


def _refuse_events(what: str) -> NoReturn:
    raise NotImplementedError(
        f"foldgraph does not offer {what}: it lacks LangGraph's v3 protocol. Use "
        "astream_events(version='v2'), or stream(stream_mode=['messages', 'updates'])."
    )


def _listed(keys: Keys) -> list[str]:
    return [keys] if isinstance(keys, str) else list(keys)


def _spelt(keys: Sequence[str]) -> Keys:
    return ROOT if ROOT in keys else list(keys)
