"""Performing a task: each attempt calls the node, reads its writes, and asks its routers.

An attempt returns a `Result` and raises only what cancels it. Retries, the error handler and the
cache are decisions about those results.
"""

from __future__ import annotations

import functools
import sys
import time
from collections.abc import Coroutine, Sequence
from typing import Any

from foldgraph._current import CURRENT_ATTEMPT
from foldgraph._engine.callee import Callee
from foldgraph._engine.drivers import Driver, SyncDriver, finish
from foldgraph._engine.events import InterruptSwallowed, NodeReturned
from foldgraph._engine.interrupts import refused_interrupt
from foldgraph._engine.matching import StartOver
from foldgraph._engine.plan import Router
from foldgraph._engine.run import Attempt, Run, Work
from foldgraph._engine.task import (
    ArgumentTask,
    Drained,
    Failed,
    Finished,
    Paused,
    Result,
    Target,
    ToParent,
    WrittenTask,
)
from foldgraph._engine.tasks.writes import read_result, routed_targets
from foldgraph._state.fold import State, StepRejected, Update
from foldgraph.errors import (
    GraphBubbleUp,
    GraphInterrupt,
    LimitExceededError,
    MigrationError,
    NodeCancelledError,
    NodeError,
    ParentCommand,
    StateWarning,
    ThreadConflictError,
)
from foldgraph.types import RetryPolicy

_NOT_THE_NODES_FAULT = (StateWarning, ThreadConflictError, NodeCancelledError, MigrationError)
_NAP = 0.05
_WAIT_FOR_SUBGRAPHS = 5.0
"""Seconds. Such a step may itself be waiting for the part of the node that has paused."""


def perform(attempt: Attempt, on_loop: bool) -> Coroutine[Any, Any, Result]:
    """Carry a task to its result, beginning with `attempt`."""
    if attempt.node.guarded and not isinstance(attempt.task, WrittenTask):
        return _guarded(attempt, on_loop)
    return _try(attempt, on_loop)


async def route_again(run: Run, result: Finished, driver: Driver) -> Result:
    """`result`, with its routers asked once more."""
    written = WrittenTask(result.by, result.update, result.commanded, label=result.task.label)
    again = await driver.alone(_try, Attempt(run, written))
    if isinstance(again, Finished):
        return result._replace(routed=again.routed)
    return again._replace(task=result.task)


async def call_alone(attempt: Attempt, given: Any) -> Any:
    """What the attempt's node returns for `given`, outside any step."""

    async def work(attempt: Attempt, on_loop: bool) -> Any:
        CURRENT_ATTEMPT.set(attempt)
        callee = attempt.node.callee
        return await call_callee(attempt, callee, on_loop, given) if callee else given

    return await attempt.run.driver.alone(work, attempt)


# One attempt


async def _try(attempt: Attempt, on_loop: bool) -> Result:
    run = attempt.run
    if on_loop and attempt.node.blocking and run.can_leave_the_loop(attempt.task, attempt.node):
        # One hop serves the node and its routers.
        result: Result = await run.driver.blocking(lambda: finish(_try(attempt, False)))
        return result
    CURRENT_ATTEMPT.set(attempt)
    try:
        position = run.position
        given = attempt.task.given(position.state, position.step, run.last_step)
        if not run.listeners.wrappers:
            return await _node_and_routers(attempt, on_loop, given)
        work: Work = functools.partial(_node_and_routers, attempt, on_loop)
        for wrapper in run.listeners.wrappers:
            work = functools.partial(wrapper.around_node, attempt, on_loop, work)
        return await work(given)  # type: ignore[no-any-return]
    except Exception as error:  # from the node's view, or from a wrapper
        return _ended_by(attempt, error)
    except StartOver:
        return await _try(attempt.over_again(), on_loop)
    except BaseException as error:
        if not _cancelled_itself(error, on_loop):
            raise
        cancelled = NodeCancelledError(attempt.node.name)
        cancelled.__cause__ = error
        return Failed(attempt.task, cancelled, attempt.failure)
    finally:
        attempt.is_over = True
        if attempt.subgraph_calls:  # it refers back to the attempt, and may hold a large state
            attempt.subgraph_calls.last = None


async def _node_and_routers(attempt: Attempt, on_loop: bool, given: Any) -> Result:
    run, task, node = attempt.run, attempt.task, attempt.node
    try:
        if type(task) is WrittenTask:
            update, commanded, returned = task.update, task.commanded, given
        else:
            callee = node.callee
            assert callee is not None
            try:
                if task.timeout or node.timeout or run.bounds:
                    returned = await _call_in_time(attempt, callee, on_loop, given)
                elif callee.call and not on_loop:  # the usual cases, without a further coroutine
                    returned = callee.call(given, attempt)
                elif callee.acall and on_loop:
                    returned = await callee.acall(given, attempt)
                else:
                    returned = await call_callee(attempt, callee, on_loop, given)
                if type(returned) is not dict and (other := callee.delegate(returned)):
                    returned = await call_callee(attempt, other, on_loop, given)
                value = returned
            except ParentCommand as passed_up:
                returned, commands = passed_up, passed_up.args
                value = commands[0] if len(commands) == 1 else commands
            except BaseException as error:
                await _wind_down(attempt, on_loop, given, error)
                raise
            if attempt.background:
                await attempt.background.settle(None, on_loop)
            update, commanded = read_result(attempt, value)
            if NodeReturned in run.listeners.handlers:
                attempt.emit(NodeReturned(given, value, update))
            if attempt.unanswered:
                attempt.emit(InterruptSwallowed(attempt.unanswered))
        if not node.routers:
            return Finished(task, node, update, commanded, (), returned, None, attempt.failure)
        # With nothing else to write in this step and no retry to come, the fold is the step's.
        is_for_good = attempt.is_alone and not task.node.guarded
        state = run.fold([update]) if is_for_good else run.preview(update)
        routed = await _route(attempt, on_loop, state, returned)
        kept = state if is_for_good else None
        return Finished(task, node, update, commanded, routed, returned, kept, attempt.failure)
    except (Exception, SystemExit) as error:  # in an asyncio task, an exit would stop the loop
        return _ended_by(attempt, error)


async def _wind_down(attempt: Attempt, on_loop: bool, given: Any, error: BaseException) -> None:
    """After a node has raised, wait for what it has started, so that no commit comes later."""
    if not isinstance(attempt.task, ArgumentTask):
        attempt.task.node.view.explain(error, given, f"node {attempt.node.name!r}")
    if attempt.background:
        await attempt.background.settle(error, on_loop)
    # asyncio.gather passes the first exception on, and leaves its other subgraphs running. Before
    # a pause or a drain they may finish their present step, so that its nodes do not run again.
    subgraphs, began = attempt.subgraph_calls, time.monotonic()
    while subgraphs and subgraphs.stop() and isinstance(error, GraphBubbleUp | StartOver):
        if (waited := time.monotonic() - began) > _WAIT_FOR_SUBGRAPHS:
            break
        await (attempt.run.driver if on_loop else SyncDriver()).sleep(min(waited / 4, _NAP) + 0.001)


def _ended_by(attempt: Attempt, error: BaseException) -> Result:
    task, failure = attempt.task, attempt.failure
    if isinstance(error, GraphInterrupt):
        return Paused(task, error, failure)
    if isinstance(error, ParentCommand):
        return ToParent(task, error, failure)
    if isinstance(error, GraphBubbleUp):
        return Drained(task, error, failure)
    is_rejected = isinstance(error, StepRejected)
    error = error.error if isinstance(error, StepRejected) else error
    note = f"During task with name {attempt.node.name!r} and id {attempt.id!r}"
    if note not in getattr(error, "__notes__", ()):
        error.add_note(note)
    return Failed(task, error, failure, is_rejected)


def _cancelled_itself(error: BaseException, on_loop: bool) -> bool:
    asyncio = sys.modules.get("asyncio")
    if asyncio is None or not isinstance(error, asyncio.CancelledError):
        return False
    return not (on_loop and asyncio.current_task().cancelling())


async def _call_in_time(attempt: Attempt, callee: Callee, on_loop: bool, given: Any) -> Any:
    timeout, bounds = attempt.timeout, attempt.run.bounds
    if on_loop and callee.acall and (timeout or (bounds and bounds.deadline)):
        from foldgraph._engine.tasks.timeouts import within_time

        return await within_time(attempt, functools.partial(callee.acall, given, attempt))
    if timeout:
        raise ValueError(
            f"Node {attempt.node.name!r} has a timeout, but is running as sync code, which cannot "
            "be cancelled. Make it `async def`, and run the graph with ainvoke or astream."
        )
    returned = await call_callee(attempt, callee, on_loop, given)
    if bounds:
        bounds.node_returned()
    return returned


async def call_callee(attempt: Attempt, callee: Callee, on_loop: bool, given: Any) -> Any:
    if on_loop and callee.acall:
        return await callee.acall(given, attempt)
    if callee.call is None:
        raise TypeError(
            f"No synchronous function provided to {attempt.node.name!r}: {callee.name}() is "
            "async. Run the graph with ainvoke or astream."
        )
    if on_loop:
        return await attempt.run.driver.blocking(callee.call, given, attempt)
    return callee.call(given, attempt)


# Routers


async def _route(attempt: Attempt, on_loop: bool, state: State, returned: Any) -> Sequence[Target]:
    run = attempt.run
    routed: list[Target] = []
    for router in attempt.node.routers:
        given = _router_input(router, state, run.position.step, run.last_step, returned)
        try:
            if run.listeners.wrappers:
                work: Work = functools.partial(call_callee, attempt, router.callee, on_loop)
                for wrapper in run.listeners.wrappers:
                    work = functools.partial(wrapper.around_router, attempt, router, on_loop, work)
                choice = await work(given)
            elif router.callee.call and not on_loop:
                choice = router.callee.call(given, attempt)
            else:
                choice = await call_callee(attempt, router.callee, on_loop, given)
        except (KeyError, AttributeError) as error:
            router.view.explain(error, given, f"the router of {attempt.node.name!r}")
            raise
        if type(choice) is str and router.targets is None and choice in run.plan.nodes:
            routed.append(choice)
        else:
            routed += routed_targets(attempt, router, choice)
    return routed


def _router_input(router: Router, state: State, step: int, stop: int, returned: Any) -> Any:
    """A router without a view of its own also sees the graph's state and its node's raw result."""
    given = router.view.read(state, step, stop)
    if router.annotated or state.layout.is_root:
        return given
    if router.wider:
        entries = given if type(given) is dict else getattr(given, "__dict__", {})
        entries |= router.wider.entries(state, step, stop) | entries
    if type(given) is dict and type(returned) is dict and not returned.keys() <= given.keys():
        return returned | given
    return given


# Several attempts


async def _guarded(attempt: Attempt, on_loop: bool) -> Result:
    node = attempt.node
    if node.cache and attempt.run.options.cache is not None:
        attempt, result = await _through_cache(attempt, on_loop)
    else:
        attempt, result = await _with_retries(attempt, on_loop)
    if node.handler and isinstance(result, Failed) and _is_recoverable(attempt.run, result.error):
        handler = attempt.again(NodeError(node.name, result.error))
        error = result.error
        _, result = await _with_retries(handler, on_loop)
        if isinstance(result, Failed) and result.error is not error:
            result.error.__context__ = result.error.__context__ or error
    return result


async def _with_retries(attempt: Attempt, on_loop: bool) -> tuple[Attempt, Result]:
    """Try until an attempt does not fail or the retry policy gives up. Gives the last one."""
    attempt.first_attempt_time = time.time()
    failures = 0
    while isinstance(result := await _try(attempt, on_loop), Failed):
        failures += 1
        if not _is_recoverable(attempt.run, result.error):
            break
        try:
            policy = next(
                (each for each in attempt.node.retry if _covers(each, result.error)), None
            )
            if policy is None or failures >= policy.max_attempts:
                break
            await _back_off(attempt, policy, failures, on_loop)
        except Exception as error:  # the time is up, or `retry_on` itself has failed
            return attempt, _ended_by(attempt, error)
        attempt = attempt.again()
    return attempt, result


async def _through_cache(attempt: Attempt, on_loop: bool) -> tuple[Attempt, Result]:
    """Take the task's writes from the cache, or compute and cache them. Routers run either way."""
    from foldgraph._engine.tasks.caching import cache_key

    run, task, node, cache = attempt.run, attempt.task, attempt.node, attempt.run.options.cache
    assert node.cache is not None
    try:
        key = cache_key(node, task.given(run.position.state, *run.progress))
        found = await cache.aget([key]) if on_loop else cache.get([key])
        if key in found:
            writes, commanded = found[key]
            hit = Finished(task, node, Update(node.name, writes), commanded, is_replayed=True)
            driver = run.driver if on_loop else SyncDriver()
            return attempt, await route_again(run, hit, driver) if node.routers else hit
        attempt, result = await _with_retries(attempt, on_loop)
        if isinstance(result, Finished):
            entry = {key: ((result.update.writes, result.commanded), node.cache.ttl)}
            await cache.aset(entry) if on_loop else cache.set(entry)
    except Exception as error:
        return attempt, _ended_by(attempt, error)
    return attempt, result


def _is_recoverable(run: Run, error: BaseException) -> bool:
    if not isinstance(error, Exception) or isinstance(error, _NOT_THE_NODES_FAULT):
        return False
    is_own_limit = isinstance(error, LimitExceededError) and run.overdue()
    return not (is_own_limit or refused_interrupt(error))


def _covers(policy: RetryPolicy, error: Any) -> bool:
    retry_on = policy.retry_on
    if isinstance(retry_on, type):
        return isinstance(error, retry_on)
    return bool(retry_on(error)) if callable(retry_on) else isinstance(error, tuple(retry_on))


async def _back_off(attempt: Attempt, policy: RetryPolicy, failures: int, on_loop: bool) -> None:
    import random

    growth = policy.backoff_factor ** min(failures - 1, 100)
    seconds = min(policy.max_interval, policy.initial_interval * growth)
    until = time.monotonic() + seconds + (random.SystemRandom().random() if policy.jitter else 0)
    run = attempt.run
    driver = run.driver if on_loop else SyncDriver()
    # A thread cannot be cancelled, so it naps and looks up.
    while True:
        run.check_abandoned()
        if bounds := run.overdue():
            raise bounds.out_of_time([attempt.task])
        if (left := until - time.monotonic()) <= 0:
            return
        await driver.sleep(min(left, _NAP))
