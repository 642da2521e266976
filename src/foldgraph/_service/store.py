"""Long-term memory. An auth handler confines a user by changing or checking the namespace."""

from __future__ import annotations

from collections.abc import Awaitable, Sequence
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field

from foldgraph._runs.hub import Hub
from foldgraph._runs.refusals import Forbidden, Invalid, NotFound
from foldgraph._runs.request import Body
from foldgraph._service.listing import Slice
from foldgraph._service.principal import Principal
from foldgraph.store.base import NOT_PROVIDED

T = TypeVar("T")


class ItemRef(Body):
    namespace: list[str]
    key: str


class NewItem(ItemRef):
    value: dict[str, Any]
    index: Literal[False] | list[str] | None = None
    ttl: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None


class ItemSearch(Slice):
    namespace_prefix: list[str] = []
    query: str | None = None
    filter: dict[str, Any] | None = None
    refresh_ttl: bool | None = None


class NamespaceSearch(Slice):
    prefix: tuple[str, ...] | None = None
    suffix: tuple[str, ...] | None = None
    max_depth: Annotated[int, Field(ge=1)] | None = None


class Store:
    """What clients can do with the store."""

    def __init__(self, hub: Hub) -> None:
        self._store = hub.graphs.store

    async def put(self, principal: Principal, item: NewItem) -> None:
        given: dict[str, Any] = {"key": item.key, "value": item.value, "index": item.index}
        namespace, given = await _allowed(principal, "put", item.namespace, given)
        if given["index"]:
            self._need_index("index")
        ttl = item.ttl or NOT_PROVIDED  # None would override the store's default
        await _checked(self._store.aput(namespace, **given, ttl=ttl))

    async def get(
        self, principal: Principal, wanted: ItemRef, refresh_ttl: bool | None
    ) -> dict[str, Any]:
        namespace, given = await _allowed(principal, "get", wanted.namespace, {"key": wanted.key})
        item = await _checked(self._store.aget(namespace, **given, refresh_ttl=refresh_ttl))
        if item is None:
            raise NotFound(f"There is no item {wanted.key!r} in {'.'.join(wanted.namespace)!r}.")
        return item.dict()

    async def delete(self, principal: Principal, item: ItemRef) -> None:
        namespace, given = await _allowed(principal, "delete", item.namespace, {"key": item.key})
        await _checked(self._store.adelete(namespace, **given))

    async def search(self, principal: Principal, wanted: ItemSearch) -> list[dict[str, Any]]:
        given = wanted.model_dump(include={"query", "filter", "limit", "offset"})
        prefix, given = await _allowed(principal, "search", wanted.namespace_prefix, given)
        if given["query"]:
            self._need_index("query")
        items = await _checked(self._store.asearch(prefix, **given, refresh_ttl=wanted.refresh_ttl))
        return [item.dict() for item in items]

    async def namespaces(
        self, principal: Principal, wanted: NamespaceSearch
    ) -> list[tuple[str, ...]]:
        given = wanted.model_dump(exclude={"prefix"})
        prefix, given = await _allowed(principal, "list_namespaces", wanted.prefix or (), given)
        return await _checked(self._store.alist_namespaces(prefix=prefix or None, **given))

    def _need_index(self, option: str) -> None:
        if not getattr(self._store, "index_config", None):
            raise Invalid(f'{option}: the store has no index. See "store" in langgraph.json.')


async def _allowed(
    principal: Principal, action: str, namespace: Sequence[str], given: dict[str, Any]
) -> tuple[tuple[str, ...], dict[str, Any]]:
    """The namespace and the other arguments, as the handler leaves them."""
    value = {"namespace": tuple(namespace), **given}
    grant = await principal.may("store", action, value)
    if grant.filter.labels:
        raise Forbidden(
            "The auth handler returned a filter, but the store's items have no metadata to match. "
            "Add an @auth.on.store handler that confines the namespace."
        )
    chosen = tuple(value["namespace"] or ())
    # A period parts the labels of a stored namespace, so "ann.b" would reach into ann's.
    if principal.user and any("." in label for label in chosen):
        raise Invalid(f"A label of the namespace {chosen!r:.80} has a period. Use another sign.")
    return chosen, {name: value[name] for name in given}


async def _checked(operation: Awaitable[T]) -> T:
    try:
        return await operation
    except (ValueError, TypeError, NotImplementedError) as error:
        raise Invalid(str(error)) from None
