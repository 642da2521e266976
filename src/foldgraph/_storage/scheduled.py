"""The tasks of a stored checkpoint, found without the user's graph or classes."""

from __future__ import annotations

from typing import NamedTuple

from foldgraph._codec import decode_plain
from foldgraph._storage.checkpoint import SENDS, Checkpoint
from foldgraph._storage.ids import task_id


class Scheduled(NamedTuple):
    """A task. Its label is its node, or the position of its `Send`."""

    label: str | int
    node: str


def id_of(checkpoint: Checkpoint, label: str | int) -> str:
    """The id of one of the checkpoint's tasks."""
    derived = task_id(checkpoint.extra.get("seed", checkpoint.id), label)
    return str(checkpoint.extra.get("ids", {}).get(derived, derived))


def scheduled(checkpoint: Checkpoint, edit: bytes | None = None) -> dict[str, Scheduled]:
    """The tasks by id, in fold order, with those that the encoded `edit` has added."""
    sends = checkpoint.image.get(SENDS)
    added = decode_plain(edit).get("commanded", ()) if edit else ()
    targets = [*checkpoint.next, *(decode_plain(sends) if sends else ()), *added]
    nodes = sorted({each for each in targets if isinstance(each, str)})
    sent = [each["node"] for each in targets if not isinstance(each, str)]
    tasks = [Scheduled(node, node) for node in nodes]
    tasks += [Scheduled(position, node) for position, node in enumerate(sent)]
    return {id_of(checkpoint, task.label): task for task in tasks}


def is_finished(outcome: bytes | None) -> bool:
    """Whether an encoded outcome holds a task's result."""
    return outcome is not None and "by" in decode_plain(outcome)
