"""One execution of one node, and what its code can ask of it."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from foldgraph._engine.configs import task_config
from foldgraph._engine.plan import Node
from foldgraph._lazy import lazy
from foldgraph._state.copying import detached, same
from foldgraph._state.fold import State, Write
from foldgraph._storage.ids import derived_id, digest, question_id, task_id
from foldgraph.channels.base import MISSING
from foldgraph.constants import START
from foldgraph.errors import GraphBubbleUp, GraphInterrupt, NodeError, ParentCommand
from foldgraph.runtime import ExecutionInfo, Runtime
from foldgraph.types import Interrupt, Send

if TYPE_CHECKING:
    from foldgraph._engine.parts import Parts
    from foldgraph._engine.run import Run


PREVIOUS = "__previous__"
"""The key under which an entrypoint keeps what its next run is given."""


SHARED_DIGITS = 12
"""The questions of one task's parts have ids that begin alike, and may be answered in turn."""


class Task:
    """A node in a step. Most tasks need little of this, so the class holds the defaults.

    Attributes:
        acting: The node whose result and edges count: `node`, or its error handler.
        commanded: The targets that its `Command`s chose.
        routed: The targets that its routers chose.
        pushed: What its node wrote on the way, ahead of its result.
        validated: The values among its writes that have passed their Pydantic field already.
        prepared: Whether `writes` were given to it, so that only its routers have to run.
        folded: The state after its writes, if its routers needed that and it ran alone.
        replayed: Whether its result comes from a cache or an earlier attempt at the step.
        subgraph: The last graph that it called.
        passed_up: The commands that its subgraph ended with, which are its result.
        earlier_calls: The graphs that its failed attempts called, by position; `calls` so far.
        stored: Whether the thread holds its present outcome.
        asked: The questions of its last pause.
    """

    send: Send | None = None
    position: int | None = None
    former_name: str | None = None
    outer: Task | None = None
    alone = False

    writes: Sequence[Write] = ()
    commanded: Sequence[str | Send] = ()
    routed: Sequence[str | Send] = ()
    pushed: Sequence[Write] = ()
    validated: Mapping[str, Any] = MappingProxyType({})
    prepared = False
    folded: State | None = None
    done = False
    error: BaseException | None = None
    ran_subgraph = False
    subgraph: Run | None = None
    passed_up: ParentCommand | None = None
    parts: Parts | None = None
    rejected = False

    attempt = 1
    first_attempt_time: float | None = None
    earlier_calls: Mapping[int, Run] = MappingProxyType({})
    failure: NodeError | None = None
    last_sign_of_life = 0.0
    replayed = False
    stored = False
    stored_error: str | None = None
    asked: Sequence[Interrupt] = ()
    unanswered: Interrupt | None = None

    def __init__(self, run: Run, node: Node) -> None:
        self.run = run
        self.node = self.acting = node

    @property
    def name(self) -> str:
        return self.acting.name

    @property
    def failed(self) -> bool:
        """Whether it ended in an error, rather than a result, a pause or a parent's command."""
        return self.error is not None and not isinstance(self.error, GraphBubbleUp)

    @property
    def label(self) -> str | int:
        """What tells it from the other tasks of its step."""
        return self.former_name or self.node.name if self.position is None else self.position

    @property
    def path(self) -> tuple[Any, ...]:
        if self.outer and self.position is not None:
            return "__pregel_push", self.outer.path, self.position, True
        if self.position is None:
            return "__pregel_pull", self.node.name
        return "__pregel_push", self.position, False

    @property
    def triggers(self) -> tuple[str, ...]:
        name, plan = self.node.name, self.run.plan
        if self.position is not None or self.outer:
            return ("__pregel_push",)
        if self.node is plan.start:
            return (START,)
        joins = sorted(key for key, join in plan.joins.items() if join.target == name)
        return f"branch:to:{name}", *joins

    @lazy
    def id(self) -> str:
        derived, recorder = task_id(self.run.seed, self.label), self.run.recorder
        return recorder.imported_id(derived) if recorder else derived

    @lazy
    def ns(self) -> str:
        """The namespace of the graphs that it calls."""
        above = self.outer.ns if self.outer else self.run.ns
        own = f"{self.former_name or self.node.name}:{self.id}"
        return f"{above}|{own}" if above else own

    @lazy
    def top(self) -> Task:
        """The task of the outermost graph that this one is part of."""
        above = self.outer or self.run.caller
        return above.top if above else self

    @lazy
    def config(self) -> dict[str, Any]:
        return task_config(self)

    @lazy
    def runtime(self) -> Runtime[Any]:
        run = self.run
        run_id = run.config.get("run_id") or run.config["configurable"].get("run_id")
        thread_id = run.config["configurable"].get("thread_id")
        return Runtime(
            context=run.context,
            store=run.store,
            stream_writer=self.write_custom,
            heartbeat=self.heartbeat,
            previous=run.state.values.get(PREVIOUS),
            execution_info=ExecutionInfo(
                checkpoint_id=run.checkpoint_id,
                checkpoint_ns=self.ns,
                task_id=self.id,
                thread_id=None if thread_id is None else str(thread_id),
                run_id=None if run_id is None else str(run_id),
                node_attempt=self.attempt,
                node_first_attempt_time=self.first_attempt_time or time.time(),
            ),
            server_info=run.config["configurable"].get("__foldgraph_server"),
            control=run.control,
        )

    @lazy
    def answers(self) -> dict[str, Any]:
        return {}

    @lazy
    def paused_at(self) -> dict[str, str]:
        return {}

    @lazy
    def inherited(self) -> dict[str, str]:
        return {}

    @lazy
    def calls(self) -> dict[int, Run]:
        return {}

    @lazy
    def questions(self) -> Iterator[int]:
        return itertools.count()

    @lazy
    def graph_calls(self) -> Iterator[int]:
        return itertools.count()

    @lazy
    def part_calls(self) -> Iterator[int]:
        return itertools.count()

    def given(self) -> Any:
        """Its input: the `Send`'s argument, or else its view of the state."""
        if self.send:
            return self.send.arg
        run = self.run
        return self.node.view.read(run.state.values, run.last_step - run.step)

    def trust(self, keys: Sequence[str]) -> None:
        """Note that its writes to `keys` need no validation."""
        self.validated = {key: value for key, value in self.writes if key in keys}

    def start_over(self) -> None:
        """Forget what a failed attempt left behind."""
        self.earlier_calls = {**self.earlier_calls, **self.calls}
        for name in _OF_ONE_ATTEMPT:
            vars(self).pop(name, None)

    def part(self, name: str, key: object) -> Task:
        """A piece of this task's work that has its own interrupts and subgraphs.

        Pieces may run side by side in any order; `key` finds a piece again after a pause.
        """
        part = Task(self.run, Node(name, None, self.node.view, self.node.place))
        part.outer, part.attempt = self, self.attempt
        part.id = derived_id(f"{self.id}|{key!r}")
        return part

    def write_custom(self, value: Any) -> None:
        self.show_life()
        if "custom" in self.run.modes:
            self.run.emit("custom", value)

    def heartbeat(self) -> None:
        self.last_sign_of_life = time.monotonic()
        self.show_life()

    def show_life(self) -> None:
        """Reset the idle timeouts of this task and those around it, if they take any sign."""
        task: Task | None = self
        while task:
            timeout = (task.send and task.send.timeout) or task.node.timeout
            if timeout and timeout.refresh_on == "auto":
                task.last_sign_of_life = time.monotonic()
            task = task.outer or task.run.caller

    def _whole(self) -> Task | None:
        """The outermost task that this one runs in a part of."""
        above = self.outer or self.run.caller
        return (above and above._whole()) or self.outer

    def _next_question(self, value: Any) -> str:
        question = question_id(self.ns, next(self.questions))
        if whole := self._whole():
            question = digest(whole.ns)[:SHARED_DIGITS] + question[SHARED_DIGITS:]
        owner = self.outer or self
        if not (inherited := owner.inherited):
            return question
        # A question that LangGraph asked keeps its id. Those of parts are known by their value.
        for earlier in owner.asked if self.outer else ():
            unclaimed = question not in inherited and same(earlier.value, value)
            if unclaimed and earlier.id in inherited:
                del inherited[earlier.id]
                inherited[question] = earlier.id
        question = inherited.get(question, question)
        inherited.pop(question, None)
        return question

    def ask(self, value: Any, response_schema: Any) -> Any:
        """The answer to this task's next question, or a pause if there is none yet."""
        question = self._next_question(value)
        answers = self.answers if question in self.answers else self.top.answers
        spare = self.run.take_spare_answer(question, answered=question in answers)
        if spare is not MISSING:
            answers[question] = spare
        adapter = None
        if response_schema is not None and not isinstance(response_schema, dict):
            from pydantic import TypeAdapter

            adapter = TypeAdapter(response_schema)
            response_schema = adapter.json_schema()
        if question in answers:
            answer = detached(answers[question])  # the node may edit it, and run again
            return adapter.validate_python(answer) if adapter else answer
        self.unanswered = Interrupt(value, question, response_schema=response_schema)
        raise GraphInterrupt((self.unanswered,))


_OF_ONE_ATTEMPT = (
    "writes",
    "pushed",
    "validated",
    "commanded",
    "routed",
    "folded",
    "rejected",
    "subgraph",
    "passed_up",
    "parts",
    "unanswered",
    "config",
    "runtime",
    "questions",
    "graph_calls",
    "part_calls",
)
