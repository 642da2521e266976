"""Random threads replay against their own code, and a random change is found at the right step.

The cases are those of `tests/differential`. FOLDGRAPH_SEEDS=2000 plays more of them.
"""

import copy
import os
from contextlib import closing
from itertools import count, islice, zip_longest
from random import Random

import pytest

from foldgraph import analysis, deploy
from tests.differential import building, cases
from tests.differential.playing import Player

SEEDS = int(os.environ.get("FOLDGRAPH_SEEDS", "0").rpartition(":")[2]) or 20

OTHER_REDUCERS = {
    "log": lambda current, write: write + current,
    "text": lambda current, write: current + write[1:],
    "total": lambda current, write: current + min(write, 50),
    "window": lambda current, write: (current + write)[-2:],
    "facts": lambda current, write: write | current,
    "best": lambda current, write: write,
}


def threads(name):
    """Cases whose nodes and routers read nothing but what a thread stores."""
    for seed in count():
        case = cases.thread(f"{name} {seed}") | {"saver": "memory", "reload": False}
        if not any(f"'{kind}'" in repr(case) for kind in ("untracked", *cases.MANAGED)):
            yield case


def player_of(case, plant=None):
    """Its tasks run one at a time, so that two plays of a case are alike."""
    player = Player(case, 0, plant)
    player.config["max_concurrency"] = 1
    return closing(player)


def played(case):
    with player_of(case) as player:
        seen = [player.play(action, number) for number, action in enumerate(case["script"])]
    player.errors = {each["error"] for each in seen}
    player.world.failing, player.world.calls = [], []
    return player


def starts_over(case):
    """Whether a live node would fail or pause unlike it did, being run anew from its start."""
    inner = [graph for graph in cases.all_graphs(case["graph"]) if graph is not case["graph"]]
    has_stops = any("interrupt_before" in g or "interrupt_after" in g for g in inner)
    return has_stops or any("failing" in each or "inside" in each for each in case["script"])


def test_a_thread_replays_against_its_own_code():
    replayed = 0
    for case in islice(threads("own"), SEEDS):
        player = played(case)
        if not player.history:
            continue
        before = analysis.history(player.memory, "t")
        result = deploy.replay(player.graph, player.memory, "t")
        assert result.difference is None, f"{result}\n{case}"
        assert all(call.startswith("the router") for call in player.world.calls)
        if not (starts_over(case) or "GraphRecursionError" in player.errors):
            result = deploy.replay(player.graph, player.memory, "t", live="*")
            assert result.difference is None, f"{result}\n{case}"
        report = deploy.check_threads(player.graph, player.memory)
        assert report.ok or "write-refused" in str(report), f"{report}\n{case}"
        assert analysis.history(player.memory, "t") == before
        replayed += result.steps
    assert replayed > 3 * SEEDS


def change(random, kind, graph, monkeypatch):
    """Change one thing of the outermost graph, if it has one of that kind."""
    names = list(graph["nodes"])
    if kind == "edge":
        if len(graph["edges"]) > 1 and random.random() < 0.5:
            graph["edges"].pop(random.randrange(1, len(graph["edges"])))
        else:
            sources = cases.some(random, names, 1, 2)
            graph["edges"].append([sources if sources[1:] else sources[0], random.choice(names)])
    elif kind == "router" and graph["routers"]:
        random.choice(random.choice(graph["routers"])["choices"])[:] = [random.choice(names)]
    elif kind == "reducer":
        inner = {k for each in cases.all_graphs(graph) if each is not graph for k in each["keys"]}
        shared = {cases.kind_of(key) for key in inner}
        for key in cases.some(
            random, sorted(OTHER_REDUCERS.keys() & set(graph["keys"]) - shared), 1, 1
        ):
            changed = building.REDUCERS[key][0], OTHER_REDUCERS[key]
            monkeypatch.setitem(building.REDUCERS, key, changed)


def steps(player):
    """Each checkpoint's number, values, due nodes and `Send`s, oldest first."""
    stored = player.memory.list({"configurable": {"thread_id": "t", "checkpoint_ns": ""}})
    sends = [each.checkpoint["channel_values"].get("__pregel_tasks") for each in stored]
    return [
        (each.metadata["step"], each.values, sorted(each.next), sent)
        for each, sent in zip(player.history, sends, strict=True)
    ][::-1]


@pytest.mark.long
@pytest.mark.parametrize("kind", ["reducer", "router", "edge"])
def test_a_change_that_alters_the_run_is_found_at_its_step(kind, monkeypatch):
    found = 0
    for number, case in enumerate(islice(threads(kind), SEEDS)):
        keys = cases.writable(case["graph"].get("input", case["graph"]["keys"]))
        given = {"do": "input", "writes": keys[:2]}
        case["script"] = [given, {"do": "answer", "ids": [0, 1, 2, 3]}, {"do": "continue"}, given]
        old, changed = played(case), copy.deepcopy(case)
        with monkeypatch.context() as patch:
            change(Random(number), kind, changed["graph"], patch)
            building.schema.cache_clear()
            new = played(changed)
        building.schema.cache_clear()
        if not old.history:
            continue
        result = deploy.replay(new.graph, old.memory, "t")
        was, now = steps(old), steps(new)
        # Where the old run stopped short of a step, there is nothing to replay.
        differing = ((a, b) for a, b in zip_longest(was, now[: len(was)]) if a != b)
        altered, instead = next(differing, (None, None))
        if altered and instead and altered[2] == ["__start__"] != instead[2]:
            continue
        told = f"{result}\n{case}\n{changed}"
        assert (result.difference and result.difference.step.number) == (altered and altered[0]), (
            told
        )
        found += altered is not None
    assert found >= SEEDS // 10
