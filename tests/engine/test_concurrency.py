import asyncio
import contextvars
import gc
import signal
import threading
import time

import pytest

from foldgraph.graph import END, START, StateGraph
from foldgraph.types import Send
from tests.support import (
    PATIENCE,
    Log,
    chain,
    fail,
    mark,
    no_threads_left,
    parallel,
    raises,
    single,
)


@pytest.fixture(autouse=True)
def _no_thread_outlives_a_test():
    with no_threads_left():
        yield


def run_tidily(main):
    async def checked():
        async with asyncio.timeout(PATIENCE):
            await main()
        assert asyncio.all_tasks() == {asyncio.current_task()}

    asyncio.run(checked())


def fan_out(node, count):
    builder = StateGraph(Log).add_node("w", node)
    return builder.add_conditional_edges(START, lambda s: [Send("w", n) for n in range(count)])


def meeting(count):
    barrier = threading.Barrier(count, timeout=PATIENCE)
    return lambda state: {"log": [barrier.wait()]}


class Hanging:
    """An async node that waits for ever, and needs a turn of the loop to clean up."""

    def __init__(self):
        self.started, self.cleaned = asyncio.Event(), 0

    async def __call__(self, state):
        self.started.set()
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0)
            self.cleaned += 1


def test_sync_nodes_overlap(api):
    assert len(api.invoke(fan_out(meeting(32), 32), {})["log"]) == 32


def test_max_concurrency_can_raise_the_number_of_threads(api):
    assert len(api.invoke(fan_out(meeting(40), 40), {}, {"max_concurrency": 40})["log"]) == 40


def test_nested_steps_overlap_without_starving_each_other(api):
    meet = meeting(4)
    child = parallel(Log, a=meet, b=meet).compile()
    assert len(api.invoke(parallel(Log, a=child, b=child), {})["log"]) == 4


def test_async_nodes_overlap_on_the_callers_loop():
    async def main():
        barrier = asyncio.Barrier(100)

        async def node(arg):
            await barrier.wait()
            return {"log": [threading.get_ident()]}

        out = await fan_out(node, 100).compile().ainvoke({})
        assert out == {"log": [threading.get_ident()] * 100}

    run_tidily(main)


def test_max_concurrency_is_reached_and_never_passed(api):
    meet, inside, counts = meeting(3), [], []

    def node(arg):
        inside.append(arg)
        counts.append(len(inside))
        meet(arg)
        inside.remove(arg)

    api.invoke(fan_out(node, 12), {}, {"max_concurrency": 3})
    assert max(counts) == 3


def test_a_lone_sync_node_runs_on_the_callers_thread_unless_that_is_a_loop(api):
    graph = single(Log, lambda state: {"log": [threading.current_thread()]})
    assert (api.invoke(graph, {})["log"] == [threading.current_thread()]) is not api.is_async


@pytest.mark.parametrize("role", ["node", "router", "handler"])
def test_sync_code_never_blocks_the_loop(role):
    async def main():
        loop = asyncio.get_running_loop()

        def needs_the_loop(state):
            asyncio.run_coroutine_threadsafe(asyncio.sleep(0), loop).result(1)
            return END if role == "router" else {"log": ["done"]}

        async def node(state):
            return {"log": ["done" if role == "router" else 1 / 0]}

        builder = {
            "node": single(Log, needs_the_loop),
            "router": single(Log, node).add_conditional_edges("a", needs_the_loop),
            "handler": single(Log, node, error_handler=needs_the_loop),
        }[role]
        assert await builder.compile().ainvoke({}) == {"log": ["done"]}

    run_tidily(main)


USER = contextvars.ContextVar("user")


def swap_user(state):
    seen = USER.get()
    USER.set("changed")
    return {"log": [seen]}


@pytest.mark.parametrize("arrange", [chain, parallel])
def test_context_variables_are_copied_in_and_never_leak_out(arrange):
    async def swap_later(state):
        await asyncio.sleep(0)
        return swap_user(state)

    async def main():
        USER.set("ada")
        graph = arrange(Log, a=swap_user, b=swap_user).compile()
        mixed = arrange(Log, a=swap_later, b=swap_later, c=swap_user).compile()
        assert graph.invoke({}) == graph.batch([{}])[0] == {"log": ["ada"] * 2}
        assert await mixed.ainvoke({}) == (await mixed.abatch([{}]))[0] == {"log": ["ada"] * 3}
        assert {USER.get() for _ in graph.stream({})} == {"ada"}
        assert {USER.get() async for _ in mixed.astream({})} == {"ada"}

    run_tidily(main)


def test_one_compiled_graph_serves_many_runs_at_once(api):
    meet = meeting(8)
    graph = chain(Log, a=lambda s: meet(s) and None, b=lambda s: {"log": s["log"][:1]})
    assert api.batch(graph, [{"log": [n]} for n in range(8)]) == [{"log": [n, n]} for n in range(8)]


def test_a_batch_takes_a_config_for_each_input_and_can_return_errors(api):
    graph = single(Log, lambda state, config: {"log": [1 // config["configurable"]["n"]]})
    configs = [{"configurable": {"n": n}} for n in (1, 0)]
    good, bad = api.batch(graph, [{}, {}], configs, return_exceptions=True)
    assert (good, type(bad)) == ({"log": [1]}, ZeroDivisionError)
    with pytest.raises(ZeroDivisionError):
        api.batch(graph, [{}, {}], configs)
    with raises(ValueError, "1 inputs", "2 configs"):
        api.batch(graph, [{}], configs)
    assert api.batch(graph, []) == []


def test_a_sync_failure_waits_for_running_siblings_and_starts_no_more():
    meet, calls = meeting(2), []

    def slow(state):
        meet(state)
        time.sleep(0.05)
        calls.append("slow")

    graph = parallel(Log, a=lambda s: meet(s) and 1 / 0, b=slow, c=mark("queued", calls)).compile()
    with pytest.raises(ZeroDivisionError):
        graph.invoke({}, {"max_concurrency": 2})
    assert calls == ["slow"]


def test_an_async_failure_cancels_its_siblings_and_waits_for_their_cleanup():
    async def main():
        hanging = Hanging()

        async def broken(state):
            await hanging.started.wait()
            raise ValueError

        with pytest.raises(ValueError):
            await parallel(Log, a=hanging, b=broken).compile().ainvoke({})
        assert hanging.cleaned == 1

    run_tidily(main)


SHAPES = {
    "alone": (lambda node: single(Log, node), 1),
    "parallel": (lambda node: parallel(Log, a=node, b=node), 2),
    "nested": (lambda node: single(Log, parallel(Log, a=node, b=node).compile()), 2),
    "guarded": (lambda node: single(Log, node, timeout=9, error_handler=mark("handler")), 1),
}


@pytest.mark.parametrize(("shape", "count"), SHAPES.values(), ids=SHAPES)
@pytest.mark.parametrize("method", ["ainvoke", "abatch", "astream"])
def test_cancelling_a_run_cancels_its_nodes_and_leaves_no_task(shape, count, method):
    async def main():
        hanging = Hanging()
        graph = shape(hanging).compile()

        async def consume():
            if method == "astream":
                return [chunk async for chunk in graph.astream({}, stream_mode="custom")]
            return await (graph.abatch([{}]) if method == "abatch" else graph.ainvoke({}))

        running = asyncio.create_task(consume())
        await hanging.started.wait()
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running
        assert hanging.cleaned == count

    run_tidily(main)


def test_a_cancelled_run_stops_a_sync_subgraph_on_its_thread():
    started, cancelled, calls = threading.Event(), threading.Event(), []

    def wait(state):
        started.set()
        cancelled.wait(PATIENCE)

    async def main():
        child = chain(Log, a=wait, b=mark("b", calls)).compile()
        running = asyncio.create_task(single(Log, lambda s: child.invoke(s)).compile().ainvoke({}))
        while not started.is_set():
            await asyncio.sleep(0.001)
        running.cancel()
        await asyncio.gather(running, return_exceptions=True)
        cancelled.set()

    with no_threads_left():
        run_tidily(main)
    assert calls == []


@pytest.mark.parametrize("drop", ["close", "forget"])
def test_dropping_an_async_stream_cancels_its_nodes(drop):
    async def main():
        hanging = Hanging()
        stream = parallel(Log, a=hanging, b=mark("b")).compile().astream({})
        assert await anext(stream) == {"b": {"log": ["b"]}}
        if drop == "close":
            await stream.aclose()
        else:
            del stream
            gc.collect()
            while len(asyncio.all_tasks()) > 1:
                await asyncio.sleep(0)
        assert hanging.cleaned == 1

    run_tidily(main)


def test_dropping_a_sync_stream_starts_nothing_more():
    calls = []
    child = single(Log, lambda state, writer: writer(calls.append(1)) or time.sleep(0.002))
    graph = chain(Log, a=child.add_edge("a", "a").compile(), b=mark("b", calls)).compile()
    stream = graph.stream({}, {"recursion_limit": 500}, stream_mode="custom", subgraphs=True)
    next(stream)
    stream.close()
    assert len(calls) < 500
    assert "b" not in calls


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
@pytest.mark.parametrize("method", ["invoke", "batch"])
def test_ctrl_c_stops_the_run_and_its_subgraphs(api, method):
    calls = []

    def spin(state):
        calls.append(1)
        if len(calls) == 3:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(0.002)

    child = single(Log, spin).add_edge("a", "a").compile()
    graph = parallel(Log, a=child, b=mark("b"))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with no_threads_left(), pytest.raises(KeyboardInterrupt):
            getattr(api, method)(graph, [{}] if method == "batch" else {}, {"recursion_limit": 500})
    finally:
        signal.signal(signal.SIGINT, previous)
    assert len(calls) < 500


@pytest.mark.parametrize("kind", [KeyboardInterrupt, SystemExit])
@pytest.mark.parametrize("arrange", [chain, parallel])
def test_an_exit_in_a_node_is_neither_handled_nor_lost(kind, arrange):
    graph = arrange(Log, a=mark("a"), b=fail(kind())).set_node_defaults(error_handler=mark("h"))
    with pytest.raises(kind):
        graph.compile().invoke({})


def test_a_node_may_run_a_graph_on_a_loop_of_its_own(api):
    async def inner(state):
        return {"log": ["inner"]}

    child = parallel(Log, a=inner, b=inner).compile()
    graph = single(Log, lambda state: asyncio.run(child.ainvoke({})))
    assert api.invoke(graph, {}) == {"log": ["inner"] * 2}


def test_all_tasks_of_a_very_wide_step_are_under_way_at_once():
    async def main(width):
        barrier = asyncio.Barrier(width)

        async def meet(number):
            await asyncio.wait_for(barrier.wait(), PATIENCE)
            return {"log": [number]}

        graph = StateGraph(Log).add_node(meet)
        graph.set_conditional_entry_point(lambda _: [Send("meet", at) for at in range(width)])
        return await graph.compile().ainvoke({})

    assert asyncio.run(main(1000)) == {"log": list(range(1000))}
