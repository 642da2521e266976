import asyncio
import json
import sqlite3
import time
from contextlib import closing

import pytest

from foldgraph.cache.memory import InMemoryCache
from foldgraph.cache.sqlite import SqliteCache
from foldgraph.errors import UnstorableValueError

A, AB, ODD = (("a",), "k"), (("a", "b"), "k"), (("a,b", "\0"), "\ud800")


@pytest.fixture(params=["memory", "sqlite"])
def cache(request, tmp_path):
    return InMemoryCache() if request.param == "memory" else SqliteCache(path=tmp_path / "c.db")


def test_values_come_back_as_copies(cache):
    cache.set({A: ([("n", {1})], None), ODD: (None, None)})
    cache.get([A])[A].append("edited")
    assert cache.get([A, AB, ODD]) == {A: [("n", {1})], ODD: None}


def test_clear_takes_exact_namespaces(cache):
    async def main():
        await cache.aset({A: (1, None), AB: (2, None)})
        await cache.aclear([])
        await cache.aclear([("a",)])
        assert await cache.aget([A, AB]) == {AB: 2}
        await cache.aclear()
        assert await cache.aget([A, AB]) == {}

    asyncio.run(main())


def test_values_expire(cache, monkeypatch):
    cache.set({A: (1, 10), AB: (2, 100), ODD: (3, 0)})
    assert cache.get([A, AB, ODD]) == {A: 1, AB: 2}
    later = time.time() + 50
    monkeypatch.setattr(time, "time", lambda: later)
    assert cache.get([A, AB]) == {AB: 2}


def test_an_unstorable_value_stores_nothing(cache):
    with pytest.raises(UnstorableValueError):
        cache.set({A: (1, None), AB: (object(), None)})
    assert cache.get([A]) == {}


def test_the_file_is_shared_pruned_and_survives_damage(tmp_path):
    path = tmp_path / "c.db"
    with closing(SqliteCache(path=path)) as cache:
        cache.set({AB: (2, 0)})
        cache.set({A: (1, None)})
    with closing(SqliteCache(path=path)) as cache, closing(sqlite3.connect(path)) as conn:
        assert cache.get([A]) == {A: 1}
        with conn:
            assert conn.execute("UPDATE foldgraph_cache SET value = x'00'").rowcount == 1
        assert cache.get([A]) == {}


def test_a_custom_serde_is_used():
    class Json:
        def dumps_typed(self, obj):
            return "json", json.dumps(obj).encode()

        def loads_typed(self, data):
            return json.loads(data[1])

    cache = InMemoryCache(serde=Json())
    cache.set({A: ((1, 2), None)})
    assert cache.get([A]) == {A: [1, 2]}
