"""Whatever goes wrong, the thread stays readable and can go on."""

import asyncio
import threading
from typing import Annotated, TypedDict

import pydantic
import pytest

from foldgraph.errors import (
    GraphDrained,
    InvalidUpdateError,
    LimitExceededError,
    UnstorableValueError,
)
from foldgraph.graph import END, START, Limits
from foldgraph.runtime import RunControl
from foldgraph.types import Command, interrupt
from tests.support import (
    PATIENCE,
    Log,
    ask,
    chain,
    flaky,
    grow,
    mark,
    parallel,
    raises,
    single,
    write,
)

DURABILITIES = ["sync", "async", "exit"]
IN_ORDER = {"configurable": {"thread_id": "t"}, "max_concurrency": 1}


class Growing(TypedDict):
    log: Annotated[list, grow]
    winner: str


def in_turn(*results):
    """A node that returns each of `results` in turn."""
    left = list(results)
    return lambda state: left.pop(0)


@pytest.mark.parametrize("durability", DURABILITIES)
def test_finished_siblings_are_shown_and_not_rerun(thread_of, durability):
    calls = []
    thread = thread_of(parallel(Growing, a=mark("a", calls), b=flaky(mark("b"), OSError("down"))))
    with pytest.raises(OSError):
        thread.invoke({"log": ["in"]}, at=IN_ORDER, durability=durability)
    head = thread.state()
    assert (head.values, head.next) == ({"log": ["in", "a"]}, ("b",))
    assert [(t.result, t.error) for t in head.tasks] == [
        ({"log": ["a"]}, None),
        (None, "OSError('down')"),
    ]
    for past in (thread.state(at=head.config), thread.history()[0]):
        assert (past.values, past.next) == ({"log": ["in"]}, ("a", "b"))
    assert thread.stream(None, durability=durability) == [
        {"a": {"log": ["a"]}, "__metadata__": {"cached": True}},
        {"b": {"log": ["b"]}},
    ]
    assert (thread.log, calls) == (["in", "a", "b"], ["a"])


@pytest.mark.parametrize("durability", DURABILITIES)
@pytest.mark.parametrize("source", [START, "a"])
def test_after_a_router_fails_the_routing_is_tried_again(thread_of, durability, source):
    builder = single(Growing, mark("a"))
    thread = thread_of(builder.add_conditional_edges(source, flaky(lambda s: END, OSError())))
    with pytest.raises(OSError):
        thread.invoke({"log": ["in"]}, durability=durability)
    assert thread.invoke(None) == {"log": ["in", "a"]}


@pytest.mark.parametrize("durability", DURABILITIES)
def test_a_pause_in_a_router_commits_nothing_of_its_node(thread_of, durability):
    thread = thread_of(single(Growing, mark("a")).add_conditional_edges("a", interrupt))
    assert thread.invoke({"log": ["in"]}, durability=durability)["log"] == thread.log == ["in"]
    assert thread.answer(END) == {"log": ["in", "a"]}


@pytest.mark.parametrize("durability", DURABILITIES)
def test_a_conflict_commits_nothing_and_reruns_only_the_rivals(thread_of, durability):
    calls = []
    rival = in_turn({"winner": "q"}, {})
    thread = thread_of(parallel(Growing, a=mark("a", calls), p=write(winner="p"), q=rival))
    with pytest.raises(InvalidUpdateError):
        thread.invoke({"winner": "none"}, durability=durability)
    assert (thread.state().values["winner"], thread.state().next) == ("none", ("p", "q"))
    assert (thread.invoke(None), calls) == ({"log": ["a"], "winner": "p"}, ["a"])


@pytest.mark.parametrize("durability", ["sync", "async"])
@pytest.mark.parametrize(
    ("bad", "kind"), [("text", TypeError), ([threading.Lock()], UnstorableValueError)]
)
@pytest.mark.parametrize("arrange", [chain, parallel])
def test_a_refused_write_reruns_its_node(thread_of, bad, kind, durability, arrange):
    node = in_turn({"log": bad}, {"log": ["b"]})
    thread = thread_of(arrange(Log, a=mark("a"), b=node, c=mark("c")))
    with raises(kind, "log", "'b'"):
        thread.invoke({}, at=IN_ORDER, durability=durability)
    assert "b" in thread.state().next
    assert thread.invoke(None) == {"log": ["a", "b", "c"]}


def test_with_durability_exit_an_unstorable_value_fails_the_run_and_spares_the_thread(thread_of):
    thread = thread_of(single(Log, in_turn({}, {"log": [threading.Lock()]}, {})))
    thread.invoke({"log": [1]})
    with raises(UnstorableValueError, "log"):
        thread.invoke({"log": [2]}, durability="exit")
    assert thread.invoke({"log": [3]}) == {"log": [1, 3]}


@pytest.mark.parametrize("length", [3, 1000])
def test_with_durability_exit_a_failed_step_leaves_nothing_in_an_extended_list(thread_of, length):
    def extending(old, new):
        old.extend(new)
        return old

    class State(TypedDict):
        log: Annotated[list, extending]

    choices = iter([None, END])
    builder = single(State, mark("a")).add_conditional_edges("a", lambda state: next(choices))
    thread = thread_of(builder)
    with pytest.raises(ValueError, match="not a valid destination"):
        thread.invoke({"log": [0] * length}, durability="exit")
    assert thread.invoke(None, durability="exit") == {"log": [*[0] * length, "a"]}


def test_an_invalid_write_and_an_oversized_one_are_not_stored(thread_of):
    class State(pydantic.BaseModel):
        text: str

    node = in_turn({"text": 1}, {"text": "x" * 200}, {"text": "fine"})
    thread = thread_of(single(State, node), limits=Limits(state_bytes=100))
    for given, kind in (({"text": "in"}, pydantic.ValidationError), (None, LimitExceededError)):
        with pytest.raises(kind):
            thread.invoke(given)
        assert thread.state().values == {"text": "in"}
    assert thread.invoke(None) == {"text": "fine"}


@pytest.mark.parametrize("durability", ["sync", "exit"])
@pytest.mark.parametrize(
    ("given", "kind"),
    [
        ({"log": "text"}, TypeError),
        ("text", InvalidUpdateError),
        (Command(resume="lost", update={"log": "text"}), TypeError),
    ],
)
def test_rejected_input_leaves_a_paused_thread_as_it_was(thread_of, given, kind, durability):
    thread = thread_of(parallel(Log, a=mark("a"), b=ask("?")))
    thread.invoke({})
    before = thread.state(), thread.history()
    with pytest.raises(kind):
        thread.invoke(given, durability=durability)
    assert (thread.state(), thread.history()) == before
    assert thread.answer("yes") == {"log": ["a", "yes"]}


def test_rejected_input_makes_no_thread(thread_of):
    thread = thread_of(single(Log, mark("a")))
    for bad in ("text", [threading.Lock()]):
        with pytest.raises(TypeError):
            thread.invoke({"log": bad})
    assert thread.history() == []


def test_what_a_paused_node_edited_in_place_is_not_returned(thread_of):
    thread = thread_of(single(Log, lambda state: state["log"].append(1) or ask("?")(state)))
    assert thread.invoke({"log": []})["log"] == thread.log == []


def test_by_default_a_step_is_stored_before_the_next_starts(thread_of):
    thread = thread_of(
        chain(Log, a=mark("a"), b=lambda s: {"log": [thread.graph.get_state(thread.config).values]})
    )
    assert thread.invoke({}) == {"log": ["a", {"log": ["a"]}]}


@pytest.mark.parametrize(("durability", "steps"), [("async", [2, 1, 0, -1]), ("exit", [2])])
def test_other_durabilities_have_stored_everything_when_the_run_ends(thread_of, durability, steps):
    thread = thread_of(chain(Log, a=mark("a"), b=mark("b")))
    assert thread.invoke({}, durability=durability) == thread.state().values
    assert [each.metadata["step"] for each in thread.history()] == steps
    with raises(ValueError, "'exit'", "'never'"):
        thread.invoke({}, durability="never")


def test_a_drained_run_goes_on_later(thread_of):
    control = RunControl()
    child = chain(Log, a=mark("a"), stop=lambda s: control.request_drain(), b=mark("b")).compile()
    thread = thread_of(single(Log, child))
    with pytest.raises(GraphDrained):
        thread.invoke({}, control=control)
    assert thread.invoke(None) == {"log": ["a", "b"]}


@pytest.mark.parametrize("durability", DURABILITIES)
def test_a_dropped_stream_and_ctrl_c_keep_the_steps_that_finished(saver, durability):
    calls = []
    builder = chain(Log, a=mark("a", calls), b=flaky(mark("b"), KeyboardInterrupt()), c=ask("?"))
    graph = builder.compile(saver)
    stream = graph.stream({}, IN_ORDER, durability=durability)
    next(stream)
    stream.close()
    with pytest.raises(KeyboardInterrupt):
        graph.invoke(None, IN_ORDER, durability=durability)
    graph.invoke(None, IN_ORDER, durability=durability)
    assert graph.invoke(Command(resume="yes"), IN_ORDER) == {"log": ["a", "b", "yes"]}
    assert calls == ["a"]


@pytest.mark.parametrize("durability", DURABILITIES)
def test_an_update_that_was_streamed_survives_a_cancellation_and_new_input(saver, durability):
    async def slow(state):
        if state["log"] == [1]:
            await asyncio.Event().wait()

    async def main():
        graph, streamed = parallel(Log, a=mark("a"), b=slow).compile(saver), asyncio.Event()
        config = {"configurable": {"thread_id": "t"}}

        async def consume():
            async for _ in graph.astream({"log": [1]}, config, durability=durability):
                streamed.set()

        running = asyncio.create_task(consume())
        await asyncio.wait_for(streamed.wait(), PATIENCE)
        running.cancel()
        await asyncio.gather(running, return_exceptions=True)
        return await graph.ainvoke({"log": [2]}, config)

    assert asyncio.run(main()) == {"log": [1, "a", 2, "a"]}


def test_a_task_keeps_its_id_when_it_is_run_again(thread_of):
    seen, finish = [], flaky(mark("a"), OSError())

    def node(state, runtime):
        seen.append(runtime.execution_info.task_id)
        return finish(state)

    thread = thread_of(single(Log, node))
    with pytest.raises(OSError):
        thread.invoke({})
    thread.invoke(None)
    thread.invoke({})
    assert seen[0] == seen[1] != seen[2]


def test_a_handlers_result_is_kept_while_a_sibling_is_paused(thread_of):
    calls = []
    builder = single(Log, flaky(mark("a"), OSError()), error_handler=mark("handler", calls))
    builder.add_node("b", ask("?")).add_edge(START, "b").add_node("c", mark("c"))
    thread = thread_of(builder.add_edge("a", "c"))
    thread.invoke({})
    assert (thread.answer("yes"), calls) == ({"log": ["handler", "yes"]}, ["handler"])
