"""`Pregel`: the type of everything that can be run, compiled graphs and entrypoints alike."""

from foldgraph.pregel._graph import Pregel
from foldgraph.pregel._node import PregelNode
from foldgraph.pregel._node_builder import ChannelWriteEntry, NodeBuilder

__all__ = ["ChannelWriteEntry", "NodeBuilder", "Pregel", "PregelNode"]
