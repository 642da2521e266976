"""Tasks, and the results that attempts at them end in. All are values, and none is ever edited."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Final, NamedTuple, TypeAlias

from foldgraph._engine.plan import Node, Plan
from foldgraph._state.fold import State, Update
from foldgraph._value import Value, frozen
from foldgraph.constants import START
from foldgraph.errors import GraphInterrupt, NodeError, ParentCommand
from foldgraph.types import Interrupt, Send, TimeoutPolicy

Label: TypeAlias = str | int
"""What tells a task from the others of its step: its node's name, or the position of its `Send`."""

Target: TypeAlias = str | Send


class Task:
    """A node that an edge or a `goto` has made due, and that reads the state.

    Each subclass is another kind of task, and differs in where its input comes from.

    Attributes:
        stored_name: The node's name when the task was scheduled. Ids and namespaces derive from
            it, so a paused task keeps it when its node is renamed.
    """

    def __init__(self, node: Node, stored_name: str | None = None, label: Label | None = None):
        self.node: Final = node
        self.stored_name: Final = stored_name or node.name
        self.label: Final[Label] = self.stored_name if label is None else label
        self.timeout: TimeoutPolicy | None = None

    @property
    def path(self) -> tuple[Any, ...]:
        return "__pregel_pull", self.node.name

    def triggers(self, plan: Plan) -> tuple[str, ...]:
        if self.node is plan.start:
            return (START,)
        if subscribed := plan.layout.triggers.get(self.node.name):
            return tuple(sorted(subscribed))
        joins = sorted(key for key, join in plan.joins.items() if join.target == self.node.name)
        return f"branch:to:{self.node.name}", *joins

    def given(self, state: State, step: int, stop: int) -> Any:
        """Its input, in `step` of a run that may go on until the step `stop`."""
        return self.node.view.read(state, step, stop)


class ArgumentTask(Task):
    """A task that is handed its input and does not read the state, as an entrypoint is."""

    def __init__(
        self, node: Node, argument: Any, stored_name: str | None = None, label: Label | None = None
    ) -> None:
        super().__init__(node, stored_name, label)
        self.argument: Final = argument

    def given(self, state: State, step: int, stop: int) -> Any:
        return self.argument


class SendTask(ArgumentTask):
    """The task of a `Send`. Its label is the position of that among the step's."""

    def __init__(self, node: Node, send: Send, position: int, stored_name: str | None) -> None:
        super().__init__(node, send.arg, stored_name, position)
        self.timeout = send.timeout

    @property
    def path(self) -> tuple[Any, ...]:
        return "__pregel_push", self.label, False

    def triggers(self, plan: Plan) -> tuple[str, ...]:
        return ("__pregel_push",)


class CallTask(ArgumentTask):
    """A call that a node makes, with interrupts and subgraphs of its own: a `@task` or a tool call.

    It belongs to no step, so its caller gives it an id, and a label among the caller's other calls.
    """

    def __init__(
        self, node: Node, argument: Any, label: str, id: str, path: tuple[Any, ...]
    ) -> None:
        super().__init__(node, argument, label=label)
        self.id: Final = id
        self._path = path

    @property
    def path(self) -> tuple[Any, ...]:
        return self._path

    def triggers(self, plan: Plan) -> tuple[str, ...]:
        return ("__pregel_push",)


class WrittenTask(Task):
    """A task whose writes are given, so that only its routers run: the input, or an edit."""

    def __init__(
        self,
        node: Node,
        update: Update,
        commanded: Sequence[Target] = (),
        stored_name: str | None = None,
        label: Label | None = None,
    ) -> None:
        super().__init__(node, stored_name, label)
        self.update: Final = update
        self.commanded: Final = commanded

    def given(self, state: State, step: int, stop: int) -> Any:
        return dict(self.update.writes)


@frozen
class Finished(Value):
    """The task has written, and chosen what follows it.

    Attributes:
        by: The node whose writes and edges count: the task's, or its error handler.
        commanded: The targets that its `Command`s chose.
        routed: The targets that its routers chose.
        returned: What its node returned, or the `ParentCommand` that its subgraph ended with.
        state: The state after its step, if it ran alone and its routers needed that.
        failure: The error that its handler stood in for.
        is_replayed: Whether the writes come from a cache or the thread, and the node did not run.
    """

    task: Task
    by: Node
    update: Update
    commanded: Sequence[Target] = ()
    routed: Sequence[Target] = ()
    returned: Any = None
    state: State | None = None
    failure: NodeError | None = None
    is_replayed: bool = False


class Paused(NamedTuple):
    """The task waits for answers, or with no interrupts, for its subgraph to pass a breakpoint."""

    task: Task
    error: GraphInterrupt
    failure: NodeError | None = None

    @property
    def interrupts(self) -> tuple[Interrupt, ...]:
        return tuple(self.error.args[0])


class Failed(NamedTuple):
    """The task raised an error. With `is_rejected` it did write, but the state refused that."""

    task: Task
    error: BaseException
    failure: NodeError | None = None
    is_rejected: bool = False


class ToParent(NamedTuple):
    """The task returned a `Command` for the graph around its own."""

    task: Task
    error: ParentCommand
    failure: NodeError | None = None


class Drained(NamedTuple):
    """The task's subgraph stopped between two steps, because the run was asked to."""

    task: Task
    error: BaseException
    failure: NodeError | None = None


Result: TypeAlias = Finished | Paused | Failed | ToParent | Drained
