"""The attempt at a task that the calling code runs in."""

from contextvars import ContextVar
from typing import Any, Final

# Holds the engine's Attempt. It lives down here so that `interrupt()` and `get_config()` can
# reach it without depending on the engine.
CURRENT_ATTEMPT: ContextVar[Any] = ContextVar("foldgraph_attempt", default=None)

# The entries of a config's "configurable" that lead there too.
ATTEMPT_KEY: Final = "__foldgraph_task"
"""The attempt that a config was made for. A graph that is given the config runs inside that."""
RUNTIME_KEY: Final = "__pregel_runtime"
"""The node's `Runtime`. A caller may pass one too, to give the run its context and store."""


def current_attempt(caller: str) -> Any:
    """The running attempt, or an error that names the function that needed one."""
    attempt = CURRENT_ATTEMPT.get()
    if attempt is None:
        raise RuntimeError(
            f"{caller}() was called outside a running graph. Call it from a node; in a thread "
            "that the node starts, run it under contextvars.copy_context()."
        )
    return attempt
