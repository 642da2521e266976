"""Crons."""

from __future__ import annotations

from typing import Any

from foldgraph._service.crons import CronChange, CronSearch, NewCron
from foldgraph.server._http import Call, Routes

routes = Routes()


@routes.on("POST", "/runs/crons", "/threads/{thread_id}/runs/crons")
async def create(call: Call) -> Any:
    wanted = await call.body(NewCron)
    return await call.service.crons.create(call.principal, call.path.get("thread_id"), wanted)


@routes.on("POST", "/runs/crons/search")
async def search(call: Call) -> Any:
    return await call.service.crons.search(call.principal, await call.body(CronSearch))


@routes.on("POST", "/runs/crons/count")
async def count(call: Call) -> Any:
    return await call.service.crons.count(call.principal, await call.body(CronSearch))


@routes.on("PATCH", "/runs/crons/{cron_id}")
async def update(call: Call) -> Any:
    return await call.service.crons.update(*call.about("cron_id"), await call.body(CronChange))


@routes.on("DELETE", "/runs/crons/{cron_id}")
async def delete(call: Call) -> None:
    await call.service.crons.delete(*call.about("cron_id"))
