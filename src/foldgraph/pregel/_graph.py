"""The public face of a runnable graph."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Generic

from foldgraph.pregel._checkable import Checkable
from foldgraph.pregel._drawable import Drawable
from foldgraph.pregel._runnable import AsRunnable
from foldgraph.pregel._running import Running
from foldgraph.pregel._threads import Threads
from foldgraph.typing import ContextT, InputT, OutputT, StateT


class Pregel(  # type: ignore[misc]  # its methods take more than Runnable's
    Running[InputT],
    Threads,
    Drawable,
    Checkable,
    AsRunnable,
    Generic[StateT, ContextT, InputT, OutputT],
):
    """A graph that is ready to run. `StateGraph.compile` and `@entrypoint` make one."""

    def clear_cache(self, nodes: Sequence[str] | None = None) -> None:
        """Forget the cached results of the given nodes, or of all."""
        cache, namespaces = self._cached(nodes)
        cache.clear(namespaces)

    async def aclear_cache(self, nodes: Sequence[str] | None = None) -> None:
        """`clear_cache` without blocking the event loop."""
        cache, namespaces = self._cached(nodes)
        await cache.aclear(namespaces)

    def _cached(self, nodes: Sequence[str] | None) -> tuple[Any, list[tuple[str, ...]]]:
        from foldgraph._engine.caching import cache_namespace

        if self.cache is None:
            raise ValueError("This graph has no cache. Use compile(cache=InMemoryCache()).")
        known = self._plan.nodes
        return self.cache, [cache_namespace(known[name]) for name in nodes or known]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r} of {len(self._plan.nodes)} nodes>"
