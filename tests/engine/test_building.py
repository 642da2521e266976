import enum
import functools
from typing import Literal

import pytest

from foldgraph.graph import END, START, Limits, StateGraph
from foldgraph.types import Command
from tests.support import Log, chain, mark, raises


def search(state):
    return {"log": ["search"]}


class Ranker:
    def __call__(self, state):
        return {"log": ["rank"]}


def test_nodes_are_named_after_what_they_run():
    child = chain(Log, a=mark("a")).compile(name="child")
    builder = StateGraph(Log).add_sequence([functools.partial(search), Ranker(), child])
    assert list(builder.nodes) == ["search", "Ranker", "child"]


def test_entry_and_finish_points_are_edges():
    builder = StateGraph(Log).add_sequence([search, ("second", mark("second"))])
    graph = builder.set_entry_point("search").set_finish_point("second").compile()
    assert graph.invoke({}) == {"log": ["search", "second"]}


def test_a_conditional_entry_point_reads_the_input():
    builder = StateGraph(Log).add_node(search).add_node("idle", mark("idle"))
    builder.set_conditional_entry_point(lambda s: bool(s["log"]), {True: "search", False: "idle"})
    assert builder.compile().invoke({"log": ["q"]}) == {"log": ["q", "search"]}


def test_names_may_be_members_of_a_string_enum(api):
    class Step(enum.StrEnum):
        FIRST = "first"
        SECOND = "second"

    builder = StateGraph(Log).add_node(Step.FIRST, mark(1)).add_node(Step.SECOND, mark(2))
    builder.add_edge(START, Step.FIRST).add_conditional_edges(Step.FIRST, lambda s: Step.SECOND)
    assert api.stream(builder, {}) == [{"first": {"log": [1]}}, {"second": {"log": [2]}}]


def test_a_node_may_share_its_name_with_a_key_or_be_unreachable():
    assert chain(Log, log=mark("a")).add_node(search).compile().invoke({}) == {"log": ["a"]}


def test_a_compiled_graph_is_not_changed_by_its_builder():
    builder = chain(Log, a=mark("a"))
    first = builder.compile()
    second = builder.add_node(search).add_edge("a", "search").compile()
    assert (first.invoke({}), second.invoke({})) == ({"log": ["a"]}, {"log": ["a", "search"]})


def jump(state) -> Command[Literal["serach"]]:
    return Command()


MISTAKES = [
    (lambda g: g.add_edge("search", "serach"), ValueError, "did you mean 'search'?"),
    (lambda g: g.add_edge("serach", END), ValueError, "did you mean 'search'?"),
    (lambda g: g.add_edge(["search", "other"], END), ValueError, "'other'"),
    (lambda g: g.add_edge([], "search"), ValueError, "'search'"),
    (lambda g: g.add_edge("search", "END"), ValueError, "the constant END"),
    (lambda g: g.add_edge(END, "search"), ValueError, "nothing runs after END"),
    (lambda g: g.add_edge("search", START), ValueError, "may lead to START"),
    (lambda g: g.add_edge(search, END), TypeError, "names of nodes"),
    (lambda g: g.add_edge("search", ["a", "b"]), TypeError, "names of nodes"),
    (lambda g: g.add_conditional_edges("serach", len), ValueError, "did you mean 'search'?"),
    (lambda g: g.add_conditional_edges("search", len, {0: "gone"}), ValueError, "'gone'"),
    (lambda g: g.add_conditional_edges("search", "next"), TypeError, "A router must be"),
    (lambda g: g.add_node(jump), ValueError, "did you mean 'search'?"),
    (lambda g: g.add_node("a", search, destinations=["gone"]), ValueError, "'gone'"),
    (lambda g: g.add_node(search), ValueError, "a node 'search' already"),
    (lambda g: g.add_node(END, search), ValueError, "START or END"),
    (lambda g: g.add_node("a:b", search), ValueError, "':'"),
    (lambda g: g.add_node("a"), TypeError, "add_node('name', function)"),
    (lambda g: g.add_node("a", "search"), TypeError, "A node must be"),
    (lambda g: g.add_node("a", StateGraph(Log)), TypeError, ".compile()"),
    (lambda g: g.add_node("a", search, retry_policy=3), TypeError, "RetryPolicy("),
    (lambda g: g.add_node("a", search, merge="changes"), ValueError, "subgraph"),
    (lambda g: g.add_node("a", search, timeout=1), ValueError, "async def"),
    (lambda g: g.add_node("a", search, timeout=0), ValueError, "positive"),
    (lambda g: g.add_node("a", search, retries=1), TypeError, "retries"),
    (lambda g: g.add_sequence([]), ValueError, "empty list"),
    (lambda g: g.compile(interrupt_before=["serach"]), ValueError, "did you mean 'search'?"),
    (lambda g: g.compile(limits=Limits(visits={"serach": 1})), ValueError, "mean 'search'?"),
    (lambda g: g.compile(limits={"seconds": 1}), TypeError, "Limits("),
    (lambda g: g.compile(renamed={"old": "gone"}), ValueError, "'gone'"),
    (lambda g: g.compile(checkpointer="threads.db"), TypeError, "InMemorySaver()"),
]


@pytest.mark.parametrize(("mistake", "kind", "advice"), MISTAKES)
def test_a_mistake_in_the_graph_is_explained_before_any_run(mistake, kind, advice):
    builder = chain(Log, search=search)
    with raises(kind, advice):
        mistake(builder)
        builder.compile()


def test_a_graph_needs_an_entry():
    with raises(ValueError, "add_edge(START, 'search')"):
        StateGraph(Log).add_node(search).compile()


def test_a_function_without_a_parameter_for_the_state_names_its_node():
    with raises(TypeError, "'a'"):
        chain(Log, a=lambda: None).compile().invoke({})
