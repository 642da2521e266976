"""What `get_graph()` returns."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from foldgraph._drawing.parts import Edge, Node, edge_json, label_lines, node_json
from foldgraph._drawing.picture import Look, render

File = str | os.PathLike[str]


@dataclass
class Graph:
    """The nodes and edges of a compiled graph. It fits where LangChain expects its own `Graph`."""

    nodes: dict[str, Node] = field(default_factory=dict)
    edges: list[Edge] = field(default_factory=list)

    def to_json(self, *, with_schemas: bool = False) -> dict[str, list[dict[str, Any]]]:
        """The nodes and edges as plain data. No node is a schema, so `with_schemas` adds none."""
        return {
            "nodes": [node_json(node) for node in self.nodes.values()],
            "edges": [edge_json(edge) for edge in self.edges],
        }

    def first_node(self) -> Node | None:
        """The node that no edge leads to, if there is just one."""
        return self._sole("target")

    def last_node(self) -> Node | None:
        """The node that no edge leaves, if there is just one."""
        return self._sole("source")

    def trim_first_node(self) -> None:
        """Remove the first node, if it has one edge and another node can take its place."""
        self._trim("target")

    def trim_last_node(self) -> None:
        """Remove the last node, if it has one edge and another node can take its place."""
        self._trim("source")

    def remove_node(self, node: Node) -> None:
        """Remove a node and its edges."""
        del self.nodes[node.id]
        self.edges = [edge for edge in self.edges if node.id not in (edge.source, edge.target)]

    def _sole(self, never: Literal["source", "target"]) -> Node | None:
        candidates = self.nodes.keys() - {getattr(edge, never) for edge in self.edges}
        return self.nodes[candidates.pop()] if len(candidates) == 1 else None

    def _trim(self, never: Literal["source", "target"]) -> None:
        if node := self._sole(never):
            rest = Graph(dict(self.nodes), self.edges)
            rest.remove_node(node)
            if len(rest.edges) == len(self.edges) - 1 and rest._sole(never):
                self.remove_node(node)

    def draw_mermaid(
        self,
        *,
        with_styles: bool = True,
        curve_style: Any = "linear",
        node_colors: Any = None,
        wrap_label_n_words: int = 9,
        frontmatter_config: Mapping[str, Any] | None = None,
    ) -> str:
        """The graph as a Mermaid flowchart.

        Args:
            with_styles: Whether to include colours, shapes and the front matter.
            curve_style: One of Mermaid's curves, by name or as LangChain's `CurveStyle`.
            node_colors: An object such as LangChain's `NodeStyles`, with CSS in its attributes
                `default`, `first` and `last`.
            wrap_label_n_words: The most words on one line of an edge's label.
            frontmatter_config: Mermaid's front matter, such as `{"config": {"theme": "dark"}}`.
        """
        from foldgraph._drawing.mermaid import mermaid_text

        return mermaid_text(
            self,
            with_styles=with_styles,
            curve=getattr(curve_style, "value", curve_style),
            colors=node_colors,
            words_per_line=wrap_label_n_words,
            front_matter=frontmatter_config or {},
        )

    def draw_mermaid_png(
        self,
        *,
        output_file_path: File | None = None,
        curve_style: Any = None,
        node_colors: Any = None,
        wrap_label_n_words: int = 9,
        background_color: str = "white",
        padding: int = 10,
        draw_method: Any = None,
        max_retries: int = 1,
        retry_delay: float = 1.0,
    ) -> bytes:
        """The graph as a PNG, drawn on this machine by Graphviz (extra `draw`).

        Args:
            output_file_path: A file to write it to as well.
            curve_style: "linear" gives straight edges, a "step" style right angles, and any other
                curves.
            node_colors: As for `draw_mermaid`; the `fill` of each style is used.
            wrap_label_n_words: The most words on one line of an edge's label.
            background_color: A colour's name, "#rrggbb" or "transparent".
            padding: The margin, in points.
            draw_method: With `max_retries` and `retry_delay`, how to reach a Mermaid renderer.
                None is needed here, so every choice gives the same picture.
        """
        look = Look(
            curve=getattr(curve_style, "value", curve_style),
            colors=node_colors,
            words_per_line=wrap_label_n_words,
            background=background_color,
            padding=padding,
        )
        return _saved(render(self, "png", look), output_file_path)

    def draw_png(
        self,
        output_file_path: File | None = None,
        fontname: str | None = None,
        labels: Mapping[str, Mapping[str, str]] | None = None,
    ) -> bytes | None:
        """Write the graph as a PNG to a file, or else return it (extra `draw`).

        `labels` replaces texts: `{"nodes": {id: text}, "edges": {label: text}}`.
        """
        picture = render(self._relabelled(labels or {}), "png", Look(font=fontname))
        _saved(picture, output_file_path)
        return picture if output_file_path is None else None

    def draw_svg(self, output_file_path: File | None = None) -> str:
        """The graph as SVG, which is also written to the file if one is given (extra `draw`)."""
        return _saved(render(self, "svg", Look()), output_file_path).decode()

    def draw_ascii(self) -> str:
        """The graph in text characters, laid out by langchain-core and grandalf."""
        names = {id: " ".join(label_lines(node.name)) for id, node in self.nodes.items()}
        edges: Any = [edge for edge in self.edges if edge.source != edge.target]
        try:
            from langchain_core.runnables.graph_ascii import draw_ascii

            return draw_ascii(names, edges)
        except ImportError:
            raise ModuleNotFoundError(
                "draw_ascii() needs two packages: run pip install langchain-core grandalf. "
                "draw_mermaid() gives text without them."
            ) from None

    def print_ascii(self) -> None:
        """Print `draw_ascii()`."""
        print(self.draw_ascii())

    def _relabelled(self, labels: Mapping[str, Mapping[str, str]]) -> Graph:
        names, texts = labels.get("nodes", {}), labels.get("edges", {})
        return Graph(
            {id: node.copy(name=names.get(id)) for id, node in self.nodes.items()},
            [edge._replace(data=texts.get(edge.data or "", edge.data)) for edge in self.edges],
        )


def _saved(picture: bytes, file: File | None) -> bytes:
    if file is not None:
        Path(file).write_bytes(picture)
    return picture
