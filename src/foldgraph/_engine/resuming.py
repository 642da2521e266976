"""Opening a stored thread: continuing it, answering it, replaying it, or giving it new input."""

from __future__ import annotations

from typing import Any

from foldgraph._engine import events
from foldgraph._engine.configs import REVISION_KEY
from foldgraph._engine.findings import report
from foldgraph._engine.opening import begin_empty, enter, take_input
from foldgraph._engine.questions import take_answers, warn_once_input_is_taken
from foldgraph._engine.recorder import Recorder
from foldgraph._engine.restoring import describe_gone, extended, gone_nodes, restore
from foldgraph._engine.results import goto_targets, node_writes
from foldgraph._engine.run import Run
from foldgraph._engine.schedule import Frontier
from foldgraph._engine.task import Task
from foldgraph._state.copying import same
from foldgraph._storage.archive import Loaded, conflict
from foldgraph.errors import EmptyInputError
from foldgraph.types import Command, Send


async def open_thread(run: Run, given: Any) -> list[Task]:
    """`open_run` for a run that has a thread, or a `Command` as its input."""
    recorder = run.recorder
    if recorder and recorder.owns_thread:
        recorder.thread.answering = isinstance(given, Command)
        await _aim(run, recorder)
    target = recorder.thread.targets.pop(run.ns, None) if recorder else None
    loaded = await _load(run, recorder, target) if recorder else None
    if recorder is None or loaded is None or loaded.entry is None:
        begin_empty(run, given)
        return await (_command_anew if isinstance(given, Command) else take_input)(run, given)

    checkpoint = loaded.entry.checkpoint
    is_head = checkpoint.id == loaded.head_id
    is_replay = target and given is None and checkpoint.source not in ("update", "fork")
    if recorder.owns_thread and (is_replay or not is_head):
        recorder.thread.rewound_to = checkpoint.id
    tasks = restore(run, loaded.entry, is_head=is_head)
    run.last_step = run.step + run.recursion_limit + 1
    serves = checkpoint.extra.get("caller")  # in an imported thread, the caller's checkpoint
    retried = run.caller and run.remembers and _is_retried_afresh(run, run.caller)
    same_call = (
        run.caller is not None
        and not retried
        and (
            target is not None
            or serves in (recorder.call, run.caller.run.seed)
            # An edit of the caller gives its tasks new ids, but a paused subgraph still goes on.
            or (
                run.caller.run.resuming
                and bool(tasks)
                and is_head
                and not recorder.thread.replaying
            )
        )
    )
    if not (given is None or isinstance(given, Command) or same_call):
        if is_head and recorder.owns_thread:
            warn_once_input_is_taken(run, tasks, loaded.busy)
        if not (recorder.edit or run.plan.renamed):
            recorder.loaded_state = run.state
        return await take_input(run, given, [task for task in tasks if task.done and is_head])
    if gone := gone_nodes(run, tasks):
        raise ValueError(f"{describe_gone(run, gone)} New input starts the thread over from START.")
    return await _continue(run, recorder, loaded, tasks, given, replay=target is not None)


async def load_into(run: Run, checkpoint_id: str | None) -> Loaded:
    """Load a checkpoint of the run's namespace, and note what its next commit must build on."""
    recorder = run.recorder
    assert recorder is not None
    loaded = await recorder.thread.load(run.driver, run.ns, checkpoint_id)
    if recorder.owns_thread:
        if run.config["configurable"].get(REVISION_KEY, loaded.revision) != loaded.revision:
            raise conflict(recorder.thread.id)
        recorder.thread.revision = loaded.revision
    recorder.newest_id = max(recorder.newest_id, loaded.head_id)
    return loaded


def missing_checkpoint(run: Run, checkpoint_id: str) -> EmptyInputError:
    assert run.recorder is not None
    return EmptyInputError(
        f"Thread {run.recorder.thread.id!r} has no checkpoint {checkpoint_id!r}. Take a config "
        "from get_state_history, or leave checkpoint_id out to use the newest."
    )


async def _aim(run: Run, recorder: Recorder) -> None:
    """Note which checkpoint the config names; one inside a subgraph implies those around it."""
    configurable, thread = run.config["configurable"], recorder.thread
    checkpoint_id, ns = configurable.get("checkpoint_id"), configurable.get("checkpoint_ns") or ""
    if checkpoint_id is None or run.caller:
        return
    thread.targets[ns] = checkpoint_id = str(checkpoint_id)
    if ns:
        entry = (await thread.load(run.driver, ns, checkpoint_id)).entry
        if entry is None:
            raise missing_checkpoint(run, checkpoint_id)
        thread.targets |= entry.checkpoint.full_metadata()["parents"]


async def _load(run: Run, recorder: Recorder, target: str | None) -> Loaded | None:
    caller = run.caller
    if caller and not recorder.owns_thread:
        assert caller.run.recorder is not None
        recorder.base = caller.run.recorder.stored_base()
        recorder.newest_id = caller.run.recorder.newest_id
        if not (run.remembers or caller.run.resuming or caller.attempt > 1):
            return None
    loaded = await load_into(run, target)
    if target and loaded.entry is None:
        raise missing_checkpoint(run, target)
    if caller and not run.remembers and _is_retried_afresh(run, caller):
        return None
    if caller and run.remembers and not target:
        loaded = await _as_remembered(run, caller, recorder, loaded)
    return loaded


def _is_retried_afresh(run: Run, caller: Task) -> bool:
    """A retried node continues a subgraph only if that failed, and its input is the same."""
    earlier = caller.earlier_calls.get(run.call_number)
    return earlier is not None and not (earlier.cancelled and same(earlier.given, run.given))


async def _as_remembered(run: Run, caller: Task, recorder: Recorder, loaded: Loaded) -> Loaded:
    """What a subgraph remembers on the branch of the thread that its caller is on."""
    thread = recorder.thread
    earlier, thread.remembering[run.ns] = thread.remembering.get(run.ns), caller
    if earlier and earlier is not caller and not earlier.done and earlier.error is None:
        text = (
            f"two tasks of node {caller.name!r} run its subgraph at once, and with "
            "checkpointer=True they share one memory, which keeps only the last. Leave "
            "checkpointer out for a subgraph that runs in parallel."
        )
        report(run, "shared-memory", text, place=caller.node.place, node=caller.name)
    if thread.rewound_to and not earlier and loaded.head_id > thread.rewound_to:
        arguments = (thread.id, run.ns, thread.rewound_to, 1)
        entries = await run.driver.storing(thread.archive, thread.archive.page, *arguments)
        return loaded._replace(entry=next(iter(entries), None))
    if loaded.entry is None:
        for old, new in caller.run.plan.renamed.items():
            if new == caller.node.name and loaded.entry is None:
                former = "|".join(old if part == new else part for part in run.path)
                loaded = await recorder.thread.load(run.driver, former, None)
    return loaded


async def _command_anew(run: Run, command: Command[Any]) -> list[Task]:
    """A `Command` on an empty thread adds its update and targets to an ordinary start."""
    if command._answers and (command.resume is not None or not (command.update or command.goto)):
        if run.recorder is None:
            raise RuntimeError(
                "Cannot use Command(resume=...) without a checkpointer: the paused run was not "
                "kept. Use compile(checkpointer=InMemorySaver()) and a thread_id."
            )
        raise EmptyInputError(
            f"Command(resume=...) was given for thread {run.recorder.thread.id!r}, which does not "
            "exist. Check the thread_id, and that this is the database of the paused run."
        )
    editor, targets = _apply_update(run, command)
    run.show(run.state)
    [start] = await enter(run, Frontier([run.plan.start]), [editor])
    start.commanded = targets
    return [start]


def _apply_update(run: Run, command: Command[Any]) -> tuple[Task, list[str | Send]]:
    if command.graph is not None:
        raise ValueError("A Command that is a run's input cannot have graph=. Leave it out.")
    editor = Task(run, run.plan.start)
    editor.writes = node_writes(editor, command.update, pairs_allowed=True)
    run.state = run.state.fold([editor], run.step, ends_step=False)
    return editor, goto_targets(editor, command)


async def _continue(
    run: Run, recorder: Recorder, loaded: Loaded, tasks: list[Task], given: Any, *, replay: bool
) -> list[Task]:
    assert loaded.entry is not None
    checkpoint, thread = loaded.entry.checkpoint, recorder.thread
    is_head = checkpoint.id == loaded.head_id
    run.takes_spare = checkpoint.source == "update"
    changed: list[Task] = []
    if replay:
        passes_through = any(ns.startswith(run.ns) for ns in thread.targets)
        made_to_continue = checkpoint.source in ("update", "fork") and not passes_through
        if not (is_head and (thread.answering or made_to_continue)):
            tasks = await _fork(run, recorder, tasks, keep=thread.answering or passes_through)
            changed = [task for task in tasks if task.done or task.asked]
    if isinstance(given, Command):
        if given._answers:
            changed += take_answers(run, tasks, given, busy=loaded.busy and is_head)
        if given.update is not None or given.goto:
            tasks = await _edit_step(run, recorder, tasks, given)
    if tasks:
        await recorder.claim(list(dict.fromkeys(changed)))
    run.resuming = True
    run.show(run.state, even_unchanged=True)
    if run.modes:
        events.checkpoint_made(run, tasks)
    return tasks


async def _fork(run: Run, recorder: Recorder, tasks: list[Task], *, keep: bool) -> list[Task]:
    """Copy the checkpoint to the head. With `keep` its tasks go on, else they start afresh."""
    thread, parts = recorder.thread, recorder.parts
    seed = recorder.seed if keep else None
    await recorder.commit("fork", run.state, run.frontier, (), hold=True, seed=seed)
    run.step += 1
    if not keep:
        thread.replaying = True
        return run.make_tasks()
    recorder.parts = parts
    for task in tasks:
        if thread.answering:
            thread.targets = task.paused_at | thread.targets
        elif not task.done:
            task.answers.clear()
            task.asked = ()
    return tasks


async def _edit_step(
    run: Run, recorder: Recorder, tasks: list[Task], command: Command[Any]
) -> list[Task]:
    """Add a command's update and targets to the present step, beside its stored checkpoint."""
    editor, targets = _apply_update(run, command)
    if not (tasks or targets):
        await recorder.commit("update", run.state, run.frontier, [editor])
        run.step += 1
        return tasks
    recorder.add_edit(targets)
    run.frontier = extended(run.plan, run.frontier, targets)
    known = {(task.node.name, task.position): task for task in tasks}
    return [known.get((task.node.name, task.position), task) for task in run.make_tasks()]
