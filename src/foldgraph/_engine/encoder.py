"""Turning a run's live state, frontier and tasks into the bytes that a checkpoint holds."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from foldgraph._codec import encode, join_lists
from foldgraph._engine.run import Run
from foldgraph._engine.schedule import Frontier
from foldgraph._engine.task import Task
from foldgraph._state.fold import State, Write
from foldgraph._storage.checkpoint import CHANGES, INPUT, SENDS
from foldgraph._storage.outcome import Outcome
from foldgraph._wording import listed
from foldgraph.errors import UnstorableValueError
from foldgraph.types import Send

_LONG_TEXT = 4096


class Encoder:
    """Encodes every key at every step, since any object may have been edited in place."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.untracked = run.plan.layout.untracked
        self._texts: dict[str, tuple[str | bytes, bytes]] = {}

    def state(self, values: Mapping[str, Any], tasks: Sequence[Task]) -> dict[str, bytes]:
        """The image of the keys. `tasks` made these values, and answer for what can't be stored."""
        image = {}
        for key, value in values.items():
            try:
                if type(value) in (str, bytes) and len(value) > _LONG_TEXT:
                    image[key] = self._text(key, value)
                else:
                    image[key] = encode(value, key)
            except UnstorableValueError as error:
                writers = [task for task in tasks if any(each == key for each, _ in task.writes)]
                raise _blamed(error, writers or tasks) from None
        return image

    def after_input(
        self, before: State, image: dict[str, bytes], after: State, tasks: Sequence[Task]
    ) -> dict[str, bytes]:
        """`state`, for a step in which none of the user's code could reach the values of `image`.

        Then the same object does mean the same bytes, and a longer list needs only its new items.
        """
        made: dict[str, bytes] = {}
        for key, value in after.stored().items():
            old = before.values.get(key) if key in image and key not in after.channels else None
            if old is not None and old is value:
                made[key] = image[key]
            elif type(old) is type(value) is list and _begins_with(value, old):
                made[key] = join_lists(image[key], self.state({key: value[len(old) :]}, tasks)[key])
            else:
                made |= self.state({key: value}, tasks)
        return made

    def _text(self, key: str, value: str | bytes) -> bytes:
        """Text cannot be edited in place, so here the same object does mean the same bytes."""
        if key not in self._texts or self._texts[key][0] is not value:
            self._texts[key] = (value, encode(value, key))
        return self._texts[key][1]

    def frontier(self, frontier: Frontier, tasks: Sequence[Task]) -> dict[str, bytes]:
        """The reserved part of the image."""
        image = {}
        try:
            if frontier.input:
                image[INPUT] = self._pairs(frontier.input)
            if frontier.sends:
                image[SENDS] = encode(self._targets(frontier.sends), "Sends")
            if self.run.changes is not None:
                image[CHANGES] = self._pairs(self.run.changes)
        except UnstorableValueError as error:
            raise _blamed(error, tasks) from None
        return image

    def written(self, tasks: Sequence[Task]) -> tuple[list[list[Any]], bytes]:
        """Who wrote which keys, and what."""
        writers, values = [], []
        for task in tasks:
            keys = []
            for key, value in task.writes:
                if key not in self.untracked:
                    keys.append(key)
                    values.append(value)
            writers.append([task.label, task.acting.name, keys])
        try:
            return writers, encode(values, "writes")
        except UnstorableValueError:
            for task in tasks:
                self.outcome(task, finished=True)
            raise

    def outcome(self, task: Task, *, finished: bool) -> bytes:
        """How far `task` got."""
        outcome = Outcome(interrupts=list(task.asked), error=task.stored_error)
        outcome.answers, outcome.paused_at = task.answers, task.paused_at
        outcome.inherited = task.inherited
        if finished:
            outcome.by, outcome.ran_subgraph = task.acting.name, task.ran_subgraph
            outcome.writes = [list(each) for each in task.writes if each[0] not in self.untracked]
            outcome.commanded = self._targets(task.commanded)
            outcome.validated = [key for key, _ in task.writes if key in task.validated]
            outcome.routed = self._targets(task.routed)
        try:
            return outcome.encoded()
        except UnstorableValueError as error:
            raise _blamed(_by_key(outcome.writes) or error, [task]) from None

    def _pairs(self, writes: Iterable[Write]) -> bytes:
        pairs = [[key, value] for key, value in writes if key not in self.untracked]
        try:
            return encode(pairs, "writes")
        except UnstorableValueError as error:
            raise _by_key(pairs) or error from None

    def _targets(self, targets: Sequence[Any]) -> list[Any]:
        if not self.untracked:
            return list(targets)
        return [
            Send(each.node, self._tracked(each.arg), timeout=each.timeout)
            if isinstance(each, Send)
            else each
            for each in targets
        ]

    def _tracked(self, arg: Any, depth: int = 2) -> Any:
        """A `Send` often carries the state, or a dict that holds it."""
        if type(arg) is not dict or not depth:
            return arg
        return {k: self._tracked(v, depth - 1) for k, v in arg.items() if k not in self.untracked}


def _begins_with(items: list[Any], start: list[Any]) -> bool:
    return len(items) >= len(start) and all(map(operator.is_, items, start))


def _by_key(writes: Iterable[Sequence[Any]]) -> UnstorableValueError | None:
    """The error of the first write that can't be stored, with a path that starts at its key."""
    for key, value in writes:
        try:
            encode(value, key)
        except UnstorableValueError as error:
            return error
    return None


def _blamed(error: UnstorableValueError, tasks: Sequence[Task]) -> UnstorableValueError:
    for task in tasks:
        task.rejected = True
    if names := [task.name for task in tasks if task.node.callee]:
        error.add_note(f"It came from {listed(names)}. Nothing of that step was committed.")
    return error
