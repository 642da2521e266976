"""Crossing between event loops and threads, in both directions.

asyncio is imported on use: it is slow to import, and a synchronous program never needs it.
"""

from __future__ import annotations

import contextvars
import os
import threading
from collections.abc import Callable, Coroutine, Generator
from contextlib import suppress
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from foldgraph._sql.forks import Forking

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop
    from concurrent.futures import Executor

T = TypeVar("T")


class Workers(Forking):
    """Threads of one database's own, so that waiting for it starves nothing else."""

    def __init__(self) -> None:
        self.watch_forks()

    @cached_property
    def _executor(self) -> Executor:
        from concurrent.futures import ThreadPoolExecutor

        return ThreadPoolExecutor(16, thread_name_prefix="foldgraph-db")

    def in_child(self) -> None:
        vars(self).pop("_executor", None)

    async def run(self, fn: Callable[..., T], /, *args: Any) -> T:
        """Run `fn` in a thread. It never outlives the call, even a cancelled one."""
        import asyncio

        loop, ended = asyncio.get_running_loop(), asyncio.Event()

        def tell(work: object) -> None:
            with suppress(RuntimeError):  # the loop has closed, so nobody waits
                loop.call_soon_threadsafe(ended.set)

        work = self._executor.submit(contextvars.copy_context().run, fn, *args)
        work.add_done_callback(tell)
        try:
            await ended.wait()
        except asyncio.CancelledError:
            while not ended.is_set():
                with suppress(asyncio.CancelledError):
                    await ended.wait()
            raise
        return work.result()


def running_loop() -> AbstractEventLoop | None:
    """The event loop that this thread is running, if any."""
    import asyncio

    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def background_loop() -> AbstractEventLoop:
    """An event loop that no user code runs on, so any thread may wait for it."""
    return _loop_of(os.getpid())


@cache
def _loop_of(process: int) -> AbstractEventLoop:
    """A forked child has its parent's loop but not the thread that runs it, so it needs its own."""
    import asyncio

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="foldgraph-loop", daemon=True).start()
    return loop


def run_on(loop: AbstractEventLoop, coroutine: Coroutine[Any, Any, T]) -> T:
    """Block until another thread's `loop` has run `coroutine`."""
    import asyncio
    from concurrent.futures import wait

    future = asyncio.run_coroutine_threadsafe(coroutine, loop)
    while not wait([future], timeout=1).done:
        if loop.is_closed():
            raise RuntimeError("The event loop was closed while a call was waiting for it")
    return future.result()


class Finished(Coroutine[Any, Any, None]):
    """Work that is done already: it may be awaited, and does not warn if it is not."""

    def __await__(self) -> Generator[Any, None, None]:
        yield from ()

    def send(self, value: Any) -> Any:
        """End at once."""
        raise StopIteration

    def throw(self, error: Any, *legacy: Any) -> Any:
        """Pass `error` on."""
        raise error

    def close(self) -> None:
        """Do nothing: nothing is running."""
