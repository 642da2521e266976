"""What an expression may stand for, as far as that can be told without running it.

A `Value` is a tuple of alternatives. Records and series are edited as the reading goes on, so
that all the names for one dict or list see the same contents.
"""

from __future__ import annotations

import enum
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from types import NoneType
from typing import TYPE_CHECKING, Any, Final, TypeAlias

from foldgraph._wording import Place

if TYPE_CHECKING:
    from foldgraph._check.reading.scope import Scope
    from foldgraph._check.reading.source import Definition

Value: TypeAlias = tuple[object, ...]

ANYTHING: Final = object()
UNKNOWN: Final[Value] = (ANYTHING,)
MADE_ELSEWHERE: Final = object()
"""Goes with `ANYTHING` for what an unknown function returns, which could well be `Send`s."""


@dataclass(eq=False, slots=True)
class Known:
    """A literal, or an object that exists already.

    Attributes:
        doubtful: Whether a test that could not be decided may have ruled it out.
        literal: Whether it is spelt out at `place`.
    """

    value: Any
    place: Place | None = None
    doubtful: bool = False
    literal: bool = False

    @property
    def is_plain(self) -> bool:
        """Whether it can be compared and hashed without calling the user's code."""
        return issubclass(type(self.value), str | int | float | NoneType | enum.Enum)

    @property
    def key(self) -> Hashable:
        """A plain value as the key of a dict; a member of a string enum is its string."""
        return str.__str__(self.value) if isinstance(self.value, str) else self.value


NONE: Final[Value] = (Known(None),)
TRUE_OR_FALSE: Final[Value] = (Known(True, doubtful=True), Known(False, doubtful=True))


@dataclass(eq=False, slots=True)
class Part:
    """The value of a key, or something inside it: to edit it is to edit the state."""

    key: str
    annotation: Any


@dataclass(frozen=True, slots=True)
class Entry:
    """One key of a record. It is `sure` if it is there on every path."""

    value: Value
    place: Place
    sure: bool = True
    doubtful: bool = False


@dataclass(eq=False, slots=True)
class Record:
    """A dict, or an instance of a schema.

    Attributes:
        born: When it was made, which tells whether a later edit is conditional.
        shape: Its class, unless it is a dict.
        has_state: Whether it has the state's keys besides its `entries`.
        shares: Whether those keys hold the state's own objects, rather than deep copies.
        is_given: Whether it is the very object that the node was given.
        open: Whether it may have keys that are not known.
        lent: Whether a library has had it, and could have added keys.
        fallback: Whether it was made while handling an exception.
    """

    born: int
    entries: dict[Hashable, Entry] = field(default_factory=dict)
    shape: type | None = None
    has_state: bool = False
    shares: bool = True
    is_given: bool = False
    open: bool = False
    lent: bool = False
    fallback: bool = False


@dataclass(frozen=True, slots=True)
class Item:
    """One item of a series, or with `many` all that a loop puts there."""

    value: Value
    sure: bool = True
    many: bool = False


@dataclass(eq=False, slots=True)
class Series:
    """A list, tuple, set or generator. `born` is 0 if no loop of the function can change it."""

    born: int
    items: list[Item] = field(default_factory=list)

    @property
    def is_exact(self) -> bool:
        """Whether its length is known."""
        return all(item.sure and not item.many for item in self.items)


@dataclass(eq=False, slots=True)
class Commanding:
    """A `Command`. `upward` is `None` if it may or may not address the parent graph."""

    update: Value
    goto: Value
    upward: bool | None
    place: Place


@dataclass(eq=False, slots=True)
class Sending:
    """A `Send`."""

    node: Value
    arg: Value
    place: Place


@dataclass(eq=False, slots=True)
class Closure:
    """A function that is defined inside the one being read."""

    definition: Definition
    scope: Scope
    defaults: dict[str, Value]


@dataclass(eq=False, slots=True)
class Arguments:
    """The arguments of a call. With `more`, some were spread from what is not known."""

    positional: list[Value] = field(default_factory=list)
    named: dict[str, Value] = field(default_factory=dict)
    more: bool = False

    def get(self, position: int, name: str = "", default: Value = NONE) -> Value:
        """One argument, given by position or by name."""
        if 0 <= position < len(self.positional):
            return self.positional[position]
        return self.named.get(name, UNKNOWN if self.more else default)

    def after(self, first: Arguments) -> Arguments:
        """These arguments, following those that a partial or a method has bound."""
        positional = [*first.positional, *self.positional]
        return Arguments(positional, first.named | self.named, first.more or self.more)

    @property
    def atoms(self) -> Value:
        """All that any of them may be."""
        return either([*self.positional, *self.named.values()])


@dataclass(eq=False, slots=True)
class Bound:
    """A method with its object, or a partial."""

    function: Value
    arguments: Arguments


@dataclass(eq=False, slots=True)
class Method:
    """An attribute of a dict, a list or a part of the state, which may be about to be called."""

    owner: Value
    name: str


def either(values: Iterable[Value]) -> Value:
    """The alternatives of all `values`."""
    return tuple(dict.fromkeys(atom for value in values for atom in value))


def kind_of(arguments: Arguments) -> Hashable | None:
    """What calls have in common that differ only in text; `None` if the state is among them."""
    if any(isinstance(atom, Record | Closure | Bound | Method) for atom in arguments.atoms):
        return None
    given = [*enumerate(arguments.positional), *arguments.named.items()]
    return tuple((name, *map(_kind, value)) for name, value in given), arguments.more


def _kind(atom: object) -> object:
    if isinstance(atom, Known):
        return str if type(atom.value) is str else id(atom.value)
    return id(atom.annotation) if isinstance(atom, Part) else type(atom)


def plain(value: Value) -> list[Known] | None:
    """The alternatives of `value`, if all are plain constants."""
    known = [atom for atom in value if isinstance(atom, Known) and atom.is_plain]
    return known if known and len(known) == len(value) else None


def truth(value: Value) -> bool | None:
    """Whether `value` is true, if all its alternatives agree."""
    answers = set(map(_truth, value))
    return answers.pop() if len(answers) == 1 else None


def _truth(atom: object) -> bool | None:
    if isinstance(atom, Record):
        return any(entry.sure for entry in atom.entries.values()) or None
    return bool(atom.value) if isinstance(atom, Known) and atom.is_plain else None
