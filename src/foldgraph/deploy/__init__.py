"""Trying new code on stored threads before it is deployed, and migrating them.

Each function takes a compiled graph, and a source of threads as those of `foldgraph.analysis` do:
one of foldgraph's savers, a SQLite path, a PostgreSQL URL or an exported file. The graph's own
checkpointer is not used. They block, so call them through `asyncio.to_thread` in async code.
"""

from foldgraph.deploy._gate import check_threads, migrate
from foldgraph.deploy._replay import replay, replay_all
from foldgraph.deploy._results import (
    Difference,
    Group,
    Migrated,
    Problem,
    Replay,
    Replays,
    ThreadsReport,
)

__all__ = [
    "Difference",
    "Group",
    "Migrated",
    "Problem",
    "Replay",
    "Replays",
    "ThreadsReport",
    "check_threads",
    "migrate",
    "replay",
    "replay_all",
]
