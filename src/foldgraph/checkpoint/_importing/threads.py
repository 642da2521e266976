"""Converting one thread at a time, each in one transaction."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from foldgraph._codec.ciphers import cipher_from_environment
from foldgraph._sql import Database
from foldgraph._storage.encrypted_tables import encrypted
from foldgraph._storage.record import to_row, to_task_row
from foldgraph._storage.rows import Row, TaskRow
from foldgraph._storage.sql_tables import SqlTables, write_in
from foldgraph.channels.base import MISSING, BaseChannel
from foldgraph.checkpoint._contract.from_dict import delta_keys, left_out
from foldgraph.checkpoint._contract.from_tuple import Converted, describe_strays, from_tuple
from foldgraph.checkpoint._contract.names import ours
from foldgraph.checkpoint._importing.source import Source

ChannelFinder = Callable[[str, str], BaseChannel[Any, Any, Any]]
"""Gives the channel of a key in the graph at a namespace."""

_RECORD = """INSERT INTO foldgraph_imports VALUES (?, ?, ?)
    ON CONFLICT (thread) DO UPDATE SET source = excluded.source, revision = excluded.revision"""


class Imported(NamedTuple):
    """What became of a thread. `caveat` is what its user should know before resuming it."""

    status: Literal["imported", "unchanged"]
    checkpoints: int = 0
    caveat: str | None = None


class Importer:
    """Copies threads from `source` into our tables in `target`."""

    def __init__(
        self, source: Source, target: Database, find_channel: ChannelFinder | None
    ) -> None:
        self.source = source
        self.target = target
        self.find_channel = find_channel
        self._cipher = cipher_from_environment()
        SqlTables(target).setup()

    def import_thread(self, thread: str, on_checkpoint: Callable[[], object]) -> Imported:
        """Import a thread, or what LangGraph has added to it, unless that would undo our work."""
        extent = self.source.extent(thread)
        with self.target.snapshot() as session:
            query = "SELECT source, revision FROM foldgraph_imports WHERE thread = ?"
            [(imported_extent, imported_revision)] = session.execute(query, (thread,)) or [("", 0)]
            query = "SELECT revision FROM foldgraph_threads WHERE thread = ?"
            [(revision,)] = session.execute(query, (thread,)) or [(None,)]
        if extent == imported_extent:
            return Imported("unchanged")
        if revision not in (None, imported_revision):
            raise ValueError(
                "both LangGraph and foldgraph have written to it, so foldgraph's was left as it "
                "is. To take LangGraph's, call the saver's delete_thread and import again."
            )
        rows, tasks, strays = self._convert(thread, on_checkpoint)
        stored = encrypted(self._cipher, rows), encrypted(self._cipher, tasks)
        with self.target.transaction() as session:
            revision = write_in(session, thread, revision, False, *stored, replace=True)
            session.execute(_RECORD, (thread, extent, revision))
        return Imported("imported", len(rows), describe_strays(strays) if strays else None)

    def _convert(
        self, thread: str, on_checkpoint: Callable[[], object]
    ) -> tuple[list[Row], list[TaskRow], int]:
        places = self.source.places(thread)
        heads = {ns: checkpoint_id for checkpoint_id, ns in places}
        rows: list[Row] = []
        tasks: list[TaskRow] = []
        latest: dict[str, Converted] = {}
        deltas: dict[str, set[str]] = {}
        strays = 0
        for checkpoint_id, ns in places:
            found, paths = self.source.read(thread, ns, checkpoint_id)
            deltas.setdefault(ns, set()).update(delta_keys(found.metadata))
            self._fill_in(found, ns, left_out(found.checkpoint, deltas[ns]))
            is_head = checkpoint_id == heads[ns]
            converted = from_tuple(found, is_head=is_head, paths=paths)
            checkpoint, before = converted.checkpoint, latest.get(ns)
            if before and before.checkpoint.id == checkpoint.parent_id:
                if checkpoint.source == "loop":
                    before.record_results_in(checkpoint)
            else:
                around = found.metadata.get("parents") or {}
                before = before or latest.get(max(around, key=len, default=""))
            rows.append(to_row(checkpoint, before.checkpoint if before else None))
            tasks += [to_task_row(checkpoint, *each) for each in converted.outcomes.items()]
            latest[ns] = converted
            if is_head:
                strays += converted.strays
                del latest[ns]
            on_checkpoint()
        return rows, tasks, strays

    def _fill_in(self, found: Any, ns: str, keys: list[str]) -> None:
        """Fold the writes that LangGraph keeps in place of a `DeltaChannel`'s value."""
        if not keys:
            return
        if self.find_channel is None:
            raise ValueError(
                f"its key {keys[0]!r} is a DeltaChannel, stored as writes that only its reducer "
                "can put together. Add --graph TARGET."
            )
        histories = self.source.saver.get_delta_channel_history(config=found.config, channels=keys)
        for key, history in histories.items():
            channel = self.find_channel(ns, key).from_checkpoint(ours(history.get("seed", MISSING)))
            for _, _, write in history["writes"]:
                channel.update([ours(write)])
            found.checkpoint["channel_values"][key] = channel.get()
