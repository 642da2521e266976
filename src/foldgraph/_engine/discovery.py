"""Finding the compiled graphs that a function calls, to draw them and to read their threads."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Iterator
from typing import Any

from foldgraph._engine.plan import Compiled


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
        if issubclass(type(each), Compiled):
            yield each
        elif depth and inspect.isfunction(each) and each.__globals__ is function.__globals__:
            yield from graphs_used_by(each, depth - 1)


def _names_in(code: Any) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if inspect.iscode(constant):
            yield from _names_in(constant)
