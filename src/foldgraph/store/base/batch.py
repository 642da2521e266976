"""A base for stores that are async at heart."""

import asyncio
from collections.abc import Iterable

from foldgraph._sql.threads import run_on, running_loop
from foldgraph.store.base import BaseStore, Op, Result

__all__ = ["AsyncBatchedBaseStore"]


class AsyncBatchedBaseStore(BaseStore):
    """Implement only `abatch`. Other threads' sync calls run on the loop that made the store."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """Run `abatch` on the store's event loop, and wait for it."""
        if running_loop() is self._loop:
            raise asyncio.InvalidStateError(
                f"A synchronous call to {type(self).__name__} would block its own event loop. "
                "Await the async method instead (aget, aput, asearch, ...)."
            )
        return run_on(self._loop, self.abatch(ops))
