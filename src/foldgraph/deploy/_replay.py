"""Replaying stored threads through new code, step by step, until one differs."""

from __future__ import annotations

import os
from bisect import bisect
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any

from foldgraph._engine.plan import Compiled, Node
from foldgraph._engine.schedule import Frontier
from foldgraph._engine.threads.load import load
from foldgraph._engine.threads.migrate import check_version
from foldgraph._sql import is_postgres_url
from foldgraph._storage.archive import Entry
from foldgraph._storage.checkpoint import Checkpoint
from foldgraph._storage.ids import Namespace
from foldgraph._wording import did_you_mean
from foldgraph.analysis._steps import COMMAND, Timeline
from foldgraph.analysis._stored import (
    Source,
    StoredThread,
    each_thread,
    opened,
    read_export,
    read_thread,
    thread_ids,
)
from foldgraph.deploy._comparing import Differs, raised
from foldgraph.deploy._gate import OnProgress
from foldgraph.deploy._growing import GrowingValues, ItemsChanged, WholeValues
from foldgraph.deploy._results import Difference, Group, Replay, Replays
from foldgraph.deploy._stage import Settings, Stage
from foldgraph.deploy._step import StepReplay
from foldgraph.deploy._subgraphs import compiled, graph_of, nodes_in
from foldgraph.deploy._unfinished import compare_unfinished
from foldgraph.errors import MigrationError, UnknownClassError, UnstorableValueError

_NOT_KEPT = (
    'their writes are not stored, as after durability="exit", pruning or an import from LangGraph'
)
_NO_GRAPH = (
    "they are of a subgraph that no node is seen to call. To run it, make {node!r} live, and if a "
    "tool calls it, that tool too: --live {node} --live tool:NAME"
)
_TOO_EARLY = "the migration fails on the state that the thread had then"

_TOOL = "tool:"
"""How a tool is named among what is live. No node has a colon in its name."""


def replay(
    graph: Compiled,
    source: Source,
    thread: str | None = None,
    *,
    live: Collection[str] = (),
    send: bool = False,
    ignore: Collection[str] = (),
    config: Mapping[str, Any] | None = None,
    context: Any = None,
) -> Replay:
    """Run a thread's inputs, answers and edits through `graph`, and find the first difference.

    Each node gives its recorded writes and commands, while the schemas, reducers, routers and
    edges are those of `graph`. The thread is not changed.

    Args:
        thread: The thread's id. An exported file needs none.
        live: The nodes whose code is to run, on their recorded input: by name, as "team/node" for
            that of one subgraph, or "*". Their calls of models, tools and `@task`s get the
            recorded responses. Whatever else they do is real. With "tool:name", that tool
            runs too when they call it, and the agents that it calls get their recorded responses.
        send: Whether a call that has no recorded response goes out, instead of ending the replay.
        ignore: Keys of the state that are not compared.
        config: Is laid over the plain values of the config that the thread was run with.
        context: What routers and live nodes get as `runtime.context`. It is not stored.
    """
    settings = _settings(graph, live, send, ignore, config, context)
    if thread is not None:
        stored = read_thread(source, thread)
    elif isinstance(source, str | os.PathLike) and not is_postgres_url(source):
        stored = read_export(source)
    else:
        raise TypeError("replay needs the id of a thread, unless its source is an exported file")
    return _replayed(settings, stored)


def replay_all(
    graph: Compiled,
    source: Source,
    threads: Iterable[str] | None = None,
    *,
    live: Collection[str] = (),
    send: bool = False,
    ignore: Collection[str] = (),
    config: Mapping[str, Any] | None = None,
    context: Any = None,
    progress: OnProgress | None = None,
) -> Replays:
    """`replay` many threads, by default all, and group them by their first difference.

    Args:
        progress: Called after each thread, with how many are done and how many there are.
    """
    settings = _settings(graph, live, send, ignore, config, context)
    same, partial, unreplayed = 0, [], []
    groups: dict[Any, Group] = {}
    with opened(source) as saver:
        ids = thread_ids(saver, threads)
        for done, stored in enumerate(each_thread(saver, None if threads is None else ids), 1):
            result = _replayed(settings, stored)
            if found := result.difference:
                identity = tuple(found.step.subgraph), found.summary
                groups.setdefault(identity, Group(found, [])).threads.append(stored.id)
            elif result.ok:
                same += 1
                partial += [stored.id] if result.skipped else []
            else:
                unreplayed.append(stored.id)
            if progress:
                progress(done, len(ids))
    ranked = sorted(groups.values(), key=lambda group: -len(group.threads))
    return Replays(same, ranked, partial, unreplayed)


def _settings(
    graph: Compiled,
    live: Collection[str],
    send: bool,
    ignore: Collection[str],
    config: Mapping[str, Any] | None,
    context: Any,
) -> Settings:
    nodes = list(nodes_in(compiled(graph)._plan))
    chosen: set[Node] = set()
    names = [live] if isinstance(live, str) else list(live)
    tools = [name for name in names if name.startswith(_TOOL)]
    if tools and tools == names:
        raise ValueError(
            f"{tools[0]!r} runs only when a live node calls it. Make that node live too."
        )
    for name in (each for each in names if each not in tools):
        found = [node for path, node in nodes if name in ("*", node.name, "/".join(path))]
        if not found:
            hint = did_you_mean(name, [node.name for _, node in nodes])
            raise ValueError(f"The graph has no node {name!r} to run live{hint}")
        chosen.update(found)
    ignored = frozenset([ignore] if isinstance(ignore, str) else ignore)
    live_tools = frozenset(name.removeprefix(_TOOL) for name in tools)
    return Settings(graph, frozenset(chosen), live_tools, send, ignored, config, context)


def _replayed(settings: Settings, stored: StoredThread) -> Replay:
    # The quick way may have to begin again, and what live nodes and sent calls do is real.
    if not (settings.live or settings.send):
        with suppress(ItemsChanged):
            values = GrowingValues()
            result = _ThreadReplay(settings, stored, values).result()
            values.verify()
            return result
    return _ThreadReplay(settings, stored, WholeValues()).result()


class _ThreadReplay:
    """Takes the steps of a thread's present branch in the order in which they were stored."""

    def __init__(self, settings: Settings, stored: StoredThread, values: WholeValues) -> None:
        self.settings, self.stored, self.values = settings, stored, values
        self.timeline = Timeline(stored)
        self.line = list(filter(self.timeline.is_current, stored.outlines.values()))
        by_ns: dict[str, list[Checkpoint]] = {}
        for each in self.line:
            by_ns.setdefault(each.ns, []).append(each)
        self.graphs = {ns: graph_of(settings.root, found) for ns, found in by_ns.items()}
        self.steps, self.skipped = 0, Counter[str]()
        self._waits: dict[str, Frontier | None] = {}
        self._first_steps: dict[str, int] = {}
        self._without_graph: list[Checkpoint] = []
        self._rerun: set[str] = set()

    def result(self) -> Replay:
        at = self.stored.head
        try:
            self._check_migration()
            for at in self.line:
                self._step(at)
            for at in reversed(self._open_heads()):
                self._unfinished(at)
        except Differs as differs:
            found = differs
        except (MigrationError, UnknownClassError, UnstorableValueError) as error:
            found = raised("Loading or storing the state", error)
        else:
            return Replay(self.stored.id, self.steps, self._all_skipped(), None)
        if self.settings.live_tools:  # the replay may have ended before it came to their calls
            self._without_graph.clear()
        kind, *told = found.args
        difference = Difference(kind, self.timeline.step(at), *told)
        return Replay(self.stored.id, self.steps + 1, self._all_skipped(), difference)

    def _all_skipped(self) -> dict[str, int]:
        """A subgraph that was not found is not skipped if a live node has run it after all."""
        left = (each for each in self._without_graph if each.id not in self._rerun)
        callers = (Namespace(each.ns).calls()[0][0] for each in left)
        return dict(self.skipped + Counter(_NO_GRAPH.format(node=node) for node in callers))

    def _check_migration(self) -> None:
        """A migration may fail on a thread's early states, but not on its newest."""
        head, plan = self.stored.full(self.stored.head), self.settings.root._plan
        if head.version != plan.version:
            load(plan, Entry(self.stored.id, head, {}), is_head=False)

    def _step(self, outline: Checkpoint) -> None:
        ns, graph, parent = outline.ns, self.graphs[outline.ns], self.stored.parent(outline)
        if outline.source in ("fork", "migration"):
            return
        waits = self._waits.pop(ns, None)
        if outline.source == "input":
            self._first_steps[ns] = outline.step + 1
        is_step = outline.source != "input"
        if graph is None:
            self._without_graph += [outline] * is_step
            return
        if not _has_its_writes(outline, parent):
            self.skipped.update([_NOT_KEPT] * is_step)
            return
        before = parent and self.stored.full(parent)
        after = self.stored.full(outline)
        check_version(graph._plan, Entry(self.stored.id, after, {}))
        try:
            stage = self._stage(graph, before, after)
            self._waits[ns] = StepReplay(stage, waits, self.values).compare()
        except MigrationError:
            self.skipped.update([_TOO_EARLY] * is_step)
        else:
            self.steps += is_step

    def _stage(self, graph: Compiled, before: Checkpoint | None, last: Checkpoint) -> Stage:
        inside: list[Checkpoint] = []
        if before and len(self.graphs) > 1:
            first = before
            while "seed" in first.extra and (parent := self.stored.parent(first)):
                first = parent  # a migration or a fork that kept the step's tasks
            start, end = (bisect(self.line, each.id, key=lambda c: c.id) for each in (first, last))
            inside = self.line[start : None if last is before else end]
        first_step = self._first_steps.get(last.ns, last.step)
        return Stage(
            self.settings, graph, self.stored, before, last, inside, first_step, self._rerun
        )

    def _open_heads(self) -> list[Checkpoint]:
        """The checkpoints whose steps are under way, from the outside in."""
        since = self.timeline.position(self.stored.head)
        heads = [
            each for each in self.stored.heads.values() if self.timeline.position(each) >= since
        ]
        return sorted(heads, key=lambda each: each.ns) if self.settings.live else []

    def _unfinished(self, outline: Checkpoint) -> None:
        if graph := self.graphs.get(outline.ns):
            head = self.stored.full(outline)
            self.steps += compare_unfinished(self._stage(graph, head, head))


def _has_its_writes(checkpoint: Checkpoint, parent: Checkpoint | None) -> bool:
    if parent is None:  # the first of its namespace, unless those before it were pruned
        is_first = checkpoint.step < 0 or (checkpoint.source, checkpoint.step) == ("update", 0)
        if not is_first:
            return False
    if any("ids" in each.extra or "put" in each.extra for each in (checkpoint, parent) if each):
        return False
    if any(task is None and node != COMMAND for task, node, _ in checkpoint.writers):
        return False
    return checkpoint.source != "loop" or bool(checkpoint.writers)
