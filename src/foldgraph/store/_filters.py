"""The `filter=` of a search, and the conditions of `list_namespaces`."""

import operator
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from foldgraph.store.base import MatchCondition

Test = Callable[[Any], bool]

_ORDERINGS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


def compile_filter(wanted: Mapping[str, Any]) -> Test:
    """A test for dicts that have all the `wanted` fields. It checks every operator up front."""
    if not isinstance(wanted, Mapping):
        raise TypeError(f"filter must be a dict of fields and their values, got {wanted!r}")
    tests = [(name, _compile(expected)) for name, expected in wanted.items()]
    return lambda value: (
        isinstance(value, Mapping) and all(test(_field(value, name)) for name, test in tests)
    )


def _field(value: Any, name: Any) -> Any:
    if name in value or not isinstance(name, str):
        return value.get(name)
    for step in name.split("."):
        value = value.get(step) if isinstance(value, Mapping) else None
    return value


def _compile(expected: Any) -> Test:
    if isinstance(expected, Mapping):
        if not any(isinstance(name, str) and name.startswith("$") for name in expected):
            return compile_filter(expected)
        conditions = [_operator(name, operand) for name, operand in expected.items()]
        return lambda value: all(condition(value) for condition in conditions)
    if isinstance(expected, list | tuple):
        tests = [_compile(element) for element in expected]
        return lambda value: (
            isinstance(value, list | tuple)
            and len(value) == len(tests)
            and all(map(operator.call, tests, value))
        )
    return _operator("$eq", expected)


def _operator(name: str, operand: Any) -> Test:
    if name == "$eq":
        return lambda value: bool(value == operand)
    if name == "$ne":
        return lambda value: bool(value != operand)
    if name in _ORDERINGS:
        return lambda value: _in_order(_ORDERINGS[name], value, operand)
    raise ValueError(f"A filter has no operator {name}. Use $eq, $ne, {', '.join(_ORDERINGS)}.")


def _in_order(compare: Callable[[Any, Any], Any], value: Any, operand: Any) -> bool:
    if isinstance(value, str) or isinstance(operand, str):
        with suppress(TypeError, ValueError, OverflowError):
            value, operand = float(value), float(operand)
    try:
        return bool(compare(value, operand))
    except TypeError:  # One item without the field must not fail the search.
        return False


def namespace_matches(namespace: tuple[str, ...], condition: MatchCondition) -> bool:
    """Whether `namespace` starts or ends as `condition` asks."""
    kind, path = condition
    if kind not in ("prefix", "suffix"):
        raise ValueError(f"match_type must be 'prefix' or 'suffix', got {kind!r}")
    if len(path) > len(namespace):
        return False
    labels = namespace if kind == "prefix" else namespace[len(namespace) - len(path) :]
    return all(wanted in ("*", label) for wanted, label in zip(path, labels, strict=False))
