"""Deciding tests where possible, and narrowing the variables in their branches."""

from __future__ import annotations

import ast
import dataclasses
from abc import abstractmethod
from collections.abc import Sequence

from foldgraph._check.reading.calls import Calls
from foldgraph._check.reading.scope import Names
from foldgraph._check.reading.values import (
    ANYTHING,
    TRUE_OR_FALSE,
    UNKNOWN,
    Known,
    Part,
    Record,
    Series,
    Value,
    either,
    plain,
    truth,
)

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
