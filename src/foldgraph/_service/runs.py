"""Runs: accepting them, finding them and stopping them."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import uuid
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal

from pydantic import Field

from foldgraph._runs import telemetry
from foldgraph._runs.database import LostDatabaseError
from foldgraph._runs.graphs import assistant_id, graph_metadata
from foldgraph._runs.hub import Hub, Runner
from foldgraph._runs.labels import Filter
from foldgraph._runs.refusals import Conflict, Gone, Invalid, NotFound
from foldgraph._runs.request import Body, CheckpointRef, Name, RunRequest, valid
from foldgraph._runs.run_rows import Admission, Cancel, RunRecord
from foldgraph._runs.sealing import Settings, split
from foldgraph._runs.settings import layered
from foldgraph._runs.thread_rows import ThreadRecord
from foldgraph._service.assistants import Assistant, Assistants
from foldgraph._service.listing import Page, selected, timestamp
from foldgraph._service.principal import Grant, Principal
from foldgraph._service.rules import Rules
from foldgraph._sql import Session
from foldgraph._wording import did_you_mean

Action = Literal["interrupt", "rollback"]

_JOINABLE_MODES = ("values", "updates", "custom", "messages", "tools", "debug")
"""What a background run stores. The "tasks" and "checkpoints" events are part of "debug"'s."""


class RunList(Page):
    status: Literal["pending", "running", "error", "success", "timeout", "interrupted"] | None = (
        None
    )


class Cancelling(Body):
    wait: bool = False
    action: Action = "interrupt"
    reason: Name | None = None


class RunSelection(Body):
    """Some runs of a thread by their ids, or all that have a status."""

    thread_id: Name | None = None
    run_ids: Annotated[list[Name], Field(max_length=1000)] = []
    status: Literal["pending", "running", "all"] | None = None


class Runs:
    """What clients can do with runs."""

    def __init__(self, hub: Hub, rules: Rules, runner: Runner, assistants: Assistants) -> None:
        self._hub, self._rules, self._runner, self._assistants = hub, rules, runner, assistants

    async def create(
        self,
        principal: Principal,
        thread_id: str | None,
        request: RunRequest,
        *,
        in_background: bool = False,
        claim: Callable[[Session], None] | None = None,
    ) -> RunRecord:
        """Store a run and hand it to the runner. Without a thread it gets a temporary one.

        A run `in_background` has no reader yet, so it stores what any stream mode would need.
        `claim` is called in the transaction that stores the run, and may raise to prevent that.
        """
        hub, run_id = self._hub, str(uuid.uuid4())
        assistant = await self.check(principal, thread_id, request)
        thread = thread_id or str(uuid.uuid4())
        grant, asked = await _authorised(principal, thread, run_id, assistant, request)
        allowed = await principal.filter_for_run(thread_id, grant) if thread_id else grant.filter

        paused = None
        if thread_id and (asked.get("command") is not None or asked.get("input") is None):
            paused = await self._continued(principal, thread_id, request.checkpoint, allowed)
        settings = self._with_defaults(asked, assistant, paused)
        # Asking for a factory's schema is what makes its secret fields known.
        await hub.graphs.context_schema(assistant.graph, principal.user, settings)
        fields = hub.graphs.secret_fields(assistant.graph)
        fields |= hub.vault.open(assistant.secrets).names()
        public, secrets = split(settings, fields, principal.fields())
        run = RunRecord(
            run_id,
            thread,
            assistant.graph,
            assistant.id,
            valid(RunRequest.model_validate, public),
            _modes_to_record(request, in_background),
            hub.vault.seal(secrets),
            telemetry.current_trace(),
            "scheduled" if request.after_seconds else "pending",
        )
        ids = graph_metadata(assistant.graph, assistant.id)
        admission = Admission(self._rules.queued_runs, ids, allowed, claim=claim)

        if thread_id is not None:
            try:
                return await self._admit(run, admission)
            except NotFound:
                # The thread may have been written without a server.
                if await hub.call(hub.adopt, thread):
                    return await self._admit(run, admission)
                if request.if_not_exists != "create":
                    raise
        temporary = thread_id is None and request.on_completion != "keep"
        # With the run's metadata, a search or an erasure finds the thread that nobody labelled.
        metadata = asked.get("metadata", {}) | grant.stamp
        new = await self._new_thread(principal, thread, metadata, temporary)
        return await self._admit(run, dataclasses.replace(admission, new_thread=new))

    async def create_batch(
        self, principal: Principal, batch: Sequence[tuple[str | None, RunRequest]]
    ) -> list[RunRecord]:
        """Background runs, each with its thread's id. A malformed request stops them all."""
        for thread_id, request in batch:
            await self.check(principal, thread_id, request)
        return [await self.create(principal, *each, in_background=True) for each in batch]

    async def check(
        self, principal: Principal, thread_id: str | None, request: RunRequest
    ) -> Assistant:
        """Refuse a request that no run could come of, and give its assistant."""
        assistant = await self._assistants.runnable(principal, request.assistant_id)
        if request.on_completion == "delete" and thread_id is not None:
            raise Invalid("on_completion='delete' is only for runs without a thread.")
        if request.config.configurable.pop("thread_id", thread_id) != thread_id:
            raise Invalid("config.configurable['thread_id'] is not the thread in the URL.")
        request.checkpoint.check_thread(thread_id)
        if request.webhook is not None:
            if self._rules.webhooks is None:
                raise Invalid(
                    "webhook: this server sends none. It needs --webhook-host and "
                    "FOLDGRAPH_WEBHOOK_SECRET."
                )
            self._rules.webhooks.check(request.webhook)
        if graph := self._hub.graphs.fixed(assistant.graph):
            for names in (request.interrupt_before, request.interrupt_after):
                for name in set(() if names == "*" else names) - graph.nodes.keys():
                    hint = did_you_mean(name, graph.nodes)
                    raise Invalid(f"A breakpoint is set at {name!r}, which is no node{hint}")
        return assistant

    async def get(self, principal: Principal, thread_id: str | None, run_id: str) -> RunRecord:
        """A run that the principal may read. Its thread need not be named."""
        hub = self._hub
        if thread_id is None:
            with contextlib.suppress(NotFound):
                if run := await hub.call(hub.runs.find, run_id):
                    return await self.get(principal, run.thread, run_id)
            raise NotFound(f"There is no run {run_id!r}.")
        await principal.thread(hub, "read", thread_id, run_id=run_id)
        return await hub.call(hub.runs.get, thread_id, run_id)

    async def of_thread(
        self, principal: Principal, thread_id: str, wanted: RunList
    ) -> list[dict[str, Any]]:
        """Newest first."""
        hub, part = self._hub, (wanted.limit, wanted.offset, wanted.status)
        await principal.thread(hub, "read", thread_id)
        found = await hub.call(hub.runs.of_thread, thread_id, *part)
        return [selected(self.described(run), wanted.select) for run in found]

    async def cancel(
        self, principal: Principal, thread_id: str, run_id: str, wanted: Cancelling
    ) -> None:
        hub = self._hub
        await self.check_may_cancel(principal, thread_id, wanted.action)
        await hub.call(hub.runs.get, thread_id, run_id)
        how = Cancel[wanted.action.upper()]
        if not await self.stop(thread_id, [run_id], how, wanted.reason) and how is Cancel.ROLLBACK:
            raise Conflict(f"Run {run_id} has ended, so it can no longer be rolled back.")
        if wanted.wait:
            with contextlib.suppress(Gone):
                await hub.events.wait_for_end(thread_id, run_id)

    async def cancel_many(self, principal: Principal, wanted: RunSelection, action: Action) -> None:
        hub, how, thread_id = self._hub, Cancel[action.upper()], wanted.thread_id
        if bool(wanted.run_ids) == bool(wanted.status) or (wanted.run_ids and not thread_id):
            raise Invalid("Give either thread_id and run_ids, or a status.")
        chosen: dict[str, list[str]] = {}
        if thread_id and wanted.run_ids:
            chosen[thread_id] = wanted.run_ids
        else:
            allowed = (await principal.may("threads", "search", {"metadata": {}})).filter
            for thread, run_id, status in await hub.call(hub.runs.open_runs, allowed):
                if wanted.status in ("all", _shown(status)) and thread_id in (None, thread):
                    chosen.setdefault(thread, []).append(run_id)
        for thread, run_ids in chosen.items():
            try:
                await self.check_may_cancel(principal, thread, action)
            except NotFound:
                if wanted.run_ids:
                    raise
                continue
            await self.stop(thread, run_ids, how)

    async def check_may_cancel(self, principal: Principal, thread_id: str, action: Action) -> None:
        await principal.thread(self._hub, "update", thread_id, action=action, metadata={})

    async def delete(self, principal: Principal, thread_id: str, run_id: str) -> None:
        """Delete a finished run and its events. What it wrote to the thread stays."""
        hub = self._hub
        await principal.thread(hub, "delete", thread_id, run_id=run_id)
        await hub.call(hub.runs.get, thread_id, run_id)
        if not await hub.call(hub.runs.delete, run_id):
            raise Conflict(f"Run {run_id} has not ended. Cancel it first.")

    # The rest is for callers that have found that the principal may.

    async def stop(
        self, thread_id: str, run_ids: Sequence[str] | None, how: Cancel, reason: str | None = None
    ) -> list[str]:
        """Cancel some of a thread's runs, or all. Gives those that had not ended."""

        async def mark_and_stop() -> list[str]:
            cancelled = await self._hub.call(self._hub.runs.cancel, thread_id, run_ids, how, reason)
            await self._tell_of_cancelling(thread_id, cancelled)
            return cancelled

        return await asyncio.shield(mark_and_stop())

    def described(self, run: RunRecord) -> dict[str, Any]:
        return {
            "run_id": run.id,
            "thread_id": run.thread,
            "assistant_id": run.assistant or assistant_id(run.graph),
            "created_at": timestamp(run.created),
            "updated_at": timestamp(run.updated),
            "status": _shown(run.status),
            "metadata": run.request.metadata,
            "multitask_strategy": run.request.multitask_strategy,
            "cancel_reason": run.cancel_reason,
            "warnings": run.warnings or [],
            "kwargs": run.request.model_dump() | self.public_settings(run),
        }

    def public_settings(self, run: RunRecord) -> Settings:
        """A run's config and context, as clients may see them."""
        settings = run.request.model_dump(include={"config", "context"})
        return self._hub.graphs.public(run.graph, settings)

    async def _admit(self, run: RunRecord, admission: Admission) -> RunRecord:
        async def store_and_submit() -> RunRecord:
            stored, cancelled = await self._hub.call(self._hub.runs.add, run, admission)
            await self._tell_of_cancelling(run.thread, cancelled)
            self._hub.watch.wake(run.thread)
            if run.status == "pending":
                await self._runner.submit(stored)
            return stored

        # Even if the caller is cancelled meanwhile, the runner must hear of what was stored.
        return await asyncio.shield(store_and_submit())

    async def _tell_of_cancelling(self, thread_id: str, run_ids: list[str]) -> None:
        for run_id in run_ids:
            self._hub.events.wake(thread_id, run_id)
            await self._runner.cancel(thread_id, run_id)

    async def _continued(
        self, principal: Principal, thread_id: str, at: CheckpointRef, allowed: Filter
    ) -> RunRecord | None:
        """The run that one without input continues. For a copied thread, the original has it."""
        hub = self._hub
        if own := await hub.call(hub.runs.latest_begun, thread_id, at, allowed):
            return own
        if (run := await hub.call(hub.maker_of, thread_id, at)) is None:
            return None
        try:
            await hub.call(hub.thread, thread_id, allowed)
            await principal.thread(hub, "read", run.thread)
        except LostDatabaseError:
            raise
        except Exception:  # a handler may refuse with any exception
            return None
        return run

    def _with_defaults(
        self, asked: Settings, assistant: Assistant, paused: RunRecord | None
    ) -> Settings:
        """A request's settings over its assistant's. A resume has the paused run's in between."""
        if paused and paused.graph == assistant.graph:
            return layered(asked, self._assistants.beneath(paused, assistant))
        return layered(asked, self._assistants.settings(assistant))

    async def _new_thread(
        self, principal: Principal, thread_id: str, metadata: dict[str, Any], temporary: bool
    ) -> ThreadRecord:
        """The thread that a run brings along. A lasting one needs leave as any other does."""
        if temporary:
            return ThreadRecord(thread_id, metadata, temporary=True)
        value: dict[str, Any] = {"thread_id": thread_id, "metadata": metadata}
        grant = await principal.may("threads", "create", value)
        grant.check_new("thread", value["metadata"])
        return ThreadRecord(thread_id, value["metadata"], ttl=self._rules.thread_ttl)


async def _authorised(
    principal: Principal, thread_id: str, run_id: str, assistant: Assistant, request: RunRequest
) -> tuple[Grant, Settings]:
    """The leave for a run, and its request as the handler left it."""
    asked = request.stored()
    if principal.auth is None:
        return Grant(), asked
    kwargs = asked | {"config": request.config.model_dump(exclude_none=True)}
    value = request.model_dump(
        include={"metadata", "multitask_strategy", "if_not_exists", "after_seconds"}
    )
    value |= {"thread_id": thread_id, "run_id": run_id, "assistant_id": assistant.id}
    value |= {"status": "pending", "kwargs": kwargs}
    value["prevent_insert_if_inflight"] = request.multitask_strategy == "reject"
    grant = await principal.may("threads", "create_run", value)
    settings = {name: kwargs[name] for name in ("input", "config", "context") if name in kwargs}
    settings["config"] = {name: item for name, item in settings["config"].items() if item}
    return grant, asked | settings | {"metadata": value["metadata"]}


def _modes_to_record(request: RunRequest, in_background: bool) -> list[str]:
    asked = request.graph_modes()
    if not in_background or request.stream_mode in ([], ["tasks-brief"]):
        return asked
    return [*_JOINABLE_MODES, *(["events"] if "events" in asked else [])]


def _shown(status: str) -> str:
    return "pending" if status == "scheduled" else status
