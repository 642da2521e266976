"""The attempts that one process is making, for either runner."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Container

from foldgraph._runs.execution import MOST_LOST_ATTEMPTS, execute
from foldgraph._runs.hub import Hub
from foldgraph._runs.run_rows import RunRecord
from foldgraph.runtime import RunControl

_SUSPECT_AFTER = MOST_LOST_ATTEMPTS - 2


class Executor:
    """Gives each attempt a task of its own, so that it can be cancelled alone."""

    def __init__(self, hub: Hub) -> None:
        self.control = RunControl()
        self.running: dict[asyncio.Task[None], RunRecord] = {}
        self._hub = hub
        self._one_suspect = asyncio.Lock()

    async def attempt(self, run: RunRecord) -> None:
        """Make one attempt at `run`. Afterwards the database says whether it needs another."""
        # An attempt that was given up for dead may be in this very process.
        while stale := [task for task, each in self.running.items() if each.thread == run.thread]:
            self.cancel({self.running[task].id for task in stale})
            await asyncio.wait(stale)
        task = asyncio.create_task(self._in_turn(run))
        self.running[task] = run
        task.add_done_callback(self.running.pop)
        try:
            await asyncio.wait([task])
        finally:
            if not task.cancelling():
                task.cancel()
        if not task.cancelled():
            task.result()

    def cancel(self, run_ids: Container[str]) -> None:
        """Stop the attempts at these runs."""
        for task, run in self.running.items():
            if run.id in run_ids and not task.cancelling():
                task.cancel()

    async def stop_cancelled(self) -> None:
        """Stop the attempts at runs that any process has cancelled, with one query for them all."""
        if self.running:
            self.cancel(await self._hub.call(self._hub.runs.cancelled))

    async def _in_turn(self, run: RunRecord) -> None:
        # A run that kills its process cuts off all the others there too. So those that are near
        # the limit go one at a time, and only the one at fault reaches it.
        was_cut_off = run.status == "running" and not run.cancelled
        suspect = was_cut_off and _SUSPECT_AFTER <= run.lost + 1 < MOST_LOST_ATTEMPTS
        async with self._one_suspect if suspect else contextlib.nullcontext():
            if not self.control.drain_requested:
                await execute(self._hub, run.id, self.control)
