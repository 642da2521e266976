"""Showing users' text in a terminal. It stays text: no markup or control character acts."""

from __future__ import annotations

import json
import os
import sys
import traceback
from typing import TYPE_CHECKING, Any, NoReturn

import typer

import foldgraph
from foldgraph._jsonable import jsonable

if TYPE_CHECKING:
    from rich.console import Console

WIDTH = 80

# Control characters, lone surrogates, line separators, and the marks that reorder a line.
_UNSAFE = [
    *range(0x20),
    *range(0x7F, 0xA0),
    *range(0x2028, 0x202F),
    *range(0x2066, 0x206A),
    *range(0xD800, 0xE000),
]
_ESCAPES = {code: ascii(chr(code))[1:-1] for code in _UNSAFE}
_JSON_ESCAPES = {code: f"\\u{code:04x}" for code in _UNSAFE if code >= 0x20}
_MACHINERY = (os.path.dirname(foldgraph.__file__) + os.sep, "<frozen ")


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


def say(text: str = "", *, color: str | None = None, bold: bool = False, err: bool = False) -> None:
    """Print lines as they are, but for control characters. Colour shows only in a terminal."""
    encoding = (sys.stderr if err else sys.stdout).encoding or "utf-8"
    shown = "\n".join(map(safe, text.split("\n")))
    shown = shown.encode(encoding, "backslashreplace").decode(encoding)
    if (color or bold) and not os.environ.get("NO_COLOR"):
        shown = typer.style(shown, fg=color, bold=bold)
    typer.echo(shown, err=err)


def fail(message: object, code: int = 2) -> NoReturn:
    """End the command with one line on standard error. Code 2 means that it could not start."""
    line = " ".join(part.strip() for part in str(message).split("\n"))
    say(f"error: {line}", color="red", err=True)
    raise typer.Exit(code)


def user_frames(error: BaseException) -> list[traceback.FrameSummary]:
    """The frames of an error's traceback, outermost first, without foldgraph's and Python's."""
    python = os.path.dirname(os.__file__) + os.sep
    return [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith(_MACHINERY)
        and ("site-packages" in frame.filename or not frame.filename.startswith(python))
    ]


def describe_error(error: BaseException) -> str:
    """An error as in "KeyError: 'city' (app.py:12)", at the last line of the user's own code."""
    told = f"{type(error).__name__}: {error}".removesuffix(": ")
    frames = [frame for frame in user_frames(error) if "site-packages" not in frame.filename]
    if not frames or isinstance(error, SyntaxError):
        return told
    return f"{told} ({os.path.basename(frames[-1].filename)}:{frames[-1].lineno})"


def to_json(value: Any, indent: int | None = None) -> str:
    """Any state value as strict JSON that is safe to print."""
    in_utf8 = (sys.stdout.encoding or "utf-8").lower().replace("-", "") == "utf8"
    text = json.dumps(jsonable(value), indent=indent, ensure_ascii=not in_utf8)
    return text.translate(_JSON_ESCAPES)


def print_json(value: Any, indent: int | None = 2) -> None:
    """Print any state value as JSON on standard output."""
    typer.echo(to_json(value, indent))
