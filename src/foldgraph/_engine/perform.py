"""Performing a task to its end: attempts, waits between them, and the error handler."""

from __future__ import annotations

import sys
import time

from foldgraph._current import CURRENT_TASK
from foldgraph._engine.attempt import attempt
from foldgraph._engine.drivers import SyncDriver
from foldgraph._engine.task import Task
from foldgraph.errors import (
    GraphBubbleUp,
    GraphInterrupt,
    LimitExceededError,
    NodeCancelledError,
    NodeError,
    StateWarning,
    ThreadConflictError,
)
from foldgraph.types import RetryPolicy

_NOT_THE_NODES_FAULT = (GraphBubbleUp, StateWarning, ThreadConflictError)
_NAP = 0.05


async def perform(task: Task, on_loop: bool) -> None:
    """Leave `task` either done or with its error. Only cancellation and the like get out."""
    CURRENT_TASK.set(task)
    try:
        if task.node.guarded and not task.prepared:
            await _guarded(task, on_loop)
        else:
            await attempt(task, on_loop)
        task.done = True
    except (Exception, SystemExit) as error:  # in an asyncio task, an exit would stop the loop
        if not isinstance(error, GraphBubbleUp):
            error.add_note(f"During task with name {task.name!r} and id {task.id!r}")
        if isinstance(error, GraphInterrupt):
            task.asked = tuple(error.args[0])
        task.error = error
    except BaseException as error:
        if not _cancelled_itself(error, on_loop):
            raise
        task.error = NodeCancelledError(task.name)
        task.error.__cause__ = error


def _cancelled_itself(error: BaseException, on_loop: bool) -> bool:
    asyncio = sys.modules.get("asyncio")
    if asyncio is None or not isinstance(error, asyncio.CancelledError):
        return False
    return not (on_loop and asyncio.current_task().cancelling())


async def _guarded(task: Task, on_loop: bool) -> None:
    node = task.node
    try:
        if node.cache and task.run.cache is not None:
            from foldgraph._engine.caching import through_cache

            await through_cache(task, on_loop, with_retries)
        else:
            await with_retries(task, on_loop)
    except Exception as error:
        if node.handler is None or not _is_recoverable(task, error):
            raise
        task.start_over()
        task.acting, task.failure = node.handler, NodeError(node.name, error)
        await with_retries(task, on_loop)


async def with_retries(task: Task, on_loop: bool) -> None:
    """Attempt the task until it succeeds or its retry policy gives up."""
    task.first_attempt_time = time.time()
    for failures in range(1, sys.maxsize):
        try:
            return await attempt(task, on_loop)
        except Exception as error:
            policy = next((each for each in task.acting.retry if _covers(each, error)), None)
            if not policy or failures >= policy.max_attempts or not _is_recoverable(task, error):
                raise
            await _back_off(task, policy, failures, on_loop)
        task.start_over()
        task.attempt += 1
    return None


def _is_recoverable(task: Task, error: Exception) -> bool:
    own_limit = isinstance(error, LimitExceededError) and task.run.overdue()
    return not (own_limit or isinstance(error, _NOT_THE_NODES_FAULT))


def _covers(policy: RetryPolicy, error: Exception) -> bool:
    retry_on = policy.retry_on
    if isinstance(retry_on, type):
        return isinstance(error, retry_on)
    return bool(retry_on(error)) if callable(retry_on) else isinstance(error, tuple(retry_on))


async def _back_off(task: Task, policy: RetryPolicy, failures: int, on_loop: bool) -> None:
    import random

    growth = policy.backoff_factor ** min(failures - 1, 100)
    seconds = min(policy.max_interval, policy.initial_interval * growth)
    until = time.monotonic() + seconds + (random.SystemRandom().random() if policy.jitter else 0)
    run = task.run
    driver = run.driver if on_loop else SyncDriver()
    # A thread cannot be cancelled, so it naps and looks up.
    while True:
        run.check_abandoned()
        if bounds := run.overdue():
            raise bounds.out_of_time([task])
        if (left := until - time.monotonic()) <= 0:
            return
        await driver.sleep(min(left, _NAP))
