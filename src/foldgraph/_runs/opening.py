"""Opening the database of a server or a worker."""

from __future__ import annotations

import contextlib
import os
import stat
from typing import Any

from foldgraph._runs.grouping import with_group_commit
from foldgraph._sql import Database, is_postgres_url, open_database


def open_for_runs(db: str | os.PathLike[str], **pool_options: Any) -> Database:
    """Connect to a PostgreSQL URL or a SQLite path. This blocks."""
    if not is_postgres_url(db):
        _keep_private(os.fspath(db))
        return with_group_commit(open_database(db))
    from foldgraph._sql import postgres

    # Left alone, a pool doubles its pause between tries, and so sleeps long after a long outage.
    # This one starts afresh every two seconds.
    prompt: dict[str, Any] = {
        "reconnect_timeout": 2,
        "reconnect_failed": lambda pool: pool.check(),
        "timeout": 15,
    }
    return postgres.connect(os.fspath(db), **prompt | pool_options)


def _keep_private(path: str) -> None:
    """Create the file for its owner alone, or close it to others if everyone can read it.

    SQLite gives the files beside it the same mode. One that is shared with a group only is left so.
    """
    if path in ("", ":memory:") or path.startswith("file:"):
        return
    with contextlib.suppress(OSError):  # it exists, or opening it will say what is wrong
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
    for file in (path, f"{path}-wal", f"{path}-shm"):
        with contextlib.suppress(OSError):  # it is missing, or is someone else's
            if os.stat(file).st_mode & stat.S_IROTH:
                os.chmod(file, 0o600)
