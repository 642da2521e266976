"""The stable name of every mistake that a run or `check` can report, and silencing one in place."""

import linecache
import re
from collections.abc import Callable
from typing import NamedTuple

from foldgraph._wording import Place

FINDINGS = frozenset(
    {
        "dropped-interrupt",
        "dropped-nodes",
        "endless-cycle",
        "goto-beside-edge",
        "half-filled-join",
        "hidden-key",
        "ignored-default",
        "in-place-edit",
        "lost-removal",
        "mutating-reducer",
        "never-written",
        "overwritten-list",
        "repeated-work",
        "shared-memory",
        "stale-result",
        "state-echo",
        "stored-key-unknown",
        "stored-node-unknown",
        "swallowed-interrupt",
        "uneven-merge",
        "unknown-key",
        "unknown-read",
        "unknown-target",
        "unreachable-node",
        "unread-task-error",
        "unused-answer",
        "write-conflict",
        "wrong-type",
    }
)


class Mistake(NamedTuple):
    """A mistake that a run has met.

    Attributes:
        name: One of `FINDINGS`.
        text: What happened and the fix. If that is costly to say, a function that says it.
        place: The line to change. By default it is the one that called the graph.
        repeats: Whether to report it each time, and not just once for its place.
    """

    name: str
    text: str | Callable[[], str]
    place: Place | None = None
    node: str | None = None
    key: str | None = None
    repeats: bool = False


_IGNORE = re.compile(r"#\s*foldgraph:\s*ignore\[([^]]*)\]")


def is_commented_out(name: str, place: Place) -> bool:
    """Whether the line at `place` ends in `# foldgraph: ignore[name]`."""
    comment = _IGNORE.search(linecache.getline(place.file, place.line))
    return comment is not None and name in re.split(r"[\s,]+", comment[1])
