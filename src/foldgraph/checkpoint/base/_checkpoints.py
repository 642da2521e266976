"""A checkpoint in the form that savers take and give."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Final, Literal, NamedTuple, NotRequired, TypeAlias, cast

from typing_extensions import TypedDict

from foldgraph.checkpoint.base.id import uuid6
from foldgraph.errors import EmptyChannelError

Config: TypeAlias = Mapping[str, Any]
ChannelVersions: TypeAlias = dict[str, str | int | float]
PendingWrite: TypeAlias = tuple[str, str, Any]

ERROR: Final = "__error__"
SCHEDULED: Final = "__scheduled__"
INTERRUPT: Final = "__interrupt__"
RESUME: Final = "__resume__"
LATEST_VERSION: Final = 2

WRITES_IDX_MAP: Final = {ERROR: -1, SCHEDULED: -2, INTERRUPT: -3, RESUME: -4}
"""The writes that a task has one of at most, so that a later one replaces the earlier."""

EXCLUDED_METADATA_KEYS: Final = {
    "thread_id",
    *(f"checkpoint_{name}" for name in ("id", "ns", "map")),
    *(f"langgraph_{name}" for name in ("step", "node", "triggers", "path", "checkpoint_ns")),
}


class CheckpointMetadata(TypedDict, total=False):
    """What made a checkpoint. `parents` has the checkpoint id of each graph around it."""

    source: Literal["input", "loop", "update", "fork", "migration"]
    step: int
    parents: dict[str, str]
    run_id: str


class Checkpoint(TypedDict):
    """The state between two steps. `channel_values` has its keys, and marks for what runs next."""

    v: int
    id: str
    ts: str
    channel_values: dict[str, Any]
    channel_versions: ChannelVersions
    versions_seen: dict[str, ChannelVersions]
    updated_channels: list[str] | None


class CheckpointTuple(NamedTuple):
    """A stored checkpoint. `pending_writes` are its tasks' `(task id, channel, value)`."""

    config: dict[str, Any]
    checkpoint: Checkpoint
    metadata: CheckpointMetadata
    parent_config: dict[str, Any] | None = None
    pending_writes: list[PendingWrite] | None = None


class DeltaChannelHistory(TypedDict):
    """What savers written for LangGraph give for a `DeltaChannel`. foldgraph never asks for it."""

    writes: list[PendingWrite]
    seed: NotRequired[Any]


def empty_checkpoint() -> Checkpoint:
    """A checkpoint with a new id and no values."""
    return Checkpoint(
        v=LATEST_VERSION,
        id=str(uuid6()),
        ts=datetime.now(UTC).isoformat(),
        channel_values={},
        channel_versions={},
        versions_seen={},
        updated_channels=None,
    )


def copy_checkpoint(checkpoint: Checkpoint) -> Checkpoint:
    """A copy whose dicts can be edited. The values in them are shared."""
    copy = checkpoint.copy()
    copy["channel_values"] = dict(checkpoint["channel_values"])
    copy["channel_versions"] = dict(checkpoint["channel_versions"])
    copy["versions_seen"] = {node: dict(seen) for node, seen in copy["versions_seen"].items()}
    return copy


def create_checkpoint(
    checkpoint: Checkpoint, channels: Mapping[str, Any] | None, step: int, *, id: str | None = None
) -> Checkpoint:
    """A successor of `checkpoint`, with the values of `channels` if they are given."""
    following = copy_checkpoint(checkpoint)
    following["id"] = id or str(uuid6(clock_seq=step))
    following["ts"] = datetime.now(UTC).isoformat()
    if channels is not None:
        following["channel_values"] = {}
        for name in channels.keys() & checkpoint["channel_versions"].keys():
            with suppress(EmptyChannelError):
                channels[name].get()
                following["channel_values"][name] = channels[name].checkpoint()
    return following


def get_checkpoint_id(config: Config) -> str | None:
    """The checkpoint that `config` names, if any."""
    return cast("str | None", config["configurable"].get("checkpoint_id"))


def get_checkpoint_metadata(config: Config, metadata: CheckpointMetadata) -> CheckpointMetadata:
    """`metadata` and the plain values of `config`, less the NULs that JSON columns refuse."""
    merged: dict[str, Any] = dict(metadata)
    for part in ("metadata", "configurable"):
        for key, value in (config.get(part) or {}).items():
            is_private = key in EXCLUDED_METADATA_KEYS or key.startswith("__")
            if isinstance(value, str | int | float) and not is_private:
                merged.setdefault(key, value)
    cleaned = {k: v.replace("\0", "") if isinstance(v, str) else v for k, v in merged.items()}
    return cast("CheckpointMetadata", cleaned)


def get_serializable_checkpoint_metadata(
    config: Config, metadata: CheckpointMetadata
) -> CheckpointMetadata:
    """`get_checkpoint_metadata` without the `writes` that older checkpoints have."""
    merged = get_checkpoint_metadata(config, metadata)
    return cast("CheckpointMetadata", {k: v for k, v in merged.items() if k != "writes"})


def writes_sort_key(task_path: str, task_id: str = "", idx: int = 0) -> tuple[str, str, int]:
    """What a saver sorts pending writes by."""
    return task_path, task_id, idx
