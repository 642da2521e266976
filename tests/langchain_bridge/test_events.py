"""astream_events."""

import pytest
from langchain_core.callbacks import adispatch_custom_event
from langchain_core.output_parsers import StrOutputParser
from langchain_core.runnables import RunnableLambda

from tests.langchain_bridge.kit import THREAD, Engine, collect, mark, model, on_both


def events_of(graph, given=None, config=None, **options):
    return collect(graph.astream_events(given or {}, config, version="v2", **options))


def same_events(program):
    def without_results(e):  # a model's LLMResult has no plain form, and is LangChain's own
        return [each for each in program(e) if each["event"] != "on_chat_model_end"]

    return [(each["event"], each["name"]) for each in on_both(without_results, is_async=True)]


def test_nodes_models_routers_and_subgraphs():
    async def announce(state):
        await adispatch_custom_event("progress", {"done": 1})

    def program(e):
        ask = e.calling(model("a b"), "hi", lambda answer: {"x": len(answer.content)})
        inner = e.chain(i=lambda state: {"x": 5}).compile(name="Inner")
        builder = e.chain(ask=ask, inner=inner, announce=announce, last=mark("last"))
        return events_of(builder.add_conditional_edges("last", lambda state: e.END).compile())

    events = same_events(program)
    assert events.count(("on_chat_model_stream", "GenericFakeChatModel")) == 3
    assert ("on_custom_event", "progress") in events
    assert events[-2:] == [("on_chain_stream", "LangGraph"), ("on_chain_end", "LangGraph")]


def test_a_chain_as_a_node_streams_its_parts():
    def program(e):
        chain = RunnableLambda(lambda state: "hi") | model("a b") | StrOutputParser()
        events = events_of(e.chain(str, a=chain).compile(), "start")
        return [each["data"] for each in events if each["name"] in ("StrOutputParser", "a")]

    events = on_both(program)
    assert [each["chunk"] for each in events if "chunk" in each] == ["a", " ", "b", "a b"]


def test_a_pause():
    def program(e):
        builder = e.chain(a=mark("a"), b=lambda state: {"x": e.interrupt("?")})
        return events_of(builder.compile(checkpointer=e.InMemorySaver()), config=THREAD)

    assert same_events(program)[-2] == ("on_chain_stream", "LangGraph")


def test_filters_and_run_options():
    def program(e):
        graph = e.chain(a=mark("a"), b=mark("b")).compile()
        return events_of(graph, include_names=["LangGraph"], stream_mode="values")

    assert same_events(program).count(("on_chain_stream", "LangGraph")) == 2


def test_a_graph_inside_a_sequence():
    def program(e):
        graph = e.chain(a=mark("a")).compile()
        return events_of(RunnableLambda(lambda given: given, name="First") | graph)

    assert ("on_chain_stream", "a") in same_events(program)


def test_watching_events_changes_no_result():
    e, failures = Engine("foldgraph"), [ValueError()]

    def flaky(state):
        if failures:
            raise failures.pop()
        return {"log": ["retried"]}

    piped = RunnableLambda(lambda state: {}) | e.chain(i=mark("i")).compile()
    retried = RunnableLambda(flaky).with_retry(wait_exponential_jitter=False)
    last = events_of(e.chain(a=piped, b=retried).compile())[-1]
    assert last["data"]["output"] == {"log": ["i", "retried"]}


def test_the_graph_keeps_its_own_recursion_limit():
    e = Engine("foldgraph")
    builder = e.chain(a=lambda state: {"x": state["x"] + 1})
    graph = builder.add_conditional_edges("a", lambda s: "a" if s["x"] < 30 else e.END).compile()
    assert events_of(graph, {"x": 0})[-1]["data"]["output"]["x"] == 30
    assert e.chain(n=RunnableLambda(graph.invoke)).compile().invoke({"x": 0})["x"] == 30
    with pytest.raises(RecursionError, match="limit of 3"):
        events_of(graph.with_config(recursion_limit=3), {"x": 0})


def test_v3_is_refused():
    graph = Engine("foldgraph").chain(a=mark("a")).compile()
    with pytest.raises(NotImplementedError, match="version='v2'"):
        graph.astream_events({}, version="v3")
    with pytest.raises(NotImplementedError, match="version='v2'"):
        graph.stream_events({}, version="v3")
