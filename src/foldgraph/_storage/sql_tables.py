"""Tables in SQLite or PostgreSQL."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from foldgraph._sql import Database, Session
from foldgraph._sql.blocks import block
from foldgraph._storage import langgraph_tables
from foldgraph._storage.archive import conflict
from foldgraph._storage.rows import Reader, Row, TaskRow, ThreadSummary, next_revision

T = TypeVar("T")

_FORMAT_1 = (
    """CREATE TABLE IF NOT EXISTS foldgraph_threads (
        thread {text} PRIMARY KEY, revision {bigint} NOT NULL, busy {bigint} NOT NULL)""",
    """CREATE TABLE IF NOT EXISTS foldgraph_checkpoints (
        thread {text} NOT NULL, ns {text} NOT NULL, id {text} NOT NULL,
        base_ns {text}, base_id {text}, record {blob} NOT NULL,
        PRIMARY KEY (thread, ns, id))""",
    """CREATE TABLE IF NOT EXISTS foldgraph_tasks (
        thread {text} NOT NULL, ns {text} NOT NULL, checkpoint_id {text} NOT NULL,
        task_id {text} NOT NULL, record {blob} NOT NULL,
        PRIMARY KEY (thread, ns, checkpoint_id, task_id))""",
    langgraph_tables.IMPORTS,
)
_ROWS = """SELECT ns, id, base_ns, base_id, record FROM foldgraph_checkpoints
    WHERE thread = ? AND ns = ?"""
_BASE = "thread = ? AND base.ns = chain.base_ns AND base.id = chain.base_id"
_JOIN_BASE = {
    "sqlite": f"CROSS JOIN foldgraph_checkpoints AS base ON {_BASE}",
    # Given a plain join and no statistics, PostgreSQL reads the whole thread for each link.
    "postgres": f""", LATERAL (SELECT * FROM foldgraph_checkpoints AS base
        WHERE {_BASE} LIMIT 1) AS base""",
}
_CHAIN = {
    dialect: f"""WITH RECURSIVE chain AS (
        {_ROWS} AND id = ?
        UNION ALL
        SELECT base.ns, base.id, base.base_ns, base.base_id, base.record
        FROM chain {join} WHERE chain.base_id < chain.id
    ) SELECT * FROM chain"""
    for dialect, join in _JOIN_BASE.items()
}
_CREATE_THREAD = """INSERT INTO foldgraph_threads (revision, busy, thread) VALUES (?, ?, ?)
    ON CONFLICT DO NOTHING RETURNING 1"""
_SWAP_REVISION = """UPDATE foldgraph_threads SET revision = ?, busy = ?
    WHERE thread = ? AND revision = ? RETURNING 1"""
_ADD_ROW = "INSERT INTO foldgraph_checkpoints VALUES (?, ?, ?, ?, ?, ?)"
_SET_TASK = """INSERT INTO foldgraph_tasks VALUES (?, ?, ?, ?, ?)
    ON CONFLICT (thread, ns, checkpoint_id, task_id) DO UPDATE SET record = excluded.record"""
_DELETE_TASK = """DELETE FROM foldgraph_tasks
    WHERE thread = ? AND ns = ? AND checkpoint_id = ? AND task_id = ?"""
_LOCK_THREAD = "UPDATE foldgraph_threads SET revision = revision WHERE thread = ?"
_KEYS = {
    "foldgraph_checkpoints": ("ns", "id"),
    "foldgraph_tasks": ("ns", "checkpoint_id", "task_id"),
}
_RECODED_AT_ONCE = 500


class SqlTables:
    """Implements `Tables` on a `Database`. The tables are created on first use."""

    instant = False

    def __init__(self, database: Database) -> None:
        self.database = database
        self._beside_langgraph: bool | None = None

    def open_existing(self) -> bool:
        """Like `setup`, unless the database has never held checkpoints. Tells whether it has."""
        if not self.database.stored_format("checkpoints"):
            return False
        self.setup()
        return True

    def setup(self) -> None:
        self.database.migrate("checkpoints", [_FORMAT_1])
        if self._beside_langgraph is None:
            self._beside_langgraph = langgraph_tables.exist(self.database)

    async def offload(self, function: Callable[..., T], /, *args: Any) -> T:
        return await self.database.offload(function, *args)

    @block
    def reading(self) -> Iterator[Reader]:
        self.setup()
        with self.database.snapshot() as session:
            yield _SqlReader(session, self.database.dialect, bool(self._beside_langgraph))

    def write(
        self,
        thread: str,
        revision: int | None,
        busy: bool,
        rows: Sequence[Row],
        tasks: Sequence[TaskRow],
        replace: bool = False,
    ) -> int:
        self.setup()
        with self.database.transaction() as session:
            return write_in(session, thread, revision, busy, rows, tasks, replace)

    def recode(self, thread: str, change: Callable[[bytes], bytes]) -> None:
        """Replace each of a thread's records by another that means the same.

        The revision stays, so a run on the thread goes on. A record that it replaces meanwhile
        is left as the run wrote it.
        """
        self.setup()
        for table, keys in _KEYS.items():
            with self.database.snapshot() as session:
                query = f"SELECT record, {', '.join(keys)} FROM {table} WHERE thread = ?"
                rows = session.execute(query, (thread,))
            same = " AND ".join(f"{column} = ?" for column in ("thread", "record", *keys))
            for at in range(0, len(rows), _RECODED_AT_ONCE):
                changed = [
                    (change(row[0]), thread, *row) for row in rows[at : at + _RECODED_AT_ONCE]
                ]
                with self.database.transaction() as session:
                    # Commits lock this row first too, so the two cannot deadlock.
                    session.execute(_LOCK_THREAD, (thread,))
                    session.execute_many(f"UPDATE {table} SET record = ? WHERE {same}", changed)


def write_in(
    session: Session,
    thread: str,
    revision: int | None,
    busy: bool,
    rows: Sequence[Row],
    tasks: Sequence[TaskRow],
    replace: bool,
) -> int:
    """`Tables.write` as part of a transaction."""
    following = next_revision(revision)
    if revision is None:
        won = session.execute(_CREATE_THREAD, (following, int(busy), thread))
    else:
        won = session.execute(_SWAP_REVISION, (following, int(busy), thread, revision))
    if not won:
        raise conflict(thread)
    if replace:
        for table in ("checkpoints", "tasks") if rows else ("checkpoints", "tasks", "threads"):
            session.execute(f"DELETE FROM foldgraph_{table} WHERE thread = ?", (thread,))
    for statement, batch in (
        (_ADD_ROW, [(thread, *row) for row in rows]),
        (_SET_TASK, [(thread, *task) for task in tasks if task.record is not None]),
        (_DELETE_TASK, [(thread, *task[:3]) for task in tasks if task.record is None]),
    ):
        if batch:
            session.execute_many(statement, batch)
    return following


class _SqlReader:
    def __init__(self, session: Session, dialect: str, beside_langgraph: bool) -> None:
        self._chain = _CHAIN[dialect]
        self._session = session
        self._execute = session.execute
        self._beside_langgraph = beside_langgraph

    def threads(self) -> list[ThreadSummary]:
        if self._beside_langgraph:
            langgraph_tables.warn_of_unimported(self._session)
        query = """SELECT thread, busy, (SELECT id FROM foldgraph_checkpoints AS c
                WHERE c.thread = t.thread AND ns = '' ORDER BY id DESC LIMIT 1)
            FROM foldgraph_threads AS t ORDER BY thread"""
        return [ThreadSummary(row[0], bool(row[1]), row[2]) for row in self._execute(query)]

    def namespaces(self, thread: str) -> list[str]:
        query = "SELECT DISTINCT ns FROM foldgraph_checkpoints WHERE thread = ? ORDER BY ns"
        return [ns for (ns,) in self._execute(query, (thread,))]

    def heads(self, thread: str | None) -> list[tuple[str, str, str]]:
        query = "SELECT max(id), thread, ns FROM foldgraph_checkpoints {} GROUP BY thread, ns"
        if thread is not None:
            self.status(thread)  # raises for a thread that is waiting to be imported
            return self._execute(query.format("WHERE thread = ?"), (thread,))
        if self._beside_langgraph:
            langgraph_tables.warn_of_unimported(self._session)
        return self._execute(query.format(""))

    def status(self, thread: str) -> tuple[int | None, bool]:
        query = "SELECT revision, busy FROM foldgraph_threads WHERE thread = ?"
        found = self._execute(query, (thread,))
        if not found and self._beside_langgraph:
            langgraph_tables.refuse_unimported(self._session, thread)
        return (found[0][0], bool(found[0][1])) if found else (None, False)

    def row(self, thread: str, ns: str, checkpoint_id: str) -> Row | None:
        return next(iter(self._rows(f"{_ROWS} AND id = ?", thread, ns, checkpoint_id)), None)

    def before(self, thread: str, ns: str, checkpoint_id: str | None, limit: int) -> list[Row]:
        if checkpoint_id is None:
            return self._rows(f"{_ROWS} ORDER BY id DESC LIMIT ?", thread, ns, limit)
        query = f"{_ROWS} AND id < ? ORDER BY id DESC LIMIT ?"
        return self._rows(query, thread, ns, checkpoint_id, limit)

    def after(self, thread: str, ns: str, checkpoint_id: str) -> Row | None:
        query = f"{_ROWS} AND id > ? ORDER BY id LIMIT 1"
        return next(iter(self._rows(query, thread, ns, checkpoint_id)), None)

    def chain(self, thread: str, ns: str, checkpoint_id: str) -> list[Row]:
        rows = self._rows(self._chain, thread, ns, checkpoint_id, thread)
        return sorted(rows, key=lambda row: row.id, reverse=True)

    def tasks(self, thread: str, ns: str, first_id: str, last_id: str) -> list[TaskRow]:
        query = """SELECT ns, checkpoint_id, task_id, record FROM foldgraph_tasks
            WHERE thread = ? AND ns = ? AND checkpoint_id BETWEEN ? AND ?"""
        return [TaskRow(*row) for row in self._execute(query, (thread, ns, first_id, last_id))]

    def _rows(self, query: str, *params: Any) -> list[Row]:
        return [Row(*row) for row in self._execute(query, params)]
