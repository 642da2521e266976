"""Graphs that write each start of a node into a journal, so that a test sees who ran what."""

import asyncio
import operator
import os
import time
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypedDict

from foldgraph.graph import END, START, StateGraph
from foldgraph.types import interrupt

STEPS = 8


class State(TypedDict, total=False):
    folder: str
    name: str
    gates: list[int]
    seconds: float
    log: Annotated[list[Any], operator.add]


class Start(NamedTuple):
    name: str
    step: int
    pid: int
    time: float


class Journal:
    """A folder that holds the nodes' starts, and the gates that are open."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self._file = self.folder / "journal"
        self._file.touch()

    def input(self, name="run", **more):
        return {"folder": str(self.folder), "name": name, **more}

    def note(self, name, step):
        with self._file.open("a") as file:
            file.write(f"{name} {step} {os.getpid()} {time.time()}\n")

    def starts(self, step=None):
        lines = (line.split() for line in self._file.read_text().split("\n")[:-1])
        found = [Start(name, int(at), int(pid), float(when)) for name, at, pid, when in lines]
        return [start for start in found if step in (None, start.step)]

    def open(self, step, only_for="all"):
        (self.folder / f"open-{step}-{only_for}").touch()

    def is_open(self, step):
        return any((self.folder / f"open-{step}-{who}").exists() for who in ("all", os.getpid()))


def begin(state):
    journal, step = Journal(state["folder"]), len(state["log"])
    journal.note(state["name"], step)
    return journal, step


async def count(state):
    journal, step = begin(state)
    while step in state.get("gates", ()) and not journal.is_open(step):
        await asyncio.sleep(0.1)
    return {"log": [[step, os.getpid()]]}


async def block_the_loop(state):
    begin(state)
    time.sleep(state["seconds"])
    return {"log": ["done"]}


def explode(state):
    begin(state)
    raise ValueError("no luck")


def ask(state):
    return {"log": [interrupt("Go on?")]}


async def sign(state):
    return {"log": [state["name"]]}


def only(node):
    return StateGraph(State).add_node(node).add_edge(START, node.__name__)


counting = only(count).add_conditional_edges(
    "count", lambda state: "count" if len(state["log"]) < STEPS else END
)
blocking, failing, asking, signing = map(only, (block_the_loop, explode, ask, sign))

GRAPHS = {
    "counting": counting,
    "blocking": blocking,
    "failing": failing,
    "asking": asking,
    "signing": signing,
}
TARGETS = [f"{__file__}:{name}" for name in GRAPHS]
