"""Opening a database by its path or URL, for `with` and `async with` alike."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from contextlib import ExitStack
from typing import Generic, TypeVar

from foldgraph._sql.database import Database
from foldgraph._sql.threads import Workers

T = TypeVar("T")


def is_postgres_url(path_or_url: str | os.PathLike[str]) -> bool:
    """Whether this names a PostgreSQL server and not a SQLite file. Other URLs are refused."""
    url = re.match(r"([\w+]{2,})://", os.fspath(path_or_url))
    if url and url[1] not in ("postgres", "postgresql"):
        raise ValueError(
            f"{url[0]} is not a kind of database that foldgraph opens. "
            "Give the plain path of a SQLite file, or a postgresql:// URL."
        )
    return url is not None


def open_database(path_or_url: str | os.PathLike[str]) -> Database:
    """Connect to a PostgreSQL URL or a SQLite path."""
    if is_postgres_url(path_or_url):
        from foldgraph._sql import postgres

        return postgres.connect(os.fspath(path_or_url))
    from foldgraph._sql import sqlite

    return sqlite.connect(path_or_url)


class Opened(Generic[T]):
    """Connects on entry and yields `build(database)`; on exit calls `finish` and disconnects."""

    def __init__(
        self,
        connect: Callable[[], Database],
        build: Callable[[Database], T],
        finish: Callable[[T], object] = lambda built: None,
    ) -> None:
        self._connect = connect
        self._build = build
        self._finish = finish
        self._cleanup = ExitStack()

    def __enter__(self) -> T:
        with ExitStack() as cleanup:
            database = self._connect()
            cleanup.callback(database.close)
            built = self._build(database)
            cleanup.callback(self._finish, built)
            self._cleanup = cleanup.pop_all()
        return built

    def __exit__(self, *exc_info: object) -> None:
        self._cleanup.close()

    async def __aenter__(self) -> T:
        try:
            return await Workers().run(self.__enter__)
        except BaseException:
            self._cleanup.close()  # A cancelled entry has still connected.
            raise

    async def __aexit__(self, *exc_info: object) -> None:
        await Workers().run(self._cleanup.close)

    def __repr__(self) -> str:
        return "<from_conn_string(...), not opened yet: use it in `with` or `async with`>"
