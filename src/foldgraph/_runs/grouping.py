"""Group commit for SQLite, where each commit waits for the disk and keeps all others waiting."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager

from foldgraph._sql import Database, Session
from foldgraph._sql.sqlite import _Sqlite


def with_group_commit(database: Database) -> Database:
    """`database`, for many writers at once. PostgreSQL groups its commits by itself."""
    return _Grouped(database) if isinstance(database, _Sqlite) else database


class _Group:
    """A writer's transaction, which others may join before it commits."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.outcome: Future[None] = Future()
        self.spoiled_by: Exception | None = None

    @contextmanager
    def part(self) -> Iterator[Session]:
        if self.spoiled_by:
            raise self.spoiled_by
        self.session.execute("SAVEPOINT part")
        try:
            yield self.session
            self.session.execute("RELEASE part")
        except BaseException:
            try:
                self.session.execute("ROLLBACK TO part")
                self.session.execute("RELEASE part")
            except Exception as error:
                self.spoiled_by = error  # As on a full disk, SQLite has rolled all of it back.
            raise


class _Grouped(Database):
    """Those who queue up behind a writer do their work in its transaction.

    Nobody's block ends before that has committed, not even a reader's, so each sees and promises
    only what is stored.
    """

    dialect = _Sqlite.dialect

    def __init__(self, database: _Sqlite) -> None:
        super().__init__(database.conn)
        self._database = database
        self._turn = threading.Condition(threading.Lock())
        self._queued: set[int] = set()
        self._group: _Group | None = None

    @contextmanager
    def _session(self, write: bool) -> Iterator[Session]:
        group = None
        try:
            with self._taking_turn():
                group = self._group
                with group.part() if group else self._leading(write) as session:
                    yield session
        finally:
            if group:
                group.outcome.result()

    @contextmanager
    def _taking_turn(self) -> Iterator[None]:
        self._queued.add(threading.get_ident())
        with self._turn:
            self._queued.discard(threading.get_ident())
            if not self._queued:
                self._turn.notify()
            yield

    @contextmanager
    def _leading(self, write: bool) -> Iterator[Session]:
        group = None
        try:
            with self._database._session(write) as session:
                yield session
                if write and self._queued:
                    group = self._group = _Group(session)
                    self._turn.wait_for(lambda: not self._queued)
                    if group.spoiled_by:
                        raise group.spoiled_by
        except BaseException as error:
            if group:
                group.outcome.set_exception(error)
            raise
        finally:
            self._group = None
        if group:
            group.outcome.set_result(None)

    def _lock_schema(self, session: Session) -> None:
        self._database._lock_schema(session)

    def close(self) -> None:
        self._database.close()
