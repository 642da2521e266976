from typing import Annotated, TypedDict

import pytest

from foldgraph.channels import (
    AnyValue,
    BaseChannel,
    BinaryOperatorAggregate,
    DeltaChannel,
    EphemeralValue,
    LastValue,
    NamedBarrierValue,
    Topic,
    UntrackedValue,
)
from foldgraph.channels.base import MISSING
from foldgraph.checkpoint.memory import InMemorySaver
from foldgraph.errors import EmptyChannelError, InvalidUpdateError
from foldgraph.graph import END, START, StateGraph
from tests.support import chain, parallel, raises, write

THREAD = {"configurable": {"thread_id": "t"}}


def schema_of(channel):
    return TypedDict("State", {"key": Annotated[str, channel]})


def seen_after(channel, *steps):
    """What a node sees after each step; a step is a list of parallel writes."""
    seen, builder, previous = [], StateGraph(schema_of(channel)), [START]
    for number, writes in enumerate(steps):
        nodes = {f"{number}.{at}": write(key=value) for at, value in enumerate(writes)}
        nodes[f"{number}.look"] = lambda state: seen.append(state.get("key", "absent"))
        for name, node in nodes.items():
            builder.add_node(name, node).add_edge(previous[-1], name)
        previous = list(nodes)
    builder.add_node("last", lambda state: seen.append(state.get("key", "absent")))
    builder.add_edge(previous[-1], "last").compile().invoke({})
    return seen[1:]


@pytest.mark.parametrize(
    ("channel", "steps", "expected"),
    [
        (LastValue, [["a"], [], ["b"]], ["a", "a", "b"]),
        (BinaryOperatorAggregate(str, str.__add__), [["a", "b"], []], ["ab", "ab"]),
        (DeltaChannel(lambda old, new: old + "+".join(new)), [["a", "b"], ["c"]], ["a+b", "a+bc"]),
        (EphemeralValue, [["a"], []], ["a", "absent"]),
        (EphemeralValue(str, guard=False), [["a", "b"]], ["b"]),
        (AnyValue, [["a", "b"], []], ["b", "absent"]),
        (UntrackedValue, [["a"], []], ["a", "a"]),
        (UntrackedValue(str, guard=False), [["a", "b"]], ["b"]),
        (Topic, [["a", ["b", "c"]], ["d"], []], [["a", "b", "c"], ["d"], "absent"]),
        (Topic(str, accumulate=True), [["a"], [], ["b"]], [["a"], ["a"], ["a", "b"]]),
        (NamedBarrierValue(str, {"a", "b"}), [["a"], ["b"]], ["absent", None]),
    ],
)
def test_built_in_channels(channel, steps, expected):
    assert seen_after(channel, *steps) == expected


@pytest.mark.parametrize("channel", [LastValue, EphemeralValue, UntrackedValue])
def test_guarded_channels_take_one_write_in_a_step(channel):
    with raises(InvalidUpdateError, "'0.0' and '0.1'", "'key'"):
        seen_after(channel, ["a", "b"])


def test_a_barrier_refuses_other_names():
    with raises(InvalidUpdateError, "'key'", "'c'", "'0.0'"):
        seen_after(NamedBarrierValue(str, {"a"}), ["c"])


def test_an_untracked_value_is_never_stored():
    client = (line for line in "cannot be stored")
    graph = chain(schema_of(UntrackedValue), a=write(key=client)).compile(InMemorySaver())
    assert graph.invoke({"key": client}, THREAD) == {"key": client}
    assert [each.values for each in graph.get_state_history(THREAD)] == [{}, {}, {}]


class Mean(BaseChannel):
    """Stores more than it shows, and updates itself in place."""

    def __init__(self, typ):
        super().__init__(typ)
        self.numbers = []

    def update(self, values):
        self.numbers.extend(values)
        return bool(values)

    def get(self):
        if not self.numbers:
            raise EmptyChannelError
        return sum(self.numbers) / len(self.numbers)

    def checkpoint(self):
        return self.numbers

    def from_checkpoint(self, checkpoint):
        channel = type(self)(self.typ)
        if checkpoint is not MISSING:
            channel.numbers = checkpoint
        return channel


class PerStep(Mean):
    """Changes in a step without writes too."""

    def update(self, values):
        self.numbers.append(len(values))
        return True

    def get(self):
        return list(self.numbers)


class Upper(LastValue):
    def update(self, values):
        return super().update([value.upper() for value in values])


def test_a_users_channel_starts_empty_in_each_run():
    graph = parallel(schema_of(Mean), a=write(key=1), b=write(key=2)).compile()
    assert graph.invoke({"key": 6}) == {"key": 3}
    assert graph.invoke({}) == {"key": 1.5}


def test_a_users_channel_is_restored_from_what_it_stored():
    graph = chain(schema_of(Mean), a=write(key=0)).compile(InMemorySaver())
    assert graph.invoke({"key": 8}, THREAD) == {"key": 4}
    assert graph.invoke({"key": 4}, THREAD) == graph.get_state(THREAD).values == {"key": 3}


@pytest.mark.parametrize(("channel", "expected"), [(Mean, 3), (PerStep, [1, 1])])
@pytest.mark.parametrize("routed", ["writer", "idler"])
def test_a_router_does_not_update_a_users_channel_twice(api, channel, expected, routed):
    graph = parallel(schema_of(channel), writer=write(key=0), idler=write())
    graph.add_conditional_edges(routed, lambda state: END)
    assert api.invoke(graph, {"key": 6}) == {"key": expected}


def test_a_subclass_of_a_built_in_channel_keeps_its_overrides():
    assert seen_after(Upper, ["a"], []) == ["A", "A"]
    with raises(InvalidUpdateError, "'0.0' and '0.1'"):
        seen_after(Upper, ["a", "b"])


def test_one_channel_object_may_declare_two_keys():
    topic = Topic(str, accumulate=True)

    class State(TypedDict):
        one: Annotated[list, topic]
        two: Annotated[list, topic]

    assert chain(State, a=write(two="b")).compile().invoke({"one": "a"}) == {
        "one": ["a"],
        "two": ["b"],
    }
