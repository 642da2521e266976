"""Noticing that a value was edited in place, at any depth, without having to copy it."""

from __future__ import annotations

import dataclasses
import enum
import functools
import sys
from collections import deque
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

from foldgraph._wording import is_installed

_ATOMS = frozenset({str, int, bool, bytes, type(None)})
_DEEPEST = 100


class _Parts(dict[str, Any]):
    """The fingerprints of a container's parts, by the path to each: "[0]", "['a']", ".name"."""

    kind: type


def fingerprint(value: Any) -> Any:
    """What `value` holds now, for `first_edit` to compare."""
    return _fingerprint(value, {}, 0)


def parts_of(value: Any) -> set[int]:
    """The ids of `value` and of all in it that could be edited."""
    found: dict[int, Any] = {}
    waiting = [value]
    while waiting:
        each = waiting.pop()
        if type(each) not in _ATOMS and type(each) is not float and id(each) not in found:
            found[id(each)] = each
            waiting += [part for _, part in _parts(each) or ()]
    return set(found)


def first_edit(before: Any, after: Any) -> str | None:
    """The path to the innermost thing that differs between two fingerprints, if anything does."""
    return _first_edit(before, after, set())


def _first_edit(before: Any, after: Any, compared: set[tuple[int, int]]) -> str | None:
    if not (isinstance(before, _Parts) and isinstance(after, _Parts)):
        return None if type(before) is type(after) and before == after else ""
    if before.kind is not after.kind or before.keys() != after.keys():
        return ""
    if (id(before), id(after)) not in compared:
        compared.add((id(before), id(after)))
        for step, part in before.items():
            if (path := _first_edit(part, after[step], compared)) is not None:
                return step + path
    return None


def _fingerprint(value: Any, seen: dict[int, _Parts], depth: int) -> Any:
    if type(value) in _ATOMS:
        return value
    if isinstance(value, float):
        return (value.hex(),)
    if isinstance(value, set):
        return frozenset(value)
    if isinstance(value, bytearray) or type(value).__name__ == "ndarray":
        return (hash(bytes(value) if isinstance(value, bytearray) else value.tobytes()),)
    if id(value) in seen:
        return seen[id(value)]
    parts = _parts(value) if depth < _DEEPEST else None
    if parts is None:
        return (id(value),)
    found = seen[id(value)] = _Parts()
    found.kind = type(value)
    found.update((step, _fingerprint(part, seen, depth + 1)) for step, part in parts)
    return found


def _parts(value: Any) -> Iterable[tuple[str, Any]] | None:
    if isinstance(value, dict):
        return [(f"[{key!r}]", part) for key, part in list(value.items())]
    if isinstance(value, list | tuple | deque):
        return [(f"[{at}]", part) for at, part in enumerate(list(value))]
    if isinstance(value, type | enum.Enum) or callable(value) or hasattr(type(value), "ainvoke"):
        return None  # the last is a chat model or the like, and keeps count as it works
    if dataclasses.is_dataclass(value):
        names: Iterable[str] = [field.name for field in dataclasses.fields(value)]
    elif hasattr(type(value), "model_fields"):
        names = type(value).model_fields
    elif isinstance(value, SimpleNamespace) or _is_users(type(value)):
        names = [
            name
            for name in getattr(value, "__dict__", ())
            if not (name.startswith("_") or _is_cached(type(value), name))
        ]
    else:
        return None
    return [(f".{name}", getattr(value, name, None)) for name in names]


def _is_cached(cls: type, name: str) -> bool:
    return isinstance(getattr(cls, name, None), functools.cached_property)


def _is_users(cls: type) -> bool:
    """A library's objects, such as clients, change inside as they work. That is no mistake."""
    module = cls.__module__.partition(".")[0]
    file = getattr(sys.modules.get(cls.__module__), "__file__", None) or ""
    return module not in sys.stdlib_module_names and not is_installed(file)
