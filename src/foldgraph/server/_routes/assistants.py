"""Assistants, and the shapes and schemas of their graphs."""

from __future__ import annotations

from typing import Annotated, Any

from pydantic import Field

from foldgraph._runs.request import Body
from foldgraph._service.assistants import (
    AssistantChange,
    AssistantSearch,
    NewAssistant,
    VersionRef,
    VersionSearch,
)
from foldgraph._service.threads import Pruning
from foldgraph.server._http import Call, Routes, json_response

routes = Routes()

_ONE = "/assistants/{assistant_id}"


class _Xray(Body):
    xray: Annotated[int | bool, Field(union_mode="left_to_right")] = False


class _Subgraphs(Body):
    recurse: bool = False


class _Delete(Body):
    delete_threads: bool = False


@routes.on("POST", "/assistants")
async def create(call: Call) -> Any:
    return await call.service.assistants.create(call.principal, await call.body(NewAssistant))


@routes.on("POST", "/assistants/search")
async def search(call: Call) -> Any:
    wanted = await call.body(AssistantSearch)
    page, has_more = await call.service.assistants.search(call.principal, wanted)
    following = {"x-pagination-next": str(wanted.offset + wanted.limit)}
    return json_response(page, headers=following if has_more else None)


@routes.on("POST", "/assistants/count")
async def count(call: Call) -> Any:
    return await call.service.assistants.count(call.principal, await call.body(AssistantSearch))


@routes.on("GET", _ONE)
async def get(call: Call) -> Any:
    return await call.service.assistants.get(*call.about("assistant_id"))


@routes.on("PATCH", _ONE)
async def update(call: Call) -> Any:
    wanted = await call.body(AssistantChange)
    return await call.service.assistants.update(*call.about("assistant_id"), wanted)


@routes.on("DELETE", _ONE)
async def delete(call: Call) -> None:
    wanted = call.query(_Delete)
    await call.service.assistants.delete(*call.about("assistant_id"))
    if wanted.delete_threads:
        its_threads = Pruning(metadata={"assistant_id": call.path["assistant_id"]})
        await call.service.threads.prune(call.principal, its_threads)


@routes.on("POST", f"{_ONE}/versions")
async def versions(call: Call) -> Any:
    wanted = await call.body(VersionSearch)
    return await call.service.assistants.versions(*call.about("assistant_id"), wanted)


@routes.on("POST", f"{_ONE}/latest")
async def set_latest(call: Call) -> Any:
    wanted = await call.body(VersionRef)
    return await call.service.assistants.set_latest(*call.about("assistant_id"), wanted.version)


@routes.on("GET", f"{_ONE}/graph")
async def shape(call: Call) -> Any:
    async with call.service.assistants.graph(*call.about("assistant_id")) as graph:
        return graph.get_graph(xray=call.query(_Xray).xray).to_json()


@routes.on("GET", f"{_ONE}/schemas")
async def schemas(call: Call) -> Any:
    return await call.service.assistants.schemas(*call.about("assistant_id"))


@routes.on("GET", f"{_ONE}/subgraphs", _ONE + "/subgraphs/{namespace}")
async def subgraphs(call: Call) -> Any:
    namespace, recurse = call.path.get("namespace"), call.query(_Subgraphs).recurse
    return await call.service.assistants.subgraphs(*call.about("assistant_id"), namespace, recurse)
