"""Config dicts: merged once per run, and built for a task only if something reads it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Final

from foldgraph._current import CURRENT_TASK
from foldgraph._extras import ambient_langchain_config

if TYPE_CHECKING:
    from foldgraph._engine.task import Task

TASK_KEY: Final = "__foldgraph_task"
"""Under "configurable": the task that a config was made for. A graph given it runs inside that."""

REVISION_KEY: Final = "__foldgraph_revision"
"""Under "configurable": a run given this fails at once unless its thread is at that revision."""

_REPLACED = ("recursion_limit", "max_concurrency", "run_name", "run_id")
KEYS: Final = ("configurable", "metadata", "tags", "callbacks", *_REPLACED)
_SHOWN_IN_METADATA = ("thread_id", "run_id", "assistant_id", "graph_id")
_OF_THE_ENGINE = ("thread_id", "checkpoint_id", "checkpoint_ns", "checkpoint_map")


def merge(*configs: Mapping[str, Any] | None) -> dict[str, Any]:
    """One config from several; later ones win. An unknown key counts as "configurable"."""
    merged: dict[str, Any] = {"configurable": {}}
    for config in configs:
        if config is None:
            continue
        if not isinstance(config, Mapping):
            raise TypeError(
                f"A config is a dict such as {{'configurable': {{'thread_id': '1'}}}}, "
                f"not {config!r:.80}"
            )
        for key, value in config.items():
            if value is None:
                continue
            if key in ("configurable", "metadata"):
                merged[key] = {**merged.get(key, {}), **value}
            elif key == "tags":
                merged[key] = list(dict.fromkeys([*merged.get(key, ()), *value]))
            elif key == "callbacks":
                merged[key] = _merge_callbacks(merged.get(key), value)
            elif key in _REPLACED:
                merged[key] = value
            else:
                merged["configurable"][key] = value
    return merged


def _merge_callbacks(earlier: Any, later: Any) -> Any:
    """Each is a list of handlers or a manager. A manager marks a place in the run tree."""
    if not isinstance(later, list):
        if not isinstance(earlier, list):
            return later
        earlier, later = later, earlier
    if earlier is None or isinstance(earlier, list):
        return [*(earlier or ()), *(each for each in later if each not in (earlier or ()))]
    manager = earlier.copy()
    for handler in later:
        manager.add_handler(handler, inherit=True)
    return manager


def resolve(
    bound: Mapping[str, Any] | None, given: Mapping[str, Any] | None
) -> tuple[dict[str, Any], Task | None]:
    """The config of a new run, and the task that it runs inside, if any."""
    caller: Task | None = CURRENT_TASK.get()
    ambient = ambient_langchain_config()
    if caller and (caller.done or caller.error is not None):
        caller = ambient = None  # work that a node left running in the background
    if not (bound or given or ambient):
        return (caller.run.config_for_children(caller) if caller else merge()), caller
    own = merge(bound, given)
    if TASK_KEY in own["configurable"]:
        caller = own["configurable"][TASK_KEY]
    elif "thread_id" in own["configurable"]:
        # Naming a thread starts a run of its own, which shares only callbacks and tags.
        return merge(ambient and {**ambient, "configurable": None, "metadata": None}, own), None
    if ambient is None and caller:
        ambient = caller.run.config_for_children(caller)
    return merge(ambient, own), caller


def task_config(task: Task) -> dict[str, Any]:
    """The config that a node is given."""
    run = task.run
    configurable = run.config["configurable"]
    metadata = {key: configurable[key] for key in _SHOWN_IN_METADATA if key in configurable}
    metadata |= run.config.get("metadata", ())
    metadata |= {
        "langgraph_step": run.step,
        "langgraph_node": task.name,
        "langgraph_triggers": task.triggers,
        "langgraph_path": task.path,
        "langgraph_checkpoint_ns": task.ns,
    }
    if run.caller:
        metadata.setdefault("checkpoint_ns", task.top.ns)
    if task.node.metadata:
        metadata |= task.node.metadata
    config = {key: value for key, value in run.config.items() if key not in ("run_name", "run_id")}
    config["metadata"] = metadata
    config.setdefault("callbacks", None)  # nodes pass config["callbacks"] on
    config["recursion_limit"] = run.recursion_limit  # or LangChain would fill in its own, 25
    config["configurable"] = configurable | {
        "checkpoint_ns": task.ns,
        "checkpoint_id": None,
        "checkpoint_map": {**run.parents, run.ns: run.checkpoint_id},
        TASK_KEY: task,
    }
    return config


def stored_metadata(config: Mapping[str, Any]) -> dict[str, Any]:
    """The plain values of a config that its checkpoints keep, for `filter=` to find."""
    return {
        key: value
        for part in ("metadata", "configurable")
        for key, value in config.get(part, {}).items()
        if isinstance(value, str | int | float)
        and key not in (*_OF_THE_ENGINE, "source", "step", "parents")
        and not key.startswith(("__", "langgraph_"))
    }
