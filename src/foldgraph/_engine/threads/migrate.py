"""Bringing a checkpoint that an earlier version of the graph stored up to the present one.

This turns bytes into bytes, and stores nothing. The user's functions know only whole states, yet a
paused step holds more: an edit, and writes that have not been folded, all in the old shape. So the
state is migrated with and without them, and each is rewritten to bridge the two results:

- A write stays as it is if it still leads from the one to the other.
- Otherwise the migrated value, or the items that it gained, takes the write's place if that does.
- Otherwise the write is folded in early, and the step's unfinished tasks will see it.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from foldgraph._codec import decode, decode_repairable, encode
from foldgraph._engine.plan import Plan
from foldgraph._state.fold import Write
from foldgraph._state.schema import ROOT
from foldgraph._storage.archive import Entry
from foldgraph._storage.checkpoint import CHANGES, INPUT, RESERVED, SENDS, Checkpoint
from foldgraph._storage.outcome import EDIT, LOG, Outcome
from foldgraph._storage.scheduled import is_finished, scheduled
from foldgraph._wording import function_place
from foldgraph.channels.base import MISSING
from foldgraph.errors import MigrationError, NewerThreadError, UnstorableValueError
from foldgraph.types import Overwrite

Blobs = dict[str, bytes]


def migrated(plan: Plan, entry: Entry, *, is_head: bool) -> Entry:
    """`entry` as the present version would have stored it, under the same id.

    Raises:
        MigrationError: A function is missing or has failed, or the thread is newer than the graph.
    """
    check_version(plan, entry)
    return _Migration(plan, entry, is_head).result()


def migration_step(upgraded: Checkpoint, id: str, created: int) -> Checkpoint:
    """The checkpoint that records a migration. Its tasks keep their ids, and so their progress."""
    extra = {"seed": upgraded.id, "origin": upgraded.source} | upgraded.extra
    extra = {name: value for name, value in extra.items() if name not in ("costs", "put")}
    return dataclasses.replace(
        upgraded,
        id=id,
        parent_id=upgraded.id,
        created=created,
        source="migration",
        step=upgraded.step + 1,
        writers=(),
        written=b"",
        extra=extra,
    )


def check_version(plan: Plan, entry: Entry) -> None:
    """Raise unless the graph has every migration that `entry` needs."""
    stored = entry.checkpoint.version
    if stored > plan.version:
        raise NewerThreadError(
            f"{subject_of(entry)} was stored by version {stored} of the graph, and this code is "
            f"version {plan.version}. Continue it with the newer code."
        )
    for version in range(stored, plan.version):
        if version not in plan.migrations:
            raise MigrationError(
                f"{subject_of(entry)} is at version {stored}, and the graph has no migration from "
                f"version {version} to {version + 1}. Add it: compile(version={plan.version}, "
                f"migrations={{{version}: function}}). If nothing changes, use `dict`."
            )


def subject_of(entry: Entry) -> str:
    """How an error begins that is about `entry`."""
    path = [part.partition(":")[0] for part in entry.checkpoint.ns.split("|") if part]
    within = f"Subgraph {'/'.join(path)!r} of thread" if path else "Thread"
    return f"{within} {entry.thread!r}"


def key_name(plan: Plan, stored: str) -> str:
    """Today's name of a stored key."""
    return stored if stored in plan.layout.fields else plan.renamed.get(stored, stored)


def node_name(plan: Plan, stored: str) -> str:
    """Today's name of a stored node."""
    return stored if stored in plan.nodes else plan.renamed.get(stored, stored)


class _Migration:
    """Every value is decoded anew for each use, as the user's functions are free to edit it."""

    def __init__(self, plan: Plan, entry: Entry, is_head: bool) -> None:
        self.plan = plan
        self.entry = entry
        self.image = entry.checkpoint.image
        self.outcomes = {id: blob for id, blob in entry.outcomes.items() if not id.startswith(LOG)}
        edit = self.outcomes.pop(EDIT, None)
        self.edit = edit if is_head else None
        self.tasks = scheduled(entry.checkpoint, self.edit) if self.outcomes or is_head else {}
        self.finished = [id for id in self.tasks if is_finished(self.outcomes.get(id))]

    def result(self) -> Entry:
        checkpoint = self.entry.checkpoint
        # Before its first input, a thread holds only defaults. The new version has its own.
        is_blank = checkpoint.source == "input" and checkpoint.step < 0
        state = {} if is_blank else self._upgraded(self._stored())
        before = self._upgraded(self._edited()) if self.edit else state
        pending = self._pending()
        settled: dict[str, bytes | None] = {}
        if any(each.writes for each in pending.values()):
            after = self._upgraded(self._with_pending())
            settled = self._bridge(before, pending, after)
        edited = {key: blob for key, blob in before.items() if state.get(key) != blob}
        image = {key: blob for key, blob in state.items() if key in before}
        image = {key: blob for key, blob in (image | settled).items() if blob is not None}
        if self.edit:
            writes = [
                [key, decode(blob, key)] for key, blob in edited.items() if key not in settled
            ]
            edit = Outcome(writes=writes, commanded=_outcome(self.edit).commanded)
            self.outcomes[EDIT] = edit.encoded()
        if given := pending.pop(INPUT, None):
            image[INPUT] = self._encoded(given.writes, "the input")
        for id, outcome in pending.items():
            self.outcomes[id] = self._encoded(outcome.fields(), "a finished task's result")
        self._note_replaced(state)
        if SENDS in self.image:
            image[SENDS] = self.image[SENDS]
        if CHANGES in self.image:
            image[CHANGES] = self._changes(state)
        extra = checkpoint.extra | {"version": self.plan.version}
        extra.pop("validated", None)
        upgraded = dataclasses.replace(checkpoint, image=image, extra=extra)
        return self.entry._replace(checkpoint=upgraded, outcomes=self.outcomes)

    # The old version's states

    def _stored(self) -> dict[str, Any]:
        image = self.image
        return {key: decode_repairable(image[key], key) for key in image if key not in RESERVED}

    def _edited(self) -> dict[str, Any]:
        values = self._stored()
        if self.edit:
            edit = _outcome(self.edit)
            if edit.by:  # from LangGraph, which stores the writes unfolded
                self._fold_old(values, [edit])
            else:
                values.update(map(tuple, edit.writes))
        return values

    def _pending(self) -> dict[str, Outcome]:
        """What is yet to be folded, in fold order: the input, or finished tasks' results by id."""
        pending = {id: _outcome(self.outcomes[id]) for id in self.finished}
        if INPUT in self.image:
            pending[INPUT] = Outcome(writes=decode_repairable(self.image[INPUT], "the input"))
        return pending

    def _with_pending(self) -> dict[str, Any]:
        values = self._edited()
        self._fold_old(values, list(self._pending().values()))
        return values

    def _fold_old(self, values: dict[str, Any], outcomes: Sequence[Outcome]) -> None:
        """Fold writes into an old state. The old reducers are gone, so today's stand in."""
        layout = self.plan.layout
        for key, writes in _by_key(outcomes).items():
            name = key_name(self.plan, key)
            was_plain = any(key in each.replaces for each in outcomes)
            if was_plain or (name not in layout.fields and key not in values and len(writes) == 1):
                values[key] = writes[-1].value if isinstance(writes[-1], Overwrite) else writes[-1]
            elif name in layout.fields:
                try:
                    values[key] = self._folded(name, values.get(key, MISSING), writes)
                except Exception as error:
                    raise self._unfoldable(key, f"its reducer now raises {error!r:.80}") from error
            else:
                raise self._unfoldable(key, "the graph has no such key now to fold it by")
            if values[key] is MISSING:
                del values[key]

    def _folded(self, key: str, value: Any, writes: Sequence[Any]) -> Any:
        layout = self.plan.layout
        if key in layout.folds:
            if value is MISSING and key in layout.starts:
                value = layout.starts[key]()
            return layout.folds[key](value, writes)
        channel = layout.prototypes[key].from_checkpoint(value)
        channel.update(writes)
        return channel.checkpoint()

    def _unfoldable(self, key: str, cause: str) -> MigrationError:
        return MigrationError(
            f"{subject_of(self.entry)} holds a write to {key!r} that its paused step has not "
            f"folded yet, and {cause}. Name a key whose reducer takes the old values, with "
            f"compile(renamed={{{key!r}: ...}}), or let the old code finish that step."
        )

    # The user's functions

    def _upgraded(self, values: dict[str, Any]) -> Blobs:
        """The bytes of each key after all migrations, under today's names."""
        plan = self.plan
        state: Any = values[ROOT] if values.keys() == {ROOT} else values
        for version in range(self.entry.checkpoint.version, plan.version):
            try:
                state = plan.migrations[version](state)
            except Exception as error:
                raise self._failed(version, f"raised {error!r:.200}. Mend it") from error
            if state is None or not (plan.layout.is_root or isinstance(state, Mapping)):
                problem = f"returned {state!r:.60}. Have it return the next version's state, a dict"
                raise self._failed(version, problem)
        if plan.layout.is_root:
            state = {ROOT: state}
        # If a function has set the new name itself, the old one is spent.
        kept = [
            key for key in state if key_name(plan, key) == key or plan.renamed[key] not in state
        ]
        return {
            key_name(plan, key): self._encoded(state[key], key)
            for key in kept
            if key_name(plan, key) not in plan.layout.untracked
        }

    def _failed(self, version: int, problem: str) -> MigrationError:
        place = function_place(self.plan.migrations[version])
        return MigrationError(
            f"{subject_of(self.entry)} was left as it is: the migration from version {version}"
            f"{f' ({place})' if place else ''} {problem}."
        )

    def _encoded(self, value: Any, name: str) -> bytes:
        try:
            return encode(value, name)
        except UnstorableValueError as error:
            raise MigrationError(
                f"{subject_of(self.entry)} was left as it is, because what its migration gave "
                f"cannot be stored. {error}"
            ) from error

    # The new version's step

    def _bridge(
        self, before: Blobs, pending: Mapping[str, Outcome], after: Blobs
    ) -> dict[str, bytes | None]:
        """Rewrite the `pending` writes to lead to `after`. Gives the keys that they cannot."""
        for outcome in pending.values():
            outcome.writes = [[key_name(self.plan, key), value] for key, value in outcome.writes]
            outcome.validated = outcome.replaces = ()
        spare = {key_name(self.plan, k): w for k, w in _by_key(self._pending().values()).items()}
        settled: dict[str, bytes | None] = {}
        for key in {**before, **after, **spare}:
            old, new = before.get(key), after.get(key)
            if self._leads(key, old, spare.get(key, ()), new):
                continue
            writers = [each for each in pending.values() if key in _by_key([each])]
            if not writers and INPUT in pending:  # it has no sibling to conflict with
                writers = [pending[INPUT]]
            for each in writers:
                each.writes = [write for write in each.writes if write[0] != key]
            for candidate in _bridging(key, old, new) if len(writers) == 1 else ():
                if self._leads(key, old, [decode(candidate, key)], new):
                    writers[0].writes = [*writers[0].writes, [key, decode(candidate, key)]]
                    break
            else:
                settled[key] = new
        return settled

    def _leads(self, key: str, old: bytes | None, writes: Sequence[Any], new: bytes | None) -> bool:
        if not writes:
            return old == new
        try:
            encode(writes)  # one that holds an object whose class has gone would not be stored
            return encode(self._folded(key, decode(old) if old else MISSING, writes)) == new
        except Exception:  # whatever a reducer makes of the old shape, or the key is unknown
            return False

    def _note_replaced(self, state: Blobs) -> None:
        """Leave the old values with each task whose subgraph may hand them back: see `stale.py`."""
        plan, old = self.plan, self._by_new_names()
        replaced = {key: blob for key, blob in old.items() if state.get(key) != blob}
        for id, task in self.tasks.items():
            if id in self.finished or not replaced:
                continue
            notes = _outcome(self.outcomes[id]) if id in self.outcomes else Outcome()
            node = plan.nodes.get(node_name(plan, task.node))
            # Only the outermost graph's tasks know where their subgraphs have paused.
            is_nested = self.entry.checkpoint.ns and id in self.outcomes
            if notes.paused_at or is_nested or (node and node.callee and node.callee.graphs()):
                earlier = {key_name(plan, k): each for k, each in notes.before_migration.items()}
                notes.before_migration = earlier | {
                    key: [*earlier.get(key, ()), blob] for key, blob in replaced.items()
                }
                notes.rewritten = [key for key in notes.rewritten if key not in replaced]
                self.outcomes[id] = self._encoded(notes.fields(), "a paused task's progress")

    def _by_new_names(self) -> Blobs:
        """The old version's bytes of each key."""
        return {key_name(self.plan, key): self.image[key] for key in self.image.keys() - RESERVED}

    def _changes(self, state: Blobs) -> bytes:
        """What a subgraph has written so far. A key that was migrated counts as written whole."""
        pairs: list[Write] = decode_repairable(self.image[CHANGES], "the stored changes")
        old = self._by_new_names()
        touched = {key for key in old | state if old.get(key) != state.get(key)}
        kept = [[key, value] for key, value in pairs if key_name(self.plan, key) not in touched]
        if len(kept) < len(pairs):
            kept += [[key, Overwrite(decode(state[key], key))] for key in state if key in touched]
        return self._encoded(kept, "the subgraph's writes")


def _outcome(blob: bytes) -> Outcome:
    return Outcome(**decode_repairable(blob, "a task's saved result"))


def _by_key(outcomes: Any) -> dict[str, list[Any]]:
    grouped: dict[str, list[Any]] = {}
    for outcome in outcomes:
        for key, value in outcome.writes:
            grouped.setdefault(key, []).append(value)
    return grouped


def _bridging(key: str, old: bytes | None, new: bytes | None) -> Iterator[bytes]:
    """Writes that may turn `old` into `new`: the new items of a list, and the value itself."""
    if new is not None:
        was, now = decode(old, key) if old else [], decode(new, key)
        if type(was) is type(now) is list:
            yield encode(now[len(was) :], key)
        yield new
