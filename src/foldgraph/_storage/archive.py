"""What the engine asks of a saver."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from foldgraph._storage.checkpoint import Checkpoint
from foldgraph.errors import ThreadConflictError

T = TypeVar("T")


class Entry(NamedTuple):
    """A stored checkpoint, the encoded `Outcome`s of its tasks by id, and what came of them."""

    thread: str
    checkpoint: Checkpoint
    outcomes: Mapping[str, bytes]
    successor: Checkpoint | None = None


class Loaded(NamedTuple):
    """A thread at one moment.

    Attributes:
        revision: What the next commit must build on; `None` for a thread that does not exist.
        busy: Whether the last commit was made by a run that meant to go on. It is no lock: it
            only tells a second answer from a first.
        head_id: The id of the namespace's newest checkpoint, or "".
        entry: The checkpoint that was asked for, if it exists.
    """

    revision: int | None
    busy: bool
    head_id: str
    entry: Entry | None


@dataclass(slots=True)
class Commit:
    """Changes to one thread that are stored together or not at all.

    Attributes:
        checkpoints: New checkpoints, each with a stored one that it is likely to resemble.
        outcomes: Encoded outcomes to set, or with `None` to delete, by checkpoint and task id.
    """

    busy: bool
    checkpoints: Sequence[tuple[Checkpoint, Checkpoint | None]] = ()
    outcomes: Sequence[tuple[Checkpoint, str, bytes | None]] = field(default=())


class Archive(ABC):
    """The threads of one saver. Its methods block; async callers go through `offload`."""

    instant = False
    """Whether the methods are quick enough to call on an event loop."""

    @abstractmethod
    async def offload(self, function: Callable[..., T], /, *args: Any) -> T:
        """Call `function`, which uses this archive, without blocking the event loop."""

    @abstractmethod
    def load(self, thread: str, ns: str, checkpoint_id: str | None = None) -> Loaded:
        """One checkpoint of a namespace, by default its newest."""

    @abstractmethod
    def page(self, thread: str, ns: str, before: str | None, limit: int) -> list[Entry]:
        """A namespace's newest `limit` checkpoints with an id below `before`, newest first."""

    @abstractmethod
    def commit(self, thread: str, revision: int | None, commit: Commit) -> int:
        """Store `commit` if the thread is still at `revision`, and give the new revision."""


def conflict(thread: str) -> ThreadConflictError:
    """The error for the loser of a race."""
    return ThreadConflictError(
        f"Thread {thread!r} was changed by another run, edit or answer while this one worked, so "
        "this one's last step was not stored. Read the thread again and retry, or give "
        "concurrent conversations their own thread_id."
    )
