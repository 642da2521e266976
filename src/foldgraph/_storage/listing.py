"""Reading many checkpoints in one order, a page at a time."""

from __future__ import annotations

import bisect
from collections.abc import Iterator

from foldgraph._storage.archive import Entry
from foldgraph._storage.patch_archive import PatchArchive

_LONGEST_PAGE = 32


def newest_first(
    archive: PatchArchive, thread: str | None, ns: str | None, before: str | None
) -> Iterator[Entry]:
    """The entries of a thread and a namespace; `None` stands for all of them."""
    if thread is not None and ns is not None:
        yield from _pages(archive, thread, ns, before)
        return
    with archive.tables.reading() as reader:
        heads = [head for head in reader.heads(thread) if ns in (None, head[2])]
    # A merge that reads from a namespace only once its newest id has come up.
    waiting: list[tuple[str, Entry | None, Iterator[Entry]]] = [
        (head[0], None, _pages(archive, *head[1:], before)) for head in sorted(heads)
    ]
    while waiting:
        _, entry, rest = waiting.pop()
        if entry:
            yield entry
        if entry := next(rest, None):
            bisect.insort(waiting, (entry.checkpoint.id, entry, rest), key=lambda each: each[0])


def _pages(archive: PatchArchive, thread: str, ns: str, before: str | None) -> Iterator[Entry]:
    size = 2
    while True:
        page = archive.page(thread, ns, before, size)
        yield from page
        if len(page) < size:
            return
        before, size = page[-1].checkpoint.id, min(4 * size, _LONGEST_PAGE)
