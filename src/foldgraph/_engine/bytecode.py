"""What a node's bytecode shows of how it uses a key. No source is needed."""

from __future__ import annotations

import dis
import functools
import inspect
from collections.abc import Iterator
from itertools import pairwise
from types import CodeType
from typing import Any

_MAKE_DICTS = ("BUILD_MAP", "BUILD_CONST_KEY_MAP")


def code_of(function: Any, depth: int = 1) -> Iterator[CodeType]:
    """The code of a node, and of the global functions that it names."""
    while isinstance(function, functools.partial):
        function = function.func
    function = inspect.unwrap(function if inspect.isroutine(function) else type(function).__call__)
    if code := getattr(function, "__code__", None):
        yield code
        for named in map(function.__globals__.get, code.co_names) if depth else ():
            if inspect.isfunction(named):
                yield from code_of(named, depth - 1)


@functools.lru_cache(1024)
def reads_key(code: CodeType, key: str) -> bool:
    """Whether this code reads `key`, so that items which a write shares are no coincidence."""
    steps = list(dis.get_instructions(code))
    for before, step, after in zip(steps, steps[1:], steps[2:], strict=False):
        subscripted = after.opname == "BINARY_SUBSCR" or after.argrepr == "[]"
        if step.argval == key and (subscripted or before.argval == "get" or "ATTR" in step.opname):
            return True
    return False


@functools.lru_cache(1024)
def added_to(code: CodeType, key: str) -> list[Any]:
    """The constants that this code adds to `key` for a dict: `{key: state[key] + 1}`."""
    steps, found = list(dis.get_instructions(code)), []
    for at, step in enumerate(steps):
        if step.argrepr != "+" or steps[at - 1].opname not in ("LOAD_CONST", "LOAD_SMALL_INT"):
            continue
        last, before = steps[at - 2], [each.argval for each in steps[max(at - 7, 0) : at - 2]]
        if last.opname == "CALL":
            reads = ("get", key) in pairwise(before)
        elif last.opname == "BINARY_SUBSCR" or last.argrepr == "[]":
            reads = before[-1] == key
        else:
            reads = last.opname == "LOAD_ATTR" and last.argval == key
        if reads and _taker(steps[at + 1 :]) in _MAKE_DICTS:
            found.append(steps[at - 1].argval)
    return found


def _taker(steps: list[dis.Instruction]) -> str | None:
    """The name of the instruction that takes what is on top of the stack."""
    above = 0
    for step in steps:
        above += dis.stack_effect(step.opcode, step.arg, jump=False)
        if above <= 0:
            return step.opname
    return None
