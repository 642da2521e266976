"""Keeping `Command(update=, resume=)` or a migration from being undone by a paused subgraph.

A subgraph is given its input before the edit, and hands all of that back with its result. What it
has not written since the edit is stale, and is left out of its node's writes.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from foldgraph._engine.run import Attempt, Run
from foldgraph._engine.task import CallTask, Finished, WrittenTask
from foldgraph._state.copying import ATOMS, detached, same
from foldgraph._state.fold import State, StepRejected, Update, Write
from foldgraph._value import NOTHING
from foldgraph.errors import UnstorableValueError

if TYPE_CHECKING:
    from foldgraph._storage.outcome import Outcome


def is_edited_under(attempt: Attempt) -> bool:
    """Whether an edit or a migration has changed the state since the attempt's step began."""
    if (recorder := attempt.run.recorder) is None:
        return False
    notes = recorder.step.notes.get(attempt.of_node.task.label)
    return bool(recorder.step.edit or (notes and notes.before_migration))


def may_undo_an_edit(attempt: Attempt) -> bool:
    """Whether the attempt's step has been edited, and a subgraph in the attempt was paused."""
    if not is_edited_under(attempt) or type(attempt.task) in (CallTask, WrittenTask):
        return False
    top = attempt.top_notes
    return bool(top and top.paused_at) and not attempt.node.passes_changes


def note_rewritten(caller: Attempt, before: State, finished: Sequence[Finished]) -> None:
    """Note the keys of a subgraph's step, but for its input and what a graph in it handed back."""
    keys = {
        key
        for each in finished
        if each.task.node.callee
        for key, value in each.update.writes
        if not (each.update.ran_subgraph and _is_same(value, before.holding([key]).get(key)))
    }
    if notes := caller.notes:
        notes.rewritten = sorted(keys.union(notes.rewritten))


def keeping_the_edit(run: Run, writes: Sequence[Write], notes: Outcome | None) -> list[Write]:
    """A subgraph's result without what is stale, given its task's `notes` if it was paused."""
    from foldgraph._codec import decode_repairable

    layout, kept = run.plan.layout, []
    rewritten, migrated = (notes.rewritten, notes.before_migration) if notes else ((), NOTHING)
    for key, value in writes:
        earlier = [decode_repairable(blob, key) for blob in migrated.get(key, ())]
        earlier += run.recorder.before_edit(key) if run.recorder else []
        # A number for a reducer to add may equal the old one by chance.
        is_whole = key not in layout.accumulating or type(value) not in ATOMS
        if is_whole and key not in rewritten and any(_is_same(value, each) for each in earlier):
            continue
        if key in layout.preparers and type(value) is list:
            # Each message that came back unchanged would replace its edited namesake.
            for messages in (each for each in earlier if type(each) is list):
                given = {each.id: each for each in messages if getattr(each, "id", None)}
                value = [m for m in value if not same(m, given.get(getattr(m, "id", None)))]
        elif key in layout.accumulating and earlier:
            value = _only_what_changed(run, key, earlier[0], value)
        kept.append((key, value))
    return kept


def _only_what_changed(run: Run, key: str, before: Any, after: Any) -> Any:
    """The items that `after` has and `before` lacks, if the key's reducer makes `after` of them."""
    changed: Any
    if type(before) is type(after) is dict:
        changed = {k: v for k, v in after.items() if k not in before or not _is_same(v, before[k])}
    elif type(before) is type(after) is list:
        known = set(map(_stored_form, before)) - {None}
        changed = [item for item in after if _stored_form(item) not in known]
    else:
        return after
    trial = run.position.state.replacing({key: detached(before)})
    try:
        trial = trial.fold([Update("", [(key, detached(changed))])], run.position.step)
    except StepRejected:
        return after
    return changed if _is_same(trial.values.get(key), after) else after


def _is_same(one: Any, other: Any) -> bool:
    """`same`, for arrays and NaN too."""
    return same(one, other) or (_stored_form(one) or True) == _stored_form(other)


def _stored_form(value: Any) -> bytes | None:
    from foldgraph._codec import encode

    try:
        return encode(value)
    except UnstorableValueError:
        return None
