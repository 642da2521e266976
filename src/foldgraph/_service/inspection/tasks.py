"""A stored thread's tasks: those that made a step, and those that are still open."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from foldgraph._runs.error_texts import HIDDEN
from foldgraph._service.inspection.spending import Spent
from foldgraph._service.inspection.values import exact, texts_in
from foldgraph._storage.checkpoint import INPUT, RESERVED, SENDS, Checkpoint
from foldgraph._storage.outcome import EDIT
from foldgraph._storage.scheduled import scheduled
from foldgraph.analysis._encoded import split
from foldgraph.analysis._steps import calling_task, subgraph_path
from foldgraph.analysis._stored import StoredThread
from foldgraph.constants import START

_LABEL_LENGTH = 80


@dataclass(frozen=True)
class Task:
    """One call of a node.

    Attributes:
        id: `None` for what wrote to a step without being a task, such as an edit.
        after: The id of the checkpoint that it started from.
        send: The position of the `Send` that started it, and `label` the start of its argument.
        writes: Its `[key, value]` pairs; `None` if only the names of the `keys` were kept.
        calls: The namespaces of the subgraphs that it called.
    """

    node: str
    subgraph: list[str]
    id: str | None = None
    after: str | None = None
    state: Literal["finished", "failed", "waiting", "due"] = "finished"
    send: int | None = None
    label: str | None = None
    writes: Sequence[Any] | None = ()
    keys: Sequence[str] = ()
    error: str | None = None
    raised_at: str | None = None
    interrupts: Sequence[Any] = ()
    calls: list[str] = field(default_factory=list)
    spent: Spent | None = None

    def shown(self, hide_errors: bool) -> Task:
        """The task, as far as clients may know it."""
        return replace(self, error=HIDDEN, raised_at=None) if hide_errors and self.error else self


class Tasks:
    """Reads the tasks of one thread. Values are in the form of `exact`."""

    def __init__(self, thread: StoredThread) -> None:
        self._thread = thread
        self._calls: dict[str, list[str]] = {}
        for namespace in thread.heads:
            if task_id := calling_task(namespace):
                self._calls.setdefault(task_id, []).append(namespace)

    def after(self, checkpoint: Checkpoint) -> list[Task]:
        """The tasks that follow a checkpoint, as far as their stored outcomes tell."""
        full, outcomes = self._thread.full(checkpoint), self._thread.outcomes(checkpoint)
        arguments, tasks = _send_arguments(full, outcomes.get(EDIT)), []
        for task_id, (label, node) in scheduled(full, outcomes.get(EDIT)).items():
            task = Task(node, subgraph_path(full.ns), task_id, full.id, "due")
            task = replace(task, calls=self._calls.get(task_id, []))
            if isinstance(label, int):
                text = " ".join(texts_in(arguments[label]))
                task = replace(task, send=label, label=text[:_LABEL_LENGTH])
            tasks.append(
                _with_outcome(task, exact(outcomes[task_id])) if task_id in outcomes else task
            )
        return tasks

    def before(self, checkpoint: Checkpoint) -> list[Task]:
        """The tasks of the step that led to a checkpoint, with those that wrote nothing."""
        parent = self._thread.parent(checkpoint)
        due = self.after(parent) if parent and checkpoint.source == "loop" else []
        by_label = {task.node if task.send is None else task.send: task for task in due}
        full = self._thread.full(checkpoint)
        values = map(exact, split(bytes(full.written)) if full.written else ())
        tasks = []
        for label, node, keys in full.writers:
            writes = None if label is None else [(key, next(values)) for key in keys]
            task = by_label.get(label) or Task(node, subgraph_path(full.ns))
            tasks.append(
                replace(task, node=node, state="finished", writes=writes, keys=keys, error=None)
            )
        return tasks

    def unfinished(self) -> list[Task]:
        """What the thread has yet to finish, outermost first, in its open subgraphs too."""
        head = self._thread.head
        tasks = [task for task in self.after(head) if task.state != "finished"]
        callers = {name for task in tasks for name in (task.node, f"{task.node}:{task.id}")}
        asked = {each["id"] for task in tasks for each in task.interrupts}
        for namespace, inner in sorted(self._thread.heads.items()):
            # An edit of the outermost graph moves its head past a subgraph that still waits.
            if namespace and (asked or inner.id > head.id):
                is_open = inner.id > head.id and namespace.partition("|")[0] in callers
                found = self.after(inner) if is_open or inner.next else []
                tasks += [
                    task
                    for task in found
                    if task.state != "finished"
                    and (is_open or any(each["id"] in asked for each in task.interrupts))
                ]
        return tasks

    def input(self, checkpoint: Checkpoint, task: Task, keys: Sequence[str] | None) -> Any:
        """What a task was given: its `Send`'s argument, or those `keys` of the state."""
        full, edit = self._thread.full(checkpoint), self._thread.outcomes(checkpoint).get(EDIT)
        if task.send is not None:
            return _send_arguments(full, edit)[task.send]
        if task.node == START:
            return _as_dict(_pairs(exact(full.image[INPUT]) if INPUT in full.image else ()))
        state = dict(state_of(full)) | dict(_pairs(exact(edit).get("writes", ()) if edit else ()))
        return _as_dict([item for item in state.items() if keys is None or item[0] in keys])


def state_of(full: Checkpoint) -> Iterator[tuple[str, Any]]:
    """Each key of a checkpoint with its value."""
    return ((key, exact(blob)) for key, blob in full.image.items() if key not in RESERVED)


def _as_dict(entries: Sequence[Any]) -> dict[str, Any]:
    return {"__type__": "dict", "entries": entries}


def _send_arguments(full: Checkpoint, edit: bytes | None) -> list[Any]:
    sends = exact(full.image[SENDS]) if SENDS in full.image else []
    added = exact(edit).get("commanded", ()) if edit else ()
    return [each["arg"] for each in (*_items(sends), *_items(added)) if not isinstance(each, str)]


def _items(sequence: Any) -> list[Any]:
    """The items of a list or a tuple."""
    return list(sequence["items"] if isinstance(sequence, dict) else sequence)


def _pairs(sequence: Any) -> list[Any]:
    return list(map(_items, _items(sequence)))


def _with_outcome(task: Task, outcome: dict[str, Any]) -> Task:
    task = replace(task, interrupts=_items(outcome.get("interrupts", ())))
    if "by" in outcome:
        writes = _pairs(outcome.get("writes", ()))
        return replace(task, state="finished", writes=writes, keys=[key for key, _ in writes])
    if "error" in outcome:
        error, raised_at = outcome["error"], outcome.get("raised_at")
        return replace(task, state="failed", error=error, raised_at=raised_at)
    return replace(task, state="waiting") if task.interrupts else task
