"""What the tasks of a replayed step find around them: a run, their answers and their recordings.

The run has a thread of its own in memory, so whatever a live node stores is thrown away.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from foldgraph._codec import decode
from foldgraph._engine import configs
from foldgraph._engine.drivers import finish, new_driver
from foldgraph._engine.matching import LOOSE, Call
from foldgraph._engine.plan import Compiled, Node
from foldgraph._engine.position import Position
from foldgraph._engine.run import Attempt, Listener, Listeners, Options, Run
from foldgraph._engine.task import Finished, Result, Task, WrittenTask
from foldgraph._engine.tasks.execute import perform, route_again
from foldgraph._engine.threads.record import Recorder
from foldgraph._engine.threads.thread import Thread
from foldgraph._extras import langchain_in_use
from foldgraph._lazy import lazy
from foldgraph._observe.recording import Recording
from foldgraph._sql.threads import background_loop, run_on
from foldgraph._storage.archive import Commit
from foldgraph._storage.checkpoint import Checkpoint
from foldgraph._storage.ids import Namespace
from foldgraph._storage.memory_tables import MemoryTables
from foldgraph._storage.outcome import EDIT, LOG, Outcome
from foldgraph._storage.patch_archive import PatchArchive
from foldgraph._storage.scheduled import id_of
from foldgraph.analysis._stored import StoredThread
from foldgraph.deploy._comparing import Differs
from foldgraph.deploy._playback import Playback, Player
from foldgraph.deploy._subgraphs import nodes_in
from foldgraph.pregel._launch import as_context
from foldgraph.runtime import RunControl


class Settings(NamedTuple):
    """What a replay was asked to do."""

    root: Compiled
    live: frozenset[Node]
    live_tools: frozenset[str]
    send: bool
    ignore: frozenset[str]
    config: Mapping[str, Any] | None
    context: Any


class Performed(NamedTuple):
    """How a task ended, and the first of its calls that was not as recorded."""

    result: Result
    mismatch: Differs | None


@dataclasses.dataclass
class Stage:
    """The surroundings of one step.

    Attributes:
        before: The checkpoint that it starts from.
        last: The checkpoint that it led to, or else `before`. It has the run's metadata.
        inside: The checkpoints that subgraphs stored during the step.
        first_step: The number of the step at which its run took its input.
        rerun: Is given the ids of those of `inside` whose graphs a live task has run.
    """

    settings: Settings
    graph: Compiled
    thread: StoredThread
    before: Checkpoint | None
    last: Checkpoint
    inside: Sequence[Checkpoint]
    first_step: int
    rerun: set[str]

    def __post_init__(self) -> None:
        self.plan = self.graph._plan
        self._player = Player()

    def is_live(self, task: Task) -> bool:
        return task.node in self.settings.live

    # What is stored of the step

    @lazy
    def outcomes(self) -> Mapping[str, bytes]:
        return self.thread.outcomes(self.before) if self.before else {}

    def outcome_of(self, task: Task) -> Outcome:
        blob = self.before and self.outcomes.get(id_of(self.before, task.label))
        return Outcome.decoded(blob) if blob else Outcome()

    def _ns_of(self, task: Task) -> Namespace:
        assert self.before is not None
        return Namespace(self.before.ns).of_task(task.stored_name, id_of(self.before, task.label))

    def _inside(self, task: Task) -> list[Checkpoint]:
        """The checkpoints of the graphs that a task called."""
        if not (self.inside and self.before):
            return []
        ns = self._ns_of(task)
        starts = f"{ns.text}|", f"{ns.without_task_ids().text}|"
        return [each for each in self.inside if f"{each.ns}|".startswith(starts)]

    def called_a_graph(self, task: Task) -> bool:
        return bool(_graphs_of(task) or self._inside(task))

    def _recordings_at(self, checkpoint: Checkpoint) -> Iterator[Recording]:
        for id, blob in self.thread.outcomes(checkpoint).items():
            if id.startswith(LOG) and (recording := Outcome.decoded(blob).recording):
                yield Recording.decoded(recording)

    @lazy
    def _recordings(self) -> Mapping[Any, list[Recording]]:
        """By task. Its earlier attempts may be from before a migration, or a fork that kept it."""
        found: dict[Any, list[Recording]] = {}
        for checkpoint in self.thread.line(self.before) if self.before else ():
            for recording in self._recordings_at(checkpoint):
                found.setdefault(recording.label, []).append(recording)
            if "seed" not in checkpoint.extra:
                break
        return found

    # Running it

    def perform(
        self, position: Position, tasks: Sequence[Task], *, is_alone: bool, may_send: bool
    ) -> dict[Task, Performed]:
        """Perform tasks at `position`, one after another.

        Args:
            is_alone: Whether the one task is all that its step has.
            may_send: Whether calls may go out, if the replay allows that.
        """

        async def work(on_loop: bool) -> dict[Task, Performed]:
            run, done = self._run(position, tasks, on_loop), {}
            try:
                for task in tasks:
                    tape = self._cue(run, task, may_send=may_send)
                    result = await run.driver.alone(perform, Attempt(run, task, is_alone))
                    self._note_rerun(task, tape.subgraphs)
                    is_whole = isinstance(result, Finished) and not isinstance(task, WrittenTask)
                    mismatch = tape.mismatch or (tape.unmade() if is_whole else None)
                    done[task] = Performed(
                        result, mismatch.by(task.node.name) if mismatch else None
                    )
                if run.previews and not run.previews.were_right():  # as the engine's loop does
                    for task, (result, differs) in done.items():
                        if isinstance(result, Finished) and result.state is None:
                            self._cue(run, task, may_send=False)
                            done[task] = Performed(
                                await route_again(run, result, run.driver), differs
                            )
            finally:
                run.driver.close()
            return done

        if any(map(self._needs_loop, tasks)):
            return run_on(background_loop(), work(True))
        return finish(work(False))  # type: ignore[no-any-return]

    def _note_rerun(self, task: Task, subgraphs: set[Namespace]) -> None:
        """The graphs that a task calls have their stored namespaces. Those further in have not."""
        starts = tuple(f"{each.text}|" for each in subgraphs)
        shapes = {each.without_task_ids() for each in subgraphs}
        for each in self._inside(task) if subgraphs else ():
            if f"{each.ns}|".startswith(starts) and Namespace(each.ns).without_task_ids() in shapes:
                self.rerun.add(each.id)

    def _needs_loop(self, task: Task) -> bool:
        """Whether a task must run as part of an async run, or did when it was recorded."""
        callees = [router.callee for router in task.node.routers]
        if not isinstance(task, WrittenTask):
            graphs = _graphs_of(task)
            nodes = [task.node, *(node for each in graphs for _, node in nodes_in(each._plan))]
            if task.timeout or any(node.timeout for node in nodes):
                return True
            callees = [c for n in nodes for c in (n.callee, *(r.callee for r in n.routers)) if c]
        if any(callee.call is None for callee in callees):
            return True
        return bool(callees) and any(each.is_async for each in self._recordings.get(task.label, ()))

    def _run(self, position: Position, tasks: Sequence[Task], on_loop: bool) -> Run:
        """A run that stands at `position`, ready for `tasks`."""
        root, graph, context = self.settings.root, self.graph, self.settings.context
        store = root.store if graph.store is None else graph.store
        context = as_context(root._plan, context)
        options = Options(self._config, RunControl(), context=context, store=store)
        listeners: list[Listener] = [self._player]
        if langchain_in_use():
            from foldgraph._interop import UNHEARD
            from foldgraph._interop.calls import watch_models, watch_tools

            watch_models()
            watch_tools()
            listeners.append(UNHEARD)
        thread = Thread(PatchArchive(MemoryTables()), self.thread.id)
        recorder = Recorder(self.plan, thread, Namespace(self.last.ns), {}, is_strict=False)
        run = Run(
            self.plan, None, options, new_driver(on_loop), Listeners(listeners), None, recorder
        )
        run.stand_at(position, self.first_step)
        if position.restored:
            recorder.resume(position)
            recorder.newest_id = self.last.id
            if live := [task for task in tasks if not isinstance(task, WrittenTask)]:
                self._prepare(recorder, position.restored.checkpoint, live)
        return run

    @lazy
    def _config(self) -> dict[str, Any]:
        """A checkpoint's metadata has the plain values of its run's config."""
        stored = decode(self.last.metadata, "metadata")
        stored.pop("parents", None)
        ours = {"thread_id": self.thread.id, configs.ON_WARNING_KEY: lambda *warning: None}
        recorded = {"configurable": stored, "metadata": stored}
        settings = self.settings
        given = (settings.root.config, self.graph.config, recorded, settings.config)
        return configs.merge(*given, {"configurable": ours})

    def _prepare(self, recorder: Recorder, before: Checkpoint, live: Sequence[Task]) -> None:
        """Give the run's own thread what live tasks may look for in it."""
        remembered = {
            each.ns: each
            for each in self.thread.of_remembering_subgraphs
            if each.id < before.id and each.ns != before.ns
        }
        seeds = [
            dataclasses.replace(c) for c in (before, *map(self.thread.full, remembered.values()))
        ]
        thread = recorder.thread
        thread.revision = thread.archive.commit(
            thread.id, None, Commit(True, [(c, None) for c in seeds])
        )
        # Without a recording, a `@task` whose arguments are the same gets its stored result.
        if not any(self._recordings.get(task.label) for task in live):
            recorder.step.calls = dict(self._stored_calls())

    def _stored_calls(self) -> Iterator[tuple[str, bytes]]:
        for id, blob in self.outcomes.items():
            if id != EDIT and not id.startswith(LOG):
                outcome = Outcome.decoded(blob)
                calls = {
                    key: list(Call(*call).out_of_place()) for key, call in outcome.calls.items()
                }
                yield id, dataclasses.replace(outcome, calls=calls).encoded()

    def _cue(self, run: Run, task: Task, *, may_send: bool) -> Playback:
        """Make ready for one task: give it its answers, and its tape."""
        is_live = not isinstance(task, WrittenTask)
        own: Sequence[Recording] = ()
        if (is_live or task.node.routers) and self.before and run.recorder:
            run.recorder.step.notes[task.label] = self._answers(task)
            own = self._recordings.get(task.label, ())
        inside = self._inside(task) if is_live else ()
        inner = [each for checkpoint in inside for each in self._recordings_at(checkpoint)]
        self._player.tape = Playback(
            run,
            own,
            inner,
            sends=may_send and self.settings.send,
            live_tools=self.settings.live_tools if is_live and may_send else (),
        )
        return self._player.tape

    def _answers(self, task: Task) -> Outcome:
        """The answers that a task got. They are stored with the outermost task around it.

        Here the task is the outermost itself, so the routes to its interrupts are shorter. The
        graphs that it calls have new ids, so theirs are set loose, as they are after an edit.
        """
        own, scope = self.outcome_of(task), self._ns_of(task)
        notes = Outcome(answers=own.answers, inherited=own.inherited, interrupts=own.interrupts)
        depth = len(Namespace(self.last.ns).calls())
        for outcome in (own, *self._outermost):
            for id, stored in outcome.calls.items():
                call, route = Call(*stored), Call(*stored).route.split("|")
                route[2 : 2 + 2 * depth] = []
                call = call._replace(route="|".join(route))
                if call.scope.startswith((f"{scope.text}|", f"{scope.without_task_ids().text}|")):
                    call = call._replace(scope=LOOSE)
                notes.calls[id] = list(call)
            notes.answers |= outcome.answers
        return notes

    @lazy
    def _outermost(self) -> list[Outcome]:
        """In a subgraph, the outcomes of the outermost graph's step."""
        id = decode(self.last.metadata, "metadata").get("parents", {}).get("")
        if not (self.last.ns and (root := self.thread.outlines.get(("", id)))):
            return []
        outcomes = self.thread.outcomes(root).items()
        return [Outcome.decoded(blob) for id, blob in outcomes if not id.startswith(LOG)]


def _graphs_of(task: Task) -> Sequence[Compiled]:
    return task.node.callee.graphs() if task.node.callee else ()
