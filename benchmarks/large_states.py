"""Workloads on states of the size and shape that applications have. The nodes do next to nothing.

Each builds its graph, and returns the action to time and the result that it must give.
"""

import asyncio
import itertools
import operator
import random
import tempfile
from importlib import import_module
from typing import Annotated, TypedDict

from benchmarks.workloads import UNBOUNDED, in_a_row, new_graph

STEPS = 40
_threads = itertools.count()


def text(seed, words=60):
    noise = random.Random(seed)
    return " ".join(noise.randbytes(3).hex() for _ in range(words))


def record(number):
    lines = [{"sku": f"{number}-{at}", "count": at, "price": 1.5 * at} for at in range(3)]
    return {"number": number, "note": text(number), "lines": lines}


def message(number):
    from langchain_core.messages import AIMessage, HumanMessage

    return (AIMessage if number % 2 else HumanMessage)(text(number), id=f"m{number}")


def document(number):
    from langchain_core.documents import Document

    return Document(text(number), metadata={"source": f"{number}.html", "tags": ["a", "b"]})


def schema_of(**keys):
    return TypedDict("State", {"step": int, **keys})


def conversation(engine):
    return schema_of(messages=Annotated[list, import_module(f"{engine}.graph").add_messages])


def looping(engine, schema, change, steps=STEPS):
    """A graph that writes `change(state)` so many times."""

    def step_of(state):
        return state["step"] if isinstance(state, dict) else state.step

    graph = in_a_row(engine, [lambda state: {**change(state), "step": step_of(state) + 1}], schema)
    return graph.add_conditional_edges(
        "node0", lambda state: "node0" if step_of(state) < steps else "__end__"
    )


def new_thread():
    return {**UNBOUNDED, "configurable": {"thread_id": str(next(_threads))}}


def in_memory(engine, graph, given, steps=STEPS, **options):
    app = graph.compile(import_module(f"{engine}.checkpoint.memory").InMemorySaver())
    return lambda: app.invoke({**given, "step": 0}, new_thread(), **options)["step"], steps


def unstored_messages(engine, size=600):
    """40 steps that each add a message to 600, with no saver."""
    pool = [message(at) for at in range(size + STEPS)]
    graph = looping(engine, conversation(engine), lambda s: {"messages": [pool[size + s["step"]]]})
    app = graph.compile()
    return lambda: app.invoke({"messages": pool[:size], "step": 0})["step"], STEPS


def stored_messages(engine, size=600, **options):
    """The same, stored in memory."""
    pool = [message(at) for at in range(size + STEPS)]
    graph = looping(engine, conversation(engine), lambda s: {"messages": [pool[size + s["step"]]]})
    return in_memory(engine, graph, {"messages": pool[:size]}, **options)


def exit_durability(engine, size=600):
    """The same, stored only at the end."""
    return stored_messages(engine, size, durability="exit")


def idle_documents(engine, size=600):
    """40 stored steps beside 600 Documents that nothing changes."""
    graph = looping(engine, schema_of(documents=list), lambda state: {})
    return in_memory(engine, graph, {"documents": [document(at) for at in range(size)]})


def short_turns(engine, size=600):
    """12 turns of one step each on a thread of 600 Documents, which each turn has to load."""
    pool = [document(at) for at in range(size + 1)]
    schema = schema_of(documents=Annotated[list, operator.add])
    app = in_a_row(engine, [lambda state: {"documents": pool[size:]}], schema).compile(
        import_module(f"{engine}.checkpoint.memory").InMemorySaver()
    )

    def turns():
        thread = new_thread()
        for given in [{"documents": pool[:size]}, *[{"step": 1}] * 11]:
            result = app.invoke(given, thread)
        return len(result["documents"])

    return turns, size + 12


def routed_fanout(engine, size=600):
    """40 `Send`s, each with a router, that add to 600 records by a reducer of the user's."""
    send = import_module(f"{engine}.types").Send
    pool = [record(at) for at in range(size + STEPS)]
    graph = new_graph(engine, schema_of(records=Annotated[list, lambda old, new: [*old, *new]]))
    graph.add_node("fetch", lambda at: {"records": [pool[size + at]]})
    graph.add_node("merge", lambda state: {"step": len(state["records"]) - size})
    graph.set_conditional_entry_point(lambda _: [send("fetch", at) for at in range(STEPS)])
    graph.add_conditional_edges("fetch", lambda state: "merge")
    return in_memory(engine, graph, {"records": pool[:size]})


def stored_subgraphs(engine, size=600):
    """Ten stored calls of a subgraph that is given 600 messages and adds one."""
    schema, pool = conversation(engine), [message(at) for at in range(size + 10)]
    reply = [lambda state: {"messages": [pool[size + state["step"]]]}]
    child = in_a_row(engine, reply, schema).compile()
    graph = looping(engine, schema, child.invoke, steps=10)
    return in_memory(engine, graph, {"messages": pool[:size]}, steps=10)


def heavy_validators(engine, size=300):
    """40 stored steps on a Pydantic state of 300 models, whose validators look at each."""
    from pydantic import BaseModel, field_validator, model_validator

    class Order(BaseModel):
        number: int
        note: str
        lines: list[dict]

    Order.__qualname__, globals()["Order"] = "Order", Order  # savers look a class up by its name

    class State(BaseModel):
        step: int
        orders: Annotated[list[Order], operator.add]

        @field_validator("orders")
        @classmethod
        def have_notes(cls, orders):
            assert all(order.note.split() for order in orders)
            return orders

        @model_validator(mode="after")
        def are_distinct(self):
            assert len({order.number for order in self.orders}) == len(self.orders)
            return self

    pool = [Order(**record(at)) for at in range(size + STEPS)]
    graph = looping(engine, State, lambda state: {"orders": [pool[size + state.step]]})
    return in_memory(engine, graph, {"orders": pool[:size]})


def wide_schema(engine, size=300):
    """40 stored steps that each replace one of 300 keys."""
    given = {f"key{at}": record(at) for at in range(size)}
    pool = [record(size + at) for at in range(STEPS)]
    schema = schema_of(**dict.fromkeys(given, dict))
    graph = looping(engine, schema, lambda s: {f"key{s['step'] % size}": pool[s["step"]]})
    return in_memory(engine, graph, given)


def deep_dict(engine, size=8):
    """40 stored steps that each change one leaf of a tree of 512 records, by a merging reducer."""

    def merge(old, new):
        if not (isinstance(old, dict) and isinstance(new, dict)):
            return new
        return old | {key: merge(old.get(key), value) for key, value in new.items()}

    def change(state):
        name = str(state["step"] % size)
        return {"tree": {name: {name: {name: {"note": f"changed in step {state['step']}"}}}}}

    numbers, names = itertools.count(), [str(at) for at in range(size)]
    tree = {a: {b: {c: record(next(numbers)) for c in names} for b in names} for a in names}
    graph = looping(engine, schema_of(tree=Annotated[dict, merge]), change)
    return in_memory(engine, graph, {"tree": tree})


def rewritten_records(engine, size=20_000):
    """Five stored steps that each change one field in every one of 20,000 records."""

    def change(state):
        return {"records": [{**each, "seen": state["step"]} for each in state["records"]]}

    records = [{"id": at, "name": text(at, 8), "seen": -1} for at in range(size)]
    graph = looping(engine, schema_of(records=list), change, steps=5)
    return in_memory(engine, graph, {"records": records}, steps=5)


def rewritten_tuples(engine, size=5000):
    """Five stored steps that each replace 5,000 pairs of a name and a score."""

    def change(state):
        return {"ranking": [(name, score + 0.1) for name, score in state["ranking"]]}

    ranking = [(text(at, 4), at / 7) for at in range(size)]
    graph = looping(engine, schema_of(ranking=list), change, steps=5)
    return in_memory(engine, graph, {"ranking": ranking}, steps=5)


def growing_set(engine, size=5000, member=lambda at: text(at, 4 + at % 5)):
    """40 stored steps that each add five strings to a set of 5,000."""

    def change(state):
        return {"seen": set(pool[size + 5 * state["step"] :][:5])}

    pool = [member(at) for at in range(size + 5 * STEPS)]
    graph = looping(engine, schema_of(seen=Annotated[set, operator.or_]), change)
    return in_memory(engine, graph, {"seen": set(pool[:size])})


def set_of_tuples(engine, size=5000):
    """The same with pairs, each of which is encoded on its own at every step, to sort them."""
    return growing_set(engine, size, lambda at: (text(at, 1), at))


def big_arrays(engine, size=500):
    """40 stored steps beside an array of 4 MB, which every tenth step replaces."""
    import numpy as np

    def change(state):
        return {} if state["step"] % 10 else {"vectors": state["vectors"] + 1}

    vectors = np.random.default_rng(1).random((size, 1000))
    return in_memory(
        engine, looping(engine, schema_of(vectors=object), change), {"vectors": vectors}
    )


def async_agent(engine, size=40):
    """An async agent in SQLite: 40 calls of a sync tool by a scripted model."""
    from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage

    class Scripted(GenericFakeChatModel):
        def bind_tools(self, tools, **options):
            return self

    def search(query: str) -> str:
        """Find passages."""
        return text(query, 200)

    def script():
        for at in range(size):
            call = {"name": "search", "args": {"query": str(at)}, "id": f"call{at}"}
            yield AIMessage("", tool_calls=[call])
        yield AIMessage("Done.")

    create = import_module(f"{engine}.prebuilt").create_react_agent
    saver = import_module(f"{engine}.checkpoint.sqlite.aio").AsyncSqliteSaver

    async def converse():
        with tempfile.TemporaryDirectory() as folder:
            async with saver.from_conn_string(f"{folder}/agent.db") as checkpointer:
                app = create(Scripted(messages=script()), [search], checkpointer=checkpointer)
                result = await app.ainvoke({"messages": ["Look it up."]}, new_thread())
        return len(result["messages"])

    return lambda: asyncio.run(converse()), 2 * size + 2


def step_in_a_long_chat(engine, turns, steps=200):
    """The seconds of a stored step inside a run, on a thread that has had so many turns."""
    import statistics
    import time

    pool, times = [message(at) for at in range(2 * turns + steps)], []

    def reply(state):
        times.append(time.process_time())
        return {"messages": [pool[2 * turns + state["step"]]]}

    graph = looping(engine, conversation(engine), reply, steps)
    app = graph.compile(import_module(f"{engine}.checkpoint.memory").InMemorySaver())
    app.invoke({"messages": pool[: 2 * turns], "step": 0}, new_thread())
    return statistics.fmean(after - before for before, after in itertools.pairwise(times[2:]))
