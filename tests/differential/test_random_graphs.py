"""Random graphs and threads behave the same on foldgraph, on its twin and on LangGraph."""

import gc
import os
from functools import cache

import pytest

from tests.differential.cases import KINDS, all_graphs, kind_of, single_run, subgraphs, thread
from tests.differential.comparing import compare
from tests.differential.shrinking import explain
from tests.differential.turns import head_tasks, heads, is_sent

USUAL_SEEDS = range(44)
CHOSEN = os.environ.get("FOLDGRAPH_SEEDS")
SEEDS = range(*map(int, CHOSEN.split(":"))) if CHOSEN else USUAL_SEEDS

OF_ANY_RUN = {
    *("sync", "async", "blocking", "router", "join", "Send", "goto", "again", "parent", "defer"),
    *("subgraph as a node", "calls", "depth 2", "view", "private key", "input", "output"),
    *("overwrites", "says", "flaky", "handler", "dataclass", "pydantic", *KINDS),
    *("GraphRecursionError", "InvalidUpdateError", "PlannedFailure"),
}
OF_THREADS = {
    *("sync", "async", "memory", "sqlite", "join", "defer", "pending Send", "cached update"),
    *("bare answer", "answer by id", "second question", "parallel questions"),
    *("question in a subgraph", "breakpoint", "interrupt_before", "interrupt_after"),
    *("retried thread", "new input", "named edit", "unnamed edit", "Command as input"),
    *("fork", "replay", "checkpointer=None", "checkpointer=True", "checkpointer=False"),
    *("dataclass", "pydantic", "durability=sync", "durability=async", "durability=exit"),
}


@pytest.fixture(scope="module", autouse=True)
def quick_collections():
    """Without this, the garbage collector takes a tenth of the time."""
    usual = gc.get_threshold()
    gc.freeze()
    gc.set_threshold(50_000)
    yield
    gc.set_threshold(*usual)
    gc.unfreeze()


@cache
def usual_verdict(make, seed):
    return compare(make(seed), thorough=False)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("make", [single_run, thread])
def test_all_players_agree_and_no_warning_is_false(make, seed):
    verdict = usual_verdict(make, seed) if SEEDS is USUAL_SEEDS else compare(make(seed))
    if verdict.disagreement:
        label = f"{make.__name__}, seed {seed}"
        pytest.fail(explain(label, make(seed), verdict.disagreement), pytrace=False)


@pytest.mark.parametrize(("make", "wanted"), [(single_run, OF_ANY_RUN), (thread, OF_THREADS)])
def test_the_usual_seeds_exercise_each_feature(make, wanted):
    turns = [turn for seed in USUAL_SEEDS for turn in usual_verdict(make, seed).langgraph.agreed]
    assert wanted - set().union(*map(exercised, turns)) == set()


@pytest.mark.parametrize(("make", "share"), [(single_run, 0.85), (thread, 0.65)])
def test_allowances_leave_most_actions_compared(make, share):
    actions = sum(len(make(seed)["script"]) for seed in USUAL_SEEDS)
    verdicts = [usual_verdict(make, seed) for seed in USUAL_SEEDS]
    counts = [(len(each.langgraph.agreed), len(each.twin.agreed)) for each in verdicts]
    assert sum(with_langgraph for with_langgraph, _ in counts) >= share * actions
    assert sum(map(max, counts)) >= 0.9 * actions


def exercised(turn):
    """The features of one turn: those of the nodes that ran, of the action and of its outcome."""
    callers = turn.callers
    found = {"async" if turn.case.get("async") else "sync", turn.theirs["error"]}
    for depth, graph in _by_depth(turn.case["graph"]):
        if ran := callers & graph["nodes"].keys():
            found |= {f"depth {depth}", *graph.keys(), *map(kind_of, graph["keys"])}
            found.add(graph.get("schema"))
            found |= {feature for name in ran for feature in graph["nodes"][name]}
            found |= {"join" for s, target in graph["edges"] if target in ran and type(s) is list}
            found.add(f"checkpointer={graph.get('checkpointer')}" if depth else None)
    for node in turn.nodes.values():
        if "graph" in node and any(callers & g["nodes"].keys() for g in all_graphs(node["graph"])):
            found.add("subgraph as a node")
    marks = {"Send": "__pregel_push", "private key": "_private", "cached update": "'cached'"}
    found |= {name for name, mark in marks.items() if mark in repr(turn.theirs)}
    if any(caller.startswith("the router") for caller in callers):
        found.add("router")
    return found | (_of_thread(turn) if "saver" in turn.case else set())


def _by_depth(graph, depth=0):
    yield depth, graph
    for node in graph["nodes"].values():
        for child in subgraphs(node):
            yield from _by_depth(child, depth + 1)


def _of_thread(turn):
    action, asked = turn.action, [q for task in turn.pending for q in task["interrupts"]]
    inner = heads(turn.theirs)[2:]
    succeeded = turn.theirs["error"] is None
    conditions = {
        turn.case["saver"]: bool(turn.earlier),
        f"durability={action.get('durability')}": True,
        "bare answer": succeeded and turn.does("answer") and asked and "ids" not in action,
        "answer by id": succeeded and asked and "ids" in action,
        "second question": turn.does("answer") and asked and turn.step_stayed and succeeded,
        "parallel questions": len(turn.theirs["state"]["interrupts"]) > 1,
        "question in a subgraph": any(head["interrupts"] for head in inner),
        "breakpoint": "'__interrupt__': []" in repr(turn.theirs["stream"]),
        "retried thread": turn.at_head and succeeded and any(t["failed"] for t in turn.pending),
        "pending Send": any(map(is_sent, head_tasks(turn.theirs))),
        "new input": turn.does("input") and turn.start,
        "named edit": succeeded and "as_node" in action,
        "unnamed edit": succeeded and turn.is_unnamed_edit,
        "Command as input": turn.changes_the_step,
        "fork": succeeded and turn.does("edit") and turn.from_history and not turn.at_head,
        "replay": turn.does("continue") and turn.from_history and not turn.at_head,
    }
    return {name for name, holds in conditions.items() if holds}
