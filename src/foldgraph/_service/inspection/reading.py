"""One step of a thread, or one key through all its steps."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from pydantic import PositiveInt

from foldgraph import analysis
from foldgraph._reports.threads import without_empty_defaults
from foldgraph._runs.hub import Hub
from foldgraph._runs.refusals import NotFound
from foldgraph._runs.request import Body
from foldgraph._service.inspection.exporting import exported
from foldgraph._service.inspection.graphs import graph_at
from foldgraph._service.inspection.overview import overview
from foldgraph._service.inspection.spending import by_task, costs_around
from foldgraph._service.inspection.tasks import Task, Tasks, state_of
from foldgraph._service.inspection.values import exact_edits
from foldgraph._service.principal import Principal
from foldgraph._service.rules import Rules
from foldgraph._service.states import States
from foldgraph._storage.checkpoint import RESERVED, Checkpoint
from foldgraph.analysis._edits import key_edits
from foldgraph.analysis._sizes import key_sizes
from foldgraph.analysis._steps import Timeline
from foldgraph.analysis._stored import StoredThread, read_thread
from foldgraph.analysis._why import changes_of

T = TypeVar("T")


class Why(Body):
    """`subgraph` says whose key is meant, as in "team/research"."""

    key: str = ""
    subgraph: str = ""
    item: str | None = None
    limit: PositiveInt = 25


class Reader:
    """Each method needs leave to read the thread. A step is named by its checkpoint's id."""

    def __init__(self, hub: Hub, rules: Rules, states: States) -> None:
        self._hub, self._rules, self._states = hub, rules, states

    async def overview(
        self, principal: Principal, thread_id: str, seen: str
    ) -> dict[str, Any] | None:
        """The thread as a whole; `None` if it is still at the version `seen`."""
        await principal.thread(self._hub, "read", thread_id)
        return await self._hub.call(overview, self._hub, self._rules, thread_id, seen)

    async def state(self, principal: Principal, thread_id: str, step: str) -> dict[str, Any]:
        """The keys and values after a step, and the nodes that come next."""

        def read(thread: StoredThread) -> dict[str, Any]:
            at = thread.find(step)
            following = [task.node for task in Tasks(thread).after(at)]
            return {"values": list(state_of(thread.full(at))), "next": following}

        return await self._read(principal, thread_id, read)

    async def changes(
        self, principal: Principal, thread_id: str, step: str, base: str | None
    ) -> dict[str, Any]:
        """A step's tasks, those that follow it, and how its state differs from that at `base`."""

        def read(thread: StoredThread) -> dict[str, Any]:
            at, tasks = thread.find(step), Tasks(thread)
            following = tasks.after(at)
            before, after = costs_around(thread, at, Timeline(thread).costs(at))
            # A step that has been committed has its own row, which tells the rest.
            is_open = not any(
                each.parent_id == at.id and each.source == "loop"
                for each in thread.outlines.values()
            )
            return {
                "edits": _edits(thread, thread.find(base), at) if base else None,
                "tasks": self._shown(tasks.before(at), before),
                "following": self._shown(following, after) if is_open else [],
                "next": [task.node for task in following],
            }

        return await self._read(principal, thread_id, read)

    async def task_input(
        self, principal: Principal, thread_id: str, step: str, task_id: str
    ) -> dict[str, Any]:
        """What one of the tasks that follow a step was given."""
        record = await principal.thread(self._hub, "read", thread_id)
        async with self._states.graph_of(principal, record) as outermost:

            def read(thread: StoredThread) -> dict[str, Any]:
                at, tasks = thread.find(step), Tasks(thread)
                task = next((each for each in tasks.after(at) if each.id == task_id), None)
                if task is None:
                    raise NotFound(f"No task {task_id!r} follows this step.")
                graph = outermost and graph_at(outermost, task.subgraph)
                node = graph.nodes.get(task.node) if graph else None
                keys = node.channels if node else None
                return {"value": tasks.input(at, task, keys), "knows_view": node is not None}

            return await self._read(principal, thread_id, read)

    async def sizes(self, principal: Principal, thread_id: str) -> analysis.ThreadSize:
        return await self._read(principal, thread_id, key_sizes)

    async def usage(self, principal: Principal, thread_id: str) -> analysis.Usage:
        return await self._read(principal, thread_id, lambda thread: analysis.usage(thread.copy()))

    async def export(self, principal: Principal, thread_id: str) -> bytes:
        return await self._read(
            principal, thread_id, lambda thread: exported(thread, principal, self._rules)
        )

    async def why(self, principal: Principal, thread_id: str, wanted: Why) -> dict[str, Any]:
        """The newest changes of one graph's key."""

        def read(thread: StoredThread) -> dict[str, Any]:
            timeline = Timeline(thread)
            found = changes_of(timeline, wanted.key, wanted.item)
            own = [each for each in found[::-1] if "/".join(each.step.subgraph) == wanted.subgraph]
            own = list(without_empty_defaults(own))
            page = own[: wanted.limit]
            changes = [_change(timeline, wanted.key, each) for each in reversed(page)]
            return {"total": len(own), "changes": changes[::-1]}

        return await self._read(principal, thread_id, read)

    async def _read(
        self, principal: Principal, thread_id: str, read: Callable[[StoredThread], T]
    ) -> T:
        hub = self._hub
        await principal.thread(hub, "read", thread_id)
        # Asked for a thread without checkpoints, the analysis would suggest other threads' ids.
        if not await hub.call(hub.threads.has_checkpoints, thread_id):
            raise NotFound(f"Thread {thread_id!r} has no steps.")
        try:
            return await hub.call(lambda: read(read_thread(hub.saver, thread_id)))
        except LookupError as error:
            if type(error) is not LookupError:
                raise
            is_gone = str(error).startswith("There is no thread")
            raise NotFound(
                f"Thread {thread_id!r} has no steps." if is_gone else str(error)
            ) from None

    def _shown(self, tasks: list[Task], costs: list[analysis.Cost]) -> list[Task]:
        spent, hides = by_task(costs), self._rules.hide_errors
        return [
            replace(task.shown(hides), spent=spent.get((task.node, task.send))) for task in tasks
        ]


def _edits(thread: StoredThread, base: Checkpoint, at: Checkpoint) -> list[dict[str, Any]]:
    old, new = thread.full(base).image, thread.full(at).image
    return [
        edit
        for key in {**old, **new}
        if key not in RESERVED
        for edit in exact_edits(
            key_edits(key, old.get(key), new.get(key)), [old.get(key)], new.get(key)
        )
    ]


def _change(timeline: Timeline, key: str, change: analysis.Change) -> dict[str, Any]:
    thread = timeline.thread
    at = thread.outlines[change.step.namespace, change.step.id]
    # A subgraph's first step is compared with what its caller held.
    earlier = [each for each in (thread.parent(at), timeline.caller(at)) if each]
    olds = [thread.full(each).image.get(key) for each in earlier]
    edits = exact_edits(change.edits, olds, thread.full(at).image.get(key))
    return {"step": at.id, "cause": change.cause, "writers": change.writers, "edits": edits}
