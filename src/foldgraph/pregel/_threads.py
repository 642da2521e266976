"""Reading and editing a graph's stored threads."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping, Sequence
from typing import Any

from foldgraph._engine import configs
from foldgraph._engine.drivers import AsyncDriver, SyncDriver, finish, iterate
from foldgraph._engine.run import Run
from foldgraph.pregel._attributes import Config
from foldgraph.pregel._core import Core
from foldgraph.types import StateSnapshot, StateUpdate

_LONGEST_PAGE = 32


class Threads(Core):
    """The methods that need a checkpointer. A config's `checkpoint_ns` leads into a subgraph."""

    def get_state(self, config: Config, *, subgraphs: bool = False) -> StateSnapshot:
        """The thread's newest state, or the one at `checkpoint_id`.

        With `subgraphs`, each task's `state` is its subgraph's snapshot instead of a config.
        """
        snapshot: StateSnapshot = finish(self._state(config, subgraphs, False))
        return snapshot

    async def aget_state(self, config: Config, *, subgraphs: bool = False) -> StateSnapshot:
        """`get_state` without blocking the event loop."""
        return await self._state(config, subgraphs, True)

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
        return iterate(self._history(config, filter, before, limit, False))

    def aget_state_history(
        self,
        config: Config,
        *,
        filter: Mapping[str, Any] | None = None,
        before: Config | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[StateSnapshot]:
        """`get_state_history` without blocking the event loop."""
        return self._history(config, filter, before, limit, True)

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
        made: dict[str, Any] = finish(self._edit(config, supersteps, False))
        return made

    async def abulk_update_state(
        self, config: Config, supersteps: Sequence[Sequence[StateUpdate]]
    ) -> dict[str, Any]:
        """`bulk_update_state` without blocking the event loop."""
        return await self._edit(config, supersteps, True)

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

    def _visit(self, config: Config, on_loop: bool) -> Run:
        """A run that stands in the config's namespace, to read or edit it."""
        from foldgraph._engine.recorder import Recorder

        merged = configs.merge(self.config, config)
        thread = self._thread(merged)
        ns = merged["configurable"].get("checkpoint_ns") or ""
        if configs.TASK_KEY in merged["configurable"]:
            ns = ""  # a node's own config names its task, which has no state
        graph = self._graph_at(ns)
        run = Run(graph._plan, merged, (AsyncDriver if on_loop else SyncDriver)(), None)
        run.store = self.store
        run.ns, run.output_keys = ns, graph._stream_keys
        run.recorder = Recorder(run, thread, owns_thread=True)
        return run

    def _graph_at(self, ns: str) -> Core:
        graph: Core = self
        parts = ns.split("|") if ns else []
        while parts:
            name = parts.pop(0).partition(":")[0]
            call = int(parts.pop(0)) if parts and parts[0].isdecimal() else 0
            node = graph._plan.nodes.get(name) or graph._plan.nodes.get(
                graph._plan.renamed.get(name, "")
            )
            found = node.callee.graphs() if node and node.callee else ()
            if not found:
                raise ValueError(
                    f"Subgraph {ns!r} not found: node {name!r} is not a graph, and refers to none "
                    "by a global or enclosed name. Take checkpoint_ns from a snapshot's task."
                )
            graph = found[min(call, len(found) - 1)]
        return graph

    async def _state(self, config: Config, subgraphs: bool, on_loop: bool) -> StateSnapshot:
        from foldgraph._engine.resuming import load_into
        from foldgraph._engine.snapshots import empty_snapshot, snapshot

        run = self._visit(config, on_loop)
        checkpoint_id = run.config["configurable"].get("checkpoint_id")
        loaded = await load_into(run, checkpoint_id and str(checkpoint_id))
        if loaded.entry is None:
            return empty_snapshot(config)
        found = snapshot(run, loaded.entry, as_head=not checkpoint_id, busy=loaded.busy)
        if not subgraphs:
            return found
        tasks = [
            task._replace(state=await self._state(task.state, True, on_loop))
            if task.state
            else task
            for task in found.tasks
        ]
        return found._replace(tasks=tuple(tasks))

    async def _history(
        self,
        config: Config,
        wanted: Mapping[str, Any] | None,
        before: Config | None,
        limit: int | None,
        on_loop: bool,
    ) -> AsyncGenerator[StateSnapshot, None]:
        from foldgraph._engine.snapshots import snapshot

        run = self._visit(config, on_loop)
        assert run.recorder is not None
        archive, thread_id = run.recorder.thread.archive, run.recorder.thread.id
        cursor = before["configurable"].get("checkpoint_id") if before else None
        only = run.config["configurable"].get("checkpoint_id")
        left, size = float("inf") if limit is None else limit, 2
        while left > 0:
            if only:
                entry = (await run.recorder.thread.load(run.driver, run.ns, str(only))).entry
                page = [entry] if entry and not (cursor and cursor <= only) else []
            else:
                page = await run.driver.storing(
                    archive, archive.page, thread_id, run.ns, cursor, size
                )
            for entry in page:
                metadata = entry.checkpoint.full_metadata() if wanted else {}
                if left > 0 and all(metadata.get(k) == v for k, v in (wanted or {}).items()):
                    left -= 1
                    yield snapshot(run, entry)
            if only or len(page) < size:
                return
            cursor, size = page[-1].checkpoint.id, min(4 * size, _LONGEST_PAGE)

    async def _edit(
        self, config: Config, supersteps: Sequence[Sequence[StateUpdate]], on_loop: bool
    ) -> dict[str, Any]:
        from foldgraph._engine.edits import edit_thread
        from foldgraph._engine.snapshots import checkpoint_config

        run = self._visit(config, on_loop)
        try:
            await edit_thread(run, supersteps)
        finally:
            run.driver.close()
        assert run.recorder is not None and run.recorder.checkpoint is not None
        checkpoint = run.recorder.checkpoint
        made: dict[str, Any] = checkpoint_config(run.recorder.thread.id, checkpoint, checkpoint.id)
        return made
