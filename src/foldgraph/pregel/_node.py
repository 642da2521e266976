"""One node of a compiled graph, to look at or to run on its own."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from foldgraph._engine import configs
from foldgraph._engine.drivers import finish
from foldgraph._engine.input import empty_state
from foldgraph._engine.plan import Compiled, Node
from foldgraph._engine.position import Position
from foldgraph._engine.run import Attempt, Options
from foldgraph._engine.schedule import Frontier
from foldgraph._engine.task import Task
from foldgraph._engine.tasks.execute import call_alone
from foldgraph.pregel._launch import as_context, new_visit
from foldgraph.runtime import RunControl
from foldgraph.types import CachePolicy, RetryPolicy, TimeoutPolicy


class PregelNode:
    """A value of `graph.nodes`."""

    __slots__ = ("_graph", "_node")

    def __init__(self, graph: Compiled, node: Node) -> None:
        self._graph, self._node = graph, node

    @property
    def bound(self) -> Any:
        """The function, runnable or graph that was added."""
        return self._node.bound

    @property
    def channels(self) -> Sequence[str]:
        """The keys that it sees."""
        return list(self._node.view.keys)

    @property
    def triggers(self) -> Sequence[str]:
        """What makes it due, as the "tasks" stream names that."""
        return list(Task(self._node).triggers(self._graph._plan))

    @property
    def metadata(self) -> Mapping[str, Any] | None:
        """What was given to `add_node`."""
        return self._node.metadata

    @property
    def retry_policy(self) -> Sequence[RetryPolicy] | None:
        """Its own retry policies, or else the graph's."""
        return tuple(self._node.retry) or None

    @property
    def cache_policy(self) -> CachePolicy | None:
        """Its own cache policy, or else the graph's."""
        return self._node.cache

    @property
    def timeout(self) -> TimeoutPolicy | None:
        """Its own timeout, or else the graph's."""
        return self._node.timeout

    @property
    def subgraphs(self) -> Sequence[Any]:
        """The compiled graphs that it is, or is seen to call."""
        return list(self._node.callee.graphs()) if self._node.callee else []

    def invoke(
        self, input: Any, config: Mapping[str, Any] | None = None, *, context: Any = None
    ) -> Any:
        """Call the node with `input` as it is, and give what it returns.

        It gets its `config`, `runtime` and `store`. No reducer, router, retry or saver takes part.
        """
        return finish(self._call(input, config, context, False))

    async def ainvoke(
        self, input: Any, config: Mapping[str, Any] | None = None, *, context: Any = None
    ) -> Any:
        """`invoke` on the event loop."""
        return await self._call(input, config, context, True)

    async def _call(self, given: Any, config: Any, context: Any, on_loop: bool) -> Any:
        graph, plan = self._graph, self._graph._plan
        merged, context = configs.merge(graph.config, config), as_context(plan, context)
        options = Options(merged, RunControl(), plan.strict, context, graph.store)
        run = new_visit(graph, options, on_loop)
        run.stand_at(Position(empty_state(run), Frontier(plan), 0))
        try:
            return await call_alone(Attempt(run, Task(self._node)), given)
        finally:
            run.driver.close()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._node.name!r}>"
