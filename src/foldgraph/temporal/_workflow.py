"""The workflow that keeps one thread's runs in order.

The database says which run is next, so a signal only says "look again". Signals may then come in
any order, or twice, and the history holds no more than the thread's id.
"""

from __future__ import annotations

from datetime import timedelta
from typing import Literal

from temporalio import workflow
from temporalio.common import RetryPolicy

ACTIVITY = "foldgraph.attempt"
HEARTBEAT_TIMEOUT = timedelta(seconds=5)

Outcome = Literal["idle", "more", "no graph"]

# The activity fails only when its worker or the database is lost; a node's error is a result.
_RETRIES = RetryPolicy(
    initial_interval=timedelta(seconds=0.1), maximum_interval=timedelta(seconds=5)
)
_NO_LIMIT = timedelta(days=3650)  # Temporal insists on one; a run has its own
_MOST_EVENTS = 200  # a worker that takes a workflow over replays them all
_BEFORE_ASKING_ANOTHER_WORKER = 0.2


@workflow.defn(name="foldgraph.thread", sandboxed=False)
class ThreadWorkflow:
    """Lives while its thread has unfinished runs."""

    def __init__(self) -> None:
        self._woken = False

    @workflow.signal
    def wake(self) -> None:
        """A run has been stored."""
        self._woken = True

    @workflow.run
    async def run(self, thread_id: str, refused_for: float) -> None:
        """`refused_for` is how many seconds the next run has met only workers without its graph."""
        while workflow.info().get_current_history_length() < _MOST_EVENTS:
            self._woken = False
            outcome = await workflow.execute_activity(
                ACTIVITY,
                args=[thread_id, refused_for],
                start_to_close_timeout=_NO_LIMIT,
                heartbeat_timeout=HEARTBEAT_TIMEOUT,
                retry_policy=_RETRIES,
            )
            if outcome == "no graph":
                since = workflow.time()
                await workflow.sleep(_BEFORE_ASKING_ANOTHER_WORKER)
                refused_for += workflow.time() - since
            elif outcome == "more" or self._woken:
                refused_for = 0.0
            else:
                # Temporal refuses this ending if a signal has come meanwhile, and asks again.
                return
        workflow.continue_as_new(args=[thread_id, refused_for])
