"""Following the statements of a function along all its paths."""

from __future__ import annotations

import ast
import dataclasses
import sys
from collections.abc import Sequence

from foldgraph._check.reading import hints, live
from foldgraph._check.reading.expressions import Expressions
from foldgraph._check.reading.scope import Names, Scope, merged
from foldgraph._check.reading.values import (
    NONE,
    UNKNOWN,
    Arguments,
    Commanding,
    Known,
    Part,
    Record,
    Series,
    Value,
    either,
    truth,
)

_MISSING_KEY = {"KeyError", "LookupError", "AttributeError"}


class Reader(Expressions):
    """Reads one node, router or reducer, with the functions that it calls."""

    scope: Scope = None  # type: ignore[assignment]  # until the first call

    def run(self, scope: Scope) -> Value:
        """Read a function's body, and give all that it may return."""
        with self.setting(scope=scope, branched=self.branched, place=self.place):
            if isinstance(scope.definition, ast.Lambda):
                return self.value(scope.definition.body)
            if self._block(scope.definition.body):
                scope.returned.append(NONE)
        return either(scope.returned)

    def _block(self, statements: Sequence[ast.stmt]) -> bool:
        """Read statements, and say whether their end can be reached."""
        return all(self._statement(each) for each in statements)

    def _statement(self, node: ast.stmt) -> bool:
        scope = self.scope
        match node:
            case ast.Expr():
                self.value(node.value)
            case ast.Assign():
                value = self.value(node.value)
                for target in node.targets:
                    self.assign(target, value)
            case ast.AnnAssign():
                if node.value:
                    self.assign(node.target, self.value(node.value))
            case ast.AugAssign():
                self._augment(node)
            case ast.Delete():
                for target in node.targets:
                    if isinstance(target, ast.Subscript):
                        self.remove(self.value(target.value), self.value(target.slice))
            case ast.Return():
                scope.returned.append(self.value(node.value) if node.value else NONE)
                return False
            case ast.Raise():
                self.trace.stops = True
                if node.exc:
                    self.escape(self.value(node.exc))
                return False
            case ast.Break() | ast.Continue():
                scope.jumps.append(dict(scope.names))
                return False
            case ast.If():
                holds, fails = self.split(node.test)
                return self._paths([(holds, node.body), (fails, node.orelse)])
            case ast.Match():
                return self._match(node)
            case ast.For() | ast.AsyncFor() | ast.While():
                return self._loop(node)
            case ast.Try() | ast.TryStar():
                return self._attempt(node)
            case ast.With() | ast.AsyncWith():
                return self._with(node)
            case ast.Assert():
                self.value(node.test)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                scope.names[node.name] = self.closure(node)
                if node.decorator_list:
                    self.escape(scope.names[node.name])
                    scope.names[node.name] = UNKNOWN
            case ast.Import() | ast.ImportFrom():
                for alias in node.names:
                    name = (alias.asname or alias.name).partition(".")[0]
                    scope.names[name] = live.lift(_imported(node, alias), self.at(node))
            case ast.ClassDef():
                self.escape(
                    either(
                        scope.names.get(name, ()) for name in self.scope.file.outline(node).words
                    )
                )
                scope.names[node.name] = UNKNOWN
        return True

    def assign(self, target: ast.expr, value: Value, *, augmented: bool = False) -> None:
        """Bind `target` to `value`."""
        match target:
            case ast.Name():
                self.scope.names[target.id] = value
                if target.id in self.scope.file.rebound:
                    self.escape(value)
            case ast.Subscript() | ast.Attribute():
                owner = self.value(target.value)
                is_item = isinstance(target, ast.Subscript)
                key = self.value(target.slice) if is_item else (Known(target.attr),)  # type: ignore[union-attr]
                self.at(target)
                if is_item or _is_data_attribute(owner, target.attr):  # type: ignore[union-attr]
                    self.put(owner, key, value, augmented=augmented)
                else:
                    self.escape(owner + value)
            case ast.Tuple() | ast.List():
                starred = any(isinstance(each, ast.Starred) for each in target.elts)
                for position, each in enumerate(target.elts):
                    found = self.get(value, UNKNOWN if starred else (Known(position),))
                    self.assign(each, found or UNKNOWN)
            case ast.Starred():
                self.assign(target.value, self.series_of(value))

    def _augment(self, node: ast.AugAssign) -> None:
        current, operand = self.value(node.target), self.value(node.value)
        self.at(node)
        if any(isinstance(a, Part) and hints.grows_in_place(a.annotation) for a in current):
            self.edit_inside(current)
        results = []
        for atom in current:
            if isinstance(atom, Series) and isinstance(node.op, ast.Add):
                self.extend(atom, operand)
            elif isinstance(atom, Record):
                self.update((atom,), Arguments([operand]))
            elif not (isinstance(atom, Part) and hints.grows_in_place(atom.annotation)):
                self.escape((atom,))
                results.append(self.combine((atom,), node.op, operand))
                continue
            results.append((atom,))
        self.assign(node.target, either(results), augmented=True)

    def _paths(self, paths: Sequence[tuple[Names | None, Sequence[ast.stmt]]]) -> bool:
        """Read blocks of which one runs, each with its own variables."""
        scope, before = self.scope, self.branched
        possible = [(names, block) for names, block in paths if names is not None]
        exits, ends = len(scope.returned) + len(scope.jumps), []
        for names, block in possible:
            scope.names = names
            if len(possible) > 1:
                self.branched = self.now()
            if self._branch(block):
                ends.append(scope.names)
        # What follows an early return is conditional too.
        self.branched = before if exits == len(scope.returned) + len(scope.jumps) else self.now()
        if ends:
            scope.names = merged(ends)
        return bool(ends)

    def _branch(self, block: Sequence[ast.stmt]) -> bool:
        """Read a branch. What it puts into a dict that it does not return may go no further."""
        scope = self.scope
        if not (block and isinstance(block[-1], ast.Return) and block[-1].value):
            return self._block(block)
        had = {atom: set(atom.entries) for atom in scope.visible() if isinstance(atom, Record)}
        first = len(scope.returned)
        self._block(block)
        returned = either(scope.returned[first:])
        returned += either(atom.update for atom in returned if isinstance(atom, Commanding))
        for record in had.keys() - set(returned):
            for key in record.entries.keys() - had[record]:
                record.entries[key] = dataclasses.replace(record.entries[key], doubtful=True)
        return False

    def _match(self, node: ast.Match) -> bool:
        subject = self.value(node.subject)
        self.escape(subject, edited=False)
        paths: list[tuple[Names | None, Sequence[ast.stmt]]] = []
        for name in self.scope.file.outline(node.subject).words & self.scope.names.keys():
            if len(self.scope.names[name]) > 1:  # the cases tell its alternatives apart
                self.scope.names[name] = UNKNOWN
        for case in node.cases:
            matches = None
            if isinstance(case.pattern, ast.MatchValue):
                matches = truth(self.compare(subject, ast.Eq(), self.value(case.pattern.value)))
            elif isinstance(case.pattern, ast.MatchAs) and case.pattern.pattern is None:
                matches = True
            self.scope.names |= dict.fromkeys(
                self.scope.file.outline(case.pattern).assigned, UNKNOWN
            )
            if case.guard:
                self.value(case.guard)
            if matches is not False:
                paths.append((dict(self.scope.names), case.body))
            if matches and not case.guard:
                return self._paths(paths)
        return self._paths([*paths, (self.scope.names, [])])

    def _loop(self, node: ast.For | ast.AsyncFor | ast.While) -> bool:
        scope = self.scope
        items = () if isinstance(node, ast.While) else self.elements(self.value(node.iter))
        # The body is read once, so whatever it assigns may be anything when it begins.
        before, outline = dict(scope.names), scope.file.outline(node)
        for name, value in before.items():
            counts = name in outline.augmented and any(isinstance(atom, Known) for atom in value)
            if counts or name in outline.assigned:
                scope.names[name] = either([value, UNKNOWN])
        outer_jumps, scope.jumps, returns = scope.jumps, [], len(scope.returned)
        endless = False
        with self.setting(branched=self.now(), looped=self.clock, breaking=outline.breaks):
            if isinstance(node, ast.While):
                endless = truth(self.value(node.test)) is True
            else:
                self.assign(node.target, items or UNKNOWN)
            if self._block(node.body):
                scope.jumps.append(scope.names)
        scope.names, scope.jumps = merged([before, *scope.jumps]), outer_jumps
        if returns < len(scope.returned):
            self.branched = self.now()
        if endless:
            return outline.breaks
        return self._paths(
            [(dict(scope.names), node.orelse), (scope.names if outline.breaks else None, [])]
        )

    def _attempt(self, node: ast.Try | ast.TryStar) -> bool:
        scope, before = self.scope, dict(self.scope.names)
        caught = {
            name
            for each in node.handlers
            if each.type
            for name in self.scope.file.outline(each.type).words
        }
        if "Exception" in caught or any(each.type is None for each in node.handlers):
            # Around calls, such a handler is there for them, and would hide a misspelt key.
            inside = (each for statement in node.body for each in ast.walk(statement))
            if not any(isinstance(each, ast.Call | ast.Await) for each in inside):
                caught |= _MISSING_KEY
        with self.setting(catching=self.catching or bool(caught & _MISSING_KEY)):
            completes = self._block(node.body)
        failed = merged([before, scope.names])
        ends = [scope.names] if completes and self._block(node.orelse) else []
        for handler in node.handlers:
            scope.names = failed | ({handler.name: UNKNOWN} if handler.name else {})
            with self.setting(branched=self.now(), handling=True):
                if self._block(handler.body):
                    ends.append(scope.names)
        scope.names = merged(ends or [failed])
        return self._block(node.finalbody) and bool(ends)

    def _with(self, node: ast.With | ast.AsyncWith) -> bool:
        mentioned: set[str] = set()
        for item in node.items:
            self.escape(self.value(item.context_expr))
            mentioned |= self.scope.file.outline(item.context_expr).words
            if item.optional_vars:
                self.assign(item.optional_vars, UNKNOWN)
        before = dict(self.scope.names)
        with self.setting(catching=self.catching or bool(mentioned & _MISSING_KEY)):
            completes = self._block(node.body)
        if "suppress" in mentioned:
            self.scope.names = merged([before, self.scope.names])
        return completes or "suppress" in mentioned


def _is_data_attribute(owner: Value, name: str) -> bool:
    """Whether assigning to `name` stores it, rather than calling a setter or keeping a secret."""
    shapes = [atom.shape for atom in owner if isinstance(atom, Record)]
    return not name.startswith("_") and not any(
        type(live.static(shape, name)) is property for shape in shapes
    )


def _imported(node: ast.Import | ast.ImportFrom, alias: ast.alias) -> object:
    """What an import inside a function gives, if its module is loaded already."""
    if isinstance(node, ast.Import):
        name = alias.name if alias.asname else alias.name.partition(".")[0]
        return sys.modules.get(name, live.ABSENT)
    module = None if node.level else sys.modules.get(node.module or "")
    return live.ABSENT if module is None else live.static(module, alias.name)
