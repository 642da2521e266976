"""`BaseStore`: every convenience method builds one operation and sends it as a batch."""

from __future__ import annotations

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypeVar

from foldgraph.store.base._items import Item, SearchItem, TTLConfig
from foldgraph.store.base._ops import (
    GetOp,
    InvalidNamespaceError,
    ListNamespacesOp,
    MatchCondition,
    NamespacePath,
    Op,
    PutOp,
    Result,
    SearchOp,
    namespaces_of,
    validate_op_namespace,
)

T = TypeVar("T")


class NotProvided:
    """The type of `NOT_PROVIDED`, the default of arguments for which None means something."""

    def __bool__(self) -> Literal[False]:
        return False

    def __repr__(self) -> str:
        return "NOT_PROVIDED"


NOT_PROVIDED = NotProvided()


class BaseStore(ABC):
    """Dicts by namespace and key, shared between threads.

    A subclass implements `batch` and `abatch`, and sets `supports_ttl` if it honours `PutOp.ttl`.
    """

    __slots__ = ("__weakref__",)

    supports_ttl: bool = False
    ttl_config: TTLConfig | None = None

    @abstractmethod
    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """Run the operations and return their results, in the same order."""

    @abstractmethod
    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        """The async form of `batch`."""

    def get(
        self, namespace: tuple[str, ...], key: str, *, refresh_ttl: bool | None = None
    ) -> Item | None:
        """The item under this namespace and key, or None."""
        return _only(self.batch(_checked(GetOp(namespace, str(key), _refresh(self, refresh_ttl)))))

    def search(
        self,
        namespace_prefix: tuple[str, ...],
        /,
        *,
        query: str | None = None,
        filter: dict[str, Any] | None = None,
        limit: int = 10,
        offset: int = 0,
        refresh_ttl: bool | None = None,
    ) -> list[SearchItem]:
        """The items under a prefix whose values match `filter`, the closest to `query` first."""
        op = SearchOp(namespace_prefix, filter, limit, offset, query, _refresh(self, refresh_ttl))
        return _only(self.batch(_checked(op)))

    def put(
        self,
        namespace: tuple[str, ...],
        key: str,
        value: Mapping[str, Any],
        index: Literal[False] | list[str] | None = None,
        *,
        ttl: float | NotProvided | None = NOT_PROVIDED,
    ) -> None:
        """Store or replace an item.

        `index` lists the paths to embed in place of the store's `fields`; False embeds nothing.
        `ttl` is the item's lifetime in minutes; None keeps it for ever.
        """
        self.batch(_checked(_put_op(self, namespace, key, value, index, ttl)))

    def delete(self, namespace: tuple[str, ...], key: str) -> None:
        """Remove an item, if it exists."""
        self.batch(_checked(PutOp(namespace, str(key), None)))

    def list_namespaces(
        self,
        *,
        prefix: NamespacePath | None = None,
        suffix: NamespacePath | None = None,
        max_depth: int | None = None,
        limit: int = 100,
        offset: int = 0,
    ) -> list[tuple[str, ...]]:
        """The namespaces that hold items, sorted, and cut to `max_depth` labels."""
        op = ListNamespacesOp(_conditions(prefix, suffix), max_depth, limit, offset)
        return _only(self.batch(_checked(op)))

    async def aget(
        self, namespace: tuple[str, ...], key: str, *, refresh_ttl: bool | None = None
    ) -> Item | None:
        """The async form of `get`."""
        op = GetOp(namespace, str(key), _refresh(self, refresh_ttl))
        return _only(await self.abatch(_checked(op)))

    async def asearch(
        self,
        namespace_prefix: tuple[str, ...],
        /,
        *,
        query: str | None = None,
        filter: dict[str, Any] | None = None,
        limit: int = 10,
        offset: int = 0,
        refresh_ttl: bool | None = None,
    ) -> list[SearchItem]:
        """The async form of `search`."""
        op = SearchOp(namespace_prefix, filter, limit, offset, query, _refresh(self, refresh_ttl))
        return _only(await self.abatch(_checked(op)))

    async def aput(
        self,
        namespace: tuple[str, ...],
        key: str,
        value: Mapping[str, Any],
        index: Literal[False] | list[str] | None = None,
        *,
        ttl: float | NotProvided | None = NOT_PROVIDED,
    ) -> None:
        """The async form of `put`."""
        await self.abatch(_checked(_put_op(self, namespace, key, value, index, ttl)))

    async def adelete(self, namespace: tuple[str, ...], key: str) -> None:
        """The async form of `delete`."""
        await self.abatch(_checked(PutOp(namespace, str(key), None)))

    async def alist_namespaces(
        self,
        *,
        prefix: NamespacePath | None = None,
        suffix: NamespacePath | None = None,
        max_depth: int | None = None,
        limit: int = 100,
        offset: int = 0,
    ) -> list[tuple[str, ...]]:
        """The async form of `list_namespaces`."""
        op = ListNamespacesOp(_conditions(prefix, suffix), max_depth, limit, offset)
        return _only(await self.abatch(_checked(op)))


def _only(results: list[Any]) -> T:  # type: ignore[type-var]
    """The one result of a batch, whose type follows from its operation."""
    result: T = results[0]
    return result


def _checked(op: Op) -> list[Op]:
    """A batch of one valid operation."""
    validate_op_namespace(op)
    for namespace in namespaces_of(op):
        if namespace and isinstance(namespace, str):
            warnings.warn(
                f"The namespace {namespace!r} is a string, so each of its characters counts as a "
                f"label. Write ({namespace!r},), with the comma.",
                stacklevel=3,
            )
    return [op]


def _refresh(store: BaseStore, requested: bool | None) -> bool:
    if requested is not None:
        return requested
    return store.ttl_config.get("refresh_on_read", True) if store.ttl_config else True


def _conditions(
    prefix: NamespacePath | None, suffix: NamespacePath | None
) -> tuple[MatchCondition, ...]:
    starts = (MatchCondition("prefix", prefix),) if prefix else ()
    return (*starts, MatchCondition("suffix", suffix)) if suffix else starts


def _put_op(
    store: BaseStore,
    namespace: tuple[str, ...],
    key: str,
    value: Mapping[str, Any],
    index: Literal[False] | list[str] | None,
    ttl: float | NotProvided | None,
) -> PutOp:
    if not namespace:
        raise InvalidNamespaceError("A namespace needs at least one label, as in ('users',).")
    if namespace[0] == "langgraph":
        raise InvalidNamespaceError(
            f"The first label of {namespace!r} is reserved. Start the namespace with another."
        )
    if isinstance(ttl, NotProvided):
        ttl = store.ttl_config.get("default_ttl") if store.ttl_config else None
    elif ttl is not None and not store.supports_ttl:
        raise NotImplementedError(
            f"{type(store).__name__} cannot make items expire, so {key!r} was not stored. "
            "Leave out ttl=, or use a store whose supports_ttl is true."
        )
    return PutOp(namespace, str(key), value, index, ttl)
