from contextlib import ExitStack

import pytest

from foldgraph.checkpoint.memory import InMemorySaver
from foldgraph.checkpoint.sqlite import SqliteSaver


@pytest.fixture(params=["sqlite", "postgres"])
def address(request, tmp_path):
    """The path or URL of an empty database."""
    if request.param == "sqlite":
        return str(tmp_path / "threads.db")
    return request.getfixturevalue("postgres_url")


@pytest.fixture(params=["memory", "sqlite", "postgres", "postgres connection"])
def saver(request):
    with ExitStack() as stack:
        if request.param == "memory":
            yield stack.enter_context(InMemorySaver())
        elif request.param == "sqlite":
            yield stack.enter_context(SqliteSaver.from_conn_string(":memory:"))
        else:
            url = request.getfixturevalue("postgres_url")
            import psycopg

            from foldgraph.checkpoint.postgres import PostgresSaver

            if request.param == "postgres":
                yield stack.enter_context(PostgresSaver.from_conn_string(url))
            else:
                yield PostgresSaver(stack.enter_context(psycopg.connect(url)))
