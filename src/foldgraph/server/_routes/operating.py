"""The server itself: its health, its figures and what it can do."""

from __future__ import annotations

import collections
import contextlib
from importlib.metadata import version
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.responses import Response

from foldgraph._runs import telemetry
from foldgraph.server._http import Call, Routes, json_response

routes = Routes()


@routes.on("GET", "/ok", for_users=False)
async def ok(call: Call) -> Any:
    return {"ok": True}


@routes.on("GET", "/ready", for_users=False)
async def ready(call: Call) -> Response:
    is_ready = await _is_ready(call)
    return json_response({"ready": is_ready}, 200 if is_ready else 503)


@routes.on("GET", "/info", for_users=False)
async def info(call: Call) -> Any:
    flags = {"assistants": True, "crons": True, "langsmith": False}
    return {"version": version("foldgraph"), "server": "foldgraph", "flags": flags}


@routes.on("GET", "/metrics")
async def metrics(call: Call) -> Response:
    hub = call.service.hub
    telemetry.OPEN_RUNS.clear()  # without the database they are unknown, and the rest still tell
    if await _is_ready(call):
        with contextlib.suppress(ConnectionError):
            counts = collections.Counter(
                status for *_, status in await hub.call(hub.runs.open_runs)
            )
            for status in ("scheduled", "pending", "running"):
                telemetry.OPEN_RUNS.labels(status).set(counts[status])
    return Response(generate_latest(), headers={"content-type": CONTENT_TYPE_LATEST})


async def _is_ready(call: Call) -> bool:
    return call.door.is_ready is None or await call.door.is_ready()
