"""The two ways of waiting: on threads, and on an event loop. Nothing else knows the difference."""

from __future__ import annotations

import functools
import sys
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
from contextlib import suppress
from contextvars import Context, copy_context
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Self, TypeAlias, TypeVar

from foldgraph._lazy import lazy

if TYPE_CHECKING:
    import asyncio
    import queue
    from concurrent.futures import Future

    from foldgraph._engine.workers import Workers
    from foldgraph._storage.archive import Archive

T = TypeVar("T")
Job = TypeVar("Job")
Work: TypeAlias = Callable[[Job, bool], Coroutine[Any, Any, T]]
"""Does a job. The flag says whether it is on the event loop, where it must not block."""

DEFAULT_THREADS = 32

_STARTS_IN_A_TURN = 256
"""A wide step starts its tasks in turns, so that the event loop serves others in between."""

READERS_TURN = object()
"""What a streamed run yields to let its reader take the chunks so far."""


class Ended(NamedTuple):
    """A job that ran beside others, and what its work returned or raised."""

    job: Any
    result: Any
    error: BaseException | None


class CancelledError(BaseException):
    """How a job ends that was cancelled while it waited for a thread. asyncio has its namesake."""


class StreamClosed(BaseException):
    """Raised in a run whose reader has stopped reading."""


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


@types.coroutine
def readers_turn() -> Generator[Any, None, None]:
    """Suspend a streamed run until its reader has taken the chunks so far."""
    yield READERS_TURN


@types.coroutine
def until_readers_turn(
    run: Coroutine[Any, Any, Any], error: BaseException | None = None
) -> Generator[Any, Any, bool]:
    """Await `run` up to its next `readers_turn`, and say whether it will go on after that.

    With `error`, the turn that it is waiting at raises that.
    """
    resume: Callable[[Any], Any] = run.send if error is None else run.throw
    message: Any = error
    while True:
        try:
            waits_for = resume(message)
        except StopIteration:
            return False
        if waits_for is READERS_TURN:
            return True
        try:
            resume, message = run.send, (yield waits_for)
        except BaseException as thrown:
            resume, message = run.throw, thrown


def new_driver(on_loop: bool, max_concurrency: int | None = None) -> Driver:
    """The driver for code that is, or is not, on an event loop."""
    return (AsyncDriver if on_loop else SyncDriver)(max_concurrency)


class Driver(ABC):
    """Runs the tasks of one run. It uses threads only when needed."""

    on_loop: bool
    _has_workers = False

    def __init__(self, max_concurrency: int | None = None) -> None:
        self.max_concurrency = max_concurrency

    @lazy
    def _workers(self) -> Workers:
        from foldgraph._engine.workers import Workers

        self._has_workers = True
        return Workers(self.max_concurrency or DEFAULT_THREADS)

    @property
    @abstractmethod
    def is_running(self) -> bool:
        """Whether what it has begun can get any further."""

    @abstractmethod
    def alone(self, work: Work[Job, T], job: Job) -> Awaitable[T]:
        """Do a job right here, in a copy of the caller's context."""

    @abstractmethod
    def start(self, work: Work[Job, Any], job: Job) -> None:
        """Begin a job beside the caller."""

    @abstractmethod
    async def wait(self) -> list[Ended]:
        """Wait until a started job ends or `wake` is called, and give those that have ended."""

    @abstractmethod
    def wake(self) -> None:
        """Make `wait` return. Any thread may call this."""

    @abstractmethod
    def cancel(self) -> None:
        """Cancel the started jobs, where that is possible. They still end through `wait`."""

    @abstractmethod
    async def blocking(self, function: Callable[..., T], *args: Any) -> T:
        """Call the user's sync code."""

    @abstractmethod
    async def storing(self, archive: Archive, function: Callable[..., T], *args: Any) -> T:
        """Call a function that uses `archive`."""

    @abstractmethod
    async def sleep(self, seconds: float) -> None:
        """Let time pass."""

    def close(self) -> Future[None] | None:
        """Let the threads go. If sync code is still running on any, give a future of its end."""
        return self._workers.close() if self._has_workers else None


class SideBySide(Generic[Job]):
    """Jobs that run concurrently. Leaving the block cancels what can be, and waits for all to end.

    Attributes:
        ended_late: The jobs that ended during that wait.
    """

    def __init__(
        self,
        driver: Driver,
        work: Work[Job, Any],
        jobs: Iterable[Job],
        on_abandon: Callable[[], None] | None = None,
    ) -> None:
        self.ended_late: list[Ended] = []
        self._driver = driver
        self._work = work
        self._waiting = deque(jobs)
        self._running = 0
        self._on_abandon = on_abandon
        self._gave_up = False

    @property
    def has_work(self) -> bool:
        """Whether there are jobs still to start or wait for."""
        return bool(self._waiting or self._running)

    async def next_ended(self) -> list[Ended]:
        """Wait for jobs to end. It gives none if the driver was woken first."""
        driver, width = self._driver, self._driver.max_concurrency or sys.maxsize
        while True:
            most = min(width, self._running + _STARTS_IN_A_TURN)
            while self._waiting and self._running < most:
                driver.start(self._work, self._waiting.popleft())
                self._running += 1
            if not self._waiting or self._running >= width:
                return await self._wait()
            await driver.sleep(0)

    def give_up(self) -> None:
        """Start no more jobs, and cancel those that can be. They are not reported."""
        self._gave_up = True
        self._waiting.clear()
        self._driver.cancel()

    async def _wait(self) -> list[Ended]:
        ended = await self._driver.wait()
        self._running -= len(ended)
        if not self._gave_up:
            return ended
        return [each for each in ended if type(each.error).__name__ != "CancelledError"]

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        if self._running:
            if self._on_abandon:
                self._on_abandon()
            self.give_up()
            while self._running:
                self.ended_late += await self._wait()


class SyncDriver(Driver):
    """Blocks the calling thread."""

    on_loop = False
    _cancellations = 0

    @lazy
    def _ended(self) -> queue.SimpleQueue[Ended | None]:
        import queue

        return queue.SimpleQueue()

    @property
    def is_running(self) -> bool:
        return True

    async def alone(self, work: Work[Job, T], job: Job) -> T:
        result: T = copy_context().run(finish, work(job, False))
        return result

    def start(self, work: Work[Job, Any], job: Job) -> None:
        def on_thread() -> None:
            try:
                if self._cancellations > cancellations:
                    raise CancelledError
                ended.put(Ended(job, finish(work(job, False)), None))
            except BaseException as error:
                ended.put(Ended(job, None, error))

        ended, cancellations = self._ended, self._cancellations
        self._workers.jobs.append(functools.partial(copy_context().run, on_thread))

    async def wait(self) -> list[Ended]:
        self._workers.set_to_work()
        ended = [self._ended.get()]
        ended += [self._ended.get() for _ in range(self._ended.qsize())]
        return [each for each in ended if each]

    def wake(self) -> None:
        self._ended.put(None)

    def cancel(self) -> None:
        self._cancellations += 1  # a job that has begun goes on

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
        self._running: dict[asyncio.Task[Any], Any] = {}
        self._ended: list[Ended] = []
        self._woken = False
        self._waiter: asyncio.Future[None] | None = None
        self._is_starting = self._is_delivering = False

    @lazy
    def _returned(self) -> deque[Ended]:
        """The calls that have ended on threads, each with its future as its job."""
        return deque()

    @property
    def is_running(self) -> bool:
        return self.loop.is_running()

    def alone(self, work: Work[Job, T], job: Job) -> Awaitable[T]:
        return _within(copy_context(), work(job, True))

    def start(self, work: Work[Job, Any], job: Job) -> None:
        started = self.loop.create_task(work(job, True))
        self._running[started] = job
        started.add_done_callback(self._report)

    def _report(self, started: asyncio.Task[Any]) -> None:
        job = self._running.pop(started)
        try:
            self._ended.append(Ended(job, started.result(), None))
        except BaseException as error:
            self._ended.append(Ended(job, None, error))
        self._release()

    async def wait(self) -> list[Ended]:
        if not (self._ended or self._woken):
            self._waiter = self.loop.create_future()
            await self._waiter
        self._woken = False
        ended, self._ended = self._ended, []
        return ended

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
        future: asyncio.Future[T] = self.loop.create_future()
        call = functools.partial(copy_context().run, _without_stop_iteration, function, *args)
        self._workers.jobs.append(functools.partial(self._on_thread, future, call))
        # The calls that one turn of the loop makes go out together, and come back together.
        if not self._is_starting:
            self._is_starting = True
            self.loop.call_soon(self._start_workers)
        return await future

    def _start_workers(self) -> None:
        self._is_starting = False
        self._workers.set_to_work()

    def _on_thread(self, future: asyncio.Future[Any], call: Callable[[], Any]) -> None:
        if future.cancelled():
            return
        try:
            self._returned.append(Ended(future, call(), None))
        except BaseException as error:
            self._returned.append(Ended(future, None, error))
        if not self._is_delivering:
            self._is_delivering = True
            with suppress(RuntimeError):  # the loop has closed, so nobody waits
                self.loop.call_soon_threadsafe(self._deliver)

    def _deliver(self) -> None:
        # Waking the loop costs a thread more than a quick job. While more are queued, it looks.
        self._is_delivering = bool(self._workers.jobs)
        if self._is_delivering:
            self.loop.call_later(0.001, self._deliver)
        while self._returned:
            future, result, error = self._returned.popleft()
            if not future.cancelled():
                future.set_result(result) if error is None else future.set_exception(error)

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
def _within(context: Context, coroutine: Coroutine[Any, Any, T]) -> Generator[Any, Any, T]:
    """Await `coroutine` in `context`, sparing a new asyncio task's two trips round the loop."""
    resume: Callable[[Any], Any] = coroutine.send
    message: Any = None
    while True:
        try:
            waits_for = context.run(resume, message)
        except StopIteration as stop:
            result: T = stop.value
            return result
        try:
            resume, message = coroutine.send, (yield waits_for)
        except BaseException as error:
            resume, message = coroutine.throw, error
