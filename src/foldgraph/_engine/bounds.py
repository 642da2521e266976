"""The recursion limit and `Limits`, and explaining a run that hit one."""

from __future__ import annotations

import math
import time
from collections import Counter, deque
from collections.abc import Sequence
from typing import Any

from foldgraph._engine.position import Position
from foldgraph._engine.task import Task
from foldgraph._state.copying import same
from foldgraph._state.fold import State, StepRejected, Update
from foldgraph._wording import listed
from foldgraph.errors import GraphRecursionError, LimitExceededError, UnstorableValueError
from foldgraph.types import Limits

WATCHED_STEPS = 120
"""A run without `Limits` is watched only this close to its recursion limit."""

_NO_LIMITS = Limits()


class StepTimeoutError(LimitExceededError, TimeoutError):
    """A step took longer than its graph's `step_timeout`."""


class Bounds:
    """Checks a run before each step, and remembers enough of it to say what went round."""

    def __init__(
        self,
        position: Position,
        limits: Limits | None,
        step_timeout: float | None,
        recursion_limit: int,
        last_step: int,
    ) -> None:
        self.limits = limits or _NO_LIMITS
        self._position = position
        self._step_timeout = step_timeout
        self._recursion_limit = recursion_limit
        self._last_step = last_step
        self._run_deadline = self.limits.seconds and time.monotonic() + self.limits.seconds
        self.deadline = self._run_deadline
        self._overran = False
        self._visits: Counter[str] = Counter()
        self._recent: deque[tuple[str, ...]] = deque(maxlen=WATCHED_STEPS)
        self._values: dict[str, Any] = {}
        self._changed_in: dict[str, int] = {}

    def check(self, position: Position) -> None:
        """Raise if the step that is due at `position` may not run."""
        self._position, tasks = position, position.frontier.tasks
        self._note_changes()
        if position.step > self._last_step:
            state = "though it had just finished" if not tasks else "without reaching END"
            raise GraphRecursionError(
                f"Recursion limit of {self._recursion_limit} reached {state}.{self._story()}\n"
                "Give the loop a way out, or raise the limit with "
                f'config={{"recursion_limit": {self._recursion_limit * 2}}}.'
            )
        if not tasks:
            return
        self.start_step()
        if self.is_late():
            raise self.out_of_time(tasks)
        self._visits.update(task.node.name for task in tasks)
        for task in tasks:
            most = self.limits.visits.get(task.node.name)
            if most and self._visits[task.node.name] > most:
                raise LimitExceededError(
                    f"Node {task.node.name!r} was due again after its limit of {most} visits."
                    f"{self._story()}\nGive the loop a way out, or raise Limits(visits=)."
                )
        self._recent.append(tuple(dict.fromkeys(task.node.name for task in tasks)))

    def start_step(self) -> None:
        """Count the step's time from now."""
        if seconds := self._step_timeout:
            self.deadline = min(time.monotonic() + seconds, self._run_deadline or math.inf)

    def node_returned(self) -> None:
        """Note whether sync code, which cannot be cancelled, outlasted its step's time."""
        if self.deadline != self._run_deadline and self.is_late():
            self._overran = True

    def is_late(self) -> bool:
        return bool(self.deadline and time.monotonic() >= self.deadline)

    def out_of_time(self, tasks: Sequence[Task]) -> LimitExceededError:
        names = listed(task.node.name for task in tasks)
        if self.deadline != self._run_deadline:
            return StepTimeoutError(
                f"Timed out: {names} took more than {self._step_timeout} seconds in step "
                f"{self._position.step}. Make it do less, or raise the graph's step_timeout."
            )
        return LimitExceededError(
            f"The run passed its limit of {self.limits.seconds} seconds at {names}, in step "
            f"{self._position.step}.{self._story()}\nMake it do less, or raise Limits(seconds=)."
        )

    def check_result(self, state: State, updates: Sequence[Update]) -> None:
        """Raise if the state that `updates` made is too large, or too late, to commit."""
        if self.limits.state_bytes:
            self._check_size(state, updates, self.limits.state_bytes)
        if self._overran:
            raise self.out_of_time(self._position.frontier.tasks)

    def _check_size(self, state: State, updates: Sequence[Update], most: int) -> None:
        state.holding(state.unread)
        sizes = Counter({key: _stored_size(value) for key, value in state.stored().items()})
        if sizes.total() > most:
            largest = ", ".join(f"{key!r} ({size:,} bytes)" for key, size in sizes.most_common(3))
            error = LimitExceededError(
                f"After {listed(each.name for each in updates)} in step {self._position.step}, the "
                f"state would take {sizes.total():,} bytes, over its limit of {most:,}. Its "
                f"largest keys are {largest}.\nTrim them, with foldgraph.reducers.keep_last for "
                "one, or raise Limits(state_bytes=)."
            )
            raise StepRejected(error, updates)

    def _note_changes(self) -> None:
        state = self._position.state
        for key in state.written:
            value, before = state.values.get(key), self._values.get(key, self)
            # The same object may have been edited in place; only its length is cheap to follow.
            length = len(value) if isinstance(value, list | dict | set) else None
            if before is self or before[1] != length or not same(before[0], value):
                self._changed_in[key] = self._position.step
            self._values[key] = (value, length)

    def _story(self) -> str:
        """What the last steps did: the cycle, and the keys that it no longer changes."""
        recent = list(self._recent)
        period = _period(recent)
        if period is None:
            names = [" + ".join(step) for step in recent[-8:]]
            return f" Its last steps were {' -> '.join(names)}." if names else ""
        names = [" + ".join(step) for step in recent[-period:]]
        story = f" It was going round {' -> '.join([*names, names[0]])}."
        last_round = self._position.step - period
        stuck = [
            f"{key!r} = {value!r:.60}"
            for key, value in self._position.state.values.items()
            if self._changed_in.get(key, last_round) <= last_round
        ]
        if stuck:
            more = f" and {len(stuck) - 5} more" if len(stuck) > 5 else ""
            story += (
                f"\nThese keys had stopped changing: {'; '.join(stuck[:5])}{more}. If a router "
                "waits on one of them, a node has to change or clear it."
            )
        return story


def _period(steps: Sequence[tuple[str, ...]]) -> int | None:
    """The length of the cycle that explains most of the end of `steps`."""

    def explained(period: int) -> int:
        pairs = zip(reversed(steps), reversed(steps[:-period]), strict=False)
        return next(
            (at for at, (one, other) in enumerate(pairs) if one != other), len(steps) - period
        )

    periods = [each for each in range(1, len(steps) // 2 + 1) if explained(each) >= each]
    return max(periods, key=explained, default=None)


def _stored_size(value: Any, depth: int = 3) -> int:
    """The size of what can be stored of `value`; a client or a lock in it counts as nothing."""
    from foldgraph._codec import encode

    try:
        return len(encode(value))
    except UnstorableValueError:
        parts = value.values() if isinstance(value, dict) else value
        if depth and isinstance(value, dict | list | tuple):
            return sum(_stored_size(part, depth - 1) for part in parts)
        return 0
