"""`get_graph` gives the edges, the JSON and the Mermaid text that LangGraph gives."""

import asyncio
import itertools
import json
import subprocess
import sys
from typing import Literal

import langgraph.func
import langgraph.graph
import langgraph.prebuilt
import pytest
from langchain_core.runnables import RunnableLambda

import foldgraph.func
import foldgraph.graph
import foldgraph.prebuilt
from foldgraph.graph import END, START
from tests.drawing.random_graphs import State, never, random_graph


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


def tools(engine):
    prebuilt = foldgraph.prebuilt if engine is foldgraph.graph else langgraph.prebuilt
    graph = builder(engine, "a").add_node("tools", prebuilt.ToolNode([weigh]))
    graph.add_node("runnable", RunnableLambda(never)).add_node("both", {"x": never})
    return graph.add_node("flow", entrypoint(engine)).compile(interrupt_before="*")


def weigh(thing: str):
    """Weigh a thing."""


def closed(engine):
    return around(engine, undeclared_router(engine))


def snapshot(drawn):
    return drawn.draw_mermaid(), drawn.draw_mermaid(with_styles=False), json.dumps(drawn.to_json())


@pytest.mark.parametrize("xray", [False, True, 1])
@pytest.mark.parametrize(
    "build",
    [
        *(chain, loop, labels, join, commands, undeclared_router, join_that_never_fills),
        *(endless, swarm, nested, nested_loop, called_in_a_function, entrypoint, tools, closed),
    ],
)
def test_same_as_langgraph(build, xray):
    ours, theirs = (build(each).get_graph(xray=xray) for each in (foldgraph.graph, langgraph.graph))
    assert (ours.edges, ours.to_json()) == (theirs.edges, theirs.to_json())
    if (build, xray) != (nested, True):  # LangGraph refuses to draw two subgraphs of one name
        assert snapshot(ours) == snapshot(theirs)


def test_random_graphs_are_drawn_as_in_langgraph():
    compared = 0
    for seed in range(40):
        ours = random_graph(foldgraph.graph, seed).get_graph(xray=seed % 2)
        try:
            theirs = random_graph(langgraph.graph, seed).get_graph(xray=seed % 2)
        except TypeError:  # it cannot sort a labelled edge and one without a label
            continue
        assert snapshot(ours) == snapshot(theirs), seed
        compared += 1
    assert compared > 30


def test_front_matter_is_written_as_in_langgraph():
    config = {"title": "a: b", "config": {"themeVariables": {"primaryColor": "#e2e2e2"}}}
    ours, theirs = (
        chain(each).get_graph().draw_mermaid(frontmatter_config=config)
        for each in (foldgraph.graph, langgraph.graph)
    )
    assert ours == theirs


def test_data_is_what_was_added():
    inner = chain(foldgraph.graph)
    nodes = asyncio.run(around(foldgraph.graph, inner).aget_graph()).nodes
    assert (nodes["p"].data, nodes["s"].data) == (never, inner)


def test_xray_stops_at_a_graph_that_calls_itself():
    def again(state):
        return graph.invoke(state)

    graph = around(foldgraph.graph, again)
    assert list(graph.get_graph(xray=True).nodes) == [START, "p", "s", END]


def test_a_long_chain_keeps_all_its_edges():
    names = [f"n{at}" for at in range(300)]
    graph = builder(foldgraph.graph, names)
    for pair in itertools.pairwise(names):
        graph.add_edge(*pair)
    assert len(graph.compile().get_graph().edges) == 301


def test_the_only_node_of_a_subgraph_keeps_its_loop():
    inner = builder(foldgraph.graph, "a").add_conditional_edges("a", never, ["a", END]).compile()
    text = around(foldgraph.graph, inner).get_graph(xray=True).draw_mermaid()
    assert "s\\3aa -.-> s\\3aa;" in text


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
