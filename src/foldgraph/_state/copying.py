"""Copying and comparing values of any kind, without ever failing."""

import copy
import functools
import marshal
import operator
import sys
from collections.abc import Collection
from typing import Any

ATOMS = frozenset({str, int, float, bool, bytes, type(None)})
"""The types that hold nothing and cannot be edited."""

_set = object.__setattr__


def detached(value: Any, *, objects: bool = True) -> Any:
    """A deep copy that shares only the parts that cannot be copied, such as a lock.

    Without `objects`, only plain lists, dicts and sets are copied.
    """
    try:
        return value if type(value) in ATOMS else _detached(value, {}, objects)
    except RecursionError:
        return copy.copy(value)


def _detached(value: Any, copies: dict[int, Any], objects: bool) -> Any:
    if id(value) in copies:
        return copies[id(value)]
    kind: Any = type(value)
    if kind is dict or kind is list:
        made = copies[id(value)] = value.copy()
        for place, item in value.items() if kind is dict else enumerate(value):
            if type(item) not in ATOMS:
                made[place] = _detached(item, copies, objects)
        return made
    if not (objects or kind is set):
        return value
    if _is_ordinary_model(kind):  # Pydantic's own deep copy takes five times as long
        made = copies[id(value)] = object.__new__(kind)
        _set(made, "__pydantic_fields_set__", value.__pydantic_fields_set__.copy())
        for slot in ("__dict__", "__pydantic_extra__", "__pydantic_private__"):
            held = getattr(value, slot)
            _set(made, slot, None if held is None else _detached(held, copies, objects))
        return made
    try:
        return copy.deepcopy(value)
    except Exception:
        return value


def plain_copy(value: Any) -> Any:
    """A deep copy of plain data, ten times as fast as `detached`; `None` for anything else."""
    try:
        made = marshal.loads(marshal.dumps(value))
    except ValueError:
        return None
    return made if same(made, value) else None  # marshal takes an array for its bytes


def fields_or_itself(value: Any) -> Any:
    """The fields of a Pydantic model that holds nothing else. Any other value stays as it is."""
    kind: Any = type(value)
    if not _is_ordinary_model(kind) or value.__pydantic_extra__ or value.__pydantic_private__:
        return value
    return value.__dict__


def with_fields(original: Any, body: Any) -> Any:
    """A copy of `original`, given a copy of its `fields_or_itself`."""
    if type(original) is type(body):
        return body
    made = object.__new__(type(original))
    _set(made, "__dict__", body)
    _set(made, "__pydantic_fields_set__", original.__pydantic_fields_set__.copy())
    _set(made, "__pydantic_extra__", copy.copy(original.__pydantic_extra__))
    _set(made, "__pydantic_private__", None)
    return made


@functools.lru_cache(maxsize=1024)
def _is_ordinary_model(kind: Any) -> bool:
    base = getattr(sys.modules.get("pydantic.main"), "BaseModel", None)
    return base in kind.__mro__ and kind.__deepcopy__ is getattr(base, "__deepcopy__", None)


def same(one: Any, other: Any) -> bool:
    """Whether two values are known to be equal. Arrays, for one, refuse to say."""
    try:
        return one is other or (type(one) is type(other) and bool(one == other))
    except Exception:
        return False


def begins_with(items: Collection[Any], start: Collection[Any]) -> bool:
    """Whether the first of `items` are the very objects of `start`."""
    return len(items) >= len(start) and all(map(operator.is_, items, start))
