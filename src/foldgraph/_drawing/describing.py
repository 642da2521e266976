"""Nodes and edges as plain data, in LangGraph's form, which clients read and people snapshot."""

from __future__ import annotations

from typing import Any

from foldgraph._drawing.parts import Edge, InputNode, Node

_FUNCTION = "langgraph._internal._runnable.RunnableCallable"
_MOVED = {"RunnableCallable": _FUNCTION, "Pregel": "langgraph.pregel.main.Pregel"}
"""Our classes that LangGraph has at another path."""


def edge_json(edge: Edge) -> dict[str, Any]:
    """An edge, without the fields that have their defaults."""
    return {key: value for key, value in edge._asdict().items() if value not in (None, False)}


def node_json(node: Node) -> dict[str, Any]:
    """A node, with the class that LangGraph would run it as."""
    described: dict[str, Any] = {"id": node.id}
    if isinstance(node.data, dict | str):  # a server's description of it
        described |= {"type": "unknown", "data": node.id}
    elif node.data is not None or isinstance(node, InputNode):
        described |= {"type": "runnable", "data": {"id": _class_path(node.data), "name": node.id}}
    if node.metadata is not None:
        described["metadata"] = node.metadata
    return described


def _class_path(action: Any) -> list[str]:
    kind = type(action)
    if not hasattr(kind, "ainvoke"):
        return _FUNCTION.split(".")
    if hasattr(kind, "lc_id"):
        return list(kind.lc_id())
    package, *modules = kind.__module__.split(".")
    if package != "foldgraph":
        return [package, *modules, kind.__name__]
    moved = _MOVED.get(kind.__name__)
    return moved.split(".") if moved else ["langgraph", *modules, kind.__name__]
