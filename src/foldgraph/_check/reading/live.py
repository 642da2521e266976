"""Looking at the objects that a function refers to, without setting off any of their code.

Even `isinstance` can wake a lazy proxy, so these go by `type()` alone.
"""

from __future__ import annotations

import enum
import functools
import inspect
import sys
from types import FunctionType, MemberDescriptorType, MethodType
from typing import Any, Final

from foldgraph._check.reading.values import (
    UNKNOWN,
    Arguments,
    Bound,
    Entry,
    Item,
    Known,
    Record,
    Series,
    Value,
)
from foldgraph._wording import Place, is_installed

ABSENT: Final = object()

_LARGEST_TABLE = 256


def is_a(thing: object, kind: Any) -> bool:
    """`isinstance`, without asking `thing`."""
    return issubclass(type(thing), kind)


def static(thing: object, name: str) -> Any:
    """An attribute as it is stored, or `ABSENT`."""
    return inspect.getattr_static(thing, name, ABSENT)


def lift(thing: Any, place: Place, most: int = _LARGEST_TABLE) -> Value:
    """An existing object as a value. Small tables are opened; an empty one is yet to be filled."""
    kind = type(thing)
    if kind in (dict, list, tuple, set, frozenset):
        if len(thing) > most or (not thing and kind is not tuple):
            return UNKNOWN
        if kind is not dict:
            sure = kind in (list, tuple)
            return (Series(0, [Item(lift(each, place, most // 4), sure) for each in thing]),)
        keys = [Known(key) for key in thing]
        if not all(key.is_plain for key in keys):
            return UNKNOWN
        entries = {key.key: Entry(lift(thing[key.value], place, most // 4), place) for key in keys}
        return (Record(0, entries),)
    if kind is MethodType:
        return (Bound(lift(thing.__func__, place), Arguments([lift(thing.__self__, place)])),)
    if kind is functools.partial:
        positional = [lift(each, place) for each in thing.args]
        named = {name: lift(each, place) for name, each in thing.keywords.items()}
        return (Bound(lift(thing.func, place), Arguments(positional, named)),)
    return UNKNOWN if thing is ABSENT else (Known(thing, place),)


def attribute(thing: Any, name: str, place: Place) -> Value:
    """An attribute of an existing object."""
    if is_a(thing, enum.Enum) and name in ("value", "name"):
        name = f"_{name}_"
    found = static(thing, name)
    if is_a(thing, enum.EnumType) and name in thing._member_map_:
        found = thing._member_map_[name]
    if is_a(thing, type):
        return member(found, None, thing, place)
    if found is not static(type(thing), name):
        return lift(found, place)
    if type(found) is MemberDescriptorType:
        try:
            return lift(found.__get__(thing), place)
        except AttributeError:  # an empty slot
            return UNKNOWN
    return member(found, (Known(thing),), type(thing), place)


def member(found: Any, instance: Value | None, cls: type, place: Place) -> Value:
    """What an attribute of `cls` gives when it is got from `instance`, or from the class."""
    if type(found) is staticmethod:
        return lift(found.__func__, place)
    if type(found) is classmethod:
        return (Bound(lift(found.__func__, place), Arguments([(Known(cls),)])),)
    if type(found) is FunctionType and instance:
        return (Bound(lift(found, place), Arguments([instance])),)
    if type(found) is not FunctionType and static(type(found), "__get__") is not ABSENT:
        return UNKNOWN
    return lift(found, place)


def package_of(thing: Any) -> str:
    """The top-level package that defines a function, a class or an object's class."""
    if type(thing) is FunctionType:
        module = thing.__globals__.get("__name__")
    else:
        module = (thing if is_a(thing, type) else type(thing)).__module__
    return str(module).partition(".")[0]


def is_standard(thing: Any) -> bool:
    """Whether Python itself defines `thing`."""
    package = package_of(thing)
    return package in sys.stdlib_module_names and _file_of(package).startswith(
        (sys.base_prefix, "<")
    )


def is_library(thing: Any) -> bool:
    """Whether `thing` comes from Python, foldgraph or another installed package."""
    package = package_of(thing)
    return package == "foldgraph" or is_standard(thing) or is_installed(_file_of(package))


def _file_of(package: str) -> str:
    return getattr(sys.modules.get(package), "__dict__", {}).get("__file__") or "<none>"
