"""Pieces that errors and warnings are put together from."""

from __future__ import annotations

import functools
import inspect
import os
import re
import sys
import traceback
from collections import Counter
from collections.abc import Iterable
from types import FrameType, NoneType, UnionType
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin

_PACKAGE = os.path.dirname(__file__) + os.sep
_MACHINERY = (_PACKAGE, os.path.join(os.path.dirname(os.__file__), "asyncio", ""))
_OF_PYTHON = (
    os.path.join(os.path.dirname(os.__file__), ""),
    os.path.join(sys.prefix, "Scripts" if os.name == "nt" else "bin", ""),
    "<frozen ",
)


class Place(NamedTuple):
    """A line of the user's code."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{os.path.basename(self.file)}:{self.line}"


def user_frame() -> FrameType:
    """The nearest frame on the stack that is not foldgraph's or asyncio's."""
    frame = sys._getframe(1)
    while frame.f_code.co_filename.startswith(_MACHINERY) and frame.f_back:
        frame = frame.f_back
    return frame


def calling_frames(most: int = 3) -> list[FrameType]:
    """The frames from `user_frame` outwards, as far as the node that the engine called."""
    frames = [user_frame()]
    while len(frames) < most and (outer := frames[-1].f_back):
        if outer.f_code.co_filename.startswith(_MACHINERY):
            break
        frames.append(outer)
    return frames


def is_installed(file: str) -> bool:
    """Whether `file` belongs to Python, to an installed package or to one's command."""
    return file.startswith(_OF_PYTHON) or "site-packages" in file or "dist-packages" in file


def users_place() -> Place | None:
    """The nearest line on the stack that is the user's own, if there is one."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        file = frame.f_code.co_filename
        if not (file.startswith(_PACKAGE) or is_installed(file)):
            return Place(file, frame.f_lineno)
        frame = frame.f_back
    return None


def raising_place(error: BaseException) -> str | None:
    """The path and number of the user's innermost line that an error passed, if it passed one."""
    lines = [(f.f_code.co_filename, line) for f, line in traceback.walk_tb(error.__traceback__)]
    for file, line in reversed(lines):
        if not (file.startswith(_PACKAGE) or is_installed(file)):
            return f"{file}:{line}"
    return None


def caller_place() -> Place:
    """The user's line that led into foldgraph, or else the library's that did."""
    if place := users_place():
        return place
    frame = user_frame()
    return Place(frame.f_code.co_filename, frame.f_lineno)


def function_place(function: Any) -> Place | None:
    """Where a function is defined, seen through decorators and partials."""
    while isinstance(function, functools.partial):
        function = function.func
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is None or code.co_filename.startswith(_PACKAGE):
        return None
    return Place(code.co_filename, code.co_firstlineno)


def key_place(schema: Any, key: str = "") -> Place | None:
    """Where a schema declares a key, or else where the schema begins."""
    try:
        lines, first = inspect.getsourcelines(schema)
        file = inspect.getfile(schema)
    except (OSError, TypeError):
        return None
    declares = re.compile(rf"\s+{re.escape(key)}\s*:").match
    return Place(file, first + next((at for at, line in enumerate(lines) if declares(line)), 0))


def schema_name(schema: Any, key: str = "") -> str:
    """A schema as in "State (app.py:12)"."""
    name = getattr(schema, "__name__", repr(schema))
    place = key_place(schema, key)
    return f"{name} ({place})" if place else name


def type_name(annotation: Any) -> str:
    """An annotation as it is written, without module names."""
    messages = sys.modules.get("langchain_core.messages.utils")
    origin, arguments = get_origin(annotation), get_args(annotation)
    if messages and annotation == messages.AnyMessage:
        return "AnyMessage"
    if origin is Annotated:
        return type_name(arguments[0])
    if origin in (Union, UnionType):
        return " | ".join(map(type_name, arguments))
    if isinstance(origin, type) and arguments:
        return f"{origin.__name__}[{', '.join(map(type_name, arguments))}]"
    if isinstance(annotation, type):
        return "None" if annotation is NoneType else annotation.__name__
    if annotation is ...:
        return "..."
    return re.sub(r"\b(?:\w+\.)+(?=\w)", "", repr(annotation))


def listed(names: Iterable[object], most: int = 6) -> str:
    """Names as in "'a', 'b' (3 times) and 'c'"."""
    counts = Counter(map(repr, names))
    parts = [name if count == 1 else f"{name} ({count} times)" for name, count in counts.items()]
    if len(parts) > most:
        parts[most - 1 :] = [f"{len(parts) - most + 1} more"]
    return " and ".join([", ".join(parts[:-1]), parts[-1]]) if len(parts) > 1 else "".join(parts)


def nearest(name: object, known: Iterable[str]) -> str | None:
    """The known name that `name` is most likely a slip for."""
    import difflib

    by_lower = {candidate.lower(): candidate for candidate in known}
    close = difflib.get_close_matches(str(name).lower(), by_lower, n=1, cutoff=0.7)
    return by_lower[close[0]] if close else None


def did_you_mean(name: object, known: Iterable[str]) -> str:
    """The end of a sentence about a wrong name: a suggestion, or a full stop."""
    suggestion = nearest(name, known)
    return f"; did you mean {suggestion!r}?" if suggestion else "."
