"""One attempt at a stored run. Trying again after any crash is safe."""

from __future__ import annotations

import asyncio
import json
import logging
import traceback
from typing import Any

from foldgraph._engine.configs import REVISION_KEY
from foldgraph._jsonable import jsonable
from foldgraph._runs.hub import Graph, Hub, assistant_id
from foldgraph._runs.records import RunRecord
from foldgraph._runs.request import RunRequest
from foldgraph.errors import GraphDrained, ThreadConflictError
from foldgraph.runtime import RunControl, ServerInfo
from foldgraph.types import StateSnapshot

RESULT = "result"
"""The event that holds a run's last state, for `wait` and `join`. Streams leave it out."""

_EMPTY = -1
_log = logging.getLogger("foldgraph.server")


async def execute(hub: Hub, thread_id: str, run_id: str, control: RunControl) -> bool:
    """Take a run as far as it will go, and say whether it has finished.

    It has not if `control` drained it, or a later attempt took it. An error of the graph's own
    fails the run; a lost database raises. Cancelling this ends a run that is marked as cancelled,
    and leaves any other to the next attempt.
    """
    revision, busy = await hub.call(_status, hub, thread_id)
    run = await hub.call(hub.records.begin, run_id, _EMPTY if revision is None else revision)
    if run is None:
        return True
    try:
        if run.cancelled:
            return await _end(hub, run, "interrupted")
        await _publish(hub, run, "metadata", {"run_id": run.id, "attempt": run.attempt})
        while True:
            try:
                await _stream(hub, run, control, revision, busy)
                return await _end(hub, run, "success")
            except ThreadConflictError:
                # An attempt that was given up for dead got one more commit in: go on from there.
                before, (revision, busy) = revision, await hub.call(_status, hub, thread_id)
                latest = await hub.call(hub.records.run, thread_id, run_id)
                if run.attempt == 1 or latest.attempt != run.attempt or revision == before:
                    raise
    except GraphDrained:
        await hub.events.flush()
        await hub.call(hub.records.end, run, "pending", None)
        return False
    except asyncio.CancelledError:
        if (await hub.call(hub.records.run, thread_id, run_id)).cancelled:
            await _end(hub, run, "interrupted")
        raise
    except Exception as error:
        if is_lost_database(error):
            raise
        run.error = {"error": type(error).__name__, "message": _message(error)}
        await _publish(hub, run, "error", run.error)
        if finished := await _end(hub, run, "error"):
            _log.error("Run %s of thread %r failed", run.id, thread_id, exc_info=error)
        return finished


def is_lost_database(error: BaseException) -> bool:
    """Whether foldgraph's own database failed, as opposed to one that a node uses."""
    modules = [
        frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)
    ]
    operational = any(cls.__name__ == "OperationalError" for cls in type(error).__mro__)
    return operational and any(name.startswith("foldgraph._sql") for name in modules)


def result_of(snapshot: StateSnapshot) -> Any:
    """A thread's state as `wait` and `join` give it."""
    if not snapshot.interrupts:
        return snapshot.values
    values = snapshot.values if isinstance(snapshot.values, dict) else {}
    return values | {"__interrupt__": snapshot.interrupts}


def thread_status(snapshot: StateSnapshot) -> str:
    """The status of a thread that no run is working on."""
    return "interrupted" if snapshot.next else "idle"


def _status(hub: Hub, thread_id: str) -> tuple[int | None, bool]:
    with hub.saver._archive.tables.reading() as reader:
        return reader.status(thread_id)


async def _stream(
    hub: Hub, run: RunRecord, control: RunControl, revision: int | None, busy: bool
) -> None:
    request, graph = RunRequest.model_validate(run.request), hub.graphs[hub.graph_id(run.graph)]
    given, place = request.given(), request.checkpoint.configurable(run.thread)
    if run.first_revision != (_EMPTY if revision is None else revision):
        # An earlier attempt has committed, so the input is in the thread already.
        given, place = None, {"thread_id": run.thread}
        if not busy and await _had_paused(hub, graph, request, run.thread):
            return
    assistant = assistant_id(run.graph)
    ids = {"run_id": run.id, "graph_id": run.graph, "assistant_id": assistant, **place}
    ids |= {REVISION_KEY: revision, "__foldgraph_server": ServerInfo(assistant, run.graph)}
    options: Any = request.options() | {"control": control, "subgraphs": request.stream_subgraphs}
    modes: Any = [mode.removesuffix("-tuple") for mode in request.stream_mode]
    config = request.run_config(ids)
    if not modes:
        await graph.ainvoke(given, config, **options)
        return
    chunks: Any = graph.astream(given, config, stream_mode=modes, **options)
    try:
        async for *path, mode, data in chunks:
            await _publish(hub, run, "|".join([mode, *(path[0] if path else ())]), data)
    finally:
        await chunks.aclose()


async def _had_paused(hub: Hub, graph: Graph, request: RunRequest, thread_id: str) -> bool:
    """Whether the earlier attempt reached a question or a breakpoint, and died only then."""
    entry = (await hub.call(hub.saver._archive.load, thread_id, "")).entry
    snapshot = await graph.aget_state({"configurable": {"thread_id": thread_id}})
    before = request.interrupt_before or graph.interrupt_before_nodes
    after = request.interrupt_after or graph.interrupt_after_nodes
    ran = [name for name in (entry.checkpoint.actors if entry else ()) if name != "__start__"]
    return bool(snapshot.interrupts) or any(
        names == "*" or name in names
        for names, nodes in ((before, snapshot.next), (after, ran))
        for name in nodes
    )


async def _end(hub: Hub, run: RunRecord, status: str) -> bool:
    of_thread = "error"
    if status != "error" and run.graph in hub.graphs:
        snapshot = await hub.graphs[run.graph].aget_state(
            {"configurable": {"thread_id": run.thread}}
        )
        await _publish(hub, run, RESULT, result_of(snapshot))
        of_thread = thread_status(snapshot)
    await hub.events.flush()
    won = await hub.call(hub.records.end, run, status, of_thread)
    hub.events.wake(run.id)
    return won


async def _publish(hub: Hub, run: RunRecord, name: str, data: Any) -> None:
    # A node's name must not break the line of a server-sent event.
    one_line = name if name.isprintable() else name.encode("unicode_escape").decode()
    await hub.events.add(run, one_line, json.dumps(jsonable(data), separators=(",", ":")))


def _message(error: BaseException) -> str:
    return "\n".join([str(error), *getattr(error, "__notes__", ())])[:10_000]
