"""Turning a run's state, frontier and results into the bytes that a checkpoint holds.

What a run returns must be what another process loads, even if a node edits the state in place. Yet
a step should cost what it changed. `Tracked` follows each key cheaply, and misses only an edit
inside an old item. Encoding the whole key and comparing the bytes finds that. It is always done
where the run comes to rest, and between steps when it is cheap or there is reason for doubt:
docs/architecture.md lists the occasions, and `_compare` and `_is_unproven` decide them.
"""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from typing import Any

from foldgraph._codec import encode, header_of
from foldgraph._engine.plan import Plan
from foldgraph._engine.position import Position
from foldgraph._engine.task import Finished, Target
from foldgraph._state.copying import ATOMS
from foldgraph._state.fold import State, StepRejected, Update, Write
from foldgraph._storage.checkpoint import CHANGES, INPUT, SENDS
from foldgraph._storage.image import Blob, Writes
from foldgraph._storage.outcome import Outcome
from foldgraph._storage.tracking import Tracked, Written
from foldgraph._value import NOTHING
from foldgraph._wording import listed
from foldgraph.constants import START
from foldgraph.errors import UnstorableValueError
from foldgraph.types import Send

_ALWAYS_COMPARED = 8192
"""So many bytes are compared at every step. Each key counts for at least `_COST_OF_A_KEY`."""
_COST_OF_A_KEY = 256
_SHARE_OF_TIME = 20
_SECONDS_PER_BYTE = 4e-9
"""What comparing is taken to cost, until it has been measured."""

_WORTH_BORROWING = 16_384


class Encoder:
    """Encodes the steps of one run, each by what it changed since the last.

    A subgraph's is given the `lender` around it, which has the bytes of most of its input.
    """

    def __init__(self, plan: Plan, *, is_always_exact: bool, lender: Encoder | None = None) -> None:
        self._layout = layout = plan.layout
        self._experience = plan.experience
        self._is_always_exact: bool = is_always_exact or bool(lender and lender._is_always_exact)
        self._tracked: dict[str, Tracked] = {}
        self._borrowed: Mapping[str, Tracked] = lender._tracked if lender else NOTHING
        self._rebuilt = layout.impure.union(*(keys for _, keys in layout.owners))
        self._compared_at = time.perf_counter()
        self._seconds_per_byte = _SECONDS_PER_BYTE

    def resume(self, stored: Mapping[str, Tracked], state: State) -> None:
        """Go on from a state that was loaded from `stored`."""
        self._tracked = dict(stored)
        values = state.stored()
        converted = [k for k, each in stored.items() if k in values and values[k] is not each.value]
        self.take(state, converted)

    def forget(self) -> None:
        """Let go of the values, once the run is over."""
        self._tracked, self._borrowed = {}, NOTHING

    def take(self, state: State, keys: Iterable[str]) -> None:
        """Encode these keys whole."""
        values = state.stored()
        for key in values.keys() & keys:
            tracked = self._tracked[key] = Tracked(key, b"")
            tracked.hold(values[key], _encoded(values[key], key, ()))

    def blobs(self, state: State) -> dict[str, Blob]:
        """The bytes that it has for each key of `state`."""
        return {key: self._tracked[key].blob for key in (*state.stored(), *state.unread)}

    def step(
        self,
        position: Position,
        updates: Sequence[Update],
        exact: Container[str],
        only: Collection[str] | None = None,
    ) -> tuple[dict[str, Blob], Writes]:
        """Encode the state after `updates`, or `only` some keys. The `exact` ones are compared.

        Gives the bytes of each key, and those of each write.

        Raises:
            StepRejected: A value cannot be stored.
        """
        state, known = position.state, self._tracked
        values = state.stored()
        if only is not None:
            values = {key: values[key] for key in only if key in values}
        blobs: dict[str, Blob] = {}
        try:
            written, writes = self._writes(updates, only)
            inexact = []
            for key, value in values.items():
                tracked = known.get(key) or known.setdefault(key, Tracked(key, b""))
                tracked.follow(value, written.get(key, ()), key not in self._rebuilt)
                if self._borrowed and key in self._borrowed and key in written:
                    tracked.is_exact = False  # its bytes are older than this step
                if not tracked.is_exact:
                    if key in written and self._went_into_old_items(tracked, written[key]):
                        tracked.compare()
                    else:
                        inexact.append(tracked)
                blobs[key] = tracked.blob
            if inexact:
                for tracked in self._compare(inexact, exact, self._is_unproven(position, updates)):
                    blobs[tracked.key] = tracked.blob
        except UnstorableValueError as error:
            raise self._rejection(error, values, updates) from None
        for update in updates:
            self._experience.finished.add(update.name)
            self._borrowed = NOTHING
        for key in state.unread:
            blobs[key] = known[key].blob
        return blobs, writes

    def _writes(
        self, updates: Sequence[Update], only: Collection[str] | None
    ) -> tuple[dict[str, list[tuple[Any, bytes]]], Writes]:
        """Each write with its bytes, by key; and those bytes in order."""
        by_key: dict[str, list[tuple[Any, bytes]]] = {}
        writes, known = Writes([], []), self._tracked
        for update in updates:
            for key, value in update.writes:
                if key in self._layout.untracked or not (only is None or key in only):
                    continue
                may_borrow = self._borrowed and update.name == START
                blob = (may_borrow and self._borrow(key, value)) or (
                    known[key].encoded(value) if key in known else encode(value, key)
                )
                by_key.setdefault(key, []).append((value, blob))
                writes.keys.append(key)
                writes.blobs.append(blob)
        return by_key, writes

    def _went_into_old_items(self, tracked: Tracked, written: Written) -> bool:
        """Whether a reducer of the user's has made fewer new entries than it was given."""
        if tracked.key not in self._layout.impure or self._borrowed:
            return False
        given = (len(each) if type(each) in (list, dict) else 1 for each, _ in written)
        return tracked.new_entries < sum(given)

    def _borrow(self, key: str, value: Any) -> bytes | None:
        known = self._borrowed.get(key)
        if known and len(known.blob) >= _WORTH_BORROWING and known.stands_for(value):
            return bytes(known.blob)
        return None

    def _is_unproven(self, position: Position, updates: Sequence[Update]) -> bool:
        """Whether a node on either side of this checkpoint may still turn out to edit the state."""
        finished, stopped = self._experience.finished, self._experience.stopped
        if not updates:
            return False  # no node has run since the state was loaded or made
        if self._is_always_exact or any(update.name not in finished for update in updates):
            return True
        # Only with an exact checkpoint before it can the edits of a node that pauses be undone.
        due = {task.node.name for task in position.frontier.tasks}
        return not (due <= finished and due.isdisjoint(stopped))

    def _compare(
        self, inexact: Sequence[Tracked], exact: Container[str], everything: bool
    ) -> list[Tracked]:
        """Compare those keys that are due for it, and give the ones that had been edited."""
        now, edited = time.perf_counter(), self._experience.edited_keys
        size = sum(len(each.blob) + _COST_OF_A_KEY for each in inexact)
        everything |= now - self._compared_at >= _SHARE_OF_TIME * size * self._seconds_per_byte
        allowance, found = _ALWAYS_COMPARED, []
        for each in inexact:
            cost = len(each.blob) + _COST_OF_A_KEY
            if cost <= allowance:
                allowance -= cost
            elif not (everything or each.key in edited or each.key in exact):
                continue
            if each.compare():
                edited.add(each.key)
                found.append(each)
        if everything:
            self._compared_at = time.perf_counter()
            # A thread that was kept waiting would measure too much, and then compare too seldom.
            measured = (self._compared_at - now) / size
            self._seconds_per_byte = min(measured, 4 * self._seconds_per_byte)
        return found

    def unstored_edits(self, stored: Mapping[str, Blob], keys: Container[str]) -> list[Write]:
        """Those of `keys` that steps have edited unnoticed since they had the bytes `stored`."""
        edits = []
        for key, tracked in self._tracked.items():
            if not tracked.is_exact and key in keys and tracked.blob is stored.get(key):
                try:
                    if tracked.compare():
                        self._experience.edited_keys.add(key)
                        edits.append((key, tracked.as_stored()))
                except UnstorableValueError:
                    continue  # the edit cannot be kept, so `as_stored` undoes it
        return edits

    def as_stored(self, state: State) -> State:
        """`state` without what has been edited in place since it was stored."""
        values, restored = state.stored(), {}
        for key in values.keys() & self._tracked.keys() & self._layout.folds.keys():
            if type(values[key]) in ATOMS:
                continue
            blob = bytes(self._tracked[key].blob)
            try:
                is_intact = encode(values[key], key, blob) is blob
            except UnstorableValueError:
                is_intact = False
            if not is_intact:
                restored[key] = Tracked(key, blob).read()
        return state.replacing(restored) if restored else state

    # What is stored beside the keys

    def reserved(self, position: Position, updates: Sequence[Update]) -> dict[str, Blob]:
        """The bytes of the input, the `Send`s and the changes at `position`."""
        frontier, blobs = position.frontier, dict[str, Blob]()
        if frontier.input and frontier.input.writes:
            blobs[INPUT] = self._input(frontier.input)
        if frontier.sends:
            blobs[SENDS] = _encoded(self._targets(frontier.sends), "Sends", updates)
        if position.changes is not None:
            blobs[CHANGES] = _encoded(self._pairs(position.changes.pairs), "writes", updates)
        return blobs

    def _input(self, update: Update) -> bytes:
        """The input as a list of pairs. Each value's bytes serve again when START writes it."""
        pairs, borrowed = self._pairs(update.writes), {}
        pieces = [header_of(pairs)]
        for key, value in pairs:
            blob = self._borrow(key, value) or _encoded(value, key, ())
            pieces += [header_of("kv"), encode(key), blob]
            if len(blob) >= _WORTH_BORROWING and not self._gets_ids(key, value):
                borrowed[key] = Tracked(key, blob)
                borrowed[key].hold(value, blob)
        self._borrowed = borrowed
        return b"".join(pieces)

    def _gets_ids(self, key: str, value: Any) -> bool:
        """Whether the key's reducer may give ids to the items of `value`."""
        if key not in self._layout.preparers:
            return False
        return type(value) is not list or not all(getattr(each, "id", None) for each in value)

    def outcome(self, name: str, notes: Outcome, result: Finished | None = None) -> bytes:
        """How far a task of the node `name` got."""
        if result is None:
            return _encoded_outcome(notes, Update(name, ()))
        return self.with_result(notes, result.update, result.commanded, result.routed)

    def with_result(
        self,
        notes: Outcome,
        update: Update,
        commanded: Sequence[Target] = (),
        routed: Sequence[Target] = (),
    ) -> bytes:
        """The outcome of a task or call that has finished."""
        outcome = dataclasses.replace(
            notes,
            by=update.name,
            writes=self._pairs(update.writes),
            commanded=self._targets(commanded),
            routed=self._targets(routed),
            validated=[key for key, _ in update.writes if key in update.validated],
            ran_subgraph=update.ran_subgraph,
            replaces=[key for key, _ in update.writes if key in self._layout.replaced],
        )
        return _encoded_outcome(outcome, update)

    def _pairs(self, writes: Iterable[Write]) -> list[list[Any]]:
        return [[key, value] for key, value in writes if key not in self._layout.untracked]

    def _targets(self, targets: Sequence[Target]) -> list[Any]:
        if not self._layout.untracked:
            return list(targets)
        return [
            Send(each.node, self._without_untracked(each.arg), timeout=each.timeout)
            if isinstance(each, Send)
            else each
            for each in targets
        ]

    def _without_untracked(self, arg: Any, depth: int = 2) -> Any:
        """A `Send` often carries the state, or a dict that holds it."""
        if type(arg) is not dict or not depth:
            return arg
        kept = (key for key in arg if key not in self._layout.untracked)
        return {key: self._without_untracked(arg[key], depth - 1) for key in kept}

    def _rejection(
        self, error: UnstorableValueError, values: Mapping[str, Any], updates: Sequence[Update]
    ) -> StepRejected:
        """Find the key that cannot be stored, so that the error has its path and its writers."""
        writes = [write for update in updates for write in self._pairs(update.writes)]
        key, error = _first_unstorable([*values.items(), *writes]) or ("", error)
        return _blamed(error, [each for each in updates if each.wrote([key])] or updates)


def _encoded(value: Any, name: str, at_fault: Sequence[Update]) -> bytes:
    try:
        return encode(value, name)
    except UnstorableValueError as error:
        raise _blamed(error, at_fault) from None


def _encoded_outcome(outcome: Outcome, update: Update) -> bytes:
    try:
        return outcome.encoded()
    except UnstorableValueError as error:
        _, by_key = _first_unstorable(outcome.writes) or ("", error)
        raise _blamed(by_key, [update]) from None


def _first_unstorable(writes: Iterable[Sequence[Any]]) -> tuple[str, UnstorableValueError] | None:
    for key, value in writes:
        try:
            encode(value, key)
        except UnstorableValueError as error:
            return key, error
    return None


def _blamed(error: UnstorableValueError, at_fault: Sequence[Update]) -> StepRejected:
    if names := [update.name for update in at_fault if update.name != START]:
        error.add_note(f"It came from {listed(names)}. Nothing of that step was committed.")
    return StepRejected(error, at_fault)
