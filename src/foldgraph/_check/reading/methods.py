"""Attributes, and the methods of dicts, lists and schemas."""

from __future__ import annotations

import dataclasses
import functools
from contextlib import nullcontext
from typing import Any

from foldgraph._check.reading import hints, live
from foldgraph._check.reading.containers import Containers
from foldgraph._check.reading.source import MUTATORS
from foldgraph._check.reading.values import (
    NONE,
    UNKNOWN,
    Arguments,
    Commanding,
    Item,
    Known,
    Method,
    Part,
    Record,
    Series,
    Value,
    either,
    plain,
    truth,
)
from foldgraph._engine.plan import Compiled
from foldgraph._state.schema import is_model

_SURELY_MUTATORS = ("append", "extend", "setdefault")
"""Those that mean an edit even where the annotation does not say what they are called on."""
_GIVE_NONE = ("append", "extend", "insert", "remove", "clear", "sort", "reverse", "update", "add")
TEXT_METHODS = ("lower", "upper", "strip", "format", "replace", "removeprefix", "removesuffix")
_CONTAINER_METHODS = MUTATORS | {"get", "copy", "items", "keys", "values", "index", "count"}


class Methods(Containers):
    """The layer of a reader that gets attributes and calls built-in methods."""

    def attribute(self, owner: Value, name: str) -> Value:
        """`owner.name`."""
        with self.reading(owner) if len(owner) > 1 else nullcontext():
            found = [self._attribute(atom, name) for atom in owner]
        # One method for all the containers, so that an edit can tell what else its owner may be.
        if any(each is None for each in found):
            containers = tuple(atom for atom in owner if not isinstance(atom, Known))
            found.append((Method(containers, name),))
        return either(each for each in found if each) or UNKNOWN

    def _attribute(self, owner: object, name: str) -> Value | None:
        if isinstance(owner, Known):
            return self._existing_attribute(owner, name)
        if isinstance(owner, Record):
            if owner.shape:
                return self._instance_attribute(owner, owner.shape, name)
            return None if hasattr(dict, name) else self._field(owner, name)
        if isinstance(owner, Part):
            if name in _CONTAINER_METHODS:
                return None
            annotation = hints.inner(owner.annotation, name)
            # Anything but a declared field may be a property that gives a fresh object.
            return UNKNOWN if annotation is Any else (Part(owner.key, annotation),)
        if isinstance(owner, Commanding) and name in ("update", "goto"):
            return owner.update if name == "update" else owner.goto
        return None if isinstance(owner, Series) else UNKNOWN

    def _existing_attribute(self, owner: Known, name: str) -> Value:
        thing = owner.value
        if thing is None:
            return ()
        if live.is_a(thing, Compiled) and thing not in self.trace.graphs:
            self.trace.graphs.append(thing)
        if live.is_a(thing, str) and name in TEXT_METHODS:
            return (Method((owner,), name),)
        return self._computed(type(thing), name, owner) or live.attribute(thing, name, self.place)

    def _computed(self, cls: type, name: str, instance: object) -> Value | None:
        found = live.static(cls, name)
        if type(found) not in (property, functools.cached_property):
            return None
        getter = found.fget if type(found) is property else found.func
        return self.call(live.lift(getter, self.place), Arguments([(instance,)]))

    def _instance_attribute(self, owner: Record, cls: Any, name: str) -> Value | None:
        if name in (cls.model_fields if is_model(cls) else cls.__dataclass_fields__):
            return self._field(owner, name)
        found = live.static(cls, name)
        if name in ("model_dump", "model_copy", "dict", "copy") and live.is_library(found):
            return None
        if found is not live.ABSENT and not name.startswith("__"):
            computed = self._computed(cls, name, owner)
            return computed or live.member(found, (owner,), cls, self.place)
        if name.startswith("_") or _makes_attributes(cls):
            self.escape((owner,), edited=name == "__dict__")
            return UNKNOWN
        return None if name == "get" else self._field(owner, name)

    def _field(self, owner: Record, name: str) -> Value:
        return self.get((owner,), (Known(name),), "attribute") or UNKNOWN

    def copy_of(self, source: Value, *, deep: bool = False, as_dict: bool = False) -> Value:
        """A copy of a dict, a list or the state."""
        copies: list[object] = []
        for atom in source:
            if isinstance(atom, Record):
                copy = self.record()
                self.merge(copy, (atom,))
                copy.shape = None if as_dict else atom.shape
                if as_dict and is_model(atom.shape):
                    copy.open |= bool(live.static(atom.shape, "__pydantic_computed_fields__"))
                if deep:
                    copy.shares = False
                    for key, entry in copy.entries.items():
                        copy.entries[key] = dataclasses.replace(entry, value=UNKNOWN)
                copies.append(copy)
            elif isinstance(atom, Series) and not deep:
                copies.append(Series(self.now(), list(atom.items)))
            else:
                copies += UNKNOWN
        return tuple(copies)

    def update(self, owner: Value, arguments: Arguments) -> Value:
        """Do `owner.update(...)`, and give `owner`."""
        for atom in owner:
            if isinstance(atom, Record):
                self.merge(atom, arguments.get(0))
                for name, value in arguments.named.items():
                    self.put((atom,), (Known(name),), value)
        return owner

    def call_method(self, method: Method, arguments: Arguments) -> Value:
        """The result of calling a built-in method."""
        name = method.name
        if name in MUTATORS and any(_is_edited_by(atom, name) for atom in method.owner):
            self.edit_inside(method.owner)
        results = []
        for atom in method.owner:
            result = None
            if isinstance(atom, Record):
                with self.reading(method.owner):
                    result = self._record_method(atom, name, arguments)
            elif isinstance(atom, Series):
                result = self._series_method(atom, name, arguments)
            elif isinstance(atom, Part):
                result = self._part_method(atom, name, arguments)
                if name in _GIVE_NONE and _is_edited_by(atom, name):
                    result = NONE
            elif isinstance(atom, Known):
                result = self._text_method(atom, name, arguments)
            if result is None:
                self.escape((atom,))
                self.escape(arguments.atoms, edited=False, lent=True)
            results.append(result or UNKNOWN)
        return either(results)

    def _record_method(self, record: Record, name: str, arguments: Arguments) -> Value | None:
        owner, key = (record,), arguments.get(0)
        match name:
            case "get":
                return either([self.get(owner, key, "get"), arguments.get(1)])
            case "pop" | "setdefault":
                with self.setting(catching=True):
                    found = either([self.get(owner, key, "get"), arguments.get(1)])
                if name == "pop":
                    self.remove(owner, key)
                else:
                    with self.setting(branched=self.now()):
                        self.put(owner, key, arguments.get(1))
                    self.read_whole(record)
                return found
            case "clear" | "popitem":
                self.remove(owner, UNKNOWN)
                return UNKNOWN
            case "update":
                self.update(owner, arguments)
                return NONE
            case "copy" | "model_copy" if arguments.named.keys() <= {"deep", "update"}:
                copy = self.copy_of(owner, deep=truth(arguments.get(-1, "deep")) is not False)
                return self.update(copy, Arguments([arguments.get(-1, "update")]))
            case "model_dump" | "dict" if not arguments.named:
                return self.copy_of(owner, deep=True, as_dict=True)
            case "keys":
                return self.series_of(self.elements(owner))
            case "values":
                return self.series_of(self.get(owner, UNKNOWN))
            case "items":
                # Pairs are often gone through to leave out those without a value.
                empty = {key for key, each in record.entries.items() if truth(each.value) is False}
                keys = tuple(
                    dataclasses.replace(atom, doubtful=True)
                    if isinstance(atom, Known) and atom.key in empty
                    else atom
                    for atom in self.elements(owner)
                )
                return self.pairs(keys, self.get(owner, UNKNOWN))
        return None

    def pairs(self, first: Value, second: Value) -> Value:
        """A new list of any number of pairs."""
        return self.series_of((Series(0, [Item(first), Item(second)]),))

    def _series_method(self, series: Series, name: str, arguments: Arguments) -> Value | None:
        match name:
            case "append":
                self.append(series, Item(arguments.get(0)))
            case "extend":
                self.extend(series, arguments.get(0))
            case "copy":
                return self.copy_of((series,))
            case "index" | "count":
                return UNKNOWN
            case _:
                return None
        return NONE

    def _part_method(self, part: Part, name: str, arguments: Arguments) -> Value | None:
        if hints.is_resource(part.annotation):
            return None
        match name:
            case "get" | "setdefault":
                return either([self.get((part,), arguments.get(0)), arguments.get(1)])
            case "values":
                return self.series_of(self.get((part,), UNKNOWN))
            case "items":
                return self.pairs(UNKNOWN, self.get((part,), UNKNOWN))
        return None

    def _text_method(self, text: Known, name: str, arguments: Arguments) -> Value:
        self.escape(arguments.atoms, edited=False)
        given = [plain(each) or [] for each in arguments.positional]
        words = [each[0].value for each in given if len(each) == 1 and type(each[0].value) is str]
        if len(words) < len(given) or arguments.named or arguments.more:
            return UNKNOWN
        try:
            return (Known(getattr(text.key, name)(*words), self.place, text.doubtful),)
        except (LookupError, TypeError, ValueError, AttributeError):
            return UNKNOWN


def _is_edited_by(atom: object, method: str) -> bool:
    if not isinstance(atom, Part):
        return False
    unknown = hints.class_of(atom.annotation) is None
    return method in _SURELY_MUTATORS if unknown else hints.is_container(atom.annotation)


def _makes_attributes(cls: Any) -> bool:
    """Whether instances may have attributes that the class does not declare."""
    hooks = [live.static(cls, name) for name in ("__getattr__", "__post_init__", "model_post_init")]
    allows_extra = is_model(cls) and cls.model_config.get("extra") == "allow"
    return allows_extra or not all(map(live.is_library, hooks))
