"""Reading the newest checkpoints of many threads, without a round trip to the database for each.

By itself a thread takes seven statements. Here a page of threads takes five: they copy into memory
the rows that the newest checkpoints most likely build on. If a row is missing there, as after a
fork, that thread is read from the database after all.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import islice
from typing import TypeVar

from foldgraph._storage.encrypted_tables import EncryptedTables
from foldgraph._storage.memory_tables import MemoryTables
from foldgraph._storage.patch_archive import PatchArchive
from foldgraph._storage.rows import Row, TaskRow
from foldgraph.checkpoint._saver import Saver, own_archive
from foldgraph.checkpoint._sql_saver import SqlSaver
from foldgraph.errors import CorruptDataError

T = TypeVar("T")

_MOST_THREADS = 50
_BYTES_OF_A_PAGE = 1 << 20

_BUSY = "SELECT thread, busy FROM foldgraph_threads WHERE thread IN ({})"
_HEADS = """WITH heads AS (
    SELECT thread, ns, max(id) AS id FROM foldgraph_checkpoints
    WHERE thread IN ({}) GROUP BY thread, ns)"""
# Of the graph and its unfinished subgraphs, the rows since the last one that is no patch. Of the
# other subgraphs, the newest row alone.
_ROWS = f"""{_HEADS}, starts AS MATERIALIZED (
    SELECT heads.thread, heads.ns, CASE WHEN heads.id < root.id THEN heads.id ELSE coalesce((
        SELECT id FROM foldgraph_checkpoints
        WHERE thread = heads.thread AND ns = heads.ns AND base_id IS NULL
        ORDER BY id DESC LIMIT 1), '') END AS id
    FROM heads JOIN heads AS root ON root.thread = heads.thread AND root.ns = '')
    SELECT c.thread, c.ns, c.id, base_ns, base_id, record
    FROM starts CROSS JOIN foldgraph_checkpoints AS c
    WHERE c.thread = starts.thread AND c.ns = starts.ns AND c.id >= starts.id"""
_TASKS = f"""{_HEADS}
    SELECT t.thread, t.ns, checkpoint_id, task_id, record FROM heads CROSS JOIN foldgraph_tasks AS t
    WHERE t.thread = heads.thread AND t.ns = heads.ns AND checkpoint_id = heads.id"""


class Pages:
    """Reads ahead among `ids`, which are to be asked for in that order."""

    def __init__(self, saver: Saver, ids: Iterable[str]) -> None:
        self._saver = saver
        self._unread = iter(ids)
        self._page: set[str] = set()
        self._copied: dict[str, PatchArchive] = {}
        self._size = 1

    def read(self, thread: str, heads: Callable[[PatchArchive, str], T]) -> T:
        """Call `heads`, which may read a thread's newest checkpoints, but not its revision."""
        if thread not in self._page and isinstance(self._saver, SqlSaver):
            self._turn(self._saver, list(islice(self._unread, self._size)))
        if copy := self._copied.pop(thread, None):
            with suppress(CorruptDataError):
                return heads(copy, thread)
        return heads(own_archive(self._saver), thread)

    def _turn(self, saver: SqlSaver, ids: Sequence[str]) -> None:
        self._page, self._copied = set(ids), {}
        if not ids:
            return
        with saver._sql_tables.database.snapshot() as session:
            states, found_rows, found_tasks = [
                session.execute(query.format(", ".join("?" * len(ids))), ids)
                for query in (_BUSY, _ROWS, _TASKS)
            ]
        rows, tasks = defaultdict[str, list[Row]](list), defaultdict[str, list[TaskRow]](list)
        for thread, *row in found_rows:
            rows[thread].append(Row(*row))
        for thread, *task in found_tasks:
            tasks[thread].append(TaskRow(*task))
        for thread, busy in states:
            # Damage is for the database's own reader to report. Here a row might build on itself.
            if (own := rows[thread]) and all((row.base_id or "") < row.id for row in own):
                tables = MemoryTables()
                tables.write(thread, None, bool(busy), own, tasks[thread])
                self._copied[thread] = PatchArchive(EncryptedTables(tables, saver._cipher))
        # Large threads come a few at a time, so that memory stays flat.
        size = sum(len(row[-1]) for row in (*found_rows, *found_tasks))
        fitting = len(ids) * _BYTES_OF_A_PAGE // max(size, 1)
        self._size = max(1, min(fitting, 4 * len(ids), _MOST_THREADS))
