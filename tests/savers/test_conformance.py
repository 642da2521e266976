"""What every built-in saver does."""

import asyncio
import dataclasses
import sqlite3
from contextlib import asynccontextmanager

import aiosqlite
import pytest

from foldgraph.checkpoint._saver import own_archive
from foldgraph.checkpoint.base import empty_checkpoint, get_checkpoint_id
from foldgraph.checkpoint.memory import InMemorySaver
from foldgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from foldgraph.checkpoint.sqlite import SqliteSaver
from foldgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from foldgraph.errors import ThreadConflictError
from foldgraph.graph import StateGraph
from foldgraph.types import Command, Send, interrupt
from tests.savers.graphs import (
    CALLS,
    ROUNDS,
    TANGLED,
    THREAD,
    Log,
    answer_round,
    counter,
    finish,
    story,
    tangle,
    thread,
)


def by_hand(**values):
    return {**empty_checkpoint(), "channel_values": values, "channel_versions": {"n": "7.x"}}


def test_put_comes_back(saver):
    assert saver.get_tuple(THREAD) is None and saver.get(THREAD) is None
    first = by_hand(n=(1, {2}))
    first["versions_seen"] = {"node": {"n": "6.x"}}
    config = saver.put({**THREAD, "metadata": {"user": "ann"}}, first, {"step": 3}, {})
    second = saver.put(config, by_hand(n=2), {}, {})
    found = saver.get_tuple(config)
    assert get_checkpoint_id(config) == first["id"]
    assert {key: found.checkpoint[key] for key in first} == first
    assert (found.config, found.metadata) == (config, {"step": 3, "user": "ann"})
    assert (found.parent_config, found.pending_writes) == (None, [])
    head = saver.get_tuple(THREAD)
    assert (head.config, head.parent_config, head.metadata) == (second, config, {})


def test_first_writes_stay_and_special_ones_are_replaced(saver):
    config = saver.put(THREAD, by_hand(), {}, {})
    saver.put_writes(config, [("a", 1), ("b", 2)], "one")
    saver.put_writes(config, [("a", 9)], "one")
    saver.put_writes(config, [("__error__", "first")], "two")
    saver.put_writes(config, [("__error__", "second")], "two")
    writes = [each for each in saver.get_tuple(THREAD).pending_writes if each[1] != "__scheduled__"]
    assert sorted(writes) == [("one", "a", 1), ("one", "b", 2), ("two", "__error__", "second")]
    with pytest.raises(ValueError, match="Call put first"):
        saver.put_writes({"configurable": {"thread_id": "t", "checkpoint_id": "x"}}, [], "one")


def test_putting_an_id_again_changes_that_checkpoint_alone(saver):
    graph = counter(saver)
    graph.invoke({"log": ["secret" * 40]}, THREAD)
    before = [each.values for each in graph.get_state_history(THREAD)]
    middle = list(saver.list(THREAD))[1]
    middle.checkpoint["channel_values"]["log"] = ["redacted"]
    saver.put(middle.config, middle.checkpoint, middle.metadata, {})
    history = list(graph.get_state_history(THREAD))
    assert [each.values for each in history] == [before[0], {"log": ["redacted"]}, before[2]]
    assert history[1].parent_config == history[2].config


def test_list(saver):
    graph = counter(saver)
    for name in "aba":
        graph.invoke({"log": []}, {**thread(name), "metadata": {"by": name}})

    def listed(*args, **options):
        found = saver.list(*args, **options)
        return [
            f"{each.config['configurable']['thread_id']}{each.metadata['step']}" for each in found
        ]

    assert listed(None) == ["a4", "a3", "a2", "b1", "b0", "b-1", "a1", "a0", "a-1"]
    third = list(saver.list(thread("a")))[2].config
    assert listed(thread("a"), before=third, limit=2) == ["a1", "a0"]
    assert listed(None, before=third, limit=1) == ["b1"]
    assert listed(third) == ["a2"]
    assert listed(None, filter={"source": "input", "by": "a"}, limit=5) == ["a2", "a-1"]
    assert listed(thread("none")) == listed(None, limit=0) == []


def test_list_covers_subgraphs_unless_a_namespace_is_named(saver):
    tangle(saver, []).invoke({"log": []}, THREAD)

    def graphs(config):
        found = (each.config["configurable"]["checkpoint_ns"] for each in saver.list(config))
        return {ns.partition(":")[0] for ns in found}

    assert graphs(THREAD) == {"", "form", "memo"}
    assert graphs({"configurable": {"thread_id": "t", "checkpoint_ns": "memo"}}) == {"memo"}


def test_tuples_put_into_another_saver_resume(saver):
    calls, origin = [], InMemorySaver()
    tangle(origin, calls).invoke({"log": []}, THREAD)
    answer_round(tangle(origin, calls))
    for found in origin.list(None):
        place = found.parent_config or {
            "configurable": {**found.config["configurable"], "checkpoint_id": None}
        }
        config = saver.put(place, found.checkpoint, found.metadata, {})
        for task in dict.fromkeys(write[0] for write in found.pending_writes):
            saver.put_writes(config, [w[1:] for w in found.pending_writes if w[0] == task], task)
    assert finish(tangle(saver, calls)) == (TANGLED, ROUNDS[1:])
    assert sorted(calls) == CALLS


def test_copy_and_delete(saver):
    graph = tangle(saver, [])
    graph.invoke({"log": []}, THREAD)
    saver.copy_thread("t", "copy")
    assert story(graph, thread("copy")) == story(graph)
    with pytest.raises(ValueError, match="exists already"):
        saver.copy_thread("t", "copy")
    saver.delete_thread("t")
    saver.delete_thread("never there")
    assert list(saver.list(THREAD)) == [] and graph.get_state(THREAD).values == {}
    assert finish(graph, thread("copy")) == (TANGLED, ROUNDS)
    saver.prune(["copy"], strategy="delete")
    assert list(saver.list(None)) == []


def test_prune_keeps_what_a_paused_thread_needs(saver):
    calls = []
    graph = tangle(saver, calls)

    def pruned():
        saver.prune(["t", "never there"])
        found = (each.config["configurable"]["checkpoint_ns"] for each in saver.list(THREAD))
        return sorted(ns.partition(":")[0] for ns in found)

    graph.invoke({"log": []}, THREAD)
    for _ in ROUNDS:
        assert pruned() == ["", "form", "memo"]
        answer_round(graph)
    assert pruned() == ["", "memo"]
    assert graph.get_state(THREAD).values == {"log": TANGLED} and sorted(calls) == CALLS
    graph.invoke({"log": []}, THREAD)
    assert ["hi", "MEMO 1", "MEMO 2"] * 2 in finish(graph)[0]


@dataclasses.dataclass
class Unloadable:
    n: int


def test_prune_needs_none_of_the_users_classes(saver, monkeypatch):
    inner = StateGraph(Log).add_node("ask", lambda state: {"log": [interrupt(Unloadable(1))]})
    builder = StateGraph(Log).add_node("inner", inner.set_entry_point("ask").compile())
    builder.set_conditional_entry_point(lambda state: Send("inner", state))
    builder.compile(checkpointer=saver).invoke({"log": [Unloadable(2)]}, THREAD)
    monkeypatch.delitem(globals(), "Unloadable")
    with pytest.raises(LookupError, match="Unloadable"):
        saver.get_tuple(THREAD)
    saver.prune(["t"])
    monkeypatch.undo()
    kept = [each.config["configurable"]["checkpoint_ns"] for each in saver.list(THREAD)]
    assert sorted(ns.partition(":")[0] for ns in kept) == ["", "inner"]


@pytest.mark.parametrize("strategy", ["keep_latest", "delete"])
def test_a_run_that_is_pruned_under_loses(saver, strategy):
    builder = StateGraph(Log).add_node("a", lambda state: saver.prune(["t"], strategy=strategy))
    with pytest.raises(ThreadConflictError):
        builder.set_entry_point("a").compile(checkpointer=saver).invoke({"log": [1]}, THREAD)
    left = [each.checkpoint["channel_values"]["log"] for each in saver.list(THREAD)]
    assert left == ([[1]] if strategy == "keep_latest" else [])


def test_threads_are_listed_with_their_last_time(saver):
    graph = counter(saver)
    for name in "ba":
        graph.invoke({"log": []}, thread(name))
    assert [
        (each.id, each.busy, each.updated_at.isoformat()) for each in own_archive(saver).threads()
    ] == [(name, False, graph.get_state(thread(name)).created_at) for name in "ab"]


@pytest.fixture(params=["memory", "sqlite", "aiosqlite", "postgres", "connection", "pool"])
def open_async(request):
    kind = request.param
    if kind in ("memory", "sqlite"):
        return InMemorySaver if kind == "memory" else lambda: AsyncSqliteSaver.from_conn_string("")
    url = kind != "aiosqlite" and request.getfixturevalue("postgres_url")

    @asynccontextmanager
    async def opened():
        if kind == "aiosqlite":
            async with aiosqlite.connect(":memory:") as conn:
                yield AsyncSqliteSaver(conn)
            return
        from psycopg import AsyncConnection
        from psycopg_pool import AsyncConnectionPool

        from foldgraph.checkpoint.postgres.aio import AsyncPostgresSaver

        if kind == "postgres":
            async with AsyncPostgresSaver.from_conn_string(url) as saver:
                await saver.setup()
                yield saver
            return
        pool = AsyncConnectionPool(url, min_size=1, open=False)
        async with pool if kind == "pool" else await AsyncConnection.connect(url) as conn:
            yield AsyncPostgresSaver(conn)

    return opened


def test_async_forms(open_async):
    async def main():
        async with open_async() as saver:
            graph = tangle(saver, [])
            result = await graph.ainvoke({"log": []}, THREAD)
            await saver.acopy_thread("t", "copy")
            await saver.aprune(["t"])
            assert len([each async for each in saver.alist(THREAD)]) == 3
            for _ in ROUNDS:
                answers = {each.id: each.value.upper() for each in result["__interrupt__"]}
                result = await graph.ainvoke(Command(resume=answers), THREAD)
            assert result == {"log": TANGLED}
            await saver.adelete_thread("copy")
            assert await saver.aget(thread("copy")) is None
            config = await saver.aput(thread("hand"), by_hand(n=1), {}, {})
            await saver.aput_writes(config, [("n", 2)], "task")
            assert ("task", "n", 2) in (await saver.aget_tuple(config)).pending_writes

    asyncio.run(main())


def test_unsupported_arguments_raise():
    class Custom(JsonPlusSerializer):
        pass

    conn = sqlite3.connect(":memory:")
    assert SqliteSaver(conn, serde=JsonPlusSerializer()).conn is conn
    for make in (InMemorySaver, lambda serde: SqliteSaver(conn, serde=serde)):
        with pytest.raises(TypeError, match="register_type"):
            make(serde=Custom())
    with pytest.raises(TypeError, match=r"\['abc'\]"):
        InMemorySaver().prune("abc")
    with pytest.raises(ValueError, match="keep_latest"):
        InMemorySaver().prune(["t"], strategy="newest")
    with pytest.raises(NotImplementedError):
        InMemorySaver().delete_for_runs(["run"])
    with pytest.raises(TypeError, match="pipeline"):
        pytest.importorskip("foldgraph.checkpoint.postgres").PostgresSaver.from_conn_string(
            "unused", pipeline=True
        )
    with pytest.raises(TypeError, match="factory"):
        InMemorySaver(factory=dict)
    conn.close()
