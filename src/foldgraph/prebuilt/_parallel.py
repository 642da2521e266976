"""Running several tool calls of one node side by side."""

from __future__ import annotations

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import ToolCall

from foldgraph._current import CURRENT_TASK
from foldgraph._engine.configs import TASK_KEY
from foldgraph._engine.drivers import AsyncDriver, Driver, SyncDriver
from foldgraph._engine.task import Task
from foldgraph._interop.reports import ambient
from foldgraph.errors import GraphBubbleUp, GraphInterrupt, ParentCommand, UnstorableValueError

Perform = Callable[[ToolCall, Any, bool], Awaitable[Any]]
"""Gives the result of a call, from the call, its config and whether it is on the event loop."""


@dataclass
class _Job:
    call: ToolCall
    part: Task | None = None
    result: Any = None
    error: BaseException | None = None


async def perform_together(
    perform: Perform, calls: Sequence[ToolCall], config: Any, task: Task | None, on_loop: bool
) -> list[Any]:
    """The results in call order. Each call has its own interrupts, whatever order they run in."""
    jobs = [_Job(call) for call in calls]
    if task:
        _give_parts(jobs, task)
    due = [job for job in jobs if not _recall(job)]
    failures: list[BaseException] = []

    async def work(job: _Job, on_loop: bool) -> None:
        own = config
        if job.part:
            own_place = {TASK_KEY: job.part, "checkpoint_ns": job.part.ns}
            own = {**config, "configurable": config["configurable"] | own_place}
            CURRENT_TASK.set(job.part)
        try:
            with ambient(own):
                job.result = await perform(job.call, own, on_loop)
        except GraphBubbleUp as signal:
            job.error = signal
        except BaseException as error:  # a cancellation too, which the driver would not report
            failures.append(error)

    driver = (AsyncDriver if on_loop else SyncDriver)(config.get("max_concurrency"))
    try:
        async with aclosing(driver.side_by_side(work, due)) as progress:
            async for _ in progress:
                if failures:
                    driver.give_up()
        if not failures and any(isinstance(job.error, GraphInterrupt) for job in due):
            await _keep([job for job in due if job.error is None], driver)
    finally:
        driver.close()
    if failures:
        raise failures[0]
    _pass_signals_on([job.error for job in jobs if job.error])
    for job in jobs:
        if task and job.part and job.part.unanswered:
            task.unanswered = job.part.unanswered  # a tool swallowed its interrupt
    return [job.result for job in jobs]


def _give_parts(jobs: Sequence[_Job], task: Task) -> None:
    batch = next(task.part_calls)
    repeats: Counter[str | None] = Counter()  # some models give every call the same id
    for job in jobs:
        call_id = job.call["id"]
        job.part = task.part(task.name, (batch, call_id, repeats[call_id]))
        repeats[call_id] += 1


async def _keep(finished: Sequence[_Job], driver: Driver) -> None:
    """Store the results of calls beside one that pauses, so that their tools do not act twice."""
    for job in finished:
        if job.part and (recorder := job.part.run.recorder):
            job.part.writes, job.part.done = [("call", job.call), ("result", job.result)], True
            with suppress(UnstorableValueError):  # then it runs again, as the rest of its node does
                await recorder.save_part(job.part, driver)


def _recall(job: _Job) -> bool:
    """Give `job` its result from before a pause, unless the call has been edited since."""
    if not (job.part and (recorder := job.part.run.recorder) and recorder.recall(job.part)):
        return False
    (_, call), (_, job.result) = job.part.writes
    return bool(call == job.call)


def _pass_signals_on(signals: Sequence[BaseException]) -> None:
    """Raise, as one exception, the pauses or commands that the calls ended with."""
    for signal in signals:
        if not isinstance(signal, GraphInterrupt | ParentCommand):
            raise signal
    if pauses := [each for each in signals if isinstance(each, GraphInterrupt)]:
        raise GraphInterrupt(tuple(question for each in pauses for question in each.args[0]))
    if signals:
        raise ParentCommand(*(command for each in signals for command in each.args))
