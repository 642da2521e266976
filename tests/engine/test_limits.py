import asyncio
import time
from typing import TypedDict

import pytest

from foldgraph.errors import GraphDrained, GraphRecursionError, LimitExceededError
from foldgraph.graph import END, START, Limits, StateGraph
from foldgraph.runtime import RunControl
from foldgraph.types import RetryPolicy, Send
from tests.support import Log, chain, fail, mark, raises, single, write


class Agent(TypedDict):
    turns: int
    tool_calls: list


def endless():
    def think(state):
        return {"turns": state.get("turns", 0) + 1, "tool_calls": ["x"]}

    return chain(Agent, setup=write(), think=think, act=write()).add_edge("act", "think")


def test_n_nodes_need_a_limit_of_n_plus_one(api):
    calls = []
    graph = chain(Log, a=mark("a", calls), b=mark("b", calls))
    with raises(GraphRecursionError, "limit of 2", "just finished"):
        api.invoke(graph, {}, {"recursion_limit": 2})
    assert calls == ["a", "b"]
    assert api.invoke(graph, {}, {"recursion_limit": 3}) == {"log": ["a", "b"]}


@pytest.mark.parametrize(("config", "limit"), [({"recursion_limit": 25}, 25), (None, 10007)])
def test_the_error_names_the_cycle_and_the_keys_that_stopped_changing(config, limit):
    story = (f"limit of {limit}", "think -> act -> think", "'tool_calls' = ['x']")
    with raises(GraphRecursionError, *story) as caught:
        endless().compile().invoke({}, config)
    assert "setup" not in str(caught.value)
    assert "turns" not in str(caught.value)


def test_a_subgraph_counts_its_own_steps():
    child = chain(Log, a=write(), b=write(), c=write()).compile()
    graph = chain(Log, a=child, b=child, c=mark("c")).compile()
    assert graph.invoke({}, {"recursion_limit": 4}) == {"log": ["c"]}
    with raises(GraphRecursionError, "limit of 9", "think"):
        single(Agent, endless().compile()).compile().invoke({}, {"recursion_limit": 9})


@pytest.mark.parametrize("config", [{"recursion_limit": 0}, {"max_concurrency": 0}])
def test_a_senseless_setting_is_refused(config):
    with raises(ValueError, *config):
        endless().compile().invoke({}, config)


@pytest.mark.parametrize("limits", [{"seconds": 0}, {"visits": {"a": -1}}, {"state_bytes": "1"}])
def test_a_senseless_limit_is_refused(limits):
    with raises(ValueError, *limits):
        Limits(**limits)


def test_visits_allow_exactly_that_many_in_each_run(api):
    builder = single(Log, mark("a"))
    builder.add_conditional_edges("a", lambda state: END if len(state["log"]) == 3 else "a")
    graph = builder.compile(limits=Limits(visits={"a": 2}))
    for _ in range(2):
        assert api.invoke(graph, {"log": [0]}) == {"log": [0, "a", "a"]}
    with raises(LimitExceededError, "'a'", "2 visits", "a -> a"):
        api.invoke(graph, {})


def test_each_send_is_a_visit_and_none_runs_past_the_limit():
    calls = []
    builder = StateGraph(Log).add_node("w", mark("w", calls))
    builder.add_conditional_edges(START, lambda state: [Send("w", n) for n in range(3)])
    with raises(LimitExceededError, "'w'"):
        builder.compile(limits=Limits(visits={"w": 2})).invoke({})
    assert calls == []


def test_seconds_stop_a_sync_run_before_its_next_step(api):
    calls = []
    builder = chain(Log, slow=lambda state: time.sleep(0.06), next=mark("next", calls))
    with raises(LimitExceededError, "0.05 seconds"):
        api.invoke(builder.compile(limits=Limits(seconds=0.05)), {})
    assert calls == []


def test_seconds_cancel_an_async_node_past_its_retries_and_handler():
    async def hang(state):
        await asyncio.Event().wait()

    builder = single(Log, hang, retry_policy=RetryPolicy(), error_handler=mark("handler"))
    with raises(LimitExceededError, "'a'", "seconds"):
        asyncio.run(builder.compile(limits=Limits(seconds=0.02)).ainvoke({}))


def test_seconds_cut_the_wait_for_a_retry_short(api):
    builder = single(Log, fail(ConnectionError()), retry_policy=RetryPolicy(initial_interval=99))
    with raises(LimitExceededError, "seconds"):
        api.invoke(builder.compile(limits=Limits(seconds=0.02)), {})


def test_seconds_stop_a_subgraph_between_its_steps(api):
    child = single(Log, lambda state: time.sleep(0.005)).add_edge("a", "a").compile()
    graph = single(Log, child).compile(limits=Limits(seconds=0.02))
    with raises(LimitExceededError, "0.02 seconds"):
        api.invoke(graph, {}, {"recursion_limit": 200})


def test_state_bytes_name_the_writer_and_the_largest_key(api):
    builder = single(Log, write(log=["x" * 400])).add_edge("a", "a")
    with raises(LimitExceededError, "'a' in step 3", "'log'", "1,000"):
        api.invoke(builder.compile(limits=Limits(state_bytes=1000)), {})


def test_a_drain_lets_the_step_finish_and_starts_no_other(api):
    calls, control = [], RunControl()
    graph = chain(Log, a=lambda state: control.request_drain("deploy"), b=mark("b", calls))
    with raises(GraphDrained, "deploy"):
        api.invoke(graph, {}, control=control)
    assert calls == []


def test_a_subgraphs_handler_does_not_take_its_parents_time_limit(api):
    calls = []
    child = single(
        Log,
        fail(ConnectionError()),
        retry_policy=RetryPolicy(initial_interval=2),
        error_handler=mark("handler", calls),
    )
    with raises(LimitExceededError, "0.02 seconds"):
        api.invoke(single(Log, child.compile()).compile(limits=Limits(seconds=0.02)), {})
    assert calls == []


def test_a_handler_takes_a_subgraphs_own_limit(api):
    child = single(Log, write()).add_edge("a", "a").compile(limits=Limits(visits={"a": 2}))
    assert api.invoke(single(Log, child, error_handler=mark("handler")), {}) == {"log": ["handler"]}
