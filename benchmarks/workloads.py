"""The graphs that are measured, written once against either engine's package name.

Each workload builds its graph, and returns the action to time and the result that it must give.
"""

import asyncio
import operator
import random
import tempfile
from importlib import import_module
from pathlib import Path
from typing import Annotated, TypedDict

UNBOUNDED = {"recursion_limit": 10**9}
ON_A_THREAD = {**UNBOUNDED, "configurable": {"thread_id": "1"}}


class Counter(TypedDict):
    count: int


class Collected(TypedDict):
    items: Annotated[list, operator.add]


def increment(state):
    return {"count": state["count"] + 1}


def new_graph(engine, schema):
    return import_module(f"{engine}.graph").StateGraph(schema)


def in_a_row(engine, nodes, schema=Counter):
    named = [(f"node{at}", node) for at, node in enumerate(nodes)]
    return new_graph(engine, schema).add_sequence(named).set_entry_point("node0")


def in_a_loop(engine, steps):
    graph = in_a_row(engine, [increment])
    return graph.add_conditional_edges(
        "node0", lambda state: "node0" if state["count"] < steps else "__end__"
    )


def cold_start(engine, size=3):
    """Import the package, build a 3-node graph and run it once."""
    return lambda: in_a_row(engine, [increment] * size).compile().invoke({"count": 0}), {
        "count": size
    }


def small_invoke(engine, size=200):
    """200 runs of a 3-node graph."""
    app = in_a_row(engine, [increment] * 3).compile()
    return lambda: sum(app.invoke({"count": 0})["count"] for _ in range(size)), 3 * size


def chain(engine, size=1000):
    """1,000 nodes in a row."""
    app = in_a_row(engine, [increment] * size).compile()
    return lambda: app.invoke({"count": 0}, UNBOUNDED), {"count": size}


def loop(engine, size=1000):
    """One node and its router, 1,000 times round."""
    app = in_a_loop(engine, size).compile()
    return lambda: app.invoke({"count": 0}, UNBOUNDED), {"count": size}


def subgraphs(engine, size=100):
    """100 subgraphs of 3 nodes, in a row."""
    children = [in_a_row(engine, [increment] * 3).compile() for _ in range(size)]
    app = in_a_row(engine, children).compile()
    return lambda: app.invoke({"count": 0}, UNBOUNDED), {"count": 3 * size}


def concurrent_runs(engine, size=200):
    """200 streams of 10 async nodes, on one event loop."""

    async def node(state):
        await asyncio.sleep(0)
        return increment(state)

    app = in_a_row(engine, [node] * 10).compile()

    async def chunks():
        return len([chunk async for chunk in app.astream({"count": 0})])

    async def all_at_once():
        return sum(await asyncio.gather(*(chunks() for _ in range(size))))

    return lambda: asyncio.run(all_at_once()), 10 * size


def fanout(engine, size=2000):
    """2,000 `Send`s to an async node, gathered by a reducer."""
    send = import_module(f"{engine}.types").Send

    async def worker(number):
        await asyncio.sleep(0)
        return {"items": [number]}

    graph = new_graph(engine, Collected).add_node(worker)
    graph.set_conditional_entry_point(lambda _: [send("worker", at) for at in range(size)])
    app = graph.compile()
    return lambda: asyncio.run(app.ainvoke({})), {"items": list(range(size))}


def pydantic_state(engine, size=500):
    """A loop of 500 steps on a Pydantic state of five fields."""
    from pydantic import BaseModel, Field

    class Order(BaseModel):
        count: int = Field(0, ge=0)
        customer: str
        total: float = 0.0
        notes: dict[str, str] = {}
        log: Annotated[list[str], operator.add] = []

    def step(order):
        return {"count": order.count + 1, "total": order.total + 0.5, "log": ["step"]}

    graph = in_a_row(engine, [step], Order)
    graph.add_conditional_edges("node0", lambda order: "node0" if order.count < size else "__end__")
    app = graph.compile()
    return lambda: app.invoke({"customer": "c"}, UNBOUNDED)["total"], size / 2


def memory_checkpoints(engine, size=500):
    """A loop of 500 steps, each stored by the in-memory saver."""
    saver, graph = (
        import_module(f"{engine}.checkpoint.memory").InMemorySaver,
        in_a_loop(engine, size),
    )
    return lambda: graph.compile(saver()).invoke({"count": 0}, ON_A_THREAD), {"count": size}


def chat_messages(engine, size=300):
    """300 turns of a chat in SQLite, with `add_messages`; 800 characters a turn."""
    reducer = import_module(f"{engine}.graph.message").add_messages
    return _chat(engine, size, reducer, lambda role, text: (role, text))


def chat_own_reducer(engine, size=300):
    """The same chat as plain dicts, with a reducer that the engine knows nothing of."""
    return _chat(
        engine, size, lambda old, new: old + new, lambda role, text: {"role": role, "content": text}
    )


def _chat(engine, turns, reducer, message):
    # Random text, so that compression gains little.
    noise = random.Random(1)
    texts = [noise.randbytes(200).hex() for _ in range(2 * turns)]
    schema = TypedDict("schema", {"messages": Annotated[list, reducer]})  # noqa: UP013

    def reply(state):
        return {"messages": [message("ai", texts[len(state["messages"])])]}

    graph = in_a_row(engine, [reply], schema)
    saver = import_module(f"{engine}.checkpoint.sqlite").SqliteSaver

    def converse():
        with tempfile.TemporaryDirectory() as folder:
            with saver.from_conn_string(f"{folder}/chat.db") as checkpointer:
                app = graph.compile(checkpointer)
                for text in texts[::2]:
                    state = app.invoke({"messages": [message("human", text)]}, ON_A_THREAD)
            converse.stored_bytes = sum(file.stat().st_size for file in Path(folder).iterdir())
        return len(state["messages"])

    return converse, 2 * turns
