"""One run's stored events, retold as those of the thread protocol.

Clients open several subscriptions to a thread, and drop an event whose id they have seen. So a
notice's name depends only on what it tells of, never on which channels were asked for.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

from foldgraph._runs.events import RESULT
from foldgraph._runs.recording import TOOL_EVENTS
from foldgraph._runs.run_rows import RunRecord
from foldgraph._runs.wire import to_json
from foldgraph._service.blocks import ROLES, BlockMessage, Json
from foldgraph._service.streams import Part

Namespace: TypeAlias = tuple[str, ...]

_INTERRUPT_ID = re.compile(r"[0-9a-f]{32}")
_TOOL_EVENTS = {theirs: (ours, *fields) for ours, (theirs, *fields) in TOOL_EVENTS.items()}


class Notice(NamedTuple):
    """An event of the protocol. `name` is unique in its run, and `data` is JSON."""

    name: str
    method: str
    namespace: Namespace
    data: str
    node: str | None = None

    @property
    def channel(self) -> str:
        return self.method.partition(".")[0]


class Teller:
    """Is given a run's parts in order, and then told that the run has ended."""

    def __init__(self, run: RunRecord) -> None:
        self._run = run
        self._pairs_checkpoints = "debug" in run.recorded
        self._held: Notice | None = None
        self._messages: dict[str, tuple[Namespace, BlockMessage]] = {}
        self._counts: dict[str, int] = {}
        self._subgraphs: set[Namespace] = set()
        self._error: str | None = None
        self._is_paused = False

    def tell(self, part: Part) -> Iterator[Notice]:
        mode, *path = part.name.split("|")
        name, ns = f"{part.id}:{mode}", tuple(path)
        # A graph streams a state and then its checkpoint, but clients need the checkpoint first.
        if mode == "checkpoints":
            yield from self._discovered(ns)
            yield self._checkpoint(name, ns, json.loads(part.data))
        yield from self._release()
        yield from self._discovered(ns)
        if mode == "values":
            self._held = Notice(name, mode, ns, part.data)
            yield from () if self._pairs_checkpoints else self._release()
        elif mode != "checkpoints":
            yield from self._retold(name, mode, ns, json.loads(part.data))

    def end(self, status: str | None) -> Iterator[Notice]:
        """`status` is `None` for a run that was deleted or rolled back."""
        yield from self._release()
        yield from self._finish_messages(())
        if self._error is not None:
            yield _lifecycle((), "failed", error=self._error)
        else:
            is_done = status == "success" and not self._is_paused
            yield _lifecycle((), "completed" if is_done else "interrupted")

    def _retold(self, name: str, mode: str, ns: Namespace, data: Any) -> Iterator[Notice]:
        if mode == "metadata":
            yield from self._began(name)
        elif mode == "error":
            self._error = f"{data['error']}: {data['message']}"
        elif mode == RESULT:
            yield from self._result(name, data)
        elif mode == "messages":
            yield from self._message(ns, *data)
        elif mode == "tasks":
            yield from self._task(name, ns, data)
        elif mode == "updates":
            for node in sorted(data.keys() - {"__interrupt__", "__metadata__"}):
                update = to_json({"node": node, "values": data[node] or {}})
                yield Notice(f"{name}:{node}", mode, ns, update, node)
        elif mode == "tools":
            yield Notice(name, mode, ns, to_json(_tool_event(data)))
        elif mode == "custom":
            is_named = isinstance(data, dict) and data.keys() == {"name", "payload"}
            yield Notice(name, mode, ns, to_json(data if is_named else {"payload": data}))

    def _release(self) -> Iterator[Notice]:
        held, self._held = self._held, None
        if held:
            yield held

    def _began(self, name: str) -> Iterator[Notice]:
        self._messages.clear()  # they were an earlier attempt's
        yield _lifecycle((), "running", graph_name=self._run.graph)
        answers = self._run.request.command and self._run.request.command.resume
        if isinstance(answers, dict) and answers and all(map(_INTERRUPT_ID.fullmatch, answers)):
            yield Notice(name, "input.answered", (), to_json({"interrupt_ids": list(answers)}))

    def _result(self, name: str, state: Any) -> Iterator[Notice]:
        if "values" not in self._run.recorded:
            yield Notice(name, "values", (), to_json(state))
        for each in state.get("__interrupt__", ()) if isinstance(state, dict) else ():
            self._is_paused = True
            # The JavaScript client reads "payload", and the Python one "value".
            asked = {"interrupt_id": each["id"], "payload": each["value"], "value": each["value"]}
            yield Notice(f"{name}:{each['id']}", "input.requested", (), to_json(asked))

    def _checkpoint(self, name: str, ns: Namespace, data: Json) -> Notice:
        if not ns:
            self._is_paused = bool(data["next"])
        told = {key: data["metadata"].get(key) for key in ("step", "source")}
        for key, config in (("id", data["config"]), ("parent_id", data["parent_config"])):
            if config:
                told[key] = config["configurable"]["checkpoint_id"]
        return Notice(name, "checkpoints", ns, to_json(told))

    def _discovered(self, ns: Namespace) -> Iterator[Notice]:
        for inner in (ns[: depth + 1] for depth in range(len(ns))):
            if inner not in self._subgraphs:
                self._subgraphs.add(inner)
                yield _lifecycle(inner, "started", graph_name=inner[-1].partition(":")[0])

    def _task(self, name: str, ns: Namespace, task: Json) -> Iterator[Notice]:
        if "result" in task:
            yield from self._finish_messages(ns, task["name"])
            if (inner := (*ns, f"{task['name']}:{task['id']}")) in self._subgraphs:
                if task.get("error"):
                    yield _lifecycle(inner, "failed", error=str(task["error"]))
                else:
                    yield _lifecycle(
                        inner, "interrupted" if task.get("interrupts") else "completed"
                    )
        yield Notice(name, "tasks", ns, to_json(task))

    def _message(self, ns: Namespace, chunk: Json, metadata: Json) -> Iterator[Notice]:
        message_id = chunk["id"]
        if message_id not in self._counts and chunk["type"] in ROLES:
            self._messages[message_id] = ns, (message := BlockMessage(chunk, metadata))
            yield self._of_message(message_id, message.start())
        if message_id in self._messages:
            for event in self._messages[message_id][1].add(chunk):
                yield self._of_message(message_id, event)
            if chunk["type"] != "AIMessageChunk" or chunk.get("chunk_position") == "last":
                yield from self._finish_message(message_id)

    def _finish_messages(self, ns: Namespace, node: str | None = None) -> Iterator[Notice]:
        """Not every model marks its last chunk. Without a node, this finishes all messages."""
        for message_id, (its_ns, message) in list(self._messages.items()):
            if node is None or (its_ns, message.node) == (ns, node):
                yield from self._finish_message(message_id)

    def _finish_message(self, message_id: str) -> Iterator[Notice]:
        for event in self._messages[message_id][1].finish():
            yield self._of_message(message_id, event)
        del self._messages[message_id]

    def _of_message(self, message_id: str, event: Json) -> Notice:
        ns, message = self._messages[message_id]
        count = self._counts[message_id] = self._counts.get(message_id, 0) + 1
        return Notice(f"{message_id}:{count}", "messages", ns, to_json(event), message.node)


def _lifecycle(ns: Namespace, event: str, **more: str) -> Notice:
    return Notice("|".join([event, *ns]), "lifecycle", ns, to_json({"event": event, **more}))


def _tool_event(data: Json) -> Json:
    event, field, stored_as = _TOOL_EVENTS[data["event"]]
    call = {"tool_call_id": data["toolCallId"], "tool_name": data["name"]}
    return {"event": event, **call, field: data[stored_as]}
