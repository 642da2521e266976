"""The runner that executes runs in the server's own process."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import logging
from concurrent.futures import ThreadPoolExecutor

from foldgraph._runs import telemetry
from foldgraph._runs.chores import repeating
from foldgraph._runs.executor import Executor
from foldgraph._runs.hub import Hub
from foldgraph._runs.ownership import Ownership
from foldgraph._runs.run_rows import RunRecord

_SECONDS_BEFORE_RETRY = 1.0
_SECONDS_BETWEEN_LOOKS = 0.25
_log = logging.getLogger("foldgraph.server")


class EmbeddedRunner:
    """Implements `Runner`, with one asyncio task for each thread that has work.

    It executes only while it has the database's `Ownership`. The database is the queue: `submit`
    merely spares a run the wait for the next look, which also finds the runs that other servers
    stored, and those whose commit was never acknowledged.
    """

    def __init__(self, most_at_once: int, ownership: Ownership) -> None:
        self._room = asyncio.Semaphore(most_at_once)
        self._ownership = ownership
        self._is_owner = False
        self._workers: dict[str, asyncio.Task[None]] = {}
        self._submitted: set[str] = set()
        self._chores = contextlib.AsyncExitStack()
        # Nodes may keep every shared thread busy, and the loss of the lock must still be noticed.
        self._asking = self._chores.enter_context(ThreadPoolExecutor(1, "foldgraph-lock"))

    async def start(self, hub: Hub) -> None:
        self._hub, self._executor = hub, Executor(hub)
        await self._check_ownership()
        if not self._is_owner:
            _log.info("Another server executes the runs. This one answers, and is next in line.")
        for what, chore in (
            ("check the right to execute runs", self._check_ownership),
            ("look for runs", self._look_for_runs),
        ):
            await self._chores.enter_async_context(repeating(_SECONDS_BETWEEN_LOOKS, what, chore))

    async def submit(self, run: RunRecord) -> None:
        self._submitted.add(run.thread)
        self._attend(run.thread, run if run.is_first else None)

    async def cancel(self, thread_id: str, run_id: str) -> None:
        self._executor.cancel({run_id})

    async def stop(self) -> None:
        self._executor.control.request_drain()
        if self._workers:
            await asyncio.wait(self._workers.values())
        await self._chores.aclose()
        await asyncio.to_thread(self._ownership.close)
        telemetry.EXECUTING.set(0)

    async def _check_ownership(self) -> None:
        was_owner, loop = self._is_owner, asyncio.get_running_loop()
        self._is_owner = await loop.run_in_executor(self._asking, self._ownership.hold)
        telemetry.EXECUTING.set(self._is_owner)
        if self._is_owner and not was_owner:
            _log.info("This server executes the runs.")
        elif was_owner and not self._is_owner:
            _log.warning("Lost the right to execute runs. Whoever gets it will go on with them.")
            for worker in self._workers.values():
                worker.cancel()

    async def _look_for_runs(self) -> None:
        if self._is_owner:
            threads, cancelled = await self._hub.call(self._hub.runs.queue)
            for thread_id in threads:
                self._attend(thread_id)
            self._executor.cancel(cancelled)

    def _attend(self, thread_id: str, alone: RunRecord | None = None) -> None:
        if not self._is_owner or self._executor.control.drain_requested:
            self._submitted.discard(thread_id)
        elif thread_id not in self._workers:
            # A run must not inherit the context of whichever request happened to start its worker.
            self._submitted.discard(thread_id)
            work = self._work(thread_id, alone)
            worker = asyncio.create_task(work, context=contextvars.Context())
            self._workers[thread_id] = worker
            worker.add_done_callback(lambda _: self._worker_ended(thread_id))

    def _worker_ended(self, thread_id: str) -> None:
        del self._workers[thread_id]
        if thread_id in self._submitted:
            self._attend(thread_id)

    async def _work(self, thread_id: str, alone: RunRecord | None) -> None:
        """Take a thread's runs in turn. If one is known to be `alone`, no query need find it."""
        hub = self._hub
        while not self._executor.control.drain_requested:
            try:
                async with self._room:
                    if run := alone or await hub.call(hub.runs.next, thread_id):
                        await self._executor.attempt(run)
            except Exception as error:
                _log.warning("Thread %r will be tried again: %s", thread_id, error)
                await asyncio.sleep(_SECONDS_BEFORE_RETRY)
                alone = None
                continue
            if alone or run is None:
                return
