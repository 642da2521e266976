"""The results of `graph.check()`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from foldgraph._wording import Place

__all__ = ["Finding", "KeyUse", "Report"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Finding:
    """One mistake.

    Attributes:
        name: Its stable name, such as "unknown-key", by which it can be silenced.
        severity: An "error" fails or loses data when its line runs; "advice" is likely a slip.
        message: The cause and the fix.
        node: The node concerned, or the node whose router is.
        key: The key concerned, or the name that a route gives.
        subgraph: The nodes that lead to the graph it is in, as in "team/research"; "" at the top.
    """

    name: str
    severity: Literal["error", "advice"]
    message: str
    file: str
    line: int
    node: str | None = None
    key: str | None = None
    subgraph: str = ""

    def __str__(self) -> str:
        return f"{Place(self.file, self.line)}: {self.severity}: {self.message} [{self.name}]"


@dataclass(frozen=True, slots=True, kw_only=True)
class KeyUse:
    """One row of the table of keys. A router's reads count as its node's."""

    key: str
    type: str
    reducer: str | None
    readers: tuple[str, ...]
    writers: tuple[str, ...]
    subgraph: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Report:
    """All that a check found.

    Attributes:
        findings: Errors first, then advice, each in the order of the source.
        keys: The keys of the graph, then those of its subgraphs.
        unknown_readers: The nodes that may read more than `keys` shows, as "subgraph/node".
        unknown_writers: Likewise, those that may write more.
    """

    findings: tuple[Finding, ...]
    keys: tuple[KeyUse, ...]
    unknown_readers: tuple[str, ...] = ()
    unknown_writers: tuple[str, ...] = ()

    @property
    def errors(self) -> tuple[Finding, ...]:
        """The findings that are errors."""
        return tuple(each for each in self.findings if each.severity == "error")

    @property
    def advice(self) -> tuple[Finding, ...]:
        """The other findings."""
        return tuple(each for each in self.findings if each.severity == "advice")

    @property
    def ok(self) -> bool:
        """Whether there is no error."""
        return not self.errors

    def __str__(self) -> str:
        return "\n".join(map(str, self.findings)) or "No mistakes found."

    def _repr_html_(self) -> str:
        from foldgraph._reports.check import check
        from foldgraph._text import as_html

        return as_html(check(self, width=120))
