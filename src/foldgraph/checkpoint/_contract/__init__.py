"""LangGraph's saver contract: converting to and from its checkpoints, and using its savers."""
