"""What the functions of Python and foldgraph that nodes commonly call do."""

from __future__ import annotations

import asyncio
import copy
import dataclasses
import functools
import operator
import sys
import typing

from foldgraph._check.reading.methods import Methods
from foldgraph._check.reading.scope import Scope
from foldgraph._check.reading.values import (
    NONE,
    TRUE_OR_FALSE,
    UNKNOWN,
    Arguments,
    Bound,
    Commanding,
    Item,
    Known,
    Record,
    Sending,
    Series,
    Value,
    either,
    plain,
    truth,
)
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
