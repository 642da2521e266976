"""What the inspector asks of a thread beyond the clients' API."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from foldgraph import analysis
from foldgraph._runs.hub import Hub
from foldgraph._runs.refusals import NotFound
from foldgraph._runs.run_rows import RunRecord
from foldgraph._service.hiding import HIDDEN
from foldgraph._service.principal import Principal
from foldgraph._service.rules import Rules
from foldgraph._service.runs import Runs
from foldgraph._service.states import States, head_of
from foldgraph.analysis._reading import edits_between, snapshot_at
from foldgraph.analysis._stored import read_thread
from foldgraph.types import StateSnapshot

T = TypeVar("T")


class Inspection:
    """Each method needs leave to read the thread."""

    def __init__(self, hub: Hub, rules: Rules, states: States, runs: Runs) -> None:
        self._hub, self._rules, self._states, self._runs = hub, rules, states, runs

    async def overview(
        self, principal: Principal, thread_id: str, seen: str
    ) -> dict[str, Any] | None:
        """Its steps, run and unfinished tasks; `None` if they are still at the version `seen`."""
        hub = self._hub
        thread = await principal.thread(hub, "read", thread_id)

        def look() -> tuple[RunRecord | None, int | None]:
            run = hub.runs.next(thread_id) or next(iter(hub.runs.of_thread(thread_id, 1)), None)
            return run, hub.threads.revision(thread_id)

        run, revision = await hub.call(look)
        version = f"{revision} {thread.status} {thread.updated} {run and (run.id, run.status)}"
        if version == seen:
            return None
        async with self._states.graph_of(principal, thread) as graph:
            state = graph and await graph.aget_state(head_of(thread), subgraphs=True)
        has_steps = state and state.created_at
        steps = await hub.call(analysis.history, hub.saver, thread_id) if has_steps else []
        return {
            "version": version,
            "graph": thread.graph,
            "status": thread.status,
            "steps": list(map(self._step, steps)),
            "tasks": list(_unfinished(state, ())) if state else [],
            "run": run and self._run(run),
        }

    async def state(self, principal: Principal, thread_id: str, step: str) -> analysis.Snapshot:
        found = await self._read(
            principal, thread_id, lambda: analysis.show(self._hub.saver, thread_id, step)
        )
        inside = list(map(self._step, found.inside))
        return dataclasses.replace(found, step=self._step(found.step), inside=inside)

    async def changes(
        self, principal: Principal, thread_id: str, step: str, base: str | None
    ) -> dict[str, Any]:
        """What a step wrote, and how its state differs from that at `base`."""

        def read() -> dict[str, Any]:
            stored = read_thread(self._hub.saver, thread_id)
            edits = edits_between(stored, base, step) if base else None
            shown = snapshot_at(stored, step)
            return {"edits": edits, "writes": shown.writes, "held": shown.held, "next": shown.next}

        return await self._read(principal, thread_id, read)

    async def sizes(self, principal: Principal, thread_id: str) -> analysis.ThreadSize:
        saver = self._hub.saver
        return await self._read(principal, thread_id, lambda: analysis.size(saver, thread_id))

    async def why(
        self, principal: Principal, thread_id: str, key: str, item: str | None
    ) -> list[analysis.Change]:
        saver = self._hub.saver
        return await self._read(
            principal, thread_id, lambda: analysis.why(saver, thread_id, key, item=item)
        )

    async def _read(self, principal: Principal, thread_id: str, read: Callable[[], T]) -> T:
        hub = self._hub
        await principal.thread(hub, "read", thread_id)
        try:
            return await hub.call(read)
        except LookupError as error:
            if type(error) is not LookupError:
                raise
            # Asked for a thread without checkpoints, the analysis suggests other threads' ids.
            is_empty = str(error).startswith("There is no thread")
            raise NotFound(
                f"Thread {thread_id!r} has no steps." if is_empty else str(error)
            ) from None

    def _step(self, step: analysis.Step) -> analysis.Step:
        if not self._rules.hide_errors:
            return step
        failures = [dataclasses.replace(each, error=HIDDEN) for each in step.failures]
        return dataclasses.replace(step, failures=failures)

    def _run(self, run: RunRecord) -> dict[str, Any]:
        return {
            "id": run.id,
            "finished": run.finished,
            "cancelled": bool(run.cancelled),
            "error": self._rules.shown(run.error),
            "warnings": run.warnings or [],
            "settings": self._runs.public_settings(run),
        }


def _unfinished(state: StateSnapshot, around: tuple[str, ...]) -> Iterator[dict[str, Any]]:
    """The tasks yet to finish, innermost first. A subgraph's interrupts recur in its callers."""
    for task in state.tasks:
        if task.name in state.next or task.interrupts:
            path = (*around, task.name)
            if isinstance(task.state, StateSnapshot):
                yield from _unfinished(task.state, path)
            yield {"node": ":".join(path), "failed": bool(task.error), "asks": task.interrupts}
