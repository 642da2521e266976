"""How a run starts on a thread.

| the thread's namespace | the input | the config names | the run starts with |
|---|---|---|---|
| is empty | `None`, or an answer | | an error |
| is empty | anything else | | `NEW_INPUT` |
| has checkpoints | a dict | | `NEW_INPUT`, which abandons an unfinished step |
| has checkpoints | `None` | no checkpoint, or an edit at the head | `CONTINUE` |
| has checkpoints | a `Command` | no checkpoint, or the head | `ANSWER` |
| has checkpoints | `None` or a `Command` | any other checkpoint | `FORK` |

A node that runs again calls its subgraphs again, with the same input. Such a call counts as `None`:
the subgraph goes on from its own checkpoint. `_continues_stored_call` tells which calls those are.
"""

from __future__ import annotations

import enum
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from foldgraph._engine import configs
from foldgraph._engine.input import (
    Abandons,
    Start,
    empty_state,
    input_frontier,
    start_anew,
    with_input_written,
    with_message_ids,
)
from foldgraph._engine.interrupts import (
    SHARED_DIGITS,
    UnaddressedResume,
    pending_interrupts,
)
from foldgraph._engine.matching import set_loose
from foldgraph._engine.position import Position, Restored, WriteLog, describe_gone, gone_nodes
from foldgraph._engine.run import Attempt, Run, SubgraphCall
from foldgraph._engine.schedule import Frontier, extended
from foldgraph._engine.signals import triggered
from foldgraph._engine.task import Finished, Label, Target, WrittenTask
from foldgraph._engine.tasks.stale import keeping_the_edit
from foldgraph._engine.tasks.writes import goto_targets, input_writes, node_writes
from foldgraph._engine.threads.load import load
from foldgraph._engine.threads.migrate import subject_of
from foldgraph._engine.threads.record import Recorder
from foldgraph._findings import Mistake
from foldgraph._state.copying import same
from foldgraph._state.fold import State, Update
from foldgraph._storage.archive import Entry, Loaded, conflict
from foldgraph._wording import listed
from foldgraph.errors import EmptyInputError, MigrationError, ThreadConflictError
from foldgraph.types import Command

_INTERRUPT_ID = re.compile("[0-9a-f]{32}")


class How(enum.Enum):
    """The ways to start, as in the table above."""

    NEW_INPUT = enum.auto()
    CONTINUE = enum.auto()
    ANSWER = enum.auto()
    FORK = enum.auto()


async def start_on_thread(run: Run) -> Start:
    """Where a run begins that has a recorder, or a `Command` as its input."""
    recorder = run.recorder
    if recorder is None:
        return _command_anew(run, run.given)
    if recorder.owns_thread:
        await _read_intent(run, recorder)
    target = recorder.thread.intent.targets.pop(run.ns.text, None)
    loaded = await _find(run, recorder, target)
    if loaded is None or loaded.entry is None:
        start = await _start_empty(run, recorder)
    else:
        start = await _start_stored(run, recorder, loaded, loaded.entry, target)
    if run.caller and run.caller.may_have_run:
        recorder.suspect_through = start.position.step + recorder.thread.steps_at_risk
    return start


async def _start_empty(run: Run, recorder: Recorder) -> Start:
    if isinstance(run.given, Command):
        return _command_anew(run, run.given)
    start = start_anew(run)
    await _enter(run, recorder, start)
    return start


async def _start_stored(
    run: Run, recorder: Recorder, loaded: Loaded, entry: Entry, target: str | None
) -> Start:
    is_head = entry.checkpoint.id == loaded.head_id
    position = restore(run, recorder, entry, is_head=is_head, changes=run.options.changes)
    last_step = position.step + configs.recursion_limit(run.options.config) + 1
    how = _how(run, recorder, position, is_head=is_head, is_named=target is not None)
    if how is How.NEW_INPUT:
        if recorder.owns_thread and not is_head:
            recorder.branch_off(entry.checkpoint.id)
        drops_a_step = is_head and recorder.owns_thread and position.frontier.tasks
        abandons = Abandons(position, loaded.busy) if drops_a_step else None
        following = _with_new_input(run, position)
        kept = _finished_in(position) if is_head else []
        if kept:
            state = following.state.fold([r.update for r in kept], position.step, ends_step=False)
            following = following._replace(state=state)
        start = Start(following, last_step, abandons)
        if run.plan.layout.triggers:
            start = with_input_written(start)
        if abandons and not _has_input_step(start):
            abandons.announce(run, start.position.frontier, ())
            start = start._replace(abandons=None)
        await _enter(run, recorder, start, kept)
        return start

    if gone := gone_nodes(position):
        problem = describe_gone(run.plan, recorder.thread.id, gone)
        raise ValueError(f"{problem} New input starts the thread over from START.")
    changed: set[Label] = set()
    if how is How.FORK:
        position = _fork(recorder, position)
        changed |= recorder.step.notes.keys()
    _carry_answers_over_edits(run, recorder, entry)
    is_busy = loaded.busy and is_head
    if isinstance(run.given, Command):
        if run.given._answers:
            changed |= _take_answers(run, recorder, position, run.given, is_busy=is_busy)
        if run.given.update is not None or run.given.goto:
            position = await _edit_step(run, recorder, position, run.given)
            position, of_subgraphs = _without_stale_results(run, position)
            changed |= of_subgraphs
    if is_busy and recorder.owns_thread and how is not How.FORK:
        changed |= _take_over(recorder, position)
    if entry.checkpoint.version != run.plan.version:
        _check_migrated_input(entry, position)
    if position.frontier.tasks:
        await recorder.claim(run.driver, position, changed)
    return Start(position, last_step)


def _check_migrated_input(entry: Entry, position: Position) -> None:
    """Once a migration is stored it is too late to mend it, so see that its step can run."""
    for task in position.frontier.tasks:
        try:
            task.given(position.state, position.step, position.step + 1)
        except (TypeError, ValueError) as error:
            raise MigrationError(
                f"{subject_of(entry)} was left as it is: after its migration, the input of node "
                f"{task.node.name!r} cannot be made. Have the migration supply it. {error}"
            ) from error


def _how(run: Run, recorder: Recorder, position: Position, *, is_head: bool, is_named: bool) -> How:
    assert position.restored is not None
    checkpoint, intent = position.restored.checkpoint, recorder.thread.intent
    is_command = isinstance(run.given, Command)
    is_input = not (run.given is None or is_command)
    if is_input and not _continues_stored_call(run, position, is_head, is_named):
        return How.NEW_INPUT
    if is_named:
        # The config that `update_state` returns is meant to be continued, not replayed.
        is_fresh_edit = checkpoint.origin in ("update", "fork") and not _passes_through(recorder)
        if not (is_head and (intent.is_command or is_fresh_edit)):
            return How.FORK
    return How.ANSWER if is_command else How.CONTINUE


def _continues_stored_call(run: Run, position: Position, is_head: bool, is_named: bool) -> bool:
    """Whether this is a subgraph call that picks up what is stored, and not one on new input."""
    assert run.recorder is not None and position.restored is not None
    if (call := run.call) is None:
        return False
    parent = call.caller.run
    if call.remembers and _is_retried_afresh(run, call):
        return False
    if is_named:  # time travel named this checkpoint
        return True
    # An imported thread names the parent's checkpoint in place of the call.
    served = position.restored.checkpoint.extra.get("caller")
    if served == run.recorder.serves or (parent.recorder and served == parent.recorder.seed):
        return True
    # update_state gives the parent's tasks new ids, but a paused subgraph must still be found.
    is_paused = is_head and bool(position.frontier.tasks)
    is_parent_resuming = parent.position.restored is not None
    return is_paused and is_parent_resuming and not run.recorder.thread.intent.is_replaying


def _is_retried_afresh(run: Run, call: SubgraphCall) -> bool:
    """A retried node continues a subgraph only if that failed, and its input is the same."""
    attempt = call.caller.previous
    while attempt and call.number not in attempt.subgraphs.by_number:
        attempt = attempt.previous
    if attempt is None:
        return False
    earlier = attempt.subgraphs.by_number[call.number]
    return not (earlier.is_cancelled and same(earlier.given, run.given))


def _passes_through(recorder: Recorder) -> bool:
    """Whether the checkpoint that the config named is in a subgraph of this namespace."""
    return any(ns.startswith(recorder.ns.text) for ns in recorder.thread.intent.targets)


# Finding the checkpoint


async def find(run: Run, recorder: Recorder, checkpoint_id: str | None) -> Loaded:
    """Read a checkpoint of the run's namespace, and note what the next commit must build on."""
    loaded = await recorder.thread.load(run.driver, recorder.ns.text, checkpoint_id)
    if recorder.owns_thread:
        wanted = run.options.config["configurable"].get(configs.REVISION_KEY, loaded.revision)
        if wanted != loaded.revision:
            raise conflict(recorder.thread.id)
        recorder.thread.revision = loaded.revision
    recorder.newest_id = max(recorder.newest_id, loaded.head_id)
    return loaded


def restore(run: Run, recorder: Recorder, entry: Entry, **how: Any) -> Position:
    """`load`, with its misfits reported, and the recorder standing at it or at its migration."""
    position = load(run.plan, entry, **how)
    assert position.restored is not None
    for misfit in position.restored.misfits:
        run.report(misfit)
    recorder.resume(position)
    if migration := position.restored.migration:
        recorder.hold_migration(*migration)
        return position._replace(step=position.step + 1)
    return position


def missing_checkpoint(thread_id: str, checkpoint_id: str) -> EmptyInputError:
    """The error for a config that names a checkpoint which is not there."""
    return EmptyInputError(
        f"Thread {thread_id!r} has no checkpoint {checkpoint_id!r}. Take a config from "
        "get_state_history, or leave checkpoint_id out to use the newest."
    )


async def _read_intent(run: Run, recorder: Recorder) -> None:
    """Note which checkpoint the config names; one inside a subgraph implies those around it."""
    configurable, thread = run.options.config["configurable"], recorder.thread
    thread.intent.is_command = isinstance(run.given, Command)
    checkpoint_id, ns = configurable.get("checkpoint_id"), configurable.get("checkpoint_ns") or ""
    if checkpoint_id is None or run.caller:
        return
    thread.intent.targets[ns] = checkpoint_id = str(checkpoint_id)
    if ns:
        entry = (await thread.load(run.driver, ns, checkpoint_id)).entry
        if entry is None:
            raise missing_checkpoint(thread.id, checkpoint_id)
        thread.intent.targets |= entry.checkpoint.full_metadata()["parents"]


async def _find(run: Run, recorder: Recorder, target: str | None) -> Loaded | None:
    call = run.call
    if call and not (recorder.owns_thread or call.remembers):
        is_first_call = call.caller.run.position.restored is None and call.caller.number == 1
        if is_first_call:  # its namespace has the id of a task that has never run
            return None
    loaded = await find(run, recorder, target)
    if target and loaded.entry is None:
        raise missing_checkpoint(recorder.thread.id, target)
    while target and (moved_to := _migration_after(run, loaded)):
        loaded = await find(run, recorder, moved_to)
    if call and not call.remembers and _is_retried_afresh(run, call):
        return None
    if call and call.remembers and not target:
        _warn_of_overlap(run, recorder, call.caller)
        return await _as_remembered(run, recorder, call, loaded)
    return loaded


def _migration_after(run: Run, loaded: Loaded) -> str | None:
    """A migration moves a step to a new checkpoint, which a config from before it then means."""
    entry = loaded.entry
    if entry and (after := entry.successor) and after.source == "migration":
        return after.id if entry.checkpoint.version < after.version <= run.plan.version else None
    return None


def _warn_of_overlap(run: Run, recorder: Recorder, caller: Attempt) -> None:
    remembering = recorder.thread.remembering
    earlier, remembering[run.ns.text] = remembering.get(run.ns.text), caller
    if earlier and earlier is not caller and not earlier.is_over:
        text = (
            f"two tasks of node {caller.node.name!r} run its subgraph at once, and with "
            "checkpointer=True they share one memory, which keeps only the last. Leave "
            "checkpointer out for a subgraph that runs in parallel."
        )
        run.report(Mistake("shared-memory", text, caller.task.node.place, caller.node.name))


async def _as_remembered(
    run: Run, recorder: Recorder, call: SubgraphCall, loaded: Loaded
) -> Loaded:
    """What a subgraph remembers on the branch of the thread that its callers are on."""
    thread, ns, node = recorder.thread, recorder.ns, call.caller.task.node.name
    for old, new in call.caller.run.plan.renamed.items():
        if new == node and loaded.entry is None:
            ns = recorder.ns.renamed(new, old)
            loaded = await thread.load(run.driver, ns.text, None)
    entry = loaded.entry
    for around in _checkpoints_around(call):
        # Each fork notes the span of ids that it abandoned, and the checkpoint that it came from,
        # which may be on a branch itself.
        branch = around.extra.get("branch")
        while entry and branch and entry.checkpoint.id < branch[2]:
            last_kept, origin, _ = branch
            if entry.checkpoint.id > last_kept:
                entry = next(iter(await thread.page(run.driver, ns.text, last_kept + "!", 1)), None)
            found = (await thread.load(run.driver, around.ns, origin)).entry
            branch = found and found.checkpoint.extra.get("branch")
    return loaded._replace(entry=entry)


def _checkpoints_around(call: SubgraphCall | None) -> Iterator[Any]:
    while call:
        run = call.caller.run
        if run.recorder and run.recorder.checkpoint:
            yield run.recorder.checkpoint
        call = run.call


# New input


def _with_new_input(run: Run, position: Position) -> Position:
    writes = with_message_ids(run, position.state, input_writes(run, run.given))
    frontier = input_frontier(run.plan, run.given, writes)
    # The keys that a subgraph has ever written stay known; a log is of one call.
    changes = WriteLog() if isinstance(position.changes, WriteLog) else position.changes
    return Position(position.state, frontier, position.step + 1, changes)


async def _enter(run: Run, recorder: Recorder, start: Start, kept: Sequence[Finished] = ()) -> None:
    """Make the "input" checkpoint. It is stored once START's step has taken the input."""
    recorder.hold("input", start.position, [*kept, *start.took_input])
    if not _has_input_step(start):
        await recorder.save_input(run.driver)


def _has_input_step(start: Start) -> bool:
    """An entrypoint has none, as its one step is the whole run; nor has a graph without edges."""
    return not (start.took_input or start.position.frontier.plan.start.callee)


def _finished_in(position: Position) -> list[Finished]:
    finished = position.restored.finished if position.restored else {}
    return [finished[task.label] for task in position.frontier.tasks if task.label in finished]


def _command_anew(run: Run, command: Command[Any]) -> Start:
    """A `Command` on an empty thread adds its update and targets to an ordinary start."""
    if command._answers and (command.resume is not None or not (command.update or command.goto)):
        if run.recorder is None:
            raise RuntimeError(
                "Command(resume=...) needs a checkpointer: without one, the paused run was not "
                "kept. Use compile(checkpointer=InMemorySaver()) and a thread_id."
            )
        raise EmptyInputError(
            f"Command(resume=...) was given for thread {run.recorder.thread.id!r}, which does not "
            "exist. Check the thread_id, and that this is the database of the paused run."
        )
    state, edit, targets = _applied(run, empty_state(run), -1, command)
    frontier = Frontier(run.plan, [run.plan.start], goto=targets)
    position = Position(state, frontier, 0, run.options.changes)
    if run.recorder:
        run.recorder.hold("input", position, [edit])
    return Start(position, configs.recursion_limit(run.options.config))


def _applied(
    run: Run, state: State, step: int, command: Command[Any]
) -> tuple[State, Finished, list[Target]]:
    """`state` with the update of a `Command` that is the input; that as a result; its targets."""
    if command.graph is not None:
        raise ValueError("A Command that is a run's input cannot have graph=. Leave it out.")
    start = run.plan.start
    editor = Attempt(run, WrittenTask(start, Update(start.name, ())))
    update = Update(start.name, node_writes(editor, command.update, pairs_allowed=True))
    state = state.fold([update], step, ends_step=False)
    targets = [*goto_targets(editor, command), *triggered(state, state.written)]
    return state, Finished(editor.task, start, update), targets


# Continuing


def _fork(recorder: Recorder, position: Position) -> Position:
    """Copy the checkpoint to the head of the thread.

    Its tasks start afresh, unless the run is to answer them or to get to a subgraph inside one.
    Then they keep their ids, so that they find their subgraphs.
    """
    intent, restored = recorder.thread.intent, position.restored
    assert restored is not None
    keeps_tasks = intent.is_command or _passes_through(recorder)
    if not keeps_tasks:
        intent.is_replaying, restored = True, Restored(restored.checkpoint)
    for label, notes in restored.notes.items():
        if intent.is_command:
            intent.targets = notes.paused_at | intent.targets
        elif label not in restored.finished:
            notes.answers, notes.calls, notes.interrupts = {}, {}, ()
    if recorder.owns_thread:
        recorder.branch_off(max([restored.checkpoint.id, *intent.targets.values()]))
    forked = position._replace(step=position.step + 1, restored=restored._replace(edit=None))
    recorder.hold("fork", forked, seed=recorder.seed if keeps_tasks else None)
    recorder.reopen(forked)
    return forked


def _carry_answers_over_edits(run: Run, recorder: Recorder, entry: Entry) -> None:
    """Let the tasks of an edited step take the answers that they got under their former ids."""
    recorder.step.takes_unaddressed = entry.checkpoint.origin == "update"
    if former_ids := entry.checkpoint.extra.get("formerly"):
        around = run.caller.top_notes if run.caller else None
        for notes in [around] if around else recorder.step.notes.values():
            set_loose(notes.calls, former_ids)


def _take_over(recorder: Recorder, position: Position) -> set[Label]:
    """Continue a step that another run never brought to rest: it crashed, or it will now lose."""
    finished = position.restored.finished if position.restored else {}
    labels = {task.label for task in position.frontier.tasks if task.label not in finished}
    for label in labels:
        recorder.notes_of(label).cut_off = True
    recorder.suspect_through = position.step + recorder.thread.steps_at_risk
    return labels


def _take_answers(
    run: Run, recorder: Recorder, position: Position, command: Command[Any], *, is_busy: bool
) -> set[Label]:
    """Give each answer to the task whose interrupt it is for, and say which tasks got one."""
    assert position.restored is not None
    thread, resume, notes = recorder.thread, command.resume, recorder.step.notes
    unfinished = [
        t.label for t in position.frontier.tasks if t.label not in position.restored.finished
    ]
    waiting = {
        each.id: label for label in unfinished for each in pending_interrupts(notes.get(label))
    }
    # An edit lists no interrupts, but a bare answer is still for the one that was last shown.
    shown = waiting or {
        id: label for label in unfinished if label in notes for id in notes[label].shown
    }
    if resume is None and not shown and (command.update is not None or command.goto):
        return set()
    if is_busy:
        raise ThreadConflictError(
            f"Thread {thread.id!r} is not waiting for an answer: another run is continuing it, so "
            "this answer was not used. If that run has died, continue with invoke(None, config)."
        )
    if _is_by_id(resume, waiting):
        answers = {id: answer for id, answer in resume.items() if id in waiting}
        if stale := [id for id in resume if id not in waiting]:
            _report_unused(run, thread.id, f"the answer to {listed(stale)}", waiting)
    elif len({id[:SHARED_DIGITS] for id in shown}) > 1:
        raise _ambiguous_answer(thread.id, waiting)
    else:
        first = next(iter(shown), None)
        answers = {first: resume} if first else {}
        was_dropped = position.restored.checkpoint.extra.get("dropped")
        if not position.frontier.tasks or (was_dropped and not first):
            _report_unused(run, thread.id, f"the answer {resume!r:.60}", waiting)
        elif first is None or first not in notes[shown[first]].calls:
            thread.unaddressed = UnaddressedResume(resume, first)
            recorder.step.takes_unaddressed = not waiting
    around = run.caller.top_notes if run.caller else None
    for id, answer in answers.items():
        asker = notes[shown[id]]
        asker.answers[id] = answer
        asker.outdated = [each for each in asker.outdated if each != id]
        if around:
            around.answers[id] = answer
    return {shown[id] for id in answers}


def _is_by_id(resume: Any, waiting: Mapping[str, Label]) -> bool:
    return (
        isinstance(resume, dict)
        and bool(resume)
        and all(key in waiting or _INTERRUPT_ID.fullmatch(str(key)) for key in resume)
    )


def _ambiguous_answer(thread_id: str, waiting: Mapping[str, Label]) -> RuntimeError:
    ids = "The thread was edited since, so get their new ids with invoke(None, config)."
    return RuntimeError(
        f"Thread {thread_id!r} has multiple pending interrupts, so an answer must say which it is "
        f"for: Command(resume={{interrupt.id: answer}}). "
        + (f"The ids are {listed(waiting)}." if waiting else ids)
    )


def _report_unused(run: Run, thread_id: str, subject: str, waiting: Mapping[str, Label]) -> None:
    text = (
        f"{subject} was not used: thread {thread_id!r} is waiting on "
        f"{listed(waiting) or 'no interrupt'}. It may have been answered already, or "
        "dropped by an edit; then invoke(None, config) asks it again."
    )
    run.report(Mistake("unused-answer", text, repeats=True))


async def _edit_step(
    run: Run, recorder: Recorder, position: Position, command: Command[Any]
) -> Position:
    """Add a command's update and targets to the present step, beside its stored checkpoint."""
    state, edit, targets = _applied(run, position.state, position.step, command)
    if position.frontier.tasks or targets:
        finished = [each.task.label for each in _finished_in(position)]
        recorder.add_edit(state, edit.update, targets, finished)
        return position._replace(state=state, frontier=extended(position.frontier, targets))
    edited = position._replace(state=state, step=position.step + 1)  # there is no step to add to
    recorder.hold("update", edited, [edit])
    await recorder.save(run.driver, (), busy=False)
    return edited


def _without_stale_results(run: Run, position: Position) -> tuple[Position, set[Label]]:
    """Keep subgraphs that finished before an edit from undoing it, and say which those are."""
    assert position.restored is not None
    finished = position.restored.finished
    trimmed = {
        label: each._replace(
            update=each.update._replace(writes=keeping_the_edit(run, each.update.writes, None))
        )
        for label, each in finished.items()
        if each.update.ran_subgraph and not each.by.passes_changes
    }
    restored = position.restored._replace(finished={**finished, **trimmed})
    return position._replace(restored=restored), set(trimmed)
