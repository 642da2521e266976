"""What may serve as a node or a router: a function, a compiled graph or a LangChain runnable."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

from foldgraph._engine.callee import Callee, Function
from foldgraph._engine.discovery import graphs_used_by
from foldgraph._engine.drivers import finish
from foldgraph._engine.loop import run_to_rest
from foldgraph._engine.output import output_of
from foldgraph._engine.plan import Compiled, Plan
from foldgraph._engine.position import Position, WriteLog, WrittenKeys
from foldgraph._engine.run import Attempt
from foldgraph._extras import langchain_in_use
from foldgraph._lazy import lazy
from foldgraph._state.fold import Write
from foldgraph._state.layout import Layout
from foldgraph._state.schema import is_model
from foldgraph._value import NOTHING
from foldgraph.channels._value import overwritten
from foldgraph.channels.base import MISSING
from foldgraph.pregel import _replaced
from foldgraph.pregel._launch import new_run
from foldgraph.types import Command, Overwrite


def as_callee(action: Any, role: str) -> Callee:
    """Wrap `action`, which was given as `role`."""
    if isinstance(action, Compiled):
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

    def delegate(self, returned: Any) -> Callee | None:
        is_runnable = hasattr(type(returned), "ainvoke")
        return as_callee(returned, "A node's result") if is_runnable else None

    def graphs(self) -> Sequence[Any]:
        return self._graphs

    @lazy
    def _graphs(self) -> list[Any]:
        return list(dict.fromkeys(graphs_used_by(self.function)))


class Subgraph(Callee):
    """A compiled graph as a node. It runs on its parent's thread or loop, with no hop."""

    is_runnable = True

    def __init__(self, graph: Compiled) -> None:
        super().__init__(graph, graph.name)
        self.call = lambda given, attempt: finish(self._run(given, attempt, False))
        self.acall = lambda given, attempt: self._run(given, attempt, True)

    def graphs(self) -> Sequence[Any]:
        return (self.target,)

    @property
    def is_sync(self) -> bool:
        if _replaced.has_other_invoke(self.target, on_loop=True):
            return False
        plan: Plan = self.target._plan
        nodes = [plan.start, *plan.nodes.values()]
        nodes += [node.handler for node in nodes if node.handler]
        return all(node.blocking or not (node.callee or node.routers) for node in nodes)

    async def _run(self, given: Any, attempt: Attempt, on_loop: bool) -> Any:
        graph: Compiled = self.target
        plan, parent = graph._plan, attempt.run.plan.layout
        if attempt.node.passes_changes:
            ending = await run_to_rest(
                new_run(graph, given, None, NOTHING, on_loop, changes=WriteLog())
            )
            return Command(update=_changes(plan, ending.position, parent))
        has_classes = plan.layout.owners or plan.layout.defaulted
        altered = _altered_by_schema(plan, parent, given) if has_classes else None
        if not altered and _replaced.has_other_invoke(graph, on_loop):
            output = await _replaced.through_invoke(graph, given, attempt.config, NOTHING, on_loop)
            return _known_to(parent, output) if type(output) is dict else output
        run = new_run(
            graph, given, None, NOTHING, on_loop, changes=WrittenKeys() if altered else None
        )
        ending = await run_to_rest(run)
        output = output_of(plan, ending, run.options.output_keys)
        if type(output) is not dict:
            return output
        if altered and (written := ending.position.changes) is not None:
            for key in (output.keys() & altered) - dict(written.pairs).keys():
                output[key] = _taken(plan, given, key)
                if output[key] is MISSING:
                    del output[key]
        return _known_to(parent, output)


def _known_to(parent: Layout, output: dict[str, Any]) -> dict[str, Any]:
    if parent.is_root or output.keys() <= parent.keys:
        return output
    return {key: value for key, value in output.items() if key in parent.keys}


def _altered_by_schema(plan: Plan, parent: Layout, given: Any) -> set[str]:
    """The parent's keys that the subgraph's class fills in or converts, even if nothing writes."""
    child, altered = plan.layout, set()
    for key in (parent.keys & child.keys) - child.accumulating:
        field = child.fields[key]
        if _taken(plan, given, key) is not MISSING:
            if is_model(field.schema) and not parent.is_validated_by(field.schema, key):
                altered.add(key)
        elif field.in_class:
            altered.add(key)
    return altered


def _taken(plan: Plan, given: Any, key: str) -> Any:
    """What the subgraph took for `key` from its input."""
    if key not in plan.input.key_set:
        return MISSING
    if not isinstance(given, dict):
        return getattr(given, key, MISSING)
    names = (key, *plan.layout.fields[key].aliases)
    return next((given[name] for name in names if name in given), MISSING)


def _changes(plan: Plan, end: Position, parent: Layout) -> list[Write]:
    """What the subgraph wrote: each write where both graphs reduce a key, else its last value."""
    by_key: dict[str, list[Any]] = {}
    for key, value in end.changes.pairs if end.changes is not None else ():
        if key in parent.fields and key in plan.output.key_set:
            by_key.setdefault(key, []).append(value)
    last = end.state.holding(by_key)
    writes: list[Write] = []
    for key, values in by_key.items():
        if key not in last:
            continue
        if key not in parent.accumulating or key not in plan.layout.accumulating:
            writes.append((key, last[key]))
        elif any(overwritten(value) is not MISSING for value in values):
            writes.append((key, Overwrite(last[key])))
        else:
            writes += [(key, value) for value in values]
    return writes
