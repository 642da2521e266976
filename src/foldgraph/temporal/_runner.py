"""The runner that hands runs to Temporal's workers."""

from __future__ import annotations

import asyncio
import logging

from temporalio.service import RPCError

from foldgraph._runs.hub import Hub
from foldgraph._runs.run_rows import RunRecord
from foldgraph.temporal._queue import NEEDS_POSTGRES, Queue

_SECONDS_FOR_A_SIGNAL = 2.0  # the SDK's own retries take 10 s, whatever its rpc_timeout
_log = logging.getLogger("foldgraph.temporal")


class TemporalRunner:
    """Pass it as `Server(runner=...)`, and workers execute that server's runs.

    TLS, the API key and whatever is left out here come from Temporal's client configuration: its
    `TEMPORAL_*` variables and `temporal.toml`. The methods are for the server to call.

    Args:
        address: Temporal's `host:port`.
        namespace: Its namespace.
        task_queue: The queue that the workers poll: by default `TEMPORAL_TASK_QUEUE`, or else
            "foldgraph". Each database needs one of its own.
    """

    def __init__(
        self,
        address: str | None = None,
        *,
        namespace: str | None = None,
        task_queue: str | None = None,
    ) -> None:
        self._place = address, namespace, task_queue

    async def start(self, hub: Hub) -> None:
        """Connect to Temporal."""
        if hub.database.dialect != "postgres":
            raise ValueError(NEEDS_POSTGRES)
        self._queue = await Queue.connect(*self._place)

    async def submit(self, run: RunRecord) -> None:
        """Tell Temporal of a stored run. If that fails, a worker finds the run in the database."""
        try:
            await asyncio.wait_for(self._queue.wake(run.thread), _SECONDS_FOR_A_SIGNAL)
        except (RPCError, TimeoutError) as error:
            _log.warning(
                "Run %s is stored, and will start when Temporal answers: %r", run.id, error
            )

    async def cancel(self, thread_id: str, run_id: str) -> None:
        """Nothing need be sent: a run's worker watches for the mark in the database."""

    async def stop(self) -> None:
        """Nothing need be stopped: the runs go on."""
