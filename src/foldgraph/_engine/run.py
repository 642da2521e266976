"""One run of one graph: where it stands, and what it was started with."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from foldgraph._engine.drivers import Driver
from foldgraph._engine.echoes import Echo, report_echoes
from foldgraph._engine.plan import Plan
from foldgraph._engine.schedule import Frontier
from foldgraph._engine.stream import Stream
from foldgraph._engine.task import Task
from foldgraph._lazy import lazy
from foldgraph._state.fold import State, Write
from foldgraph._state.schema import is_model
from foldgraph._storage.ids import derived_id
from foldgraph.channels.base import MISSING
from foldgraph.errors import GraphDrained
from foldgraph.runtime import RunControl
from foldgraph.types import Interrupt, Send

if TYPE_CHECKING:
    from foldgraph._engine.bounds import Bounds
    from foldgraph._engine.recorder import Recorder
    from foldgraph._engine.tracing import Tracer

DEFAULT_RECURSION_LIMIT = 10_007


class Abandoned(BaseException):
    """Ends work on a thread whose run was cancelled, and that nobody waits for any more."""


class Run:
    """The context of a run. What most runs leave alone has its default on the class.

    Attributes:
        caller: The task that this graph runs inside, if it is a subgraph.
        step: The number of the step that runs now or next. START's is 0 on a new thread.
        last_step: The highest step that the recursion limit allows.
        shown: The state after the last step that wrote an output key.
        given: Its input, as it was passed.
        echoes: The present step's writes that repeat the state.
        resuming: Whether the present step was loaded from the thread, and may be partly done.
        remembers: Whether, as a subgraph, it keeps its state from one call to the next.
        send_parts: In strict mode, how many of a step's `Send`s and its state hold each object.
        changes: The writes so far, if it has to pass up only those.
        only_changed_keys: Whether `changes` just lists each key once, with no value.
        live: Whether a reader may get chunks in the middle of a task.
        spare: An answer that is for whichever question comes, and the id that it also has.
    """

    state: State
    frontier: Frontier
    given: Any = None
    on_input_taken: Callable[[Task], None] | None = None
    echoes: tuple[Echo, ...] = ()
    step = 0
    last_step = 0
    shown: State | None = None
    interrupts: Sequence[Interrupt] = ()
    paused_by: str | None = None
    resuming = False
    cancelled = False

    context: Any = None
    store: Any = None
    cache: Any = None
    tracer: Tracer | None = None
    recorder: Recorder | None = None
    bounds: Bounds | None = None
    step_timeout: float | None = None
    send_parts: tuple[Frontier, Mapping[int, int]] | None = None
    remembers = False
    changes: list[Write] | None = None
    only_changed_keys = False
    output_keys: str | Sequence[str] | None = None
    pause_before: Collection[str] = ()
    pause_after: Collection[str] = ()
    controlled = False

    stream: Stream | None = None
    streams: tuple[Stream, ...] = ()
    modes: frozenset[str] = frozenset()
    live = False

    takes_spare = False
    spare: tuple[Any, str | None] | None = None

    def __init__(
        self, plan: Plan, config: dict[str, Any], driver: Driver, caller: Task | None
    ) -> None:
        self.plan = plan
        self.config = config
        self.driver = driver
        self.caller = caller
        self.strict = plan.strict
        if caller:
            above = caller.run
            caller.ran_subgraph, caller.subgraph = True, self
            self.call_number = next(caller.graph_calls)
            if caller.node.retry:
                caller.calls[self.call_number] = self
            self.strict = plan.strict or above.strict
            self.context, self.store, self.cache = above.context, above.store, above.cache
            for stream in above.streams:
                if stream.subgraphs:
                    self.add_stream(stream)

    def set_context(self, context: Any) -> None:
        schema = self.plan.context_schema
        if isinstance(context, dict) and (is_model(schema) or dataclasses.is_dataclass(schema)):
            context = schema(**context)
        self.context = context

    def add_stream(self, stream: Stream) -> None:
        self.streams += (stream,)
        self.modes |= stream.modes

    def read_by(self, stream: Stream) -> None:
        """Make `stream` the one that this run's own caller reads."""
        self.add_stream(stream)
        self.stream, stream.owner = stream, self
        mid_task = not stream.modes.isdisjoint(("custom", "messages", "tools"))
        self.live = mid_task or stream.subgraphs or self.plan.start.callee is not None
        if self.live:
            stream.wake = self.driver.wake

    @property
    def root(self) -> Run:
        return self.caller.run.root if self.caller else self

    @property
    def visible_keys(self) -> str | Sequence[str] | None:
        """What its chunks show: every key if it is streamed, else those that it returns."""
        if self.output_keys is None and self.stream is None:
            return self.plan.output.keys
        return self.output_keys

    @property
    def recursion_limit(self) -> int:
        limit = self.config.get("recursion_limit", DEFAULT_RECURSION_LIMIT)
        if not isinstance(limit, int | float) or limit < 1:
            raise ValueError(f"recursion_limit must be a number of at least 1, not {limit!r}")
        return int(min(limit, 2**62))

    @lazy
    def ns(self) -> str:
        """The namespace of its checkpoints."""
        if self.caller is None:
            return ""
        ns = f"{self.caller.ns}|{self.call_number}" if self.call_number else self.caller.ns
        return without_task_ids(ns) if self.remembers else ns

    @lazy
    def spares(self) -> list[Any]:
        """The copies that `State.preview` can use again."""
        return []

    @lazy
    def path(self) -> tuple[str, ...]:
        return tuple(self.ns.split("|")) if self.ns else ()

    @lazy
    def parents(self) -> Mapping[str, str]:
        """The checkpoint that each graph around it is at, by namespace."""
        if self.caller is None:
            return {}
        above = self.caller.run
        return {**above.parents, above.ns: above.checkpoint_id}

    @lazy
    def control(self) -> RunControl:
        self.controlled = True
        return self.caller.run.control if self.caller else RunControl()

    def set_control(self, control: RunControl) -> None:
        self.controlled = True
        self.control = control

    @lazy
    def _unstored_seed(self) -> str:
        # A subgraph that stores nothing must ask its questions under the same ids when rerun.
        return f"{self.caller.ns}|{self.call_number}" if self.caller else os.urandom(8).hex()

    @property
    def seed(self) -> str:
        """What the ids of the present step's tasks derive from."""
        return self.recorder.seed if self.recorder else f"{self._unstored_seed}|{self.step}"

    @property
    def checkpoint_id(self) -> str:
        return self.recorder.checkpoint_id if self.recorder else derived_id(self.seed)

    def config_for_children(self, caller: Task) -> dict[str, Any]:
        """What a graph inherits from `caller`, without building that task's config if possible."""
        named = "run_name" in self.config or "run_id" in self.config
        return caller.config if named or caller.node.metadata else self.config

    def make_tasks(self) -> list[Task]:
        """The tasks of the frontier, in fold order."""
        frontier = self.frontier
        tasks = []
        for node in frontier.nodes:
            task = Task(self, node)
            if node.callee is None:
                task.writes, task.prepared = frontier.input, True
                if frontier.validated:
                    task.trust(frontier.validated)
            elif frontier.input and node is self.plan.start:  # an entrypoint takes its input itself
                task.send = Send(node.name, frontier.input[0][1])
            tasks.append(task)
        if frontier.sends:
            for position, send in enumerate(frontier.sends):
                task = Task(self, self.plan.nodes.get(send.node) or self.plan.gone(send.node))
                task.send, task.position = send, position
                tasks.append(task)
        return tasks

    def fold(self, tasks: Sequence[Task]) -> State:
        """The state after the present step."""
        if self.strict:
            from foldgraph._engine.strict import checked_fold

            state = checked_fold(self, tasks)
        else:
            state = self.state.fold(tasks, self.step)
        if self.echoes:
            echoes, self.echoes = self.echoes, ()
            report_echoes(echoes, state)
        if self.on_input_taken:
            notify, self.on_input_taken = self.on_input_taken, None
            notify(tasks[0])
        return state

    def release(self) -> None:
        """Let go of the state of an outermost run that has ended.

        Runs and tasks refer to each other, so it would wait for the cycle collector, and a long
        thread's messages would make that run often.
        """
        if self.caller is None and self.recorder:
            self.state, self.shown = State(self.plan.layout, {}, {}), None
            vars(self).pop("spares", None)

    def cancel(self) -> None:
        """Have subgraphs and retries on other threads stop at their next chance."""
        self.cancelled = True

    def check_abandoned(self) -> None:
        """Stop if this run, or one around it, was cancelled."""
        run = self
        while not run.cancelled:
            if run.caller is None:
                return
            run = run.caller.run
        raise Abandoned

    def overdue(self) -> Bounds | None:
        """The bounds of this run, or of one around it, whose time is up."""
        if self.bounds and self.bounds.is_late():
            return self.bounds
        return self.caller.run.overdue() if self.caller else None

    def check_between_steps(self) -> None:
        """Stop if this run or one around it was told to, and show the callers that it lives."""
        run = self
        while True:
            if run.cancelled:
                raise Abandoned
            if run.controlled and (reason := run.control.drain_reason) is not None:
                raise GraphDrained(reason)
            caller = run.caller
            if caller is None:
                return
            if (bounds := caller.run.bounds) and bounds.is_late():
                raise bounds.out_of_time([caller])
            if caller.last_sign_of_life or caller.outer:
                caller.show_life()
            run = caller.run

    def take_spare_answer(self, question: str, answered: bool) -> Any:
        """The answer that came without a question, if this step may use it; else `MISSING`."""
        root, run = self.root, self
        if root.spare is None:
            return MISSING
        while not run.takes_spare and run.caller:
            run = run.caller.run
        if question == root.spare[1] if answered else run.takes_spare:
            # Popping is atomic: of two parallel questions, one gets the answer.
            spare = vars(root).pop("spare", None)
            if spare and not answered:
                return spare[0]
        return MISSING

    def emit(self, mode: str, data: Any, interrupts: Sequence[Interrupt] = ()) -> None:
        for stream in self.streams:
            if mode in stream.modes:
                stream.put(self, mode, data, interrupts)

    def show(self, state: State, *, even_unchanged: bool = False) -> None:
        """Let the caller and the "values" streams see `state`, if it changes what they see."""
        keys = self.visible_keys if self.stream or self.output_keys else self.plan.output.key_set
        for key in state.written:
            if keys is None or (key == keys if type(keys) is str else key in keys):
                break
        else:
            if not even_unchanged:
                return
        self.shown = state
        if "values" in self.modes:
            for stream in self.streams:
                if "values" in stream.modes:
                    stream.put_values(self, state)


def without_task_ids(ns: str) -> str:
    """A namespace by its node names alone."""
    return "|".join(part.partition(":")[0] for part in ns.split("|"))
