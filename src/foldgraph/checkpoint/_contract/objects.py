"""Swapping `Send`, `Interrupt` and `Overwrite` for the classes of the other library."""

from __future__ import annotations

import dataclasses
from importlib import import_module
from typing import Any

from foldgraph import types

_OURS = (types.Send, types.Interrupt, types.Overwrite)


def ours(value: Any) -> Any:
    """`value` as foldgraph's class, if it is one of LangGraph's."""
    cls = type(value)
    if not cls.__module__.startswith("langgraph."):
        return value
    if cls.__name__ == "Send":
        timeout = getattr(value, "timeout", None)
        policy = timeout and types.TimeoutPolicy(**dataclasses.asdict(timeout))
        return types.Send(value.node, value.arg, timeout=policy)
    if cls.__name__ == "Interrupt":
        schema = getattr(value, "response_schema", None)
        return types.Interrupt(value.value, value.id, response_schema=schema)
    if cls.__name__ == "Overwrite":
        return types.Overwrite(value.value)
    return value.value if cls.__name__ == "_DeltaSnapshot" else value


def theirs(value: Any) -> Any:
    """`value`, or its items, as LangGraph's classes: its serializer distrusts all others."""
    if type(value) is list and value and type(value[0]) in _OURS:
        return [theirs(item) for item in value]
    if type(value) not in _OURS:
        return value
    try:
        module = import_module("langgraph.types")
    except ModuleNotFoundError:  # only its checkpoint package is installed
        return value
    fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if fields.get("timeout"):
        fields["timeout"] = module.TimeoutPolicy(**dataclasses.asdict(value.timeout))
    optional = ("timeout", "response_schema")
    given = {k: v for k, v in fields.items() if k != "type" and (v or k not in optional)}
    return getattr(module, type(value).__name__)(**given)
