"""Threads: creating, finding, changing and deleting them."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import Field

from foldgraph._jsonable import jsonable
from foldgraph._runs.hub import Hub, graph_metadata
from foldgraph._runs.records import Refused, ThreadRecord
from foldgraph._runs.request import Body, Name
from foldgraph._runs.states import NO_STATE, latest_state
from foldgraph.errors import CorruptDataError, UnknownClassError
from foldgraph.server._http import Call, Routes, timestamp
from foldgraph.server._routes.listing import Page, contains, selected
from foldgraph.server._routes.state import Update, edit
from foldgraph.types import StateSnapshot

routes = Routes()

_COLUMNS = {"thread_id": "id", "status": "status", "created_at": "created", "updated_at": "updated"}


class _Superstep(Body):
    updates: list[Update]


class _Create(Body):
    thread_id: Annotated[Name, Field(pattern=r"[^.]")] | None = None  # ".." has no URL
    metadata: dict[str, Any] = {}
    if_exists: Literal["raise", "do_nothing"] = "raise"
    supersteps: list[_Superstep] = []


class _Patch(Body):
    metadata: dict[str, Any] = {}


class _Search(Page):
    metadata: dict[str, Any] = {}
    values: dict[str, Any] = {}
    ids: list[str] | None = None
    status: Literal["idle", "busy", "interrupted", "error"] | None = None
    sort_by: Literal["thread_id", "status", "created_at", "updated_at"] = "created_at"
    sort_order: Literal["asc", "desc"] = "desc"


@routes.on("POST", "/threads")
async def create(call: Call) -> Any:
    wanted, hub = await call.body(_Create), call.hub
    thread = ThreadRecord(metadata=wanted.metadata)
    thread.id = wanted.thread_id or thread.id
    thread.graph = _name_graph(hub, thread.metadata)
    if wanted.thread_id:
        await hub.call(hub.adopt, thread.id)
    if not await hub.call(hub.records.add_thread, thread):
        if wanted.if_exists == "raise":
            raise Refused(409, f"Thread {thread.id!r} exists. Use if_exists='do_nothing'.")
    elif wanted.supersteps:
        updates = [[each.update() for each in step.updates] for step in wanted.supersteps]
        try:
            await edit(hub, thread, {"thread_id": thread.id}, updates)
        except Refused:
            await hub.call(hub.delete_thread, thread.id)
            raise
    else:
        return _described(thread, NO_STATE)
    return await hub.call(_with_state, hub, thread.id)


@routes.on("POST", "/threads/search")
async def search(call: Call) -> Any:
    wanted, hub = await call.body(_Search), call.hub
    with_state = not wanted.select or not {"values", "interrupts"}.isdisjoint(wanted.select)

    def page() -> list[Any]:
        found = itertools.islice(
            _matching(hub, wanted), wanted.offset, wanted.offset + wanted.limit
        )
        return [
            selected(
                _described(each, _listed_state(hub, each) if with_state else NO_STATE),
                wanted.select,
            )
            for each in found
        ]

    return await hub.call(page)


@routes.on("POST", "/threads/count")
async def count(call: Call) -> Any:
    wanted = await call.body(_Search)
    return await call.hub.call(lambda: sum(1 for _ in _matching(call.hub, wanted)))


@routes.on("GET", "/threads/{thread}")
async def get(call: Call) -> Any:
    call.query(Body)
    return await call.hub.call(_with_state, call.hub, call.path["thread"])


@routes.on("PATCH", "/threads/{thread}")
async def update(call: Call) -> Any:
    wanted, hub = await call.body(_Patch), call.hub
    thread, graph = await call.thread(), _name_graph(hub, wanted.metadata)
    await hub.call(hub.records.update_thread, thread.id, wanted.metadata, graph)
    return None if call.request.headers.get("prefer") == "return=minimal" else await get(call)


@routes.on("DELETE", "/threads/{thread}")
async def delete(call: Call) -> None:
    thread, hub = await call.thread(), call.hub
    while not await hub.call(hub.delete_thread, thread.id):
        for run_id in await hub.cancel(call.runner, thread.id, None):
            await hub.events.wait_for_end(run_id)


def _name_graph(hub: Hub, metadata: dict[str, Any]) -> str | None:
    """The graph that a thread's new metadata names, which then has both of that graph's ids."""
    if not metadata.get("graph_id"):
        return None
    graph = hub.graph_id(str(metadata["graph_id"]))
    metadata |= graph_metadata(graph)
    return graph


def _matching(hub: Hub, wanted: _Search) -> Iterator[ThreadRecord]:
    hub.adopt()
    ids = None if wanted.ids is None else set(wanted.ids)
    for thread in hub.records.threads(_COLUMNS[wanted.sort_by], wanted.sort_order == "desc"):
        if (
            (ids is None or thread.id in ids)
            and wanted.status in (None, thread.status)
            and contains(thread.metadata, wanted.metadata)
            and (
                not wanted.values
                or contains(jsonable(_listed_state(hub, thread).values), wanted.values)
            )
        ):
            yield thread


def _listed_state(hub: Hub, thread: ThreadRecord) -> StateSnapshot:
    """One thread that cannot be read must not hide the others."""
    with contextlib.suppress(CorruptDataError, UnknownClassError):
        return latest_state(hub, thread)
    return NO_STATE


def _with_state(hub: Hub, thread_id: str) -> dict[str, Any]:
    hub.adopt(thread_id)
    thread = hub.records.thread(thread_id)
    return _described(thread, latest_state(hub, thread))


def _described(thread: ThreadRecord, snapshot: StateSnapshot) -> dict[str, Any]:
    return {
        "thread_id": thread.id,
        "created_at": timestamp(thread.created),
        "updated_at": timestamp(thread.updated),
        "metadata": thread.metadata,
        "status": thread.status,
        "values": snapshot.values if snapshot.created_at else None,
        "interrupts": {task.id: task.interrupts for task in snapshot.tasks if task.interrupts},
    }
