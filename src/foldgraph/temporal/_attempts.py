"""The activity: one attempt at a thread's next run.

It straddles two event loops. Temporal's loop only sends heartbeats, and the graphs run on another,
so a node that blocks its loop does not get the worker taken for dead.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import logging

from temporalio import activity
from temporalio.client import AsyncActivityHandle
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from foldgraph._runs.executor import Executor
from foldgraph._runs.factories import Occasion
from foldgraph._runs.hub import Hub
from foldgraph._runs.run_rows import RunRecord
from foldgraph._storage.rewriting import heads_in_use
from foldgraph.checkpoint._saver import own_archive
from foldgraph.deploy._subgraphs import graph_of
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
        # While a new graph or version is being rolled out, only some workers have it. In the end
        # one of those that lack it makes the attempt, which fails the run and says why.
        may_leave_it = refused_for < self._missing_graph_seconds and not run.cancelled
        if may_leave_it and (run.graph not in hub.graphs or await self._is_newer(run)):
            return "no graph"
        if run.status == "running":
            # A task that reached this worker while it was frozen has since gone to another, and
            # must not take the run from there. Its heartbeat raises.
            await handle.heartbeat()
        await self.executor.attempt(run)
        return "more" if await hub.call(hub.runs.next, thread_id) else "idle"

    async def _is_newer(self, run: RunRecord) -> bool:
        """Whether a later version of the graph, or of a subgraph, has stored the run's thread."""
        hub = self._hub
        # The attempt itself tells of a thread that cannot be read, or of a factory that fails.
        with contextlib.suppress(Exception):
            _, _, heads = await hub.call(heads_in_use, own_archive(hub.saver), run.thread)
            if versioned := [each.checkpoint for each in heads if each.checkpoint.version > 1]:
                occasion = Occasion(
                    "threads.read", {"configurable": {"thread_id": run.thread}}, None
                )
                async with hub.graphs.open(run.graph, occasion) as root:
                    graphs = ((each, graph_of(root, [each])) for each in versioned)
                    return any(g and each.version > g._plan.version for each, g in graphs)
        return False
