"""`foldgraph reindex`."""

from __future__ import annotations

import contextlib
import os

import typer

from foldgraph._cli.output import describe_error, fail, say
from foldgraph._cli.project import project_options
from foldgraph._cli.target import PROJECT_FILE, enter_project
from foldgraph._cli.threads import Db, one_line_errors
from foldgraph._text import counted

commands = typer.Typer()


@commands.command()
def reindex(db: Db) -> None:
    """Embed all items of the store anew, with "store.index" of langgraph.json."""
    import asyncio

    from foldgraph._sql import is_postgres_url, open_database
    from foldgraph.store._sql_store import SqlStore

    enter_project()
    if not (index := project_options(None, only=["store"]).get("store", {}).get("index")):
        fail(f'{PROJECT_FILE} has no "store.index" to embed the items with.')
    if not (is_postgres_url(db) or os.path.isfile(db)):
        fail(f"there is no database file {db!r}. Check the path.")
    with one_line_errors():
        database = open_database(db)
    with contextlib.closing(database):
        try:
            count = asyncio.run(SqlStore(database, index, None).areindex())
        except Exception as error:
            fail(f"the reindex stopped, and can be run again: {describe_error(error)}", 1)
    say(f"Embedded {counted(count, 'item')}.")
