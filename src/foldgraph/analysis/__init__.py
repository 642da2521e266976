"""Questions about stored threads, answered from the database alone.

Each function takes a foldgraph saver, the path of a SQLite file or a PostgreSQL URL. None needs
the graph's code or classes: values come back as JSON-able data, in which an object is a dict with
a `__class__` entry. An unknown thread, checkpoint or key raises `LookupError`.
"""

from foldgraph.analysis._reading import diff, history, show, threads
from foldgraph.analysis._results import (
    Change,
    Edit,
    Failure,
    KeySize,
    Pruned,
    Question,
    Snapshot,
    Step,
    ThreadInfo,
    ThreadSize,
    Write,
)
from foldgraph.analysis._sizes import prune, size
from foldgraph.analysis._why import why

__all__ = [
    "Change",
    "Edit",
    "Failure",
    "KeySize",
    "Pruned",
    "Question",
    "Snapshot",
    "Step",
    "ThreadInfo",
    "ThreadSize",
    "Write",
    "diff",
    "history",
    "prune",
    "show",
    "size",
    "threads",
    "why",
]
