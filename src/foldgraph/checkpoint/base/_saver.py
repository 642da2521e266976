"""The base class of savers."""

from __future__ import annotations

from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from typing import Any, Generic, Self, TypeVar

from foldgraph.checkpoint.base._checkpoints import (
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    Config,
)
from foldgraph.checkpoint.serde.base import SerializerProtocol
from foldgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

V = TypeVar("V", int, float, str)


class BaseCheckpointSaver(Generic[V]):
    """Stores threads. To write one, define `get_tuple`, `list`, `put` and `put_writes`.

    Their async forms alone will do too. `V` is the type of its channel versions.
    """

    serde: SerializerProtocol = JsonPlusSerializer()

    def __init__(self, *, serde: SerializerProtocol | None = None) -> None:
        if serde is not None:
            self.serde = serde

    @property
    def config_specs(self) -> Sequence[Any]:
        """The configurable fields that it adds to a graph: none."""
        return []

    def get(self, config: Config) -> Checkpoint | None:
        """The checkpoint of `get_tuple`."""
        found = self.get_tuple(config)
        return found.checkpoint if found else None

    def get_tuple(self, config: Config) -> CheckpointTuple | None:
        """The checkpoint that `config` names, or else the newest of its thread and namespace."""
        raise self._lacks("get_tuple")

    def list(
        self,
        config: Config | None,
        *,
        filter: dict[str, Any] | None = None,
        before: Config | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        """Checkpoints, newest first, of all threads and namespaces unless `config` names one.

        `filter` keeps those whose metadata has the given values; `before` those older than it.
        """
        raise self._lacks("list")

    def put(
        self,
        config: Config,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> dict[str, Any]:
        """Store `checkpoint` as a child of the one that `config` names, and give its config."""
        raise self._lacks("put")

    def put_writes(
        self, config: Config, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        """Store a task's writes. Its first stay, except for the channels in `WRITES_IDX_MAP`."""
        raise self._lacks("put_writes")

    def delete_thread(self, thread_id: str) -> None:
        """Delete all that a thread holds."""
        raise self._lacks("delete_thread")

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        """Delete the checkpoints of these runs."""
        raise self._lacks("delete_for_runs")

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        """Make a new thread with the history and the pending work of another."""
        raise self._lacks("copy_thread")

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        """Drop the threads' history ("keep_latest"), or the threads themselves ("delete")."""
        raise self._lacks("prune")

    async def aget(self, config: Config) -> Checkpoint | None:
        """The async form of `get`."""
        found = await self.aget_tuple(config)
        return found.checkpoint if found else None

    async def aget_tuple(self, config: Config) -> CheckpointTuple | None:
        """The async form of `get_tuple`."""
        raise self._lacks("aget_tuple")

    def alist(
        self,
        config: Config | None,
        *,
        filter: dict[str, Any] | None = None,
        before: Config | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        """The async form of `list`."""
        raise self._lacks("alist")

    async def aput(
        self,
        config: Config,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> dict[str, Any]:
        """The async form of `put`."""
        raise self._lacks("aput")

    async def aput_writes(
        self, config: Config, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        """The async form of `put_writes`."""
        raise self._lacks("aput_writes")

    async def adelete_thread(self, thread_id: str) -> None:
        """The async form of `delete_thread`."""
        raise self._lacks("adelete_thread")

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        """The async form of `delete_for_runs`."""
        raise self._lacks("adelete_for_runs")

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        """The async form of `copy_thread`."""
        raise self._lacks("acopy_thread")

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        """The async form of `prune`."""
        raise self._lacks("aprune")

    def get_next_version(self, current: V | None, channel: None) -> V:
        """A version above `current`. This one counts; a saver with text versions overrides it."""
        if isinstance(current, str):
            raise self._lacks("get_next_version")
        return (current or 0) + 1  # type: ignore[return-value]

    def with_allowlist(self, extra_allowlist: Collection[tuple[str, ...]]) -> Self:
        """The saver itself: loading never imports or calls a class, so none needs allowing."""
        return self

    def _lacks(self, method: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} does not implement {method}()")
