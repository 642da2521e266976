"""What `check` found in a graph's code."""

from __future__ import annotations

import itertools
import linecache
import operator
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from foldgraph._text import WIDTH, Line, console, fold, safe, shorten

if TYPE_CHECKING:
    from foldgraph.check import Finding, KeyUse, Report

_TITLES: tuple[str, ...] = ("KEY", "TYPE", "REDUCER", "READ BY", "WRITTEN BY")
_MAY_BE_CUT = (False, True, True, False, False)
_GAP = "  "
_MOST_NAMES = 6
_NARROWEST_TYPE = 16


def check(report: Report, width: int) -> Iterator[Line]:
    """The table of keys, in `width` columns, and then the findings."""
    for subgraph, keys in itertools.groupby(report.keys, lambda key: key.subgraph):
        if subgraph:
            yield Line(fold(f"Subgraph {subgraph}"), bold=True)
        yield from _keys(list(keys), width)
        yield Line()
    for verb, nodes in (("read", report.unknown_readers), ("written", report.unknown_writers)):
        if nodes:
            unseen = f"check could not see every key that is {verb} by {_names(nodes)}"
            yield Line(fold(f"{verb.upper()} BY may be incomplete: {unseen}.", rest="  "))
    if report.unknown_readers or report.unknown_writers:
        yield Line()
    yield from findings(report)


def findings(report: Report) -> Iterator[Line]:
    """Each finding with its line of source, and their number."""
    for finding in report.findings:
        yield from _finding(finding)
    errors, advice = len(report.errors), len(report.advice)
    counts = [f"{errors} error{'s' * (errors > 1)}"] * bool(errors)
    counts += [f"{advice} piece{'s' * (advice > 1)} of advice"] * bool(advice)
    color = "red" if errors else "yellow" if advice else "green"
    yield Line(f"Found {' and '.join(counts)}." if counts else "No mistakes found.", color=color)


def _keys(keys: list[KeyUse], width: int) -> Iterator[Line]:
    from rich.cells import set_cell_size

    rows = [_TITLES]
    for key in keys:
        cells = (key.key, key.type, key.reducer, _names(key.readers), _names(key.writers))
        rows.append(tuple(safe(cell or "-") for cell in cells))
    widths = _widths(list(zip(*rows, strict=True)), width)
    if widths is None:
        yield from _list_of_keys(keys)
        return
    for row in rows:
        folded = map(_cell, row, widths, _MAY_BE_CUT)
        for line in itertools.zip_longest(*folded, fillvalue=""):
            yield Line(_GAP.join(map(set_cell_size, line, widths)).rstrip(), bold=row is _TITLES)


def _widths(columns: list[tuple[str, ...]], width: int) -> list[int] | None:
    """Fit the terminal by wrapping lists and cutting long types; `None` if a name would break."""
    from rich.cells import cell_len

    room = max(width, WIDTH) - len(_GAP) * (len(columns) - 1)
    widths = [max(map(cell_len, column)) for column in columns]
    key, _, reducer, *nodes = (max(map(cell_len, " ".join(each).split())) for each in columns)
    least = [key, _NARROWEST_TYPE, reducer, *nodes]
    while sum(widths) > room and max(spare := list(map(operator.sub, widths, least))) > 0:
        widths[spare.index(max(spare))] -= 1
    return widths if sum(widths) <= room else None


def _list_of_keys(keys: list[KeyUse]) -> Iterator[Line]:
    for key in keys:
        yield Line(fold(safe(key.key)), bold=True)
        cells = (
            shorten(key.type, WIDTH - 14),
            key.reducer,
            *map(_names, (key.readers, key.writers)),
        )
        for title, cell in zip(_TITLES[1:], cells, strict=True):
            if cell:
                yield Line(fold(safe(cell), f"  {title:12}"))


def _cell(text: str, width: int, cut: bool) -> list[str]:
    from rich.text import Text

    if cut:
        return [shorten(text, width)]
    return [line.plain.rstrip() for line in Text(text).wrap(console(), width, overflow="fold")]


def _names(names: Sequence[str]) -> str:
    shown = ["START" if name == "__start__" else name for name in names]
    if len(shown) > _MOST_NAMES:
        shown[_MOST_NAMES - 1 :] = [f"{len(shown) - _MOST_NAMES + 1} more"]
    return ", ".join(shown)


def _finding(finding: Finding) -> Iterator[Line]:
    here = os.getcwd() + os.sep
    where = f"{finding.file.removeprefix(here)}:{finding.line}"
    within = f" in subgraph {finding.subgraph}" if finding.subgraph else ""
    color = "red" if finding.severity == "error" else "yellow"
    yield Line(
        safe(f"{where}: {finding.severity} [{finding.name}]{within}"), color=color, bold=True
    )
    if source := linecache.getline(finding.file, finding.line).strip():
        yield Line(f"  | {shorten(source, WIDTH - 4)}")
    yield Line(fold(finding.message, "  "))
    yield Line()
