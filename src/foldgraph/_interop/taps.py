"""Callback handlers that feed a stream with what models and tools report from inside tasks."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any
from uuid import UUID

from foldgraph._engine.run import Attempt, Run
from foldgraph._interop.handlers import OwnHandler
from foldgraph._observe.streams import Stream
from foldgraph._storage.ids import Namespace
from foldgraph.constants import TAG_NOSTREAM
from foldgraph.errors import GraphInterrupt


class Tap(OwnHandler):
    """Feeds one reader. LangChain reaches it as a handler, and tasks through their tracer."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._runs_by_task_ns: dict[Namespace, Run] = {}

    def task_starting(self, attempt: Attempt, given: Any) -> None:
        """Note where the task's models and tools will report from."""
        self._runs_by_task_ns[attempt.ns] = attempt.run

    def task_ended(self, attempt: Attempt, result: Any) -> None:
        """`result` is `None` if the task has none of its own."""
        self._runs_by_task_ns.pop(attempt.ns, None)

    def _shows(self, run: Run) -> bool:
        # A graph that a node runs on a thread id of its own inherits callbacks, but no listeners.
        return self._stream.follows_subgraphs or self._stream in run.listeners.all

    def _source(self, tags: list[str] | None, metadata: Mapping[str, Any] | None) -> Run | None:
        """The run in which a model or tool was called, if the reader is to hear of the call."""
        ns = Namespace((metadata or {}).get("langgraph_checkpoint_ns", ""))
        while ns.text and ns not in self._runs_by_task_ns:
            ns = ns.enclosing()
        run = self._runs_by_task_ns.get(ns)
        return run if run and self._shows(run) and TAG_NOSTREAM not in (tags or ()) else None


class ToolTap(Tap):
    """The "tools" stream: the start and the end of each tool call."""

    ignore_chain = ignore_llm = ignore_chat_model = ignore_retriever = True

    def __init__(self, stream: Stream) -> None:
        super().__init__(stream)
        self._calls: dict[UUID, tuple[Run, str]] = {}

    def on_tool_start(
        self,
        serialized: dict[str, Any],
        input_str: str,
        *,
        run_id: UUID,
        tags: list[str] | None = None,
        metadata: dict[str, Any] | None = None,
        inputs: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        if run := self._source(tags, metadata):
            call = self._calls[run_id] = run, kwargs.get("tool_call_id") or str(run_id)
            given = {} if inputs is None else {"input": inputs}
            self._send(call, "tool-started", tool_name=serialized["name"], **given)

    def on_tool_end(self, output: Any, *, run_id: UUID, **kwargs: Any) -> None:
        self._send(self._calls.pop(run_id, None), "tool-finished", output=output)

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        call = self._calls.pop(run_id, None)
        if not isinstance(error, GraphInterrupt):
            self._send(call, "tool-error", message=str(error))

    def _send(self, call: tuple[Run, str] | None, event: str, **details: Any) -> None:
        if call:
            run, call_id = call
            self._stream.put(
                run.path, "tools", {"event": event, "tool_call_id": call_id, **details}
            )
