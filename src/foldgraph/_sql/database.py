"""What SQLite and PostgreSQL have in common: transactions, schemas and the way to async code."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from importlib import import_module
from typing import Any, ClassVar, TypeVar
from weakref import WeakValueDictionary

from foldgraph._sql import forks, migrations
from foldgraph._sql.blocks import block
from foldgraph._sql.session import Session
from foldgraph._sql.threads import Finished, Workers

T = TypeVar("T")


class Database(ABC):
    """A connection or pool that any thread may use. Its transactions do not nest."""

    dialect: ClassVar[str]

    def __init__(self, conn: Any) -> None:
        self.conn = conn
        self._ready: set[tuple[str, int]] = set()
        self._workers = Workers()
        self._this_thread = NoNesting()

    @abstractmethod
    def _session(self, write: bool) -> AbstractContextManager[Session]: ...

    @abstractmethod
    def close(self) -> None:
        """Close what `connect` opened. A connection that the user made stays theirs to close."""

    @block
    def transaction(self) -> Iterator[Session]:
        """Write all or nothing. On PostgreSQL, writers overlap, at READ COMMITTED."""
        yield from self._alone(write=True)

    @block
    def snapshot(self) -> Iterator[Session]:
        """Read the database as it was at one moment."""
        yield from self._alone(write=False)

    def _alone(self, write: bool) -> Iterator[Session]:
        """Turns a transaction inside a transaction, which would deadlock, into an error."""
        mine = self._this_thread
        if mine.inside:
            raise RuntimeError("This thread already has a transaction open on this database")
        try:
            mine.inside = True
            with self._session(write) as session:
                yield session
        finally:
            mine.inside = False

    async def offload(self, fn: Callable[..., T], /, *args: Any) -> T:
        """Run `fn` in a worker thread. If cancelled, wait for it to end before raising."""
        return await self._workers.run(fn, *args)

    def call_or_await(self, fn: Callable[[], None]) -> Awaitable[None]:
        """Run `fn` for a method like `setup()`, which some callers await and others do not."""
        fn()
        return Finished()

    def has_table(self, name: str) -> bool:
        """Whether the table exists (on PostgreSQL: anywhere in the search path)."""
        with self.snapshot() as session:
            return migrations.has_table(session, self.dialect, name)

    def stored_format(self, component: str) -> int:
        """How many of the component's steps this database has been through; 0 for none."""
        with self.snapshot() as session:
            return migrations.stored_format(session, self.dialect, component)

    def migrate(self, component: str, steps: Sequence[migrations.Step]) -> None:
        """Apply those of the component's numbered steps that the database has not seen yet.

        They commit together or not at all. Of processes that start at once, one applies them
        and the others wait for it. Once they are known to be there, a call costs no query.
        """
        version = len(steps)
        if (component, version) in self._ready:
            return
        with self.snapshot() as session:
            current = migrations.is_current(session, self.dialect, component, steps)
            lasting = current and migrations.are_committed(session, self.dialect)
        if lasting:
            self._ready.add((component, version))
        elif not current:
            with (
                self.transaction() as session,
                migrations.at_home(session, self.dialect, component),
            ):
                self._lock_schema(session)
                migrations.apply(session, self.dialect, component, steps)

    def forget_migrations(self) -> None:
        """Have `migrate` look again, since tables may have been dropped or the schema switched."""
        self._ready.clear()

    def is_outage(self, error: BaseException) -> bool:
        """Whether the same work may succeed later. A missing table or a bad value never will."""
        return bool(import_module(f"foldgraph._sql.{self.dialect}").is_outage(error))

    @abstractmethod
    def _lock_schema(self, session: Session) -> None:
        """Keep other processes from creating tables until this transaction ends."""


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


def shared_wrapper(conn: Any, make: Callable[[Any], Database]) -> Database:
    """The one `Database` of `conn`, so that a saver and a store that share it take turns."""
    if isinstance(conn, Database):
        return conn
    with forks.held_off:
        database = _wrappers.get(id(conn))
        if database is None:
            database = _wrappers[id(conn)] = make(conn)
        return database
