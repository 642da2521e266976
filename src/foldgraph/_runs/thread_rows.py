"""What a server knows of a thread besides its checkpoints."""

from __future__ import annotations

import json
import time
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from foldgraph._runs.labels import EVERYTHING, Filter, places, relabel
from foldgraph._runs.refusals import no_thread
from foldgraph._runs.schema import OPEN, UNFINISHED
from foldgraph._sql import Database, Session
from foldgraph._storage.sql_tables import write_in

SERVED_STATUS = {
    "done": "idle",
    "paused": "interrupted",
    "stopped": "interrupted",
    "failed": "error",
    "running": "busy",
}
"""The API's word for each status that a thread's checkpoints can show."""

_BUSY = f"EXISTS (SELECT 1 FROM foldgraph_runs WHERE thread = t.id AND {UNFINISHED})"
_STATUS = f"CASE WHEN {_BUSY} THEN 'busy' ELSE t.status END"
_REVISION = "coalesce((SELECT revision FROM foldgraph_threads WHERE thread = t.id), -1)"
_THREADS = f"""SELECT id, metadata, graph, {_STATUS}, temporary, created, updated, state_updated,
    ttl, ttl_strategy, t.revision <> {_REVISION} FROM foldgraph_server_threads AS t"""
_ORDERS = {
    "thread_id": "id",
    "status": _STATUS,
    "created_at": "created",
    "updated_at": "updated",
    "state_updated_at": "state_updated",
}
_FIRST_PAGE = 200


class Ttl(NamedTuple):
    """What becomes of a thread once nothing has happened to it for some minutes."""

    minutes: float
    strategy: Literal["delete", "keep_latest"]


@dataclass(frozen=True)
class ThreadRecord:
    """A thread.

    Attributes:
        temporary: Whether it belongs to a run that was started without a thread.
        stale: Whether a program that is no server has written to it since `status` was set.
    """

    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    metadata: dict[str, Any] = field(default_factory=dict)
    graph: str | None = None
    status: str = "idle"
    temporary: bool = False
    created: float = field(default_factory=time.time)
    updated: float = field(default_factory=time.time)
    state_updated: float = field(default_factory=time.time)
    ttl: Ttl | None = None
    stale: bool = False


@dataclass(frozen=True)
class ThreadQuery:
    """Which threads to find, and in what order."""

    filter: Filter = EVERYTHING
    ids: Sequence[str] | None = None
    status: str | None = None
    sort_by: str = "created_at"
    descending: bool = True
    with_temporary: bool = False

    def where(self, session: Session) -> tuple[str, list[Any]]:
        if self.ids is None:
            condition, params = self.filter.search_for_page(session, "thread", "t.id")
        else:
            condition, params = self.filter.check("thread", "t.id")
            condition += f" AND t.id IN ({places(len(self.ids)) or 'NULL'})"
            params += self.ids
        if self.status == "busy":
            condition += f" AND t.id IN (SELECT thread FROM foldgraph_runs WHERE {UNFINISHED})"
        elif self.status:
            condition += f" AND t.status = ? AND NOT {_BUSY}"
            params.append(self.status)
        return f"WHERE temporary <= {self.with_temporary:d} AND {condition}", params


class ThreadRows:
    """Each method is one transaction, and blocks: call it through `Database.offload`."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, thread: ThreadRecord) -> bool:
        """Whether it was new."""
        with self._database.transaction() as session:
            return add_thread(session, thread)

    def get(self, thread_id: str, allowed: Filter = EVERYTHING) -> ThreadRecord | None:
        condition, params = allowed.check("thread", "t.id")
        with self._database.snapshot() as session:
            rows = session.execute(f"{_THREADS} WHERE id = ? AND {condition}", (thread_id, *params))
        return _thread(rows[0]) if rows else None

    def page(self, query: ThreadQuery, limit: int, offset: int) -> list[ThreadRecord]:
        order = f"{_ORDERS[query.sort_by]} {'DESC' if query.descending else ''}, id"
        with self._database.snapshot() as session:
            where, params = query.where(session)
            statement = f"{_THREADS} {where} ORDER BY {order} LIMIT ? OFFSET ?"
            return [_thread(row) for row in session.execute(statement, (*params, limit, offset))]

    def pages(self, query: ThreadQuery) -> Iterator[list[ThreadRecord]]:
        """All that match, in growing pages, since most callers stop early."""
        offset, size = 0, _FIRST_PAGE
        while page := self.page(query, size, offset):
            yield page
            offset, size = offset + size, 2 * size

    def count(self, query: ThreadQuery) -> int:
        with self._database.snapshot() as session:
            where, params = query.where(session)
            statement = f"SELECT count(*) FROM foldgraph_server_threads AS t {where}"
            return int(session.execute(statement, params)[0][0])

    def update(
        self,
        thread_id: str,
        metadata: dict[str, Any],
        graph: str | None = None,
        ttl: Ttl | None = None,
        allowed: Filter = EVERYTHING,
    ) -> None:
        """Merge in `metadata`, and set what else is given."""
        with self._database.transaction() as session:
            update_thread(session, thread_id, metadata, graph, allowed, new_runs=0)
            if ttl:
                query = "UPDATE foldgraph_server_threads SET ttl = ?, ttl_strategy = ? WHERE id = ?"
                session.defer(query, (*ttl, thread_id))

    def set_status(self, thread_id: str, status: str) -> None:
        with self._database.transaction() as session:
            set_status(session, thread_id, status)

    def delete(self, thread_id: str) -> bool:
        """Delete a thread from every table, unless a run would write it anew."""
        with self._database.transaction() as session:
            lock_thread(session, thread_id)
            if _is_busy(session, thread_id):
                return False
            # Triggers would take the runs and events along, but format 1 has none.
            of_thread = "FROM foldgraph_runs WHERE thread = ?"
            for rows in (
                f"FROM foldgraph_run_events WHERE run IN (SELECT id {of_thread})",
                of_thread,
                "FROM foldgraph_server_threads WHERE id = ?",
            ):
                session.defer(f"DELETE {rows}", (thread_id,))
            if (revision := revision_of(session, thread_id)) is not None:
                write_in(session, thread_id, revision, False, (), (), replace=True)
        return True

    def revision(self, thread_id: str) -> int | None:
        """What changes with each write to a thread's checkpoints; `None` before the first."""
        with self._database.snapshot() as session:
            return revision_of(session, thread_id)

    def outlines(self) -> list[tuple[str, dict[str, Any], float]]:
        """Each thread's id, metadata and last change. This reads any format of the tables."""
        with self._database.snapshot() as session:
            rows = session.execute("SELECT id, metadata, updated FROM foldgraph_server_threads")
        return [(thread_id, json.loads(metadata), at) for thread_id, metadata, at in rows]

    def has_checkpoints(self, thread_id: str) -> bool:
        with self._database.snapshot() as session:
            query = "SELECT 1 FROM foldgraph_checkpoints WHERE thread = ? LIMIT 1"
            return bool(session.execute(query, (thread_id,)))

    def is_busy(self, thread_id: str) -> bool:
        with self._database.snapshot() as session:
            return _is_busy(session, thread_id)

    def changed(self) -> list[tuple[str, int]]:
        """The threads that were written outside a run, with their revisions, until `adopt`."""
        with self._database.snapshot() as session:
            return session.execute("SELECT id, revision FROM foldgraph_changed_threads")

    def adopt(self, thread: ThreadRecord, revision: int) -> None:
        """Add a thread or update its status, as seen at `revision`, unless that is old news."""
        with self._database.transaction() as session:
            if revision_of(session, thread.id) == revision:
                add_thread(session, thread)
                query = """UPDATE foldgraph_server_threads SET status = ?, revision = ?,
                    state_updated = ?, updated = CASE WHEN updated > ? THEN updated ELSE ? END
                    WHERE id = ? AND revision <> ?"""
                times = [thread.updated] * 3
                session.defer(query, (thread.status, revision, *times, thread.id, revision))
            query = "DELETE FROM foldgraph_changed_threads WHERE id = ? AND revision <= ?"
            session.defer(query, (thread.id, revision))

    def spent(self, temporary_before: float) -> list[ThreadRecord]:
        """Threads past their `ttl`, and old temporary ones, that no run or webhook needs."""
        query = f"""{_THREADS} WHERE (temporary = 1 OR ttl IS NOT NULL)
            AND (temporary = 1 AND updated < ? OR updated + ttl * 60 < ?)
            AND NOT EXISTS (SELECT 1 FROM foldgraph_runs WHERE thread = t.id AND {OPEN})
            AND NOT EXISTS (SELECT 1 FROM foldgraph_webhooks WHERE thread = t.id)
            AND (coalesce(ttl_strategy, '') <> 'keep_latest' OR 1 < (
                SELECT count(*) FROM foldgraph_checkpoints WHERE thread = t.id AND ns = ''))"""
        with self._database.snapshot() as session:
            return [_thread(row) for row in session.execute(query, (temporary_before, time.time()))]


def lock_thread(session: Session, thread_id: str) -> None:
    """A thread's row is always locked before its runs', so that writers cannot deadlock."""
    query = "UPDATE foldgraph_server_threads SET updated = ? WHERE id = ?"
    session.defer(query, (time.time(), thread_id))


def revision_of(session: Session, thread_id: str) -> int | None:
    """`ThreadRows.revision` as part of a transaction."""
    rows = session.execute("SELECT revision FROM foldgraph_threads WHERE thread = ?", (thread_id,))
    return int(rows[0][0]) if rows else None


def set_status(session: Session, thread_id: str, status: str) -> None:
    """Say what a thread's newest checkpoint amounts to."""
    query = f"""UPDATE foldgraph_server_threads AS t SET status = ?, revision = {_REVISION},
        updated = ?, state_updated = ? WHERE id = ?"""
    session.defer(query, (status, time.time(), time.time(), thread_id))


def add_thread(session: Session, thread: ThreadRecord) -> bool:
    """`ThreadRows.add` as part of a transaction."""
    query = f"""INSERT INTO foldgraph_server_threads (id, metadata, graph, status, temporary,
        created, updated, state_updated, ttl, ttl_strategy) VALUES ({places(10)})
        ON CONFLICT DO NOTHING RETURNING 1"""
    row = (thread.id, json.dumps(thread.metadata), thread.graph, thread.status)
    times = (thread.created, thread.updated, thread.state_updated)
    ttl = thread.ttl or (None, None)
    if added := bool(session.execute(query, (*row, int(thread.temporary), *times, *ttl))):
        relabel(session, "thread", thread.id, {}, thread.metadata)
    return added


def update_thread(
    session: Session,
    thread_id: str,
    metadata: dict[str, Any],
    graph: str | None,
    allowed: Filter,
    new_runs: int,
) -> int:
    """Gives the thread's count of runs. Its row stays locked until the transaction ends."""
    condition, params = allowed.check("thread", "t.id")
    rows = session.execute(
        f"""UPDATE foldgraph_server_threads AS t SET updated = ?, runs = runs + ?,
            graph = coalesce(?, graph) WHERE id = ? AND {condition} RETURNING metadata, runs""",
        (time.time(), new_runs, graph, thread_id, *params),
    )
    if not rows:
        raise no_thread(thread_id)
    before = json.loads(rows[0][0])
    if (merged := json.dumps(before | metadata)) != rows[0][0]:
        query = "UPDATE foldgraph_server_threads SET metadata = ? WHERE id = ?"
        session.defer(query, (merged, thread_id))
        relabel(session, "thread", thread_id, before, before | metadata)
    return int(rows[0][1])


def _is_busy(session: Session, thread_id: str) -> bool:
    query = f"SELECT 1 FROM foldgraph_runs WHERE thread = ? AND {UNFINISHED}"
    return bool(session.execute(query, (thread_id,)))


def _thread(row: tuple[Any, ...]) -> ThreadRecord:
    thread_id, metadata, graph, status, temporary, *times, minutes, strategy, differs = row
    created, updated, state_updated = times
    return ThreadRecord(
        thread_id,
        json.loads(metadata),
        graph,
        status,
        bool(temporary),
        created,
        updated,
        state_updated,
        ttl=None if minutes is None else Ttl(minutes, strategy),
        stale=bool(differs) and status != "busy",
    )
