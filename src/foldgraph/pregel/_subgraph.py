"""A compiled graph as a node, and what it hands back to its parent."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from foldgraph._engine.callee import Callee
from foldgraph._engine.drivers import finish
from foldgraph._engine.run import Run
from foldgraph._engine.stream import run_output
from foldgraph._engine.task import Task
from foldgraph._state.fold import Write
from foldgraph._state.schema import is_model
from foldgraph.channels._value import overwritten
from foldgraph.channels.base import MISSING
from foldgraph.pregel._running import Running
from foldgraph.types import Command, Overwrite


class Subgraph(Callee):
    """A compiled graph as a node. It runs on its parent's thread or loop, with no hop."""

    is_runnable = True

    def __init__(self, graph: Running[Any]) -> None:
        super().__init__(graph, graph.name)
        self.call = lambda given, task: finish(self._run(given, task, False))
        self.acall = lambda given, task: self._run(given, task, True)

    def graphs(self) -> Sequence[Any]:
        return (self.target,)

    async def _run(self, given: Any, task: Task, on_loop: bool) -> Any:
        graph: Running[Any] = self.target
        run = graph._new_run(None, {}, on_loop)
        has_classes = run.plan.layout.owners or run.plan.layout.defaulted
        altered = _altered_by_schema(run, task, given) if has_classes else set()
        if task.acting.passes_changes or altered:
            run.changes, run.only_changed_keys = [], not task.acting.passes_changes
        await graph._complete(run, given)
        layout = task.run.plan.layout
        if task.acting.passes_changes:
            return Command(update=_changes(run, task))
        output = run_output(run, False)
        if altered and run.changes is not None and type(output) is dict:
            for key in (output.keys() & altered) - {key for key, _ in run.changes}:
                output[key] = _taken(run, given, key)
                if output[key] is MISSING:
                    del output[key]
        if type(output) is dict and not layout.is_root and not output.keys() <= layout.keys:
            return {key: value for key, value in output.items() if key in layout.keys}
        return output


def _altered_by_schema(run: Run, task: Task, given: Any) -> set[str]:
    """The parent's keys that the subgraph's class fills in or converts, even if nothing writes."""
    parent, child = task.run.plan.layout, run.plan.layout
    altered = set()
    for key in (parent.keys & child.keys) - child.accumulating:
        field = child.fields[key]
        if _taken(run, given, key) is not MISSING:
            if is_model(field.schema) and not parent.is_validated_by(field.schema, key):
                altered.add(key)
        elif field.in_class:
            altered.add(key)
    return altered


def _taken(run: Run, given: Any, key: str) -> Any:
    """What the subgraph took for `key` from its input."""
    if key not in run.plan.input.key_set:
        return MISSING
    if not isinstance(given, dict):
        return getattr(given, key, MISSING)
    names = (key, *run.plan.layout.fields[key].aliases)
    return next((given[name] for name in names if name in given), MISSING)


def _changes(run: Run, task: Task) -> list[Write]:
    """What the subgraph wrote: each write where both graphs reduce a key, else its last value."""
    parent, child = task.run.plan.layout, run.plan.layout
    by_key: dict[str, list[Any]] = {}
    for key, value in run.changes or ():
        if key in parent.fields and key in run.plan.output.key_set:
            by_key.setdefault(key, []).append(value)
    writes: list[Write] = []
    for key, values in by_key.items():
        if key not in run.state.values:
            continue
        if key not in parent.accumulating or key not in child.accumulating:
            writes.append((key, run.state.values[key]))
        elif any(overwritten(value) is not MISSING for value in values):
            writes.append((key, Overwrite(run.state.values[key])))
        else:
            writes += [(key, value) for value in values]
    return writes
