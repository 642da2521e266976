"""The two ways of waiting: on threads, and on an event loop. Nothing else knows the difference."""

from __future__ import annotations

import time
import types
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import (
    AsyncGenerator,
    Awaitable,
    Callable,
    Coroutine,
    Generator,
    Iterable,
    Iterator,
)
from contextvars import Context, copy_context
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar

from foldgraph._lazy import lazy

if TYPE_CHECKING:
    import asyncio
    import queue
    from concurrent.futures import Future, ThreadPoolExecutor

    from foldgraph._storage.archive import Archive

T = TypeVar("T")
Work: TypeAlias = Callable[[Any, bool], Coroutine[Any, Any, None]]
"""Performs a task. The flag says whether it is on the event loop, where it must not block."""

DEFAULT_THREADS = 32

_STARTS_IN_A_TURN = 256
"""A wide step starts its tasks in turns, so that the event loop serves others in between."""


class Task(Protocol):
    """Anything to be performed. What gets out of its `Work` lands in `error`."""

    error: BaseException | None


Job = TypeVar("Job", bound=Task)


def finish(coroutine: Any) -> Any:
    """Run a coroutine that never suspends."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return stop.value
    coroutine.close()
    raise RuntimeError("A sync run awaited something that needs an event loop")


def iterate(items: AsyncGenerator[T, None]) -> Iterator[T]:
    """Iterate an async generator that never suspends."""
    try:
        while True:
            yield finish(items.asend(None))
    except StopAsyncIteration:
        return
    finally:
        finish(items.aclose())


class Driver(ABC):
    """Runs the tasks of one run. It makes threads only when needed, and none outlives the run."""

    on_loop: bool
    waiting: deque[Any]
    running = 0
    _has_threads = False

    def __init__(self, max_concurrency: int | None = None) -> None:
        self.max_concurrency = max_concurrency

    @lazy
    def _threads(self) -> ThreadPoolExecutor:
        from concurrent.futures import ThreadPoolExecutor

        self._has_threads = True
        return ThreadPoolExecutor(self.max_concurrency or DEFAULT_THREADS, "foldgraph")

    @property
    @abstractmethod
    def width(self) -> float:
        """How many tasks may be under way at once."""

    @abstractmethod
    async def alone(self, work: Work, task: Task) -> None:
        """Perform a task right here, in a copy of the caller's context."""

    @abstractmethod
    def start(self, work: Work, task: Task) -> None:
        """Begin a task beside the caller."""

    @abstractmethod
    async def wait(self) -> list[Task]:
        """Wait until a started task ends or `wake` is called, and give those that have ended."""

    @abstractmethod
    def wake(self) -> None:
        """Make `wait` return. Any thread may call this."""

    @abstractmethod
    def cancel(self) -> None:
        """Cancel the started tasks, where that is possible. They still end through `wait`."""

    @abstractmethod
    async def blocking(self, function: Callable[..., T], *args: Any) -> T:
        """Call the user's sync code."""

    @abstractmethod
    async def storing(self, archive: Archive, function: Callable[..., T], *args: Any) -> T:
        """Call a function that uses `archive`."""

    @abstractmethod
    async def sleep(self, seconds: float) -> None:
        """Let time pass."""

    async def side_by_side(
        self, work: Work, tasks: Iterable[Job], on_abandon: Callable[[], None] | None = None
    ) -> AsyncGenerator[list[Job], None]:
        """Perform tasks concurrently. Yields those that have ended, or none after a `wake`.

        Closing this early cancels what can be cancelled, and waits for all to end.
        """
        self.waiting = deque(tasks)
        self.running, width = 0, self.width
        try:
            while self.waiting or self.running:
                most = min(width, self.running + _STARTS_IN_A_TURN)
                while self.waiting and self.running < most:
                    self.start(work, self.waiting.popleft())
                    self.running += 1
                if self.waiting and self.running < width:
                    await self.sleep(0)
                    continue
                ended: list[Any] = await self.wait()
                self.running -= len(ended)
                yield ended
        finally:
            if self.running:
                if on_abandon:
                    on_abandon()
                self.cancel()
                while self.running:
                    self.running -= len(await self.wait())

    @property
    def has_work(self) -> bool:
        """Whether `side_by_side` still has tasks to start or wait for."""
        return bool(self.waiting or self.running)

    def give_up(self) -> None:
        """Start no more tasks, and cancel those that can be."""
        self.waiting.clear()
        self.cancel()

    def close(self) -> None:
        """Let the threads go. On an event loop, a node that still blocks one is not waited for."""
        if self._has_threads:
            self._threads.shutdown(wait=not self.on_loop, cancel_futures=True)


class SyncDriver(Driver):
    """Blocks the calling thread."""

    on_loop = False

    @lazy
    def _ended(self) -> queue.SimpleQueue[Task | None]:
        import queue

        return queue.SimpleQueue()

    @property
    def width(self) -> float:
        return self.max_concurrency or DEFAULT_THREADS

    async def alone(self, work: Work, task: Task) -> None:
        copy_context().run(finish, work(task, False))

    def start(self, work: Work, task: Task) -> None:
        def report(future: Future[None]) -> None:
            if task.error is None and not future.cancelled():
                task.error = future.exception()
            ended.put(task)

        ended = self._ended
        future = self._threads.submit(copy_context().run, lambda: finish(work(task, False)))
        future.add_done_callback(report)

    async def wait(self) -> list[Task]:
        ended = [self._ended.get()]
        ended += [self._ended.get() for _ in range(self._ended.qsize())]
        return [task for task in ended if task]

    def wake(self) -> None:
        self._ended.put(None)

    def cancel(self) -> None:
        pass

    async def blocking(self, function: Callable[..., T], *args: Any) -> T:
        return function(*args)

    async def storing(self, archive: Archive, function: Callable[..., T], *args: Any) -> T:
        return function(*args)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


class AsyncDriver(Driver):
    """Suspends on the running asyncio loop, and sends sync code to threads."""

    on_loop = True

    def __init__(self, max_concurrency: int | None = None) -> None:
        import asyncio

        super().__init__(max_concurrency)
        self.loop = asyncio.get_running_loop()
        self._running: dict[asyncio.Task[None], Task] = {}
        self._ended: deque[Task] = deque()
        self._woken = False
        self._waiter: asyncio.Future[None] | None = None

    @property
    def width(self) -> float:
        return self.max_concurrency or float("inf")

    async def alone(self, work: Work, task: Task) -> None:
        await _within(copy_context(), work(task, True))

    def start(self, work: Work, task: Task) -> None:
        started = self.loop.create_task(work(task, True))
        self._running[started] = task
        started.add_done_callback(self._report)

    def _report(self, started: asyncio.Task[None]) -> None:
        task = self._running.pop(started)
        if not started.cancelled() and started.exception() is not None:
            task.error = started.exception()
        self._ended.append(task)
        self._release()

    async def wait(self) -> list[Task]:
        if not (self._ended or self._woken):
            self._waiter = self.loop.create_future()
            await self._waiter
        self._woken = False
        return [self._ended.popleft() for _ in range(len(self._ended))]

    def wake(self) -> None:
        if not self._woken and not self.loop.is_closed():
            self._woken = True
            self.loop.call_soon_threadsafe(self._release)

    def _release(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    def cancel(self) -> None:
        for started in self._running:
            if not started.cancelling():
                started.cancel()

    async def blocking(self, function: Callable[..., T], *args: Any) -> T:
        return await self.loop.run_in_executor(
            self._threads, copy_context().run, _without_stop_iteration, function, *args
        )

    async def storing(self, archive: Archive, function: Callable[..., T], *args: Any) -> T:
        return function(*args) if archive.instant else await archive.offload(function, *args)

    async def sleep(self, seconds: float) -> None:
        import asyncio

        await asyncio.sleep(seconds)


def _without_stop_iteration(function: Callable[..., T], *args: Any) -> T:
    # A future cannot hold a StopIteration: whoever awaits it would wait for ever.
    try:
        return function(*args)
    except StopIteration as stop:
        raise RuntimeError("A node or router raised StopIteration") from stop


@types.coroutine
def _within(context: Context, coroutine: Coroutine[Any, Any, None]) -> Generator[Any, Any, None]:
    """Await `coroutine` in `context`, sparing a new asyncio task's two trips round the loop."""
    resume: Callable[[Any], Awaitable[Any]] = coroutine.send
    message: Any = None
    while True:
        try:
            waits_for = context.run(resume, message)
        except StopIteration:
            return
        try:
            resume, message = coroutine.send, (yield waits_for)
        except BaseException as error:
            resume, message = coroutine.throw, error
