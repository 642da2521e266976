import operator
from typing import Annotated, TypedDict

import pydantic
import pytest

from foldgraph.errors import StateWarning
from foldgraph.graph import START, StateGraph
from foldgraph.types import Command, Send
from tests.support import Log, ask, chain, mark, parallel, raises, single, write


class Old(Log):
    customer: str


class New(Log):
    client: str


def test_a_key_that_is_gone_is_reported_and_carried_along(thread_of):
    old = thread_of(single(Old, write()))
    old.invoke({"customer": "c1"})
    with pytest.warns(StateWarning, match="'customer'.*renamed="):
        assert thread_of(single(New, mark("a"))).invoke({}) == {"log": ["a"]}
    assert old.state().values == {"log": ["a"], "customer": "c1"}


def test_renamed_carries_a_key_over_in_state_history_and_pending_writes(thread_of):
    thread_of(parallel(Old, a=write(customer="c2"), b=ask("?"))).invoke({"customer": "c1"})
    new = thread_of(parallel(New, a=write(), b=ask("?")), renamed={"customer": "client"})
    assert new.before("a", "b").values["client"] == "c1"
    assert new.answer("yes") == {"log": ["yes"], "client": "c2"}
    assert new.before("a", "b").tasks[0].result == {"client": "c2"}
    assert thread_of(single(New, write())).state().values["client"] == "c2"


def test_a_new_key_starts_from_its_default(thread_of):
    class Wider(pydantic.BaseModel):
        log: Annotated[list, operator.add]
        credits: Annotated[int, operator.add] = 10

    thread_of(single(Log, mark("a"))).invoke({})
    assert thread_of(single(Wider, write(credits=-1))).invoke({}) == {"log": ["a"], "credits": 9}


def test_a_new_reducer_does_not_rewrite_the_past(thread_of):
    class Newest(TypedDict):
        log: Annotated[list, lambda current, more: more]

    thread_of(chain(Log, a=mark("a"), b=mark("b"))).invoke({})
    assert thread_of(chain(Newest, a=write(), b=write())).log == ["a", "b"]


def test_a_stored_value_is_held_to_the_type_that_its_field_has_now(thread_of):
    class Address(pydantic.BaseModel):
        city: str

    class Before(pydantic.BaseModel):
        address: dict

    class After(pydantic.BaseModel):
        address: Address
        city: str = ""

    thread_of(single(Before, write())).invoke({"address": {"city": "Oslo"}})
    new = thread_of(single(After, lambda state: {"city": state.address.city}))
    assert new.invoke({})["city"] == "Oslo"


def test_a_paused_node_that_is_gone_is_named_and_the_thread_is_kept(thread_of):
    old = thread_of(chain(Log, approve=ask("?"), pay=mark("pay")))
    old.invoke({})
    new = thread_of(chain(Log, approval=ask("?"), pay=mark("pay")))
    for given in (Command(resume="yes"), None):
        with raises(ValueError, "renamed={'approve': 'approval'}"):
            new.invoke(given)
    with pytest.warns(StateWarning, match="'approve'"):
        assert new.state().next == ("approve",)
    assert old.answer("yes") == {"log": ["yes", "pay"]}


@pytest.mark.parametrize("checkpointer", [None, True])
def test_renamed_carries_a_paused_subgraph_over(thread_of, checkpointer):
    calls = []
    child = chain(Log, a=mark("a", calls), b=ask(1), c=ask(2)).compile(checkpointer)
    [question] = thread_of(chain(Log, old=child)).invoke({})["__interrupt__"]
    new = thread_of(chain(Log, new=child), renamed={"old": "new"})
    [task] = new.state(subgraphs=True).tasks
    assert (task.name, task.state.next) == ("new", ("b",))
    new.answer({question.id: "x"})
    assert (new.answer("y"), calls) == ({"log": ["a", "x", "y"]}, ["a"])


def test_a_subgraph_declares_its_own_renames(thread_of):
    thread_of(single(Log, chain(Log, old=ask("?")).compile())).invoke({})
    with raises(ValueError, "'old'"):
        thread_of(single(Log, chain(Log, new=ask("?")).compile())).answer("yes")
    child = chain(Log, new=ask("?")).compile(renamed={"old": "new"})
    assert thread_of(single(Log, child)).answer("yes") == {"log": ["yes"]}


def test_a_renamed_subgraph_keeps_its_memory(thread_of):
    seen = []
    child = single(Log, lambda state: seen.append(len(state["log"])) or {"log": [1]}).compile(True)

    def call(state):
        child.invoke({})

    thread_of(chain(Log, old=call)).invoke({})
    thread_of(chain(Log, new=call), renamed={"old": "new"}).invoke({})
    thread_of(chain(Log, new=call)).invoke({})
    assert seen == [0, 1, 2]


def test_renamed_carries_sends_joins_and_deferred_nodes_over(thread_of):
    def build(first, worker, joined, last):
        builder = StateGraph(Log).add_node(first, mark("first")).add_edge(START, first)
        builder.add_node(worker, ask("?")).add_node("hold", mark("hold")).add_edge(first, "hold")
        builder.add_conditional_edges(first, lambda state: Send(worker, 0))
        builder.add_node(joined, mark("joined")).add_edge([first, worker], joined)
        return builder.add_node(last, mark("last"), defer=True).add_edge(first, last)

    thread_of(build(*"abcd")).invoke({})
    new = thread_of(build(*"ABCD"), renamed=dict(zip("abcd", "ABCD", strict=True)))
    assert new.answer("yes") == {"log": ["first", "hold", "yes", "joined", "last"]}


def test_an_edit_acts_as_the_renamed_node(thread_of):
    thread_of(chain(Log, old=mark("a"), b=ask("?"))).invoke({})
    new = thread_of(chain(Log, new=mark("a"), b=ask("?")), renamed={"old": "new"})
    new.edit({"log": ["edit"]})
    assert new.answer("yes") == {"log": ["a", "edit", "yes"]}


Cents = Annotated[int, pydantic.AfterValidator(lambda euros: euros * 100)]


@pytest.mark.parametrize(
    ("hint", "given", "expected"),
    [(list[Cents], [2], [200]), (Cents | None, 2, 200), (dict[str, Cents], {"a": 2}, {"a": 200})],
)
def test_an_unchanged_model_does_not_validate_stored_values_again(thread_of, hint, given, expected):
    thread = thread_of(single(pydantic.create_model("State", price=hint), write()))
    assert thread.invoke({"price": given}) == thread.state().values == {"price": expected}


def test_a_validator_can_migrate_a_value_of_an_older_type(thread_of):
    split = pydantic.BeforeValidator(lambda text: text.split(","))
    thread_of(single(pydantic.create_model("State", tags=str), write())).invoke({"tags": "a,b"})
    new = pydantic.create_model("State", tags=Annotated[list[str], split])
    assert thread_of(single(new, write())).state().values == {"tags": ["a", "b"]}
