"""Noticing a node that hands an accumulating key's old contents back to its reducer.

It takes evidence that the write was made from the state, and then that the fold really did
double it: `add_messages`, for one, takes the same messages twice without harm.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from foldgraph._engine.findings import report
from foldgraph._state.copying import same
from foldgraph._state.fold import State
from foldgraph._wording import caller_place

if TYPE_CHECKING:
    from foldgraph._engine.task import Task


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
        elif (task.passed_up and _handed_off(task, key, write, held)) or _made_from(
            task, key, write, _seen(given, key), given, result
        ):
            by_subgraph = False
        else:
            continue
        kept = list(held) if type(held) is list else held
        run.echoes = (*run.echoes, Echo(task, key, kept, write, by_subgraph))


def edit_echoes(task: Task) -> tuple[Echo, ...]:
    """The writes of `update_state` that repeat a list, as a snapshot's values do."""
    values, accumulating = task.run.state.values, task.run.plan.layout.accumulating
    return tuple(
        Echo(task, key, list(held), write, by_subgraph=False)
        for key, write in task.writes
        if key in accumulating and type(held := values.get(key)) is type(write) is list
        if len(held) > 1 and same(write[: len(held)], held) and len(set(map(repr, held))) > 1
    )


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
        who, place = f"node {task.name!r}", task.acting.place
        if task.prepared:
            who, place = "update_state", caller_place()
        text = (
            f"{who} handed back the {echo.key!r} that it was given, and the reducer "
            f"added it again, so {echo.held!r:.60} is now counted twice. {fix}"
        )
        report(task.run, "state-echo", text, place=place, node=task.name, key=echo.key)


def _seen(given: Any, key: str) -> Any:
    return given.get(key) if isinstance(given, dict) else getattr(given, key, None)


def _passed_through_subgraph(task: Task, key: str, write: Any, held: Any) -> bool:
    child = task.subgraph
    if child is None or task.acting.passes_changes or key not in child.plan.input.key_set:
        return False
    returned = child.state.values.get(key) is write
    if not (returned and same(_seen(child.given, key), held)):
        return False
    if isinstance(held, list | tuple | str):
        return same(write[: len(held)], held)
    return key in child.plan.layout.accumulating or same(write, held)


def _handed_off(task: Task, key: str, write: Any, held: Any) -> bool:
    """Whether a subgraph's `Command.PARENT` was built on the list that the subgraph was given."""
    child = task.subgraph
    if child is None or type(held) is not list or not same(write[: len(held)], held):
        return False
    if len(write) == len(held) and isinstance(held[0], str | int):
        return False  # it may be a constant, written again
    nodes = child.plan.nodes.values()
    return same(_seen(child.given, key), held) and any(node.usage.reads(key) for node in nodes)


def _made_from(task: Task, key: str, write: Any, seen: Any, given: Any, result: Any) -> bool:
    if type(seen) is not type(write) or not seen:
        return False
    if type(write) is not list:
        # Equal numbers and short strings are one object anyway, so identity proves nothing alone.
        if write is seen:
            return result is given or _spreads(result, given)
        for each in task.acting.usage.added_to(key):
            if type(each) is type(seen) and seen + each == write:
                return True
        return False
    if write is seen:
        return True
    if len(write) < len(seen):
        return False
    if all(a is b for a, b in zip(write, seen, strict=False)):
        # One constant written twice, as a loop may, is the same object too.
        could_be_constant = len(write) == 1 and isinstance(write[0], str | int)
        if not could_be_constant and task.acting.usage.reads(key):
            return True
    if not (isinstance(result, dict) and result.keys() >= task.node.view.key_set & _keys(given)):
        return False
    return task.acting.usage.copies and same(write[: len(seen)], seen)


def _keys(given: Any) -> Any:
    return given.keys() if isinstance(given, dict) else getattr(given, "__dict__", {}).keys()


def _spreads(result: Any, given: Any) -> bool:
    """Whether `result` looks like `{**state, ...}`."""
    if not (type(result) is dict and type(given) is dict and given.keys() <= result.keys()):
        return False
    return any(result[key] is value for key, value in given.items() if type(value) in (list, dict))


def _doubled(echo: Echo, now: Any) -> bool:
    held, write = echo.held, echo.write
    if type(now) is not type(held) or same(now, write):
        return False
    if isinstance(held, list | tuple):
        last = {id(held[-1]), id(write[min(len(held), len(write)) - 1])}
        return sum(id(item) in last for item in now) > sum(id(item) in last for item in held)
    if isinstance(held, str):
        return len(now) >= len(held) + len(write)
    return bool(now == held + write)
