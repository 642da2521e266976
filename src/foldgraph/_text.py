"""Laying out users' text. It stays text: no markup or control character in it acts."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from rich.console import Console

WIDTH = 80

# Control characters, lone surrogates, line separators, and the marks that reorder a line.
UNSAFE = [
    *range(0x20),
    *range(0x7F, 0xA0),
    *range(0x2028, 0x202F),
    *range(0x2066, 0x206A),
    *range(0xD800, 0xE000),
]
_ESCAPES = {code: ascii(chr(code))[1:-1] for code in UNSAFE}

# These can be read on a light and on a dark page.
_CSS_COLORS = {"red": "#d9434e", "green": "#2f9e55", "yellow": "#b8860b", "cyan": "#1d93ab"}


class Line(NamedTuple):
    """One or more lines of a report, in one style."""

    text: str = ""
    color: str | None = None
    bold: bool = False


def counted(count: int, noun: str) -> str:
    """As in "1 item" and "2,000 items"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def safe(text: object) -> str:
    """`text` on one line, with each control character spelled as its escape."""
    return str(text).translate(_ESCAPES)


def shorten(text: str, columns: int) -> str:
    """`safe(text)`, cut to `columns` with "..." if it is wider."""
    from rich.cells import cell_len, set_cell_size

    start = safe(text[: 4 * columns])
    if len(text) <= 4 * columns and cell_len(start) <= columns:
        return start
    return set_cell_size(start, max(columns - 3, 0)).rstrip() + "..."


def fold(text: str, first: str = "", rest: str | None = None, width: int = WIDTH) -> str:
    """`text` made safe and wrapped at `width` columns. Its own line breaks are kept.

    `first` leads the first line and `rest` the others, by default with as many spaces.
    """
    from rich.cells import cell_len
    from rich.text import Text

    first = safe(first)
    rest = " " * cell_len(first) if rest is None else rest
    room = max(width - max(cell_len(first), cell_len(rest)), 20)
    plain = "\n".join(map(safe, text.replace("\r\n", "\n").expandtabs(4).split("\n")))
    lines = Text(plain).wrap(console(), room, overflow="fold")
    return "\n".join(
        ((rest if number else first) + line.plain).rstrip() for number, line in enumerate(lines)
    )


def console(*, err: bool = False) -> Console:
    """A rich console that reads no markup in strings. Pass users' text through `safe` first."""
    from rich.console import Console

    return Console(stderr=err, markup=False, emoji=False, highlight=False)


def as_text(lines: Iterable[Line]) -> str:
    """A report without its styles."""
    return "\n".join(safe(part) for line in lines for part in line.text.split("\n"))


def as_html(lines: Iterable[Line]) -> str:
    """A report as a notebook shows it."""
    from html import escape

    def styled(line: Line) -> str:
        color = f"color:{_CSS_COLORS.get(line.color, 'gray')};" if line.color else ""
        weight = "font-weight:bold" if line.bold else ""
        return f'<span style="{color}{weight}">{escape(as_text([line]))}</span>'

    # Without these classes, a notebook would typeset what stands between two dollar signs.
    body = "\n".join(map(styled, lines))
    return f'<pre class="tex2jax_ignore mathjax_ignore" style="line-height:1.4">{body}</pre>'
