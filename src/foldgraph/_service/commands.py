"""The thread protocol's commands, by which its clients start runs and answer interrupts."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Annotated, Any

from pydantic import Field

from foldgraph._runs.hub import Hub
from foldgraph._runs.refusals import Invalid, NotFound, Refused
from foldgraph._runs.request import Body, CheckpointRef, Name, RunRequest, Text, valid
from foldgraph._service.listing import Limit
from foldgraph._service.principal import Principal
from foldgraph._service.runs import Runs
from foldgraph._service.states import History, StateAt, States
from foldgraph._service.subscriptions import SEQS_OF_A_TURN

Json = dict[str, Any]


class ThreadCommand(Body):
    id: int
    method: str
    params: Json = {}


class _Answer(Body):
    namespace: list[str] = []  # an interrupt's id is enough to find it
    interrupt_id: Name
    response: Any = None


class _Respond(Body):
    responses: Annotated[list[_Answer], Field(min_length=1)]
    update: Any = None
    goto: Any = None
    config: Json = {}
    metadata: Json = {}
    strict_resume: bool = False


class _Place(Body):
    namespace: list[Text] = []

    def checkpoint(self) -> CheckpointRef:
        return CheckpointRef(checkpoint_ns="|".join(self.namespace))


class _GetState(_Place):
    keys: list[str] = []


class _ListCheckpoints(_Place):
    limit: Limit = 10
    before: Name | None = None


class _Fork(Body):
    checkpoint_id: Name
    input: Any = None
    config: Json = {}


class _Failed(Refused):
    """A refusal for which the protocol has a code of its own."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class Commands:
    """Each command is one of the service's other methods, in the protocol's words."""

    def __init__(self, hub: Hub, runs: Runs, states: States) -> None:
        self._hub, self._runs, self._states = hub, runs, states
        self._handlers: dict[str, Callable[[Principal, str, Json], Awaitable[Json]]] = {
            "run.start": self._start,
            "input.respond": self._respond,
            "state.get": self._get_state,
            "state.listCheckpoints": self._list_checkpoints,
            "state.fork": self._fork,
        }

    async def obey(self, principal: Principal, thread_id: str, command: ThreadCommand) -> Json:
        """The protocol's response."""
        try:
            if (handler := self._handlers.get(command.method)) is None:
                told = f"{command.method!r:.80} is not supported. These are: {list(self._handlers)}"
                raise _Failed("not_supported", told)
            answer = await handler(principal, thread_id, command.params)
        except _Failed as failed:
            return {"type": "error", "id": command.id, "error": failed.code, "message": str(failed)}
        return {"type": "success", "id": command.id, **answer}

    async def _start(self, principal: Principal, thread_id: str, params: Json) -> Json:
        """The protocol takes input for a thread that waits for an answer to be that answer."""
        # The JavaScript client sends its strategy under both spellings.
        fields = {name: item for name, item in params.items() if name != "multitaskStrategy"}
        request = _request(fields | {"if_not_exists": "create"})
        if request.input is not None and not request.checkpoint.checkpoint_id:
            try:
                is_asked = await self._open_interrupts(principal, thread_id)
            except NotFound:
                is_asked = None
            if is_asked:
                request = _request(fields | {"input": None, "command": {"resume": request.input}})
        return await self._run(principal, thread_id, request)

    async def _respond(self, principal: Principal, thread_id: str, params: Json) -> Json:
        one = {name: params[name] for name in _Answer.model_fields if name in params}
        rest = {name: item for name, item in params.items() if name not in one}
        wanted = valid(_Respond.model_validate, {"responses": [one]} | rest)
        answers = {each.interrupt_id: each.response for each in wanted.responses}
        # An answer may queue behind that to another interrupt, and then cannot be checked yet.
        if (open_ids := await self._open_interrupts(principal, thread_id)) is not None:
            for unknown in answers.keys() - open_ids:
                told = f"Thread {thread_id!r} is not waiting on an interrupt {unknown!r}."
                raise _Failed("no_such_interrupt", told)
        fields = wanted.model_dump(include={"config", "metadata"})
        fields["command"] = {"resume": answers, "update": wanted.update, "goto": wanted.goto}
        fields["multitask_strategy"] = "reject" if wanted.strict_resume else "enqueue"
        return await self._go_on(principal, thread_id, fields)

    async def _fork(self, principal: Principal, thread_id: str, params: Json) -> Json:
        fields = valid(_Fork.model_validate, params).model_dump()
        return await self._go_on(principal, thread_id, fields)

    async def _get_state(self, principal: Principal, thread_id: str, params: Json) -> Json:
        wanted = valid(_GetState.model_validate, params)
        select = ["checkpoint_id", *([f"values.{key}" for key in wanted.keys] or ["values"])]
        at = StateAt(checkpoint=wanted.checkpoint(), select=select)
        state = await self._states.get(principal, thread_id, at)
        place = {"id": state["checkpoint_id"], "ns": at.checkpoint.checkpoint_ns}
        return {"result": {"values": state["values"], "checkpoint": place if place["id"] else None}}

    async def _list_checkpoints(self, principal: Principal, thread_id: str, params: Json) -> Json:
        wanted = valid(_ListCheckpoints.model_validate, params)
        part = History(limit=wanted.limit, before=wanted.before, checkpoint=wanted.checkpoint())
        found = [
            {
                "id": each["checkpoint_id"],
                "timestamp": each["created_at"],
                "step": each["metadata"].get("step"),
                "metadata": each["metadata"],
            }
            for each in await self._states.history(principal, thread_id, part)
        ]
        return {"result": {"checkpoints": found}}

    async def _open_interrupts(self, principal: Principal, thread_id: str) -> set[str] | None:
        """Their ids; `None` while a run may be changing them."""
        thread = await principal.thread(self._hub, "read", thread_id)
        if thread.status == "busy":
            return None
        if thread.status == "idle":
            return set()
        return {each.id for each in (await self._states.latest(principal, thread)).interrupts}

    async def _go_on(self, principal: Principal, thread_id: str, fields: Json) -> Json:
        """Start a run of the assistant that the thread has had."""
        thread = await principal.thread(self._hub, "read", thread_id)
        assistant = thread.metadata.get("assistant_id") or thread.graph or self._hub.graphs.only
        if assistant is None:
            raise Invalid(f"Thread {thread_id!r} has had no run to go on with. Use run.start.")
        return await self._run(principal, thread_id, _request(fields | {"assistant_id": assistant}))

    async def _run(self, principal: Principal, thread_id: str, request: RunRequest) -> Json:
        run = await self._runs.create(principal, thread_id, request, in_background=True)
        return {
            "result": {"run_id": run.id, "thread_id": thread_id},
            "meta": {"applied_through_seq": run.number * SEQS_OF_A_TURN - 1},
        }


def _request(fields: Json) -> RunRequest:
    return valid(RunRequest.model_validate, fields | {"stream_subgraphs": True})
