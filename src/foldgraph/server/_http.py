"""Reading requests and writing responses."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, TypeVar
from urllib.parse import unquote

from pydantic import BaseModel, TypeAdapter, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope

from foldgraph._runs.hub import Hub, Runner
from foldgraph._runs.outages import LostDatabaseError
from foldgraph._runs.records import Refused, ThreadRecord
from foldgraph._runs.request import Name
from foldgraph._runs.wire import to_json
from foldgraph.errors import CorruptDataError, ThreadConflictError, UnknownClassError
from foldgraph.server._limits import ServerLimits

T = TypeVar("T")
Model = TypeVar("Model", bound=BaseModel)

_PATH = TypeAdapter(dict[str, Name])


@dataclass
class Service:
    """What a running server consists of."""

    hub: Hub
    runner: Runner
    limits: ServerLimits


class Call:
    """One request, with the service that it is for."""

    def __init__(self, request: Request) -> None:
        service: Service = request.scope["foldgraph"]
        self.request = request
        self.hub, self.runner, self.limits = service.hub, service.runner, service.limits
        path = {name: unquote(value) for name, value in request.path_params.items()}
        self.path = _valid(_PATH.validate_python, path)

    async def thread(self) -> ThreadRecord:
        """The thread of the URL's `{thread}`."""
        return await self.hub.call(self.hub.thread, self.path["thread"])

    async def body(self, model: type[Model]) -> Model:
        """The JSON body, within the limits."""
        most = self.limits.body_bytes
        too_large = Refused(413, f"The request's body is over the limit of {most:,} bytes.")
        if int(self.request.headers.get("content-length") or 0) > most:
            raise too_large
        data = bytearray()
        async for chunk in self.request.stream():
            data += chunk
            if len(data) > most:
                raise too_large
        too_deep = Refused(422, f"The request's JSON nests over {self.limits.nesting} levels deep.")
        try:
            parsed = json.loads(data or b"{}")
        except RecursionError:
            raise too_deep from None
        except ValueError as error:
            raise Refused(400, f"The request's body is not JSON: {error}") from None
        if _is_deeper(parsed, self.limits.nesting):
            raise too_deep
        return _valid(model.model_validate, parsed)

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
        return _valid(model.model_validate, given)


Handler = Callable[[Call], Awaitable[Any]]


class Routes(list[Route]):
    """Routes whose handlers take a `Call`, and return a response, JSON data, or `None` for 204."""

    def on(self, method: str, *paths: str) -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            async def endpoint(request: Request) -> Response:
                result = await handler(Call(request))
                if result is None:
                    return Response(status_code=204)
                return result if isinstance(result, Response) else json_response(result)

            self.extend(Route(path, endpoint, methods=[method]) for path in paths)
            return handler

        return register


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


def error_response(error: Exception, scope: Scope) -> Response:
    """What a client is told of an error. Of an unexpected one that is only its type."""
    if isinstance(error, Refused):
        status, detail = error.status, str(error)
    elif isinstance(error, HTTPException):
        status, detail = error.status_code, f"{scope['method']} {scope['path']} is not supported."
    elif isinstance(error, ThreadConflictError | CorruptDataError | UnknownClassError):
        status, detail = 409, str(error)
    elif isinstance(error, ClientDisconnect):
        status, detail = 400, "The client left."
    elif isinstance(error, LostDatabaseError):
        status, detail = 503, "The database cannot be reached. Try again."
    else:
        status, detail = 500, f"The server met a {type(error).__name__}. Its log has the details."
    return json_response({"detail": detail}, status)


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


def timestamp(seconds: float) -> str:
    """A time as the clients expect it."""
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def _valid(validate: Callable[[Any], T], given: Any) -> T:
    try:
        return validate(given)
    except ValidationError as error:
        faults = [
            f"{'.'.join(map(str, each['loc'])) or 'The request'}: "
            + ("this option is not supported" if each["type"] == "extra_forbidden" else each["msg"])
            + (f", not {each['input']!r:.60}" if each["type"] == "literal_error" else "")
            for each in error.errors()[:5]
        ]
        raise Refused(422, "; ".join(faults)) from None


def _is_deeper(value: Any, levels: int) -> bool:
    level = [value]
    for _ in range(levels):
        level = [
            item
            for each in level
            if isinstance(each, dict | list)
            for item in (each.values() if isinstance(each, dict) else each)
        ]
    return any(isinstance(each, dict | list) for each in level)
