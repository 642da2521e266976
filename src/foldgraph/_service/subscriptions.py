"""The thread protocol's event streams, which `threads.stream` and `@langchain/react` read.

A subscription names channels and namespaces, and follows a thread's runs in turn. An event's `seq`
is its run's turn and its number in that run, so any server can go on from one.
"""

from __future__ import annotations

import asyncio
import contextlib
import json
import time
from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import Field

from foldgraph._runs.events import RESULT
from foldgraph._runs.hub import Hub
from foldgraph._runs.refusals import Gone, NotFound, ShuttingDown
from foldgraph._runs.request import Body
from foldgraph._runs.run_rows import RunRecord
from foldgraph._runs.watching import next_news
from foldgraph._runs.wire import to_json
from foldgraph._service.notices import Namespace, Notice, Teller
from foldgraph._service.principal import Principal
from foldgraph._service.streams import Part, Parts, Streams

SEQS_OF_A_TURN = 10**11

_CHANNEL = r"^(values|updates|messages|tools|lifecycle|input|checkpoints|tasks|custom(:.+)?)$"
_MODES = {"messages": "messages-tuple", "updates": "updates", "tools": "tools", "custom": "custom"}
"""By channel, the stream modes that are read only for those who ask."""

_SECONDS_JUST_ENDED, _SECONDS_FOR_A_NEW_RUN = 5, 0.5


class Subscription(Body):
    channels: Annotated[list[Annotated[str, Field(pattern=_CHANNEL)]], Field(min_length=1)]
    namespaces: Annotated[list[list[str]], Field(max_length=1000)] = []
    depth: Annotated[int, Field(ge=0)] | None = None
    since: Annotated[int, Field(ge=0, lt=2**63)] | None = None

    def modes(self) -> list[str]:
        """Those of the stored events that it takes."""
        asked = {channel.partition(":")[0] for channel in self.channels}
        optional = [mode for channel, mode in _MODES.items() if channel in asked]
        return ["values", "tasks", "checkpoints", RESULT, *optional]

    def wants(self, notice: Notice) -> bool:
        is_asked = notice.channel in self.channels or (
            notice.channel == "custom"
            and f"custom:{json.loads(notice.data).get('name')}" in self.channels
        )
        ns = notice.namespace
        return is_asked and (
            not self.namespaces or any(self._covers(prefix, ns) for prefix in self.namespaces)
        )

    def _covers(self, prefix: list[str], ns: Namespace) -> bool:
        """A part of a prefix is a task, as in "node:id", or any task of a node."""
        below = len(ns) - len(prefix)
        if below < 0 or (self.depth is not None and below > self.depth):
            return False
        return all(p in (n, n.partition(":")[0]) for p, n in zip(prefix, ns, strict=False))


class Subscriptions:
    """What clients can subscribe to."""

    def __init__(self, hub: Hub, streams: Streams) -> None:
        self._hub, self._streams = hub, streams

    async def open(self, principal: Principal, thread_id: str, wanted: Subscription) -> Parts:
        """The events after `since`, or else from the start of the current or the newest run.

        Clients subscribe before a thread's first run has made it. So this waits for a thread that
        does not exist, and for ever for one that is someone else's.
        """
        await principal.may("threads", "read", {"thread_id": thread_id})
        return self._events(principal, thread_id, wanted)

    async def _events(self, principal: Principal, thread_id: str, wanted: Subscription) -> Parts:
        has_waited = await self._wait_for_thread(principal, thread_id)
        if wanted.since is not None:
            done = (wanted.since + 1) // SEQS_OF_A_TURN - 1
        else:
            done = 0 if has_waited else await self._turn_before_the_first(thread_id, wanted)
        async with contextlib.aclosing(self._streams.turns(principal, thread_id, done)) as turns:
            async for run in turns:
                if run and not run.expired:
                    async with contextlib.aclosing(self._of_run(run, wanted)) as pages:
                        async for page in pages:
                            yield page

    async def _wait_for_thread(self, principal: Principal, thread_id: str) -> bool:
        """Whether there was any waiting."""
        hub, has_waited = self._hub, False
        with hub.watch.following(thread_id) as news:
            while not hub.events.closed:
                with contextlib.suppress(NotFound):
                    await principal.thread(hub, "read", thread_id)
                    return has_waited
                has_waited = True
                await next_news(news)
        raise ShuttingDown("The server is stopping. Subscribe again.")

    async def _turn_before_the_first(self, thread_id: str, wanted: Subscription) -> int:
        run = await self._streams.current_run(thread_id)
        if run is None:
            return 0
        # Clients subscribe just after they have started a run, which may be over by then. But the
        # Python client may also watch for ends just before it starts one, and would take an
        # earlier run's end for that of its own.
        watches_for_ends = {"lifecycle", "input"}.issuperset(wanted.channels)
        if run.finished and watches_for_ends:
            hub = self._hub
            if (await hub.call(hub.thread, thread_id)).status != "interrupted":
                if time.time() - run.updated > _SECONDS_JUST_ENDED:
                    return run.number
                await asyncio.sleep(_SECONDS_FOR_A_NEW_RUN)
                if await hub.call(hub.runs.following, thread_id, run.number):
                    return run.number
        return run.number - 1

    async def _of_run(self, run: RunRecord, wanted: Subscription) -> Parts:
        teller, first_seq = Teller(run), run.number * SEQS_OF_A_TURN

        def sent(notices: Iterable[Notice], number: int) -> list[Part]:
            seq = first_seq + min(number, SEQS_OF_A_TURN - 1)
            told = [each for each in notices if wanted.wants(each)]
            return [_part(run, each, seq) for each in told] if seq > (wanted.since or 0) else []

        with contextlib.suppress(Gone):
            async with contextlib.aclosing(self._streams.of_run(run, wanted.modes())) as pages:
                async for page in pages:
                    if parts := [p for at in page for p in sent(teller.tell(at), int(at.id or 0))]:
                        yield parts
        ended = await self._hub.call(self._hub.runs.find, run.id)
        if parts := sent(teller.end(ended.status if ended else None), SEQS_OF_A_TURN):
            yield parts


def _part(run: RunRecord, notice: Notice, seq: int) -> Part:
    # The JavaScript client finds an event's run in an id of this form.
    event_id = f"synth:{run.id}:{notice.name}"
    # It also drops what is older than the state that it has loaded, which an edit may have made.
    when = run.updated if run.finished else time.time()
    params: dict[str, Any] = {"namespace": notice.namespace, "timestamp": int(when * 1000) + 1}
    params |= {"node": notice.node} if notice.node else {}
    event = {"type": "event", "event_id": event_id, "seq": seq, "method": notice.method}
    # The data is JSON already, and may be a whole state.
    text = f'{to_json(event | {"params": params}).removesuffix("}}")},"data":{notice.data}}}}}'
    return Part(notice.method, text, str(seq))
