"""The worker."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AsyncExitStack
from datetime import timedelta
from typing import Any

from langgraph_sdk import Auth
from temporalio.worker import Worker

from foldgraph._runs import ownership, telemetry
from foldgraph._runs.chores import following_others, repeating, upkeep
from foldgraph._runs.database import open_for_runs
from foldgraph._runs.hub import Hub
from foldgraph._service import Rules, Service
from foldgraph._sql import Database, postgres
from foldgraph.server import ServerLimits, _loopback
from foldgraph.temporal._attempts import SECONDS_BETWEEN_HEARTBEATS, Attempts
from foldgraph.temporal._queue import Queue, require_postgres
from foldgraph.temporal._runner import TemporalRunner
from foldgraph.temporal._upkeep import Strays, free_locks
from foldgraph.temporal._workflow import ThreadWorkflow

_log = logging.getLogger("foldgraph.temporal")


async def run_worker(
    graphs: Mapping[str, Any],
    *,
    db: str,
    address: str | None = None,
    namespace: str | None = None,
    task_queue: str | None = None,
    concurrent_runs: int = 256,
    missing_graph_seconds: float = 30,
    event_seconds: float = 3600,
    auth: Auth | None = None,
    store: Mapping[str, Any] | None = None,
    record: bool = False,
) -> None:
    """Execute runs on this event loop until cancelled.

    Cancelling it drains: each run finishes its step, and is left to the other workers.

    Args:
        graphs: As for `Server`.
        db: The PostgreSQL URL that the servers have.
        address: As for `TemporalRunner`.
        namespace: As for `TemporalRunner`.
        task_queue: As for `TemporalRunner`.
        concurrent_runs: Runs that this worker executes at once.
        missing_graph_seconds: How long a run is offered to the other workers before it fails, if
            this one lacks its graph, or has an older version of that than its thread.
        event_seconds: How long after its end a run's stream and result are kept.
        auth: The servers', by which to judge what a node asks of `get_client()`.
        store: As for `Server`.
        record: As for `Server`.
    """
    require_postgres(db)
    if concurrent_runs < 1 or event_seconds <= 0:
        raise ValueError("concurrent_runs and event_seconds must be above 0")
    queue = await Queue.connect(address, namespace, task_queue)
    async with AsyncExitStack() as stack:

        async def opened(size: int) -> Database:
            named = {"application_name": f"foldgraph worker {queue.name}"}
            database = await asyncio.to_thread(open_for_runs, db, max_size=size, kwargs=named)
            stack.push_async_callback(asyncio.to_thread, database.close)
            return database

        right = await asyncio.to_thread(ownership.claim, db, alone=False)
        stack.push_async_callback(asyncio.to_thread, right.close)
        hub = await asyncio.to_thread(Hub, graphs, await opened(postgres.POOL_SIZE), store, record)
        runner = TemporalRunner(address, namespace=namespace, task_queue=task_queue)
        await runner.start(hub)
        service = Service(hub, runner, Rules(auth=auth))
        stack.enter_context(_loopback.offered(service, ServerLimits()))
        spare = await opened(1)  # all of the pool may be waiting for a frozen worker's locks
        attempts, strays = Attempts(hub, missing_graph_seconds), Strays(hub, queue)

        async def revive() -> None:
            await strays.revive({run.thread for run in attempts.executor.running.values()})

        async def keep_servers_from_executing() -> None:
            telemetry.EXECUTING.set(await asyncio.to_thread(right.hold))

        for seconds, what, chore in (
            (0.2, "look for cancelled runs", attempts.executor.stop_cancelled),
            (1, "renew the lock", keep_servers_from_executing),
            (1, "look for held locks", lambda: spare.offload(free_locks, spare)),
            (2, "look for runs without a workflow", revive),
        ):
            await stack.enter_async_context(repeating(seconds, what, chore))
        await stack.enter_async_context(upkeep(hub, runner, event_seconds))
        await stack.enter_async_context(following_others(hub))
        _log.info("Working on %s from task queue %r", ", ".join(hub.graphs), queue.name)
        await _work(queue, attempts, concurrent_runs)


async def _work(queue: Queue, attempts: Attempts, concurrent_runs: int) -> None:
    """Poll from a thread of Temporal's own, and drain when cancelled."""
    stop: Future[None] = Future()
    thread = ThreadPoolExecutor(1, thread_name_prefix="foldgraph-temporal")
    poll = _poll(queue, attempts, concurrent_runs, stop)
    polling = asyncio.wrap_future(thread.submit(asyncio.run, poll))
    thread.shutdown(wait=False)
    try:
        await asyncio.shield(polling)
    finally:
        attempts.executor.control.request_drain()
        if not stop.done():
            stop.set_result(None)
        unfinished: list[asyncio.Future[Any]] = [polling, *attempts.executor.running]
        await asyncio.wait(unfinished)


async def _poll(queue: Queue, attempts: Attempts, concurrent_runs: int, stop: Future[None]) -> None:
    async with Worker(
        queue.client,
        task_queue=queue.name,
        workflows=[ThreadWorkflow],
        activities=[attempts.attempt],
        max_concurrent_activities=concurrent_runs,
        # Left to the SDK, heartbeats would be held back for most of their timeout.
        max_heartbeat_throttle_interval=timedelta(seconds=SECONDS_BETWEEN_HEARTBEATS / 2),
        # A workflow's tasks wait this long for the worker that last had it, which may be dead.
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=1),
        # An eager attempt would go back to the worker that has just declined it.
        disable_eager_activity_execution=True,
        graceful_shutdown_timeout=timedelta(days=365),  # a drain waits for the step, however long
    ):
        await asyncio.wrap_future(stop)
