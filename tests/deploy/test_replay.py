"""`foldgraph replay`, recording, and `assert_replays`."""

import asyncio
import json
import operator
import sys
import threading
import uuid
from dataclasses import dataclass
from typing import Annotated, TypedDict

import pytest
from langchain_core.language_models import FakeListLLM
from langchain_core.messages import SystemMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver as TheirSaver
from pydantic import BaseModel, SecretStr, field_validator
from starlette.testclient import TestClient
from typer.testing import CliRunner

from foldgraph import analysis, deploy
from foldgraph._cli import app
from foldgraph.analysis._stored import read_thread
from foldgraph.checkpoint.memory import InMemorySaver
from foldgraph.checkpoint.sqlite import SqliteSaver
from foldgraph.func import entrypoint, task
from foldgraph.graph import END, START, MessagesState, StateGraph
from foldgraph.prebuilt import ToolNode, create_react_agent
from foldgraph.server import Server
from foldgraph.testing import assert_replays
from foldgraph.types import Command, RetryPolicy, Send, interrupt
from tests.deploy.scripted import Scripted
from tests.released.conftest import load_into_sqlite
from tests.released.threads import STORIES
from tests.support import Conversation, Log, ask, chain, fail, flaky, mark, parallel, raises, single

CONFIG = {"configurable": {"thread_id": "t"}}


def stored(builder, *inputs, **options):
    graph = builder.compile(saver := InMemorySaver(), **options)
    for given in inputs or [{"log": []}]:
        graph.invoke(given, CONFIG)
    return saver


def difference(builder, saver, **options):
    graph = builder.compile() if isinstance(builder, StateGraph) else builder
    return deploy.replay(graph, saver, "t", **options).difference


class Order(TypedDict):
    amount: int
    log: Annotated[list, operator.add]


def refunds(limit):
    builder = chain(Order, look=mark("look")).add_node("pay", mark("pay")).add_node("ask", ask("?"))
    return builder.add_conditional_edges("look", lambda s: "ask" if s["amount"] > limit else "pay")


# Without live nodes


@pytest.mark.parametrize("kind", STORIES, ids=lambda kind: kind.__name__)
def test_the_releases_threads_replay_and_pass_the_gate(tmp_path, kind):
    with SqliteSaver.from_conn_string(load_into_sqlite("checkpoints", tmp_path / "a.db")) as saver:
        story, thread = kind(saver), kind.__name__
        assert deploy.check_threads(story.graph, saver, [thread]).problems == []
        assert deploy.replay(story.graph, saver, thread).difference is None
        assert story.done == []
        story.resume()
        result = deploy.replay(story.graph, saver, thread)
        assert result.ok, result


def test_a_route_that_differs():
    saver = stored(refunds(100), {"amount": 70})
    assert difference(refunds(80), saver) is None
    found = difference(refunds(50), saver)
    assert (found.kind, found.step.number) == ("route", 1)
    assert found.summary == "After 'look', the thread went to 'pay', and now goes to 'ask'."


def test_a_difference_has_its_place_in_a_long_list():
    saver = stored(single(Log, mark("old")), {"log": [1, 2, 3]})
    [edit] = difference(single(Log, mark("new")), saver, live="a").edits
    assert (edit.path, edit.before, edit.after) == (("log", 3), "old", "new")


def test_schemas_are_the_new_ones():
    class Trimmed(BaseModel):
        name: str = ""
        bonus: Annotated[int, operator.add] = 0

        @field_validator("name")
        @classmethod
        def trimmed(cls, name):
            return name.strip()

    class Plain(BaseModel):
        name: str = ""
        bonus: Annotated[int, operator.add] = 0

    class Generous(Plain):
        bonus: Annotated[int, operator.add] = 5

    class Wider(Plain):
        notes: Annotated[list, operator.add] = []

    class Narrow(BaseModel):
        bonus: Annotated[int, operator.add] = 0

    class Numeric(Plain):
        name: int = 0

    def named(schema):
        return single(schema, lambda state: {"name": " Ada "})

    saver = stored(named(Plain), {})
    [edit] = difference(named(Trimmed), saver).edits
    assert (edit.path, edit.before, edit.after) == (("name",), " Ada ", "Ada")
    assert difference(named(Generous), saver).step.number == -1
    assert difference(named(Wider), saver) is None
    assert difference(named(Narrow), saver).edits[0].kind == "removed"
    assert "ValidationError" in difference(named(Numeric), saver).summary


@pytest.mark.parametrize("how", ["update_state", "Command"])
def test_edits_go_through_the_new_reducers(api, how):
    class Reversed(TypedDict):
        log: Annotated[list, lambda old, new: new + old]

    thread = Conversation(api, single(Log, ask("?")).compile(saver := InMemorySaver()))
    thread.invoke({"log": ["hi"]})
    thread.edit({"log": ["x"]}) if how == "update_state" else thread.invoke(
        Command(update={"log": ["x"]})
    )
    thread.answer("yes")
    assert difference(thread.graph, saver, live=["a"]) is None
    found = difference(single(Reversed, ask("?")), saver)
    assert found.step.number == 1 and found.edits[0].kind == "reordered"
    assert ("an edit" if how == "update_state" else "Command(update=)") in found.summary


def test_what_finished_before_an_edit_does_not_see_it():
    builder = parallel(Log, a=ask("?"), b=lambda state: {"log": [len(state["log"])]})
    builder.add_node("c", mark("c")).add_conditional_edges(
        "b", lambda s: "c" if s["log"][1:] else END
    )
    saver = stored(builder, {"log": []}, Command(update={"log": ["x"]}))
    assert difference(builder, saver, live="*") is None
    for given in (Command(resume="yes"), Command(update={"log": ["on a finished thread"]})):
        builder.compile(saver).invoke(given, CONFIG)
        assert difference(builder, saver) is difference(builder, saver, live="*") is None


def test_a_difference_inside_a_subgraph_and_in_a_send():
    def team(extra):
        inner = StateGraph(Log).add_node("w", lambda item: {"log": [item]})
        inner.add_conditional_edges(START, lambda state: [Send("w", n + extra) for n in (1, 2)])
        return single(Log, inner.compile(), merge="changes")

    found = difference(team(1), stored(team(0)))
    assert (found.kind, found.step.subgraph, found.step.number) == ("state", ["a"], 0)
    assert "the Sends differ" in found.summary


def test_what_is_made_up_in_each_run_is_no_difference():
    class State(MessagesState):
        events: Annotated[list, lambda old, new: [*old, {"at": str(uuid.uuid4()), "what": new}]]
        items: list

    def in_place(state):
        state["items"].append("edited")
        return {"events": "seen", "messages": [("ai", "Hello")]}

    builder = single(State, in_place)
    builder.add_conditional_edges("a", lambda state: END if state["items"] else "a")
    saver = stored(builder, {"messages": "Hi", "items": []})
    assert difference(builder, saver) is None
    assert difference(builder, saver, live=["a"]) is None


def test_a_thread_of_an_earlier_version():
    class Cents(TypedDict):
        cents: int
        log: Annotated[list, operator.add]

    def version_2(limit, migration=lambda s: {"cents": 100 * s["amount"], "log": s["log"]}):
        builder = chain(Cents, look=mark("look")).add_node("pay", dict).add_node("ask", dict)
        builder.add_conditional_edges("look", lambda s: "ask" if s["cents"] > limit else "pay")
        return builder.compile(version=2, migrations={1: migration})

    saver = stored(refunds(100), {"amount": 70})
    assert deploy.replay(version_2(10_000), saver, "t", live=["look"]).ok
    assert difference(version_2(100), saver).kind == "route"
    assert "KeyError" in difference(version_2(100, lambda s: s["absent"]), saver).detail


def test_steps_that_were_not_kept_are_no_pass():
    graph = refunds(100).compile(saver := InMemorySaver())
    graph.invoke({"amount": 1}, CONFIG, durability="exit")
    result = deploy.replay(graph, saver, "t")
    assert not result.ok and 'durability="exit"' in str(result)
    graph.invoke({"amount": 1}, CONFIG)
    assert deploy.replay(graph, saver, "t").steps == 3


def test_routers_get_the_stored_config_and_the_given_context():
    @dataclass
    class Context:
        tier: str

    def route(state, config, runtime):
        return (
            "a"
            if (config["configurable"]["region"], runtime.context.tier) == ("eu", "gold")
            else END
        )

    builder = StateGraph(Log, context_schema=Context).add_node("a", mark("a"))
    graph = builder.add_conditional_edges(START, route).compile(saver := InMemorySaver())
    config = {"configurable": {"thread_id": "t", "region": "eu"}}
    graph.invoke({"log": []}, config, context={"tier": "gold"})
    gold = {"context": {"tier": "gold"}}
    assert difference(graph, saver, **gold) is None
    assert difference(graph, saver, **gold, config={"region": "us"}).kind == "route"
    assert "router of '__start__' raises AttributeError" in difference(graph, saver).summary


# Live nodes


def agent(model, prompt="Be brief.", forecast="sunny", **options):
    @tool
    def weather(city: str):
        """The weather in a city."""
        model.calls.append(city)
        return forecast

    def think(state):
        return {
            "messages": [
                model.bind_tools([weather]).invoke([SystemMessage(prompt), *state["messages"]])
            ]
        }

    builder = chain(MessagesState, think=think).add_node("tools", ToolNode([weather]))
    builder.add_conditional_edges(
        "think", lambda s: "tools" if s["messages"][-1].tool_calls else END
    )
    return builder.add_edge("tools", "think").compile(**options)


def test_a_changed_prompt_is_caught_offline(api, tmp_path):
    thread = Conversation(
        api, agent(Scripted(), checkpointer=(saver := InMemorySaver()), record=True)
    )
    thread.invoke({"messages": "Oslo?"})
    analysis.export(saver, "t", file := tmp_path / "t.json")

    model = Scripted()
    assert assert_replays(agent(model, forecast="rain"), file, live=["think", "tools"]).steps == 4
    with raises(
        AssertionError, "step 1", "sends the model 'small' another request", "Be brief.", "Be kind."
    ):
        assert_replays(agent(model, "Be kind."), file, live=["think"])
    with raises(AssertionError, "temperature: 0 -> 0.5"):
        assert_replays(agent(Scripted(temperature=0.5)), file, live=["think"])
    assert model.calls == []

    result = deploy.replay(agent(model, "Be kind."), file, live=["think"], send=True)
    assert result.difference.kind == "request" and len(model.calls) == 1
    assert "Be kind." in result._repr_html_()
    with raises(ValueError, "did you mean 'think'"):
        assert_replays(agent(model), file, live=["thinks"])


def test_an_agent_in_a_live_node(api):
    def outer(model, prompt):
        @tool
        def weather(city: str):
            """The weather in a city."""
            return f"{interrupt('Look it up?')} in {city}"

        return single(MessagesState, create_react_agent(model, [weather], prompt=prompt))

    graph = outer(Scripted(), "Be brief.").compile(saver := InMemorySaver(), record=True)
    Conversation(api, graph).invoke({"messages": "Oslo?"})
    model = Scripted()
    assert difference(outer(model, "Be brief."), saver, live=["a/agent"]) is None
    Conversation(api, graph).answer("sun")
    for live in (["a"], ["a/agent"], ["tools"], "*"):
        assert difference(outer(model, "Be brief."), saver, live=live) is None
    assert difference(outer(model, "Be kind."), saver, live=["a"]).step.subgraph == []
    assert difference(outer(model, "Be kind."), saver, live=["agent"]).step.subgraph == ["a"]
    assert model.calls == []


def test_every_way_to_call_a_model():
    async def node(state):
        chunks = [each.content async for each in model.astream("one")]
        answers = [
            model.invoke("two"),
            await model.ainvoke("three"),
            *model.batch(["four", "five"]),
        ]
        first = next(iter(model.stream("six"))).content
        texts = [llm.invoke("seven"), "".join(llm.stream("eight"))]
        return {"log": ["".join(chunks), *(each.content for each in answers), first, *texts]}

    model, llm = Scripted(), FakeListLLM(responses=["7", "8"])
    graph = single(Log, node).compile(saver := InMemorySaver(), record=True)
    asyncio.run(graph.ainvoke({"log": []}, CONFIG))
    model, llm = Scripted(), FakeListLLM(responses=["other"])
    assert difference(graph, saver, live=["a"]) is None
    assert model.calls == []


def test_without_a_recording_nothing_goes_out_unless_asked():
    saver, model = InMemorySaver(), Scripted()
    agent(model, checkpointer=saver).invoke({"messages": "Hi"}, CONFIG)
    model.calls.clear()
    assert "record=True" in difference(agent(model), saver, live=["think"]).detail
    assert model.calls == []
    assert difference(agent(model), saver, live=["think"], send=True) is None
    assert len(model.calls) == 1


def test_a_routers_model_call_is_answered_and_a_dropped_call_is_told():
    def graph(model, checks=True):
        builder = single(Log, lambda state: (checks and model.invoke("check") and {}) or {})
        return builder.add_conditional_edges("a", lambda state: model.invoke("route") and END)

    saver, model = stored(graph(Scripted()), record=True), Scripted()
    assert difference(graph(model), saver) is None
    found = difference(graph(model, checks=False), saver, live=["a"])
    assert "no longer calls the model" in found.summary and model.calls == []


@pytest.mark.parametrize("record", [True, False])
def test_tasks_get_their_stored_results(api, record):
    ran = []

    @task
    def fetch(page):
        ran.append(page)
        return f"page {page}"

    def workflow(last):
        def read(state):
            pages = [fetch(1).result(), interrupt("More?"), fetch(last).result()]
            return {"log": pages}

        return single(Log, read)

    thread = Conversation(api, workflow(2).compile(saver := InMemorySaver(), record=record))
    thread.invoke({"log": []})
    thread.answer("yes")
    ran.clear()
    assert difference(workflow(2), saver, live=["a"]) is None
    found = difference(workflow(3), saver, live=["a"])
    assert found.kind == "request" and "task 'fetch'" in found.summary and ran == []


def test_the_environment_records_what_the_user_does_not_compile(monkeypatch):
    monkeypatch.setenv("FOLDGRAPH_RECORD", "1")
    model, saver = Scripted(), InMemorySaver()
    for graph, given in [
        (entrypoint(saver)(lambda text: model.invoke(text).content), "Hi"),
        (create_react_agent(model, [], checkpointer=saver), {"messages": "Hi"}),
    ]:
        saver.delete_thread("t")
        graph.invoke(given, CONFIG)
        assert deploy.replay(graph, saver, "t", live="*").ok
    assert len(model.calls) == 2


def test_failures_and_retries_are_replayed():
    @tool
    def lookup():
        """Fails, as an HTTP client does, with something that cannot be stored."""
        error = LookupError("gone")
        error.connection = threading.Lock()
        raise error

    def node(state):
        try:
            lookup.invoke({})
        except LookupError as error:
            return {"log": [str(error), model.invoke("sorry").content]}

    model, retry = Scripted(), RetryPolicy(initial_interval=0, jitter=False)
    saver = stored(single(Log, flaky(node, ConnectionError()), retry_policy=retry), record=True)
    lookup.func = None
    assert difference(single(Log, node), saver, live=["a"]) is None
    assert "raises KeyError" in difference(single(Log, fail(KeyError())), saver, live=["a"]).summary
    assert difference(single(Log, ask("?")), saver, live=["a"]).kind == "interrupt"


def test_the_step_that_a_thread_stopped_in():
    saver = stored(parallel(Log, a=ask("Pay?"), b=mark("b")))
    assert difference(parallel(Log, a=ask("Pay?"), b=mark("b")), saver, live="*") is None
    assert (
        "asks something"
        in difference(parallel(Log, a=ask("Sure?"), b=dict), saver, live="a").summary
    )
    assert "no longer pauses" in difference(parallel(Log, a=dict, b=dict), saver, live="a").summary
    assert (
        "writes something"
        in difference(parallel(Log, a=dict, b=mark("c")), saver, live="b").summary
    )

    with pytest.raises(KeyError):
        single(Log, fail(KeyError("k"))).compile(saver := InMemorySaver()).invoke({}, CONFIG)
    assert difference(single(Log, fail(KeyError("k"))), saver, live="a") is None
    assert "no longer fails" in difference(single(Log, dict), saver, live="a").summary


def test_a_live_nodes_clock_can_be_ignored():
    class Stamped(Log):
        at: str

    builder = single(Stamped, lambda state: {"at": str(uuid.uuid4()), "log": ["a"]})
    assert difference(builder, saver := stored(builder), live="a").kind == "state"
    assert difference(builder, saver, live="a", ignore=["at"]) is None


def test_a_recording_keeps_secrets_out(monkeypatch):
    @dataclass
    class Context:
        password: SecretStr

    @tool
    def login(user: str, api_key: str):
        """Log in."""
        return {"user": user, "access_token": "hush-returned"}

    def node(state, config, runtime):
        secrets = config["configurable"]["auth_token"], runtime.context.password.get_secret_value()
        model.invoke(
            f"{secrets} hush-environment hush-of-model",
            extra_headers={"Authorization": "hush-header"},
        )
        return {"log": [login.invoke({"user": "ada", "api_key": "hush-argument"})["user"]]}

    model = Scripted(api_key="hush-of-model")
    monkeypatch.setenv("SERVICE_API_KEY", "hush-environment")
    graph = single(Log, node).compile(saver := InMemorySaver(), record=True)
    config = {"configurable": {"thread_id": "t", "auth_token": "hush-config"}}
    graph.invoke({"log": []}, config, context=Context(SecretStr("hush-context")))
    thread = read_thread(saver, "t")
    everything = b"".join(
        b for each in thread.outlines.values() for b in thread.outcomes(each).values()
    )
    assert b"ada" in everything and b"hush" not in everything
    others = {"config": {"auth_token": "another-one"}, "context": Context(SecretStr("yet-another"))}
    assert difference(graph, saver, live="a", **others) is None


def as_dicts(state):
    return {"log": [{"role": "assistant", "content": Scripted().invoke(state["log"]).content}]}


def as_one_prompt(state):
    prompt = "\n".join(f"> {each['content']}" for each in state["log"])
    return {"log": [{"role": "assistant", "content": Scripted().invoke(prompt).content[-200:]}]}


@pytest.mark.long
@pytest.mark.parametrize("node", [None, as_dicts, as_one_prompt])
def test_recording_keeps_storage_linear(node):
    options, sizes = {"checkpointer": (saver := InMemorySaver()), "record": True}, []
    graph = (
        chain(Log, a=node, b=as_dicts).compile(**options) if node else agent(Scripted(), **options)
    )
    for turn in range(120):
        message = {"role": "user", "content": f"{turn} {uuid.uuid4().hex * 6}"}
        graph.invoke({"log" if node else "messages": [message]}, CONFIG)
        if turn % 40 == 39:
            sizes.append(analysis.size(saver, "t").stored_bytes)
    assert sizes[2] < 3.5 * sizes[0]
    assert node is not as_dicts or deploy.replay(graph, saver, "t", live="a").ok
    assert list(graph.get_state(CONFIG).values) == list(analysis.show(saver, "t").values)


def test_a_long_recording_in_another_librarys_saver():
    graph = agent(Scripted(), "Be brief. " * 500, checkpointer=TheirSaver(), record=True)
    for _ in range(2):
        graph.invoke({"messages": "Oslo?"}, CONFIG)
    assert [len(value) for value in graph.get_state(CONFIG).values.values()] == [8]


# The command

APP = """
from tests.deploy.test_replay import refunds

same, stricter = refunds(100), refunds(50)
"""


@pytest.fixture
def cli(tmp_path, monkeypatch):
    (tmp_path / "replayed_app.py").write_text(APP)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("FOLDGRAPH_DB", "a.db")
    with SqliteSaver.from_conn_string("a.db") as saver:
        graph = refunds(100).compile(saver)
        for amount in range(0, 200, 10):
            graph.invoke({"amount": amount}, {"configurable": {"thread_id": f"t{amount}"}})

    def run(name, *args):
        done = CliRunner().invoke(app, ["replay", "--against", f"replayed_app.py:{name}", *args])
        return done.exit_code, done.stdout or done.output

    yield run
    sys.modules.pop("replayed_app", None)


def test_the_command(cli, tmp_path):
    before = (tmp_path / "a.db").read_bytes()
    assert cli("same", "t70") == (0, "Thread t70: 3 steps replayed, with no difference.\n")
    code, told = cli("stricter", "t70")
    assert code == 1 and "differs at step 1" in told and "now goes to 'ask'" in told
    assert cli("same") == (0, "20 threads replayed, with no difference.\n")
    code, told = cli("stricter")
    assert code == 1 and told.endswith("This change reroutes 5 of 20 threads.\n")
    assert cli("stricter", "--status", "paused") == (0, "9 threads replayed, with no difference.\n")
    found = json.loads(cli("stricter", "--json")[1])
    assert (found["ok"], found["rerouted"], len(found["groups"][0]["threads"])) == (False, 5, 5)
    assert cli("same", "t7x")[0] == cli("same", "t70", "--live", "nobody")[0] == 2
    assert (tmp_path / "a.db").read_bytes() == before

    analysis.export("a.db", "t70", "t70.json")
    assert cli("stricter", "t70.json", "--live", "look") == cli("stricter", "t70")


@pytest.mark.parametrize("record", [False, True])
def test_a_server_keeps_costs_and_records_if_asked(tmp_path, record):
    db, given = tmp_path / "served.db", {"assistant_id": "agent", "input": {"messages": "Oslo?"}}
    with TestClient(
        Server({"agent": agent(Scripted())}, db=db, record=record),
        "http://localhost",
        client=("127.0.0.1", 1),
    ) as client:
        thread = client.post("/threads", json={}).json()["thread_id"]
        assert len(client.post(f"/threads/{thread}/runs/wait", json=given).json()["messages"]) == 4
    assert [(each.name, each.calls) for each in analysis.usage(db).models] == [("small", 2)]
    assert deploy.replay(agent(model := Scripted()), db, thread, live="*").ok == record
    assert model.calls == []
