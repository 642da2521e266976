"""One attempt at a stored run. Trying again after any crash is safe."""

from __future__ import annotations

import asyncio
import logging
import traceback
from typing import Any

from foldgraph._engine.configs import REVISION_KEY
from foldgraph._runs.hub import Graph, Hub, assistant_id
from foldgraph._runs.records import RunRecord
from foldgraph._runs.request import RunRequest, event_name
from foldgraph._runs.wire import to_json
from foldgraph.constants import START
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
    run, revision = await hub.call(_begin, hub, thread_id, run_id)
    if run is None:
        return True
    try:
        if run.cancelled:
            return await _end(hub, run, "interrupted")
        await _publish(hub, run, "metadata", {"run_id": run.id, "attempt": run.attempt})
        while True:
            try:
                await _stream(hub, run, control, revision)
                return await _end(hub, run, "success")
            except ThreadConflictError:
                # An attempt that was given up for dead got one more commit in: go on from there.
                before, revision = revision, await hub.call(_revision, hub, thread_id)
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
    except (Exception, SystemExit) as error:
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


def _begin(hub: Hub, thread_id: str, run_id: str) -> tuple[RunRecord | None, int | None]:
    try:
        revision = _revision(hub, thread_id)
    except Exception as error:
        if is_lost_database(error):
            raise
        revision = None  # The graph will meet the same error, and that fails the run.
    return hub.records.begin(run_id, _EMPTY if revision is None else revision), revision


def _revision(hub: Hub, thread_id: str) -> int | None:
    with hub.saver._archive.tables.reading() as reader:
        return reader.status(thread_id)[0]


async def _stream(hub: Hub, run: RunRecord, control: RunControl, revision: int | None) -> None:
    request, graph = RunRequest.model_validate(run.request), hub.graphs[hub.graph_id(run.graph)]
    given, place = request.given(), request.checkpoint.configurable(run.thread)
    if run.first_revision != (_EMPTY if revision is None else revision):
        # An earlier attempt has committed, so the input is in the thread already.
        given, place = None, {"thread_id": run.thread}
        snapshot = await graph.aget_state({"configurable": place}, subgraphs=True)
        if await hub.call(_reached_breakpoint, hub, run, graph, snapshot, request):
            return
    assistant = assistant_id(run.graph)
    ids = {"run_id": run.id, "graph_id": run.graph, "assistant_id": assistant, **place}
    ids |= {REVISION_KEY: revision, "__foldgraph_server": ServerInfo(assistant, run.graph)}
    options: Any = request.options() | {"control": control, "subgraphs": request.stream_subgraphs}
    modes: Any = list(dict.fromkeys(map(event_name, request.stream_mode)))
    config = request.run_config(ids)
    if not modes:
        await graph.ainvoke(given, config, **options)
        return
    chunks: Any = graph.astream(given, config, stream_mode=modes, **options)
    try:
        async for *path, mode, data in chunks:
            if mode == "tasks" and mode not in request.stream_mode:
                data = _brief(data)
            await _publish(hub, run, "|".join([mode, *(path[0] if path else ())]), data)
    finally:
        await chunks.aclose()


def _brief(task: dict[str, Any]) -> dict[str, Any]:
    """A task's event without its input, which is the whole state at every step."""
    return {"id": task["id"], "name": task["name"]} | ({"result": None} if "result" in task else {})


def _reached_breakpoint(
    hub: Hub, run: RunRecord, graph: Graph, at: StateSnapshot, request: RunRequest | None = None
) -> bool:
    """Whether an earlier attempt got to a breakpoint, which continuing would step over.

    A breakpoint at another run's checkpoint is the one that this run was asked to pass.
    """
    metadata: Any = at.metadata or {}
    if metadata.get("run_id") == run.id and metadata["source"] == "loop":
        entry = hub.saver._archive.load(
            run.thread, at.config["configurable"]["checkpoint_ns"]
        ).entry
        ran = [name for name in (entry.checkpoint.actors if entry else ()) if name != START]
        before = (request and request.interrupt_before) or graph.interrupt_before_nodes
        after = (request and request.interrupt_after) or graph.interrupt_after_nodes
        for names, nodes in ((before, at.next), (after, ran)):
            if any(names == "*" or name in names for name in nodes):
                return True
    return any(
        _reached_breakpoint(hub, run, subgraph, task.state)
        for task in at.tasks
        if isinstance(task.state, StateSnapshot)
        for _, subgraph in graph.get_subgraphs(namespace=task.name)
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
    await hub.events.add(run, one_line, to_json(data))


def _message(error: BaseException) -> str:
    return "\n".join([str(error), *getattr(error, "__notes__", ())])[:10_000]
