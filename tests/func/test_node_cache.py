"""`CachePolicy` on nodes."""

import asyncio
import operator
import threading
from typing import Annotated, Any, TypedDict

import pytest

from foldgraph.cache.memory import InMemoryCache
from foldgraph.cache.sqlite import SqliteCache
from foldgraph.errors import UnstorableValueError
from foldgraph.graph import END, START, StateGraph
from foldgraph.types import CachePolicy, Command


class State(TypedDict, total=False):
    query: Any
    log: Annotated[list, operator.add]


@pytest.fixture(params=["memory", "sqlite"])
def cache(request, tmp_path):
    return InMemoryCache() if request.param == "memory" else SqliteCache(path=str(tmp_path / "db"))


def searcher(cache, calls, router=lambda state: END):
    def search(state):
        calls.append(state["query"])
        return Command(update={"log": ["found"]}, goto="rank")

    graph = StateGraph(State).add_node(search, cache_policy=CachePolicy()).add_edge(START, "search")
    graph.add_node("rank", lambda state: {"log": ["ranked"]}).add_conditional_edges(
        "search", router
    )
    return graph.compile(cache=cache)


def test_a_hit_repeats_writes_and_goto_without_the_node(cache):
    calls, routed = [], []
    app = searcher(cache, calls, lambda state: routed.append(state["log"]) or END)
    first = app.invoke({"query": {"a": 1, "b": 2}})
    assert asyncio.run(app.ainvoke({"query": {"b": 2, "a": 1}})) == first
    chunk = next(iter(app.stream({"query": {"a": 1, "b": 2}})))
    assert chunk == {"search": {"log": ["found"]}, "__metadata__": {"cached": True}}
    assert (len(calls), routed) == (1, [["found"]] * 3)


def test_other_input_and_a_cleared_cache_miss(cache):
    calls = []
    app = searcher(cache, calls)
    for query in (1, True, 1):
        app.invoke({"query": query})
    app.clear_cache()
    app.invoke({"query": 1})
    assert len(calls) == 3


def test_an_input_without_a_key_names_the_fix(cache):
    with pytest.raises(UnstorableValueError, match="key_func"):
        searcher(cache, []).invoke({"query": threading.Lock()})
