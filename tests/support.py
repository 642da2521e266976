"""Small graphs and wrappers that many tests share."""

import asyncio
import operator
import threading
import traceback
from contextlib import contextmanager
from typing import Annotated, TypedDict

import pytest

from foldgraph.graph import START, StateGraph
from foldgraph.types import Command, RetryPolicy, interrupt

PATIENCE = 5
"""Seconds to wait for something that must happen. Only a failing test waits that long."""

AT_ONCE = RetryPolicy(initial_interval=0, jitter=False)


class Log(TypedDict):
    log: Annotated[list, operator.add]


def mark(name, calls=None):
    """A node that logs its name, and adds it to `calls` even if the write is never committed."""

    def node(state):
        if calls is not None:
            calls.append(name)
        return {"log": [name]}

    return node


def ask(question):
    """A node that logs the answer to `question`."""
    return lambda state: {"log": [interrupt(question)]}


def write(**keys):
    return lambda state: keys


def fail(error):
    def node(state):
        raise error

    return node


def flaky(node, *errors):
    """Raises each of `errors` in turn, and then behaves as `node`."""
    left = list(errors)

    def attempt(state):
        if left:
            raise left.pop(0)
        return node(state)

    return attempt


def grow(current, more):
    """A reducer that edits its argument."""
    current.extend(more)
    return current


def chain(schema, /, **nodes):
    """START, then the nodes one after another."""
    return StateGraph(schema).add_sequence(list(nodes.items())).add_edge(START, next(iter(nodes)))


def parallel(schema, /, **nodes):
    """START, then all the nodes in one step."""
    builder = StateGraph(schema)
    for name, node in nodes.items():
        builder.add_node(name, node).add_edge(START, name)
    return builder


def single(schema, node, **options):
    """START, then `node` under the name "a"."""
    return StateGraph(schema).add_node("a", node, **options).add_edge(START, "a")


@contextmanager
def raises(kind, *words):
    """Expect an error whose message and notes, taken together, hold all of `words`."""
    with pytest.raises(kind) as caught:
        yield caught
    told = "".join(traceback.format_exception_only(caught.value))
    assert [word for word in words if word not in told] == [], told


@contextmanager
def no_threads_left():
    before = set(threading.enumerate())
    yield
    for thread in set(threading.enumerate()) - before:
        thread.join(PATIENCE)
        assert not thread.is_alive(), thread


class Api:
    """Calls a graph's methods in their sync or their async form. Iterators come back as lists."""

    def __init__(self, form):
        self.is_async = form == "async"

    def call(self, graph, method, *args, **options):
        iterates = method in ("stream", "get_state_history")
        if not self.is_async:
            result = getattr(graph, method)(*args, **options)
            return list(result) if iterates else result

        async def main():
            result = getattr(graph, f"a{method}")(*args, **options)
            return [item async for item in result] if iterates else await result

        return asyncio.run(main())

    def invoke(self, graph, *args, **options):
        return self.call(_compiled(graph), "invoke", *args, **options)

    def stream(self, graph, *args, **options):
        return self.call(_compiled(graph), "stream", *args, **options)

    def batch(self, graph, *args, **options):
        return self.call(_compiled(graph), "batch", *args, **options)


def _compiled(graph):
    return graph.compile() if isinstance(graph, StateGraph) else graph


@pytest.fixture(params=["sync", "async"])
def api(request):
    return Api(request.param)


class Conversation:
    """A graph and one of its threads. `at=` takes another config, such as an old checkpoint's."""

    def __init__(self, api, graph, thread_id="t"):
        self.api = api
        self.graph = graph
        self.config = {"configurable": {"thread_id": thread_id}}

    def _call(self, method, *args, at=None, **options):
        return self.api.call(self.graph, method, at or self.config, *args, **options)

    def invoke(self, given, at=None, **options):
        return self.api.invoke(self.graph, given, at or self.config, **options)

    def stream(self, given, at=None, **options):
        return self.api.stream(self.graph, given, at or self.config, **options)

    def answer(self, answer, **options):
        return self.invoke(Command(resume=answer), **options)

    def state(self, **options):
        return self._call("get_state", **options)

    def history(self, **options):
        return self._call("get_state_history", **options)

    def edit(self, values, **options):
        return self._call("update_state", values, **options)

    def bulk_edit(self, supersteps, **options):
        return self._call("bulk_update_state", supersteps, **options)

    def before(self, *nodes, **options):
        """The newest checkpoint at which `nodes` were next."""
        return next(each for each in self.history(**options) if each.next == nodes)

    @property
    def log(self):
        return self.state().values["log"]

    @property
    def questions(self):
        return [question.value for question in self.state().interrupts]
