"""Answering one request of the HTTP API, with its errors, its span and its count."""

from __future__ import annotations

import logging

from opentelemetry import trace
from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.routing import Router
from starlette.types import Message, Receive, Scope, Send

from foldgraph._runs import telemetry
from foldgraph.server._http import Door, json_response, refusal_response, routable_path
from foldgraph.server._routes import ROUTES

_ROUTER = Router(ROUTES, redirect_slashes=False)
_TEMPLATES = {route.endpoint: route.path for route in ROUTES}
_tracer = trace.get_tracer("foldgraph")
_log = logging.getLogger("foldgraph.server")


async def answer(door: Door, scope: Scope, receive: Receive, send: Send) -> None:
    """Route a request that has been let in."""
    status = None

    async def sending(message: Message) -> None:
        nonlocal status
        if message["type"] == "http.response.start":
            status = message["status"]
            message["headers"] = [*message["headers"], (b"x-content-type-options", b"nosniff")]
        await send(message)

    # With "app" in the scope, the router raises its 404s, so that they too are JSON.
    routed = {**scope, "app": _ROUTER, "foldgraph": door, "path": routable_path(scope)}
    # An outer app may have opened a span for this request, which is then the nearer parent.
    has_span = trace.get_current_span().get_span_context().is_valid
    parent = None if has_span else telemetry.context_of(Headers(scope=scope))
    # An error's text is left out of the span, as it may quote anything.
    with _tracer.start_as_current_span(
        "HTTP", parent, trace.SpanKind.SERVER, record_exception=False, set_status_on_exception=False
    ) as span:
        try:
            await _ROUTER(routed, receive, sending)
        except Exception as error:
            response = error_response(error, scope)
            if status is not None:
                raise
            await response(scope, receive, sending)
        finally:
            route = _TEMPLATES.get(routed.get("endpoint"), "")
            method = scope["method"] if route and status != 405 else "_OTHER"
            telemetry.REQUESTS.labels(method, route, status).inc()
            span.update_name(f"{method} {route}".rstrip())
            span.set_attributes({"http.request.method": method, "http.route": route})
            span.set_attribute("http.response.status_code", status or 500)
            if (status or 500) >= 500:
                span.set_status(trace.StatusCode.ERROR)


def error_response(error: Exception, scope: Scope) -> Response:
    """What a client is told of an error. Of an unexpected one that is only its type."""
    if response := refusal_response(error, scope):
        return response
    _log.error("%s %r failed", scope["method"], scope["path"], exc_info=error)
    told = f"The server met a {type(error).__name__}. Its log has the details."
    return json_response({"detail": told}, 500)
