"""Embedding a store's items anew, and scoring them with pgvector."""

import asyncio
import os
import random
import uuid
from urllib.parse import urlsplit

import pytest

from foldgraph.store.memory import InMemoryStore
from foldgraph.store.postgres import PostgresStore
from foldgraph.store.sqlite import SqliteStore


def by_pets(texts):
    return [[text.count("cat"), text.count("dog")] for text in texts]


def by_chance(texts):
    return [[(chance := random.Random(text)).gauss(), chance.gauss(), 0.5] for text in texts]


def found(store, query, **options):
    return [(each.key, each.score) for each in store.search(("pets",), query=query, **options)]


@pytest.mark.parametrize("is_async", [False, True])
def test_a_reindex_embeds_old_items_and_changes_nothing_else(tmp_path, is_async):
    with SqliteStore.from_conn_string(tmp_path / "a.db") as plain:
        for number in range(205):
            plain.put(("pets",), str(number), {"text": "dog" if number == 203 else "cat"}, ttl=5)
        before = plain.search(("pets",), limit=300, refresh_ttl=False)
        with pytest.raises(ValueError, match="no index"):
            plain.reindex()
    with SqliteStore.from_conn_string(tmp_path / "a.db", index={"embed": by_pets}) as store:
        assert found(store, "dog") == []
        assert (asyncio.run(store.areindex()) if is_async else store.reindex()) == 205
        assert found(store, "dog", limit=1) == [("203", 1)]
        assert store.search(("pets",), limit=300) == before


def test_a_put_during_a_reindex_wins():
    def embed(texts):
        if interruptions and texts == ["cat"]:
            store.put(("pets",), "a", {"text": interruptions.pop()})
        return by_pets(texts)

    interruptions, store = [], InMemoryStore(index={"embed": embed, "fields": ["text"]})
    store.put(("pets",), "a", {"text": "cat"})
    interruptions.append("dog")
    store.reindex()
    assert found(store, "dog") == [("a", 1)]


@pytest.fixture
def with_pgvector():
    """A new database, with the extension in a schema that is not on the search path."""
    if not (server := os.environ.get("FOLDGRAPH_TEST_PGVECTOR")):
        reason = "set FOLDGRAPH_TEST_PGVECTOR to the URL of a scratch PostgreSQL that has pgvector"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    import psycopg

    name = f"test_{uuid.uuid4().hex}"
    url = urlsplit(server)._replace(path=f"/{name}").geturl()
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        with psycopg.connect(url, autocommit=True) as database:
            database.execute('CREATE SCHEMA "Add-ons"; CREATE EXTENSION vector SCHEMA "Add-ons"')
            yield url, database
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.mark.parametrize("distance", ["cosine", "inner_product", "l2"])
def test_pgvector_gives_the_same_results(with_pgvector, distance):
    url, database = with_pgvector
    index = {"embed": by_chance, "fields": ["texts[*]"], "distance_type": distance}
    with PostgresStore.from_conn_string(url, index=index) as store:
        for each in (store, reference := InMemoryStore(index=index)):
            for n in range(30):
                each.put(("pets",), str(n), {"texts": [f"a{n}", f"b{n}"], "odd": n % 2})
            each.delete(("pets",), "3")
        # From here on, only the copies could give the right answer.
        database.execute("UPDATE foldgraph_store SET vectors = '\\x00'")
        for options in ({}, {"filter": {"odd": 1}, "offset": 2, "limit": 5}):
            expected = found(reference, "query", **options)
            assert found(store, "query", **options) == [
                (key, pytest.approx(score, abs=1e-5)) for key, score in expected
            ]
    assert database.execute("SELECT count(*) FROM foldgraph_store_vectors").fetchone() == (29,)


def test_a_copy_that_is_out_of_date_is_not_used(with_pgvector):
    url, database = with_pgvector
    index = {"embed": by_pets, "fields": ["text"]}
    with PostgresStore.from_conn_string(url, index=index) as store:
        for text in ("cat", "dog", "nothing"):
            store.put(("pets",), text, {"text": text})
        with PostgresStore.from_conn_string(url) as plain:
            plain.put(("pets",), "dog", {"text": "cat and dog"})
        assert found(store, "dog") == [("nothing", 0), ("cat", 0)]
        store.reindex()
        assert found(store, "dog", limit=1) == [("dog", pytest.approx(0.5**0.5))]
        database.execute("DELETE FROM foldgraph_store_vectors WHERE key = 'cat'")
        assert [key for key, _ in found(store, "cat")] == ["cat", "dog", "nothing"]
    with PostgresStore.from_conn_string(url, index={"embed": by_chance}) as changed:
        with pytest.raises(ValueError, match="reindex"):
            found(changed, "cat")
        changed.reindex()
        assert len(found(changed, "cat")) == 3
