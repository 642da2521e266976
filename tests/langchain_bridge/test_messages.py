"""stream_mode="messages"."""

import asyncio
import dataclasses
import threading
from typing import Annotated

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from pydantic import BaseModel

from tests.langchain_bridge.kit import THREAD, Engine, Recorder, model, on_both

HI = {"messages": [("user", "hi")]}


def answering(e, *answers, **settings):
    return e.calling(model(*answers, **settings), "hi", lambda answer: {"messages": [answer]})


def streamed(e, config=None, /, **nodes):
    graph = e.chain(e.MessagesState, **nodes).compile()
    return e.stream(graph, HI, config, stream_mode="messages")


def contents(chunks):
    return [message["content"] for message, _ in chunks]


@pytest.mark.parametrize("heard", [False, True], ids=["unheard", "heard"])
def test_tokens_come_once_with_their_node(is_async, heard):
    config = {"tags": ["T"], "metadata": {"m": 1}, "callbacks": [Recorder()] if heard else None}
    chunks = on_both(
        lambda e: streamed(e, config, a=answering(e, "a b"), b=answering(e, "c")), is_async
    )
    assert contents(chunks) == ["a", " ", "b", "c"]
    assert [metadata["langgraph_node"] for _, metadata in chunks] == ["a", "a", "a", "b"]


def test_a_model_that_cannot_stream_sends_its_whole_answer(is_async):
    chunks = on_both(lambda e: streamed(e, a=answering(e, "a b", disable_streaming=True)), is_async)
    assert contents(chunks) == ["a b"]


def test_returned_messages_come_unless_the_node_was_given_them(is_async):
    def program(e):
        return streamed(
            e,
            echo=lambda state: {"messages": [*state["messages"], AIMessage("new")]},
            single=lambda state: {"messages": HumanMessage("single")},
            command=lambda state: e.Command(update={"messages": [AIMessage("command")]}),
            several=lambda state: [e.Command(update={"messages": [AIMessage("several")]})],
            not_yet_a_message=lambda state: {"messages": [("ai", "tuple")]},
        )

    assert contents(on_both(program, is_async)) == ["new", "single", "command", "several"]


def test_a_streamed_message_has_the_id_that_the_state_keeps():
    e = Engine("foldgraph")
    builder = e.chain(e.MessagesState, a=lambda state: {"messages": [AIMessage("new")]})
    for graph in builder.compile(), builder.add_conditional_edges("a", lambda s: e.END).compile():
        chunks = dict(graph.stream(HI, stream_mode=["messages", "values"]))
        assert chunks["messages"][0].id == chunks["values"]["messages"][-1].id is not None


@pytest.mark.parametrize("kind", ["model", "dataclass"])
def test_other_kinds_of_state(kind):
    def program(e):
        messages = Annotated[list, e.add_messages]
        namespace = {"__annotations__": {"messages": messages}}
        State = type("State", (BaseModel,) if kind == "model" else (), namespace)
        State = State if kind == "model" else dataclasses.dataclass(State)
        graph = e.chain(State, a=lambda state: State(messages=[*state.messages, AIMessage("new")]))
        return e.stream(graph.compile(), HI, stream_mode="messages")

    assert contents(on_both(program)) == ["new"]


def test_a_list_as_the_state_and_an_update_in_pairs():
    e = Engine("foldgraph")
    graph = e.chain(Annotated[list, e.add_messages], a=lambda state: [*state, AIMessage("new")])
    chunks = e.stream(graph.compile(), HI["messages"], stream_mode="messages")
    chunks += streamed(e, a=lambda state: e.Command(update=[("messages", [AIMessage("pair")])]))
    assert [message.content for message, _ in chunks] == ["new", "pair"]


def test_nostream_hides_tokens_but_not_the_returned_message(is_async):
    def program(e):
        private = e.calling(model("se cret", tags=["nostream"]), "hi", lambda answer: None)
        return streamed(e, a=private, b=answering(e, "a b", tags=["nostream"]))

    assert contents(on_both(program, is_async)) == ["a b"]


def test_the_hidden_tag_hides_returned_messages_but_not_tokens():
    def program(e):
        own = lambda state: {"messages": [AIMessage("own")]}  # noqa: E731
        return streamed(e, {"tags": ["langsmith:hidden"]}, a=own, b=answering(e, "token"))

    assert contents(on_both(program)) == ["token"]


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize("subgraphs", [False, True])
def test_subgraphs(is_async, subgraphs, version):
    def program(e):
        inner = e.chain(e.MessagesState, i=answering(e, "a b", "c")).compile()
        graph = e.chain(e.MessagesState, s=inner, t=e.calling(inner, HI, lambda result: None))
        options = {"subgraphs": subgraphs, "version": version}
        return e.stream(graph.compile(), HI, stream_mode=["messages", "updates"], **options)

    assert len(on_both(program, is_async)) == (8 if subgraphs else 3)


def test_a_node_may_read_its_own_subgraphs_messages():
    def program(e):
        inner, read = e.chain(e.MessagesState, i=answering(e, "a b")).compile(), []
        outer = streamed(e, s=lambda state: read.extend(inner.stream(HI, stream_mode="messages")))
        return read, outer

    read, outer = on_both(program)
    assert (contents(read), outer) == (["a", " ", "b"], [])


def test_a_graph_on_a_thread_of_its_own_keeps_its_tokens():
    def program(e):
        inner = e.chain(e.MessagesState, i=answering(e, "a b"))
        inner = inner.compile(checkpointer=e.InMemorySaver())
        return streamed(e, s=lambda state: inner.invoke(HI, THREAD) and None, b=answering(e, "b"))

    assert contents(on_both(program)) == ["b"]


def test_a_command_to_the_parent_streams_no_messages():
    def program(e):
        def hand_off(state):
            return e.Command(graph=e.Command.PARENT, update={"messages": [AIMessage("over")]})

        return streamed(e, s=e.chain(e.MessagesState, i=hand_off).compile(), b=answering(e, "b"))

    assert contents(on_both(program)) == ["b"]


def test_a_routers_model_streams_too():
    def program(e):
        judge = model("stop")
        builder = e.chain(e.MessagesState, a=lambda state: {"messages": [AIMessage("own")]})
        builder.add_conditional_edges("a", lambda s: judge.invoke("?").content, {"stop": e.END})
        return e.stream(builder.compile(), HI, stream_mode="messages")

    assert contents(on_both(program)) == ["stop", "own"]


def test_tasks_stream_as_part_of_their_entrypoint():
    def program(e):
        ask = e.task(lambda: model("a b").invoke("hi"), name="ask")
        main = e.entrypoint()(lambda given: [ask().result(), AIMessage("end")])
        chunks = e.stream(main, 1, stream_mode="messages", subgraphs=True)
        return [(ns, message.content) for ns, (message, _) in chunks]

    assert on_both(program) == [[[], "a"], [[], " "], [[], "b"], [[], "end"]]


def test_parallel_nodes_keep_their_tokens_apart(is_async):
    e = Engine("foldgraph", is_async)
    builder = e.StateGraph(e.MessagesState)
    for name in "abc":
        builder.add_node(name, answering(e, f"{name} {name}")).add_edge(e.START, name)
    text = dict.fromkeys("abc", "")
    for message, metadata in e.stream(builder.compile(), HI, stream_mode="messages"):
        text[metadata["langgraph_node"]] += message.content
    assert text == {"a": "a a", "b": "b b", "c": "c c"}


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("form", ["sync", "async", "sync node in an async run"])
def test_tokens_arrive_while_their_node_still_runs(form, nested):
    e, first_was_read = Engine("foldgraph"), threading.Event()

    def node(state):
        model("a").invoke("hi")
        assert first_was_read.wait(5)

    async def async_node(state):
        await model("a").ainvoke("hi")
        assert await asyncio.to_thread(first_was_read.wait, 5)

    graph = e.chain(e.MessagesState, a=async_node if form == "async" else node).compile()
    graph = e.chain(e.MessagesState, s=graph).compile() if nested else graph
    options = {"stream_mode": "messages", "subgraphs": nested}

    async def read():
        async for _ in graph.astream(HI, **options):
            first_was_read.set()

    if form == "sync":
        for _ in graph.stream(HI, **options):
            first_was_read.set()
    else:
        asyncio.run(read())
    assert first_was_read.is_set()


def test_print_mode(capsys):
    e = Engine("foldgraph")
    e.chain(e.MessagesState, a=answering(e, "word")).compile().invoke(HI, print_mode="messages")
    assert capsys.readouterr().out.count("[messages] (AIMessageChunk(content='word'") == 1
