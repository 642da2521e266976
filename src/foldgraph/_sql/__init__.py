"""The one database layer under savers, stores and caches.

Logic above it is written once, synchronously, with `?` placeholders. Async callers run that
logic through `Database.offload`.
"""

from foldgraph._sql.database import Database
from foldgraph._sql.migrations import Step
from foldgraph._sql.opening import Opened, is_postgres_url, open_database
from foldgraph._sql.session import Session, check_text

__all__ = [
    "Database",
    "Opened",
    "Session",
    "Step",
    "check_text",
    "is_postgres_url",
    "open_database",
]
