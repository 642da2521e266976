"""One database, as a server or a worker has it."""

from __future__ import annotations

import contextlib
import dataclasses
import time
from collections.abc import Callable, Mapping
from typing import Any, Protocol, TypeVar

from foldgraph._runs import schema
from foldgraph._runs.abandoned import Abandoned
from foldgraph._runs.database import Watched
from foldgraph._runs.events import EventLog
from foldgraph._runs.graphs import Graphs, graph_metadata
from foldgraph._runs.journal import JournalledTables
from foldgraph._runs.labels import EVERYTHING, Filter
from foldgraph._runs.refusals import no_thread
from foldgraph._runs.request import CheckpointRef
from foldgraph._runs.run_rows import RunRecord, RunRows
from foldgraph._runs.sealing import Vault
from foldgraph._runs.thread_rows import SERVED_STATUS, ThreadRecord, ThreadRows
from foldgraph._runs.watching import ThreadWatch
from foldgraph._sql import Database
from foldgraph.analysis._steps import progress
from foldgraph.checkpoint._saver import Saver, archive_of
from foldgraph.errors import CorruptDataError, ThreadConflictError, UnknownClassError
from foldgraph.store._sql_store import SyncSweeping

T = TypeVar("T")


class Runner(Protocol):
    """Sees to it that each thread's stored runs go through `execute`, one at a time, in order."""

    async def start(self, hub: Hub) -> None:
        """Get ready, and pick up the runs that an earlier process accepted."""

    async def submit(self, run: RunRecord) -> None:
        """A run has been stored, or its time has come."""

    async def cancel(self, thread_id: str, run_id: str) -> None:
        """A run has been marked as cancelled: stop its attempt, if it has one."""

    async def stop(self) -> None:
        """Let this process's attempts reach the end of a step, and take no more."""


class Hub:
    """The tables, graphs and events that a process works with.

    Making one blocks, and so does every method but `call`.

    Args:
        store_options: The `index` and `ttl` of the database's store.
        records: Whether this process records the runs that it executes.
    """

    def __init__(
        self,
        graphs: Mapping[str, Any],
        database: Database,
        store_options: Mapping[str, Any] | None = None,
        records: bool = False,
    ) -> None:
        self.records = records
        self.database = database = Watched(database)
        tables = JournalledTables(database)
        tables.setup()
        schema.migrate(database)
        self.saver = Saver(tables)
        self.archive = archive_of(self.saver)
        options: dict[str, Any] = {"index": None, "ttl": None, **(store_options or {})}
        self._own_store = SyncSweeping(database, **options)
        self.graphs = Graphs(graphs, self.saver, self._own_store)
        self.threads, self.runs = ThreadRows(database), RunRows(database)
        self.events = EventLog(tables, self.saver)
        self.watch = ThreadWatch(database)
        self.vault = Vault()
        self.abandoned = Abandoned()

    def end_streams(self) -> None:
        """End each reader once it has what is stored. This does not block."""
        self.events.close()
        self.watch.wake_all()

    async def call(self, function: Callable[..., T], *args: Any) -> T:
        """Call something that blocks on the database."""
        return await self.database.offload(function, *args)

    def thread(self, thread_id: str, allowed: Filter = EVERYTHING) -> ThreadRecord:
        """A thread, even one that was written without a server."""
        found = self.threads.get(thread_id, allowed)
        if (found is None or found.stale) and self.adopt(thread_id):
            found = self.threads.get(thread_id, allowed)
        if found is None:
            raise no_thread(thread_id)
        return found

    def adopt(self, thread_id: str) -> bool:
        """Take in what other programs wrote to a thread. False if it has no checkpoints."""
        revision = self.threads.revision(thread_id)
        if revision is not None:
            self.threads.adopt(self._as_stored(thread_id), revision)
        return revision is not None

    def adopt_all(self) -> None:
        """`adopt` each thread that needs it."""
        for thread_id, revision in self.threads.changed():
            self.threads.adopt(self._as_stored(thread_id), revision)

    def restore_graph(self, thread_id: str) -> None:
        """Give a thread back to the graph of its newest checkpoint."""
        stored = self._as_stored(thread_id)
        if stored.graph in self.graphs:
            self.threads.update(thread_id, stored.metadata, stored.graph)

    def maker_of(self, thread_id: str, at: CheckpointRef) -> RunRecord | None:
        """The run that a checkpoint names. In a copied thread, that is a run of the original."""
        with contextlib.suppress(CorruptDataError, UnknownClassError):  # the next run will say so
            entry = self.archive.load(thread_id, at.checkpoint_ns, at.checkpoint_id).entry
            if entry and isinstance(run_id := entry.checkpoint.full_metadata().get("run_id"), str):
                return self.runs.find(run_id)
        return None

    def delete_thread(self, thread_id: str) -> bool:
        """Delete all there is of a thread. False if one of its runs is unfinished."""
        deleted = self.threads.delete(thread_id)
        if forget := getattr(self.archive, "forget", None):
            forget(thread_id)
        return deleted

    def expire(self, event_seconds: float) -> None:
        """Drop old events, and the threads and store items whose time is up."""
        self._own_store.sweep_ttl()
        before = time.time() - event_seconds
        self.runs.expire(before)
        for thread in self.threads.spent(before):
            if thread.ttl and thread.ttl.strategy == "keep_latest":
                with contextlib.suppress(ThreadConflictError):  # it is in use again
                    self.saver.prune([thread.id])
            else:
                self.delete_thread(thread.id)

    def _as_stored(self, thread_id: str) -> ThreadRecord:
        """What a thread's newest checkpoint says of it."""
        thread = ThreadRecord(thread_id)
        # One that cannot be read is still listed, and says why when it is opened.
        with contextlib.suppress(CorruptDataError, UnknownClassError):
            if entry := self.archive.load(thread_id, "").entry:
                head, metadata = entry.checkpoint, entry.checkpoint.full_metadata()
                when = head.created / 1e6
                status = SERVED_STATUS[progress(head, entry.outcomes, False).status(False)]
                thread = ThreadRecord(thread_id, {}, None, status, False, when, when, when)
                if isinstance(graph := metadata.get("graph_id", self.graphs.only), str):
                    ids = graph_metadata(graph, metadata.get("assistant_id"))
                    thread = dataclasses.replace(thread, graph=graph, metadata=ids)
        return thread
