"""A graph's shape, for drawing."""

from foldgraph.pregel._core import Core


class Drawable(Core):
    """A graph's shape, for drawing."""
