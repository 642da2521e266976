"""`compile(version=, migrations=)`."""

import operator
import sys
from dataclasses import dataclass
from types import ModuleType
from typing import Annotated, TypedDict

import pytest
from langgraph.checkpoint.memory import InMemorySaver as TheirSaver
from pydantic import BaseModel
from starlette.testclient import TestClient

from foldgraph import analysis, deploy
from foldgraph.checkpoint.memory import InMemorySaver
from foldgraph.checkpoint.sqlite import SqliteSaver
from foldgraph.errors import MigrationError, NewerThreadError
from foldgraph.func import task
from foldgraph.graph import MessagesState, StateGraph
from foldgraph.server import Server
from foldgraph.types import Command, interrupt
from tests.support import Conversation, Log, ask, chain, mark, parallel, raises, single


class Old(TypedDict):
    price: str
    log: Annotated[list, operator.add]


class New(TypedDict):
    cents: int
    log: Annotated[list, operator.add]


def to_cents(state):
    state["cents"] = 100 * int(state.pop("price").split()[0])
    return state


V2 = {"version": 2, "migrations": {1: to_cents}}


def pay(state):
    return {"log": [f"{interrupt('Pay?')} {state['cents']}"]}


@pytest.fixture
def saver():
    return InMemorySaver()


def paused(api, saver):
    thread = Conversation(api, chain(Old, quote=mark("quote"), pay=ask("Pay?")).compile(saver))
    thread.invoke({"price": "25 USD"})
    return thread


def upgraded(api, saver, **options):
    graph = chain(New, quote=mark("quote"), pay=pay).compile(saver, **(V2 | options))
    return Conversation(api, graph)


def sources(saver):
    return [step.source for step in analysis.history(saver, "t")]


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_a_thread_is_migrated_as_it_is_continued(api, saver, durability):
    [asked] = paused(api, saver).state().interrupts
    thread, before = upgraded(api, saver), analysis.history(saver, "t")
    assert thread.state().values == {"cents": 2500, "log": ["quote"]}
    assert thread.state().interrupts == (asked,)
    assert analysis.history(saver, "t") == before

    done = thread.answer({asked.id: "yes"}, durability=durability)
    assert done == thread.state().values == {"cents": 2500, "log": ["quote", "yes 2500"]}
    steps = analysis.history(saver, "t")[len(before) - 1 :]
    assert [(s.source, s.number, s.version) for s in steps] == [
        ("loop", 1, 1),
        ("migration", 2, 2),
        ("loop", 3, 2),
    ]
    assert [change.cause for change in analysis.why(saver, "t", "cents")] == ["migration"]
    assert [each.values.get("cents") for each in thread.history()] == [2500] * 4 + [None]


def test_in_another_librarys_saver(api):
    paused(api, saver := TheirSaver())
    thread = upgraded(api, saver)
    assert thread.invoke(None)["__interrupt__"][0].value == "Pay?"
    assert upgraded(api, saver, migrations={}).answer("yes")["log"] == ["quote", "yes 2500"]


def test_an_edit_new_input_and_a_fork_migrate_too(api, saver):
    paused(api, saver)
    for name in ("input", "fork"):
        saver.copy_thread("t", name)
    thread = upgraded(api, saver, ignore=["dropped-interrupt"])
    thread.edit({"cents": 7})
    assert sources(saver)[-2:] == ["migration", "update"]
    assert thread.answer("yes")["log"] == ["quote", "yes 7"]

    thread = Conversation(api, thread.graph, "input")
    assert thread.invoke({"log": ["again"]})["cents"] == 2500
    thread = Conversation(api, thread.graph, "fork")
    assert thread.invoke(None, at=thread.before("quote").config)["cents"] == 2500
    assert thread.answer("yes")["log"] == ["quote", "yes 2500"]


def test_a_config_from_before_the_migration_is_no_fork(api, saver):
    held = paused(api, saver).state().config
    (thread := upgraded(api, saver)).invoke(None)
    assert thread.answer("yes", at=held)["log"] == ["quote", "yes 2500"]
    assert sources(saver)[-2:] == ["migration", "loop"]


def test_several_versions_and_renamed(api, saver):
    class Newest(TypedDict):
        cents: int
        notes: Annotated[list, operator.add]

    def shout(state):
        return state | {"log": [each.upper() for each in state["log"]]}

    paused(api, saver)
    builder = chain(Newest, quote=dict, settle=lambda state: {"notes": [interrupt("Pay?")]})
    renamed = {"log": "notes", "pay": "settle"}
    graph = builder.compile(saver, version=3, migrations={1: to_cents, 2: shout}, renamed=renamed)
    thread = Conversation(api, graph)
    thread.invoke(None)
    assert thread.answer("yes") == {"cents": 2500, "notes": ["QUOTE", "yes"]}
    assert sources(saver).count("migration") == 1


@pytest.mark.parametrize(
    ("migration", "words"),
    [
        (lambda state: state["absent"], "KeyError('absent')"),
        (lambda state: state.clear(), "returned None"),
        (lambda state: {"cents": lambda: 1}, "cannot be stored"),
        (lambda state: {"cents": "many"}, "'cents' that Strict"),
        (None, "no migration from version 1 to 2"),
    ],
)
def test_a_migration_that_fails_changes_nothing(api, saver, migration, words):
    class Strict(BaseModel):
        cents: int
        log: Annotated[list, operator.add]

    old, before = paused(api, saver), analysis.history(saver, "t")
    builder = chain(Strict, quote=mark("quote"), pay=ask("Pay?"))
    graph = builder.compile(saver, version=2, migrations={1: migration} if migration else {})
    thread = Conversation(api, graph)
    for use in (thread.state, lambda: thread.answer("yes"), lambda: thread.edit({"cents": 1})):
        with raises(MigrationError, "'t'", words):
            use()
    assert thread.history()[0].values["price"] == "25 USD"
    assert words in thread.history()[0].metadata["migration_error"]
    assert analysis.history(saver, "t") == before
    assert old.answer("no")["log"] == ["quote", "no"]


def test_a_migration_that_forgets_a_required_key_can_still_be_mended(api, saver):
    class Strict(BaseModel):
        cents: int
        log: Annotated[list, operator.add]

    def upgraded_by(migration):
        builder = chain(Strict, quote=mark("quote"), pay=ask("Pay?"))
        return Conversation(api, builder.compile(saver, version=2, migrations={1: migration}))

    paused(api, saver)
    with raises(MigrationError, "node 'pay'", "cents"):
        upgraded_by(lambda state: {"log": state["log"]}).answer("yes")
    assert upgraded_by(to_cents).answer("yes")["cents"] == 2500


def test_older_code_refuses_a_newer_thread(api, saver):
    old = paused(api, saver)
    upgraded(api, saver).invoke(None)
    before = analysis.history(saver, "t")
    for use in (old.state, old.history, lambda: old.answer("yes"), lambda: old.invoke({"log": []})):
        with raises(NewerThreadError, "version 2", "this code is version 1"):
            use()
    assert analysis.history(saver, "t") == before


def test_finished_work_and_earlier_answers_survive(api, saver):
    calls = []

    @task
    def look_up():
        calls.append("look_up")
        return "found"

    def confirm(state):
        found = look_up().result()
        return {"log": [(found, interrupt("First?"), interrupt("Second?"), state.get("cents"))]}

    def reprice(state):
        calls.append("reprice")
        return {"price": "30 USD", "log": ["repriced"]}

    old = Conversation(api, parallel(Old, confirm=confirm, reprice=reprice).compile(saver))
    old.invoke({"price": "25 USD", "log": ["hi"]})
    old.answer("one")

    def migration(state):
        return to_cents(state) | {"log": [each.upper() for each in state["log"]]}

    builder = parallel(New, confirm=confirm, reprice=reprice)
    thread = Conversation(api, builder.compile(saver, version=2, migrations={1: migration}))
    assert thread.state().values == {"cents": 3000, "log": ["HI", "REPRICED"]}
    assert thread.invoke(None)["__interrupt__"][0].value == "Second?"
    assert thread.answer("two") == {
        "cents": 3000,
        "log": ["HI", ("found", "one", "two", 3000), "REPRICED"],
    }
    assert sorted(calls) == ["look_up", "reprice"]


def test_a_finished_write_that_no_reducer_can_fold_is_refused(api, saver):
    class Counted(TypedDict):
        entries: int

    old = parallel(Log, a=ask("?"), b=mark("b")).compile(saver)
    Conversation(api, old).invoke({"log": ["hi"]})
    builder = parallel(Counted, a=dict, b=dict)
    graph = builder.compile(saver, version=2, migrations={1: lambda s: {"entries": len(s["log"])}})
    with raises(MigrationError, "a write to 'log'", "renamed="):
        Conversation(api, graph).state()


def test_an_edit_of_the_paused_step_is_migrated(api, saver):
    paused(api, saver).invoke(Command(update={"price": "40 USD"}))
    assert upgraded(api, saver).answer("yes")["log"] == ["quote", "yes 4000"]


def test_an_object_whose_class_has_gone_comes_as_data(api, saver, monkeypatch):
    @dataclass
    class Money:
        amount: int
        tags: set

    class Holding(TypedDict):
        owed: list

    Money.__module__, Money.__qualname__ = "wallet", "Money"
    monkeypatch.setitem(sys.modules, "wallet", wallet := ModuleType("wallet"))
    wallet.Money = Money
    builder = chain(
        Holding, a=lambda state: {"owed": [Money(3, {"x"})]}, b=lambda s: interrupt("?")
    )
    Conversation(api, builder.compile(saver)).invoke({"owed": []})
    del wallet.Money

    def repair(state):
        assert all(each.class_name == "wallet:Money" for each in state["owed"])
        return {"owed": [(each["amount"], each["tags"]) for each in state["owed"]]}

    with raises(MigrationError, "owed[0]", "wallet:Money", "dict(...)"):
        Conversation(api, builder.compile(saver, version=2, migrations={1: dict})).state()
    thread = Conversation(api, builder.compile(saver, version=2, migrations={1: repair}))
    assert thread.answer({}) == {"owed": [(3, {"x"})]}
    assert len(thread.history()) == 5


@pytest.mark.parametrize("remembers", [None, True])
@pytest.mark.parametrize("outer", [{}, {"version": 2, "migrations": {1: dict}}])
def test_a_subgraph_has_its_own_version(api, saver, outer, remembers):
    calls = []

    def team(schema, last, **options):
        def quote(state):
            calls.append("quote")
            return {"price": "25 USD", "log": ["quote"]}

        inner = chain(schema, quote=quote, pay=last).compile(remembers, **options)
        return single(Log, inner, merge="changes")

    Conversation(api, team(Old, ask("Pay?")).compile(saver)).invoke({"log": ["hi"]})
    thread = Conversation(api, team(New, pay, **V2).compile(saver, **outer))
    assert thread.state(subgraphs=True).tasks[0].state.values["cents"] == 2500
    thread.invoke(None)
    assert [step.source for step in analysis.show(saver, "t").inside] == ["migration"]
    assert thread.answer("yes") == {"log": ["hi", "quote", "yes 2500"]}
    assert calls == ["quote"]
    assert all(step.current for step in analysis.history(saver, "t"))


def test_a_state_without_keys_is_handed_over_as_it_is(api, saver):
    builder = StateGraph(dict).add_node("a", lambda state: state).set_entry_point("a")
    Conversation(api, builder.compile(saver)).invoke({"price": "2 USD"})
    assert Conversation(api, builder.compile(saver, **V2)).state().values == {"cents": 200}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"version": 0}, "from 1 up"),
        ({"version": "2"}, "whole number"),
        ({"migrations": {1: dict}}, "the graph is version 1"),
        ({"version": 2, "migrations": {2: dict}}, "starts from"),
        ({"version": 2, "migrations": [dict]}, "takes a dict"),
        ({"version": 2, "migrations": {1: "to_cents"}}, "sync function"),
    ],
)
def test_settings_that_cannot_be_meant(options, words):
    with raises((ValueError, TypeError), words):
        single(Log, dict).compile(**options)


def test_a_server_says_why_and_lists_the_other_threads(api, tmp_path):
    with SqliteSaver.from_conn_string(db := tmp_path / "a.db") as saver:
        graph = paused(api, saver).graph
        graph.invoke({"price": "free"}, {"configurable": {"thread_id": "unpriced"}})
    server = Server({"shop": upgraded(api, None).graph}, db=db)
    with TestClient(server, "http://localhost", client=("127.0.0.1", 1)) as client:
        listed = {
            each["thread_id"]: each for each in client.post("/threads/search", json={}).json()
        }
        assert listed.keys() == {"t", "unpriced"} and listed["t"]["values"]["cents"] == 2500
        refused = client.get("/threads/unpriced/state")
        assert refused.status_code == 409 and "the migration from version 1" in refused.text
        answer = {"assistant_id": "shop", "command": {"resume": "yes"}}
        assert client.post("/threads/t/runs/wait", json=answer).json()["log"][-1] == "yes 2500"
        failed = client.post("/threads/unpriced/runs/wait", json=answer)
        assert "the migration from version 1" in failed.text


class Order(MessagesState):
    amount: int


def redacted_in_cents(state):
    messages = [each.model_copy(update={"content": "***"}) for each in state["messages"]]
    return {"messages": messages, "amount": 100 * state["amount"]}


@pytest.mark.parametrize("is_ahead", [False, True])
@pytest.mark.parametrize(
    ("depth", "writes", "amount"),
    [(1, {}, 250_000), (2, {}, 250_000), (1, {"amount": 25}, 25), (2, {"amount": 7}, 7)],
)
def test_a_paused_subgraph_does_not_undo_it(api, saver, is_ahead, depth, writes, amount):
    def confirm(state):
        return {"messages": [f"{interrupt('Sure?')} {interrupt('Really?')}"], **writes}

    builder = single(Order, confirm)
    for _ in range(depth):
        builder = single(Order, builder.compile())
    graph = builder.compile(saver)
    Conversation(api, graph).invoke({"messages": ["card 4111"], "amount": 25})
    for version in (2, 3):
        graph = graph.with_version(version, {version - 1: redacted_in_cents})
        if is_ahead:
            deploy.migrate(graph, saver)
        result = Conversation(api, graph).answer("yes")
    assert [each.content for each in result["messages"]] == ["***", "yes yes"]
    assert result["amount"] == amount


def test_with_version_keeps_the_rest_of_the_graph(api, saver):
    paused(api, saver)
    plain = chain(New, quote=mark("quote"), charge=pay).compile(saver, name="shop")
    graph = plain.with_config(recursion_limit=7).with_version(
        2, {1: to_cents}, renamed={"pay": "charge"}
    )
    assert (graph.name, graph.config["recursion_limit"]) == ("shop", 7)
    assert Conversation(api, graph).answer("yes")["log"] == ["quote", "yes 2500"]
    with raises(NewerThreadError):
        Conversation(api, plain).state()
