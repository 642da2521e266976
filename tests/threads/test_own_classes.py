"""A new process finds the classes of a graph, even where their stored names do not lead to them."""

import subprocess
import sys

import pytest

HEAD = """
import enum, sys
from dataclasses import dataclass
from typing import TypedDict

from pydantic import BaseModel

from foldgraph.checkpoint.sqlite import SqliteSaver
from foldgraph.func import entrypoint, task
from foldgraph.graph import StateGraph
from foldgraph.types import Command, interrupt

def in_a_row(schema, *nodes):
    named = [(f"node{at}", node) for at, node in enumerate(nodes)]
    return StateGraph(schema).add_sequence(named).set_entry_point("node0").compile()

def go(resume):
    with SqliteSaver.from_conn_string("threads.db") as graph.checkpointer:
        config = {"configurable": {"thread_id": "1"}}
        graph.get_state(config, subgraphs=True)
        graph.invoke(Command(resume="yes") if resume else {}, config)
"""
TAIL = """
if __name__ == "__main__":
    go(sys.argv[1:])
"""
GRAPHS = {
    "in the schema": """
@dataclass
class Order:
    size: int

class State(TypedDict):
    order: Order

graph = in_a_row(
    State, lambda s: {"order": Order(1)}, lambda s: print(interrupt("?"), s["order"] == Order(1))
)
""",
    "in no schema": """
class Order(BaseModel):
    size: int

graph = in_a_row(
    dict, lambda s: {"it": Order(size=1)}, lambda s: print(interrupt("?"), s["it"] == Order(size=1))
)
""",
    "a task's result": """
@dataclass
class Order:
    size: int

@task
def fetch():
    return Order(1)

@entrypoint()
def graph(given):
    order = fetch().result()
    print(interrupt("?"), order == Order(1))
""",
    "local to a function, deep in a subgraph's schema": """
def build():
    class Size(enum.Enum):
        BIG = 1

    @dataclass
    class Item:
        size: Size

    class Order(BaseModel):
        items: list[Item] | None

    class Inner(TypedDict):
        orders: dict[str, Order]

    class Outer(TypedDict):
        note: str

    orders = {"a": Order(items=[Item(Size.BIG)])}
    inner = in_a_row(
        Inner, lambda s: {"orders": orders}, lambda s: print(interrupt("?"), s["orders"] == orders)
    )
    return in_a_row(Outer, inner)

graph = build()
""",
}
WAYS = {
    "script": lambda *resume: ["app.py", *resume],
    "module": lambda *resume: ["-c", f"import app; app.go({resume})"],
}


@pytest.mark.parametrize("where", GRAPHS)
@pytest.mark.parametrize(
    ("pausing", "resuming"), [("script", "script"), ("script", "module"), ("module", "script")]
)
def test_a_new_process_loads_them(tmp_path, where, pausing, resuming):
    (tmp_path / "app.py").write_text(HEAD + GRAPHS[where] + TAIL)

    def python(arguments):
        return subprocess.check_output([sys.executable, *arguments], cwd=tmp_path, text=True)

    assert python(WAYS[pausing]()) == ""
    assert python(WAYS[resuming]("resume")) == "yes True\n"
