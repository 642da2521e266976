"""Runs: creating them, following them, and stopping them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any

from pydantic import Field, TypeAdapter
from pydantic.alias_generators import to_snake
from starlette.responses import Response

from foldgraph._runs.refusals import Invalid
from foldgraph._runs.request import Body, Modes, Name, RunRequest, valid
from foldgraph._runs.run_rows import Cancel, RunRecord
from foldgraph._service.runs import Action, Cancelling, RunList, RunSelection
from foldgraph.server._following import OnLeaving, event_stream, late_json, naming, run_path
from foldgraph.server._http import Call, Routes, json_response, unless_client_leaves

routes = Routes()

_ALL = "/threads/{thread_id}/runs"
_ONE = _ALL + "/{run_id}"
_BATCH = TypeAdapter[list[dict[str, Any]]](Annotated[list[dict[str, Any]], Field(max_length=1000)])


class _Join(Body):
    cancel_on_disconnect: bool = False


class _JoinStream(_Join):
    stream_mode: Modes = []
    # The JavaScript client offers these two so that a server may send less. It says that one which
    # sends everything is right too, and drops what it does not need.
    checkpoint_id: str | None = None
    namespace: list[str] = []


class _CancelMany(Body):
    action: Action = "interrupt"


class _Batched(RunRequest):
    thread_id: Name | None = None


@routes.on("POST", "/runs", _ALL)
async def create(call: Call) -> Response:
    run = await _accept(call, await call.body(RunRequest), in_background=True)
    described = call.service.runs.described(run)
    return json_response(described, headers=naming(run))


@routes.on("POST", "/runs/batch")
async def create_batch(call: Call) -> Any:
    batch = []
    for fields in valid(_BATCH.validate_python, await call.json()):
        # The JavaScript client sends a batch's fields under their JavaScript names.
        one = valid(_Batched.model_validate, {to_snake(k): item for k, item in fields.items()})
        request = RunRequest.model_validate(one.model_dump(exclude={"thread_id"}))
        batch.append((one.thread_id, request))
    runs = await call.service.runs.create_batch(call.principal, batch)
    return list(map(call.service.runs.described, runs))


@routes.on("POST", "/runs/wait", f"{_ALL}/wait")
async def wait(call: Call) -> Response:
    request = await call.body(RunRequest)
    if "stream_mode" not in request.model_fields_set:
        request.stream_mode = []
    run = await _accept(call, request)
    return _result(call, run, _cancel(call, run) if request.on_disconnect == "cancel" else None)


@routes.on("POST", "/runs/stream", f"{_ALL}/stream")
async def stream(call: Call) -> Response:
    request = await call.body(RunRequest)
    run = await _accept(call, request)
    return _events(call, run, _cancel(call, run) if request.on_disconnect == "cancel" else None)


@routes.on("GET", _ALL)
async def listing(call: Call) -> Any:
    return await call.service.runs.of_thread(*call.about("thread_id"), call.query(RunList))


@routes.on("GET", _ONE)
async def get(call: Call) -> Any:
    return call.service.runs.described(await _run_in_path(call))


@routes.on("DELETE", _ONE)
async def delete(call: Call) -> None:
    await call.service.runs.delete(*call.about("thread_id"), call.path["run_id"])


@routes.on("GET", f"{_ONE}/join")
async def join(call: Call) -> Response:
    wanted, run = call.query(_Join), await _run_in_path(call)
    return _result(call, run, await _on_leaving(call, run, wanted))


@routes.on("GET", f"{_ONE}/stream", "/runs/{run_id}/stream")
async def join_stream(call: Call) -> Response:
    wanted, run = call.query(_JoinStream), await _run_in_path(call)
    last = call.request.headers.get("last-event-id") or "0"
    if not (last.isascii() and last.removeprefix("-").isdigit() and len(last) < 18):
        raise Invalid(f"Last-Event-ID must be the id of one of the run's events: {last!r:.40}")
    on_leaving = await _on_leaving(call, run, wanted)
    return _events(call, run, on_leaving, wanted.stream_mode, max(0, int(last)))


@routes.on("POST", f"{_ONE}/cancel")
async def cancel(call: Call) -> None:
    wanted = call.query(Cancelling)
    cancelling = call.service.runs.cancel(*call.about("thread_id"), call.path["run_id"], wanted)
    await (unless_client_leaves(call.request.receive, cancelling) if wanted.wait else cancelling)


@routes.on("POST", "/runs/cancel")
async def cancel_many(call: Call) -> None:
    wanted, action = await call.body(RunSelection), call.query(_CancelMany).action
    await call.service.runs.cancel_many(call.principal, wanted, action)


async def _accept(call: Call, request: RunRequest, in_background: bool = False) -> RunRecord:
    runs, thread_id = call.service.runs, call.path.get("thread_id")
    return await runs.create(call.principal, thread_id, request, in_background=in_background)


async def _run_in_path(call: Call) -> RunRecord:
    thread_id, run_id = call.path.get("thread_id"), call.path["run_id"]
    return await call.service.runs.get(call.principal, thread_id, run_id)


def _cancel(call: Call, run: RunRecord) -> OnLeaving:
    return partial(call.service.runs.stop, run.thread, [run.id], Cancel.INTERRUPT)


async def _on_leaving(call: Call, run: RunRecord, wanted: _Join) -> OnLeaving | None:
    """Whoever started a run may cancel it by leaving. Anyone who joins it needs leave to."""
    if not wanted.cancel_on_disconnect:
        return None
    await call.service.runs.check_may_cancel(call.principal, run.thread, "interrupt")
    return _cancel(call, run)


def _result(call: Call, run: RunRecord, on_leaving: OnLeaving | None) -> Response:
    # The clients learn the run's id from the first, and where to rejoin from the second.
    places = naming(run) | {"location": f"{run_path(run)}/join"}
    return late_json(partial(call.service.streams.result, call.principal, run), places, on_leaving)


def _events(
    call: Call,
    run: RunRecord,
    on_leaving: OnLeaving | None,
    modes: Sequence[str] = (),
    after: int = 0,
) -> Response:
    query = "&".join(f"stream_mode={mode}" for mode in modes)
    rejoin_at = f"{run_path(run)}/stream?{query}".removesuffix("?")
    places = naming(run) | {"location": rejoin_at}
    return event_stream(call.service.streams.of_run(run, modes, after), places, on_leaving)
