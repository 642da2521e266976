"""Opening a saver by a path or URL, as the command line does."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager

from foldgraph._sql import is_postgres_url, open_database
from foldgraph._storage import langgraph_tables
from foldgraph.checkpoint._sql_saver import SqlSaver


@contextmanager
def open_saver(path_or_url: str | os.PathLike[str], *, create: bool) -> Iterator[SqlSaver]:
    """The saver in a SQLite file or at a PostgreSQL URL.

    Without `create`, a missing file raises `FileNotFoundError` and a database that lacks
    foldgraph's tables `ValueError`; neither is changed.
    """
    is_url = is_postgres_url(path_or_url)
    # A URL may hold a password, so messages never repeat it.
    name = "The PostgreSQL database" if is_url else repr(os.fspath(path_or_url))
    if not (create or is_url or os.path.isfile(path_or_url)):
        raise FileNotFoundError(f"There is no database file {name}. Check the path.")
    with closing(open_database(path_or_url)) as database:
        saver = SqlSaver(database)
        if not (create or saver._sql_tables.open_existing()):
            if langgraph_tables.exist(database):
                raise ValueError(
                    f"{name} holds LangGraph's threads. {langgraph_tables.HOW_TO_IMPORT}"
                )
            raise ValueError(
                f"{name} has no foldgraph tables. Check that it is the one your graph's saver uses."
            )
        yield saver
