"""Putting a run back where a stored checkpoint left it, though the code may have changed."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

from foldgraph._codec import decode
from foldgraph._engine.defaults import starting_state
from foldgraph._engine.findings import report
from foldgraph._engine.plan import Plan
from foldgraph._engine.run import Run
from foldgraph._engine.schedule import Frontier
from foldgraph._engine.task import Task
from foldgraph._state.fold import Write
from foldgraph._storage.archive import Entry
from foldgraph._storage.checkpoint import CHANGES, INPUT, RESERVED, SENDS, Checkpoint
from foldgraph._storage.outcome import EDIT, Outcome
from foldgraph._wording import listed, nearest, schema_name
from foldgraph.types import Send


def restore(run: Run, entry: Entry, *, is_head: bool) -> list[Task]:
    """Set the run's state, frontier and step, and give its tasks as far as they got."""
    recorder, checkpoint = run.recorder, entry.checkpoint
    assert recorder is not None
    recorder.checkpoint = recorder.base = checkpoint
    recorder.parts = dict(entry.outcomes)
    edit = recorder.parts.pop(EDIT, None)
    recorder.edit = Outcome.decoded(edit) if edit and is_head else None
    run.step = checkpoint.step + 1
    values = _values(run, checkpoint)
    run.frontier = _frontier(run, checkpoint)
    pending = recorder.edit
    if pending and not pending.by:
        values.update(known_writes(run, pending.writes))
    for validator, owned in run.plan.layout.owners:
        values |= validator.conformed(values, owned)
    run.state = starting_state(run, values)
    if pending:
        run.frontier = extended(run.plan, run.frontier, _targets(run, pending.commanded))
    if pending and pending.by:  # from LangGraph, which stores the writes unfolded
        editor = Task(run, run.plan.start)
        editor.writes = known_writes(run, pending.writes)
        run.state = run.state.fold([editor], run.step, ends_step=False)
        recorder.edit = Outcome(commanded=pending.commanded)
        recorder.add_edit(())
    if run.changes is not None:
        # An imported subgraph has no such record, so any of its keys may have been written.
        known = CHANGES in checkpoint.image or (run.caller and run.caller.acting.passes_changes)
        run.changes = _pairs(run, checkpoint, CHANGES) if known else None
    tasks = run.make_tasks()
    if run.plan.renamed:
        _keep_former_names(run, checkpoint, tasks)
    for task in tasks if recorder.parts else ():
        if stored := recorder.parts.pop(task.id, None):
            _take_outcome(task, Outcome.decoded(stored))
    return tasks


def extended(plan: Plan, frontier: Frontier, targets: Sequence[str | Send]) -> Frontier:
    """`frontier` with more tasks, which a `Command` asked for."""
    names = {each for each in targets if isinstance(each, str)}
    sends = [*frontier.sends, *(each for each in targets if isinstance(each, Send))]
    waiting = {name for name in names if name in plan.nodes and plan.nodes[name].defer}
    if not (frontier.nodes or names - waiting):
        waiting = set()
    due = sorted(names - waiting | {node.name for node in frontier.nodes})
    return dataclasses.replace(
        frontier,
        nodes=[plan.node(name) or plan.gone(name) for name in due],
        sends=sends,
        deferred=frontier.deferred | waiting.difference(due),
        commanded=[*frontier.commanded, *sorted(names), *range(len(frontier.sends), len(sends))],
    )


def known_writes(run: Run, pairs: Iterable[Sequence[Any]]) -> list[Write]:
    """Stored writes under today's key names."""
    renamed = [(_key_name(run.plan, key), value) for key, value in pairs]
    return [(key, value) for key, value in renamed if _is_known(run, key, "A pending write to")]


def gone_nodes(run: Run, tasks: Sequence[Task]) -> list[str]:
    """The nodes that the thread is waiting to run and the graph no longer has."""
    chosen = [each for task in tasks for each in (*task.commanded, *task.routed)]
    names = [task.node.name for task in tasks] + [
        each if isinstance(each, str) else each.node for each in chosen
    ]
    return [name for name in (*names, *run.frontier.deferred) if run.plan.node(name) is None]


def describe_gone(run: Run, names: Sequence[str]) -> str:
    assert run.recorder is not None
    new = nearest(names[0], run.plan.nodes) or "new name"
    return (
        f"Thread {run.recorder.thread.id!r} stopped at {listed(dict.fromkeys(names))}, and the "
        f"graph has no such node now. If it was renamed, use "
        f"compile(renamed={{{names[0]!r}: {new!r}}})."
    )


def node_name(plan: Plan, stored: str) -> str:
    """Today's name of a stored node."""
    return stored if stored in plan.nodes else plan.renamed.get(stored, stored)


def _key_name(plan: Plan, stored: str) -> str:
    return stored if stored in plan.layout.fields else plan.renamed.get(stored, stored)


def _is_known(run: Run, key: str, subject: str) -> bool:
    plan = run.plan
    if key in plan.layout.fields:
        return True

    def describe() -> str:
        new = nearest(key, plan.layout.fields) or "new name"
        return (
            f"{subject} {key!r} is stored in the thread, but {schema_name(plan.state.schema)} has "
            f"no such key now, so no node sees it. If it was renamed, use "
            f"compile(renamed={{{key!r}: {new!r}}}); if it is obsolete, silence this by its name."
        )

    report(run, "stored-key-unknown", describe, key=key)
    return False


def _values(run: Run, checkpoint: Checkpoint) -> dict[str, Any]:
    assert run.recorder is not None
    values = {}
    orphans = run.recorder.orphans = {}
    for stored, blob in checkpoint.image.items():
        if stored in RESERVED:
            continue
        key = _key_name(run.plan, stored)
        if key != stored and key in checkpoint.image:
            key = stored  # a run has used the new name since; the older value must not win
        if _is_known(run, key, "A value of"):
            values[key] = decode(blob, key)
        else:
            orphans[key] = blob
    return values


def _pairs(run: Run, checkpoint: Checkpoint, reserved: str) -> list[Write]:
    blob = checkpoint.image.get(reserved)
    return known_writes(run, decode(blob, "the stored input")) if blob else []


def _targets(run: Run, stored: Iterable[Any]) -> list[Any]:
    return [
        Send(node_name(run.plan, each.node), each.arg, timeout=each.timeout)
        if isinstance(each, Send)
        else node_name(run.plan, each)
        for each in stored
    ]


def _frontier(run: Run, checkpoint: Checkpoint) -> Frontier:
    plan, extra = run.plan, checkpoint.extra
    sends = checkpoint.image.get(SENDS)
    return Frontier(
        nodes=[
            plan.node(name) or plan.gone(name) for name in sorted(_targets(run, checkpoint.next))
        ],
        sends=_targets(run, decode(sends, "the stored Sends")) if sends else (),
        joins=dict(_joins(run, extra.get("joins", {}))),
        deferred=frozenset(_targets(run, extra.get("deferred", ()))),
        commanded=_targets(run, extra.get("commanded", ())),
        fired=extra.get("fired", ()),
        validated=extra.get("validated", ()),
        input=_pairs(run, checkpoint, INPUT),
    )


def _joins(run: Run, stored: dict[str, list[str]]) -> Iterable[tuple[str, frozenset[str]]]:
    for key, sources in stored.items():
        seen = frozenset(_targets(run, sources))
        target = node_name(run.plan, key.rpartition(":")[2])
        joins = [j for j in run.plan.joins.values() if j.target == target and seen <= {*j.sources}]
        if joins:
            yield (key if key in run.plan.joins else joins[0].key), seen
        else:
            text = (
                f"the thread's join into {target!r} has heard from {listed(sorted(seen))}, but the "
                "graph has no such join now. If a node was renamed, use compile(renamed={...})."
            )
            report(run, "stored-node-unknown", text, node=target)


def _keep_former_names(run: Run, checkpoint: Checkpoint, tasks: Sequence[Task]) -> None:
    """Task ids and namespaces come from node names, so a paused task keeps its old one."""
    sends = checkpoint.image.get(SENDS)
    stored = [*checkpoint.next, *(each.node for each in (decode(sends) if sends else ()))]
    former = {node_name(run.plan, name): name for name in stored}
    for task in tasks:
        task.former_name = former.get(task.node.name)


def _take_outcome(task: Task, outcome: Outcome) -> None:
    run = task.run
    task.asked, task.stored_error = tuple(outcome.interrupts), outcome.error
    task.answers.update(outcome.answers)
    task.paused_at.update(outcome.paused_at)
    task.inherited.update(outcome.inherited)
    if outcome.by is not None:
        if task.node.handler and node_name(run.plan, outcome.by) != task.node.name:
            task.acting = task.node.handler
        task.writes = known_writes(run, outcome.writes)
        task.commanded = _targets(run, outcome.commanded)
        task.routed = _targets(run, outcome.routed)
        task.trust(outcome.validated)
        task.ran_subgraph = outcome.ran_subgraph
        task.done = task.stored = task.replayed = True
