"""Knowing a call again when its node runs anew: an `interrupt()`, a `@task`, or a subgraph.

A paused node starts again from its top, so each of its calls has to find what was stored for it.
Its position among the node's calls is not enough: an edit, a deploy or `asyncio.gather` can change
their order, and "yes" to one interrupt must never become the answer to another. So a call is
matched by its value first. Only if no value matches, as when the value holds the time of day, is it
matched by position. Two kinds of evidence overrule that:

- Other source code is calling now, and a deploy that reworded the call does not explain it: the
  old source is still there, or the step has been edited since.
- A later call turns out to have the stored value. Then the node pauses for the earlier interrupt,
  or runs again without the wrong match (`StartOver`).

Arguments that are drawn at random can look just like that, and starting over would repeat their
work. So it takes a reason why the order may have changed: an edit, other source code, or calls from
several coroutines or threads. Without one, a subgraph call is not even matched by its value.

Calls are recorded under a *scope*, the namespace of their task, so that each round of a loop asks
anew. `update_state` gives a step's tasks new ids, and so new scopes. It sets their calls *loose*:
any task that is reached by the same *route* of nodes can then take each of them, once.
"""

from __future__ import annotations

import functools
import itertools
import linecache
import sys
import threading
from collections.abc import Collection, Mapping, MutableMapping, Sequence
from types import CodeType
from typing import Any, NamedTuple

from foldgraph._storage.ids import digest
from foldgraph._wording import calling_frames
from foldgraph.errors import UnstorableValueError

LOOSE = ""

_ITEMS_AT_EACH_END = 8
_ELEMENTS_OF_AN_ARRAY = 256


class Call(NamedTuple):
    """How one call is known again. It is stored as a list, in this order.

    Attributes:
        value: A digest of the interrupt's value, or of a sketch of the call's arguments.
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


def sketch(value: Any, depth: int = 4) -> Any:
    """Enough of some arguments to tell them from others, at a cost that does not grow with them.

    Of a long list or dict that is its length and its ends. Calls that differ only in between are
    told apart by their positions.
    """
    kind, most = type(value), 2 * _ITEMS_AT_EACH_END
    if kind.__name__ == "ndarray":
        return [value.shape, value.flat[:: value.size // _ELEMENTS_OF_AN_ARRAY + 1]]
    if not depth or kind not in (list, tuple, dict):
        return value
    items = list(value.values()) if kind is dict else value
    if len(items) > most:
        items = [len(items), *items[:_ITEMS_AT_EACH_END], *items[-_ITEMS_AT_EACH_END:]]
    keys = list(itertools.islice(value, most)) if kind is dict else None
    return [keys, *(sketch(each, depth - 1) for each in items)]


def this_strand() -> object:
    """The asyncio task, or else the thread, that the calling code runs in."""
    asyncio = sys.modules.get("asyncio")
    is_on_a_loop = asyncio is not None and asyncio._get_running_loop() is not None
    return asyncio.current_task() if asyncio and is_on_a_loop else threading.current_thread()


class StartOver(BaseException):
    """Ends an attempt in which a call was matched with what a later one had stored."""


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

    def from_the_same_source(self, call: Call) -> str | None:
        """The id of the stored call in the place of `call`, if the same code has made it."""
        ids = self._in_place_of(call)
        return self._take(
            next((i for i in ids if self._unmatched[i].sources == call.sources), None)
        )

    def any_other(self, call: Call) -> str | None:
        """The id of some stored call by the same route, whose own place another has taken."""
        others = (id for id, each in self._unmatched.items() if each.route == call.route)
        return self._take(next((id for id in others if self._unmatched[id].position >= 0), None))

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


class SubgraphNumbers:
    """Numbers the graphs that one attempt calls. The number leads to a call's checkpoints.

    Each call is noted in `calls`, so that it gets the same number when the node runs again.
    """

    def __init__(self, scope: str, calls: dict[str, list[Any]], *, is_edited: bool) -> None:
        self._scope = f"subgraphs of {scope}"
        self._calls = calls
        own = {id: Call(*each) for id, each in list(calls.items()) if each[0] == self._scope}
        self._stored = StoredCalls(
            {id: c._replace(route="") for id, c in own.items()}, is_edited=False
        )
        self._may_be_reordered = is_edited or any(each.route for each in own.values())
        self._strands: set[object] = set()
        self._lock = threading.Lock()

    def number_of(self, position: int, arguments: Any) -> int:
        """The number of the stored call that this one is, or else a free one."""
        call = Call.here(self._scope, "", position, sketch(arguments))
        # Graphs are often unnamed, and given the same state. The call's source tells them apart.
        call = call._replace(value=call.value and "".join([call.value, *call.sources[:1]]))
        with self._lock:
            self._strands.add(this_strand())
            is_concurrent = len(self._strands) > 1
            is_in_order = not (is_concurrent or self._may_be_reordered)
            id = self._stored.from_the_same_source(call) if is_in_order else None
            id = id or self._stored.by_value(call)
            if id is None and (mistaken := self._stored.guessed_wrong(call)):
                # The subgraph went on from its own checkpoint, so nothing has to be undone.
                self._calls[mistaken] = list(Call(*self._calls[mistaken]).out_of_place())
                raise StartOver
            if id := id or self._stored.by_position(call):
                return int(id.rpartition("|")[2])
            while f"{self._scope}|{position}" in self._calls:
                position += 1
            self._calls[f"{self._scope}|{position}"] = list(
                call._replace(route="concurrent" if is_concurrent else "")
            )
            return position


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
def _spans_of(code: CodeType) -> list[Any]:
    return list(code.co_positions())


def _source_of(code: CodeType, offset: int) -> str:
    """A digest of the source of the expression at `offset`, or nothing if there is no source."""
    return _source_in(code.co_filename, code, offset)  # equal code may be in different files


@functools.lru_cache(maxsize=4096)
def _source_in(file: str, code: CodeType, offset: int) -> str:
    first, last, start, end = _spans_of(code)[offset // 2]
    if None in (first, last, start, end):
        return ""
    lines = [line.encode() for line in linecache.getlines(file)[first - 1 : last]]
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
