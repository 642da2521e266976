"""`RemoteGraph`: a graph on a server, with the methods of a local one."""

from __future__ import annotations

import copy
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping, Sequence
from contextlib import aclosing
from typing import Any, Literal, NoReturn, Self

from foldgraph._current import CURRENT_ATTEMPT
from foldgraph._drawing.graph import Graph
from foldgraph._drawing.parts import Edge, Node
from foldgraph._extras import needs_extra
from foldgraph.types import All, GraphOutput, Interrupt, StateSnapshot

with needs_extra("remote", "RemoteGraph"):
    from langchain_core.runnables import Runnable
    from langgraph_sdk import get_client, get_sync_client
    from langgraph_sdk.client import LangGraphClient, SyncLangGraphClient
    from langgraph_sdk.schema import QueryParamTypes, StreamPart
    from langsmith import get_current_run_tree

    from foldgraph.pregel._remote import wire
    from foldgraph.pregel._remote.connection import Connection, finished, iterated
    from foldgraph.pregel._remote.runs import INTERRUPT, Chunk, RemoteException, RemoteRun

__all__ = ["RemoteException", "RemoteGraph"]

Config = Mapping[str, Any]
Headers = Mapping[str, str] | None
Params = QueryParamTypes | None
Breakpoints = All | Sequence[str] | None
Version = Literal["v1", "v2"]

_HISTORY_PAGE = 100


class RemoteGraph(Runnable[Any, Any]):
    """A graph that a server runs. Call it as a compiled graph, or add it to one as a node.

    Values travel as JSON, so messages and other objects come back as dicts. Every method takes
    `headers` and `params` to add to its requests.

    Args:
        assistant_id: The name of the graph on the server, or the id of an assistant.
        url: The server's address. With `api_key` and `headers`, it makes the clients not given.
        client: The SDK's client for the async methods.
        sync_client: The SDK's client for the others.
        config: A config that each call's own is added to.
        name: Its name as a node, which is `assistant_id` by default.
        distributed_tracing: Whether to send the headers that continue a LangSmith trace.
    """

    def __init__(
        self,
        assistant_id: str,
        /,
        *,
        url: str | None = None,
        api_key: str | None = None,
        headers: Headers = None,
        client: LangGraphClient | None = None,
        sync_client: SyncLangGraphClient | None = None,
        config: Config | None = None,
        name: str | None = None,
        distributed_tracing: bool = False,
    ) -> None:
        self.assistant_id = assistant_id
        self.name = assistant_id if name is None else name
        self.config = config
        self.distributed_tracing = distributed_tracing
        if url is not None:
            client = client or get_client(url=url, api_key=api_key, headers=headers)
            sync_client = sync_client or get_sync_client(url=url, api_key=api_key, headers=headers)
        self.client, self.sync_client = client, sync_client

    def copy(self, update: Mapping[str, Any]) -> Self:
        """A copy on the same clients, with the attributes in `update` replaced."""
        made = copy.copy(self)
        vars(made).update(update)
        return made

    def with_config(self, config: Config | None = None, **kwargs: Any) -> Self:
        """A copy that adds `config` to each call's."""
        return self.copy({"config": self._merged(config, kwargs)})

    def invoke(
        self,
        input: Any,
        config: Config | None = None,
        *,
        context: Any = None,
        interrupt_before: Breakpoints = None,
        interrupt_after: Breakpoints = None,
        headers: Headers = None,
        params: Params = None,
        version: Version = "v1",
        **kwargs: Any,
    ) -> Any:
        """Run to the end or a pause, and give the state. `kwargs` go to `client.runs.stream`."""
        kwargs.update(
            context=context, interrupt_before=interrupt_before, interrupt_after=interrupt_after
        )
        connection = self._connect(False, headers, params)
        return finished(self._invoke(connection, input, config, version, kwargs))

    async def ainvoke(
        self,
        input: Any,
        config: Config | None = None,
        *,
        context: Any = None,
        interrupt_before: Breakpoints = None,
        interrupt_after: Breakpoints = None,
        headers: Headers = None,
        params: Params = None,
        version: Version = "v1",
        **kwargs: Any,
    ) -> Any:
        """`invoke`, for async code."""
        kwargs.update(
            context=context, interrupt_before=interrupt_before, interrupt_after=interrupt_after
        )
        connection = self._connect(True, headers, params)
        return await self._invoke(connection, input, config, version, kwargs)

    def stream(  # type: ignore[override]
        self,
        input: Any,
        config: Config | None = None,
        *,
        context: Any = None,
        stream_mode: str | Sequence[str] | None = None,
        interrupt_before: Breakpoints = None,
        interrupt_after: Breakpoints = None,
        subgraphs: bool = False,
        headers: Headers = None,
        params: Params = None,
        version: Version = "v1",
        **kwargs: Any,
    ) -> Iterator[Any]:
        """Run, and give chunks as they come. `kwargs` go to `client.runs.stream`."""
        kwargs.update(
            context=context, interrupt_before=interrupt_before, interrupt_after=interrupt_after
        )
        connection = self._connect(False, headers, params)
        return iterated(
            self._stream(connection, input, config, stream_mode, subgraphs, version, kwargs)
        )

    def astream(  # type: ignore[override]
        self,
        input: Any,
        config: Config | None = None,
        *,
        context: Any = None,
        stream_mode: str | Sequence[str] | None = None,
        interrupt_before: Breakpoints = None,
        interrupt_after: Breakpoints = None,
        subgraphs: bool = False,
        headers: Headers = None,
        params: Params = None,
        version: Version = "v1",
        **kwargs: Any,
    ) -> AsyncIterator[Any]:
        """`stream`, for async code."""
        kwargs.update(
            context=context, interrupt_before=interrupt_before, interrupt_after=interrupt_after
        )
        connection = self._connect(True, headers, params)
        return self._stream(connection, input, config, stream_mode, subgraphs, version, kwargs)

    def get_state(
        self,
        config: Config,
        *,
        subgraphs: bool = False,
        headers: Headers = None,
        params: Params = None,
    ) -> StateSnapshot:
        """The thread's state, now or at the checkpoint that `config` names."""
        connection = self._connect(False, headers, params)
        return finished(self._state(connection, config, subgraphs))

    async def aget_state(
        self,
        config: Config,
        *,
        subgraphs: bool = False,
        headers: Headers = None,
        params: Params = None,
    ) -> StateSnapshot:
        """`get_state`, for async code."""
        connection = self._connect(True, headers, params)
        return await self._state(connection, config, subgraphs)

    def get_state_history(
        self,
        config: Config,
        *,
        filter: Mapping[str, Any] | None = None,
        before: Config | None = None,
        limit: int | None = None,
        headers: Headers = None,
        params: Params = None,
    ) -> Iterator[StateSnapshot]:
        """The thread's checkpoints, newest first. They are fetched a page at a time."""
        connection = self._connect(False, headers, params)
        return iterated(self._history(connection, config, filter, before, limit))

    def aget_state_history(
        self,
        config: Config,
        *,
        filter: Mapping[str, Any] | None = None,
        before: Config | None = None,
        limit: int | None = None,
        headers: Headers = None,
        params: Params = None,
    ) -> AsyncIterator[StateSnapshot]:
        """`get_state_history`, for async code."""
        connection = self._connect(True, headers, params)
        return self._history(connection, config, filter, before, limit)

    def update_state(
        self,
        config: Config,
        values: Any,
        as_node: str | None = None,
        *,
        headers: Headers = None,
        params: Params = None,
    ) -> dict[str, Any]:
        """Write `values` as if `as_node` had, and give the new checkpoint's config."""
        connection = self._connect(False, headers, params)
        return finished(self._edit(connection, config, values, as_node))

    async def aupdate_state(
        self,
        config: Config,
        values: Any,
        as_node: str | None = None,
        *,
        headers: Headers = None,
        params: Params = None,
    ) -> dict[str, Any]:
        """`update_state`, for async code."""
        connection = self._connect(True, headers, params)
        return await self._edit(connection, config, values, as_node)

    def get_graph(  # type: ignore[override]
        self,
        config: Config | None = None,
        *,
        xray: int | bool = False,
        headers: Headers = None,
        params: Params = None,
    ) -> Graph:
        """The nodes and edges, to list or to draw."""
        connection = self._connect(False, headers, params)
        return finished(self._shape(connection, xray))

    async def aget_graph(
        self,
        config: Config | None = None,
        *,
        xray: int | bool = False,
        headers: Headers = None,
        params: Params = None,
    ) -> Graph:
        """`get_graph`, for async code."""
        connection = self._connect(True, headers, params)
        return await self._shape(connection, xray)

    def bulk_update_state(self, config: Config, updates: Any) -> NoReturn:
        """Raises, as the server's protocol has one edit to a request."""
        raise NotImplementedError("A RemoteGraph has no bulk edits. Call update_state for each.")

    async def abulk_update_state(self, config: Config, updates: Any) -> NoReturn:
        """Raises, as `bulk_update_state` does."""
        self.bulk_update_state(config, updates)

    def astream_events(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Raises, as LangChain's callbacks are not sent by the server."""
        raise NotImplementedError("A RemoteGraph has no event stream. Use stream or astream.")

    stream_events = astream_events

    def _merged(self, *configs: Any) -> dict[str, Any]:
        own: Any = self.config
        merged: dict[str, Any] = {}
        for config in filter(None, (own, *configs)):
            for key, value in config.items():
                if key in ("configurable", "metadata"):
                    value = {**merged.get(key, {}), **(value or {})}
                elif key == "tags":
                    value = list(dict.fromkeys([*merged.get(key, ()), *(value or ())]))
                merged[key] = value
        return merged

    # Packages call these two for the SDK's own methods, and their tests replace them.

    def _validate_client(self) -> Any:
        return self._client(is_async=True)

    def _validate_sync_client(self) -> Any:
        return self._client(is_async=False)

    def _client(self, is_async: bool) -> Any:
        argument = "client" if is_async else "sync_client"
        client = getattr(self, argument)
        if client is None:
            raise ValueError(
                f"RemoteGraph({self.assistant_id!r}) has no client for "
                f"{'async' if is_async else 'sync'} calls. Give it url= or {argument}=."
            )
        return client

    def _connect(self, is_async: bool, headers: Headers, params: Params) -> Connection:
        client = self._validate_client() if is_async else self._validate_sync_client()
        if self.distributed_tracing and (trace := get_current_run_tree()):
            own, tracing = dict(headers or {}), trace.to_headers()
            baggage = ",".join(each["baggage"] for each in (own, tracing) if "baggage" in each)
            headers = own | tracing | {"baggage": baggage}
        return Connection(client, is_async, headers, params)

    async def _chunks(
        self,
        connection: Connection,
        given: Any,
        config: Config | None,
        modes: Sequence[str],
        subgraphs: bool,
        options: dict[str, Any],
    ) -> AsyncGenerator[Chunk]:
        """The chunks that the caller asked for. A calling graph's stream gets its own besides."""
        config = self._merged(config)
        configurable = config.get("configurable", {})
        node_ns = configurable.get("checkpoint_ns", "") if CURRENT_ATTEMPT.get() else ""
        parent = configurable.get("__pregel_stream") if node_ns else None
        parent_modes = list(parent.modes) if parent else []
        options = {
            "assistant_id": self.assistant_id,
            "config": wire.config_json(config),
            # A node's config names a checkpoint of its own graph, which the server does not have.
            "checkpoint": None if node_ns else wire.checkpoint_json(config),
            "stream_subgraphs": subgraphs or parent is not None,
        } | options
        run = RemoteRun(connection, wire.thread_of(config), [*modes, *parent_modes], options)
        chunks = run.chunks_for_node(given, node_ns) if node_ns else run.chunks(given)
        wanted = {mode.partition("-")[0] for mode in modes}
        async with aclosing(chunks):
            async for chunk in chunks:
                if parent and chunk.mode in parent_modes:
                    parent(((*node_ns.split("|"), *chunk.ns), chunk.mode, chunk.data))
                if chunk.mode in wanted and (subgraphs or not chunk.ns):
                    yield chunk

    async def _stream(
        self,
        connection: Connection,
        given: Any,
        config: Config | None,
        stream_mode: str | Sequence[str] | None,
        subgraphs: bool,
        version: Version,
        options: dict[str, Any],
    ) -> AsyncGenerator[Any]:
        _check(version)
        stream_mode = stream_mode or "updates"
        is_single = isinstance(stream_mode, str)
        modes = [stream_mode] if isinstance(stream_mode, str) else stream_mode
        chunks = self._chunks(connection, given, config, modes, subgraphs, options)
        async with aclosing(chunks):
            async for chunk in chunks:
                if version == "v2":
                    data, interrupts = _apart(chunk)
                    yield {
                        "type": chunk.mode,
                        "ns": chunk.ns,
                        "data": data,
                        "interrupts": interrupts,
                    }
                elif subgraphs:
                    yield (chunk.ns, chunk.data) if is_single else tuple(chunk)
                else:
                    yield chunk.data if is_single else StreamPart(chunk.mode, chunk.data)

    async def _invoke(
        self,
        connection: Connection,
        given: Any,
        config: Config | None,
        version: Version,
        options: dict[str, Any],
    ) -> Any:
        _check(version)
        values = None
        asked: dict[str, Any] = {}
        async for chunk in self._chunks(connection, given, config, ["values"], False, options):
            values, interrupts = _apart(chunk)
            # Tasks that pause in one step each have a chunk.
            asked |= {each["id"]: each for each in chunk.data[INTERRUPT]} if interrupts else {}
        questions = list(asked.values())
        if version == "v2":
            return GraphOutput(values, wire.interrupts_from(questions))
        return {**(values or {}), INTERRUPT: questions} if questions else values

    def _place(self, config: Config) -> dict[str, Any]:
        """The client's arguments for the thread and checkpoint that `config` names."""
        config = self._merged(config)
        if (thread_id := wire.thread_of(config)) is None:
            raise ValueError(
                f"RemoteGraph({self.assistant_id!r}) needs a thread to read or edit. "
                "Pass the config {'configurable': {'thread_id': ...}}."
            )
        return {"thread_id": thread_id, "checkpoint": wire.checkpoint_json(config)}

    async def _state(
        self, connection: Connection, config: Config, subgraphs: bool
    ) -> StateSnapshot:
        read = connection.client.threads.get_state
        state = await connection.ask(read, **self._place(config), subgraphs=subgraphs)
        return wire.snapshot_from(state)

    async def _history(
        self,
        connection: Connection,
        config: Config,
        filter: Mapping[str, Any] | None,
        before: Config | None,
        limit: int | None,
    ) -> AsyncGenerator[StateSnapshot]:
        read, given = connection.client.threads.get_history, 0
        while (size := _HISTORY_PAGE if limit is None else min(_HISTORY_PAGE, limit - given)) > 0:
            page = await connection.ask(
                read,
                **self._place(config),
                limit=size,
                before=wire.checkpoint_json(before),
                metadata=filter,
            )
            for snapshot in map(wire.snapshot_from, page):
                given, before = given + 1, snapshot.config
                yield snapshot
            if len(page) < size:
                return

    async def _edit(
        self, connection: Connection, config: Config, values: Any, as_node: str | None
    ) -> dict[str, Any]:
        edit = connection.client.threads.update_state
        made = await connection.ask(edit, **self._place(config), values=values, as_node=as_node)
        return wire.config_from(made["checkpoint"])

    async def _shape(self, connection: Connection, xray: int | bool) -> Graph:
        read = connection.client.assistants.get_graph
        shape = await connection.ask(read, assistant_id=self.assistant_id, xray=xray)
        graph = Graph()
        for node in shape["nodes"]:
            id, data = str(node["id"]), node.get("data", {})
            name = node.get("name") or (isinstance(data, dict) and data.get("name")) or id
            graph.nodes[id] = Node(id, name, data, node.get("metadata"))
        for edge in shape["edges"]:
            ends = str(edge["source"]), str(edge["target"])
            graph.edges.append(Edge(*ends, edge.get("data"), edge.get("conditional", False)))
        return graph


def _check(version: str) -> None:
    if version not in ("v1", "v2"):
        raise ValueError(f"version must be 'v1' or 'v2', not {version!r}")


def _apart(chunk: Chunk) -> tuple[Any, tuple[Interrupt, ...]]:
    """A chunk's data, with the interrupts taken out if it is the state."""
    interrupts = chunk.interrupts() if chunk.mode == "values" else None
    if interrupts is None:
        return chunk.data, ()
    return {key: value for key, value in chunk.data.items() if key != INTERRUPT}, interrupts
