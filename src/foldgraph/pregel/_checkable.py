"""Checking a graph without running it."""

from foldgraph.pregel._core import Core


class Checkable(Core):
    """Checking a graph without running it."""
