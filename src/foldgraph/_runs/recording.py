"""Turning the chunks of a graph's stream into the events of its run."""

from __future__ import annotations

from typing import Any

from foldgraph._runs.error_texts import with_error_texts
from foldgraph._runs.events import RESULT
from foldgraph._runs.factories import Graph
from foldgraph._runs.journal import Journal
from foldgraph._runs.references import References, Written
from foldgraph._runs.sealing import Secrets
from foldgraph._runs.wire import to_json
from foldgraph.channels import UntrackedValue
from foldgraph.types import StateSnapshot

TOOL_EVENTS = {
    "tool-started": ("on_tool_start", "input", "input"),
    "tool-output-delta": ("on_tool_event", "delta", "data"),
    "tool-finished": ("on_tool_end", "output", "output"),
    "tool-error": ("on_tool_error", "message", "error"),
}
"""By the graph's name for an event: the clients' name, and what each calls its content."""


def result_of(snapshot: StateSnapshot) -> Any:
    """A thread's state as `wait` and `join` give it."""
    if not snapshot.interrupts:
        return snapshot.values
    values = snapshot.values if isinstance(snapshot.values, dict) else {}
    return values | {"__interrupt__": snapshot.interrupts}


def brief(task: dict[str, Any]) -> dict[str, Any]:
    """A task's event without its input, which is the whole state at every step."""
    return {"id": task["id"], "name": task["name"]} | ({"result": None} if "result" in task else {})


class Recording:
    """Adds what one attempt's graph streams to its journal."""

    def __init__(self, journal: Journal, graph: Graph, secrets: Secrets) -> None:
        self._secrets = secrets
        self._journal, request = journal, journal.run.request
        self._is_brief = "tasks-brief" in request.stream_mode and "tasks" not in request.stream_mode
        self._outlines_subgraphs = journal.run.outlines_subgraphs
        # Otherwise the newest stored checkpoint may be behind the state that is streamed.
        stores_each_step = request.durability in (None, "sync")
        self._refers = stores_each_step and request.checkpoint_during is not False
        # A command's update is in the first state that is streamed, and in no checkpoint yet.
        self._has_unstored_edit = request.command is not None
        channels = graph.channels.items()
        stored_keys = {key for key, channel in channels if not isinstance(channel, UntrackedValue)}
        self._references = References(stored_keys)
        breakpoints = [*request.interrupt_before, *request.interrupt_after]
        breakpoints += [*graph.interrupt_before_nodes, *graph.interrupt_after_nodes]
        self._last_state_is_result = len(stored_keys) == len(channels) and not breakpoints
        self._last_state: tuple[str, Written] | None = None
        self._tool_names: dict[str, str] = {}
        self._last_metadata: tuple[dict[str, Any], str] = ({}, "{}")

    def chunk(self, ns: tuple[str, ...], mode: str, data: Any) -> None:
        """Add a chunk. Any thread may call this."""
        if not (ns and self._outlines_subgraphs):
            self._journal.add("|".join([mode, *ns]), self._written(ns, mode, data))
        elif mode == "debug" and data["type"] != "checkpoint":
            self._journal.add("|".join(["tasks", *ns]), Written.whole(brief(data["payload"])))

    def result_as_streamed(self) -> bool:
        """Add the result without reading the thread, if the graph finished in its last state."""
        journal, last = self._journal, self._last_state
        is_final = self._last_state_is_result and journal.is_at_rest
        if not (is_final and last and last[0] == journal.checkpoint_id):
            return False
        journal.add(RESULT, last[1])
        return True

    def result(self, snapshot: StateSnapshot) -> None:
        """Add the state that the run ends in."""
        written_here = self._journal.checkpoint_id
        is_settled = not snapshot.next and written_here == _checkpoint_id(snapshot)
        stored_in = written_here if is_settled else None
        self._journal.add(RESULT, self._references.state(result_of(snapshot), stored_in))

    def _written(self, ns: tuple[str, ...], mode: str, data: Any) -> Written:
        if mode == "messages":
            self._references.step_began()
            return self._token(*data)
        data = self._tool_event(data) if mode == "tools" else data
        data = with_error_texts(mode, data, self._secrets.scrub) if self._secrets else data
        if mode == "values":
            stored_in = None if ns else self._just_stored()
            written = self._references.state(data, stored_in)
            if not ns:
                self._last_state = (stored_in, written) if stored_in else None
            return written
        if mode == "tasks" and self._is_brief:
            return Written.whole(brief(data))
        if mode in ("tasks", "checkpoints", "debug"):
            inner, path = (data["payload"], ["payload"]) if mode == "debug" else (data, [])
            for key in inner.keys() & {"input", "values"}:
                return self._references.around_state(data, *path, key)
        self._references.step_began()
        return Written.whole(data)

    def _just_stored(self) -> str | None:
        """The checkpoint that holds the state that is streamed now, if one surely does."""
        is_sure = self._refers and not self._has_unstored_edit
        self._has_unstored_edit = False
        return self._journal.checkpoint_id if is_sure else None

    def _token(self, message: Any, metadata: dict[str, Any]) -> Written:
        """The metadata is larger than a token, and the same for all of a message's."""
        last = self._last_metadata
        if metadata is not last[0]:
            last = self._last_metadata = metadata, to_json(metadata)
        text = f"[{to_json(message)},{last[1]}]"
        return Written(text, text)

    def _tool_event(self, data: dict[str, Any]) -> dict[str, Any]:
        event, ours, theirs = TOOL_EVENTS[data["event"]]
        call = data["tool_call_id"]
        name = self._tool_names.setdefault(call, data.get("tool_name", ""))
        return {"event": event, "toolCallId": call, "name": name, theirs: data.get(ours)}


def _checkpoint_id(snapshot: StateSnapshot) -> Any:
    return (snapshot.config or {}).get("configurable", {}).get("checkpoint_id")
