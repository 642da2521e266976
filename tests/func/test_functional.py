"""`@entrypoint` and `@task`."""

import asyncio
import threading
from importlib import import_module
from typing import TypedDict

import pytest

from foldgraph.cache.memory import InMemoryCache
from foldgraph.checkpoint.memory import InMemorySaver
from foldgraph.checkpoint.sqlite import SqliteSaver
from foldgraph.errors import NodeTimeoutError, StateWarning
from foldgraph.func import entrypoint, task
from foldgraph.graph import START, StateGraph
from foldgraph.types import CachePolicy, Command, RetryPolicy, interrupt

THREAD = {"configurable": {"thread_id": "1"}}


@task
def double(number):
    return 2 * number


@task
async def halve(number):
    await asyncio.sleep(0)
    return number / 2


def review_script(engine):
    func, types = import_module(f"{engine}.func"), import_module(f"{engine}.types")
    saver, calls = import_module(f"{engine}.checkpoint.memory").InMemorySaver(), []

    @func.task
    def draft(topic):
        calls.append(topic)
        return f"about {topic}"

    @func.entrypoint(checkpointer=saver)
    def review(topic, *, previous=None):
        text = draft(topic).result()
        verdict = types.interrupt(text)
        return func.entrypoint.final(value=[text, verdict, previous], save=topic)

    seen = []
    for given in ("cats", types.Command(resume="ok"), "dogs", types.Command(resume="no")):
        for chunk in review.stream(given, THREAD):
            seen.append({k: v[0].value if k == "__interrupt__" else v for k, v in chunk.items()})
        seen.append(review.get_state(THREAD).next)
    history = [(each.metadata, each.values) for each in review.get_state_history(THREAD)]
    return seen, history, calls


def test_streams_pauses_and_history_match_langgraph():
    assert review_script("foldgraph") == review_script("langgraph")


def test_tasks_overlap():
    barrier = threading.Barrier(8, timeout=5)
    meet = task(lambda: barrier.wait())

    @entrypoint()
    def flow(count):
        return sorted(future.result() for future in [meet() for _ in range(count)])

    assert flow.invoke(8) == list(range(8))


def test_tasks_that_wait_on_tasks_do_not_run_out_of_threads():
    @task
    def outer(number):
        return double(number).result()

    @entrypoint()
    def flow(count):
        return sum(future.result() for future in [outer(n) for n in range(count)])

    assert flow.invoke(50, {"max_concurrency": 1}) == 2450
    assert asyncio.run(flow.ainvoke(50, {"max_concurrency": 1})) == 2450


def test_sync_and_async_mix_under_ainvoke():
    @entrypoint()
    async def on_loop(number):
        return await asyncio.gather(double(number), halve(number))

    @entrypoint()
    def on_thread(number):
        return [double(number).result(), halve(number).result()]

    assert asyncio.run(on_loop.ainvoke(4)) == asyncio.run(on_thread.ainvoke(4)) == [8, 2]


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_finished_tasks_are_not_rerun_by_another_process(tmp_path, durability):
    calls = []

    @task
    def step(number):
        calls.append(number)
        if calls == [1, 2]:
            raise ConnectionError
        return (number,)

    def flow(_):
        return step(1).result() + step(2).result()

    with (
        SqliteSaver.from_conn_string(str(tmp_path / "db")) as saver,
        pytest.raises(ConnectionError),
    ):
        entrypoint(saver)(flow).invoke(0, THREAD, durability=durability)
    with SqliteSaver.from_conn_string(str(tmp_path / "db")) as saver:
        assert entrypoint(saver)(flow).invoke(None, THREAD) == (1, 2)
    assert calls == [1, 2, 2]


@pytest.mark.parametrize("by_id", [True, False])
def test_parallel_questions_surface_together_and_each_gets_its_answer(by_id):
    ask = task(lambda question: interrupt(question))

    @entrypoint(InMemorySaver())
    def flow(_):
        return [future.result() for future in [ask("a"), ask("b")]]

    asked = flow.invoke(0, THREAD)["__interrupt__"]
    assert [each.value for each in asked] == ["a", "b"]
    at_once = {each.id: each.value.upper() for each in reversed(asked)}
    answers = [at_once] if by_id else ["A", "B"]
    assert [flow.invoke(Command(resume=each), THREAD) for each in answers][-1] == ["A", "B"]


def test_a_task_retries_and_times_out():
    attempts = []

    @task(retry_policy=RetryPolicy(initial_interval=0, jitter=False), timeout=0.02)
    async def stuck():
        attempts.append(1)
        await asyncio.sleep(30)

    @entrypoint()
    async def flow(_):
        return await stuck()

    with pytest.raises(NodeTimeoutError, match="'stuck'"):
        asyncio.run(flow.ainvoke(0))
    assert len(attempts) == 3


def test_an_error_is_the_callers_to_catch_and_an_unread_one_warns():
    broken = task(name="broken")(lambda: 1 / 0)

    @entrypoint()
    def catches(_):
        try:
            return broken().result()
        except ZeroDivisionError:
            return "caught"

    assert catches.invoke(0) == "caught"
    with pytest.warns(StateWarning, match="task 'broken' failed with ZeroDivisionError"):
        assert entrypoint()(lambda _: broken() and "done").invoke(0) == "done"


def test_cancelling_the_run_cancels_its_tasks():
    async def main():
        started = asyncio.Event()

        @task
        async def forever():
            started.set()
            await asyncio.Event().wait()

        @entrypoint()
        async def flow(_):
            forever()
            await forever()

        run = asyncio.create_task(flow.ainvoke(0))
        await started.wait()
        run.cancel()
        await asyncio.wait([run], timeout=5)
        return run.cancelled(), len(asyncio.all_tasks())

    assert asyncio.run(main()) == (True, 1)


class Number(TypedDict):
    number: int


def test_graphs_tasks_and_entrypoints_call_each_other():
    graph = StateGraph(Number).add_edge(START, "a")
    graph.add_node("a", lambda state: {"number": double(state["number"]).result() + interrupt("?")})
    app = graph.compile()

    @entrypoint(InMemorySaver())
    def flow(number):
        return app.invoke({"number": number})["number"]

    flow.invoke(5, THREAD)
    assert flow.invoke(Command(resume=1), THREAD) == 11


def test_a_cached_task_runs_once_for_each_key():
    calls, cache = [], InMemoryCache()

    @task(cache_policy=CachePolicy(key_func=lambda word, loud=False: word))
    def spell(word, loud=False):
        calls.append(word)
        return list(word)

    @entrypoint(cache=cache)
    def flow(word):
        return spell(word, loud=bool(calls)).result()

    assert [flow.invoke(word) for word in ("ab", "ab", "c")] == [["a", "b"], ["a", "b"], ["c"]]
    spell.clear_cache(cache)
    flow.invoke("ab")
    assert calls == ["ab", "c", "ab"]


def test_misuse_is_explained():
    with pytest.raises(RuntimeError, match=r"double\(\) was called outside a running graph"):
        double(1)
    with pytest.raises(TypeError, match="with parentheses"):
        entrypoint(lambda given: given)
    with pytest.raises(ValueError, match="first parameter"):
        entrypoint()(lambda: None)
