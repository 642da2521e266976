"""`update_state`: writing to a thread as if a node had run.

An edit is a step without a node call. Its values stand for what the node returned, and the node's
reducers, routers and edges do the rest. It makes a new checkpoint, so the tasks that are due after
it have new ids, and start afresh. Only their answers are carried over to them.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from foldgraph._engine.events import NodeReturned, StepAbandoned, StepRestarted
from foldgraph._engine.input import empty_state, input_frontier
from foldgraph._engine.interrupts import calls_of_an_older_format, pending_interrupts
from foldgraph._engine.position import Position, Restored, WriteLog
from foldgraph._engine.run import Attempt, Run
from foldgraph._engine.schedule import Frontier, advance, extended, rewound
from foldgraph._engine.signals import settled, triggered
from foldgraph._engine.task import Finished, Label, SendTask, Task, WrittenTask
from foldgraph._engine.tasks.execute import perform
from foldgraph._engine.tasks.writes import input_writes, read_result
from foldgraph._engine.threads.migrate import node_name
from foldgraph._engine.threads.record import Recorder
from foldgraph._engine.threads.start import find, missing_checkpoint, restore
from foldgraph._state.copying import same
from foldgraph._state.fold import Update
from foldgraph._storage.checkpoint import CHANGES, Checkpoint
from foldgraph._storage.outcome import Outcome
from foldgraph._value import NOTHING
from foldgraph._wording import did_you_mean, listed
from foldgraph.constants import END
from foldgraph.errors import InvalidUpdateError
from foldgraph.types import Command, Send, StateUpdate

_AS_INPUT = "__input__"
_AS_COPY = "__copy__"


async def edit_thread(run: Run, supersteps: Sequence[Sequence[StateUpdate]]) -> Checkpoint:
    """Add a checkpoint for each group of updates, and give the last. All are stored, or none."""
    if not supersteps or not all(supersteps):
        raise ValueError("bulk_update_state needs at least one update in each superstep")
    recorder = run.recorder
    assert recorder is not None
    run.stand_at(await _position_to_edit(run, recorder))
    first_step = run.position.step
    for updates in _one_by_one(supersteps):
        run.stand_at(await _Edit(run, recorder).made(updates), first_step)
    rows = [
        (recorder.task_id(label), notes.encoded()) for label, notes in recorder.step.notes.items()
    ]
    await recorder.save(run.driver, rows, busy=False)
    assert recorder.checkpoint is not None
    return recorder.checkpoint


def _one_by_one(supersteps: Sequence[Sequence[StateUpdate]]) -> Iterator[list[StateUpdate]]:
    """The supersteps. A copy may bring a list of updates, which are one more after it."""
    for superstep in supersteps:
        updates = [StateUpdate(*each) for each in superstep]
        yield updates
        if updates[0].as_node == _AS_COPY and updates[0].values:
            yield [StateUpdate(*each) for each in updates[0].values]


async def _position_to_edit(run: Run, recorder: Recorder) -> Position:
    checkpoint_id = run.options.config["configurable"].get("checkpoint_id")
    loaded = await find(run, recorder, checkpoint_id)
    if loaded.entry is None:
        if checkpoint_id:
            raise missing_checkpoint(recorder.thread.id, checkpoint_id)
        return Position(empty_state(run), Frontier(run.plan), 0)
    checkpoint = loaded.entry.checkpoint
    is_head = checkpoint.id == loaded.head_id
    changes = WriteLog() if CHANGES in checkpoint.image else None
    position = restore(run, recorder, loaded.entry, is_head=is_head, changes=changes)
    recorder.keep_parents()
    if is_head:
        return position
    recorder.branch_off(checkpoint.id)
    return position._replace(
        restored=Restored(checkpoint)
    )  # what its step went on to do is not here


class _Edit:
    """One superstep of edits, at the run's position."""

    def __init__(self, run: Run, recorder: Recorder) -> None:
        self.run = run
        self.recorder = recorder
        self.position = run.position
        self.pending = run.position.frontier.tasks
        restored = run.position.restored
        self.finished: Mapping[Label, Finished] = restored.finished if restored else NOTHING
        self.notes: Mapping[Label, Outcome] = restored.notes if restored else NOTHING

    async def made(self, updates: Sequence[StateUpdate]) -> Position:
        """The position after `updates`, whose checkpoint the recorder then holds."""
        values, as_node, task_id = updates[0]
        clears = as_node == END and values is None
        if len(updates) > 1 and (clears or as_node in (_AS_INPUT, _AS_COPY)):
            raise InvalidUpdateError(f"An update as {as_node!r} must be alone in its superstep")
        if as_node == _AS_COPY:
            return self._copy(values)
        if as_node == _AS_INPUT:
            return self._input(values)
        if clears:
            return self._clear()
        acted = [await self._acted(each, len(updates)) for each in updates]
        return self._as_named(acted, as_node) if as_node or task_id else self._as_last(acted)

    def _copy(self, values: Any) -> Position:
        is_list = isinstance(values, list) and all(isinstance(v, list | tuple) for v in values)
        if not (values is None or is_list):
            raise InvalidUpdateError(
                "An update as '__copy__' takes None, or a list of (values, as_node) pairs to "
                f"apply to the copy, not {values!r:.80}"
            )
        return self._held("fork", self._next(self.position.frontier), (), self.pending)

    def _input(self, values: Any) -> Position:
        run = self.run
        following = self._next(input_frontier(run.plan, None, input_writes(run, values)))
        if self.recorder.checkpoint is None:
            following = following._replace(step=0)  # a thread's first input is step -1
        return self._held("input", following, (), ())

    def _clear(self) -> Position:
        """End the unfinished step. What has finished in it counts."""
        done = self._finished_among(self.pending, ())
        following = self._folded(done, advance(self.position.frontier, done))
        # Cleared tasks count as having run, or the next edit would schedule them again.
        actors = list({task.node.name: None for task in self.pending})
        return self._held("update", following, done, (), actors)

    def _as_last(self, acted: list[Finished]) -> Position:
        """Act as the node that ran last. The step that is due begins anew."""
        before = self.position.frontier
        frontier = _with_commanded(advance(rewound(before, ()), acted), before)
        return self._held("update", self._folded(acted, frontier), acted, self.pending)

    def _as_named(self, acted: list[Finished], as_node: str | None) -> Position:
        """Act as the nodes that the caller chose. If one was due, that completes its step."""
        named = {each.task.label for each in acted}
        others = [task for task in self.pending if task.label not in named]
        left = others
        if any(task.label in named and task.label not in self.finished for task in self.pending):
            acted = [*self._finished_among(others, acted), *acted]
            acted.sort(key=lambda r: r.task.label if isinstance(r.task.label, int) else -1)
            left = [task for task in others if task.label not in self.finished]
        before = rewound(self.position.frontier, {each.task.node.name for each in acted})
        following = self._folded(acted, advance(before, acted))
        due = following.frontier.deferred | {task.node.name for task in following.frontier.tasks}
        dropped = [task for task in others if task.node.name not in due]
        self.run.emit(StepAbandoned(self.position, dropped, due, str(as_node)))
        return self._held("update", following, acted, left)

    def _finished_among(self, tasks: Sequence[Task], edits: Sequence[Finished]) -> list[Finished]:
        """The results of those of `tasks` that have one, less the plain keys that `edits` write."""
        replaced = {key for each in edits for key, _ in each.update.writes}
        replaced &= self.run.plan.layout.replaced
        results = [self.finished[task.label] for task in tasks if task.label in self.finished]
        return [
            r._replace(
                update=r.update._replace(
                    writes=[w for w in r.update.writes if w[0] not in replaced]
                )
            )
            for r in results
        ]

    def _next(self, frontier: Frontier) -> Position:
        return Position(
            self.position.state, frontier, self.position.step + 1, self.position.changes
        )

    def _folded(self, results: Sequence[Finished], frontier: Frontier) -> Position:
        updates, changes = [each.update for each in results], self.position.changes
        if changes is not None:
            changes = WriteLog([*changes.pairs, *(w for each in updates for w in each.writes)])
        state = self.run.fold(updates)
        if state.layout.signals:
            acted = {each.task.node.name for each in results}
            waiting = {task.node.name for task in self.pending} - acted
            still_due = waiting.intersection(triggered(state, state.layout.fields))
            state, frontier = settled(state, frontier, still_due if results else ())
        return Position(state, frontier, self.position.step + 1, changes)

    def _held(
        self,
        source: str,
        following: Position,
        results: Sequence[Finished],
        left: Sequence[Task],
        actors: Sequence[str] = (),
    ) -> Position:
        """Hold the checkpoint at `following`. Of the tasks `left`, some may be due there again."""
        recorder = self.recorder
        again = _successors([task for task in left if task.label in self.notes], following.frontier)
        if again:
            self.run.emit(StepRestarted(list(again), self.finished, self.notes))
        carried = {new.label: self._answers_of(old) for old, new in again.items()}
        earlier = (
            recorder.checkpoint.extra if recorder.checkpoint and self.position.restored else {}
        )
        was_waiting = earlier.get("dropped") or any(map(self._open_ids, self.pending))
        recorder.hold(
            source,
            following,
            results,
            actors=actors,
            formerly=again
            and [*earlier.get("formerly", ()), *(recorder.task_id(t.label) for t in again)],
            dropped=bool(was_waiting) and not any(notes.shown for notes in carried.values()),
        )
        assert recorder.checkpoint is not None
        kept = {label: notes for label, notes in carried.items() if notes != Outcome()}
        following = following._replace(restored=Restored(recorder.checkpoint, notes=kept))
        recorder.reopen(following)
        return following

    def _open_ids(self, task: Task) -> Sequence[str]:
        notes = self.notes.get(task.label)
        if notes is None or task.label in self.finished:
            return ()
        return [each.id for each in pending_interrupts(notes)] or notes.shown

    def _answers_of(self, task: Task) -> Outcome:
        notes = self.notes[task.label]
        calls = calls_of_an_older_format(notes, Attempt(self.run, task).ns.text) | notes.calls
        answers = {id: answer for id, answer in notes.answers.items() if id in calls}
        shown = self._open_ids(task)
        # An interrupt that is open though it has an answer is one whose node then failed. The edit
        # may change what it asks, and the old answer must not approve that unseen.
        outdated = [id for id in dict.fromkeys([*notes.outdated, *shown]) if id in answers]
        return Outcome(answers=answers, calls=calls, shown=shown, outdated=outdated or ())

    async def _acted(self, update: StateUpdate, count: int) -> Finished:
        """The result of a task that has written `update`, and asked its node's routers."""
        run = self.run
        node = run.plan.node(name := self._node_of(update, count))
        if node is None:
            raise InvalidUpdateError(
                f"The graph has no node {name!r}{did_you_mean(name, run.plan.nodes)} "
                "Give as_node the node that this edit acts as."
            )
        stands_for = [
            task
            for task in self.pending
            if task.node is node and update.task_id in (None, run.task_id(task))
        ]
        meant = min(stands_for, key=lambda task: task.label in self.finished, default=Task(node))
        author = Attempt(
            run, WrittenTask(node, Update(name, ()), (), meant.stored_name, meant.label)
        )
        if node is run.plan.start and not (node.callee or isinstance(update.values, Command)):
            written = Update(name, input_writes(run, update.values, run.plan.everything)), ()
        else:
            written = read_result(author, update.values)  # type: ignore[assignment]
        author.emit(NodeReturned(None, update.values, written[0]))
        task = WrittenTask(node, *written, meant.stored_name, meant.label)
        result = await run.driver.alone(perform, Attempt(run, task))
        if not isinstance(result, Finished):
            raise result.error
        return result

    def _node_of(self, update: StateUpdate, count: int) -> str:
        if update.as_node:
            return update.as_node
        for task in self.pending if update.task_id else ():
            if self.run.task_id(task) == update.task_id:
                return task.node.name
        if count > 1:
            raise InvalidUpdateError("Each of several updates in one superstep needs its as_node")
        actors = self.recorder.checkpoint.actors if self.recorder.checkpoint else ()
        if len(actors) > 1:
            raise InvalidUpdateError(
                f"Ambiguous update, specify as_node: {listed(actors)} ran last, in one step."
            )
        plan = self.run.plan
        return node_name(plan, actors[0]) if actors else plan.start.name


def _with_commanded(frontier: Frontier, before: Frontier) -> Frontier:
    """The last node's edges and routers were asked again; what a `Command` chose stays too."""
    kept = [before.sends[each] if isinstance(each, int) else each for each in before.commanded]
    deferred = {name for name, node in before.plan.nodes.items() if node.defer}
    kept = [each for each in kept if isinstance(each, Send) or each not in deferred]
    if any(isinstance(each, str) for each in kept):
        held_back = frozenset(node.name for node in frontier.nodes if node.defer)
        nodes = [node for node in frontier.nodes if not node.defer]
        frontier = dataclasses.replace(
            frontier, nodes=nodes, deferred=frontier.deferred | held_back
        )
    return extended(frontier, kept)


def _successors(tasks: Sequence[Task], frontier: Frontier) -> dict[Task, Task]:
    """The task of `frontier` that takes the place of each of `tasks`, for those that have one.

    A router may now make its `Send`s in another order, so one is known by its argument first.
    """
    found: dict[Task, Task] = {}
    free = list(frontier.tasks)
    for matches in (_has_same_input, lambda old, new: old.label == new.label):
        for old in (task for task in tasks if task not in found):
            if new := next((t for t in free if t.node is old.node and matches(old, t)), None):
                found[old] = new
                free.remove(new)
    return found


def _has_same_input(old: Task, new: Task) -> bool:
    if isinstance(old, SendTask) and isinstance(new, SendTask):
        return same(old.argument, new.argument)
    return not (isinstance(old, SendTask) or isinstance(new, SendTask))
