"""A stored checkpoint as users see it."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncGenerator, Mapping, Sequence
from typing import Any

from foldgraph._codec import decode, decode_repairable
from foldgraph._engine.interrupts import pending_interrupts
from foldgraph._engine.output import pick, task_result
from foldgraph._engine.position import Position, describe_gone, gone_nodes
from foldgraph._engine.run import Run
from foldgraph._engine.task import ArgumentTask, Label, Task
from foldgraph._engine.threads.load import load
from foldgraph._engine.threads.start import find
from foldgraph._findings import Mistake
from foldgraph._state.fold import State, Write
from foldgraph._state.schema import ROOT
from foldgraph._storage.archive import Entry, Loaded
from foldgraph._storage.checkpoint import RESERVED, Checkpoint
from foldgraph._storage.ids import Namespace
from foldgraph._storage.outcome import EDIT, Outcome
from foldgraph._storage.scheduled import id_of, scheduled
from foldgraph.errors import MigrationError, NewerThreadError
from foldgraph.types import PregelTask, StateSnapshot

_LONGEST_PAGE = 32


async def read_entry(run: Run) -> tuple[Loaded, bool]:
    """The checkpoint that the run's config names, by default the newest; and whether it is that."""
    assert run.recorder is not None
    checkpoint_id = run.options.config["configurable"].get("checkpoint_id")
    return await find(run, run.recorder, checkpoint_id and str(checkpoint_id)), not checkpoint_id


async def read_history(
    run: Run, wanted: Mapping[str, Any] | None, before: str | None, limit: int | None
) -> AsyncGenerator[Entry, None]:
    """The checkpoints of the run's namespace, newest first, read a page at a time."""
    assert run.recorder is not None
    thread, only = run.recorder.thread, run.options.config["configurable"].get("checkpoint_id")
    left, size = float("inf") if limit is None else limit, 2
    while left > 0:
        if only:
            entry = (await thread.load(run.driver, run.ns.text, str(only))).entry
            page = [entry] if entry and not (before and before <= only) else []
        else:
            page = await thread.page(run.driver, run.ns.text, before, size)
        for entry in page:
            metadata = entry.checkpoint.full_metadata() if wanted else {}
            if left > 0 and all(metadata.get(k) == v for k, v in (wanted or {}).items()):
                left -= 1
                yield entry
        if only or len(page) < size:
            return
        before, size = page[-1].checkpoint.id, min(4 * size, _LONGEST_PAGE)


def snapshot(run: Run, entry: Entry, *, as_head: bool = False, busy: bool = False) -> StateSnapshot:
    """The snapshot of `entry`. `as_head` counts in what its unfinished step has done so far."""
    try:
        checkpoint, position = entry.checkpoint, load(run.plan, entry, is_head=as_head)
    except MigrationError as error:
        if as_head or isinstance(error, NewerThreadError):
            raise
        return _unmigrated(entry, error)
    restored, tasks = position.restored, in_listed_order(position.frontier.tasks)
    assert restored is not None
    for misfit in restored.misfits:
        run.report(misfit)
    if as_head and (gone := gone_nodes(position)):
        text = describe_gone(run.plan, entry.thread, gone)
        run.report(Mistake("stored-node-unknown", text, node=gone[0]))
    results: dict[Label, Sequence[Write]] = {
        label: each.update.writes for label, each in restored.finished.items()
    }
    if entry.successor:
        written = entry.successor.writes(decode_repairable if restored.migration else decode)
        results |= {label: writes for label, _, writes in written}

    def described(task: Task) -> PregelTask:
        notes = restored.notes.get(task.label)
        is_answered = as_head and task.label in restored.finished
        result = task_result(results[task.label]) if task.label in results else None
        return PregelTask(
            id=id_of(checkpoint, task.label),
            name=task.node.name,
            path=task.path,
            error=notes.error if notes else None,
            interrupts=()
            if is_answered
            else tuple(pending_interrupts(notes, busy=busy and as_head)),
            state=subgraph_config(entry.thread, checkpoint, task),
            result=result.get(ROOT) if result is not None and run.plan.layout.is_root else result,
        )

    state, due = position.state, tasks
    if as_head and restored.finished:
        # Writes that cannot be folded must not make the thread unreadable.
        with contextlib.suppress(Exception):
            # On a second copy, which a reducer that edits its arguments is free to spoil.
            state = _with_finished_tasks(load(run.plan, entry, is_head=True))
            due = [task for task in tasks if task.label not in restored.finished] or tasks
    listed = tuple(map(described, tasks))
    return StateSnapshot(
        values=pick(state, run.options.output_keys),
        next=tuple(task.node.name for task in due),
        config=checkpoint_config(entry.thread, checkpoint, checkpoint.id),
        metadata=checkpoint.full_metadata(),
        created_at=checkpoint.created_at,
        parent_config=checkpoint_config(entry.thread, checkpoint, checkpoint.parent_id),
        tasks=listed,
        interrupts=tuple(interrupt for task in listed for interrupt in task.interrupts),
    )


def _unmigrated(entry: Entry, error: MigrationError) -> StateSnapshot:
    """A checkpoint as it is stored. A migration need not cope with a thread's early states."""
    stored = _as_stored(entry)
    return stored._replace(metadata={**(stored.metadata or {}), "migration_error": str(error)})


def _as_stored(entry: Entry) -> StateSnapshot:
    checkpoint, image = entry.checkpoint, entry.checkpoint.image
    return StateSnapshot(
        values={key: decode_repairable(image[key], key) for key in image if key not in RESERVED},
        next=tuple(checkpoint.next),
        config=checkpoint_config(entry.thread, checkpoint, checkpoint.id),
        metadata=checkpoint.full_metadata(),
        created_at=checkpoint.created_at,
        parent_config=checkpoint_config(entry.thread, checkpoint, checkpoint.parent_id),
        tasks=(),
        interrupts=(),
    )


def snapshot_without_graph(
    entry: Entry, *, as_head: bool = False, busy: bool = False
) -> StateSnapshot:
    """The snapshot of a subgraph whose graph is not at hand, as when a factory made it.

    Without its reducers, the writes of a partly done step stay in the results of its tasks.
    """
    stored, outcomes = _as_stored(entry), entry.outcomes
    edit = outcomes.get(EDIT) if as_head else None
    values = stored.values | {w[0]: w[1] for w in (Outcome.decoded(edit).writes if edit else ())}
    written = entry.successor.writes(decode_repairable) if entry.successor else ()
    results: dict[Label, Any] = {label: writes for label, _, writes in written}
    tasks, due = [], []
    for id, (label, node) in scheduled(entry.checkpoint, edit).items():
        notes = Outcome.decoded(outcomes[id]) if id in outcomes else Outcome()
        writes = results.get(label, notes.writes if notes.by else None)
        result = None if writes is None else task_result(writes)
        is_done = as_head and notes.by is not None
        interrupts = () if is_done else pending_interrupts(notes, busy=busy and as_head)
        path = ("__pregel_pull", node) if label == node else ("__pregel_push", label, False)
        result = result and result.get(ROOT, result)
        tasks.append(PregelTask(id, node, path, notes.error, tuple(interrupts), None, result))
        due += [] if is_done else [node]
    return stored._replace(
        values=values.get(ROOT, values),
        next=tuple(due),
        tasks=tuple(tasks),
        interrupts=tuple(interrupt for task in tasks for interrupt in task.interrupts),
    )


def _with_finished_tasks(position: Position) -> State:
    assert position.restored is not None
    updates = [each.update for each in position.restored.finished.values()]
    return position.state.fold(updates, position.step, ends_step=False)


def in_listed_order(tasks: Sequence[Task]) -> list[Task]:
    """`Send`s first, then nodes in the order that they were added."""
    return sorted(tasks, key=lambda task: -1 if isinstance(task, ArgumentTask) else task.node.order)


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


def subgraph_config(thread: str, checkpoint: Checkpoint, task: Task) -> dict[str, Any] | None:
    """The config that names the namespace of the task's subgraph, if it has one."""
    callee = task.node.callee
    graphs = [each for each in callee.graphs() if each.checkpointer is not False] if callee else ()
    if not graphs:
        return None
    ns = Namespace(checkpoint.ns).of_task(task.stored_name, id_of(checkpoint, task.label))
    ns = ns.without_task_ids() if graphs[0].checkpointer is True else ns
    return {"configurable": {"thread_id": thread, "checkpoint_ns": ns.text}}
