"""`get_graph` gives the nodes and edges that LangGraph gives."""

import asyncio
import subprocess
import sys
from typing import Literal, TypedDict

import langgraph.func
import langgraph.graph
import pytest
from langchain_core.runnables import RunnableLambda

import foldgraph.func
import foldgraph.graph
from foldgraph.graph import END, START


class State(TypedDict):
    x: int


def never(state):
    raise AssertionError("drawing ran a node")


def b_or_end(state) -> Literal["b", "__end__"]:
    raise AssertionError("drawing ran a router")


def builder(engine, names):
    graph = engine.StateGraph(State)
    for name in names:
        graph.add_node(name, never)
    return graph.add_edge(START, names[0])


def chain(engine):
    return builder(engine, "ab").add_edge("a", "b").add_edge("b", END).compile()


def loop(engine):
    graph = builder(engine, "ab").add_conditional_edges("a", b_or_end).add_edge("b", "a")
    return graph.compile(interrupt_before=["b"], interrupt_after=["a", "b"])


def labels(engine):
    routes = {"go": "b", "also": "b", "c": "c", True: END}
    return builder(engine, "abc").add_conditional_edges("a", never, routes).compile()


def join(engine):
    graph = builder(engine, "abc").add_node("d", never, defer=True, metadata={"k": 1})
    return graph.add_edge("a", "b").add_edge("a", "c").add_edge(["b", "c"], "d").compile()


def commands(engine):
    graph = builder(engine, "ab").add_edge("a", "c")
    ends = {"a": "back", "b": "b", END: "done"}
    return graph.add_node("c", never, destinations=ends, error_handler=never).compile()


def undeclared_router(engine):
    return builder(engine, "abc").add_conditional_edges("a", never).add_edge("b", "c").compile()


def join_that_never_fills(engine):
    return builder(engine, "abc").add_edge("a", "b").add_edge(["b", "c"], "a").compile()


def endless(engine):
    return builder(engine, "ab").add_edge("a", "b").add_edge("b", "a").compile()


def swarm(engine):
    graph = engine.StateGraph(State).add_conditional_edges(START, never, ["a", "b"])
    graph.add_node("a", never, destinations=("b",)).add_node("b", never, destinations=("a",))
    return graph.compile()


def around(engine, inner):
    graph = builder(engine, "p").add_node("s", inner).add_edge("p", "s")
    return graph.add_conditional_edges("s", never, ["p", END]).compile()


def nested(engine):
    return around(engine, around(engine, chain(engine)))


def nested_loop(engine):
    return around(engine, loop(engine))


def called_in_a_function(engine):
    inner = chain(engine)

    def call(state):
        return inner.invoke(state)

    return around(engine, call)


def entrypoint(engine):
    func = foldgraph.func if engine is foldgraph.graph else langgraph.func
    return func.entrypoint()(never)


def shape(drawn):
    nodes = {node.id: (node.name, node.metadata) for node in drawn.nodes.values()}
    return nodes, [tuple(edge) for edge in drawn.edges]


@pytest.mark.parametrize("xray", [False, True, 1])
@pytest.mark.parametrize(
    "build",
    [
        *(chain, loop, labels, join, commands, undeclared_router, join_that_never_fills),
        *(endless, swarm, nested, nested_loop, called_in_a_function, entrypoint),
    ],
)
def test_same_as_langgraph(build, xray):
    ours, theirs = (build(each).get_graph(xray=xray) for each in (foldgraph.graph, langgraph.graph))
    assert shape(ours) == shape(theirs)


def test_json_differs_from_langgraph_only_in_class_paths():
    ours, theirs = (
        nested_loop(each).get_graph(xray=True).to_json()
        for each in (foldgraph.graph, langgraph.graph)
    )
    for node in (*ours["nodes"], *theirs["nodes"]):
        node.get("data", {}).pop("id", None)
    assert ours == theirs


def test_data_is_what_was_added():
    inner = chain(foldgraph.graph)
    nodes = asyncio.run(around(foldgraph.graph, inner).aget_graph()).nodes
    assert (nodes["p"].data, nodes["s"].data) == (never, inner)


def test_xray_opens_a_subgraph_that_has_no_single_end():
    drawn = around(foldgraph.graph, swarm(foldgraph.graph)).get_graph(xray=True)
    assert {"s:a", "s:b"} <= drawn.nodes.keys()
    assert {end for edge in drawn.edges for end in edge[:2]} <= drawn.nodes.keys()


def test_xray_stops_at_a_graph_that_calls_itself():
    def again(state):
        return graph.invoke(state)

    graph = around(foldgraph.graph, again)
    assert list(graph.get_graph(xray=True).nodes) == [START, "p", "s", END]


def test_no_edge_is_invented_into_a_deferred_node():
    graph = builder(foldgraph.graph, "ab").add_node("late", never, defer=True)
    edges = graph.add_edge("a", "b").add_edge("a", "late").compile().get_graph().edges
    assert [edge.source for edge in edges if edge.target == "late"] == ["a"]


def test_a_plain_edge_wins_over_a_conditional_one():
    graph = builder(foldgraph.graph, "ab").add_edge("a", "b")
    edges = graph.add_conditional_edges("a", never, {"x": "b"}).compile().get_graph().edges
    assert [tuple(edge) for edge in edges if edge.source == "a"] == [("a", "b", None, False)]


def test_a_cycle_with_no_way_out_ends_at_its_last_node():
    graph = builder(foldgraph.graph, "abc").add_edge("a", "b").add_edge("b", "c")
    assert graph.add_edge("c", "a").compile().get_graph().edges[-1] == ("c", END, None, True)


def test_bad_xray_is_refused():
    with pytest.raises(ValueError, match="xray must be"):
        chain(foldgraph.graph).get_graph(xray="yes")


def test_inside_a_langchain_sequence():
    def names(engine):
        drawn = (RunnableLambda(never) | chain(engine) | RunnableLambda(never)).get_graph()
        assert "a --> b" in drawn.draw_mermaid()
        return {(drawn.nodes[e.source].name, drawn.nodes[e.target].name) for e in drawn.edges}

    assert names(foldgraph.graph) == names(langgraph.graph)


def test_mermaid_needs_no_optional_package():
    script = """
import sys
from foldgraph.graph import START, StateGraph
graph = StateGraph(dict).add_node("a", print).add_edge(START, "a").compile()
assert "a --> __end__" in graph.get_graph().draw_mermaid()
assert not {"langchain_core", "pydantic", "pygraphviz"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
