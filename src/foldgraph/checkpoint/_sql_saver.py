"""What the SQLite and PostgreSQL savers share."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Self

from foldgraph._codec.ciphers import KEY_VARIABLES, decrypt, encrypt
from foldgraph._sql import Database, Opened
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
        threads = self._threads()
        for thread in threads:
            self._sql_tables.recode(thread.id, partial(self._reencrypted, f"Thread {thread.id!r}"))
        return len(threads)

    async def areencrypt(self) -> int:
        """The async form of `reencrypt`."""
        return await self._archive.offload(self.reencrypt)

    def _reencrypted(self, subject: str, record: bytes) -> bytes:
        return encrypt(self._cipher, decrypt(self._cipher, record, subject))
