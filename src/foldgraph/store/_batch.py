"""One batch of operations, from checking it to its results. Embedding is left to the caller."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice, takewhile
from numbers import Real

from foldgraph._sql import check_text
from foldgraph.store import _table
from foldgraph.store._filters import compile_filter, namespace_matches
from foldgraph.store._index import Index, Vector
from foldgraph.store._pgvector import PgVector
from foldgraph.store._table import Reader, Record
from foldgraph.store.base import (
    GetOp,
    InvalidNamespaceError,
    Item,
    ListNamespacesOp,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    validate_op_namespace,
)

Scored = tuple[Record, float | None]


class Batch:
    """Checks and encodes everything first, so that bad input costs no model call and no write.

    `texts` and `queries` are what must be embedded, and passed to `set_vectors`, before it runs.
    """

    def __init__(self, ops: Iterable[Op], index: Index | None, keep_unindexed: bool) -> None:
        self._ops = list(ops)
        self._index = index
        self._keep_unindexed = keep_unindexed
        self._puts: dict[tuple[str, str], tuple[PutOp, bytes | None, list[str]]] = {}
        self._text_vectors: dict[str, bytes] = {}
        self._query_vectors: dict[str, bytes] = {}
        self.has_reads = False
        self.to_refresh: list[Record] = []
        queries = []
        for op in self._ops:
            validate_op_namespace(op)
            if isinstance(op, PutOp):
                self._add_put(op)
                continue
            self.has_reads = True
            if not isinstance(op, GetOp):
                _check_counts(op)
            if isinstance(op, SearchOp) and op.query:
                queries.append(op.query)
        if queries and index is None:
            warnings.warn(
                "This store has no index, so query= has no effect on the search. To search by "
                "meaning, create the store with index={'embed': ..., 'dims': ...}.",
                stacklevel=1,
            )
        self.queries = list(dict.fromkeys(queries))
        self.texts = list(dict.fromkeys(t for *_, texts in self._puts.values() for t in texts))

    def _add_put(self, op: PutOp) -> None:
        address = _table.join(op.namespace), check_text(op.key, "The key")
        blob = None
        if op.value is not None:
            if not op.namespace:
                raise InvalidNamespaceError(f"The namespace of {op.key!r} needs a label.")
            if not isinstance(op.value, Mapping):
                raise TypeError(
                    f"A store holds dicts, but the value for {op.key!r} is a "
                    f"{type(op.value).__name__}. Wrap it: {{'value': ...}}."
                )
            if op.ttl is not None and not (isinstance(op.ttl, Real) and op.ttl >= 0):
                raise ValueError(f"The ttl of {op.key!r} must be minutes or None, got {op.ttl!r}")
            blob = _table.dump(*address, dict(op.value))
        self._puts[address] = op, blob, self._index.texts(op) if self._index else []

    def set_vectors(self, of_texts: Sequence[Vector], of_queries: Sequence[Vector]) -> None:
        """Take the model's answers for `texts` and `queries`."""
        assert self._index is not None
        self._text_vectors = self._index.pack(self.texts, of_texts)
        self._query_vectors = self._index.pack(self.queries, of_queries)

    def changes(self, now: float) -> dict[tuple[str, str], Record | None]:
        """The last write to each address; None deletes."""
        changes: dict[tuple[str, str], Record | None] = dict.fromkeys(self._puts)
        for address, (op, blob, texts) in self._puts.items():
            if blob is not None:
                vectors = [self._text_vectors[text] for text in texts]
                dims = len(vectors[0]) // 4 if vectors else None
                ttl = None if op.ttl is None else float(op.ttl) * 60
                expires_at = None if ttl is None else now + ttl
                changes[address] = Record(
                    *address, now, now, ttl, expires_at, dims, blob, b"".join(vectors) or None
                )
        return changes

    def results(self, reader: Reader | None, pgvector: PgVector | None = None) -> list[Result]:
        """The result of each operation. A batch without reads needs no reader."""
        return [self._read(reader, op, pgvector) if reader else None for op in self._ops]

    def _read(self, reader: Reader, op: Op, pgvector: PgVector | None) -> Result:
        if isinstance(op, SearchOp):
            return list(self._search(reader, op, pgvector))
        if isinstance(op, ListNamespacesOp):
            return _list_namespaces(reader, op)
        if isinstance(op, GetOp) and (record := reader.get(op.namespace, op.key)):
            self._note_read(record, op)
            return Item(value=record.load(), **record.fields())
        return None

    def _note_read(self, record: Record, op: GetOp | SearchOp) -> None:
        if op.refresh_ttl and record.ttl is not None:
            self.to_refresh.append(record)

    def _search(
        self, reader: Reader, op: SearchOp, pgvector: PgVector | None
    ) -> Iterator[SearchItem]:
        skip = op.offset
        candidates: Iterable[Scored]
        if op.query and self._index:
            query = self._query_vectors[op.query]
            in_sql = pgvector.score(query, self._index.distance) if pgvector else None
            scored = reader.with_vectors(op.namespace_prefix, in_sql)
            candidates = self._rank(scored, self._index, query)
        elif op.filter:
            candidates = ((record, None) for record in reader.scan(op.namespace_prefix))
        else:
            records = reader.page(op.namespace_prefix, op.limit, op.offset)
            candidates, skip = ((record, None) for record in records), 0
        matches = compile_filter(op.filter or {})
        loaded = ((record, score, record.load()) for record, score in candidates)
        found = (candidate for candidate in loaded if matches(candidate[2]))
        for record, score, value in islice(islice(found, skip, None), op.limit):
            self._note_read(record, op)
            yield SearchItem(value=value, score=score, **record.fields())

    def _rank(self, records: list[Scored], index: Index, query: bytes) -> list[Scored]:
        score, dims = index.scorer(query), len(query) // 4
        ranked = []
        for record, known in records:
            if known is not None:
                ranked.append((record, known))
            if record.vectors is None:
                continue
            if record.dims != dims:
                raise ValueError(
                    f"The item {record.key!r} in {_table.split(record.namespace)} was embedded in "
                    f"{record.dims} dimensions, but the query has {dims}. After a change of "
                    "embedding model, call store.reindex(), or run `foldgraph reindex`."
                )
            ranked.append((record, score(record.vectors)))
        ranked.sort(key=lambda scored: -scored[1])
        unindexed = [r for r, _ in records if r.dims is None] if self._keep_unindexed else []
        return [*ranked, *((record, None) for record in unindexed)]


def _check_counts(op: SearchOp | ListNamespacesOp) -> None:
    counts = {"limit": op.limit, "offset": op.offset}
    if isinstance(op, ListNamespacesOp) and op.max_depth is not None:
        counts["max_depth"] = op.max_depth
    for name, count in counts.items():
        if not isinstance(count, int) or not 0 <= count <= sys.maxsize:
            raise ValueError(f"{name} must be a whole number from 0 to sys.maxsize, got {count!r}")


def _list_namespaces(reader: Reader, op: ListNamespacesOp) -> list[tuple[str, ...]]:
    conditions = op.match_conditions or ()
    prefix = next((path for kind, path in conditions if kind == "prefix"), ())
    found = {
        namespace[: op.max_depth]
        for namespace in reader.namespaces(takewhile(lambda label: label != "*", prefix))
        if all(namespace_matches(namespace, condition) for condition in conditions)
    }
    return sorted(found)[op.offset : op.offset + op.limit]
