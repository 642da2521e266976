import operator
import re
from typing import Annotated, TypedDict

from foldgraph.errors import InvalidUpdateError, ParentCommand
from foldgraph.graph import START, StateGraph
from foldgraph.types import Command, Overwrite, Send
from tests.support import AT_ONCE, Log, chain, fail, flaky, mark, parallel, raises, single, write


class Debate(TypedDict, total=False):
    topic: str
    pro: str
    con: str


def to_parent(name, goto=()):
    return lambda state: Command(graph=Command.PARENT, update={"log": [name]}, goto=goto)


def test_a_subgraph_takes_and_gives_the_keys_that_both_declare(api):
    class Child(TypedDict):
        topic: str
        pro: str
        scratch: str

    child = single(Child, lambda state: {"pro": repr(state), "scratch": "x"}).compile()
    out = api.invoke(single(Debate, child), {"topic": "t", "con": "c"})
    assert out == {"topic": "t", "con": "c", "pro": "{'topic': 't'}"}


def test_a_subgraph_returns_its_whole_state(api):
    graph = single(Log, single(Log, mark("child")).compile()).compile(ignore=["state-echo"])
    assert api.invoke(graph, {"log": ["in"]}) == {"log": ["in", "in", "child"]}


def test_with_merge_changes_it_returns_what_it_wrote_at_any_depth(api):
    inner = chain(Log, a=mark("a"), b=mark("b")).compile()
    middle = single(Log, inner, merge="changes").add_node("c", mark("c")).add_edge("a", "c")
    graph = single(Log, middle.compile(), merge="changes")
    assert api.invoke(graph, {"log": ["in"]}) == {"log": ["in", "a", "b", "c"]}


def test_changes_keep_sums_overwrites_and_last_values():
    class State(Log):
        total: Annotated[int, operator.add]
        stage: str

    child = chain(
        State, a=write(total=1, stage="a", log=Overwrite([])), b=write(total=2, stage="b", log=[1])
    )
    graph = single(State, child.compile(), merge="changes").compile()
    assert graph.invoke({"total": 10, "log": [0]}) == {"log": [1], "total": 13, "stage": "b"}


def test_parallel_subgraphs_conflict_only_on_keys_that_both_change(api):
    def child(**keys):
        return single(Debate, write(**keys)).compile()

    graph = parallel(Debate, a=child(pro="p"), b=child(con="c", topic="new"))
    assert api.invoke(graph, {"topic": "t"}) == {"topic": "new", "pro": "p", "con": "c"}
    with raises(InvalidUpdateError, "'a' and 'b' both wrote 'pro'"):
        api.invoke(parallel(Debate, a=child(pro="1"), b=child(pro="2")), {"topic": "t"})


def test_sends_give_each_subgraph_its_own_input(api):
    class Job(Log):
        item: int

    builder = StateGraph(Log).add_node("w", single(Job, lambda s: {"log": [s["item"]]}).compile())
    builder.add_conditional_edges(START, lambda state: [Send("w", {"item": n}) for n in (2, 1)])
    assert api.invoke(builder, {}) == {"log": [2, 1]}


def test_a_namespace_is_the_node_its_task_and_the_number_of_a_further_call(api):
    child = single(Log, mark("child")).compile()
    graph = single(Log, lambda state: child.invoke({}) and child.invoke({}))
    first, second, own = (path for path, _ in api.stream(graph, {}, subgraphs=True))
    assert re.fullmatch(r"a:[0-9a-f-]{36}", first[0])
    assert (len(first), second, own) == (1, (*first, "1"), ())


def test_only_the_update_of_a_parent_command_arrives_and_static_edges_still_fire(api):
    child = chain(Log, lost=mark("lost"), up=to_parent("up", "chosen"), never=mark("never"))
    graph = chain(Log, child=child.compile(), static=mark("static"))
    graph.add_node("chosen", mark("chosen"))
    assert api.invoke(graph, {}) == {"log": ["up", "chosen", "static"]}


def test_a_parent_command_goes_up_one_level_and_through_a_calling_function(api):
    inner = single(Log, to_parent("up", "next")).compile()
    middle = single(Log, lambda state: inner.invoke({})).add_node("next", mark("middle"))
    graph = single(Log, middle.compile()).add_node("next", mark("outer"))
    assert api.invoke(graph, {}) == {"log": ["up", "middle"]}


def test_a_parent_command_is_neither_retried_nor_handled(api):
    child = single(Log, to_parent("up"), retry_policy=AT_ONCE, error_handler=mark("handler"))
    assert api.invoke(single(Log, child.compile()), {}) == {"log": ["up"]}


def test_a_parent_command_without_a_parent_says_so():
    with raises(ParentCommand, "'a'", "no parent"):
        single(Log, to_parent("up")).compile().invoke({})


def test_an_error_names_the_node_at_each_level(api):
    graph = chain(Log, outer=chain(Log, inner=fail(ValueError("broken"))).compile())
    with raises(ValueError, "broken", "'inner'", "'outer'"):
        api.invoke(graph, {})


def test_without_a_saver_a_retried_subgraph_starts_over(api):
    calls = []
    child = chain(Log, a=mark("a", calls), b=flaky(mark("b"), ConnectionError())).compile()
    assert api.invoke(single(Log, child, retry_policy=AT_ONCE), {}) == {"log": ["a", "b"]}
    assert calls == ["a", "a"]


def test_graphs_nest_deeply(api):
    graph = single(Log, mark("innermost")).compile()
    for _ in range(30):
        graph = single(Log, graph).compile()
    assert api.invoke(graph, {}) == {"log": ["innermost"]}


def test_subgraphs_are_listed_by_path():
    inner = single(Log, mark("a")).compile()
    middle = chain(Log, calls=lambda state: inner.invoke(state)).compile()
    graph = chain(Log, middle=middle).compile()
    assert dict(graph.get_subgraphs(recurse=True)) == {"middle": middle, "middle|calls": inner}
