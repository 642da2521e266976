"""Telling LangChain's callbacks of a run, with one piece of code on and off the event loop."""

from __future__ import annotations

import copy
import inspect
import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any
from uuid import UUID

from langchain_core.callbacks import AsyncCallbackManager, AsyncRunManager, CallbackManager
from langchain_core.callbacks.manager import ahandle_event, handle_event
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tracers.base import AsyncBaseTracer, BaseTracer
from langchain_core.utils.uuid import uuid7

from foldgraph._engine.run import Attempt, Wrapper
from foldgraph._interop.handlers import reads_chunks
from foldgraph.callbacks import GraphCallbackHandler
from foldgraph.types import TracePolicy

_logger = logging.getLogger("foldgraph")
_UNCHANGED = TracePolicy()


class Reporter(Wrapper):
    """A listener that reports a run to callback handlers, which async runs call on their loop."""

    needs_loop = True


def is_heard(attempt: Attempt) -> bool:
    """Whether any callback handler of the user's is told of what `attempt` calls."""
    listeners = attempt.run.listeners
    return listeners.needs_loop and any(isinstance(each, Reporter) for each in listeners.wrappers)


class Report:
    """One chain run in the callback tree, from its start to its end or error."""

    def __init__(self, manager: Any, policy: TracePolicy) -> None:
        self._manager = manager
        self._policy = policy

    @classmethod
    async def start(
        cls,
        config: Mapping[str, Any],
        name: str | None,
        given: Any,
        on_loop: bool,
        *,
        tags: Sequence[str] | None = None,
        policy: TracePolicy | None = None,
        for_langsmith: Mapping[str, Any] | None = None,
    ) -> Report:
        """Begin a run below `config`'s callbacks. Its children do not inherit `tags`."""
        manager = (AsyncCallbackManager if on_loop else CallbackManager).configure(
            inheritable_callbacks=config.get("callbacks"),
            inheritable_tags=config.get("tags"),
            local_tags=list(tags or ()),
            inheritable_metadata=config.get("metadata"),
            langsmith_inheritable_metadata=for_langsmith,
        )
        name, run_id = config.get("run_name") or name, config.get("run_id") or uuid7()
        policy = policy or _UNCHANGED
        for audience, payload in _audiences(manager, given, policy.process_inputs):
            started = await _settled(audience.on_chain_start(None, payload, run_id, name=name))
        started.handlers = manager.handlers
        return cls(started, policy)

    def below(self, config: Mapping[str, Any], tag: str | None = None) -> dict[str, Any]:
        """`config` for what runs inside this run."""
        kept = {key: value for key, value in config.items() if key not in ("run_name", "run_id")}
        return kept | {"callbacks": self._manager.get_child(tag)}

    async def around(self, work: Callable[[], Awaitable[Any]]) -> Any:
        """Await `work`, and end this run with its result or error."""
        try:
            result = await work()
        except BaseException as error:
            await self.fail(error)
            raise
        await self.end(result)
        return result

    async def stream(self, chunk: Any) -> None:
        """Show `astream_events` this run's only chunk."""

        async def chunks() -> Any:
            yield chunk

        for handler in filter(reads_chunks, self._manager.handlers):
            async for _ in handler.tap_output_aiter(self._manager.run_id, chunks()):
                pass

    async def announce(self, method: str, event: Callable[[UUID], object]) -> None:
        """Give each `GraphCallbackHandler` the event that is made from this run's id."""
        manager = self._manager
        handlers: list[Any] = [
            each for each in manager.handlers if isinstance(each, GraphCallbackHandler)
        ]
        handle = ahandle_event if isinstance(manager, AsyncRunManager) else handle_event
        await _settled(handle(handlers, method, None, event(manager.run_id)))

    async def end(self, output: Any) -> None:
        for audience, payload in _audiences(self._manager, output, self._policy.process_outputs):
            await _settled(audience.on_chain_end(payload))

    async def fail(self, error: BaseException) -> None:
        await _settled(self._manager.on_chain_error(error))


def make_ambient(config: Any) -> None:
    """Give `config` to whatever LangChain runs from now on, in a context made for one task."""
    var_child_runnable_config.set(config)


def _audiences(
    manager: Any, payload: Any, process: Callable[[Any], Any] | None
) -> list[tuple[Any, Any]]:
    """Who is told what. A policy shapes what tracers record; other handlers get the real thing."""
    if process is None or not any(map(_records, manager.handlers)):
        return [(manager, payload)]
    tracers, others = copy.copy(manager), copy.copy(manager)
    tracers.handlers = [each for each in manager.handlers if _records(each)]
    others.handlers = [each for each in manager.handlers if not _records(each)]
    try:
        processed = process(payload)
    except Exception:
        # The policy may be there to keep a secret out of the trace.
        _logger.exception("A TracePolicy processor raised, so the trace records no payload")
        processed = {}
    return [(tracers, processed), (others, payload)]


def _records(handler: Any) -> bool:
    return isinstance(handler, BaseTracer | AsyncBaseTracer) and not reads_chunks(handler)


async def _settled(result: Any) -> Any:
    return await result if inspect.isawaitable(result) else result
