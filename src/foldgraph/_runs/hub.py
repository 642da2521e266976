"""Graphs, their database, and accepting runs for them."""

from __future__ import annotations

import time
import uuid
from collections.abc import Callable, Mapping
from typing import Any, Protocol, TypeVar

from foldgraph._runs.events import EventLog
from foldgraph._runs.records import Records, Refused, RunRecord, ThreadRecord
from foldgraph._runs.request import RunRequest
from foldgraph._sql import Database
from foldgraph._wording import did_you_mean, listed
from foldgraph.checkpoint._sql_saver import SqlSaver
from foldgraph.pregel import Pregel
from foldgraph.store._sql_store import SqlStore

T = TypeVar("T")
Graph = Pregel[Any, Any, Any, Any]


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
        self.database = database
        self.saver = SqlSaver(database)
        self.store = SqlStore(database, None, None)
        self.records = Records(database)
        self.events = EventLog(database)
        self.graphs = {name: self._attached(name, graph) for name, graph in graphs.items()}

    def _attached(self, name: str, graph: Any) -> Graph:
        compiled: Graph = graph.compile() if hasattr(graph, "add_node") else graph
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
            f"This server has {listed(self.graphs)}.",
        )

    async def accept(
        self, runner: Runner, graph: str, thread_id: str | None, request: RunRequest, most: int
    ) -> RunRecord:
        """Store a run and hand it to `runner`. Without a thread it gets a temporary one."""
        if request.on_completion == "delete" and thread_id is not None:
            raise Refused(422, "on_completion='delete' is only for runs without a thread.")
        if request.config.configurable.pop("thread_id", thread_id) != thread_id:
            raise Refused(422, "config.configurable['thread_id'] is not the thread in the URL.")
        new_thread = None
        if thread_id is None:
            new_thread = ThreadRecord(temporary=request.on_completion != "keep")
            thread_id = new_thread.id
        elif request.if_not_exists == "create":
            new_thread = ThreadRecord(thread_id)
        run = RunRecord(str(uuid.uuid4()), thread_id, graph, request.model_dump())
        metadata = {"graph_id": graph, "assistant_id": assistant_id(graph)}
        earlier = await self.call(self.records.add_run, run, metadata, new_thread, most)
        if request.multitask_strategy == "interrupt":
            for run_id in earlier:
                await self.cancel(runner, thread_id, run_id)
        await runner.submit(run)
        return run

    async def cancel(self, runner: Runner, thread_id: str, run_id: str) -> None:
        """Stop a run. The steps that it has committed stay."""
        await self.call(self.records.request_cancel, run_id)
        self.events.wake(run_id)
        await runner.cancel(thread_id, run_id)

    def delete_thread(self, thread_id: str) -> None:
        """Delete a thread's checkpoints and runs. This blocks."""
        self.saver.delete_thread(thread_id)
        self.records.delete_thread(thread_id)

    def expire(self, seconds: float) -> None:
        """Drop the events and temporary threads of runs that ended long ago. This blocks."""
        for thread_id in self.records.expire(time.time() - seconds):
            self.delete_thread(thread_id)


def assistant_id(graph: str) -> str:
    """Each graph is one assistant, with a UUID that is the same on every server."""
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f"foldgraph:{graph}"))
