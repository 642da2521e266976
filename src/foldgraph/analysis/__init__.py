"""Questions about stored threads, answered from the database alone.

Each function takes a foldgraph saver, a PostgreSQL URL, or the path of a SQLite file or of an
exported thread. None needs the graph's code or classes: values come back as JSON-able data, in
which an object is a dict with a `__class__` entry. An unknown thread, checkpoint or key raises
`LookupError`.
"""

from foldgraph.analysis._files import export, import_thread
from foldgraph.analysis._reading import diff, history, show, threads
from foldgraph.analysis._results import (
    Change,
    Cost,
    Edit,
    Failure,
    KeySize,
    ModelUse,
    Pruned,
    Question,
    Snapshot,
    Step,
    Sum,
    ThreadInfo,
    ThreadSize,
    Usage,
    Write,
)
from foldgraph.analysis._sizes import prune, size
from foldgraph.analysis._usage import usage
from foldgraph.analysis._why import why

__all__ = [
    "Change",
    "Cost",
    "Edit",
    "Failure",
    "KeySize",
    "ModelUse",
    "Pruned",
    "Question",
    "Snapshot",
    "Step",
    "Sum",
    "ThreadInfo",
    "ThreadSize",
    "Usage",
    "Write",
    "diff",
    "export",
    "history",
    "import_thread",
    "prune",
    "show",
    "size",
    "threads",
    "usage",
    "why",
]
