import re
import sqlite3
from contextlib import closing

import pytest

from tests.released.write import FIXTURES

# The release made its tables from the same statements on both databases, with these types.
_IN_POSTGRES = {
    "BLOB": "BYTEA",
    "TEXT": 'TEXT COLLATE "C"',
    "INTEGER": "BIGINT",
    "REAL": "DOUBLE PRECISION",
}


def load_into_sqlite(name, path):
    with closing(sqlite3.connect(path)) as conn:
        conn.executescript((FIXTURES / f"{name}.sql").read_text("utf-8"))
    return str(path)


def _copy_to_postgres(path, url):
    import psycopg

    with closing(sqlite3.connect(path)) as source, psycopg.connect(url) as target:
        made = "SELECT type, name, sql FROM sqlite_master WHERE sql IS NOT NULL ORDER BY rowid"
        for kind, name, statement in source.execute(made).fetchall():
            target.execute(re.sub("|".join(_IN_POSTGRES), lambda m: _IN_POSTGRES[m[0]], statement))
            if kind == "table":
                with target.cursor().copy(f"COPY {name} FROM STDIN") as copy:
                    for row in source.execute(f"SELECT * FROM {name}"):
                        copy.write_row(row)
    return url


@pytest.fixture(params=["sqlite", "postgres"])
def released(request, tmp_path):
    """Gives the path or URL of a database that holds one of the release's dumps."""

    def load(name):
        path = load_into_sqlite(name, tmp_path / f"{name}.db")
        if request.param == "sqlite":
            return path
        return _copy_to_postgres(path, request.getfixturevalue("postgres_url"))

    return load
