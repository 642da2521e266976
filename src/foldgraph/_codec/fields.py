"""What objects of every kind share: their attributes, and fitting stored fields to a class."""

from collections.abc import Callable, Collection, Mapping
from functools import cached_property, lru_cache
from types import MemberDescriptorType
from typing import Any, TypeVar

from foldgraph._codec.wire import Mismatch

# A field's default, given the fields before it.
Default = Callable[[dict[str, Any]], Any]

T = TypeVar("T")


def per_class(describe: Callable[[Any], T]) -> Callable[[Any], T]:
    """Cache a fact about a class. Bounded, because a program may define classes without end."""
    return lru_cache(maxsize=1024)(describe)


@per_class
def slots_of(cls: type) -> dict[str, Any]:
    """The descriptors of the `__slots__` of `cls` and its bases."""
    return {
        name: member
        for base in reversed(cls.__mro__)
        if "__slots__" in vars(base)
        for name, member in vars(base).items()
        if isinstance(member, MemberDescriptorType)
    }


@per_class
def derived_names(cls: type) -> frozenset[str]:
    """Attributes that are not state: cached properties, and the note that `Box[int]()` leaves."""
    return frozenset(
        name
        for base in cls.__mro__
        for name, member in vars(base).items()
        if isinstance(member, cached_property)
    ) | {"__orig_class__"}


def attributes_of(value: Any) -> dict[str, Any]:
    """Everything that `value` holds in its slots and its `__dict__`."""
    cls: Any = type(value)
    found = dict(object.__getattribute__(value, "__dict__")) if cls.__dictoffset__ else {}
    for name, slot in slots_of(cls).items():
        try:
            found[name] = slot.__get__(value)
        except AttributeError:
            continue
    return found


def set_attributes(value: Any, name: str, attributes: dict[str, Any]) -> None:
    """The reverse of `attributes_of`. No `__setattr__` or property runs."""
    cls: Any = type(value)
    slots = slots_of(cls)
    for key, item in attributes.items():
        if key in slots:
            slots[key].__set__(value, item)
        elif cls.__dictoffset__:
            object.__getattribute__(value, "__dict__")[key] = item
        else:
            raise fields_gone(name, [key])


def split_fields(
    cls: type, names: Collection[str], held: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any], list[str]]:
    """The fields in the order of `names`, the other attributes, and the fields without a value."""
    derived = derived_names(cls)
    return (
        {name: held[name] for name in names if name in held},
        {name: held[name] for name in sorted(held) if name not in names and name not in derived},
        [name for name in names if name not in held],
    )


def fit_fields(
    name: str,
    defaults: Mapping[str, Default | None],
    stored: dict[str, Any],
    absent: Collection[str] = (),
) -> dict[str, Any]:
    """The fields of today's class `name`, whose `defaults` has None for a required field."""
    if stored.keys() == defaults.keys():
        return stored
    if gone := [field for field in stored if field not in defaults]:
        raise fields_gone(name, gone)
    fitted: dict[str, Any] = {}
    for field, default in defaults.items():
        if field in stored:
            fitted[field] = stored[field]
        elif field in absent:
            continue
        elif default is None:
            raise Mismatch(
                f"an object of class {name!r} that was stored before the class had the required "
                f"field {field!r}. Give the field a default."
            )
        else:
            try:
                fitted[field] = default(fitted)
            except Exception as error:
                raise Mismatch(
                    f"an object of class {name!r} that was stored before the class had the field "
                    f"{field!r}, whose default raised {error!r}. Fix the default."
                ) from error
    return fitted


def constant(value: Any) -> Default:
    """The default that is always `value`."""
    return lambda _: value


def fields_gone(name: str, fields: Collection[str]) -> Mismatch:
    """The error for stored fields that the class has lost."""
    return Mismatch(
        f"an object of class {name!r} with {', '.join(map(repr, fields))}, which the class no "
        "longer has. Put each such field back, with a default if new code does not set it."
    )


def wrong_kind(name: str, kind: str) -> Mismatch:
    """The error for a name that now leads to another kind of class."""
    return Mismatch(
        f"an object of class {name!r}, which was {kind} when it was stored and is not one now. "
        f"Keep the old class under any name, and call register_type(OldClass, formerly={name!r})."
    )
