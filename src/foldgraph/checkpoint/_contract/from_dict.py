"""A checkpoint dict, ours or LangGraph's, as one of our checkpoints."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from foldgraph._codec import encode
from foldgraph._storage.checkpoint import EPOCH, INPUT, SENDS, Checkpoint
from foldgraph._storage.ids import task_id
from foldgraph._storage.scheduled import Scheduled, scheduled
from foldgraph.checkpoint._contract import names
from foldgraph.checkpoint._contract.names import ours

_DELTA_COUNTERS = "counters_since_delta_snapshot"
_NOT_NODES = ("__input__", "__interrupt__")


def version_order(version: str | float) -> str:
    """A sort key for channel versions, which are numbers or text that starts with 32 digits."""
    return version if isinstance(version, str) else f"{version:039.6f}"


def is_langgraphs(stored: Mapping[str, Any]) -> bool:
    """Whether LangGraph's engine made this dict: only it records the versions that nodes saw."""
    return bool(stored.get("versions_seen")) and _note(stored) is None


def delta_keys(metadata: Mapping[str, Any]) -> set[str]:
    """The keys that LangGraph has marked as `DeltaChannel`s."""
    return set(metadata.get(_DELTA_COUNTERS) or ())


def left_out(stored: Mapping[str, Any], keys: set[str]) -> list[str]:
    """Those of the `DeltaChannel` keys that have a value, which only their reducer can give."""
    return sorted(keys & stored["channel_versions"].keys() - stored["channel_values"].keys())


def from_dict(
    ns: str, parent_id: str | None, stored: Mapping[str, Any], metadata: Mapping[str, Any]
) -> Checkpoint:
    """The checkpoint that `stored` describes."""
    if missing := left_out(stored, delta_keys(metadata)):
        raise ValueError(
            f"LangGraph stored the DeltaChannel key {missing[0]!r} as writes that only its reducer "
            "can put together. Convert the thread with `foldgraph import DATABASE --graph TARGET`."
        )
    made = datetime.fromisoformat(stored["ts"])
    own = {k: v for k, v in metadata.items() if k not in ("source", "step", _DELTA_COUNTERS)}
    checkpoint = Checkpoint(
        ns=ns,
        id=stored["id"],
        parent_id=parent_id,
        created=(made.replace(tzinfo=made.tzinfo or UTC) - EPOCH) // timedelta(microseconds=1),
        source=metadata.get("source", "update"),
        step=metadata.get("step", -1),
        metadata=encode(own, "metadata"),
        image={},
    )
    note = _note(stored)
    _take_channels(checkpoint, stored, {} if note else stored.get("versions_seen", {}))
    if note:
        checkpoint.actors, checkpoint.writers, extra = note
        checkpoint.extra |= extra
        # An entrypoint takes the input itself.
        checkpoint.next = [node for node in checkpoint.next if node != INPUT] or checkpoint.next
    elif is_langgraphs(stored):
        checkpoint.actors = _last_actors(stored["versions_seen"])
        for task in scheduled(checkpoint).values():
            if theirs := names.their_task_id(checkpoint, task, stored["channel_versions"]):
                keep_id(checkpoint, task, theirs)
        if ns and ":" not in ns and (around := metadata.get("parents")):
            checkpoint.extra["caller"] = around[max(around, key=len)]
    return checkpoint


def keep_id(checkpoint: Checkpoint, task: Scheduled, theirs: str) -> None:
    """Let a task keep LangGraph's id, which its writes and its subgraphs are stored under."""
    checkpoint.extra.setdefault("ids", {})[task_id(checkpoint.id, task.label)] = theirs


def _note(stored: Mapping[str, Any]) -> list[Any] | None:
    """The note, unless it came along into a checkpoint that was made from its own."""
    about, *note = json.loads(stored.get(names.NOTE) or "[null]")
    return note if about == stored["id"] else None


def _take_channels(
    checkpoint: Checkpoint, stored: Mapping[str, Any], seen: Mapping[str, Mapping[str, Any]]
) -> None:
    due: set[str] = set()
    deferred: set[str] = set()
    joins: dict[str, list[str]] = {}
    fired: list[str] = []

    def is_new(node: str, channel: str) -> bool:
        last, now = seen.get(node, {}).get(channel), stored["channel_versions"].get(channel)
        return last is None or now is None or version_order(now) > version_order(last)

    for channel, value in stored["channel_values"].items():
        if channel == names.TASKS:
            if value:
                checkpoint.image[SENDS] = encode([ours(send) for send in value], "Sends")
        elif channel == INPUT:
            due.add(INPUT)
            checkpoint.image[INPUT] = encode(list(_input_pairs(value)), "the input")
        elif channel.startswith(names.TRIGGER):
            node, (_, released) = channel.removeprefix(names.TRIGGER), _unwrapped(value)
            if not released or is_new(node, channel):
                (due if released else deferred).add(node)
        elif channel.startswith(names.JOIN):
            node, (sources, released) = names.join_target(channel), _unwrapped(value)
            full = names.is_full(channel, sources)
            if full and (not released or is_new(node, channel)):
                (due if released else deferred).add(node)
            if full and released:
                fired += [channel] if node in due else []
            elif sources:
                joins[channel] = sorted(sources)
        else:
            checkpoint.image[names.our_key(channel)] = encode(ours(value), channel)
    checkpoint.next = sorted(due)
    extra = {"joins": joins, "deferred": sorted(deferred - due), "fired": fired}
    checkpoint.extra = {name: value for name, value in extra.items() if value}


def _unwrapped(value: Any) -> tuple[Any, bool]:
    """A deferred node's channels pair their value with whether the wait is over."""
    is_pair = isinstance(value, list | tuple) and len(value) == 2 and isinstance(value[1], bool)
    return (value[0], value[1]) if is_pair else (value, True)


def _input_pairs(given: Any) -> Iterator[list[Any]]:
    if hasattr(given, "model_fields_set"):
        given = {key: getattr(given, key) for key in given.model_fields_set}
    elif dataclasses.is_dataclass(given):
        given = {field.name: getattr(given, field.name) for field in dataclasses.fields(given)}
    for key, value in given.items() if isinstance(given, dict) else [(names.ROOT, given)]:
        yield [key, ours(value)]


def _last_actors(seen: Mapping[str, Mapping[str, Any]]) -> list[str]:
    newest = {
        node: max(map(version_order, versions.values()))
        for node, versions in seen.items()
        if versions and node not in _NOT_NODES
    }
    return sorted(node for node, version in newest.items() if version == max(newest.values()))
