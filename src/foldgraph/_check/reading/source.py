"""Finding the syntax tree of a function. Each file is parsed once."""

from __future__ import annotations

import ast
import functools
import linecache
import threading
import warnings
from collections import defaultdict
from contextlib import suppress
from types import CodeType, FunctionType
from typing import TypeAlias

Definition: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

MUTATORS = frozenset(
    {
        *("append", "extend", "insert", "remove", "pop", "clear", "sort", "reverse"),
        *("update", "setdefault", "popitem", "add", "discard"),
        *("appendleft", "extendleft", "popleft", "rotate"),
        *("difference_update", "intersection_update", "symmetric_difference_update"),
    }
)
"""The methods by which the built-in containers change."""

_parsing = threading.Lock()

_CONSTRUCTORS = ("__init__", "__post_init__", "model_post_init")
_COMPOUND = (ast.Attribute, ast.Subscript, ast.Call)


class Outline:
    """What occurs anywhere in one piece of syntax.

    Attributes:
        variables: The variables that it uses.
        words: Those, and the attributes.
        assigned: The variables that it binds.
        augmented: Those that it changes with `+=` and the like.
        is_simple: Whether it has no attribute, subscript or call.
    """

    def __init__(self, node: ast.AST) -> None:
        inside = list(ast.walk(node))
        self.variables = {each.id for each in inside if isinstance(each, ast.Name)}
        self.words = self.variables | {e.attr for e in inside if isinstance(e, ast.Attribute)}
        targets = {each.target for each in inside if isinstance(each, ast.AugAssign)}
        self.augmented = set(filter(None, map(_bound_by, targets)))
        self.assigned = set(filter(None, map(_bound_by, set(inside) - targets)))
        self.breaks = any(isinstance(each, ast.Break) for each in inside)
        self.is_simple = not any(isinstance(each, _COMPOUND) for each in inside)


def _bound_by(node: ast.AST) -> str | None:
    match node:
        case ast.Name(ctx=ast.Store()):
            return node.id
        case ast.MatchAs() | ast.MatchStar():
            return node.name
        case ast.MatchMapping():
            return node.rest
    return None


class File:
    """One parsed file.

    Attributes:
        rebound: The names that some function assigns from outside their scope.
        changing: Those, and the variables and attributes that some function edits. What they
            hold now says nothing about what they will hold in a run.
    """

    def __init__(self, name: str, tree: ast.AST) -> None:
        self.name = name
        self.outline = functools.cache(Outline)
        self.rebound: set[str] = set()
        self.changing: set[str] = set()
        self.generators: set[Definition] = set()
        self.local_names: defaultdict[Definition, set[str]] = defaultdict(set)
        self._starting_at: defaultdict[int, list[Definition]] = defaultdict(list)
        pending: list[tuple[ast.AST, Definition | None]] = [(tree, None)]
        while pending:
            node, owner = pending.pop()
            if owner:
                self._note(node, owner)
            if isinstance(node, Definition):
                first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
                self._starting_at[first].append(node)
                owner = node
            if not isinstance(node, ast.Name | ast.Constant):
                pending += [(child, owner) for child in ast.iter_child_nodes(node)]
        self.changing |= self.rebound

    def _note(self, node: ast.AST, owner: Definition) -> None:
        match node:
            case ast.Name(ctx=ast.Store()):
                self.local_names[owner].add(node.id)
            case ast.Attribute(ctx=ast.Store() | ast.Del()):
                if getattr(owner, "name", None) not in _CONSTRUCTORS:
                    self.changing.add(node.attr)
            case ast.Attribute() if node.attr in MUTATORS:
                self.changing.add(_holder(node.value))
            case ast.Subscript(ctx=ast.Store() | ast.Del()):
                self.changing.add(_holder(node.value))
            case ast.Global() | ast.Nonlocal():
                self.rebound.update(node.names)
            case ast.Yield() | ast.YieldFrom():
                self.generators.add(owner)

    def definition(self, code: CodeType) -> Definition | None:
        """The `def` or `lambda` that `code` was compiled from."""
        parameters = list(code.co_varnames[: code.co_argcount])
        found = [
            each
            for each in self._starting_at.get(code.co_firstlineno, ())
            if getattr(each, "name", "<lambda>") == code.co_name
            and [arg.arg for arg in (*each.args.posonlyargs, *each.args.args)] == parameters
        ]
        if len(found) < 2:
            return next(iter(found), None)
        # Of the lambdas on one line, it is the innermost that holds all its instructions.
        spans = [
            ((line, column), (end_line, end_column))
            for line, end_line, column, end_column in code.co_positions()
            if end_column
        ]
        holding = [
            each
            for each in found
            if isinstance(each, ast.Lambda) and spans and all(_holds(each.body, *s) for s in spans)
        ]
        return max(holding, key=lambda each: each.col_offset, default=None)


def _holds(node: ast.expr, start: tuple[object, ...], end: tuple[object, ...]) -> bool:
    return (node.lineno, node.col_offset) <= start and end <= (node.end_lineno, node.end_col_offset)


def _holder(node: ast.expr) -> str:
    while isinstance(node, ast.Subscript):
        node = node.value
    return getattr(node, "id", None) or getattr(node, "attr", "")


class Sources:
    """The files that one check has read.

    Attributes:
        inert: For each kind of call that told nothing, whether it may stop the run and whether it
            was followed to its end. Such calls, say of a shared model client, are read only once.
    """

    def __init__(self) -> None:
        self.inert: dict[object, tuple[bool, bool]] = {}
        self._files: dict[str, File | None] = {}

    def find(self, function: FunctionType) -> tuple[File, Definition] | None:
        """The source of `function`, if it has any."""
        name = function.__code__.co_filename
        if name not in self._files:
            linecache.checkcache(name)
            self._files[name] = _parsed(name, "".join(linecache.getlines(name)))
        file = self._files[name]
        definition = file and file.definition(function.__code__)
        return (file, definition) if file and definition else None


def _parsed(name: str, text: str) -> File | None:
    try:
        # Importing the file has given its warnings already. The filter is the whole process's, so
        # two checks must not set and restore it at once.
        with _parsing, warnings.catch_warnings(action="ignore"):
            return File(name, _tree_of(text))
    except (SyntaxError, ValueError, RecursionError):
        return None


def _tree_of(text: str) -> ast.AST:
    """Python 3.11's parser raises `SystemError` if another thread parses in the meantime."""
    for _ in range(3):
        with suppress(SystemError):
            return ast.parse(text)
    return ast.parse(text)
