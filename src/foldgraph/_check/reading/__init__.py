"""Reading the source of a function to learn what it does with the state, without running it.

The reader is an abstract interpreter in layers: containers, methods, calls, conditions,
expressions and statements. Whatever it cannot follow becomes an unknown value, about which nothing
is claimed.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from foldgraph._check.reading.live import lift
from foldgraph._check.reading.source import Sources
from foldgraph._check.reading.statements import Reader
from foldgraph._check.reading.trace import Trace
from foldgraph._check.reading.values import Arguments, Value
from foldgraph._wording import Place


def read(
    function: Any, given: list[Value], sources: Sources, key_types: Mapping[str, Any], place: Place
) -> Trace:
    """What `function` does when it is called with `given`."""
    reader = Reader(sources, key_types, place)
    try:
        reader.trace.result = reader.call(lift(function, place), Arguments(given))
    except RecursionError:  # hundreds of `elif`s, or a function that wraps itself
        return Trace(reads_more=True, blind=True)
    return reader.trace
