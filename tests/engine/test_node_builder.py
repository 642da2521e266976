"""Graphs made by hand, of channels and NodeBuilders. Most tests run on both libraries."""

import asyncio
import operator
from importlib import import_module
from types import SimpleNamespace
from typing import Annotated, TypedDict

import pytest

from foldgraph.channels import LastValue
from foldgraph.errors import InvalidUpdateError
from foldgraph.graph import START
from foldgraph.pregel import NodeBuilder, Pregel
from tests.support import flaky, raises, single, write

THREAD = {"configurable": {"thread_id": "t"}}


@pytest.fixture(params=["foldgraph", "langgraph"])
def e(request):
    paths = ["channels", "graph", "pregel", "types", "checkpoint.memory", "managed.is_last_step"]
    paths += ["pregel._write"] if request.param == "langgraph" else []
    modules = [vars(import_module(f"{request.param}.{path}")) for path in paths]
    return SimpleNamespace(**{name: each for module in modules for name, each in module.items()})


def wired(e, nodes, given="a", result="c", channels=(), **options):
    channels = {key: e.LastValue(int) for key in "abcd"} | dict(channels)
    return e.Pregel(
        nodes=nodes, channels=channels, input_channels=given, output_channels=result, **options
    )


def two_steps(e, **options):
    one = e.NodeBuilder().subscribe_only("a").do(lambda a: a + 1).write_to("b")
    two = e.NodeBuilder().subscribe_to("b").read_from("a").do(lambda s: s["a"] * s["b"])
    return wired(e, {"one": one, "two": two.write_to("c").build()}, **options)


def history(graph):
    return [
        (each.metadata["source"], each.metadata["step"], each.values, each.next)
        for each in graph.get_state_history(THREAD)
    ][::-1]


def test_results_and_streams(e, api):
    graph = two_steps(e)
    assert api.invoke(graph, 2, {"recursion_limit": 2}) == 6
    assert api.stream(graph, 2) == [{"a": 2, "b": 3}, {"a": 2, "b": 3, "c": 6}]
    assert api.stream(graph, 2, stream_mode="updates") == [{"one": {"b": 3}}, {"two": {"c": 6}}]
    start, end, *_ = api.stream(graph, 2, stream_mode="tasks")
    assert (start["input"], start["triggers"], end["result"]) == (2, ("a",), {"b": 3})
    keyed = two_steps(e, given=["a", "d"], result=["b", "c"])
    assert (api.invoke(keyed, {"a": 2}), api.invoke(keyed, {"d": 1})) == ({"b": 3, "c": 6}, None)


def test_what_it_says_of_itself(e):
    graph = two_steps(e)
    assert (graph.input_channels, graph.output_channels) == ("a", "c")
    assert {name: node.triggers for name, node in graph.nodes.items()} == {
        "one": ["a"],
        "two": ["b"],
    }
    assert graph.get_input_jsonschema() == {"title": "LangGraphInput", "type": "integer"}
    assert graph.get_output_jsonschema() == {"title": "LangGraphOutput", "type": "integer"}
    assert list(graph.get_graph().nodes) == ["one", "two", START, "__end__"]
    edges = [(edge.source, edge.target, edge.conditional) for edge in graph.get_graph().edges]
    assert edges == [(START, "one", False), ("one", "two", False), ("two", "__end__", False)]


def test_a_cycle_ends_when_nothing_is_written(e):
    double = e.NodeBuilder().subscribe_only("a").do(lambda a: a * 2 if a < 5 else None)
    nodes = {"double": double.write_to(e.ChannelWriteEntry("a", skip_none=True))}
    assert wired(e, nodes, result="a", channels={"a": e.EphemeralValue(int)}).invoke(1) == 8


def test_pipelines_keyword_writes_and_config(e):
    async def describe(left, config):
        return [left, config["tags"], config["metadata"]["k"]]

    node = e.NodeBuilder().subscribe_to("a", read=False).read_from("left").meta("tag", k=1)
    node.do(lambda given: given).do(describe).write_to("b", c=len, d=5)
    graph = wired(e, {"n": node}, result=[*"bcd"], channels={"left": e.RemainingStepsManager})
    result = asyncio.run(graph.ainvoke(0, {"recursion_limit": 7}))
    assert result == {"b": [{"left": 7}, ["tag"], 1], "c": 3, "d": 5}


def test_reducers_retries_and_subgraphs(e):
    inner = e.StateGraph(dict).add_node("n", lambda s: {"own": s["a"]}).add_edge(START, "n")
    nested = e.NodeBuilder().subscribe_to("a").do(inner.compile()).write_to(c=lambda s: s["own"])
    again = e.NodeBuilder().subscribe_to("a").do(flaky(len, ConnectionError())).write_to("c")
    policy = e.RetryPolicy(initial_interval=0, jitter=False)
    total = {"c": e.BinaryOperatorAggregate(int, operator.add)}
    assert wired(e, {"x": nested, "y": again}, channels=total, retry_policy=policy).invoke(2) == 3


def test_threads_breakpoints_and_edits(e):
    graph = two_steps(e, checkpointer=e.InMemorySaver(), interrupt_before_nodes=["two"])
    assert [graph.invoke(given, THREAD) for given in (2, None, 5)] == [None, 6, None]
    graph.update_state(THREAD, 7, as_node="one")
    assert graph.invoke(None, THREAD) == 35
    assert history(graph)[:-1] == [
        ("input", -1, {"a": 2}, ("one",)),
        ("loop", 0, {"a": 2, "b": 3}, ("two",)),
        ("loop", 1, {"a": 2, "b": 3, "c": 6}, ()),
        ("input", 2, {"a": 5, "b": 3, "c": 6}, ("one",)),
        ("loop", 3, {"a": 5, "b": 6, "c": 6}, ("two",)),
        ("update", 4, {"a": 5, "b": 7, "c": 6}, ("two",)),
    ]


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_an_interrupt(e, durability):
    ask = e.NodeBuilder().subscribe_only("a").do(lambda a: a + e.interrupt("?")).write_to("c")
    graph = wired(e, {"ask": ask}, checkpointer=e.InMemorySaver())
    assert graph.invoke(1, THREAD, durability=durability)["__interrupt__"][0].value == "?"
    assert graph.invoke(e.Command(resume=4), THREAD, durability=durability) == 5


def test_channels_that_wait_for_the_end_are_released_once(e):
    nodes = {
        "first": e.NodeBuilder().subscribe_only("a").write_to("b", "late", both="x"),
        "second": e.NodeBuilder().subscribe_only("b").write_to("c", both="y"),
        "third": e.NodeBuilder().subscribe_only("c"),
        "last": e.NodeBuilder().subscribe_to("late", "both").write_to("d"),
    }
    waiting = {
        "late": e.LastValueAfterFinish(int),
        "both": e.NamedBarrierValueAfterFinish(str, {"x", "y"}),
    }
    options = {"checkpointer": e.InMemorySaver(), "interrupt_before_nodes": ["third", "last"]}
    graph = wired(e, nodes, result="d", channels=waiting, **options)
    assert [graph.invoke(given, THREAD) for given in (1, None, None)][-1] == {
        "late": 1,
        "both": None,
    }
    assert [(values.keys() & waiting, due) for *_, values, due in history(graph)[2:]] == [
        (set(), ("third",)),
        ({"late", "both"}, ("last",)),
        (set(), ()),
    ]


def test_in_a_state_graph_they_are_released_for_deferred_nodes(e):
    class State(TypedDict):
        late: Annotated[int, e.LastValueAfterFinish]
        seen: Annotated[list, operator.add]

    def look(state):
        return {"seen": [state.get("late")]}

    builder = e.StateGraph(State).add_sequence([("a", write(late=1)), ("b", look)])
    builder.add_node("c", look, defer=True).add_edge(START, "a").add_edge("a", "c")
    assert builder.compile().invoke({}) == {"late": 1, "seen": [None, 1]}
    chunks = builder.compile().stream({}, stream_mode="values")
    assert [each["seen"] for each in chunks] == [[None], [None, 1]]


def test_it_serves_as_a_node_and_passes_the_check():
    node = NodeBuilder().subscribe_only("a").do(str).write_to("b")
    channels = {"a": LastValue(int), "b": LastValue(str)}
    inner = Pregel(
        nodes={"n": node}, channels=channels, input_channels=["a"], output_channels=["b"]
    )
    graph = single(TypedDict("State", {"a": int, "b": str}), inner).compile(strict=True)
    assert graph.invoke({"a": 1}) == {"a": 1, "b": "1"}
    assert graph.check().findings == inner.check().findings == ()


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"nodes": {"n": NodeBuilder().subscribe_to("a", "bb")}}, ValueError, ["'n'", "'bb'"]),
        ({"nodes": {"n": NodeBuilder().subscribe_to("a").write_to("z")}}, ValueError, ["'z'"]),
        ({"nodes": {"n": NodeBuilder()}}, ValueError, ["No node subscribes"]),
        ({"nodes": {"n": len}}, TypeError, ["'n'", "NodeBuilder"]),
        ({"channels": {"a": int}}, TypeError, ["'a'", "LastValue"]),
        ({"output_channels": "z"}, ValueError, ["output_channels", "'z'"]),
        ({"interrupt_before_nodes": ["m"]}, ValueError, ["'m'"]),
        ({"checkpoiner": None}, TypeError, ["'checkpointer'"]),
    ],
)
def test_a_wrong_part_is_named(changes, error, words):
    parts = {"nodes": {"n": NodeBuilder().subscribe_only("a")}, "channels": {"a": LastValue(int)}}
    with raises(error, *words):
        Pregel(**parts | {"input_channels": "a", "output_channels": "a"} | changes)


def test_a_conflict_names_the_nodes_and_a_channel_that_takes_both():
    nodes = {name: NodeBuilder().subscribe_only("a").write_to("b") for name in "xy"}
    channels = {"a": LastValue(int), "b": LastValue(int)}
    graph = Pregel(nodes=nodes, channels=channels, input_channels="a", output_channels="b")
    with raises(InvalidUpdateError, "'x' and 'y'", "'b'", "Topic"):
        graph.invoke(1)
