"""Runs: creating them, following them, and stopping them."""

from __future__ import annotations

from typing import Any, Literal

from starlette.responses import Response

from foldgraph._runs.events import events_gone
from foldgraph._runs.hub import assistant_id
from foldgraph._runs.records import Refused, RunRecord
from foldgraph._runs.request import Body, Modes, RunRequest, event_name
from foldgraph.pregel._core import breakpoints
from foldgraph.server._http import (
    Call,
    Routes,
    json_response,
    timestamp,
    unless_client_leaves,
)
from foldgraph.server._routes.following import EventStream, Result, run_path
from foldgraph.server._routes.listing import Page, selected

routes = Routes()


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
    return json_response(_described(run), headers={"content-location": run_path(run)})


@routes.on("POST", "/runs/wait", "/threads/{thread}/runs/wait")
async def wait(call: Call) -> Response:
    request = await call.body(RunRequest)
    if "stream_mode" not in request.model_fields_set:
        request.stream_mode = []
    return Result(call, await _accept(call, request), request.on_disconnect == "cancel")


@routes.on("POST", "/runs/stream", "/threads/{thread}/runs/stream")
async def stream(call: Call) -> Response:
    request = await call.body(RunRequest)
    return EventStream(call, await _accept(call, request), request.on_disconnect == "cancel")


@routes.on("GET", "/threads/{thread}/runs")
async def listing(call: Call) -> Any:
    wanted, thread, hub = call.query(_List), await call.thread(), call.hub
    found = await hub.call(hub.records.runs, thread.id, wanted.status, wanted.limit, wanted.offset)
    return [selected(_described(run), wanted.select) for run in found]


@routes.on("GET", "/threads/{thread}/runs/{run}")
async def get(call: Call) -> Any:
    return _described(await _run_in_path(call))


@routes.on("GET", "/threads/{thread}/runs/{run}/join")
async def join(call: Call) -> Response:
    return Result(call, await _run_in_path(call), call.query(_Join).cancel_on_disconnect)


@routes.on("GET", "/threads/{thread}/runs/{run}/stream")
async def join_stream(call: Call) -> Response:
    wanted, run = call.query(_JoinStream), await _run_in_path(call)
    last = call.request.headers.get("last-event-id") or "0"
    if not (last.isascii() and last.removeprefix("-").isdigit() and len(last) < 18):
        raise Refused(422, f"Last-Event-ID must be the id of one of the run's events: {last!r:.40}")
    modes = [event_name(mode) for mode in wanted.stream_mode]
    if run.expired:
        raise events_gone(run.id)
    return EventStream(call, run, wanted.cancel_on_disconnect, max(0, int(last)), modes)


@routes.on("POST", "/threads/{thread}/runs/{run}/cancel")
async def cancel(call: Call) -> None:
    wanted, run = call.query(_Cancel), await _run_in_path(call)
    await call.hub.cancel(call.runner, run.thread, run.id)
    if wanted.wait:
        await unless_client_leaves(call.request.receive, call.hub.events.wait_for_end(run.id))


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
