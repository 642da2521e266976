"""Runs: creating them, following them, and stopping them."""

from __future__ import annotations

import asyncio
import contextlib
import json
from collections.abc import Collection
from typing import Any, Literal
from urllib.parse import quote

from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from foldgraph._runs.execution import RESULT, result_of
from foldgraph._runs.hub import assistant_id
from foldgraph._runs.records import Refused, RunRecord
from foldgraph._runs.request import Body, Modes, RunRequest
from foldgraph.pregel._core import breakpoints
from foldgraph.server._http import (
    Call,
    Routes,
    json_response,
    selected,
    timestamp,
    unless_client_leaves,
)
from foldgraph.server._routes.assistants import Page
from foldgraph.server._routes.threads import latest_state, thread_in_path

routes = Routes()

_SECONDS_BETWEEN_PINGS = 5
_SHUTTING_DOWN = "The server is shutting down. The run goes on after a restart: join it again."


class _List(Page):
    status: Literal["pending", "running", "error", "success", "timeout", "interrupted"] | None = (
        None
    )


class _Join(Body):
    cancel_on_disconnect: bool = False


class _JoinStream(_Join):
    stream_mode: Modes = []


class _Cancel(Body):
    wait: bool = False
    action: Literal["interrupt"] = "interrupt"


@routes.on("POST", "/runs", "/threads/{thread}/runs")
async def create(call: Call) -> Response:
    run = await _accept(call, await call.body(RunRequest))
    return json_response(_described(run), headers=_locations(run))


@routes.on("POST", "/runs/wait", "/threads/{thread}/runs/wait")
async def wait(call: Call) -> Response:
    request = await call.body(RunRequest)
    if "stream_mode" not in request.model_fields_set:
        request.stream_mode = []
    return await _result(call, await _accept(call, request), request.on_disconnect == "cancel")


@routes.on("POST", "/runs/stream", "/threads/{thread}/runs/stream")
async def stream(call: Call) -> Response:
    request = await call.body(RunRequest)
    return _EventStream(
        call, await _accept(call, request), 0, (), request.on_disconnect == "cancel"
    )


@routes.on("GET", "/threads/{thread}/runs")
async def listing(call: Call) -> Any:
    wanted, thread, hub = call.query(_List), await thread_in_path(call), call.hub
    found = await hub.call(hub.records.runs, thread.id, wanted.status, wanted.limit, wanted.offset)
    return [selected(_described(run), wanted.select) for run in found]


@routes.on("GET", "/threads/{thread}/runs/{run}")
async def get(call: Call) -> Any:
    return _described(await _run_in_path(call))


@routes.on("GET", "/threads/{thread}/runs/{run}/join")
async def join(call: Call) -> Response:
    return await _result(call, await _run_in_path(call), call.query(_Join).cancel_on_disconnect)


@routes.on("GET", "/threads/{thread}/runs/{run}/stream")
async def join_stream(call: Call) -> Response:
    wanted, run = call.query(_JoinStream), await _run_in_path(call)
    last = call.request.headers.get("last-event-id") or "0"
    if not (last.isascii() and last.removeprefix("-").isdigit() and len(last) < 18):
        raise Refused(422, f"Last-Event-ID must be the id of one of the run's events: {last!r:.40}")
    modes = [mode.removesuffix("-tuple") for mode in wanted.stream_mode]
    return _EventStream(call, run, int(last), modes, wanted.cancel_on_disconnect)


@routes.on("POST", "/threads/{thread}/runs/{run}/cancel")
async def cancel(call: Call) -> None:
    wanted, run = call.query(_Cancel), await _run_in_path(call)
    await call.hub.cancel(call.runner, run.thread, run.id)
    if wanted.wait:
        await _result(call, run, cancel_if_left=False)


async def _accept(call: Call, request: RunRequest) -> RunRecord:
    graph = call.hub.graph_id(request.assistant_id)
    try:
        for names in (request.interrupt_before, request.interrupt_after):
            breakpoints(call.hub.graphs[graph]._plan, names)
    except ValueError as error:
        raise Refused(422, str(error)) from None
    thread_id, most = call.path.get("thread"), call.limits.queued_runs
    return await call.hub.accept(call.runner, graph, thread_id, request, most)


async def _run_in_path(call: Call) -> RunRecord:
    return await call.hub.call(call.hub.records.run, call.path["thread"], call.path["run"])


async def _result(call: Call, run: RunRecord, cancel_if_left: bool) -> Response:
    """Wait for the run to end, and give its last state or its error."""
    hub = call.hub

    async def results() -> list[str]:
        return [event.data async for event in hub.events.read(run.id, after=0, only=RESULT)]

    try:
        found = await unless_client_leaves(call.request.receive, results())
    except ClientDisconnect:
        if cancel_if_left:
            await hub.cancel(call.runner, run.thread, run.id)
        raise
    run = await hub.call(hub.records.run, run.thread, run.id)
    if not run.finished:
        raise Refused(503, f"{_SHUTTING_DOWN} Its id is {run.id}.")
    if run.error:
        return json_response({"__error__": run.error}, headers=_locations(run))
    if found:
        return Response(found[-1], 200, _locations(run), "application/json")
    snapshot = await hub.call(lambda: latest_state(hub, hub.records.thread(run.thread)))
    return json_response(result_of(snapshot), headers=_locations(run))


class _EventStream(Response):
    """A run's events as server-sent events. The next is read only when the last has been sent."""

    media_type = "text/event-stream"

    def __init__(
        self, call: Call, run: RunRecord, after: int, modes: Collection[str], cancel_if_left: bool
    ) -> None:
        self.status_code = 200
        unbuffered = {"cache-control": "no-store", "x-accel-buffering": "no"}
        self.init_headers(_locations(run, rejoin=True) | unbuffered)
        self._call, self._run, self._after = call, run, after
        self._modes, self._cancel_if_left = modes, cancel_if_left

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def write(text: str) -> None:
            await send({"type": "http.response.body", "body": text.encode(), "more_body": True})

        async def ping() -> None:
            while True:
                await asyncio.sleep(_SECONDS_BETWEEN_PINGS)
                await write(": ping\n\n")

        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        pinging = asyncio.create_task(ping())
        try:
            await unless_client_leaves(receive, self._relay(write))
            await send({"type": "http.response.body", "body": b""})
        except (ClientDisconnect, OSError):
            if self._cancel_if_left:
                await self._call.hub.cancel(self._call.runner, self._run.thread, self._run.id)
        finally:
            pinging.cancel()

    async def _relay(self, write: Any) -> None:
        hub, run = self._call.hub, self._run
        async with contextlib.aclosing(hub.events.read(run.id, self._after)) as events:
            async for number, name, data in events:
                mode = name.partition("|")[0]
                if name != RESULT and (
                    not self._modes or mode in (*self._modes, "metadata", "error")
                ):
                    await write(f"event: {name}\ndata: {data}\nid: {number}\n\n")
        if hub.events.closed and not (await hub.call(hub.records.run, run.thread, run.id)).finished:
            error = json.dumps({"error": "ServerShutdown", "message": _SHUTTING_DOWN})
            await write(f"event: error\ndata: {error}\n\n")


def _locations(run: RunRecord, rejoin: bool = False) -> dict[str, str]:
    """The clients learn a new run's id from these, and where to rejoin a broken stream."""
    path = f"/threads/{quote(run.thread, safe='')}/runs/{run.id}"
    return {"content-location": path} | ({"location": f"{path}/stream"} if rejoin else {})


def _described(run: RunRecord) -> dict[str, Any]:
    return {
        "run_id": run.id,
        "thread_id": run.thread,
        "assistant_id": assistant_id(run.graph),
        "created_at": timestamp(run.created),
        "updated_at": timestamp(run.updated),
        "status": run.status,
        "metadata": run.request["metadata"],
        "multitask_strategy": run.request["multitask_strategy"],
        "kwargs": run.request,
    }
