"""One attempt at a stored run. Trying again after any crash is safe."""

from __future__ import annotations

import asyncio
import contextlib
import logging
from typing import Any

from foldgraph._engine.configs import REVISION_KEY
from foldgraph._runs.hub import Hub, assistant_id
from foldgraph._runs.outages import LostDatabaseError
from foldgraph._runs.records import RunRecord
from foldgraph._runs.request import RunRequest, event_name
from foldgraph._runs.resuming import reached_breakpoint, took_input
from foldgraph._runs.states import result_of, thread_status
from foldgraph._runs.wire import to_json
from foldgraph.errors import GraphDrained, ThreadConflictError
from foldgraph.runtime import RunControl, ServerInfo

RESULT = "result"
"""The event that holds a run's last state, for `wait` and `join`. Streams leave it out."""

MOST_LOST_ATTEMPTS = 5

_EMPTY = -1
_log = logging.getLogger("foldgraph.server")


class RunAbandoned(Exception):
    """A run's attempts keep being cut off at the same step."""


class _OwnControl(RunControl):
    """Follows the process's control. A node that drains this one stops no run but its own."""

    def __init__(self, process: RunControl) -> None:
        super().__init__()
        self._process = process

    @property
    def drain_reason(self) -> str | None:
        return super().drain_reason or self._process.drain_reason

    @property
    def drain_requested(self) -> bool:
        return self.drain_reason is not None


async def execute(hub: Hub, thread_id: str, run_id: str, control: RunControl) -> None:
    """Take a run to its end, unless `control` drains it or a later attempt takes it.

    An error of the graph's own fails the run; a lost database raises. Cancelling this ends a run
    that is marked as cancelled, and leaves any other to the next attempt.
    """
    run, revision = await hub.call(_begin, hub, thread_id, run_id)
    if run is None:
        return
    try:
        status = "interrupted" if run.cancelled else await _outcome(hub, run, control, revision)
        await _end(hub, run, status)
    except asyncio.CancelledError:
        if (await hub.call(hub.records.run, thread_id, run_id)).cancelled:
            await _end(hub, run, "interrupted")
        raise
    except (LostDatabaseError, KeyboardInterrupt, GeneratorExit):
        raise
    except BaseException as error:
        run.error = {"error": type(error).__name__, "message": _message(error)}
        await _publish(hub, run, "error", run.error)
        if await _end(hub, run, "error"):
            _log.error("Run %s of thread %r failed", run.id, thread_id, exc_info=error)


def _begin(hub: Hub, thread_id: str, run_id: str) -> tuple[RunRecord | None, int | None]:
    try:
        revision = hub.revision(thread_id)
    except LostDatabaseError:
        raise
    except Exception:
        revision = None  # The graph will meet the same error, and that fails the run.
    return hub.records.begin(run_id, _EMPTY if revision is None else revision), revision


async def _outcome(hub: Hub, run: RunRecord, control: RunControl, revision: int | None) -> str:
    """Run the graph, and give the status that the run is left in."""
    if run.lost >= MOST_LOST_ATTEMPTS:
        raise RunAbandoned(
            f"{run.lost} attempts in a row were cut off at the same step. A node may be killing or "
            "freezing its process, as by running out of memory, or the database keeps failing. "
            "See the log; once that is mended, a run without input goes on from this step."
        )
    await _publish(hub, run, "metadata", {"run_id": run.id, "attempt": run.attempt})
    while True:
        try:
            await _stream(hub, run, _OwnControl(control), revision)
            return "success"
        except GraphDrained:
            return "pending" if control.drain_requested else "interrupted"
        except ThreadConflictError:
            # An attempt that was given up for dead got one more commit in: go on from there.
            before, revision = revision, await hub.call(hub.revision, run.thread)
            latest = await hub.call(hub.records.run, run.thread, run.id)
            if run.attempt == 1 or latest.attempt != run.attempt or revision == before:
                raise


async def _stream(hub: Hub, run: RunRecord, control: RunControl, revision: int | None) -> None:
    request, graph = RunRequest.model_validate(run.request), hub.graphs[hub.graph_id(run.graph)]
    given, place = request.given(), request.checkpoint.configurable(run.thread)
    if run.first_revision != (_EMPTY if revision is None else revision):
        head = {"thread_id": run.thread}
        snapshot = await graph.aget_state({"configurable": head}, subgraphs=True)
        if took_input(run, request, snapshot):
            given, place = None, head
            if await hub.call(reached_breakpoint, hub, run, graph, snapshot, request):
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


async def _end(hub: Hub, run: RunRecord, status: str) -> bool:
    """Whether this attempt was still the one to say so."""
    of_thread = "error"
    if status == "pending":
        of_thread = "interrupted"  # which shows if the run is cancelled before it goes on
    elif status == "error" and len(hub.graphs) > 1:
        # The run may have named the wrong graph. If the thread cannot be read, it still has to end.
        with contextlib.suppress(Exception):
            await hub.call(hub.restore_graph, run.thread)
    elif status != "error" and run.graph in hub.graphs:
        snapshot = await hub.graphs[run.graph].aget_state(
            {"configurable": {"thread_id": run.thread}}
        )
        await _publish(hub, run, RESULT, result_of(snapshot))
        of_thread = thread_status(snapshot)
    await hub.events.flush()
    try:
        return await hub.call(hub.records.end, run, status, of_thread)
    finally:
        hub.events.wake(run.id)  # a call that is cancelled has committed all the same


async def _publish(hub: Hub, run: RunRecord, name: str, data: Any) -> None:
    # A node's name must not break the line of a server-sent event.
    one_line = name if name.isprintable() else name.encode("unicode_escape").decode()
    await hub.events.add(run, one_line, to_json(data))


def _message(error: BaseException) -> str:
    try:
        return "\n".join([str(error), *getattr(error, "__notes__", ())])[:10_000]
    except Exception:
        return "The error cannot be shown as text. The log has its traceback."
