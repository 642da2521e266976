"""Noticing a node that hands an accumulating key's old contents back to its reducer.

It takes evidence that the write was made from the state, and then that the fold really did
double it: `add_messages`, for one, takes the same messages twice without harm.
"""

from __future__ import annotations

import dis
import functools
import inspect
from collections.abc import Iterator
from types import CodeType
from typing import TYPE_CHECKING, Any, NamedTuple

from foldgraph._engine.findings import report
from foldgraph._state.copying import same
from foldgraph._state.fold import State

if TYPE_CHECKING:
    from foldgraph._engine.task import Task


_COPYING = frozenset({"deepcopy", "model_dump", "asdict"})


class Echo(NamedTuple):
    """A write that contains what the key held."""

    task: Task
    key: str
    held: Any
    write: Any
    by_subgraph: bool


def note_echoes(task: Task, given: Any, result: Any) -> None:
    """Remember the task's writes that repeat the state, until the step is folded."""
    run = task.run
    values, accumulating = run.state.values, run.plan.layout.accumulating
    for key, write in task.writes:
        if key not in accumulating or type(write) is not type(held := values.get(key)):
            continue
        if type(held) not in (list, tuple, str, int, float) or not held:
            continue
        if task.subgraph and _passed_through_subgraph(task, key, write, held):
            by_subgraph = True
        elif _made_from(task, key, write, _seen(given, key), given, result):
            by_subgraph = False
        else:
            continue
        kept = list(held) if type(held) is list else held
        run.echoes = (*run.echoes, Echo(task, key, kept, write, by_subgraph))


def report_echoes(echoes: tuple[Echo, ...], after: State) -> None:
    """Report those echoes that the fold has added to the state a second time."""
    for echo in echoes:
        if not _doubled(echo, after.values.get(echo.key)):
            continue
        task = echo.task
        if not echo.by_subgraph:
            fix = f"Return only what is new, and leave {echo.key!r} out when nothing is."
        elif task.acting.callee and task.acting.callee.graphs()[:1] == (task.acting.bound,):
            fix = (
                f'Use add_node({task.name!r}, ..., merge="changes") to pass up only what it wrote.'
            )
        else:
            fix = 'Return only what is new, or add the subgraph as a node with merge="changes".'
        text = (
            f"node {task.name!r} handed back the {echo.key!r} that it was given, and the reducer "
            f"added it again, so {echo.held!r:.60} is now counted twice. {fix}"
        )
        place = task.acting.place
        report(task.run, "state-echo", text, place=place, node=task.name, key=echo.key)


def _seen(given: Any, key: str) -> Any:
    return given.get(key) if isinstance(given, dict) else getattr(given, key, None)


def _passed_through_subgraph(task: Task, key: str, write: Any, held: Any) -> bool:
    child = task.subgraph
    if child is None or child.changes is not None or key not in child.plan.input.key_set:
        return False
    returned = child.state.values.get(key) is write
    if not (returned and same(_seen(child.given, key), held)):
        return False
    if isinstance(held, list | tuple | str):
        return same(write[: len(held)], held)
    return key in child.plan.layout.accumulating or same(write, held)


def _made_from(task: Task, key: str, write: Any, seen: Any, given: Any, result: Any) -> bool:
    if type(seen) is not type(write) or not seen:
        return False
    if type(write) is not list:
        # Equal numbers and short strings are one object anyway, so identity proves nothing alone.
        return write is seen and (result is given or _spreads(result, given))
    if write is seen:
        return True
    if len(write) < len(seen):
        return False
    if all(a is b for a, b in zip(write, seen, strict=False)):
        # One constant written twice, as a loop may, is the same object too.
        could_be_constant = len(write) == 1 and isinstance(write[0], str | int)
        if not could_be_constant and any(_reads(code, key) for code in _code_of(task.acting.bound)):
            return True
    if not (isinstance(result, dict) and result.keys() >= task.node.view.key_set & _keys(given)):
        return False
    copies = any(_COPYING.intersection(code.co_names) for code in _code_of(task.acting.bound))
    return copies and same(write[: len(seen)], seen)


def _keys(given: Any) -> Any:
    return given.keys() if isinstance(given, dict) else getattr(given, "__dict__", {}).keys()


def _spreads(result: Any, given: Any) -> bool:
    """Whether `result` looks like `{**state, ...}`."""
    if not (type(result) is dict and type(given) is dict and given.keys() <= result.keys()):
        return False
    return any(result[key] is value for key, value in given.items() if type(value) in (list, dict))


def _code_of(function: Any, depth: int = 1) -> Iterator[CodeType]:
    """The code of a node, and of the global functions that it names."""
    while isinstance(function, functools.partial):
        function = function.func
    function = inspect.unwrap(function if inspect.isroutine(function) else type(function).__call__)
    if code := getattr(function, "__code__", None):
        yield code
        for named in map(function.__globals__.get, code.co_names) if depth else ():
            if inspect.isfunction(named):
                yield from _code_of(named, depth - 1)


@functools.lru_cache(1024)
def _reads(code: CodeType, key: str) -> bool:
    """Whether this code reads `key`, so that items which a write shares are no coincidence."""
    steps = list(dis.get_instructions(code))
    for before, step, after in zip(steps, steps[1:], steps[2:], strict=False):
        subscripted = after.opname == "BINARY_SUBSCR" or after.argrepr == "[]"
        if step.argval == key and (subscripted or before.argval == "get" or "ATTR" in step.opname):
            return True
    return False


def _doubled(echo: Echo, now: Any) -> bool:
    held, write = echo.held, echo.write
    if type(now) is not type(held):
        return False
    if isinstance(held, list | tuple):
        last = {id(held[-1]), id(write[min(len(held), len(write)) - 1])}
        return sum(id(item) in last for item in now) > sum(id(item) in last for item in held)
    if isinstance(held, str):
        return len(now) >= len(held) + len(write)
    return bool(now == held + write and now != write)
