"""`from_conn_string`, for both `with` and `async with`."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from typing import Generic, TypeVar

from foldgraph._sql.database import Database
from foldgraph._sql.threads import Workers

T = TypeVar("T")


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
