"""A graph in text characters."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from foldgraph._drawing.parts import label_lines

if TYPE_CHECKING:
    from foldgraph._drawing.graph import Graph


def ascii_art(graph: Graph) -> str:
    """Boxes and lines, by LangChain's layout."""
    names = {id: " ".join(label_lines(node.name)) for id, node in graph.nodes.items()}
    edges: Any = [edge for edge in graph.edges if edge.source != edge.target]
    try:
        from langchain_core.runnables.graph_ascii import draw_ascii

        return draw_ascii(names, edges)
    except ImportError:
        raise ModuleNotFoundError(
            "draw_ascii() needs two packages: run pip install langchain-core grandalf. "
            "draw_mermaid() gives text without them."
        ) from None
