"""Printing to a terminal. Users' text stays text: no markup or control character acts."""

from __future__ import annotations

import json
import os
import sys
import traceback
from collections.abc import Iterable
from typing import Any, NoReturn

import typer

import foldgraph
from foldgraph._jsonable import jsonable
from foldgraph._text import UNSAFE, Line, fold, safe

_JSON_ESCAPES = {code: f"\\u{code:04x}" for code in UNSAFE if code >= 0x20}
_MACHINERY = (os.path.dirname(foldgraph.__file__) + os.sep, "<frozen ")


def say(text: str = "", *, color: str | None = None, bold: bool = False, err: bool = False) -> None:
    """Print lines as they are, but for control characters. Colour shows only in a terminal."""
    encoding = (sys.stderr if err else sys.stdout).encoding or "utf-8"
    shown = "\n".join(map(safe, text.split("\n")))
    shown = shown.encode(encoding, "backslashreplace").decode(encoding)
    if (color or bold) and not os.environ.get("NO_COLOR"):
        shown = typer.style(shown, fg=color, bold=bold)
    typer.echo(shown, err=err)


def say_lines(lines: Iterable[Line], *, err: bool = False) -> None:
    """Print a report."""
    for line in lines:
        say(line.text, color=line.color, bold=line.bold, err=err)


def warn(message: object) -> None:
    """Print a short paragraph on standard error."""
    say(fold(f"warning: {message}", rest="  "), color="yellow", err=True)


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
