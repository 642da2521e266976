"""What the in-memory, SQLite and PostgreSQL stores all do."""

import asyncio
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from langchain_core.embeddings import Embeddings

from foldgraph.errors import UnstorableValueError
from foldgraph.store.base import GetOp, InvalidNamespaceError, ListNamespacesOp, PutOp, SearchOp
from foldgraph.store.memory import InMemoryStore

NS = ("users", "ada")


def keys(items):
    return [item.key for item in items]


def letters(texts):
    return [[text.count("x"), text.count("y")] for text in texts]


async def async_letters(texts):
    return letters(texts)


class LetterEmbeddings(Embeddings):
    def embed_documents(self, texts):
        return letters(texts)

    def embed_query(self, text):
        return letters([text])[0]


INDEX = {"dims": 2, "embed": letters, "fields": ["text", "tags[*]"]}


@pytest.fixture
def minutes_pass(monkeypatch):
    def advance(minutes):
        before = time.time
        monkeypatch.setattr(time, "time", lambda: before() + minutes * 60)

    return advance


def test_put_get_replace_delete(store):
    value = {"t": (1, {2}), "when": date(2020, 1, 2), "d": Decimal("1.10"), "s": "\0\ud800"}
    store.put(NS, 7, value)
    first = store.get(NS, "7")
    assert (first.namespace, first.key, first.value) == (NS, "7", value)
    assert abs((datetime.now(UTC) - first.created_at).total_seconds()) < 60
    first.value["t"] = "edited"
    assert store.get(NS, 7).value == value
    store.put(NS, "7", {})
    second = store.get(NS, "7")
    assert second.value == {}
    assert second.created_at == first.created_at < second.updated_at
    store.delete(NS, "7")
    assert store.get(NS, "7") is None
    assert store.list_namespaces() == []


def test_async_methods(store):
    async def main():
        await asyncio.gather(*(store.aput(NS, str(n), {"n": n}) for n in range(20)))
        await store.adelete(NS, "19")
        assert (await store.aget(NS, "3")).value == {"n": 3}
        assert keys(await store.asearch(NS, filter={"n": {"$gt": 17}})) == ["18"]
        assert await store.alist_namespaces() == store.list_namespaces() == [NS]

    asyncio.run(main())


@pytest.mark.parametrize("label", ["a", "a%", "_", "a'?", "*", "a/", "日本"])
def test_a_prefix_matches_whole_labels_literally(store, label):
    labels = ["a", "A", "ab", "a-", "a%", "_", "a'?", "*", "a/", "日本", "日本語"]
    store.batch(PutOp((each, "sub"), each, {}) for each in labels)
    assert keys(store.search((label,))) == [label]


def test_list_namespaces(store):
    spaces = [("a", "b", "c"), ("a", "d", "c"), ("a", "b"), ("a-",), ("z", "c")]
    store.batch([PutOp(namespace, "k", {}) for namespace in spaces])
    assert store.list_namespaces() == sorted(spaces)
    assert store.list_namespaces(prefix=("a", "*", "c")) == spaces[:2]
    assert store.list_namespaces(prefix=("z",), suffix=("c",)) == [("z", "c")]
    assert store.list_namespaces(max_depth=1, offset=1, limit=1) == [("a-",)]


def test_filters(store):
    store.put(NS, "a", {"n": 1, "day": "2024-05-01", "who": {"age": 30, "x": 1}, "l": [1, 2]})
    store.put(NS, "b", {"n": "7", "day": "2023-01-01", "who": None})
    store.put(NS, "c", {"n": 2**70 + 1})
    for wanted, found in [
        ({"n": 1}, "a"),
        ({"n": {"$ne": 1}}, "bc"),
        ({"n": {"$gte": 1, "$lt": 8}}, "ab"),
        ({"n": {"$gt": 2**70}}, "c"),
        ({"day": {"$lte": "2024"}}, "b"),
        ({"who": {"age": {"$gt": 18}}}, "a"),
        ({"who.age": 30}, "a"),
        ({"who": {"$eq": {"age": 30}}}, ""),
        ({"who": None}, "bc"),
        ({"l": (1, 2), "n": 1}, "a"),
    ]:
        assert sorted(keys(store.search(NS, filter=wanted))) == list(found), wanted
    with pytest.raises(ValueError, match=r"has no operator \$in"):
        store.search(("empty",), filter={"n": {"$in": [1]}})


def test_order_and_paging(store):
    for key in "bca":
        store.put(NS, key, {})
    assert keys(store.search(NS)) == list("bca" if isinstance(store, InMemoryStore) else "acb")
    store.batch([PutOp(("many",), f"{n:03}", {"odd": n % 2}) for n in range(300)])
    assert keys(store.search(("many",), offset=298)) == ["298", "299"]
    found = store.search(("many",), filter={"odd": 1}, offset=126, limit=4)
    assert keys(found) == ["253", "255", "257", "259"]
    assert len(store.search((), limit=sys.maxsize)) == 303


def test_a_batch_reads_before_it_writes_and_the_last_write_wins(store):
    ops = [PutOp(NS, "k", {"n": 1}), GetOp(NS, "k"), SearchOp(NS), ListNamespacesOp()]
    assert store.batch([*ops, PutOp(NS, "k", {"n": 2})]) == [None, None, [], [], None]
    assert store.get(NS, "k").value == {"n": 2}


def test_bad_input_is_explained_and_stores_nothing(store):
    for op, error, message in [
        (PutOp(NS, "bad", {"f": object()}), UnstorableValueError, "bad"),
        (PutOp(NS, "bad", "text"), TypeError, "holds dicts"),
        (PutOp(NS, "bad", {}, ttl="5"), ValueError, "minutes"),
        (PutOp(NS, "\0", {}), ValueError, "cannot store as text"),
        (PutOp(("a.b",), "k", {}), InvalidNamespaceError, "has a period"),
        (PutOp((), "k", {}), InvalidNamespaceError, "needs a label"),
        (GetOp((1,), "k"), InvalidNamespaceError, "type int"),
        (SearchOp(NS, limit=-1), ValueError, "limit"),
        ("get", ValueError, "Expected a GetOp"),
    ]:
        with pytest.raises(error, match=message):
            store.batch([PutOp(NS, "good", {}), op])
    assert store.search(()) == []


def test_likely_mistakes_warn(store):
    with pytest.warns(UserWarning, match="with the comma"):
        store.put("ab", "k", {})
    with pytest.warns(UserWarning, match="no index"):
        assert keys(store.search(("a", "b"), query="x")) == ["k"]


def test_overlapping_batches_are_atomic(store):
    def write(n):
        store.batch([PutOp(NS, key, {"n": n}) for key in ("abc" if n % 2 else "cba")])
        return len({item.value["n"] for item in store.search(NS)})

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write, range(40))) == {1}


def test_reads_extend_a_lifetime(make_store, minutes_pass):
    store = make_store(ttl={"default_ttl": 10})
    for key in ("got", "found", "peeked", "replaced"):
        store.put(NS, key, {"key": key})
    store.put(NS, "replaced", {}, ttl=None)
    minutes_pass(6)
    store.get(NS, "got")
    store.search(NS, filter={"key": "found"})
    store.get(NS, "peeked", refresh_ttl=False)
    minutes_pass(6)
    assert store.get(NS, "peeked", refresh_ttl=False) is not None
    assert store.sweep_ttl() == 1
    assert store.get(NS, "peeked") is None
    minutes_pass(6)
    assert store.sweep_ttl() == 2
    assert keys(store.search(NS)) == ["replaced"]


def test_omit_expired_hides_items_before_the_sweep(make_store, minutes_pass):
    store = make_store(ttl={"omit_expired": True, "refresh_on_read": False})
    store.put(NS, "k", {}, ttl=10)
    minutes_pass(6)
    assert store.get(NS, "k") is not None
    minutes_pass(6)
    assert store.batch([GetOp(NS, "k"), SearchOp(NS), ListNamespacesOp()]) == [None, [], []]


def test_the_sweeper(make_store):
    store = make_store(ttl={"sweep_interval_minutes": 0.0001})
    store.put(NS, "k", {}, ttl=0)
    sweeping = store.start_ttl_sweeper()
    assert store.start_ttl_sweeper() is sweeping
    deadline = time.monotonic() + 10
    while store.list_namespaces():
        assert time.monotonic() < deadline
        time.sleep(0.005)
    assert store.stop_ttl_sweeper()
    assert sweeping.done()
    assert store.start_ttl_sweeper().cancel()
    assert store.stop_ttl_sweeper(timeout=10)


def test_search_by_meaning(make_store):
    store = make_store(index=INDEX)
    store.put(NS, "far", {"text": "y"})
    store.put(NS, "hidden", {"text": "x"}, index=False)
    store.put(NS, "tagged", {"text": "y", "tags": ["yy", "xxxyyyy"], "kind": 1})
    store.put(NS, "own path", {"text": "y", "title": "x"}, index=["title"])
    found = store.search(NS, query="x")
    assert keys(found[:3]) == ["own path", "tagged", "far"]
    assert [item.score for item in found[:3]] == pytest.approx([1, 0.6, 0])
    rest = [("hidden", None)] if isinstance(store, InMemoryStore) else []
    assert [(item.key, item.score) for item in found[3:]] == rest
    assert keys(store.search(NS, query="x", offset=1, limit=1)) == ["tagged"]
    assert keys(store.search(NS, query="x", filter={"kind": 1})) == ["tagged"]
    store.put(NS, "own path", {"text": "x"}, index=False)
    assert keys(store.search(NS, query="x", limit=1)) == ["tagged"]


@pytest.mark.parametrize("embed", [letters, async_letters, LetterEmbeddings()])
def test_each_kind_of_embedding_model(make_store, embed):
    store = make_store(index={**INDEX, "embed": embed})

    async def main():
        await store.abatch([PutOp(NS, text, {"text": text}) for text in "xy"])
        return await store.asearch(NS, query="y")

    assert keys(asyncio.run(main())) == ["y", "x"]
    if embed is async_letters:
        with pytest.raises(ValueError, match="Await aput or asearch"):
            store.search(NS, query="x")
    else:
        assert keys(store.search(NS, query="x")) == ["x", "y"]


def test_a_faulty_model_is_named(make_store):
    answer = [[1.0, 2.0]]
    store = make_store(index={"dims": 2, "embed": lambda texts: answer})
    store.put(NS, "k", {"n": 1})
    for answer in ([], [1.0, 2.0], [[float("nan"), 1]], [["a", "b"]]):  # noqa: B007
        with pytest.raises(ValueError, match="one vector of finite numbers per text"):
            store.put(NS, "k", {"n": 2})
    assert store.get(NS, "k").value == {"n": 1}
    answer = [[1.0]]
    with pytest.warns(UserWarning, match="dims=2"), pytest.raises(ValueError, match="reindex"):
        store.search(NS, query="x")


@pytest.mark.parametrize("with_numpy", [True, False])
@pytest.mark.parametrize(
    ("distance", "score"), [("cosine", 0.6), ("inner_product", 3), ("l2", -(20**0.5))]
)
def test_scores(monkeypatch, with_numpy, distance, score):
    numpy = pytest.importorskip("numpy")
    store = InMemoryStore(
        index={
            **INDEX,
            "embed": lambda texts: numpy.array(letters(texts)),
            "distance_type": distance,
        }
    )
    store.put(NS, "k", {"text": "xxxyyyy"})
    with monkeypatch.context() as patch:
        if not with_numpy:
            patch.delitem(sys.modules, "numpy")
        (found,) = store.search(NS, query="x")
    assert found.score == pytest.approx(score)
