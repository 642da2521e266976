"""What a node's bytecode shows of how it uses a key. No source is needed."""

from __future__ import annotations

import dis
import functools
import inspect
from collections.abc import Iterator
from itertools import pairwise
from types import CodeType
from typing import Any
from weakref import WeakKeyDictionary

from foldgraph._engine.plan import Node

_COPYING = frozenset({"deepcopy", "model_dump", "asdict"})
_MAKE_DICTS = ("BUILD_MAP", "BUILD_CONST_KEY_MAP")


class Usage:
    """What one node's code does with the state. Each answer is worked out once."""

    def __init__(self, function: Any) -> None:
        codes = self._codes = list(_code_of(function))
        self.copies = any(_COPYING.intersection(code.co_names) for code in codes)
        self.removes_messages = any("RemoveMessage" in code.co_names for code in codes)
        self._reads: dict[str, bool] = {}
        self._added: dict[str, list[Any]] = {}

    def reads(self, key: str) -> bool:
        """Whether it reads `key`, so that items which a write shares are no coincidence."""
        if key not in self._reads:
            self._reads[key] = any(_reads(code, key) for code in self._codes)
        return self._reads[key]

    def added_to(self, key: str) -> list[Any]:
        """The constants that it adds to `key` for a dict: `{key: state[key] + 1}`."""
        if key not in self._added:
            self._added[key] = [each for code in self._codes for each in _added_to(code, key)]
        return self._added[key]


_usages: WeakKeyDictionary[Node, Usage] = WeakKeyDictionary()


def usage_of(node: Node) -> Usage:
    """What the node's function does with the state."""
    return _usages.get(node) or _usages.setdefault(node, Usage(node.bound))


def _code_of(function: Any, depth: int = 1) -> Iterator[CodeType]:
    """The code of a node, and of the global functions that it names."""
    while isinstance(function, functools.partial):
        function = function.func
    function = inspect.unwrap(function if inspect.isroutine(function) else type(function).__call__)
    if code := getattr(function, "__code__", None):
        yield code
        for named in map(function.__globals__.get, code.co_names) if depth else ():
            if inspect.isfunction(named):
                yield from _code_of(named, depth - 1)


def _is_subscript(step: dis.Instruction) -> bool:
    return step.opname == "BINARY_SUBSCR" or step.argrepr == "[]"


def _reads(code: CodeType, key: str) -> bool:
    steps = list(dis.get_instructions(code))
    for before, step, after in zip(steps, steps[1:], steps[2:], strict=False):
        subscripted = _is_subscript(after)
        if step.argval == key and (subscripted or before.argval == "get" or "ATTR" in step.opname):
            return True
    return False


def _added_to(code: CodeType, key: str) -> list[Any]:
    steps, found = list(dis.get_instructions(code)), []
    for at, step in enumerate(steps):
        if step.argrepr != "+" or steps[at - 1].opname not in ("LOAD_CONST", "LOAD_SMALL_INT"):
            continue
        last, before = steps[at - 2], [each.argval for each in steps[max(at - 7, 0) : at - 2]]
        if last.opname == "CALL":
            reads = ("get", key) in pairwise(before)
        elif _is_subscript(last):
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
