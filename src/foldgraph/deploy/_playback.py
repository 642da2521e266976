"""Answering a replayed task's calls of models, tools and `@task`s from its recordings."""

from __future__ import annotations

import functools
import threading
from collections.abc import Collection, Sequence
from typing import NamedTuple

from foldgraph._codec import decode_plain
from foldgraph._engine.run import Attempt, Run, Work
from foldgraph._engine.task import Result
from foldgraph._observe.recording import Call, Recording, Tape, Watch, Witness, watched
from foldgraph._storage.ids import Namespace
from foldgraph.analysis import Edit
from foldgraph.deploy._comparing import Differs, value_edits
from foldgraph.errors import GraphBubbleUp

_TO_SEND = "--send, or send=True, lets it go out."


class NotRecorded(GraphBubbleUp):
    """Stops a node at a call that has no recorded response. It is not retried or handled."""


class Mismatch(NamedTuple):
    """A call that is not as recorded. `what` follows the node's name in a sentence."""

    what: str
    detail: str
    edits: list[Edit]

    def by(self, node: str) -> Differs:
        return Differs("request", f"Node {node!r} {self.what}.", self.detail, self.edits)


class Playback(Tape):
    """The recorded calls of one task. Each answers once, in whatever order they are made.

    Args:
        own: The task's recordings.
        inner: Those of the graphs that it called.
        sends: Whether a call that is not among them goes out.
        live_tools: The names of the tools that run, while the calls inside them are answered.

    Attributes:
        subgraphs: The namespaces of the graphs that the task has run.
    """

    def __init__(
        self,
        run: Run,
        own: Sequence[Recording],
        inner: Sequence[Recording],
        *,
        sends: bool,
        live_tools: Collection[str],
    ) -> None:
        super().__init__(run)
        self.mismatch: Mismatch | None = None
        self.subgraphs: set[Namespace] = set()
        self._sends, self._live_tools = sends, live_tools
        self._lock = threading.Lock()
        # The last attempt counts. The earlier ones hold the calls that it did not have to repeat.
        attempts = sorted(own, key=lambda each: (each.has_finished, each.began), reverse=True)
        inner = sorted(inner, key=lambda each: (not each.has_finished, each.began))
        inside = [call for each in inner for call in each.calls]
        self._left = [
            *(call for each in attempts for call in each.calls),
            *(call for call in inside if not call.has_paused),
            # A call that paused was made again with each answer, and its last pause counts.
            *(call for call in reversed(inside) if call.has_paused),
        ]
        self._has_calls = bool(self._left)
        self._owed = list(attempts[0].calls) if attempts and attempts[0].has_finished else []

    def answer(self, call: Call) -> Call | None:
        with self._lock:
            alike = [each for each in self._left if each.kind == call.kind]
            alike = [each for each in alike if each.by_router or not call.by_router]
            named = [each for each in alike if each.name == call.name]
            same = (each for each in named if not _request_edits(each, call))
            recorded = next(same, None)
            nearest = recorded or next(iter(named or alike), None)
            if nearest:
                self._use(nearest)
            if recorded and self.looks_into(call):
                return None
            if recorded and recorded.ending != "lost":
                return recorded
            # A call that goes out is a difference only if a recording says otherwise.
            if not self._sends or (self._has_calls and not recorded):
                self.mismatch = self.mismatch or self._mismatch(
                    call, nearest, is_lost=bool(recorded)
                )
        if self._sends:
            return None
        raise NotRecorded

    def looks_into(self, call: Call) -> bool:
        return call.kind == "tool" and call.name in self._live_tools

    def _use(self, call: Call) -> None:
        for calls in (self._left, self._owed):
            calls[:] = [each for each in calls if each is not call]

    def _mismatch(self, call: Call, nearest: Call | None, *, is_lost: bool) -> Mismatch:
        callee, advice = f"the {call.kind} {call.name!r}", "" if self._sends else _TO_SEND
        if nearest and is_lost:
            reason = f"{decode_plain(nearest.response)} {advice}"
            return Mismatch(f"needs a response of {callee} that could not be recorded", reason, [])
        if nearest:
            other = f"It had called {nearest.name!r}. " if nearest.name != call.name else ""
            return Mismatch(
                f"sends {callee} another request", other + advice, _request_edits(nearest, call)
            )
        if not self._has_calls:
            advice = f"Calls are stored under compile(record=True). {advice}"
        return Mismatch(f"calls {callee}, and no such call is recorded", advice, [])

    def unmade(self) -> Mismatch | None:
        """A recorded call that the task, having finished, did not make."""
        for call in self._owed:
            return Mismatch(f"no longer calls the {call.kind} {call.name!r}", "", [])
        return None


def _request_edits(recorded: Call, call: Call) -> list[Edit]:
    return value_edits("request", recorded.request, call.request)


class Player(Witness):
    """Gives the task that is being replayed, and the graphs that it calls, one `Playback`."""

    tape: Playback

    def has_own_tape(self, attempt: Attempt) -> bool:
        return attempt.run.caller is None

    async def around_node(
        self, attempt: Attempt, on_loop: bool, work: Work, given: object
    ) -> Result:
        perform = functools.partial(work, given)
        if attempt.outer:
            return await self.taped_task(attempt, None, perform)
        if attempt.run.caller:
            self.tape.subgraphs.add(attempt.run.ns)
            return await perform()  # type: ignore[no-any-return]
        self.tape.is_routing = False
        return await watched(Watch(None, self.tape), perform)
