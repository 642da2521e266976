"""The inspector's page, and what it asks beyond the clients' API. Only that page may rely on it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache
from importlib.resources import files
from pathlib import PurePath
from typing import Any

from starlette.responses import Response

from foldgraph import analysis
from foldgraph._runs.hub import Hub
from foldgraph._runs.records import Refused, ThreadRecord
from foldgraph._runs.request import Body
from foldgraph._runs.states import graph_of
from foldgraph.analysis._reading import edits_between, snapshot_at
from foldgraph.analysis._stored import read_thread
from foldgraph.server._http import Call, Routes, json_response
from foldgraph.server._routes.assistants import graph_in_path
from foldgraph.server._routes.listing import Limit, Slice
from foldgraph.types import StateSnapshot

routes = Routes()

_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "content-security-policy": _POLICY,
    "cache-control": "no-cache",
    "referrer-policy": "same-origin",
}


class _Seen(Body):
    version: str = ""


class _Base(Body):
    base: str | None = None


class _Why(Slice):
    key: str = ""
    item: str | None = None
    limit: Limit = 25


@routes.on("GET", "/", "/static/{name}")
async def file(call: Call) -> Response:
    name = call.path.get("name", "index.html")
    if name not in _files():
        raise Refused(404, f"The inspector has no file {name!r}.")
    return Response(_files()[name], 200, _HEADERS, _MEDIA_TYPES[PurePath(name).suffix])


@routes.on("GET", "/inspector/graphs/{assistant}/shape")
async def shape(call: Call) -> Response:
    def read() -> Any:
        drawn = graph_in_path(call).get_graph(xray=True)
        nodes = [{"id": node.id, "notes": node.notes()} for node in drawn.nodes.values()]
        return {"nodes": nodes, "edges": drawn.edges}

    return await _answer(call, read)


@routes.on("GET", "/inspector/graphs/{assistant}/check")
async def check(call: Call) -> Response:
    return await _answer(call, graph_in_path(call).check)


@routes.on("GET", "/inspector/threads/{thread}")
async def overview(call: Call) -> Response:
    """Its steps, run and unfinished tasks; `null` if the page has this version of them already."""
    seen, thread = call.query(_Seen).version, await call.thread()
    return await _answer(call, lambda: _overview(call.hub, thread, seen))


@routes.on("GET", "/inspector/threads/{thread}/steps/{step}")
async def state(call: Call) -> Response:
    thread = await call.thread()
    return await _answer(call, lambda: analysis.show(call.hub.saver, thread.id, call.path["step"]))


@routes.on("GET", "/inspector/threads/{thread}/steps/{step}/changes")
async def changes(call: Call) -> Response:
    """What a step wrote, and how its state differs from that at `base`; not the state itself."""
    base, thread = call.query(_Base).base, await call.thread()

    def read() -> Any:
        stored = read_thread(call.hub.saver, thread.id)
        edits = edits_between(stored, base, call.path["step"]) if base else None
        shown = snapshot_at(stored, call.path["step"])
        return {"edits": edits, "writes": shown.writes, "held": shown.held, "next": shown.next}

    return await _answer(call, read)


@routes.on("GET", "/inspector/threads/{thread}/sizes")
async def sizes(call: Call) -> Response:
    thread = await call.thread()
    return await _answer(call, lambda: analysis.size(call.hub.saver, thread.id))


@routes.on("GET", "/inspector/threads/{thread}/why")
async def why(call: Call) -> Response:
    """A page of a key's changes, newest first."""
    wanted, thread = call.query(_Why), await call.thread()

    def read() -> Any:
        found = analysis.why(call.hub.saver, thread.id, wanted.key, item=wanted.item)[::-1]
        return {"total": len(found), "changes": found[wanted.offset :][: wanted.limit]}

    return await _answer(call, read)


@cache
def _files() -> dict[str, bytes]:
    found = (files("foldgraph.server") / "static").iterdir()
    return {
        each.name: each.read_bytes() for each in found if PurePath(each.name).suffix in _MEDIA_TYPES
    }


async def _answer(call: Call, read: Callable[[], Any]) -> Response:
    """Reading and encoding both take as long as the thread is, so neither is done on the loop."""
    try:
        return await call.hub.call(lambda: json_response(read()))
    except LookupError as error:
        if type(error) is not LookupError:
            raise
        raise Refused(404, str(error)) from None


def _overview(hub: Hub, thread: ThreadRecord, seen: str) -> dict[str, Any] | None:
    run = hub.records.next_run(thread.id) or next(
        iter(hub.records.runs(thread.id, None, 1, 0)), None
    )
    revision = hub.revision(thread.id)
    version = f"{revision} {thread.status} {thread.updated} {run and (run.id, run.status)}"
    if version == seen:
        return None
    graph = graph_of(hub, thread)
    state = graph and graph.get_state({"configurable": {"thread_id": thread.id}}, subgraphs=True)
    return {
        "version": version,
        "graph": thread.graph,
        "status": thread.status,
        "steps": analysis.history(hub.saver, thread.id) if state and state.created_at else [],
        "tasks": list(_unfinished(state, ())) if state else [],
        "run": run
        and {
            "id": run.id,
            "finished": run.finished,
            "cancelled": run.cancelled,
            "error": run.error,
            "settings": {name: run.request.get(name) for name in ("config", "context")},
        },
    }


def _unfinished(state: StateSnapshot, around: tuple[str, ...]) -> Iterator[dict[str, Any]]:
    """The tasks yet to finish, innermost first. A subgraph's questions recur in its callers."""
    for task in state.tasks:
        if task.name in state.next or task.interrupts:
            path = (*around, task.name)
            if isinstance(task.state, StateSnapshot):
                yield from _unfinished(task.state, path)
            yield {"node": ":".join(path), "failed": bool(task.error), "asks": task.interrupts}
