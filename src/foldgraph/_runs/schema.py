"""The server's tables, as numbered migrations. `docs/server.md` describes the result."""

from __future__ import annotations

import json
import zlib
from collections.abc import Iterator
from typing import Any

from foldgraph._runs.labels import relabel
from foldgraph._runs.sealing import Vault, split
from foldgraph._sql import Database, Session, Step

UNFINISHED = "status IN ('pending', 'running')"
"""Runs in their thread's queue. One that waits for its time is "scheduled", and holds up none."""

OPEN = "status IN ('scheduled', 'pending', 'running')"

_ROWS_AT_A_TIME = 200


def _trigger(name: str, event: str, table: str, *statements: str) -> list[dict[str, str]]:
    """The database keeps these rules itself, so they hold for programs that know of no server."""
    body = " ".join(f"{statement};" for statement in statements)
    head = f"CREATE TRIGGER {name} AFTER {event} ON {table} FOR EACH ROW"
    function = f"CREATE OR REPLACE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql"
    return [
        {"postgres": f"{function} AS $$ BEGIN {body} RETURN NULL; END $$"},
        {"postgres": f"{head} EXECUTE FUNCTION {name}()", "sqlite": f"{head} BEGIN {body} END"},
    ]


def _columns(table: str, *columns: str) -> list[str]:
    return [f"ALTER TABLE {table} ADD COLUMN {column}" for column in columns]


def _by_id(session: Session, table: str, columns: str) -> Iterator[Any]:
    query = f"SELECT id, {columns} FROM {table} WHERE id > ? ORDER BY id LIMIT {_ROWS_AT_A_TIME}"
    last = ""
    while rows := session.execute(query, (last,)):
        yield from rows
        last = rows[-1][0]


def _label_threads(session: Session, dialect: str) -> None:
    for thread, metadata in _by_id(session, "foldgraph_server_threads", "metadata"):
        relabel(session, "thread", thread, {}, json.loads(metadata))


def _convert_runs(session: Session, dialect: str) -> None:
    """Format 1 kept secrets in a run's request, and each event in a row of its own."""
    for run, request, unfinished, expired in _by_id(
        session, "foldgraph_runs", f"request, {UNFINISHED}, expired"
    ):
        public, secrets = split(json.loads(request))
        if secrets.entries:
            kept = Vault().seal(secrets) if unfinished else None
            query = "UPDATE foldgraph_runs SET request = ?, secrets = ? WHERE id = ?"
            session.execute(query, (json.dumps(public), kept, run))
        if not expired:
            query = "SELECT number, name, data FROM foldgraph_run_events_1 WHERE run = ?"
            batches = [
                (run, number, len(data), zlib.compress(f"{name}\t{data}".encode()))
                for number, name, data in session.execute(query, (run,))
            ]
            session.execute_many("INSERT INTO foldgraph_run_events VALUES (?, ?, ?, ?)", batches)


_FORMAT_1: Step = (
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

_MARK_CHANGED = f"""INSERT INTO foldgraph_changed_threads SELECT NEW.thread, NEW.revision
    WHERE NOT EXISTS (SELECT 1 FROM foldgraph_runs WHERE thread = NEW.thread AND {UNFINISHED})
    ON CONFLICT (id) DO UPDATE SET revision = excluded.revision"""

_FORMAT_2: Step = (
    *_columns(
        "foldgraph_server_threads", "state_updated {real}", "ttl {real}", "ttl_strategy {text}"
    ),
    "UPDATE foldgraph_server_threads SET state_updated = updated",
    "CREATE INDEX foldgraph_threads_by_change ON foldgraph_server_threads (updated)",
    "CREATE INDEX foldgraph_threads_by_status ON foldgraph_server_threads (status, created)",
    """CREATE INDEX foldgraph_threads_passing ON foldgraph_server_threads (id)
        WHERE temporary = 1 OR ttl IS NOT NULL""",
    *_columns(
        "foldgraph_runs",
        "assistant {text}",
        "recorded {text}",
        "secrets {blob}",
        "trace {text}",
        "not_before {real}",
        "first_head {text}",
        "cancel_reason {text}",
        "warnings {text}",
    ),
    "CREATE INDEX foldgraph_runs_timed ON foldgraph_runs (not_before) WHERE status = 'scheduled'",
    "ALTER TABLE foldgraph_run_events RENAME TO foldgraph_run_events_1",
    """CREATE TABLE foldgraph_run_events (
        run {text} NOT NULL, number {bigint} NOT NULL, size {bigint} NOT NULL,
        batch {blob} NOT NULL, PRIMARY KEY (run, number))""",
    _convert_runs,
    "DROP TABLE foldgraph_run_events_1",
    """CREATE TABLE foldgraph_run_undo (
        run {text} NOT NULL, ns {text} NOT NULL, checkpoint_id {text} NOT NULL,
        task_id {text} NOT NULL, record {blob}, PRIMARY KEY (run, ns, checkpoint_id, task_id))""",
    """CREATE TABLE foldgraph_labels (
        kind {text} NOT NULL, id {text} NOT NULL, label {blob} NOT NULL,
        PRIMARY KEY (kind, id, label))""",
    "CREATE INDEX foldgraph_labels_found ON foldgraph_labels (label, kind, id)",
    _label_threads,
    """CREATE TABLE foldgraph_assistants (
        id {text} PRIMARY KEY, version {bigint} NOT NULL, graph {text} NOT NULL,
        name {text} NOT NULL, folded_name {text} NOT NULL,
        created {real} NOT NULL, updated {real} NOT NULL)""",
    """CREATE TABLE foldgraph_assistant_versions (
        assistant {text} NOT NULL, version {bigint} NOT NULL, created {real} NOT NULL,
        fields {text} NOT NULL, secrets {blob}, PRIMARY KEY (assistant, version))""",
    """CREATE TABLE foldgraph_crons (
        id {text} PRIMARY KEY, assistant {text} NOT NULL, thread {text}, user_id {text},
        schedule {text} NOT NULL, timezone {text}, end_time {real}, enabled {bigint} NOT NULL,
        next_run {real}, request {text} NOT NULL, secrets {blob},
        created {real} NOT NULL, updated {real} NOT NULL)""",
    "CREATE INDEX foldgraph_crons_due ON foldgraph_crons (next_run)",
    "CREATE INDEX foldgraph_crons_of_thread ON foldgraph_crons (thread)",
    """CREATE TABLE foldgraph_webhooks (
        run {text} PRIMARY KEY, thread {text} NOT NULL, tries {bigint} NOT NULL,
        due {real} NOT NULL)""",
    "CREATE INDEX foldgraph_webhooks_due ON foldgraph_webhooks (due)",
    "CREATE TABLE foldgraph_changed_threads (id {text} PRIMARY KEY, revision {bigint} NOT NULL)",
    """INSERT INTO foldgraph_changed_threads SELECT thread, t.revision FROM foldgraph_threads AS t
        LEFT JOIN foldgraph_server_threads AS s ON s.id = thread
        WHERE t.revision <> coalesce(s.revision, -1)""",
    # A search learns of other programs' writes from these marks, without reading every thread.
    *_trigger("foldgraph_thread_added", "INSERT", "foldgraph_threads", _MARK_CHANGED),
    *_trigger("foldgraph_thread_written", "UPDATE", "foldgraph_threads", _MARK_CHANGED),
    # Whichever way a thread is deleted, all that holds its text goes with it.
    *_trigger(
        "foldgraph_thread_deleted",
        "DELETE",
        "foldgraph_threads",
        "DELETE FROM foldgraph_server_threads WHERE id = OLD.thread",
        "DELETE FROM foldgraph_changed_threads WHERE id = OLD.thread",
    ),
    *_trigger(
        "foldgraph_server_thread_deleted",
        "DELETE",
        "foldgraph_server_threads",
        "DELETE FROM foldgraph_runs WHERE thread = OLD.id",
        "DELETE FROM foldgraph_crons WHERE thread = OLD.id",
        "DELETE FROM foldgraph_labels WHERE kind = 'thread' AND id = OLD.id",
    ),
    *_trigger(
        "foldgraph_run_deleted",
        "DELETE",
        "foldgraph_runs",
        "DELETE FROM foldgraph_run_events WHERE run = OLD.id",
        "DELETE FROM foldgraph_run_undo WHERE run = OLD.id",
        "DELETE FROM foldgraph_webhooks WHERE run = OLD.id",
    ),
    *_trigger(
        "foldgraph_cron_deleted",
        "DELETE",
        "foldgraph_crons",
        "DELETE FROM foldgraph_labels WHERE kind = 'cron' AND id = OLD.id",
    ),
)


def migrate(database: Database) -> None:
    """Create or update the server's tables. The checkpoints' tables must exist."""
    database.migrate("server", [_FORMAT_1, _FORMAT_2])
