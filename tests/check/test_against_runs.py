"""On random graphs of edges, joins and deferred nodes, `check` says what a run then does."""

import operator
import random
from typing import Annotated, TypedDict

import pytest

from foldgraph.errors import InvalidUpdateError
from foldgraph.graph import START, StateGraph


class State(TypedDict):
    log: Annotated[list, operator.add]
    plain: int


def node(name, writes_plain):
    return lambda state: {"log": [name], "plain": 1} if writes_plain else {"log": [name]}


def random_graph(seed, *, edges_only):
    chance = random.Random(seed)
    names = "abcdefg"[: chance.randint(3, 7)]
    builder = StateGraph(State)
    for position, name in enumerate(names):
        defer = not edges_only and chance.random() < 0.2
        builder.add_node(name, node(name, chance.random() < 0.3), defer=defer)
        sources = sorted(set(chance.choices([START, *names[:position]], k=chance.randint(1, 2))))
        if not edges_only and len(sources) > 1 and START not in sources and chance.random() < 0.5:
            builder.add_edge(sources, name)
        else:
            for source in sources:
                builder.add_edge(source, name)
    return builder.compile(ignore=["half-filled-join"])


@pytest.mark.parametrize("edges_only", [True, False])
def test_conflicts_and_repeats(edges_only):
    for seed in range(150):
        graph = random_graph(seed, edges_only=edges_only)
        found = graph.check().findings
        conflicts = any(each.name == "write-conflict" for each in found)
        merges = {each.node for each in found if each.name == "uneven-merge"}
        try:
            log = graph.invoke({})["log"]
        except InvalidUpdateError:
            assert conflicts, seed
            continue
        repeated = {name for name in log if log.count(name) > 1}
        assert not conflicts, seed
        assert merges <= repeated, seed
        assert merges or not (repeated and edges_only), seed
