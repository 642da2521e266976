"""The ASGI application."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import os
from collections.abc import AsyncIterator, Collection, Mapping
from typing import Any

import httpx
from langgraph_sdk import Auth
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.routing import Match, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from foldgraph._runs import ownership
from foldgraph._runs.chores import following_others, repeating, upkeep
from foldgraph._runs.database import open_for_runs
from foldgraph._runs.embedded import EmbeddedRunner
from foldgraph._runs.hub import Hub, Runner
from foldgraph._runs.thread_rows import Ttl
from foldgraph._service import Rules, Service
from foldgraph._service.outbox import Outbox
from foldgraph._service.threads import TtlRef
from foldgraph._service.webhooks import Webhooks
from foldgraph.server import _loopback
from foldgraph.server._api import answer, error_response
from foldgraph.server._guard import Guard
from foldgraph.server._http import Door, authenticate, check_auth
from foldgraph.server._limits import ServerLimits
from foldgraph.server._routes import needs_token

_EXPOSED_HEADERS = ("content-location", "location", "x-pagination-next")
_SECONDS_FOR_A_PROBE = 1.0


class Server:
    """An ASGI app that serves graphs, with the inspector at its root.

    To mount it in another app, enter `server.lifespan()` in that app's lifespan. Otherwise it
    starts with its first request, and its runs are not drained at shutdown.

    Args:
        graphs: Builders, compiled graphs or functions that make them, by id. The server's database
            replaces their checkpointers, and is the store of those that have none.
        db: The path of a SQLite file, or a PostgreSQL URL.
        token: What every client must send as `x-api-key` or as a Bearer token.
        auth: Says who each client is, and what they may do.
        allowed_hosts: The names that it is reached by, besides loopback. Without these, a token
            or `auth`, other machines are refused.
        cors_origins: The origins of other sites whose pages may call it.
        cors: Further arguments of Starlette's `CORSMiddleware`, such as `allow_credentials`.
        limits: Bounds on requests and runs.
        runner: What executes the runs; by default this process does.
        hide_errors: Whether to tell clients only the type of a node's exception.
        record: Whether to record every run, as `compile(record=True)` does.
        webhooks: Where runs may ask to be reported to; by default nowhere.
        store: The `index` and the `ttl` of the database's store, as a store takes them.
        thread_ttl: That of a thread which is given none, as in `{"ttl": 60, "strategy": "delete"}`.
        descriptions: Those of the graphs' assistants, by the graphs' ids.
        app: A Starlette or FastAPI app. Its routes come before the server's, its middleware wraps
            both, and its lifespan runs with the server's.
        app_needs_auth: Whether `auth` must know the client for that app's routes too.
    """

    def __init__(
        self,
        graphs: Mapping[str, Any],
        *,
        db: str | os.PathLike[str] = "foldgraph.db",
        token: str | None = None,
        auth: Auth | None = None,
        allowed_hosts: Collection[str] = (),
        cors_origins: Collection[str] = (),
        cors: Mapping[str, Any] | None = None,
        limits: ServerLimits | None = None,
        runner: Runner | None = None,
        hide_errors: bool = False,
        record: bool = False,
        webhooks: Webhooks | None = None,
        store: Mapping[str, Any] | None = None,
        thread_ttl: Mapping[str, Any] | None = None,
        descriptions: Mapping[str, str] | None = None,
        app: Starlette | None = None,
        app_needs_auth: bool = False,
    ) -> None:
        if isinstance(allowed_hosts, str) or isinstance(cors_origins, str):
            raise TypeError("allowed_hosts and cors_origins are lists of strings")
        if auth is not None:
            check_auth(auth)
        self._graphs, self._db, self._store, self._runner = dict(graphs), db, store, runner
        if record and runner is not None:
            raise ValueError("record has no effect with a runner: give it to the workers")
        self._record = record
        self._limits = limits or ServerLimits()
        ttl = TtlRef.model_validate(thread_ttl) if thread_ttl else None
        self._rules = Rules(
            queued_runs=self._limits.queued_runs,
            auth=auth,
            hide_errors=hide_errors,
            webhooks=webhooks,
            thread_ttl=Ttl(ttl.ttl, ttl.strategy) if ttl else None,
            descriptions=descriptions or {},
        )
        self._app, self._app_needs_auth = app, app_needs_auth
        if app is not None:
            if not isinstance(app, Starlette):
                raise TypeError(f"app must be a Starlette or FastAPI app, not {app!r:.80}")
            app.router.default = self._answer
        cors = _cors_options(cors_origins, cors or {})
        self._guard = Guard(token, allowed_hosts, cors, auth is not None)
        self._http: ASGIApp = CORSMiddleware(self._admit, **cors) if cors else self._admit
        self._lifespans = Router(lifespan=self.lifespan)
        self._running: _Running | None = None
        self._starting = asyncio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Handle one ASGI connection."""
        await (self._http if scope["type"] == "http" else self._lifespans)(scope, receive, send)

    @contextlib.asynccontextmanager
    async def lifespan(self, app: object = None) -> AsyncIterator[None]:
        """Open the database and continue its unfinished runs; on exit, drain and close."""
        running = await self._started()
        try:
            yield
        finally:
            async with running.opened:
                await running.drain()
                self._running = None

    async def drain(self) -> None:
        """Let each run reach the end of its step, and drop the streams for clients to rejoin."""
        if self._running:
            await self._running.drain()

    async def _started(self) -> _Running:
        async with self._starting:
            if self._running is None:
                async with contextlib.AsyncExitStack() as stack:
                    self._running = await self._open(stack)
            return self._running

    async def _open(self, stack: contextlib.AsyncExitStack) -> _Running:
        database = await asyncio.to_thread(open_for_runs, self._db)
        stack.push_async_callback(asyncio.to_thread, database.close)
        if (runner := self._runner) is None:
            right = await asyncio.to_thread(ownership.claim, self._db, alone=True)
            stack.push_async_callback(asyncio.to_thread, right.close)
            runner = EmbeddedRunner(self._limits.concurrent_runs, right)
        hub = await asyncio.to_thread(Hub, self._graphs, database, self._store, self._record)
        service, state = Service(hub, runner, self._rules), None
        stack.enter_context(_loopback.offered(service, self._limits))
        if self._app is not None:  # before any run begins, as a node may need what it opens
            state = await stack.enter_async_context(self._app.router.lifespan_context(self._app))
        await runner.start(hub)
        chores: list[contextlib.AbstractAsyncContextManager[None]] = [
            upkeep(hub, runner, self._limits.event_seconds),
            repeating(1, "look for crons", service.crons.fire_due),
        ]
        if database.dialect == "postgres":
            chores.append(following_others(hub))
        if self._rules.webhooks:
            client = await stack.enter_async_context(httpx.AsyncClient(trust_env=False))
            outbox = Outbox(service, self._rules.webhooks, client)
            stack.push_async_callback(outbox.close)
            chores.append(repeating(0.25, "look for webhooks", outbox.send_due))
        for chore in chores:
            await stack.enter_async_context(chore)
        return _Running(service, runner, self._limits, state or {}, stack.pop_all())

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            headers = Headers(scope=scope)
            self._guard.check_place(headers)
            self._guard.check_peer(scope.get("client"))
            routes = self._app.routes if self._app else ()
            is_the_apps = any(route.matches(scope)[0] is not Match.NONE for route in routes)
            if is_the_apps or needs_token(scope["path"].removeprefix(scope.get("root_path", ""))):
                self._guard.check_token(headers)
            running = self._running or await self._started()
            door = running.door
            if is_the_apps:
                auth = self._rules.auth if self._app_needs_auth else None
                principal = await authenticate(auth, Request(scope, receive))
                door = dataclasses.replace(door, principal=principal)
                scope = {**scope, "user": principal.user} if principal.user else scope
        except Exception as error:
            await error_response(error, scope)(scope, receive, send)
            return
        if self._app is None:
            await answer(door, scope, receive, send)
            return
        token = _loopback.CURRENT_DOOR.set(door)
        try:
            await self._app(
                {**scope, "state": scope.get("state", {}) | running.state}, receive, send
            )
        finally:
            _loopback.CURRENT_DOOR.reset(token)

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        """What the app's own routes leave."""
        await answer((self._running or await self._started()).door, scope, receive, send)


class _Running:
    """A server between its start and its end. `state` is what its app's lifespan gave."""

    def __init__(
        self,
        service: Service,
        runner: Runner,
        limits: ServerLimits,
        state: Mapping[str, Any],
        opened: contextlib.AsyncExitStack,
    ) -> None:
        self.door = Door(service, limits, is_ready=self._is_ready)
        self.state, self.opened = dict(state), opened
        self._hub, self._runner = service.hub, runner
        self._draining: asyncio.Task[None] | None = None
        self._probe: asyncio.Task[bool] | None = None

    async def drain(self) -> None:
        self._draining = self._draining or asyncio.create_task(self._drain())
        await asyncio.shield(self._draining)

    async def _drain(self) -> None:
        await self._runner.stop()
        self._hub.end_streams()

    async def _is_ready(self) -> bool:
        """A database that does not answer keeps one probe waiting, and no caller for long."""
        if self._probe is None or self._probe.done():
            self._probe = asyncio.create_task(self._database_answers())
        done, _ = await asyncio.wait([self._probe], timeout=_SECONDS_FOR_A_PROBE)
        return self._draining is None and any(probe.result() for probe in done)

    async def _database_answers(self) -> bool:
        try:
            await self._hub.call(self._hub.threads.revision, "")
        except Exception:
            return False
        return True


def _cors_options(origins: Collection[str], more: Mapping[str, Any]) -> dict[str, Any]:
    if not (origins or more):
        return {}
    return {
        "allow_methods": ["*"],
        "allow_headers": ["*"],
        **more,
        "allow_origins": [*origins, *more.get("allow_origins", ())],
        "expose_headers": [*_EXPOSED_HEADERS, *more.get("expose_headers", ())],
    }
