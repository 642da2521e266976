"""States and writes in the shapes that callers get them in."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Final

from foldgraph._engine.plan import Plan
from foldgraph._engine.position import Ending
from foldgraph._state.fold import State, Write
from foldgraph._state.schema import ROOT
from foldgraph._state.view import View
from foldgraph.types import GraphOutput

INTERRUPT: Final = "__interrupt__"

Keys = str | Sequence[str] | None
"""One key, for its bare value; several, for a dict; or `None` for all."""


def output_of(plan: Plan, ending: Ending, keys: Keys, *, as_object: bool = False) -> Any:
    """What `invoke` gives: `None` if no output key was ever written."""
    state = ending.shown
    output = state and pick(state, plan.output.keys if keys is None else keys)
    if as_object:
        value = typed(plan.output, output, state) if state and keys is None else output
        return GraphOutput(value, tuple(ending.interrupts))
    if ending.interrupts:
        return (output if isinstance(output, dict) else {}) | {INTERRUPT: list(ending.interrupts)}
    return output


def pick(state: State, keys: Keys) -> Any:
    """Some keys of the state as a dict, or one key's value."""
    if isinstance(keys, str) or state.layout.is_root:
        key = ROOT if state.layout.is_root else str(keys)
        return state.holding((key,)).get(key)
    return state.picked(keys or state.layout.fields)


def typed(view: View, data: Any, state: State) -> Any:
    """`data`, which was picked from `state`, as an instance of the view's class if it has one."""
    if view.build is None or not isinstance(data, dict) or ROOT in view.keys:
        return data
    return view.build({key: data[key] for key in view.keys if key in data}, state)


def task_result(writes: Sequence[Write]) -> dict[str, Any]:
    """A task's writes by key. Several to one key stand under "$writes"."""
    grouped: dict[str, list[Any]] = {}
    for key, value in writes:
        grouped.setdefault(key, []).append(value)
    return {key: each[0] if len(each) == 1 else {"$writes": each} for key, each in grouped.items()}
