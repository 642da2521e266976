"""A checkpoint as the engine and the savers exchange it."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, Final

from foldgraph._codec import decode
from foldgraph._storage.image import Image, Writes

INPUT: Final = "__start__"
"""In an image: the input that the next step applies, as a list of `[key, value]`."""

SENDS: Final = "__sends__"
"""In an image: the list of `Send`s that run in the next step."""

CHANGES: Final = "__changes__"
"""In an image: the `[key, value]` writes so far of a subgraph that passes up only its changes."""

RECORDED: Final = "__recorded__"
"""In an image: each node's last long recording, so that its next one is a small patch."""

RESERVED: Final = frozenset({INPUT, SENDS, CHANGES, RECORDED})


@dataclass(slots=True)
class Checkpoint:
    """The state between two steps and what runs next. It holds bytes, never the user's objects.

    Attributes:
        ns: The namespace: "" for the outermost graph, else the path of tasks that leads here.
        created: Microseconds since 1970.
        source: "input", "loop", "update", "fork" or "migration".
        metadata: An encoded dict: `parents` (checkpoint ids by namespace) and the caller's own.
        image: The encoded value of each key, and of the `RESERVED` ones.
        next: The nodes that edges and `goto` have scheduled.
        actors: The nodes that ran last, which an edit acts as by default.
        writers: `[task, node, keys]` for each task of the step that led here, in fold order.
            A task is named by its node or by the position of its `Send`; it is `None` where
            the values were not kept.
        written: The values of those keys, as one encoded list.
        extra: What most checkpoints lack. `joins` (the sources that each join has seen),
            `deferred` (nodes that wait for the end), `fired` (the joins that made a node due),
            `commanded` (the tasks that a `Command`
            scheduled), `seed` (what task ids derive from, if not `id`), `caller` (the call
            that a remembering subgraph is serving), `ids` (the ids that LangGraph gave its tasks,
            by those derived here), `put` (what else a saver's `put` was given), `version` (the
            graph's, if not 1), `origin` and `costs` (those of the attempts that led here).
        weight: The cost of reading the patches since the image was last written whole.
    """

    ns: str
    id: str
    parent_id: str | None
    created: int
    source: str
    step: int
    metadata: bytes
    image: Image
    next: Sequence[str] = ()
    actors: Sequence[str] = ()
    writers: Sequence[Sequence[Any]] = ()
    written: bytes | Writes = b""
    extra: dict[str, Any] = field(default_factory=dict)
    weight: int = 0

    @property
    def created_at(self) -> str:
        """When it was made, in ISO 8601."""
        return (EPOCH + timedelta(microseconds=self.created)).isoformat()

    @property
    def version(self) -> int:
        """The version of the graph that stored it."""
        return int(self.extra.get("version", 1))

    @property
    def origin(self) -> str:
        """Its source, or for a migration that of the checkpoint whose place it has taken."""
        return str(self.extra.get("origin", self.source))

    def writes(
        self, read: Callable[[bytes, str], Any] = decode
    ) -> list[tuple[str | int, str, list[tuple[str, Any]]]]:
        """The task, node and `(key, value)` writes of each writer whose values were kept."""
        values = iter(read(bytes(self.written), "the stored writes") if self.written else ())
        return [
            (task, node, [(key, next(values)) for key in keys])
            for task, node, keys in self.writers
            if task is not None
        ]

    def full_metadata(self) -> dict[str, Any]:
        """The metadata as users see it."""
        return {"source": self.source, "step": self.step, **decode(self.metadata, "metadata")}


_FROM_1582_TO_1970 = 0x01B21DD213814000
_VERSION_6 = re.compile("([0-9a-f]{8})-([0-9a-f]{4})-6([0-9a-f]{3})-")
EPOCH: Final = datetime.fromtimestamp(0, UTC)


def _ticks(checkpoint_id: str) -> int | None:
    found = _VERSION_6.match(checkpoint_id)
    return int("".join(found.groups()), 16) if found else None


def time_of(checkpoint_id: str) -> datetime | None:
    """The time in a version 6 UUID."""
    ticks = _ticks(checkpoint_id)
    return None if ticks is None else EPOCH + timedelta(0, 0, (ticks - _FROM_1582_TO_1970) // 10)


class Clock:
    """Makes checkpoint ids: version 6 UUIDs, which sort by time."""

    def __init__(self) -> None:
        noise = os.urandom(8).hex()
        self._tail = f"-8{noise[:3]}-{noise[3:15]}"

    def tick(self, after: str) -> tuple[str, int]:
        """An id that sorts after `after`, even if another machine's clock runs ahead; the time."""
        now = time.time_ns()
        fresh = self._id(now // 100 + _FROM_1582_TO_1970)
        if fresh <= after:
            fresh = self._id((_ticks(after) or 0) + 1)
        return (fresh if fresh > after else after + "0"), now // 1000

    def _id(self, ticks: int) -> str:
        digits = f"{ticks:015x}"
        return f"{digits[:8]}-{digits[8:12]}-6{digits[12:]}{self._tail}"
