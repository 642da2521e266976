"""Taking one thread out of a database as a file, and putting it into another."""

from __future__ import annotations

import os
from contextlib import nullcontext

from foldgraph._storage.thread_file import write_thread_file
from foldgraph.analysis._stored import Source, read_export, read_thread, refuse_export
from foldgraph.checkpoint._saver import Saver, own_archive
from foldgraph.checkpoint._sql_saver import open_saver
from foldgraph.errors import ThreadConflictError


def export(source: Source, thread: str, file: str | os.PathLike[str]) -> None:
    """Write a whole thread to a file, which every function here takes as its source.

    The file is not encrypted, even if the database is.
    """
    write_thread_file(file, read_thread(source, thread).as_file())


def import_thread(file: str | os.PathLike[str], into: Source, *, thread: str | None = None) -> str:
    """Store an exported thread, and give its id. A SQLite file that is missing is created.

    Args:
        file: What `export` wrote.
        into: A saver, a SQLite path or a PostgreSQL URL.
        thread: The id to store it under, if not its own.
    """
    stored = read_export(file)
    for each in stored.outlines.values():  # a damaged record must not get into the database
        stored.full(each)
        stored.outcomes(each)
    thread, content = stored.id if thread is None else thread, stored.as_file()
    refuse_export(into)
    with nullcontext(into) if isinstance(into, Saver) else open_saver(into, create=True) as saver:
        try:
            own_archive(saver).tables.write(thread, None, content.busy, content.rows, content.tasks)
        except ThreadConflictError:
            raise ValueError(
                f"Thread {thread!r} exists already. Import under another id, or delete it first."
            ) from None
    return thread
