"""`load`: the position that a stored checkpoint stands for, though the code may have changed since.

It has no effects, and runs no node. Continuing, reading and editing a thread all begin here.
What does not fit the present graph is noted in the result, for the caller to report.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from foldgraph._codec import decode, encode
from foldgraph._engine.plan import Plan
from foldgraph._engine.position import Changes, Position, Restored, WriteLog
from foldgraph._engine.schedule import Frontier, extended
from foldgraph._engine.task import Finished, Label, Task
from foldgraph._engine.threads.migrate import key_name, migrated, node_name, subject_of
from foldgraph._findings import Mistake
from foldgraph._state.fold import State, Unread, Update, Write
from foldgraph._state.layout import Layout
from foldgraph._storage.archive import Entry
from foldgraph._storage.checkpoint import CHANGES, INPUT, RECORDED, RESERVED, SENDS, Checkpoint
from foldgraph._storage.image import blobs_of
from foldgraph._storage.outcome import EDIT, Outcome
from foldgraph._storage.scheduled import id_of
from foldgraph._storage.tracking import Tracked
from foldgraph._value import NOTHING
from foldgraph._wording import listed, nearest, schema_name, type_name
from foldgraph.channels.base import MISSING
from foldgraph.errors import MigrationError, UnstorableValueError
from foldgraph.types import Send

_WORTH_LEAVING = 4096
"""A key of more bytes than this, which the run will not return, is decoded only if it is read."""


def load(plan: Plan, entry: Entry, *, is_head: bool, changes: Changes | None = None) -> Position:
    """The position at `entry`, with what its step had got done.

    Args:
        is_head: Whether it is the newest of its namespace. Only then does its step's edit count.
        changes: An empty record of the kind that a subgraph keeps, if it keeps one.

    Raises:
        MigrationError: Another version of the graph stored it, and it cannot be migrated.
    """
    if entry.checkpoint.version == plan.version:
        return _Loader(plan, entry.checkpoint).position(dict(entry.outcomes), is_head, changes)
    upgraded = migrated(plan, entry, is_head=is_head)
    position = load(plan, upgraded, is_head=is_head, changes=changes)
    for key, error in refusals(position.state):
        raise MigrationError(
            f"{subject_of(entry)} was left as it is: its migration gave a value of {key!r} that "
            f"{schema_name(plan.layout.fields[key].schema, key)} refuses ({error}). Mend it."
        )
    assert position.restored is not None
    migration = entry.checkpoint, upgraded.outcomes
    return position._replace(restored=position.restored._replace(migration=migration))


def refusals(state: State) -> Iterator[tuple[str, str]]:
    """Each key of a loaded state whose value its Pydantic schema refuses, with the reason."""
    for validator, owned in state.layout.owners:
        for key in sorted(state.unvalidated & owned):
            try:
                validator.check(state.holding(owned), [key], NOTHING)
            except Exception as error:  # a validator may raise anything
                details = error.errors() if hasattr(error, "errors") else [{"msg": repr(error)}]
                yield key, str(details[0]["msg"])


def storable_state(
    layout: Layout,
    values: Mapping[str, Any],
    unvalidated: frozenset[str] = frozenset(),
    unread: Mapping[str, Unread] = NOTHING,
) -> State:
    """`values`, with a start for each key that they lack, unless that could not be stored."""
    state = State.restore(layout, values, unvalidated, unread)
    made = [
        field.name
        for field in layout.defaulted
        if field.in_class and not field.reducer and field.name not in (*values, *unread)
    ]
    # The class makes such a value, a lock for one, anew for each reader.
    unstorable = [key for key in made if not _can_be_stored(state.decoded[key])]
    return state.replacing(dict.fromkeys(unstorable, MISSING)) if unstorable else state


class _Loader:
    def __init__(self, plan: Plan, checkpoint: Checkpoint) -> None:
        self.plan = plan
        self.checkpoint = checkpoint
        self.misfits: list[Mistake] = []

    def position(
        self, outcomes: dict[str, bytes], is_head: bool, changes: Changes | None
    ) -> Position:
        checkpoint, step = self.checkpoint, self.checkpoint.step + 1
        stored_edit = outcomes.pop(EDIT, None)
        edit = Outcome.decoded(stored_edit) if stored_edit and is_head else None
        stored, orphans = self._keys()
        frontier = self._frontier()
        state = self._state(stored, self._writes(edit.writes) if edit and not edit.by else ())
        if edit:
            frontier = extended(frontier, self._targets(edit.commanded))
        if edit and edit.by:  # from LangGraph, which stores the writes unfolded
            update = Update(self.plan.start.name, self._writes(edit.writes))
            state = state.fold([update], step, ends_step=False)
            folded = [[key, value] for key, value in state.stored().items() if key in state.written]
            edit = Outcome(writes=folded, commanded=edit.commanded)
        finished: dict[Label, Finished] = {}
        notes: dict[Label, Outcome] = {}
        for task in frontier.tasks if outcomes else ():
            if blob := outcomes.pop(id_of(checkpoint, task.label), None):
                outcome = Outcome.decoded(blob)
                notes[task.label] = outcome.without_result()
                if outcome.by is not None:
                    finished[task.label] = self._finished(task, outcome)
        changes = None if changes is None else self._changes(changes)
        restored = Restored(
            checkpoint, stored, orphans, finished, notes, outcomes, edit, self.misfits
        )
        return Position(state, frontier, step, changes, restored)

    # The state

    def _keys(self) -> tuple[dict[str, Tracked], dict[str, bytes]]:
        """The bytes of the keys that the graph has, under today's names; and of the others."""
        image = self.checkpoint.image
        stored, orphans = {}, dict[str, bytes]()
        for name, blob in blobs_of(image).items():
            if name in RESERVED:
                orphans |= {name: bytes(blob)} if name == RECORDED else {}
                continue
            key = key_name(self.plan, name)
            if key != name and key in image:
                key = name  # a run has used the new name since; the older value must not win
            if self._is_known(key, "A value of"):
                stored[key] = Tracked(key, blob)
            else:
                orphans[key] = bytes(blob)
        return stored, orphans

    def _state(self, stored: Mapping[str, Tracked], edited: Sequence[Write]) -> State:
        layout = self.plan.layout
        needed = self.plan.output.key_set.union(dict(edited), *(keys for _, keys in layout.owners))
        unread = {
            key: each
            for key, each in stored.items()
            if len(each.blob) > _WORTH_LEAVING and key in layout.folds and key not in needed
        }
        values = {key: each.read() for key, each in stored.items() if key not in unread}
        values.update(edited)
        unvalidated: frozenset[str] = frozenset()
        for validator, owned in layout.owners:
            conformed = validator.conformed(values, owned)
            values |= conformed.changed
            unvalidated |= conformed.unvalidated
            self.misfits += [self._wrong_type(key, values[key]) for key in conformed.doubtful]
        return storable_state(layout, values, unvalidated, unread)

    def _wrong_type(self, key: str, value: Any) -> Mistake:
        field = self.plan.layout.fields[key]
        text = (
            f"the thread holds {value!r:.60} for {key!r}, which {schema_name(field.schema, key)} "
            f"declares as {type_name(field.annotation)} and refuses. Replace it with update_state; "
            "or, if the field's validator made it, have the field accept its validator's result."
        )
        return Mistake("wrong-type", text, key=key)

    def _is_known(self, key: str, subject: str) -> bool:
        plan = self.plan
        if key in plan.layout.fields:
            return True

        def describe() -> str:
            new = nearest(key, plan.layout.fields) or "new name"
            return (
                f"{subject} {key!r} is stored in the thread, but {schema_name(plan.state.schema)} "
                f"has no such key now, so no node sees it. If it was renamed, use compile(renamed="
                f"{{{key!r}: {new!r}}}); if it is obsolete, silence this by its name."
            )

        self.misfits.append(Mistake("stored-key-unknown", describe, key=key))
        return False

    def _writes(self, pairs: Iterable[Sequence[Any]]) -> list[Write]:
        """Stored writes under today's key names."""
        renamed = [(key_name(self.plan, key), value) for key, value in pairs]
        return [write for write in renamed if self._is_known(write[0], "A pending write to")]

    def _reserved(self, name: str, subject: str) -> Any:
        image = self.checkpoint.image
        return decode(image[name], subject) if name in image else ()

    def _changes(self, empty: Changes) -> Changes | None:
        if CHANGES in self.checkpoint.image or isinstance(empty, WriteLog):
            return type(empty)(self._writes(self._reserved(CHANGES, "the stored changes")))
        return None  # an imported subgraph has no such record, so any key may have been written

    # The step

    def _frontier(self) -> Frontier:
        plan, checkpoint, extra = self.plan, self.checkpoint, self.checkpoint.extra
        sends = self._reserved(SENDS, "the stored Sends")
        names = sorted(self._targets(checkpoint.next))
        scheduled_as = [*checkpoint.next, *(send.node for send in sends)] if plan.renamed else ()
        given = None
        if INPUT in checkpoint.image:
            writes = self._writes(self._reserved(INPUT, "the stored input"))
            given = Update(
                plan.start.name, writes, self._still_valid(writes, extra.get("validated", ()))
            )
        return Frontier(
            plan,
            nodes=[plan.node(name) or plan.gone(name) for name in names],
            sends=self._targets(sends),
            joins=dict(self._joins(extra.get("joins", {}))),
            deferred=frozenset(self._targets(extra.get("deferred", ()))),
            commanded=self._targets(extra.get("commanded", ())),
            fired=extra.get("fired", ()),
            input=given,
            stored_names={node_name(plan, name): name for name in scheduled_as},
        )

    def _targets(self, stored: Iterable[Any]) -> list[Any]:
        return [
            Send(node_name(self.plan, each.node), each.arg, timeout=each.timeout)
            if isinstance(each, Send)
            else node_name(self.plan, each)
            for each in stored
        ]

    def _joins(self, stored: dict[str, list[str]]) -> Iterator[tuple[str, frozenset[str]]]:
        known = self.plan.joins
        for key, sources in stored.items():
            seen = frozenset(self._targets(sources))
            target = node_name(self.plan, key.rpartition(":")[2])
            joins = [j for j in known.values() if j.target == target and seen <= {*j.sources}]
            if joins:
                yield (key if key in known else joins[0].key), seen
            else:
                text = (
                    f"the thread's join into {target!r} has heard from {listed(sorted(seen))}, but "
                    "the graph has no such join now. If a node was renamed, use "
                    "compile(renamed={...})."
                )
                self.misfits.append(Mistake("stored-node-unknown", text, node=target))

    def _finished(self, task: Task, outcome: Outcome) -> Finished:
        node = task.node
        if node.handler and node_name(self.plan, outcome.by or "") != node.name:
            node = node.handler
        writes = self._writes(outcome.writes)
        validated = self._still_valid(writes, outcome.validated)
        update = Update(node.name, writes, validated, outcome.ran_subgraph)
        commanded, routed = self._targets(outcome.commanded), self._targets(outcome.routed)
        return Finished(task, node, update, commanded, routed, is_replayed=True)

    def _still_valid(self, writes: Sequence[Write], validated: Sequence[str]) -> dict[str, Any]:
        """Of the writes that had passed their fields, those that today's schema takes on trust."""
        return {
            key: value
            for validator, owned in self.plan.layout.owners
            for key, value in writes
            if key in validated and key in owned and validator.vouches_for(key, value)
        }


def _can_be_stored(value: Any) -> bool:
    try:
        encode(value)
    except UnstorableValueError:
        return False
    return True
