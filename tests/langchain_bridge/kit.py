"""Runs one program on both engines, and makes what they give comparable."""

import asyncio
import dataclasses
import importlib
import operator
import re
from types import SimpleNamespace
from typing import Annotated

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import BaseMessage
from typing_extensions import TypedDict

THREAD = {"configurable": {"thread_id": "t"}}
_NAMES = {
    "graph": "StateGraph START END MessagesState add_messages",
    "types": "Command Send interrupt RetryPolicy TracePolicy TimeoutPolicy",
    "checkpoint.memory": "InMemorySaver",
    "func": "entrypoint task",
    "callbacks": "GraphCallbackHandler",
    "config": "get_config",
}


class Log(TypedDict, total=False):
    log: Annotated[list, operator.add]
    x: int


class Engine(SimpleNamespace):
    """One engine's public names, and its graphs' methods in their sync or their async form."""

    def __init__(self, package, is_async=False):
        self.is_async = is_async
        for module, names in _NAMES.items():
            found = importlib.import_module(f"{package}.{module}")
            vars(self).update({name: getattr(found, name) for name in names.split()})

    def chain(self, schema=Log, /, **nodes):
        builder = self.StateGraph(schema).add_sequence(list(nodes.items()))
        return builder.add_edge(self.START, next(iter(nodes)))

    def invoke(self, graph, *args, **options):
        if self.is_async:
            return asyncio.run(graph.ainvoke(*args, **options))
        return graph.invoke(*args, **options)

    def stream(self, graph, *args, **options):
        if self.is_async:
            return collect(graph.astream(*args, **options))
        return list(graph.stream(*args, **options))

    def calling(self, runnable, given, shape=lambda result: result):
        """A node that calls `runnable` without passing on its config."""

        async def on_loop(state):
            return shape(await runnable.ainvoke(given))

        return on_loop if self.is_async else lambda state: shape(runnable.invoke(given))


def on_both(program, is_async=False):
    """What `program` gives here, once it is known to give the same on LangGraph.

    Any error fails the test, so a program that expects one catches it with `pytest.raises`.
    """
    ours, theirs = (
        plain(program(Engine(package, is_async)), {}) for package in ("foldgraph", "langgraph")
    )
    assert ours == theirs
    return ours


def collect(chunks):
    async def main():
        return [chunk async for chunk in chunks]

    return asyncio.run(main())


def model(*answers, **settings):
    """A chat model that streams its answers word by word."""
    return GenericFakeChatModel(messages=iter(answers), **settings)


def mark(name):
    return lambda state: {"log": [name]}


def plain(value, ids):
    """`value` as built-in data, with each random id replaced by its order of appearance."""
    if isinstance(value, BaseMessage):
        own_id = ids.setdefault(value.id, f"#{len(ids)}") if value.id else None
        return {"kind": type(value).__name__, "content": value.content, "id": own_id}
    if isinstance(value, BaseException):
        return type(value).__name__
    if dataclasses.is_dataclass(value):
        return plain({f.name: getattr(value, f.name) for f in dataclasses.fields(value)}, ids)
    if isinstance(value, dict):
        return {key: plain(value[key], ids) for key in sorted(value)}
    if isinstance(value, list | tuple):
        return [plain(item, ids) for item in value]
    if value is None or isinstance(value, int | float):
        return value
    random_id = r"[0-9a-f]{8}-[0-9a-f-]{27}|[0-9a-f]{32}"
    return re.sub(random_id, lambda found: ids.setdefault(found[0], f"#{len(ids)}"), str(value))


class Recorder(BaseCallbackHandler):
    """Keeps every start, end and error, in order."""

    run_inline = raise_error = True

    def __init__(self):
        self.events = []

    def _started(self, serialized, given, *, run_id, parent_run_id, tags, metadata, **more):
        name = more.get("name") or (serialized or {}).get("name")
        self.events.append(["start", name, run_id, parent_run_id, given, tags, dict(metadata)])

    def on_chain_end(self, output, *, run_id, **more):
        self.events.append(["end", run_id, output])

    def on_llm_end(self, response, *, run_id, **more):
        self.events.append(["end", run_id, response.generations[0][0].text])

    def on_chain_error(self, error, *, run_id, **more):
        self.events.append(["error", run_id, error])

    on_chain_start = on_chat_model_start = on_tool_start = _started
    on_tool_end = on_chain_end


def paths(events):
    """Each started run, as the names from the root down to it."""
    found = {None: ""}
    for _, name, run_id, parent, *_ in (each for each in events if each[0] == "start"):
        found[run_id] = f"{found[parent]}/{name}"
    return list(found.values())[1:]
