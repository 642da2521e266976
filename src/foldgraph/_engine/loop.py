"""The superstep loop: run what is due, fold the writes, commit, and again.

A run goes from `Position` to `Position`. One step is:

1. Each task of the frontier is performed (`tasks/execute.py`), and returns a `Result`.
2. If all have `Finished`, their updates are folded into a new state (`_state/fold.py`).
3. `schedule.advance` gives the next frontier from what they chose.
4. The recorder, if there is a thread, commits the new position (`threads/record.py`).

Any other result stops the run before the fold, and so does an error. Then the run *comes to rest*:
what its step had got done is stored beside the last checkpoint, for a later run to pick up.
`threads/start.py` says where a run begins. Streams, callbacks and warnings only listen.

In an async run, sync nodes must leave the event loop. A hop to a thread costs as much as twenty
steps, so while lone sync nodes follow one another, the loop itself runs on the worker thread.
"""

from __future__ import annotations

import functools
import threading
import types
from collections.abc import Container, Coroutine, Generator, Sequence
from contextlib import suppress
from typing import Any, Literal, TypeAlias

from foldgraph._engine import configs
from foldgraph._engine.bounds import WATCHED_STEPS, Bounds
from foldgraph._engine.drivers import READERS_TURN, Driver, Ended, SideBySide, SyncDriver, finish
from foldgraph._engine.events import (
    BreakpointMet,
    CheckpointReached,
    EditKept,
    Interrupted,
    ResultsRestored,
    RunFinished,
    StateShown,
    TaskEnded,
    TasksStarting,
)
from foldgraph._engine.input import Start, start_anew
from foldgraph._engine.interrupts import refused_interrupt
from foldgraph._engine.position import Ending, Pause, Position
from foldgraph._engine.run import Attempt, Run
from foldgraph._engine.schedule import advance
from foldgraph._engine.signals import noticeable, settled
from foldgraph._engine.task import (
    Drained,
    Failed,
    Finished,
    Label,
    Paused,
    Result,
    Task,
    ToParent,
    WrittenTask,
)
from foldgraph._engine.tasks.execute import perform, route_again
from foldgraph._engine.tasks.stale import is_edited_under, note_rewritten
from foldgraph._state.fold import State, StepRejected, Update
from foldgraph.errors import GraphInterrupt, ParentCommand
from foldgraph.types import Command

Stop: TypeAlias = Literal["finished", "unfinished step"] | Pause
"""Why no further step follows."""


def run_to_rest(run: Run) -> Coroutine[Any, Any, Ending]:
    """Carry `run` to its end or to a pause. A subgraph that pauses raises `GraphInterrupt`."""
    work = _Loop(run).to_rest
    for wrapper in run.listeners.wrappers:
        work = functools.partial(wrapper.around_run, run, work)
    return work()


class _Loop:
    """The steps of one run.

    Attributes:
        results: Those of the present step so far, in the order in which they came.
        shown: The state after the last step that wrote a key which the caller sees.
        shown_keys: The keys that the caller sees, or `None` if it sees all.
        watch_from: The first step before which there may be something to check or to announce.
    """

    start: Start
    _has_limits: bool

    def __init__(self, run: Run) -> None:
        self.run = run
        self.results: dict[Label, Result] = {}
        self.has_begun = False
        self.shown: State | None = None
        self.watch_from = -1
        keys = run.options.output_keys
        if not (keys or run.options.reader):
            self.shown_keys: Container[str] | None = run.plan.output.key_set
        else:
            self.shown_keys = [keys] if isinstance(keys, str) else keys

    async def to_rest(self) -> Ending:
        run = self.run
        run.is_in_step = True
        try:
            try:
                await self._begin()
                return await self._rest(await self._steps())
            except StepRejected as rejection:
                error: BaseException = self._blame(rejection)
            except BaseException as raised:
                error = raised
            await self._rest_after(error)
            raise error
        finally:
            self._close()

    async def _begin(self) -> None:
        run = self.run
        if run.recorder or isinstance(run.given, Command):
            from foldgraph._engine.threads.start import start_on_thread

            self.start = await start_on_thread(run)
        else:
            self.start = start_anew(run)
            if self.start.position.step:  # START's step is behind it
                self._show(self.start.position.state)
        run.position = position = self.start.position
        run.last_step, self.has_begun = self.start.last_step, True
        options = run.options
        self._has_limits = bool(run.plan.limits or options.step_timeout)
        is_heard = position.restored or TasksStarting in run.listeners.handlers
        if not (is_heard or self._has_limits or options.pause_before or options.pause_after):
            self.watch_from = run.last_step - WATCHED_STEPS
        if position.restored or isinstance(run.given, Command):
            self._show(position.state, even_unchanged=position.restored is not None)
        if run.recorder:
            run.emit(CheckpointReached(position))
        if position.restored:
            self.results = dict(position.restored.finished)
            if run.caller and (top := run.caller.top_notes):
                top.paused_at.setdefault(run.ns.text, run.checkpoint_id)  # unless it crashed there
            for wrapper in run.listeners.wrappers:
                await wrapper.on_resume(run)

    async def _steps(self) -> Stop:
        run, driver, reader = self.run, self.run.driver, self.run.options.reader
        control, stop = run.options.control, self._announce_step(())
        while stop is None:
            if reader and reader.chunks:
                await self._readers_turn()
                if run.bounds:
                    run.bounds.start_step()  # the reader's time is not the step's
            if run.caller or run.is_cancelled or control.drain_reason is not None:
                run.check_between_steps()
            tasks = run.position.frontier.tasks
            if len(tasks) > 1 or self.results or (reader and reader.is_live):
                await self._perform_side_by_side(tasks)
                stop = await self._conclude_step(driver, self._finished(tasks))
            elif driver.on_loop and self._belongs_on_a_thread(tasks):
                stop = await self._steps_on_a_thread()
            else:
                task = tasks[0]
                if type(task) is WrittenTask and not (task.node.routers or run.listeners.wrappers):
                    result: Result = Finished(task, task.node, task.update, task.commanded)
                else:
                    result = await driver.alone(perform, Attempt(run, task, True))
                stop = await self._conclude_step(driver, self._take(result))
        return stop

    def _announce_step(self, ran: Sequence[Finished]) -> Stop | None:
        """Say why the step that is due will not run, or else tell the listeners that it will."""
        position = self.run.position
        if position.step < self.watch_from:
            return None if position.frontier.tasks else "finished"
        run, options, tasks = self.run, self.run.options, position.frontier.tasks
        if options.pause_after and any(each.task.node.name in options.pause_after for each in ran):
            return "interrupt_after"
        if self._has_limits or position.step >= run.last_step - WATCHED_STEPS:
            self._bounds().check(position)
        if not tasks:
            return "finished"
        # Continuing from a breakpoint steps over it.
        if options.pause_before and not position.restored and self._is_at_breakpoint(tasks):
            return "interrupt_before"
        if TasksStarting in run.listeners.handlers:
            run.emit(TasksStarting(tasks))
        if self.results:
            run.emit(ResultsRestored(self._finished(tasks)))
        return None

    async def _perform_side_by_side(self, tasks: Sequence[Task]) -> None:
        run, reader, recorder = self.run, self.run.options.reader, self.run.recorder
        due = (Attempt(run, t, len(tasks) == 1) for t in tasks if t.label not in self.results)
        group = SideBySide(run.driver, perform, due, run.cancel)
        try:
            async with group:
                while group.has_work:
                    results = self._collect(await group.next_ended())
                    if recorder and group.has_work:  # the step's own commit stores the last to end
                        await recorder.save_results(run.driver, results)
                    if any(map(_ends_its_siblings, results)):
                        group.give_up()
                    if TaskEnded in run.listeners.handlers:
                        for result in results:
                            run.emit(TaskEnded(result))
                    if reader and reader.chunks and group.has_work:
                        await self._readers_turn()
        finally:
            self._collect([each for each in group.ended_late if each.error is None])

    def _collect(self, ended: Sequence[Ended]) -> list[Result]:
        results = [result or Failed(attempt.task, error) for attempt, result, error in ended]  # type: ignore[arg-type]
        self.results.update({result.task.label: result for result in results})
        return results

    def _take(self, result: Result) -> list[Finished]:
        """Note the result of a step's only task, and give it if it has finished."""
        self.results[result.task.label] = result
        if TaskEnded in self.run.listeners.handlers:
            self.run.emit(TaskEnded(result))
        return [result] if type(result) is Finished else []

    async def _conclude_step(self, driver: Driver, finished: list[Finished]) -> Stop | None:
        """Commit the step if all of its tasks have finished, and move on to the next."""
        run, recorder = self.run, self.run.recorder
        position = run.position
        if run.previews and not run.previews.were_right():
            finished = await self._route_again(driver)
        if len(finished) < len(position.frontier.tasks):
            return "unfinished step"

        state = finished[0].state or run.fold(_updates(finished))
        frontier = advance(position.frontier, finished)
        if state.layout.signals:
            state, frontier = settled(state, frontier)
        changes = position.changes and position.changes.after(state, finished)
        following = Position(state, frontier, position.step + 1, changes)
        if run.bounds:
            run.bounds.check_result(state, _updates(finished))
        if recorder:
            if self.start.abandons and position is self.start.position:
                self.start.abandons.announce(run, frontier, finished)
            if run.caller and is_edited_under(run.caller):
                note_rewritten(run.caller, position.state, finished)
            await recorder.commit(
                driver, following, finished, rests=self._rests(following, finished)
            )

        run.position, self.results = following, {}
        self._show(state)
        if recorder and CheckpointReached in run.listeners.handlers:
            run.emit(CheckpointReached(following))
        return self._announce_step(finished)

    def _finished(self, tasks: Sequence[Task]) -> list[Finished]:
        """The results of those of `tasks` that have finished, in fold order."""
        finished = []
        for task in tasks:
            if type(result := self.results.get(task.label)) is Finished:
                finished.append(result)
        return finished

    async def _route_again(self, driver: Driver) -> list[Finished]:
        """A reducer has spoilt what the step's routers were shown: see `_state/previews.py`."""
        run = self.run
        restored = run.position.restored.finished if run.position.restored else ()
        for result in self._finished(run.position.frontier.tasks):
            label = result.task.label
            if result.by.routers and result.state is None and label not in restored:
                self.results[label] = await route_again(run, result, driver)
                if run.recorder:
                    await run.recorder.save_results(driver, [self.results[label]])
        return self._finished(run.position.frontier.tasks)

    # Lone sync nodes in an async run

    def _belongs_on_a_thread(self, tasks: Sequence[Task]) -> bool:
        run = self.run
        node = tasks[0].node if len(tasks) == 1 else None
        if node is None or (node.callee and not node.blocking) or run.listeners.needs_loop:
            return False
        if node.callee is None and not node.routers:
            # START has only a commit to wait for, which can share the hop of a sync node after it.
            is_slow = run.recorder is not None and not run.recorder.thread.archive.instant
            return is_slow and any(run.plan.nodes[name].blocking for name in node.edges)
        return run.can_leave_the_loop(tasks[0], node) and (
            not node.handler or node.handler.blocking
        )

    async def _steps_on_a_thread(self) -> Stop | None:
        """Take steps on a worker thread, for as long as nothing needs the event loop."""
        run, driver, reader = self.run, SyncDriver(), self.run.options.reader
        # A thread cannot be cancelled. The worker changes the run only while it holds this lock,
        # and looks for a cancellation first, so a cancelled run need not wait for its node.
        concluding = threading.Lock()

        async def steps() -> Stop | None:
            while True:
                run.check_between_steps()
                attempt = Attempt(run, run.position.frontier.tasks[0], True)
                result = await driver.alone(perform, attempt)
                with concluding:
                    if run.is_cancelled:
                        return None
                    stop = await self._conclude_step(driver, self._take(result))
                needs_loop = not self._belongs_on_a_thread(run.position.frontier.tasks)
                if stop or needs_loop or (reader and reader.chunks):
                    return stop

        try:
            stop: Stop | None = await run.driver.blocking(lambda: finish(steps()))
        except BaseException:
            run.cancel()
            while concluding.locked():
                with suppress(BaseException):  # being cancelled again does not hurry a commit
                    await run.driver.sleep(0.001)
            raise
        return stop

    # Coming to rest

    async def _rest(self, stop: Stop) -> Ending:
        run = self.run
        if stop == "unfinished step":
            return await self._rest_in_step()
        if stop != "finished":
            return await self._pause(stop)
        if run.recorder:
            await run.recorder.rest(run.driver, ())
        if run.position.frontier.joins:
            run.emit(RunFinished(run.position))
        ending = Ending(run.position, self.shown)
        if run.call:
            run.ending = ending
        return ending

    async def _rest_in_step(self) -> Ending:
        """End a step that cannot commit: with its first error, a pause, or a parent's commands."""
        run, results, paused = self.run, self.results.values(), self._paused()
        errors = [each.error for each in results if type(each) is Failed]
        # Continuing after a drain would step over a breakpoint that nobody was shown.
        if all(each.interrupts for each in paused):
            errors += [each.error for each in results if type(each) is Drained]
        if errors:
            self._tell_of_interrupts(paused, run.position.state)
            raise errors[0]
        if paused:
            return await self._pause("pending")
        in_order = (self.results.get(task.label) for task in run.position.frontier.tasks)
        upward = [each.error for each in in_order if type(each) is ToParent]
        if len(upward) == 1:
            raise upward[0]
        raise ParentCommand(*(command for error in upward for command in error.args))

    async def _pause(self, cause: Pause) -> Ending:
        """Store the step as far as it got. The outermost graph returns; a subgraph raises."""
        run, paused = self.run, self._paused()
        position, state = run.position, run.position.state
        interrupts = [interrupt for each in paused for interrupt in each.interrupts]
        if run.recorder:
            await run.recorder.rest(run.driver, self.results.values())
            self._tell_of_late_edits()
            state = run.recorder.as_stored(state) if self.results else state
            self.shown = state if self.shown else None
        self._tell_of_interrupts(paused, state)
        if run.caller:
            run.caller.unanswered = next(iter(interrupts), None)
            raise GraphInterrupt(tuple(interrupts))
        updates = [each.update for each in self._finished(position.frontier.tasks)]
        if updates := [update for update in updates if update.writes]:
            self._show(state.fold(updates, position.step, ends_step=False))
        if not interrupts:
            run.emit(BreakpointMet())
        return Ending(position._replace(state=state), self.shown, cause, interrupts)

    async def _rest_after(self, error: BaseException) -> None:
        run, recorder = self.run, self.run.recorder
        run.cancel()
        # The first error is the one to tell; the thread is sound even if these writes fail.
        if recorder and self.has_begun:
            # Ctrl-C may strike once the recorder has taken the step, and before the loop moves on.
            is_taken = recorder.checkpoint and recorder.checkpoint.step >= run.position.step
            results = () if is_taken else self.results.values()
            with suppress(Exception):
                await recorder.rest(run.driver, results, error=error)
                self._tell_of_late_edits()
        if recorder:
            with suppress(Exception):
                await recorder.let_go(run.driver)

    def _blame(self, rejection: StepRejected) -> Exception:
        """Turn the results that the step was rejected for into failures, so that they run again."""
        at_fault = set(map(id, rejection.at_fault))
        for label, result in self.results.items():
            if type(result) is Finished and id(result.update) in at_fault:
                self.results[label] = Failed(result.task, rejection.error, is_rejected=True)
        return rejection.error

    def _close(self) -> None:
        run, recorder = self.run, self.run.recorder
        if at_work := run.driver.close():
            self._tell_of_abandoned(at_work)
        if recorder and run.call and self.has_begun:
            self._tell_callers(run.call.caller)
        if recorder:
            recorder.close()
        if run.call:
            run.call.among.note_end(run.call.number)
        elif recorder and self.has_begun:
            # Configs and attempts refer to each other, so they wait for the cycle collector. A
            # long thread's messages must not wait with them, or it would have to run often.
            run.position = run.position._replace(
                state=State(run.plan.layout, {}, {}, {}), restored=None
            )
        run.is_in_step = False

    def _tell_of_late_edits(self) -> None:
        edit = self.run.recorder.step.edit if self.run.recorder else None
        unfinished = [each.task for each in self.results.values() if type(each) is not Finished]
        if edit and unfinished and self.run.position.restored is None:
            self.run.emit(EditKept(unfinished, [key for key, _ in edit.writes]))

    def _tell_of_abandoned(self, at_work: object) -> None:
        """Sync code cannot be cancelled. A server waits for it before the thread's next run."""
        take = self.run.options.config["configurable"].get(configs.ON_ABANDONED_KEY)
        if take and self.run.is_cancelled:
            take(at_work)

    def _tell_callers(self, caller: Attempt) -> None:
        """Leave with the tasks around a stored subgraph what they must know if they pause."""
        run = self.run
        assert run.call is not None
        tasks, first = run.position.frontier.tasks, self.start.position
        if tasks and (top := caller.top_notes):
            top.paused_at[run.ns.text] = run.checkpoint_id
        began_with_input = any(isinstance(task, WrittenTask) for task in first.frontier.tasks)
        has_results = run.position.step > first.step + began_with_input or self._finished(tasks)
        if has_results and not run.call.remembers:
            caller.note_inner_results()

    # Small things

    def _paused(self) -> list[Paused]:
        in_order = (self.results.get(task.label) for task in self.run.position.frontier.tasks)
        return [each for each in in_order if type(each) is Paused]

    def _tell_of_interrupts(self, paused: Sequence[Paused], state: State) -> None:
        if any(each.interrupts for each in paused):
            self.shown = state
        self.run.emit(Interrupted(paused, state))

    def _show(self, state: State, *, even_unchanged: bool = False) -> None:
        """Let the caller and the listeners see `state`, if it changes what they see."""
        run, keys = self.run, self.shown_keys
        for key in noticeable(state) if state.layout.signals else state.written:
            if keys is None or key in keys:
                break
        else:
            if not even_unchanged:
                return
        self.shown = state
        if StateShown in run.listeners.handlers:
            run.emit(StateShown(state))

    @types.coroutine
    def _readers_turn(self) -> Generator[Any, None, None]:
        self.run.is_in_step = False
        try:
            yield READERS_TURN
        finally:
            self.run.is_in_step = True

    def _is_at_breakpoint(self, tasks: Sequence[Task]) -> bool:
        return any(task.node.name in self.run.options.pause_before for task in tasks)

    def _rests(self, position: Position, ran: Sequence[Finished]) -> bool:
        """Whether the run is known to come to rest at `position`."""
        tasks, options = position.frontier.tasks, self.run.options
        if options.pause_after and any(each.task.node.name in options.pause_after for each in ran):
            return True
        return not tasks or (bool(options.pause_before) and self._is_at_breakpoint(tasks))

    def _bounds(self) -> Bounds:
        run, options = self.run, self.run.options
        if run.bounds is None:
            limit = configs.recursion_limit(options.config)
            run.bounds = Bounds(
                run.position, run.plan.limits, options.step_timeout, limit, run.last_step
            )
        return run.bounds


def _updates(finished: Sequence[Finished]) -> list[Update]:
    # Before Python 3.12 a comprehension costs a call, and most steps have one task.
    return [finished[0].update] if len(finished) == 1 else [each.update for each in finished]


def _ends_its_siblings(result: Result) -> bool:
    """A failure does. An answer that was refused does not: its siblings were answered too."""
    return type(result) is Failed and refused_interrupt(result.error) is None
