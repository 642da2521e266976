"""The one database layer under savers, stores and caches.

Logic above it is written once, synchronously, with `?` placeholders. Async callers run that
logic through `Database.offload`.
"""

import os

from foldgraph._sql.database import Database, Session, check_text
from foldgraph._sql.opening import Opened

__all__ = ["Database", "Opened", "Session", "check_text", "is_postgres_url", "open_database"]


def is_postgres_url(path_or_url: str | os.PathLike[str]) -> bool:
    """Whether this names a PostgreSQL server and not a SQLite file."""
    return os.fspath(path_or_url).startswith(("postgres://", "postgresql://"))


def open_database(path_or_url: str | os.PathLike[str]) -> Database:
    """Connect to a PostgreSQL URL or a SQLite path."""
    if is_postgres_url(path_or_url):
        from foldgraph._sql import postgres

        return postgres.connect(os.fspath(path_or_url))
    from foldgraph._sql import sqlite

    return sqlite.connect(path_or_url)
