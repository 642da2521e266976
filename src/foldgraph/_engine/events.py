"""The chunks that the steps of a run put on its streams."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from foldgraph._engine.run import Run
from foldgraph._engine.stream import INTERRUPT, pick
from foldgraph._engine.task import Task
from foldgraph._state.fold import Write
from foldgraph._storage.ids import derived_id
from foldgraph.constants import END
from foldgraph.errors import GraphInterrupt
from foldgraph.types import Interrupt


def step_starting(run: Run, tasks: Sequence[Task]) -> None:
    """Announce the tasks that will run, and repeat the results that are already known."""
    tasks_starting(run, tasks)
    if run.resuming:
        for task in tasks:
            if task.done:
                _emit_update(task)


def tasks_starting(run: Run, tasks: Sequence[Task]) -> None:
    """Announce tasks with their input."""
    if "tasks" in run.modes or "debug" in run.modes:
        own = {
            key: value
            for key, value in run.config.get("metadata", {}).items()
            if not key.startswith(("langgraph_", "checkpoint_", "thread_id"))
        }
        for task in sorted(tasks, key=lambda task: task.send is None):
            if task.node.callee:
                payload = {"id": task.id, "name": task.name, "input": task.given()}
                payload["triggers"] = task.triggers
                if metadata := own | dict(task.node.metadata or {}):
                    payload["metadata"] = metadata
                _emit_debug(run, "tasks", "task", run.step, payload)


def task_ended(task: Task) -> None:
    """Tell of a task's result or error."""
    run = task.run
    if not task.done and task.error is None:
        return  # it was cancelled
    wanted = ("tasks" in run.modes or "debug" in run.modes) and task.node.callee
    if wanted and task.failure:
        _emit_result(task, task.id, task.node.name, task.failure.error, {})
    if task.done:
        _emit_update(task)
    if wanted:
        task_id = derived_id(f"{task.id}|handler") if task.failure else task.id
        result = _shown_result(task) if task.done else {}
        _emit_result(task, task_id, task.name, task.error if task.failed else None, result)


def _emit_result(task: Task, task_id: str, name: str, error: Any, result: Any) -> None:
    asked = task.asked if isinstance(task.error, GraphInterrupt) and error is None else ()
    payload = {"id": task_id, "name": name, "error": error, "result": result}
    payload["interrupts"] = [_as_dict(question) for question in asked]
    _emit_debug(task.run, "tasks", "task_result", task.run.step, payload)


def _shown_result(task: Task) -> dict[str, Any]:
    if task.acting.callee and task.acting.callee.as_writes:
        return {"__return__" if task.outer else END: task.writes[0][1]}
    return task_result(task.writes)


def _emit_update(task: Task) -> None:
    if task.node.callee:
        for stream in task.run.streams:
            if "updates" in stream.modes:
                stream.put_update(task)


def questions_asked(run: Run, tasks: Sequence[Task]) -> None:
    """Tell of each task's questions, after those that its subgraphs held back."""
    if run.stream:
        run.stream.release()
    for task in tasks:
        if task.asked:
            run.shown = run.state
            run.emit("updates", {INTERRUPT: task.asked}, task.asked)
            for stream in run.streams:
                if "values" in stream.modes:
                    stream.put_values(run, run.state, task.asked)


def checkpoint_made(run: Run, tasks: Sequence[Task]) -> None:
    """Tell of the checkpoint that the run is at."""
    recorder = run.recorder
    if recorder is None or run.modes.isdisjoint(("checkpoints", "debug")):
        return
    from foldgraph._engine.snapshots import checkpoint_config, in_listed_order, subgraph_config

    checkpoint, listed = recorder.checkpoint, in_listed_order(tasks)
    assert checkpoint is not None
    payload = {
        "config": checkpoint_config(recorder.thread.id, checkpoint, checkpoint.id),
        "parent_config": checkpoint_config(recorder.thread.id, checkpoint, checkpoint.parent_id),
        "values": pick(run.state, None),
        "metadata": checkpoint.full_metadata(),
        "next": [task.node.name for task in listed],
        "tasks": [
            {
                "id": task.id,
                "name": task.node.name,
                **({"result": task_result(task.writes)} if task.done else {}),
                "interrupts": tuple(_as_dict(question) for question in task.asked),
                "state": subgraph_config(task),
            }
            for task in listed
        ],
    }
    _emit_debug(run, "checkpoints", "checkpoint", checkpoint.step, payload)


def task_result(writes: Sequence[Write]) -> dict[str, Any]:
    """A task's writes by key. Several to one key stand under "$writes"."""
    grouped: dict[str, list[Any]] = {}
    for key, value in writes:
        grouped.setdefault(key, []).append(value)
    return {key: each[0] if len(each) == 1 else {"$writes": each} for key, each in grouped.items()}


def _as_dict(question: Interrupt) -> dict[str, Any]:
    return {field.name: getattr(question, field.name) for field in dataclasses.fields(question)}


def _emit_debug(run: Run, mode: str, kind: str, step: int, payload: dict[str, Any]) -> None:
    run.emit(mode, payload)
    if "debug" in run.modes:
        now = datetime.now(UTC).isoformat()
        run.emit("debug", {"step": step, "timestamp": now, "type": kind, "payload": payload})
