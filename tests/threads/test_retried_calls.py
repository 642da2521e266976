"""What a retried node gets from the graphs and tasks that it calls again."""

from typing import TypedDict

import pytest

from foldgraph.checkpoint.memory import InMemorySaver
from foldgraph.func import task
from foldgraph.graph import START, StateGraph
from foldgraph.types import RetryPolicy
from tests.support import chain


class Number(TypedDict):
    n: int


def retried(node):
    policy = RetryPolicy(initial_interval=0, jitter=False)
    graph = StateGraph(Number).add_node("a", node, retry_policy=policy).add_edge(START, "a")
    return graph.compile(InMemorySaver()).invoke({"n": 0}, {"configurable": {"thread_id": "1"}})


@pytest.mark.parametrize("kind", ["subgraph", "remembering subgraph", "task"])
def test_a_call_that_had_finished_runs_again(kind):
    rolls = iter([1, 6])
    child = chain(Number, roll=lambda state: {"n": next(rolls)})
    child = child.compile(kind == "remembering subgraph" or None)
    roll = task(lambda: {"n": next(rolls)})

    def wants_a_six(state):
        result = roll().result() if kind == "task" else child.invoke(state)
        if result["n"] != 6:
            raise ConnectionError
        return result

    assert retried(wants_a_six) == {"n": 6}


@pytest.mark.parametrize(("inputs", "paid"), [([1, 1], [1]), ([1, 2], [1, 2])])
def test_a_subgraph_that_failed_continues_only_for_the_same_input(inputs, paid):
    given, payments, failures = iter(inputs), [], [ConnectionError()]

    def notify(state):
        if failures:
            raise failures.pop()

    child = chain(Number, pay=lambda state: payments.append(state["n"]), notify=notify).compile()
    assert retried(lambda state: child.invoke({"n": next(given)})) == {"n": inputs[-1]}
    assert payments == paid
