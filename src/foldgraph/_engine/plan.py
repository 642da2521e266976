"""A compiled graph as the engine sees it: everything that can be decided before a run."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from foldgraph._engine.bytecode import Usage
from foldgraph._engine.callee import Callee
from foldgraph._state.layout import Layout
from foldgraph._state.view import View
from foldgraph._wording import Place
from foldgraph.types import CachePolicy, Limits, RetryPolicy, TimeoutPolicy, TracePolicy

if TYPE_CHECKING:
    from foldgraph._engine.schedule import Frontier


@dataclass(eq=False, slots=True)
class Router:
    """A conditional edge.

    Attributes:
        wider: For a router without an annotation, the graph's state, which it sees as well.
        annotated: Whether `view` is its own, rather than its node's.
        targets: The node for each value that it may return, if it declared them.
    """

    callee: Callee
    view: View
    wider: View | None
    annotated: bool
    targets: Mapping[Hashable, str] | None
    place: Place


@dataclass(eq=False, slots=True)
class Join:
    """An edge that waits for all its sources."""

    sources: tuple[str, ...]
    target: str

    @property
    def key(self) -> str:
        """Its name in checkpoints and among a task's triggers."""
        return f"join:{'+'.join(self.sources)}:{self.target}"


@dataclass(eq=False, slots=True)
class Node:
    """A node with its outgoing edges. START is one too, and has no callee.

    Attributes:
        order: Its position among the nodes, as they were added.
        destinations: Where it declared that its `Command`s go, with a label for each.
        blocking: Whether it and its routers are all sync, and so can share one worker thread.
        guarded: Whether it has retries, an error handler or a cache.
        passes_changes: Whether, being a subgraph, it passes up only what that wrote.
        following: The frontiers that it has led to on its own, by the target that it chose.
    """

    name: str
    callee: Callee | None
    view: View
    place: Place
    order: int = 0
    edges: list[str] = field(default_factory=list)
    joins: list[Join] = field(default_factory=list)
    routers: list[Router] = field(default_factory=list)
    destinations: Mapping[str, str | None] = field(default_factory=dict)
    defer: bool = False
    metadata: Mapping[str, Any] | None = None
    retry: Sequence[RetryPolicy] = ()
    timeout: TimeoutPolicy | None = None
    cache: CachePolicy | None = None
    trace: TracePolicy | None = None
    handler: Node | None = None
    blocking: bool = False
    guarded: bool = False
    passes_changes: bool = False
    following: dict[str | None, Frontier] = field(default_factory=dict)
    _usage: Usage | None = None

    @property
    def bound(self) -> Any:
        """The function, runnable or graph that was added."""
        return self.callee and self.callee.target

    @property
    def usage(self) -> Usage:
        """What its code does with the state."""
        if self._usage is None:
            self._usage = Usage(self.bound)
        return self._usage


@dataclass(eq=False)
class Plan:
    """A whole graph.

    Attributes:
        everything: All keys, the private ones too, as the "values" stream shows them.
        ignored: The names of the warnings that are silenced.
        renamed: The present name of each key or node that threads may know by an older one.
        reported: The warnings given so far, so that each place gets one.
    """

    name: str
    layout: Layout
    start: Node
    nodes: dict[str, Node]
    joins: dict[str, Join]
    input: View
    output: View
    state: View
    everything: View
    context_schema: Any = None
    limits: Limits | None = None
    strict: bool = False
    ignored: frozenset[str] = frozenset()
    renamed: Mapping[str, str] = field(default_factory=dict)
    reported: set[Hashable] = field(default_factory=set)

    def node(self, name: str) -> Node | None:
        """The node, error handler or START of this name."""
        if name == self.start.name:
            return self.start
        handlers = (node.handler for node in self.nodes.values() if node.handler)
        return self.nodes.get(name) or next((each for each in handlers if each.name == name), None)

    def gone(self, name: str) -> Node:
        """Stands for a node that a stored thread names and this graph lacks."""
        return Node(name, None, self.state, self.start.place, order=len(self.nodes) + 1)
