"""A graph's shape, for drawing."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from foldgraph.pregel._attributes import Config
from foldgraph.pregel._core import Core

if TYPE_CHECKING:
    from foldgraph._drawing.graph import Graph


class Drawable(Core):
    """A graph's shape, for drawing."""

    def get_graph(self, config: Config | None = None, *, xray: int | bool = False) -> Graph:
        """The nodes and edges, to list or to draw. No node or router is run.

        Args:
            config: Part of the Runnable interface; no config changes a graph's shape.
            xray: Whether to open subgraphs, or how many levels of them to open.
        """
        from foldgraph._drawing.shape import shape_of

        return shape_of(self, xray)

    async def aget_graph(self, config: Config | None = None, *, xray: int | bool = False) -> Graph:
        """`get_graph`, for async code."""
        return self.get_graph(config, xray=xray)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        """What a notebook shows for the graph: a picture, or else how to get one."""
        try:
            return {"text/plain": repr(self), "image/png": self.get_graph().draw_png()}
        except ModuleNotFoundError as missing:
            return {"text/plain": f"{self!r}\n{missing}"}
