"""What a run tells its reader while it goes."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, get_args

from foldgraph._state.fold import State, Write
from foldgraph._state.schema import ROOT
from foldgraph._wording import did_you_mean, listed
from foldgraph.types import GraphOutput, Interrupt, StreamMode

if TYPE_CHECKING:
    from foldgraph._engine.run import Run
    from foldgraph._engine.task import Task

MODES = get_args(StreamMode)
INTERRUPT = "__interrupt__"


def check_modes(modes: str | Sequence[str]) -> frozenset[str]:
    """The set of `modes`, each of which must exist."""
    chosen = frozenset([modes] if isinstance(modes, str) else modes)
    for mode in chosen.difference(MODES):
        raise ValueError(
            f"{mode!r} is not a stream mode{did_you_mean(mode, MODES)} "
            f"The modes are {listed(MODES, most=len(MODES))}."
        )
    return chosen


class Stream:
    """Chunks for one reader, shaped as it asked, that wait until it takes them.

    Attributes:
        held: Subgraphs' interrupts. They come out once the whole thread has paused, so that
            the reader can answer from inside its loop.
    """

    def __init__(
        self,
        modes: str | Sequence[str],
        subgraphs: bool = False,
        version: str = "v1",
    ) -> None:
        self.modes = check_modes(modes)
        self.names_mode = not isinstance(modes, str) and (isinstance(modes, list) or len(modes) > 1)
        self.subgraphs = subgraphs
        self.typed = version == "v2"
        self.chunks: deque[Any] = deque()
        self.held: list[Any] = []
        self.owner: Run | None = None
        self.wake: Callable[[], None] | None = None

    def put(self, run: Run, mode: str, data: Any, interrupts: Sequence[Interrupt] = ()) -> None:
        """Add a chunk. Any thread may call this."""
        chunk = data
        if self.typed:
            chunk = {"type": mode, "ns": run.path, "data": data}
            if mode == "values":
                chunk["interrupts"] = tuple(interrupts)
        elif self.subgraphs:
            chunk = (run.path, mode, data) if self.names_mode else (run.path, data)
        elif self.names_mode:
            chunk = (mode, data)
        (self.held if interrupts and run is not self.owner else self.chunks).append(chunk)
        if self.wake:
            self.wake()

    def release(self) -> None:
        """Let the held chunks out."""
        self.chunks.extend(self.held)
        self.held.clear()

    def put_values(self, run: Run, state: State, interrupts: Sequence[Interrupt] = ()) -> None:
        """Add a "values" chunk."""
        data = pick(state, run.visible_keys)
        if self.typed:
            view = run.plan.state if run.stream else run.plan.output
            data = typed(view, data) if run.output_keys is None else data
        elif interrupts:
            data = (data if isinstance(data, dict) else {}) | {INTERRUPT: tuple(interrupts)}
        self.put(run, "values", data, interrupts)

    def put_update(self, task: Task) -> None:
        """Add the "updates" chunk of a task that has finished."""
        is_one_value = task.run.plan.layout.is_root or task.outer
        data = {task.name: as_update(task.writes, ROOT if is_one_value else task.run.visible_keys)}
        if task.replayed:
            data["__metadata__"] = {"cached": True}
        self.put(task.run, "updates", data)


class Printer(Stream):
    """Prints chunks, for `print_mode=` and `debug=True`."""

    def put(self, run: Run, mode: str, data: Any, interrupts: Sequence[Interrupt] = ()) -> None:
        print(f"[{mode}]{f'[graph={run.path}]' if run.path else ''} {data!r}")


def run_output(run: Run, as_object: bool) -> Any:
    """What `invoke` gives: `None` if no output key was ever written."""
    keys = run.plan.output.keys if run.output_keys is None else run.output_keys
    output = run.shown and pick(run.shown, keys)
    if as_object:
        value = typed(run.plan.output, output) if run.output_keys is None else output
        return GraphOutput(value, tuple(run.interrupts))
    if run.interrupts:
        return (output if isinstance(output, dict) else {}) | {INTERRUPT: list(run.interrupts)}
    return output


def pick(state: State, keys: str | Sequence[str] | None) -> Any:
    """Some keys of the state as a dict, or one key's value. By default, all keys."""
    values = state.values
    if isinstance(keys, str) or state.layout.is_root:
        return values.get(ROOT if state.layout.is_root else str(keys))
    return {key: values[key] for key in keys or state.layout.fields if key in values}


def typed(view: Any, data: Any) -> Any:
    """`data` as an instance of the view's dataclass or model, if it has one."""
    if view.build is None or not isinstance(data, dict) or ROOT in view.keys:
        return data
    return view.build({key: data[key] for key in view.keys if key in data})


def as_update(writes: Sequence[Write], keys: str | Sequence[str] | None) -> Any:
    """Writes as one dict, or as a list of dicts if a key is written twice."""
    if isinstance(keys, str):
        values = [value for key, value in writes if key == keys]
        return values if len(values) > 1 else values[0] if values else None
    if keys is not None:
        writes = [write for write in writes if write[0] in keys]
    update = dict(writes)
    return [{key: value} for key, value in writes] if len(update) < len(writes) else update or None
