"""A class's defaults count once, and never replace what a caller or a parent has."""

import operator
import threading
import uuid
from dataclasses import dataclass, field
from typing import Annotated, Any, TypedDict

import pytest
from langchain_core.messages import SystemMessage
from pydantic import BaseModel, Field

from foldgraph.checkpoint.memory import InMemorySaver
from foldgraph.graph import START, StateGraph, add_messages
from foldgraph.types import Command, Send, interrupt
from tests.support import chain, single, write

THREAD = {"configurable": {"thread_id": "1"}}


class Budget(BaseModel):
    credits: Annotated[int, operator.add] = 100
    factor: Annotated[int, operator.mul] = 1


@dataclass
class PlainBudget:
    credits: Annotated[int, operator.add] = 100
    factor: Annotated[int, operator.mul] = 1


@pytest.mark.parametrize("schema", [Budget, PlainBudget])
@pytest.mark.parametrize("given", [{}, {"credits": 50, "factor": 3}, {"credits": 100}])
def test_an_instance_takes_the_place_of_the_defaults(schema, given):
    graph = single(schema, write()).compile(InMemorySaver())
    whole = {"credits": 100, "factor": 1} | given
    assert graph.invoke(schema(**given), THREAD) == whole
    first = [*graph.get_state_history(THREAD)][-1]
    assert graph.invoke(None, first.config) == whole


def test_a_subgraph_does_not_add_its_parents_default_again():
    class Chat(BaseModel):
        messages: Annotated[list, add_messages] = Field(
            default_factory=lambda: [SystemMessage("rules")]
        )

    graph = single(Chat, single(Chat, write(messages=[("ai", "a")])).compile()).compile()
    result = graph.invoke({"messages": ["q"]})
    assert [each.content for each in result["messages"]] == ["rules", "q", "a"]


def test_a_sent_subgraph_passes_up_only_what_it_spent():
    graph = StateGraph(Budget).add_node("w", single(Budget, write(credits=-30)).compile())
    graph.add_conditional_edges(START, lambda state: [Send("w", {})] * 2)
    assert graph.compile().invoke({}) == {"credits": 40, "factor": 1}


class Item(BaseModel):
    name: str


class Child(BaseModel):
    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    best: Item | None = None


class Parent(TypedDict):
    id: str
    best: dict


@pytest.mark.parametrize("sends", [1, 2])
def test_a_subgraphs_factory_leaves_the_parents_value_alone(sends):
    graph = StateGraph(Parent).add_node("w", single(Child, write()).compile())
    graph.add_conditional_edges(START, lambda state: [Send("w", {"best": None})] * sends)
    assert graph.compile().invoke({"id": "7", "best": None}) == {"id": "7", "best": None}


def test_only_what_a_subgraph_wrote_comes_up_converted_even_after_a_pause():
    def run(first):
        child = chain(Child, first=first, ask=lambda state: interrupt("?") and None).compile()
        graph = single(Parent, child).compile(InMemorySaver())
        graph.invoke({"id": "7", "best": {"name": "given"}}, THREAD)
        return graph.invoke(Command(resume=True), THREAD)

    assert run(write(id="8")) == {"id": "8", "best": {"name": "given"}}
    assert run(write(best={"name": "new"})) == {"id": "7", "best": Item(name="new")}


def test_a_factorys_value_that_cannot_be_stored_is_left_to_the_class():
    @dataclass
    class Locked:
        count: int = 0
        lock: Any = field(default_factory=threading.Lock)

    graph = single(Locked, lambda state: {"count": state.count + state.lock.acquire()})
    graph = graph.compile(InMemorySaver())
    graph.invoke({}, THREAD)
    assert graph.invoke({}, THREAD) == graph.get_state(THREAD).values == {"count": 2}


@pytest.mark.parametrize("kind", [list, list | None])
@pytest.mark.parametrize("reducer", [operator.add, lambda old, new: [*old, *new][-9:]])
def test_a_replay_of_an_instance_counts_the_default_once(kind, reducer):
    class Logged(BaseModel):
        log: Annotated[kind, reducer] = ["rules"]

    graph = single(Logged, write(log=["a"])).compile(InMemorySaver())
    assert graph.invoke(Logged(), THREAD) == {"log": ["rules", "a"]}
    first = [*graph.get_state_history(THREAD)][-1]
    assert graph.invoke(None, first.config) == {"log": ["rules", "a"]}


def test_a_subgraph_keeps_a_default_that_its_parent_lacks():
    class Spent(BaseModel):
        credits: Annotated[int, operator.add] = 0
        seen: int = 0

    class Own(Spent):
        credits: Annotated[int, operator.add] = 100

    child = single(Own, lambda state: {"seen": state.credits}).compile()
    assert single(Spent, child).compile().invoke({})["seen"] == 100


def test_a_subgraph_that_remembers_passes_up_what_it_wrote_earlier():
    def once(state):
        return None if state.id == "written" else {"id": "written"}

    class Nothing(TypedDict):
        best: dict

    child = StateGraph(Child, input_schema=Nothing).add_node(once).add_edge(START, "once")
    graph = single(Parent, child.compile(checkpointer=True)).compile(InMemorySaver())
    for _ in range(2):
        assert graph.invoke({"id": "given", "best": None}, THREAD)["id"] == "written"
