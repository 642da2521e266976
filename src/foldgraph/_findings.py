"""The stable name of every mistake that a run or `check` can report, and silencing one in place."""

import linecache
import re

from foldgraph._wording import Place

FINDINGS = frozenset(
    {
        "dropped-interrupt",
        "endless-cycle",
        "goto-beside-edge",
        "half-filled-join",
        "hidden-key",
        "in-place-edit",
        "mutating-reducer",
        "never-written",
        "overwritten-list",
        "shared-memory",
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


_IGNORE = re.compile(r"#\s*foldgraph:\s*ignore\[([^]]*)\]")


def is_commented_out(name: str, place: Place) -> bool:
    """Whether the line at `place` ends in `# foldgraph: ignore[name]`."""
    comment = _IGNORE.search(linecache.getline(place.file, place.line))
    return comment is not None and name in re.split(r"[\s,]+", comment[1])
