"""What callback handlers are told."""

import asyncio
import contextlib
import uuid
from unittest.mock import MagicMock

import pytest
from langchain_core.callbacks import (
    BaseCallbackManager,
    adispatch_custom_event,
    get_usage_metadata_callback,
)
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langchain_core.tracers import LangChainTracer
from langchain_core.tracers.context import collect_runs, tracing_v2_enabled
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langsmith import traceable

from foldgraph.errors import NodeTimeoutError
from tests.langchain_bridge.kit import THREAD, Engine, Log, Recorder, mark, model, on_both, paths


def recorded(engine, graph, *inputs, raises=None, **config):
    recorder = Recorder()
    for given in inputs:
        with pytest.raises(raises) if raises else contextlib.nullcontext():
            engine.invoke(graph, given, {"callbacks": [recorder], **config})
    return recorder.events


def boom(state):
    raise ValueError("boom")


@tool
def double(x: int) -> int:
    """Twice x."""
    return 2 * x


def test_models_tools_routers_and_runnables_hang_below_their_node(is_async):
    def onward(state):
        return "tool"

    def program(e):
        builder = e.StateGraph(Log)
        ask = e.calling(model("a b"), "hi", lambda answer: {"log": [answer.content]})
        builder.add_node("ask", ask, metadata={"own": 1})
        builder.add_node("tool", e.calling(double, {"x": 2}, lambda x: {"x": x}))
        builder.add_node("last", RunnableLambda(mark("last"), name="Last"))
        builder.add_conditional_edges(e.START, lambda state: "ask")
        builder.add_conditional_edges("ask", onward)
        builder.add_conditional_edges("ask", RunnableLambda(lambda state: e.END, name="Stop"))
        graph = builder.add_edge("tool", "last").compile(checkpointer=e.InMemorySaver())
        return recorded(e, graph, {"x": 0}, tags=["T"], metadata={"m": 1}, run_name="G", **THREAD)

    assert paths(on_both(program, is_async))[3:] == [
        "/G/ask",
        "/G/ask/GenericFakeChatModel",
        "/G/ask/onward",
        "/G/ask/Stop",
        "/G/tool",
        "/G/tool/double",
        "/G/last",
        "/G/last/Last",
    ]


def test_a_sync_node_on_a_worker_thread_keeps_its_place():
    def program(e):
        graph = e.chain(a=lambda state: {"x": double.invoke({"x": 1})}).compile()
        return recorded(e, graph, {})

    assert paths(on_both(program, is_async=True))[-1] == "/LangGraph/a/double"


def test_a_config_passed_by_hand_gives_the_same_tree():
    def node(state, config):
        return {"x": double.invoke({"x": 1}, config)}

    events = on_both(lambda e: recorded(e, e.chain(a=node).compile(), {}))
    assert paths(events)[-1] == "/LangGraph/a/double"


def test_subgraphs_join_the_tree_however_they_are_called(is_async):
    def program(e):
        inner = e.chain(i=lambda state: {"x": 1}).compile(name="Inner")

        @tool
        def delegate() -> dict:
            """Runs the inner graph."""
            return inner.invoke({})

        piped = RunnableLambda(lambda state: {}, name="Empty") | inner
        outer = e.chain(a=inner, b=e.calling(inner, {}), c=e.calling(delegate, {}), d=piped)
        outer.add_conditional_edges("d", piped | RunnableLambda(lambda state: e.END, name="End"))
        return recorded(e, outer.compile(name="G"), {})

    assert [path for path in paths(on_both(program, is_async)) if path.endswith("/i")] == [
        "/G/a/Inner/i",
        "/G/b/Inner/i",
        "/G/c/delegate/Inner/i",
        "/G/d/Inner/i",
        "/G/d/RunnableSequence/Inner/i",
    ]


def test_subgraphs_of_subgraphs():
    def program(e):
        graph = e.chain(c=e.calling(model("a"), "hi", lambda answer: None)).compile(name="C")
        graph = e.chain(a=e.chain(b=graph).compile(name="B")).compile(name="A")
        return recorded(e, graph, {})

    assert paths(on_both(program))[-1] == "/A/a/B/b/C/c/GenericFakeChatModel"


def test_a_graph_on_a_thread_of_its_own_still_joins_the_tree():
    def program(e):
        inner = e.chain(i=mark("i")).compile(checkpointer=e.InMemorySaver(), name="Inner")
        graph = e.chain(a=lambda state: inner.invoke({}, THREAD)).compile(name="G")
        return paths(recorded(e, graph, {}))

    assert on_both(program)[-1] == "/G/a/Inner/i"


def test_handlers_bound_to_a_subgraph_hear_it_too():
    e, own = Engine("foldgraph"), Recorder()
    inner = e.chain(i=mark("i")).compile(name="Inner").with_config(callbacks=[own])
    graph = e.chain(a=lambda state, config: inner.invoke({}, config)).compile(name="G")
    assert paths(recorded(e, graph, {}))[-1] == "/G/a/Inner/i"
    assert [event[1] for event in own.events if event[0] == "start"] == ["Inner", "i"]


def test_errors_retries_and_handlers(is_async):
    def program(e):
        retry = e.RetryPolicy(retry_on=ValueError, max_attempts=2, initial_interval=0, jitter=False)
        builder = e.StateGraph(Log).add_edge(e.START, "a")
        builder.add_node("a", boom, retry_policy=retry, error_handler=mark("handled"))
        events = recorded(e, builder.compile(), {})
        events += recorded(e, e.chain(b=boom).compile(), {}, raises=ValueError)
        return [event[:6] for event in events]  # a handler has its node's namespace here

    kinds = " ".join(event[0] for event in on_both(program, is_async))
    assert kinds == "start start error start error start end end start start error error"


def test_an_error_handler_runs_in_its_nodes_namespace():
    e = Engine("foldgraph")
    builder = e.StateGraph(Log).add_node("a", boom, error_handler=mark("h")).add_edge(e.START, "a")
    node, handler = [each[6] for each in recorded(e, builder.compile(), {})[1:4:2]]
    assert handler == node | {"langgraph_node": "__error_handler__a"}


def test_a_pause_is_an_error_inside_and_an_end_outside(is_async):
    def program(e):
        inner = e.chain(i=lambda state: {"x": e.interrupt("?")}).compile()
        graph = e.chain(s=inner).compile(checkpointer=e.InMemorySaver())
        return recorded(e, graph, {}, e.Command(resume=2), **THREAD)

    events = on_both(program, is_async)
    assert [event[0] for event in events[4:8]] == ["error", "error", "error", "end"]
    assert events[-1][2] == {"log": [], "x": 2}


def test_a_command_to_the_parent(is_async):
    def program(e):
        inner = e.chain(i=lambda state: e.Command(graph=e.Command.PARENT, update={"x": 2}))
        return recorded(e, e.chain(s=inner.compile()).compile(), {})

    assert on_both(program, is_async)[-1][2] == {"log": [], "x": 2}


def test_each_send_is_a_run():
    def program(e):
        builder = e.StateGraph(Log).add_node("work", lambda n: {"log": [n]})
        builder.add_conditional_edges(e.START, lambda state: [e.Send("work", n) for n in (1, 2)])
        events = recorded(e, builder.compile(), {})
        starts = [each for each in events if each[1] == "work"]
        return sorted((each[4], each[5], each[6]["langgraph_path"]) for each in starts)

    assert [start[0] for start in on_both(program)] == [1, 2]


def test_tasks_hang_below_their_entrypoint():
    def program(e):
        @e.task
        def add(a, b=0):
            return double.invoke({"x": a + b})

        @e.entrypoint()
        def main(n):
            return add(n, b=2).result()

        return [event[:6] for event in recorded(e, main, 1)]

    assert paths(on_both(program))[-1] == "/LangGraph/main/add/double"


def test_run_id_is_the_graphs_alone():
    e, run_id = Engine("foldgraph"), uuid.uuid4()
    graph = e.chain(s=e.chain(i=mark("i")).compile()).compile()
    starts = [event for event in recorded(e, graph, {}, run_id=run_id) if event[0] == "start"]
    assert [event[2] == run_id for event in starts] == [True, False, False, False]


def test_a_dropped_stream_ends_its_run():
    def program(e):
        recorder = Recorder()
        chunks = e.chain(a=mark("a"), b=mark("b")).compile().stream({}, {"callbacks": [recorder]})
        next(chunks)
        chunks.close()
        return recorder.events

    assert on_both(program)[-1][2] == "GeneratorExit"


def test_handlers_from_context_managers_are_heard():
    graph = Engine("foldgraph").chain(a=mark("a")).compile()
    with collect_runs() as collector:
        graph.invoke({})
    assert [run.name for run in collector.traced_runs] == ["LangGraph"]


def test_a_handler_that_instrumentation_adds_to_every_manager_is_heard(monkeypatch):
    recorder, original = Recorder(), BaseCallbackManager.__init__

    def instrumented(manager, *args, **kwargs):
        original(manager, *args, **kwargs)
        manager.add_handler(recorder, inherit=True)

    monkeypatch.setattr(BaseCallbackManager, "__init__", instrumented)
    Engine("foldgraph").chain(a=mark("a")).compile().invoke({})
    assert paths(recorder.events) == ["/LangGraph", "/LangGraph/a"]


def test_usage_is_counted_across_nodes():
    e = Engine("foldgraph")
    usage = {"input_tokens": 1, "output_tokens": 2, "total_tokens": 3}
    answer = AIMessage("a", usage_metadata=usage, response_metadata={"model_name": "m"})
    ask = e.calling(model(answer, answer), "hi", lambda answer: None)
    with get_usage_metadata_callback() as counter:
        e.chain(a=ask, b=ask).compile().invoke({})
    assert counter.usage_metadata["m"]["total_tokens"] == 6


def sent_to_langsmith(client):
    return {call.kwargs["name"]: call.kwargs for call in client.create_run.mock_calls}


def test_langsmith_gets_the_tree_with_traceable_functions_and_no_secrets():
    client = MagicMock()

    @traceable
    def helper():
        return 1

    def first(state):
        return "__end__"

    def second(state):
        return "__end__"

    builder = Engine("foldgraph").chain(a=lambda state: {"x": helper()})
    graph = builder.add_conditional_edges("a", first).add_conditional_edges("a", second).compile()
    with tracing_v2_enabled(client=client):
        graph.invoke({}, {"configurable": {"user": "u", "api_key": "s"}})
    runs = sent_to_langsmith(client)
    for name in ("helper", "first", "second"):
        assert runs[name]["parent_run_id"] == runs["a"]["id"]
    assert runs["a"]["extra"]["metadata"]["user"] == "u"
    assert "api_key" not in runs["a"]["extra"]["metadata"]


def with_policy(e, process):
    policy = e.TracePolicy(process_inputs=process, process_outputs=process)
    builder = e.StateGraph(Log).add_node("a", mark("a"), trace_policy=policy)
    recorder, tracer = Recorder(), RunCollectorCallbackHandler()
    e.invoke(builder.add_edge(e.START, "a").compile(), {"x": 1}, {"callbacks": [recorder, tracer]})
    node = tracer.traced_runs[0].child_runs[0]
    return node.inputs, node.outputs, recorder.events[1][4]


def test_a_trace_policy_shapes_what_tracers_record(is_async):
    assert on_both(lambda e: with_policy(e, lambda value: {"keys": len(value)}), is_async) == [
        {"keys": 2},
        {"keys": 1},
        {"log": [], "x": 1},
    ]


def test_a_failing_trace_policy_records_nothing(caplog):
    assert with_policy(Engine("foldgraph"), boom)[:2] == ({}, {})
    assert "TracePolicy processor raised" in caplog.text


def test_a_trace_policy_reaches_langsmith():
    e, client = Engine("foldgraph"), MagicMock()
    policy = e.TracePolicy(process_inputs=lambda state: {"hidden": True})
    graph = e.StateGraph(Log).add_node("a", mark("a"), trace_policy=policy).add_edge(e.START, "a")
    graph.compile().invoke({"x": 1}, {"callbacks": [LangChainTracer(client=client)]})
    assert sent_to_langsmith(client)["a"]["inputs"] == {"hidden": True}


@pytest.mark.parametrize("breakpoint", [None, "interrupt_before", "interrupt_after"])
def test_graph_handlers_hear_pauses_and_resumes(breakpoint, is_async):
    def program(e):
        heard = []

        class Handler(e.GraphCallbackHandler):
            def on_interrupt(self, event):
                heard.append(("interrupt", event))

            async def on_resume(self, event):
                heard.append(("resume", event))

        asks = e.chain(i=lambda state: {"x": e.interrupt("?")}).compile()
        builder = e.chain(a=mark("a") if breakpoint else asks, b=mark("b"))
        stops = {breakpoint: ["a"]} if breakpoint else {}
        graph = builder.compile(checkpointer=e.InMemorySaver(), **stops)
        config = {"callbacks": [Handler()], **THREAD}
        e.invoke(graph, {}, config)
        paused_at = graph.get_state(THREAD).config["configurable"]["checkpoint_id"]
        e.invoke(graph, None if breakpoint else e.Command(resume=1), config)
        return heard, paused_at

    heard, paused_at = on_both(program, is_async)
    assert [(kind, event["status"], event["checkpoint_id"]) for kind, event in heard[:2]] == [
        ("interrupt", breakpoint or "pending", paused_at),
        ("resume", "pending", paused_at),
    ]


@pytest.mark.parametrize("callbacks", [None, [Recorder()]], ids=["unheard", "heard"])
def test_callback_events_keep_an_idle_node_alive(callbacks):
    e = Engine("foldgraph")

    async def busy(state):
        for _ in range(12):
            await asyncio.sleep(0.03)
            await RunnableLambda(report).ainvoke(None)
        return {"x": 1}

    async def report(_):
        await adispatch_custom_event("progress", {})

    def run(refresh_on):
        timeout = e.TimeoutPolicy(idle_timeout=0.25, refresh_on=refresh_on)
        graph = e.StateGraph(Log).add_node("a", busy, timeout=timeout).add_edge(e.START, "a")
        return asyncio.run(graph.compile().ainvoke({}, {"callbacks": callbacks}))

    assert run("auto")["x"] == 1
    with pytest.raises(NodeTimeoutError):
        run("heartbeat")


def test_an_edit_of_the_state_is_not_a_run():
    def program(e):
        recorder = Recorder()
        graph = e.chain(a=mark("a")).compile(checkpointer=e.InMemorySaver())
        graph.update_state({"callbacks": [recorder], **THREAD}, {"x": 1})
        return graph.get_state(THREAD).values["x"], recorder.events

    assert on_both(program) == [1, []]


def test_a_bare_handler_is_refused():
    graph = Engine("foldgraph").chain(a=mark("a")).compile()
    with pytest.raises(TypeError, match="list of handlers"):
        graph.invoke({}, {"callbacks": Recorder()})
