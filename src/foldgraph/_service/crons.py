"""Crons: runs that start on a schedule.

Every server looks for crons that are due. The transaction that stores a firing's run also moves the
cron's `next_run` on, if it is still the one that was seen, so each firing makes one run, however
many servers there are and whenever they die. Firings that fell due while none was up make one run.
"""

from __future__ import annotations

import contextlib
import dataclasses
import json
import logging
import time
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any, Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError
from pydantic import ConfigDict, model_validator

from foldgraph._runs.database import LostDatabaseError
from foldgraph._runs.graphs import assistant_id
from foldgraph._runs.hub import Hub
from foldgraph._runs.labels import EVERYTHING, Filter, places, relabel
from foldgraph._runs.refusals import Invalid, NotFound, Overloaded
from foldgraph._runs.request import Body, Name, RunRequest, valid
from foldgraph._runs.sealing import Settings, split, with_secrets_of
from foldgraph._runs.settings import layered
from foldgraph._runs.thread_rows import update_thread
from foldgraph._runs.users import User
from foldgraph._service.assistants import Assistants
from foldgraph._service.listing import Page, SortOrder, selected, timestamp
from foldgraph._service.principal import Grant, Principal
from foldgraph._service.rules import Rules
from foldgraph._service.runs import Runs
from foldgraph._sql import Session

_ORDERS = {
    "cron_id": "id",
    "assistant_id": "assistant",
    "thread_id": "thread",
    "created_at": "created",
    "updated_at": "updated",
    "next_run_date": "next_run",
    "end_time": "end_time",
}
_log = logging.getLogger("foldgraph.server")


class CronChange(Body):
    """The fields of the cron itself. All others are those of its runs' request."""

    model_config = ConfigDict(extra="allow")

    schedule: Name | None = None
    timezone: Name | None = None
    end_time: datetime | Literal["never"] | None = None
    enabled: bool | None = None
    on_run_completed: Literal["delete", "keep"] | None = None

    @model_validator(mode="before")
    @classmethod
    def _null_clears_the_end(cls, given: Any) -> Any:
        is_null = isinstance(given, dict) and given.get("end_time", ...) is None
        return given | {"end_time": "never"} if is_null else given

    def payload(self) -> Settings:
        keeping = {"on_completion": self.on_run_completed} if self.on_run_completed else {}
        return (self.model_extra or {}) | keeping


class NewCron(CronChange):
    schedule: Name


class CronSearch(Page):
    assistant_id: Name | None = None
    thread_id: Name | None = None
    enabled: bool | None = None
    metadata: dict[str, Any] = {}
    sort_by: Literal[
        "cron_id",
        "assistant_id",
        "thread_id",
        "created_at",
        "updated_at",
        "next_run_date",
        "end_time",
    ] = "created_at"
    sort_order: SortOrder = "desc"


@dataclass(frozen=True)
class _Cron:
    """A row. `next_run` is `None` while it is disabled, and once its schedule has ended."""

    id: str
    assistant: str
    thread: str | None
    user_id: str | None
    schedule: str
    timezone: str | None
    end_time: float | None
    enabled: bool
    next_run: float | None
    request: Settings
    secrets: bytes | None
    created: float
    updated: float

    def row(self) -> list[Any]:
        stored = {"enabled": int(self.enabled), "request": json.dumps(self.request)}
        return list((vars(self) | stored).values())

    def firing_after(self, moment: float) -> float | None:
        try:
            zone = ZoneInfo(self.timezone) if self.timezone else UTC
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise Invalid(f"timezone: {self.timezone!r} is no name like 'Europe/Oslo'.") from None
        try:
            firing = next(CronSim(self.schedule, datetime.fromtimestamp(moment, zone)), None)
        except CronSimError as error:
            raise Invalid(f"schedule: {error} in {self.schedule!r}. Try '30 7 * * 1-5'.") from None
        if firing is None or not self.enabled:
            return None
        return None if firing.timestamp() > (self.end_time or float("inf")) else firing.timestamp()

    def described(self) -> dict[str, Any]:
        keeping = None if self.thread else self.request.get("on_completion", "delete")
        return {
            "cron_id": self.id,
            "assistant_id": self.assistant,
            "thread_id": self.thread,
            "user_id": self.user_id,
            "schedule": self.schedule,
            "timezone": self.timezone,
            "end_time": timestamp(self.end_time),
            "enabled": self.enabled,
            "next_run_date": timestamp(self.next_run),
            "on_run_completed": keeping,
            "payload": self.request,
            "metadata": self.request.get("metadata", {}),
            "created_at": timestamp(self.created),
            "updated_at": timestamp(self.updated),
            "now": timestamp(time.time()),
        }


_COLUMNS = list(_Cron.__dataclass_fields__)


class _AlreadyFired(Exception):
    """Another server has fired the cron, or a client has changed it."""


class Crons:
    """What clients can do with crons, and their firing."""

    def __init__(self, hub: Hub, rules: Rules, assistants: Assistants, runs: Runs) -> None:
        self._hub, self._rules, self._assistants, self._runs = hub, rules, assistants, runs

    async def create(
        self, principal: Principal, thread_id: str | None, wanted: NewCron
    ) -> dict[str, Any]:
        hub, now, cron_id = self._hub, time.time(), str(uuid.uuid4())
        value = {"cron_id": cron_id, "thread_id": thread_id, "user_id": _user_id(principal)}
        allowed, payload = await _authorised(principal, "create", wanted, value)
        blank = _Cron(cron_id, "", thread_id, None, "", None, None, True, None, {}, None, now, now)
        cron = await self._changed(principal, blank, wanted, payload)
        allowed.check_new("cron", cron.request.get("metadata", {}))

        def store() -> None:
            with hub.database.transaction() as session:
                if thread_id is not None:  # locked, so that it cannot be deleted without its cron
                    update_thread(session, thread_id, {}, None, EVERYTHING, new_runs=0)
                columns = f"({', '.join(_COLUMNS)}) VALUES ({places(len(_COLUMNS))})"
                session.execute(f"INSERT INTO foldgraph_crons {columns}", cron.row())
                relabel(session, "cron", cron.id, {}, cron.request.get("metadata", {}))

        await hub.call(store)
        return cron.described()

    async def update(
        self, principal: Principal, cron_id: str, wanted: CronChange
    ) -> dict[str, Any]:
        """Change what is given. From then on its runs are this principal's."""
        allowed, payload = await _authorised(principal, "update", wanted, {"cron_id": cron_id})
        while True:  # it may fire, or be changed by another request, meanwhile
            old = await self._find(cron_id, allowed.filter)
            cron = await self._changed(principal, old, wanted, payload)
            allowed.check_changed("cron", cron.request.get("metadata", {}))
            if await self._hub.call(self._replace, old, cron):
                return cron.described()

    async def delete(self, principal: Principal, cron_id: str) -> None:
        grant = await principal.may("crons", "delete", {"cron_id": cron_id})
        await self._find(cron_id, grant.filter)

        def erase() -> None:
            with self._hub.database.transaction() as session:
                session.execute("DELETE FROM foldgraph_crons WHERE id = ?", (cron_id,))

        await self._hub.call(erase)

    async def search(self, principal: Principal, wanted: CronSearch) -> list[dict[str, Any]]:
        where, params = await self._matching(principal, wanted)
        order = f"{_ORDERS[wanted.sort_by]} {wanted.sort_order} NULLS LAST, id"
        query = f"{where} ORDER BY {order} LIMIT ? OFFSET ?"
        found = await self._hub.call(self._select, query, *params, wanted.limit, wanted.offset)
        graphs = {each: await self._graph_of(each) for each in {cron.assistant for cron in found}}
        shown = (
            dataclasses.replace(
                cron, request=self._hub.graphs.public(graphs[cron.assistant], cron.request)
            )
            for cron in found
        )
        return [selected(cron.described(), wanted.select) for cron in shown]

    async def count(self, principal: Principal, wanted: CronSearch) -> int:
        where, params = await self._matching(principal, wanted)

        def count() -> int:
            with self._hub.database.snapshot() as session:
                query = f"SELECT count(*) FROM foldgraph_crons AS c WHERE {where}"
                return int(session.execute(query, params)[0][0])

        return await self._hub.call(count)

    async def fire_due(self) -> None:
        """Start the run of each cron that is due, as the user who last changed the cron."""
        due = "next_run <= ? ORDER BY next_run LIMIT 500"
        for cron in await self._hub.call(self._select, due, time.time()):
            with contextlib.suppress(_AlreadyFired):
                await self._fire(cron)

    async def _fire(self, cron: _Cron) -> None:
        hub, claim = self._hub, partial(_move_on, cron)
        try:
            secrets = hub.vault.open(cron.secrets)
            principal = Principal(User(secrets.user) if secrets.user else None, self._rules.auth)
            request = RunRequest.model_validate(secrets.restored(cron.request))
            request.metadata = request.metadata | {"cron_id": cron.id}
            await self._runs.create(
                principal, cron.thread, request, in_background=True, claim=claim
            )
        except (LostDatabaseError, Overloaded, _AlreadyFired):
            raise
        except Exception as error:

            def skip() -> None:
                with hub.database.transaction() as session:
                    claim(session)

            await hub.call(skip)
            _log.warning("Cron %s was due, but its run was refused: %s", cron.id, error)

    async def _changed(
        self, principal: Principal, old: _Cron, wanted: CronChange, payload: Settings
    ) -> _Cron:
        hub = self._hub
        metadata = old.request.get("metadata", {}) | payload["metadata"]
        sealed = hub.vault.open(old.secrets)
        hidden = sealed.names() | hub.graphs.secret_fields(await self._graph_of(old.assistant))
        before = sealed.restored(old.request)
        changed = split(before, hidden)[0] | payload | {"metadata": metadata}
        stored = valid(RunRequest.model_validate, changed).stored()
        request = valid(RunRequest.model_validate, with_secrets_of(before, stored, hidden))
        assistant = await self._runs.check(principal, old.thread, request)
        if old.thread is not None:
            asked = {"assistant_id": assistant.id, "metadata": {}, "kwargs": request.stored()}
            grant = await principal.may("threads", "create_run", {"thread_id": old.thread, **asked})
            allowed = await principal.filter_for_run(old.thread, grant)
            await hub.call(hub.thread, old.thread, allowed)
        as_run = layered(request.stored(), self._assistants.settings(assistant))
        await hub.graphs.learn_schema(assistant.graph, principal.user, as_run)
        fields = hidden | hub.graphs.secret_fields(assistant.graph)
        public, secrets = split(request.stored(), fields, principal.fields())
        given = wanted.model_dump(include={"schedule", "timezone", "enabled"}, exclude_none=True)
        if isinstance(end := wanted.end_time, datetime):
            given["end_time"] = end.replace(tzinfo=end.tzinfo or UTC).timestamp()
        elif end == "never":
            given["end_time"] = None
        cron = dataclasses.replace(
            old,
            assistant=assistant.id,
            user_id=_user_id(principal),
            request=public,
            secrets=hub.vault.seal(secrets),
            updated=time.time(),
            **given,
        )
        next_run = cron.firing_after(time.time()) if given else old.next_run
        return dataclasses.replace(cron, next_run=next_run)

    async def _graph_of(self, assistant: str) -> str:
        found = await self._assistants.named_by(assistant)
        return found.graph if found else ""

    async def _find(self, cron_id: str, allowed: Filter) -> _Cron:
        condition, params = allowed.check("cron", "c.id")
        for cron in await self._hub.call(self._select, f"id = ? AND {condition}", cron_id, *params):
            return cron
        raise NotFound(f"There is no cron {cron_id!r}.")

    async def _matching(self, principal: Principal, wanted: CronSearch) -> tuple[str, list[Any]]:
        shown = {"assistant_id", "thread_id", "metadata", "limit", "offset"}
        grant = await principal.may("crons", "search", wanted.model_dump(include=shown))
        where, params = (grant.filter & Filter.containing(wanted.metadata)).search("cron", "c.id")
        graph = self._hub.graphs.find(wanted.assistant_id or "")
        for column, value in (
            ("assistant", assistant_id(graph) if graph else wanted.assistant_id),
            ("thread", wanted.thread_id),
            ("enabled", None if wanted.enabled is None else int(wanted.enabled)),
        ):
            if value is not None:
                where, params = f"{where} AND {column} = ?", [*params, value]
        return where, params

    def _replace(self, old: _Cron, new: _Cron) -> bool:
        """Whether the row was still `old`."""
        with self._hub.database.transaction() as session:
            columns = ", ".join(f"{name} = ?" for name in _COLUMNS)
            query = f"UPDATE foldgraph_crons SET {columns} WHERE id = ? AND updated = ? RETURNING 1"
            if replaced := session.execute(query, (*new.row(), old.id, old.updated)):
                metadata = (each.request.get("metadata", {}) for each in (old, new))
                relabel(session, "cron", new.id, *metadata)
        return bool(replaced)

    def _select(self, where: str, *params: Any) -> list[_Cron]:
        query = f"SELECT {', '.join(_COLUMNS)} FROM foldgraph_crons AS c WHERE {where}"
        with self._hub.database.snapshot() as session:
            rows = [dict(zip(_COLUMNS, row, strict=True)) for row in session.execute(query, params)]
        for row in rows:
            row.update(enabled=bool(row["enabled"]), request=json.loads(row["request"]))
        return [_Cron(**row) for row in rows]


async def _authorised(
    principal: Principal, action: str, wanted: CronChange, value: dict[str, Any]
) -> tuple[Grant, Settings]:
    """The leave, and the runs' request. Handlers set metadata in the value or in its payload."""
    payload = wanted.payload()
    if not isinstance(given := payload.get("metadata", {}), dict):
        raise Invalid("metadata: it must be an object")
    metadata = payload["metadata"] = dict(given)
    value |= {"payload": payload, "metadata": metadata, "schedule": wanted.schedule}
    value["end_time"] = wanted.end_time if isinstance(wanted.end_time, datetime) else None
    grant = await principal.may("crons", action, value)
    chosen = payload["metadata"] if value["metadata"] is metadata else value["metadata"]
    return grant, payload | {"metadata": chosen}


def _user_id(principal: Principal) -> str | None:
    return str(principal.user.identity) if principal.user else None


def _move_on(cron: _Cron, session: Session) -> None:
    query = """UPDATE foldgraph_crons SET next_run = ?, updated = ?
        WHERE id = ? AND next_run = ? AND updated = ? RETURNING 1"""
    now = time.time()
    params = (cron.firing_after(now), now, cron.id, cron.next_run, cron.updated)
    if not session.execute(query, params):
        raise _AlreadyFired
