"""Where an observer, in practice LangChain's callbacks, hooks into a run."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from foldgraph._engine.plan import Router
    from foldgraph._engine.run import Run
    from foldgraph._engine.task import Task


class Tracer(Protocol):
    """Wraps the pieces of one run. A method that takes `work` awaits it once, for its result."""

    listening: bool
    """Whether anything is told of events. If so, they must come from the driver's own thread."""

    def node(
        self, task: Task, given: Any, on_loop: bool, work: Callable[[], Awaitable[Any]]
    ) -> Awaitable[Any]:
        """Around one attempt of a node, with its routers."""

    def router(
        self,
        task: Task,
        router: Router,
        given: Any,
        on_loop: bool,
        work: Callable[[], Awaitable[Any]],
    ) -> Awaitable[Any]:
        """Around one router."""

    async def resumed(self, run: Run) -> None:
        """Once a run has loaded the step that it continues from."""
