import asyncio
import threading
from dataclasses import dataclass
from typing import TypedDict

import pytest

from foldgraph.errors import StateWarning
from foldgraph.graph import START, StateGraph
from foldgraph.types import Command, Send, interrupt
from tests.support import (
    AT_ONCE,
    PATIENCE,
    Api,
    Conversation,
    Log,
    ask,
    chain,
    flaky,
    mark,
    parallel,
    raises,
    single,
)


def wrapped(builder, depth):
    for _ in range(depth):
        builder = single(Log, builder.compile())
    return builder


def innermost(thread):
    state = thread.state(subgraphs=True)
    while state.tasks and state.tasks[0].state:
        state = state.tasks[0].state
    return state


def scope(state):
    """The config of a snapshot's whole namespace."""
    named = state.config["configurable"]
    return {"configurable": {key: named[key] for key in ("thread_id", "checkpoint_ns")}}


def interview(calls):
    return chain(Log, one=mark("one", calls), two=mark("two", calls), ask=ask("?"))


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
@pytest.mark.parametrize("depth", [1, 3])
def test_a_paused_subgraph_is_shown_and_continues_from_its_checkpoint(thread_of, depth, durability):
    calls = []
    thread = thread_of(wrapped(interview(calls), depth))
    asked = thread.invoke({}, durability=durability)["__interrupt__"]
    inner = innermost(thread)
    assert (inner.values, inner.next) == ({"log": ["one", "two"]}, ("ask",))
    assert list(inner.interrupts) == list(thread.state().interrupts) == asked
    assert thread.answer("yes", durability=durability) == {"log": ["one", "two", "yes"]}
    assert calls == ["one", "two"]


def test_the_calling_node_reruns_but_the_graphs_that_it_called_do_not(thread_of):
    calls = []
    first, second = single(Log, mark("first", calls)).compile(), interview(calls).compile()

    def caller(state):
        calls.append("caller")
        return {"log": [*first.invoke({})["log"], *second.invoke({})["log"], interrupt("own")]}

    thread = thread_of(single(Log, caller))
    thread.invoke({})
    thread.answer("inner")
    assert thread.answer("outer") == {"log": ["first", "one", "two", "inner", "outer"]}
    assert calls == ["caller", "first", "one", "two", "caller", "caller"]


@pytest.mark.parametrize(
    ("checkpointer", "sizes"), [(None, [0, 0]), (False, [0, 0]), (True, [0, 1])]
)
def test_only_a_subgraph_with_checkpointer_true_remembers(thread_of, checkpointer, sizes):
    seen = []
    child = single(Log, lambda state: seen.append(len(state["log"])) or {"log": [1]})
    child = child.compile(checkpointer)
    thread = thread_of(single(Log, lambda state: child.invoke({}) and None))
    thread.invoke({})
    thread.invoke({})
    assert seen == sizes


def test_a_subgraph_that_remembers_pauses_and_is_read_by_its_node_name(thread_of):
    child = chain(Log, one=mark("one"), ask=ask("?")).compile(checkpointer=True)
    thread = thread_of(single(Log, lambda state: child.invoke({}) and None))
    for answer in "xy":
        thread.invoke({})
        thread.answer(answer)
    inner = thread.state(at={"configurable": {"thread_id": "t", "checkpoint_ns": "a"}})
    assert inner.values == {"log": ["one", "x", "one", "y"]}


def test_parallel_calls_of_a_subgraph_that_remembers_are_reported(thread_of):
    barrier = threading.Barrier(2, timeout=PATIENCE)
    child = single(Log, lambda state: {"log": [barrier.wait()]}).compile(checkpointer=True)
    builder = StateGraph(Log).add_node("a", child)
    builder.add_conditional_edges(START, lambda state: [Send("a", {})] * 2)
    with pytest.warns(StateWarning, match="checkpointer=True"):
        thread_of(builder).invoke({})


def test_a_subgraph_that_stores_nothing_starts_over_to_take_its_answer(thread_of):
    calls = []
    thread = thread_of(single(Log, interview(calls).compile(checkpointer=False)))
    thread.invoke({})
    assert thread.answer("yes") == {"log": ["one", "two", "yes"]}
    assert calls == ["one", "two"] * 2


def test_checkpointer_true_is_refused_at_the_root():
    with raises(RuntimeError, "InMemorySaver"):
        single(Log, mark("a")).compile(True).invoke({}, {"configurable": {"thread_id": "t"}})


def test_parallel_subgraphs_are_answered_one_at_a_time(thread_of):
    calls = []
    builder = StateGraph(Log).add_node("w", interview(calls).compile())
    thread = thread_of(builder.add_conditional_edges(START, lambda s: [Send("w", {})] * 2))
    first, second = thread.invoke({})["__interrupt__"]
    assert thread.answer({second.id: 2})["__interrupt__"] == [first]
    assert thread.answer(1) == {"log": ["one", "two", 1, "one", "two", 2]}
    assert len(calls) == 4


def test_a_failed_subgraph_continues_where_it_failed(thread_of):
    calls = []
    last = flaky(mark("b"), ConnectionError(), ValueError())
    child = chain(Log, a=mark("a", calls), b=last).compile()
    thread = thread_of(single(Log, child, retry_policy=AT_ONCE, merge="changes"))
    with pytest.raises(ValueError):
        thread.invoke({"log": ["in"]})
    assert (thread.invoke(None), calls) == ({"log": ["in", "a", "b"]}, ["a"])


def test_a_breakpoint_in_a_subgraph_pauses_the_thread(thread_of):
    child = chain(Log, a=mark("a"), b=mark("b")).compile(interrupt_before=["b"])
    thread = thread_of(single(Log, child))
    assert thread.invoke({"log": []}) == {"log": []}
    assert (innermost(thread).next, thread.invoke(None)) == (("b",), {"log": ["a", "b"]})


def test_a_parent_command_follows_an_answer(thread_of):
    child = single(Log, lambda state: Command(graph=Command.PARENT, goto=interrupt("where?")))
    thread = thread_of(single(Log, child.compile()).add_node("b", mark("b")))
    thread.invoke({})
    assert thread.answer("b") == {"log": ["b"]}


@pytest.mark.parametrize("depth", [1, 2])
@pytest.mark.parametrize("finished", [False, True])
def test_a_replay_inside_a_subgraph_redoes_only_what_followed(thread_of, depth, finished):
    calls = []
    thread = thread_of(wrapped(interview(calls), depth))
    thread.invoke({})
    point = thread.before("two", at=scope(innermost(thread)))
    if finished:
        thread.answer("first")
    calls.clear()
    assert "__interrupt__" in thread.invoke(None, at=point.config)
    assert thread.answer("second") == {"log": ["one", "two", "second"]}
    assert calls == ["two"]


@pytest.mark.parametrize("checkpointer", [None, True])
def test_a_replay_from_before_a_subgraph_runs_all_of_it(thread_of, checkpointer):
    calls = []
    thread = thread_of(single(Log, interview(calls).compile(checkpointer)))
    thread.invoke({})
    thread.answer("first")
    thread.invoke(None, at=thread.before("a").config)
    assert thread.answer("second") == {"log": ["one", "two", "second"]}
    assert calls == ["one", "two"] * 2


@pytest.mark.parametrize("merge", ["state", "changes"])
@pytest.mark.parametrize("depth", [0, 1])
def test_an_edit_inside_a_paused_subgraph_reaches_the_parent(thread_of, depth, merge):
    thread = thread_of(wrapped(single(Log, interview([]).compile(), merge=merge), depth))
    thread.invoke({})
    thread.edit({"log": ["edit"]}, at=innermost(thread).config)
    assert thread.answer("yes") == {"log": ["one", "two", "edit", "yes"]}


def test_a_fork_inside_a_subgraph_runs_on_to_the_parents_end(thread_of):
    thread = thread_of(chain(Log, child=interview([]).compile(), last=mark("last")))
    thread.invoke({})
    point = thread.before("two", at=scope(innermost(thread)))
    thread.answer("first")
    thread.invoke(None, at=thread.edit({"log": ["edit"]}, at=point.config))
    assert thread.answer("second") == {"log": ["one", "edit", "two", "second", "last"]}


def test_a_graph_with_its_own_thread_is_no_subgraph(thread_of, saver):
    other = single(Log, ask("?")).compile(saver)
    config = {"configurable": {"thread_id": "other"}}
    thread = thread_of(single(Log, lambda state: {"log": list(other.invoke({}, config))}))
    assert thread.invoke({}) == {"log": ["log", "__interrupt__"]}
    assert Conversation(thread.api, other, "other").answer("yes") == {"log": ["yes"]}


def test_a_graph_may_call_itself_and_pause_at_the_bottom(thread_of):
    def node(state):
        if len(state["log"]) == 2:
            return ask("?")(state)
        return {"log": thread.graph.invoke({"log": [*state["log"], 0]})["log"][-1:]}

    thread = thread_of(single(Log, node))
    thread.invoke({})
    assert thread.questions == ["?"]
    assert thread.answer("yes") == {"log": ["yes"]}


def test_a_subgraph_in_a_loop_starts_clean_after_a_resume(thread_of):
    calls = []
    builder = single(Log, interview(calls).compile(), merge="changes")
    thread = thread_of(builder.add_conditional_edges("a", lambda s: s["log"][-1]))
    thread.invoke({})
    thread.answer("a")
    assert thread.answer([])["log"] == ["one", "two", "a", "one", "two", []]
    assert calls == ["one", "two"] * 2


def test_graphs_that_one_node_gathers_are_each_resumed_with_their_own_answer(saver):
    child = single(Log, lambda state: {"log": [interrupt(state["log"][0])]}).compile()

    async def node(state):
        results = await asyncio.gather(*(child.ainvoke({"log": [name]}) for name in "xy"))
        return {"log": [each["log"] for each in results]}

    thread = Conversation(Api("async"), single(Log, node).compile(saver))
    out = thread.invoke({})
    while "__interrupt__" in out:
        out = thread.answer({each.id: each.value.upper() for each in out["__interrupt__"]})
    assert out == {"log": [["x", "X"], ["y", "Y"]]}


def test_a_subgraph_that_a_method_calls_is_shown(thread_of):
    class Agent:
        child = None

        def node(self, state):
            return self.child.invoke(state)

    agent = Agent()
    agent.child = interview([]).compile()
    thread = thread_of(single(Log, agent.node))
    thread.invoke({})
    assert innermost(thread).next == ("ask",)


def test_a_subgraph_that_remembers_forgets_an_abandoned_future(thread_of):
    seen = []
    child = single(Log, lambda state: seen.append(state["log"])).compile(checkpointer=True)
    thread = thread_of(single(Log, lambda state: child.invoke({"log": state["log"][-1:]}) and None))
    thread.invoke({"log": [1]})
    point = thread.state().config
    thread.invoke({"log": [2]})
    thread.invoke({"log": [3]}, at=point)
    thread.invoke({"log": [4]})
    assert seen == [[1], [1, 2], [1, 3], [1, 3, 4]]


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_a_failure_beside_a_paused_subgraph_keeps_its_question(thread_of, durability):
    calls = []
    builder = parallel(Log, a=interview(calls).compile(), b=flaky(mark("b"), OSError()))
    thread = thread_of(builder)
    with pytest.raises(OSError):
        thread.invoke({}, at=thread.config | {"max_concurrency": 1}, durability=durability)
    assert thread.questions == ["?"]
    assert (thread.answer("yes")["log"], calls) == (["one", "two", "yes", "b"], ["one", "two"])


def test_subgraphs_from_one_factory_each_load_their_own_class(thread_of):
    def make():
        @dataclass
        class Item:
            pass

        def check(state):
            interrupt("?")
            return {"log": [isinstance(state["item"], Item)]}

        schema = TypedDict("schema", {"item": Item, "log": list})  # noqa: UP013
        return chain(schema, make=lambda state: {"item": Item()}, check=check).compile()

    thread = thread_of(chain(Log, first=make(), second=make()))
    thread.invoke({})
    thread.answer("go")
    assert thread.log == [True]
