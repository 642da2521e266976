"""Threads, their state and their history."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import Field

from foldgraph._jsonable import jsonable
from foldgraph._runs.execution import is_lost_database, thread_status
from foldgraph._runs.hub import Graph, Hub, graph_metadata
from foldgraph._runs.records import Refused, ThreadRecord
from foldgraph._runs.request import Body, CheckpointRef, CommandRef, Name
from foldgraph.errors import CorruptDataError, ThreadConflictError, UnknownClassError
from foldgraph.server._http import Call, Routes, contains, selected, timestamp
from foldgraph.server._routes.assistants import Page
from foldgraph.types import StateSnapshot, StateUpdate

routes = Routes()

_COLUMNS = {"thread_id": "id", "status": "status", "created_at": "created", "updated_at": "updated"}
_NO_STATE = StateSnapshot({}, (), {}, None, None, None, (), ())


class _Update(Body):
    values: Any = None
    command: CommandRef | None = None
    as_node: str | None = None

    def update(self) -> StateUpdate:
        return StateUpdate(self.command.command() if self.command else self.values, self.as_node)


class _Superstep(Body):
    updates: list[_Update]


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


class _At(Body):
    checkpoint: CheckpointRef = CheckpointRef()
    subgraphs: bool = False


class _Edit(_Update):
    checkpoint: CheckpointRef = CheckpointRef()
    checkpoint_id: Name | None = None


class _Before(Body):
    configurable: CheckpointRef


class _History(Body):
    limit: Annotated[int, Field(ge=1, le=1000)] = 10
    before: Name | _Before | CheckpointRef | None = None
    metadata: dict[str, Any] = {}
    checkpoint: CheckpointRef = CheckpointRef()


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
            await _edit(hub, thread, {"thread_id": thread.id}, updates)
        except Refused:
            await hub.call(hub.delete_thread, thread.id)
            raise
    else:
        return _described(thread, _NO_STATE)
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
                _described(each, _listed_state(hub, each) if with_state else _NO_STATE),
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
    thread, graph = await thread_in_path(call), _name_graph(hub, wanted.metadata)
    await hub.call(hub.records.update_thread, thread.id, wanted.metadata, graph)
    return None if call.request.headers.get("prefer") == "return=minimal" else await get(call)


@routes.on("DELETE", "/threads/{thread}")
async def delete(call: Call) -> None:
    thread, hub = await thread_in_path(call), call.hub
    # A run that is still going would write the thread anew.
    while run := await hub.call(hub.records.next_run, thread.id):
        await hub.cancel(call.runner, thread.id, run.id)
        await hub.events.wait_for_end(run.id)
        if hub.events.closed:
            raise Refused(503, "The server is shutting down. Try again.")
    await hub.call(hub.delete_thread, thread.id)


@routes.on("GET", "/threads/{thread}/state", "/threads/{thread}/state/{checkpoint_id}")
async def state(call: Call) -> Any:
    place = CheckpointRef(checkpoint_id=call.path.get("checkpoint_id"))
    return await _state(call, place, call.query(_At).subgraphs)


@routes.on("POST", "/threads/{thread}/state/checkpoint")
async def state_at(call: Call) -> Any:
    wanted = await call.body(_At)
    return await _state(call, wanted.checkpoint, wanted.subgraphs)


@routes.on("POST", "/threads/{thread}/state")
async def edit_state(call: Call) -> Any:
    wanted, thread = await call.body(_Edit), await thread_in_path(call)
    if thread.status == "busy":
        raise Refused(409, f"Thread {thread.id!r} is busy. Wait for its runs, or cancel them.")
    place = {"checkpoint_id": wanted.checkpoint_id} | wanted.checkpoint.configurable(thread.id)
    made = (await _edit(call.hub, thread, place, [[wanted.update()]]))["configurable"]
    return {"checkpoint": made, "configurable": made, "checkpoint_id": made["checkpoint_id"]}


@routes.on("POST", "/threads/{thread}/history")
async def history(call: Call) -> Any:
    wanted, thread = await call.body(_History), await thread_in_path(call)
    graph, before = graph_of(call.hub, thread), wanted.before
    if graph is None:
        await _expect_empty(call.hub, thread)
        return []
    before = before.configurable if isinstance(before, _Before) else before
    before = before.checkpoint_id if isinstance(before, CheckpointRef) else before
    snapshots = graph.get_state_history(
        {"configurable": wanted.checkpoint.configurable(thread.id)},
        filter=wanted.metadata,
        before={"configurable": {"checkpoint_id": before}},
        limit=wanted.limit,
    )
    return await _or_not_found(call.hub, lambda: [_state_json(each) for each in snapshots])


async def thread_in_path(call: Call) -> ThreadRecord:
    """The thread of the URL's `{thread}`."""
    return await call.hub.call(call.hub.thread, call.path["thread"])


def graph_of(hub: Hub, thread: ThreadRecord) -> Graph | None:
    """The graph that last ran on a thread, or the server's only one."""
    if thread.graph is None and len(hub.graphs) == 1:
        return next(iter(hub.graphs.values()))
    return None if thread.graph is None else hub.graphs[hub.graph_id(thread.graph)]


def latest_state(hub: Hub, thread: ThreadRecord) -> StateSnapshot:
    """A thread's newest state; an empty one if its graph is not served here. This blocks."""
    graph = graph_of(hub, thread) if thread.graph in (None, *hub.graphs) else None
    return graph.get_state({"configurable": {"thread_id": thread.id}}) if graph else _NO_STATE


async def _state(call: Call, place: CheckpointRef, subgraphs: bool) -> Any:
    thread = await thread_in_path(call)
    graph, config = graph_of(call.hub, thread), {"configurable": place.configurable(thread.id)}
    snapshot = _NO_STATE
    if graph:
        snapshot = await _or_not_found(
            call.hub, lambda: graph.get_state(config, subgraphs=subgraphs)
        )
    else:
        await _expect_empty(call.hub, thread)
    if snapshot.created_at is None and place.checkpoint_id:
        raise Refused(404, f"Thread {thread.id!r} has no checkpoint {place.checkpoint_id!r}.")
    return _state_json(snapshot._replace(config=snapshot.config or config))


def _name_graph(hub: Hub, metadata: dict[str, Any]) -> str | None:
    """The graph that a thread's new metadata names, which then has both of that graph's ids."""
    if not metadata.get("graph_id"):
        return None
    graph = hub.graph_id(str(metadata["graph_id"]))
    metadata |= graph_metadata(graph)
    return graph


def _no_graph(thread: ThreadRecord) -> Refused:
    return Refused(
        409,
        f"It is not known which graph thread {thread.id!r} belongs to. "
        "Set 'graph_id' in its metadata.",
    )


async def _expect_empty(hub: Hub, thread: ThreadRecord) -> None:
    """Checkpoints that no graph can be asked about must not pass for an empty thread."""
    if (await hub.call(hub.saver._archive.load, thread.id, "")).entry:
        raise _no_graph(thread)


async def _or_not_found(hub: Hub, read: Any) -> Any:
    try:
        return await hub.call(read)
    except ValueError as error:
        if type(error) is not ValueError:
            raise
        raise Refused(404, str(error)) from None


async def _edit(
    hub: Hub, thread: ThreadRecord, place: dict[str, Any], updates: list[list[StateUpdate]]
) -> dict[str, Any]:
    graph = graph_of(hub, thread)
    if graph is None:
        raise _no_graph(thread)
    try:
        made = await graph.abulk_update_state({"configurable": place}, updates)
    except Exception as error:
        if isinstance(error, ThreadConflictError) or is_lost_database(error):
            raise
        told = [f"{type(error).__name__}: {error}", *getattr(error, "__notes__", ())]
        raise Refused(422, "\n".join(told)) from None
    status = thread_status(await hub.call(latest_state, hub, thread))
    await hub.call(hub.records.update_thread, thread.id, {}, None, status)
    return made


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
    return _NO_STATE


def _with_state(hub: Hub, thread_id: str) -> dict[str, Any]:
    thread = hub.thread(thread_id)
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


def _state_json(snapshot: StateSnapshot) -> dict[str, Any]:
    place, parent = (
        snapshot.config["configurable"],
        (snapshot.parent_config or {}).get("configurable"),
    )
    tasks = [
        {
            **task._asdict(),
            "checkpoint": task.state["configurable"] if isinstance(task.state, dict) else None,
            "state": _state_json(task.state) if isinstance(task.state, StateSnapshot) else None,
        }
        for task in snapshot.tasks
    ]
    return {
        "values": snapshot.values,
        "next": snapshot.next,
        "tasks": tasks,
        "interrupts": snapshot.interrupts,
        "metadata": snapshot.metadata or {},
        "created_at": snapshot.created_at,
        "checkpoint": {"checkpoint_id": None, **place},
        "parent_checkpoint": parent,
        "checkpoint_id": place.get("checkpoint_id"),
        "parent_checkpoint_id": parent and parent["checkpoint_id"],
    }
