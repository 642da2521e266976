"""Responses that last as long as a run does."""

from __future__ import annotations

import asyncio
import contextlib
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Collection
from urllib.parse import quote

from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from foldgraph._runs.execution import RESULT
from foldgraph._runs.records import Refused, RunRecord
from foldgraph._runs.states import latest_state, result_of
from foldgraph._runs.wire import to_json
from foldgraph.server._http import Call, unless_client_leaves

_SECONDS_BETWEEN_PINGS = 5


def run_path(run: RunRecord) -> str:
    """A run's URL. The clients put their own base before it, so it has no mount's prefix."""
    return f"/threads/{quote(run.thread, safe='')}/runs/{run.id}"


class _Following(Response, ABC):
    """Sends its headers at once, and `ping` now and then, so that no client or proxy gives up."""

    ping: str
    rejoin_at: str

    def __init__(self, call: Call, run: RunRecord, cancel_if_left: bool) -> None:
        self.hub, self.run = call.hub, run
        self._runner, self._cancel_if_left = call.runner, cancel_if_left
        self.status_code = 200
        # The clients learn the run's id from the first, and where to rejoin from the second.
        places = {"content-location": run_path(run), "location": run_path(run) + self.rejoin_at}
        self.init_headers(places | {"cache-control": "no-store", "x-accel-buffering": "no"})

    @abstractmethod
    def texts(self) -> AsyncGenerator[str, None]:
        """The body. The next part is asked for only when the last has been sent."""

    @abstractmethod
    def failure(self, error: dict[str, str]) -> str:
        """How the body tells of an error."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def write(text: str) -> None:
            await send({"type": "http.response.body", "body": text.encode(), "more_body": True})

        async def keep_alive() -> None:
            with contextlib.suppress(OSError):
                while True:
                    await asyncio.sleep(_SECONDS_BETWEEN_PINGS)
                    await write(self.ping)

        async def relay() -> None:
            try:
                async with contextlib.aclosing(self.texts()) as texts:
                    async for text in texts:
                        await write(text)
            except Refused as refusal:
                name = "ServerShutdown" if refusal.status == 503 else "RunGone"
                await write(self.failure({"error": name, "message": str(refusal)}))

        pinging = asyncio.create_task(keep_alive())
        try:
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            await unless_client_leaves(receive, relay())
            pinging.cancel()
            await send({"type": "http.response.body", "body": b""})
        except (ClientDisconnect, OSError):
            if self._cancel_if_left:
                await self.hub.cancel(self._runner, self.run.thread, self.run.id)
        finally:
            pinging.cancel()


class Result(_Following):
    """A run's last state, or its error, as JSON."""

    media_type, ping, rejoin_at = "application/json", "\n", "/join"

    async def texts(self) -> AsyncGenerator[str, None]:
        await self.hub.events.wait_for_end(self.run.id)
        yield await self.hub.call(self._result)

    def failure(self, error: dict[str, str]) -> str:
        return to_json({"__error__": error})

    def _result(self) -> str:
        hub = self.hub
        run = hub.records.run(self.run.thread, self.run.id)
        if run.error:
            return self.failure(run.error)
        # A run that never began, or whose events have expired, has no result of its own.
        return hub.events.last(run.id, RESULT) or to_json(
            result_of(latest_state(hub, hub.thread(run.thread)))
        )


class EventStream(_Following):
    """A run's events above a number, as server-sent events; with `modes`, only theirs."""

    media_type, ping, rejoin_at = "text/event-stream", ": ping\n\n", "/stream"

    def __init__(
        self,
        call: Call,
        run: RunRecord,
        cancel_if_left: bool,
        after: int = 0,
        modes: Collection[str] = (),
    ) -> None:
        super().__init__(call, run, cancel_if_left)
        self._after, self._modes = after, modes

    async def texts(self) -> AsyncGenerator[str, None]:
        async with contextlib.aclosing(self.hub.events.read(self.run.id, self._after)) as pages:
            async for page in pages:
                yield "".join(
                    f"event: {name}\ndata: {data}\nid: {number}\n\n"
                    for number, name, data in page
                    if self._is_wanted(name)
                )

    def failure(self, error: dict[str, str]) -> str:
        return f"event: error\ndata: {to_json(error)}\n\n"

    def _is_wanted(self, name: str) -> bool:
        if self._modes:
            return name.partition("|")[0] in (*self._modes, "metadata", "error")
        return name != RESULT
