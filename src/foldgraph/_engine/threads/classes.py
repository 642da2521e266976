"""Telling the codec of a graph's classes, for those that their stored names do not lead to."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, get_args, get_origin
from weakref import WeakKeyDictionary

from foldgraph._annotations import annotations_of
from foldgraph._codec import declare, declare_home
from foldgraph._engine.plan import Plan
from foldgraph._state.schema import is_model

_local_classes: WeakKeyDictionary[Plan, list[type]] = WeakKeyDictionary()


def declare_classes(plan: Plan) -> None:
    """Let stored objects load whose class is local to a function, or was in a script."""
    if plan not in _local_classes:
        for each in _with_subgraphs(plan, set()):
            if each not in _local_classes:
                _local_classes[each] = _survey(each)
    for cls in _local_classes[plan]:
        declare(cls)  # every time: another graph from the same function has its own classes


def _survey(plan: Plan) -> list[type]:
    """The local classes of one graph. They are made known, but yield to any of the same name."""
    fields = plan.layout.fields.values()
    schemas = [field.schema for field in fields]
    for code in (*schemas, *(node.bound for node in (plan.start, *plan.nodes.values()))):
        declare_home(getattr(code, "__module__", ""))
    mentioned = _classes_in([*schemas, *(field.annotation for field in fields)], {})
    local = [cls for cls in mentioned if "<locals>" in cls.__qualname__]
    for cls in local:
        declare(cls, replace=False)
    return local


def _with_subgraphs(plan: Plan, seen: set[Plan]) -> Iterator[Plan]:
    if plan not in seen:
        seen.add(plan)
        yield plan
        for node in plan.nodes.values():
            for graph in node.callee.graphs() if node.callee else ():
                yield from _with_subgraphs(graph._plan, seen)


def _classes_in(hints: Iterable[Any], seen: dict[int, Any]) -> Iterator[type]:
    for hint in hints:
        if id(hint) in seen:
            continue
        seen[id(hint)] = hint  # kept alive, so that its id is not used again
        if origin := get_origin(hint):
            yield from _classes_in((origin, *get_args(hint)), seen)
        elif isinstance(hint, type):
            yield hint
            # Only a class that is local itself can mention one.
            if "<locals>" in hint.__qualname__:
                yield from _classes_in(_member_hints(hint), seen)


def _member_hints(cls: Any) -> Iterable[Any]:
    if is_model(cls):
        return [field.annotation for field in cls.model_fields.values()]
    return [hint for base in cls.__mro__ for hint in annotations_of(base).values()]
