"""A run, the attempts at its tasks, and its listeners, all of which refer to each other.

A `Run` is frozen options, a `Position` that only the loop replaces, and a few services. An
`Attempt` is one try at one task, and is what the node's own code reaches through `interrupt()`, its
config and its runtime. A graph that the node calls is a `Run` too, and the attempt is its `caller`.

Most tasks use no id, config or runtime, so those are worked out only when something reads them.
"""

from __future__ import annotations

import itertools
import os
import time
from collections import deque
from collections.abc import Awaitable, Callable, Collection, Coroutine, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from foldgraph._engine import configs
from foldgraph._engine.bounds import Bounds
from foldgraph._engine.drivers import Driver
from foldgraph._engine.events import Chunk, Folded, Folding, StateShown, TaskEnded, TasksStarting
from foldgraph._engine.interrupts import SHARED_DIGITS, Asker, Interrupts
from foldgraph._engine.matching import SubgraphNumbers
from foldgraph._engine.plan import Compiled, Node, Plan, Router
from foldgraph._engine.position import Changes, Ending, Position
from foldgraph._engine.task import CallTask, Result, SendTask, Task
from foldgraph._findings import Mistake
from foldgraph._lazy import lazy
from foldgraph._state.fold import State, Update, Write
from foldgraph._state.previews import Previews
from foldgraph._storage.ids import Namespace, derived_id, digest, task_id
from foldgraph._value import NOTHING, Value, frozen
from foldgraph.channels.base import MISSING
from foldgraph.errors import GraphDrained, GraphInterrupt, NodeError
from foldgraph.managed.base import Scratchpad
from foldgraph.runtime import ExecutionInfo, RunControl, Runtime
from foldgraph.types import Interrupt, TimeoutPolicy

if TYPE_CHECKING:
    from foldgraph._engine.threads.record import Recorder
    from foldgraph._storage.outcome import Outcome

PREVIOUS = "__previous__"
"""The key under which an entrypoint keeps what its next run is given."""

Handler: TypeAlias = Callable[[Any, Any], None]
Work: TypeAlias = Callable[[Any], Awaitable[Any]]
Running: TypeAlias = Coroutine[Any, Any, Ending]


class Abandoned(BaseException):
    """Ends work on a thread whose run was cancelled, and that nobody waits for any more."""

    def __str__(self) -> str:
        return "The graph around this one has paused, failed or been cancelled, so this one stops"


class Listener:
    """Is told what a run does.

    Attributes:
        handlers: What to call for each type of event in `events.py` that it wants.
        follows_subgraphs: Whether it listens to the graphs that the run's nodes call, too.
    """

    handlers: Mapping[type, Handler] = NOTHING
    follows_subgraphs = False


class Wrapper(Listener):
    """A listener that also stands around pieces of a run. Each method awaits its `work` once.

    Attributes:
        needs_loop: Whether, in an async run, its methods must be called on the event loop.
        reports: Whether anyone would notice if a step without a node or router bypassed it.
    """

    needs_loop = False
    reports = True

    def around_run(self, run: Run, work: Callable[[], Running]) -> Running:
        return work()

    async def on_resume(self, run: Run) -> None:
        """Called once a run has loaded the step that it continues from."""

    def around_node(
        self, attempt: Attempt, on_loop: bool, work: Work, given: Any
    ) -> Awaitable[Result]:
        """Around a node and its routers. `work` takes the node's input."""
        return work(given)

    def around_router(
        self, attempt: Attempt, router: Router, on_loop: bool, work: Work, given: Any
    ) -> Awaitable[Any]:
        """Around one router. `work` takes its input, and gives its choice."""
        return work(given)


class Listeners:
    """The listeners of a run, arranged so that an event which nobody wants costs one lookup.

    Attributes:
        following: Those that listen to its subgraphs too.
        hear_steps: Whether any is told of a step in which nothing goes wrong.
    """

    __slots__ = ("all", "handlers", "wrappers", "needs_loop", "following", "hear_steps")

    def __init__(self, listeners: Sequence[Listener]) -> None:
        self.all = listeners
        self.handlers: dict[type, tuple[Handler, ...]] = {}
        self.wrappers: list[Wrapper] = []  # from the innermost outwards
        self.needs_loop = False
        self.following = [each for each in listeners if each.follows_subgraphs]
        for listener in listeners:
            for kind, handler in listener.handlers.items():
                self.handlers[kind] = (*self.handlers.get(kind, ()), handler)
            if isinstance(listener, Wrapper):
                self.wrappers.append(listener)
                self.needs_loop |= listener.needs_loop
        self.hear_steps = any(each.reports for each in self.wrappers) or any(
            kind in self.handlers for kind in (TasksStarting, TaskEnded, Folded, StateShown)
        )


class Reader(Protocol):
    """Whoever iterates over a run's stream. The run gives it turns to take the waiting `chunks`.

    Attributes:
        is_live: Whether it must get them even while a task is running.
    """

    is_live: bool

    @property
    def chunks(self) -> deque[Any]: ...


@frozen
class Options(Value):
    """What a run was started with.

    Attributes:
        output_keys: The keys that its caller chose to see, if it chose any.
        changes: For a subgraph whose parent has to know what it wrote, an empty record of that.
    """

    config: dict[str, Any]
    control: RunControl
    strict: bool = False
    context: Any = None
    store: Any = None
    cache: Any = None
    output_keys: str | Sequence[str] | None = None
    pause_before: Collection[str] = ()
    pause_after: Collection[str] = ()
    step_timeout: float | None = None
    reader: Reader | None = None
    changes: Changes | None = None


@frozen
class SubgraphCall(Value):
    """One call of a graph from inside a node.

    Attributes:
        among: All the graphs that the caller has called.
        number: What tells it from the attempt's other calls: at first, their count so far.
        remembers: Whether the graph keeps its state from one call to the next.
    """

    caller: Attempt
    among: Subgraphs
    number: int
    remembers: bool

    @property
    def ns(self) -> Namespace:
        ns = self.caller.ns.of_call(self.number)
        return ns.without_task_ids() if self.remembers else ns

    @property
    def parents(self) -> Mapping[str, str]:
        """The checkpoint that each graph around this one is at, by namespace."""
        above = self.caller.run
        return {**above.parents, above.ns.text: above.checkpoint_id}


class Run:
    """One run of one graph.

    Attributes:
        given: Its input, as it was passed.
        call: How it was called, if it is a subgraph.
        recorder: What stores its steps, if anything does.
        last_step: The highest step that the recursion limit allows.
        bounds: Its limits, from the step at which they need watching.
        ending: How it ended, once it is a subgraph that has finished.
        is_cancelled: Set when it fails or is cancelled, so that its work on other threads stops.
        is_in_step: Whether it is taking steps, and not over or waiting for its reader.
    """

    position: Position
    ending: Ending | None = None

    def __init__(
        self,
        plan: Plan,
        given: Any,
        options: Options,
        driver: Driver,
        listeners: Listeners,
        call: SubgraphCall | None = None,
        recorder: Recorder | None = None,
    ) -> None:
        self.plan = plan
        self.given = given
        self.options = options
        self.driver = driver
        self.listeners = listeners
        self.call = call
        self.caller = call.caller if call else None
        self.recorder = recorder
        self.last_step = 0
        self.bounds: Bounds | None = None
        self.is_cancelled = self.is_in_step = False
        self.previews = Previews(plan.experience.editing_reducers) if plan.layout.impure else None
        if call:
            call.among.add(call.number, self)

    def stand_at(self, position: Position, first_step: int | None = None) -> None:
        """Place a run that has no loop, because it only edits a thread or performs some tasks."""
        began = position.step if first_step is None else first_step
        self.position = position
        self.last_step = began + configs.recursion_limit(self.options.config)

    # Where it is

    @lazy
    def ns(self) -> Namespace:
        """The namespace of its checkpoints."""
        if self.recorder:
            return self.recorder.ns
        return self.call.ns if self.call else Namespace()

    @lazy
    def path(self) -> tuple[str, ...]:
        return self.ns.path

    @lazy
    def parents(self) -> Mapping[str, str]:
        return self.call.parents if self.call else {}

    @property
    def root(self) -> Run:
        return self.caller.run.root if self.caller else self

    @property
    def checkpoint_id(self) -> str:
        return self.recorder.checkpoint_id if self.recorder else derived_id(self._unstored_seed())

    def task_id(self, task: Task) -> str:
        """The id of a task of the present step."""
        if isinstance(task, CallTask):
            return task.id
        if self.recorder:
            return self.recorder.task_id(task.label)
        return task_id(self._unstored_seed(), task.label)

    def _unstored_seed(self) -> str:
        return f"{self._own_seed}|{self.position.step}"

    @lazy
    def _own_seed(self) -> str:
        # A subgraph that stores nothing must raise its interrupts under the same ids when rerun.
        call = self.call
        return f"{call.caller.ns.text}|{call.number}" if call else os.urandom(8).hex()

    # Its state

    @property
    def progress(self) -> Scratchpad:
        return Scratchpad(self.position.step, self.last_step)

    @property
    def is_step_edited(self) -> bool:
        """Whether a `Command` has edited its present step, or a step around that."""
        edits = (run.recorder.step.edit for run in self.outwards() if run.recorder)
        return any(edit and edit.given for edit in edits)

    @property
    def visible_keys(self) -> str | Sequence[str] | None:
        """What its chunks show: every key (`None`) if it is streamed, else its output keys."""
        options = self.options
        if options.output_keys is None and options.reader is None:
            return self.plan.output.keys
        return options.output_keys

    def fold(self, updates: Sequence[Update]) -> State:
        """The state after the present step. Each reducer takes each write here, once for good."""
        state, step = self.position.state, self.position.step
        if Folded not in self.listeners.handlers:
            return state.fold(updates, step)
        if Folding in self.listeners.handlers:
            self.emit(Folding(state, updates))
        after = state.fold(updates, step)
        self.emit(Folded(after, updates))
        return after

    def preview(self, update: Update) -> State:
        """The state after `update` alone, for a reader inside the step."""
        previews = self.previews or Previews(set())
        return previews.fold(self.position.state, update, self.position.step)

    def can_leave_the_loop(self, task: Task, node: Node) -> bool:
        """Whether, in an async run, `node` and its routers can act for `task` on a thread."""
        if not node.blocking or self.listeners.needs_loop:
            return False
        # A subgraph of sync nodes could, but only the loop can stop waiting for it in time.
        is_timed = task.timeout or (self.bounds and self.bounds.deadline)
        return not (is_timed and node.callee and node.callee.acall)

    # Its listeners

    def emit(self, event: object) -> None:
        for handler in self.listeners.handlers.get(type(event), ()):
            handler(self, event)

    def report(self, mistake: Mistake) -> None:
        """Tell the user of a mistake. In strict mode this raises."""
        self.emit(mistake)

    def stream(self, mode: str, data: Any) -> None:
        """Send `data` to whoever streams `mode`. Any thread may call this."""
        if Chunk in self.listeners.handlers:
            self.emit(Chunk(mode, data))

    # Stopping it

    def cancel(self) -> None:
        """Have its subgraphs and retries on other threads stop at their next chance."""
        self.is_cancelled = True

    def outwards(self) -> Iterator[Run]:
        """This run, and those around it."""
        run: Run | None = self
        while run:
            yield run
            run = run.caller.run if run.caller else None

    def check_abandoned(self) -> None:
        """Stop if this run, or one around it, was cancelled."""
        if any(run.is_cancelled for run in self.outwards()):
            raise Abandoned

    def overdue(self) -> Bounds | None:
        """The bounds of this run, or of one around it, whose time is up."""
        return next((r.bounds for r in self.outwards() if r.bounds and r.bounds.is_late()), None)

    def check_between_steps(self) -> None:
        """Stop if this run or one around it was told to, and show the callers that it lives."""
        # A subgraph that stores nothing would have to start over, so a drain waits for its end.
        run, can_drain = self, self.recorder is not None or self.caller is None
        while True:
            if run.is_cancelled:
                raise Abandoned
            if can_drain and (reason := run.options.control.drain_reason) is not None:
                raise GraphDrained(reason)
            if (call := run.call) is None:
                return
            if call.among.must_stop:
                raise Abandoned
            caller = call.caller
            run = caller.run
            if run.bounds and run.bounds.is_late():
                raise run.bounds.out_of_time([caller.task])
            if caller.last_sign_of_life or caller.outer:
                caller.show_life()


class Subgraphs:
    """The graphs that one attempt has called.

    Attributes:
        last: The one that it called last.
        by_number: All of them, if a retry may have to look at them; else those still at work.
        numbers: Counts the calls.
        must_stop: Set once the attempt has ended without a result.
    """

    def __init__(self, *, keeps_all: bool) -> None:
        self.last: Run | None = None
        self.by_number: dict[int, Run] = {}
        self.numbers = itertools.count()
        self.must_stop = False
        self._keeps_all = keeps_all

    def add(self, number: int, run: Run) -> None:
        self.last = self.by_number[number] = run

    def note_end(self, number: int) -> None:
        if not self._keeps_all:
            del self.by_number[number]

    def stop(self) -> bool:
        """Ask the stored ones to stop after their present step, and say whether any is in one."""
        self.must_stop = True
        runs = list(self.by_number.values())
        return any(run.is_in_step and run.recorder and run.driver.is_running for run in runs)


class Background(Protocol):
    """The `@task` calls that an attempt has started."""

    async def settle(self, error: BaseException | None, on_loop: bool) -> None:
        """Wait for them all, once the attempt's node has returned or raised `error`."""


class Attempt:
    """One try at one task. A retry, or an error handler, is a new one.

    Attributes:
        node: The node that acts: the task's, or its error handler.
        is_alone: Whether its task is the only one of its step.
        outer: The attempt that made the call, if its task is a `@task` or tool call.
        previous: The attempt that failed before it.
        failure: For an error handler, the error that it stands in for.
        pushed: What its node wrote on the way, ahead of its result.
        unanswered: The interrupt that was last raised in it.
        is_over: Set when it has its result. What it left running is on its own from then on.
    """

    outer: Attempt | None = None
    previous: Attempt | None = None
    number = 1
    first_attempt_time: float | None = None
    last_sign_of_life = 0.0

    def __init__(self, run: Run, task: Task, is_alone: bool = False) -> None:
        self.run = run
        self.task = task
        self.node = task.node
        self.is_alone = is_alone
        self.failure: NodeError | None = None
        self.pushed: list[Write] = []
        self.background: Background | None = None
        self.subgraph_calls: Subgraphs | None = None
        self.unanswered: Interrupt | None = None
        self.is_over = False

    def again(self, failure: NodeError | None = None) -> Attempt:
        """The next attempt: a retry, or with `failure` the first of the error handler."""
        following = Attempt(self.run, self.task, self.is_alone)
        following.outer, following.previous = self.outer, self
        if failure and self.node.handler:
            following.node, following.failure = self.node.handler, failure
            following.number = self.number
        else:
            following.node, following.failure = self.node, self.failure
            following.number = self.number + 1
            following.first_attempt_time = self.first_attempt_time
        return following

    def over_again(self) -> Attempt:
        """The same attempt from its top, after a `StartOver`."""
        fresh = self.again()
        fresh.previous, fresh.number = self.previous, self.number
        return fresh

    def calling(self, task: CallTask) -> Attempt:
        """The first attempt at a call that this one's node makes."""
        inner = Attempt(self.run, task)
        inner.outer, inner.number = self, self.number
        return inner

    def emit(self, event: object) -> None:
        for handler in self.run.listeners.handlers.get(type(event), ()):
            handler(self, event)

    # Where it is

    @lazy
    def id(self) -> str:
        return self.run.task_id(self.task)

    @lazy
    def ns(self) -> Namespace:
        """The namespace of the graphs that it calls."""
        return (self.outer or self.run).ns.of_task(self.task.stored_name, self.id)

    @property
    def above(self) -> Attempt | None:
        """The attempt that this one runs inside."""
        return self.outer or self.run.caller

    @property
    def of_node(self) -> Attempt:
        """The attempt at the step's own task that this one is, or is a call of."""
        return self.outer.of_node if self.outer else self

    @property
    def route(self) -> str:
        """The way to it from the outermost task. Unlike `ns`, an edit does not change it."""
        task, call = self.task, self.run.call
        own = task.label if isinstance(task, SendTask | CallTask) else task.node.name
        if self.outer:
            return f"{self.outer.route}|{own}"
        return f"{call.caller.route}|{call.number}|{own}" if call else "|"

    @lazy
    def notes(self) -> Outcome | None:
        """What the thread knows of its step's task, if its graph is stored."""
        recorder = self.run.recorder
        return recorder.notes_of(self.of_node.task.label) if recorder else None

    @property
    def top_notes(self) -> Outcome | None:
        """The notes of the outermost stored task that it runs in."""
        caller = self.run.caller
        return (caller and caller.top_notes) or self.notes

    @property
    def may_have_run(self) -> bool:
        """Whether an earlier attempt at its task may have been cut off by a crash."""
        if recorder := self.run.recorder:
            return recorder.may_have_run(self.of_node.task.label, self.run.position.step)
        return bool(self.run.caller and self.run.caller.may_have_run)

    # What its node is given

    @property
    def store(self) -> Any:
        return self.run.options.store

    @lazy
    def config(self) -> dict[str, Any]:
        run, task = self.run, self.task
        metadata = {
            "langgraph_step": run.position.step,
            "langgraph_node": self.node.name,
            "langgraph_triggers": task.triggers(run.plan),
            "langgraph_path": task.path,
            "langgraph_checkpoint_ns": self.ns.text,
        }
        if run.caller and "checkpoint_ns" not in run.options.config.get("metadata", ()):
            metadata["checkpoint_ns"] = self.ns.path[0]
        configurable = {
            "checkpoint_id": None,
            "checkpoint_map": {**run.parents, run.ns.text: run.checkpoint_id},
            configs.TASK_ID_KEY: self.id,
            **self.own_configurable(),
        }
        if run.recorder:
            configurable[configs.CHECKPOINTER_KEY] = run.recorder.thread.saver
            configurable[configs.DURABILITY_KEY] = run.recorder.thread.durability
        metadata.update(task.node.metadata or ())
        return configs.for_task(run.options.config, metadata, configurable)

    def own_configurable(self) -> dict[str, Any]:
        """The entries of "configurable" that lead to this attempt."""
        return {
            "checkpoint_ns": self.ns.text,
            configs.ATTEMPT_KEY: self,
            configs.READ_KEY: self.read,
            configs.SEND_KEY: self.push,
            configs.RUNTIME_KEY: self.runtime,
        }

    def use_config(self, config: dict[str, Any]) -> None:
        """Give what the attempt calls from now on this config, which a wrapper has added to."""
        self.config = config

    def config_for_subgraph(self) -> dict[str, Any]:
        """What a graph inherits from this attempt, without building `config` if possible."""
        of_run = self.run.options.config
        is_named = "run_name" in of_run or "run_id" in of_run
        return self.config if is_named or self.task.node.metadata else of_run

    @lazy
    def runtime(self) -> Runtime[Any]:
        run, options = self.run, self.run.options
        configurable = options.config["configurable"]
        run_id = options.config.get("run_id") or configurable.get("run_id")
        thread_id = configurable.get("thread_id")
        return Runtime(
            context=options.context,
            store=options.store,
            stream_writer=self.write_custom,
            heartbeat=self.heartbeat,
            previous=run.position.state.holding((PREVIOUS,)).get(PREVIOUS),
            execution_info=ExecutionInfo(
                checkpoint_id=run.checkpoint_id,
                checkpoint_ns=self.ns.text,
                task_id=self.id,
                thread_id=None if thread_id is None else str(thread_id),
                run_id=None if run_id is None else str(run_id),
                node_attempt=self.number,
                node_first_attempt_time=self.first_attempt_time or time.time(),
                may_have_run=self.may_have_run,
            ),
            server_info=configurable.get(configs.SERVER_KEY),
            control=options.control,
        )

    # What its node can do

    def read(self, keys: str | Sequence[str], fresh: bool = False) -> Any:
        """One key of the state, or a dict of several. With `fresh`, what was pushed counts."""
        run, pushed = self.run, self.of_node.pushed
        state = run.position.state
        if fresh and pushed:
            state = run.preview(Update(self.node.name, list(pushed)))
        wanted = [keys] if isinstance(keys, str) else keys
        managed, found = run.plan.layout.managed, state.picked(wanted)
        found |= {key: managed[key].get(run.progress) for key in wanted if key in managed}
        return found.get(keys) if isinstance(keys, str) else found

    def push(self, writes: Sequence[Write]) -> None:
        """Write to the state ahead of the node's result. The writes commit with it."""
        self.pushed.extend(writes)
        if self.outer:
            self.outer.push(writes)

    def write_custom(self, value: Any) -> None:
        self.show_life()
        self.run.stream("custom", value)

    @property
    def timeout(self) -> TimeoutPolicy | None:
        return self.task.timeout or self.node.timeout

    def heartbeat(self) -> None:
        self.last_sign_of_life = time.monotonic()
        self.show_life()

    def show_life(self) -> None:
        """Reset the idle timeouts of this attempt and those around it, if they take any sign."""
        attempt: Attempt | None = self
        while attempt:
            if (timeout := attempt.timeout) and timeout.refresh_on == "auto":
                attempt.last_sign_of_life = time.monotonic()
            attempt = attempt.above

    @property
    def subgraphs(self) -> Subgraphs:
        if self.subgraph_calls is None:
            # Two threads of a node may get here at once. Threads switch during calls, so no call
            # may come between the last look and the assignment.
            made = Subgraphs(keeps_all=bool(self.node.retry))
            self.subgraph_calls = self.subgraph_calls or made
        return self.subgraph_calls

    def in_background(self, make: Callable[[Attempt], Background]) -> Background:
        """Its `background`, which `make` makes if it has none yet."""
        if self.background is None:
            made = make(self)
            self.background = self.background or made  # as in `subgraphs`
        return self.background

    @property
    def subgraph(self) -> Run | None:
        """The last graph that it called."""
        return self.subgraph_calls.last if self.subgraph_calls else None

    def call_subgraph(self, graph: Compiled, given: Any) -> SubgraphCall:
        among = self.subgraphs
        number = next(among.numbers)
        if self.run.recorder and graph is not self.node.bound:  # a node's own graph is called once
            arguments = [graph.name, list(graph._plan.nodes), given]
            number = self._subgraph_numbers.number_of(number, arguments)
        return SubgraphCall(self, among, number, graph.checkpointer is True)

    @lazy
    def _subgraph_numbers(self) -> SubgraphNumbers:
        assert self.notes is not None
        return SubgraphNumbers(self.ns.text, self.notes.calls, is_edited=self.run.is_step_edited)

    @property
    def stops_its_subgraphs(self) -> bool:
        return self.subgraph_calls is not None and self.subgraph_calls.must_stop

    def note_inner_results(self) -> None:
        """Note that work inside it has finished, which an edit of the thread would repeat."""
        attempt: Attempt | None = self
        while attempt:
            if attempt.notes:
                attempt.notes.has_inner_results = True
            call = attempt.run.call
            attempt = call.caller if call and not call.remembers else None

    @lazy
    def call_positions(self) -> Iterator[int]:
        """Numbers its `@task` calls and its batches of tool calls."""
        return itertools.count()

    def ask(self, value: Any, response_schema: Any) -> Any:
        """`interrupt()`: the answer to its next interrupt, or a pause if there is none yet."""
        try:
            return self._interrupts.ask(value, response_schema)
        except GraphInterrupt as pause:
            self.unanswered = pause.args[0][0]
            raise

    @lazy
    def _interrupts(self) -> Interrupts:
        calls_from, attempt = None, self
        while above := attempt.above:
            calls_from, attempt = attempt.outer or calls_from, above
        prefix = digest(calls_from.ns.text)[:SHARED_DIGITS] if calls_from else ""
        where = self.ns.text, self.route, prefix, self.notes, self.top_notes
        return Interrupts(Asker(*where, self._unaddressed, self.run.is_step_edited))

    def _unaddressed(self, interrupt_id: str, is_answered: bool) -> Any:
        """The answer that came without an interrupt, if this step may use it; else `MISSING`."""
        recorders = [run.recorder for run in self.run.outwards() if run.recorder]
        resume = recorders[0].thread.unaddressed if recorders else None
        if resume is None:
            return MISSING
        if not is_answered and any(recorder.step.takes_unaddressed for recorder in recorders):
            return resume.take()
        if is_answered and interrupt_id == resume.interrupt_id:
            resume.take()
        return MISSING
