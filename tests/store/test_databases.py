"""Connecting, and taking over a database from LangGraph."""

import asyncio
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from datetime import UTC
from importlib import import_module

import aiosqlite
import psycopg
import pytest
from langgraph.store.base import PutOp as TheirPutOp

from foldgraph.errors import CorruptDataError
from foldgraph.store.base.batch import AsyncBatchedBaseStore
from foldgraph.store.importing import import_langgraph_store
from foldgraph.store.memory import InMemoryStore
from foldgraph.store.postgres import PostgresStore
from foldgraph.store.postgres.aio import AsyncPostgresStore
from foldgraph.store.sqlite import SqliteStore
from foldgraph.store.sqlite.aio import AsyncSqliteStore

NS = ("users", "ada")


@pytest.fixture(params=["sqlite", "postgres"])
def dialect(request):
    return request.param


@pytest.fixture
def address(dialect, request, tmp_path):
    if dialect == "sqlite":
        return str(tmp_path / "my store.db")
    return request.getfixturevalue("postgres_url")


def test_async_stores(dialect, address):
    kind = AsyncSqliteStore if dialect == "sqlite" else AsyncPostgresStore

    async def main():
        if dialect == "sqlite":
            connection = aiosqlite.connect(address)
        else:
            connection = await psycopg.AsyncConnection.connect(address)
        async with connection as conn:
            store = kind(conn)
            await store.setup()
            await store.aput(NS, "kept", {"n": 1})
            await store.aput(NS, "gone", {}, ttl=0)
            assert await store.sweep_ttl() == 1
            assert (await asyncio.to_thread(store.get, NS, "kept")).value == {"n": 1}
            sweeping = await store.start_ttl_sweeper()
            assert await store.stop_ttl_sweeper()
            await sweeping
        async with kind.from_conn_string(address) as store:
            sweeping = await store.start_ttl_sweeper()
            assert [item.key for item in store.search(NS)] == ["kept"]
        await sweeping

    asyncio.run(main())


def test_pool_config(postgres_url):
    with PostgresStore.from_conn_string(postgres_url, pool_config={"max_size": 3}) as store:
        assert store.conn.max_size == 3


def test_options_without_effect_are_refused():
    with pytest.raises(TypeError, match="pipeline="):
        PostgresStore.from_conn_string("unused", pipeline=True)
    with pytest.raises(TypeError, match="deserializer="):
        SqliteStore(None, deserializer=dict)
    with pytest.raises(TypeError, match="from_conn_string"):
        SqliteStore("store.db")
    with pytest.raises(ValueError, match="no setting 'field'"):
        InMemoryStore(index={"embed": list, "field": ["a"]})
    with pytest.raises(ValueError, match="exact"):
        InMemoryStore(index={"embed": list, "ann_index_config": {}})
    with pytest.raises(ValueError, match="no setting 'default'"):
        InMemoryStore(ttl={"default": 1})


def test_a_damaged_value_is_named():
    with closing(sqlite3.connect(":memory:")) as conn:
        store = SqliteStore(conn)
        store.put(NS, "profile", {"name": "Ada"})
        (blob,) = conn.execute("SELECT value FROM foldgraph_store").fetchone()
        conn.execute("UPDATE foldgraph_store SET value = ?", (blob[:-1] + bytes([blob[-1] ^ 1]),))
        with pytest.raises(CorruptDataError, match="profile"):
            store.get(NS, "profile")


def test_an_async_only_subclass_serves_other_threads():
    class Remote(AsyncBatchedBaseStore):
        async def abatch(self, ops):
            return [[NS] for _ in ops]

    async def main():
        store = Remote()
        assert await asyncio.to_thread(store.list_namespaces) == [NS]
        with pytest.raises(asyncio.InvalidStateError):
            store.list_namespaces()

    asyncio.run(main())


def test_importing_from_langgraph(dialect, address, monkeypatch):
    ours = SqliteStore if dialect == "sqlite" else PostgresStore
    theirs = getattr(import_module(f"langgraph.store.{dialect}"), ours.__name__)
    index = {"dims": 2, "embed": lambda texts: [["é" in text, 1] for text in texts]}

    def their_items():
        with theirs.from_conn_string(address) as store:
            found = store.search((), limit=999, refresh_ttl=False)
            return {item.key: item for item in found}

    with theirs.from_conn_string(address) as store:
        store.setup()
        assert import_langgraph_store(address) == 0
        store.batch([TheirPutOp(("bulk", str(n % 3)), str(n), {"n": n}) for n in range(250)])
        store.put(NS, "profile", {"name": "é"})
        store.put(NS, "session", {}, ttl=10)
    before = their_items()

    with ours.from_conn_string(address, index=index) as store:
        with pytest.raises(RuntimeError, match="foldgraph import"):
            store.get(NS, "profile")
        counts = []
        assert import_langgraph_store(address, progress=counts.append) == 252
        assert counts == [200, 252]
        copied = {item.key: item for item in store.search((), limit=999, refresh_ttl=False)}
        assert {k: i.value for k, i in copied.items()} == {k: i.value for k, i in before.items()}
        assert copied["profile"].created_at == before["profile"].created_at.replace(tzinfo=UTC)

        store.put(("bulk", "0"), "0", {"n": "newer"})
        import_langgraph_store(address, index=index)
        import_langgraph_store(address)
        assert store.get(("bulk", "0"), "0").value == {"n": "newer"}
        assert store.search((), query="é", limit=1)[0].key == "profile"
        assert their_items() == before

        assert store.sweep_ttl() == 0
        later = time.time() + 11 * 60
        monkeypatch.setattr(time, "time", lambda: later)
        assert store.sweep_ttl() == 1


def test_importing_a_missing_file_creates_nothing(tmp_path):
    with pytest.raises(FileNotFoundError):
        import_langgraph_store(tmp_path / "typo.db")
    assert list(tmp_path.iterdir()) == []


def test_a_store_loads_no_optional_package():
    script = """if True:
        import sys
        from foldgraph.store.memory import InMemoryStore
        store = InMemoryStore(index={"embed": lambda texts: [[1.0]] * len(texts)})
        store.put(("a",), "k", {})
        assert store.search(("a",), query="q")[0].score == 1
        assert not {"numpy", "langchain_core", "pydantic", "psycopg"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", script], check=True)
