"""Runs on Temporal workers. Needs the `temporal` extra."""

from foldgraph._extras import needs_extra

with needs_extra("temporal", "Running on Temporal"):
    from foldgraph.temporal._client import Run, RunClient, RunError, connect
    from foldgraph.temporal._runner import TemporalRunner
    from foldgraph.temporal._worker import run_worker

__all__ = ["Run", "RunClient", "RunError", "TemporalRunner", "connect", "run_worker"]
