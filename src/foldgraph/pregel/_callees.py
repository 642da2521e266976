"""What may serve as a node or a router: a function, a compiled graph or a LangChain runnable."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Iterator, Sequence
from typing import Any

from foldgraph._engine.callee import Callee, Function
from foldgraph._extras import langchain_in_use
from foldgraph._lazy import lazy
from foldgraph.pregel._running import Running
from foldgraph.pregel._subgraph import Subgraph


def as_callee(action: Any, role: str) -> Callee:
    """Wrap `action`, which was given as `role`."""
    if isinstance(action, Running):
        return Subgraph(action)
    if not inspect.isfunction(action) and langchain_in_use():
        from foldgraph._interop import runnable_callee

        if callee := runnable_callee(action):
            return callee
    if callable(action):
        return UserFunction(action)
    hint = " Call .compile() on it first." if hasattr(action, "add_node") else ""
    raise TypeError(
        f"{role} must be a function, a compiled graph or a Runnable, not {action!r:.80}.{hint}"
    )


class UserFunction(Function):
    """A function, which may call compiled graphs, or return a graph or Runnable to run for it."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self.delegate = _returned_callee

    def graphs(self) -> Sequence[Any]:
        return self._graphs

    @lazy
    def _graphs(self) -> list[Any]:
        return list(dict.fromkeys(graphs_used_by(self.function)))


def _returned_callee(result: Any) -> Callee | None:
    return as_callee(result, "A node's result") if hasattr(type(result), "ainvoke") else None


def graphs_used_by(function: Any, depth: int = 2) -> Iterator[Any]:
    """The compiled graphs that `function` reaches through its closure, globals and `self`."""
    reachable: list[Any] = []
    while isinstance(function, functools.partial):
        reachable += [*function.args, *function.keywords.values()]
        function = function.func
    owner = getattr(function, "__self__", function)
    if not inspect.isroutine(function):
        function = type(function).__call__
    function = inspect.unwrap(getattr(function, "__func__", function))
    if not inspect.isfunction(function):
        return
    names = list(_names_in(function.__code__))
    for cell in function.__closure__ or ():
        try:
            reachable.append(cell.cell_contents)
        except ValueError:  # not assigned yet
            continue
    reachable += [*(function.__defaults__ or ()), *map(function.__globals__.get, names)]
    holders = [getattr(each, "__dict__", None) for each in (owner, *reachable)]
    reachable += [each.get(name) for each in holders if type(each) is dict for name in names]
    for each in reachable:
        each = each.__self__ if inspect.ismethod(each) else each
        if issubclass(type(each), Running):
            yield each
        elif depth and inspect.isfunction(each) and each.__globals__ is function.__globals__:
            yield from graphs_used_by(each, depth - 1)


def _names_in(code: Any) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if inspect.iscode(constant):
            yield from _names_in(constant)
