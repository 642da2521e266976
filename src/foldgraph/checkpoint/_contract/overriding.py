"""The archive of a subclass of our savers that overrides how checkpoints are read or written."""

from __future__ import annotations

from foldgraph._storage.archive import Commit, Loaded
from foldgraph.checkpoint._contract.adapter import Adapter
from foldgraph.checkpoint._saver import RUN_AT_WORK, Hold, Saver


class OverridingAdapter(Adapter):
    """Goes through the public methods, and hands the run's revision past them to the tables."""

    saver: Saver

    def load(self, thread: str, ns: str, checkpoint_id: str | None = None) -> Loaded:
        with self.saver._archive.tables.reading() as reader:
            revision, busy = reader.status(thread)
        return super().load(thread, ns, checkpoint_id)._replace(revision=revision, busy=busy)

    def commit(self, thread: str, revision: int | None, commit: Commit) -> int:
        if not (commit.checkpoints or commit.outcomes):
            return self.saver._archive.commit(thread, revision, commit)
        hold = Hold(self.saver, thread, revision, commit.busy)
        token = RUN_AT_WORK.set(hold)
        try:
            super().commit(thread, revision, commit)
        finally:
            RUN_AT_WORK.reset(token)
        # Overrides that store elsewhere, or under another thread id, leave the revision alone.
        return hold.revision  # type: ignore[return-value]
