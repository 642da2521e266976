"""Telling from a reducer's code that it cannot edit its arguments."""

from __future__ import annotations

import dis
from types import CodeType, FunctionType
from typing import Any

_BUILTINS = frozenset({"dict", "isinstance", "len", "list", "max", "min", "set", "sorted", "tuple"})
_METHODS = frozenset({"copy", "fromkeys", "get", "items", "keys", "union", "values"})
_EDITS = ("STORE_SUBSCR", "STORE_SLICE", "STORE_ATTR", "DELETE_SUBSCR", "DELETE_ATTR")
_CALLS_A_VALUE = "PUSH_NULL"  # absent from calls of a global or a method


def only_reads(function: Any) -> bool:
    """Whether `function` takes two arguments, edits nothing, and calls only harmless built-ins."""
    if type(function) is not FunctionType or function.__closure__:
        return False
    code = function.__code__
    harmless = _METHODS | (_BUILTINS - function.__globals__.keys())
    return code.co_argcount + code.co_kwonlyargcount == 2 and _only_reads(code, harmless)


def _only_reads(code: CodeType, harmless: frozenset[str]) -> bool:
    return (
        harmless.issuperset(code.co_names)
        and not any(map(_edits, dis.get_instructions(code)))
        and all(_only_reads(each, harmless) for each in code.co_consts if type(each) is CodeType)
    )


def _edits(step: dis.Instruction) -> bool:
    in_place = step.opname == "BINARY_OP" and step.argrepr.endswith("=")
    return in_place or step.opname in (*_EDITS, _CALLS_A_VALUE)
