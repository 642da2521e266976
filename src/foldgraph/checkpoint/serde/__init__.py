"""How values are stored. `register_type` adds a type, or follows one that was renamed."""

from foldgraph._codec import register_type

__all__ = ["register_type"]
