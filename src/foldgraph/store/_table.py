"""The `foldgraph_store` table: its schema, and every statement that reads or writes it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from foldgraph._codec import decode, encode, seal, unseal
from foldgraph._sql import Database, Session, check_text
from foldgraph.errors import CorruptDataError

_FORMAT_1 = (
    # Times are seconds since the epoch. The blobs come last so that SQLite can skip them.
    """CREATE TABLE IF NOT EXISTS foldgraph_store (
        namespace {text} NOT NULL, key {text} NOT NULL,
        created_at {real} NOT NULL, updated_at {real} NOT NULL, ttl {real}, expires_at {real},
        dims {bigint}, value {blob} NOT NULL, vectors {blob},
        PRIMARY KEY (namespace, key))""",
    """CREATE INDEX IF NOT EXISTS foldgraph_store_expiry
        ON foldgraph_store (expires_at) WHERE expires_at IS NOT NULL""",
)
_COLUMNS = "namespace, key, created_at, updated_at, ttl, expires_at, dims, value"
_UPSERT = f"""INSERT INTO foldgraph_store ({_COLUMNS}, vectors) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)
    ON CONFLICT (namespace, key) DO UPDATE SET updated_at = excluded.updated_at,
        ttl = excluded.ttl, expires_at = excluded.expires_at, dims = excluded.dims,
        value = excluded.value, vectors = excluded.vectors"""

NEWEST_FIRST = "updated_at DESC, namespace, key"
AS_INSERTED = "min(rowid) OVER (PARTITION BY namespace), rowid"  # SQLite only.


class Record(NamedTuple):
    """One row. `vectors` holds vectors of `dims` float32 numbers each, end to end."""

    namespace: str
    key: str
    created_at: float
    updated_at: float
    ttl: float | None
    expires_at: float | None
    dims: int | None
    value: bytes
    vectors: bytes | None = None

    @property
    def name(self) -> str:
        """How errors call this item."""
        return _item_name(self.namespace, self.key)

    def load(self) -> dict[str, Any]:
        """The stored value."""
        try:
            blob = unseal(self.value)
        except CorruptDataError as error:
            raise CorruptDataError(f"Cannot load {self.name!r}. {error}") from None
        value: dict[str, Any] = decode(blob, self.name)
        return value

    def fields(self) -> dict[str, Any]:
        """The arguments of an `Item`, other than its value."""
        return {
            "namespace": split(self.namespace),
            "key": self.key,
            "created_at": datetime.fromtimestamp(self.created_at, UTC),
            "updated_at": datetime.fromtimestamp(self.updated_at, UTC),
        }


def join(namespace: Iterable[str]) -> str:
    """A period ends each label, so that a prefix of labels is a prefix of the text."""
    return check_text("".join(f"{label}." for label in namespace), "The namespace")


def split(namespace: str) -> tuple[str, ...]:
    """The inverse of `join`."""
    return tuple(namespace.split(".")[:-1])


def dump(namespace: str, key: str, value: dict[str, Any]) -> bytes:
    """The bytes of a `Record.value`."""
    return seal(encode(value, _item_name(namespace, key)))


def _item_name(namespace: str, key: str) -> str:
    return f"store:{namespace}{key}"


def create(database: Database) -> None:
    """Make the table if it is missing."""
    database.migrate("store", [_FORMAT_1])


class Reader(NamedTuple):
    """Queries within one snapshot. Items that expired before `cutoff` are left out."""

    session: Session
    cutoff: float
    order: str

    def _select(self, columns: str, where: str, params: Sequence[Any]) -> list[tuple[Any, ...]]:
        return self.session.execute(
            f"SELECT {columns} FROM foldgraph_store "
            f"WHERE (expires_at IS NULL OR expires_at > ?) {where}",
            (self.cutoff, *params),
        )

    def get(self, namespace: Iterable[str], key: str) -> Record | None:
        """One record, without its vectors."""
        address = (join(namespace), check_text(key, "The key"))
        rows = self._select(_COLUMNS, "AND namespace = ? AND key = ?", address)
        return Record(*rows[0]) if rows else None

    def page(self, prefix: Iterable[str], limit: int, offset: int) -> list[Record]:
        """Some of the records under `prefix`, without their vectors."""
        under, bounds = _under(prefix)
        where = f"{under} ORDER BY {self.order} LIMIT ? OFFSET ?"
        return [Record(*row) for row in self._select(_COLUMNS, where, (*bounds, limit, offset))]

    def scan(self, prefix: Iterable[str]) -> Iterator[Record]:
        """All the records under `prefix`, in growing pages, since most searches stop early."""
        size, offset = 256, 0
        while True:
            records = self.page(prefix, size, offset)
            yield from records
            if len(records) < size:
                return
            size, offset = size * 8, offset + size

    def with_vectors(
        self, prefix: Iterable[str], score: tuple[str, Sequence[Any]] | None
    ) -> list[tuple[Record, float | None]]:
        """All the records under `prefix`, each with its `score` in SQL or else its vectors."""
        under, bounds = _under(prefix)
        if score is None:
            rows = self._select(f"{_COLUMNS}, vectors", f"{under} ORDER BY {self.order}", bounds)
            return [(Record(*row), None) for row in rows]
        # The offset keeps PostgreSQL from working the score out anew for each use of it.
        rows = self.session.execute(
            f"""SELECT {_COLUMNS}, CASE WHEN score IS NULL THEN vectors END, score FROM (
                SELECT {_COLUMNS}, vectors, {score[0]} AS score FROM foldgraph_store AS s
                WHERE (expires_at IS NULL OR expires_at > ?) {under} OFFSET 0
            ) AS scored ORDER BY {self.order}""",
            (*score[1], self.cutoff, *bounds),
        )
        return [(Record(*row[:-1]), row[-1]) for row in rows]

    def after(self, namespace: str, key: str, limit: int) -> list[Record]:
        """The next records by address, without their vectors. Writes do not shift this order."""
        where = "AND (namespace, key) > (?, ?) ORDER BY namespace, key LIMIT ?"
        return [Record(*row) for row in self._select(_COLUMNS, where, (namespace, key, limit))]

    def namespaces(self, prefix: Iterable[str]) -> list[tuple[str, ...]]:
        """The namespaces under `prefix` that hold items."""
        return [split(row[0]) for row in self._select("DISTINCT namespace", *_under(prefix))]


def _under(prefix: Iterable[str]) -> tuple[str, tuple[str, ...]]:
    start = join(prefix)
    if not start:
        return "", ()
    return "AND namespace >= ? AND namespace < ?", (start, f"{start[:-1]}/")  # "/" follows ".".


def write(session: Session, changes: dict[tuple[str, str], Record | None]) -> None:
    """Store each record at its namespace and key, or delete what is there."""
    for address, record in changes.items():
        if record:
            session.execute(_UPSERT, record)
        else:
            session.execute("DELETE FROM foldgraph_store WHERE namespace = ? AND key = ?", address)


def write_unless_newer(session: Session, records: Iterable[Record]) -> None:
    """Store records that have their own times, keeping whatever was written after them."""
    session.execute_many(
        f"""{_UPSERT} WHERE excluded.updated_at > foldgraph_store.updated_at
            OR (excluded.updated_at = foldgraph_store.updated_at AND excluded.dims IS NOT NULL)""",
        records,
    )


def set_vectors(session: Session, record: Record) -> bool:
    """Give an item the vectors of `record`, unless it has been put again since that was read."""
    query = """UPDATE foldgraph_store SET dims = ?, vectors = ?
        WHERE namespace = ? AND key = ? AND updated_at = ? RETURNING 1"""
    found_by = (record.namespace, record.key, record.updated_at)
    return bool(session.execute(query, (record.dims, record.vectors, *found_by)))


def refresh(session: Session, records: Iterable[Record], now: float) -> None:
    """Start the lifetimes of `records` again."""
    session.execute_many(
        "UPDATE foldgraph_store SET expires_at = ? + ttl WHERE namespace = ? AND key = ?",
        sorted({(now, record.namespace, record.key) for record in records}),
    )


def sweep(session: Session, now: float) -> int:
    """Delete the expired items, and count them."""
    sql = "DELETE FROM foldgraph_store WHERE expires_at <= ? RETURNING 1"
    return len(session.execute(sql, (now,)))
