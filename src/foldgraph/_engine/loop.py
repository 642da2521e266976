"""The superstep loop: run what is due, fold the writes, commit, and again."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from typing import Any

from foldgraph._engine import events, mistakes
from foldgraph._engine.bounds import WATCHED_STEPS, Bounds
from foldgraph._engine.opening import open_run
from foldgraph._engine.perform import perform
from foldgraph._engine.run import Run
from foldgraph._engine.schedule import advance
from foldgraph._engine.stream import INTERRUPT
from foldgraph._engine.task import Task
from foldgraph._state.fold import State, Write
from foldgraph.errors import GraphBubbleUp, GraphDrained, GraphInterrupt, ParentCommand
from foldgraph.types import Interrupt


async def steps(run: Run, given: Any) -> AsyncGenerator[None, None]:
    """Carry `run` to its end or a pause. Yields whenever its stream's reader may catch up."""
    driver, recorder, stream = run.driver, run.recorder, run.stream
    tasks: list[Task] = []
    troubled: list[Task]
    try:
        run.given = given
        tasks = await open_run(run, given)
        if run.resuming and run.tracer:
            await run.tracer.resumed(run)
        watch_from = (
            run.step if run.plan.limits or run.step_timeout else run.last_step - WATCHED_STEPS
        )
        while True:
            if run.step >= watch_from:
                run.bounds = run.bounds or Bounds(run)
                run.bounds.check(tasks)
            if not tasks:
                break
            if run.pause_before and not run.resuming and _any_of(tasks, run.pause_before):
                await _pause(run, tasks, "interrupt_before")
                return
            if run.modes:
                events.step_starting(run, tasks)
                if stream and stream.chunks:
                    yield
                    if run.bounds:
                        run.bounds.start_step()  # the reader's time is not the step's
            if run.caller or run.controlled:
                run.check_between_steps()
            task = tasks[0]
            if task.prepared and len(tasks) == 1 and not task.node.routers:
                task.done, troubled = True, []
            elif len(tasks) == 1 and not (run.live or task.done):
                task.alone = True
                await driver.alone(perform, task)
                if run.modes:
                    events.task_ended(task)
                troubled = [] if task.done else tasks
            else:
                troubled = []
                async with aclosing(_together(run, tasks, troubled)) as progress:
                    async for _ in progress:
                        yield
            if troubled:
                await _handle_trouble(run, tasks, troubled)
                return

            state = task.folded or run.fold(tasks)
            frontier = advance(run.plan, run.frontier, tasks)
            if run.bounds:
                run.bounds.check_result(state, tasks)
            if run.changes is not None:
                run.changes += _changes(run, state, tasks)
            if recorder:
                await recorder.commit("loop", state, frontier, tasks)
            run.state, run.frontier = state, frontier
            run.step += 1
            run.resuming = run.takes_spare = False
            run.show(state)
            ran, tasks = tasks, run.make_tasks()
            if recorder and run.modes:
                events.checkpoint_made(run, tasks)
            if run.pause_after and _any_of(ran, run.pause_after):
                await _pause(run, tasks, "interrupt_after")
                return
        if recorder:
            await recorder.rest(())
        if run.frontier.joins:
            mistakes.check_joins(run)
    except BaseException as error:
        run.cancel()
        if recorder:
            # The first error is the one to tell; the thread is sound even if this write fails.
            with suppress(Exception):
                await recorder.rest(tasks, error)
            with suppress(Exception):
                await recorder.let_go()
        raise
    finally:
        driver.close()
        if recorder and recorder.owns_thread:
            recorder.thread.close()
        if stream and stream.held:
            stream.release()


def _any_of(tasks: Sequence[Task], names: Any) -> bool:
    return any(task.node.name in names for task in tasks)


def _changes(run: Run, state: State, tasks: Sequence[Task]) -> list[Write]:
    """What a step adds to `run.changes`. The input is no change."""
    if not run.only_changed_keys:
        return [write for task in tasks if task.node.callee for write in task.writes]
    new = set(state.written if tasks[0].node.callee else ()) - dict(run.changes or ()).keys()
    return [(key, None) for key in sorted(new)]


async def _together(
    run: Run, tasks: Sequence[Task], troubled: list[Task]
) -> AsyncGenerator[None, None]:
    """Run tasks side by side. Those that end without a result go to `troubled`, as they end."""
    driver = run.driver
    tasks[0].alone = len(tasks) == 1
    due = [task for task in tasks if not task.done]
    async with aclosing(driver.side_by_side(perform, due, run.cancel)) as progress:
        async for ended in progress:
            # The last to end are stored by the step's own commit.
            if run.recorder and driver.has_work:
                await run.recorder.save_results(ended)
            for task in ended:
                if task.error is not None:
                    troubled.append(task)
                    if task.failed:
                        driver.give_up()
                if run.modes:
                    events.task_ended(task)
            if run.stream and run.stream.chunks and driver.has_work:
                yield


async def _handle_trouble(run: Run, tasks: Sequence[Task], troubled: Sequence[Task]) -> None:
    """End a step that cannot commit: with its first error, a pause, or a parent's commands."""
    errors = [task.error for task in troubled if task.error is not None]
    fatal = [error for error in errors if not isinstance(error, GraphBubbleUp)]
    fatal += [error for error in errors if isinstance(error, GraphDrained)]
    asking = [task for task in tasks if isinstance(task.error, GraphInterrupt)]
    if fatal:
        events.questions_asked(run, asking)
        raise fatal[0]
    if asking:
        return await _pause(run, tasks, "pending")
    upward = [task.error for task in tasks if isinstance(task.error, ParentCommand)]
    if len(upward) > 1:
        raise ParentCommand(*(command for error in upward for command in error.args))
    raise errors[0]


async def _pause(run: Run, tasks: Sequence[Task], cause: str) -> None:
    """Store the step as far as it got. The outermost graph returns; a subgraph raises."""
    paused = [task for task in tasks if isinstance(task.error, GraphInterrupt)]
    interrupts: list[Interrupt] = [question for task in paused for question in task.asked]
    if run.recorder:
        await run.recorder.rest(tasks)
        run.recorder.undo_unstored_edits()
    run.interrupts, run.paused_by = interrupts, cause
    events.questions_asked(run, paused)
    if run.caller:
        run.caller.unanswered = next(iter(interrupts), None)
        raise GraphInterrupt(tuple(interrupts))
    if finished := [task for task in tasks if task.done and task.writes]:
        run.show(run.state.fold(finished, run.step, ends_step=False))
    if not interrupts:
        run.emit("updates", {INTERRUPT: ()})
