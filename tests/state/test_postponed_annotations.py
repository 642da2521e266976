from __future__ import annotations

import dataclasses
import operator
from typing import TYPE_CHECKING, Annotated, Literal, NotRequired, TypedDict

import pydantic
import pytest

from foldgraph.checkpoint.memory import InMemorySaver
from foldgraph.func import task
from foldgraph.graph import END, StateGraph
from foldgraph.types import Command
from tests.support import chain, mark, parallel, raises, single

if TYPE_CHECKING:
    from decimal import Decimal

    from langchain_core.runnables import RunnableConfig


class Typed(TypedDict):
    log: NotRequired[Annotated[list[Later], operator.add]]


@dataclasses.dataclass
class Data:
    log: Annotated[list[Later], operator.add]


class Model(pydantic.BaseModel):
    log: Annotated[list[Later], operator.add]


class Secret(TypedDict):
    secret: str


Later = str


@pytest.mark.parametrize("schema", [Typed, Data, Model])
def test_reducers_survive(schema):
    assert parallel(schema, a=mark("a"), b=mark("b")).compile().invoke({}) == {"log": ["a", "b"]}


@pytest.mark.parametrize("base", [TypedDict, pydantic.BaseModel])
def test_a_class_in_a_function_may_use_its_names(base):
    def newest_first(current, more):
        return more + current

    class State(base):
        log: Annotated[list, newest_first]

    builder = StateGraph(State).add_sequence([("a", mark("a")), ("b", mark("b"))])
    assert builder.set_entry_point("a").compile().invoke({}) == {"log": ["b", "a"]}


def test_a_local_schema_may_be_handed_to_a_function_that_builds_the_graph():
    def newest_first(current, more):
        return more + current

    class State(TypedDict):
        log: Annotated[list, newest_first]

    assert chain(State, a=mark("a"), b=mark("b")).compile().invoke({}) == {"log": ["b", "a"]}


def test_a_name_that_only_type_checkers_know_is_explained():
    class State(TypedDict):
        price: Decimal

    with raises(NameError, "Decimal", "State", "TYPE_CHECKING"):
        StateGraph(State)


def test_views_and_injection_survive():
    def reveal(state: Secret, config: RunnableConfig | None = None):
        return {"log": [state, config["configurable"]["user"]]}

    graph = chain(Typed, hide=lambda state: {"secret": "s"}, reveal=reveal).compile()
    assert graph.invoke({}, {"configurable": {"user": "u"}}) == {"log": [{"secret": "s"}, "u"]}


def test_a_view_may_be_a_class_in_a_function():
    class Local(TypedDict):
        secret: str

    def reveal(state: Local):
        return {"log": [state]}

    builder = StateGraph(Typed).add_node("hide", lambda state: {"secret": "s"}).add_node(reveal)
    graph = builder.set_entry_point("hide").add_edge("hide", "reveal").compile()
    assert graph.invoke({}) == {"log": [{"secret": "s"}]}


def test_literal_targets_are_still_checked():
    def route(state) -> Literal["missing", "__end__"]:
        return END

    def jump(state) -> Command[Literal["absent"]]:
        return Command()

    with raises(ValueError, "missing"):
        single(Typed, mark("a")).add_conditional_edges("a", route).compile()
    with raises(ValueError, "absent"):
        single(Typed, jump).compile()


def test_reducers_tasks_and_stored_classes_may_name_what_only_type_checkers_know():
    @dataclasses.dataclass
    class Price:
        amount: Decimal

    def latest(current: list[Decimal], more: list[Decimal]) -> list[Decimal]:
        return more

    class State(TypedDict):
        price: Price
        log: Annotated[list, latest]

    @task
    def double(amount: Decimal) -> Decimal:
        return 2 * amount

    def quote(state: State, config: RunnableConfig) -> dict[str, Decimal]:
        return {"log": [double(state["price"].amount).result()]}

    graph = single(State, quote).compile(InMemorySaver())
    config = {"configurable": {"thread_id": "t"}}
    assert graph.invoke({"price": Price(2)}, config)["log"] == [4]
    assert graph.get_state(config).values["price"] == Price(2)
    assert graph.check().findings == ()
