"""The mistakes that only strict mode looks for, because looking costs a walk over the state."""

from __future__ import annotations

from collections import Counter
from collections.abc import Awaitable, Sequence
from typing import Any, NamedTuple

from foldgraph._engine.events import Folded, Folding, NodeReturned
from foldgraph._engine.plan import Router
from foldgraph._engine.run import Attempt, Run, Work, Wrapper
from foldgraph._engine.schedule import Frontier
from foldgraph._engine.task import ArgumentTask, CallTask, Result, SendTask, WrittenTask
from foldgraph._findings import Mistake
from foldgraph._observe.mistakes import is_silenced
from foldgraph._state.copying import detached
from foldgraph._state.fingerprint import fingerprint, first_edit, parts_of
from foldgraph._state.fold import StepRejected, Update
from foldgraph._state.schema import ROOT, Field, is_model
from foldgraph._wording import Place, function_place, listed, schema_name, type_name
from foldgraph.channels import (
    AnyValue,
    BinaryOperatorAggregate,
    EphemeralValue,
    LastValue,
    UntrackedValue,
)
from foldgraph.channels.base import MISSING


class _Watched(NamedTuple):
    """The entries of a reader's input, and a fingerprint of each from before it ran."""

    entries: dict[Any, Any]
    before: dict[Any, Any]

    @classmethod
    def of(cls, entries: dict[Any, Any]) -> _Watched:
        return cls(entries, {key: fingerprint(value) for key, value in entries.items()})

    def edits(self) -> list[tuple[Any, str]]:
        """Each entry that has been edited since, with the path to the edit."""
        paths = {k: first_edit(self.before[k], fingerprint(v)) for k, v in self.entries.items()}
        return [(key, path) for key, path in paths.items() if path is not None]


class Strict(Wrapper):
    """Watches one run for edits in place, and for values of the wrong type."""

    def __init__(self) -> None:
        self._inputs: dict[Attempt, _Watched] = {}
        self._reduced = _Watched({}, {})
        self._holders: tuple[Frontier, Counter[int]] | None = None
        self.handlers = {
            NodeReturned: self._on_returned,
            Folding: self._on_folding,
            Folded: self._on_folded,
        }

    # Nodes and routers

    async def around_node(self, attempt: Attempt, on_loop: bool, work: Work, given: Any) -> Result:
        if isinstance(attempt.task, WrittenTask) or is_silenced(attempt.run, "in-place-edit"):
            return await work(given)  # type: ignore[no-any-return]
        if isinstance(attempt.task, CallTask):
            self._inputs[attempt] = _Watched.of({**dict(enumerate(given[0], 1)), **given[1]})
        else:
            # A task with siblings gets containers of its own, so that an edit is laid at its door.
            given = given if attempt.is_alone else detached(given, objects=False)
            self._inputs[attempt] = _watch(attempt.run, given)
        try:
            return await work(given)  # type: ignore[no-any-return]
        finally:
            del self._inputs[attempt]

    def _on_returned(self, attempt: Attempt, event: NodeReturned) -> None:
        node, watched = attempt.node, self._inputs.get(attempt)
        if watched and isinstance(attempt.task, CallTask):
            _check_arguments(attempt, watched)
        elif watched:
            reader = f"node {node.name!r}"
            self._check_edits(attempt, watched, reader, node.place)
            if not (attempt.run.plan.layout.is_root and event.returned is not None):
                written = dict(event.update.writes)
                _check_assignments(attempt, watched, event.given, written, reader, node.place)

    def around_router(
        self, attempt: Attempt, router: Router, on_loop: bool, work: Work, given: Any
    ) -> Awaitable[Any]:
        async def watching() -> Any:
            watched, reader = _watch(attempt.run, given), f"the router of {attempt.node.name!r}"
            choice = await work(given)
            self._check_edits(attempt, watched, reader, router.place)
            if not attempt.run.plan.layout.is_root:
                _check_assignments(attempt, watched, given, {}, reader, router.place)
            return choice

        return work(given) if is_silenced(attempt.run, "in-place-edit") else watching()

    def _check_edits(self, attempt: Attempt, watched: _Watched, reader: str, place: Place) -> None:
        for key, path in watched.edits():
            if not self._is_its_own(attempt, key):
                beside = " (or a node beside it)" if "." in path and not attempt.is_alone else ""
                text = (
                    f"{reader}{beside} edited {_spelt(key)}{path} in place. That bypasses the "
                    "reducer, and reaches the caller's input and parallel nodes. Build a new "
                    "value and return it."
                )
                attempt.run.report(Mistake("in-place-edit", text, place, attempt.node.name, key))

    def _is_its_own(self, attempt: Attempt, key: Any) -> bool:
        """Whether this entry was made for the task's `Send` alone, so an edit reaches nobody."""
        run, task = attempt.run, attempt.task
        if not isinstance(task, SendTask):
            return False
        state, frontier = run.position.state, run.position.frontier
        if self._holders is None or self._holders[0] is not frontier:
            holders = [state.values, run.given, *(send.arg for send in frontier.sends)]
            self._holders = frontier, Counter(part for each in holders for part in parts_of(each))
        counts = self._holders[1]
        return all(counts[part] < 2 for part in parts_of(_entries(task.argument).get(key)))

    # Reducers and types

    def _on_folding(self, run: Run, event: Folding) -> None:
        layout = run.plan.layout
        keys = _written(event.updates) & layout.impure & layout.accumulating
        values = event.state.holding(keys)
        self._reduced = _Watched.of({key: values[key] for key in keys & values.keys()})

    def _on_folded(self, run: Run, event: Folded) -> None:
        edited, fields = dict(self._reduced.edits()), run.plan.layout.fields
        values = event.state.decoded
        for key in sorted(_written(event.updates)):
            writers = [update for update in event.updates if update.wrote([key])]
            if key in edited:
                _report_reducer(run, fields[key], writers)
            if key in values:
                _check_type(run, fields[key], values[key], writers)


def _watch(run: Run, given: Any) -> _Watched:
    untracked = run.plan.layout.untracked
    return _Watched.of({k: value for k, value in _entries(given).items() if k not in untracked})


def _check_assignments(
    attempt: Attempt, watched: _Watched, given: Any, written: Any, reader: str, place: Place
) -> None:
    layout = attempt.run.plan.layout
    if not watched.entries or isinstance(attempt.task, ArgumentTask):
        return
    for key, value in _entries(given).items():
        is_new = value is not watched.entries.get(key, MISSING) and key not in written
        if is_new and key in layout.keys - layout.untracked:
            text = (
                f"{reader} assigned to {_spelt(key)}, which changes only its own view of "
                f"the state. To write the key, a node returns {{{key!r}: value}}."
            )
            attempt.run.report(Mistake("in-place-edit", text, place, attempt.node.name, key))


def _check_arguments(attempt: Attempt, watched: _Watched) -> None:
    node = attempt.node
    for name, path in watched.edits():
        where = f" at {path}" if path else ""
        text = (
            f"task {node.name!r} edited its argument {name!r}{where} in place. After a pause the "
            "task's stored result is used and it does not run, so the edit would be missing. "
            "Build a new value and return it."
        )
        attempt.run.report(Mistake("in-place-edit", text, node.place, node.name))


def _written(updates: Sequence[Update]) -> set[str]:
    return {key for update in updates for key, _ in update.writes}


def _entries(given: Any) -> dict[Any, Any]:
    if isinstance(given, dict):
        return dict(given)
    names = getattr(type(given), "model_fields", None) or getattr(given, "__dataclass_fields__", ())
    return {name: getattr(given, name, None) for name in names} or {ROOT: given}


def _spelt(key: str) -> str:
    return "the state" if key == ROOT else f"state[{key!r}]"


def _report_reducer(run: Run, field: Field, writers: Sequence[Update]) -> None:
    text = (
        f"the reducer of {field.name!r} edited its current value in place while taking what "
        f"{_who(run, writers)} wrote. That changes values already streamed or handed to nodes. "
        "Return a new value, as in `return [*current, *write]`."
    )
    _refuse(run, "in-place-edit", text, function_place(field.reducer), field, writers)


def type_error(field: Field, value: Any) -> str | None:
    """Why `value` does not have its field's type, unless Pydantic sees to that or it does."""
    import typeguard

    holding = LastValue | BinaryOperatorAggregate | EphemeralValue | UntrackedValue | AnyValue
    is_ours = type(field.channel).__module__.startswith("foldgraph.")
    if is_model(field.schema) or not (isinstance(field.channel, holding) and is_ours):
        return None
    try:
        typeguard.check_type(
            value,
            field.annotation,
            forward_ref_policy=typeguard.ForwardRefPolicy.IGNORE,
            collection_check_strategy=typeguard.CollectionCheckStrategy.ALL_ITEMS,
        )
    except typeguard.TypeCheckError as error:
        return f"{' '.join(str(error).split()):.200}"
    return None


def _check_type(run: Run, field: Field, value: Any, writers: Sequence[Update]) -> None:
    if (error := type_error(field, value)) is None:
        return
    how = f"with its reducer, made {field.name!r}" if field.reducer else f"set {field.name!r} to"
    text = (
        f"{_who(run, writers)} {how} {value!r:.60}, but "
        f"{schema_name(field.schema, field.name)} declares it as "
        f"{type_name(field.annotation)}: {error}. Write that type, or widen the annotation."
    )
    node = run.plan.node(writers[0].name)
    _refuse(run, "wrong-type", text, node.place if node and node.callee else None, field, writers)


def _refuse(
    run: Run, name: str, text: str, place: Place | None, field: Field, writers: Sequence[Update]
) -> None:
    try:
        run.report(Mistake(name, text, place, writers[0].name, field.name))
    except Warning as error:
        raise StepRejected(error, writers) from None


def _who(run: Run, writers: Sequence[Update]) -> str:
    if run.plan.start.callee is None and writers[0].name == run.plan.start.name:
        return "the input"
    return f"node {listed(update.name for update in writers)}"
