"""Calling a function that makes a graph, in any of the forms that `langgraph.json` allows.

It may take a config, a `ServerRuntime`, both or neither. It may be async, and may give a context
manager, which stays open for as long as the graph is in use.
"""

from __future__ import annotations

import inspect
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from foldgraph._annotations import signature_of
from foldgraph._extras import needs_extra
from foldgraph._wording import listed
from foldgraph.pregel import Pregel

Graph: TypeAlias = Pregel[Any, Any, Any, Any]
Access: TypeAlias = Literal[
    "threads.create_run", "threads.update", "threads.read", "assistants.read"
]


@dataclass(frozen=True)
class Occasion:
    """Why a graph is wanted, and for whom. Only a run has a context."""

    access: Access
    config: dict[str, Any] = field(default_factory=lambda: {"configurable": {}})
    user: Any = None
    context: Any = None


def is_factory(source: object) -> bool:
    """Whether `source` is to be called for a graph, rather than being one."""
    return callable(source) and not isinstance(source, Pregel | type)


def compiled(name: str, graph: Any) -> Graph:
    """`graph`, compiled if it is a builder. Anything else raises `TypeError`."""
    made = graph.compile() if hasattr(graph, "add_node") else graph
    if type(made).__module__.startswith("langgraph."):
        raise TypeError(
            f"{name!r} is a LangGraph graph. Import from foldgraph instead, or call "
            "foldgraph.compat.install() above all other imports."
        )
    if not isinstance(made, Pregel):
        raise TypeError(f"{name!r} is neither a StateGraph nor a compiled graph: {graph!r:.80}")
    return made


class Factory:
    """A function that makes a graph. One that needs other arguments raises `TypeError`."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self._function = function
        try:
            parameters = list(signature_of(function).parameters.values())
        except ValueError:
            raise TypeError(f"{name!r} is neither a graph nor a function that makes one") from None
        named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        self._wants = {each: kind for each in named if (kind := _kind_of(each))}
        unknown = [p.name for p in named if p.default is p.empty and p not in self._wants]
        if unknown:
            raise TypeError(
                f"{name} needs {listed(unknown)}. A function that makes a graph may take "
                "config and runtime, and nothing else."
            )

    @property
    def wants_runtime(self) -> bool:
        return "runtime" in self._wants.values()

    @asynccontextmanager
    async def open(self, occasion: Occasion, store: Any) -> AsyncIterator[Any]:
        """What the function makes."""
        given = {
            parameter: occasion.config if kind == "config" else _runtime(occasion, store)
            for parameter, kind in self._wants.items()
        }
        made = self._function(
            *(value for p, value in given.items() if p.kind is p.POSITIONAL_ONLY),
            **{p.name: value for p, value in given.items() if p.kind is not p.POSITIONAL_ONLY},
        )
        if inspect.isawaitable(made):
            made = await made
        async with AsyncExitStack() as stack:
            if hasattr(made, "__aenter__"):
                made = await stack.enter_async_context(made)
            elif hasattr(made, "__enter__"):
                made = stack.enter_context(made)
            yield made


def _kind_of(parameter: inspect.Parameter) -> str | None:
    # The text is enough, and an annotation may name what only type checkers import.
    annotation = str(parameter.annotation)
    if parameter.name == "runtime" or "ServerRuntime" in annotation:
        return "runtime"
    if parameter.name == "config" or "RunnableConfig" in annotation:
        return "config"
    return None


def _runtime(occasion: Occasion, store: Any) -> Any:
    with needs_extra("server", "A function that takes a ServerRuntime"):
        from langgraph_sdk.runtime import _ExecutionRuntime, _ReadRuntime

    shared = {"access_context": occasion.access, "user": occasion.user, "store": store}
    if occasion.access == "threads.create_run":
        return _ExecutionRuntime(**shared, context=occasion.context)
    return _ReadRuntime(**shared)
