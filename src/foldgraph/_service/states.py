"""A thread's state: reading it, its history, and editing it."""

from __future__ import annotations

import logging
import traceback
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, TypeVar

from foldgraph._runs.database import LostDatabaseError
from foldgraph._runs.error_texts import HIDDEN, hidden
from foldgraph._runs.execution import thread_status
from foldgraph._runs.factories import Access, Graph, Occasion
from foldgraph._runs.graphs import graph_metadata
from foldgraph._runs.hub import Hub
from foldgraph._runs.refusals import Conflict, Invalid, NotFound
from foldgraph._runs.request import Body, CheckpointRef, CommandRef, Name
from foldgraph._runs.run_rows import RunRecord
from foldgraph._runs.sealing import Settings, split
from foldgraph._runs.settings import run_config
from foldgraph._runs.thread_rows import ThreadRecord
from foldgraph._service.assistants import Assistants
from foldgraph._service.listing import Limit, selected
from foldgraph._service.principal import Principal
from foldgraph._service.rules import Rules
from foldgraph.errors import InvalidUpdateError, ThreadConflictError
from foldgraph.types import StateSnapshot, StateUpdate

T = TypeVar("T")

NO_STATE = StateSnapshot({}, (), {}, None, None, None, (), ())

_log = logging.getLogger("foldgraph.server")


class Update(Body):
    """One change to a thread's state, made as if by a node."""

    values: Any = None
    command: CommandRef | None = None
    as_node: str | None = None

    def update(self) -> StateUpdate:
        return StateUpdate(self.command.command() if self.command else self.values, self.as_node)


class StateAt(Body):
    checkpoint: CheckpointRef = CheckpointRef()
    subgraphs: bool = False
    select: list[str] = []


class Edit(Update):
    checkpoint: CheckpointRef = CheckpointRef()
    checkpoint_id: Name | None = None


class _Before(Body):
    configurable: CheckpointRef


class History(Body):
    limit: Limit = 10
    before: Name | _Before | CheckpointRef | None = None
    metadata: dict[str, Any] = {}
    checkpoint: CheckpointRef = CheckpointRef()
    select: list[str] = []


def head_of(thread: ThreadRecord) -> dict[str, Any]:
    """The config of a thread's newest checkpoint."""
    return {"configurable": {"thread_id": thread.id}}


class States:
    """What clients can do with a thread's checkpoints."""

    def __init__(self, hub: Hub, rules: Rules, assistants: Assistants) -> None:
        self._hub, self._rules, self._assistants = hub, rules, assistants

    async def get(self, principal: Principal, thread_id: str, wanted: StateAt) -> dict[str, Any]:
        thread, place = await principal.thread(self._hub, "read", thread_id), wanted.checkpoint
        config = {"configurable": place.configurable(thread.id)}
        found = await self._read(
            principal, thread, lambda graph: graph.get_state(config, subgraphs=wanted.subgraphs)
        )
        snapshot = found or NO_STATE
        if snapshot.created_at is None and place.checkpoint_id:
            raise NotFound(f"Thread {thread.id!r} has no checkpoint {place.checkpoint_id!r}.")
        return self._shown(snapshot._replace(config=snapshot.config or config), wanted.select)

    async def history(
        self, principal: Principal, thread_id: str, wanted: History
    ) -> list[dict[str, Any]]:
        thread, before = await principal.thread(self._hub, "read", thread_id), wanted.before
        before = before.configurable if isinstance(before, _Before) else before
        before = before.checkpoint_id if isinstance(before, CheckpointRef) else before

        def read(graph: Graph) -> list[dict[str, Any]]:
            snapshots = graph.get_state_history(
                {"configurable": wanted.checkpoint.configurable(thread.id)},
                filter=wanted.metadata,
                before={"configurable": {"checkpoint_id": before}},
                limit=wanted.limit,
            )
            return [self._shown(each, wanted.select) for each in snapshots]

        return await self._read(principal, thread, read) or []

    async def edit(self, principal: Principal, thread_id: str, wanted: Edit) -> dict[str, Any]:
        thread = await principal.thread(self._hub, "update", thread_id, metadata={})
        if thread.status == "busy":
            raise Conflict(f"Thread {thread.id!r} is busy. Wait for its runs, or cancel them.")
        place = {"checkpoint_id": wanted.checkpoint_id} | wanted.checkpoint.configurable(thread.id)
        made = (await self.commit(principal, thread, place, [[wanted.update()]]))["configurable"]
        return {"checkpoint": made, "configurable": made, "checkpoint_id": made["checkpoint_id"]}

    # The rest is for the other parts of the service, which have found that the principal may.

    async def commit(
        self,
        principal: Principal,
        thread: ThreadRecord,
        place: dict[str, Any],
        updates: list[list[StateUpdate]],
    ) -> dict[str, Any]:
        """Commit each list of updates as a step after `place`, and give the last one's config."""
        async with self.graph_of(principal, thread, "threads.update") as graph:
            if graph is None:
                raise _no_graph(thread)
            try:
                made = await graph.abulk_update_state({"configurable": place}, updates)
            except (ThreadConflictError, LostDatabaseError):
                raise
            except Exception as error:
                told = "\n".join([str(error), *getattr(error, "__notes__", ())])
                if self._rules.hide_errors and not isinstance(error, InvalidUpdateError):
                    _log.error("An edit of thread %r failed", thread.id, exc_info=error)
                    told = HIDDEN
                raise Invalid(f"{type(error).__name__}: {told}") from None
            status = thread_status(await graph.aget_state(head_of(thread)))
        await self._hub.call(self._hub.threads.set_status, thread.id, status)
        return made

    async def latest(self, principal: Principal, thread: ThreadRecord) -> StateSnapshot:
        """A thread's newest state; an empty one if its graph is not served here."""
        if not self.has_graph(thread):
            return NO_STATE
        async with self.graph_of(principal, thread) as graph:
            return await self._hub.call(graph.get_state, head_of(thread)) if graph else NO_STATE

    def has_graph(self, thread: ThreadRecord) -> bool:
        return (thread.graph or self._hub.graphs.only) in self._hub.graphs

    @asynccontextmanager
    async def graph_of(
        self, principal: Principal, thread: ThreadRecord, access: Access = "threads.read"
    ) -> AsyncIterator[Graph | None]:
        """The graph that last ran on a thread, or the server's only one."""
        hub, user = self._hub, principal.user
        name = thread.graph or hub.graphs.only
        if name is None or hub.graphs.fixed(name):
            yield hub.graphs.fixed(name) if name else None
            return
        # A factory may give each config another shape, so it gets that of the thread's last run.
        run = await hub.call(hub.runs.latest_begun, thread.id)
        ids = {"thread_id": thread.id, **graph_metadata(name, run.assistant if run else None)}
        ids |= user.configurable() if user else {}
        name, choices = hub.graphs.named(name), await self._settings_of(run)
        failure: Exception | None = None
        async with AsyncExitStack() as stack:
            # A graph of another shape can still show the thread, but must not write to it.
            for settings in choices if access == "threads.read" else choices[:1]:
                occasion = Occasion(access, run_config(settings, None, ids), user)
                try:
                    graph = await stack.enter_async_context(hub.graphs.open(name, occasion))
                except LostDatabaseError:
                    raise
                except Exception as error:
                    failure = failure or error
                else:
                    yield graph
                    return
        if access == "threads.read" and not await hub.call(hub.threads.has_checkpoints, thread.id):
            yield None
            return
        secrets = split(choices[0], hub.graphs.secret_fields(name), principal.fields())[1]
        details = secrets.scrub("".join(traceback.format_exception(failure)).rstrip())
        _log.warning("The graph of thread %r cannot be made\n%s", thread.id, details)
        raise Conflict(
            f"The function that makes the graph {name!r} raised {type(failure).__name__} for "
            f"thread {thread.id!r}. It must work without a run's secrets when its "
            f"runtime.access_context is {access!r}. {HIDDEN}"
        )

    async def _settings_of(self, run: RunRecord | None) -> list[Settings]:
        """What to make the graph of a run's thread with, the most faithful first."""
        if run is None:
            return [{}]
        assistant = await self._assistants.named_by(run.assistant or run.graph)
        if assistant is None or not assistant.is_stored or assistant.graph != run.graph:
            return [run.request.stored(), {}]
        stored, whole = run.request.stored(), self._assistants.beneath(run, assistant)
        own = stored | whole | {"config": stored.get("config", {}) | whole["config"]}
        return [own, self._assistants.settings(assistant), {}]

    async def _read(
        self, principal: Principal, thread: ThreadRecord, read: Callable[[Graph], T]
    ) -> T | None:
        """`None` for a thread that has no graph yet."""
        hub = self._hub
        async with self.graph_of(principal, thread) as graph:
            if graph is None:
                # Checkpoints that no graph can be asked about must not pass for an empty thread.
                if (await hub.call(hub.archive.load, thread.id, "")).entry:
                    raise _no_graph(thread)
                return None
            try:
                return await hub.call(read, graph)
            except ValueError as error:
                if type(error) is not ValueError:
                    raise
                raise NotFound(str(error)) from None

    def _shown(self, snapshot: StateSnapshot, select: Sequence[str] = ()) -> dict[str, Any]:
        place = snapshot.config["configurable"]
        parent = (snapshot.parent_config or {}).get("configurable")
        tasks = [
            {
                **task._asdict(),
                "checkpoint": task.state["configurable"] if isinstance(task.state, dict) else None,
                "state": self._shown(task.state) if isinstance(task.state, StateSnapshot) else None,
            }
            for task in snapshot.tasks
        ]
        state = {
            "values": snapshot.values,
            "next": snapshot.next,
            "tasks": [hidden("tasks", t) for t in tasks] if self._rules.hide_errors else tasks,
            "interrupts": snapshot.interrupts,
            "metadata": snapshot.metadata or {},
            "created_at": snapshot.created_at,
            "checkpoint": {"checkpoint_id": None, **place},
            "parent_checkpoint": parent,
            "checkpoint_id": place.get("checkpoint_id"),
            "parent_checkpoint_id": parent and parent["checkpoint_id"],
        }
        keys = {name.removeprefix("values.") for name in select if name.startswith("values.")}
        if keys and "values" not in select and isinstance(snapshot.values, dict):
            state["values"] = {key: item for key, item in snapshot.values.items() if key in keys}
        return selected(state, ["values" if n.startswith("values.") else n for n in select])


def _no_graph(thread: ThreadRecord) -> Conflict:
    return Conflict(
        f"It is not known which graph thread {thread.id!r} belongs to. "
        "Set 'graph_id' in its metadata."
    )
