"""Random pauses, answers, edits, forks, drains and restarts on random graphs.

Whatever happens, an answer reaches the interrupt that it was given for, an edit stays, and work
that has finished runs again only after a fork or a warning.
"""

import asyncio
import operator
import os
import random
import warnings
from collections import Counter
from contextlib import suppress
from typing import Annotated, TypedDict

import pytest
from langchain_core.runnables import RunnableLambda

from foldgraph.checkpoint.sqlite import SqliteSaver
from foldgraph.errors import GraphDrained, InvalidUpdateError, StateWarning
from foldgraph.func import task
from foldgraph.graph import START, StateGraph
from foldgraph.runtime import RunControl
from foldgraph.types import Command, interrupt

THREAD = {"configurable": {"thread_id": "t"}}
SEEDS = int(os.environ.get("FOLDGRAPH_SEEDS", "24"))


def union(old, new):
    return old | new


class State(TypedDict):
    done: Annotated[set, union]
    edits: Annotated[set, operator.or_]
    note: str


class World:
    """What the nodes of one test have done, and the deploy that they belong to."""

    def __init__(self, *, is_async):
        self.is_async = is_async
        self.finished, self.misdelivered = Counter(), []
        self.is_reversed, self.drain = False, None

    def ask(self, question):
        answer = interrupt(question)
        if answer != f"answer to {question}":
            self.misdelivered.append((question, answer))

    def finish(self, name):
        self.finished[name] += 1
        if self.drain:
            self.drain.request_drain()
        return {"done": {name}}


def random_node(rng, world, name, depth):
    kind = rng.choice(["plain", "asks", "asks", "tasks"] + ["graph", "calls", "gathers"] * depth)
    questions = [f"{name}?{at}" for at in range(rng.randint(1, 3))]

    @task
    def double(text):
        world.finish(text)
        return 2 * text

    def step(at):
        for question in questions[at : at + 1]:
            if kind == "tasks" and double(f"{question}!").result() != 2 * f"{question}!":
                world.misdelivered.append(question)
            world.ask(question)

    def asks(state):
        step(0), step(1), step(2)
        return world.finish(name)

    def asks_in_reverse(state):
        step(2), step(1), step(0)
        return world.finish(name)

    if kind == "plain":
        return lambda state: world.finish(name)
    if kind in ("asks", "tasks"):
        return asks_in_reverse if world.is_reversed else asks
    one, other = (random_graph(rng, world, f"{name}{x}", depth - 1).compile() for x in "xy")

    async def gather(state):
        first, second = await asyncio.gather(one.ainvoke(state), other.ainvoke(state))
        return {"done": first["done"] | second["done"]}

    if kind == "gathers" and world.is_async:
        return gather
    return one if kind == "graph" else RunnableLambda(one.invoke, afunc=one.ainvoke)


def random_graph(rng, world, prefix, depth):
    """Steps of one or two nodes, with a plain node between them."""
    builder, before = StateGraph(State), START
    for step in range(rng.randint(1, 2)):
        names = [f"{prefix}{step}{letter}" for letter in "ab"[: rng.randint(1, 2)]]
        for name in names:
            builder.add_node(name, random_node(rng, world, name, depth)).add_edge(before, name)
        before = f"{prefix}{step}end"
        builder.add_node(before, lambda state, name=before: world.finish(name))
        builder.add_edge(names, before)
    return builder


class Player:
    def __init__(self, seed, path):
        self.seed, self.path, self.rng, self.world = (
            seed,
            path,
            random.Random(seed),
            World(is_async=seed % 2),
        )
        self.edits, self.note, self.shown, self.story = set(), "first", [], []
        self.open()

    def open(self):
        self.connection = SqliteSaver.from_conn_string(self.path)
        builder = random_graph(random.Random(self.seed), self.world, "n", 2)
        self.app = builder.compile(self.connection.__enter__())

    def close(self):
        self.connection.__exit__(None, None, None)

    def run(self, given, config=THREAD):
        self.world.drain = control = RunControl() if self.rng.random() < 0.15 else None
        options = {"control": control, "durability": self.rng.choice(["sync", "async", "exit"])}
        self.story.append(f"{given} {options}")
        with suppress(GraphDrained):
            if not self.world.is_async:
                self.app.invoke(given, config, **options)
            else:
                asyncio.run(self.app.ainvoke(given, config, **options))
        self.shown = list(self.app.get_state(THREAD).interrupts)

    def new_edit(self):
        self.note = f"edit {len(self.story)}"
        self.edits.add(self.note)
        return {"edits": {self.note}, "note": self.note}

    def answer(self, update=None):
        pending = self.app.get_state(THREAD).interrupts
        if len(self.shown) == 1 and (not pending or self.rng.random() < 0.5):
            return self.run(Command(resume=f"answer to {self.shown[0].value}", update=update))
        if not pending:
            return self.run(Command(update=update) if update else None)
        some = self.rng.sample(pending, self.rng.randint(1, len(pending)))
        answers = {each.id: f"answer to {each.value}" for each in some}
        return self.run(Command(resume=answers, update=update))

    def answer_and_edit(self):
        self.answer(self.new_edit())

    def go_on(self):
        self.run(None)

    def edit(self):
        before = self.note, self.edits.copy()
        try:
            self.app.update_state(THREAD, self.new_edit())
        except InvalidUpdateError:  # several nodes ran last
            self.note, self.edits = before

    def fork(self):
        history = [each for each in self.app.get_state_history(THREAD) if each.values.get("note")]
        origin = self.rng.choice(history)
        if origin is not history[0]:  # a fork of the head keeps the edits of its step
            self.note, self.edits = origin.values["note"], set(origin.values["edits"])
        self.world.finished.clear()
        self.run(None, origin.config)

    def restart(self):
        self.close()
        self.world.is_reversed = self.rng.random() < 0.5
        self.open()

    def play(self, action):
        self.story.append(action.__name__)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            action()
        told = {each.message.name for each in caught if each.category is StateWarning}
        assert told <= {"repeated-work"}, [str(each.message) for each in caught]
        if told:
            self.world.finished.clear()
            self.close()  # a graph gives each warning once
            self.open()
        values, story = self.app.get_state(THREAD).values, "\n".join(self.story)
        assert self.world.misdelivered == [], story
        assert (values["note"], values["edits"]) == (self.note, self.edits), story
        assert [name for name, count in self.world.finished.items() if count > 1] == [], story


@pytest.mark.parametrize("seed", range(SEEDS))
def test_no_answer_strays_no_edit_is_lost_and_no_work_is_repeated(seed, tmp_path):
    player = Player(seed, str(tmp_path / "threads.db"))
    others = [player.answer_and_edit, player.go_on, player.edit, player.fork, player.restart]
    try:
        player.run({"note": "first"})
        for turn in range(200):
            if not player.app.get_state(THREAD).next:
                break
            is_disturbed = turn < 12 and player.rng.random() < 0.6
            player.play(player.rng.choice(others) if is_disturbed else player.answer)
        assert player.app.get_state(THREAD).next == ()
    finally:
        player.close()
