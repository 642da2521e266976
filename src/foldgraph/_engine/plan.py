"""A compiled graph as the engine sees it: everything that can be decided before a run."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from foldgraph._engine.callee import Callee
from foldgraph._state.layout import Layout
from foldgraph._state.view import View
from foldgraph._wording import Place
from foldgraph.types import (
    All,
    CachePolicy,
    Checkpointer,
    Limits,
    RetryPolicy,
    StreamMode,
    TimeoutPolicy,
    TracePolicy,
)

if TYPE_CHECKING:
    from foldgraph.cache.base import BaseCache
    from foldgraph.store.base import BaseStore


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


@dataclass(eq=False, slots=True, weakref_slot=True)
class Node:
    """A node with its outgoing edges. START is one too, and has no callee.

    Attributes:
        order: Its position among the nodes, as they were added.
        destinations: Where it declared that its `Command`s go, with a label for each.
        blocking: Whether it and its routers are all sync, and so can share one worker thread.
        guarded: Whether it has retries, an error handler or a cache.
        passes_changes: Whether, being a subgraph, it passes up only what that wrote.
        following: A memo of the frontier that it leads to alone, by the target that it chose.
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
    following: dict[str | None, Any] = field(default_factory=dict)

    @property
    def bound(self) -> Any:
        """The function, runnable or graph that was added."""
        return self.callee and self.callee.target


@dataclass(eq=False, slots=True)
class Experience:
    """What the runs of one graph have found out in this process.

    Attributes:
        reported: The warnings given so far, so that each place gets one.
        finished: The nodes that have finished in a stored run.
        stopped: The nodes that have paused or failed in one.
        edited_keys: The keys in whose items something was edited in place.
        editing_reducers: The keys whose reducers edit their items, or cannot be shown not to.
    """

    reported: set[Hashable] = field(default_factory=set)
    finished: set[str] = field(default_factory=set)
    stopped: set[str] = field(default_factory=set)
    edited_keys: set[str] = field(default_factory=set)
    editing_reducers: set[str] = field(default_factory=set)


@dataclass(eq=False)
class Plan:
    """A whole graph.

    Attributes:
        everything: All keys, the private ones too, as the "values" stream shows them.
        ignored: The names of the warnings that are silenced.
        renamed: The present name of each key or node that threads may know by an older one.
        exact_history: Whether every stored step compares the whole state with the last one.
        migrations: By an earlier version, what turns its state into the next one's.
        bare_input: The one key that takes the whole input, if the input is no dict of keys.
        records: Whether its stored runs keep their calls of models, tools and `@task`s.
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
    exact_history: bool = False
    version: int = 1
    migrations: Mapping[int, Callable[[Any], Any]] = field(default_factory=dict)
    records: bool = False
    bare_input: str | None = None
    experience: Experience = field(default_factory=Experience)

    def node(self, name: str) -> Node | None:
        """The node, error handler or START of this name."""
        if name == self.start.name:
            return self.start
        handlers = (node.handler for node in self.nodes.values() if node.handler)
        return self.nodes.get(name) or next((each for each in handlers if each.name == name), None)

    def gone(self, name: str) -> Node:
        """Stands for a node that a stored thread names and this graph lacks."""
        return Node(name, None, self.state, self.start.place, order=len(self.nodes) + 1)


class Compiled:
    """A plan and what it runs with, as the code below `Pregel` knows a compiled graph.

    The public attributes may be assigned after `compile`.

    Attributes:
        step_timeout: The seconds after which a step raises `TimeoutError`. A sync node finishes
            first.
    """

    name: str
    checkpointer: Checkpointer = None
    store: BaseStore | None = None
    cache: BaseCache[Any] | None = None
    config: Mapping[str, Any] | None = None
    debug: bool = False
    stream_mode: StreamMode = "updates"
    interrupt_before_nodes: All | Sequence[str] = ()
    interrupt_after_nodes: All | Sequence[str] = ()
    step_timeout: float | None = None

    _plan: Plan
    _output_keys: str | Sequence[str] | None = None
    _stream_keys: str | Sequence[str] | None = None

    def _as_callee(self) -> Callee:
        """This graph as a node of another."""
        raise NotImplementedError
