"""The runner that executes runs in the server's own process."""

from __future__ import annotations

import asyncio
import contextvars
import logging

from foldgraph._runs.executor import Executor
from foldgraph._runs.hub import Hub
from foldgraph._runs.records import RunRecord

_SECONDS_BEFORE_RETRY = 1.0
_log = logging.getLogger("foldgraph.server")


class EmbeddedRunner:
    """Implements `Runner`, with one asyncio task for each thread that has work."""

    def __init__(self, most_at_once: int) -> None:
        self._most_at_once = most_at_once
        self._workers: dict[str, asyncio.Task[None]] = {}
        self._submitted: set[str] = set()

    async def start(self, hub: Hub) -> None:
        self._hub, self._executor = hub, Executor(hub)
        self._room = asyncio.Semaphore(self._most_at_once)
        for thread_id in await hub.call(hub.records.threads_with_work):
            self._attend(thread_id)

    async def submit(self, run: RunRecord) -> None:
        self._attend(run.thread)

    async def cancel(self, thread_id: str, run_id: str) -> None:
        self._executor.cancel({run_id})

    async def stop(self) -> None:
        self._executor.control.request_drain()
        await asyncio.gather(*self._workers.values())

    def _attend(self, thread_id: str) -> None:
        self._submitted.add(thread_id)
        if thread_id not in self._workers:
            # A run must not inherit the context of whichever request happened to start its worker.
            work = self._work_through(thread_id)
            self._workers[thread_id] = asyncio.create_task(work, context=contextvars.Context())

    async def _work_through(self, thread_id: str) -> None:
        try:
            while not self._executor.control.drain_requested:
                self._submitted.discard(thread_id)
                try:
                    async with self._room:
                        found = await self._attempt_next(thread_id)
                except Exception as error:
                    _log.warning("Thread %r will be tried again: %s", thread_id, error)
                    await asyncio.sleep(_SECONDS_BEFORE_RETRY)
                    continue
                if not found and thread_id not in self._submitted:
                    return
        finally:
            del self._workers[thread_id]

    async def _attempt_next(self, thread_id: str) -> bool:
        run = await self._hub.call(self._hub.records.next_run, thread_id)
        if run is not None:
            await self._executor.attempt(run)
        return run is not None
