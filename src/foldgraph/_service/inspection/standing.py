"""What to call a thread's status. The clients' "interrupted" is too wide a word for a person."""

from __future__ import annotations

from typing import Literal

from foldgraph._codec import decode_plain
from foldgraph._runs.hub import Hub
from foldgraph._runs.run_rows import EMPTY, RunRecord
from foldgraph._runs.thread_rows import ThreadRecord
from foldgraph._storage.archive import Entry
from foldgraph._storage.outcome import EDIT
from foldgraph._storage.scheduled import scheduled

Standing = Literal["idle", "running", "paused", "stopped", "failed"]
"""A paused thread waits for a person. A stopped one was cancelled or killed, or met a limit."""


def standing(hub: Hub, thread: ThreadRecord, head: Entry | None, run: RunRecord | None) -> Standing:
    """The status of a thread with this newest checkpoint and last run. This blocks."""
    if thread.status == "busy":
        return "running"
    if thread.status == "idle":
        return "idle"
    if thread.status == "error" and not was_refused(run, hub.threads.revision(thread.id)):
        return "failed"
    if head and _waits_for_a_person(hub, thread, head, run):
        return "paused"
    return "failed" if thread.status == "error" else "stopped"


def was_refused(run: RunRecord | None, revision: int | None) -> bool:
    """Whether a run failed on its input or answer, and so left its thread as it was."""
    if run is None or run.error is None or run.request.given() is None:
        return False
    return run.first_revision == (EMPTY if revision is None else revision)


def _waits_for_a_person(hub: Hub, thread: ThreadRecord, head: Entry, run: RunRecord | None) -> bool:
    checkpoint = head.checkpoint
    due = scheduled(checkpoint, head.outcomes.get(EDIT))
    outcomes = [decode_plain(head.outcomes[task]) for task in due if task in head.outcomes]
    if any("by" not in each and each.get("interrupts") for each in outcomes):
        return True
    if not due or (run and run.cancelled and run.updated >= checkpoint.created / 1e6):
        return False
    if checkpoint.source == "update" or any(each.get("paused_at") for each in outcomes):
        return True
    if run and run.status == "success" and run.updated >= checkpoint.created / 1e6:
        return True  # nothing but a breakpoint lets a run succeed with nodes still due
    graph = hub.graphs.fixed(thread.graph or "")
    breakpoints = (
        (graph.interrupt_before_nodes if graph else (), [task.node for task in due.values()]),
        (graph.interrupt_after_nodes if graph else (), checkpoint.actors),
    )
    return any(names == "*" or node in names for names, nodes in breakpoints for node in nodes)
