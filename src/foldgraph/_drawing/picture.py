"""A graph as SVG or PNG, laid out and drawn by the Graphviz inside pygraphviz."""

from __future__ import annotations

import html
import re
import threading
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from foldgraph._drawing.parts import Group, Node, grouped, label_lines
from foldgraph._extras import needs_extra
from foldgraph.constants import END, START

if TYPE_CHECKING:
    from foldgraph._drawing.graph import Graph

_INK, _MUTED, _LINE, _ACCENT = "#1f2440", "#5f6685", "#7b83a6", "#5b5fd6"
_FILLS = {"default": "#eef0ff", "first": "#ffffff", "last": "#d9dbf7"}
_GROUP_FILLS = ("#f8f9fd", "#f0f2f9")

_GRAPHVIZ = threading.Lock()
"""Graphviz keeps its state in C globals."""


@dataclass(frozen=True)
class Look:
    """The choices that the `draw_` methods offer."""

    curve: str | None = None
    colors: Any = None
    words_per_line: int = 9
    background: str = "white"
    padding: int = 16
    font: str | None = None

    def fill(self, style: str) -> str:
        """The colour of the nodes of one style."""
        given = re.search(r"\bfill:\s*([#\w]+)", getattr(self.colors, style, ""))
        return given[1] if given else _FILLS[style]

    @property
    def splines(self) -> str:
        """Graphviz's nearest match for Mermaid's curve."""
        if self.curve == "linear":
            return "polyline"
        return "ortho" if self.curve and self.curve.startswith("step") else "spline"


def render(graph: Graph, format: Literal["svg", "png"], look: Look) -> bytes:
    """The picture's file."""
    with needs_extra("draw", "Drawing a picture"):
        import pygraphviz

    with _GRAPHVIZ:
        canvas = pygraphviz.AGraph(name="graph", directed=True, strict=False)
        font = look.font or "Helvetica,Arial,sans-serif"
        canvas.graph_attr.update(
            bgcolor=look.background,
            pad=look.padding / 72,
            splines=look.splines,
            nodesep=0.45,
            ranksep=0.42,
            fontname=font,
            dpi=144 if format == "png" else 72,
        )
        canvas.node_attr.update(
            shape="box",
            style="rounded,filled",
            margin="0.2,0.09",
            height=0.42,
            penwidth=1.2,
            color=_ACCENT,
            fontname=font,
            fontsize=12,
            fontcolor=_INK,
        )
        canvas.edge_attr.update(
            color=_LINE, penwidth=1.2, arrowsize=0.7, fontname=font, fontsize=10, fontcolor=_MUTED
        )
        # Graphviz sees numbers, so that a name is only ever the text of a label.
        ids = {id: f"n{number}" for number, id in enumerate(graph.nodes)}
        _add_group(canvas, grouped(graph.nodes.values()), ids, look)
        _add_edges(canvas, graph, ids, look)
        picture: bytes = canvas.draw(format=format, prog="dot")
    return picture


def _add_group(canvas: Any, group: Group, ids: dict[str, str], look: Look) -> None:
    for node in group.nodes:
        canvas.add_node(ids[node.id], **_node_attributes(node, look))
    for number, (name, inner) in enumerate(group.groups.items()):
        cluster = canvas.add_subgraph(
            name=f"cluster_{canvas.name}_{number}",
            label=f"<<b>{_text(name)}</b>>",
            labeljust="l",
            style="rounded,filled",
            fillcolor=_GROUP_FILLS[group.id.count(":") % 2],
            color="#c9cde4",
            fontsize=11,
            fontcolor=_MUTED,
            margin=14,
        )
        _add_group(cluster, inner, ids, look)


def _node_attributes(node: Node, look: Look) -> dict[str, Any]:
    if node.name in (START, END):
        return {
            "label": node.name.strip("_").upper(),
            "fillcolor": look.fill("first" if node.name == START else "last"),
            "color": _LINE,
            "fontcolor": _MUTED,
            "fontsize": 9,
            "height": 0.3,
            "width": 0.7,
            "margin": "0.1,0.04",
        }
    label = _text(node.name)
    if node.metadata:
        notes = _text("\n".join(node.notes()))
        label = (
            f'<table border="0" cellspacing="0" cellpadding="1"><tr><td>{label}</td></tr>'
            f'<tr><td><font point-size="9" color="{_MUTED}">{notes}</font></td></tr></table>'
        )
    return {"label": f"<{label}>", "fillcolor": look.fill("default")}


def _add_edges(canvas: Any, graph: Graph, ids: dict[str, str], look: Look) -> None:
    for edge in graph.edges:
        attributes = {"style": "dashed" if edge.conditional else "solid"}
        if edge.data:
            # Graphviz cannot put a plain label on an edge with right angles.
            place = "xlabel" if look.splines == "ortho" else "label"
            attributes[place] = f"<  {_text(edge.data, look.words_per_line)}  >"
        canvas.add_edge(ids[edge.source], ids[edge.target], **attributes)


def _text(text: str, words_per_line: int | None = None) -> str:
    """Text for an HTML-like label, in which Graphviz also expands backslashes."""
    lines = label_lines(text, words_per_line)
    return "<br/>".join(html.escape(line).replace("\\", "\\\\") or " " for line in lines)
