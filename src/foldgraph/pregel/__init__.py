"""`Pregel`: the type of everything that can be run, compiled graphs and entrypoints alike."""

from foldgraph.pregel._graph import Pregel

__all__ = ["Pregel"]
