"""`interrupt()`: giving each call its answer, or pausing for one.

`matching.py` says which stored call it is. All answers live with the outermost task, so that one
commit claims an interrupt at any depth.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from foldgraph._engine.matching import LOOSE, Call, StoredCalls
from foldgraph._state.copying import detached, same
from foldgraph._storage.ids import digest, interrupt_id
from foldgraph.channels.base import MISSING
from foldgraph.errors import _REFUSED_INTERRUPT, GraphInterrupt
from foldgraph.types import Interrupt

if TYPE_CHECKING:
    from foldgraph._storage.outcome import Outcome

SHARED_DIGITS = 12
"""The interrupts of one task's calls have ids that begin alike, and may be answered in turn."""


class UnaddressedResume:
    """The value of `Command(resume=value)`, when no recorded interrupt is waiting for it.

    That happens at a breakpoint, and for an interrupt that an earlier release or LangGraph stored.
    The first `interrupt()` to ask takes it. Parallel nodes may race, so `take` is atomic.

    Attributes:
        interrupt_id: The id that it was also filed under. If that is asked for, it is used up.
    """

    def __init__(self, value: Any, interrupt_id: str | None) -> None:
        self.interrupt_id = interrupt_id
        self._left = [value]

    def take(self) -> Any:
        """The value, or `MISSING` if it has been taken."""
        try:
            return self._left.pop()
        except IndexError:
            return MISSING


class Asker(NamedTuple):
    """Where an attempt's interrupts belong.

    Attributes:
        prefix: How their ids begin, if the attempt is in a call of some task; else nothing.
        notes: What the thread knows of the attempt's own task, if its graph is stored.
        top: What it knows of the outermost task around it, which holds the answers.
        unaddressed: Gives the answer that was not for any interrupt, if this step may use it.
        is_edited: Whether a `Command` has edited its step, or a step around that.
    """

    scope: str
    route: str
    prefix: str
    notes: Outcome | None
    top: Outcome | None
    unaddressed: Callable[[str, bool], Any]
    is_edited: bool


class Interrupts:
    """The `interrupt()` calls of one attempt."""

    def __init__(self, asker: Asker) -> None:
        self._asker = asker
        self._positions = itertools.count()
        self._guesses: dict[str, tuple[Call, Interrupt]] = {}
        stored = asker.top.calls if asker.top else {}
        calls = {id: Call(*each) for id, each in list(stored.items())}
        self._stored = StoredCalls(
            {
                id: call._replace(route=asker.route)
                for id, call in calls.items()
                if call.scope == asker.scope or (call.scope, call.route) == (LOOSE, asker.route)
            },
            is_edited=asker.is_edited,
        )

    def ask(self, value: Any, response_schema: Any) -> Any:
        """The answer to the next interrupt. Raises `GraphInterrupt` if there is none yet."""
        adapter = None
        if response_schema is not None and not isinstance(response_schema, dict):
            from pydantic import TypeAdapter

            adapter = TypeAdapter(response_schema)
            response_schema = adapter.json_schema()
        position = next(self._positions)
        asked = Interrupt(value, self._derived_id(position, value), response_schema=response_schema)
        notes, top = self._asker.notes, self._asker.top
        if top is None:
            raise GraphInterrupt((asked,))
        answers = notes.answers if notes and asked.id in notes.answers else top.answers
        if asked.id not in answers or asked.id in top.calls:  # else it was stored by position alone
            asked.id, answers = self._match(asked, position, top), top.answers
        if (unaddressed := self._asker.unaddressed(asked.id, asked.id in answers)) is not MISSING:
            answers[asked.id] = unaddressed
        if asked.id not in answers:
            raise GraphInterrupt((asked,))
        answer = detached(answers[asked.id])  # the node may edit it, and run again
        try:
            return adapter.validate_python(answer) if adapter else answer
        except ValueError as error:
            vars(error)[_REFUSED_INTERRUPT] = asked
            raise

    def _match(self, asked: Interrupt, position: int, top: Outcome) -> str:
        """The id of the stored interrupt that `asked` is, or of the new one that it becomes."""
        call = Call.here(self._asker.scope, self._asker.route, position, asked.value)
        id = self._stored.by_value(call)
        if id is None and (taken := self._stored.guessed_wrong(call)) in self._guesses:
            earlier_call, earlier = self._guesses[taken]
            earlier.id = _record(earlier.id, earlier_call, top)
            raise GraphInterrupt((earlier,))
        is_guess = id is None
        if is_guess and (id := self._stored.by_position(call)) and id in top.outdated:
            top.answers.pop(id, None)  # it was for the value before an edit, so ask again
        if is_guess and id in top.answers:
            self._guesses[id] = (
                call,
                Interrupt(asked.value, asked.id, response_schema=asked.response_schema),
            )
            # Its value stays as it was shown, in case a later call has that value.
            call = Call(*top.calls[id])._replace(scope=call.scope)
        if id is not None and id not in top.answers and top.calls[id][0] == LOOSE:
            del top.calls[id]  # after an edit, what is still open is asked under a new id
            id = None
        if id is None:
            return _record(asked.id, call, top)
        top.calls[id] = list(call)
        return id

    def _derived_id(self, position: int, value: Any) -> str:
        asker = self._asker
        id = asker.prefix + interrupt_id(asker.scope, position)[len(asker.prefix) :]
        if asker.notes is None or not (inherited := asker.notes.inherited):
            return id
        # An interrupt that LangGraph raised keeps its id. Those of calls are known by their value.
        for earlier in asker.notes.interrupts if asker.prefix else ():
            if id not in inherited and earlier.id in inherited and same(earlier.value, value):
                del inherited[earlier.id]
                inherited[id] = earlier.id
        id = inherited.get(id, id)
        inherited.pop(id, None)
        return id


def _record(id: str, call: Call, top: Outcome) -> str:
    """Note a new interrupt, under `id` unless one that has moved has that."""
    while id in top.calls:
        id = id[:SHARED_DIGITS] + digest(id)[SHARED_DIGITS:]
    top.calls[id] = list(call)
    return id


def calls_of_an_older_format(notes: Outcome, scope: str) -> dict[str, list[Any]]:
    """Records for a task's own interrupts that were stored without any, and so by position."""
    ids = {*notes.answers, *(each.id for each in notes.interrupts)}
    derived = {interrupt_id(scope, position): position for position in range(len(ids))}
    return {id: list(Call(scope, "|", derived[id], "", ())) for id in ids & derived.keys()}


def refused_interrupt(error: BaseException) -> Interrupt | None:
    """The interrupt whose `response_schema` raised `error` at an answer, if that is what it is."""
    return getattr(error, _REFUSED_INTERRUPT, None)


def pending_interrupts(notes: Outcome | None, *, busy: bool = False) -> list[Interrupt]:
    """What an unfinished task waits to be told. An answer that came to nothing can be given again.

    `busy` says that a run is at work on the task, so that its answers are in use.
    """
    if notes is None:
        return []
    return [each for each in notes.interrupts if not (busy and each.id in notes.answers)]
