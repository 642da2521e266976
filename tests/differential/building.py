"""Turning a graph's description into a real graph of either library."""

import asyncio
import importlib
import operator
import time
import zlib
from dataclasses import dataclass, field, is_dataclass, make_dataclass
from functools import cache
from typing import Annotated, Any, TypedDict

import pydantic

from tests.differential.cases import END, kind_of, writable


@dataclass(frozen=True)
class Library:
    """The modules of foldgraph or langgraph, which have the same names."""

    name: str

    def __getattr__(self, module):
        return self.module(module)

    def module(self, path):
        return _imported(f"{self.name}.{path}")


_imported = cache(importlib.import_module)


class PlannedFailure(Exception):
    pass


@dataclass
class World:
    """What the nodes share with the test.

    A node that cuts its step short first waits for `grace` seconds, so that its siblings finish.
    """

    grace: float
    failing: list = field(default_factory=list)
    calls: list = field(default_factory=list)
    exits: list = field(default_factory=list)


def keep_four(current, write):
    return (current + write)[-4:]


def larger(current, write):
    return max(current, write)


def tail_of_both(current, write):
    return write if current is None else f"{current}+{write}"[-12:]


REDUCERS = {
    "log": (list, operator.add),
    "text": (str, operator.add),
    "total": (int, operator.add),
    "window": (list, keep_four),
    "seen": (set, operator.or_),
    "facts": (dict, operator.or_),
    "best": (int, larger),
    "joined": (Any, tail_of_both),
}


def annotation(library, key):
    if kind_of(key) in REDUCERS:
        return Annotated[REDUCERS[kind_of(key)]]
    channels = library.channels
    return {
        "last": str,
        "maybe": str | None,
        "topic": Annotated[list, channels.Topic(str)],
        "archive": Annotated[list, channels.Topic(str, accumulate=True)],
        "flash": Annotated[str, channels.EphemeralValue(str, guard=False)],
        "anyone": Annotated[str, channels.AnyValue(str)],
        "untracked": Annotated[str, channels.UntrackedValue(str, guard=False)],
        "remaining": library.managed.RemainingSteps,
        "final": library.managed.IsLastStep,
    }[kind_of(key)]


@cache
def schema(library, form, keys):
    """A TypedDict, dataclass or Pydantic model with these keys."""
    types = {key: annotation(library, key) for key in keys}
    if form == "dataclass":
        fields = [(key, types[key], field(**_default(key))) for key in keys]
        return make_dataclass("State", fields)
    if form == "pydantic":
        fields = {key: (types[key], pydantic.Field(**_default(key))) for key in keys}
        return pydantic.create_model("State", **fields)
    return TypedDict("State", types, total=False)


def _default(key):
    """LangGraph ignores the default of a reduced field, so that is its type's empty value."""
    match kind_of(key):
        case "log" | "window" | "topic" | "archive":
            return {"default_factory": list}
        case "seen":
            return {"default_factory": set}
        case "facts":
            return {"default_factory": dict}
        case "total" | "best" | "remaining":
            return {"default": 0}
        case "final":
            return {"default": False}
        case "maybe" | "joined":
            return {"default": None}
        case "text":
            return {"default": ""}
    return {"default": "unset"}


def value_for(key, writer, number):
    """What `writer` writes to `key`. `number` stands for all that the writer has read."""
    word = f"{writer}{number % 100}"
    match kind_of(key):
        case "log" | "window":
            return [word]
        case "total" | "best":
            return number % 100
        case "seen":
            return {word}
        case "facts":
            return {writer: number % 100}
        case "maybe" if number % 2:
            return None
    return word


def canonical(value):
    """`value` as text that does not depend on the order of dicts and sets."""
    if isinstance(value, dict):
        return "{" + ", ".join(sorted(f"{k!r}: {canonical(v)}" for k, v in value.items())) + "}"
    if isinstance(value, pydantic.BaseModel):
        return f"model {canonical(vars(value))}"
    if is_dataclass(value):
        return f"dataclass {canonical(vars(value))}"
    if isinstance(value, set):
        return f"set({sorted(value)})"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(canonical, value)) + "]"
    return repr(value)


def number_of(*read):
    return zlib.crc32(canonical(read).encode())


def update(keys, writer, number):
    return {key: value_for(key, writer, number) for key in keys}


def targets(library, graph, names, number):
    """The names, with a Send for each ">name"."""

    def send(name, position):
        child = graph["nodes"][name].get("graph", graph)
        # LangGraph stores an untracked value in a Send or not, depending on who made the Send.
        keys = [key for key in writable(child.get("input", child["keys"])) if key != "untracked"]
        return library.types.Send(name, update(keys[:2], "sent", number + position))

    return [send(name[1:], at) if name[0] == ">" else name for at, name in enumerate(names)]


class Builder:
    def __init__(self, library, world, *, asynchronous):
        self.library, self.world, self.asynchronous = library, world, asynchronous

    def compile(self, graph, saver=None, parent=None):
        schemas = {
            f"{n}_schema": self.schema(graph, graph[n]) for n in ("input", "output") if n in graph
        }
        builder = self.library.graph.StateGraph(self.schema(graph, graph["keys"]), **schemas)
        for name, node in graph["nodes"].items():
            if "graph" in node:
                action = self.compile(node["graph"], parent=graph)
            else:
                action = self.function(name, node, graph, parent)
            builder.add_node(name, action, **self.options(name, node))
        for source, target in graph["edges"]:
            builder.add_edge(source, target)
        for router in graph["routers"]:
            paths = {f"to {name}": name for name in (*graph["nodes"], END)}
            route = self.router(router, graph)
            builder.add_conditional_edges(router["after"], route, router.get("mapped") and paths)
        return builder.compile(
            checkpointer=graph.get("checkpointer", saver),
            interrupt_before=graph.get("interrupt_before"),
            interrupt_after=graph.get("interrupt_after"),
        )

    def schema(self, graph, keys):
        return schema(self.library, graph.get("schema"), tuple(keys))

    def viewing(self, function, description, graph):
        if "view" in description:
            function.__annotations__["state"] = self.schema(graph, description["view"])
        return function

    def options(self, name, node):
        options = {"defer": node.get("defer", False)}
        if node.get("flaky"):
            options["retry_policy"] = self.library.types.RetryPolicy(
                initial_interval=0, jitter=False, retry_on=ConnectionError
            )
        if "handler" in node:
            options["error_handler"] = lambda state: update(node["handler"], "handler", 0)
        return options

    def router(self, router, graph):
        def route(state):
            number = number_of(router["after"], state)
            self.world.calls.append(f"the router of {router['after']} read {canonical(state)}")
            choice = router["choices"][number % len(router["choices"])]
            chosen = targets(self.library, graph, choice, number)
            if router.get("mapped"):
                chosen = [f"to {each}" if isinstance(each, str) else each for each in chosen]
            return chosen[0] if len(chosen) == 1 else chosen

        return self.viewing(route, router, graph)

    def function(self, name, node, graph, parent):
        children = [(each, self.compile(each, parent=graph)) for each in node.get("calls", [])]

        def inputs(read):
            for child, compiled in children:
                keys = writable(child.get("input", child["keys"]))[:2]
                yield compiled, update(keys, name, number_of(read))

        def blocking(state, runtime):
            read = self.begin(name, node, state, runtime)
            read += [compiled.invoke(given) for compiled, given in inputs(read)]
            time.sleep(self.delay(name, node, runtime))
            return self.finish(name, node, graph, parent, number_of(read))

        async def awaiting(state, runtime):
            read = self.begin(name, node, state, runtime)
            read += [await compiled.ainvoke(given) for compiled, given in inputs(read)]
            await asyncio.sleep(self.delay(name, node, runtime))
            return self.finish(name, node, graph, parent, number_of(read))

        is_async = self.asynchronous and (children or not node.get("blocking"))
        return self.viewing(awaiting if is_async else blocking, node, graph)

    def begin(self, name, node, state, runtime):
        """Do what comes before a node's subgraphs, and give all that it has read."""
        self.world.calls.append(f"{name} read {canonical(state)}")
        if node.get("says"):
            runtime.stream_writer(f"{name} says {number_of(state) % 100}")
        if node.get("flaky") and runtime.execution_info.node_attempt == 1:
            raise ConnectionError(name)
        read = [name, state]
        for _ in range(node.get("asks", 0)):
            read.append(self.library.types.interrupt(f"{name} asks {number_of(read) % 1000}"))
        return read

    def delay(self, name, node, runtime):
        if name not in self.world.failing and "parent" not in node:
            return 0
        self.world.exits.append((name, runtime.execution_info.checkpoint_id))
        return self.world.grace

    def finish(self, name, node, graph, parent, number):
        types = self.library.types
        if name in self.world.failing:
            raise PlannedFailure(name)
        if "parent" in node:
            return types.Command(
                graph=types.Command.PARENT,
                update=update(node["parent"]["writes"], name, number),
                goto=targets(self.library, parent, node["parent"]["goto"], number),
            )
        writes = update(node.get("writes", []), name, number)
        for key, value in update(node.get("overwrites", []), name, number).items():
            writes[key] = types.Overwrite(value)
        if "goto" not in node:
            return writes or None
        goto = targets(self.library, graph, node["goto"][number % len(node["goto"])], number)
        command = types.Command(update=writes, goto=goto[0] if len(goto) == 1 else goto)
        if "again" in node:
            return [command, types.Command(update=update(node["again"], "again", number))]
        return command
