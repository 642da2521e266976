"""The base of results that print as their commands do."""

from __future__ import annotations

from collections.abc import Iterator

from foldgraph._text import Line, as_html, as_text


class Printable:
    """It reads the same in a terminal, a failing test and a notebook."""

    def _lines(self, full: bool) -> Iterator[Line]:
        raise NotImplementedError

    def __str__(self) -> str:
        return as_text(self._lines(False))

    def _repr_html_(self) -> str:
        return as_html(self._lines(False))
