"""What the prebuilt nodes share."""

from collections.abc import Mapping
from typing import Any

from langchain_core.runnables import Runnable


def read_key(state: Any, key: str, default: Any = None) -> Any:
    """One key of a state, whether that is a dict or an object."""
    return state.get(key, default) if isinstance(state, Mapping) else getattr(state, key, default)


def messages_in(state: Any, key: str = "messages") -> Any:
    """The conversation of a state, which may itself be the list."""
    return state if isinstance(state, list) else read_key(state, key)


async def invoke(runnable: Runnable[Any, Any], given: Any, config: Any, on_loop: bool) -> Any:
    """Run `runnable` in the way that suits the caller. Off the loop, this never suspends."""
    return await runnable.ainvoke(given, config) if on_loop else runnable.invoke(given, config)
