"""Listing threads, and looking at their checkpoints."""

from __future__ import annotations

from foldgraph._codec import decode_plain
from foldgraph._storage.checkpoint import RESERVED
from foldgraph.analysis._edits import key_edits
from foldgraph.analysis._pages import Pages
from foldgraph.analysis._results import Edit, Snapshot, Step, ThreadInfo
from foldgraph.analysis._steps import Timeline, progress
from foldgraph.analysis._stored import Source, StoredThread, opened, read_thread
from foldgraph.analysis._why import writes_of
from foldgraph.checkpoint._saver import own_archive


def threads(source: Source, *, limit: int | None = None) -> list[ThreadInfo]:
    """The threads, the most recently changed first; with `limit`, only that many."""
    found = []
    with opened(source) as saver:
        summaries = sorted(own_archive(saver).threads(), key=lambda each: each.newest_id or "")
        ids = [each.id for each in reversed(summaries[_last(limit)])]
        pages = Pages(saver, ids)
        for id in ids:
            _, busy, _, entry = pages.read(id, lambda archive, id: archive.load(id, ""))
            if entry is not None:
                head = entry.checkpoint
                after = progress(head, entry.outcomes, busy)
                status = after.status(busy)
                found.append(ThreadInfo(id, status, head.step, after.unfinished, head.created_at))
    return found


def history(source: Source, thread: str, *, limit: int | None = None) -> list[Step]:
    """A thread's checkpoints in the order that they were made, with those of subgraphs and forks.

    With `limit`, only that many of the newest.
    """
    stored = read_thread(source, thread)
    return list(map(Timeline(stored).step, list(stored.outlines.values())[_last(limit)]))


def show(source: Source, thread: str, at: int | str | None = None) -> Snapshot:
    """A thread's state, and what it waits for.

    `at` is a step number, a checkpoint's id or a unique part of one; by default the newest.
    """
    return snapshot_at(read_thread(source, thread), at)


def snapshot_at(stored: StoredThread, at: int | str | None) -> Snapshot:
    """`show`, for a thread that has been read."""
    timeline = Timeline(stored)
    checkpoint = stored.full(stored.find(at))
    after = progress(checkpoint, stored.outcomes(checkpoint), stored.busy)
    is_head = checkpoint.id == stored.head.id
    # A subgraph is unfinished while the outermost graph has not moved past it.
    is_newest = checkpoint.id == stored.heads[checkpoint.ns].id
    since = timeline.position(checkpoint)
    is_open = is_newest and since >= timeline.position(stored.head)
    within = f"{checkpoint.ns}|" if checkpoint.ns else ""
    inside = [
        head
        for head in stored.heads.values()
        if is_open and timeline.position(head) > since and head.ns.startswith(within)
    ]
    return Snapshot(
        step=timeline.step(checkpoint),
        status=after.status(stored.busy) if is_head else None,
        values={
            key: decode_plain(blob) for key, blob in checkpoint.image.items() if key not in RESERVED
        },
        writes=writes_of(checkpoint),
        next=after.unfinished if is_open else after.scheduled,
        questions=after.waiting if is_open else [],
        held=after.held if is_open else [],
        inside=list(map(timeline.step, inside)),
    )


def diff(source: Source, thread: str, a: int | str, b: int | str | None = None) -> list[Edit]:
    """The edits that turn the state at `a` into that at `b`, by default the newest.

    Each is a step number, a checkpoint's id or a unique part of one.
    """
    return edits_between(read_thread(source, thread), a, b)


def edits_between(stored: StoredThread, a: int | str, b: int | str | None) -> list[Edit]:
    """`diff`, for a thread that has been read."""
    old, new = (stored.full(stored.find(each)).image for each in (a, b))
    keys = [key for key in {**old, **new} if key not in RESERVED]
    return [edit for key in keys for edit in key_edits(key, old.get(key), new.get(key))]


def _last(limit: int | None) -> slice:
    if limit is not None and limit < 1:
        raise ValueError(f"limit must be 1 or more, not {limit!r}")
    return slice(None if limit is None else -limit, None)
