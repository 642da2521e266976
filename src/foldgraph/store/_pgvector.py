"""Scoring inside PostgreSQL, in a database that has the extension pgvector.

A second table has a copy of each item's vectors, in pgvector's type. The store's own table stays
as it is, so a program that knows of no copy can still write to it. A copy counts only while it has
its item's `updated_at`; any other item is scored in Python, as it is without the extension.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable
from typing import NamedTuple

from foldgraph._sql import Database, Session
from foldgraph.store._table import Record

_MOST_DIMS = 16_000  # pgvector's limit
_MAY_NOT_CREATE = ("42501", "25006")  # a role without the right, and a read-only replica
_SCORES = {
    "cosine": "1 - {schema}.cosine_distance(each, {query})",
    "inner_product": "{schema}.inner_product(each, {query})",
    "l2": "-{schema}.l2_distance(each, {query})",
}


class PgVector(NamedTuple):
    """The extension in one database. `schema` is the quoted name of the one that it is in."""

    schema: str

    @classmethod
    def find(cls, database: Database) -> PgVector | None:
        """The extension, with its table made, if it is installed and may be used."""
        if database.dialect != "postgres":
            return None
        with database.snapshot() as session:
            found = session.execute(
                """SELECT CAST(CAST(extnamespace AS regnamespace) AS text) FROM pg_extension
                    WHERE extname = 'vector' AND has_schema_privilege(extnamespace, 'USAGE')"""
            )
        if not found:
            return None
        table = f"""CREATE TABLE foldgraph_store_vectors (
            namespace {{text}} NOT NULL, key {{text}} NOT NULL, updated_at {{real}} NOT NULL,
            copies {found[0][0]}.vector[] NOT NULL, PRIMARY KEY (namespace, key),
            FOREIGN KEY (namespace, key) REFERENCES foldgraph_store ON DELETE CASCADE)"""
        try:
            database.migrate("store_vectors", [(table,)])
        except Exception as error:
            if getattr(error, "sqlstate", None) in _MAY_NOT_CREATE:
                return None
            raise
        with database.snapshot() as session:
            [(may,)] = session.execute(
                """SELECT bool_and(has_table_privilege(to_regclass('foldgraph_store_vectors'), r))
                    FROM unnest(ARRAY['SELECT', 'INSERT', 'UPDATE']) AS r"""
            )
        return cls(found[0][0]) if may else None

    def write(self, session: Session, records: Iterable[Record]) -> None:
        """Copy the vectors of records that this transaction has stored."""
        session.execute_many(
            f"""INSERT INTO foldgraph_store_vectors
                VALUES (?, ?, ?, CAST(CAST(? AS text[]) AS {self.schema}.vector[]))
                ON CONFLICT (namespace, key)
                DO UPDATE SET updated_at = excluded.updated_at, copies = excluded.copies""",
            [
                (each.namespace, each.key, each.updated_at, _texts(each.vectors, each.dims))
                for each in records
                if each.vectors and each.dims and each.dims <= _MOST_DIMS
            ],
        )

    def score(self, query: bytes, distance: str) -> tuple[str, list[str]] | None:
        """An expression for a row of the store, with its parameters. It is NULL without a copy."""
        if (dims := len(query) // 4) > _MOST_DIMS:
            return None
        # As a subquery, the text is parsed once and not for each row.
        as_vector = f"(SELECT CAST(CAST(? AS text) AS {self.schema}.vector))"
        score = _SCORES[distance].format(schema=self.schema, query=as_vector)
        # A vector of zeros has no direction. pgvector says NaN, and the store 0.
        expression = f"""(SELECT max(coalesce(nullif({score}, 'NaN'), 0))
            FROM foldgraph_store_vectors AS v, unnest(v.copies) AS each
            WHERE (v.namespace, v.key, v.updated_at) = (s.namespace, s.key, s.updated_at)
                AND s.dims = {dims:d})"""
        return expression, _texts(query, dims)


def _texts(vectors: bytes, dims: int) -> list[str]:
    layout = ",".join(["%.9g"] * dims)  # enough digits to give each float32 back
    return [f"[{layout % vector}]" for vector in struct.iter_unpack(f"<{dims}f", vectors)]
