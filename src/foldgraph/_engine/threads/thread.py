"""One run's hold on a stored thread, which its subgraphs share."""

from __future__ import annotations

import math
import threading
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from foldgraph._engine.drivers import Driver
from foldgraph._engine.interrupts import UnaddressedResume
from foldgraph._storage.archive import Archive, Commit, Entry, Loaded
from foldgraph._storage.checkpoint import Clock
from foldgraph.errors import ThreadConflictError

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor


@dataclass
class Intent:
    """What the outermost run was asked to do, which its subgraphs have to know as they start.

    Attributes:
        is_command: Whether its input is a `Command`.
        targets: The checkpoints to continue from, by namespace, when they are not the newest.
        is_replaying: Whether a stored step is being done over from its start.
    """

    is_command: bool = False
    targets: dict[str, str] = field(default_factory=dict)
    is_replaying: bool = False


class Thread:
    """Makes each commit on the revision of the one before, so that any other writer is noticed.

    This class is `durability="sync"`: a commit is stored before the run goes on.

    Attributes:
        saver: What `archive` was reached through, for the packages that ask a node's config.
        busy: What this run's last commit told the thread.
        unaddressed: An answer that is for whichever interrupt comes.
        remembering: The last attempt to call each subgraph that remembers, by namespace.
    """

    durability = "sync"
    steps_at_risk: float = 0
    """How many steps past the stored one a run that crashed may have begun."""

    def __init__(self, archive: Archive, thread_id: str, saver: object = None) -> None:
        self.archive = archive
        self.saver = saver
        self.id = thread_id
        self.clock = Clock()
        self.revision: int | None = None
        self.busy = False
        self.intent = Intent()
        self.unaddressed: UnaddressedResume | None = None
        self.remembering: dict[str, Any] = {}
        self._is_at_rest = False
        self._opened_in: tuple[Thread, str] | None = None
        self._changed_by_node: str | None = None
        self._lock = threading.RLock()

    def opened_in(self, other: Thread, node: str) -> None:
        """Note that a node of a run on `other` opened this, which explains a conflict there."""
        if other.id == self.id and other.archive is self.archive:
            self._opened_in = other, node

    async def load(self, driver: Driver, ns: str, checkpoint_id: str | None) -> Loaded:
        await self._catch_up(driver)
        return await driver.storing(self.archive, self.archive.load, self.id, ns, checkpoint_id)

    async def page(self, driver: Driver, ns: str, before: str | None, limit: int) -> list[Entry]:
        await self._catch_up(driver)
        return await driver.storing(self.archive, self.archive.page, self.id, ns, before, limit)

    async def write(self, driver: Driver, commit: Commit, *, may_lag: bool = False) -> None:
        """Store `commit`. With `may_lag`, nothing depends on its being stored just yet."""
        if self.archive.instant:
            return self._commit(commit)
        await self._catch_up(driver)
        return await driver.storing(self.archive, self._commit, commit)

    async def release(self, driver: Driver) -> None:
        """Store that the thread is no longer busy, whatever became of earlier writes."""
        await driver.storing(self.archive, self._commit, Commit(busy=False))

    def close(self) -> None:
        """Take no more commits from subgraphs that a node has left running."""
        self._is_at_rest = True

    async def _catch_up(self, driver: Driver) -> None:
        """Wait until all earlier writes are stored."""

    def _commit(self, commit: Commit) -> None:
        with self._lock:
            # The commit that brings the run to rest shuts the door under the same lock. A later
            # one would make the thread look busy for good, and the next answer would be refused.
            if self._is_at_rest and commit.busy:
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
            self._is_at_rest |= not commit.busy
            if self._opened_in:
                around, node = self._opened_in
                around._changed_by_node = node


class LaggingThread(Thread):
    """`durability="async"`: a step is stored while the next one runs."""

    durability = "async"
    steps_at_risk = 1

    _writer: ThreadPoolExecutor | None = None
    _writing: Future[None] | None = None

    async def write(self, driver: Driver, commit: Commit, *, may_lag: bool = False) -> None:
        if self.archive.instant or not may_lag or self._is_at_rest:
            return await super().write(driver, commit)
        from concurrent.futures import ThreadPoolExecutor

        await self._catch_up(driver)
        with self._lock:
            if not self._is_at_rest:
                self._writer = self._writer or ThreadPoolExecutor(1, "foldgraph-saver")
                self._writing = self._writer.submit(self._commit_after, self._writing, commit)
                self.busy = commit.busy
        return None

    def close(self) -> None:
        super().close()
        if self._writer:
            self._writer.shutdown(wait=False)

    async def _catch_up(self, driver: Driver) -> None:
        if self._writing:
            await driver.storing(self.archive, self._writing.result)

    def _commit_after(self, earlier: Future[None] | None, commit: Commit) -> None:
        if earlier:
            earlier.result()
        self._commit(commit)


class ExitThread(Thread):
    """`durability="exit"`: its runs use an `ExitRecorder`, which stores only where they rest."""

    durability = "exit"
    steps_at_risk = math.inf


DURABILITIES = {kind.durability: kind for kind in (Thread, LaggingThread, ExitThread)}
