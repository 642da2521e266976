"""The activity: one attempt at a thread's next run.

It straddles two event loops. Temporal's loop only sends heartbeats, and the graphs run on another,
so a node that blocks its loop does not get the worker taken for dead.
"""

from __future__ import annotations

import asyncio
import contextvars
import logging

from temporalio import activity
from temporalio.client import AsyncActivityHandle
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from foldgraph._runs.executor import Executor
from foldgraph._runs.hub import Hub
from foldgraph.temporal._workflow import ACTIVITY, Outcome

SECONDS_BETWEEN_HEARTBEATS = 1.0
_ALREADY_LOGGED = ApplicationErrorCategory.BENIGN
_log = logging.getLogger("foldgraph.temporal")


class Attempts:
    """One worker's attempts. Make it on the loop that is to run the graphs."""

    def __init__(self, hub: Hub, missing_graph_seconds: float) -> None:
        self.executor = Executor(hub)
        self._hub = hub
        self._missing_graph_seconds = missing_graph_seconds
        self._graphs_loop = asyncio.get_running_loop()
        self._context = contextvars.copy_context()

    @activity.defn(name=ACTIVITY)
    async def attempt(self, thread_id: str, refused_for: float) -> Outcome:
        """Runs on Temporal's loop, which cancels it if the attempt was given up for dead."""
        handle = activity.client().get_async_activity_handle(task_token=activity.info().task_token)
        work = self._attempt_next(thread_id, refused_for, handle)
        # Nodes get the worker's context: the activity's own works only on this loop.
        outcome = asyncio.wrap_future(
            self._context.run(asyncio.run_coroutine_threadsafe, work, self._graphs_loop)
        )
        try:
            while not (await asyncio.wait([outcome], timeout=SECONDS_BETWEEN_HEARTBEATS))[0]:
                activity.heartbeat()
            return outcome.result()
        except Exception as error:
            _log.warning("Thread %r will be tried again: %s", thread_id, error)
            raise ApplicationError(type(error).__name__, category=_ALREADY_LOGGED) from None
        finally:
            outcome.cancel()

    async def _attempt_next(
        self, thread_id: str, refused_for: float, handle: AsyncActivityHandle
    ) -> Outcome:
        hub = self._hub
        run = await hub.call(hub.runs.next, thread_id)
        if run is None:
            return "idle"
        if self.executor.control.drain_requested:
            return "more"
        # While a new graph is being rolled out, only some workers have it. In the end one of those
        # that lack it makes the attempt, which fails the run and names the graphs that there are.
        lacks_graph = run.graph not in hub.graphs and not run.cancelled
        if lacks_graph and refused_for < self._missing_graph_seconds:
            return "no graph"
        if run.status == "running":
            # A task that reached this worker while it was frozen has since gone to another, and
            # must not take the run from there. Its heartbeat raises.
            await handle.heartbeat()
        await self.executor.attempt(run)
        return "more" if await hub.call(hub.runs.next, thread_id) else "idle"
