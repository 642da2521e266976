"""`langgraph_sdk.get_client()` without a URL, in a node or in a route of the app's own.

Such a client calls the service in its own process, as the user of the run or of the request.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import httpx
from langgraph_sdk._async import client as sdk_client
from langgraph_sdk.client import configure_loopback_transports
from starlette.types import Receive, Scope, Send

from foldgraph._runs.current import CURRENT_RUN
from foldgraph._runs.hub import Hub
from foldgraph._service import Principal, Service
from foldgraph.server._api import answer
from foldgraph.server._http import Door
from foldgraph.server._limits import ServerLimits

CURRENT_DOOR: ContextVar[Door | None] = ContextVar("foldgraph_current_door", default=None)
"""Set while the app's own code answers a request."""

_doors: dict[Hub, Door] = {}


@contextmanager
def offered(service: Service, limits: ServerLimits) -> Iterator[None]:
    """During the block, the runs of this service can call it."""
    # The SDK has a hook for the clients that exist already, and none for those to come.
    configure_loopback_transports(_app)
    vars(sdk_client)["get_asgi_transport"] = lambda: _transport
    _doors[service.hub] = Door(service, limits)
    try:
        yield
    finally:
        del _doors[service.hub]


def _transport(app: Any, root_path: str) -> httpx.ASGITransport:
    return httpx.ASGITransport(_app)


async def _app(scope: Scope, receive: Receive, send: Send) -> None:
    door = CURRENT_DOOR.get()
    if (run := CURRENT_RUN.get()) and run.hub in _doors:
        service, limits = _doors[run.hub].service, _doors[run.hub].limits
        if run.user and service.rules.auth is None:
            raise RuntimeError("This run has a user, but its worker has no auth to judge them by.")
        door = Door(service, limits, Principal(run.user, service.rules.auth))
    if door is None:
        raise RuntimeError("get_client() needs a url, except in a served node or an app's route.")
    await answer(door, {**scope, "root_path": ""}, receive, send)
