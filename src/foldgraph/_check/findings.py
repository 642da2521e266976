"""Making findings."""

from __future__ import annotations

from foldgraph._wording import Place
from foldgraph.check import Finding

_ERRORS = frozenset(
    {
        "hidden-key",
        "in-place-edit",
        "unknown-key",
        "unknown-read",
        "unknown-target",
        "write-conflict",
    }
)


def finding(name: str, place: Place, node: str | None, key: str | None, message: str) -> Finding:
    """A finding, with the severity that its name has."""
    return Finding(
        name=name,
        severity="error" if name in _ERRORS else "advice",
        message=message[0].upper() + message[1:],
        file=place.file,
        line=place.line,
        node=node,
        key=key,
    )
