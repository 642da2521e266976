"""Submitting runs to the workers, without the HTTP server."""

from __future__ import annotations

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Iterator
from typing import Any, NamedTuple

from foldgraph._runs.chores import following_others
from foldgraph._runs.database import open_for_runs
from foldgraph._runs.hub import Hub
from foldgraph._runs.refusals import Refused
from foldgraph._runs.request import Body, Name, RunRequest
from foldgraph._service import OPERATOR, Rules, Service
from foldgraph._service.runs import Cancelling
from foldgraph.temporal._queue import require_postgres
from foldgraph.temporal._runner import TemporalRunner


class Run(NamedTuple):
    """Names a run, for any process and for the HTTP API."""

    thread_id: str
    run_id: str


class RunError(Exception):
    """A run was refused, failed or was cancelled, or its result is no longer kept."""


class _ThreadRef(Body):
    thread_id: Name | None = None


class RunClient:
    """Submits runs and waits for them. `connect` makes one."""

    def __init__(self, hub: Hub, runner: TemporalRunner, queued_runs: int) -> None:
        self._hub, self._runs = hub, Service(hub, runner, Rules(queued_runs=queued_runs)).runs

    async def submit(
        self, graph: str, input: Any = None, *, thread_id: str | None = None, **options: Any
    ) -> Run:
        """Store a run. Once this returns, the run no longer depends on this process.

        Args:
            graph: The graph's id on the workers.
            input: Its input, in JSON's types.
            thread_id: The thread, which is created if it is new; by default a temporary one.
            **options: Other fields of the HTTP API's request for a run, such as `config`,
                `context`, `multitask_strategy` or `command={"resume": ...}`.
        """
        thread_id = _ThreadRef(thread_id=thread_id).thread_id
        fields = {"assistant_id": graph, "input": input, **options}
        try:
            as_sent = json.loads(json.dumps(fields))
        except TypeError as error:
            raise TypeError(
                f"A run is stored as JSON: {error}. Give messages and models as dicts, and a "
                'Command as command={"resume": ...}.'
            ) from None
        request = RunRequest.model_validate({"if_not_exists": "create", **as_sent})
        if request.webhook is not None:
            raise ValueError("webhook: only a server knows where they may go. Submit it there.")
        with _refusals():
            run = await self._runs.create(OPERATOR, thread_id, request, in_background=True)
        return Run(run.thread, run.id)

    async def result(self, run: Run) -> Any:
        """Wait for the state that a run ends in, in JSON's types.

        A run that paused has its interrupts under "__interrupt__".
        """
        hub = self._hub
        with _refusals():
            record = await self._runs.get(OPERATOR, *run)
            if not record.finished:
                with contextlib.suppress(Refused):  # the record says more exactly what happened
                    await hub.events.wait_for_end(*run)
                record = await self._runs.get(OPERATOR, *run)
        if record.error:
            told = f"{record.error['error']}: {record.error['message']}"
            raise RunError(f"Run {run.run_id} failed with {told}")
        if not record.finished:
            raise RunError(f"The client was closed before run {run.run_id} ended. The run goes on.")
        if record.status != "success":
            raise RunError(f"Run {run.run_id} was cancelled.")
        if (state := await hub.call(hub.events.result, record)) is None:
            raise RunError(f"The result of run {run.run_id} has expired. Read its thread's state.")
        return json.loads(state)

    async def cancel(self, run: Run) -> None:
        """Stop a run. The steps that it has committed stay."""
        with _refusals():
            await self._runs.cancel(OPERATOR, *run, Cancelling())


@contextlib.asynccontextmanager
async def connect(
    *,
    db: str,
    address: str | None = None,
    namespace: str | None = None,
    task_queue: str | None = None,
    queued_runs: int = 10_000,
) -> AsyncIterator[RunClient]:
    """Open a `RunClient`, in `async with`. It needs none of the graphs' code.

    Args:
        db: The PostgreSQL URL that the workers have.
        address: As for `TemporalRunner`.
        namespace: As for `TemporalRunner`.
        task_queue: As for `TemporalRunner`.
        queued_runs: A run is refused while this many are waiting or running.
    """
    require_postgres(db)
    runner = TemporalRunner(address, namespace=namespace, task_queue=task_queue)
    async with contextlib.AsyncExitStack() as stack:
        database = await asyncio.to_thread(open_for_runs, db)
        stack.push_async_callback(asyncio.to_thread, database.close)
        hub = await asyncio.to_thread(Hub, {}, database)
        await runner.start(hub)
        await stack.enter_async_context(following_others(hub))
        try:
            yield RunClient(hub, runner, queued_runs)
        finally:
            hub.end_streams()


@contextlib.contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        raise RunError(str(refusal)) from None
