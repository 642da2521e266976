"""Work that a server or a worker repeats for as long as it lives."""

from __future__ import annotations

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable

from foldgraph._runs.hub import Hub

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


def expiring(hub: Hub, seconds: float) -> contextlib.AbstractAsyncContextManager[None]:
    """During the block, drop what runs left behind once it is `seconds` old."""
    return repeating(min(60, seconds), "expire events", lambda: hub.call(hub.expire, seconds))
