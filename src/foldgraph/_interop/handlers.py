"""Callback handlers: finding who listens to a run, and adding the engine's own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager, manager
from langchain_core.globals import get_debug
from langchain_core.tracers.context import _configure_hooks, _tracing_v2_is_enabled
from langchain_core.utils.env import env_var_is_set

from foldgraph._engine.configs import merge
from foldgraph._engine.task import Task


class OwnHandler(BaseCallbackHandler):
    """A handler of the engine's. It has no use for the runs of graphs and nodes."""

    run_inline = True


class Pulse(OwnHandler):
    """Counts every callback event below a task as a sign of its life."""

    def __init__(self, task: Task) -> None:
        self._task = task

    def _beat(self, *args: Any, **kwargs: Any) -> None:
        self._task.show_life()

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
    for handler in handlers:
        if not isinstance(handler, OwnHandler):
            return True
    for variable, _, _, switch in _configure_hooks:
        if variable.get() is not None or (switch and env_var_is_set(switch)):
            return True
    # Instrumentation libraries add their handler by wrapping one of these two.
    if manager.CallbackManager([]).handlers or hasattr(manager._configure, "__wrapped__"):
        return True
    return bool(get_debug() or _tracing_v2_is_enabled())


def reads_chunks(handler: Any) -> bool:
    """Whether `handler` is that of `astream_events` or `astream_log`."""
    return hasattr(handler, "tap_output_aiter") and not isinstance(handler, OwnHandler)
