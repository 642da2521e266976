"""Caches for the results of nodes and tasks. See `cache.memory` and `cache.sqlite`."""
