"""Our checkpoints and outcomes as a checkpoint dict with pending writes."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from foldgraph._codec import decode
from foldgraph._storage.archive import Entry
from foldgraph._storage.checkpoint import INPUT, SENDS, Checkpoint
from foldgraph._storage.outcome import EDIT, Outcome
from foldgraph._storage.scheduled import id_of
from foldgraph.checkpoint._contract import names
from foldgraph.checkpoint.base import ERROR, INTERRUPT, SCHEDULED, CheckpointTuple
from foldgraph.types import Send

Write = tuple[str, Any]


def config_of(thread: str, ns: str, checkpoint_id: str | None) -> dict[str, Any]:
    """The config that names a checkpoint, or without an id its namespace."""
    named = {} if checkpoint_id is None else {"checkpoint_id": checkpoint_id}
    return {"configurable": {"thread_id": thread, "checkpoint_ns": ns, **named}}


def to_tuple(entry: Entry) -> CheckpointTuple:
    """What `get_tuple` gives for `entry`."""
    thread, checkpoint, outcomes, successor = entry
    writes = results_of(checkpoint, successor) if successor else {}
    for task, outcome in outcomes.items():
        plain, special = outcome_writes(task, outcome)
        writes[task] = [*(writes.get(task) or plain), *special]
    parent = checkpoint.parent_id
    return CheckpointTuple(
        config_of(thread, checkpoint.ns, checkpoint.id),
        checkpoint_dict(checkpoint),
        metadata_of(checkpoint),
        None if parent is None else config_of(thread, checkpoint.ns, parent),
        [(task, *write) for task, of_task in writes.items() for write in of_task],
    )


def metadata_of(checkpoint: Checkpoint) -> Any:
    """Its metadata, without the defaults for what `put` was not given."""
    lacks = checkpoint.extra.get("put", {}).get("lacks", ())
    return {key: value for key, value in checkpoint.full_metadata().items() if key not in lacks}


def checkpoint_dict(checkpoint: Checkpoint) -> Any:
    """The whole checkpoint. Its time is every channel's version, which no other one then has."""
    values = _channel_values(checkpoint)
    extra = {k: v for k, v in checkpoint.extra.items() if k not in ("joins", "deferred", "put")}
    writers = [[None, *writer[1:]] for writer in checkpoint.writers]
    given = checkpoint.extra.get("put", {})
    return {
        "v": given.get("v", names.FORMAT),
        "id": checkpoint.id,
        "ts": given.get("ts", checkpoint.created_at),
        "channel_values": values,
        "channel_versions": dict.fromkeys(values, checkpoint.created) | given.get("versions", {}),
        "versions_seen": {node: dict(seen) for node, seen in given.get("seen", {}).items()},
        "updated_channels": None,
        names.NOTE: json.dumps([checkpoint.id, checkpoint.actors, writers, extra]),
    }


def _channel_values(checkpoint: Checkpoint) -> dict[str, Any]:
    values = {key: decode(blob, key) for key, blob in checkpoint.image.items()}
    if SENDS in values:
        values[names.TASKS] = values.pop(SENDS)
    for node in checkpoint.extra.get("deferred", ()):
        values[names.TRIGGER + node] = [None, False]
    if INPUT in values or INPUT in checkpoint.next:
        values[INPUT] = dict(values.get(INPUT, ()))
    values |= {names.TRIGGER + node: None for node in checkpoint.next if node != INPUT}
    for join, seen in checkpoint.extra.get("joins", {}).items():
        values[join] = [set(seen), False] if names.is_full(join, seen) else set(seen)
    return values


def outcome_writes(task: str, encoded: bytes) -> tuple[list[Write], list[Write]]:
    """An outcome as the writes that a saver keeps for good, and those that it replaces.

    Answers and results change while a step is paused, so the outcome itself is among the latter,
    and is what counts when it is read back.
    """
    outcome = Outcome.decoded(encoded)
    plain: list[Write] = []
    if outcome.by is not None and task != EDIT:
        plain = _result(outcome.writes, [*outcome.commanded, *outcome.routed])
    special = [(INTERRUPT, list(outcome.interrupts)), (ERROR, outcome.error), (SCHEDULED, encoded)]
    return plain, [write for write in special if write[1]]


def results_of(parent: Checkpoint, checkpoint: Checkpoint) -> dict[str, list[Write]]:
    """The writes of the step from `parent` to `checkpoint`, by task id.

    Which task chose which route is not kept, so the last one is given them all.
    """
    results, writers = {}, checkpoint.writes()
    for position, (label, _, writes) in enumerate(writers, 1):
        targets = _targets(parent, checkpoint) if position == len(writers) else ()
        results[id_of(parent, label)] = _result(writes, targets)
    return results


def _targets(parent: Checkpoint, checkpoint: Checkpoint) -> Iterator[str | Send]:
    yield from checkpoint.next
    waited = parent.extra.get("deferred", ())
    yield from (node for node in checkpoint.extra.get("deferred", ()) if node not in waited)
    if SENDS in checkpoint.image:
        yield from decode(checkpoint.image[SENDS], "the stored Sends")


def _result(writes: Iterable[Sequence[Any]], targets: Iterable[str | Send]) -> list[Write]:
    routes = [
        (names.TRIGGER + each, None) if isinstance(each, str) else (names.TASKS, each)
        for each in targets
    ]
    return [*((key, value) for key, value in writes), *routes] or [(names.NO_WRITES, None)]
