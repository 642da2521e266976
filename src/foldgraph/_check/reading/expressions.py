"""The value of an expression, and what a test tells about the variables in it."""

from __future__ import annotations

import ast
import dataclasses
import itertools
from abc import abstractmethod
from collections.abc import Callable, Sequence

from foldgraph._check.reading import live
from foldgraph._check.reading.calls import Calls
from foldgraph._check.reading.containers import TEXT_METHODS
from foldgraph._check.reading.scope import Names
from foldgraph._check.reading.source import Definition
from foldgraph._check.reading.values import (
    ANYTHING,
    MADE_ELSEWHERE,
    TRUE_OR_FALSE,
    UNKNOWN,
    Arguments,
    Bound,
    Closure,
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
from foldgraph._wording import Place

MOST_ALTERNATIVES = 32


class Conditions(Calls):
    """The layer of a reader that evaluates tests."""

    @abstractmethod
    def value(self, node: ast.expr) -> Value:
        """All that `node` may evaluate to."""

    def split(self, test: ast.expr) -> tuple[Names | None, Names | None]:
        """The variables where `test` holds and where it fails; `None` for what cannot happen."""
        verdict = truth(self.value(test))
        names, outline = self.scope.names, self.scope.file.outline(test)
        used = outline.variables
        if verdict is not None:
            self.trace.assumed |= not (outline.is_simple and all(map(self.scope.is_own, used)))
            return (names, None) if verdict else (None, names)
        holds, fails = dict(names), dict(names)
        for name in sorted(used & names.keys()):
            if len(names[name]) > 1 and any(isinstance(a, Known | Record) for a in names[name]):
                holds[name], fails[name] = self._narrowed(test, name)
                if holds[name] != fails[name]:
                    self._forget_companions(name, holds, fails)
        return holds, fails

    def _narrowed(self, test: ast.expr, name: str) -> tuple[Value, Value]:
        """What a variable may be where `test` holds, and where it fails."""
        verdicts = {atom: self._verdict(test, name, atom) for atom in self.scope.names[name]}
        sides: dict[bool, list[object]] = {True: [], False: []}
        for atom, verdict in verdicts.items():
            for side in sides if verdict is None else [verdict]:
                if verdict is None and isinstance(atom, Known):
                    sides[side].append(dataclasses.replace(atom, doubtful=True))
                elif verdict is None and isinstance(atom, Record) and side in verdicts.values():
                    # The test sends another alternative this way, likely to tell the two apart.
                    sides[side].append(ANYTHING)
                else:
                    sides[side].append(atom)
        return tuple(sides[True]) or UNKNOWN, tuple(sides[False]) or UNKNOWN

    def _verdict(self, test: ast.expr, name: str, atom: object) -> bool | None:
        """How `test` goes if the variable `name` is `atom`."""
        names = self.scope.names
        if len(names[name]) > MOST_ALTERNATIVES or not isinstance(atom, Known | Record):
            return None
        self.scope.names = names | {name: (atom,)}
        with self.setting(catching=True, branched=self.now()):
            verdict = truth(self.value(test))
        self.scope.names = names
        return verdict

    def _forget_companions(self, tested: str, *sides: Names) -> None:
        """A flag may say which dict another variable holds, as after `ok, result = f()`."""
        for name, value in self.scope.names.items():
            records = [atom for atom in value if isinstance(atom, Record)]
            if name != tested and len(records) > 1:
                for record in records:
                    record.lent = True
                for side in sides:
                    side[name] = UNKNOWN

    def conditional(self, node: ast.IfExp) -> Value:
        """The value of `a if test else b`."""
        sides, results = self.split(node.test), []
        before = self.scope.names
        with self.setting(branched=self.branched if None in sides else self.now()):
            for names, branch in zip(sides, (node.body, node.orelse), strict=True):
                if names is not None:
                    self.scope.names = names
                    results.append(self.value(branch))
        self.scope.names = before
        return either(results)

    def short_circuit(self, nodes: Sequence[ast.expr], stops_at: bool) -> Value:
        """The value of `or`, which stops at a true operand, or of `and`."""
        first = self.value(nodes[0])
        if len(nodes) == 1 or truth(first) is stops_at:
            return first
        kept = tuple(atom for atom in first if truth((atom,)) in (stops_at, None))
        with self.setting(branched=self.now() if kept else self.branched):
            rest = self.short_circuit(nodes[1:], stops_at)
        return either([kept, rest])

    def compare(self, left: Value, operation: ast.cmpop, right: Value) -> Value:
        """The result of one comparison."""
        if isinstance(operation, ast.In | ast.NotIn):
            self.probe(right, left)
            match right:
                case (Series(is_exact=True) as series,) if not 0 < series.born < self.looped:
                    answers = {truth(_equal(left, item.value)) for item in series.items}
                    found = True in answers
                    holds = (Known(found),) if found or None not in answers else TRUE_OR_FALSE
                case (Record() as record,) if not 0 < record.born < self.looped:
                    holds = _has(record, left)
                case _:
                    holds = TRUE_OR_FALSE
        elif isinstance(operation, ast.Eq | ast.NotEq | ast.Is | ast.IsNot):
            holds = _equal(left, right)
        else:
            return TRUE_OR_FALSE
        return negated(holds) if isinstance(operation, ast.NotIn | ast.NotEq | ast.IsNot) else holds


def negated(value: Value) -> Value:
    """The value of `not value`."""
    verdict = truth(value)
    return TRUE_OR_FALSE if verdict is None else (Known(not verdict),)


def _equal(left: Value, right: Value) -> Value:
    answers = {_same(one, other) for one in left for other in right}
    return TRUE_OR_FALSE if len(answers) != 1 or None in answers else (Known(answers.pop()),)


def _same(one: object, other: object) -> bool | None:
    if isinstance(one, Known) and isinstance(other, Known) and one.is_plain and other.is_plain:
        return bool(one.value == other.value)
    if isinstance(other, Known) and other.value is None and one is not ANYTHING:
        return None if isinstance(one, Part) else False
    return None


def _has(record: Record, key: Value) -> Value:
    match plain(key):
        case [only] if only.key in record.entries:
            return (Known(True),) if record.entries[only.key].sure else TRUE_OR_FALSE
        case [_] if not (record.open or record.lent or record.has_state):
            return (Known(False),)
    return TRUE_OR_FALSE


# Deciding tests where possible, and narrowing the variables in their branches


_LOGGING = ("debug", "info", "warning", "error", "exception")
_RUNNING = ("invoke", "ainvoke", "stream", "astream", "format_messages", "format")
"""Methods that, on an object that is not known, are taken to be those of a logger or a chain."""


class Expressions(Conditions):
    """The layer of a reader that evaluates expressions."""

    @abstractmethod
    def assign(self, target: ast.expr, value: Value) -> None:
        """Bind `target` to `value`."""

    def at(self, node: ast.expr | ast.stmt) -> Place:
        """Move to the line of `node`."""
        self.place = Place(self.scope.file.name, node.lineno)
        return self.place

    def value(self, node: ast.expr) -> Value:
        """All that `node` may evaluate to."""
        return self._value(node) or UNKNOWN

    def _value(self, node: ast.expr) -> Value:
        match node:
            case ast.Constant():
                return (Known(node.value, self.at(node), literal=True),)
            case ast.Name():
                return self.scope.look_up(node.id, self.at(node))
            case ast.Attribute():
                return self._attribute_of(node)
            case ast.Call():
                return self._result_of(node)
            case ast.Subscript():
                return self._subscript(node)
            case ast.Dict():
                return self._dict(node)
            case ast.List() | ast.Tuple() | ast.Set():
                return (self._series(node.elts),)
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp():
                series = Series(self.now())
                self._each(node.generators, lambda: self.append(series, Item(self.value(node.elt))))
                return (series,)
            case ast.DictComp():
                made = (self.record(),)
                self._each(
                    node.generators,
                    lambda: self.put(made, self.value(node.key), self.value(node.value)),
                )
                return made
            case ast.IfExp():
                return self.conditional(node)
            case ast.BoolOp():
                return self.short_circuit(node.values, stops_at=isinstance(node.op, ast.Or))
            case ast.UnaryOp(op=ast.Not()):
                return negated(self.value(node.operand))
            case ast.Compare(ops=[operation], comparators=[right]):
                return self.compare(self.value(node.left), operation, self.value(right))
            case ast.BinOp():
                return self.combine(self.value(node.left), node.op, self.value(node.right))
            case ast.JoinedStr():
                return self._text([self.value(each) for each in node.values])
            case ast.FormattedValue(conversion=-1, format_spec=None) | ast.Await():
                return self.value(node.value)
            case ast.NamedExpr():
                self.assign(node.target, self.value(node.value))
                return self.scope.names[node.target.id]
            case ast.Lambda():
                return self.closure(node)
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.expr):
                self.escape(self.value(child), edited=False)
        return UNKNOWN

    def closure(self, node: Definition) -> Value:
        """The function that a nested `def` or `lambda` makes."""
        signature = node.args
        positional = reversed([*signature.posonlyargs, *signature.args])
        given = [
            *zip(positional, reversed(signature.defaults), strict=False),
            *zip(signature.kwonlyargs, signature.kw_defaults, strict=True),
        ]
        defaults = {each.arg: self.value(default) for each, default in given if default}
        return (Closure(node, self.scope, defaults),)

    def _result_of(self, node: ast.Call) -> Value:
        function, arguments = self.value(node.func), self._arguments(node)
        self.at(node)
        method = getattr(node.func, "attr", "")
        if method in _LOGGING and (function == UNKNOWN or _is_loggers(function)):
            return UNKNOWN
        if method in _RUNNING and function == UNKNOWN:
            self.escape(arguments.atoms, edited=False, lent=True)
            return (ANYTHING, MADE_ELSEWHERE)
        result = self.call(function, arguments)
        unknown = any(atom is ANYTHING or isinstance(atom, Method) for atom in function)
        if unknown and ANYTHING in result and method not in ("get", *TEXT_METHODS):
            return (*result, MADE_ELSEWHERE)
        return result

    def _attribute_of(self, node: ast.Attribute) -> Value:
        match node.value:
            case ast.Call(func=ast.Name(id="super"), args=[]):
                return self._inherited(node.attr)
        owner = self.value(node.value)
        self.at(node)
        found = self.attribute(owner, node.attr)
        existing = any(isinstance(atom, Known) for atom in owner)
        return self.scope.settled(node.attr, found) if existing else found

    def _inherited(self, name: str) -> Value:
        cls, instance = self.scope.existing("__class__"), next(iter(self.scope.names.values()), ())
        match instance:
            case (Known(value=thing),) if cls in (order := type(thing).__mro__):
                for base in order[order.index(cls) + 1 :]:
                    if name in vars(base):
                        return live.member(vars(base)[name], instance, type(thing), self.place)
        return UNKNOWN

    def _subscript(self, node: ast.Subscript) -> Value:
        owner, key = self.value(node.value), self.value(node.slice)
        self.at(node)
        if isinstance(node.slice, ast.Slice):
            # How many are left is not known, so a slice of `Send`s is no fan-out.
            rest = Series(self.now(), [Item(self.elements(owner), sure=False)])
            return (rest, ANYTHING)
        with self.reading(owner):
            return either(self._item(atom, key) for atom in owner)

    def _item(self, owner: object, key: Value) -> Value:
        if isinstance(owner, Record) and live.static(owner.shape, "__getitem__") is not live.ABSENT:
            method = live.lift(live.static(owner.shape, "__getitem__"), self.place)
            return self.call(method, Arguments([(owner,), key]))
        if isinstance(owner, Known) and owner.value is None:
            return ()
        return self.get((owner,), key)

    def _arguments(self, node: ast.Call) -> Arguments:
        arguments = Arguments()
        for item in self._series(node.args).items:
            arguments.more |= item.many or not item.sure
            if arguments.more:
                self.escape(item.value)
            else:
                arguments.positional.append(item.value)
        for keyword in node.keywords:
            match keyword.arg, self.value(keyword.value):
                case str(name), value:
                    arguments.named[name] = value
                case _, (Record(has_state=False, open=False, lent=False) as spread,) if all(
                    entry.sure for entry in spread.entries.values()
                ):
                    arguments.named |= {str(key): e.value for key, e in spread.entries.items()}
                case _, value:
                    self.escape(value, edited=False)
                    arguments.more = True
        return arguments

    def _series(self, nodes: Sequence[ast.expr]) -> Series:
        series = Series(self.now())
        for node in nodes:
            if isinstance(node, ast.Starred):
                self.extend(series, self.value(node.value))
            else:
                series.items.append(Item(self.value(node)))
        return series

    def _dict(self, node: ast.Dict) -> Value:
        record = self.record()
        for key, item in zip(node.keys, node.values, strict=True):
            if key is None:
                self.merge(record, self.value(item))
            else:
                name, value = self.value(key), self.value(item)
                self.at(key)
                self.put((record,), name, value)
        return (record,)

    def _each(self, loops: Sequence[ast.comprehension], produce: Callable[[], None]) -> None:
        before = dict(self.scope.names)
        once = all(map(_may_pick_one, loops))
        with self.setting(branched=self.now(), looped=self.looped if once else self.clock):
            for loop in loops:
                self.assign(loop.target, self.elements(self.value(loop.iter)) or UNKNOWN)
                for test in loop.ifs:
                    self.scope.names = self.split(test)[0] or self.scope.names
            produce()
        self.scope.names = self.scope.names | before

    def combine(self, left: Value, operation: ast.operator, right: Value) -> Value:
        """The result of a binary operator."""
        if isinstance(operation, ast.BitOr) and any(isinstance(a, Record) for a in left + right):
            record = self.record()
            self.merge(record, left)
            self.merge(record, right)
            return (record,)
        if isinstance(operation, ast.Add) and any(isinstance(a, Series) for a in left + right):
            series = Series(self.now())
            self.extend(series, left)
            self.extend(series, right)
            return (series,)
        if isinstance(operation, ast.Add):
            return self._text([left, right])
        self.escape(left + right, edited=False)
        return UNKNOWN

    def _text(self, pieces: list[Value]) -> Value:
        choices, count = [], 1
        for piece in pieces:
            known = plain(piece) or []
            count *= len(known) * all(type(each.value) is str for each in known)
            choices.append(known)
        if not 0 < count <= MOST_ALTERNATIVES:
            self.escape(either(pieces), edited=False)
            return UNKNOWN
        return tuple(
            Known("".join(k.value for k in parts), self.place, any(k.doubtful for k in parts))
            for parts in itertools.product(*choices)
        )


def _is_loggers(function: Value) -> bool:
    match function:
        case (Bound(function=(Known(value=method),)),):
            return live.package_of(method) == "logging"
    return False


def _may_pick_one(loop: ast.comprehension) -> bool:
    """Whether it takes a slice of one, or looks an item up by comparing."""
    return ast.unparse(loop.iter).endswith(("[:1]", "[0:1]", "[-1:]")) or any(
        isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Eq) for test in loop.ifs
    )
