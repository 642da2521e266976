"""Run code that imports `langgraph` on foldgraph, unchanged."""

import sys

from foldgraph.compat._finder import Finder, StandIn

__all__ = ["install"]


def install() -> None:
    """Make `import langgraph...` give foldgraph's classes and functions in this process.

    Call it before anything imports LangGraph, which need not be installed. Calling it again does
    nothing. To cover child processes too, start the program with `foldgraph exec`.
    """
    loaded = sys.modules.get("langgraph")
    if loaded is not None and not isinstance(loaded, StandIn):
        raise RuntimeError(
            "foldgraph.compat.install() came too late: LangGraph is already imported, and its "
            "classes do not mix with foldgraph's. Call install() above all other imports "
            "(langchain imports LangGraph too), or start the program with `foldgraph exec`."
        )
    if not any(isinstance(finder, Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, Finder())
