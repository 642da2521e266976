"""The ASGI application."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import os
from collections.abc import AsyncIterator, Collection, Mapping
from typing import Any

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.routing import Router
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from foldgraph._runs.chores import expiring
from foldgraph._runs.embedded import EmbeddedRunner
from foldgraph._runs.grouping import with_group_commit
from foldgraph._runs.hub import Hub, Runner
from foldgraph._runs.ownership import executing
from foldgraph._runs.records import Refused
from foldgraph._sql import open_database
from foldgraph.server._guard import Guard
from foldgraph.server._http import Service, error_response, routable_path
from foldgraph.server._limits import ServerLimits
from foldgraph.server._routes import ROUTES, needs_token

_log = logging.getLogger("foldgraph.server")


class Server:
    """An ASGI app that serves graphs, with the inspector at its root.

    To mount it in another app, enter `server.lifespan()` in that app's lifespan. Otherwise it
    starts with its first request, and its runs are not drained at shutdown.

    Args:
        graphs: Builders or compiled graphs, by id. The server's database replaces their
            checkpointers, and is the store of those that have none.
        db: The path of a SQLite file, or a PostgreSQL URL.
        token: What clients must send as `x-api-key` or as a Bearer token.
        allowed_hosts: The names that it is reached by, besides loopback. With neither these nor a
            token, other machines are refused.
        cors_origins: The origins of other sites whose pages may call it.
        limits: Bounds on requests and runs.
        runner: What executes the runs; by default this process does.
    """

    def __init__(
        self,
        graphs: Mapping[str, Any],
        *,
        db: str | os.PathLike[str] = "foldgraph.db",
        token: str | None = None,
        allowed_hosts: Collection[str] = (),
        cors_origins: Collection[str] = (),
        limits: ServerLimits | None = None,
        runner: Runner | None = None,
    ) -> None:
        if isinstance(allowed_hosts, str) or isinstance(cors_origins, str):
            raise TypeError("allowed_hosts and cors_origins are lists of strings")
        self._graphs, self._db = dict(graphs), db
        self._limits = limits or ServerLimits()
        self._runner = runner or EmbeddedRunner(self._limits.concurrent_runs)
        self._guard = Guard(token, allowed_hosts, cors_origins)
        self._service: Service | None = None
        self._starting = asyncio.Lock()
        self._router = Router(ROUTES, redirect_slashes=False, lifespan=self.lifespan)
        self._http: ASGIApp = self._serve
        if cors_origins:
            self._http = CORSMiddleware(
                self._serve,
                allow_origins=list(cors_origins),
                allow_methods=["*"],
                allow_headers=["*"],
                expose_headers=["content-location", "location", "x-pagination-next"],
            )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Handle one ASGI connection."""
        await (self._http if scope["type"] == "http" else self._router)(scope, receive, send)

    @contextlib.asynccontextmanager
    async def lifespan(self, app: object = None) -> AsyncIterator[None]:
        """Open the database and continue its unfinished runs; on exit, drain and close."""
        await self._started()
        try:
            yield
        finally:
            async with self._opened:
                await self.drain()
                self._service = None

    async def drain(self) -> None:
        """Let each run reach the end of its step, and end the streams. The next start goes on."""
        if self._service and not self._service.hub.events.closed:
            await self._runner.stop()
            self._service.hub.events.close()

    async def _started(self) -> Service:
        async with self._starting:
            if self._service is None:
                async with contextlib.AsyncExitStack() as stack:
                    hub = await self._open(stack)
                    self._opened = stack.pop_all()
                self._service = Service(hub, self._runner, self._limits)
            return self._service

    async def _open(self, stack: contextlib.AsyncExitStack) -> Hub:
        database = await asyncio.to_thread(open_database, self._db)
        stack.push_async_callback(asyncio.to_thread, database.close)
        if isinstance(self._runner, EmbeddedRunner):
            await asyncio.to_thread(stack.enter_context, executing(self._db, alone=True))
        hub = await asyncio.to_thread(Hub, self._graphs, with_group_commit(database))
        await self._runner.start(hub)
        await stack.enter_async_context(expiring(hub, self._limits.event_seconds))
        return hub

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        has_begun = False

        async def sending(message: Message) -> None:
            nonlocal has_begun
            if message["type"] == "http.response.start":
                has_begun = True
                message["headers"] = [*message["headers"], (b"x-content-type-options", b"nosniff")]
            await send(message)

        try:
            headers = Headers(scope=scope)
            self._guard.check_place(headers)
            self._guard.check_peer(scope.get("client"))
            if needs_token(scope["path"].removeprefix(scope.get("root_path", ""))):
                self._guard.check_token(headers)
            service = self._service or await self._started()
            # With "app" in the scope, the router raises its 404s, so that they too are JSON.
            ours = {"app": self, "foldgraph": service, "path": routable_path(scope)}
            await self._router({**scope, **ours}, receive, sending)
        except Exception as error:
            response = error_response(error, scope)
            if response.status_code >= 500 and not isinstance(error, Refused):
                _log.error("%s %r failed", scope["method"], scope["path"], exc_info=error)
            if has_begun:
                raise
            await response(scope, receive, sending)
