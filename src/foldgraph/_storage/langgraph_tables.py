"""Noticing LangGraph's tables beside ours, so that a thread of theirs never seems to be empty."""

import warnings

from foldgraph._sql import Database, Session

IMPORTS = """CREATE TABLE IF NOT EXISTS foldgraph_imports (
    thread {text} PRIMARY KEY, source {text} NOT NULL, revision {bigint} NOT NULL)"""
"""For each imported thread, how far LangGraph had got and the revision that this became."""

HOW_TO_IMPORT = "Run `foldgraph import PATH_OR_URL` once; LangGraph's tables stay as they are."

_COLUMNS = {
    "sqlite": "SELECT name FROM pragma_table_info('checkpoints')",
    "postgres": """SELECT CAST(attname AS TEXT) FROM pg_attribute
        WHERE attrelid = to_regclass('checkpoints')""",
}
_UNIMPORTED = """SELECT thread_id FROM checkpoints WHERE
    NOT EXISTS (SELECT 1 FROM foldgraph_imports WHERE thread = thread_id)"""


def exist(database: Database) -> bool:
    """Whether the database has a `checkpoints` table, and it is LangGraph's."""
    with database.snapshot() as session:
        columns = {name for (name,) in session.execute(_COLUMNS[database.dialect])}
    return columns >= {"thread_id", "checkpoint_ns", "checkpoint_id", "parent_checkpoint_id"}


def refuse_unimported(session: Session, thread: str) -> None:
    """Raise if LangGraph has stored `thread`, and it was never imported."""
    if session.execute(f"{_UNIMPORTED} AND thread_id = ? LIMIT 1", (thread,)):
        raise RuntimeError(
            f"Thread {thread!r} was stored by LangGraph, and has not been imported into "
            f"foldgraph's tables. {HOW_TO_IMPORT}"
        )


def warn_of_unimported(session: Session) -> None:
    """Warn that a list of our threads leaves some of LangGraph's out."""
    if found := session.execute(f"{_UNIMPORTED} LIMIT 1"):
        warnings.warn(
            f"Threads that LangGraph stored, such as {found[0][0]!r}, are not listed because they "
            f"have not been imported. {HOW_TO_IMPORT}",
            stacklevel=1,
        )
