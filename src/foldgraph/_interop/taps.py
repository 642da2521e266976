"""Callback handlers that feed a stream with what models and tools report from inside tasks."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias
from uuid import UUID

from foldgraph._engine.run import Attempt, Run
from foldgraph._interop.handlers import OwnHandler
from foldgraph._observe.streams import Path
from foldgraph._storage.ids import Namespace
from foldgraph.constants import TAG_NOSTREAM
from foldgraph.errors import GraphInterrupt

StreamChunk: TypeAlias = tuple[Path, str, Any]
"""The path of a graph, a stream mode, and the data."""


class RunningTasks:
    """The tasks at work below one reader, to tell which graph a model or tool reports from."""

    def __init__(self, reader: object, follows_subgraphs: bool) -> None:
        self._reader, self._follows_subgraphs = reader, follows_subgraphs
        self.runs: dict[Namespace, Run] = {}

    def shows(self, run: Run) -> bool:
        """Whether the reader is to hear of what happens in `run`."""
        # A graph that a node runs on a thread id of its own inherits callbacks, but no listeners.
        return self._follows_subgraphs or self._reader in run.listeners.all

    def source(self, tags: list[str] | None, metadata: Mapping[str, Any] | None) -> Run | None:
        """The run in which a model or tool was called, if the reader is to hear of the call."""
        ns = Namespace((metadata or {}).get("langgraph_checkpoint_ns", ""))
        while ns.text and ns not in self.runs:
            ns = ns.enclosing()
        run = self.runs.get(ns)
        return run if run and self.shows(run) and TAG_NOSTREAM not in (tags or ()) else None


class Tap(OwnHandler):
    """Feeds one reader. LangChain reaches it as a handler, and tasks through their tracer.

    A package may put a copy in its place, to see the chunks of one model call on their way, as
    `type(tap)(forward, tap.subgraphs, parent_ns=tap.parent_ns)`. Hence these names.

    Args:
        stream: Takes each chunk.
        subgraphs: Whether the reader asked for the chunks of subgraphs too.
        parent_ns: What the tap that is being copied knows of its place.
    """

    def __init__(
        self,
        stream: Callable[[StreamChunk], None],
        subgraphs: bool,
        *,
        parent_ns: RunningTasks | None = None,
    ) -> None:
        self.stream, self.subgraphs = stream, subgraphs
        self.parent_ns = self._tasks = parent_ns or RunningTasks(stream, subgraphs)

    def task_starting(self, attempt: Attempt, given: Any) -> None:
        """Note where the task's models and tools will report from."""
        self._tasks.runs[attempt.ns] = attempt.run

    def task_ended(self, attempt: Attempt, result: Any) -> None:
        """`result` is `None` if the task has none of its own."""
        self._tasks.runs.pop(attempt.ns, None)


class ToolTap(Tap):
    """The "tools" stream: the start and the end of each tool call."""

    ignore_chain = ignore_llm = ignore_chat_model = ignore_retriever = True

    def __init__(self, stream: Callable[[StreamChunk], None], subgraphs: bool) -> None:
        super().__init__(stream, subgraphs)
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
        if run := self._tasks.source(tags, metadata):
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
            self.stream((run.path, "tools", {"event": event, "tool_call_id": call_id, **details}))
