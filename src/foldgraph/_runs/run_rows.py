"""Runs as rows, and every change of their status.

    scheduled -> pending <-> running -> success | error | interrupted

A run is `scheduled` until its `after_seconds` have passed, and goes back to `pending` when it is
drained. Cancelling ends a run that is not running, and marks one that is, for its executor to see.
A run that is rolled back is deleted as it ends, with all that it wrote to its thread.
"""

from __future__ import annotations

import dataclasses
import json
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from foldgraph._runs.labels import EVERYTHING, Filter, places
from foldgraph._runs.refusals import Conflict, NotFound, Overloaded
from foldgraph._runs.request import CheckpointRef, RunRequest
from foldgraph._runs.schema import OPEN, UNFINISHED
from foldgraph._runs.thread_rows import (
    ThreadRecord,
    add_thread,
    lock_thread,
    revision_of,
    set_status,
    update_thread,
)
from foldgraph._sql import Database, Session
from foldgraph._storage.rows import TaskRow

EMPTY = -1
"""The `first_revision` of a run whose thread had no checkpoints."""

IN_SETUP = {"stage": "setup"}
"""Part of the `error` of a run that failed before its graph could touch the thread."""


class Cancel(IntEnum):
    """How a run has been cancelled. A higher way overrides a lower."""

    NO = 0
    INTERRUPT = 1
    ROLLBACK = 2


@dataclass(frozen=True)
class RunRecord:
    """A run.

    Attributes:
        request: What the client asked for, less its secrets.
        recorded: The stream modes that it stores.
        secrets: Its sealed `Secrets`, until it ends.
        trace: The headers that join its spans to the request's trace.
        number: Its turn among its thread's runs.
        attempt: How often it has been begun. Only the latest attempt may write.
        first_revision: Its thread's revision before its first attempt.
        first_head: The id of its thread's newest checkpoint then, in any namespace.
        events: The number of its last stored event.
        expired: Whether its events have been dropped.
        lost: How many attempts before the latest were cut off in a row, at one checkpoint.
        is_first: Set by `add`, and not stored: whether no unfinished run was ahead of it.
    """

    id: str
    thread: str
    graph: str
    assistant: str | None
    request: RunRequest
    recorded: Sequence[str]
    secrets: bytes | None = None
    trace: dict[str, str] | None = None
    status: str = "pending"
    created: float = field(default_factory=time.time)
    updated: float = field(default_factory=time.time)
    number: int = 0
    attempt: int = 0
    first_revision: int | None = None
    first_head: str | None = None
    cancelled: Cancel = Cancel.NO
    cancel_reason: str | None = None
    error: dict[str, str] | None = None
    warnings: list[dict[str, str | None]] | None = None
    events: int = 0
    expired: bool = False
    lost: int = 0
    is_first: bool = False

    @property
    def finished(self) -> bool:
        return self.status not in ("scheduled", "pending", "running")

    @property
    def outlines_subgraphs(self) -> bool:
        """Whether it stores its subgraphs' tasks in brief, though it was not asked to stream them.

        So whoever joins a background run in the mode "tasks" sees which nodes are running.
        """
        asked = self.request.graph_modes()
        has_own_view = self.request.stream_subgraphs or "tasks" in asked or "events" in asked
        return "debug" in self.recorded and self.recorded != asked and not has_own_view


@dataclass(frozen=True)
class Admission:
    """What goes with storing a run, in the same transaction.

    Attributes:
        most: How many runs may be waiting or running.
        metadata: To merge into the thread's.
        allowed: What the thread must match.
        new_thread: To create first, unless it exists.
        claim: Raises if the run is not to be stored after all.
    """

    most: int
    metadata: dict[str, Any]
    allowed: Filter = EVERYTHING
    new_thread: ThreadRecord | None = None
    claim: Callable[[Session], None] | None = None


@dataclass(frozen=True)
class Ending:
    """What an attempt leaves its run and its thread as."""

    status: str
    thread_status: str
    error: dict[str, str] | None = None


_FIELDS = [name for name in RunRecord.__dataclass_fields__ if name != "is_first"]
_COLUMNS = ", ".join(_FIELDS)
_NEWEST = """(SELECT coalesce(max(c.id), '') FROM foldgraph_checkpoints AS c
    WHERE c.thread = r.thread)"""
# A run that is still "running" as an attempt begins has lost the one before.
_BEGIN = f"""UPDATE foldgraph_runs AS r SET status = 'running', attempt = attempt + 1, updated = ?,
        first_revision = coalesce(first_revision,
            (SELECT revision FROM foldgraph_threads AS t WHERE t.thread = r.thread), {EMPTY}),
        first_head = coalesce(first_head, {_NEWEST}),
        lost = CASE WHEN status = 'pending' THEN 0
            WHEN lost_at = {_NEWEST} THEN lost + 1 ELSE 1 END,
        lost_at = CASE status WHEN 'running' THEN {_NEWEST} END
    WHERE id = ? AND {UNFINISHED} RETURNING {_COLUMNS}"""
_RELEASE_THREAD = "UPDATE foldgraph_threads SET revision = revision + 1, busy = 0 WHERE thread = ?"
_WAITING = f"""SELECT (SELECT count(*) FROM foldgraph_runs WHERE {UNFINISHED})
    + (SELECT count(*) FROM foldgraph_runs WHERE status = 'scheduled'),
    EXISTS (SELECT 1 FROM foldgraph_runs WHERE thread = ? AND {UNFINISHED})"""
# Quotes inside the error's texts are escaped, so no message can match this.
_FAILED_IN_SETUP = f"%{json.dumps(IN_SETUP)[1:-1]}%"
_OF_TASK = "thread = ? AND ns = ? AND checkpoint_id = ? AND task_id = ?"


class RunRows:
    """Each method is one transaction, and blocks: call it through `Database.offload`."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, run: RunRecord, admission: Admission) -> tuple[RunRecord, list[str]]:
        """Queue `run` behind its thread's unfinished runs. Gives it, and those it has cancelled."""
        request = run.request
        with self._database.transaction() as session:
            if admission.new_thread:
                add_thread(session, admission.new_thread)
            metadata, allowed = admission.metadata, admission.allowed
            number = update_thread(session, run.thread, metadata, run.graph, allowed, new_runs=1)
            if admission.claim:
                admission.claim(session)
            cancelled = _make_room(session, run.thread, request.multitask_strategy)
            [(waiting, is_behind)] = session.execute(_WAITING, (run.thread,))
            if waiting >= admission.most:
                told = f"{admission.most} runs are queued or running, the limit. Try later."
                raise Overloaded(told)
            row = {
                "id": run.id,
                "thread": run.thread,
                "number": number,
                "graph": run.graph,
                "assistant": run.assistant,
                "request": json.dumps(request.stored()),
                "recorded": " ".join(run.recorded),
                "secrets": run.secrets,
                "trace": json.dumps(run.trace) if run.trace else None,
                "status": run.status,
                "created": run.created,
                "updated": run.created,
                "not_before": run.created + request.after_seconds,
            }
            query = f"INSERT INTO foldgraph_runs ({', '.join(row)}) VALUES ({places(len(row))})"
            session.defer(query, list(row.values()))
            return dataclasses.replace(run, number=number, is_first=not is_behind), cancelled

    def get(self, thread_id: str, run_id: str) -> RunRecord:
        for run in self._runs("thread = ? AND id = ?", thread_id, run_id):
            return run
        raise NotFound(f"Thread {thread_id!r} has no run {run_id!r}.")

    def find(self, run_id: str) -> RunRecord | None:
        return next(iter(self._runs("id = ?", run_id)), None)

    def of_thread(
        self, thread_id: str, limit: int, offset: int = 0, status: str | None = None
    ) -> list[RunRecord]:
        """A thread's runs, newest first. To clients, a scheduled run is a pending one."""
        where = """thread = ? AND replace(status, 'scheduled', 'pending') LIKE ?
            ORDER BY number DESC LIMIT ? OFFSET ?"""
        return self._runs(where, thread_id, status or "%", limit, offset)

    def latest_begun(
        self, thread_id: str, at: CheckpointRef | None = None, allowed: Filter = EVERYTHING
    ) -> RunRecord | None:
        """The run whose settings the thread's state was made with, now or `at` a checkpoint."""
        condition, params = allowed.check("thread", "foldgraph_runs.thread")
        if at and at.checkpoint_id:
            # At the newest checkpoint, a later run may have paused again without making another.
            condition += """ AND (coalesce(first_head, '') < ? OR NOT EXISTS (SELECT 1
                FROM foldgraph_checkpoints AS c WHERE c.thread = ? AND c.ns = ? AND c.id > ?))"""
            params += [at.checkpoint_id, thread_id, at.checkpoint_ns, at.checkpoint_id]
        where = f"""thread = ? AND attempt > 0 AND coalesce(error, '') NOT LIKE ? AND {condition}
            ORDER BY number DESC LIMIT 1"""
        return next(iter(self._runs(where, thread_id, _FAILED_IN_SETUP, *params)), None)

    def last_turn(self, thread_id: str) -> RunRecord | None:
        where = "thread = ? AND status <> 'scheduled' ORDER BY number DESC LIMIT 1"
        return next(iter(self._runs(where, thread_id)), None)

    def following(self, thread_id: str, number: int) -> RunRecord | None:
        """The first of a thread's runs to take a turn after that one."""
        where = "thread = ? AND number > ? AND status <> 'scheduled' ORDER BY number LIMIT 1"
        return next(iter(self._runs(where, thread_id, number)), None)

    def next(self, thread_id: str) -> RunRecord | None:
        """The run whose turn it is."""
        found = self._runs(f"thread = ? AND {UNFINISHED} ORDER BY number LIMIT 1", thread_id)
        return found[0] if found else None

    def queue(self) -> tuple[list[str], set[str]]:
        """The threads that have work, the longest waiting first, and `cancelled`."""
        query = f"SELECT thread, id, cancelled FROM foldgraph_runs WHERE {UNFINISHED}"
        with self._database.snapshot() as session:
            rows = session.execute(f"{query} ORDER BY created")
        return list(dict.fromkeys(row[0] for row in rows)), {row[1] for row in rows if row[2]}

    def open_runs(self, allowed: Filter = EVERYTHING) -> list[tuple[str, str, str]]:
        """The thread, id and status of each run that has not ended."""
        condition, params = allowed.check("thread", "r.thread")
        query = f"SELECT thread, id, status FROM foldgraph_runs AS r WHERE {condition} AND "
        with self._database.snapshot() as session:
            return [
                row
                for status in (UNFINISHED, "status = 'scheduled'")  # each has its own index
                for row in session.execute(query + status, params)
            ]

    def cancelled(self) -> set[str]:
        """The runs that are marked as cancelled, and have yet to stop."""
        with self._database.snapshot() as session:
            query = f"SELECT id FROM foldgraph_runs WHERE cancelled > 0 AND {UNFINISHED}"
            return {row[0] for row in session.execute(query)}

    def release_due(self) -> list[RunRecord]:
        """Put the scheduled runs whose time has come at the end of their threads' queues."""
        due = "status = 'scheduled' AND not_before <= ? ORDER BY not_before LIMIT 500"
        released = self._runs(due, time.time())
        for run in released:
            with self._database.transaction() as session:
                query = "UPDATE foldgraph_server_threads SET runs = runs + 1 WHERE id = ?"
                for (number,) in session.execute(f"{query} RETURNING runs", (run.thread,)):
                    query = """UPDATE foldgraph_runs SET status = 'pending', number = ?
                        WHERE id = ? AND status = 'scheduled'"""
                    session.defer(query, (number, run.id))
        return released

    def begin(self, run_id: str) -> tuple[RunRecord, int | None] | None:
        """Start a new attempt, which fences the earlier ones, unless the run has finished.

        Gives the run, and its thread's revision now that no earlier attempt can change it.
        """
        with self._database.transaction() as session:
            for row in session.execute(_BEGIN, (time.time(), run_id)):
                run = _run(row)
                if run.attempt == 1:
                    return run, None if run.first_revision == EMPTY else run.first_revision
                return run, revision_of(session, run.thread)
        return None

    def reseal(self, run_id: str, request: RunRequest, secrets: bytes | None) -> None:
        """Store a run's request again, now that more of it is known to be secret."""
        with self._database.transaction() as session:
            query = f"UPDATE foldgraph_runs SET request = ?, secrets = ? WHERE id = ? AND {OPEN}"
            session.defer(query, (json.dumps(request.stored()), secrets, run_id))

    def end(self, run: RunRecord, ending: Ending, write_events: Callable[[Session], None]) -> None:
        """Store an attempt's last events and its ending. `write_events` raises for a stale one."""
        with self._database.transaction() as session:
            set_status(session, run.thread, ending.thread_status)
            write_events(session)
            # A run that was cancelled while it drained has nobody left to end it.
            query = """UPDATE foldgraph_runs SET error = ?, updated = ?, status = CASE
                WHEN cancelled > 0 AND ? = 'pending' THEN 'interrupted' ELSE ? END
                WHERE id = ? RETURNING status, cancelled"""
            error = ending.error and json.dumps(ending.error)
            params = (error, time.time(), ending.status, ending.status, run.id)
            [(status, cancelled)] = session.execute(query, params)
            if status == "pending":
                return
            if run.lost:
                # The lost attempt left the thread busy, and this one may not have written to it.
                session.defer(_RELEASE_THREAD, (run.thread,))
                set_status(session, run.thread, ending.thread_status)
            _finish(session, run, Cancel(cancelled))

    def cancel(
        self, thread_id: str, run_ids: Sequence[str] | None, how: Cancel, reason: str | None = None
    ) -> list[str]:
        """Cancel some of a thread's runs, or all. Gives those that had not ended."""
        with self._database.transaction() as session:
            lock_thread(session, thread_id)
            if run_ids is None:
                return _cancel(session, thread_id, "1 = 1", (), how, reason)
            which = f"id IN ({places(len(run_ids))})"
            return _cancel(session, thread_id, which, run_ids, how, reason)

    def delete(self, run_id: str) -> bool:
        """Delete a run with its events, unless it has yet to end."""
        with self._database.transaction() as session:
            query = f"DELETE FROM foldgraph_runs WHERE id = ? AND NOT ({OPEN}) RETURNING 1"
            return bool(session.execute(query, (run_id,)))

    def expire(self, before: float) -> None:
        """Drop the events of runs that ended before then, once their webhooks have been sent."""
        query = f"""UPDATE foldgraph_runs SET expired = 1
            WHERE expired = 0 AND updated < ? AND NOT ({OPEN})
            AND id NOT IN (SELECT run FROM foldgraph_webhooks) RETURNING id"""
        with self._database.transaction() as session:
            expired = session.execute(query, (before,))
            session.execute_many("DELETE FROM foldgraph_run_events WHERE run = ?", expired)

    def _runs(self, where: str, *params: Any) -> list[RunRecord]:
        with self._database.snapshot() as session:
            query = f"SELECT {_COLUMNS} FROM foldgraph_runs WHERE {where}"
            return [_run(row) for row in session.execute(query, params)]


def keep_for_rollback(session: Session, run: RunRecord, tasks: Sequence[TaskRow]) -> None:
    """Before a run changes the answers and results under older checkpoints, note what they were."""
    query = f"""INSERT INTO foldgraph_run_undo VALUES (?, ?, ?, ?,
        (SELECT record FROM foldgraph_tasks WHERE {_OF_TASK})) ON CONFLICT DO NOTHING"""
    older = [task[:3] for task in tasks if task.checkpoint_id <= (run.first_head or "")]
    session.execute_many(query, [(run.id, *task, run.thread, *task) for task in older])


def _make_room(session: Session, thread_id: str, strategy: str) -> list[str]:
    if strategy == "reject":
        query = f"SELECT id FROM foldgraph_runs WHERE thread = ? AND {UNFINISHED}"
        for (earlier,) in session.execute(query, (thread_id,)):
            raise Conflict(
                f"Thread {thread_id!r} is busy with run {earlier}. Wait for it, or use "
                "multitask_strategy 'enqueue', 'interrupt' or 'rollback'."
            )
    if strategy in ("interrupt", "rollback"):
        return _cancel(session, thread_id, "1 = 1", (), Cancel[strategy.upper()], None)
    return []


def _cancel(
    session: Session,
    thread_id: str,
    which: str,
    params: Sequence[Any],
    how: Cancel,
    reason: str | None,
) -> list[str]:
    query = f"""UPDATE foldgraph_runs SET updated = ?, cancel_reason = coalesce(cancel_reason, ?),
        cancelled = CASE WHEN cancelled > {how:d} THEN cancelled ELSE {how:d} END,
        status = CASE status WHEN 'running' THEN status ELSE 'interrupted' END
        WHERE thread = ? AND {which} AND {OPEN} RETURNING {_COLUMNS}"""
    runs = [_run(row) for row in session.execute(query, (time.time(), reason, thread_id, *params))]
    for run in runs:
        if run.finished:
            _finish(session, run, run.cancelled)
    return [run.id for run in runs]


def _finish(session: Session, run: RunRecord, cancelled: Cancel) -> None:
    """What goes with any run's end."""
    if cancelled is Cancel.ROLLBACK:
        _roll_back(session, run)
        return
    if run.secrets:
        session.defer("UPDATE foldgraph_runs SET secrets = NULL WHERE id = ?", (run.id,))
    if run.first_head:
        session.defer("DELETE FROM foldgraph_run_undo WHERE run = ?", (run.id,))
    if run.request.webhook:
        query = "INSERT INTO foldgraph_webhooks VALUES (?, ?, 0, ?) ON CONFLICT DO NOTHING"
        session.defer(query, (run.id, run.thread, time.time()))


def _roll_back(session: Session, run: RunRecord) -> None:
    query = "SELECT ns, checkpoint_id, task_id, record FROM foldgraph_run_undo WHERE run = ?"
    earlier = [(run.thread, *row) for row in session.execute(query, (run.id,))]
    session.defer("DELETE FROM foldgraph_runs WHERE id = ?", (run.id,))
    if run.first_head is None:
        return  # it never began
    # With the run gone, this write also marks the thread for its status to be worked out anew.
    session.defer(_RELEASE_THREAD, (run.thread,))
    for table, column in (("foldgraph_checkpoints", "id"), ("foldgraph_tasks", "checkpoint_id")):
        query = f"DELETE FROM {table} WHERE thread = ? AND {column} > ?"
        session.defer(query, (run.thread, run.first_head))
    session.execute_many(f"DELETE FROM foldgraph_tasks WHERE {_OF_TASK}", [r[:4] for r in earlier])
    restored = [row for row in earlier if row[4] is not None]
    session.execute_many("INSERT INTO foldgraph_tasks VALUES (?, ?, ?, ?, ?)", restored)


def _run(row: tuple[Any, ...]) -> RunRecord:
    fields = dict(zip(_FIELDS, row, strict=True))
    request = fields["request"] = RunRequest.model_validate(json.loads(fields["request"]))
    recorded = fields["recorded"]
    fields["recorded"] = request.graph_modes() if recorded is None else recorded.split()
    for name in ("trace", "error", "warnings"):
        fields[name] = fields[name] and json.loads(fields[name])
    fields["cancelled"], fields["expired"] = Cancel(fields["cancelled"]), bool(fields["expired"])
    return RunRecord(**fields)
