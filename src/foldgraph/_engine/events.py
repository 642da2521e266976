"""What a run tells its listeners. An event is built only if some listener has a handler for it.

A handler is called with the event's source and the event. The source is the `Attempt` for the
events that say so, and otherwise the `Run`. A `Mistake` is an event of the run too.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from foldgraph._engine.position import Position
from foldgraph._engine.task import Finished, Label, Paused, Result, Task
from foldgraph._state.fold import State, Update
from foldgraph._value import Value, frozen
from foldgraph.types import Interrupt

if TYPE_CHECKING:
    from foldgraph._storage.outcome import Outcome


class CheckpointReached(NamedTuple):
    """The run stands at a checkpoint, which it has just made or loaded."""

    position: Position


class TasksStarting(NamedTuple):
    """These tasks make up the step that is about to run, or are calls that a node has made."""

    tasks: Sequence[Task]


class ResultsRestored(NamedTuple):
    """These tasks of the step that is about to run have finished in an earlier run."""

    finished: Sequence[Finished]


@frozen
class NodeReturned(Value):
    """From an attempt: its node has returned, and its routers have not been asked yet."""

    given: Any
    returned: Any
    update: Update


class InterruptSwallowed(NamedTuple):
    """From an attempt: its node has returned although `interrupt()` raised in it."""

    interrupt: Interrupt


@frozen
class TaskEnded(Value):
    """A task has its result. Its step is not committed yet."""

    result: Result


class Folding(NamedTuple):
    """A step's updates are about to be folded into `state`."""

    state: State
    updates: Sequence[Update]


@frozen
class Folded(Value):
    """They have made `state`, which is not committed yet. A handler may raise `StepRejected`."""

    state: State
    updates: Sequence[Update]


@frozen
class StateShown(Value):
    """A step that wrote a key which the caller sees has been committed."""

    state: State


class Interrupted(NamedTuple):
    """The run stops with these tasks waiting for answers. With none, it has met a breakpoint."""

    paused: Sequence[Paused]
    state: State


class EditKept(NamedTuple):
    """The run has stored an edit inside old items of `keys`, which `tasks` may make again."""

    tasks: Sequence[Task]
    keys: Sequence[str]


class BreakpointMet(NamedTuple):
    """The outermost graph has paused, and has no interrupt to show for it."""


class StepAbandoned(NamedTuple):
    """New input or an edit is about to replace an unfinished step. A handler may raise.

    Attributes:
        tasks: Those of its tasks that are not carried over.
        due: The nodes that are due in its place.
        edit_as: The node that the edit acts as, or `None` for new input.
        was_busy: Whether another run was at work on the step.
    """

    position: Position
    tasks: Sequence[Task]
    due: frozenset[str]
    edit_as: str | None
    was_busy: bool = False


class StepRestarted(NamedTuple):
    """An edit is about to make these tasks of an unfinished step run again from their start."""

    tasks: Sequence[Task]
    finished: Mapping[Label, Finished]
    notes: Mapping[Label, Outcome]


class RunFinished(NamedTuple):
    """Nothing is due any more."""

    position: Position


class Chunk(NamedTuple):
    """Something that a node or tool sends to the streams of one mode."""

    mode: str
    data: Any
