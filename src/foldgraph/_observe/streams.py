"""Streams: the chunks that a run's events become, in the shape that their reader asked for.

A task's chunks come when the task ends, which is before its step commits. The step's "values" and
"checkpoints" chunks come after the commit.
"""

from __future__ import annotations

import dataclasses
from collections import deque
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any, get_args

from foldgraph._engine.configs import metadata_of
from foldgraph._engine.events import (
    BreakpointMet,
    CheckpointReached,
    Chunk,
    Interrupted,
    ResultsRestored,
    StateShown,
    TaskEnded,
    TasksStarting,
)
from foldgraph._engine.interrupts import pending_interrupts
from foldgraph._engine.output import INTERRUPT, Keys, pick, task_result, typed
from foldgraph._engine.run import Handler, Listener, Run
from foldgraph._engine.task import ArgumentTask, CallTask, Failed, Finished, Paused, Task
from foldgraph._state.fold import State, Write
from foldgraph._state.schema import ROOT
from foldgraph._storage.ids import derived_id
from foldgraph._wording import did_you_mean, listed
from foldgraph.constants import END
from foldgraph.types import Interrupt, StreamMode

MODES = get_args(StreamMode)
Path = tuple[str, ...]


class Stream(Listener):
    """Turns events into the chunks of some modes. A subclass says where those go.

    Attributes:
        follows_subgraphs: Whether the reader asked for the chunks of subgraphs too.
    """

    def __init__(self, modes: str | Sequence[str], *, subgraphs: bool, is_typed: bool = False):
        self.modes = wanted = frozenset([modes] if isinstance(modes, str) else modes)
        for mode in wanted.difference(MODES):
            raise ValueError(
                f"{mode!r} is not a stream mode{did_you_mean(mode, MODES)} "
                f"The modes are {listed(MODES, most=len(MODES))}."
            )
        self.follows_subgraphs = subgraphs
        self._is_typed = is_typed
        handlers: dict[type, Handler] = {Chunk: self._on_chunk, Interrupted: self._on_interrupted}
        if "updates" in wanted:
            handlers[TaskEnded] = self._on_update
            handlers[ResultsRestored] = self._on_restored
            handlers[BreakpointMet] = self._on_breakpoint
        if "tasks" in wanted or "debug" in wanted:
            handlers[TasksStarting] = self._on_starting
            handlers[TaskEnded] = self._on_ended
        if "values" in wanted:
            handlers[StateShown] = self._on_state
        if "checkpoints" in wanted or "debug" in wanted:
            handlers[CheckpointReached] = self._on_checkpoint
        self.handlers = handlers

    def put(self, path: Path, mode: str, data: Any, interrupts: Sequence[Interrupt] = ()) -> None:
        """Take a chunk of the graph at `path`. Any thread may call this."""
        raise NotImplementedError

    def __call__(self, chunk: tuple[Path, str, Any]) -> None:
        """Take a chunk of a graph that runs elsewhere, as a `RemoteGraph` does."""
        path, mode, data = chunk
        if mode in self.modes:
            self.put(path, mode, data)

    def _on_chunk(self, run: Run, event: Chunk) -> None:
        if event.mode in self.modes:
            self.put(run.path, event.mode, event.data)

    # States and updates

    def _on_state(self, run: Run, event: StateShown) -> None:
        self.put(run.path, "values", self._values(run, event.state))

    def _values(self, run: Run, state: State) -> Any:
        data = pick(state, run.visible_keys)
        if self._is_typed and run.options.output_keys is None:
            return typed(run.plan.state if run.options.reader else run.plan.output, data, state)
        return data

    def _on_update(self, run: Run, event: TaskEnded) -> None:
        if type(event.result) is Finished:
            self._update(run, event.result)

    def _on_restored(self, run: Run, event: ResultsRestored) -> None:
        for result in event.finished:
            self._update(run, result)

    def _update(self, run: Run, result: Finished) -> None:
        if "updates" in self.modes and result.task.node.callee:
            is_one_value = run.plan.layout.is_root or isinstance(result.task, CallTask)
            keys = ROOT if is_one_value else run.visible_keys
            data = {result.by.name: _as_update(result.update.writes, keys)}
            if result.is_replayed:
                data["__metadata__"] = {"cached": True}
            self.put(run.path, "updates", data)

    def _on_interrupted(self, run: Run, event: Interrupted) -> None:
        for interrupts in (each.interrupts for each in event.paused if each.interrupts):
            if "updates" in self.modes:
                self._put_pause(run, "updates", {INTERRUPT: interrupts}, interrupts)
            if "values" in self.modes:
                data = self._values(run, event.state)
                if not self._is_typed:
                    data = (data if isinstance(data, dict) else {}) | {INTERRUPT: interrupts}
                self._put_pause(run, "values", data, interrupts)

    def _put_pause(self, run: Run, mode: str, data: Any, interrupts: Sequence[Interrupt]) -> None:
        self.put(run.path, mode, data, interrupts)

    def _on_breakpoint(self, run: Run, event: BreakpointMet) -> None:
        self.put(run.path, "updates", {INTERRUPT: ()})

    # Tasks and checkpoints

    def _on_starting(self, run: Run, event: TasksStarting) -> None:
        for task in sorted(event.tasks, key=lambda task: not isinstance(task, ArgumentTask)):
            if task.node.callee:
                self._debug(run, "tasks", "task", _task_payload(run, task))

    def _on_ended(self, run: Run, event: TaskEnded) -> None:
        result, task = event.result, event.result.task
        if not task.node.callee:
            return None
        id, name = run.task_id(task), task.node.name
        if result.failure and task.node.handler:
            self._result(run, id, name, error=result.failure.error)
            id, name = derived_id(f"{id}|handler"), task.node.handler.name
        if isinstance(result, Finished):
            self._update(run, result)
            return self._result(run, id, name, result=_shown_result(result))
        if isinstance(result, Paused):
            return self._result(run, id, name, interrupts=_as_dicts(result.interrupts))
        return self._result(run, id, name, error=result.error if type(result) is Failed else None)

    def _result(self, run: Run, id: str, name: str, **outcome: Any) -> None:
        payload = {"id": id, "name": name, "error": None, "result": {}, "interrupts": [], **outcome}
        self._debug(run, "tasks", "task_result", payload)

    def _on_checkpoint(self, run: Run, event: CheckpointReached) -> None:
        position, payload = event.position, _checkpoint_payload(run, event)
        # Before START has written the input, the state may lack what its class requires.
        if self._is_typed and run.plan.start not in position.frontier.nodes:
            payload["values"] = typed(run.plan.state, payload["values"], position.state)
        self._debug(run, "checkpoints", "checkpoint", payload, position.step - 1)

    def _debug(self, run: Run, mode: str, kind: str, payload: Any, step: int | None = None) -> None:
        """Send `payload` in its own mode, and wrapped in the mode "debug"."""
        if mode in self.modes:
            self.put(run.path, mode, payload)
        if "debug" in self.modes:
            step, now = run.position.step if step is None else step, datetime.now(UTC).isoformat()
            self.put(
                run.path,
                "debug",
                {"step": step, "timestamp": now, "type": kind, "payload": payload},
            )


class ReadStream(Stream):
    """The stream that a run's caller iterates over. Its chunks wait until they are taken.

    The interrupts of subgraphs are held back until the whole thread has paused, so that the reader
    can answer them from inside its loop.
    """

    def __init__(
        self,
        modes: str | Sequence[str],
        *,
        subgraphs: bool,
        is_typed: bool,
        has_tasks: bool,
        wake: Callable[[], None],
    ) -> None:
        super().__init__(modes, subgraphs=subgraphs, is_typed=is_typed)
        self.chunks: deque[Any] = deque()
        mid_task = not self.modes.isdisjoint(("custom", "messages", "tools"))
        self.is_live = mid_task or subgraphs or has_tasks
        self._names_mode = isinstance(modes, list) or not (isinstance(modes, str) or len(modes) < 2)
        self._held: list[tuple[Path, str, Any, Sequence[Interrupt]]] = []
        self._wake = wake

    def put(self, path: Path, mode: str, data: Any, interrupts: Sequence[Interrupt] = ()) -> None:
        chunk = data
        if self._is_typed:
            chunk = {"type": mode, "ns": path, "data": data}
            if mode == "values":
                chunk["interrupts"] = tuple(interrupts)
        elif self.follows_subgraphs:
            chunk = (path, mode, data) if self._names_mode else (path, data)
        elif self._names_mode:
            chunk = (mode, data)
        self.chunks.append(chunk)
        if self.is_live:
            self._wake()

    def _put_pause(self, run: Run, mode: str, data: Any, interrupts: Sequence[Interrupt]) -> None:
        if run.options.reader is self:
            self.put(run.path, mode, data, interrupts)
        else:
            self._held.append((run.path, mode, data, interrupts))

    def _on_interrupted(self, run: Run, event: Interrupted) -> None:
        if run.options.reader is self:
            self.release()
        super()._on_interrupted(run, event)

    def release(self) -> None:
        """Let out the chunks that were held back."""
        while self._held:
            self.put(*self._held.pop(0))


class PushedStream(ReadStream):
    """Hands each chunk to a function at once. A server stores chunks with their step that way."""

    def __init__(
        self, modes: str | Sequence[str], take: Callable[[Path, str, Any], None], *, subgraphs: bool
    ) -> None:
        super().__init__(modes, subgraphs=subgraphs, is_typed=False, has_tasks=False, wake=bool)  # type: ignore[arg-type]
        self.is_live = False
        self._take = take

    def put(self, path: Path, mode: str, data: Any, interrupts: Sequence[Interrupt] = ()) -> None:
        self._take(path, mode, data)


class Printer(Stream):
    """Prints chunks, for `print_mode=` and `debug=True`."""

    def put(self, path: Path, mode: str, data: Any, interrupts: Sequence[Interrupt] = ()) -> None:
        print(f"[{mode}]{f'[graph={path}]' if path else ''} {data!r}")


def _as_update(writes: Sequence[Write], keys: Keys) -> Any:
    """Writes as one dict, or as a list of dicts if a key is written twice."""
    if isinstance(keys, str):
        values = [value for key, value in writes if key == keys]
        return values if len(values) > 1 else values[0] if values else None
    if keys is not None:
        writes = [write for write in writes if write[0] in keys]
    update = dict(writes)
    return [{key: value} for key, value in writes] if len(update) < len(writes) else update or None


def _task_payload(run: Run, task: Task) -> dict[str, Any]:
    payload = {
        "id": run.task_id(task),
        "name": task.node.name,
        "input": task.given(run.position.state, *run.progress),
        "triggers": task.triggers(run.plan),
    }
    metadata = {
        key: value
        for key, value in metadata_of(run.options.config).items()
        if not key.startswith(("langgraph_", "checkpoint_", "thread_id"))
    }
    metadata.update(task.node.metadata or ())
    return payload | {"metadata": metadata} if metadata else payload


def _shown_result(result: Finished) -> dict[str, Any]:
    writes = result.update.writes
    if result.by.callee and result.by.callee.as_writes and writes and writes[0][0] == ROOT:
        return {"__return__" if isinstance(result.task, CallTask) else END: writes[0][1]}
    return task_result(writes)


def _checkpoint_payload(run: Run, event: CheckpointReached) -> dict[str, Any]:
    from foldgraph._engine.threads.read import checkpoint_config, in_listed_order, subgraph_config

    assert run.recorder is not None and run.recorder.checkpoint is not None
    thread, checkpoint, position = run.recorder.thread.id, run.recorder.checkpoint, event.position
    finished = position.restored.finished if position.restored else {}

    def described(task: Task) -> dict[str, Any]:
        assert run.recorder is not None
        result, notes = finished.get(task.label), run.recorder.step.notes.get(task.label)
        return {
            "id": run.task_id(task),
            "name": task.node.name,
            **({"result": task_result(result.update.writes)} if result else {}),
            "interrupts": tuple(_as_dicts(pending_interrupts(notes))),
            "state": subgraph_config(thread, checkpoint, task),
        }

    tasks = in_listed_order(position.frontier.tasks)
    return {
        "config": checkpoint_config(thread, checkpoint, checkpoint.id),
        "parent_config": checkpoint_config(thread, checkpoint, checkpoint.parent_id),
        "values": pick(position.state, None),
        "metadata": checkpoint.full_metadata(),
        "next": [task.node.name for task in tasks],
        "tasks": list(map(described, tasks)),
    }


def _as_dicts(interrupts: Sequence[Interrupt]) -> list[dict[str, Any]]:
    fields = [field.name for field in dataclasses.fields(Interrupt)]
    return [{name: getattr(each, name) for name in fields} for each in interrupts]
