"""The engine's archive on any saver that follows LangGraph's contract."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from hashlib import blake2b
from typing import TYPE_CHECKING, Any, TypeVar

from foldgraph._sql.threads import Workers, background_loop, run_on, running_loop
from foldgraph._storage.archive import Archive, Commit, Entry, Loaded
from foldgraph._storage.checkpoint import RESERVED, Checkpoint
from foldgraph.checkpoint._contract.from_dict import version_order
from foldgraph.checkpoint._contract.from_tuple import describe_strays, from_tuple
from foldgraph.checkpoint._contract.names import theirs
from foldgraph.checkpoint._contract.to_tuple import (
    Write,
    checkpoint_dict,
    config_of,
    metadata_of,
    outcome_writes,
    results_of,
)
from foldgraph.checkpoint.base import SCHEDULED

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

T = TypeVar("T")

_workers = Workers()


@dataclasses.dataclass
class _Versions:
    """A namespace's channel versions. Savers store a value once for each version that it has."""

    current: dict[str, Any] = dataclasses.field(default_factory=dict)
    digests: dict[str, bytes] = dataclasses.field(default_factory=dict)
    highest: Any = None


class Adapter(Archive):
    """Stores whole checkpoints, for one run. The contract has no revision to compare and swap."""

    def __init__(self, saver: Any) -> None:
        self.saver = saver
        self._loop: AbstractEventLoop | None = None
        self._versions: dict[str, _Versions] = {}
        serde = type(getattr(saver, "serde", None))
        self._outgoing = theirs if serde.__module__.startswith("langgraph.") else lambda v: v

    async def offload(self, function: Callable[..., T], /, *args: Any) -> T:
        self._loop = running_loop()
        return await _workers.run(function, *args)

    def load(self, thread: str, ns: str, checkpoint_id: str | None = None) -> Loaded:
        found = head = self._call("get_tuple", config_of(thread, ns, None))
        if head is None:
            return Loaded(None, False, "", None)
        if checkpoint_id not in (None, head.checkpoint["id"]):
            found = self._call("get_tuple", config_of(thread, ns, checkpoint_id))
        entry = self._entry(thread, found, is_head=found is head) if found else None
        if entry:
            # A fork must not give out a version again that the head's branch has used.
            used = head.checkpoint["channel_versions"].values()
            highest = max(used, key=version_order, default=None)
            current = dict(found.checkpoint["channel_versions"])
            self._versions[ns] = _Versions(current, _digests(entry.checkpoint), highest)
        return Loaded(0, False, head.checkpoint["id"], entry)

    def page(self, thread: str, ns: str, before: str | None, limit: int) -> list[Entry]:
        start = None if before is None else config_of(thread, ns, before)
        found = self._call("list", config_of(thread, ns, None), before=start, limit=limit)
        return [
            self._entry(thread, each, is_head=before is None and at == 0)
            for at, each in enumerate(found)
        ]

    def commit(self, thread: str, revision: int | None, commit: Commit) -> int:
        # Each checkpoint goes before the writes that led to it: a crash between loses only those.
        for checkpoint, _ in commit.checkpoints:
            self._put(thread, checkpoint)
        for checkpoint, task, outcome in commit.outcomes:
            plain, special = outcome_writes(task, outcome) if outcome else ([], [(SCHEDULED, b"")])
            self._put_writes(thread, checkpoint, task, special)
            self._put_writes(thread, checkpoint, task, plain)
        for checkpoint, base in commit.checkpoints:
            if base and base.id == checkpoint.parent_id:
                for task, writes in results_of(base, checkpoint).items():
                    self._put_writes(thread, base, task, writes)
        return 0

    def _entry(self, thread: str, found: Any, *, is_head: bool) -> Entry:
        converted = from_tuple(found, is_head=is_head)
        checkpoint, successor = converted.checkpoint, None
        if not is_head:
            # History takes a step's results from its successor; this stands in for that.
            successor = dataclasses.replace(checkpoint, parent_id=checkpoint.id)
            converted.record_results_in(successor)
        elif converted.strays:
            text = f"LangGraph paused thread {thread!r}, and {describe_strays(converted.strays)}."
            warnings.warn(text, RuntimeWarning, stacklevel=1)
        return Entry(thread, checkpoint, converted.outcomes, successor)

    def _put(self, thread: str, checkpoint: Checkpoint) -> None:
        stored = checkpoint_dict(checkpoint)
        values = {name: self._outgoing(value) for name, value in stored["channel_values"].items()}
        known, digests = self._versions.get(checkpoint.ns) or _Versions(), _digests(checkpoint)
        unchanged = {key for key, _ in digests.items() & known.digests.items()}
        changed = [name for name in values | known.current if name not in unchanged]
        version = self._next_version(known.highest)
        new_versions = dict.fromkeys(changed, version)
        versions = {key: known.current[key] for key in unchanged} | new_versions
        stored.update(channel_values=values, channel_versions=versions, updated_channels=changed)
        parent = config_of(thread, checkpoint.ns, checkpoint.parent_id)
        self._call("put", parent, stored, metadata_of(checkpoint), new_versions)
        self._versions[checkpoint.ns] = _Versions(dict(versions), digests, version)

    def _next_version(self, current: Any) -> Any:
        own = getattr(self.saver, "get_next_version", None)
        return own(current, None) if own else (current or 0) + 1

    def _put_writes(
        self, thread: str, checkpoint: Checkpoint, task: str, writes: Sequence[Write]
    ) -> None:
        if writes:
            outgoing = [(channel, self._outgoing(value)) for channel, value in writes]
            self._call(
                "put_writes", config_of(thread, checkpoint.ns, checkpoint.id), outgoing, task
            )

    def _call(self, method: str, *args: Any, **options: Any) -> Any:
        """Call the form of a method that suits the run, or else the one that the saver has."""

        def plainly() -> Any:
            result = getattr(self.saver, method, _lacking)(*args, **options)
            return list(result) if method == "list" else result

        async def awaited() -> Any:
            result = getattr(self.saver, f"a{method}", _lacking)(*args, **options)
            return [each async for each in result] if method == "list" else await result

        loop = self._loop
        if loop and loop is not running_loop():
            with suppress(NotImplementedError):
                return run_on(loop, awaited())
            return plainly()
        with suppress(NotImplementedError):
            return plainly()
        return run_on(background_loop(), awaited())


def _lacking(*args: Any, **options: Any) -> Any:
    raise NotImplementedError("A checkpointer needs get_tuple, list, put and put_writes")


def _digests(checkpoint: Checkpoint) -> dict[str, bytes]:
    image = checkpoint.image
    return {key: blake2b(image[key]).digest() for key in image.keys() - RESERVED}
