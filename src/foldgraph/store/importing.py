"""Copying the items of a LangGraph store, with their times and lifetimes."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime
from importlib import import_module
from pathlib import Path
from typing import Any

from foldgraph._sql import Database, is_postgres_url, open_database, sqlite
from foldgraph.store import _langgraph_tables, _table
from foldgraph.store._sql_store import SqlStore
from foldgraph.store.base import IndexConfig, PutOp

__all__ = ["import_langgraph_store"]

_PAGE_SIZE = 200
# LangGraph's reader does not tell when an item expires, or page in a stable order.
_NEXT_PAGE = f"""SELECT prefix, key, ttl_minutes, expires_at FROM store
    WHERE (prefix, key) > (?, ?) ORDER BY prefix, key LIMIT {_PAGE_SIZE}"""


def import_langgraph_store(
    source: str | os.PathLike[str],
    into: str | os.PathLike[str] | None = None,
    *,
    index: IndexConfig | None = None,
    progress: Callable[[int], object] | None = None,
) -> int:
    """Copy the items in a LangGraph SQLite file or PostgreSQL URL, and return their number.

    They go to the database `into`, by default the same one. LangGraph's tables are only read, and
    a second run keeps whatever has been put since. Items are embedded anew if `index` is given.
    `progress` is called now and then with the number of items so far.
    """
    copied = 0
    with ExitStack() as stack:
        theirs = stack.enter_context(_read_only(os.fspath(source)))
        if not _langgraph_tables.hold_items(theirs):
            return 0
        reader = _their_store(theirs)
        ours = stack.enter_context(closing(open_database(source if into is None else into)))
        store = SqlStore(ours, index, None)
        _table.create(ours)
        for page in _pages(theirs):
            _copy(reader, page, store)
            copied += len(page)
            if progress:
                progress(copied)
        _langgraph_tables.mark_imported(ours)
        if index is None and theirs.has_table("store_vectors"):
            warnings.warn(
                "The items were copied without their embeddings, so a search by query= will not "
                "find them. Run foldgraph.store.importing.import_langgraph_store(path_or_url, "
                "index=...) with your store's index to embed them.",
                stacklevel=2,
            )
    return copied


@contextmanager
def _read_only(source: str) -> Iterator[Database]:
    if is_postgres_url(source):
        with closing(open_database(source)) as database:
            yield database
        return
    with closing(sqlite.connect(Path(source).resolve(strict=True), read_only=True)) as database:
        yield database


def _their_store(database: Database) -> Any:
    try:
        module = import_module(f"langgraph.store.{database.dialect}")
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            "Importing reads the items through LangGraph's own store: "
            f"run pip install langgraph-checkpoint-{database.dialect}",
            name=error.name,
        ) from None
    return getattr(module, f"{database.dialect.title()}Store")(database.conn)


def _pages(database: Database) -> Iterator[list[tuple[Any, ...]]]:
    after = ("", "")
    while True:
        with database.snapshot() as session:
            page = session.execute(_NEXT_PAGE, after)
        if not page:
            return
        yield page
        after = page[-1][:2]


def _copy(reader: Any, page: list[tuple[Any, ...]], store: SqlStore) -> None:
    get = import_module("langgraph.store.base").GetOp
    items = reader.batch(
        [get(tuple(prefix.split(".")), key, refresh_ttl=False) for prefix, key, *_ in page]
    )
    found = [(item, *row[2:]) for item, row in zip(items, page, strict=True) if item is not None]
    puts = [PutOp(item.namespace, item.key, item.value, ttl=ttl) for item, ttl, _ in found]
    records = [
        record._replace(
            created_at=_seconds(item.created_at),
            updated_at=_seconds(item.updated_at),
            expires_at=None if expires_at is None else _seconds(expires_at),
        )
        for record, (item, _, expires_at) in zip(
            store._prepare(puts).changes(now=0).values(), found, strict=True
        )
        if record is not None
    ]
    with store._database.transaction() as session:
        _table.write_unless_newer(session, records)


def _seconds(moment: datetime | str) -> float:
    """SQLite gives text, and leaves out the zone of its UTC times."""
    if isinstance(moment, str):
        moment = datetime.fromisoformat(moment)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
