"""The channel names, ids and classes in LangGraph's checkpoints, as seen in what it stores."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module
from typing import Any, Final

from foldgraph import types
from foldgraph._storage.checkpoint import INPUT, Checkpoint
from foldgraph._storage.ids import as_uuid
from foldgraph._storage.scheduled import Scheduled

FORMAT: Final = 4
TRIGGER: Final = "branch:to:"
JOIN: Final = "join:"
TASKS: Final = "__pregel_tasks"
NO_WRITES: Final = "__no_writes__"
END: Final = "__end__"
ROOT: Final = "__root__"

NOTE: Final = "foldgraph"
"""A key of the checkpoint dict, with JSON of what the contract has no place for."""


def our_key(channel: str) -> str:
    """The key of a state channel. Only an entrypoint's result has another name here."""
    return ROOT if channel == END else channel


def join_target(channel: str) -> str:
    """The node that a `join:a+b:target` channel leads to."""
    return channel.rpartition(":")[2]


def is_full(channel: str, seen: Iterable[str]) -> bool:
    """Whether a join has heard from all sources. Names may hold a "+", so lengths are compared."""
    return len(channel) == len(f"{JOIN}{'+'.join(seen)}:{join_target(channel)}")


def their_task_id(checkpoint: Checkpoint, task: Scheduled, channels: Iterable[str]) -> str | None:
    """The id that LangGraph gives a task, if `channels` has every join that leads to its node."""
    if isinstance(task.label, int):
        cause = f"__pregel_push{task.label}"
    else:
        joins = {c for c in channels if c.startswith(JOIN) and join_target(c) == task.node}
        edge = INPUT if task.node == INPUT else TRIGGER + task.node
        cause = "".join(["__pregel_pull", edge, *sorted(joins)])
    place = f"{_inside(checkpoint.ns, task.node)}{checkpoint.step + 1}{task.node}{cause}"
    with suppress(ValueError):  # not a UUID, so not made by LangGraph
        return as_uuid(_hash(bytes.fromhex(checkpoint.id.replace("-", "")) + place.encode()))
    return None


def label_in_path(task_path: str) -> str | int | None:
    """The label of the task with this stored path, unless it is a call of a `@task`."""
    kind, _, rest = task_path.partition(", ")
    if kind == "~__pregel_pull":
        return rest
    position, _, rest = rest.partition(", ")
    is_send = kind == "~__pregel_push" and position.isdecimal() and not rest.strip("0")
    return int(position) if is_send else None


def task_ns(checkpoint: Checkpoint, node: str, task_id: str) -> str:
    """The namespace of a task, which is the same here and in LangGraph."""
    return _inside(checkpoint.ns, f"{node}:{task_id}")


def their_interrupt_ids(ns: str, position: int) -> tuple[str, str]:
    """What LangGraph calls an interrupt of the task at `ns`. Older releases ignore `position`."""
    return _hash(ns.encode()), _hash(f"{ns}|{position}".encode())


def _inside(ns: str, part: str) -> str:
    return f"{ns}|{part}" if ns else part


def _hash(data: bytes) -> str:
    try:
        from xxhash import xxh3_128_hexdigest
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            "Reading a thread that LangGraph wrote needs its hash function: run pip install xxhash",
            name=error.name,
        ) from None
    return xxh3_128_hexdigest(data)


# Swapping `Send`, `Interrupt` and `Overwrite` for the classes of the other library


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
