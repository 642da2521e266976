"""Threads: creating, finding, changing and deleting them."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import re
import uuid
from collections.abc import AsyncGenerator
from typing import Annotated, Any, Literal

from pydantic import Field

from foldgraph._jsonable import jsonable
from foldgraph._runs.database import LostDatabaseError
from foldgraph._runs.graphs import graph_metadata
from foldgraph._runs.hub import Hub
from foldgraph._runs.labels import Filter
from foldgraph._runs.refusals import Conflict, Gone, Invalid, NotFound, Refused
from foldgraph._runs.request import Body, Name, Text
from foldgraph._runs.run_rows import Cancel
from foldgraph._runs.thread_rows import ThreadQuery, ThreadRecord, Ttl
from foldgraph._service.listing import Page, SortOrder, contains, selected, timestamp
from foldgraph._service.principal import Principal
from foldgraph._service.rules import Rules
from foldgraph._service.runs import Runs
from foldgraph._service.states import NO_STATE, States, Update
from foldgraph.types import StateSnapshot

Strategy = Literal["delete", "keep_latest"]
Ids = Annotated[list[Text], Field(max_length=10_000)]

_PATH = r"^(values|metadata|config|context|interrupts)(\.[^.\[\]]+|\[-?[0-9]{1,9}\])*$"
_PATH_STEP = re.compile(r"([^.\[\]]+)|\[(-?\d+)\]")
_log = logging.getLogger("foldgraph.server")


class TtlRef(Body):
    ttl: Annotated[float, Field(gt=0, le=10**8)]
    strategy: Strategy = "delete"


class _Superstep(Body):
    updates: list[Update]


class ThreadChange(Body):
    metadata: dict[str, Any] = {}
    ttl: TtlRef | None = None

    def lifetime(self) -> Ttl | None:
        return Ttl(self.ttl.ttl, self.ttl.strategy) if self.ttl else None


class NewThread(ThreadChange):
    thread_id: Annotated[Name, Field(pattern=r"[^.]")] | None = None  # ".." has no URL
    if_exists: Literal["raise", "do_nothing"] = "raise"
    supersteps: list[_Superstep] = []


class ThreadSearch(Page):
    metadata: dict[str, Any] = {}
    values: dict[str, Any] = {}
    ids: Ids | None = None
    status: Literal["idle", "busy", "interrupted", "error"] | None = None
    sort_by: Literal["thread_id", "status", "created_at", "updated_at", "state_updated_at"] = (
        "created_at"
    )
    sort_order: SortOrder = "desc"
    extract: Annotated[dict[str, Annotated[str, Field(pattern=_PATH)]], Field(max_length=10)] = {}


class Pruning(Body):
    """Which threads to prune: those with these ids, or all that have this metadata."""

    thread_ids: Ids | None = None
    metadata: dict[str, Any] = {}
    strategy: Strategy = "delete"


class Threads:
    """What clients can do with threads."""

    def __init__(self, hub: Hub, rules: Rules, states: States, runs: Runs) -> None:
        self._hub, self._rules, self._states, self._runs = hub, rules, states, runs

    async def create(self, principal: Principal, wanted: NewThread) -> dict[str, Any]:
        hub = self._hub
        thread = await self._new(principal, wanted)
        if wanted.thread_id:
            await hub.call(hub.adopt, thread.id)
        if not await hub.call(hub.threads.add, thread):
            if wanted.if_exists == "do_nothing":
                with contextlib.suppress(NotFound):  # it is someone else's
                    return await self.get(principal, thread.id)
            raise Conflict(f"Thread {thread.id!r} exists. Use if_exists='do_nothing'.")
        if not wanted.supersteps:
            return _described(thread, NO_STATE)
        updates = [[each.update() for each in step.updates] for step in wanted.supersteps]
        try:
            await self._states.commit(principal, thread, {"thread_id": thread.id}, updates)
        except Refused:
            await hub.call(hub.delete_thread, thread.id)
            raise
        return await self._with_state(principal, await hub.call(hub.thread, thread.id))

    async def get(
        self, principal: Principal, thread_id: str, with_ttl: bool = False
    ) -> dict[str, Any]:
        thread = await principal.thread(self._hub, "read", thread_id)
        described = await self._with_state(principal, thread)
        if with_ttl:
            described["ttl"] = thread.ttl and {
                "strategy": thread.ttl.strategy,
                "ttl_minutes": thread.ttl.minutes,
                "expires_at": timestamp(thread.updated + 60 * thread.ttl.minutes),
            }
        return described

    async def update(self, principal: Principal, thread_id: str, wanted: ThreadChange) -> None:
        """Merge in the metadata."""
        hub, value = self._hub, {"thread_id": thread_id, "metadata": dict(wanted.metadata)}
        grant = await principal.may("threads", "update", value)
        thread = await hub.call(hub.thread, thread_id, allowed := grant.filter)
        metadata, graph = self._with_graph(value["metadata"])
        grant.check_changed("thread", thread.metadata | metadata)
        await hub.call(hub.threads.update, thread_id, metadata, graph, wanted.lifetime(), allowed)

    async def after_update(self, principal: Principal, thread_id: str) -> dict[str, Any]:
        return await self._changed(principal, await principal.thread(self._hub, "read", thread_id))

    async def search(self, principal: Principal, wanted: ThreadSearch) -> list[dict[str, Any]]:
        query, found = await self._query(principal, wanted), []
        if wanted.values:
            async with contextlib.aclosing(self._holding(principal, query, wanted)) as matches:
                async for thread in matches:
                    found.append(thread)
                    if len(found) == wanted.offset + wanted.limit:
                        break
            found = found[wanted.offset :]
        else:
            found = await self._hub.call(self._hub.threads.page, query, wanted.limit, wanted.offset)
        return [await self._listed(principal, thread, wanted) for thread in found]

    async def count(self, principal: Principal, wanted: ThreadSearch) -> int:
        query = await self._query(principal, wanted)
        if wanted.values:
            return len([each async for each in self._holding(principal, query, wanted)])
        return await self._hub.call(self._hub.threads.count, query)

    async def copy(self, principal: Principal, thread_id: str) -> dict[str, Any]:
        """A new thread with this one's checkpoints and metadata, and none of its runs."""
        hub, source = self._hub, await principal.thread(self._hub, "read", thread_id)
        metadata = {key: value for key, value in source.metadata.items() if key != "graph_id"}
        made = await self._new(principal, NewThread(metadata=metadata))
        metadata = source.metadata | made.metadata
        made = dataclasses.replace(made, graph=source.graph, metadata=metadata, ttl=source.ttl)

        def store() -> ThreadRecord:
            hub.threads.add(made)
            hub.saver.copy_thread(source.id, made.id)
            return hub.thread(made.id)

        return await self._changed(principal, await hub.call(store))

    async def delete(self, principal: Principal, thread_id: str) -> None:
        """Cancel its runs, and delete it from every table."""
        await self._erase((await principal.thread(self._hub, "delete", thread_id)).id)

    async def prune(self, principal: Principal, wanted: Pruning) -> dict[str, int]:
        """Delete threads, or their history. Those that the principal cannot see are passed over."""
        hub, ids = self._hub, wanted.thread_ids
        if (ids is None) == (not wanted.metadata):
            raise Invalid("Give either thread_ids, or the metadata of the threads to prune.")
        if ids is None:
            query = await self._query(principal, ThreadSearch(metadata=wanted.metadata))
            # A handler that stamps "owner" may have replaced the very key that was asked for.
            narrowed = query.filter & Filter.containing(wanted.metadata)
            query = dataclasses.replace(query, filter=narrowed, with_temporary=True)
            ids = await hub.call(lambda: [t.id for page in hub.threads.pages(query) for t in page])
        threads = []
        for thread_id in dict.fromkeys(ids):
            with contextlib.suppress(NotFound):
                threads.append(await principal.thread(hub, "delete", thread_id))
        if wanted.strategy == "delete":
            for thread in threads:
                await self._erase(thread.id)
        else:
            for busy in (thread for thread in threads if thread.status == "busy"):
                raise Conflict(f"Thread {busy.id!r} is busy. Wait for its runs, or cancel them.")
            await hub.call(hub.saver.prune, [thread.id for thread in threads])
        return {"pruned_count": len(threads)}

    async def _new(self, principal: Principal, wanted: NewThread) -> ThreadRecord:
        thread_id = wanted.thread_id or str(uuid.uuid4())
        value = wanted.model_dump(include={"metadata", "if_exists", "ttl"})
        value["thread_id"] = thread_id
        grant = await principal.may("threads", "create", value)
        metadata, graph = self._with_graph(value["metadata"])
        grant.check_new("thread", metadata)
        ttl = wanted.lifetime() or self._rules.thread_ttl
        return ThreadRecord(thread_id, metadata, graph, ttl=ttl)

    def _with_graph(self, metadata: Any) -> tuple[dict[str, Any], str | None]:
        """Metadata that names a graph gets both of that graph's ids."""
        if not metadata.get("graph_id"):
            return metadata, None
        graph = self._hub.graphs.named(str(metadata["graph_id"]))
        return metadata | graph_metadata(graph), graph

    async def _erase(self, thread_id: str) -> None:
        hub = self._hub
        while not await hub.call(hub.delete_thread, thread_id):
            for run_id in await self._runs.stop(thread_id, None, Cancel.INTERRUPT):
                with contextlib.suppress(Gone):
                    await hub.events.wait_for_end(thread_id, run_id)

    async def _query(self, principal: Principal, wanted: ThreadSearch) -> ThreadQuery:
        shown = {"metadata", "values", "status", "limit", "offset", "ids"}
        value = wanted.model_dump(include=shown)
        grant = await principal.may("threads", "search", value)
        await self._hub.call(self._hub.adopt_all)
        asked = grant.filter & Filter.containing(value.get("metadata") or {})
        return ThreadQuery(
            asked, wanted.ids, wanted.status, wanted.sort_by, wanted.sort_order == "desc"
        )

    async def _holding(
        self, principal: Principal, query: ThreadQuery, wanted: ThreadSearch
    ) -> AsyncGenerator[ThreadRecord, None]:
        """SQL cannot look into a state, so each thread that passes the other filters is read."""
        pages = self._hub.threads.pages(query)
        while page := await self._hub.call(lambda: next(pages, None)):
            for thread in page:
                state = await self._listed_state(principal, thread)
                if contains(jsonable(state.values), wanted.values):
                    yield thread

    async def _listed_state(self, principal: Principal, thread: ThreadRecord) -> StateSnapshot:
        """One thread that cannot be read must not hide the others."""
        try:
            return await self._states.latest(principal, thread)
        except LostDatabaseError:
            raise
        except Exception as error:
            # Opening the thread by itself tells more.
            _log.info("Thread %r is listed without its state: %s", thread.id, type(error))
        return NO_STATE

    async def _listed(
        self, principal: Principal, thread: ThreadRecord, wanted: ThreadSearch
    ) -> dict[str, Any]:
        paths = {alias: _PATH_STEP.findall(path) for alias, path in wanted.extract.items()}
        needed = {*wanted.select, *(steps[0][0] for steps in paths.values())}
        with_state = not wanted.select or not needed.isdisjoint(("values", "interrupts"))
        state = await self._listed_state(principal, thread) if with_state else NO_STATE
        described = whole = _described(thread, state)
        if not needed.isdisjoint(("config", "context")):
            run = await self._hub.call(self._hub.runs.latest_begun, thread.id)
            settings = self._runs.public_settings(run) if run else {}
            whole = described | {name: settings.get(name, {}) for name in ("config", "context")}
        shown = selected(whole, wanted.select) if wanted.select else described
        if paths:
            shown["extracted"] = {alias: _at(whole, steps) for alias, steps in paths.items()}
        return shown

    async def _changed(self, principal: Principal, thread: ThreadRecord) -> dict[str, Any]:
        """A change that was made must not look refused because the state cannot be read."""
        return _described(thread, await self._listed_state(principal, thread))

    async def _with_state(self, principal: Principal, thread: ThreadRecord) -> dict[str, Any]:
        return _described(thread, await self._states.latest(principal, thread))


def _at(value: Any, steps: list[tuple[str, str]]) -> Any:
    """What a path of keys and positions leads to, or `None`."""
    for key, position in steps:
        value = value if isinstance(value, dict | list) else jsonable(value)
        if key and isinstance(value, dict):
            value = value.get(key)
        elif position and isinstance(value, list) and -len(value) <= int(position) < len(value):
            value = value[int(position)]
        else:
            return None
    return value


def _described(thread: ThreadRecord, snapshot: StateSnapshot) -> dict[str, Any]:
    return {
        "thread_id": thread.id,
        "created_at": timestamp(thread.created),
        "updated_at": timestamp(thread.updated),
        "state_updated_at": timestamp(thread.state_updated),
        "metadata": thread.metadata,
        "status": thread.status,
        "values": snapshot.values if snapshot.created_at else None,
        "interrupts": {task.id: task.interrupts for task in snapshot.tasks if task.interrupts},
    }
