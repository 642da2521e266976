"""Other people's savers, with LangGraph's own as the examples."""

import asyncio
from collections import Counter
from typing import Annotated, TypedDict

import pytest
from langgraph.checkpoint import memory, postgres, sqlite
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from foldgraph.checkpoint.base import BaseCheckpointSaver
from foldgraph.checkpoint.memory import InMemorySaver
from foldgraph.checkpoint.sqlite import SqliteSaver
from foldgraph.errors import ThreadConflictError
from foldgraph.func import entrypoint, task
from foldgraph.graph import StateGraph
from foldgraph.types import Command, interrupt
from tests.savers.graphs import (
    CALLS,
    ROUNDS,
    TANGLED,
    THREAD,
    Log,
    answer_round,
    counter,
    engine,
    finish,
    story,
    tangle,
)


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def theirs(request):
    if request.param == "memory":
        yield memory.InMemorySaver()
    elif request.param == "sqlite":
        with sqlite.SqliteSaver.from_conn_string(":memory:") as saver:
            yield saver
    else:
        url = request.getfixturevalue("postgres_url")
        with postgres.PostgresSaver.from_conn_string(url) as saver:
            saver.setup()
            yield saver


def test_a_thread_runs_as_on_our_saver(theirs, caplog):
    stories = []
    for saver in (theirs, InMemorySaver()):
        calls = []
        graph = tangle(saver, calls)
        graph.invoke({"log": []}, THREAD)
        assert finish(graph) == (TANGLED, ROUNDS) and sorted(calls) == CALLS
        stories.append(story(graph))
    assert stories[0] == stories[1]
    assert theirs.get(THREAD)["channel_values"] == {"log": TANGLED}
    assert caplog.messages == []


@pytest.mark.parametrize("answered", range(3))
def test_a_thread_that_langgraph_paused_continues(theirs, answered):
    calls = []
    before = tangle(theirs, calls, "langgraph")
    before.invoke({"log": []}, THREAD)
    for _ in range(answered):
        answer_round(before, package="langgraph")
    assert finish(tangle(theirs, calls)) == (TANGLED, ROUNDS[answered:])
    assert sorted(calls) == CALLS


def test_forks_leave_history_alone(theirs):
    theirs.get_next_version = lambda current, channel: int(current or 0) + 1
    graph = counter(theirs)
    graph.invoke({"log": ["a"]}, THREAD)
    graph.invoke({"log": ["b"]}, THREAD)
    history = list(graph.get_state_history(THREAD))
    graph.invoke(None, graph.update_state(history[4].config, {"log": ["fork"]}))
    assert graph.get_state(THREAD).values == {"log": ["a", "fork", 2]}
    assert [graph.get_state(each.config).values for each in history] == [
        each.values for each in history
    ]


def test_an_entrypoint_pauses_and_resumes(theirs):
    calls = []

    @task
    def pay(amount):
        calls.append(amount)
        return amount

    @entrypoint(checkpointer=theirs)
    def flow(order):
        return [pay(order["amount"]).result(), interrupt("ok?")]

    flow.invoke({"amount": 5}, THREAD)
    assert flow.invoke(Command(resume="yes"), THREAD) == [5, "yes"] and calls == [5]


def test_async_savers_and_sync_savers_serve_async_runs():
    async def converse(saver):
        graph = tangle(saver, [])
        result = await graph.ainvoke({"log": []}, THREAD, durability="async")
        for _ in ROUNDS:
            answers = {each.id: each.value.upper() for each in result["__interrupt__"]}
            result = await graph.ainvoke(Command(resume=answers), THREAD)
        assert result == {"log": TANGLED}
        assert len([each async for each in graph.aget_state_history(THREAD)]) == 6

    async def main():
        async with AsyncSqliteSaver.from_conn_string(":memory:") as saver:
            await converse(saver)
        with sqlite.SqliteSaver.from_conn_string(":memory:") as saver:
            await converse(saver)

    asyncio.run(main())


def test_a_saver_with_only_async_methods_serves_sync_runs():
    class AsyncOnly(BaseCheckpointSaver):
        inner = memory.InMemorySaver(serde=BaseCheckpointSaver.serde)
        aget_tuple, alist = inner.aget_tuple, inner.alist
        aput, aput_writes = inner.aput, inner.aput_writes

    graph = tangle(AsyncOnly(), [])
    graph.invoke({"log": []}, THREAD)
    assert finish(graph) == (TANGLED, ROUNDS)
    assert len(story(graph)) == 6


class Counting(InMemorySaver):
    def __init__(self):
        super().__init__()
        self.used = Counter()

    def get_tuple(self, config):
        self.used["get_tuple"] += 1
        return super().get_tuple(config)

    def list(self, config, **options):
        self.used["list"] += 1
        return super().list(config, **options)

    def put(self, *args):
        self.used["put"] += 1
        return super().put(*args)

    def put_writes(self, *args):
        self.used["put_writes"] += 1
        return super().put_writes(*args)


def test_overrides_of_our_savers_are_called():
    saver, stories = Counting(), []
    for graph in (tangle(saver, []), tangle(InMemorySaver(), [])):
        graph.invoke({"log": []}, THREAD)
        assert finish(graph) == (TANGLED, ROUNDS)
        stories.append(story(graph))
    assert stories[0] == stories[1]
    assert saver.used.keys() == {"get_tuple", "list", "put", "put_writes"}
    saver.used.clear()
    asyncio.run(counter(saver).ainvoke({"log": []}, THREAD))
    assert saver.used["put"] == 3


def test_a_subclass_still_notices_a_rival_run():
    saver = Counting()
    builder = StateGraph(Log).add_node("count", lambda state: rival() and None)
    builder.set_entry_point("count")

    def rival():
        return counter(saver).update_state(THREAD, {"log": ["rival"]}, as_node="count")

    with pytest.raises(ThreadConflictError):
        builder.compile(checkpointer=saver).invoke({"log": []}, THREAD)
    assert counter(saver).get_state(THREAD).values == {"log": ["rival"]}


def test_a_delta_channel_of_langgraphs_is_refused_by_name(theirs):
    def build(package):
        e = engine(package)
        channel = e.DeltaChannel(lambda current, writes: [*current, *writes])
        builder = e.StateGraph(TypedDict("State", {"items": Annotated[list, channel]}))
        builder.add_node("a", lambda state: {"items": 1}).set_entry_point("a")
        return builder.compile(checkpointer=theirs)

    build("langgraph").invoke({"items": 0}, THREAD)
    with pytest.raises(ValueError, match=r"'items'.*foldgraph import"):
        build("foldgraph").get_state(THREAD)


@pytest.mark.parametrize(
    ("given", "fix"),
    [
        (SqliteSaver.from_conn_string(":memory:"), "enter it"),
        (sqlite.SqliteSaver.from_conn_string(":memory:"), "enter it"),
        (InMemorySaver, r"InMemorySaver\(\.\.\.\)"),
        ("threads.db", "Pass a saver"),
    ],
)
def test_what_is_not_a_saver_is_refused(given, fix):
    with pytest.raises(TypeError, match=fix):
        counter(given)
