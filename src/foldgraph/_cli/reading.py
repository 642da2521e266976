"""JSON that is given on the command line: in place, as `@file`, or as `-` for standard input."""

from __future__ import annotations

import json
import math
import sys
from collections import Counter
from typing import Any, NoReturn

from foldgraph._cli.output import fail

LARGEST_MB = 16
DEEPEST = 100


def read_json(given: str, option: str) -> Any:
    """The value of an option. Anything wrong with it ends the command with one line."""
    in_place = given != "-" and not given.startswith("@")
    source = option if in_place else f"{option} {given}"
    text = given if in_place else _read_bytes(given, source)
    if not text.strip():
        fail(f"{source} is empty. It must be JSON, such as {{}}.")
    try:
        return parse_json(text)
    except json.JSONDecodeError as error:
        near = error.doc[error.pos : error.pos + 20]
        hint = ""
        if in_place and error.pos == 0:
            hint = """ A file is given as @file, and a string as '"text"'."""
        fail(
            f"{source} is not JSON: {error.msg.removesuffix(' at')} at line {error.lineno}, "
            f"column {error.colno} ({repr(near) if near else 'the end'}).{hint}"
        )
    except UnicodeDecodeError as error:
        fail(f"{source} is not Unicode text (byte {error.start}). Save it as UTF-8.")
    except ValueError as error:
        fail(f"{source} is refused: {error}.")


def read_object(given: str, option: str) -> dict[str, Any]:
    """`read_json` for an option that takes keys."""
    value = read_json(given, option)
    if not isinstance(value, dict):
        fail(f'{option} must be a JSON object, as in {{"key": "value"}}.')
    return value


def parse_json(text: str | bytes) -> Any:
    """Strict JSON within the limit of nesting; otherwise `ValueError`."""
    too_deep = ValueError(f"it is nested more than {DEEPEST} levels deep")
    try:
        value = json.loads(
            text,
            object_pairs_hook=_without_repeats,
            parse_constant=_not_a_number,
            parse_float=_finite,
        )
    except RecursionError:
        raise too_deep from None
    level = [value]
    for _ in range(DEEPEST):
        level = [
            item
            for each in level
            if isinstance(each, dict | list)
            for item in (each.values() if isinstance(each, dict) else each)
        ]
    if any(isinstance(each, dict | list) for each in level):
        raise too_deep
    return value


def _read_bytes(given: str, source: str) -> bytes:
    most = LARGEST_MB * 2**20
    try:
        if given == "-":
            data = sys.stdin.buffer.read(most + 1)
        else:
            with open(given[1:], "rb") as file:
                data = file.read(most + 1)
    except OSError as error:
        fail(f"cannot read {source}: {error.strerror}.")
    if len(data) > most:
        fail(f"{source} is larger than {LARGEST_MB} MB. Pass a path for a node to read instead.")
    return data


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    made = dict(pairs)
    if len(made) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"one object has the key {key!r:.60} twice, and a value would be lost")
    return made


def _not_a_number(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


def _finite(digits: str) -> float:
    if math.isinf(number := float(digits)):
        raise ValueError(f"{digits:.40} is too large for a float")
    return number
