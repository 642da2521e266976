"""Following a run or a thread: stored events, in the stream modes that a client asks for."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import AsyncGenerator, Collection, Iterator
from typing import Any, Literal, NamedTuple

from foldgraph._runs.error_texts import hidden_in_event
from foldgraph._runs.events import events_gone
from foldgraph._runs.hub import Hub
from foldgraph._runs.journal import Event
from foldgraph._runs.recording import brief, result_of
from foldgraph._runs.refusals import Gone, Invalid, NotFound, ShuttingDown
from foldgraph._runs.request import graph_mode
from foldgraph._runs.run_rows import RunRecord
from foldgraph._runs.watching import next_news
from foldgraph._runs.wire import to_json
from foldgraph._service.principal import Principal
from foldgraph._service.rules import Rules
from foldgraph._service.states import StateAt, States

ThreadMode = Literal["run_modes", "lifecycle", "state_update"]

_THREAD_EVENT_ID = re.compile(r"([0-9]{1,17})-([0-9]{1,17}|end)")


class Part(NamedTuple):
    """What a client is sent. Of the parts that one stored event becomes, the last has its id."""

    name: str
    data: str
    id: str | None = None


Parts = AsyncGenerator[list[Part], None]


class Streams:
    """What clients can follow. A `RunRecord` is one that `Runs` gave to the same principal."""

    def __init__(self, hub: Hub, rules: Rules, states: States) -> None:
        self._hub, self._rules, self._states = hub, rules, states

    def of_run(self, run: RunRecord, modes: Collection[str] = (), after: int = 0) -> Parts:
        """A run's events above a number, by default in the modes that it was started with."""
        if run.expired:
            raise events_gone(run.id)
        return self._parts(run, modes or run.request.stream_mode, after)

    async def result(self, principal: Principal, run: RunRecord) -> str:
        """Wait for a run to end. Gives the JSON of its last state, or of its error."""
        hub = self._hub
        await hub.events.wait_for_end(run.thread, run.id, run.status == "pending")
        ended, state = await hub.call(self._outcome, run)
        if ended.error:
            return to_json({"__error__": self._rules.shown(ended.error)})
        if state is None:  # it never began, or its events have expired
            thread = await hub.call(hub.thread, run.thread)
            return to_json(result_of(await self._states.latest(principal, thread)))
        return state

    async def of_thread(
        self, principal: Principal, thread_id: str, modes: Collection[ThreadMode], last: str | None
    ) -> Parts:
        """The runs of a thread in turn, for as long as it exists.

        It goes on after the event with the id `last`; "-" starts with the oldest run, and `None`
        with the one whose turn it is.
        """
        hub = self._hub
        await principal.thread(hub, "read", thread_id)
        if last is None:
            run = await self.current_run(thread_id)
            last = f"{run.number - (not run.finished) if run else 0}-end"
        if not (place := _THREAD_EVENT_ID.fullmatch("0-end" if last in ("-", "-1") else last)):
            raise Invalid(f"Last-Event-ID must be the id of one of the events: {last!r:.40}")
        done, after = (
            (int(place[1]), 0) if place[2] == "end" else (int(place[1]) - 1, int(place[2]))
        )
        revision = await hub.call(hub.threads.revision, thread_id)
        return self._thread_parts(principal, thread_id, modes, done, after, revision)

    async def current_run(self, thread_id: str) -> RunRecord | None:
        """The run whose turn it is, or else the last to have had one."""
        runs = self._hub.runs
        return await self._hub.call(lambda: runs.next(thread_id) or runs.last_turn(thread_id))

    async def turns(
        self, principal: Principal, thread_id: str, done: int
    ) -> AsyncGenerator[RunRecord | None, None]:
        """A thread's runs after that turn, and `None` whenever there is none to follow."""
        hub = self._hub
        with hub.watch.following(thread_id) as news:
            while not hub.events.closed:
                run = await hub.call(hub.runs.following, thread_id, done)
                try:
                    # Asked each time, as the thread may be deleted or given to someone else.
                    await principal.thread(hub, "read", thread_id)
                except NotFound:
                    return
                yield run
                if run:
                    done = run.number
                else:
                    await next_news(news)
        raise ShuttingDown("The server is stopping. Join the thread again.")

    async def _thread_parts(
        self,
        principal: Principal,
        thread_id: str,
        modes: Collection[ThreadMode],
        done: int,
        after: int,
        seen: int | None,
    ) -> Parts:
        hub = self._hub
        async with contextlib.aclosing(self.turns(principal, thread_id, done)) as turns:
            async for run in turns:
                if "state_update" in modes:
                    earlier, seen = seen, await hub.call(hub.threads.revision, thread_id)
                    if seen != earlier:
                        state = await self._states.get(principal, thread_id, StateAt())
                        yield [Part("state_update", to_json(state))]
                if run:
                    turn = self._turn(run, modes, after if run.number == done + 1 else 0)
                    async with contextlib.aclosing(turn):
                        async for parts in turn:
                            yield parts

    async def _turn(self, run: RunRecord, modes: Collection[ThreadMode], after: int) -> Parts:
        shown = run.request.stream_mode if "run_modes" in modes else ()
        is_told = "run_modes" in modes or "lifecycle" in modes
        with contextlib.suppress(Gone):
            async with contextlib.aclosing(self._parts(run, shown, after)) as pages:
                async for parts in pages:
                    if is_told:
                        yield [p._replace(id=p.id and f"{run.number}-{p.id}") for p in parts]
        if is_told:
            ended = to_json({"status": "run_done", "run_id": run.id})
            yield [Part("metadata", ended, f"{run.number}-end")]

    async def _parts(self, run: RunRecord, modes: Collection[str], after: int) -> Parts:
        view = _View(modes, run.recorded)
        # A partial message is the sum of its tokens, so those that the client has are read too.
        start = 0 if "messages" in modes else after
        pages = self._hub.events.read(
            run.thread, run.id, start, view.needs, run.status == "pending"
        )
        async with contextlib.aclosing(pages):
            async for page in pages:
                parts: list[Part] = []
                for event in page:
                    if self._rules.hide_errors:
                        event = event._replace(data=hidden_in_event(event.name, event.data))
                    made = view.parts(event)
                    if event.number > after:
                        parts += made
                if parts:
                    yield parts

    def _outcome(self, run: RunRecord) -> tuple[RunRecord, str | None]:
        ended = self._hub.runs.get(run.thread, run.id)
        return ended, None if ended.error else self._hub.events.result(ended)


class _View:
    """Turns one run's stored events, in order, into the parts of some stream modes."""

    def __init__(self, modes: Collection[str], recorded: Collection[str]) -> None:
        self._modes = modes
        self._stored = {"metadata", "error", *map(graph_mode, modes)}
        self._from_debug = self._stored.intersection(("tasks", "checkpoints")) - set(recorded)
        self._rewritten = {"messages"} & set(modes) | ({"debug"} if self._from_debug else set())
        self._messages: dict[str, Any] = {}

    def needs(self, name: str) -> bool:
        mode = name.partition("|")[0]
        return mode in self._stored or (mode == "debug" and bool(self._from_debug))

    def parts(self, event: Event) -> list[Part]:
        """What the view `needs` an event for."""
        number, name, data = event
        mode, bar, ns = name.partition("|")
        if mode not in self._rewritten:
            return [Part(name, data, str(number))]
        parts = list(self._rewrite(event, mode, bar + ns))
        return parts and [*parts[:-1], parts[-1]._replace(id=str(number))]

    def _rewrite(self, event: Event, mode: str, place: str) -> Iterator[Part]:
        if mode == "debug" and self._from_debug:
            data = json.loads(event.data)
            inner = "checkpoints" if data["type"] == "checkpoint" else "tasks"
            if inner in self._from_debug:
                is_brief = inner == "tasks" and "tasks" not in self._modes
                payload = brief(data["payload"]) if is_brief else data["payload"]
                yield Part(inner + place, to_json(payload))
        if mode == "messages" and "messages" in self._modes:
            for kind, data in self._message(*json.loads(event.data)):
                yield Part(f"messages/{kind}{place}", to_json(data))
        if mode in self._stored and (mode != "messages" or "messages-tuple" in self._modes):
            yield Part(event.name, event.data)

    def _message(self, message: dict[str, Any], metadata: Any) -> Iterator[tuple[str, Any]]:
        """The mode "messages" sends each message whole, as far as it has got."""
        earlier = self._messages.get(message_id := message["id"])
        if message_id not in self._messages:
            yield "metadata", {message_id: {"metadata": metadata}}
        if message["type"] != "AIMessageChunk":
            self._messages[message_id] = None
            yield "complete", [message]
            return
        from langchain_core.messages import AIMessageChunk, message_chunk_to_message

        chunk = AIMessageChunk(**message)
        self._messages[message_id] = whole = earlier + chunk if earlier else chunk
        yield "partial", [message_chunk_to_message(whole)]
