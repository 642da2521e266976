"""Writing one run's progress into its namespace of a thread.

A finished step becomes a checkpoint. Until then, what its tasks have done is stored beside the last
checkpoint, one `Outcome` for each, so that a failure or a pause repeats no finished task.

Some checkpoints are *held*: made, but stored only with the next write. That is how input which a
reducer rejects leaves no trace, and how several edits are stored together or not at all.
"""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Collection, Container, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from foldgraph._codec import decode, encode
from foldgraph._engine.drivers import Driver
from foldgraph._engine.interrupts import refused_interrupt
from foldgraph._engine.matching import Call
from foldgraph._engine.plan import Plan
from foldgraph._engine.position import Position
from foldgraph._engine.task import Failed, Finished, Label, Paused, Result, Target
from foldgraph._engine.threads.encode import Encoder
from foldgraph._engine.threads.migrate import migration_step
from foldgraph._engine.threads.thread import ExitThread, Thread
from foldgraph._lazy import lazy
from foldgraph._state.fold import State, StepRejected, Update, Write
from foldgraph._storage.archive import Commit
from foldgraph._storage.checkpoint import RECORDED, SENDS, Checkpoint
from foldgraph._storage.ids import Namespace, as_uuid, task_id
from foldgraph._storage.image import Blob, Image, Spliced, SplicedImage, blobs_of
from foldgraph._storage.outcome import EARLY_END, EDIT, LOG, Outcome
from foldgraph._storage.scheduled import id_of
from foldgraph._value import NOTHING
from foldgraph._wording import raising_place
from foldgraph.errors import GraphBubbleUp

T = TypeVar("T")
_key_of = operator.itemgetter(0)
Row = tuple[str, bytes | None]
"""A task's id and its encoded outcome, or `None` to delete that."""

_WORTH_REPEATING = 4096
_LONG = 256


class OpenStep:
    """What is known of the step after the present checkpoint.

    Attributes:
        notes: For each task, all of its outcome but its result.
        saved: The tasks whose results the thread holds.
        calls: The outcomes that earlier runs stored of `@task` and tool calls, by id.
        later_calls: Those that this run has stored beside them, each with its caller's scope.
        unsaved_calls: Those of this run that wait for their checkpoint to be stored.
        carried: The outcomes that a migration has brought along, until they are stored.
        edit: What `Command(update=, goto=)` has added to the step.
        takes_unaddressed: Whether an answer that names no interrupt may go to one of this step.
    """

    calls: Mapping[str, bytes] = NOTHING
    carried: Mapping[str, bytes] = NOTHING
    edit: Outcome | None = None
    takes_unaddressed = False

    def __init__(self) -> None:
        self.notes: dict[Label, Outcome] = {}
        self.saved: set[Label] = set()
        self.unsaved_calls: list[Row] = []

    @lazy
    def later_calls(self) -> dict[str, tuple[str, bytes]]:
        return {}

    @lazy
    def calls_by_scope(self) -> dict[str, dict[str, Call]]:
        found: dict[str, dict[str, Call]] = {}
        for blob in self.calls.values():
            for id, stored in Outcome.decoded(blob).calls.items():
                found.setdefault(stored[0], {})[id] = Call(*stored)
        return found


class Recorder:
    """Follows a run from checkpoint to checkpoint, and stores each step as it ends.

    Attributes:
        owns_thread: Whether this is the outermost graph that uses the thread.
        serves: For a subgraph that remembers, which call it is serving.
        checkpoint: The checkpoint that the run is at, which may not be stored yet.
        newest_id: What the next checkpoint's id must sort after.
        suspect_through: The last step that a run which crashed may have begun.
    """

    checkpoint: Checkpoint | None = None
    newest_id = ""
    suspect_through: float = -1

    _base: Checkpoint | None = None  # the last that is encoded, and stored or about to be
    _orphans: Mapping[str, bytes] = NOTHING
    _branches_off: tuple[str, str] | None = None

    def __init__(
        self,
        plan: Plan,
        thread: Thread,
        ns: Namespace,
        metadata: dict[str, Any],
        *,
        is_strict: bool,
        around: Recorder | None = None,
        serves: str | None = None,
        scrub: Callable[[str], str] = str,
    ) -> None:
        self.thread = thread
        self.ns = ns
        self.owns_thread = around is None
        self.serves = serves
        self.step = OpenStep()
        self._plan = plan
        self._metadata = metadata
        self._scrub = scrub
        self._held: list[tuple[Checkpoint, Checkpoint | None]] = []
        self._costs: list[list[Any]] = []
        self._recordings: list[tuple[Checkpoint, str, bytes | None]] = []
        self._encoder: Encoder = Encoder(
            plan,
            is_always_exact=is_strict or plan.exact_history,
            lender=around._encoder if around else None,
        )
        if around:
            # A subgraph's first checkpoint is a patch on the last one that its parent stored.
            self._base = around._held[0][1] if around._held else around._base
            self.newest_id = around.newest_id

    # What the present step is, and how far it has got

    @property
    def checkpoint_id(self) -> str:
        return self.checkpoint.id if self.checkpoint else ""

    @property
    def seed(self) -> str:
        """What the ids of the present step's tasks derive from."""
        return str(self.checkpoint.extra.get("seed", self.checkpoint.id)) if self.checkpoint else ""

    def task_id(self, label: Label) -> str:
        return id_of(self.checkpoint, label) if self.checkpoint else task_id("", label)

    def notes_of(self, label: Label) -> Outcome:
        """The notes of a task. What is added to them is stored with its next outcome."""
        notes = self.step.notes
        return notes.get(label) or notes.setdefault(label, Outcome())

    def may_have_run(self, label: Label, step: int) -> bool:
        notes = self.step.notes.get(label)
        return step <= self.suspect_through or (notes is not None and notes.cut_off)

    def before_edit(self, key: str) -> list[Any]:
        """The values that `key` had, or was given, before the step's last edit of it."""
        edit, checkpoint = self.step.edit, self.checkpoint
        if not (edit and checkpoint and any(key == each for each, _ in edit.writes)):
            return []
        stored = [decode(checkpoint.image[key], key)] if key in checkpoint.image else []
        layout = self._plan.layout
        if key in layout.accumulating and key not in layout.preparers:
            return stored  # what it was given is only a part of what it then held
        return stored + [value for pairs in edit.given for each, value in pairs if each == key]

    def calls_in(self, scope: str) -> Mapping[str, Call]:
        """The `@task` calls that earlier runs made from the attempt with this namespace."""
        return self.step.calls_by_scope.get(scope, NOTHING)

    def result_of_call(self, call_id: str) -> list[Write] | None:
        """The writes that an earlier run stored as the result of a call."""
        if (blob := self.step.calls.get(call_id)) and (outcome := Outcome.decoded(blob)).by:
            return [(key, value) for key, value in outcome.writes]
        return None

    # Starting

    def resume(self, position: Position) -> None:
        """Stand at a position that was loaded."""
        restored = position.restored
        assert restored is not None
        self.checkpoint = self._base = restored.checkpoint
        self._orphans = restored.orphans
        self._encoder.resume(restored.stored, position.state)
        self.reopen(position)
        self.step.saved = set(restored.finished)

    def reopen(self, position: Position) -> None:
        """Take what `position` knows of its step for the step after the present checkpoint."""
        assert position.restored is not None
        self.step = step = OpenStep()
        step.notes = dict(position.restored.notes)
        step.calls, step.edit = position.restored.calls, position.restored.edit

    def keep_parents(self) -> None:
        """For an edit inside a subgraph: go on under the checkpoints that it was called from."""
        assert self.checkpoint is not None
        self._metadata["parents"] = self.checkpoint.full_metadata().get("parents", {})

    def branch_off(self, last_kept: str) -> None:
        """Have the next checkpoint begin a branch, which abandons all ids after `last_kept`."""
        self._branches_off = last_kept, self.checkpoint_id

    def hold(
        self,
        source: str,
        position: Position,
        finished: Sequence[Finished] = (),
        *,
        actors: Sequence[str] = (),
        **extra: Any,
    ) -> None:
        """Move to a checkpoint that no step made. It is stored with the next write."""
        checkpoint = self._next_checkpoint(source, position, extra)
        checkpoint.actors = actors or checkpoint.actors
        # Plain new input follows the load at once, so nothing can have edited the values.
        is_plain_input = source == "input" and not finished
        self._encode(
            checkpoint, position, finished, () if is_plain_input else self._plan.layout.fields
        )
        self._held.append((checkpoint, self._base))
        self._base = checkpoint
        self._move_to(checkpoint)

    def hold_migration(self, stored: Checkpoint, outcomes: Mapping[str, bytes]) -> None:
        """Have the migration of `stored`, at which the run stands, be a held step of its own."""
        assert self.checkpoint is not None
        step = self.step
        checkpoint = migration_step(self.checkpoint, *self.thread.clock.tick(self.newest_id))
        self._held.append((checkpoint, stored))
        self._base = checkpoint
        self._move_to(checkpoint)
        self.step, step.carried = step, outcomes

    def log(self, node: str, cost: list[Any], recording: bytes | None) -> None:
        """Keep what an attempt took and called, with the next write. Any thread may call this."""
        if recording and self.checkpoint:
            row = _log_row(Outcome(recording=recording))
            self._recordings.append((self.checkpoint, *row))
        # A request repeats most of the last, though it may have no bytes in common with the state.
        if recording and len(recording) >= _WORTH_REPEATING:
            last = decode(self._orphans[RECORDED]) if RECORDED in self._orphans else {}
            self._orphans = {**self._orphans, RECORDED: encode(last | {node: recording})}
        self._costs.append(cost)

    async def save_input(self, driver: Driver) -> None:
        """Store the held input now. An entrypoint needs that, as its one step is the whole run."""
        await self.save(driver, ())

    def add_edit(
        self, state: State, update: Update, targets: Sequence[Target], finished: Iterable[Label]
    ) -> None:
        """Add to the step the `update` of a `Command`, which has made `state`, and its targets."""
        earlier, stored = self.step.edit or Outcome(), state.stored()
        keys = dict.fromkeys([*(key for key, _ in earlier.writes), *state.written])
        self._encoder.take(state, keys)
        for notes in self.step.notes.values():
            notes.rewritten = [key for key in notes.rewritten if key not in state.written]
        # The folded values are what counts: loading never runs a reducer again.
        given = [[key, value] for key, value in update.writes if key in stored]
        self.step.edit = Outcome(
            writes=[[key, stored[key]] for key in keys if key in stored],
            commanded=[*earlier.commanded, *targets],
            given=[*earlier.given, given],
            finished_first=earlier.finished_first if self.step.edit else list(finished),
        )

    async def claim(self, driver: Driver, position: Position, changed: Collection[Label]) -> None:
        """Before a step continues, store its answers and edit. Whoever else was at it now loses."""
        finished = position.restored.finished if position.restored else NOTHING
        rows = [
            self._row(task.label, task.node.name, finished.get(task.label))
            for task in position.frontier.tasks
            if task.label in changed
        ]
        if self.step.edit:
            rows.append((EDIT, self.step.edit.encoded()))
        if self.owns_thread or self._held:
            await self.save(driver, rows)
        self.step.saved.update(finished)

    # Steps

    async def commit(
        self, driver: Driver, position: Position, finished: Sequence[Finished], *, rests: bool
    ) -> None:
        """Store the step that led to `position`. `rests` says that the run stops there."""
        checkpoint = self._next_checkpoint("loop", position, NOTHING)
        checkpoint.actors = _actors(finished)
        goes_on = bool(position.frontier.tasks)
        self._encode(checkpoint, position, finished, self._lasting_keys(goes_on) if rests else ())
        commit = Commit(goes_on or not self.owns_thread, [*self._held, (checkpoint, self._base)])
        if self.step.saved:
            commit.outcomes = self._without_results(finished)
        if self._costs:
            checkpoint.extra["costs"] = _taken(self._costs)
            commit.outcomes = [*commit.outcomes, *_taken(self._recordings)]
        await self.thread.write(driver, commit, may_lag=goes_on)
        self._held, self._base = [], checkpoint
        self._move_to(checkpoint)

    async def save_results(self, driver: Driver, results: Iterable[Result]) -> None:
        """Store what finished tasks did, so that a sibling's failure does not undo it."""
        if finished := [each for each in results if isinstance(each, Finished)]:
            await self.save(driver, [self._row(r.task.label, r.by.name, r) for r in finished])
            self.step.saved.update(each.task.label for each in finished)

    async def save_call(
        self, driver: Driver, call_id: str, update: Update | None, call: Call | None
    ) -> None:
        """Store a `@task` or tool call. Any thread may do this, with a driver for that thread."""
        notes = Outcome(calls={call_id: list(call)} if call else {})
        try:
            outcome = self._encoder.with_result(notes, update) if update else notes.encoded()
        except StepRejected as rejection:
            raise rejection.error from None
        if self.step.calls:
            self.step.later_calls[call_id] = call.scope if call else "", outcome
        await self._save_calls(driver, [(call_id, outcome)])

    async def take_back_calls(self, driver: Driver, scope: str, mistaken: Collection[str]) -> None:
        """Prepare for an attempt to start over, as the stored calls `mistaken` were other ones.

        What was stored in their names is undone. From now on they are known only by their values,
        and so are the attempt's new calls, which may have been made with wrong results.
        """
        step, undone = self.step, list[Row]()
        known = step.calls_by_scope[scope]
        for id, (within, outcome) in list(step.later_calls.items()):
            if any(each == id or each in within for each in mistaken):
                undone.append((id, step.calls.get(id)))
                del step.later_calls[id]
            elif within == scope:
                step.calls = {**step.calls, id: outcome}
                known.setdefault(id, Call(*Outcome.decoded(outcome).calls[id]).out_of_place())
        known |= {id: known[id].out_of_place() for id in mistaken}
        await self._save_calls(driver, undone)

    async def _save_calls(self, driver: Driver, rows: Sequence[Row]) -> None:
        if self._is_unstored:
            self.step.unsaved_calls += rows
        elif self.checkpoint and rows:
            outcomes = [(self.checkpoint, *row) for row in rows]
            await self.thread.write(driver, Commit(True, (), outcomes))

    async def save(self, driver: Driver, rows: Sequence[Row], *, busy: bool = True) -> None:
        """Store outcomes under the present checkpoint, and whatever checkpoints are held."""
        checkpoint = self.checkpoint
        assert checkpoint is not None
        if self.step.carried:
            rows, self.step.carried = list({**self.step.carried, **dict(rows)}.items()), NOTHING
        outcomes = [(checkpoint, *row) for row in rows]
        if self._costs:
            costs = _log_row(Outcome(costs=_taken(self._costs)))
            outcomes += [(checkpoint, *costs), *_taken(self._recordings)]
        await self.thread.write(driver, Commit(busy or not self.owns_thread, self._held, outcomes))
        self._held = []

    # Coming to rest

    async def rest(
        self, driver: Driver, results: Collection[Result], *, error: BaseException | None = None
    ) -> None:
        """Store all that is unstored, as the run ends, pauses or fails."""
        failed = error is not None
        if self.checkpoint is None or (failed and self._is_rejected_input(results)):
            return
        self._catch_up()
        rows = [*self.step.unsaved_calls, *self._unstored_edits()]
        for result in results:
            if not (isinstance(result, Finished) and result.task.label in self.step.saved):
                rows.append(self._row_at_rest(result, failed))
        if rows or self._held or self._costs or (self.owns_thread and self.thread.busy):
            if error and self.owns_thread and not any(type(each) is Failed for each in results):
                rows.append(self._early_end(error))
            await self.save(driver, rows, busy=False)
        self.step.unsaved_calls = []

    def _early_end(self, error: BaseException) -> Row:
        """Without this row, a thread at a limit or a cancel would look like one at a breakpoint."""
        is_failure = isinstance(error, Exception) and not isinstance(error, GraphBubbleUp)
        told = Outcome(error=self._scrub(repr(error))) if is_failure else Outcome(cut_off=True)
        return EARLY_END, told.encoded()

    def as_stored(self, state: State) -> State:
        """`state` without what paused nodes edited in place, as another process would load it."""
        return self._encoder.as_stored(state)

    async def let_go(self, driver: Driver) -> None:
        """If not even `rest` could be stored, try to say just that this run is over."""
        if self.owns_thread and self.thread.busy:
            await self.thread.release(driver)

    def close(self) -> None:
        """Let go of the run's values, and of the thread if it is the outermost."""
        self._encoder.forget()
        if self.owns_thread:
            self.thread.close()

    @property
    def _is_unstored(self) -> bool:
        """Whether the present checkpoint has not been handed to the thread yet."""
        return bool(self._held)

    def _catch_up(self) -> None:
        """Encode the present checkpoint, if that was put off."""

    def _is_rejected_input(self, results: Iterable[Result]) -> bool:
        """Input that never reached the state leaves no trace, and a paused thread stays paused."""
        assert self.checkpoint is not None
        reached_a_router = any(
            not (isinstance(each, Finished) or (isinstance(each, Failed) and each.is_rejected))
            for each in results
        )
        return self._is_unstored and self.checkpoint.source == "input" and not reached_a_router

    def _lasting_keys(self, has_tasks: bool) -> Container[str]:
        """The keys that count once the run rests: of a subgraph's finished call, its result."""
        is_continued = has_tasks or self.owns_thread or self.serves
        return self._plan.layout.fields if is_continued else self._plan.output.key_set

    def _unstored_edits(self) -> list[Row]:
        """A checkpoint never changes, so an edit that it missed is stored with the next step."""
        assert self.checkpoint is not None
        keys = self._lasting_keys(bool(self.checkpoint.next) or SENDS in self.checkpoint.image)
        if edits := self._encoder.unstored_edits(blobs_of(self.checkpoint.image), keys):
            self.step.edit = Outcome(writes=[list(each) for each in edits])
            return [(EDIT, self.step.edit.encoded())]
        return []

    def _row_at_rest(self, result: Result, failed: bool) -> Row:
        label, name = result.task.label, result.task.node.name
        notes = self.notes_of(label)
        if isinstance(result, Paused):
            notes.interrupts, notes.shown = list(result.interrupts), ()
        elif isinstance(result, Failed) and (refused := refused_interrupt(result.error)):
            notes.answers.pop(refused.id, None)
            still_open = {each.id: each for each in (*notes.interrupts, refused)}
            notes.interrupts = [each for id, each in still_open.items() if id not in notes.answers]
        elif isinstance(result, Failed):
            notes.error = self._scrub(repr(result.error))
            notes.raised_at = raising_place(result.error)
        if not isinstance(result, Finished):
            self._plan.experience.stopped.add(name)
        try:
            return self._row(label, name, result if isinstance(result, Finished) else None)
        except StepRejected as rejection:
            if not failed:
                raise
            notes.error, notes.interrupts = self._scrub(repr(rejection.error)), ()
            notes.raised_at = raising_place(rejection.error)
            return self._row(label, name, None)

    # Making checkpoints

    def _row(self, label: Label, name: str, result: Finished | None) -> Row:
        return self.task_id(label), self._encoder.outcome(name, self.notes_of(label), result)

    def _without_results(
        self, finished: Sequence[Finished]
    ) -> list[tuple[Checkpoint, str, bytes | None]]:
        """The next checkpoint holds the results; history still wants the interrupts and errors."""
        assert self.checkpoint is not None
        rows = []
        for label in (each.task.label for each in finished if each.task.label in self.step.saved):
            notes = self.notes_of(label)
            kept = notes.encoded() if notes.interrupts or notes.error or notes.cut_off else None
            rows.append((self.checkpoint, self.task_id(label), kept))
        return rows

    def _move_to(self, checkpoint: Checkpoint) -> None:
        self.checkpoint, self.newest_id, self.step = checkpoint, checkpoint.id, OpenStep()

    @lazy
    def _encoded_metadata(self) -> bytes:
        return encode(self._metadata, "metadata")

    def _next_checkpoint(
        self, source: str, position: Position, more: Mapping[str, Any]
    ) -> Checkpoint:
        """The checkpoint at `position`, without its image and writes."""
        previous, frontier = self.checkpoint, position.frontier
        checkpoint_id, created = self.thread.clock.tick(self.newest_id)
        inherited = previous.extra if previous else NOTHING
        extra: dict[str, Any] = {}
        waits = frontier.joins or frontier.deferred or frontier.fired or frontier.commanded
        version = self._plan.version > 1 and self._plan.version
        has_origin = inherited or version or self.serves or self._branches_off
        if waits or frontier.input or more or has_origin:
            branch = self._branches_off and [*self._branches_off, checkpoint_id]
            extra = {
                "joins": {key: sorted(seen) for key, seen in frontier.joins.items()},
                "deferred": sorted(frontier.deferred),
                "commanded": list(frontier.commanded),
                "fired": list(frontier.fired),
                "validated": list(frontier.input.validated) if frontier.input else None,
                "ids": more.get("seed") and inherited.get("ids"),
                "caller": self.serves or inherited.get("caller"),
                "branch": branch or inherited.get("branch"),
                "version": version,
                **more,
            }
            extra = {name: value for name, value in extra.items() if value}
            self._branches_off = None
        return Checkpoint(
            self.ns.text,
            checkpoint_id,
            previous.id if previous else None,
            created,
            source,
            position.step - 1,
            self._encoded_metadata,
            {},
            frontier.names,
            previous.actors if previous else (),
            (),
            b"",
            extra,
        )

    def _encode(
        self,
        checkpoint: Checkpoint,
        position: Position,
        finished: Sequence[Finished],
        exact: Container[str],
    ) -> None:
        untracked, step = self._plan.layout.untracked, self.step
        updates: list[Update] = []
        writers: list[list[Any]] = []
        for each in finished:
            keys = list(map(_key_of, each.update.writes))
            keys = [key for key in keys if key not in untracked] if untracked else keys
            updates.append(each.update)
            writers.append([each.task.label, each.by.name, keys])
        blobs, checkpoint.written = self._encoder.step(position, updates, exact)
        checkpoint.image = self._image(blobs, position, updates)
        if step.edit:
            writers.insert(0, [None, "__input__", [key for key, _ in step.edit.writes]])
        checkpoint.writers = writers
        if step.notes and checkpoint.source == "loop":
            self._note_cut_off(checkpoint, finished)

    def _note_cut_off(self, checkpoint: Checkpoint, finished: Sequence[Finished]) -> None:
        """Show in history which nodes of the step may have run more than once."""
        notes = self.step.notes
        names = [r.task.node.name for r in finished if (n := notes.get(r.task.label)) and n.cut_off]
        if names:
            checkpoint.metadata = encode(self._metadata | {"may_have_run_twice": names}, "metadata")

    def _image(
        self, blobs: dict[str, Blob], position: Position, updates: Sequence[Update]
    ) -> Image:
        frontier = position.frontier
        if frontier.input or frontier.sends or position.changes is not None or self._orphans:
            blobs |= self._encoder.reserved(position, updates) | dict(self._orphans)
        if Spliced in map(type, blobs.values()):
            return SplicedImage(blobs)
        return blobs  # type: ignore[return-value]  # they are all bytes


class ExitRecorder(Recorder):
    """The recorder of `durability="exit"`. It encodes and stores only where the run rests."""

    _unencoded: Position | None = None
    _copies: Mapping[str, Any] = NOTHING

    def hold(
        self,
        source: str,
        position: Position,
        finished: Sequence[Finished] = (),
        *,
        actors: Sequence[str] = (),
        **extra: Any,
    ) -> None:
        if source == "input":
            self._pass(self._next_checkpoint(source, position, extra), position, finished, False)
        else:
            super().hold(source, position, finished, actors=actors, **extra)

    async def commit(
        self, driver: Driver, position: Position, finished: Sequence[Finished], *, rests: bool
    ) -> None:
        checkpoint = self._next_checkpoint("loop", position, NOTHING)
        checkpoint.actors = _actors(finished)
        self._pass(checkpoint, position, finished, rests)

    async def save_results(self, driver: Driver, results: Iterable[Result]) -> None:
        """They are stored when the run rests."""

    async def save_input(self, driver: Driver) -> None:
        """It is stored when the run rests."""

    def log(self, node: str, cost: list[Any], recording: bytes | None) -> None:
        super().log(node, cost, None)  # there will be no step to replay

    def _pass(
        self, checkpoint: Checkpoint, position: Position, finished: Sequence[Finished], rests: bool
    ) -> None:
        """Move to `checkpoint`, which takes the place of the last one if that was not stored."""
        updates = [each.update for each in finished]
        if self._plan.layout.impure:
            self._set_aside(position, updates, rests)
        keys: dict[str, dict[str, None]] = {}
        if self._unencoded and self.checkpoint:
            checkpoint.parent_id = self.checkpoint.parent_id
            keys = {node: dict.fromkeys(written) for _, node, written in self.checkpoint.writers}
        for update in updates:
            keys.setdefault(update.name, {}).update(dict.fromkeys(dict(update.writes)))
        checkpoint.writers = [[None, node, list(written)] for node, written in keys.items()]
        self._note_cut_off(checkpoint, finished)
        self._unencoded, self.checkpoint = position, checkpoint  # Ctrl-C must not come between
        self._move_to(checkpoint)

    def _set_aside(self, position: Position, updates: Sequence[Update], rests: bool) -> None:
        """Keep the values that a reducer of the user's may spoil in a later step that then fails.

        Of a long list or dict it keeps just a copy of the container; the others it encodes.
        """
        impure, values = self._plan.layout.impure, position.state.stored()
        self._copies = {
            key: values[key].copy()
            for key in impure.intersection(self._plan.layout.folds)
            if type(values.get(key)) in (list, dict) and len(values[key]) > _LONG
        }
        others = impure - self._copies.keys()
        self._encoder.step(position, updates, others if rests else (), others)

    @property
    def _is_unstored(self) -> bool:
        return bool(self._held or self._unencoded)

    def _catch_up(self) -> None:
        if (position := self._unencoded) and self.checkpoint:
            state, encoded = position.state, self._plan.layout.impure - self._copies.keys()
            self._encoder.take(state.replacing(self._copies), state.stored().keys() - encoded)
            self.checkpoint.image = self._image(self._encoder.blobs(state), position, ())
            if self._costs:
                self.checkpoint.extra["costs"] = _taken(self._costs)
            self._held.append((self.checkpoint, self._base))
            self._base, self._unencoded = self.checkpoint, None


def _actors(finished: Sequence[Finished]) -> list[str]:
    if len(finished) == 1:
        return [finished[0].task.node.name]
    return list({each.task.node.name: None for each in finished})


def _log_row(outcome: Outcome) -> Row:
    return LOG + as_uuid(os.urandom(16).hex())[len(LOG) :], outcome.encoded()


def _taken(items: list[T]) -> list[T]:
    """Empty a list that other threads may be adding to."""
    taken = items[:]
    del items[: len(taken)]
    return taken


def recorder_class(thread: Thread) -> type[Recorder]:
    """The kind of recorder that goes with the thread's durability."""
    return ExitRecorder if isinstance(thread, ExitThread) else Recorder
