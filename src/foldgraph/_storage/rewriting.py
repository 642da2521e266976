"""Changes to a thread as a whole. They work on bytes, and commit on the revision that they read."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping

from foldgraph._codec import decode_plain
from foldgraph._storage.archive import Entry, conflict
from foldgraph._storage.checkpoint import Checkpoint
from foldgraph._storage.outcome import EDIT
from foldgraph._storage.patch_archive import PatchArchive
from foldgraph._storage.record import from_rows, from_task_row, outline, to_row, to_task_row
from foldgraph._storage.rows import Reader, Row, Tables, TaskRow
from foldgraph._storage.scheduled import is_finished, scheduled

_NO_LIMIT = 2**62


def delete(archive: PatchArchive, thread: str) -> None:
    """Delete a thread, if it exists."""
    with archive.tables.reading() as reader:
        revision, _ = reader.status(thread)
    # Even without a revision: a server may know of the thread, and its triggers follow this write.
    archive.tables.write(thread, revision, False, (), (), replace=True)
    archive.forget(thread)


def copy(tables: Tables, source: str, target: str) -> None:
    """Store the rows of `source` as the new thread `target`."""
    with tables.reading() as reader:
        if reader.status(target)[0] is not None:
            raise ValueError(
                f"Cannot copy thread {source!r} to {target!r}, which exists already. "
                "Choose another id, or delete that thread first."
            )
        reader.status(source)  # raises for a thread that is waiting to be imported
        rows, tasks = _everything(reader, source)
    if rows:
        tables.write(target, None, False, rows, tasks)


def overwrite(tables: Tables, thread: str, revision: int | None, new: Checkpoint) -> int:
    """Put `new` in the place of the stored checkpoint with its id. All others read as before."""
    place = (new.ns, new.id)
    with tables.reading() as reader:
        current, busy = reader.status(thread)
        if current != revision:
            raise conflict(thread)
        old = from_rows(reader.chain(thread, *place))
        rows, tasks = _everything(reader, thread)
        for at, row in enumerate(rows):
            if (row.ns, row.id) == place:
                rows[at] = to_row(new, None)
            elif (row.base_ns, row.base_id) == place:
                rows[at] = to_row(from_rows([row], old), None)
    for at, task in enumerate(tasks):
        if (task.ns, task.checkpoint_id) == place:
            tasks[at] = to_task_row(new, task.task_id, from_task_row(task, old))
    return tables.write(thread, revision, busy, rows, tasks, replace=True)


def keep_latest(archive: PatchArchive, thread: str) -> None:
    """Keep the newest checkpoint of the graph, and of each subgraph that will read its own."""
    revision, busy, entries = heads_in_use(archive, thread)
    rows: list[Row] = []
    tasks: list[TaskRow] = []
    for entry in entries:
        # Whole, since what it was a patch on goes, even if that is in another namespace.
        kept = dataclasses.replace(entry.checkpoint, parent_id=None)
        rows.append(to_row(kept, None))
        tasks += [to_task_row(kept, *outcome) for outcome in entry.outcomes.items()]
    if rows:
        archive.tables.write(thread, revision, busy, rows, tasks, replace=True)


def heads_in_use(archive: PatchArchive, thread: str) -> tuple[int | None, bool, list[Entry]]:
    """A thread's revision, whether it is busy, and the heads that a run may yet read.

    Those are the graph's, and that of each subgraph which is unfinished or remembers.
    """
    unfinished: dict[str, set[str]] = {}
    entries = []
    with archive.tables.reading() as reader:
        revision, busy = reader.status(thread)
        for ns in reader.namespaces(thread):
            [head] = reader.before(thread, ns, None, 1)
            # Its outline says whether it is needed, and is far cheaper than its values.
            if _will_be_read(outline(head), unfinished):
                entries.append(archive.head_entry(reader, thread, head))
                unfinished[ns] = _unfinished(entries[-1])
    return revision, busy, entries


def _unfinished(entry: Entry) -> set[str]:
    tasks = scheduled(entry.checkpoint, entry.outcomes.get(EDIT))
    return {task for task in tasks if not is_finished(entry.outcomes.get(task))}


def _will_be_read(checkpoint: Checkpoint, unfinished: Mapping[str, Iterable[str]]) -> bool:
    """A namespace without a task id is that of the graph or of a subgraph that remembers."""
    around = decode_plain(checkpoint.metadata).get("parents")
    if ":" not in checkpoint.ns or not around:
        return True
    return any(task in checkpoint.ns for task in unfinished.get(max(around, key=len), ()))


def _everything(reader: Reader, thread: str) -> tuple[list[Row], list[TaskRow]]:
    rows: list[Row] = []
    tasks: list[TaskRow] = []
    for ns in reader.namespaces(thread):
        found = reader.before(thread, ns, None, _NO_LIMIT)
        rows += reversed(found)
        tasks += reader.tasks(thread, ns, found[-1].id, found[0].id)
    return rows, tasks
