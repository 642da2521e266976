"""Replaying the step that a thread stopped in. Its live nodes must end as they did."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from foldgraph._codec import encode
from foldgraph._engine.position import Position
from foldgraph._engine.task import Failed, Finished, Paused, Result, Task
from foldgraph._engine.threads.load import load
from foldgraph._engine.threads.migrate import key_name
from foldgraph._state.fold import StepRejected, Update
from foldgraph._storage.archive import Entry
from foldgraph._storage.outcome import EDIT, Outcome
from foldgraph.deploy._comparing import Differs, raised, value_edits
from foldgraph.deploy._stage import Stage


def compare_unfinished(stage: Stage) -> bool:
    """Raise `Differs` if a live node ends in another way, and say whether there was one to run."""
    edit = stage.outcomes.get(EDIT)
    early = Outcome.decoded(edit).finished_first if edit else ()
    position = _position(stage, {EDIT: edit} if edit else {})
    stored = {task: stage.outcome_of(task) for task in position.frontier.tasks}
    live = [task for task in stored if stage.is_live(task) and _has_ended(stored[task])]
    results: dict[Task, Result] = {}
    for task in live:
        at = _position(stage, {}) if task.label in early else position
        results[task], mismatch = stage.perform(at, [task], is_alone=False, may_send=True)[task]
        if mismatch:
            raise mismatch
    for task, result in results.items():
        if not (stored[task].error and _was_rejected(task, stored, results, position)):
            _compare(stage, stored[task], result)
    return bool(live)


def _position(stage: Stage, outcomes: Mapping[str, bytes]) -> Position:
    return load(stage.plan, Entry(stage.thread.id, stage.last, outcomes), is_head=True)


def _has_ended(outcome: Outcome) -> bool:
    """False for a task that has not run, or was cut off."""
    waiting = [each for each in outcome.interrupts if each.id not in outcome.answers]
    return outcome.by is not None or bool(outcome.error or waiting)


def _was_rejected(
    task: Task, stored: Mapping[Task, Outcome], results: Mapping[Task, Result], position: Position
) -> bool:
    """Whether the task's error was that of folding its step, and would or might be again."""
    if not isinstance(results[task], Finished):
        return False
    rivals = [each for each in stored if stored[each].error == stored[task].error]
    if not all(each in results for each in rivals):
        return True  # what those that are not live wrote is not stored
    updates: Sequence[Update] = [r.update for r in results.values() if isinstance(r, Finished)]
    try:
        position.state.fold(updates, position.step)
    except StepRejected:
        return True
    return False


def _compare(stage: Stage, stored: Outcome, result: Result) -> None:
    who, has_finished = f"Node {result.task.node.name!r}", stored.by is not None
    if isinstance(result, Failed):
        if has_finished or repr(result.error) != stored.error:
            raise raised(who, result.error)
    elif stored.error and not has_finished:
        raise Differs("error", f"{who} no longer fails.", f"It had raised {stored.error}.")
    elif isinstance(result, Paused) == has_finished:
        change = "pauses where it went on" if has_finished else "no longer pauses"
        raise Differs("interrupt", f"{who} {change}.")
    elif isinstance(result, Paused):
        asked = ([each.value for each in one] for one in (stored.interrupts, result.interrupts))
        if edits := value_edits("interrupts", *map(encode, asked)):
            raise Differs("interrupt", f"{who} asks something else.", "", edits)
    elif isinstance(result, Finished) and stage.last.version == stage.plan.version:
        skipped = stage.settings.ignore | stage.plan.layout.untracked
        old = {key_name(stage.plan, key): value for key, value in stored.writes}
        writes = (
            {k: one[k] for k in one.keys() - skipped} for one in (old, dict(result.update.writes))
        )
        if edits := value_edits("writes", *map(encode, writes)):
            raise Differs("state", f"{who} writes something else.", "", edits)
