"""Following calls: into the user's functions, and to those whose effect is known."""

from __future__ import annotations

import ast
import asyncio
import copy
import dataclasses
import functools
import operator
import sys
import typing
from abc import abstractmethod
from collections.abc import Mapping
from types import FunctionType
from typing import Any

from typing_extensions import is_typeddict

from foldgraph._check.reading import live
from foldgraph._check.reading.containers import Methods
from foldgraph._check.reading.scope import Names, Scope
from foldgraph._check.reading.source import Sources
from foldgraph._check.reading.values import (
    ANYTHING,
    MADE_ELSEWHERE,
    NONE,
    TRUE_OR_FALSE,
    UNKNOWN,
    Arguments,
    Bound,
    Closure,
    Commanding,
    Item,
    Known,
    Method,
    Record,
    Sending,
    Series,
    Value,
    either,
    kind_of,
    plain,
    truth,
)
from foldgraph._engine.callee import INJECTED
from foldgraph._state.schema import is_model
from foldgraph._wording import Place
from foldgraph.types import Command, Overwrite, Send, interrupt

FAMILIAR = {
    id(function): name
    for name, functions in {
        "command": [Command],
        "send": [Send],
        "overwrite": [Overwrite],
        "interrupt": [interrupt],
        "stop": [input, sys.exit],
        "dict": [dict],
        "list": [list, tuple],
        "shuffled": [set, frozenset, sorted, reversed],
        "enumerate": [enumerate],
        "copy": [copy.copy],
        "deepcopy": [copy.deepcopy],
        "asdict": [dataclasses.asdict],
        "replace": [dataclasses.replace],
        "partial": [functools.partial],
        "cast": [typing.cast],
        "in_thread": [asyncio.to_thread],
        "getattr": [getattr],
        "hasattr": [hasattr],
        "setattr": [setattr],
        "setitem": [operator.setitem],
        "shape": [isinstance, type],
        "look": [print, len, bool, id],
        "expose": [vars, next, iter, filter, zip, min, max],
        "dynamic": [locals, eval, exec],
    }.items()
    for function in functions  # type: ignore[attr-defined]
}


class Familiar(Methods):
    """The layer of a reader that knows some functions without reading them."""

    scope: Scope

    def give_up(self, arguments: Arguments) -> Value:
        """The result of a call of the user's code that cannot be followed."""
        self.trace.blind = True
        self.escape(arguments.atoms)
        return UNKNOWN

    def familiar(self, name: str, arguments: Arguments) -> Value:
        """The result of calling one of `FAMILIAR`."""
        first, second = arguments.get(0, "node"), arguments.get(1, "arg")
        match name:
            case "command":
                update, goto, graph = (arguments.get(-1, k) for k in ("update", "goto", "graph"))
                return (Commanding(update, goto, truth(graph), self.place),)
            case "send":
                self.trace.sends.append(Sending(first, second, self.place))
                return (self.trace.sends[-1],)
            case "overwrite":
                return (Known(Overwrite),)
            case "dict":
                return self.update((self.record(),), arguments)
            case "list" | "shuffled":
                series = Series(self.now())
                self.extend(series, arguments.get(0, default=()))
                if name == "shuffled":
                    series.items = [Item(item.value, False, item.many) for item in series.items]
                return (series,)
            case "enumerate":
                return self.pairs(UNKNOWN, self.elements(first))
            case "copy" | "deepcopy" | "asdict":
                return self.copy_of(first, deep=name != "copy", as_dict=name == "asdict")
            case "replace":
                changes = Arguments([], arguments.named, arguments.more)
                return self.update(self.copy_of(first), changes)
            case "partial" | "in_thread":
                rest = Arguments(arguments.positional[1:], arguments.named, arguments.more)
                return (Bound(first, rest),) if name == "partial" else self.call(first, rest)
            case "cast":
                return second
            case "setattr" | "setitem":
                self.put(first, second, arguments.get(2))
                return NONE
            case "getattr" if names := plain(second):
                with self.setting(catching=self.catching or len(arguments.positional) > 2):
                    found = [self.attribute(first, str(each.key)) for each in names]
                return either([*found, arguments.get(2, default=())])
            case "hasattr" | "shape":
                self.generic |= self.probe(first, second)
                return UNKNOWN if len(arguments.positional) < 2 else TRUE_OR_FALSE
            case "look":
                return UNKNOWN
            case "dynamic":
                return self.give_up(Arguments([self.scope.visible()]))
        self.trace.pauses |= name == "interrupt"
        self.trace.stops |= name == "stop"
        self.escape(arguments.atoms, edited=name in ("expose", "getattr"))
        return UNKNOWN

    def probe(self, owner: Value, key: Value) -> bool:
        """Note a test for `key`, and say whether `owner` may be the state."""
        if not any(isinstance(atom, Record) and atom.has_state for atom in owner):
            return False
        self.trace.probed.update(str(each.key) for each in plain(key) or ())
        return True


# The functions of Python and foldgraph that nodes commonly call


_DEEPEST = 12
_MOST_CALLS = 150
"""For one node. Any further call counts as unknown, so that a check stays quick."""


class Calls(Familiar):
    """The layer of a reader that makes calls.

    Attributes:
        home: The installed packages whose functions are followed, as the user's own are.
    """

    def __init__(self, sources: Sources, key_types: Mapping[str, Any], place: Place) -> None:
        super().__init__(key_types, place)
        self.sources = sources
        self.home: set[str] = set()
        self._stack: list[ast.AST] = []
        self._calls = 0

    @abstractmethod
    def run(self, scope: Scope) -> Value:
        """Read a function's body, and give all that it may return."""

    def call(self, function: Value, arguments: Arguments) -> Value:
        """The result of a call."""
        if len(function) == 1:
            return self._call(function[0], arguments) or UNKNOWN
        with self.setting(branched=self.now()):
            return either(self._call(atom, arguments) for atom in function) or UNKNOWN

    def _call(self, callee: object, arguments: Arguments) -> Value:
        if isinstance(callee, Bound):
            return self.call(callee.function, arguments.after(callee.arguments))
        if isinstance(callee, Method):
            return self.call_method(callee, arguments)
        if isinstance(callee, Closure):
            outer = callee.scope
            scope = Scope(outer.file, callee.definition, outer.function, outer)
            return self._enter(scope, callee.defaults, arguments)
        if isinstance(callee, Known):
            return self._call_existing(callee.value, arguments) if callee.value is not None else ()
        self.trace.blind |= any(isinstance(a, Record) and a.has_state for a in arguments.atoms)
        self.escape(arguments.atoms)
        return UNKNOWN

    def _call_existing(self, thing: Any, arguments: Arguments) -> Value:
        if id(thing) in FAMILIAR:
            return self.familiar(FAMILIAR[id(thing)], arguments)
        if live.is_a(thing, type):
            return self._construct(thing, arguments)
        foreign = live.is_library(thing)
        own = thing.__dict__ if type(thing) is FunctionType else {}
        wrapped = own.get("__wrapped__", live.ABSENT) if own else live.static(thing, "__wrapped__")
        # A library's decorator retries, traces or caches. `singledispatch` picks another function.
        if foreign and wrapped is not live.ABSENT and "dispatch" not in own:
            return self.call(live.lift(wrapped, self.place), arguments)
        if not self._stack:
            self.home.add(live.package_of(thing))
        if foreign and live.package_of(thing) not in self.home:
            return self._call_library(thing, arguments)
        if type(thing) is not FunctionType:
            method = live.static(type(thing), "__call__")
            if type(method) is FunctionType:
                return self._call_existing(method, arguments.after(Arguments([(Known(thing),)])))
        elif found := self.sources.find(thing):
            return self._follow(Scope(*found, thing), arguments)
        return self.give_up(arguments)

    def _follow(self, scope: Scope, arguments: Arguments) -> Value:
        """Read a function, unless a call like this one has turned out to tell nothing."""
        trace, kind = self.trace, (scope.function, kind_of(arguments))
        if kind in self.sources.inert:
            stops, blind = self.sources.inert[kind]
            trace.stops |= stops
            trace.blind |= blind
            self.escape(arguments.atoms)
            return (ANYTHING, MADE_ELSEWHERE)
        before = trace.extent
        result = self._enter(scope, self._defaults(scope.function, arguments), arguments)
        opaque = ANYTHING in result and set(result) <= {ANYTHING, MADE_ELSEWHERE, *NONE}
        complete = self._calls <= _MOST_CALLS and not trace.pauses
        if opaque and complete and kind[1] is not None and trace.extent == before:
            self.sources.inert[kind] = (trace.stops, trace.blind)
        return result

    def _call_library(self, thing: Any, arguments: Arguments) -> Value:
        atoms = arguments.atoms
        callbacks = [atom for atom in atoms if self._is_callback(atom)]
        self.trace.blind |= any(isinstance(atom, Known) for atom in callbacks)
        self.escape(atoms, edited=bool(callbacks), lent=not live.is_standard(thing))
        return UNKNOWN

    def _is_callback(self, atom: object) -> bool:
        if isinstance(atom, Known):
            return atom.value is Send or type(atom.value) is FunctionType
        return isinstance(atom, Closure | Bound)

    def _defaults(self, function: FunctionType, arguments: Arguments) -> Names:
        code = function.__code__
        names = reversed(code.co_varnames[: code.co_argcount])
        defaults = dict(zip(names, reversed(function.__defaults__ or ()), strict=False))
        defaults |= function.__kwdefaults__ or {}
        # The engine supplies some parameters of a node, whatever their defaults.
        is_node = any(isinstance(atom, Record) and atom.is_given for atom in arguments.atoms)
        return {
            name: live.lift(value, self.place)
            for name, value in defaults.items()
            if not (name in INJECTED and (is_node or not self._stack))
        }

    def _enter(self, scope: Scope, defaults: Names, arguments: Arguments) -> Value:
        definition = scope.definition
        self._calls += 1
        if (
            self._calls > _MOST_CALLS
            or len(self._stack) > _DEEPEST
            or self._stack.count(definition) > 2  # one decorator's wrapper may be there twice
            or definition in scope.file.generators
        ):
            captured = scope.outer.visible() if scope.outer else ()
            self.escape(tuple(atom for atom in captured if isinstance(atom, Record | Series)))
            return self.give_up(arguments)
        self._bind(scope, defaults, arguments)
        self._stack.append(definition)
        result = self.run(scope)
        self._stack.pop()
        return result

    def _bind(self, scope: Scope, defaults: Names, arguments: Arguments) -> None:
        signature, named = scope.definition.args, dict(arguments.named)
        positional = [each.arg for each in (*signature.posonlyargs, *signature.args)]
        scope.names = dict(zip(positional, arguments.positional, strict=False))
        for name in [*positional, *(each.arg for each in signature.kwonlyargs)]:
            if name not in scope.names:
                default = UNKNOWN if arguments.more else defaults.get(name, UNKNOWN)
                scope.names[name] = named.pop(name, default)
        if signature.vararg:
            rest = [Item(each) for each in arguments.positional[len(positional) :]]
            rest += [Item(UNKNOWN, sure=False)] * arguments.more
            scope.names[signature.vararg.arg] = (Series(self.now(), rest),)
        if signature.kwarg:
            keywords = Arguments([], named, arguments.more)
            scope.names[signature.kwarg.arg] = self.update((self.record(),), keywords)

    def _construct(self, cls: Any, arguments: Arguments) -> Value:
        if is_typeddict(cls):
            return self.familiar("dict", arguments)
        if is_model(cls):
            fields = cls.model_fields.keys()
        else:
            fields = getattr(cls, "__dataclass_fields__", {}).keys()
        if fields and fields <= self.key_types.keys() and not arguments.positional:
            instance = self.record()
            instance.shape, instance.lent = cls, True  # its defaults are written too
            return self.update((instance,), arguments)
        if live.is_library(cls):
            return self._call_library(cls, arguments)
        self.escape(arguments.atoms)
        return UNKNOWN
