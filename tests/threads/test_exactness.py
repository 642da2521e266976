"""A step encodes only what it changed, and yet a thread holds exactly what its run returned."""

import copy
import dataclasses
import operator
import random
import statistics
from contextlib import suppress
from itertools import pairwise
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import HumanMessage
from pydantic import BaseModel

from foldgraph.checkpoint.memory import InMemorySaver
from foldgraph.checkpoint.serde import register_type
from foldgraph.checkpoint.sqlite import SqliteSaver
from foldgraph.graph import END, START, StateGraph, add_messages
from foldgraph.types import Command, interrupt
from tests.support import single

pytestmark = pytest.mark.filterwarnings("ignore::foldgraph.errors.StateWarning")

THREAD = {"configurable": {"thread_id": "t"}}
STEPS = 12


@dataclasses.dataclass
class Line:
    note: str
    tags: list


class Order(BaseModel):
    note: str
    lines: list


class State(TypedDict):
    step: int
    plain: list
    added: Annotated[list, operator.add]
    merged: Annotated[dict, lambda old, new: old | new]
    messages: Annotated[list, add_messages]


def item(rng):
    """Large enough that sixty of them are past what is compared at every step anyway."""
    note = rng.randbytes(100).hex()
    return rng.choice(
        [
            {"note": note, "count": 1, "inner": {"flag": True, "tags": ["a"]}},
            Line(note, [1, {"deep": [2.0]}]),
            Order(note=note, lines=[Line("", []), {"count": 0}]),
        ]
    )


def message(rng):
    return HumanMessage(rng.randbytes(100).hex(), id=rng.randbytes(8).hex(), additional_kwargs={})


def edit_in_place(rng, value):
    """Change something at a random depth of `value`, in a way that `==` may not even see."""
    inner = [each for each in parts(value) if parts(each) or isinstance(each, list | dict)]
    if inner and rng.random() < 0.75:
        return edit_in_place(rng, rng.choice(inner))
    if isinstance(value, HumanMessage):
        value.content += "!"
    elif isinstance(value, Line | Order):
        value.note += "!"
    elif isinstance(value, dict):
        key = rng.choice([*value, "new"])
        old = value.pop(key, 0) if rng.random() < 0.5 else value.get(key, 0)
        value[key] = {bool: int, int: float, float: bool}.get(type(old), lambda same: same)(old)
    elif value and rng.random() < 0.7:
        rng.choice([value.reverse, value.pop, lambda: value.insert(0, value.pop())])()
    elif not any(isinstance(each, HumanMessage) for each in value):
        value.append(rng.random())
    return None


def parts(value):
    if isinstance(value, HumanMessage):
        return [value.additional_kwargs]
    if isinstance(value, Line | Order):
        return list(vars(value).values())
    return list(value.values()) if type(value) is dict else value if type(value) is list else []


def exactly(values):
    """Tells 1 from True and 1.0, and sees the order of keys."""
    return {key: repr(values[key]) for key in State.__annotations__}


def graph(seed, *, edits_from, pauses_at=None, fails_at=None):
    def work(state):
        rng = random.Random(f"{seed} {state['step']}")
        if state["step"] == pauses_at:
            interrupt("Go on?")
        if state["step"] == fails_at:
            raise OSError
        for _ in range(rng.randrange(3) if state["step"] >= edits_from else 0):
            edit_in_place(rng, state[rng.choice(["plain", "added", "merged", "messages"])])
        writes = {
            "plain": [*state["plain"][rng.randrange(2) :], item(rng)],
            "added": [item(rng)],
            "merged": {str(rng.randrange(80)): item(rng)},
            "messages": [message(rng)],
        }
        return {"step": state["step"] + 1, **dict(rng.sample(sorted(writes.items()), 1))}

    builder = StateGraph(State).add_node(work).add_edge(START, "work")
    return builder.add_conditional_edges("work", lambda s: "work" if s["step"] < STEPS else END)


def first_state(seed):
    rng = random.Random(seed)
    lists = {key: [item(rng) for _ in range(60)] for key in ("plain", "added")}
    merged = {str(at): item(rng) for at in range(60)}
    return {"step": 0, **lists, "merged": merged, "messages": [message(rng) for _ in range(60)]}


@pytest.mark.parametrize("seed", range(40))
def test_another_process_loads_what_the_run_returned(seed, tmp_path):
    rng = random.Random(seed)
    ending = rng.choice(["end", "pause", "failure", "closed stream", "breakpoint"])
    at = rng.randrange(5, STEPS)
    # Edits begin late, once the node has been seen to leave the state alone.
    builder = graph(
        seed,
        edits_from=rng.choice([0, 3]),
        pauses_at=at if ending == "pause" else None,
        fails_at=at if ending == "failure" else None,
    )
    options = {"durability": rng.choice(["sync", "async", "exit"]), "stream_mode": "values"}
    with SqliteSaver.from_conn_string(str(tmp_path / "threads.db")) as saver:
        app = builder.compile(saver)
        stream = app.stream(first_state(seed), THREAD, **options)
        with suppress(OSError):
            for last in stream:
                if last["step"] == at and ending in ("closed stream", "breakpoint"):
                    break
        stream.close()
        if ending == "breakpoint":
            last = app.invoke(None, THREAD, interrupt_after=["work"])
    with SqliteSaver.from_conn_string(str(tmp_path / "threads.db")) as saver:
        app = builder.compile(saver)
        assert exactly(app.get_state(THREAD).values) == exactly(last)
        if ending != "failure":
            ended = app.invoke(Command(resume=1) if ending == "pause" else None, THREAD)
            assert ended["step"] == STEPS
            assert exactly(app.get_state(THREAD).values) == exactly(ended)


@pytest.mark.parametrize("seed", range(3))
def test_with_exact_history_each_checkpoint_is_the_state_of_its_step(seed):
    app = graph(seed, edits_from=3).compile(InMemorySaver(), exact_history=True)
    seen = [exactly(each) for each in app.stream(first_state(seed), THREAD, stream_mode="values")]
    stored = [each.values for each in app.get_state_history(THREAD)]
    assert [exactly(each) for each in reversed(stored[:-1])] == seen


def test_an_edit_by_a_subgraph_of_what_its_parent_holds():
    def edit(state):
        if state["step"] > 3:
            state["plain"][7]["note"] = "edited"

    class Narrow(TypedDict):
        step: int

    child = StateGraph(State, output_schema=Narrow).add_node(edit).add_edge(START, "edit")
    builder = single(State, child.compile()).add_node("count", lambda s: {"step": s["step"] + 1})
    builder.add_edge("a", "count")
    builder.add_conditional_edges("count", lambda state: "a" if state["step"] < 6 else END)
    app = builder.compile(InMemorySaver())
    result = app.invoke({"step": 0, "plain": [{"note": "x" * 300} for _ in range(60)]}, THREAD)
    assert result["plain"][7] == {"note": "edited"}
    assert app.get_state(THREAD).values == result


class Counted:
    """Counts the bytes that are made of its instances."""

    encoded = 0

    def __init__(self, text):
        self.text = text

    def encode(self):
        Counted.encoded += len(self.text)
        return self.text


register_type(Counted, encode=Counted.encode, decode=Counted)


@pytest.mark.parametrize(
    ("reducer", "write"),
    [
        (operator.add, lambda new: [new]),
        (lambda old, new: [*new, *old[:-1]], lambda new: [new]),
        (lambda old, new: {**old, **new}, lambda new: {"7": new}),
        (operator.add, lambda new: []),
    ],
)
def test_the_bytes_that_a_step_encodes_do_not_grow_with_the_state(reducer, write):
    def usual_step(size):
        counts = []

        def work(state):
            counts.append(Counted.encoded)
            return {"step": state["step"] + 1, "items": write(Counted("y" * 200))}

        kind = type(write(None))
        builder = single(TypedDict("S", {"step": int, "items": Annotated[kind, reducer]}), work)
        builder.add_conditional_edges("a", lambda state: "a" if state["step"] < 40 else END)
        items = [Counted(f"{at:x>200}") for at in range(size)]
        given = {str(at): each for at, each in enumerate(items)} if kind is dict else items
        builder.compile(InMemorySaver()).invoke({"step": 0, "items": copy.copy(given)}, THREAD)
        # A step after a long wait may compare the whole state, so the median is what counts.
        return statistics.median(after - before for before, after in pairwise(counts))

    assert usual_step(3000) == usual_step(300) <= 400


def test_each_step_stores_what_a_reducer_merges_into_an_old_item():
    def group(old, new):
        groups = dict(old)
        for name, members in new.items():
            groups.setdefault(name, []).extend(members)
        return groups

    class Groups(TypedDict):
        step: int
        groups: Annotated[dict, group]

    def add(state):
        return {"step": state["step"] + 1, "groups": {"new": [state["step"]]}}

    builder = StateGraph(Groups).add_node(add).add_edge(START, "add")
    builder.add_conditional_edges("add", lambda state: "add" if state["step"] < 8 else [])
    app, config = builder.compile(InMemorySaver()), {"configurable": {"thread_id": "1"}}
    app.invoke({"step": 0, "groups": {str(n): ["x" * 100] for n in range(3000)}}, config)
    stored = [each.values["groups"].get("new") for each in app.get_state_history(config)]
    assert stored[:8] == [list(range(step)) for step in range(8, 0, -1)]


@pytest.mark.parametrize(
    "edit", [lambda array: array.put(-1, 1), lambda array: array.resize(200, 100)]
)
def test_an_edit_of_a_large_array_is_stored(edit):
    numpy = pytest.importorskip("numpy")

    class Vectors(TypedDict):
        array: object

    builder = StateGraph(Vectors).add_node("edit", lambda state: edit(state["array"]))
    app, config = (
        builder.add_edge(START, "edit").compile(InMemorySaver()),
        {"configurable": {"thread_id": "1"}},
    )
    returned = app.invoke({"array": numpy.zeros((100, 200))}, config)["array"]
    assert not numpy.array_equal(returned, numpy.zeros((100, 200)))
    assert numpy.array_equal(returned, app.get_state(config).values["array"])


@pytest.mark.parametrize("kind", [set, frozenset])
@pytest.mark.parametrize("seed", range(4))
def test_each_step_stores_a_large_set_as_it_is(seed, kind):
    rng, expected = random.Random(seed), []
    # Some are equal to an integer, and some take the slow way through the codec.
    odd = [True, 2.0, 1 << 70, "\ud800", (1, 2)]

    def plain(count):
        makers = [lambda: rng.choice("aé日") * rng.randrange(300), lambda: rng.randrange(-300, 300)]
        return {rng.choice([*makers, lambda: rng.randbytes(3)])() for _ in range(count)}

    def typed(members):
        return type(members), {(type(each), each) for each in members}

    def change(state):
        kept = sorted(state["seen"], key=repr)
        gone = {*rng.sample(kept, rng.choice([0, 1, 3, 30])), *odd}
        added = plain(rng.choice([0, 2, 40])) | rng.choice([{1, 2}, {1, 2}, {rng.choice(odd)}])
        seen = state["seen"] - gone | added
        expected.append(typed(seen))
        return {"seen": seen, "step": state["step"] + 1}

    builder = StateGraph(TypedDict("Seen", {"seen": set, "step": int}))
    builder.add_node(change).add_edge(START, "change")
    builder.add_conditional_edges("change", lambda s: "change" if s["step"] < 30 else END)
    graph = builder.compile(InMemorySaver())
    graph.invoke({"seen": kind(plain(400)), "step": 0}, THREAD)
    stored = [each.values["seen"] for each in list(graph.get_state_history(THREAD))[-3::-1]]
    assert list(map(typed, stored)) == expected
