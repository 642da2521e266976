"""One run's hold on a stored thread, which its subgraphs share."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING

from foldgraph._current import CURRENT_TASK
from foldgraph._engine.drivers import Driver
from foldgraph._storage.archive import Archive, Commit, Loaded
from foldgraph._storage.checkpoint import Clock
from foldgraph.errors import ThreadConflictError

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

    from foldgraph._engine.task import Task


class Thread:
    """Makes each commit on the revision of the one before, so that any other writer is noticed.

    Attributes:
        busy: What this run's last commit told the thread.
        targets: The checkpoints to continue from, by namespace, when they are not the newest.
        rewound_to: The old checkpoint that the outermost graph went back to, if it did.
        remembering: The last task to call each subgraph that remembers, by namespace.
        answering: Whether the run was started by a `Command`.
        replaying: Whether the run is doing a stored step over from its start.
        closed: Set when the run is over. A subgraph that outlives it stores nothing more.
    """

    def __init__(self, archive: Archive, thread_id: str, durability: str) -> None:
        self.archive = archive
        self.id = thread_id
        self.durability = durability
        self.clock = Clock()
        self.revision: int | None = None
        self.busy = False
        self.targets: dict[str, str] = {}
        self.rewound_to: str | None = None
        self.remembering: dict[str, Task] = {}
        self.answering = self.replaying = False
        self.closed = False
        self._opened_in: Task | None = CURRENT_TASK.get()
        self._changed_by_node: str | None = None
        self._lock = threading.RLock()
        self._writer: ThreadPoolExecutor | None = None
        self._writing: Future[None] | None = None

    async def load(self, driver: Driver, ns: str, checkpoint_id: str | None) -> Loaded:
        await self._catch_up(driver)
        return await driver.storing(self.archive, self.archive.load, self.id, ns, checkpoint_id)

    async def write(self, driver: Driver, commit: Commit, *, may_lag: bool = False) -> None:
        """Store `commit`; with `may_lag`, while the next step runs."""
        if self.archive.instant:
            return self._commit(commit)
        await self._catch_up(driver)
        if not may_lag:
            return await driver.storing(self.archive, self._commit, commit)
        from concurrent.futures import ThreadPoolExecutor

        with self._lock:
            self._writer = self._writer or ThreadPoolExecutor(1, "foldgraph-saver")
            self._writing = self._writer.submit(self._commit_after, self._writing, commit)
            self.busy = commit.busy
        return None

    async def release(self, driver: Driver) -> None:
        """Store that the thread is no longer busy, whatever became of earlier writes."""
        await driver.storing(self.archive, self._commit, Commit(busy=False))

    def close(self) -> None:
        self.closed = True
        if self._writer:
            self._writer.shutdown(wait=False)

    async def _catch_up(self, driver: Driver) -> None:
        if self._writing:
            await driver.storing(self.archive, self._writing.result)

    def _commit_after(self, earlier: Future[None] | None, commit: Commit) -> None:
        if earlier:
            earlier.result()
        self._commit(commit)

    def _commit(self, commit: Commit) -> None:
        with self._lock:
            if self.closed:
                return
            try:
                self.revision = self.archive.commit(self.id, self.revision, commit)
            except ThreadConflictError as error:
                if self._changed_by_node:
                    error.add_note(
                        f"Its own node {self._changed_by_node!r} ran a graph on this thread, or "
                        "edited it. Return the update from the node instead; and give an inner "
                        "graph the node's config, or a thread_id of its own."
                    )
                raise
            self.busy = commit.busy
            if (task := self._opened_in) and task.run.recorder:
                around = task.run.recorder.thread
                if around.id == self.id and around.archive is self.archive:
                    around._changed_by_node = task.name
