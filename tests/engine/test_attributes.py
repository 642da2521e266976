"""What programs read from a compiled graph, and assign to it."""

import asyncio
import threading
import time
from dataclasses import dataclass
from typing import TypedDict

import pytest
from langchain_core.messages import AIMessage

from foldgraph.checkpoint.memory import InMemorySaver
from foldgraph.config import get_config
from foldgraph.graph import START, Limits, MessagesState, StateGraph
from foldgraph.prebuilt import ToolNode
from foldgraph.store.memory import InMemoryStore
from foldgraph.types import Command, RetryPolicy
from tests.support import PATIENCE, Log, chain, fail, mark, parallel, raises, single, write

THREAD = {"configurable": {"thread_id": "1"}}


class Pair(TypedDict):
    shown: int
    secret: int


@dataclass
class Context:
    user: str


def test_a_node_runs_alone_with_what_it_asks_for(api):
    def node(state, config, runtime, store):
        assert get_config() is config
        return Command(update=[state, config["configurable"]["colour"], runtime.context, store])

    store = InMemoryStore()
    builder = StateGraph(Log, Context).add_node(node).add_edge(START, "node")
    builder.add_conditional_edges("node", fail(AssertionError("the router ran")))
    alone = builder.compile(InMemorySaver(), store=store).nodes["node"]
    result = api.call(alone, "invoke", {"any": 1}, {"colour": "red"}, context={"user": "u"})
    assert result == Command(update=[{"any": 1}, "red", Context("u"), store])
    with pytest.raises(RuntimeError):
        get_config()


def test_subgraphs_and_tool_nodes_run_alone(api):
    def double(number: int) -> int:
        """Double a number."""
        return 2 * number

    inner = chain(Log, x=mark("x")).compile()
    outer = single(Log, inner).compile().nodes["a"]
    assert api.call(outer, "invoke", {"log": ["in"]}) == {"log": ["in", "x"]}
    assert outer.subgraphs == [inner]

    tools = single(MessagesState, ToolNode([double])).compile().nodes["a"]
    asking = AIMessage("", tool_calls=[{"name": "double", "args": {"number": 2}, "id": "1"}])
    assert api.call(tools, "invoke", {"messages": [asking]})["messages"][0].content == "4"


def test_a_node_that_runs_alone_raises_its_own_error(api):
    with pytest.raises(ZeroDivisionError):
        api.call(single(Log, fail(ZeroDivisionError())).compile().nodes["a"], "invoke", {})


def test_a_graph_can_be_rebuilt_from_its_builder():
    policy = RetryPolicy(max_attempts=7)
    old = single(Log, mark("a"), retry_policy=policy)
    old.add_conditional_edges("a", lambda state: "done", {"done": "__end__"})
    [spec], [router] = old.nodes.values(), old.branches["a"].values()
    new = single(Log, spec.runnable, retry_policy=spec.retry_policy, timeout=spec.timeout)
    graph = new.add_conditional_edges("a", router.path, router.ends).compile()
    assert graph.invoke({}) == {"log": ["a"]}
    assert graph.nodes["a"].retry_policy == (policy,)


def test_stream_channels_narrow_streams_and_snapshots(api):
    graph = single(Pair, write(shown=1, secret=2)).compile(InMemorySaver())
    assert graph.stream_channels == graph.output_channels == ["shown", "secret"]
    graph.stream_channels = ["shown"]
    assert api.stream(graph, {}, THREAD, stream_mode=["updates", "values"]) == [
        ("updates", {"a": {"shown": 1}}),
        ("values", {"shown": 1}),
    ]
    assert api.call(graph, "get_state", THREAD).values == {"shown": 1}
    assert api.invoke(graph, {}, THREAD) == {"shown": 1, "secret": 2}


def test_output_channels_narrow_the_result(api):
    graph = single(Pair, write(shown=1, secret=2)).compile()
    graph.output_channels = ["shown"]
    assert api.invoke(graph, {}) == {"shown": 1}
    assert api.invoke(graph, {}, output_keys="secret") == 2
    assert api.stream(graph, {}) == [{"a": {"shown": 1, "secret": 2}}]


def test_an_assignment_that_would_do_nothing_is_refused():
    graph = single(Pair, write()).compile()
    with raises(ValueError, "stream_channels", "'shown'"):
        graph.stream_channels = ["shwon"]
    with raises(AttributeError, "set_node_defaults(retry_policy="):
        graph.retry_policy = [RetryPolicy()]


@pytest.mark.parametrize("limits", [None, Limits(seconds=3600)])
def test_step_timeout_cancels_an_async_node(limits):
    async def stuck(state):
        await asyncio.Event().wait()

    graph = single(Log, stuck, error_handler=mark("handled")).compile(limits=limits)
    graph.step_timeout = 0.5
    with raises(TimeoutError, "'a'", "step_timeout"):
        asyncio.run(graph.ainvoke({}))


def test_step_timeout_lets_a_sync_node_finish_and_keeps_its_result(api):
    calls = []

    def slow(state):
        time.sleep(0.6)
        return mark("slow", calls)(state)

    graph = chain(Log, slow=slow, after=mark("after", calls)).compile(InMemorySaver())
    graph.step_timeout = 0.5
    with raises(TimeoutError, "'slow'"):
        api.invoke(graph, {}, THREAD)
    graph.step_timeout = 3600
    assert api.invoke(graph, None, THREAD) == {"log": ["slow", "after"]}
    assert calls == ["slow", "after"]


def test_a_slow_reader_does_not_use_up_the_step_timeout():
    reading = threading.Event()
    builder = parallel(Log, a=mark("a"), b=lambda state: reading.wait(PATIENCE) and None)
    graph = builder.add_node("c", mark("c")).add_edge("b", "c").compile()
    graph.step_timeout = 1
    names = []
    for chunk in graph.stream({}):
        reading.set()
        names += chunk
        time.sleep(0 if "c" in chunk else 1.1)
    assert names == ["a", "b", "c"]
