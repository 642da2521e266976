"""Running several tool calls of one node side by side."""

from __future__ import annotations

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from langchain_core.messages import ToolCall

from foldgraph._current import CURRENT_ATTEMPT
from foldgraph._engine.drivers import SideBySide, new_driver
from foldgraph._engine.events import InterruptSwallowed
from foldgraph._engine.interrupts import refused_interrupt
from foldgraph._engine.run import Attempt
from foldgraph._engine.tasks.calls import keep, recall, tool_call
from foldgraph._interop.shortcuts import ambient
from foldgraph.errors import GraphBubbleUp, GraphInterrupt, ParentCommand, UnstorableValueError

Perform = Callable[[ToolCall, Any, bool], Awaitable[Any]]
"""Gives the result of a call, from the call, its config and whether it is on the event loop."""


class _Job(NamedTuple):
    """One tool call, with its place among the node's calls, and its attempt if it is in a graph."""

    position: int
    call: ToolCall
    attempt: Attempt | None


async def perform_together(
    perform: Perform, calls: Sequence[ToolCall], config: Any, caller: Attempt | None, on_loop: bool
) -> list[Any]:
    """The results in call order. Each call has its own interrupts, whatever order they run in."""
    jobs = _jobs(calls, caller)
    results = dict(found for job in jobs if (found := _recall(job)))
    due = [job for job in jobs if job.position not in results]
    signals: dict[int, BaseException] = {}
    failures: list[BaseException] = []

    async def work(job: _Job, on_loop: bool) -> None:
        own = config
        if job.attempt:
            own = {
                **config,
                "configurable": config["configurable"] | job.attempt.own_configurable(),
            }
            CURRENT_ATTEMPT.set(job.attempt)
        try:
            with ambient(own):
                results[job.position] = await perform(job.call, own, on_loop)
        except BaseException as error:  # a cancellation too, which the driver would not report
            # An answer that was refused spares the other calls, which were answered too.
            if isinstance(error, GraphBubbleUp) or refused_interrupt(error):
                signals[job.position] = error
            else:
                failures.append(error)

    driver = new_driver(on_loop, config.get("max_concurrency"))
    try:
        async with SideBySide(driver, work, due) as group:
            while group.has_work:
                await group.next_ended()
                if failures:
                    group.give_up()
        if not (failures or all(isinstance(each, ParentCommand) for each in signals.values())):
            # The node will run again, and the tools that have finished must not act twice.
            for position, call, attempt in due:
                if attempt and position in results:
                    writes = [("call", call), ("result", results[position]), *attempt.pushed]
                    with suppress(UnstorableValueError):  # then it does, as the rest of its node
                        await keep(attempt, driver, writes)
    finally:
        driver.close()
    if failures:
        raise failures[0]
    _pass_signals_on([signals[position] for position in sorted(signals)])
    for job in jobs:
        if job.attempt and job.attempt.unanswered:  # a tool swallowed its interrupt
            job.attempt.emit(InterruptSwallowed(job.attempt.unanswered))
    return [results[job.position] for job in jobs]


def _jobs(calls: Sequence[ToolCall], caller: Attempt | None) -> list[_Job]:
    batch = next(caller.call_positions) if caller else 0
    repeats: Counter[str | None] = Counter()  # some models give every call the same id
    jobs = []
    for position, call in enumerate(calls):
        key = batch, call["id"], repeats[call["id"]]
        jobs.append(_Job(position, call, caller and tool_call(caller, key)))
        repeats[call["id"]] += 1
    return jobs


def _recall(job: _Job) -> tuple[int, Any] | None:
    """The position of `job` and its result from before a pause, unless the call was edited."""
    if not (job.attempt and (writes := recall(job.attempt))):
        return None
    (_, call), (_, result), *pushed = writes
    if call != job.call:
        return None
    job.attempt.push(pushed)
    return job.position, result


def _pass_signals_on(signals: Sequence[BaseException]) -> None:
    """Raise, as one exception, the pauses or commands that the calls ended with."""
    for signal in signals:
        if not isinstance(signal, GraphInterrupt | ParentCommand):
            raise signal
    if pauses := [each for each in signals if isinstance(each, GraphInterrupt)]:
        raise GraphInterrupt(tuple(one for each in pauses for one in each.args[0]))
    if signals:
        raise ParentCommand(*(command for each in signals for command in each.args))
