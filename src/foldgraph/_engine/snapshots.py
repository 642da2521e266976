"""A stored checkpoint as users see it."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from foldgraph._engine.events import task_result
from foldgraph._engine.findings import report
from foldgraph._engine.questions import open_questions
from foldgraph._engine.restoring import describe_gone, gone_nodes, restore
from foldgraph._engine.run import Run, without_task_ids
from foldgraph._engine.stream import pick
from foldgraph._engine.task import Task
from foldgraph._state.schema import ROOT
from foldgraph._storage.archive import Entry
from foldgraph.types import PregelTask, StateSnapshot

if TYPE_CHECKING:
    from foldgraph._storage.checkpoint import Checkpoint


def snapshot(run: Run, entry: Entry, *, as_head: bool = False, busy: bool = False) -> StateSnapshot:
    """The snapshot of `entry`. `as_head` counts in what its unfinished step has done so far."""
    checkpoint = entry.checkpoint
    tasks = restore(run, entry, is_head=as_head)
    if as_head and (gone := gone_nodes(run, tasks)):
        report(run, "stored-node-unknown", lambda: describe_gone(run, gone), node=gone[0])
    results = {task.label: task.writes for task in tasks if task.done}
    if entry.successor:
        results |= {label: writes for label, _, writes in entry.successor.writes()}
    described = [
        PregelTask(
            id=task.id,
            name=task.node.name,
            path=task.path,
            error=task.stored_error,
            interrupts=tuple(open_questions(task, busy=busy) if as_head else task.asked),
            state=subgraph_config(task),
            result=_result(run, results[task.label]) if task.label in results else None,
        )
        for task in in_listed_order(tasks)
    ]
    state, due = run.state, tasks
    if as_head and any(task.done for task in tasks):
        # Writes that cannot be folded must not make the thread unreadable.
        with contextlib.suppress(Exception):
            state = _with_finished_tasks(run, entry)
            due = [task for task in tasks if not task.done] or tasks
    values = pick(state, run.output_keys)
    return StateSnapshot(
        values=values,
        next=tuple(task.node.name for task in in_listed_order(due)),
        config=checkpoint_config(entry.thread, checkpoint, checkpoint.id),
        metadata=checkpoint.full_metadata(),
        created_at=checkpoint.created_at,
        parent_config=checkpoint_config(entry.thread, checkpoint, checkpoint.parent_id),
        tasks=tuple(described),
        interrupts=tuple(question for task in described for question in task.interrupts),
    )


def _with_finished_tasks(run: Run, entry: Entry) -> Any:
    """Fold the finished tasks of a second copy, which a reducer that mutates is free to spoil."""
    finished = [task for task in restore(run, entry, is_head=True) if task.done]
    return run.state.fold(finished, run.step, ends_step=False)


def empty_snapshot(config: Any) -> StateSnapshot:
    """The snapshot of a thread that has nothing stored."""
    return StateSnapshot({}, (), config, None, None, None, (), ())


def in_listed_order(tasks: Sequence[Task]) -> list[Task]:
    """`Send`s first, then nodes in the order that they were added."""
    return sorted(tasks, key=lambda task: -1 if task.send else task.node.order)


def checkpoint_config(thread: str, checkpoint: Checkpoint, checkpoint_id: str | None) -> Any:
    """The config that names a checkpoint in the namespace of `checkpoint`."""
    if checkpoint_id is None:
        return None
    configurable: dict[str, Any] = {
        "thread_id": thread,
        "checkpoint_ns": checkpoint.ns,
        "checkpoint_id": checkpoint_id,
    }
    if checkpoint.ns and (parents := checkpoint.full_metadata().get("parents")):
        configurable["checkpoint_map"] = {**parents, checkpoint.ns: checkpoint_id}
    return {"configurable": configurable}


def subgraph_config(task: Task) -> dict[str, Any] | None:
    """The config that names the namespace of the task's subgraph, if it has one."""
    recorder, callee = task.run.recorder, task.node.callee
    graphs = [each for each in callee.graphs() if each.checkpointer is not False] if callee else ()
    if recorder is None or not graphs:
        return None
    ns = without_task_ids(task.ns) if graphs[0].checkpointer is True else task.ns
    return {"configurable": {"thread_id": recorder.thread.id, "checkpoint_ns": ns}}


def _result(run: Run, writes: Sequence[Any]) -> Any:
    result = task_result(writes)
    return result.get(ROOT) if run.plan.layout.is_root else result
