"""Long-term memory."""

from __future__ import annotations

from typing import Any

from foldgraph._runs.request import Body
from foldgraph._service.store import ItemRef, ItemSearch, NamespaceSearch, NewItem
from foldgraph.server._http import Call, Routes

routes = Routes()


class _Get(Body):
    namespace: str = ""
    key: str
    refresh_ttl: bool | None = None


@routes.on("PUT", "/store/items")
async def put(call: Call) -> None:
    await call.service.store.put(call.principal, await call.body(NewItem))


@routes.on("GET", "/store/items")
async def get(call: Call) -> Any:
    wanted = call.query(_Get)
    item = ItemRef(
        namespace=wanted.namespace.split(".") if wanted.namespace else [], key=wanted.key
    )
    return await call.service.store.get(call.principal, item, wanted.refresh_ttl)


@routes.on("DELETE", "/store/items")
async def delete(call: Call) -> None:
    await call.service.store.delete(call.principal, await call.body(ItemRef))


@routes.on("POST", "/store/items/search")
async def search(call: Call) -> Any:
    return {"items": await call.service.store.search(call.principal, await call.body(ItemSearch))}


@routes.on("POST", "/store/namespaces")
async def namespaces(call: Call) -> Any:
    wanted = await call.body(NamespaceSearch)
    return {"namespaces": await call.service.store.namespaces(call.principal, wanted)}
