from contextlib import ExitStack

import pytest

from foldgraph.store.memory import InMemoryStore
from foldgraph.store.postgres import PostgresStore
from foldgraph.store.sqlite import SqliteStore


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def make_store(request, tmp_path):
    """Makes stores of one kind. Those of a database share it."""
    if request.param == "memory":
        yield InMemoryStore
        return
    if request.param == "sqlite":
        kind, address = SqliteStore, tmp_path / "store.db"
    else:
        kind, address = PostgresStore, request.getfixturevalue("postgres_url")
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(kind.from_conn_string(address, **options))


@pytest.fixture
def store(make_store):
    return make_store()
