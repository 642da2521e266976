"""Retries, error handlers and timeouts."""

import asyncio
import pickle
import time
from datetime import timedelta

import pytest

from foldgraph.errors import NodeCancelledError, NodeError, NodeTimeoutError
from foldgraph.graph import END, START, StateGraph
from foldgraph.types import Command, RetryPolicy, Send, TimeoutPolicy, interrupt
from tests.support import AT_ONCE, Log, chain, fail, flaky, mark, parallel, raises, single


def attempts(api, error, policy=AT_ONCE):
    seen = []

    def node(state, runtime):
        seen.append(runtime.execution_info.node_attempt)
        raise error

    with pytest.raises(type(error)):
        api.invoke(single(Log, node, retry_policy=policy), {})
    return seen


@pytest.mark.parametrize("kind", [ConnectionError, ConnectionResetError, Exception])
def test_the_default_policy_tries_three_times(api, kind):
    assert attempts(api, kind()) == [1, 2, 3]


@pytest.mark.parametrize("kind", [ValueError, KeyError, RuntimeError, OSError, TimeoutError])
def test_the_default_policy_leaves_errors_of_logic_alone(api, kind):
    assert attempts(api, kind()) == [1]


@pytest.mark.parametrize(
    "retry_on", [LookupError, (OSError, KeyError), [KeyError], lambda error: error.args == (1,)]
)
def test_retry_on_is_a_class_several_or_a_predicate(api, retry_on):
    policy = AT_ONCE._replace(retry_on=retry_on, max_attempts=2)
    assert attempts(api, KeyError(1), policy) == [1, 2]
    assert attempts(api, ValueError(2), policy) == [1]


def test_the_first_policy_that_fits_applies(api):
    policies = [
        AT_ONCE._replace(retry_on=kind, max_attempts=most)
        for kind, most in [(OSError, 5), (KeyError, 2), (Exception, 4)]
    ]
    assert attempts(api, KeyError(), policies) == [1, 2]


def test_waits_grow_by_the_backoff_factor(api):
    times = []

    def node(state):
        times.append(time.monotonic())
        raise ConnectionError

    policy = RetryPolicy(initial_interval=0.01, backoff_factor=3, jitter=False)
    with pytest.raises(ConnectionError):
        api.invoke(single(Log, node, retry_policy=policy), {})
    assert times[1] - times[0] >= 0.01
    assert times[2] - times[1] >= 0.03


def test_a_routers_failure_reruns_its_node(api):
    calls = []
    graph = single(Log, mark("a", calls), retry_policy=AT_ONCE)
    graph.add_conditional_edges("a", flaky(lambda state: END, ConnectionError()))
    assert (api.invoke(graph, {}), calls) == ({"log": ["a"]}, ["a", "a"])


def test_a_pause_is_neither_retried_nor_handled(api):
    calls = []
    graph = single(
        Log,
        lambda state: calls.append(1) or interrupt("?"),
        retry_policy=AT_ONCE._replace(retry_on=Exception),
        error_handler=mark("handler", calls),
    )
    assert api.invoke(graph, {})["__interrupt__"][0].value == "?"
    assert calls == [1]


def test_a_handler_stands_in_after_the_retries_and_the_nodes_edges_do_not_fire(api):
    calls, broken = [], ConnectionError()

    def node(state):
        calls.append("a")
        raise broken

    def handler(state, error: NodeError):
        return {"log": [(error.node, error.error)]}

    graph = single(Log, node, retry_policy=AT_ONCE, error_handler=handler)
    graph.add_node("b", mark("b")).add_edge("a", "b")
    assert api.stream(graph, {}) == [{"__error_handler__a": {"log": [("a", broken)]}}]
    assert calls == ["a"] * 3


def test_a_handler_chooses_what_follows_and_siblings_go_on(api):
    graph = single(Log, fail(ValueError()), error_handler=lambda state: Command(goto="repair"))
    graph.add_node("b", mark("b")).add_edge(START, "b").add_node("repair", mark("repair"))
    assert api.invoke(graph, {}) == {"log": ["b", "repair"]}


def test_the_handler_of_a_send_gets_its_argument(api):
    graph = StateGraph(Log).add_node(
        "w", lambda n: {"log": [1 // n]}, error_handler=lambda n: {"log": [f"not {n}"]}
    )
    graph.add_conditional_edges(START, lambda state: [Send("w", 0), Send("w", 1)])
    assert api.invoke(graph, {}) == {"log": ["not 0", 1]}


def test_a_handler_that_fails_shows_both_errors(api):
    first = ValueError("first")
    with raises(KeyError, "__error_handler__a") as caught:
        api.invoke(single(Log, fail(first), error_handler=fail(KeyError("second"))), {})
    assert caught.value.__context__ is first


def test_defaults_apply_to_each_node_without_its_own_setting(api):
    graph = parallel(Log, a=flaky(mark("a"), ConnectionError()), b=fail(ValueError()))
    graph.set_node_defaults(retry_policy=AT_ONCE).set_node_defaults(error_handler=mark("default"))
    graph.add_node("c", fail(ValueError()), error_handler=mark("own")).add_edge(START, "c")
    assert api.invoke(graph, {}) == {"log": ["a", "default", "own"]}


def test_an_error_that_is_falsy_still_fails_the_run(api):
    class Problems(Exception):
        def __len__(self):
            return 0

    graph = parallel(Log, a=fail(Problems()), b=mark("b"))
    with pytest.raises(Problems):
        api.invoke(graph, {})
    with pytest.raises(Problems):
        api.batch(graph, [{}])


@pytest.mark.parametrize("arrange", [chain, parallel])
def test_a_stray_stop_iteration_is_an_error_and_not_the_end_of_the_stream(api, arrange):
    with pytest.raises((RuntimeError, StopIteration)):
        api.stream(arrange(Log, a=mark("a"), b=lambda state: next(iter(()))), {})


async def hang(state):
    await asyncio.Event().wait()


def run(builder):
    return asyncio.run(builder.compile().ainvoke({}))


@pytest.mark.parametrize(
    "timeout", [0.01, timedelta(milliseconds=10), TimeoutPolicy(run_timeout=0.01, idle_timeout=9)]
)
def test_a_timeout_cancels_the_node_and_names_it(timeout):
    with raises(NodeTimeoutError, "'a'", "run timeout of 0.01s") as caught:
        run(single(Log, hang, timeout=timeout))
    assert (caught.value.node, caught.value.kind) == ("a", "run")


def test_each_attempt_has_its_own_time_and_a_handler_takes_the_last_timeout():
    seen = []

    async def node(state, runtime):
        seen.append(runtime.execution_info.node_attempt)
        await hang(state)

    def handler(state, error):
        return {"log": [type(error.error)]}

    graph = single(Log, node, timeout=0.01, retry_policy=AT_ONCE, error_handler=handler)
    assert (run(graph), seen) == ({"log": [NodeTimeoutError]}, [1, 2, 3])


def test_a_send_and_a_subgraph_may_have_a_timeout():
    builder = StateGraph(Log).add_node("w", hang)
    builder.add_conditional_edges(START, lambda state: Send("w", 1, timeout=0.01))
    with raises(NodeTimeoutError, "'w'"):
        run(builder)
    with raises(NodeTimeoutError, "'a'"):
        run(single(Log, parallel(Log, x=hang, y=hang).compile(), timeout=0.01))


def test_a_nodes_own_timeout_error_is_left_as_it_is():
    async def node(state):
        await asyncio.wait_for(hang(state), 0.001)

    with pytest.raises(TimeoutError):
        run(single(Log, node, timeout=9))


@pytest.mark.parametrize(
    ("refresh_on", "sign", "survives"),
    [
        ("auto", lambda runtime: runtime.heartbeat(), True),
        ("auto", lambda runtime: runtime.stream_writer(1), True),
        ("auto", lambda runtime: None, False),
        ("heartbeat", lambda runtime: runtime.heartbeat(), True),
        ("heartbeat", lambda runtime: runtime.stream_writer(1), False),
    ],
)
def test_signs_of_life_put_an_idle_timeout_off(refresh_on, sign, survives):
    async def node(state, runtime):
        until = time.monotonic() + 0.15
        while time.monotonic() < until:
            sign(runtime)
            await asyncio.sleep(0)
        return {"log": ["done"]}

    def handler(state, error):
        return {"log": [error.error.kind]}

    timeout = TimeoutPolicy(idle_timeout=0.1, refresh_on=refresh_on)
    out = run(single(Log, node, timeout=timeout, error_handler=handler))
    assert out == {"log": ["done" if survives else "idle"]}


@pytest.mark.parametrize("arrange", [chain, parallel])
def test_a_node_that_raises_cancelled_error_by_itself_fails_the_run(arrange):
    async def node(state):
        raise asyncio.CancelledError

    with raises(NodeCancelledError, "'b'"):
        run(arrange(Log, a=mark("a"), b=node))


@pytest.mark.parametrize(
    "error", [NodeTimeoutError("a", 1.0, kind="run", run_timeout=1), NodeCancelledError("a")]
)
def test_errors_survive_the_way_out_of_a_worker_process(error):
    assert str(pickle.loads(pickle.dumps(error))) == str(error)


@pytest.mark.parametrize(("status", "expected"), [(503, [1, 2, 3]), (404, [1])])
def test_the_default_policy_retries_only_the_servers_http_errors(api, status, expected):
    httpx = pytest.importorskip("httpx")
    error = httpx.HTTPStatusError("failed", request=None, response=httpx.Response(status))
    assert attempts(api, error) == expected


def test_the_steps_of_a_subgraph_are_signs_of_life():
    async def step(state):
        await asyncio.sleep(0)

    until = time.monotonic() + 0.3
    child = single(Log, step)
    child.add_conditional_edges(
        "a", lambda s: time.sleep(0.005) or ("a" if time.monotonic() < until else END)
    )
    builder = single(Log, child.compile(), timeout=TimeoutPolicy(idle_timeout=0.2))
    assert run(builder.add_node("b", mark("b")).add_edge("a", "b")) == {"log": ["b"]}


def test_an_empty_list_of_policies_opts_out_of_the_default(api):
    graph = single(Log, flaky(mark("a"), ConnectionError()), retry_policy=[])
    with pytest.raises(ConnectionError):
        api.invoke(graph.set_node_defaults(retry_policy=AT_ONCE), {})
