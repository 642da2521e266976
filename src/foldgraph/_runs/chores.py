"""Work that a server or a worker repeats for as long as it lives."""

from __future__ import annotations

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable

from foldgraph._runs.hub import Hub, Runner

_log = logging.getLogger("foldgraph.server")


@contextlib.asynccontextmanager
async def repeating(
    seconds: float, what: str, chore: Callable[[], Awaitable[object]]
) -> AsyncIterator[None]:
    """Do a chore again and again during the block. Of a series of failures, the first is logged."""

    async def repeat() -> None:
        failing = False
        while True:
            try:
                await chore()
                failing = False
            except Exception as error:
                if not failing:
                    _log.warning("Cannot %s, and will keep trying: %s", what, error)
                failing = True
            await asyncio.sleep(seconds)

    task = asyncio.create_task(repeat())
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])


@contextlib.asynccontextmanager
async def upkeep(hub: Hub, runner: Runner, event_seconds: float) -> AsyncIterator[None]:
    """During the block, start the runs whose time has come, and do the other chores."""

    async def release() -> None:
        for run in await hub.call(hub.runs.release_due):
            await runner.submit(run)

    async with (
        repeating(0.5, "look for scheduled runs", release),
        repeating(0.1, "look for changed threads", hub.watch.look),
        repeating(min(60, event_seconds), "expire", lambda: hub.call(hub.expire, event_seconds)),
    ):
        yield


def following_others(hub: Hub) -> contextlib.AbstractAsyncContextManager[None]:
    """During the block, readers here learn of the events that other processes store."""
    return repeating(0.05, "look for events", hub.events.look_for_other_processes)
