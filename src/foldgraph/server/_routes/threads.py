"""Threads and their state."""

from __future__ import annotations

from typing import Any, Literal

from starlette.responses import Response

from foldgraph._runs.request import Body, CheckpointRef
from foldgraph._service.commands import ThreadCommand
from foldgraph._service.states import Edit, History, StateAt
from foldgraph._service.streams import ThreadMode
from foldgraph._service.subscriptions import Subscription
from foldgraph._service.threads import NewThread, Pruning, ThreadChange, ThreadSearch
from foldgraph.server._following import event_stream, thread_path
from foldgraph.server._http import Call, Routes

routes = Routes()

_ONE = "/threads/{thread_id}"


class _Get(Body):
    include: list[Literal["ttl"]] = []


class _Join(Body):
    stream_mode: list[ThreadMode] = []
    stream_modes: list[ThreadMode] = []  # the JavaScript client sends both


@routes.on("POST", "/threads")
async def create(call: Call) -> Any:
    return await call.service.threads.create(call.principal, await call.body(NewThread))


@routes.on("POST", "/threads/search")
async def search(call: Call) -> Any:
    return await call.service.threads.search(call.principal, await call.body(ThreadSearch))


@routes.on("POST", "/threads/count")
async def count(call: Call) -> Any:
    return await call.service.threads.count(call.principal, await call.body(ThreadSearch))


@routes.on("POST", "/threads/prune")
async def prune(call: Call) -> Any:
    return await call.service.threads.prune(call.principal, await call.body(Pruning))


@routes.on("GET", _ONE)
async def get(call: Call) -> Any:
    with_ttl = "ttl" in call.query(_Get).include
    return await call.service.threads.get(*call.about("thread_id"), with_ttl)


@routes.on("PATCH", _ONE, f"{_ONE}/state")
async def update(call: Call) -> Any:
    await call.service.threads.update(*call.about("thread_id"), await call.body(ThreadChange))
    if call.request.headers.get("prefer") == "return=minimal":
        return None
    return await call.service.threads.after_update(*call.about("thread_id"))


@routes.on("DELETE", _ONE)
async def delete(call: Call) -> None:
    await call.service.threads.delete(*call.about("thread_id"))


@routes.on("POST", f"{_ONE}/copy")
async def copy(call: Call) -> Any:
    return await call.service.threads.copy(*call.about("thread_id"))


@routes.on("GET", f"{_ONE}/stream")
async def join_stream(call: Call) -> Response:
    wanted, last = call.query(_Join), call.request.headers.get("last-event-id") or None
    modes = wanted.stream_mode + wanted.stream_modes or ["run_modes"]
    parts = await call.service.streams.of_thread(*call.about("thread_id"), modes, last)
    query = "&".join(f"stream_mode={mode}" for mode in dict.fromkeys(modes))
    rejoin_at = f"{thread_path(call.path['thread_id'])}/stream?{query}"
    return event_stream(parts, {"location": rejoin_at})


@routes.on("POST", f"{_ONE}/commands")
async def command(call: Call) -> Any:
    given = await call.body(ThreadCommand)
    return await call.service.commands.obey(*call.about("thread_id"), given)


@routes.on("POST", f"{_ONE}/stream/events")
async def subscribe(call: Call) -> Response:
    wanted = await call.body(Subscription)
    return event_stream(await call.service.subscriptions.open(*call.about("thread_id"), wanted), {})


@routes.on("GET", f"{_ONE}/state", _ONE + "/state/{checkpoint_id}")
async def state(call: Call) -> Any:
    wanted = call.query(StateAt)
    wanted.checkpoint = CheckpointRef(checkpoint_id=call.path.get("checkpoint_id"))
    return await call.service.states.get(*call.about("thread_id"), wanted)


@routes.on("POST", f"{_ONE}/state/checkpoint")
async def state_at(call: Call) -> Any:
    return await call.service.states.get(*call.about("thread_id"), await call.body(StateAt))


@routes.on("POST", f"{_ONE}/state")
async def edit_state(call: Call) -> Any:
    return await call.service.states.edit(*call.about("thread_id"), await call.body(Edit))


@routes.on("POST", f"{_ONE}/history")
async def history(call: Call) -> Any:
    return await call.service.states.history(*call.about("thread_id"), await call.body(History))
