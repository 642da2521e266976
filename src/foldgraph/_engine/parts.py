"""`@task` calls: pieces of a task that run beside it, and whose results survive a pause."""

from __future__ import annotations

import asyncio
import concurrent.futures
from collections.abc import Generator
from contextlib import nullcontext
from contextvars import copy_context
from typing import Any

from foldgraph._engine import events
from foldgraph._engine.drivers import DEFAULT_THREADS, AsyncDriver, SyncDriver, finish
from foldgraph._engine.findings import report
from foldgraph._engine.perform import perform
from foldgraph._engine.plan import Node
from foldgraph._engine.task import Task
from foldgraph.errors import GraphInterrupt
from foldgraph.types import Send


class _NotesReads:
    """An error that the caller looked at is the caller's to handle; any other is reported."""

    was_read = False

    def result(self, *args: Any, **kwargs: Any) -> Any:
        self.was_read = True
        return super().result(*args, **kwargs)  # type: ignore[misc]

    def exception(self, *args: Any, **kwargs: Any) -> Any:
        self.was_read = True
        return super().exception(*args, **kwargs)  # type: ignore[misc]


class _ThreadFuture(_NotesReads, concurrent.futures.Future[Any]):
    pass


class _LoopFuture(_NotesReads, asyncio.Future[Any]):
    def __await__(self) -> Generator[Any, None, Any]:
        self.was_read = True
        return super().__await__()


class Parts:
    """The calls that one attempt of one task has made.

    Each caller has threads of its own, so that calls which wait on further calls cannot use up
    a shared pool.
    """

    def __init__(self, caller: Task) -> None:
        self._caller = caller
        self._calls: list[tuple[Task, _ThreadFuture | _LoopFuture, Any]] = []
        most = caller.run.driver.max_concurrency
        self._threads = concurrent.futures.ThreadPoolExecutor(most or DEFAULT_THREADS, "foldgraph")
        self._room = asyncio.Semaphore(most) if most else nullcontext()

    def call(self, node: Node, arguments: Any) -> _ThreadFuture | _LoopFuture:
        """Start `node` on `arguments`, and give the future of its result."""
        caller, driver = self._caller, self._caller.run.driver
        position = next(caller.part_calls)
        part = caller.part(node.name, (node.name, position))
        part.position = position
        part.node = part.acting = node
        part.send = Send(node.name, arguments)
        future: _ThreadFuture | _LoopFuture
        work: Any
        if isinstance(driver, AsyncDriver) and asyncio._get_running_loop() is driver.loop:
            future = _LoopFuture()
            work = driver.loop.create_task(self._perform(part, future, True))
            future.add_done_callback(lambda done: done.cancelled() and work.cancel())
        elif isinstance(driver, AsyncDriver) and not node.blocking:
            future = _ThreadFuture()
            work = asyncio.run_coroutine_threadsafe(self._perform(part, future, True), driver.loop)
        else:
            future = _ThreadFuture()
            work = self._threads.submit(
                copy_context().run, lambda: finish(self._perform(part, future, False))
            )
        self._calls.append((part, future, work))
        return future

    async def settle(self, error: BaseException | None, on_loop: bool) -> None:
        """Wait for every call, once the caller has returned or raised `error`.

        If any paused, so does the caller, with the questions of them all.
        """
        works = [work for _, _, work in self._calls]
        try:
            if error is not None and not isinstance(error, Exception):
                for work in works:
                    work.cancel()
            if on_loop:
                await asyncio.gather(*map(asyncio.wrap_future, works), return_exceptions=True)
            else:
                concurrent.futures.wait(works)
        finally:
            self._threads.shutdown(wait=False, cancel_futures=True)
        # One that reads results in turn stops at the first error, and has handled them all.
        handled = any(part.failed and future.was_read for part, future, _ in self._calls)
        for part, future, _ in self._calls:
            if part.failed and not future.was_read and future.done():
                future.exception()  # or asyncio would log it
                if error is None and not handled:
                    _report_unread(self._caller, part)
        if error is not None and not isinstance(error, GraphInterrupt):
            return
        pauses = [part.error for part, _, _ in self._calls] + [error]
        pauses = [each for each in pauses if isinstance(each, GraphInterrupt)]
        if pauses:
            questions = {id(each): each for pause in pauses if pause for each in pause.args[0]}
            raise GraphInterrupt(tuple(questions.values()))

    async def _perform(self, part: Task, future: Any, on_loop: bool) -> None:
        run, recorder = part.run, part.run.recorder
        try:
            if not (recorder and recorder.recall(part)):
                async with self._room if on_loop else nullcontext():
                    run.check_abandoned()
                    events.tasks_starting(run, [part])
                    await perform(part, on_loop)
                if recorder and part.done:
                    await recorder.save_part(part, run.driver if on_loop else SyncDriver())
                events.task_ended(part)
        except BaseException as error:
            part.error = None if isinstance(error, asyncio.CancelledError) else error
            if part.error is None:
                future.cancel()
                raise
        if future.done():
            return
        if part.error is not None:
            future.set_exception(part.error)
        else:
            future.set_result(part.writes[0][1])


def _report_unread(caller: Task, part: Task) -> None:
    text = (
        f"task {part.name!r} failed with {part.error!r:.80}, and {caller.name!r} returned without "
        "looking at its future. Call .result() on it, or await it."
    )
    report(caller.run, "unread-task-error", text, place=caller.node.place, node=caller.name)
