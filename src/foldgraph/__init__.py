"""A runtime for LLM agents as state graphs. Start at `foldgraph.graph.StateGraph`."""

from foldgraph.errors import StateWarning
from foldgraph.types import Limits

__all__ = ["Limits", "StateWarning"]
