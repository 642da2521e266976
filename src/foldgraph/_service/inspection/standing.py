"""What to call a thread's status. The clients' "interrupted" is too wide a word for a person."""

from __future__ import annotations

from typing import Literal

from foldgraph._runs.hub import Hub
from foldgraph._runs.run_rows import EMPTY, RunRecord
from foldgraph._runs.thread_rows import ThreadRecord
from foldgraph.analysis._results import Status

Standing = Literal["idle", "running", "paused", "stopped", "failed"]
"""A paused thread waits for a person. The run of a stopped one was cancelled or killed."""


def standing(
    hub: Hub, thread: ThreadRecord, stored: Status | None, run: RunRecord | None
) -> Standing:
    """The status that a thread's checkpoints give, corrected by what only a server knows.

    It knows of runs that are queued, and of those that failed before they stored anything. It does
    not know whether another program's run is still alive, and so calls that stopped. This blocks.
    """
    if thread.status == "busy":
        return "running"
    if thread.status == "idle":
        return "idle"
    if thread.status != "error":
        return "paused" if stored == "paused" else "failed" if stored == "failed" else "stopped"
    is_as_it_was = was_refused(run, hub.threads.revision(thread.id))
    return "paused" if is_as_it_was and stored == "paused" else "failed"


def was_refused(run: RunRecord | None, revision: int | None) -> bool:
    """Whether a run failed on its input or answer, and so left its thread as it was."""
    if run is None or run.error is None or run.request.given() is None:
        return False
    return run.first_revision == (EMPTY if revision is None else revision)
