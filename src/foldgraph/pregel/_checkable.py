"""Checking a graph without running it."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

from foldgraph.pregel._core import Core

if TYPE_CHECKING:
    from foldgraph.check import Report


class Checkable(Core):
    """Checking a graph without running it."""

    def check(self, *, ignore: Collection[str] = ()) -> Report:
        """Find state mistakes in the schemas, the edges and the source of nodes and routers.

        No node runs. Where the source does not tell, nothing is reported.

        Args:
            ignore: The names of findings to leave out, besides those given to `compile`.
        """
        from foldgraph._check import check

        return check(self, ignore)
