"""One attempt at a stored run. Trying again after any crash is safe.

An attempt begins by claiming the run, which fences all earlier ones. It then looks at what they
left in the thread, to decide between giving the graph the run's input and letting it continue. It
ends in one transaction that stores its last events, and the status of the run and of the thread.
"""

from __future__ import annotations

import asyncio
import contextlib
import logging
import time
import traceback
from collections.abc import Callable
from functools import partial
from typing import Any

from foldgraph._engine.configs import (
    ON_ABANDONED_KEY,
    ON_CHUNK_KEY,
    ON_WARNING_KEY,
    RECORD_KEY,
    REVISION_KEY,
    SCRUB_KEY,
    SERVER_KEY,
)
from foldgraph._runs import telemetry
from foldgraph._runs.current import CurrentRun, running
from foldgraph._runs.database import LostDatabaseError
from foldgraph._runs.factories import Graph, Occasion
from foldgraph._runs.graphs import assistant_id
from foldgraph._runs.hub import Hub
from foldgraph._runs.journal import Journal
from foldgraph._runs.recording import Recording
from foldgraph._runs.references import Written
from foldgraph._runs.request import RunRequest
from foldgraph._runs.run_rows import EMPTY, IN_SETUP, Ending, RunRecord
from foldgraph._runs.sealing import Secrets, split
from foldgraph._runs.settings import run_config, run_context
from foldgraph._runs.users import User
from foldgraph._wording import raising_place
from foldgraph.constants import START
from foldgraph.errors import GraphDrained, StateWarning, ThreadConflictError
from foldgraph.runtime import RunControl, ServerInfo
from foldgraph.types import StateSnapshot

MOST_LOST_ATTEMPTS = 5

_log = logging.getLogger("foldgraph.server")


class RunAbandoned(Exception):
    """A run's attempts keep being cut off at the same step."""


def thread_status(snapshot: StateSnapshot) -> str:
    """The status of a thread that no run is working on."""
    return "interrupted" if snapshot.next else "idle"


async def execute(hub: Hub, run_id: str, control: RunControl) -> None:
    """Take a run to its end, unless `control` drains it or a later attempt takes it.

    An error of the graph's own fails the run; a lost database raises. Cancelling this ends a run
    that is marked as cancelled, and leaves any other to the next attempt.
    """
    if begun := await hub.call(hub.runs.begin, run_id):
        run, revision = begun
        with hub.events.journal(run) as journal, telemetry.within(run.trace):
            await _Attempt(hub, journal, revision, control).make()


class _OwnControl(RunControl):
    """Follows the process's control. A node that drains this one stops no run but its own."""

    def __init__(self, process: RunControl) -> None:
        super().__init__()
        self.process = process

    @property
    def drain_reason(self) -> str | None:
        return super().drain_reason or self.process.drain_reason

    @property
    def drain_requested(self) -> bool:
        return self.drain_reason is not None


class _Attempt:
    def __init__(
        self, hub: Hub, journal: Journal, revision: int | None, control: RunControl
    ) -> None:
        self._hub, self._journal, self._run = hub, journal, journal.run
        self._revision = revision
        self._control = _OwnControl(control)
        self._secrets = Secrets()
        self._may_have_written = self._run.attempt > 1
        self._began = time.monotonic()

    async def make(self) -> None:
        try:
            await self._end(await self._outcome())
        except asyncio.CancelledError:
            run = await self._hub.call(self._hub.runs.find, self._run.id)
            if run and run.cancelled:
                await self._end(await self._cancelled())
            raise
        except (LostDatabaseError, KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:
            await self._fail(error)

    async def _outcome(self) -> Ending:
        hub, run = self._hub, self._run
        if run.cancelled:
            return await self._cancelled()
        if run.lost >= MOST_LOST_ATTEMPTS:
            raise RunAbandoned(
                f"{run.lost} attempts in a row were cut off at the same step. A node may be "
                "killing or freezing its process, as by running out of memory, or the database "
                "keeps failing. See the log; once that is mended, a run without input goes on "
                "from this step."
            )
        # Going on would start a second copy of a sync node that a cancelled run has left at work.
        if run.request.input is None and not await hub.abandoned.wait(run.thread, self._control):
            return Ending("pending", "interrupted")
        self._journal.add("metadata", Written.whole({"run_id": run.id, "attempt": run.attempt}))
        self._secrets = hub.vault.open(run.secrets)
        user = User(self._secrets.user) if self._secrets.user else None
        settings = self._secrets.restored(run.request.stored())
        assistant = run.assistant or assistant_id(run.graph)
        ids = {"thread_id": run.thread, "run_id": run.id, "graph_id": run.graph}
        ids |= {"assistant_id": assistant, **(user.configurable() if user else {})}

        schema = await self._expected_schema(user, settings)
        await self._seal_declared_secrets(settings)
        config, context = run_config(settings, schema, ids), run_context(settings, schema)
        with running(CurrentRun(hub, run.thread, run.id, user, self._secrets)):
            occasion = Occasion("threads.create_run", config, user, context)
            async with hub.graphs.open(run.graph, occasion) as graph:
                if (actual := graph.context_schema) is not schema:
                    await self._seal_declared_secrets(settings)
                    config = run_config(settings, actual, ids)
                    context = run_context(settings, actual)
                ours = {
                    SERVER_KEY: ServerInfo(assistant, run.graph, user),
                    ON_WARNING_KEY: self._warn,
                    SCRUB_KEY: self._secrets.scrub,
                    RECORD_KEY: hub.records,
                    ON_ABANDONED_KEY: partial(hub.abandoned.add, run.thread),
                }
                self._may_have_written = True
                return await self._go(graph, _configured(config, ours), context)

    def _warn(self, warning: StateWarning, checkpoint_id: str) -> None:
        """Keep a warning with this run, where the log would have it once for all threads."""
        told = {"name": warning.name, "node": warning.node, "key": warning.key}
        told |= {"message": self._secrets.scrub(str(warning)), "checkpoint_id": checkpoint_id}
        self._journal.warn(told)
        telemetry.WARNINGS.labels(self._run.graph, warning.name).inc()

    async def _expected_schema(self, user: User | None, settings: dict[str, Any]) -> Any:
        """A factory's last schema may have been for another config, and must not fail this run."""
        graphs, name = self._hub.graphs, self._run.graph
        schema = await graphs.context_schema(name, user, settings)
        if graphs.fixed(name):
            return schema
        with contextlib.suppress(TypeError, ValueError):
            run_context(settings, schema)
            return schema
        await graphs.learn_schema(name, user, settings)
        return await graphs.context_schema(name, user, settings)

    async def _seal_declared_secrets(self, settings: dict[str, Any]) -> None:
        """Whoever stored the run may not have had its graph, and so knew secrets only by name."""
        fields = self._hub.graphs.secret_fields(self._run.graph) | self._secrets.names()
        public, secrets = split(settings, fields, self._secrets.user)
        if any(entry not in self._secrets.entries for entry in secrets.entries):
            self._secrets, hub = secrets, self._hub
            request = RunRequest.model_validate(public)
            await hub.call(hub.runs.reseal, self._run.id, request, hub.vault.seal(secrets))

    async def _go(self, graph: Graph, config: dict[str, Any], context: Any) -> Ending:
        run, request = self._run, self._run.request
        head = {"configurable": {"thread_id": run.thread}}
        given, place = request.given(), request.checkpoint.configurable(run.thread)
        recording, status, is_over = (
            Recording(self._journal, graph, self._secrets),
            "success",
            False,
        )
        if run.first_revision != (EMPTY if self._revision is None else self._revision):
            left = await graph.aget_state(head, subgraphs=True)
            if _took_input(run, left):
                given, place = None, {}
                is_over = await self._hub.call(self._reached_breakpoint, graph, left, request)
        if not is_over:
            config = _configured(config, place | {REVISION_KEY: self._revision})
            options = request.options() | {"control": self._control, "context": context}
            options["subgraphs"] = request.stream_subgraphs or run.outlines_subgraphs
            try:
                await _stream(graph, given, config, options, list(run.recorded), recording.chunk)
            except GraphDrained:
                if self._control.process.drain_requested:
                    # The thread's status shows if the run is cancelled before it goes on.
                    return Ending("pending", "interrupted")
                status = "interrupted"
        if status == "success" and recording.result_as_streamed():
            return Ending(status, "idle")
        snapshot = await graph.aget_state(head)
        recording.result(snapshot)
        return Ending(status, thread_status(snapshot))

    def _reached_breakpoint(
        self, graph: Graph, at: StateSnapshot, request: RunRequest | None = None
    ) -> bool:
        """Whether an earlier attempt got to a breakpoint, which continuing would step over.

        A breakpoint at another run's checkpoint is the one that this run was asked to pass.
        """
        metadata: Any = at.metadata or {}
        if metadata.get("run_id") == self._run.id and metadata["source"] == "loop":
            ns = at.config["configurable"]["checkpoint_ns"]
            entry = self._hub.archive.load(self._run.thread, ns).entry
            ran = [name for name in (entry.checkpoint.actors if entry else ()) if name != START]
            before = (request and request.interrupt_before) or graph.interrupt_before_nodes
            after = (request and request.interrupt_after) or graph.interrupt_after_nodes
            for names, nodes in ((before, at.next), (after, ran)):
                if any(names == "*" or name in names for name in nodes):
                    return True
        return any(
            self._reached_breakpoint(subgraph, task.state)
            for task in at.tasks
            if isinstance(task.state, StateSnapshot)
            for _, subgraph in graph.get_subgraphs(namespace=task.name)
        )

    async def _cancelled(self) -> Ending:
        """A factory is not called just to say where a cancelled run stopped."""
        graph = self._hub.graphs.fixed(self._run.graph)
        if graph is None:
            return Ending("interrupted", "interrupted")
        snapshot = await graph.aget_state({"configurable": {"thread_id": self._run.thread}})
        Recording(self._journal, graph, self._secrets).result(snapshot)
        return Ending("interrupted", thread_status(snapshot))

    async def _fail(self, error: BaseException) -> None:
        hub, run = self._hub, self._run
        told = {"error": type(error).__name__, "message": self._secrets.scrub(_message(error))}
        self._journal.add("error", Written.whole(told))
        if len(hub.graphs) > 1:
            # The run may have named the wrong graph. An unreadable thread must not keep it open.
            with contextlib.suppress(Exception):
                await hub.call(hub.restore_graph, run.thread)
        stored = told | {"raised_at": raising_place(error) or ""}
        stored |= {} if self._may_have_written else IN_SETUP
        if await self._end(Ending("error", "error", stored)):
            details = self._secrets.scrub("".join(traceback.format_exception(error)).rstrip())
            with running(CurrentRun(hub, run.thread, run.id, None, self._secrets)):
                _log.error("Run %s of thread %r failed\n%s", run.id, run.thread, details)

    async def _end(self, ending: Ending) -> bool:
        """Whether this attempt was still the one to say so."""

        def store() -> None:
            with self._journal.storing() as write_events:
                self._hub.runs.end(self._run, ending, write_events)

        try:
            await self._hub.call(store)
        except ThreadConflictError:
            return False
        if ending.status != "pending":
            self._journal.is_last = True
            telemetry.run_ended(self._run.graph, ending.status, time.monotonic() - self._began)
        return True


def _configured(config: dict[str, Any], more: dict[str, Any]) -> dict[str, Any]:
    return config | {"configurable": config["configurable"] | more}


def _took_input(run: RunRecord, at: StateSnapshot) -> bool:
    """Whether an earlier attempt, which wrote to the thread, stored the run's input there.

    With `durability="exit"`, a subgraph is stored before the input is. A command makes no
    checkpoint of its own, but is the first thing to be stored under the one that it continues.
    """
    if run.request.command is not None:
        return at.created_at is not None
    metadata: Any = at.metadata or {}
    return bool(metadata.get("run_id") == run.id)


async def _stream(
    graph: Graph,
    given: Any,
    config: dict[str, Any],
    options: dict[str, Any],
    modes: list[Any],
    on_chunk: Callable[[tuple[str, ...], str, Any], None],
) -> None:
    """Run the graph, and pass on each chunk at the moment that it is made."""
    if not modes:
        await graph.ainvoke(given, config, **options)
        return
    options = options | {"stream_mode": [mode for mode in modes if mode != "events"] or ["custom"]}
    if "events" not in modes:
        async for _ in graph.astream(
            given, _configured(config, {ON_CHUNK_KEY: on_chunk}), **options
        ):
            pass  # every chunk has gone to `on_chunk`
        return
    # The graph's own events are its chunks, so here they must take the way through the reader.
    events: Any = graph.astream_events(given, config, **options)
    async with contextlib.aclosing(events):
        async for event in events:
            on_chunk((), "events", event)
            if event["event"] == "on_chain_stream" and not event["parent_ids"]:
                *path, mode, data = event["data"]["chunk"]
                on_chunk(path[0] if path else (), mode, data)


def _message(error: BaseException) -> str:
    try:
        return "\n".join([str(error), *getattr(error, "__notes__", ())])[:10_000]
    except Exception:
        return "The error cannot be shown as text. The log has its traceback."
