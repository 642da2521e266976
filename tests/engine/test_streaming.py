import asyncio
import threading
from typing import TypedDict

import pytest
from langchain_core.messages import AIMessage

from foldgraph.config import get_stream_writer
from foldgraph.graph import MessagesState
from foldgraph.types import Command, interrupt
from tests.support import PATIENCE, Log, chain, fail, mark, parallel, raises, single, write


class Pair(TypedDict):
    x: int
    y: int


def test_values_follow_each_step_that_wrote_a_key_even_unchanged(api):
    graph = chain(Pair, a=write(x=1), b=write(), c=write(y=2))
    chunks = api.stream(graph, {"x": 1}, stream_mode="values")
    assert chunks == [{"x": 1}, {"x": 1}, {"x": 1, "y": 2}]


def test_updates_give_none_for_no_write_and_a_list_for_repeated_writes(api):
    graph = chain(Log, a=write(), b=lambda state: Command(update=[("log", [1]), ("log", [2])]))
    assert api.stream(graph, {}) == [{"a": None}, {"b": [{"log": [1]}, {"log": [2]}]}]


def test_updates_come_in_finishing_order_while_the_step_goes_on():
    seen = threading.Event()
    graph = parallel(Log, a=lambda state: {"log": [seen.wait(PATIENCE)]}, b=mark("b")).compile()
    chunks = [seen.set() or chunk for chunk in graph.stream({}, stream_mode=["updates"])]
    assert chunks == [("updates", {"b": {"log": ["b"]}}), ("updates", {"a": {"log": [True]}})]


def test_no_step_starts_until_the_last_chunk_was_taken():
    calls = []
    stream = chain(Log, a=mark("a", calls), b=mark("b", calls)).compile().stream({})
    assert calls == []
    next(stream)
    assert calls == ["a"]


@pytest.mark.parametrize("nested", [False, True])
def test_a_custom_chunk_arrives_while_its_node_is_running(api, nested):
    seen = threading.Event()

    def node(state):
        get_stream_writer()("working")
        assert seen.wait(PATIENCE)
        get_stream_writer()("done")

    graph = single(Log, single(Log, node).compile() if nested else node).compile()
    options = {"stream_mode": "custom", "subgraphs": nested}

    async def main():
        return [seen.set() or chunk async for chunk in graph.astream({}, **options)]

    if api.is_async:
        chunks = asyncio.run(main())
    else:
        chunks = [seen.set() or chunk for chunk in graph.stream({}, **options)]
    assert [chunk[1] if nested else chunk for chunk in chunks] == ["working", "done"]


def test_no_custom_chunk_is_lost_or_reordered_among_parallel_writers(api):
    def node(state, writer, config):
        for number in range(300):
            writer((config["metadata"]["langgraph_node"], number))

    chunks = api.stream(parallel(Log, a=node, b=node), {}, stream_mode="custom")
    for name in "ab":
        assert [number for node, number in chunks if node == name] == list(range(300))


def test_several_modes_come_as_pairs_in_the_order_of_events(api):
    graph = single(Pair, lambda state, writer: writer(None) or {"y": 2})
    assert api.stream(graph, {"x": 1}, stream_mode=["values", "updates", "custom"]) == [
        ("values", {"x": 1}),
        ("custom", None),
        ("updates", {"a": {"y": 2}}),
        ("values", {"x": 1, "y": 2}),
    ]


def test_a_writer_does_nothing_when_nobody_listens(api):
    assert api.invoke(single(Pair, lambda state, writer: writer(1)), {"x": 1}) == {"x": 1}


def test_subgraphs_are_streamed_only_on_request(api):
    graph = chain(Pair, outer=chain(Pair, inner=write(y=2)).compile())
    assert api.stream(graph, {}) == [{"outer": {"y": 2}}]
    inner, outer = api.stream(graph, {}, stream_mode=["updates"], subgraphs=True)
    assert inner[0][0].startswith("outer:")
    assert inner[1:] == ("updates", {"inner": {"y": 2}})
    assert outer == ((), "updates", {"outer": {"y": 2}})


def test_a_node_may_stream_a_graph_for_itself(api):
    child = chain(Pair, inner=write(y=2)).compile()
    graph = single(Log, lambda state: {"log": list(child.stream({}))})
    assert api.stream(graph, {}) == [{"a": {"log": [{"inner": {"y": 2}}]}}]


def test_chunks_come_before_the_error_that_followed_them():
    def node(state, writer):
        writer("last words")
        raise ValueError

    stream = single(Log, node).compile().stream({}, stream_mode="custom")
    assert next(stream) == "last words"
    with pytest.raises(ValueError):
        next(stream)


def test_output_keys_choose_what_is_shown(api):
    graph = chain(Pair, a=write(x=1), b=write(y=2))
    assert api.invoke(graph, {}, output_keys="y") == 2
    assert api.stream(graph, {}, stream_mode="values", output_keys=["y"]) == [{"y": 2}]
    with raises(ValueError, "'z'"):
        api.invoke(graph, {}, output_keys="z")


def test_invoke_with_another_mode_collects_the_chunks(api):
    assert api.invoke(single(Pair, write(x=1)), {}, stream_mode="updates") == [{"a": {"x": 1}}]


def test_version_two_gives_every_chunk_the_same_shape(api):
    graph = chain(Pair, a=write(x=1), b=lambda state: interrupt("?"))
    chunks = api.stream(graph, {}, stream_mode=["updates", "values"], version="v2")
    assert chunks[0] == {"type": "updates", "ns": (), "data": {"a": {"x": 1}}}
    assert (chunks[-1]["data"], chunks[-1]["interrupts"][0].value) == ({"x": 1}, "?")
    out = api.invoke(graph, {}, version="v2")
    assert (out.value, out.interrupts[0].value) == ({"x": 1}, "?")


def test_tasks_tell_of_each_start_and_end():
    broken = ValueError()
    stream = (
        chain(Pair, a=write(y=2), b=fail(broken)).compile().stream({"x": 1}, stream_mode="tasks")
    )
    start, end, _, failure = (next(stream) for _ in range(4))
    assert (start["name"], start["input"]) == ("a", {"x": 1})
    assert (end["id"], end["result"], end["error"]) == (start["id"], {"y": 2}, None)
    assert failure["error"] is broken


def test_messages_are_those_that_a_node_returns_but_was_not_given(api):
    graph = single(MessagesState, lambda s: {"messages": [*s["messages"], AIMessage("new")]})
    [(message, metadata)] = api.stream(graph, {"messages": ["old"]}, stream_mode="messages")
    assert (message.content, metadata["langgraph_node"]) == ("new", "a")


def test_print_mode_prints_beside_the_result(capsys):
    assert single(Pair, write(x=1)).compile().invoke({}, print_mode="updates") == {"x": 1}
    assert capsys.readouterr().out == "[updates] {'a': {'x': 1}}\n"
