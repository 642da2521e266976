"""`RemoteGraph` against a real server, on its own and as a node."""

import inspect
import re
import uuid
from pathlib import Path
from typing import TypedDict

import langgraph.pregel.remote
import langsmith
import pytest
from langchain_core.messages import HumanMessage
from langgraph_sdk import get_client

from foldgraph.checkpoint.memory import InMemorySaver
from foldgraph.errors import StateWarning
from foldgraph.graph import MessagesState
from foldgraph.pregel import Pregel
from foldgraph.pregel.remote import RemoteException, RemoteGraph
from foldgraph.types import Command, Send, interrupt
from tests.remote import graphs
from tests.server.serving import Served
from tests.support import Api, Conversation, chain, raises

EMPTY = {"log": []}
PEER = langgraph.pregel.remote.RemoteGraph


class Plain(TypedDict):
    log: list


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("remote")
    names = [name for name, value in vars(graphs).items() if isinstance(value, Pregel)]
    targets = [f"{graphs.__file__}:{name}" for name in names]
    env = {"PYTHONPATH": str(Path(__file__).parents[2])}
    with Served(folder, *targets, "--db", folder / "server.db", env=env) as served:
        yield served


@pytest.fixture
def remote(server, api):
    def make(name, kind=RemoteGraph, **options):
        if not api.is_async:
            return kind(name, sync_client=server.client, **options)
        # Each call of `api` has a loop of its own, so no connection may be kept.
        client = get_client(url=server.url, api_key=None, headers={"connection": "close"})
        return kind(name, client=client, **options)

    return make


@pytest.fixture
def talk(api):
    return lambda graph: Conversation(api, graph, str(uuid.uuid4()))


def parent(**nodes):
    return chain(Plain, **nodes).compile(InMemorySaver())


def without_ids(value):
    text = re.sub(r"[0-9a-f]{8}-[0-9a-f-]{27}|[0-9a-f]{32}", "ID", repr(value))
    return re.sub(r"\d{4}-\d\d-\d\dT[^']*|(?<=, id=)('[^']*'|None)(?=\))", "", text)


def test_the_signatures_are_langgraphs():
    def parameters(method):
        return [(p.name, p.kind, p.default) for p in inspect.signature(method).parameters.values()]

    public = [name for name, value in vars(PEER).items() if inspect.isfunction(value)]
    for name in ["__init__", *(each for each in public if not re.match("_|.*_events", each))]:
        assert parameters(getattr(RemoteGraph, name)) == parameters(getattr(PEER, name)), name


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("steps", {}),
        ("steps", {"stream_mode": ["values", "custom"]}),
        ("nested", {"stream_mode": "custom", "subgraphs": True}),
        ("nested", {"stream_mode": ["updates"], "subgraphs": True}),
        ("asking", {"stream_mode": "values"}),
        ("asking", {"stream_mode": ["values", "updates"], "version": "v2"}),
        ("steps", {"interrupt_before": ["b"]}),
    ],
)
def test_streams_are_langgraphs(remote, talk, name, options):
    ours, theirs = (
        talk(remote(name, kind)).stream(EMPTY, **options) for kind in (RemoteGraph, PEER)
    )
    assert ours
    assert without_ids(ours) == without_ids(theirs)


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_results_are_langgraphs(remote, talk, version):
    ours, theirs = (
        talk(remote("asking", kind)).invoke(EMPTY, version=version) for kind in (RemoteGraph, PEER)
    )
    assert without_ids(ours) == without_ids(theirs)


def test_snapshots_are_langgraphs(server):
    config = {"configurable": {"thread_id": str(uuid.uuid4())}}
    ours, theirs = (
        kind("nested_asking", sync_client=server.client) for kind in (RemoteGraph, PEER)
    )
    ours.invoke(EMPTY, config)
    for subgraphs in (False, True):
        states = [each.get_state(config, subgraphs=subgraphs) for each in (ours, theirs)]
        assert states[0].next == ("inner",)
        assert repr(states[0]) == repr(states[1])


def test_a_url_is_enough_and_a_thread_is_optional(server, api):
    assert api.invoke(RemoteGraph("steps", url=server.url), EMPTY) == {"log": ["a", "b"]}


def test_messages_stream_token_by_token(api, remote):
    chunks = api.stream(remote("chat"), {"messages": [HumanMessage("?")]}, stream_mode="messages")
    assert "".join(token["content"] for token, _ in chunks) == "hi"
    assert chunks[0][1]["langgraph_node"] == "reply"


def test_config_and_context_reach_the_graph_without_live_objects(api, remote):
    graph = remote("configured", config={"tags": ["t"]}).with_config(configurable={"model": "m"})
    result = api.invoke(graph, EMPTY, {"configurable": {"pool": object()}}, context={"user": 1})
    assert result == {"log": ["m", ["t"], {"user": 1}]}


def test_pausing_editing_resuming_and_time_travel(remote, talk):
    thread = talk(remote("asking"))
    assert thread.invoke(EMPTY)["__interrupt__"][0]["value"] == "ok?"
    assert thread.questions == ["ok?"]
    assert thread.answer("yes") == {"log": ["a", "yes", "b"]}
    assert [each.next for each in thread.history(limit=2)] == [(), ("b",)]
    assert [each.next for each in thread.history(filter={"step": 1})] == [("ask",)]
    old = thread.before("b").config
    assert thread.state(at=old).values == {"log": ["a", "yes"]}
    assert thread.history(before=old)[0].next == ("ask",)
    fork = thread.edit({"log": ["edit"]}, as_node="ask", at=old)
    assert thread.edit({"log": ["later"]}) != fork
    assert thread.invoke(None, at=fork) == {"log": ["a", "yes", "edit", "b"]}


def test_all_parallel_questions_are_in_the_result(remote, talk):
    thread = talk(remote("together"))
    asked = thread.invoke(EMPTY, version="v2").interrupts
    assert thread.answer({each.id: each.value[0] for each in asked}) == {"log": ["x", "y"]}


def test_a_command_may_send(remote, talk):
    thread = talk(remote("steps"))
    thread.invoke(EMPTY)
    given = Command(update={"log": ["more"]}, goto=Send("b", EMPTY))
    assert thread.invoke(given) == {"log": ["a", "b", "more", "b"]}


def test_history_is_read_past_one_page(remote, talk, monkeypatch):
    monkeypatch.setattr("foldgraph.pregel.remote._HISTORY_PAGE", 2)
    thread = talk(remote("steps"))
    thread.invoke(EMPTY)
    assert [each.metadata["step"] for each in thread.history()] == [2, 1, 0, -1]
    assert len(thread.history(limit=3)) == 3


def test_drawing(server, api, remote):
    drawn = api.call(remote("nested"), "get_graph", xray=True)
    assert drawn.edges == graphs.nested.get_graph(xray=True).edges
    graph = parent(far=RemoteGraph("steps", sync_client=server.client))
    assert list(graph.get_graph(xray=True).nodes) == ["__start__", "__end__", "far:a", "far:b"]


def test_mistakes_say_what_to_do(api, remote):
    with raises(RemoteException, "ValueError", "no luck"):
        api.invoke(remote("failing"), EMPTY)
    with raises(ValueError, "'steps'", "url="):
        api.invoke(RemoteGraph("steps"), EMPTY)
    with raises(ValueError, "thread_id"):
        api.call(remote("steps"), "get_state", {})
    with raises(NotImplementedError, "update_state"):
        api.call(remote("steps"), "bulk_update_state", {}, [])


def test_tracing_headers_join_the_callers(server):
    sent = []
    graph = RemoteGraph("steps", url=server.url, distributed_tracing=True)
    graph.sync_client.http.client.event_hooks["request"].append(sent.append)
    with langsmith.tracing_context(enabled="local"), langsmith.trace("outer") as trace:
        graph.invoke(EMPTY, headers={"baggage": "a=b"})
    assert sent[0].headers["langsmith-trace"] == trace.dotted_order
    assert sent[0].headers["baggage"].startswith("a=b,langsmith-")


# As a node


def test_a_node_takes_the_state_and_writes_the_result(api, remote):
    graph = chain(MessagesState, far=remote("chat"))
    messages = api.invoke(graph, {"messages": [("user", "?")]})["messages"]
    assert [(each.type, each.content) for each in messages] == [("human", "?"), ("ai", "hi")]


@pytest.mark.parametrize(
    ("name", "questions", "log"),
    [
        ("asking", ["ok?"], ["a", 0, "b"]),
        ("nested_asking", ["ok?"], ["a", 0, "b"]),
        ("twice", ["first?", "second?", "third?"], ["a", 0, 1, 2]),
    ],
)
def test_the_parent_pauses_and_resumes_without_repeating_work(remote, talk, name, questions, log):
    thread = talk(parent(far=remote(name)))
    result = thread.invoke(EMPTY)
    for answer, question in enumerate(questions):
        assert thread.questions == [question]
        result = thread.answer(answer)
    assert result == {"log": log}


def test_parallel_questions_are_asked_in_turn(remote, talk):
    thread = talk(parent(far=remote("together")))
    thread.invoke(EMPTY)
    thread.answer(thread.questions[0][0])
    assert thread.answer(thread.questions[0][0]) == {"log": ["x", "y"]}


def test_a_remote_breakpoint_pauses_the_parent(remote, talk):
    thread = talk(parent(far=remote("stopping")))
    thread.invoke(EMPTY)
    assert thread.state().next == ("far",)
    assert thread.invoke(None) == {"log": ["a", "b"]}


def test_new_input_leaves_an_unanswered_question_behind(remote, talk):
    thread = talk(parent(far=remote("asking")))
    thread.invoke(EMPTY)
    with pytest.warns(StateWarning, match="dropped the interrupt"):
        thread.invoke({"log": ["new"]})
    assert thread.answer("yes") == {"log": ["a", "new", "a", "yes", "b"]}


def test_a_function_may_ask_before_its_call(server):
    far = RemoteGraph("asking", sync_client=server.client)

    def call(state, config):
        return {"log": [interrupt("before?"), *far.invoke(state, config)["log"]]}

    thread = Conversation(Api("sync"), parent(call=call), str(uuid.uuid4()))
    thread.invoke(EMPTY)
    thread.answer(1)
    assert thread.answer(2) == {"log": [1, "a", 2, "b"]}


@pytest.mark.parametrize("kind", [RemoteGraph, PEER])
def test_packages_can_ask_for_its_clients(kind):
    client = get_client(url="http://127.0.0.1:1")
    graph = kind("agent", client=client)
    assert graph._validate_client() is client
    with pytest.raises(ValueError, match="client"):
        graph._validate_sync_client()
