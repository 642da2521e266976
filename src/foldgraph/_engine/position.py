"""Where a run stands between two steps, and where it came to rest."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

from foldgraph._engine.plan import Plan
from foldgraph._engine.schedule import Frontier
from foldgraph._engine.task import Finished, Label
from foldgraph._findings import Mistake
from foldgraph._state.fold import State, Write
from foldgraph._value import NOTHING, Value, frozen
from foldgraph._wording import listed, nearest
from foldgraph.types import Interrupt

if TYPE_CHECKING:
    from foldgraph._storage.checkpoint import Checkpoint
    from foldgraph._storage.outcome import Outcome
    from foldgraph._storage.tracking import Tracked


class WriteLog(NamedTuple):
    """Every write so far of a subgraph that passes up only its changes. The input is no change."""

    pairs: Sequence[Write] = ()

    def after(self, state: State, finished: Sequence[Finished]) -> WriteLog:
        new = [write for each in finished if each.task.node.callee for write in each.update.writes]
        return WriteLog([*self.pairs, *new])


class WrittenKeys(NamedTuple):
    """The keys that a subgraph has written, for a parent that must not get the others back."""

    pairs: Sequence[Write] = ()  # each key with None, so that it is stored as a `WriteLog` is

    def after(self, state: State, finished: Sequence[Finished]) -> WrittenKeys:
        is_input = finished[0].task.node.callee is None
        new = set(() if is_input else state.written) - dict(self.pairs).keys()
        return WrittenKeys([*self.pairs, *((key, None) for key in sorted(new))])


Changes: TypeAlias = WriteLog | WrittenKeys


class Restored(NamedTuple):
    """What a thread held of a step besides its state and frontier. The step may be partly done.

    Attributes:
        stored: The bytes of each key, with the value that was decoded from them.
        orphans: The bytes of keys that the graph no longer has. They are carried along untouched.
        finished: The results of the tasks that need not run again.
        notes: What else is known of each task: its interrupts, its answers, its last error.
        calls: The encoded outcomes of the tasks' `@task` and tool calls, by id.
        edit: What `Command(update=, goto=)` has added to the step.
        misfits: Where the thread does not fit the present graph.
        migration: If an earlier version stored it, the checkpoint as stored and the migrated
            outcomes. Then `checkpoint` is the migrated one, which is not stored yet.
    """

    checkpoint: Checkpoint
    stored: Mapping[str, Tracked] = NOTHING
    orphans: Mapping[str, bytes] = NOTHING
    finished: Mapping[Label, Finished] = NOTHING
    notes: Mapping[Label, Outcome] = NOTHING
    calls: Mapping[str, bytes] = NOTHING
    edit: Outcome | None = None
    misfits: Sequence[Mistake] = ()
    migration: tuple[Checkpoint, Mapping[str, bytes]] | None = None


@frozen
class Position(Value):
    """A run between two steps.

    Attributes:
        step: The number of the step that is due. START's is 0 on a new thread.
        changes: What a subgraph has written so far, if its parent has to know.
        restored: Set if this step comes from the thread, and was not scheduled by this run.
    """

    state: State
    frontier: Frontier
    step: int
    changes: Changes | None = None
    restored: Restored | None = None


Pause: TypeAlias = Literal["pending", "interrupt_before", "interrupt_after"]


@frozen
class Ending(Value):
    """How a run that did not fail came to rest.

    Attributes:
        shown: The state after the last step that wrote a key which the caller sees.
        pause: What stopped it, if it has not finished. An interrupt is "pending".
    """

    position: Position
    shown: State | None
    pause: Pause | None = None
    interrupts: Sequence[Interrupt] = ()


def gone_nodes(position: Position) -> list[str]:
    """The nodes that a thread is waiting to run and the graph no longer has."""
    frontier = position.frontier
    finished = position.restored.finished.values() if position.restored else ()
    chosen: list[Any] = [
        each for result in finished for each in (*result.commanded, *result.routed)
    ]
    names = [task.node.name for task in frontier.tasks]
    names += [getattr(each, "node", each) for each in chosen]
    return [name for name in (*names, *frontier.deferred) if frontier.plan.node(name) is None]


def describe_gone(plan: Plan, thread_id: str, names: Sequence[str]) -> str:
    """What it means that `gone_nodes` found these, and the fix."""
    new = nearest(names[0], plan.nodes) or "new name"
    return (
        f"Thread {thread_id!r} stopped at {listed(dict.fromkeys(names))}, and the graph has no "
        f"such node now. If it was renamed, use compile(renamed={{{names[0]!r}: {new!r}}})."
    )
