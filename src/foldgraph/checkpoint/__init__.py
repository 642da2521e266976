"""Savers: where a graph keeps its threads."""
