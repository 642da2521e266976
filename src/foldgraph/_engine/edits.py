"""`update_state`: writing to a thread as if a node had run."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from foldgraph._engine.echoes import edit_echoes, report_echoes
from foldgraph._engine.opening import begin_empty
from foldgraph._engine.perform import perform
from foldgraph._engine.questions import report_dropped
from foldgraph._engine.recorder import Recorder
from foldgraph._engine.restoring import extended, node_name, restore
from foldgraph._engine.results import input_writes, take_result
from foldgraph._engine.resuming import load_into, missing_checkpoint
from foldgraph._engine.run import Run
from foldgraph._engine.schedule import Frontier, advance, rewound
from foldgraph._engine.task import Task
from foldgraph._storage.checkpoint import CHANGES
from foldgraph._wording import caller_place, did_you_mean, listed
from foldgraph.constants import END, START
from foldgraph.errors import InvalidUpdateError
from foldgraph.types import Command, Send, StateUpdate

_AS_INPUT = "__input__"
_AS_COPY = "__copy__"


async def edit_thread(run: Run, supersteps: Sequence[Sequence[StateUpdate]]) -> None:
    """Add a checkpoint for each group of updates. They are stored together or not at all."""
    recorder = run.recorder
    assert recorder is not None
    if not supersteps or not all(supersteps):
        raise ValueError("bulk_update_state needs at least one update in each superstep")
    checkpoint_id = run.config["configurable"].get("checkpoint_id")
    loaded = await load_into(run, checkpoint_id)
    if loaded.entry:
        is_head = loaded.entry.checkpoint.id == loaded.head_id
        run.changes = [] if CHANGES in loaded.entry.checkpoint.image else None
        pending = restore(run, loaded.entry, is_head=is_head)
        pending = pending if is_head else run.make_tasks()
        run.parents = loaded.entry.checkpoint.full_metadata().get("parents", {})
    elif checkpoint_id:
        raise missing_checkpoint(run, checkpoint_id)
    else:
        begin_empty(run, {})
        run.step, pending = 0, []
    run.last_step = run.step + run.recursion_limit
    for updates in supersteps:
        await _superstep(run, recorder, [StateUpdate(*each) for each in updates], pending)
        run.step += 1
        pending = run.make_tasks()
    await recorder.save((), busy=False)


async def _superstep(
    run: Run, recorder: Recorder, updates: Sequence[StateUpdate], pending: Sequence[Task]
) -> None:
    source, frontier, tasks = "update", run.frontier, []
    values, as_node, _ = updates[0]
    special = as_node in (_AS_INPUT, _AS_COPY) or (as_node == END and values is None)
    if special and len(updates) > 1:
        raise InvalidUpdateError(f"An update as {as_node!r} must be alone in its superstep")
    if as_node == _AS_COPY:
        if values is not None:
            raise InvalidUpdateError("An update as '__copy__' takes None; edit the copy afterwards")
        source = "fork"
    elif as_node == _AS_INPUT:
        source, frontier = "input", Frontier([run.plan.start], input=input_writes(run, values))
        run.step -= recorder.checkpoint is None
    else:
        if not special:
            tasks = [await _acted(run, recorder, each, len(updates), pending) for each in updates]
        named = {task.label for task in tasks} if as_node or updates[0].task_id else set()
        others = [task for task in pending if task.label not in named]
        if special or any(task.label in named and not task.done for task in pending):
            # The edit completes or clears the paused step, so what finished in it counts.
            replaced = {key for task in tasks for key, _ in task.writes} & run.plan.layout.replaced
            finished = [task for task in others if task.done]
            for task in finished:
                task.writes = [write for write in task.writes if write[0] not in replaced]
            tasks = [*finished, *tasks]
            tasks.sort(key=lambda task: -1 if task.position is None else task.position)
        echoes = tuple(echo for task in tasks if task.prepared for echo in edit_echoes(task))
        run.state = run.state.fold(tasks, run.step)
        report_echoes(echoes, run.state)
        if run.changes is not None:
            run.changes += [write for task in tasks for write in task.writes]
        ran = {task.node.name for task in tasks if named}
        before = frontier if special else rewound(run.plan, frontier, ran)
        frontier = advance(run.plan, before, tasks)
        if not (special or named):
            frontier = _with_commanded(run, frontier)
        elif not special:
            again = {node.name for node in frontier.nodes} | frontier.deferred
            again |= {send.node for send in frontier.sends}
            dropped = [task for task in others if task.node.name not in again]
            report_dropped(run, dropped, f"an edit as {as_node!r}", caller_place(), busy=False)
    # Cleared tasks count as having run, or the next edit would schedule them again.
    cleared = list({task.node.name: None for task in pending}) if special and as_node == END else ()
    await recorder.commit(source, run.state, frontier, tasks, hold=True, actors=cleared)
    run.frontier = frontier


async def _acted(
    run: Run, recorder: Recorder, update: StateUpdate, count: int, pending: Sequence[Task]
) -> Task:
    """A task that has written `update` and asked its node's routers."""
    name = update.as_node or next((t.node.name for t in pending if t.id == update.task_id), None)
    if name is None and count > 1:
        raise InvalidUpdateError("Each of several updates in one superstep needs its as_node")
    name = name or _last_actor(run, recorder)
    node = run.plan.node(name)
    if node is None:
        raise InvalidUpdateError(
            f"Node {name!r} does not exist{did_you_mean(name, run.plan.nodes)} "
            "Give as_node the node that this edit acts as."
        )
    task = Task(run, node)
    task.prepared = True
    stands_for = [
        each for each in pending if each.node is node and update.task_id in (None, each.id)
    ]
    if meant := min(stands_for, key=lambda each: each.done, default=None):
        task.position, task.former_name = meant.position, meant.former_name
    if node is run.plan.start and not isinstance(update.values, Command):
        task.writes = input_writes(run, update.values, run.plan.everything)
    else:
        take_result(task, update.values)
    await run.driver.alone(perform, task)
    if task.error is not None:
        raise task.error
    return task


def _last_actor(run: Run, recorder: Recorder) -> str:
    actors = recorder.checkpoint.actors if recorder.checkpoint else ()
    if len(actors) > 1:
        raise InvalidUpdateError(
            f"Ambiguous update, specify as_node: {listed(actors)} ran last, in one step."
        )
    return node_name(run.plan, actors[0]) if actors else START


def _with_commanded(run: Run, frontier: Frontier) -> Frontier:
    """The last node's edges and routers were asked again; what a `Command` chose stays too."""
    before = run.frontier
    kept = [before.sends[each] if isinstance(each, int) else each for each in before.commanded]
    deferred = {name for name, node in run.plan.nodes.items() if node.defer}
    kept = [each for each in kept if isinstance(each, Send) or each not in deferred]
    if any(isinstance(each, str) for each in kept):
        held_back = frozenset(node.name for node in frontier.nodes if node.defer)
        nodes = [node for node in frontier.nodes if not node.defer]
        frontier = dataclasses.replace(
            frontier, nodes=nodes, deferred=frontier.deferred | held_back
        )
    return extended(run.plan, frontier, kept)
