"""The public methods of foldgraph's own savers, and the engine's way into any saver."""

from __future__ import annotations

import itertools
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from foldgraph._codec.ciphers import CipherProtocol, cipher_from_environment
from foldgraph._storage import rewriting
from foldgraph._storage.archive import Archive, Commit, Loaded
from foldgraph._storage.encrypted_tables import EncryptedTables
from foldgraph._storage.memory_tables import MemoryTables
from foldgraph._storage.outcome import EDIT, Outcome
from foldgraph._storage.patch_archive import PatchArchive, newest_first
from foldgraph._storage.rows import Tables
from foldgraph._storage.scheduled import scheduled
from foldgraph.checkpoint._contract import names
from foldgraph.checkpoint._contract.from_dict import from_dict
from foldgraph.checkpoint._contract.from_tuple import outcome_from
from foldgraph.checkpoint._contract.to_tuple import config_of, metadata_of, to_tuple
from foldgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    JsonPlusSerializer,
    SerializerProtocol,
    get_checkpoint_metadata,
)
from foldgraph.checkpoint.base._checkpoints import Config
from foldgraph.checkpoint.serde.encrypted import EncryptedSerializer
from foldgraph.errors import ThreadConflictError

_ATTEMPTS = 100


@dataclass
class Hold:
    """The revision of a run that stores its steps through `put` and `put_writes`."""

    saver: Saver
    thread: str
    revision: int | None
    busy: bool


RUN_AT_WORK: ContextVar[Hold | None] = ContextVar("foldgraph_run_at_work", default=None)


class Saver(BaseCheckpointSaver[Any]):
    """A saver on any `Tables`. The base class documents the methods."""

    def __init__(self, tables: Tables, serde: SerializerProtocol | None = None) -> None:
        self._cipher = _cipher_of(serde, type(self).__name__)
        super().__init__(serde=serde)
        # In a database, even a saver without a key may come upon encrypted rows.
        if self._cipher is not None or not isinstance(tables, MemoryTables):
            tables = EncryptedTables(tables, self._cipher)
        self._archive = PatchArchive(tables)

    def get_tuple(self, config: Config) -> CheckpointTuple | None:
        entry = self._archive.load(*_place(config)).entry
        return to_tuple(entry) if entry else None

    def list(
        self,
        config: Config | None,
        *,
        filter: dict[str, Any] | None = None,
        before: Config | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        named = (config or {}).get("configurable", {})
        thread, only = named.get("thread_id"), named.get("checkpoint_id")
        ends = [before and before["configurable"].get("checkpoint_id"), only and f"{only}!"]
        entries = newest_first(
            self._archive,
            None if thread is None else str(thread),
            named.get("checkpoint_ns"),
            min((str(end) for end in ends if end), default=None),
        )
        if only:
            entries = itertools.takewhile(lambda entry: entry.checkpoint.id == str(only), entries)
        if filter:
            entries = (each for each in entries if _matches(metadata_of(each.checkpoint), filter))
        yield from map(to_tuple, itertools.islice(entries, limit))

    def put(
        self,
        config: Config,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> dict[str, Any]:
        thread, ns, parent_id = _place(config)
        metadata = get_checkpoint_metadata(config, metadata)
        new = from_dict(ns, parent_id, checkpoint, metadata)
        lacks = [key for key in ("source", "step") if key not in metadata]
        if lacks or names.NOTE not in checkpoint:
            new.extra["put"] = {
                "v": checkpoint["v"],
                "ts": checkpoint["ts"],
                "versions": dict(checkpoint["channel_versions"]),
                "seen": {node: dict(seen) for node, seen in checkpoint["versions_seen"].items()},
                "lacks": lacks,
            }

        def store(loaded: Loaded, revision: int | None, busy: bool) -> int:
            if loaded.entry:
                if parent_id == new.id:  # `config` came from `get_tuple`
                    new.parent_id = loaded.entry.checkpoint.parent_id
                return rewriting.overwrite(self._archive.tables, thread, revision, new)
            around = metadata.get("parents") or {}
            outer = max(around, key=len, default=ns)
            place = (ns, parent_id) if parent_id else (outer, around.get(outer))
            base = self._archive.load(thread, *place).entry
            commit = Commit(busy, [(new, base.checkpoint if base else None)])
            return self._archive.commit(thread, revision, commit)

        self._change(thread, ns, new.id, store)
        return config_of(thread, ns, new.id)

    def put_writes(
        self, config: Config, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        thread, ns, checkpoint_id = _place(config)

        def store(loaded: Loaded, revision: int | None, busy: bool) -> int:
            if loaded.entry is None or checkpoint_id is None:
                raise ValueError(
                    f"Thread {thread!r} has no checkpoint {checkpoint_id!r} to add writes to. "
                    "Call put first, and pass the config that it returns."
                )
            _, checkpoint, outcomes, _ = loaded.entry
            task = scheduled(checkpoint, outcomes.get(EDIT)).get(task_id)
            outcome = outcome_from(checkpoint, task_id, task, writes, outcomes.get(task_id))
            change = (checkpoint, task_id, None if outcome == Outcome() else outcome.encoded())
            return self._archive.commit(thread, revision, Commit(busy, (), [change]))

        self._change(thread, ns, checkpoint_id, store)

    def delete_thread(self, thread_id: str) -> None:
        _until_it_wins(lambda: rewriting.delete(self._archive, str(thread_id)))

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        rewriting.copy(self._archive.tables, str(source_thread_id), str(target_thread_id))

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        if strategy not in ("keep_latest", "delete"):
            raise ValueError(f"strategy must be 'keep_latest' or 'delete', not {strategy!r}")
        if isinstance(thread_ids, str):
            raise TypeError(f"prune takes a list of thread ids: pass [{thread_ids!r}]")
        for thread in thread_ids:
            if strategy == "delete":
                self.delete_thread(thread)
            else:
                rewriting.keep_latest(self._archive, str(thread))

    async def aget_tuple(self, config: Config) -> CheckpointTuple | None:
        return await self._archive.offload(self.get_tuple, config)

    async def alist(
        self,
        config: Config | None,
        *,
        filter: dict[str, Any] | None = None,
        before: Config | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        offload = self._archive.offload
        found = await offload(
            lambda: iter(self.list(config, filter=filter, before=before, limit=limit))
        )
        while each := await offload(next, found, None):
            yield each

    async def aput(
        self,
        config: Config,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> dict[str, Any]:
        return await self._archive.offload(self.put, config, checkpoint, metadata, new_versions)

    async def aput_writes(
        self, config: Config, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        await self._archive.offload(self.put_writes, config, writes, task_id, task_path)

    async def adelete_thread(self, thread_id: str) -> None:
        await self._archive.offload(self.delete_thread, thread_id)

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        await self._archive.offload(self.copy_thread, source_thread_id, target_thread_id)

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        await self._archive.offload(lambda: self.prune(thread_ids, strategy=strategy))

    def get_next_version(self, current: Any, channel: None) -> Any:
        # A checkpoint that was put here may have come with another saver's text versions.
        return int(str(current or 0).partition(".")[0]) + 1

    def _change(
        self,
        thread: str,
        ns: str,
        checkpoint_id: str | None,
        store: Callable[[Loaded, int | None, bool], int],
    ) -> None:
        """Call `store` on the revision of the run that asks for it, or else on the newest."""

        def attempt() -> None:
            loaded = self._archive.load(thread, ns, checkpoint_id)
            store(loaded, loaded.revision, False)

        hold = RUN_AT_WORK.get()
        if hold and hold.saver is self and hold.thread == thread:
            loaded = self._archive.load(thread, ns, checkpoint_id)
            hold.revision = store(loaded, hold.revision, hold.busy)
        else:
            _until_it_wins(attempt)


def _cipher_of(serde: SerializerProtocol | None, saver: str) -> CipherProtocol | None:
    """The cipher of `serde`, or else that of the environment. Other formats are refused."""
    cipher = None
    if isinstance(serde, EncryptedSerializer) and all(
        getattr(type(serde), name) is getattr(EncryptedSerializer, name)
        for name in ("dumps_typed", "loads_typed")
    ):
        cipher, serde = serde.cipher, serde.serde
    if serde is not None and type(serde) is not JsonPlusSerializer:
        raise TypeError(
            f"serde={type(serde).__name__}(...) is not supported: {saver} finds what changed by "
            "comparing values in its own format. Leave it out, and add types with "
            "foldgraph.checkpoint.serde.register_type. To encrypt, use foldgraph's "
            "EncryptedSerializer."
        )
    return cipher_from_environment() if cipher is None else cipher


def _place(config: Config) -> tuple[str, str, str | None]:
    named = config.get("configurable", {})
    if named.get("thread_id") is None:
        raise ValueError("The config has no thread_id. Pass {'configurable': {'thread_id': '1'}}.")
    checkpoint_id = named.get("checkpoint_id")
    ns = named.get("checkpoint_ns") or ""
    return str(named["thread_id"]), ns, str(checkpoint_id) if checkpoint_id else None


def _matches(metadata: dict[str, Any], wanted: dict[str, Any]) -> bool:
    return all(metadata.get(key) == value for key, value in wanted.items())


def _until_it_wins(change: Callable[[], None]) -> None:
    """For changes that mean the same whatever else has happened to the thread."""
    for attempts_left in reversed(range(_ATTEMPTS)):
        try:
            return change()
        except ThreadConflictError:
            if not attempts_left:
                raise
    return None


_SYNC = ("get_tuple", "put", "put_writes")
_ASYNC = ("aget_tuple", "aput", "aput_writes")
_USED_BY_RUNS = {name: getattr(Saver, name) for name in (*_SYNC, *_ASYNC, "list", "alist")}


def own_archive(saver: Saver) -> PatchArchive:
    """What one of our savers has stored, past any method that a subclass overrides."""
    return saver._archive


def archive_of(saver: Any) -> Archive:
    """The engine's way into `saver`, for one run."""
    if isinstance(saver, Saver):
        cls, patched = type(saver), vars(saver)
        for name, ours in _USED_BY_RUNS.items():
            if name in patched or getattr(cls, name) is not ours:
                from foldgraph.checkpoint._contract.overriding import OverridingAdapter

                return OverridingAdapter(saver)
        return saver._archive
    if isinstance(saver, type):
        fix = f"Pass an instance: {saver.__name__}(...)"
    elif any(all(hasattr(saver, name) for name in form) for form in (_SYNC, _ASYNC)):
        from foldgraph.checkpoint._contract.adapter import Adapter

        return Adapter(saver)
    elif hasattr(saver, "__enter__") or hasattr(saver, "__aenter__"):
        fix = "If it is from from_conn_string, enter it: `with ...from_conn_string(...) as saver:`"
    else:
        fix = "Pass a saver, such as InMemorySaver() or SqliteSaver(connection)"
    # Only the type is shown: the value may be a URL with a password.
    given = "a class" if isinstance(saver, type) else f"of type {type(saver).__name__}"
    raise TypeError(f"The checkpointer is {given}, which is not a saver. {fix}.")
