"""The threads and runs that a server knows, as rows."""

from __future__ import annotations

import json
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from foldgraph._sql import Database, Session
from foldgraph._storage.sql_tables import write_in

UNFINISHED = "status IN ('pending', 'running')"

_SCHEMA = (
    """CREATE TABLE IF NOT EXISTS foldgraph_server_threads (
        id {text} PRIMARY KEY, metadata {text} NOT NULL, graph {text}, status {text} NOT NULL,
        temporary {bigint} NOT NULL, created {real} NOT NULL, updated {real} NOT NULL,
        runs {bigint} NOT NULL DEFAULT 0, revision {bigint} NOT NULL DEFAULT -1)""",
    """CREATE TABLE IF NOT EXISTS foldgraph_runs (
        id {text} PRIMARY KEY, thread {text} NOT NULL, number {bigint} NOT NULL,
        graph {text} NOT NULL, request {text} NOT NULL, status {text} NOT NULL,
        created {real} NOT NULL, updated {real} NOT NULL, attempt {bigint} NOT NULL DEFAULT 0,
        first_revision {bigint}, cancelled {bigint} NOT NULL DEFAULT 0, error {text},
        events {bigint} NOT NULL DEFAULT 0, expired {bigint} NOT NULL DEFAULT 0,
        lost {bigint} NOT NULL DEFAULT 0, lost_at {text})""",
    """CREATE TABLE IF NOT EXISTS foldgraph_run_events (
        run {text} NOT NULL, number {bigint} NOT NULL, size {bigint} NOT NULL,
        name {text} NOT NULL, data {text} NOT NULL, PRIMARY KEY (run, number))""",
    "CREATE INDEX IF NOT EXISTS foldgraph_runs_of_thread ON foldgraph_runs (thread, number)",
    f"CREATE INDEX IF NOT EXISTS foldgraph_runs_open ON foldgraph_runs (thread) WHERE {UNFINISHED}",
    "CREATE INDEX IF NOT EXISTS foldgraph_runs_kept ON foldgraph_runs (updated) WHERE expired = 0",
    "CREATE INDEX IF NOT EXISTS foldgraph_threads_by_age ON foldgraph_server_threads (created)",
)
_THREADS = f"""SELECT id, metadata, graph,
    CASE WHEN EXISTS (SELECT 1 FROM foldgraph_runs WHERE thread = t.id AND {UNFINISHED})
        THEN 'busy' ELSE status END AS status,
    temporary, created, updated FROM foldgraph_server_threads AS t"""
_RUN_COLUMNS = """id, thread, graph, request, status, created, updated, attempt, first_revision,
    cancelled, error, expired, lost"""
_NEWEST = """(SELECT coalesce(max(c.id), '') FROM foldgraph_checkpoints AS c
    WHERE c.thread = r.thread)"""
# A run that is still "running" as an attempt begins has lost the one before.
_BEGIN = f"""UPDATE foldgraph_runs AS r SET status = 'running', attempt = attempt + 1, updated = ?,
        first_revision = coalesce(first_revision, ?),
        lost = CASE WHEN status = 'pending' THEN 0
            WHEN lost_at = {_NEWEST} THEN lost + 1 ELSE 1 END,
        lost_at = CASE status WHEN 'running' THEN {_NEWEST} END
    WHERE id = ? AND {UNFINISHED} RETURNING {_RUN_COLUMNS}"""
_REVISION = "coalesce((SELECT revision FROM foldgraph_threads WHERE thread = s.id), -1)"
_SET_STATUS = f"""UPDATE foldgraph_server_threads AS s SET status = ?, revision = {_REVISION}
    WHERE id = ?"""
_WRITTEN_ELSEWHERE = f"""SELECT thread, t.revision FROM foldgraph_threads AS t
    LEFT JOIN foldgraph_server_threads AS s ON s.id = thread
    WHERE t.revision <> coalesce(s.revision, -1) AND NOT EXISTS (
        SELECT 1 FROM foldgraph_runs AS r WHERE r.thread = t.thread AND r.{UNFINISHED})"""
_FENCE = "UPDATE foldgraph_threads SET revision = revision + 1, busy = 0 WHERE thread = ?"
_DROP_EVENTS = "DELETE FROM foldgraph_run_events WHERE run = ?"
_PAGE = 200


class Refused(Exception):
    """A request that cannot be granted. `status` is the HTTP status that says so."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass
class ThreadRecord:
    """A thread. A temporary one belongs to a run that was started without a thread."""

    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    metadata: dict[str, Any] = field(default_factory=dict)
    graph: str | None = None
    status: str = "idle"
    temporary: bool = False
    created: float = field(default_factory=time.time)
    updated: float = field(default_factory=time.time)


@dataclass
class RunRecord:
    """A run.

    Attributes:
        request: What the client asked for, as a `RunRequest` in JSON's types.
        attempt: How often it has been begun. Only the latest attempt may write.
        first_revision: Its thread's revision before its first attempt; -1 for an empty thread.
        expired: Whether its events have been dropped.
        lost: How many attempts before the latest were cut off in a row, at one checkpoint.
    """

    id: str
    thread: str
    graph: str
    request: dict[str, Any]
    status: str = "pending"
    created: float = field(default_factory=time.time)
    updated: float = field(default_factory=time.time)
    attempt: int = 0
    first_revision: int | None = None
    cancelled: bool = False
    error: dict[str, str] | None = None
    expired: bool = False
    lost: int = 0

    @property
    def finished(self) -> bool:
        return self.status not in ("pending", "running")


class Records:
    """Each method is one transaction, and blocks: call it through `Database.offload`."""

    def __init__(self, database: Database) -> None:
        self.database = database
        database.migrate("server", [_SCHEMA])

    def add_thread(self, thread: ThreadRecord) -> bool:
        """Whether it was new."""
        with self.database.transaction() as session:
            return _add_thread(session, thread)

    def thread(self, thread_id: str) -> ThreadRecord:
        with self.database.snapshot() as session:
            rows = session.execute(f"{_THREADS} WHERE id = ?", (thread_id,))
        if not rows:
            raise _no_thread(thread_id)
        return _thread(rows[0])

    def threads(self, order: str, descending: bool) -> Iterator[ThreadRecord]:
        """All lasting threads, by one of their columns."""
        assert order in ("id", "status", "created", "updated")
        query = (
            f"{_THREADS} WHERE temporary = 0 ORDER BY {order} {'DESC' if descending else ''}, id"
        )
        offset, size = 0, _PAGE
        while True:
            with self.database.snapshot() as session:
                rows = session.execute(f"{query} LIMIT ? OFFSET ?", (size, offset))
            yield from map(_thread, rows)
            if len(rows) < size:
                return
            offset, size = offset + size, 2 * size

    def update_thread(
        self,
        thread_id: str,
        metadata: dict[str, Any],
        graph: str | None = None,
        status: str | None = None,
    ) -> None:
        """Merge in `metadata`, and set what else is given."""
        with self.database.transaction() as session:
            _update_thread(session, thread_id, metadata, graph, new_runs=0)
            if status:
                session.execute(_SET_STATUS, (status, thread_id))

    def delete_thread(self, thread_id: str) -> bool:
        """Delete a thread with its runs and checkpoints, unless a run would write it anew."""
        with self.database.transaction() as session:
            _touch_thread(session, thread_id)
            if _unfinished_runs(session, thread_id):
                return False
            session.execute("DELETE FROM foldgraph_server_threads WHERE id = ?", (thread_id,))
            query = "DELETE FROM foldgraph_runs WHERE thread = ? RETURNING id"
            session.execute_many(_DROP_EVENTS, session.execute(query, (thread_id,)))
            query = "SELECT revision FROM foldgraph_threads WHERE thread = ?"
            for (revision,) in session.execute(query, (thread_id,)):
                write_in(session, thread_id, revision, False, (), (), replace=True)
        return True

    def written_elsewhere(self, thread_id: str | None) -> list[tuple[str, int]]:
        """Threads that no server wrote last, with their revisions: all, or the one with this id."""
        with self.database.snapshot() as session:
            if thread_id is None:
                return session.execute(_WRITTEN_ELSEWHERE)
            return session.execute(f"{_WRITTEN_ELSEWHERE} AND thread = ?", (thread_id,))

    def adopt(self, thread: ThreadRecord, revision: int) -> None:
        """Add a thread or update its status, as seen at `revision`, unless that is old news."""
        with self.database.transaction() as session:
            _add_thread(session, thread)
            query = f"""UPDATE foldgraph_server_threads AS s SET status = ?, revision = ?,
                    updated = CASE WHEN updated > ? THEN updated ELSE ? END
                WHERE id = ? AND revision <> ? AND {_REVISION} = ?"""
            seen = (thread.status, revision, thread.updated, thread.updated)
            session.execute(query, (*seen, thread.id, revision, revision))

    def add_run(
        self, run: RunRecord, metadata: dict[str, Any], new_thread: ThreadRecord | None, most: int
    ) -> list[str]:
        """Queue `run` behind its thread's unfinished runs. Gives those that it has cancelled."""
        with self.database.transaction() as session:
            if new_thread:
                _add_thread(session, new_thread)
            number = _update_thread(session, run.thread, metadata, run.graph, new_runs=1)
            earlier = _unfinished_runs(session, run.thread)
            strategy = run.request["multitask_strategy"]
            if earlier and strategy == "reject":
                raise Refused(
                    409,
                    f"Thread {run.thread!r} is busy with run {earlier[0]}. Wait for it, or use "
                    "multitask_strategy 'enqueue' or 'interrupt'.",
                )
            [(queued,)] = session.execute(f"SELECT count(*) FROM foldgraph_runs WHERE {UNFINISHED}")
            if queued >= most:
                raise Refused(429, f"{most} runs are queued or running, the limit. Try later.")
            cancelled = _cancel(session, "thread", run.thread) if strategy == "interrupt" else []
            query = """INSERT INTO foldgraph_runs (id, thread, number, graph, request, status,
                created, updated) VALUES (?, ?, ?, ?, ?, 'pending', ?, ?)"""
            row = (run.id, run.thread, number, run.graph, json.dumps(run.request))
            session.execute(query, (*row, run.created, run.created))
            return cancelled

    def run(self, thread_id: str, run_id: str) -> RunRecord:
        for run in self._runs("thread = ? AND id = ?", thread_id, run_id):
            return run
        raise Refused(404, f"Thread {thread_id!r} has no run {run_id!r}.")

    def runs(self, thread_id: str, status: str | None, limit: int, offset: int) -> list[RunRecord]:
        """A thread's runs, newest first."""
        where = "thread = ? AND status LIKE ? ORDER BY number DESC LIMIT ? OFFSET ?"
        return self._runs(where, thread_id, status or "%", limit, offset)

    def next_run(self, thread_id: str) -> RunRecord | None:
        """The oldest unfinished run of a thread."""
        found = self._runs(f"thread = ? AND {UNFINISHED} ORDER BY number LIMIT 1", thread_id)
        return found[0] if found else None

    def threads_with_work(self) -> list[str]:
        with self.database.snapshot() as session:
            query = f"SELECT thread FROM foldgraph_runs WHERE {UNFINISHED} GROUP BY thread"
            return [row[0] for row in session.execute(f"{query} ORDER BY min(created)")]

    def begin(self, run_id: str, revision: int) -> RunRecord | None:
        """Start a new attempt, which fences the earlier ones. `None` if the run has finished."""
        with self.database.transaction() as session:
            rows = session.execute(_BEGIN, (time.time(), revision, run_id))
        return _run(rows[0]) if rows else None

    def end(self, run: RunRecord, status: str, thread_status: str) -> bool:
        """Set the status that this attempt ends in. False if a later attempt has the run."""
        with self.database.transaction() as session:
            _touch_thread(session, run.thread)
            won = session.execute(
                f"""UPDATE foldgraph_runs SET status = ?, error = ?, updated = ?
                    WHERE id = ? AND attempt = ? AND {UNFINISHED} RETURNING 1""",
                (status, run.error and json.dumps(run.error), time.time(), run.id, run.attempt),
            )
            if won and run.lost and status != "pending":
                # The lost attempt may be alive, and this one may have ended without a commit.
                session.execute(_FENCE, (run.thread,))
            if won:
                session.execute(_SET_STATUS, (thread_status, run.thread))
        return bool(won)

    def request_cancel(self, thread_id: str, run_id: str | None) -> list[str]:
        """Cancel a run, or all of a thread's. Gives those that were unfinished."""
        with self.database.transaction() as session:
            if run_id is not None:
                return _cancel(session, "id", run_id)
            _touch_thread(session, thread_id)
            return _cancel(session, "thread", thread_id)

    def cancelled_runs(self) -> set[str]:
        """Those that are marked as cancelled, and have yet to stop."""
        with self.database.snapshot() as session:
            query = f"SELECT id FROM foldgraph_runs WHERE cancelled = 1 AND {UNFINISHED}"
            return {row[0] for row in session.execute(query)}

    def expire(self, before: float) -> list[str]:
        """Drop the events of runs that ended before then. Gives temporary threads to delete."""
        old = f"expired = 0 AND updated < ? AND NOT ({UNFINISHED})"
        with self.database.transaction() as session:
            query = f"UPDATE foldgraph_runs SET expired = 1 WHERE {old} RETURNING id"
            expired = session.execute(query, (before,))
            session.execute_many(_DROP_EVENTS, expired)
            spent = f"{_THREADS} WHERE temporary = 1 AND updated < ?"
            return [row[0] for row in session.execute(spent, (before,)) if row[3] != "busy"]

    def _runs(self, where: str, *params: Any) -> list[RunRecord]:
        with self.database.snapshot() as session:
            query = f"SELECT {_RUN_COLUMNS} FROM foldgraph_runs WHERE {where}"
            return [_run(row) for row in session.execute(query, params)]


def _touch_thread(session: Session, thread_id: str) -> None:
    """A thread's row is always locked before its runs', so that writers cannot deadlock."""
    query = "UPDATE foldgraph_server_threads SET updated = ? WHERE id = ?"
    session.execute(query, (time.time(), thread_id))


def _unfinished_runs(session: Session, thread_id: str) -> list[str]:
    query = f"SELECT id FROM foldgraph_runs WHERE thread = ? AND {UNFINISHED}"
    return [row[0] for row in session.execute(query, (thread_id,))]


def _cancel(session: Session, column: str, value: str) -> list[str]:
    """End the runs that are waiting, and mark those that are running."""
    query = f"""UPDATE foldgraph_runs SET cancelled = 1, updated = ?,
        status = CASE status WHEN 'pending' THEN 'interrupted' ELSE status END
        WHERE {column} = ? AND {UNFINISHED} RETURNING id"""
    return [row[0] for row in session.execute(query, (time.time(), value))]


def _add_thread(session: Session, thread: ThreadRecord) -> bool:
    query = """INSERT INTO foldgraph_server_threads (id, metadata, graph, status, temporary,
        created, updated) VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING RETURNING 1"""
    row = (thread.id, json.dumps(thread.metadata), thread.graph, thread.status)
    return bool(
        session.execute(query, (*row, int(thread.temporary), thread.created, thread.updated))
    )


def _update_thread(
    session: Session, thread_id: str, metadata: dict[str, Any], graph: str | None, new_runs: int
) -> int:
    """Gives the thread's count of runs. Its row stays locked until the transaction ends."""
    rows = session.execute(
        """UPDATE foldgraph_server_threads SET updated = ?, runs = runs + ?,
            graph = coalesce(?, graph) WHERE id = ? RETURNING metadata, runs""",
        (time.time(), new_runs, graph, thread_id),
    )
    if not rows:
        raise _no_thread(thread_id)
    if (merged := json.dumps(json.loads(rows[0][0]) | metadata)) != rows[0][0]:
        query = "UPDATE foldgraph_server_threads SET metadata = ? WHERE id = ?"
        session.execute(query, (merged, thread_id))
    return int(rows[0][1])


def _no_thread(thread_id: str) -> Refused:
    return Refused(404, f"There is no thread {thread_id!r}. Create it first.")


def _thread(row: tuple[Any, ...]) -> ThreadRecord:
    return ThreadRecord(row[0], json.loads(row[1]), row[2], row[3], bool(row[4]), *row[5:])


def _run(row: tuple[Any, ...]) -> RunRecord:
    run = RunRecord(*row)
    run.request, run.error = json.loads(row[3]), json.loads(row[10] or "null")
    run.cancelled, run.expired = bool(run.cancelled), bool(run.expired)
    return run
