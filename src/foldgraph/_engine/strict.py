"""The mistakes that only strict mode looks for, because looking costs a walk over the state."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from foldgraph._engine.findings import is_silenced, report
from foldgraph._state.copying import detached
from foldgraph._state.fingerprint import fingerprint, first_edit, parts_of
from foldgraph._state.fold import State
from foldgraph._state.schema import ROOT, Field, is_model
from foldgraph._wording import Place, function_place, listed, schema_name, type_name
from foldgraph.channels import AnyValue, EphemeralValue, UntrackedValue
from foldgraph.channels.base import MISSING

if TYPE_CHECKING:
    from foldgraph._engine.run import Run
    from foldgraph._engine.task import Task


def private_input(task: Task, given: Any) -> Any:
    """Containers of its own for a task with siblings, so that an edit is laid at the right door."""
    if task.alone or task.outer or is_silenced(task.run, "in-place-edit"):
        return given
    return detached(given, objects=False)


def watch_edits(task: Task, given: Any, reader: str, place: Place) -> Callable[[Any], None]:
    """Note what `given` holds. Call the result with what the reader returned, to compare."""
    run = task.run
    watched = {} if task.outer or is_silenced(run, "in-place-edit") else _entries(given)
    for key in run.plan.layout.untracked:
        watched.pop(key, None)
    before = {key: fingerprint(value) for key, value in watched.items()}

    def compare(result: Any) -> None:
        for key, value in watched.items():
            path = first_edit(before[key], fingerprint(value))
            if path is not None and not _is_its_own(task, key):
                beside = " (or a node beside it)" if "." in path and not task.alone else ""
                text = (
                    f"{reader}{beside} edited {_spelt(key)}{path} in place. That bypasses the "
                    "reducer, and reaches the caller's input and parallel nodes. Build a new "
                    "value and return it."
                )
                report(run, "in-place-edit", text, place=place, node=task.name, key=key)
        if watched and not task.send and not (run.plan.layout.is_root and result is not None):
            written = {key for key, _ in task.writes}
            for key, value in _entries(given).items():
                is_new = value is not watched.get(key, MISSING) and key not in written
                if is_new and key in run.plan.layout.keys - run.plan.layout.untracked:
                    text = (
                        f"{reader} assigned to {_spelt(key)}, which changes only its own view of "
                        f"the state. To write the key, a node returns {{{key!r}: value}}."
                    )
                    report(run, "in-place-edit", text, place=place, node=task.name, key=key)

    return compare


def _is_its_own(task: Task, key: Any) -> bool:
    """Whether this entry was made for the task's `Send` alone, so that an edit reaches nobody."""
    run = task.run
    if task.send is None or task.position is None:
        return False
    if run.send_parts is None or run.send_parts[0] is not run.frontier:
        holders = [run.state.values, run.given, *(send.arg for send in run.frontier.sends)]
        run.send_parts = run.frontier, Counter(part for each in holders for part in parts_of(each))
    holders_of = run.send_parts[1]
    return all(holders_of[part] < 2 for part in parts_of(_entries(task.send.arg).get(key)))


def _entries(given: Any) -> dict[Any, Any]:
    if isinstance(given, dict):
        return dict(given)
    names = getattr(type(given), "model_fields", None) or getattr(given, "__dataclass_fields__", ())
    return {name: getattr(given, name, None) for name in names} or {ROOT: given}


def _spelt(key: str) -> str:
    return "the state" if key == ROOT else f"state[{key!r}]"


def checked_fold(run: Run, tasks: Sequence[Task]) -> State:
    """Fold a step, watching its reducers and the types of what they give."""
    before, layout = run.state, run.plan.layout
    written = {key for task in tasks for key, _ in task.writes}
    watched = {
        key: fingerprint(before.values[key])
        for key in written & layout.impure & layout.accumulating & before.values.keys()
    }
    after = before.fold(tasks, run.step)
    for key in sorted(written):
        writers = [task for task in tasks if any(each == key for each, _ in task.writes)]
        if key in watched and first_edit(watched[key], fingerprint(before.values[key])) is not None:
            _report_reducer(run, layout.fields[key], writers)
        if key in after.values:
            _check_type(run, layout.fields[key], after.values[key], writers)
    return after


def _report_reducer(run: Run, field: Field, writers: Sequence[Task]) -> None:
    text = (
        f"the reducer of {field.name!r} edited its current value in place while taking what "
        f"{_who(writers)} wrote. That changes values already streamed or handed to nodes. "
        "Return a new value, as in `return [*current, *write]`."
    )
    _refuse(run, "in-place-edit", text, function_place(field.reducer), field, writers)


def _check_type(run: Run, field: Field, value: Any, writers: Sequence[Task]) -> None:
    import typeguard

    holds_its_type = field.name in run.plan.layout.folds or isinstance(
        field.channel, EphemeralValue | UntrackedValue | AnyValue
    )
    if is_model(field.schema) or not holds_its_type:
        return
    try:
        typeguard.check_type(
            value,
            field.annotation,
            forward_ref_policy=typeguard.ForwardRefPolicy.IGNORE,
            collection_check_strategy=typeguard.CollectionCheckStrategy.ALL_ITEMS,
        )
    except typeguard.TypeCheckError as error:
        how = (
            f"with its reducer, made {field.name!r}" if field.reducer else f"set {field.name!r} to"
        )
        text = (
            f"{_who(writers)} {how} {value!r:.60}, but {schema_name(field.schema, field.name)} "
            f"declares it as {type_name(field.annotation)}: {' '.join(str(error).split()):.200}. "
            "Write that type, or widen the annotation."
        )
    else:
        return
    place = writers[0].acting.place if writers[0].node.callee else None
    _refuse(run, "wrong-type", text, place, field, writers)


def _refuse(
    run: Run, name: str, text: str, place: Place | None, field: Field, writers: Sequence[Task]
) -> None:
    try:
        report(run, name, text, place=place, node=writers[0].name, key=field.name)
    except Warning:
        for task in writers:
            task.rejected = True
        raise


def _who(writers: Sequence[Task]) -> str:
    if writers[0].node.callee is None:
        return "the input"
    return f"node {listed(task.name for task in writers)}"
