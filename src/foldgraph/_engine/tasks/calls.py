"""The calls that a node makes whose results survive a pause: `@task` calls, and tool calls.

Each is a task of its own inside the node's attempt, with its own interrupts and subgraphs. Its
outcome is stored beside those of the step's tasks, until the step commits.
"""

from __future__ import annotations

import asyncio
import concurrent.futures
from collections.abc import Generator, Sequence
from contextlib import nullcontext
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any

from foldgraph._engine.drivers import DEFAULT_THREADS, AsyncDriver, Driver, SyncDriver, finish
from foldgraph._engine.events import TaskEnded, TasksStarting
from foldgraph._engine.matching import Call, StartOver, StoredCalls, sketch, this_strand
from foldgraph._engine.plan import Node
from foldgraph._engine.run import Attempt
from foldgraph._engine.task import CallTask, Failed, Finished, Paused, Result
from foldgraph._engine.tasks.execute import perform
from foldgraph._findings import Mistake
from foldgraph._state.fold import Update, Write
from foldgraph._storage.ids import derived_id
from foldgraph.errors import GraphInterrupt


def tool_call(caller: Attempt, key: object) -> Attempt:
    """The attempt at a tool call of `caller`. `key` finds it again, in whatever order they run."""
    node = Node(caller.node.name, None, caller.task.node.view, caller.task.node.place)
    id = derived_id(f"{caller.id}|{key!r}")
    return caller.calling(CallTask(node, None, repr(key), id, caller.task.path))


def recall(attempt: Attempt) -> Sequence[Write] | None:
    """What `keep` stored for a call in an earlier run, if anything."""
    recorder = attempt.run.recorder
    return recorder.result_of_call(attempt.id) if recorder else None


async def keep(
    attempt: Attempt, driver: Driver, writes: Sequence[Write] | None, call: Call | None = None
) -> None:
    """Store the result of a call, or with `None` only that it was made. Any thread may do this."""
    if recorder := attempt.run.recorder:
        update = None if writes is None else Update(attempt.node.name, writes)
        await recorder.save_call(driver, attempt.id, update, call)
        if update:
            attempt.note_inner_results()


def call_task(caller: Attempt, node: Node, arguments: Any) -> Any:
    """Start a `@task` beside `caller`, and give the future of its result."""
    calls = caller.in_background(_TaskCalls)
    assert isinstance(calls, _TaskCalls)
    return calls.start(node, arguments)


def _is_on(loop: asyncio.AbstractEventLoop) -> bool:
    return asyncio._get_running_loop() is loop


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


@dataclass
class _Started:
    """One `@task` call. `work` runs it, and `future` is what the caller holds."""

    attempt: Attempt
    call: Call | None
    future: _ThreadFuture | _LoopFuture
    work: Any = None
    result: Result | None = None


class _TaskCalls:
    """The `@task` calls of one attempt.

    Each caller has threads of its own, so that calls which wait on further calls cannot use up
    a shared pool.
    """

    def __init__(self, caller: Attempt) -> None:
        self._caller = caller
        self._started: list[_Started] = []
        recorder, most = caller.run.recorder, caller.run.driver.max_concurrency
        self._known = dict(recorder.calls_in(caller.ns.text)) if recorder else {}
        self._stored = StoredCalls(self._known, is_edited=False)
        self._strands: set[object] = set()
        self._guessed: dict[str, Call] = {}  # the calls that were matched by position, by id
        self._has_mixed_up = False
        self._out_of_order: Node | None = None
        self._threads = concurrent.futures.ThreadPoolExecutor(most or DEFAULT_THREADS, "foldgraph")
        self._room = asyncio.Semaphore(most) if most else nullcontext()

    def start(self, node: Node, arguments: Any) -> _ThreadFuture | _LoopFuture:
        caller = self._caller
        # A subgraph of sync nodes runs on a thread, even in an async run.
        drivers = [run.driver for run in caller.run.outwards()]
        driver = next((each for each in drivers if each.on_loop), drivers[0])
        position = next(caller.call_positions)
        id, call = self._identify(node, position, arguments)
        path = "__pregel_push", caller.task.path, position, True
        attempt = caller.calling(CallTask(node, arguments, f"{node.name}:{position}", id, path))
        on_loop = isinstance(driver, AsyncDriver) and _is_on(driver.loop)
        on_loop = on_loop and driver is drivers[0]  # else a sync run is holding the loop up
        started = _Started(attempt, call, _LoopFuture() if on_loop else _ThreadFuture())
        if isinstance(driver, AsyncDriver) and on_loop:
            work = started.work = driver.loop.create_task(self._perform(started, True))
            started.future.add_done_callback(lambda done: done.cancelled() and work.cancel())
        elif isinstance(driver, AsyncDriver) and not node.blocking and not _is_on(driver.loop):
            started.work = asyncio.run_coroutine_threadsafe(
                self._perform(started, True), driver.loop
            )
        else:
            started.work = self._threads.submit(
                copy_context().run, lambda: finish(self._perform(started, False))
            )
        self._started.append(started)
        return started.future

    def _identify(self, node: Node, position: int, arguments: Any) -> tuple[str, Call | None]:
        """The id of the stored call that this one is, or else a new one; how to know it again."""
        caller, stored = self._caller, self._stored
        id = derived_id(f"{caller.id}|{(node.name, position)!r}")
        if caller.run.recorder is None:
            return id, None
        call = Call.here(caller.ns.text, node.name, position, [node.name, sketch(arguments)])
        self._strands.add(this_strand())
        known = stored.by_value(call)
        if known is None and (mistaken := stored.guessed_wrong(call)):
            if self._may_be_reordered(mistaken):
                self._out_of_order = node
            else:
                self._has_mixed_up = True
                known = stored.by_position(call) or stored.any_other(call)
        if self._out_of_order:  # raised for each further call too, as coroutines may go on
            raise StartOver
        if known is None and (known := stored.by_position(call)):
            self._guessed[known] = call
        if known:
            return known, self._known[known]
        while id in self._known:  # a call that has moved has it
            id = derived_id(id)
        return id, call

    def _may_be_reordered(self, mistaken: str) -> bool:
        """Whether to start over, now that the stored call `mistaken` has gone to a wrong one."""
        run, guess = self._caller.run, self._guessed.get(mistaken)
        assert run.recorder is not None
        if run.recorder.result_of_call(mistaken) is None:  # it was waiting for an answer
            return True
        has_other_source = guess is not None and guess.sources != self._known[mistaken].sources
        return has_other_source or len(self._strands) > 1 or run.is_step_edited

    async def _perform(self, started: _Started, on_loop: bool) -> None:
        future = started.future
        try:
            result = started.result = await self._result_of(started, on_loop)
        except asyncio.CancelledError:
            future.cancel()
            raise
        except BaseException as error:
            result = started.result = Failed(started.attempt.task, error)
        if future.done():
            return
        if isinstance(result, Finished):
            future.set_result(result.update.writes[0][1])
        else:
            future.set_exception(result.error)

    async def _result_of(self, started: _Started, on_loop: bool) -> Result:
        attempt, run = started.attempt, started.attempt.run
        if (writes := recall(attempt)) is not None:
            self._caller.push(writes[1:])
            return Finished(attempt.task, attempt.node, Update(attempt.node.name, writes))
        async with self._room if on_loop else nullcontext():
            run.check_abandoned()
            run.emit(TasksStarting([attempt.task]))
            result = await perform(attempt, on_loop)
        if isinstance(result, Finished | Paused):
            writes = result.update.writes if isinstance(result, Finished) else None
            await keep(attempt, run.driver if on_loop else SyncDriver(), writes, started.call)
        run.emit(TaskEnded(result))
        return result

    async def settle(self, error: BaseException | None, on_loop: bool) -> None:
        """Wait for every call. If any paused, so does the caller, with the interrupts of all."""
        works = [each.work for each in self._started]
        try:
            if error is not None and not isinstance(error, Exception | StartOver):
                for work in works:
                    work.cancel()
            if on_loop:
                await asyncio.gather(*map(asyncio.wrap_future, works), return_exceptions=True)
            else:
                concurrent.futures.wait(works)
        finally:
            self._threads.shutdown(wait=False, cancel_futures=True)
        if self._out_of_order and isinstance(error, Exception | StartOver | None):
            self._look_at_failures(caller_returned=False)
            await self._take_back_guesses(self._out_of_order, on_loop)
            raise StartOver
        self._look_at_failures(caller_returned=error is None)
        if self._has_mixed_up or (self._guessed and self._caller.run.is_step_edited):
            self._report_stale_results()
        if error is None or isinstance(error, GraphInterrupt):
            pauses = [
                each.result.error for each in self._started if isinstance(each.result, Paused)
            ]
            if pauses := [*pauses, error] if error else pauses:
                interrupts = {id(each): each for pause in pauses for each in pause.args[0]}
                raise GraphInterrupt(tuple(interrupts.values()))

    async def _take_back_guesses(self, task: Node, on_loop: bool) -> None:
        run = self._caller.run
        assert run.recorder is not None
        mistaken = [id for id in self._guessed if self._known[id].route == task.name]
        driver = run.driver if on_loop else SyncDriver()
        await run.recorder.take_back_calls(driver, self._caller.ns.text, mistaken)

    def _report_stale_results(self) -> None:
        caller = self._caller.node
        fix = "To run it again after an edit, use update_state, or call it in a later node."
        if self._has_mixed_up:
            fix = "Keep the order of the calls the same, and draw anything random inside a task."
        reused = [each.attempt for each in self._started if each.attempt.id in self._guessed]
        for name in dict.fromkeys(each.node.name for each in reused if recall(each) is not None):
            text = (
                f"{caller.name!r} calls task {name!r} with other arguments than before the pause, "
                f"but got the result that was stored then. {fix}"
            )
            self._caller.run.report(Mistake("stale-result", text, caller.place, caller.name, name))

    def _look_at_failures(self, *, caller_returned: bool) -> None:
        failed = [each for each in self._started if isinstance(each.result, Failed)]
        # One that reads results in turn stops at the first error, and has handled them all.
        is_handled = not caller_returned or any(each.future.was_read for each in failed)
        for each in failed:
            if not each.future.was_read and each.future.done():
                error = each.future.exception()  # or asyncio would log it
                if not is_handled:
                    self._report_unread(each.attempt.node.name, error)

    def _report_unread(self, name: str, error: BaseException | None) -> None:
        caller = self._caller.node
        text = (
            f"task {name!r} failed with {error!r:.80}, and {caller.name!r} returned without "
            "looking at its future. Call .result() on it, or await it."
        )
        self._caller.run.report(Mistake("unread-task-error", text, caller.place, caller.name))
