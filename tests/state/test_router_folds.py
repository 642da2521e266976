"""Each parallel task's router sees its own write, and the step still takes every write once."""

from typing import Annotated, TypedDict

import pytest

from foldgraph.graph import END, START, StateGraph
from foldgraph.types import Send


class Tally:
    """Equal by name alone, so that `==` does not show an edit."""

    copies = 0

    def __init__(self, name, count=0):
        self.name, self.count = name, count

    def __eq__(self, other):
        return self.name == other.name

    def __deepcopy__(self, memo):
        Tally.copies += 1
        return Tally(self.name, self.count)


def fan_out(api, reducer, start, writes, seen=lambda items: None):
    """The final value, and what the routers saw."""
    views = []
    graph = StateGraph(TypedDict("State", {"items": Annotated[list, reducer]}))
    graph.add_node("w", lambda write: {"items": write})
    graph.add_conditional_edges("w", lambda state: views.append(seen(state["items"])) or END)
    graph.add_conditional_edges(START, lambda state: [Send("w", each) for each in writes])
    return api.invoke(graph, {"items": start}, {"max_concurrency": 1})["items"], views


def extending(old, new):
    old.extend(new)
    return old


@pytest.mark.parametrize("reducer", [lambda old, new: old + new, extending])
def test_the_state_is_not_copied_for_each_task(api, reducer, monkeypatch):
    monkeypatch.setattr(Tally, "copies", 0)
    items, lengths = fan_out(api, reducer, [Tally(n) for n in range(20)], [[1]] * 50, len)
    assert (len(items), lengths) == (70, [21] * 50)
    assert Tally.copies <= 20


def test_a_reducer_that_only_sometimes_edits_an_item(api):
    def count(old, new):
        for name in new:
            if isinstance(name, Tally):
                old = [*old, name]
            elif name == "a":
                old[0].count += 1
        return old

    writes = [[name] for name in "baba"]
    items, counts = fan_out(api, count, [Tally("a")], writes, lambda items: items[0].count)
    assert (items[0].count, counts) == (2, [0, 1, 0, 1])


def test_a_long_list_is_not_copied_for_a_reducer_that_only_joins(api, monkeypatch):
    monkeypatch.setattr(Tally, "copies", 0)
    start = [Tally(n) for n in range(200)]
    items, lengths = fan_out(api, extending, start, [[1]] * 3, len)
    assert (len(items), lengths, Tally.copies) == (203, [201] * 3, 0)


@pytest.mark.parametrize(
    "is_first", [lambda item: item["id"] == 0, lambda item: type(item) is dict and item["id"] == 0]
)
def test_a_reducer_that_looks_at_the_items_of_a_long_list(api, is_first):
    def replace_first(old, new):
        return [item for item in old if not is_first(item)] + new

    start, writes = [{"id": n} for n in range(200)], [[{"id": 0}]] * 2
    items, lengths = fan_out(api, replace_first, start, writes, len)
    assert (len(items), lengths) == (200, [200, 200])


def test_a_reducer_that_calls_its_write(api):
    def apply(old, new):
        return new if isinstance(new, list) else new(old)

    items, _ = fan_out(api, apply, [], [lambda old: extending(old, [1])] * 2)
    assert items == [1, 1]
