"""Views: the keys that one reader sees, in the shape of its schema."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

from foldgraph._collector import uncollected
from foldgraph._state.fold import State
from foldgraph._state.layout import Layout
from foldgraph._state.schema import ROOT, Field, is_model, schema_class
from foldgraph._wording import nearest, schema_name, type_name
from foldgraph.managed.base import Scratchpad


class View:
    """Builds what a node, a router or the caller is given.

    Attributes:
        read: Gives the view of a state, given the numbers of the step and of the last allowed.
    """

    __slots__ = ("schema", "keys", "key_set", "managed", "build", "read", "_layout")

    def __init__(self, schema: Any, fields: Mapping[str, Field], layout: Layout) -> None:
        self.schema = schema_class(schema)
        self.keys = tuple(name for name in fields if name in layout.fields)
        self.key_set = frozenset(self.keys)
        self.managed = {name: layout.managed[name] for name in fields if name in layout.managed}
        self._layout = layout
        # From the values, and the state that they were picked from.
        self.build: Callable[[dict[str, Any], State], Any] | None = None
        if ROOT in fields:
            self.build = lambda picked, _: picked.get(ROOT)
        elif is_model(self.schema):
            validator = layout.validator(self.schema)
            foreign = frozenset(fields) - layout.validated_as(self.schema, self.keys)
            self.build = lambda picked, state: validator.build(
                picked, foreign | state.unvalidated, state.settled is validator
            )
        elif dataclasses.is_dataclass(self.schema):
            self.build = _dataclass_builder(self.schema)
        self.read: Callable[[State, int, int], Any] = self._built if self.build else self.entries

    def _built(self, state: State, step: int, stop: int) -> Any:
        assert self.build is not None
        return self.build(self.entries(state, step, stop), state)

    def entries(self, state: State, step: int, stop: int) -> dict[str, Any]:
        """The keys of the view that have a value."""
        picked = state.picked(self.keys)
        if self.managed:
            picked |= {key: each.get(Scratchpad(step, stop)) for key, each in self.managed.items()}
        return picked

    def explain(self, error: BaseException, given: Any, reader: str) -> None:
        """Add a note to `error` if it comes of reading a key that this view hides or lacks."""
        if isinstance(error, AttributeError) and error.obj is given:
            key = error.name
        elif type(error) is KeyError and len(error.args) == 1 and isinstance(given, dict):
            key = error.args[0]
        else:
            return
        fields = self._layout.fields
        if isinstance(error, AttributeError) and isinstance(given, dict):
            if key in fields:
                error.add_note(f"The state of {reader} is a dict: write state[{key!r}].")
            return
        if not isinstance(key, str) or (isinstance(given, dict) and key in given):
            return
        field = fields.get(key)
        if field is None:
            if meant := nearest(key, self.keys):
                error.add_note(f"The state has no key {key!r}; did {reader} mean {meant!r}?")
            return
        if key in self.key_set:
            error.add_note(
                f"{key!r} had no value when {reader} ran: neither the input nor an earlier node "
                f"wrote it. Pass it in, give it a default, or read it with .get({key!r})."
            )
        else:
            error.add_note(
                f"{key!r} is a key of the graph, but {reader} sees only the keys of its view, "
                f"{schema_name(self.schema)}. Add `{key}: {type_name(field.annotation)}` to "
                f"{self.schema.__name__}, or annotate the state with a schema that has it."
            )


class BareView(View):
    """The view of a reader that is given the value of one key, and no dict around it."""

    __slots__ = ()

    def __init__(self, field: Field, layout: Layout) -> None:
        super().__init__(dict, {field.name: field}, layout)
        self.build = lambda picked, _: picked.get(field.name)
        self.read = self._built

    def explain(self, error: BaseException, given: Any, reader: str) -> None:
        """The keys that it failed to find are not those of the state."""


def _dataclass_builder(cls: Any) -> Callable[[dict[str, Any], State], Any]:
    set_later = [field.name for field in dataclasses.fields(cls) if not field.init]

    def build(picked: dict[str, Any], _: State) -> Any:
        if not set_later:
            return cls(**picked)
        later = {name: picked.pop(name) for name in set_later if name in picked}
        instance = cls(**picked)
        for name, value in later.items():
            object.__setattr__(instance, name, value)
        return instance

    if hasattr(cls, "__pydantic_validator__"):  # it copies every container as it validates
        return functools.partial(uncollected, build)
    return build
