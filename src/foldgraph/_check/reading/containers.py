"""Making, reading and editing dicts, lists and the state, and noting what touches the state."""

from __future__ import annotations

import dataclasses
import functools
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from foldgraph._check.reading import hints, live
from foldgraph._check.reading.source import MUTATORS
from foldgraph._check.reading.trace import Access, Edit, Read, Trace
from foldgraph._check.reading.values import (
    ANYTHING,
    NONE,
    UNKNOWN,
    Arguments,
    Bound,
    Closure,
    Commanding,
    Entry,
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
from foldgraph._wording import Place


class Containers(ABC):
    """The lowest layer of a reader, which knows no syntax.

    Attributes:
        place: The line being read.
        branched: When the innermost condition began. To edit something older is conditional.
        looped: When the innermost loop began. To add to something older may happen many times.
        breaking: Whether that loop has a `break`, and so may add only once.
        catching: Whether a missing key would be caught by name.
        handling: Whether an exception is being handled.
        generic: Whether the code has asked what kind of object the state is, and so is written
            for other inputs too.
    """

    def __init__(self, key_types: Mapping[str, Any], place: Place) -> None:
        self.key_types = key_types
        self.place = place
        self.trace = Trace()
        self.clock = 1
        self.branched = self.looped = 0
        self.breaking = self.catching = self.handling = self.generic = False

    @abstractmethod
    def call(self, function: Value, arguments: Arguments) -> Value:
        """The result of a call."""

    def now(self) -> int:
        """A moment later than all before it."""
        self.clock += 1
        return self.clock

    @contextmanager
    def setting(self, **attributes: object) -> Iterator[None]:
        """Change some of the reader's attributes for a while."""
        before = {name: getattr(self, name) for name in attributes}
        vars(self).update(attributes)
        yield
        vars(self).update(before)

    def reading(self, owner: Value) -> AbstractContextManager[None]:
        """While `owner` is read. If it may be something else than the state, so may the key."""
        mixed = not all(isinstance(atom, Record) and atom.has_state for atom in owner)
        return self.setting(catching=self.catching or mixed)

    def record(self) -> Record:
        """A new, empty dict."""
        return Record(self.now(), fallback=self.handling)

    def series_of(self, value: Value) -> Value:
        """A new list of any number of `value`."""
        return (Series(self.now(), [Item(value, sure=False, many=True)]),)

    def get(self, owner: Value, key: Value, access: Access = "item") -> Value:
        """`owner[key]`. For a key that `owner` surely lacks, no alternative at all."""
        return either(self._get(atom, plain(key), access) for atom in owner)

    def _get(self, owner: object, keys: list[Known] | None, access: Access) -> Value:
        only = keys[0].key if keys and len(keys) == 1 else None
        if isinstance(owner, Part):
            return (Part(owner.key, hints.inner(owner.annotation, only)),)
        if isinstance(owner, Series):
            if (
                type(only) is int
                and owner.is_exact
                and -len(owner.items) <= only < len(owner.items)
            ):
                return self._current(owner, owner.items[only].value)
            return self._current(owner, self.elements((owner,)))
        if not isinstance(owner, Record):
            return UNKNOWN
        if keys is None:
            self.read_whole(owner)
            found = [entry.value for entry in owner.entries.values()]
        else:
            several = len(keys) > 1 and access == "get"
            found = [self._entry(owner, key, access, key.doubtful or several) for key in keys]
        if owner.open or (owner.has_state and keys is None):
            found.append(UNKNOWN)
        return self._current(owner, either(found))

    def _current(self, owner: Record | Series, value: Value) -> Value:
        # A loop is read once, so an earlier round may have stored what is not seen yet.
        return either([value, UNKNOWN]) if 0 < owner.born < self.looped else value

    def _entry(self, owner: Record, key: Known, access: Access, guarded: bool) -> Value:
        name, entry = key.key, owner.entries.get(key.key)
        if not (owner.has_state and isinstance(name, str)):
            return entry.value if entry else ()
        for edit in self.trace.edits:
            edit.read_back |= edit.key == name
        if entry and entry.sure:
            return entry.value
        guarded |= self.catching or self.generic or owner.open or entry is not None
        misspelt = (access == "attribute") != (owner.shape is not None)
        self.trace.reads.append(Read(name, self.place, access, guarded, misspelt))
        own = (Part(name, self.key_types.get(name, Any)),) if owner.shares else UNKNOWN
        return either([own, entry.value]) if entry else own

    def read_whole(self, owner: Record) -> None:
        """Note that any key of `owner` may be read."""
        if owner.has_state:
            self.trace.reads_more = True
            for edit in self.trace.edits:
                edit.passed_on = True

    def elements(self, value: Value) -> Value:
        """What iterating over `value` gives."""
        return either(self._elements(atom) for atom in value)

    def _elements(self, atom: object) -> Value:
        if isinstance(atom, Series):
            return either(item.value for item in atom.items)
        if isinstance(atom, Part) and hints.class_of(atom.annotation) is not dict:
            return (Part(atom.key, hints.inner(atom.annotation)),)
        if isinstance(atom, Record):
            self.read_whole(atom)
            keys = tuple(Known(key, e.place, e.doubtful) for key, e in atom.entries.items())
            return (*keys, ANYTHING) if atom.open or atom.lent or atom.has_state else keys
        return UNKNOWN

    def put(self, owner: Value, key: Value, value: Value, *, augmented: bool = False) -> None:
        """`owner[key] = value`."""
        self.edit_inside(owner)
        keys = plain(key)
        for atom in owner:
            if isinstance(atom, Record) and keys:
                for each in keys:
                    entry = Entry(value, self.place, len(keys) == 1, each.doubtful)
                    self._store(atom, each.key, entry, augmented)
            elif isinstance(atom, Series):
                self.reorder(atom)
                atom.items.append(Item(value, sure=False))
            else:
                self.escape(value)
                if isinstance(atom, Record):
                    atom.open = True

    def _store(self, owner: Record, key: Hashable, entry: Entry, augmented: bool = False) -> None:
        if owner.is_given and isinstance(key, str) and not entry.doubtful:
            self.trace.edits.append(Edit(key, self.place, "augmented" if augmented else "assigned"))
        if not entry.sure or owner.born < self.branched:
            old = owner.entries.get(key)
            value = either([old.value, entry.value]) if old else entry.value
            entry = dataclasses.replace(entry, value=value, sure=bool(old and old.sure))
        owner.entries[key] = entry

    def merge(self, target: Record, source: Value) -> None:
        """`target.update(source)`."""
        for atom in source:
            if isinstance(atom, Record):
                for key, entry in list(atom.entries.items()):
                    everywhere = all(
                        isinstance(each, Record) and key in each.entries for each in source
                    )
                    sure = entry.sure and everywhere
                    self._store(target, key, dataclasses.replace(entry, sure=sure))
                target.open |= atom.open
                target.lent |= atom.lent
                if atom.has_state:
                    target.has_state, target.shares = True, atom.shares
            elif not (isinstance(atom, Known) and atom.value is None):
                self.escape((atom,))
                target.open = True

    def remove(self, owner: Value, key: Value) -> None:
        """`del owner[key]`."""
        self.edit_inside(owner)
        keys = plain(key)
        for atom in owner:
            if isinstance(atom, Series):
                self.reorder(atom)
            elif isinstance(atom, Record):
                for name in [each.key for each in keys] if keys else list(atom.entries):
                    entry = atom.entries.pop(name, None)
                    if entry and not (keys and len(keys) == 1 and atom.born > self.branched):
                        atom.entries[name] = dataclasses.replace(entry, sure=False, doubtful=True)
                atom.lent |= atom.has_state

    def reorder(self, series: Series) -> None:
        """Note that items of `series` may have moved or gone."""
        series.items = [Item(item.value, sure=False) for item in series.items]

    def append(self, series: Series, item: Item) -> None:
        """Add an item, as surely and as often as this line runs."""
        sure = item.sure and series.born > self.branched
        repeated = series.born < self.looped and not self.breaking
        series.items.append(Item(item.value, sure, item.many or repeated))

    def extend(self, series: Series, source: Value) -> None:
        """Add the items of `source`."""
        for atom in source:
            if isinstance(atom, Series):
                for item in list(atom.items):
                    self.append(series, Item(item.value, item.sure and len(source) == 1, item.many))
            else:
                self.append(series, Item(self._elements(atom), sure=False, many=True))

    def edit_inside(self, owner: Value) -> None:
        """Note an edit of `owner`, if that is a part of the state and cannot be a copy of one."""
        if any(map(_may_be_copy, owner)):
            return
        for atom in owner:
            if isinstance(atom, Part) and not hints.is_resource(atom.annotation):
                self.trace.edits.append(Edit(atom.key, self.place, "inside"))

    def escape(self, value: Value, *, edited: bool = True, lent: bool = False) -> None:
        """Note that `value` goes to code that is not read, which may call or look at all of it.

        Unknown code may have `edited` it in any way. A library that it is `lent` to seldom does.
        """
        pending, seen = list(value), set()
        while pending:
            atom = pending.pop()
            if atom in seen:
                continue
            seen.add(atom)
            if isinstance(atom, Record):
                self.read_whole(atom)
                atom.open |= edited
                atom.lent |= lent
                pending += either(entry.value for entry in atom.entries.values())
            elif isinstance(atom, Series):
                pending += self._elements(atom)
                if edited:
                    self.reorder(atom)
                    atom.items.append(Item(UNKNOWN, sure=False))
            elif isinstance(atom, Commanding):
                pending += [*atom.update, *atom.goto]
            elif isinstance(atom, Method):
                self.escape(atom.owner)
            elif isinstance(atom, Closure | Bound):
                with self.setting(branched=self.now(), looped=self.clock):
                    pending += self.call((atom,), Arguments(more=True))


def _may_be_copy(atom: object) -> bool:
    """Whether `atom` is more than the empty default of a `.get`."""
    if isinstance(atom, Series):
        return any(item.many for item in atom.items)
    return bool(atom.entries) if isinstance(atom, Record) else atom is ANYTHING


# Attributes, and the methods of dicts, lists and schemas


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
