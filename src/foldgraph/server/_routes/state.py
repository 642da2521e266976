"""A thread's state: reading it, its history, and editing it."""

from __future__ import annotations

from typing import Any

from foldgraph._runs.hub import Hub
from foldgraph._runs.outages import LostDatabaseError
from foldgraph._runs.records import Refused, ThreadRecord
from foldgraph._runs.request import Body, CheckpointRef, CommandRef, Name
from foldgraph._runs.states import NO_STATE, graph_of, latest_state, thread_status
from foldgraph.errors import ThreadConflictError
from foldgraph.server._http import Call, Routes
from foldgraph.server._routes.listing import Limit
from foldgraph.types import StateSnapshot, StateUpdate

routes = Routes()


class Update(Body):
    """One change to a thread's state, made as if by a node."""

    values: Any = None
    command: CommandRef | None = None
    as_node: str | None = None

    def update(self) -> StateUpdate:
        return StateUpdate(self.command.command() if self.command else self.values, self.as_node)


class _At(Body):
    checkpoint: CheckpointRef = CheckpointRef()
    subgraphs: bool = False


class _Edit(Update):
    checkpoint: CheckpointRef = CheckpointRef()
    checkpoint_id: Name | None = None


class _Before(Body):
    configurable: CheckpointRef


class _History(Body):
    limit: Limit = 10
    before: Name | _Before | CheckpointRef | None = None
    metadata: dict[str, Any] = {}
    checkpoint: CheckpointRef = CheckpointRef()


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
    wanted, thread = await call.body(_Edit), await call.thread()
    if thread.status == "busy":
        raise Refused(409, f"Thread {thread.id!r} is busy. Wait for its runs, or cancel them.")
    place = {"checkpoint_id": wanted.checkpoint_id} | wanted.checkpoint.configurable(thread.id)
    made = (await edit(call.hub, thread, place, [[wanted.update()]]))["configurable"]
    return {"checkpoint": made, "configurable": made, "checkpoint_id": made["checkpoint_id"]}


@routes.on("POST", "/threads/{thread}/history")
async def history(call: Call) -> Any:
    wanted, thread = await call.body(_History), await call.thread()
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


async def _state(call: Call, place: CheckpointRef, subgraphs: bool) -> Any:
    thread = await call.thread()
    graph, config = graph_of(call.hub, thread), {"configurable": place.configurable(thread.id)}
    snapshot = NO_STATE
    if graph:
        snapshot = await _or_not_found(
            call.hub, lambda: graph.get_state(config, subgraphs=subgraphs)
        )
    else:
        await _expect_empty(call.hub, thread)
    if snapshot.created_at is None and place.checkpoint_id:
        raise Refused(404, f"Thread {thread.id!r} has no checkpoint {place.checkpoint_id!r}.")
    return _state_json(snapshot._replace(config=snapshot.config or config))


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


async def edit(
    hub: Hub, thread: ThreadRecord, place: dict[str, Any], updates: list[list[StateUpdate]]
) -> dict[str, Any]:
    """Commit each list of updates as a step after `place`, and give the last one's config."""
    graph = graph_of(hub, thread)
    if graph is None:
        raise _no_graph(thread)
    try:
        made = await graph.abulk_update_state({"configurable": place}, updates)
    except (ThreadConflictError, LostDatabaseError):
        raise
    except Exception as error:
        told = [f"{type(error).__name__}: {error}", *getattr(error, "__notes__", ())]
        raise Refused(422, "\n".join(told)) from None
    status = thread_status(await hub.call(latest_state, hub, thread))
    await hub.call(hub.records.update_thread, thread.id, {}, None, status)
    return made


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
