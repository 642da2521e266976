"""Numbered steps that create a component's tables and bring old ones up to date.

A component (checkpoints, store, cache, server) lists its steps, and step N takes its tables from
format N - 1 to format N. An empty database is at format 0, so it runs every step and ends up
just like an upgraded one. The table `foldgraph_formats` records where each component stands.
A step that has been released is therefore never edited: a change is a new step at the end.

On PostgreSQL, a component's home is the first schema in the search path that has a record of it.
Without one, it is created in the current schema.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from foldgraph._sql.session import Session
from foldgraph.errors import FormatVersionError

Change = str | Mapping[str, str] | Callable[[Session, str], None]
"""A statement; or one for each dialect that needs it; or a function of the session and dialect.

A statement may use the column types `{blob}`, `{text}`, `{bigint}` and `{real}`.
"""

Step = Sequence[Change]

_COLUMN_TYPE = re.compile(r"\{(blob|text|bigint|real)\}")
_COLUMN_TYPES = {
    "sqlite": {"blob": "BLOB", "text": "TEXT", "bigint": "INTEGER", "real": "REAL"},
    "postgres": {
        "blob": "BYTEA",
        "text": 'TEXT COLLATE "C"',
        "bigint": "BIGINT",
        "real": "DOUBLE PRECISION",
    },
}
_FORMATS = """CREATE TABLE IF NOT EXISTS foldgraph_formats (
    component {text} PRIMARY KEY, version {bigint} NOT NULL)"""
_RECORD_FORMAT = """INSERT INTO foldgraph_formats (component, version) VALUES (?, ?)
    ON CONFLICT (component) DO UPDATE SET version = excluded.version"""
_FIND_TABLE = {
    "sqlite": "SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = ?",
    "postgres": """SELECT 1 FROM pg_tables
        WHERE schemaname = ANY(current_schemas(false)) AND tablename = ?""",
}
_FIND_RECORDS = {
    "sqlite": "SELECT NULL, name FROM sqlite_master WHERE name = 'foldgraph_formats'",
    "postgres": """SELECT quote_ident(nspname), CAST(CAST(c.oid AS regclass) AS TEXT)
        FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = relnamespace
        WHERE relname = 'foldgraph_formats' AND nspname = ANY(current_schemas(false))
            AND has_table_privilege(c.oid, 'SELECT')
        ORDER BY array_position(current_schemas(false), nspname)""",
}

LOCK_CLASS = int.from_bytes(b"fold")
"""The first half of the PostgreSQL advisory lock on a schema's tables. The second is its oid."""


def has_table(session: Session, dialect: str, name: str) -> bool:
    """Whether the table exists."""
    return bool(session.execute(_FIND_TABLE[dialect], (name,)))


def stored_format(session: Session, dialect: str, component: str) -> int:
    """How many of the component's steps this database has been through."""
    return _find(session, dialect, component)[1]


def _find(session: Session, dialect: str, component: str) -> tuple[str | None, int]:
    """The component's home, as a quoted name, and its format."""
    for schema, table in session.execute(_FIND_RECORDS[dialect]):
        query = f"SELECT version FROM {table} WHERE component = ?"
        if rows := session.execute(query, (component,)):
            return schema, rows[0][0]
    return None, 0


@contextmanager
def at_home(session: Session, dialect: str, component: str) -> Iterator[None]:
    """Put the component's home first in the search path, so that new tables join the old."""
    home, _ = _find(session, dialect, component)
    if home is None:
        yield
        return
    [(path,)] = session.execute("SELECT current_setting('search_path')")
    set_path = "SELECT set_config('search_path', ?, true)"
    session.execute(set_path, (f"{home}, {path}",))
    yield
    session.execute(set_path, (path,))  # The transaction may be the user's, and go on.


def are_committed(session: Session, dialect: str) -> bool:
    """Whether the tables are there to stay, and not part of a transaction of the user's.

    Such a transaction still holds the lock that was taken to make them.
    """
    return dialect == "sqlite" or not session.execute(
        f"""SELECT 1 FROM pg_locks
        WHERE locktype = 'advisory' AND pid = pg_backend_pid() AND classid = {LOCK_CLASS}"""
    )


def is_current(session: Session, dialect: str, component: str, steps: Sequence[Step]) -> bool:
    """Whether every step has been applied. Raises if a newer release has applied more."""
    stored = stored_format(session, dialect, component)
    if stored > len(steps):
        raise FormatVersionError(
            f"This database holds its {component!r} data in format {stored}, written by a "
            f"newer foldgraph; this release reads up to format {len(steps)}. Upgrade foldgraph."
        )
    return stored == len(steps)


def apply(session: Session, dialect: str, component: str, steps: Sequence[Step]) -> None:
    """Run the steps that are missing. The caller holds the lock that keeps others from it."""
    if is_current(session, dialect, component, steps):
        return
    stored = stored_format(session, dialect, component)
    if not stored:
        _run(session, dialect, _FORMATS)
    for number, step in enumerate(steps[stored:], stored + 1):
        try:
            for change in step:
                _run(session, dialect, change)
        except Exception as error:
            error.add_note(
                f"This happened while foldgraph brought its {component!r} tables to format "
                f"{number}. The database was left as it was."
            )
            raise
    session.execute(_RECORD_FORMAT, (component, len(steps)))


def _run(session: Session, dialect: str, change: Change) -> None:
    if callable(change):
        change(session, dialect)
    elif statement := change if isinstance(change, str) else change.get(dialect):
        types = _COLUMN_TYPES[dialect]
        session.execute(_COLUMN_TYPE.sub(lambda found: types[found[1]], statement))
