"""The operations of a batch, and the rules for namespaces."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from foldgraph.store.base._items import Item, SearchItem

NamespacePath = tuple[str, ...]
NamespaceMatchType = Literal["prefix", "suffix"]


class InvalidNamespaceError(ValueError):
    """A namespace is not a tuple of non-empty strings without periods."""


class GetOp(NamedTuple):
    """Read one item. The result is an `Item` or None."""

    namespace: tuple[str, ...]
    key: str
    refresh_ttl: bool = True


class SearchOp(NamedTuple):
    """Find items under a namespace. The result is a list of `SearchItem`."""

    namespace_prefix: tuple[str, ...]
    filter: dict[str, Any] | None = None
    limit: int = 10
    offset: int = 0
    query: str | None = None
    refresh_ttl: bool = True


class PutOp(NamedTuple):
    """Write one item, or delete it if `value` is None. The result is None."""

    namespace: tuple[str, ...]
    key: str
    value: Mapping[str, Any] | None
    index: Literal[False] | list[str] | None = None  # type: ignore[assignment]
    ttl: float | None = None


class MatchCondition(NamedTuple):
    """How a namespace must start or end. The label `"*"` matches any one label."""

    match_type: NamespaceMatchType
    path: NamespacePath


class ListNamespacesOp(NamedTuple):
    """List the namespaces that hold items. The result is a sorted list of tuples."""

    match_conditions: tuple[MatchCondition, ...] | None = None
    max_depth: int | None = None
    limit: int = 100
    offset: int = 0


Op = GetOp | SearchOp | PutOp | ListNamespacesOp
Result = Item | list[Item] | list[SearchItem] | list[tuple[str, ...]] | None


def namespaces_of(op: Op) -> list[tuple[str, ...]]:
    """Every namespace, or part of one, that `op` names."""
    if isinstance(op, ListNamespacesOp):
        return [condition.path for condition in op.match_conditions or ()]
    if isinstance(op, GetOp | SearchOp | PutOp):
        return [op[0]]
    raise ValueError(f"Expected a GetOp, SearchOp, PutOp or ListNamespacesOp, got {op!r}")


def validate_op_namespace(op: Op) -> None:
    """Raise `InvalidNamespaceError` if a label in `op` is empty, not a string, or has a period."""
    for namespace in namespaces_of(op):
        for label in namespace:
            if not isinstance(label, str):
                fault = f"is of type {type(label).__name__}"
            elif not label:
                fault = "is empty"
            elif "." in label:
                fault = "has a period"
            else:
                continue
            raise InvalidNamespaceError(
                f"The label {label!r} in the namespace {namespace!r} {fault}. "
                "Use a string of one character or more, with no period in it."
            )
