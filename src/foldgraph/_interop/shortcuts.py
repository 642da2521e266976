"""Every private name of langchain-core and LangSmith that foldgraph uses.

Each one saves work that LangChain's public way does on every call. If a release drops a name,
the function here that uses it takes the public way, which is slower and gives the same result.
"""

from __future__ import annotations

import functools
import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import copy_context
from types import FunctionType
from typing import Any

from langchain_core.callbacks import CallbackManager, manager
from langchain_core.globals import get_debug
from langchain_core.runnables.config import set_config_context, var_child_runnable_config
from langchain_core.utils.env import env_var_is_set

from foldgraph._engine.callee import parameters


@functools.cache
def _private(module: str, name: str) -> Any:
    """`name` in `module`, or `None` if it has gone."""
    try:
        return getattr(importlib.import_module(module), name, None)
    except ModuleNotFoundError:
        return None


# Callbacks


def adds_handlers() -> bool:
    """Whether LangChain adds a handler of its own accord, as it does for tracing."""
    hooks = _private("langchain_core.tracers.context", "_configure_hooks")
    is_tracing = _private("langchain_core.tracers.context", "_tracing_v2_is_enabled")
    if hooks is None or is_tracing is None:
        return bool(CallbackManager.configure().handlers)
    for variable, _, _, switch in hooks:
        if variable.get() is not None or (switch and env_var_is_set(switch)):
            return True
    # Instrumentation libraries add their handler by wrapping one of these two, at any time.
    configure = getattr(manager, "_configure", None)
    if CallbackManager([]).handlers or hasattr(configure, "__wrapped__"):
        return True
    return bool(get_debug() or is_tracing())


@contextmanager
def ambient(config: Any) -> Iterator[None]:
    """Give `config` to whatever LangChain and LangSmith run inside this block."""
    enter = _private("langchain_core.runnables.config", "_set_config_context")
    restore_tracing = _private("langsmith.run_helpers", "_set_tracing_context")
    if enter and restore_tracing:
        token, tracing_before = enter(config)
        tokens = [token]
    else:  # the public way makes a new context, whose variables are copied into this one
        with set_config_context(config) as context:
            tokens, tracing_before = [each.set(value) for each, value in context.items()], None
    try:
        yield
    finally:
        for token in tokens:
            token.var.reset(token)
        if tracing_before is not None:
            restore_tracing(tracing_before)


# Tools. `BaseTool.invoke` resolves type hints and prepares callback events on every call, which
# costs more than the rest of an agent's turn. Validation and the message are still LangChain's.

_TOOLS = "langchain_core.tools.base"


def injected_by_type() -> Any:
    """The base of a class whose instances a tool is given, and that its schema leaves out."""
    from langchain_core.tools import InjectedToolArg

    return _private(_TOOLS, "_DirectlyInjectedToolArg") or InjectedToolArg


def plain_function(tool: Any) -> Any:
    """The function of `tool`, if it takes nothing from LangChain but its arguments."""
    config_parameter = _private(_TOOLS, "_get_runnable_config_param")
    has_shortcut = config_parameter and _private(_TOOLS, "_format_output")
    if not (has_shortcut and _is_structured(tool) and hasattr(tool, "_to_args_and_kwargs")):
        return None
    if tool.func is None or config_parameter(tool.func):
        return None
    names = {parameter.name for parameter in parameters(tool.func)}
    return None if names & {"callbacks", "config", "run_manager"} else tool.func


def can_call_directly(tool: Any, function: Any, config: Any) -> bool:
    """Whether calling `function`, the tool's `plain_function`, is all that `invoke` would do."""
    return (
        function is not None
        and _is_structured(tool)
        and tool.func is function
        and tool.response_format == "content"
        and not (tool.handle_tool_error or tool.handle_validation_error)
        and all(map(_is_langchains, (tool.invoke, tool.run, tool._run)))
        and not CallbackManager.configure(
            config.get("callbacks"), tool.callbacks, tool.verbose
        ).handlers
    )


def call_directly(tool: Any, call: Any, config: Any) -> Any:
    """What `tool.invoke(call, config)` gives."""

    def run() -> Any:
        var_child_runnable_config.set(config)
        args, kwargs = tool._to_args_and_kwargs(call["args"], call["id"])
        return tool.func(*args, **kwargs)

    as_message = _private(_TOOLS, "_format_output")
    return as_message(copy_context().run(run), None, call["id"], tool.name, "success")


def _is_structured(tool: Any) -> bool:
    return type(tool) is _private("langchain_core.tools", "StructuredTool")


def _is_langchains(method: Any) -> bool:
    """Test doubles and instrumentation replace a tool's methods, and must not be bypassed."""
    function = getattr(method, "__func__", None)
    package = type(function) is FunctionType and function.__globals__.get("__package__")
    return package == "langchain_core.tools"
