"""Cancelling an async node whose time is up."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any, Literal, cast

from foldgraph._engine.run import Attempt
from foldgraph.errors import NodeTimeoutError


async def within_time(attempt: Attempt, call: Callable[[], Awaitable[Any]]) -> Any:
    """Await `call()` under the node's timeouts and the run's time limit."""
    loop, bounds, policy = asyncio.get_running_loop(), attempt.run.bounds, attempt.timeout
    run_timeout = cast("float | None", policy and policy.run_timeout)
    idle_timeout = cast("float | None", policy and policy.idle_timeout)
    began = attempt.last_sign_of_life = time.monotonic()

    def nearest_deadline() -> tuple[float, Literal["run", "idle", "limit"]]:
        deadlines: list[tuple[float | None, Literal["run", "idle", "limit"]]] = [
            (run_timeout and began + run_timeout, "run"),
            (idle_timeout and attempt.last_sign_of_life + idle_timeout, "idle"),
            (bounds.deadline if bounds else None, "limit"),
        ]
        return min((when, kind) for when, kind in deadlines if when)

    kind = nearest_deadline()[1]
    alarm: asyncio.Handle

    # Signs of life come from any thread, so they only note the time; this looks at it when due.
    def check() -> None:
        nonlocal alarm, kind
        when, kind = nearest_deadline()
        if when <= time.monotonic():
            scope.reschedule(loop.time())
        else:
            alarm = loop.call_later(when - time.monotonic(), check)

    try:
        async with asyncio.timeout(None) as scope:
            alarm = loop.call_soon(check)
            try:
                return await call()
            finally:
                alarm.cancel()
    except TimeoutError:
        if not scope.expired():
            raise
    if kind == "limit":
        assert bounds is not None
        raise bounds.out_of_time([attempt.task])
    elapsed = time.monotonic() - began
    raise NodeTimeoutError(
        attempt.node.name, elapsed, kind=kind, idle_timeout=idle_timeout, run_timeout=run_timeout
    )
