"""Running a graph through those of its methods that someone has replaced.

In LangGraph, `invoke` reads `stream`, while `batch` and a parent graph call `invoke`. Tracing tools
and subclasses count on that, and replace only the method below. foldgraph takes shorter ways, and
takes these long ones only where a method is no longer its own.
"""

from __future__ import annotations

from collections.abc import Mapping
from types import MethodType
from typing import Any

from foldgraph._engine.output import INTERRUPT
from foldgraph._state.fold import State
from foldgraph._state.schema import ROOT
from foldgraph.types import GraphOutput

_OWN: set[Any] = set()


def note_own_methods(graph_class: Any) -> None:
    """Remember the class's methods before anything can replace them."""
    _OWN.update(getattr(graph_class, name) for name in ("invoke", "ainvoke", "stream", "astream"))


def has_other_stream(graph: Any, on_loop: bool) -> bool:
    """Whether `invoke` must go through `stream`."""
    return _is_replaced(graph.astream if on_loop else graph.stream)


def has_other_invoke(graph: Any, on_loop: bool) -> bool:
    """Whether `batch` and a parent graph must go through `invoke`."""
    method = graph.ainvoke if on_loop else graph.invoke
    return _is_replaced(method) or has_other_stream(graph, on_loop)


def _is_replaced(method: Any) -> bool:
    # Its type is asked first, since a proxy answers with the `__func__` of what it wraps.
    return type(method) is not MethodType or method.__func__ not in _OWN


async def through_invoke(
    graph: Any, given: Any, config: Any, asked: Mapping[str, Any], on_loop: bool
) -> Any:
    """What the graph's own `invoke` or `ainvoke` gives."""
    if on_loop:
        return await graph.ainvoke(given, config, **asked)
    return graph.invoke(given, config, **asked)


async def through_stream(
    graph: Any, given: Any, config: Any, asked: Mapping[str, Any], on_loop: bool
) -> Any:
    """What `invoke` gives, gathered from the chunks of the graph's own `stream` or `astream`."""
    chosen = asked.get("output_keys") or graph._output_keys
    options = {**asked, "output_keys": chosen or graph._plan.output.keys}
    wants_chunks = asked.get("stream_mode") not in (None, "values")
    if not wants_chunks:
        options |= {"stream_mode": "values", "subgraphs": False}
    if on_loop:
        chunks = [chunk async for chunk in graph.astream(given, config, **options)]
    else:
        chunks = graph.stream(given, config, **options)
    if wants_chunks:
        return list(chunks)
    value: Any = None
    interrupts: list[Any] = []
    if asked.get("version") != "v2":
        for value in chunks:
            interrupts += value.get(INTERRUPT, ()) if isinstance(value, dict) else ()
        return (value or {}) | {INTERRUPT: interrupts} if interrupts else value
    for chunk in chunks:
        value = chunk["data"]
        interrupts += chunk["interrupts"]
    view = graph._plan.output
    if view.build and isinstance(value, dict) and not chosen and ROOT not in view.keys:
        value = view.build(value, State(graph._plan.layout, value, {}, {}))
    return GraphOutput(value, tuple(interrupts))
