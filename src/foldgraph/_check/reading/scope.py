"""The names that one call of a function sees."""

from __future__ import annotations

import builtins
from dataclasses import dataclass, field
from types import FunctionType
from typing import TypeAlias

from foldgraph._check.reading.live import ABSENT, is_a, lift
from foldgraph._check.reading.source import Definition, File
from foldgraph._check.reading.values import UNKNOWN, Known, Record, Series, Value, either
from foldgraph._wording import Place

Names: TypeAlias = dict[str, Value]


@dataclass(eq=False, slots=True)
class Scope:
    """One call. `function` is the existing function that is, or contains, `definition`.

    Attributes:
        returned: The value of each `return` so far.
        jumps: The names at each `break` and `continue` of the loops being read.
    """

    file: File
    definition: Definition
    function: FunctionType
    outer: Scope | None = None
    names: Names = field(default_factory=dict)
    returned: list[Value] = field(default_factory=list)
    jumps: list[Names] = field(default_factory=list)

    def look_up(self, name: str, place: Place) -> Value:
        """The value of a variable."""
        if name in self.names:
            value = self.names[name]
            return either([value, UNKNOWN]) if name in self.file.rebound else value
        if name in self.file.rebound or name in self.file.local_names[self.definition]:
            return UNKNOWN
        if self.outer:
            return self.outer.look_up(name, place)
        return self.settled(name, lift(self.existing(name), place))

    def settled(self, name: str, value: Value) -> Value:
        """`value`, unless it is data under a name that this file changes."""
        if name in self.file.changing and any(map(_is_data, value)):
            return UNKNOWN
        return value

    def visible(self) -> Value:
        """All that any local variable in sight may be."""
        return either([*self.names.values(), self.outer.visible() if self.outer else ()])

    def is_own(self, name: str) -> bool:
        """Whether `name` is a local variable or one of a closure, which no other module can set."""
        if name in self.names:
            return True
        return self.outer.is_own(name) if self.outer else name in self.function.__code__.co_freevars

    def existing(self, name: str) -> object:
        """The object that a free, global or built-in name stands for now, or `ABSENT`."""
        function = self.function
        if name in function.__code__.co_freevars and function.__closure__:
            try:
                return function.__closure__[function.__code__.co_freevars.index(name)].cell_contents
            except ValueError:  # not assigned yet
                return ABSENT
        return function.__globals__.get(name, getattr(builtins, name, ABSENT))


def _is_data(atom: object) -> bool:
    if isinstance(atom, Known):
        return atom.is_plain or is_a(atom.value, FunctionType)
    return isinstance(atom, Record | Series)


def merged(paths: list[Names]) -> Names:
    """The names after any one of several paths."""
    names = dict(paths[0])
    for path in paths[1:]:
        for name, value in path.items():
            if names.setdefault(name, value) is not value:
                names[name] = either([names[name], value])
    return names
