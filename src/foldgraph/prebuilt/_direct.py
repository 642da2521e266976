"""Calling an ordinary `@tool` function without the machinery that nobody is using.

`BaseTool.invoke` resolves type hints and prepares callback events on every call, which costs more
than the rest of an agent's turn. Validation and the message's form are still LangChain's own.
"""

from contextvars import copy_context
from types import FunctionType
from typing import Any

from langchain_core.callbacks import CallbackManager
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.tools.base import _format_output, _get_runnable_config_param

from foldgraph._engine.callee import parameters


def plain_function(tool: BaseTool) -> Any:
    """The function of `tool`, if it takes nothing from LangChain but its arguments."""
    if type(tool) is not StructuredTool or tool.func is None:
        return None
    names = {parameter.name for parameter in parameters(tool.func)}
    if names & {"callbacks", "config", "run_manager"} or _get_runnable_config_param(tool.func):
        return None
    return tool.func


def can_call_directly(tool: Any, function: Any, config: Any) -> bool:
    """Whether calling `function`, the tool's `plain_function`, is all that `invoke` would do."""
    return (
        function is not None
        and type(tool) is StructuredTool
        and tool.func is function
        and tool.response_format == "content"
        and not (tool.handle_tool_error or tool.handle_validation_error)
        and all(map(_is_langchains, (tool.invoke, tool.run, tool._run)))
        and not CallbackManager.configure(
            config.get("callbacks"), tool.callbacks, tool.verbose
        ).handlers
    )


def _is_langchains(method: Any) -> bool:
    """Test doubles and instrumentation replace a tool's methods, and must not be bypassed."""
    function = getattr(method, "__func__", None)
    package = type(function) is FunctionType and function.__globals__.get("__package__")
    return package == "langchain_core.tools"


def call_directly(tool: Any, call: Any, config: Any) -> Any:
    """What `tool.invoke(call, config)` gives."""

    def run() -> Any:
        var_child_runnable_config.set(config)
        args, kwargs = tool._to_args_and_kwargs(call["args"], call["id"])
        return tool.func(*args, **kwargs)

    return _format_output(copy_context().run(run), None, call["id"], tool.name, "success")
