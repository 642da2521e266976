"""Configs, commands and snapshots, to and from the server's JSON."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any
from uuid import UUID

from foldgraph.types import Command, Interrupt, PregelTask, Send, StateSnapshot

Json = dict[str, Any]

_PLACE = ("thread_id", "checkpoint_ns", "checkpoint_id", "checkpoint_map")
_NOT_PASSED_ON = {*_PLACE, "run_id", "graph_id", "assistant_id"}
"""A server sets these itself. In a graph that is served too, they would be the wrong server's."""


def config_json(config: Mapping[str, Any]) -> Json:
    """The settings in `config` that mean something to a server. Live objects stay behind."""
    sent = {key: config[key] for key in ("recursion_limit", "tags") if config.get(key)}
    for section in ("metadata", "configurable"):
        sent[section] = {
            key: value
            for key, value in _plain(config.get(section) or {}).items()
            if key not in _NOT_PASSED_ON and not key.startswith(("__", "langgraph_"))
        }
    return sent


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {k: _plain(v) for k, v in value.items() if isinstance(k, str) and _is_plain(v)}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value if _is_plain(item)]
    return value


def _is_plain(value: Any) -> bool:
    return value is None or isinstance(value, str | int | float | UUID | Mapping | list | tuple)


def thread_of(config: Mapping[str, Any]) -> str | None:
    """The thread that `config` names."""
    thread_id = config.get("configurable", {}).get("thread_id")
    return None if thread_id is None else str(thread_id)


def checkpoint_json(config: Mapping[str, Any] | None) -> Json | None:
    """The checkpoint or subgraph that `config` names; `None` for a thread's present state."""
    configurable = (config or {}).get("configurable", {})
    place = {key: configurable[key] for key in _PLACE[1:] if configurable.get(key)}
    return place or None


def input_json(given: Any) -> Json:
    """A run's input, as the argument `input` or `command` of the client."""
    if not isinstance(given, Command):
        return {"input": given}
    if given.graph is not None:
        raise ValueError("A Command that is a run's input cannot have graph=. Leave it out.")
    targets = given.goto if isinstance(given.goto, list | tuple) else [given.goto]
    goto = [{"node": to.node, "input": to.arg} if isinstance(to, Send) else to for to in targets]
    return {"command": {"update": given.update, "resume": given.resume, "goto": goto or None}}


def config_from(checkpoint: Json) -> Json:
    """The config that names a checkpoint."""
    place = {key: checkpoint.get(key) for key in _PLACE}
    return {"configurable": place | {"checkpoint_map": checkpoint.get("checkpoint_map", {})}}


def interrupts_from(described: list[Json] | None) -> tuple[Interrupt, ...]:
    """The interrupts that a server described."""
    return tuple(
        Interrupt(each.get("value"), each["id"], response_schema=each.get("response_schema"))
        for each in described or ()
    )


def snapshot_from(state: Json) -> StateSnapshot:
    """The snapshot of a thread's state."""
    tasks = tuple(map(_task_from, state["tasks"]))
    parent = state.get("parent_checkpoint")
    return StateSnapshot(
        values=state["values"],
        next=tuple(state["next"] or ()),
        config=config_from(state["checkpoint"]),
        metadata=state["metadata"],
        created_at=state["created_at"],
        parent_config=config_from(parent) if parent else None,
        tasks=tasks,
        interrupts=tuple(each for task in tasks for each in task.interrupts),
    )


def _task_from(task: Json) -> PregelTask:
    inner: Any = None
    if task.get("state"):
        inner = snapshot_from(task["state"])
    elif task.get("checkpoint"):
        inner = {"configurable": task["checkpoint"]}
    return PregelTask(
        id=task["id"],
        name=task["name"],
        path=(),
        error=Exception(task["error"]) if task.get("error") else None,
        interrupts=interrupts_from(task.get("interrupts")),
        state=inner,
        result=task.get("result"),
    )
