"""Knowing an `interrupt()` or `@task` call again when its node runs anew, and giving out answers.

A paused node starts again from its top, so each of its calls has to find what was stored for it.
Its position among the node's calls is not enough: an edit or a deploy can change their order, and
"yes" to one interrupt must never become the answer to another. So a call is matched by its value
first. Only if no value matches, as when the value holds the time of day, is it matched by position.
Two kinds of evidence overrule that:

- Other source code is calling now, and a deploy that reworded the call does not explain it: the
  old source is still there, or the step has been edited since.
- A later call turns out to have the stored value. Then the node pauses for the earlier interrupt,
  or runs again without the earlier task's result (`StartOver`).

Calls are recorded under a *scope*, the namespace of their task, so that each round of a loop asks
anew. `update_state` gives a step's tasks new ids, and so new scopes. It sets their calls *loose*:
any task that is reached by the same *route* of nodes can then take each of them, once.

All answers live with the outermost task, so that one commit claims an interrupt at any depth.
"""

from __future__ import annotations

import functools
import itertools
import linecache
from collections.abc import Callable, Collection, Mapping, MutableMapping, Sequence
from types import CodeType
from typing import TYPE_CHECKING, Any, NamedTuple

from foldgraph._state.copying import detached, same
from foldgraph._storage.ids import digest, interrupt_id
from foldgraph._wording import calling_frames
from foldgraph.channels.base import MISSING
from foldgraph.errors import _REFUSED_INTERRUPT, GraphInterrupt, UnstorableValueError
from foldgraph.types import Interrupt

if TYPE_CHECKING:
    from foldgraph._storage.outcome import Outcome

SHARED_DIGITS = 12
"""The interrupts of one task's calls have ids that begin alike, and may be answered in turn."""

LOOSE = ""


class Call(NamedTuple):
    """How one call is known again. It is stored as a list, in this order.

    Attributes:
        value: A digest of the interrupt's value, or of the task's name and arguments.
        sources: A digest of the source of the call, and of the user's calls that led to it.
    """

    scope: str
    route: str
    position: int
    value: str
    sources: Sequence[str]

    @classmethod
    def here(cls, scope: str, route: str, position: int, value: Any) -> Call:
        """The call that the user's code is making now."""
        from foldgraph._codec import encode

        try:
            stamp = digest(encode(value))
        except UnstorableValueError:
            stamp = ""  # it matches nothing
        sources = [_source_of(frame.f_code, frame.f_lasti) for frame in calling_frames()]
        return cls(scope, route, position, stamp, [each for each in sources if each])

    def out_of_place(self) -> Call:
        """The same call, to be known only by its value."""
        return self._replace(position=-1)


class StartOver(BaseException):
    """Ends an attempt in which a `@task` call was given the stored result of a later one."""


class StoredCalls:
    """The calls that earlier runs of one task made. Each is matched at most once."""

    def __init__(self, calls: Mapping[str, Call], *, is_edited: bool) -> None:
        self._unmatched = dict(calls)
        self._is_edited = is_edited
        self._by_value: dict[str, list[str]] = {}
        self._by_position: dict[tuple[str, int], list[str]] = {}
        self._guessed: dict[str, str] = {}
        for id, call in calls.items():
            self._by_value.setdefault(call.value, []).append(id)
            self._by_position.setdefault((call.route, call.position), []).append(id)

    def by_value(self, call: Call) -> str | None:
        """The id of a stored call with the same value: the one in its place, or else the first."""
        if not call.value:
            return None
        for id in self._in_place_of(call):
            if self._unmatched[id].value == call.value:
                return self._take(id)
        equal = (id for id in self._by_value.get(call.value, ()) if id in self._unmatched)
        return self._take(next(equal, None))

    def by_position(self, call: Call) -> str | None:
        """The id of the stored call in the place of `call`, unless that one has moved."""
        for id in self._in_place_of(call):
            stored = self._unmatched[id]
            if not _has_moved(stored, call, is_edited=self._is_edited or stored.scope == LOOSE):
                self._guessed[stored.value] = id
                return self._take(id)
        return None

    def guessed_wrong(self, call: Call) -> str | None:
        """The id that `by_position` gave to an earlier call, though it has this one's value."""
        return self._guessed.pop(call.value, None) if call.value else None

    def _in_place_of(self, call: Call) -> list[str]:
        ids = self._by_position.get((call.route, call.position), ())
        free = [id for id in ids if id in self._unmatched]
        # Of the task's own calls the newest counts. Loose ones are taken in the order of asking.
        own = [id for id in reversed(free) if self._unmatched[id].scope != LOOSE]
        return own + [id for id in free if id not in own]

    def _take(self, id: str | None) -> str | None:
        if id is not None:
            del self._unmatched[id]
        return id


def _has_moved(stored: Call, call: Call, *, is_edited: bool) -> bool:
    elsewhere = set(stored.sources).difference(call.sources)
    if not elsewhere or not call.sources:
        return False
    return is_edited or any(
        _source_of(frame.f_code, offset) in elsewhere
        for frame in calling_frames()
        for offset in range(0, len(frame.f_code.co_code), 2)
    )


@functools.lru_cache(maxsize=256)
def _spans_of(code: CodeType, file: str) -> list[Any]:
    return list(code.co_positions())


def _source_of(code: CodeType, offset: int) -> str:
    """A digest of the source of the expression at `offset`, or nothing if there is no source."""
    first, last, start, end = _spans_of(code, code.co_filename)[offset // 2]
    if None in (first, last, start, end):
        return ""
    lines = [line.encode() for line in linecache.getlines(code.co_filename)[first - 1 : last]]
    if not lines:
        return ""
    lines[-1] = lines[-1][:end]
    lines[0] = lines[0][start:]
    return digest(b"".join(b"".join(lines).split()))[:8]


def set_loose(calls: MutableMapping[str, list[Any]], task_ids: Collection[str]) -> None:
    """Set loose the calls that were made in or under tasks whose ids an edit has replaced."""
    for id, stored in list(calls.items()):
        call = Call(*stored)
        if any(task_id in call.scope for task_id in task_ids):
            calls[id] = list(call._replace(scope=LOOSE))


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
        if id is None and (id := self._stored.by_position(call)) in top.answers:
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
