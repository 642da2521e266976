"""Responses that last as long as a run does."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from urllib.parse import quote

from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from foldgraph._runs.database import LostDatabaseError
from foldgraph._runs.refusals import Gone, NotFound, ShuttingDown
from foldgraph._runs.run_rows import RunRecord
from foldgraph._runs.wire import to_json
from foldgraph._service.streams import Parts
from foldgraph.server._http import unless_client_leaves

OnLeaving = Callable[[], Awaitable[object]]

_SECONDS_BETWEEN_PINGS = 5
_PLAIN_IN_A_HEADER = " !\"$&'()*+,:;<=>@[]^`{|}"


def thread_path(thread_id: str) -> str:
    """A thread's URL. The clients put their own base before it, so it has no mount's prefix."""
    return "/threads/" + quote(thread_id, safe=":@!$&'()*+,;=")


def run_path(run: RunRecord) -> str:
    """A run's URL."""
    return f"{thread_path(run.thread)}/runs/{run.id}"


def naming(run: RunRecord) -> dict[str, str]:
    """The header from which the clients read the ids of a run and its thread.

    They do not unescape it, and may put the id into a URL as it is. So only what would break a
    header or a path is escaped, and what is not ASCII, which each client decodes in its own way.
    """
    thread = quote(run.thread, safe=_PLAIN_IN_A_HEADER)
    return {"content-location": f"/threads/{thread}/runs/{run.id}"}


def event_stream(
    parts: Parts, headers: Mapping[str, str], on_leaving: OnLeaving | None = None
) -> Response:
    """Server-sent events."""

    async def texts() -> AsyncGenerator[str, None]:
        try:
            async with contextlib.aclosing(parts):
                async for page in parts:
                    yield "".join(
                        f"event: {name}\ndata: {data}\n" + (f"id: {id}\n\n" if id else "\n")
                        for name, data, id in page
                    )
        except Gone as gone:
            yield f"event: error\ndata: {to_json({'error': 'RunGone', 'message': str(gone)})}\n\n"

    return _Following(texts(), "text/event-stream", ": ping\n\n", headers, on_leaving)


def late_json(
    text: Callable[[], Awaitable[str]], headers: Mapping[str, str], on_leaving: OnLeaving | None
) -> Response:
    """A run's result."""

    async def texts() -> AsyncGenerator[str, None]:
        try:
            yield await text()
        except (Gone, NotFound) as gone:
            yield to_json({"__error__": {"error": "RunGone", "message": str(gone)}})

    return _Following(texts(), "application/json", "\n", headers, on_leaving)


class _Following(Response):
    """Sends its headers at once, and `ping` now and then, so that no client or proxy gives up."""

    def __init__(
        self,
        texts: AsyncGenerator[str, None],
        media_type: str,
        ping: str,
        headers: Mapping[str, str],
        on_leaving: OnLeaving | None,
    ) -> None:
        self._texts, self._ping, self._on_leaving = texts, ping, on_leaving
        self.status_code, self.media_type = 200, media_type
        self.init_headers({**headers, "cache-control": "no-store", "x-accel-buffering": "no"})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def write(text: str) -> None:
            await send({"type": "http.response.body", "body": text.encode(), "more_body": True})

        async def keep_alive() -> None:
            with contextlib.suppress(OSError):
                while True:
                    await asyncio.sleep(_SECONDS_BETWEEN_PINGS)
                    await write(self._ping)

        async def relay() -> None:
            # The next part is asked for only when the last has been sent.
            async with contextlib.aclosing(self._texts):
                async for text in self._texts:
                    await write(text)

        pinging = asyncio.create_task(keep_alive())
        try:
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            await unless_client_leaves(receive, relay())
            pinging.cancel()
            await send({"type": "http.response.body", "body": b""})
        except (ShuttingDown, LostDatabaseError):
            # The response is left unfinished, so the connection drops. That makes clients rejoin,
            # where an error event would make them give up.
            pass
        except (ClientDisconnect, OSError):
            if self._on_leaving:
                await self._on_leaving()
        finally:
            pinging.cancel()
