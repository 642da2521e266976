import asyncio

import langgraph.store.base
import langgraph.store.memory
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import foldgraph.store.base
from foldgraph.store.memory import InMemoryStore

namespaces = st.lists(st.sampled_from(["a", "ab", "b"]), min_size=1, max_size=3).map(tuple)
patterns = st.none() | st.lists(st.sampled_from(["a", "b", "*"]), max_size=2).map(tuple)
numbers = st.integers(0, 3)
values = st.fixed_dictionaries(
    {"n": numbers}, optional={"d": st.fixed_dictionaries({"n": numbers}), "l": st.lists(numbers)}
)
operators = st.sampled_from(["$eq", "$ne", "$gt", "$gte", "$lt", "$lte"])
conditions = numbers | st.dictionaries(operators, numbers, min_size=1, max_size=2)
filters = st.fixed_dictionaries(
    {}, optional={"n": conditions, "d": st.none() | st.fixed_dictionaries({"n": conditions})}
)


@settings(max_examples=60)
@given(
    puts=st.lists(st.tuples(namespaces, st.sampled_from("kjl"), values), max_size=12),
    prefix=st.sampled_from([(), ("a",), ("a", "b")]),
    paging=st.fixed_dictionaries({"limit": st.integers(1, 8), "offset": st.integers(0, 2)}),
    wanted=filters,
    listing=st.fixed_dictionaries(
        {"prefix": patterns, "suffix": patterns, "max_depth": st.none() | st.integers(1, 2)}
    ),
)
def test_same_results_in_the_same_order(puts, prefix, paging, wanted, listing):
    def observe(store):
        for put in puts:
            store.put(*put)
        found = store.search(prefix, filter=wanted, **paging) + store.search(prefix, **paging)
        items = [(item.namespace, item.key, item.value, item.score) for item in found]
        return items, store.list_namespaces(**listing, **paging)

    assert observe(InMemoryStore()) == observe(langgraph.store.memory.InMemoryStore())


@pytest.mark.parametrize("fields", [None, ["text", "tags[*]"]])
def test_same_ranking(fields):
    def embed(texts):
        return [[text.count("x"), text.count("y"), len(text) / 7] for text in texts]

    def observe(kind):
        store = kind(index={"dims": 3, "embed": embed, "fields": fields})
        store.put(("a",), "1", {"text": "xyy", "tags": ["é", "xxxy"]})
        store.put(("a",), "2", {"text": "x"}, index=False)
        store.put(("a", "b"), "3", {"text": "yy"})
        store.put(("a",), "4", {"other": "xx"}, index=["other"])
        return {item.key: item.score for item in store.search(("a",), query="x")}

    ours, theirs = observe(InMemoryStore), observe(langgraph.store.memory.InMemoryStore)
    assert list(ours) == list(theirs)
    assert ours == pytest.approx(theirs)


def test_same_texts_at_each_path():
    value = {"é": "ü", "a": {"b": "x", "c": [1, True, None]}, "l": [{"t": "p", "u": {"v": 1}}, {}]}
    paths = "$ a a.b a.c[*] a.c[-2] a.c[9] a.c[ l[*].t l.* * {é,a.b} l[*].{t,u.v} l.t a[*] no"
    ours, theirs = foldgraph.store.base, langgraph.store.base
    for path in paths.split():
        assert ours.tokenize_path(path) == theirs.tokenize_path(path)
        assert ours.get_text_at_path(value, path) == theirs.get_text_at_path(value, path)


@pytest.mark.parametrize("ttl", [None, {"default_ttl": 3, "refresh_on_read": False}])
def test_a_subclass_receives_the_same_operations(ttl):
    def observe(base):
        seen = []

        class Recorder(base.BaseStore):
            ttl_config = ttl

            def batch(self, ops):
                seen.append(repr(ops))
                return [None]

            async def abatch(self, ops):
                return self.batch(ops)

        store = Recorder()
        for method, args, options in [
            ("get", [("a",), 1], {}),
            ("put", [("a",), 1, {}, ["x"]], {}),
            ("put", [("a",), 1, {}], {"ttl": None}),
            ("delete", [("a",), 1], {}),
            ("search", [("a",)], {"query": "q", "refresh_ttl": True}),
            ("list_namespaces", [], {"prefix": ("a",), "suffix": ("b",)}),
        ]:
            getattr(store, method)(*args, **options)
            asyncio.run(getattr(store, f"a{method}")(*args, **options))
        with pytest.raises(NotImplementedError):
            store.put(("a",), "k", {}, ttl=1)
        for namespace in [(), ("langgraph",), ("",), ("a.b",)]:
            with pytest.raises(base.InvalidNamespaceError):
                store.put(namespace, "k", {})
        return seen, repr(base.SearchItem(("a",), "k", {}, "2020-01-01", "2020-01-02", 0.5))

    assert observe(foldgraph.store.base) == observe(langgraph.store.base)
