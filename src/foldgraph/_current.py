"""The task that the calling code runs in."""

from contextvars import ContextVar
from typing import Any

# Holds the engine's Task. It lives down here so that `interrupt()` and `get_config()` can
# reach it without depending on the engine.
CURRENT_TASK: ContextVar[Any] = ContextVar("foldgraph_task", default=None)


def current_task(caller: str) -> Any:
    """The running task, or an error that names the function that needed one."""
    task = CURRENT_TASK.get()
    if task is None:
        raise RuntimeError(
            f"{caller}() was called outside a running graph. Call it from a node; in a thread "
            "that the node starts, run it under contextvars.copy_context()."
        )
    return task
