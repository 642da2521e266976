"""Tables whose records are encrypted.

Patches are made from plain values first, and only the finished record is encrypted. So an
encrypted thread grows as slowly as a plain one, and nothing above this layer knows of keys.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from foldgraph._codec.ciphers import CipherProtocol, decrypt, encrypt
from foldgraph._sql.blocks import block
from foldgraph._storage.rows import Reader, Row, Tables, TaskRow

T = TypeVar("T")
AnyRow = TypeVar("AnyRow", Row, TaskRow)


def encrypted(cipher: CipherProtocol | None, rows: Sequence[AnyRow]) -> Sequence[AnyRow]:
    """The rows as they are stored."""
    if cipher is None:
        return rows
    return [row._replace(record=encrypt(cipher, row.record)) if row.record else row for row in rows]


class EncryptedTables:
    """Implements `Tables` on others. Without a cipher, it only explains the rows that need one."""

    def __init__(self, tables: Tables, cipher: CipherProtocol | None) -> None:
        self._tables = tables
        self._cipher = cipher
        self.instant = tables.instant

    async def offload(self, function: Callable[..., T], /, *args: Any) -> T:
        return await self._tables.offload(function, *args)

    @block
    def reading(self) -> Iterator[Reader]:
        with self._tables.reading() as reader:
            yield _DecryptingReader(reader, self._cipher)

    def write(
        self,
        thread: str,
        revision: int | None,
        busy: bool,
        rows: Sequence[Row],
        tasks: Sequence[TaskRow],
        replace: bool = False,
    ) -> int:
        rows, tasks = encrypted(self._cipher, rows), encrypted(self._cipher, tasks)
        return self._tables.write(thread, revision, busy, rows, tasks, replace)


class _DecryptingReader:
    def __init__(self, reader: Reader, cipher: CipherProtocol | None) -> None:
        self._reader = reader
        self._cipher = cipher

    def __getattr__(self, name: str) -> Any:
        return getattr(self._reader, name)  # the queries that give no records

    def row(self, thread: str, ns: str, checkpoint_id: str) -> Row | None:
        row = self._reader.row(thread, ns, checkpoint_id)
        return row and self._plain(thread, [row])[0]

    def before(self, thread: str, ns: str, checkpoint_id: str | None, limit: int) -> list[Row]:
        return self._plain(thread, self._reader.before(thread, ns, checkpoint_id, limit))

    def after(self, thread: str, ns: str, checkpoint_id: str) -> Row | None:
        row = self._reader.after(thread, ns, checkpoint_id)
        return row and self._plain(thread, [row])[0]

    def chain(self, thread: str, ns: str, checkpoint_id: str) -> list[Row]:
        return self._plain(thread, self._reader.chain(thread, ns, checkpoint_id))

    def tasks(self, thread: str, ns: str, first_id: str, last_id: str) -> list[TaskRow]:
        return self._plain(thread, self._reader.tasks(thread, ns, first_id, last_id))

    def _plain(self, thread: str, rows: Iterable[AnyRow]) -> list[AnyRow]:
        subject = f"Thread {thread!r}"
        found = []
        for row in rows:
            stored = row.record or b""
            record = decrypt(self._cipher, stored, subject)
            found.append(row if record is stored else row._replace(record=record))
        return found
