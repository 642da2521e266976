"""What SQLite and PostgreSQL have in common: transactions, schemas and the way to async code."""

from __future__ import annotations

import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar, Protocol, TypeVar
from weakref import WeakValueDictionary

from foldgraph._sql.threads import Finished, Workers
from foldgraph.errors import FormatVersionError

T = TypeVar("T")
Row = tuple[Any, ...]

_NOT_TEXT = re.compile("[\0\ud800-\udfff]")
_FORMATS = """CREATE TABLE IF NOT EXISTS foldgraph_formats (
    component {text} PRIMARY KEY, version {bigint} NOT NULL)"""
_RECORD_FORMAT = """INSERT INTO foldgraph_formats (component, version) VALUES (?, ?)
    ON CONFLICT (component) DO UPDATE SET version = excluded.version"""


def check_text(text: str, what: str) -> str:
    """Return `text`, or raise `ValueError` if some database's text column would refuse it."""
    if found := _NOT_TEXT.search(text):
        raise ValueError(
            f"{what} {text[:80]!r} contains {found[0]!r}, which a database cannot store as text. "
            "Remove that character."
        )
    return text


def explain_bad_text(rows: Iterable[Sequence[Any]]) -> None:
    """After a driver has refused parameters, raise a clearer error if their text was why."""
    for row in rows:
        for param in row:
            if isinstance(param, str):
                check_text(param, "The name or id")


class Session(Protocol):
    """An open transaction. Every `?` in a statement is a placeholder."""

    def execute(self, sql: str, params: Sequence[Any] = ()) -> list[Row]:
        """Run one statement and return its rows. Use RETURNING to learn what it changed."""

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        """Run one statement for each row of parameters."""


class Database(ABC):
    """A connection or pool that any thread may use. Its transactions do not nest."""

    dialect: ClassVar[str]
    _column_types: ClassVar[Mapping[str, str]]
    _find_table: ClassVar[str]

    def __init__(self, conn: Any) -> None:
        self.conn = conn
        self._ready: set[tuple[str, int]] = set()
        self._workers = Workers()

    @abstractmethod
    def _session(self, write: bool) -> AbstractContextManager[Session]: ...

    @abstractmethod
    def close(self) -> None:
        """Close what `connect` opened. A connection that the user made stays theirs to close."""

    def transaction(self) -> AbstractContextManager[Session]:
        """Write all or nothing. On PostgreSQL, writers overlap, at READ COMMITTED."""
        return self._session(True)

    def snapshot(self) -> AbstractContextManager[Session]:
        """Read the database as it was at one moment."""
        return self._session(False)

    async def offload(self, fn: Callable[..., T], /, *args: Any) -> T:
        """Run `fn` in a worker thread. If cancelled, wait for it to end before raising."""
        return await self._workers.run(fn, *args)

    def call_or_await(self, fn: Callable[[], None]) -> Awaitable[None]:
        """Run `fn` for a method like `setup()`, which some callers await and others do not."""
        fn()
        return Finished()

    def has_table(self, name: str) -> bool:
        """Whether the table exists (on PostgreSQL: in the current schema)."""
        with self.snapshot() as session:
            return bool(session.execute(self._find_table, (name,)))

    def has_schema(self, component: str, version: int) -> bool:
        """Whether `ensure_schema` has recorded `component` at `version`."""
        with self.snapshot() as session:
            return self._has_format(session, component, version)

    def ensure_schema(self, component: str, version: int, statements: Iterable[str]) -> None:
        """Run `statements` once, unless the database has `component` at `version` already.

        They may use the column types `{blob}`, `{text}`, `{bigint}` and `{real}`. They also run
        on a database of an older version.
        """
        if (component, version) in self._ready:
            return
        if not self.has_schema(component, version):
            with self.transaction() as session:
                self._lock_schema(session)
                if not self._has_format(session, component, version):
                    for statement in (_FORMATS, *statements):
                        session.execute(statement.format_map(self._column_types))
                    session.execute(_RECORD_FORMAT, (component, version))
        self._ready.add((component, version))

    @abstractmethod
    def _lock_schema(self, session: Session) -> None:
        """Keep other processes from creating tables until this transaction ends."""

    def _has_format(self, session: Session, component: str, version: int) -> bool:
        if not session.execute(self._find_table, ("foldgraph_formats",)):
            return False
        query = "SELECT version FROM foldgraph_formats WHERE component = ?"
        rows = session.execute(query, (component,))
        stored: int | None = rows[0][0] if rows else None
        if stored is not None and stored > version:
            raise FormatVersionError(
                f"This database holds its {component!r} data in format {stored}, written by a "
                f"newer foldgraph; this release reads up to format {version}. Upgrade foldgraph."
            )
        return stored == version


class NoNesting(threading.local):
    """Turns a transaction inside a transaction, which would deadlock, into an error."""

    inside = False

    def __enter__(self) -> None:
        if self.inside:
            raise RuntimeError("This thread already has a transaction open on this database")
        self.inside = True

    def __exit__(self, *exc_info: object) -> None:
        self.inside = False


_wrappers: WeakValueDictionary[int, Database] = WeakValueDictionary()
_wrappers_lock = threading.Lock()


def shared_wrapper(conn: Any, make: Callable[[Any], Database]) -> Database:
    """The one `Database` of `conn`, so that a saver and a store that share it take turns."""
    if isinstance(conn, Database):
        return conn
    with _wrappers_lock:
        database = _wrappers.get(id(conn))
        if database is None:
            database = _wrappers[id(conn)] = make(conn)
        return database
