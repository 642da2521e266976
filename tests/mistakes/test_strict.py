"""What only strict mode looks for."""

import functools
import operator
import threading
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, TypedDict

import numpy as np
import pytest
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage

from foldgraph.channels import UntrackedValue
from foldgraph.checkpoint.memory import InMemorySaver
from foldgraph.errors import StateWarning
from foldgraph.graph import END, START, MessagesState, StateGraph
from foldgraph.reducers import append
from foldgraph.types import Send


class Box(TypedDict, total=False):
    value: Any
    other: Any


def strict(node, schema=Box, **options):
    return (
        StateGraph(schema).add_node("a", node).add_edge(START, "a").compile(strict=True, **options)
    )


@dataclass
class Cart:
    items: list = field(default_factory=list)


class Plain:
    def __init__(self):
        self.count = 0


@pytest.mark.parametrize(
    ("value", "edit", "path"),
    [
        ([1], lambda value: value.append(2), ""),
        ({"a": {"b": [1]}}, lambda value: value["a"]["b"].pop(), "['a']['b']"),
        ([{"n": 1}], lambda value: value[0].update(n=True), "[0]['n']"),
        (({1},), lambda value: value[0].add(2), "[0]"),
        (Cart(), lambda value: value.items.append(1), ".items"),
        (Plain(), lambda value: setattr(value, "count", 1), ".count"),
        ([AIMessage("a")], lambda value: setattr(value[0], "content", "b"), "[0].content"),
        (np.zeros(3), lambda value: value.fill(1), ""),
    ],
)
def test_an_edit_in_place_is_found_at_any_depth(value, edit, path):
    def node(state):
        edit(state["value"])

    with pytest.raises(StateWarning) as caught:
        strict(node).invoke({"value": value})
    assert f"node 'a' edited state['value']{path} in place" in str(caught.value)
    assert (caught.value.name, caught.value.key) == ("in-place-edit", "value")


def test_an_assignment_that_is_not_returned_is_found():
    with pytest.raises(StateWarning, match="changes only its own view"):
        strict(lambda state: state.update(value=2)).invoke({"value": 1})
    assert strict(lambda state: state.update(value=2) or state).invoke({"value": 1}) == {"value": 2}


def test_a_routers_edit_is_found():
    graph = StateGraph(Box).add_node("a", lambda state: None).add_edge(START, "a")
    graph.add_conditional_edges("a", lambda state: state["value"].clear() or END)
    with pytest.raises(StateWarning, match="the router of 'a' edited"):
        graph.compile(strict=True).invoke({"value": [1]})


def test_the_editor_is_blamed_and_not_the_sibling_that_ends_first():
    edited, reader_done = threading.Event(), threading.Event()

    def editor(state):
        state["value"].append(2)
        edited.set()
        reader_done.wait(0.2)

    def reader(state):
        edited.wait(5)

    graph = StateGraph(Box).add_node(editor).add_node(reader)
    graph.add_edge(START, "editor").add_edge(START, "reader")
    with pytest.raises(StateWarning, match="node 'editor' edited"):
        graph.compile(strict=True).invoke({"value": [1]})


def test_a_reducer_that_edits_in_place_is_found():
    def extend(current, write):
        current.extend(write)
        return current

    schema = TypedDict("schema", {"log": Annotated[list, extend]})  # noqa: UP013
    with pytest.raises(StateWarning, match=r"the reducer of 'log' edited.*node 'a' wrote"):
        strict(lambda state: {"log": [1]}, schema).invoke({})


def test_values_that_cannot_be_copied_or_stored_are_fine():
    cycle = [float("nan")]
    cycle.append(cycle)
    lock, numbers = threading.Lock(), (n for n in range(3))

    def node(state):
        with state["value"]["lock"]:
            return {"other": next(state["value"]["numbers"])}

    graph = StateGraph(Box).add_node(node).add_node("idle", lambda state: None)
    graph.add_edge(START, "node").add_edge(START, "idle")
    value = {"lock": lock, "numbers": numbers, "cycle": cycle}
    assert graph.compile(strict=True).invoke({"value": value}) == {"value": value, "other": 0}


def test_an_untracked_value_may_change():
    class WithClient(TypedDict):
        client: Annotated[Plain, UntrackedValue]

    app = strict(lambda state: setattr(state["client"], "count", 1), WithClient)
    assert app.invoke({"client": Plain()})["client"].count == 1


class Typed(TypedDict, total=False):
    count: int
    ratio: float
    mode: Literal["fast", "slow"]
    names: Annotated[list[str], append]
    scores: Annotated[dict[str, int], operator.or_]
    maybe: str | None


@pytest.mark.parametrize(
    "write",
    [{"count": "1"}, {"count": None}, {"mode": "quick"}, {"names": 3}, {"scores": {"a": "high"}}],
)
def test_a_write_of_the_wrong_type_is_refused_before_it_is_stored(write):
    app, thread = (
        strict(lambda state: write, Typed, checkpointer=InMemorySaver()),
        {"thread_id": "1"},
    )
    with pytest.raises(StateWarning, match=r"node 'a'.*Typed \(test_strict.py:\d+\)") as caught:
        app.invoke({}, thread)
    assert (caught.value.name, caught.value.key) == ("wrong-type", *write)
    assert app.get_state(thread).values == {"names": [], "scores": {}}


def test_wrong_input_is_blamed_on_the_input():
    with pytest.raises(StateWarning, match="the input set 'count' to '1'"):
        strict(lambda state: None, Typed).invoke({"count": "1"})


def test_correct_programs_pass():
    write = {"ratio": 1, "names": "one item", "maybe": None, "mode": "fast"}
    assert strict(lambda state: write, Typed).invoke({})["names"] == ["one item"]
    chat = strict(lambda state: {"messages": [("ai", "hi")]}, MessagesState)
    assert len(chat.invoke({"messages": "hello"})["messages"]) == 2
    assert strict(lambda state: state.update(n=2) or state, dict).invoke({"n": 1}) == {"n": 2}
    fanout = StateGraph(Typed).add_node("w", lambda arg: {"names": arg["name"]})
    fanout.add_conditional_edges(START, lambda state: [Send("w", {"name": n}) for n in "ab"])
    assert fanout.compile(strict=True).invoke({})["names"] == ["a", "b"]


def test_objects_that_change_by_being_used_are_not_edited():
    class Lazy:
        @functools.cached_property
        def words(self):
            return ["a"]

    graph = strict(lambda state: {"value": [state["value"].words, state["other"].invoke("q").text]})
    given = {"value": Lazy(), "other": FakeListChatModel(responses=["one", "two"])}
    assert graph.invoke(given)["value"] == [["a"], "one"]


@pytest.mark.parametrize(
    ("tags", "is_shared"),
    [
        (lambda state: [["a"], ["b"]], False),
        (lambda state: [["a"]] * 2, True),
        (lambda state: [state["value"]], True),
    ],
)
def test_editing_a_sends_argument_matters_only_if_it_is_shared(tags, is_shared):
    graph = StateGraph(Box).add_node("w", lambda given: given["tags"].append("done"))
    graph.add_conditional_edges(START, lambda state: [Send("w", {"tags": t}) for t in tags(state)])
    with pytest.raises(StateWarning, match="in place") if is_shared else nullcontext():
        assert graph.compile(strict=True).invoke({"value": ["a"]}) == {"value": ["a"]}
