"""One stored step in today's terms: under today's names, and migrated if it has to be."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from foldgraph._codec import decode, decode_repairable
from foldgraph._engine.plan import Plan
from foldgraph._engine.position import Position
from foldgraph._engine.schedule import Frontier
from foldgraph._engine.task import Label, Target
from foldgraph._engine.threads.load import load, storable_state
from foldgraph._engine.threads.migrate import key_name, migrated, node_name
from foldgraph._lazy import lazy
from foldgraph._state.copying import ATOMS
from foldgraph._state.fold import Write
from foldgraph._storage.archive import Entry
from foldgraph._storage.checkpoint import CHANGES, INPUT, RESERVED, SENDS, Checkpoint
from foldgraph._storage.outcome import EDIT, Outcome
from foldgraph._value import NOTHING
from foldgraph.analysis._steps import COMMAND
from foldgraph.deploy._growing import WholeValues


class StoredStep:
    """The step from `before`, if anything was before it, to `after`.

    Args:
        outcomes: Those of `before`.

    Attributes:
        names: The nodes that wrote in it.
    """

    def __init__(
        self,
        plan: Plan,
        thread: str,
        before: Checkpoint | None,
        after: Checkpoint,
        outcomes: Mapping[str, bytes],
        values: WholeValues,
    ) -> None:
        self._values = values
        self.plan, self.thread, self.before, self.after = plan, thread, before, after
        self.is_outdated = after.version != plan.version
        self.names = [node_name(plan, node) for task, node, _ in after.writers if task is not None]
        has_edit = any(node == COMMAND for _, node, _ in after.writers)
        self._edit = outcomes.get(EDIT) if has_edit else None

    def position(self, *, with_edit: bool = True) -> Position:
        """Where it began, loaded anew."""
        if self.before is None:
            return Position(storable_state(self.plan.layout, NOTHING), Frontier(self.plan), 0)
        outcomes = {EDIT: self._edit} if self._edit and with_edit else {}
        return self._values.load(self.plan, self._entry(self.before, outcomes))

    def edit(self) -> Outcome | None:
        """What `Command(update=, goto=)` added to it, decoded anew."""
        return Outcome(**decode_repairable(self._edit)) if self._edit else None

    def writes(self) -> list[tuple[Label, str, list[Write]]]:
        """The label, node and writes of each task, decoded anew."""
        plan, stored = (
            self.plan,
            self.after.writes(decode_repairable if self.is_outdated else decode),
        )
        return [
            (label, node_name(plan, node), [(key_name(plan, key), value) for key, value in writes])
            for label, node, writes in stored
        ]

    @lazy
    def written(self) -> set[str]:
        writers = (keys for task, _, keys in self.after.writers if task is not None)
        return {key_name(self.plan, key) for keys in writers for key in keys}

    # The state on either side

    @lazy
    def old(self) -> dict[str, bytes]:
        return self._upgraded(self.before) if self.before else {}

    @lazy
    def new(self) -> dict[str, bytes]:
        return self._upgraded(self.after)

    @lazy
    def reshaped(self) -> set[str]:
        """The keys that a migration changes. Their recorded writes have the wrong shape."""
        found = set()
        for checkpoint, upgraded in ((self.before, self.old), (self.after, self.new)):
            if self.is_outdated and checkpoint and upgraded:  # it is empty before the first input
                stored = self._image(checkpoint)
                found |= {key for key in stored | upgraded if stored.get(key) != upgraded.get(key)}
        return found

    def unexplained(self) -> dict[str, Any]:
        """The new values that no write leads to: those migrated, and those edited in place."""
        found = {}
        for key in self.new.keys() & self.plan.layout.folds.keys():
            has_changed = self.old.get(key, self.new[key]) != self.new[key]
            if key in self.reshaped:
                found[key] = decode(self.new[key], key)
            elif has_changed and key not in self.written and not self._edit:
                value = decode(self.new[key], key)
                found |= {} if type(value) in ATOMS else {key: value}
        return found

    def _upgraded(self, checkpoint: Checkpoint) -> dict[str, bytes]:
        if self.is_outdated:
            checkpoint = migrated(self.plan, self._entry(checkpoint, {}), is_head=False).checkpoint
        return self._image(checkpoint)

    def _image(self, checkpoint: Checkpoint) -> dict[str, bytes]:
        image = checkpoint.image
        return {key_name(self.plan, key): image[key] for key in image if key not in RESERVED}

    def _entry(self, checkpoint: Checkpoint, outcomes: Mapping[str, bytes]) -> Entry:
        if self.is_outdated:  # a migration would fold in what is pending, which this step writes
            image = {k: checkpoint.image[k] for k in checkpoint.image if k not in (INPUT, CHANGES)}
            checkpoint = dataclasses.replace(checkpoint, image=image)
        return Entry(self.thread, checkpoint, outcomes)

    # What followed it

    @lazy
    def frontier(self) -> Frontier:
        image = {SENDS: self.after.image[SENDS]} if SENDS in self.after.image else {}
        extra = self.after.extra | {"version": self.plan.version}
        outline = dataclasses.replace(self.after, image=image, extra=extra)
        return load(self.plan, Entry(self.thread, outline, {}), is_head=False).frontier

    @lazy
    def commands(self) -> list[Target]:
        """The targets that its tasks' `Command`s chose. Which task chose which is not stored."""
        frontier = self.frontier
        chosen = [frontier.sends[t] if isinstance(t, int) else t for t in frontier.commanded]
        return [each for each in chosen if getattr(each, "node", each) in self.plan.nodes]
