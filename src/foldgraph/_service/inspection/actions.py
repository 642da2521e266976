"""What the page's buttons do.

Each request names the `mark` of the thread that the person was looking at. If the thread has moved
on, the request is refused. That is what keeps a stale tab from answering an interrupt it never
showed, and a request that is sent again after a lost response from being carried out twice.
"""

from __future__ import annotations

import asyncio
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from foldgraph._runs.factories import Graph
from foldgraph._runs.hub import Hub
from foldgraph._runs.refusals import Conflict, Invalid, NotFound
from foldgraph._runs.request import Body, Name, RunRequest, valid
from foldgraph._runs.thread_rows import ThreadRecord, revision_of
from foldgraph._service.assistants import Assistants
from foldgraph._service.inspection import checking
from foldgraph._service.inspection.checking import Problem
from foldgraph._service.inspection.graphs import graph_at
from foldgraph._service.inspection.rewording import ending_with, origin
from foldgraph._service.principal import Principal
from foldgraph._service.rules import Rules
from foldgraph._service.runs import Runs
from foldgraph._service.states import States, head_of
from foldgraph._sql import Session
from foldgraph._storage.checkpoint import Checkpoint
from foldgraph.analysis._steps import subgraph_path
from foldgraph.analysis._stored import StoredThread, read_thread
from foldgraph.types import Overwrite, StateUpdate

NEW_THREAD = "None 0"
"""The mark of a thread that has no checkpoints and no runs."""

_MOVED_ON = "The thread has changed since this was shown, so nothing was sent."
_WHOSE = "This thread does not say which graph made it. It would be run by the one on show."


class _Action(Body):
    """`accepted` holds the messages of the problems that the person chose to pass over."""

    mark: str = NEW_THREAD
    assistant_id: Name
    accepted: list[str] = []


class Start(_Action):
    """New input, answers by their interrupts' ids, or with neither a run that continues."""

    input: Any = None
    context: Any = None
    answers: dict[str, Any] = {}


class Fork(_Action):
    """A new branch from a step. Without an update or a node, it only runs again from there."""

    step: Name
    update: Any = {}
    as_node: Name | None = None
    run: bool = False


class Reword(_Action):
    """A new text for the message at a position of a key, as of a step."""

    step: Name
    key: str
    position: int
    text: str
    run: bool = False


def mark_of(session: Session, thread_id: str, new_runs: int = 0) -> str:
    """What changes with each write to a thread, and with each run that it is given."""
    rows = session.execute("SELECT runs FROM foldgraph_server_threads WHERE id = ?", (thread_id,))
    return f"{revision_of(session, thread_id)} {rows[0][0] - new_runs if rows else 0}"


class Actions:
    """Each method gives the problems that kept it from acting, or none once it has acted."""

    def __init__(
        self, hub: Hub, rules: Rules, assistants: Assistants, states: States, runs: Runs
    ) -> None:
        self._hub, self._rules = hub, rules
        self._assistants, self._states, self._runs = assistants, states, runs

    async def start(self, principal: Principal, thread_id: str, wanted: Start) -> list[Problem]:
        request: dict[str, Any] = {"input": wanted.input, "context": wanted.context}
        is_new = wanted.mark == NEW_THREAD
        thread = None if is_new else await self._as_marked(principal, thread_id, wanted)
        problems = _doubts_of_graph(thread) if thread else []
        if wanted.input is not None:
            problems += await self._input_problems(principal, thread, wanted)
        if _has_new(problems, wanted):
            return problems
        if wanted.answers:
            request["command"] = {"resume": wanted.answers}
        elif thread and (last := await self._hub.call(self._hub.runs.latest_begun, thread_id)):
            # New input would not inherit the last run's settings by itself.
            given = {name: value for name, value in request.items() if value is not None}
            request = self._runs.public_settings(last) | given
        await self._run(principal, thread_id, wanted, wanted.mark, request)
        return []

    async def fork(self, principal: Principal, thread_id: str, wanted: Fork) -> list[Problem]:
        thread, stored, problems = await self._editable(principal, thread_id, wanted)
        at = _find(stored, wanted.step)
        if wanted.run and wanted.update == {} and wanted.as_node is None:
            if _has_new(problems, wanted):
                return problems
            await self._run(principal, thread_id, wanted, wanted.mark, {"checkpoint": _place(at)})
            return []
        graph, state = await self._graph_and_state(principal, thread, at)

        update = await asyncio.to_thread(checking.with_declared_types, graph, wanted.update)
        problems += await self._check(checking.update_problems, graph, update, state)
        if _has_new(problems, wanted):
            return problems
        await self._branch(principal, thread, wanted, at, StateUpdate(update, wanted.as_node))
        return []

    async def reword(self, principal: Principal, thread_id: str, wanted: Reword) -> list[Problem]:
        """Branch from the step that brought a message, leaving out all that came after it."""
        thread, stored, problems = await self._editable(principal, thread_id, wanted)
        if _has_new(problems, wanted):
            return problems
        at, position = await asyncio.to_thread(
            origin, stored, _find(stored, wanted.step), wanted.key, wanted.position
        )
        _, state = await self._graph_and_state(principal, thread, at)
        update = {wanted.key: Overwrite(ending_with(state[wanted.key], position, wanted.text))}
        writer = next((node for _, node, keys in at.writers if wanted.key in keys), None)
        as_node = writer if writer in at.actors else None
        await self._branch(principal, thread, wanted, at, StateUpdate(update, as_node))
        return []

    async def _input_problems(
        self, principal: Principal, thread: ThreadRecord | None, wanted: Start
    ) -> list[Problem]:
        async with self._assistants.graph(principal, wanted.assistant_id) as graph:
            snapshot = thread and await graph.aget_state(head_of(thread))
            state = snapshot.values if snapshot and isinstance(snapshot.values, dict) else {}
            problems = await self._check(checking.input_problems, graph, wanted.input, state)
            if wanted.context is not None:
                problems += await self._check(checking.context_problems, graph, wanted.context)
        if snapshot and (waiting := [task.name for task in snapshot.tasks if task.interrupts]):
            names = ", ".join(dict.fromkeys(waiting))
            told = f"{names} is waiting for an answer. New input drops that interrupt."
            problems.append(Problem(told))
        elif snapshot and snapshot.next:
            names = ", ".join(dict.fromkeys(snapshot.next))
            problems.append(Problem(f"{names} has yet to finish. New input drops that step."))
        return problems

    async def _check(self, check: Callable[..., list[Problem]], *args: Any) -> list[Problem]:
        try:
            problems = await asyncio.to_thread(check, *args)
        except Exception as error:
            problems = [checking.unchecked(error)]
        return [each.shown(self._rules.hide_errors) for each in problems]

    async def _as_marked(
        self, principal: Principal, thread_id: str, wanted: _Action
    ) -> ThreadRecord:
        thread = await principal.thread(self._hub, "read", thread_id)
        if await self._hub.call(self._mark, thread_id) != wanted.mark:
            raise Conflict(_MOVED_ON)
        return thread

    async def _editable(
        self, principal: Principal, thread_id: str, wanted: _Action
    ) -> tuple[ThreadRecord, StoredThread, list[Problem]]:
        await principal.thread(self._hub, "update", thread_id, metadata={})
        thread = await self._as_marked(principal, thread_id, wanted)
        if thread.status == "busy":
            raise Conflict("A run is at work on this thread. Wait for it to end, or cancel it.")
        if not await self._hub.call(self._hub.threads.has_checkpoints, thread_id):
            raise NotFound(f"Thread {thread_id!r} has no steps.")
        graph = thread.graph or self._hub.graphs.find(wanted.assistant_id)
        stored = await self._hub.call(read_thread, self._hub.saver, thread_id)
        return dataclasses.replace(thread, graph=graph), stored, _doubts_of_graph(thread)

    async def _graph_and_state(
        self, principal: Principal, thread: ThreadRecord, at: Checkpoint
    ) -> tuple[Graph, dict[str, Any]]:
        """The graph or subgraph that made a checkpoint, and the state there."""
        async with self._states.graph_of(principal, thread) as outermost:
            graph = outermost and graph_at(outermost, subgraph_path(at.ns))
            if outermost is None or graph is None:
                raise Invalid("The graph that made this step is not served here, or is not found.")
            config = {"configurable": {"thread_id": thread.id, **_place(at)}}
            values = (await outermost.aget_state(config)).values
        return graph, values if isinstance(values, dict) else {}

    async def _branch(
        self,
        principal: Principal,
        thread: ThreadRecord,
        wanted: Fork | Reword,
        at: Checkpoint,
        update: StateUpdate,
    ) -> None:
        place = {"thread_id": thread.id, **_place(at)}
        made = (await self._states.commit(principal, thread, place, [[update]]))["configurable"]
        if wanted.run:
            # A run finds an edit of the outermost graph by itself, but not one of an earlier call.
            start = _place(at) | {"checkpoint_id": made["checkpoint_id"]} if at.ns else None
            mark = await self._hub.call(self._mark, thread.id)
            await self._run(principal, thread.id, wanted, mark, {"checkpoint": start})

    async def _run(
        self,
        principal: Principal,
        thread_id: str,
        wanted: _Action,
        mark: str,
        request: dict[str, Any],
    ) -> None:
        def claim(session: Session) -> None:
            if mark_of(session, thread_id, new_runs=1) != mark:
                raise Conflict(_MOVED_ON)

        request = request | {
            "assistant_id": wanted.assistant_id,
            "stream_mode": ["tasks-brief", "messages-tuple"],
            "stream_subgraphs": True,
            "multitask_strategy": "reject",
            "if_not_exists": "create" if mark == NEW_THREAD else "reject",
        }
        checked = valid(RunRequest.model_validate, request)
        await self._runs.create(principal, thread_id, checked, claim=claim)

    def _mark(self, thread_id: str) -> str:
        with self._hub.database.snapshot() as session:
            return mark_of(session, thread_id)


def _doubts_of_graph(thread: ThreadRecord) -> list[Problem]:
    return [] if thread.graph else [Problem(_WHOSE)]


def _has_new(problems: Sequence[Problem], wanted: _Action) -> bool:
    """Whether there is a problem that the person has not accepted."""
    return any(each.message not in wanted.accepted for each in problems)


def _find(stored: StoredThread, step: str) -> Checkpoint:
    try:
        return stored.find(step)
    except LookupError as error:
        raise NotFound(str(error)) from None


def _place(checkpoint: Checkpoint) -> dict[str, str]:
    return {"checkpoint_ns": checkpoint.ns, "checkpoint_id": checkpoint.id}
