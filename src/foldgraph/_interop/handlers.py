"""Callback handlers: finding who listens to a run, and adding the engine's own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager, manager

from foldgraph._engine.configs import merge
from foldgraph._engine.run import Attempt
from foldgraph._interop.shortcuts import adds_handlers


class OwnHandler(BaseCallbackHandler):
    """A handler of the engine's. It has no use for the runs of graphs and nodes."""

    run_inline = True


class Pulse(OwnHandler):
    """Counts every callback event below a task as a sign of its life."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt

    def _beat(self, *args: Any, **kwargs: Any) -> None:
        self._attempt.show_life()

    on_chain_start = on_chain_end = on_chain_error = _beat
    on_chat_model_start = on_llm_start = on_llm_new_token = on_llm_end = on_llm_error = _beat
    on_tool_start = on_tool_end = on_tool_error = _beat
    on_retriever_start = on_retriever_end = on_retriever_error = _beat
    on_agent_action = on_agent_finish = on_stream_event = _beat
    on_text = on_retry = on_custom_event = _beat


def handlers_of(config: Any) -> Sequence[Any]:
    """The handlers under a config's "callbacks"."""
    callbacks = config.get("callbacks")
    if callbacks is None or isinstance(callbacks, list):
        return callbacks or ()
    if isinstance(callbacks, BaseCallbackManager):
        return callbacks.handlers
    raise TypeError(
        f"A config's callbacks are a list of handlers, as in {{'callbacks': [handler]}}, "
        f"or a callback manager, not {callbacks!r:.80}"
    )


def with_handlers(config: dict[str, Any], handlers: list[Any]) -> dict[str, Any]:
    """`config` with more handlers, which everything below it inherits."""
    merged = merge(config, {"callbacks": handlers})
    if isinstance(listed := merged["callbacks"], list):
        # LangChain joins two lists of handlers as they are, but two managers without repeats.
        merged["callbacks"] = manager.CallbackManager(listed, list(listed))
    return merged


def is_anyone_listening(handlers: Sequence[Any]) -> bool:
    """Whether a chain run would reach anyone: one of `handlers`, or one that LangChain adds."""
    return any(not isinstance(handler, OwnHandler) for handler in handlers) or adds_handlers()


def reads_chunks(handler: Any) -> bool:
    """Whether `handler` is that of `astream_events` or `astream_log`."""
    return hasattr(handler, "tap_output_aiter") and not isinstance(handler, OwnHandler)
