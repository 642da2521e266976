"""The one database layer under savers, stores and caches.

Logic above it is written once, synchronously, with `?` placeholders. Async callers run that
logic through `Database.offload`.
"""

import os
import re

from foldgraph._sql.database import Database
from foldgraph._sql.migrations import Step
from foldgraph._sql.opening import Opened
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


def is_postgres_url(path_or_url: str | os.PathLike[str]) -> bool:
    """Whether this names a PostgreSQL server and not a SQLite file. Other URLs are refused."""
    url = re.match(r"([\w+]{2,})://", os.fspath(path_or_url))
    if url and url[1] not in ("postgres", "postgresql"):
        raise ValueError(
            f"{url[0]} is not a kind of database that foldgraph opens. "
            "Give the plain path of a SQLite file, or a postgresql:// URL."
        )
    return url is not None


def open_database(path_or_url: str | os.PathLike[str]) -> Database:
    """Connect to a PostgreSQL URL or a SQLite path."""
    if is_postgres_url(path_or_url):
        from foldgraph._sql import postgres

        return postgres.connect(os.fspath(path_or_url))
    from foldgraph._sql import sqlite

    return sqlite.connect(path_or_url)
