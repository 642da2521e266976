"""Random graphs and threads behave the same on foldgraph and on LangGraph.

FOLDGRAPH_SEEDS=2000 runs more seeds, and FOLDGRAPH_SEEDS=500:600 a range of them.
"""

import os
from functools import cache

import pytest

import foldgraph.types
from tests.differential.cases import single_run, thread
from tests.differential.comparing import compare
from tests.differential.features import exercised
from tests.differential.keys import CHANNELS, MANAGED, PLAIN, REDUCED
from tests.differential.reporting import explain

USUAL_SEEDS = range(60)

OF_ANY_RUN = {
    *("sync", "async", "blocking", "router", "join", "Send", "goto", "again", "parent", "defer"),
    *("subgraph as a node", "calls", "depth 2", "view", "private key", "input", "output"),
    *("overwrites", "says", "flaky", "handler", *REDUCED, *PLAIN, *CHANNELS, *MANAGED),
    *("GraphRecursionError", "InvalidUpdateError", "PlannedFailure"),
}
OF_THREADS = {
    *("sync", "async", "memory", "sqlite", "join", "defer", "pending Send", "cached update"),
    *("bare answer", "answer by id", "second question", "parallel questions"),
    *("question in a subgraph", "breakpoint", "interrupt_before", "interrupt_after"),
    *("retried thread", "new input", "named edit", "unnamed edit", "Command as input"),
    *("fork", "replay", "checkpointer=None", "checkpointer=True", "checkpointer=False"),
    *("durability=sync", "durability=async", "durability=exit"),
}


def chosen_seeds():
    chosen = os.environ.get("FOLDGRAPH_SEEDS")
    return range(*map(int, chosen.split(":"))) if chosen else USUAL_SEEDS


@cache
def usual_verdict(make, seed):
    return compare(make(seed))


@pytest.mark.parametrize("seed", chosen_seeds())
@pytest.mark.parametrize("make", [single_run, thread])
def test_both_libraries_agree_and_no_warning_is_false(make, seed):
    verdict = usual_verdict(make, seed) if seed in USUAL_SEEDS else compare(make(seed))
    if verdict.disagreement:
        label = f"{make.__name__}, seed {seed}"
        pytest.fail(explain(label, make(seed), verdict.disagreement), pytrace=False)


@pytest.mark.parametrize(("make", "wanted"), [(single_run, OF_ANY_RUN), (thread, OF_THREADS)])
def test_the_usual_seeds_exercise_each_feature(make, wanted):
    turns = [turn for seed in USUAL_SEEDS for turn in usual_verdict(make, seed).agreed]
    assert wanted - set().union(*map(exercised, turns)) == set()


@pytest.mark.parametrize(("make", "share"), [(single_run, 0.85), (thread, 0.6)])
def test_allowances_leave_most_actions_compared(make, share):
    agreed = sum(len(usual_verdict(make, seed).agreed) for seed in USUAL_SEEDS)
    assert agreed >= share * sum(len(make(seed)["script"]) for seed in USUAL_SEEDS)


def test_a_fault_is_found_and_shrunk(monkeypatch):
    monkeypatch.setattr(foldgraph.types, "Overwrite", lambda value: value)
    nodes = {"a": {"writes": ["log"]}, "b": {"overwrites": ["log"]}, "idle": {"says": True}}
    edges = [["__start__", "a"], ["a", "idle"], ["idle", "b"]]
    graph = {"keys": ["log", "total"], "nodes": nodes, "edges": edges, "routers": []}
    case = {"graph": graph, "script": [{"do": "input"}], "limit": 8}

    message = explain("seed 7", case, compare(case).disagreement)

    assert message.startswith("seed 7: after action 0, ['result']['log'] differs")
    assert "overwrites" in message
    assert "idle" not in message
    assert "total" not in message
