"""What the SQLite and PostgreSQL savers share."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any, Self

from foldgraph._codec.ciphers import KEY_VARIABLES, decrypt, encrypt
from foldgraph._sql import Database, Opened, is_postgres_url, open_database
from foldgraph._storage import langgraph_tables
from foldgraph._storage.sql_tables import SqlTables
from foldgraph.checkpoint._saver import Saver
from foldgraph.checkpoint.serde.base import SerializerProtocol


class SqlSaver(Saver):
    """A saver in a database. `conn` is its connection or pool."""

    def __init__(self, database: Database, serde: SerializerProtocol | None = None) -> None:
        self._sql_tables = SqlTables(database)
        self.conn = database.conn
        super().__init__(self._sql_tables, serde)

    @classmethod
    def _opened(
        cls, connect: Callable[[], Database], serde: SerializerProtocol | None
    ) -> Opened[Self]:
        options = {} if serde is None else {"serde": serde}  # a subclass may take only `conn`
        build: Any = cls
        return Opened(connect, lambda database: build(database.conn, **options))

    def setup(self) -> Awaitable[None]:
        """Create the tables now, and not on first use. It may be called or awaited."""
        self._sql_tables.database.forget_migrations()
        return self._sql_tables.database.call_or_await(self._sql_tables.setup)

    def reencrypt(self) -> int:
        """Encrypt every thread with the current key, and return how many there are.

        Afterwards no thread needs an old key, or is unencrypted. Runs may go on meanwhile, and a
        call that was cut off can be repeated.
        """
        if self._cipher is None:
            raise ValueError(
                f"This saver has no key to encrypt with. Set {KEY_VARIABLES[0]}, "
                "or pass serde=EncryptedSerializer(...)."
            )
        threads = self._archive.threads()
        for thread in threads:
            self._sql_tables.recode(thread.id, partial(self._reencrypted, f"Thread {thread.id!r}"))
        return len(threads)

    async def areencrypt(self) -> int:
        """The async form of `reencrypt`."""
        return await self._archive.offload(self.reencrypt)

    def _reencrypted(self, subject: str, record: bytes) -> bytes:
        return encrypt(self._cipher, decrypt(self._cipher, record, subject))


# Opening one by a path or URL, as the command line does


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
