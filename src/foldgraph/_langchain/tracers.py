from collections import UserDict
from typing import Any

from langchain_core.runnables.config import var_child_runnable_config

from foldgraph._engine.lazy import lazy
from foldgraph._engine.loop import steps


class _TaskConfig(UserDict[str, Any]):
    def __init__(self, task: Any) -> None:
        self._task = task

    @lazy
    def data(self) -> dict[str, Any]:  # type: ignore[override]
        return self._task.config  # type: ignore[no-any-return]


class _Quiet:
    listening = False

    def node(self, task: Any, given: Any, on_loop: bool, work: Any) -> Any:
        var_child_runnable_config.set(_TaskConfig(task))  # type: ignore[arg-type]
        return work()

    def router(self, task: Any, router: Any, given: Any, on_loop: bool, work: Any) -> Any:
        return work()


def traced_steps(run: Any, given: Any, name: str) -> Any:
    """`steps`, with each task's config ambient."""
    run.tracer = _Quiet()
    return steps(run, given)
