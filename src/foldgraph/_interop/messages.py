"""The "messages" stream: the tokens of chat models, and the messages that nodes return."""

from __future__ import annotations

import dataclasses
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatGeneration, LLMResult

from foldgraph._engine.run import Attempt
from foldgraph._interop.taps import RunningTasks, StreamChunk, Tap
from foldgraph._observe.streams import Path
from foldgraph._state.schema import is_model
from foldgraph.constants import TAG_HIDDEN
from foldgraph.types import Command

T = TypeVar("T")
INTEGRATION = {"ls_integration": "langgraph"}
"""Metadata by which tracing tools know a graph's runs, and show them as such."""


class MessageTap(Tap):
    """Sends each message once: as tokens if a model streams it, else whole.

    Packages know it as `StreamMessagesHandler`, and read and write its attributes.

    Attributes:
        seen: The ids of the messages that are not news.
        metadata: For each model call under way, the path and the metadata of its chunks.
    """

    ignore_chain = ignore_agent = ignore_retriever = ignore_retry = ignore_custom_event = True

    def __init__(
        self,
        stream: Callable[[StreamChunk], None],
        subgraphs: bool,
        *,
        parent_ns: RunningTasks | None = None,
    ) -> None:
        super().__init__(stream, subgraphs, parent_ns=parent_ns)
        self.seen: set[str | None] = set()
        self.metadata: dict[uuid.UUID, tuple[Path, dict[str, Any]]] = {}

    def task_starting(self, attempt: Attempt, given: Any) -> None:
        """Note which messages are not news."""
        super().task_starting(attempt, given)
        if self._tasks.shows(attempt.run):
            self.seen.update(message.id for message in _messages_in(given) if message.id)

    def task_ended(self, attempt: Attempt, result: Any) -> None:
        """Send the new messages in a task's result."""
        super().task_ended(attempt, result)
        tags = attempt.config.get("tags", ())
        if attempt.node.callee and self._tasks.shows(attempt.run) and TAG_HIDDEN not in tags:
            metadata = INTEGRATION | attempt.config["metadata"]
            for message in _messages_in(result):
                if message.id not in self.seen:
                    self._send(message, attempt.run.path, metadata)

    def on_chat_model_start(
        self,
        serialized: Any,
        messages: Any,
        *,
        run_id: uuid.UUID,
        tags: list[str] | None = None,
        metadata: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        if run := self._tasks.source(tags, metadata):
            metadata = dict(metadata or {})
            if own_tags := [tag for tag in tags or () if not tag.startswith("seq:step")]:
                metadata["tags"] = own_tags
            self.metadata[run_id] = run.path, metadata

    def on_llm_new_token(
        self, token: Any, *, run_id: uuid.UUID, chunk: Any = None, **kwargs: Any
    ) -> None:
        if isinstance(chunk, ChatGeneration) and (call := self.metadata.get(run_id)):
            self._send(chunk.message, *call)

    def on_llm_end(self, response: LLMResult, *, run_id: uuid.UUID, **kwargs: Any) -> None:
        """A model that cannot stream sends its whole answer."""
        call = self.metadata.pop(run_id, None)
        first = next((each for choices in response.generations for each in choices), None)
        if call and isinstance(first, ChatGeneration) and first.message.id not in self.seen:
            self._send(first.message, *call)

    def on_llm_error(self, error: BaseException, *, run_id: uuid.UUID, **kwargs: Any) -> None:
        self.metadata.pop(run_id, None)

    def tap_output_aiter(self, run_id: uuid.UUID, output: T) -> T:
        """Having this pair of methods is what makes a model stream when it is only invoked."""
        return output

    tap_output_iter = tap_output_aiter

    def _send(self, message: BaseMessage, path: Path, metadata: dict[str, Any]) -> None:
        message.id = message.id or str(uuid.uuid4())
        self.seen.add(message.id)
        self.stream((path, "messages", (message, metadata)))


def _messages_in(value: Any) -> Iterator[BaseMessage]:
    """The messages in a state or an update: itself, its keys' values, and the items of those."""
    if isinstance(value, BaseMessage):
        yield value
    elif isinstance(value, Command):
        yield from _messages_in(value.update)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _messages_in(item)
    else:
        for entry in _entries(value):
            for item in entry if isinstance(entry, list | tuple) else (entry,):
                if isinstance(item, BaseMessage):
                    yield item


def _entries(state: Any) -> Sequence[Any]:
    if isinstance(state, Mapping):
        return list(state.values())
    if is_model(type(state)):
        return list(vars(state).values())
    if dataclasses.is_dataclass(type(state)):
        return [getattr(state, field.name, None) for field in dataclasses.fields(state)]
    return ()
