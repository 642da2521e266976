"""`Pregel`: the type of everything that can be run, compiled graphs and entrypoints alike."""

from foldgraph.pregel._graph import Pregel
from foldgraph.pregel._node import PregelNode

__all__ = ["Pregel", "PregelNode"]
