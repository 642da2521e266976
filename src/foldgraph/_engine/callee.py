"""The code behind a node or a router, and what it wants to be given."""

from __future__ import annotations

import functools
import inspect
import operator
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from foldgraph._annotations import signature_of

INJECTED: dict[str, tuple[Callable[[Any], Any], str]] = {
    "config": (operator.attrgetter("config"), "RunnableConfig"),
    "writer": (operator.attrgetter("write_custom"), "StreamWriter"),
    "store": (operator.attrgetter("store"), "BaseStore"),
    "runtime": (operator.attrgetter("runtime"), ""),
    "previous": (operator.attrgetter("runtime.previous"), ""),
    "error": (operator.attrgetter("failure"), "NodeError"),
}
"""For each such parameter: how to get it from an attempt, and the annotation that asks for it."""


class Callee:
    """Something to call with a task's input and its attempt: on a thread, on the loop, or either.

    Attributes:
        target: What the user gave.
        is_runnable: Whether it reports to LangChain's callbacks by itself.
        as_writes: How to read its result, if that is a plain value and not an update.
    """

    call: Callable[[Any, Any], Any] | None = None
    acall: Callable[[Any, Any], Awaitable[Any]] | None = None
    is_runnable = False
    as_writes: Callable[[Any], Sequence[tuple[str, Any]]] | None = None

    def __init__(self, target: Any, name: str | None) -> None:
        self.target = target
        self.name = name

    @property
    def is_sync(self) -> bool:
        """Whether it has no use for an event loop."""
        return self.acall is None

    def delegate(self, returned: Any) -> Callee | None:
        """The callee that a return value stands for, if it hands the work on."""
        return None

    def graphs(self) -> Sequence[Any]:
        """The compiled graphs that it is, or is seen to call."""
        return ()


class Function(Callee):
    """A function or other callable, with an optional async form of the same."""

    def __init__(self, function: Any, async_form: Any = None, *, name: str | None = None) -> None:
        self.function = function or async_form
        super().__init__(self.function, name or name_of(self.function))
        if async_form is None and (is_async(function) or inspect.isasyncgenfunction(function)):
            function, async_form = None, function
        self.call = function and _injecting(function)
        self.acall = async_form and _injecting(async_form)


def name_of(function: Any) -> str:
    """The name that a callable gives its node."""
    while isinstance(function, functools.partial):
        function = function.func
    return str(getattr(function, "__name__", type(function).__name__))


def is_async(function: Any) -> bool:
    """Whether calling `function` gives a coroutine."""
    return inspect.iscoroutinefunction(function) or (
        callable(function) and inspect.iscoroutinefunction(type(function).__call__)
    )


def parameters(function: Any) -> list[inspect.Parameter]:
    """The parameters of a callable; none if it has no signature."""
    try:
        return list(signature_of(function).parameters.values())
    except ValueError:
        return []


def _injecting(function: Callable[..., Any]) -> Callable[[Any, Any], Any]:
    bound = function.keywords if isinstance(function, functools.partial) else {}
    wanted = [
        (parameter.name, INJECTED[parameter.name][0])
        for parameter in parameters(function)[1:]
        if _is_injected(parameter) and parameter.name not in bound
    ]
    function = _to_its_last_item(function)
    if not wanted:
        return lambda given, attempt: function(given)
    return lambda given, attempt: function(given, **{name: get(attempt) for name, get in wanted})


def _to_its_last_item(function: Callable[..., Any]) -> Callable[..., Any]:
    """A generator is run to its end, and its last item is its result."""

    def drain(*args: Any, **kwargs: Any) -> Any:
        return next(iter(deque(function(*args, **kwargs), maxlen=1)), None)

    async def adrain(*args: Any, **kwargs: Any) -> Any:
        last = None
        async for item in function(*args, **kwargs):
            last = item
        return last

    if inspect.isasyncgenfunction(function):
        return adrain
    return drain if inspect.isgeneratorfunction(function) else function


def _is_injected(parameter: inspect.Parameter) -> bool:
    if parameter.name not in INJECTED or parameter.kind not in (
        parameter.POSITIONAL_OR_KEYWORD,
        parameter.KEYWORD_ONLY,
    ):
        return False
    annotation = str(parameter.annotation)
    return (
        parameter.default is parameter.empty
        or (parameter.annotation is parameter.empty and parameter.name != "error")
        or INJECTED[parameter.name][1] in annotation
        or (parameter.name == "writer" and "Callable" in annotation)
    )
