"""A remote run as a stream of chunks, on its own or on behalf of a node.

A node that pauses starts again from its top, and must then resume the remote thread rather than
send its input twice. Nothing is kept on this side for that. Each run carries a mark in its
metadata, which names the call and counts the answers that it has used. If the thread's newest run
has this call's mark and the thread is unfinished, the call continues it. The remote questions are
asked again here with `interrupt()`, so the parent stores and matches the answers as it does any.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any, NamedTuple

from langgraph_sdk.errors import NotFoundError

from foldgraph._jsonable import jsonable
from foldgraph.errors import GraphInterrupt
from foldgraph.pregel._remote import wire
from foldgraph.pregel._remote.connection import Connection
from foldgraph.types import Command, Interrupt, interrupt

INTERRUPT = "__interrupt__"
_CALL, _ANSWERS = "remote_call", "remote_answers"


class RemoteException(Exception):
    """The run failed on the server. `args[0]` is a dict, with its "error" and "message"."""


class Chunk(NamedTuple):
    """An event of a run. `ns` is the path of the subgraph that it comes from."""

    ns: tuple[str, ...]
    mode: str
    data: Any

    def interrupts(self) -> tuple[Interrupt, ...] | None:
        """The questions, if this chunk says that the run paused. A breakpoint has none."""
        if self.mode in ("updates", "values") and isinstance(self.data, dict):
            return wire.interrupts_from(self.data[INTERRUPT]) if INTERRUPT in self.data else None
        return None


@dataclass(frozen=True)
class RemoteRun:
    """How to start a run, apart from its input. `options` are arguments of the client."""

    connection: Connection
    thread_id: str | None
    modes: Sequence[str]
    options: dict[str, Any]

    async def chunks(self, given: Any, mark: wire.Json | None = None) -> AsyncGenerator[Chunk]:
        """Run on `given`. "updates" chunks always come, since they tell of a pause."""
        modes = ["messages-tuple" if mode == "messages" else mode for mode in self.modes]
        options = {"if_not_exists": "create", **self.options, **wire.input_json(given)}
        if mark:
            options["metadata"] = {**(options.get("metadata") or {}), **mark}
        events = self.connection.run(
            thread_id=self.thread_id,
            stream_mode=[each for each in dict.fromkeys([*modes, "updates"]) if each != "metadata"],
            **options,
        )
        async with aclosing(events):
            async for event in events:
                mode, *ns = event.event.split("|")
                if mode == "error":
                    raise RemoteException(event.data)
                yield Chunk(
                    tuple(ns), mode, tuple(event.data) if mode == "messages" else event.data
                )

    async def chunks_for_node(self, given: Any, node_ns: str) -> AsyncGenerator[Chunk]:
        """Run on `given` to the end, pausing the calling node whenever the remote graph pauses."""
        described = json.dumps([node_ns, self.options["assistant_id"], jsonable(given)])
        call = hashlib.sha256(described.encode()).hexdigest()[:32]
        answered, questions = await self._left_at(call)
        for _ in range(answered):
            interrupt(None)  # answers are matched by position, and these are used up
        while True:
            if questions is not None:
                answers = {
                    each.id: interrupt(each.value, response_schema=each.response_schema)
                    for each in questions
                }
                answered += len(answers)
                given = Command(resume=answers) if answers else None
            questions = None
            async with aclosing(self.chunks(given, {_CALL: call, _ANSWERS: answered})) as chunks:
                async for chunk in chunks:
                    asked = chunk.interrupts()
                    if asked is None:
                        yield chunk
                    elif chunk.mode == "updates" and not chunk.ns:
                        questions = (*(questions or ()), *asked)
            if questions is None:
                return
            if not questions:
                raise GraphInterrupt()

    async def _left_at(self, call: str) -> tuple[int, tuple[Interrupt, ...] | None]:
        """The answers that `call` has used and its open questions; `None` if it must start."""
        if self.thread_id is None:
            return 0, None
        client, ask = self.connection.client, self.connection.ask
        try:
            newest = await ask(client.runs.list, self.thread_id, limit=1)
        except NotFoundError:
            return 0, None
        if not any(run["metadata"].get(_CALL) == call for run in newest):
            return 0, None
        state = wire.snapshot_from(await ask(client.threads.get_state, self.thread_id))
        return (newest[0]["metadata"][_ANSWERS], state.interrupts) if state.tasks else (0, None)
