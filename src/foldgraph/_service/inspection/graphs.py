"""What the page knows of a served graph: its picture, its check and its schemas."""

from __future__ import annotations

import asyncio
import hashlib
from collections.abc import Callable, Sequence
from typing import Any

from foldgraph._runs.factories import Graph
from foldgraph._runs.wire import to_json
from foldgraph._service.assistants import Assistants
from foldgraph._service.principal import Principal

_MOST_KEPT = 100


class Descriptions:
    """The page asks every few seconds, so as to notice a restart with other code."""

    def __init__(self, assistants: Assistants) -> None:
        self._assistants = assistants
        self._kept: dict[tuple[str, int, str | None], dict[str, Any]] = {}

    async def of(self, principal: Principal, reference: str, seen: str) -> dict[str, Any] | None:
        """An assistant's graph; `None` if it is still at the version `seen`."""
        assistant = await self._assistants.readable(principal, reference)
        # A factory may give each user another graph.
        key = (assistant.id, assistant.version, principal.user.identity if principal.user else None)
        if (described := self._kept.get(key)) is None:
            schemas = await self._assistants.schemas(principal, reference)
            async with self._assistants.graph(principal, reference) as graph:
                described = await asyncio.to_thread(_described, graph, schemas)
            if len(self._kept) >= _MOST_KEPT:
                del self._kept[next(iter(self._kept))]
            self._kept[key] = described
        return None if described["version"] == seen else described


def graph_at(graph: Graph, path: Sequence[str]) -> Graph | None:
    """The subgraph that some nodes lead to, outermost first, if the graph is seen to call it."""
    for name in path:
        found = next((inner for _, inner in graph.get_subgraphs(namespace=name)), None)
        if found is None:
            return None
        graph = found
    return graph


def _described(graph: Graph, schemas: dict[str, Any]) -> dict[str, Any]:
    def shape() -> dict[str, Any]:
        drawn = graph.get_graph(xray=True)
        nodes = [{"id": node.id, "notes": node.notes()} for node in drawn.nodes.values()]
        return {"nodes": nodes, "edges": drawn.edges}

    parts = {"schemas": schemas, **_attempt("shape", shape), **_attempt("report", graph.check)}
    return parts | {"version": hashlib.sha256(to_json(parts).encode()).hexdigest()}


def _attempt(name: str, make: Callable[[], Any]) -> dict[str, Any]:
    """A graph that cannot be drawn can still be checked and run, and the other way round."""
    try:
        return {name: make()}
    except Exception as error:
        return {f"{name}_error": f"{type(error).__name__}: {error}"}
