"""Config dicts: merged once per run, and built for a task only if something reads it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, Final

from foldgraph._current import ATTEMPT_KEY as ATTEMPT_KEY
from foldgraph._current import RUNTIME_KEY as RUNTIME_KEY
from foldgraph._secrets import is_secret

DEFAULT_RECURSION_LIMIT: Final = 10_007

# Entries of "configurable" that the engine puts there for a node.
READ_KEY: Final = "__pregel_read"
SEND_KEY: Final = "__pregel_send"
TASK_ID_KEY: Final = "__pregel_task_id"
CHECKPOINTER_KEY: Final = "__pregel_checkpointer"
DURABILITY_KEY: Final = "__pregel_durability"
"""A caller may give these last two as well, in place of the graph's saver and of the option."""
STREAM_KEY: Final = "__pregel_stream"
"""Takes `(namespace, mode, data)` for the reader, if that asked for the chunks of subgraphs."""

# Entries of "configurable" that a server puts there for the engine.
REVISION_KEY: Final = "__foldgraph_revision"
"""A run fails at once unless its thread is at this revision."""
SERVER_KEY: Final = "__foldgraph_server"
"""The `ServerInfo` that nodes get."""
RECORD_KEY: Final = "__foldgraph_record"
"""Whether to record the run, as if its graph had been compiled with `record=True`."""
ON_WARNING_KEY: Final = "__foldgraph_on_warning"
"""Stands for `warnings.warn`. It takes each `StateWarning`, and the checkpoint before its step."""
ON_ABANDONED_KEY: Final = "__foldgraph_on_abandoned"
"""Takes a `concurrent.futures.Future` of the sync code that a cancelled run has left running."""
SCRUB_KEY: Final = "__foldgraph_scrub"
"""Takes the text of a task's error before that is stored, and gives it without secrets."""
ON_CHUNK_KEY: Final = "__foldgraph_on_chunk"
"""A function `(namespace, mode, data)` that is given each chunk at once, in place of the reader."""

_REPLACED = ("recursion_limit", "max_concurrency", "run_name", "run_id")
KEYS: Final = ("configurable", "metadata", "tags", "callbacks", *_REPLACED)
_IDS = ("thread_id", "checkpoint_id", "run_id", "task_id", "assistant_id", "graph_id")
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


def is_switched_on(variable: str) -> bool:
    """Whether the environment turns on an option, such as FOLDGRAPH_STRICT."""
    return os.environ.get(variable, "").lower() in ("1", "true", "yes")


_NUMBER = int, float
_ENDLESS = 2**62


def recursion_limit(config: Mapping[str, Any]) -> int:
    """How many steps a run with this config may take."""
    limit = config.get("recursion_limit", DEFAULT_RECURSION_LIMIT)
    if not isinstance(limit, _NUMBER) or limit < 1:
        raise ValueError(f"recursion_limit must be a number of at least 1, not {limit!r}")
    return int(limit) if limit < _ENDLESS else _ENDLESS


def metadata_of(config: Mapping[str, Any]) -> dict[str, Any]:
    """The config's metadata, with the ids in its "configurable", as nodes and streams show it."""
    configurable = config["configurable"]
    ids = {key: configurable[key] for key in _IDS if configurable.get(key) is not None}
    return {**ids, **config.get("metadata", {})}


def for_task(
    config: Mapping[str, Any], metadata: Mapping[str, Any], configurable: Mapping[str, Any]
) -> dict[str, Any]:
    """The config that a node is given: its run's `config`, with the task's own entries."""
    of_run = config["configurable"]
    made = {key: value for key, value in config.items() if key not in ("run_name", "run_id")}
    made["metadata"] = {**metadata_of(config), **metadata}
    made["configurable"] = {**of_run, **configurable}
    made.setdefault("callbacks", None)  # nodes pass config["callbacks"] on
    made["recursion_limit"] = recursion_limit(config)  # or LangChain would fill in its own, 25
    return made


def stored_metadata(config: Mapping[str, Any]) -> dict[str, Any]:
    """The plain values of a config that its checkpoints keep, for `filter=` to find."""
    return {
        key: value
        for part in ("metadata", "configurable")
        for key, value in config.get(part, {}).items()
        if isinstance(value, str | int | float)
        and key not in (*_OF_THE_ENGINE, "source", "step", "parents")
        and not key.startswith(("__", "langgraph_"))
        and not is_secret(key, value)
    }
