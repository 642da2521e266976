"""A compiled graph as a LangChain Runnable."""

from foldgraph.pregel._core import Core


class AsRunnable(Core):
    """A compiled graph as a LangChain Runnable."""
