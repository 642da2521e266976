"""Nodes and edges, and what every kind of picture needs to know about them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Node(NamedTuple):
    """A node of a drawing.

    Attributes:
        id: Its name, after those of the opened subgraphs that it is in: "team:writer".
        data: The function, runnable or graph that was added; `None` for START and END.
    """

    id: str
    name: str
    data: Any
    metadata: dict[str, Any] | None

    def copy(self, *, id: str | None = None, name: str | None = None) -> Node:
        """This node under another id or name."""
        return self._replace(id=id or self.id, name=name or self.name)

    def notes(self) -> list[str]:
        """Its metadata as lines to put under its name."""
        return [_note(key, value) for key, value in (self.metadata or {}).items()]


class InputNode(Node):
    """The START of a `StateGraph`, which takes the input. END only marks a place."""

    __slots__ = ()


def _note(key: str, value: Any) -> str:
    if key == "__interrupt":
        return f"pauses {str(value).replace(',', ' and ')}"
    if key == "__tools":
        return f"tools: {', '.join(value)}"
    return "deferred" if key == "defer" and value is True else f"{key} = {value}"


class Edge(NamedTuple):
    """An edge of a drawing. `data` is its label."""

    source: str
    target: str
    data: str | None = None
    conditional: bool = False

    def copy(self, *, source: str | None = None, target: str | None = None) -> Edge:
        """This edge between other nodes."""
        return self._replace(source=source or self.source, target=target or self.target)


@dataclass
class Group:
    """The whole graph, or an opened subgraph in it."""

    id: str = ""
    nodes: list[Node] = field(default_factory=list)
    groups: dict[str, Group] = field(default_factory=dict)


def grouped(nodes: Iterable[Node]) -> Group:
    """The nodes, each in the subgraph that its id names."""
    root = Group()
    for node in nodes:
        group = root
        for name in node.id.split(":")[:-1]:
            group = group.groups.setdefault(name, Group(f"{group.id}{name}:"))
        group.nodes.append(node)
    return root


def label_lines(text: str, words_per_line: int | None = None) -> list[str]:
    """The lines of a label, with the characters that have no shape written as escapes."""
    lines = text.split("\n")
    if words_per_line:
        lines = [
            " ".join(words[start : start + words_per_line])
            for words in (line.split(" ") for line in lines)
            for start in range(0, len(words), words_per_line)
        ]
    return ["".join(map(_visible, line)) for line in lines]


def _visible(character: str) -> str:
    joiners = "\u200c\u200d"  # part of ordinary spelling in Persian, Hindi and emoji
    return character if character.isprintable() or character in joiners else ascii(character)[1:-1]


# As plain data, in LangGraph's form, which clients read and people snapshot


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
