"""How a run begins: with new input, or where its thread left off."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from foldgraph._engine import events
from foldgraph._engine.defaults import first_writes, starting_state
from foldgraph._engine.results import input_writes, validated_fields
from foldgraph._engine.run import Run
from foldgraph._engine.schedule import Frontier
from foldgraph._engine.task import Task
from foldgraph.errors import EmptyInputError
from foldgraph.types import Command

_NOTHING_DUE = Frontier()


async def open_run(run: Run, given: Any) -> list[Task]:
    """Set where the run stands, and give the tasks of its first step."""
    if run.recorder or isinstance(given, Command):
        from foldgraph._engine.resuming import open_thread

        return await open_thread(run, given)
    begin_empty(run, given)
    return await take_input(run, given)


def begin_empty(run: Run, given: Any) -> None:
    """Stand before the first step of a new thread."""
    if given is None:
        stored = f"thread {run.recorder.thread.id!r} has nothing stored" if run.recorder else None
        raise EmptyInputError(
            f"Received no input for __start__, and {stored or 'the graph has no checkpointer'} "
            "to continue from. Pass a dict of keys; it may be empty."
        )
    run.state = starting_state(run, {})
    run.frontier = _NOTHING_DUE
    run.step = -1
    run.last_step = run.recursion_limit


async def take_input(run: Run, given: Any, kept: Sequence[Task] = ()) -> list[Task]:
    """Schedule START with `given`. `kept` are finished tasks of a step that is being abandoned."""
    frontier = Frontier([run.plan.start], input=input_writes(run, given))
    if run.step < 0 and run.plan.layout.defaulted:
        frontier.input = first_writes(run, given, list(frontier.input))
    if run.plan.layout.owners:
        frontier.validated = list(validated_fields(run, given))
    if kept:
        run.state = run.state.fold(kept, run.step, ends_step=False)
    if run.changes and not run.only_changed_keys:
        run.changes = []
    return await enter(run, frontier, kept)


async def enter(run: Run, frontier: Frontier, kept: Sequence[Task] = ()) -> list[Task]:
    """Make the "input" checkpoint. It is stored with START's step, once that has taken it."""
    if run.recorder:
        await run.recorder.commit(
            "input", run.state, frontier, kept, hold=not run.plan.start.callee
        )
    run.frontier = frontier
    run.step += 1
    tasks = run.make_tasks()
    if run.modes:
        events.checkpoint_made(run, tasks)
    return tasks
