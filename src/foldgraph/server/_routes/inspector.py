"""The inspector's page, and what it asks beyond the clients' API. Only that page may rely on it."""

from __future__ import annotations

import asyncio
import json
from functools import cache
from importlib.resources import files
from pathlib import PurePath
from typing import Any

from starlette.responses import Response

from foldgraph._jsonable import jsonable
from foldgraph._runs.refusals import NotFound
from foldgraph._runs.request import Body
from foldgraph._service.inspection.actions import Fork, Reword, Start
from foldgraph._service.inspection.checking import Problem
from foldgraph._service.inspection.finding import Search
from foldgraph._service.inspection.reading import Reader, Why
from foldgraph._service.inspection.replaying import Against
from foldgraph.server._http import Call, Routes, json_response

routes = Routes()

_THREAD = "/inspector/threads/{thread_id}"
_STEP = f"{_THREAD}/steps/{{step}}"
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


class _OfTask(Body):
    task: str = ""


@routes.on("GET", "/", "/static/{name}", for_users=False)
async def file(call: Call) -> Response:
    name = call.path.get("name", "index.html")
    if name not in _files():
        raise NotFound(f"The inspector has no file {name!r}.")
    return Response(_files()[name], 200, _HEADERS, _MEDIA_TYPES[PurePath(name).suffix])


@routes.on("GET", "/inspector/user")
async def user(call: Call) -> Any:
    known = call.principal.user
    return {"name": known and known.display_name}


@routes.on("GET", "/inspector/graphs/{assistant_id}")
async def graph(call: Call) -> Response:
    seen = call.query(_Seen).version
    return json_response(await call.service.inspection.graphs.of(*call.about("assistant_id"), seen))


@routes.on("POST", "/inspector/threads/search")
async def search(call: Call) -> Any:
    return await call.service.inspection.finder.page(call.principal, await call.body(Search))


@routes.on("GET", _THREAD)
async def overview(call: Call) -> Response:
    seen = call.query(_Seen).version
    return await _large(await _reader(call).overview(*call.about("thread_id"), seen))


@routes.on("GET", _STEP)
async def state(call: Call) -> Response:
    return await _large(await _reader(call).state(*call.about("thread_id"), call.path["step"]))


@routes.on("GET", f"{_STEP}/changes")
async def changes(call: Call) -> Response:
    step, base = call.path["step"], call.query(_Base).base
    return await _large(await _reader(call).changes(*call.about("thread_id"), step, base))


@routes.on("GET", f"{_STEP}/input")
async def task_input(call: Call) -> Response:
    step, task = call.path["step"], call.query(_OfTask).task
    return await _large(await _reader(call).task_input(*call.about("thread_id"), step, task))


@routes.on("GET", f"{_THREAD}/sizes")
async def sizes(call: Call) -> Response:
    return await _large(await _reader(call).sizes(*call.about("thread_id")))


@routes.on("GET", f"{_THREAD}/why")
async def why(call: Call) -> Response:
    return await _large(await _reader(call).why(*call.about("thread_id"), call.query(Why)))


@routes.on("GET", f"{_THREAD}/usage")
async def usage(call: Call) -> Any:
    return await _reader(call).usage(*call.about("thread_id"))


@routes.on("GET", f"{_THREAD}/export")
async def export(call: Call) -> Response:
    file = await _reader(call).export(*call.about("thread_id"))
    return Response(file, media_type="application/json")


@routes.on("POST", f"{_THREAD}/replay")
async def replay(call: Call) -> Response:
    replayer, wanted = call.service.inspection.replayer, await call.body(Against)
    return await _large(await replayer.replay(*call.about("thread_id"), wanted))


@routes.on("POST", f"{_THREAD}/start")
async def start(call: Call) -> Any:
    wanted = await call.body(Start)
    return _told(await call.service.inspection.actions.start(*call.about("thread_id"), wanted))


@routes.on("POST", f"{_THREAD}/fork")
async def fork(call: Call) -> Any:
    wanted = await call.body(Fork)
    return _told(await call.service.inspection.actions.fork(*call.about("thread_id"), wanted))


@routes.on("POST", f"{_THREAD}/reword")
async def reword(call: Call) -> Any:
    wanted = await call.body(Reword)
    return _told(await call.service.inspection.actions.reword(*call.about("thread_id"), wanted))


def _reader(call: Call) -> Reader:
    return call.service.inspection.reader


def _told(problems: list[Problem]) -> dict[str, Any]:
    return {"problems": [{"message": each.message, "key": each.key} for each in problems]}


@cache
def _files() -> dict[str, bytes]:
    found = (files("foldgraph.server") / "static").iterdir()
    return {
        each.name: each.read_bytes() for each in found if PurePath(each.name).suffix in _MEDIA_TYPES
    }


async def _large(data: Any) -> Response:
    """Encoding takes as long as the thread is, so it is not done on the loop.

    Nearly all of `data` has JSON's types already, and need not be walked to convert it.
    """
    text = await asyncio.to_thread(json.dumps, data, default=jsonable, separators=(",", ":"))
    return Response(text, media_type="application/json")
