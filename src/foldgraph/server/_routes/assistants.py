"""The server itself, and its graphs: each is one assistant."""

from __future__ import annotations

import time
from collections.abc import Callable
from importlib.metadata import version
from typing import Annotated, Any, Literal

from pydantic import Field, PydanticUserError

from foldgraph._runs.hub import Graph, assistant_id
from foldgraph._runs.request import Body
from foldgraph.pregel._schemas import as_json_schema
from foldgraph.server._http import Call, Routes, json_response, timestamp
from foldgraph.server._routes.listing import Page, contains, selected

routes = Routes()

_LOADED = timestamp(time.time())


class _Search(Page):
    metadata: dict[str, Any] = {}
    graph_id: str | None = None
    name: str = ""
    sort_by: Literal["assistant_id", "graph_id", "name", "created_at", "updated_at"] = "created_at"
    sort_order: Literal["asc", "desc"] = "desc"


class _Xray(Body):
    xray: Annotated[int | bool, Field(union_mode="left_to_right")] = False


class _Subgraphs(Body):
    recurse: bool = False


@routes.on("GET", "/ok")
async def ok(call: Call) -> Any:
    return {"ok": True}


@routes.on("GET", "/info")
async def info(call: Call) -> Any:
    flags = {"assistants": False, "crons": False, "langsmith": False}
    return {"version": version("foldgraph"), "server": "foldgraph", "flags": flags}


@routes.on("POST", "/assistants/search")
async def search(call: Call) -> Any:
    wanted = await call.body(_Search)
    found = _matching(call, wanted)
    found.sort(key=lambda each: each[wanted.sort_by], reverse=wanted.sort_order == "desc")
    end = wanted.offset + wanted.limit
    page = [selected(each, wanted.select) for each in found[wanted.offset : end]]
    return json_response(page, headers={"x-pagination-next": str(end)} if found[end:] else None)


@routes.on("POST", "/assistants/count")
async def count(call: Call) -> Any:
    return len(_matching(call, await call.body(_Search)))


@routes.on("GET", "/assistants/{assistant}")
async def get(call: Call) -> Any:
    return _described(call.hub.graph_id(call.path["assistant"]))


@routes.on("GET", "/assistants/{assistant}/graph")
async def shape(call: Call) -> Any:
    return graph_in_path(call).get_graph(xray=call.query(_Xray).xray).to_json()


@routes.on("GET", "/assistants/{assistant}/schemas")
async def schemas(call: Call) -> Any:
    return _schemas(call.hub.graph_id(call.path["assistant"]), graph_in_path(call))


@routes.on("GET", "/assistants/{assistant}/subgraphs", "/assistants/{assistant}/subgraphs/{node}")
async def subgraphs(call: Call) -> Any:
    found = graph_in_path(call).get_subgraphs(
        namespace=call.path.get("node"), recurse=call.query(_Subgraphs).recurse
    )
    return {path: _schemas(graph.name, graph) for path, graph in found}


def graph_in_path(call: Call) -> Graph:
    """The graph of the URL's `{assistant}`."""
    return call.hub.graphs[call.hub.graph_id(call.path["assistant"])]


def _matching(call: Call, wanted: _Search) -> list[dict[str, Any]]:
    return [
        each
        for each in map(_described, call.hub.graphs)
        if wanted.graph_id in (None, each["graph_id"])
        and wanted.name.lower() in each["name"].lower()
        and contains(each["metadata"], wanted.metadata)
    ]


def _described(graph: str) -> dict[str, Any]:
    return {
        "assistant_id": assistant_id(graph),
        "graph_id": graph,
        "name": graph,
        "description": None,
        "config": {},
        "context": {},
        "metadata": {"created_by": "system"},
        "version": 1,
        "created_at": _LOADED,
        "updated_at": _LOADED,
    }


def _schemas(graph_id: str, graph: Graph) -> dict[str, Any]:
    context = _or_none(graph.get_context_jsonschema)
    return {
        "graph_id": graph_id,
        "input_schema": _or_none(graph.get_input_jsonschema),
        "output_schema": _or_none(graph.get_output_jsonschema),
        "state_schema": _or_none(lambda: as_json_schema(graph._plan.state.schema)),
        "config_schema": context,
        "context_schema": context,
    }


def _or_none(make: Callable[[], Any]) -> Any:
    """Not every Python type has a JSON schema; the protocol's word for that is null."""
    try:
        return make()
    except PydanticUserError:
        return None
