"""The sync nodes that cancelled runs have left at work. Python cannot stop a thread."""

from __future__ import annotations

import asyncio
from concurrent.futures import Future
from typing import Any

from foldgraph.runtime import RunControl

_SECONDS_BETWEEN_LOOKS = 0.05


class Abandoned:
    """Those of this process. Any thread may call the methods that are not async."""

    def __init__(self) -> None:
        self._threads: dict[Future[Any], str] = {}

    def add(self, thread_id: str, work: Future[Any]) -> None:
        self._threads[work] = thread_id
        work.add_done_callback(lambda done: self._threads.pop(done, None))

    def are_at_work(self, thread_id: str) -> bool:
        return thread_id in self._threads.copy().values()

    async def wait(self, thread_id: str, control: RunControl) -> bool:
        """Wait until a thread has none. False if the process began to drain first."""
        while self.are_at_work(thread_id):
            if control.drain_requested:
                return False
            await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
        return True
