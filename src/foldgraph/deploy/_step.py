"""Replaying one stored step.

The step starts from the checkpoint before it, loaded by the new code. A node that is not live is a
task whose writes are given, as an edit is, so the engine runs only its routers. A live node is an
ordinary task, with its recorded answers. The writes are folded, the next frontier is worked out,
and both are compared with the checkpoint that was stored.

No state is carried from step to step, so nothing made up in one can upset the next. Only what
joins and deferred nodes wait for is carried, as the new edges may wait where the old did not.

If something differs, the step is tried once more. What differs between the two trials, such as an
id or a time that a reducer makes up, is no difference.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from foldgraph._codec import decode, encode
from foldgraph._engine.position import Position
from foldgraph._engine.schedule import Frontier, advance, rewound
from foldgraph._engine.signals import settled
from foldgraph._engine.task import (
    Failed,
    Finished,
    Label,
    Paused,
    Result,
    Target,
    Task,
    WrittenTask,
)
from foldgraph._engine.threads.migrate import key_name
from foldgraph._state.copying import same
from foldgraph._state.fold import State, StepRejected, Update, Write
from foldgraph._value import NOTHING
from foldgraph._wording import listed
from foldgraph.analysis import Edit
from foldgraph.constants import END, START
from foldgraph.deploy._comparing import Differs, all_edits, beyond, raised, value_edits
from foldgraph.deploy._growing import WholeValues
from foldgraph.deploy._stage import Stage
from foldgraph.deploy._stored_step import StoredStep
from foldgraph.types import Send

_SENDS = "Sends"


class _Trial(NamedTuple):
    """What one trial of the step came to.

    Attributes:
        values: The bytes of each key that the step may have changed, and of the `Send`s.
        frontiers: What follows it. How an edit was meant is not stored, so that may have several.
        live: What each live task wrote and commanded, encoded.
        mismatch: The first call that was not as recorded, if it was let out all the same.
    """

    values: Mapping[str, bytes | None]
    frontiers: Sequence[Frontier] = ()
    sends: Sequence[Send] = ()
    live: Mapping[Label, bytes] = NOTHING
    mismatch: Differs | None = None


class StepReplay:
    """Compares one stored step with what the new code makes of it.

    Args:
        waits: The frontier that the replay of the last step came to.
    """

    def __init__(self, stage: Stage, waits: Frontier | None, values: WholeValues) -> None:
        self.stage, self.plan, self.waits, self.values = stage, stage.plan, waits, values
        self.source = stage.last.source
        self.step = StoredStep(
            stage.plan, stage.thread.id, stage.before, stage.last, stage.outcomes, values
        )

    def compare(self) -> Frontier | None:
        """Raise `Differs` if the step does, and otherwise give the frontier that it comes to."""
        try:
            self._compare_edit()
            return self._compare(is_a_step=self.source != "input")
        except StepRejected as rejection:
            raise raised(f"Folding the writes of {self._who}", rejection.error) from None
        except Differs:
            # Command(update=) on a finished thread looks like an edit as START, but is no step.
            if self.source != "update" or self.step.names != [START] or self.step.frontier.tasks:
                raise
            return self._compare(is_a_step=False)

    def _compare(self, *, is_a_step: bool) -> Frontier | None:
        stored, trial = self.step, self._trial(None) if is_a_step else self._folded_only()
        edits = self._edits({**stored.new, _SENDS: _encoded(_in_order(stored.frontier))}, trial)
        if edits:
            edits = beyond(edits, self._noise(trial, is_a_step))
        if trial.mismatch:
            raise trial.mismatch.with_more(edits)
        route = _route(stored.frontier, _in_order(stored.frontier))
        matching = [each for each in trial.frontiers if _route(each, trial.sends) == route]
        if trial.frontiers and not matching:
            routes = route, _route(trial.frontiers[0], trial.sends)
            was, now = (listed(dict.fromkeys(each)) or "END" for each in routes)
            change = f"the thread went to {was}, and now goes to {now}"
            change = f"other Sends go to {now}" if was == now else change
            raise Differs("route", f"After {self._who}, {change}.", "", edits)
        if edits:
            raise Differs("state", f"After {self._who}, {_keys_differ(edits)}.", "", edits)
        return matching[0] if matching else None

    def _edits(self, stored: Mapping[str, bytes | None], trial: _Trial) -> list[Edit]:
        ignored = self.stage.settings.ignore
        return all_edits(stored, {k: blob for k, blob in trial.values.items() if k not in ignored})

    def _noise(self, first: _Trial, is_a_step: bool) -> list[Edit]:
        try:
            second = self._trial(first.live) if is_a_step else self._folded_only()
        except Differs:
            return []
        return self._edits(first.values, second)

    @property
    def _who(self) -> str:
        nodes = listed(dict.fromkeys(self.step.names)).replace(repr(START), "the input")
        if self.source == "update":
            return f"an edit as {nodes}" if nodes else "an edit"
        return nodes if self.source == "loop" else "the start of a run"

    # Trials

    def _trial(self, earlier: Mapping[Label, bytes] | None) -> _Trial:
        """Take the step. What live tasks did in an `earlier` trial is not done again."""
        position, recorded = self._position(), self.step.writes()
        due = {task.label: task for task in position.frontier.tasks if self.source == "loop"}
        live = {
            label for label, _, _ in recorded if label in due and self.stage.is_live(due[label])
        }
        is_all_live = bool(live) and len(live) == len(recorded)
        # A live node makes its own edits in place. Other nodes' must be there for the routers.
        adopted = {} if is_all_live else self.step.unexplained()
        if adopted and not live:
            position = position._replace(state=position.state.replacing(adopted))
        tasks = [
            _repeated(due[label], earlier)
            if label in live
            else self._given(position, due.get(label), label, name, writes)
            for label, name, writes in recorded
        ]
        finished, mismatch = self._perform(position, tasks, may_send=earlier is None)
        updates = [each.update for each in finished]
        state = (finished[0].state if finished else None) or position.state.fold(
            updates, position.step
        )

        of_live = [each for each in finished if each.task.label in live]
        commands = [target for each in of_live for target in each.commanded]
        if not is_all_live:
            commands = [*self.step.commands, *_without(commands, self.step.commands)]
        routed = [target for each in finished for target in each.routed]
        sends = [each for each in (*commands, *routed) if isinstance(each, Send)]
        following = self._following(position.frontier, finished, commands)
        if state.layout.signals:
            states, frontiers = zip(*(settled(state, each) for each in following), strict=True)
            state, following = states[0], list(frontiers)
        values = self._values(state, adopted if live else (), is_all_live=is_all_live)
        return _Trial(
            values | {_SENDS: _encoded(sends)},
            following,
            sends,
            {each.task.label: self._kept(each) for each in of_live},
            mismatch,
        )

    def _folded_only(self) -> _Trial:
        """What is no step asks no router: new input folds what had finished before it, if any."""
        position = self._position()
        updates = [self._given(position, None, *each).update for each in self.step.writes()]
        state = position.state.fold(updates, position.step, ends_step=False)
        return _Trial(self._values(state, (), is_all_live=False))

    def _position(self) -> Position:
        position, waits = self.step.position(), self.waits
        if waits is None:
            return position
        frontier = position.frontier
        deferred = waits.deferred | frontier.deferred if self.step.edit() else waits.deferred
        carried = dataclasses.replace(
            frontier, joins=waits.joins, fired=waits.fired, deferred=deferred
        )
        return position._replace(frontier=carried)

    def _given(
        self,
        position: Position,
        task: Task | None,
        label: Label,
        name: str,
        writes: Sequence[Write],
    ) -> WrittenTask:
        """The task that writes what the node `name` did, as `task` if that was due."""
        plan = self.plan
        node = task.node if task else plan.node(name)
        if node and node.name != name:  # its error handler stood in
            node = node.handler
        node = node or plan.gone(name)
        is_input = task is not None and node is plan.start and node.callee is None
        allowed = (
            plan.input.key_set if is_input else plan.layout.fields.keys()
        ) - self.step.reshaped
        writes = [(key, value) for key, value in writes if key in allowed]
        validated = self._validated(position.state, task, writes) if plan.layout.owners else NOTHING
        update = Update(
            node.name, writes, validated, bool(task and self.stage.called_a_graph(task))
        )
        return WrittenTask(node, update, (), task.stored_name if task else name, label)

    def _validated(
        self, state: State, task: Task | None, writes: Sequence[Write]
    ) -> dict[str, Any]:
        """The writes that had passed their Pydantic fields, and must not pass them twice."""
        layout, before, held = self.plan.layout, self.step.before, state.values
        known = set(before.extra.get("validated", ()) if before and self.source == "loop" else ())
        for graph in task.node.callee.graphs() if task and task.node.callee else ():
            fields = graph._plan.layout.fields
            known |= {key for key in fields if layout.is_validated_by(fields[key].schema, key)}
        return {
            k: value for k, value in writes if k in known or (k in held and same(value, held[k]))
        }

    def _perform(
        self, position: Position, tasks: Sequence[Task], *, may_send: bool
    ) -> tuple[list[Finished], Differs | None]:
        """The results in fold order, and the first call that was not as recorded."""
        edit = self.step.edit()
        early = [task for task in tasks if edit and task.label in edit.finished_first]
        is_alone = len(tasks) == 1 and self.source == "loop" and not early
        later = [task for task in tasks if task not in early] if early else tasks
        done = self.stage.perform(position, later, is_alone=is_alone, may_send=may_send)
        if early:  # they never saw the edit
            before_it = self.step.position(with_edit=False)
            done |= self.stage.perform(before_it, early, is_alone=False, may_send=may_send)
        mismatch = next((done[task].mismatch for task in tasks if done[task].mismatch), None)
        results = [done[task].result for task in tasks]
        for result in results:
            if not isinstance(result, Finished):
                raise mismatch or _unfinished(result)
        return [each for each in results if isinstance(each, Finished)], mismatch

    def _kept(self, result: Finished) -> bytes:
        untracked = self.plan.layout.untracked
        writes = [write for write in result.update.writes if write[0] not in untracked]
        return encode([writes, list(result.commanded)], f"the result of {result.by.name!r}")

    def _following(
        self, frontier: Frontier, finished: Sequence[Finished], commands: Sequence[Target]
    ) -> list[Frontier]:
        results = [each._replace(commanded=()) for each in finished]
        if commands:
            nobody = self.plan.gone(END)
            results.insert(0, Finished(Task(nobody), nobody, Update(END, ()), commands))
        if self.source == "loop":
            return [advance(frontier, results)]
        starts = (rewound(frontier, self.step.names), rewound(frontier, ()), frontier)
        return [advance(each, results) for each in starts]

    def _values(
        self, state: State, skipped: Collection[str], *, is_all_live: bool
    ) -> dict[str, bytes | None]:
        """The bytes of the keys that are to be compared. One that is only new is not among them."""
        step, layout = self.step, self.plan.layout
        old, new = step.old, step.new
        keys = {*step.written, *state.written, *(old.keys() - new.keys())}
        keys |= layout.prototypes.keys() & (old.keys() | new.keys())
        if is_all_live:
            keys |= {key for key in new if old.get(key) != new[key]}
        else:
            keys -= {*step.reshaped, *skipped}
        state.holding(keys)
        values = state.stored()
        if step.before is None:  # the defaults; a subgraph may leave its parent to count them
            shared = new.keys() & values.keys()
            keys |= shared - layout.accumulating if step.after.ns else shared
        keys &= layout.fields.keys() | step.written
        in_order = (key for key in {**new, **old, **values} if key in keys)
        return {
            key: self.values.encode(self.plan, key, values[key]) if key in values else None
            for key in in_order
        }

    def _compare_edit(self) -> None:
        """`Command(update=)` is stored folded, and its own writes beside that."""
        edit, plan = self.step.edit(), self.plan
        if edit is None or self.step.is_outdated:
            return

        def folded() -> _Trial:
            position, keys = self.step.position(with_edit=False), set[str]()
            state = position.state
            for pairs in (self.step.edit() or edit).given:
                writes = [(key_name(plan, key), value) for key, value in pairs]
                writes = [write for write in writes if write[0] in plan.layout.fields]
                state = state.fold([Update(START, writes)], position.step, ends_step=False)
                keys.update(dict(writes))
            return _Trial({k: encode(value, k) for k, value in state.stored().items() if k in keys})

        stored, first = {key_name(plan, key): encode(value) for key, value in edit.writes}, folded()
        edits = self._edits(stored, first)
        if edits := edits and beyond(edits, self._edits(first.values, folded())):
            raise Differs("state", f"After a Command(update=), {_keys_differ(edits)}.", "", edits)


def _repeated(task: Task, earlier: Mapping[Label, bytes] | None) -> Task:
    """A live task, or after an earlier trial the task that writes what it did then."""
    if earlier is None:
        return task
    writes, commanded = decode(earlier[task.label])
    update = Update(task.node.name, writes)
    return WrittenTask(task.node, update, commanded, task.stored_name, task.label)


def _unfinished(result: Result) -> Exception:
    """The difference that it is for a task not to finish."""
    name = result.task.node.name
    if isinstance(result, Paused):
        asked = ", ".join(f"{each.value!r:.200}" for each in result.interrupts)
        detail = f"It asks {asked}." if asked else "Its subgraph meets a breakpoint."
        return Differs("interrupt", f"Node {name!r} pauses where it went on.", detail)
    if not isinstance(result, Failed):
        return Differs("route", f"Node {name!r} now leaves its graph, with a Command.PARENT.")
    if result.is_rejected and isinstance(result.error, Exception):
        return StepRejected(result.error, ())
    is_router = isinstance(result.task, WrittenTask)
    return raised(f"The router of {name!r}" if is_router else f"Node {name!r}", result.error)


def _keys_differ(edits: Sequence[Edit]) -> str:
    keys = dict.fromkeys(edit.path[0] for edit in edits)
    if list(keys) == [_SENDS]:
        return "the Sends differ"
    return f"{listed(keys)} differ{'s' * (len(keys) == 1)}"


def _route(frontier: Frontier, sends: Sequence[Send]) -> list[str]:
    return [*(node.name for node in frontier.nodes), *(send.node for send in sends)]


def _in_order(frontier: Frontier) -> list[Send]:
    """The `Send`s of commands, then those of routers: no more is known of their makers."""
    commanded = set(frontier.commanded)
    by_kind = sorted(enumerate(frontier.sends), key=lambda each: each[0] not in commanded)
    return [send for _, send in by_kind]


def _encoded(sends: Sequence[Send]) -> bytes:
    return encode([{"node": send.node, "arg": send.arg} for send in sends], _SENDS)


def _without(targets: Sequence[Target], others: Sequence[Target]) -> list[Target]:
    def is_alike(one: Target, other: Target) -> bool:
        if isinstance(one, Send) and isinstance(other, Send):
            return not value_edits(_SENDS, _encoded([one]), _encoded([other]))
        return one == other

    return [each for each in targets if not any(is_alike(each, other) for other in others)]
