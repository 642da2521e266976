"""The inspector's page, and what it asks beyond the clients' API. Only that page may rely on it."""

from __future__ import annotations

import asyncio
from functools import cache
from importlib.resources import files
from pathlib import PurePath
from typing import Any

from starlette.responses import Response

from foldgraph._runs.refusals import NotFound
from foldgraph._runs.request import Body
from foldgraph._service.listing import Limit, Slice
from foldgraph.server._http import Call, Routes, json_response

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


@routes.on("GET", "/", "/static/{name}", for_users=False)
async def file(call: Call) -> Response:
    name = call.path.get("name", "index.html")
    if name not in _files():
        raise NotFound(f"The inspector has no file {name!r}.")
    return Response(_files()[name], 200, _HEADERS, _MEDIA_TYPES[PurePath(name).suffix])


@routes.on("GET", "/inspector/graphs/{assistant_id}/shape")
async def shape(call: Call) -> Response:
    async with call.service.assistants.graph(*call.about("assistant_id")) as graph:
        drawn = await asyncio.to_thread(graph.get_graph, xray=True)
    nodes = [{"id": node.id, "notes": node.notes()} for node in drawn.nodes.values()]
    return await _large({"nodes": nodes, "edges": drawn.edges})


@routes.on("GET", "/inspector/graphs/{assistant_id}/check")
async def check(call: Call) -> Response:
    async with call.service.assistants.graph(*call.about("assistant_id")) as graph:
        return await _large(await asyncio.to_thread(graph.check))


@routes.on("GET", "/inspector/threads/{thread_id}")
async def overview(call: Call) -> Response:
    seen = call.query(_Seen).version
    return await _large(await call.service.inspection.overview(*call.about("thread_id"), seen))


@routes.on("GET", "/inspector/threads/{thread_id}/steps/{step}")
async def state(call: Call) -> Response:
    step = call.path["step"]
    return await _large(await call.service.inspection.state(*call.about("thread_id"), step))


@routes.on("GET", "/inspector/threads/{thread_id}/steps/{step}/changes")
async def changes(call: Call) -> Response:
    step, base = call.path["step"], call.query(_Base).base
    return await _large(await call.service.inspection.changes(*call.about("thread_id"), step, base))


@routes.on("GET", "/inspector/threads/{thread_id}/sizes")
async def sizes(call: Call) -> Response:
    return await _large(await call.service.inspection.sizes(*call.about("thread_id")))


@routes.on("GET", "/inspector/threads/{thread_id}/why")
async def why(call: Call) -> Response:
    """A page of a key's changes, newest first."""
    wanted = call.query(_Why)
    found = await call.service.inspection.why(*call.about("thread_id"), wanted.key, wanted.item)
    page = found[::-1][wanted.offset :][: wanted.limit]
    return await _large({"total": len(found), "changes": page})


@cache
def _files() -> dict[str, bytes]:
    found = (files("foldgraph.server") / "static").iterdir()
    return {
        each.name: each.read_bytes() for each in found if PurePath(each.name).suffix in _MEDIA_TYPES
    }


async def _large(data: Any) -> Response:
    """Encoding takes as long as the thread is, so it is not done on the loop."""
    return await asyncio.to_thread(json_response, data)
