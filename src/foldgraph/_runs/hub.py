"""Graphs, their database, and accepting runs for them."""

from __future__ import annotations

import asyncio
import contextlib
import time
import uuid
from collections.abc import Callable, Mapping
from typing import Any, Protocol, TypeVar

from foldgraph._runs.events import EventLog
from foldgraph._runs.outages import Watched
from foldgraph._runs.records import Records, Refused, RunRecord, ThreadRecord
from foldgraph._runs.request import RunRequest
from foldgraph._sql import Database
from foldgraph._wording import did_you_mean, listed
from foldgraph.analysis._steps import progress
from foldgraph.checkpoint._sql_saver import SqlSaver
from foldgraph.errors import CorruptDataError, UnknownClassError
from foldgraph.pregel import Pregel
from foldgraph.store._sql_store import SqlStore
from foldgraph.store.base import BaseStore

T = TypeVar("T")
Graph = Pregel[Any, Any, Any, Any]

_STATUS = {"done": "idle", "paused": "interrupted", "failed": "error"}


class Runner(Protocol):
    """Sees to it that each thread's stored runs go through `execute`, one at a time, in order."""

    async def start(self, hub: Hub) -> None:
        """Get ready, and pick up the runs that an earlier process accepted."""

    async def submit(self, run: RunRecord) -> None:
        """A run has been stored."""

    async def cancel(self, thread_id: str, run_id: str) -> None:
        """A run has been marked as cancelled: stop its attempt, if it has one."""

    async def stop(self) -> None:
        """Let this process's attempts reach the end of a step, and take no more."""


class Hub:
    """What a server or a worker has of one database. Making one blocks."""

    def __init__(self, graphs: Mapping[str, Any], database: Database) -> None:
        self.database = database = Watched(database)
        self.saver = SqlSaver(database)
        self.saver.setup()
        self._own_store = SqlStore(database, None, None)
        self.store: BaseStore = self._own_store
        self.records = Records(database)
        self.events = EventLog(database)
        self.graphs = {name: self._attached(name, graph) for name, graph in graphs.items()}
        # Clients see the store that the graphs see, if those agree on one.
        stores = {id(graph.store): graph.store for graph in self.graphs.values()}
        if len(stores) == 1:
            self.store = stores.popitem()[1] or self.store

    def _attached(self, name: str, graph: Any) -> Graph:
        compiled: Graph = graph.compile() if hasattr(graph, "add_node") else graph
        if type(compiled).__module__.startswith("langgraph."):
            raise TypeError(
                f"{name!r} is a LangGraph graph. Import from foldgraph instead, or call "
                "foldgraph.compat.install() above all other imports."
            )
        if not isinstance(compiled, Pregel):
            raise TypeError(f"{name!r} is neither a StateGraph nor a compiled graph: {graph!r:.80}")
        store = self.store if compiled.store is None else compiled.store
        return compiled.copy({"checkpointer": self.saver, "store": store})

    async def call(self, function: Callable[..., T], *args: Any) -> T:
        """Call something that blocks on the database."""
        return await self.database.offload(function, *args)

    def graph_id(self, assistant: str) -> str:
        """The graph that a client means by a graph's id or an assistant's."""
        for name in self.graphs:
            if assistant in (name, assistant_id(name)):
                return name
        raise Refused(
            404,
            f"There is no graph {assistant!r}{did_you_mean(assistant, self.graphs)} "
            f"The graphs here are {listed(self.graphs)}.",
        )

    def revision(self, thread_id: str) -> int | None:
        """What changes with each write to a thread; `None` before the first. This blocks."""
        with self.saver._archive.tables.reading() as reader:
            return reader.status(thread_id)[0]

    def thread(self, thread_id: str) -> ThreadRecord:
        """A thread, even one that was written without a server. This blocks."""
        with contextlib.suppress(Refused):
            return self.records.thread(thread_id)
        self.adopt(thread_id)
        return self.records.thread(thread_id)

    def adopt(self, thread_id: str | None = None) -> None:
        """Take in what other programs wrote to threads: all, or this one. This blocks."""
        for found, revision in self.records.written_elsewhere(thread_id):
            self.records.adopt(self._as_stored(found), revision)

    def restore_graph(self, thread_id: str) -> None:
        """Give a thread back to the graph of its newest checkpoint. This blocks."""
        graph = self._as_stored(thread_id).graph
        if graph and graph in self.graphs:
            self.records.update_thread(thread_id, graph_metadata(graph), graph)

    def _as_stored(self, thread_id: str) -> ThreadRecord:
        """What a thread's newest checkpoint says of it."""
        thread = ThreadRecord(thread_id)
        # One that cannot be read is still listed, and says why when it is opened.
        with contextlib.suppress(CorruptDataError, UnknownClassError):
            if entry := self.saver._archive.load(thread_id, "").entry:
                head = entry.checkpoint
                thread.created = thread.updated = head.created / 1e6
                thread.status = _STATUS[progress(head, entry.outcomes, False).status(False)]
                graph = head.full_metadata().get("graph_id")
                if not isinstance(graph, str) and len(self.graphs) == 1:
                    [graph] = self.graphs
                if isinstance(graph, str):
                    thread.graph, thread.metadata = graph, graph_metadata(graph)
        return thread

    async def accept(
        self, runner: Runner, graph: str, thread_id: str | None, request: RunRequest, most: int
    ) -> RunRecord:
        """Store a run and hand it to `runner`. Without a thread it gets a temporary one."""
        if request.on_completion == "delete" and thread_id is not None:
            raise Refused(422, "on_completion='delete' is only for runs without a thread.")
        if request.config.configurable.pop("thread_id", thread_id) != thread_id:
            raise Refused(422, "config.configurable['thread_id'] is not the thread in the URL.")
        request.checkpoint.check_thread(thread_id)
        new_thread = None
        if thread_id is None:
            new_thread = ThreadRecord(temporary=request.on_completion != "keep")
            thread_id = new_thread.id
        elif request.if_not_exists == "create":
            new_thread = ThreadRecord(thread_id)
        run = RunRecord(str(uuid.uuid4()), thread_id, graph, request.model_dump())

        async def store_and_submit() -> None:
            arguments = (run, graph_metadata(graph), new_thread, most)
            try:
                cancelled = await self.call(self.records.add_run, *arguments)
            except Refused as refusal:
                if refusal.status != 404:
                    raise
                await self.call(self.adopt, run.thread)
                cancelled = await self.call(self.records.add_run, *arguments)
            await self._stop(runner, run.thread, cancelled)
            await runner.submit(run)

        # Even if the caller is cancelled meanwhile, the runner must hear of what was stored.
        await asyncio.shield(store_and_submit())
        return run

    async def cancel(self, runner: Runner, thread_id: str, run_id: str | None) -> list[str]:
        """Stop a run, or all of a thread's; give those that were unfinished. Their steps stay."""

        async def mark_and_stop() -> list[str]:
            cancelled = await self.call(self.records.request_cancel, thread_id, run_id)
            await self._stop(runner, thread_id, cancelled)
            return cancelled

        return await asyncio.shield(mark_and_stop())

    async def _stop(self, runner: Runner, thread_id: str, cancelled: list[str]) -> None:
        for run_id in cancelled:
            self.events.wake(run_id)
            await runner.cancel(thread_id, run_id)

    def delete_thread(self, thread_id: str) -> bool:
        """Delete a thread's checkpoints and runs; False if one is unfinished. This blocks."""
        deleted = self.records.delete_thread(thread_id)
        self.saver._archive.forget(thread_id)
        return deleted

    def expire(self, seconds: float) -> None:
        """Drop old events and temporary threads, and expired store items. This blocks."""
        self._own_store._sweep()
        for thread_id in self.records.expire(time.time() - seconds):
            self.delete_thread(thread_id)


def graph_metadata(graph: str) -> dict[str, str]:
    """What clients search a graph's threads by."""
    return {"graph_id": graph, "assistant_id": assistant_id(graph)}


def assistant_id(graph: str) -> str:
    """Each graph is one assistant, with a UUID that is the same on every server."""
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f"foldgraph:{graph}"))
