"""Long-term memory."""

from __future__ import annotations

from collections.abc import Awaitable
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field

from foldgraph._runs.records import Refused
from foldgraph._runs.request import Body
from foldgraph.server._http import Call, Routes
from foldgraph.server._routes.listing import Slice
from foldgraph.store.base import NOT_PROVIDED

T = TypeVar("T")

routes = Routes()


class _Item(Body):
    namespace: list[str]
    key: str


class _Put(_Item):
    value: dict[str, Any]
    index: Literal[False] | list[str] | None = None
    ttl: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None


class _Get(Body):
    namespace: str
    key: str
    refresh_ttl: bool | None = None


class _Search(Slice):
    namespace_prefix: list[str] = []
    query: str | None = None
    filter: dict[str, Any] | None = None
    refresh_ttl: bool | None = None


class _Namespaces(Slice):
    prefix: tuple[str, ...] | None = None
    suffix: tuple[str, ...] | None = None
    max_depth: Annotated[int, Field(ge=1)] | None = None


@routes.on("PUT", "/store/items")
async def put(call: Call) -> None:
    item = await call.body(_Put)
    store = call.hub.store
    if item.index:
        _need_index(call, "index")
    ttl = item.ttl or NOT_PROVIDED  # None would override the store's default
    await _checked(store.aput(tuple(item.namespace), item.key, item.value, item.index, ttl=ttl))


@routes.on("GET", "/store/items")
async def get(call: Call) -> Any:
    wanted = call.query(_Get)
    namespace = tuple(wanted.namespace.split("."))
    item = await _checked(
        call.hub.store.aget(namespace, wanted.key, refresh_ttl=wanted.refresh_ttl)
    )
    if item is None:
        raise Refused(404, f"There is no item {wanted.key!r} in {wanted.namespace!r}.")
    return item.dict()


@routes.on("DELETE", "/store/items")
async def delete(call: Call) -> None:
    item = await call.body(_Item)
    await _checked(call.hub.store.adelete(tuple(item.namespace), item.key))


@routes.on("POST", "/store/items/search")
async def search(call: Call) -> Any:
    options = dict(await call.body(_Search))
    if options["query"]:
        _need_index(call, "query")
    items = await _checked(
        call.hub.store.asearch(tuple(options.pop("namespace_prefix")), **options)
    )
    return {"items": [item.dict() for item in items]}


@routes.on("POST", "/store/namespaces")
async def namespaces(call: Call) -> Any:
    options = dict(await call.body(_Namespaces))
    return {"namespaces": await _checked(call.hub.store.alist_namespaces(**options))}


def _need_index(call: Call, option: str) -> None:
    if not getattr(call.hub.store, "index_config", None):
        raise Refused(422, f"{option}: this needs graphs that share a store with an index.")


async def _checked(operation: Awaitable[T]) -> T:
    try:
        return await operation
    except (ValueError, TypeError, NotImplementedError) as error:
        raise Refused(422, str(error)) from None
