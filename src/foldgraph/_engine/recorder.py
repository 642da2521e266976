"""Writing one run's progress into its namespace of a thread."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from foldgraph._codec import decode, encode
from foldgraph._engine.configs import stored_metadata
from foldgraph._engine.drivers import Driver
from foldgraph._engine.encoder import Encoder
from foldgraph._engine.run import Run
from foldgraph._engine.schedule import Frontier
from foldgraph._engine.task import Task
from foldgraph._engine.thread import Thread
from foldgraph._lazy import lazy
from foldgraph._state.fold import State
from foldgraph._storage.archive import Commit
from foldgraph._storage.checkpoint import RESERVED, Checkpoint
from foldgraph._storage.outcome import EDIT, Outcome
from foldgraph.errors import UnstorableValueError
from foldgraph.types import Send


class Recorder:
    """Follows a run from checkpoint to checkpoint.

    Attributes:
        owns_thread: Whether this is the outermost graph that uses the thread.
        checkpoint: The checkpoint that the run is at, which may not be stored yet.
        base: The last checkpoint that is encoded, and stored or about to be.
        loaded_state: The state that is exactly what `checkpoint` holds, until a node has seen it.
        newest_id: What the next checkpoint's id must sort after.
        orphans: Stored keys that the graph no longer has. They are carried along untouched.
        edit: What `Command(update=, goto=)` has added to the present step.
        parts: The outcomes that earlier runs stored of the present step's `@task` calls, by id.
    """

    def __init__(self, run: Run, thread: Thread, *, owns_thread: bool) -> None:
        self.run = run
        self.thread = thread
        self.owns_thread = owns_thread
        self.encoder = Encoder(run)
        self.checkpoint: Checkpoint | None = None
        self.base: Checkpoint | None = None
        self.loaded_state: State | None = None
        self.newest_id = ""
        self.orphans: dict[str, bytes] = {}
        self.edit: Outcome | None = None
        self.parts: dict[str, bytes] = {}
        self._held: list[tuple[Checkpoint, Checkpoint | None]] = []
        self._unsaved_parts: list[tuple[str, bytes]] = []
        self._unencoded: tuple[State, Frontier] | None = None

    @property
    def checkpoint_id(self) -> str:
        return self.checkpoint.id if self.checkpoint else ""

    @property
    def seed(self) -> str:
        return str(self.checkpoint.extra.get("seed", self.checkpoint.id)) if self.checkpoint else ""

    @property
    def call(self) -> str | None:
        """Which call a subgraph that remembers is serving."""
        run = self.run
        return f"{run.caller.id}|{run.call_number}" if run.caller and run.remembers else None

    def imported_id(self, task_id: str) -> str:
        """A task that LangGraph scheduled keeps its id, and so its subgraphs' namespaces."""
        known = self.checkpoint.extra.get("ids") if self.checkpoint else None
        return str(known.get(task_id, task_id)) if known else task_id

    @lazy
    def _metadata(self) -> bytes:
        return encode({"parents": self.run.parents, **stored_metadata(self.run.config)}, "metadata")

    async def commit(
        self,
        source: str,
        state: State,
        frontier: Frontier,
        tasks: Sequence[Task],
        *,
        hold: bool = False,
        seed: str | None = None,
        actors: Sequence[str] = (),
    ) -> None:
        """Move to a new checkpoint, which `tasks` led to. With `hold` it joins the next write."""
        checkpoint = self._next_checkpoint(source, frontier, tasks, seed)
        checkpoint.actors = actors or checkpoint.actors
        if self.thread.durability == "exit" and source in ("input", "loop"):
            checkpoint.writers = [[None, task.name, list(dict(task.writes))] for task in tasks]
            if self._unencoded and self.checkpoint:
                checkpoint.parent_id = self.checkpoint.parent_id
                checkpoint.writers = _merged([*self.checkpoint.writers, *checkpoint.writers])
            self._unencoded = (state, frontier)
            # A reducer that mutates may spoil this state in a step that then fails.
            risky = state.layout.impure.intersection(stored := state.stored())
            checkpoint.image = self.encoder.state({key: stored[key] for key in risky}, tasks)
        else:
            self._encode(checkpoint, state, frontier, tasks)
            if hold:
                self._held.append((checkpoint, self.base))
            else:
                goes_on = bool(frontier.nodes or frontier.sends)
                commit = Commit(goes_on or not self.owns_thread, [(checkpoint, self.base)])
                for task in tasks:
                    if task.stored:
                        commit.outcomes = self._without_results(tasks)
                        break
                await self._write(commit, may_lag=goes_on and self.thread.durability == "async")
            self.base = checkpoint
        for task in tasks:
            task.stored = True
        self.checkpoint, self.newest_id = checkpoint, checkpoint.id
        self.edit = self.loaded_state = None
        if self.parts or self._unsaved_parts:
            self.parts, self._unsaved_parts = {}, []

    def add_edit(self, targets: Sequence[str | Send]) -> None:
        """Add the keys that the run's state has just taken, and `targets`, to the step's edit."""
        earlier, state = self.edit or Outcome(), self.run.state
        stored = state.stored()
        keys = dict.fromkeys([*(key for key, _ in earlier.writes), *state.written])
        # The folded values are kept, not the writes: reducers are never replayed.
        self.edit = Outcome(
            writes=[[key, stored[key]] for key in keys if key in stored],
            commanded=[*earlier.commanded, *targets],
        )

    async def claim(self, tasks: Sequence[Task]) -> None:
        """Before a step continues, store its answers and edit. Whoever else was at it now loses."""
        outcomes = [(task.id, self._outcome(task)) for task in tasks]
        if self.edit:
            outcomes.append((EDIT, self.edit.encoded()))
        if self.owns_thread or self._held:
            await self.save(outcomes)

    async def save_results(self, tasks: Sequence[Task]) -> None:
        """Store what finished tasks did, so that a sibling's failure does not undo it."""
        if self.thread.durability != "exit":
            finished = [task for task in tasks if task.done]
            if outcomes := [(task.id, self._outcome(task)) for task in finished]:
                await self.save(outcomes)
            for task in finished:
                task.stored = True

    def recall(self, part: Task) -> bool:
        """Give a `@task` call the result that it had before, if it had one."""
        if part.id in self.parts:
            part.writes = [
                (key, value) for key, value in Outcome.decoded(self.parts[part.id]).writes
            ]
        return part.id in self.parts

    async def save_part(self, part: Task, driver: Driver) -> None:
        """Store the result of a `@task` call. Any thread may call this, with a driver for it."""
        outcome = self._outcome(part)
        if self._unencoded or self._held:
            self._unsaved_parts.append((part.id, outcome))
        elif self.checkpoint:
            await self.thread.write(driver, Commit(True, (), [(self.checkpoint, part.id, outcome)]))

    async def save(self, outcomes: Sequence[tuple[str, bytes]], *, busy: bool = True) -> None:
        """Store encoded outcomes under the present checkpoint."""
        checkpoint = self.checkpoint
        assert checkpoint is not None
        if self._unencoded:
            state, frontier = self._unencoded
            checkpoint.image = self._image(state, frontier, ()) | dict(checkpoint.image)
            self._held.append((checkpoint, self.base))
            self.base, self._unencoded = checkpoint, None
        rows = [(checkpoint, task_id, outcome) for task_id, outcome in outcomes]
        await self._write(Commit(busy or not self.owns_thread, (), rows))

    async def rest(self, tasks: Sequence[Task], error: BaseException | None = None) -> None:
        """Store all that is unstored, as the run ends, pauses or fails."""
        if self.checkpoint is None or (error is not None and self._is_rejected_input(tasks)):
            return
        outcomes, self._unsaved_parts = self._unsaved_parts, []
        for task in tasks:
            if task.failed or task.rejected:
                task.stored_error = repr(error if task.error is None else task.error)
            elif task.stored or (not task.done and task.error is None):
                continue
            try:
                outcomes.append((task.id, self._outcome(task)))
            except UnstorableValueError as unstorable:
                if error is None:
                    raise
                task.stored_error, task.asked = repr(unstorable), ()
                outcomes.append((task.id, self._outcome(task)))
        if outcomes or self._held or self._unencoded or (self.owns_thread and self.thread.busy):
            await self.save(outcomes, busy=False)
        for task in tasks:
            task.stored = True
        if self.run.caller and tasks:
            self.run.caller.top.paused_at[self.run.ns] = self.checkpoint.id

    async def let_go(self) -> None:
        """If not even `rest` could be stored, try to say just that this run is over."""
        if self.owns_thread and self.thread.busy:
            await self.thread.release(self.run.driver)

    def undo_unstored_edits(self) -> None:
        """Drop what paused nodes edited in place: a run returns what another process loads."""
        assert self.checkpoint is not None
        values, image = self.run.state.values, self.checkpoint.image
        edited = {key for key, _ in self.edit.writes} if self.edit else set()
        for key in (values.keys() & image.keys() & self.run.plan.layout.folds.keys()) - edited:
            try:
                intact = encode(values[key], key) == image[key]
            except UnstorableValueError:
                intact = False
            if not intact:
                values[key] = decode(image[key], key)

    def _is_rejected_input(self, tasks: Sequence[Task]) -> bool:
        """Input that never reached the state leaves no trace, and a paused thread stays paused."""
        assert self.checkpoint is not None
        unstored = bool(self._held or self._unencoded)
        reached_router = any(task.error is not None and not task.rejected for task in tasks)
        return unstored and self.checkpoint.source == "input" and not reached_router

    def _next_checkpoint(
        self, source: str, frontier: Frontier, tasks: Sequence[Task], seed: str | None
    ) -> Checkpoint:
        run, previous = self.run, self.checkpoint
        checkpoint_id, created = self.thread.clock.tick(self.newest_id)
        actors = previous.actors if previous else ()
        if source == "loop":
            actors = list({task.node.name: None for task in tasks})
        extra: dict[str, Any] = {}
        waits = frontier.joins or frontier.deferred or frontier.fired
        if waits or frontier.commanded or frontier.validated or seed or run.remembers:
            extra = {
                "joins": {key: sorted(seen) for key, seen in frontier.joins.items()},
                "deferred": sorted(frontier.deferred),
                "commanded": list(frontier.commanded),
                "fired": list(frontier.fired),
                "validated": list(frontier.validated),
                "seed": seed,
                "ids": seed and previous and previous.extra.get("ids"),
                "caller": self.call or (previous and previous.extra.get("caller")),
            }
            extra = {name: value for name, value in extra.items() if value}
        return Checkpoint(
            run.ns,
            checkpoint_id,
            previous.id if previous else None,
            created,
            source,
            run.step,
            self._metadata,
            {},
            [node.name for node in frontier.nodes],
            actors,
            (),
            b"",
            extra,
        )

    def _encode(
        self, checkpoint: Checkpoint, state: State, frontier: Frontier, tasks: Sequence[Task]
    ) -> None:
        checkpoint.image = self._image(state, frontier, tasks)
        checkpoint.writers, checkpoint.written = self.encoder.written(tasks)
        if self.edit:
            edited = [key for key, _ in self.edit.writes]
            checkpoint.writers = [[None, "__input__", edited], *checkpoint.writers]

    def _image(self, state: State, frontier: Frontier, tasks: Sequence[Task]) -> dict[str, bytes]:
        if state is self.loaded_state and frontier.input and self.checkpoint:
            # New input follows the load at once, so nothing can have edited the values.
            image = {
                key: blob for key, blob in self.checkpoint.image.items() if key not in RESERVED
            }
        elif self._held and state is not self.run.state and self._only_took_input(frontier, tasks):
            image = self.encoder.after_input(
                self.run.state, dict(self._held[-1][0].image), state, tasks
            )
        else:
            image = self.encoder.state(state.stored(), tasks)
        if frontier.input or frontier.sends or self.run.changes is not None or self.orphans:
            image |= self.encoder.frontier(frontier, tasks) | self.orphans
        return image

    def _only_took_input(self, frontier: Frontier, tasks: Sequence[Task]) -> bool:
        """Whether the step ran no node, router or validator, and no reducer that could edit."""
        plan = self.run.plan
        if (
            plan.renamed
            or self.edit
            or not (len(tasks) == 1 and tasks[0].prepared and frontier.nodes)
        ):
            return False
        keys = [key for key, _ in tasks[0].writes]
        return not (
            plan.start.routers or plan.layout.owners or plan.layout.impure.intersection(keys)
        )

    def _outcome(self, task: Task) -> bytes:
        return self.encoder.outcome(task, finished=task.done and not task.rejected)

    def _without_results(self, tasks: Sequence[Task]) -> list[tuple[Checkpoint, str, bytes | None]]:
        """The next checkpoint holds the results; history still wants the questions and errors."""
        assert self.checkpoint is not None
        return [
            (
                self.checkpoint,
                task.id,
                self.encoder.outcome(task, finished=False)
                if task.asked or task.stored_error
                else None,
            )
            for task in tasks
            if task.stored
        ]

    async def _write(self, commit: Commit, *, may_lag: bool = False) -> None:
        if self._held:
            commit.checkpoints = [*self._held, *commit.checkpoints]
        await self.thread.write(self.run.driver, commit, may_lag=may_lag)
        if self._held:
            self._held = []

    def stored_base(self) -> Checkpoint | None:
        """The last checkpoint that a subgraph's first one can be a patch on."""
        return self._held[0][1] if self._held else self.base


def _merged(writers: Sequence[Sequence[Any]]) -> list[list[Any]]:
    keys: dict[str, dict[str, None]] = {}
    for _, node, written in writers:
        keys.setdefault(node, {}).update(dict.fromkeys(written))
    return [[None, node, list(written)] for node, written in keys.items()]
