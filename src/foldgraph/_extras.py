"""Optional packages: saying how to get one, and noticing one without importing it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Wrap the imports of an optional package, so that its absence names the cure."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{purpose} needs foldgraph's '{extra}' extra: "
            f'run pip install ".[{extra}]" in a clone of foldgraph',
            name=error.name,
        ) from None


def langchain_in_use() -> bool:
    """Whether the program has imported LangChain's runnables."""
    return "langchain_core.runnables.base" in sys.modules


def ambient_langchain_config() -> Any:
    """The config of the LangChain runnable that the caller runs in, if it runs in one."""
    module = sys.modules.get("langchain_core.runnables.config")
    variable = module and getattr(module, "var_child_runnable_config", None)
    config = variable and variable.get()
    # Anything but a dict is the bridge's lazy stand-in for the current task's own config.
    return config if isinstance(config, dict) else None


def mark_as_tool_output(cls: type) -> None:
    """Let LangChain tools return a `cls` as it is; they turn other objects into text."""
    marker = getattr(sys.modules.get("langchain_core.messages.tool"), "ToolOutputMixin", None)
    if marker is not None and marker not in cls.__bases__:
        cls.__bases__ = (*cls.__bases__, marker)


def is_langchain_message(value: Any) -> bool:
    """Whether `value` is a message. It cannot be one unless LangChain is loaded."""
    base = getattr(sys.modules.get("langchain_core.messages.base"), "BaseMessage", None)
    return base is not None and isinstance(value, base)
