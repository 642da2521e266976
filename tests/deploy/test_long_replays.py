"""A replay keeps the old items of long values from step to step, and must still be exact."""

import operator
from typing import Annotated, TypedDict

import pytest
from pydantic import BaseModel, Field, create_model

from foldgraph import deploy
from foldgraph.checkpoint.memory import InMemorySaver
from foldgraph.graph import END, START, StateGraph

STEPS = 30


def notes(reducer, kind=list):
    return TypedDict("Notes", {"count": int, "notes": Annotated[kind, reducer]})


def model_of_notes(reducer, *limits):
    field = Annotated[list[dict], *limits, reducer]
    return create_model("Notes", __base__=BaseModel, count=(int, ...), notes=(field, []))


def loop(schema, shape=lambda note: [note]):
    def write(state):
        count = dict(state)["count"] + 1
        return {"count": count, "notes": shape({"n": count, "text": "word " * 200})}

    builder = StateGraph(schema).add_node(write).add_edge(START, "write")
    return builder.add_conditional_edges(
        "write", lambda state: END if dict(state)["count"] == STEPS else "write"
    )


def replayed(old, new):
    config = {"configurable": {"thread_id": "t"}, "recursion_limit": 99}
    old.compile(saver := InMemorySaver(), exact_history=True).invoke({"count": 0}, config)
    return deploy.replay(new.compile(), saver, "t")


def replacing_the_last(current, write):
    return [*current[:-1], *write, *write]


@pytest.mark.parametrize(
    ("schema", "fold", "shape"),
    [
        (notes, operator.add, lambda note: [note]),
        (notes, replacing_the_last, lambda note: [note]),
        (model_of_notes, operator.add, lambda note: [note]),
        (lambda reducer: notes(reducer, dict), operator.or_, lambda note: {note["n"]: note}),
    ],
)
def test_old_items_are_decoded_once(schema, fold, shape):
    firsts = []

    def reducer(current, write):
        if len(current) > 10:
            firsts.append(current[1])
        return fold(current, write)

    assert replayed(loop(schema(fold), shape), loop(schema(reducer), shape)).ok
    assert len(firsts) > 15 and all(each is firsts[0] for each in firsts)


def editing(current, write):
    if write[0]["n"] == 20:
        current[-3]["text"] = "edited"
    return current + write


def window(reducer):
    return lambda current, write: reducer(current, write)[-12:]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (operator.add, editing),
        (editing, operator.add),
        (window(operator.add), window(editing)),
        (operator.add, lambda current, write: current[write[0]["n"] == 20 :] + write),
    ],
)
def test_a_change_to_an_old_item_is_found_at_its_step(old, new):
    assert replayed(loop(notes(old)), loop(notes(new))).difference.step.number == 20
    assert replayed(loop(notes(new)), loop(notes(new))).ok


def test_a_limit_on_a_whole_list_is_met_at_its_step():
    limited = model_of_notes(operator.add, Field(max_length=19))
    difference = replayed(loop(model_of_notes(operator.add)), loop(limited)).difference
    assert (difference.kind, difference.step.number) == ("error", 20)
