"""Enums, named tuples, dataclasses, exceptions and subclasses of built-in types."""

import dataclasses
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable
from enum import Enum, Flag
from types import MemberDescriptorType
from typing import Any

from foldgraph._codec.classes import stored_name
from foldgraph._codec.fields import (
    Default,
    attributes_of,
    constant,
    fields_gone,
    fit_fields,
    per_class,
    set_attributes,
    split_fields,
    wrong_kind,
)
from foldgraph._codec.wire import MARKS, Lowerer, Mismatch, Refusal, Tag

# Each base, before its own bases, with how to copy its content past a subclass's overrides.
_BASES: dict[Any, Callable[[Any], Any]] = {
    OrderedDict: lambda v: OrderedDict(OrderedDict.items(v)),
    defaultdict: lambda v: defaultdict(v.default_factory, dict.items(v)),
    dict: lambda v: dict(dict.items(v)),
    list: list.copy,
    deque: lambda v: deque(deque.__iter__(v), v.maxlen),
    set: set,
    frozenset: frozenset,
    tuple: lambda v: tuple(tuple.__iter__(v)),
    str: str.__str__,
    bytes: lambda v: bytes(memoryview(v)),
    int: int.__int__,
    float: float.__float__,
}
_ARGS = vars(BaseException)["args"]


def object_lowerer(cls: type) -> Lowerer | None:
    """How to lower a `cls`, if it is of one of this module's kinds."""
    name = stored_name(cls)
    if issubclass(cls, Flag):
        return lambda v: [MARKS[Tag.FLAG], name, v._value_]
    if issubclass(cls, Enum):
        return lambda v: _lower_member(name, v)
    if _exception_base(cls):
        mark = MARKS[Tag.EXCEPTION]
        return lambda v: [mark, name, list(_ARGS.__get__(v)), _builtin_fields(v), _others(v)]
    if (names := _namedtuple_defaults(cls)) is not None:
        mark, fields = MARKS[Tag.NAMEDTUPLE], list(names)
        return lambda v: [mark, name, dict(zip(fields, tuple.__iter__(v), strict=True)), _others(v)]
    if (names := _dataclass_defaults(cls)) is not None:
        return _dataclass_lowerer(cls, name, list(names))
    if base := _builtin_base(cls):
        return lambda v: [MARKS[Tag.SUBCLASS], name, _BASES[base](v), _others(v)]
    return None


def _lower_member(name: str, member: Enum) -> list[Any]:
    if type(member)._member_map_.get(member._name_) is not member:
        raise Refusal("It was made by _missing_() and is not a member. Store its .value.")
    # A member is loaded by its name; the value is only for readers without the class.
    shown = member._value_ if type(member._value_) in (str, int, float, bool) else None
    return [MARKS[Tag.ENUM], name, member._name_, shown]


def _others(value: Any) -> dict[str, Any]:
    return split_fields(type(value), (), attributes_of(value))[1]


def _dataclass_lowerer(cls: type, name: str, fields: list[str]) -> Lowerer:
    mark, names = MARKS[Tag.DATACLASS], dict.fromkeys(fields)

    def lower(value: Any) -> list[Any]:
        held = attributes_of(value)
        if list(held) == fields:
            return [mark, name, held, {}, []]
        return [mark, name, *split_fields(cls, names, held)]

    return lower


def _can_allocate(base: Any, cls: type, *args: Any) -> bool:
    """Python refuses this for a class that keeps state of its own in C, which we cannot see."""
    try:
        base.__new__(cls, *args)
    except TypeError:
        return False
    return True


@per_class
def _builtin_base(cls: type) -> Any:
    base = next((base for base in _BASES if issubclass(cls, base)), None)
    return base if base and not issubclass(cls, Enum) and _can_allocate(base, cls) else None


@per_class
def _exception_base(cls: Any) -> Any:
    """The built-in exception whose layout `cls` has, if it is an exception and adds none in C."""
    if not issubclass(cls, BaseException):
        return None
    base = cls
    while base.__module__ != "builtins":
        base = base.__base__
    needed = ("", [Exception()]) if issubclass(base, BaseExceptionGroup) else ()
    return base if _can_allocate(base, cls, *needed) else None


@per_class
def _exception_fields(cls: type) -> dict[str, Any]:
    """The descriptors of what built-in exceptions keep outside `__dict__`, such as `errno`."""
    return {
        name: member
        for base in reversed(_exception_base(cls).__mro__)
        for name, member in vars(base).items()
        # An AttributeError's `obj` is whatever lacked the attribute: context, like a traceback.
        if isinstance(member, MemberDescriptorType) and name not in ("obj", "__suppress_context__")
    }


def _builtin_fields(error: BaseException) -> dict[str, Any]:
    held = {name: member.__get__(error) for name, member in _exception_fields(type(error)).items()}
    return {name: item for name, item in held.items() if item is not None}


@per_class
def _namedtuple_defaults(cls: Any) -> dict[str, Default | None] | None:
    if _builtin_base(cls) is not tuple or not hasattr(cls, "_field_defaults"):
        return None
    given = cls._field_defaults
    return {name: constant(given[name]) if name in given else None for name in cls._fields}


@per_class
def _dataclass_defaults(cls: type) -> dict[str, Default | None] | None:
    if not dataclasses.is_dataclass(cls) or not _can_allocate(object, cls):
        return None
    return {field.name: _default_of(field) for field in dataclasses.fields(cls)}


def _default_of(field: dataclasses.Field[Any]) -> Default | None:
    if (factory := field.default_factory) is not dataclasses.MISSING:
        return lambda _: factory()
    return None if field.default is dataclasses.MISSING else constant(field.default)


def build_enum(cls: type, items: list[Any]) -> Any:
    """The member with the stored name."""
    _, name, member, _ = items
    if not issubclass(cls, Enum):
        raise wrong_kind(name, "an enum")
    if member not in cls.__members__:
        raise Mismatch(
            f"the member {member!r} of the enum {name!r}, which no longer has it. "
            "Put it back; an alias of another member will do."
        )
    return cls.__members__[member]


def build_flag(cls: type, items: list[Any]) -> Any:
    """The combination with the stored bits."""
    _, name, bits = items
    if not issubclass(cls, Flag):
        raise wrong_kind(name, "a Flag")
    try:
        return cls(int.__index__(bits))
    except ValueError as error:
        raise Mismatch(
            f"the value {bits} of the Flag {name!r}, which no longer has all of its bits. "
            "Put the missing member back."
        ) from error


def build_namedtuple(cls: Any, items: list[Any]) -> Any:
    """A named tuple, matched to today's fields by name."""
    _, name, fields, others = items
    if (defaults := _namedtuple_defaults(cls)) is None:
        raise wrong_kind(name, "a named tuple")
    fields = fit_fields(name, defaults, fields)
    value = tuple.__new__(cls, [fields[field] for field in defaults])
    set_attributes(value, name, others)
    return value


def build_dataclass(cls: type, items: list[Any]) -> Any:
    """A dataclass, without its `__init__` or `__post_init__`."""
    _, name, fields, others, absent = items
    if (defaults := _dataclass_defaults(cls)) is None:
        raise wrong_kind(name, "a dataclass")
    value: Any = object.__new__(cls)
    set_attributes(value, name, fit_fields(name, defaults, fields, absent) | others)
    return value


def build_subclass(cls: type, items: list[Any]) -> Any:
    """An instance filled by its built-in base's methods alone."""
    _, name, content, others = items
    base: Any = type(content)
    if _builtin_base(cls) is not base:
        raise wrong_kind(name, f"a subclass of {base.__name__}")
    value = base.__new__(cls, content)
    if base is OrderedDict:  # its __init__ would call the subclass's __setitem__
        for key, item in content.items():
            OrderedDict.__setitem__(value, key, item)
    elif base is defaultdict:
        base.__init__(value, content.default_factory, content)
    elif base is deque:
        base.__init__(value, content, content.maxlen)
    elif base in (dict, list, set):
        base.__init__(value, content)
    set_attributes(value, name, others)
    return value


def build_exception(cls: type, items: list[Any]) -> Any:
    """An exception without its `__init__`, and with no traceback or cause."""
    _, name, args, fields, others = items
    if (base := _exception_base(cls)) is None:
        raise wrong_kind(name, "an exception")
    if issubclass(base, BaseExceptionGroup):  # Its two fields cannot be set later.
        error: Any = base.__new__(cls, fields.pop("message"), fields.pop("exceptions"))
    else:
        error = base.__new__(cls)
    _ARGS.__set__(error, args)
    members = _exception_fields(cls)
    if gone := [field for field in fields if field not in members]:
        raise fields_gone(name, gone)
    for field, item in fields.items():
        members[field].__set__(error, item)
    set_attributes(error, name, others)
    return error
