"""Between HTTP and the service: who is asking, what they sent, and what they are told."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from typing import Any, TypeVar
from urllib.parse import unquote

from langgraph_sdk import Auth
from pydantic import BaseModel, TypeAdapter
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope

from foldgraph._annotations import signature_of
from foldgraph._runs import refusals
from foldgraph._runs.database import LostDatabaseError
from foldgraph._runs.request import Name, valid
from foldgraph._runs.users import User
from foldgraph._runs.wire import to_json
from foldgraph._service import OPERATOR, Principal, Service
from foldgraph.errors import (
    CorruptDataError,
    MigrationError,
    ThreadConflictError,
    UnknownClassError,
)
from foldgraph.server._limits import ServerLimits, read_json

T = TypeVar("T")
Model = TypeVar("Model", bound=BaseModel)

_PATH = TypeAdapter(dict[str, Name])
_STATUSES: dict[type[Exception], int] = {
    refusals.Forbidden: 403,
    refusals.NotFound: 404,
    refusals.Conflict: 409,
    ThreadConflictError: 409,
    CorruptDataError: 409,
    UnknownClassError: 409,
    MigrationError: 409,
    refusals.Gone: 410,
    refusals.Invalid: 422,
    refusals.Overloaded: 429,
    refusals.ShuttingDown: 503,
}
_AUTHENTICATE_MAY_TAKE: dict[str, Callable[[Request], Any]] = {
    "request": lambda request: request,
    "scope": lambda request: request.scope,
    "path": lambda request: request.url.path,
    "method": lambda request: request.method,
    "path_params": lambda request: {k: unquote(v) for k, v in request.path_params.items()},
    "query_params": lambda request: dict(request.query_params),
    "headers": lambda request: dict(request.headers.raw),
    "authorization": lambda request: request.headers.get("authorization"),
}


@dataclass(frozen=True)
class Door:
    """A way into a service. It is in each request's scope, under "foldgraph".

    Attributes:
        principal: Whom the request is for, if that is known without asking the app's `auth`.
        is_ready: Says whether the server should be sent requests.
    """

    service: Service
    limits: ServerLimits
    principal: Principal | None = None
    is_ready: Callable[[], Awaitable[bool]] | None = None


class Call:
    """One request."""

    def __init__(self, request: Request, principal: Principal) -> None:
        self.request, self.principal = request, principal
        self.door: Door = request.scope["foldgraph"]
        self.service: Service = self.door.service
        path = {name: unquote(value) for name, value in request.path_params.items()}
        self.path = valid(_PATH.validate_python, path)

    def about(self, name: str) -> tuple[Principal, str]:
        """The first two arguments of most of the service's methods: who asks, and of what."""
        return self.principal, self.path[name]

    async def json(self) -> Any:
        return await read_json(self.request, self.door.limits)

    async def body(self, model: type[Model]) -> Model:
        return valid(model.model_validate, await self.json())

    def query(self, model: type[Model]) -> Model:
        """The query string. Where the model has a list, a parameter may repeat, or be one."""
        given: dict[str, Any] = {}
        for name in self.request.query_params:
            values = [each for each in self.request.query_params.getlist(name) if each]
            field = model.model_fields.get(name)
            if values and field and isinstance(field.default, list):
                given[name] = [item.strip('[]" ') for each in values for item in each.split(",")]
            elif values:
                given[name] = values[-1]
        return valid(model.model_validate, given)


Handler = Callable[[Call], Awaitable[Any]]


class Routes(list[Route]):
    """Routes whose handlers take a `Call`, and return a response, JSON data, or `None` for 204."""

    def on(self, method: str, *paths: str, for_users: bool = True) -> Callable[[Handler], Handler]:
        """A route that is not `for_users` holds nothing of anyone's, and skips the app's `auth`."""

        def register(handler: Handler) -> Handler:
            async def respond(request: Request) -> Response:
                door: Door = request.scope["foldgraph"]
                auth = door.service.rules.auth if for_users else None
                principal = door.principal or await authenticate(auth, request)
                result = await handler(Call(request, principal))
                if result is None:
                    return Response(status_code=204)
                return result if isinstance(result, Response) else json_response(result)

            # Each path has an endpoint of its own, by which its requests are counted.
            self.extend(Route(path, partial(respond), methods=[method]) for path in paths)
            return handler

        return register


def check_auth(auth: Auth) -> None:
    """Raise for an `Auth` that could never let anyone in."""
    if not isinstance(auth, Auth):
        raise TypeError(f"auth must be a langgraph_sdk.Auth, not a {type(auth).__name__}.")
    if auth._authenticate_handler is None:
        raise ValueError("The Auth has no @auth.authenticate handler to say who is asking.")
    for name, parameter in signature_of(auth._authenticate_handler).parameters.items():
        if name not in _AUTHENTICATE_MAY_TAKE and parameter.default is parameter.empty:
            raise TypeError(
                f"The authenticate handler takes {name!r}. "
                f"It may take {', '.join(_AUTHENTICATE_MAY_TAKE)}."
            )


async def authenticate(auth: Auth | None, request: Request) -> Principal:
    """Ask the app's handler who is behind a request."""
    if auth is None or (handler := auth._authenticate_handler) is None:
        return OPERATOR
    wanted = signature_of(handler).parameters.keys() & _AUTHENTICATE_MAY_TAKE.keys()
    try:
        found = handler(**{name: _AUTHENTICATE_MAY_TAKE[name](request) for name in wanted})
        user = await found if inspect.isawaitable(found) else found
    except AssertionError as error:
        raise HTTPException(401, str(error) or None) from None
    if not user or not (known := User.of(user)).is_authenticated:
        raise HTTPException(401)
    return Principal(known, auth)


def routable_path(scope: Scope) -> str:
    """The path with the slashes inside an id still escaped. `Call` undoes that."""
    raw = scope.get("raw_path") or b""
    parts = map(unquote, raw.decode("latin-1").split("/")) if b"%2f" in raw.lower() else None
    return "/".join(
        part.replace("%", "%25").replace("/", "%2F") for part in parts or scope["path"].split("/")
    )


def json_response(
    data: Any, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    """Any state value as JSON."""
    return Response(to_json(data), status, headers, "application/json")


def refusal_response(error: Exception, scope: Scope) -> Response | None:
    """What a client is told of an error; `None` for one that nobody expected."""
    if isinstance(error, HTTPException | Auth.exceptions.HTTPException):
        status, detail = error.status_code, error.detail
        if status in (404, 405) and detail == HTTPStatus(status).phrase:
            detail = f"{scope['method']} {scope['path']} is not supported."
        return json_response({"detail": detail}, status, error.headers)
    if isinstance(error, ClientDisconnect):
        return json_response({"detail": "The client left."}, 400)
    if isinstance(error, LostDatabaseError):
        return json_response({"detail": "The database cannot be reached. Try again."}, 503)
    for kind, status in _STATUSES.items():
        if isinstance(error, kind):
            return json_response({"detail": str(error)}, status)
    return None


async def unless_client_leaves(receive: Receive, work: Awaitable[T]) -> T:
    """Await `work`; if the client disconnects first, cancel it and raise `ClientDisconnect`."""

    async def leaving() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass

    working, left = asyncio.ensure_future(work), asyncio.create_task(leaving())
    try:
        await asyncio.wait([working, left], return_when=asyncio.FIRST_COMPLETED)
    finally:
        left.cancel()
        if working.cancel():
            await asyncio.wait([working])
    if working.cancelled():
        raise ClientDisconnect
    return working.result()
