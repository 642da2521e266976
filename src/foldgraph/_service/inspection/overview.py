"""A thread as a whole: its steps, its warnings, its last run, and what it waits for."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterator
from functools import cache
from typing import Any

from foldgraph._codec import decode_plain
from foldgraph._runs.error_texts import HIDDEN
from foldgraph._runs.hub import Hub
from foldgraph._runs.run_rows import RunRecord
from foldgraph._runs.thread_rows import ThreadRecord
from foldgraph._service.inspection.actions import mark_of
from foldgraph._service.inspection.spending import costs_around, of_step
from foldgraph._service.inspection.standing import standing, was_refused
from foldgraph._service.inspection.tasks import Task, Tasks
from foldgraph._service.rules import Rules
from foldgraph._storage.checkpoint import Checkpoint
from foldgraph.analysis._steps import Timeline, calling_task, progress
from foldgraph.analysis._stored import StoredThread, read_thread
from foldgraph.constants import START


def overview(hub: Hub, rules: Rules, thread_id: str, seen: str) -> dict[str, Any] | None:
    """`None` if the thread is still at the version `seen`. This blocks."""
    thread = hub.thread(thread_id)
    run = hub.runs.next(thread_id) or next(iter(hub.runs.of_thread(thread_id, 1)), None)
    # Read after the status and before the steps, the mark never vouches for more than is shown.
    with hub.database.snapshot() as session:
        mark = mark_of(session, thread_id)
    of_run = run and (run.id, run.status, run.cancelled, len(run.warnings or ()))
    lingers = hub.abandoned.are_at_work(thread_id)
    version = f"{mark} {thread.status} {thread.updated} {of_run} {lingers}"
    if version == seen:
        return None
    stored = read_thread(hub.saver, thread_id) if hub.threads.has_checkpoints(thread_id) else None
    after = stored and progress(stored.full(stored.head), stored.outcomes(stored.head), False)
    stored_status = after.status(stored.busy) if stored and after else None
    errors = [each.error for each in after.failures if not each.node] if after else []
    story = stored and _Story(stored)
    return {
        "version": version,
        "mark": mark,
        "graph": thread.graph,
        "fitting_graphs": _fitting_graphs(hub, stored) if stored and not thread.graph else [],
        "status": standing(hub, thread, stored_status, run),
        "error": (HIDDEN if rules.hide_errors else errors[0]) if errors else None,
        "lingers": lingers,
        "run": run and _run(hub, rules, thread, run),
        "steps": story.steps() if story else [],
        "calls": story.calls() if story else {},
        "tasks": [_brief(task, rules) for task in story.tasks.unfinished()] if story else [],
        "warnings": list(story.placed(_warnings(hub, thread_id))) if story else [],
    }


def _fitting_graphs(hub: Hub, thread: StoredThread) -> list[str]:
    """The served graphs that may have made another program's thread: those with all its nodes."""
    nodes = {node for each in thread.outlines.values() if not each.ns for node in each.next}
    graphs = {name: hub.graphs.fixed(name) for name in hub.graphs}
    # What a factory would make is not known.
    return [name for name, graph in graphs.items() if not graph or nodes <= {START, *graph.nodes}]


def _run(hub: Hub, rules: Rules, thread: ThreadRecord, run: RunRecord) -> dict[str, Any]:
    has_failed = run.error is not None and thread.status == "error"
    return {
        "id": run.id,
        "assistant_id": run.assistant,
        "finished": run.finished,
        "cancelled": bool(run.cancelled),
        "began": run.attempt > 0,
        "error": rules.shown(run.error) if has_failed else None,
        "raised_at": run.error.get("raised_at") if run.error and not rules.hide_errors else None,
        "refused": was_refused(run, hub.threads.revision(thread.id)),
        # So that a person need not type it again.
        "input": json.dumps(run.request.input, ensure_ascii=False)
        if has_failed and run.request.input is not None
        else None,
    }


def _brief(task: Task, rules: Rules) -> Task:
    return dataclasses.replace(task.shown(rules.hide_errors), writes=())


def _warnings(hub: Hub, thread_id: str) -> list[tuple[str, dict[str, Any]]]:
    """The warnings of all a thread's runs, each with its run's id."""
    query = """SELECT id, warnings FROM foldgraph_runs
        WHERE thread = ? AND warnings IS NOT NULL ORDER BY number"""
    with hub.database.snapshot() as session:
        rows = session.execute(query, (thread_id,))
    return [(run_id, warning) for run_id, warnings in rows for warning in json.loads(warnings)]


class _Story:
    """What a thread's checkpoints tell."""

    def __init__(self, thread: StoredThread) -> None:
        self._thread, self._timeline, self.tasks = thread, Timeline(thread), Tasks(thread)
        self._metadata = cache(decode_plain)

    def steps(self) -> list[dict[str, Any]]:
        return list(map(self._step, self._thread.outlines.values()))

    def calls(self) -> dict[str, dict[str, Any]]:
        """The `Send` that started each call of a subgraph, by the call's namespace."""
        first = {each.ns: each for each in reversed(self._thread.outlines.values())}
        callers = [self._timeline.caller(each) for each in first.values() if calling_task(each.ns)]
        return {
            namespace: {"send": task.send, "label": task.label}
            for caller in {each.id: each for each in callers if each}.values()
            for task in self.tasks.after(caller)
            for namespace in task.calls
            if task.send is not None
        }

    def placed(self, warnings: list[tuple[str, dict[str, Any]]]) -> Iterator[dict[str, Any]]:
        """Each warning with its `step`: the one that it arose in, or began, if that never ended."""
        if not warnings:
            return
        outlines = self._thread.outlines.values()
        children = {(self._run_of(each), each.parent_id): each.id for each in outlines}
        kept = {each.id for each in outlines}
        for run_id, warning in warnings:
            start = warning["checkpoint_id"]
            step = children.get((run_id, start)) or (start if start in kept else None)
            yield warning | {"step": step}

    def _step(self, checkpoint: Checkpoint) -> dict[str, Any]:
        step = self._timeline.step(checkpoint)
        before, after = costs_around(self._thread, checkpoint, step.costs)
        shown = {k: v for k, v in vars(step).items() if k not in ("costs", "questions")}
        return shown | {
            "interrupts": len(step.questions),
            "failures": len(step.failures),
            "tasks": len(checkpoint.writers),
            "spent": of_step(before),
            "spent_after": of_step(after),
        }

    def _run_of(self, checkpoint: Checkpoint) -> Any:
        return self._metadata(checkpoint.metadata).get("run_id")
