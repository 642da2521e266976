"""Who changed what."""

import operator
from collections import deque
from dataclasses import dataclass
from typing import Annotated, Any

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage

from foldgraph import analysis
from foldgraph.channels import EphemeralValue
from foldgraph.checkpoint.memory import InMemorySaver
from foldgraph.graph import START, MessagesState, StateGraph
from foldgraph.reducers import deep_merge, keep_last
from foldgraph.types import Command, Overwrite, Send, interrupt

CONFIG = {"configurable": {"thread_id": "t"}}


class State(MessagesState):
    log: Annotated[list, operator.add]
    recent: Annotated[list, keep_last(3)]
    total: Annotated[int, operator.add]
    text: Annotated[str, operator.add]
    facts: Annotated[dict, deep_merge]
    signal: Annotated[str, EphemeralValue]
    value: Any


def build(*steps):
    """A graph of supersteps, each a dict of nodes: a function, a graph, or what it returns."""
    graph, before = StateGraph(State), START
    for step in steps:
        for name, node in step.items():
            graph.add_node(name, (lambda _, node=node: node) if isinstance(node, dict) else node)
            graph.add_edge(before, name)
        before = list(step)
    return graph


def run(*steps, given=None, **options):
    graph = build(*steps).compile(checkpointer=InMemorySaver())
    graph.invoke(given or {"value": 0}, CONFIG, **options)
    return graph


def edits(graph, key, **options):
    """Every edit but the default, as (who, kind, path below the key, value)."""
    found = []
    for change in analysis.why(graph.checkpointer, "t", key, **options):
        for edit in change.edits if change.cause != "default" else ():
            value = edit.before if edit.kind == "removed" else edit.after
            value = value["content"] if key == "messages" else value
            found.append(("+".join(edit.by), edit.kind, edit.path[1:], value))
    return found


def causes(graph, key):
    return [change.cause for change in analysis.why(graph.checkpointer, "t", key)]


def test_messages_are_matched_by_id():
    graph = run(
        {"answer": {"messages": [AIMessage("hello", id="2")]}},
        {"tidy": {"messages": [RemoveMessage(id="1"), AIMessage("Hello!", id="2")]}},
        given={"messages": [HumanMessage("hi", id="1")]},
    )
    assert edits(graph, "messages") == [
        (START, "added", (0,), "hi"),
        ("answer", "added", (1,), "hello"),
        ("tidy", "removed", (0,), "hi"),
        ("tidy", "replaced", (0,), "Hello!"),
    ]
    last = analysis.why(graph.checkpointer, "t", "messages")[-1]
    assert (last.step.number, last.edits[-1].id) == (2, "2")
    assert last.edits[-1].details == (analysis.Edit("replaced", ("content",), "hello", "Hello!"),)


def test_parallel_writers_of_messages_in_every_spelling():
    graph = run(
        {
            "a": {"messages": [("ai", "from a")]},
            "b": {"messages": "from b"},
            "c": {"messages": {"role": "ai", "content": "from c"}},
            "d": {"messages": [AIMessage("from d"), HumanMessage("edited", id="2")]},
            "e": {"messages": RemoveMessage(id="1")},
        },
        given={"messages": [HumanMessage("one", id="1"), HumanMessage("two", id="2")]},
    )
    assert [(by, value) for by, _, _, value in edits(graph, "messages")[2:]] == [
        ("e", "one"),
        ("d", "edited"),
        *((name, f"from {name}") for name in "abcd"),
    ]


def test_equal_items_go_to_their_writers_in_fold_order():
    graph = run({"a": {"log": ["x", 1]}, "b": {"log": [1, "x", "x"]}})
    assert [by for by, *_ in edits(graph, "log")] == list("aabbb")


def test_sends_are_told_apart():
    graph = StateGraph(State).add_node("worker", lambda n: {"log": [n * 10]})
    graph.add_conditional_edges(START, lambda _: [Send("worker", n) for n in (1, 2)])
    graph.compile(checkpointer=(saver := InMemorySaver())).invoke({"value": 0}, CONFIG)
    found = analysis.why(saver, "t", "log")[-1].edits
    assert [(edit.by, edit.send, edit.after) for edit in found] == [
        (("worker",), 0, 10),
        (("worker",), 1, 20),
    ]


def test_an_overwrite_answers_for_the_whole_step():
    graph = run({"a": {"log": [1]}}, {"b": {"log": [2]}, "c": {"log": Overwrite([2])}})
    assert edits(graph, "log")[-1] == ("c", "replaced", (0,), 2)


def test_a_sum_shows_each_write():
    graph = run({"a": {"total": 2}, "b": {"total": 3}})
    assert edits(graph, "total") == [("a+b", "replaced", (), 5)]
    writes = analysis.why(graph.checkpointer, "t", "total")[-1].writes
    assert [(write.node, write.value) for write in writes] == [("a", 2), ("b", 3)]


def test_dict_entries_at_any_depth():
    graph = run(
        {"a": {"facts": {"user": {"name": "Ann"}, "n": 1}}},
        {"b": {"facts": {"user": {"age": 7}, "n": 2}}, "c": {"facts": {"user": {}, "n": 3}}},
    )
    assert edits(graph, "facts")[2:] == [
        ("b", "added", ("user", "age"), 7),
        ("c", "replaced", ("n",), 3),
    ]
    assert [value for *_, value in edits(graph, "facts", item="n")] == [1, 3]


def test_a_growing_text_shows_its_new_end():
    graph = run({"a": {"text": "é" * 15}}, {"b": {"text": " 世界"}})
    assert edits(graph, "text")[-1] == ("b", "extended", (), " 世界")


def test_a_sliding_window():
    graph = run({"a": {"recent": ["x", "y", "x"]}}, {"b": {"recent": ["z"]}})
    assert edits(graph, "recent")[3:] == [("b", "removed", (0,), "x"), ("b", "added", (2,), "z")]


def append_in_place(state):
    state["log"].append("stray")


def test_changes_without_a_writer_say_why():
    graph = run({"a": {"signal": "go"}}, {"sneak": append_in_place})
    assert causes(graph, "log") == ["default", "in-place"]
    assert edits(graph, "log") == [("sneak", "added", (0,), "stray")]
    assert causes(graph, "signal") == ["node", "cleared"]


def test_a_writer_is_not_blamed_for_a_siblings_edit_in_place():
    graph = run({"honest": {"log": ["mine"]}, "sneak": append_in_place})
    assert [(by, value) for by, _, _, value in edits(graph, "log")] == [
        ("honest+sneak", "stray"),
        ("honest", "mine"),
    ]


def test_edits_and_forks():
    graph = run({"a": {"log": ["a"]}}, {"b": {"log": ["b"]}})
    after_a = list(graph.get_state_history(CONFIG))[1].config
    graph.invoke(None, graph.update_state(after_a, {"log": ["edit"]}))
    assert [
        (change.cause, change.edits[0].path[1], change.step.current, change.step.forked)
        for change in analysis.why(graph.checkpointer, "t", "log")[1:]
    ] == [
        ("node", 0, True, False),
        ("node", 1, False, False),
        ("edit", 1, True, True),
        ("node", 2, True, False),
    ]


def test_an_update_that_came_with_an_answer():
    graph = run({"ask": lambda _: {"value": interrupt("?")}})
    graph.invoke(Command(resume=1, update={"log": ["note"]}), CONFIG)
    assert causes(graph, "log") == ["default", "edit"]


def test_a_subgraph_shows_what_it_added_and_not_what_it_was_passed():
    inner = build({"deep": {"log": ["deep"], "value": "inner"}}).compile()

    def team(state):
        return {"log": inner.invoke({"log": [*state["log"], "brief"]})["log"][-1:]}

    graph = run({"a": {"log": ["a"]}}, {"team": team})
    assert [
        (change.step.subgraph, change.cause, [edit.after for edit in change.edits])
        for change in analysis.why(graph.checkpointer, "t", "log")[1:]
    ] == [
        ([], "node", ["a"]),
        (["team"], "caller", ["brief"]),
        (["team"], "node", ["deep"]),
        ([], "node", ["deep"]),
    ]


def test_a_forked_away_subgraph_is_not_current():
    inner = build({"deep": {"value": "inner"}}).compile()
    graph = run({"team": inner})
    graph.invoke(None, list(graph.get_state_history(CONFIG))[1].config)
    changes = analysis.why(graph.checkpointer, "t", "value")
    assert [change.step.current for change in changes if change.step.subgraph] == [False, True]


def test_one_checkpoint_for_a_whole_run_names_every_writer():
    graph = run({"a": {"log": [1]}}, {"b": {"log": [2]}}, {"c": {}}, durability="exit")
    assert [by for by, *_ in edits(graph, "log")] == ["a+b", "a+b"]


def test_nobody_is_blamed_for_pruned_history():
    graph = run({"a": {"log": [1]}}, {"b": {"log": [2]}})
    analysis.prune(graph.checkpointer, ["t"])
    assert causes(graph, "log") == ["unknown"]
    assert [by for by, *_ in edits(graph, "log")] == ["", ""]


@pytest.mark.parametrize("item", ["m-2", "draft", "final", -1])
def test_one_item_is_followed_through_its_versions(item):
    graph = run(
        {"a": {"messages": [AIMessage("other", id="m-20"), AIMessage("a draft", id="m-2")]}},
        {"b": {"messages": [AIMessage("the final text", id="m-2")]}},
    )
    assert [value for *_, value in edits(graph, "messages", item=item)] == [
        "a draft",
        "the final text",
    ]


def test_unknown_names():
    graph = run({"a": {"log": ["w1", "w10"]}})
    assert edits(graph, "log", item="w1") == [("a", "added", (0,), "w1")]
    for key, item, told in [
        ("logs", None, "no key 'logs'; did you mean 'log'"),
        ("log", "w2", "No change of 'log' concerns 'w2'"),
        ("log", 2, "no position 2"),
    ]:
        with pytest.raises(LookupError, match=told):
            edits(graph, key, item=item)


def difference(old, new):
    graph = run({"a": {"value": new}}, given={"value": old})
    return analysis.diff(graph.checkpointer, "t", 0, 1)


@dataclass
class Cart:
    owner: str
    items: list


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (tuple(range(14)), tuple(range(16)), [("added", (14,)), ("added", (15,))]),
        (deque([1, 2], 2), deque([2, 3], 2), [("removed", (0,)), ("added", (1,))]),
        ({1, 3}, {1, 2, 3}, [("added", (1,))]),
        (Cart("a", [1]), Cart("a", [1, 2]), [("added", ("items", 1))]),
        ({1: "a"}, {1: "b"}, [("replaced", ("1",))]),
        ([1, 2], [2, 1], [("reordered", ())]),
        ([1], (1,), [("replaced", ())]),
        ([{"id": 1, "n": 2**70}], [{"id": 1, "n": 2**71}], [("replaced", (0,))]),
        (None, [1], [("added", (0,))]),
        (None, [], [("replaced", ())]),
    ],
)
def test_other_kinds_of_value(old, new, expected):
    assert [(edit.kind, edit.path[1:]) for edit in difference(old, new)] == expected


ITEMS = st.lists(
    st.integers(0, 3)
    | st.text("ab", max_size=40)
    | st.fixed_dictionaries({"id": st.integers(0, 3), "n": st.integers(0, 2)}),
    max_size=20,
)


@settings(max_examples=150)
@given(ITEMS, ITEMS, ITEMS, ITEMS)
def test_list_edits_turn_the_old_list_into_the_new(start, taken, put, end):
    old, new = start + taken + end, start + put + end
    found = difference(old, new)
    removed = {edit.path[1]: edit.before for edit in found if edit.kind == "removed"}
    assert all(old[at] == item for at, item in removed.items())
    arrived = {edit.path[1]: edit.after for edit in found if edit.kind in ("added", "replaced")}
    assert all(new[at] == item for at, item in arrived.items())
    replaced = [edit.before for edit in found if edit.kind == "replaced"]
    stayed = [item for at, item in enumerate(new) if at not in arrived]
    rest = [item for at, item in enumerate(old) if at not in removed]
    assert sorted(rest, key=repr) == sorted(stayed + replaced, key=repr)
    if not replaced:
        assert (rest != stayed) <= any(edit.kind == "reordered" for edit in found)
