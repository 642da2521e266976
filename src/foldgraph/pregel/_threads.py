"""Reading and editing stored threads. A config's `checkpoint_ns` leads into a subgraph."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Mapping, Sequence
from typing import Any, NamedTuple

from foldgraph._codec import decode_plain
from foldgraph._engine import configs
from foldgraph._engine.drivers import new_driver
from foldgraph._engine.plan import Compiled, Plan
from foldgraph._engine.run import Options, Run
from foldgraph._engine.threads.edit import edit_thread
from foldgraph._engine.threads.migrate import node_name
from foldgraph._engine.threads.read import (
    checkpoint_config,
    read_entry,
    read_history,
    snapshot,
    snapshot_without_graph,
)
from foldgraph._state.fold import StepRejected
from foldgraph._storage.archive import Entry
from foldgraph._storage.checkpoint import Checkpoint
from foldgraph._storage.ids import Namespace
from foldgraph._wording import did_you_mean
from foldgraph.constants import START
from foldgraph.pregel._callees import Subgraph
from foldgraph.pregel._launch import Config, new_visit, open_thread, thread_recorder
from foldgraph.runtime import RunControl
from foldgraph.types import PregelTask, StateSnapshot, StateUpdate


class _Visit(NamedTuple):
    """A run that stands in a namespace. It is the outermost graph's if `has_graph` is not set."""

    run: Run
    has_graph: bool

    def snapshot(self, entry: Entry, **how: bool) -> StateSnapshot:
        if self.has_graph:
            return snapshot(self.run, entry, **how)
        return snapshot_without_graph(entry, **how)


async def state(
    graph: Compiled, config: Config, subgraphs: bool, on_loop: bool, paused: Sequence[str] = ()
) -> StateSnapshot:
    """`get_state`. `paused` has the namespaces in which the tasks around this one stopped."""
    visit = await _visit(graph, config, on_loop)
    loaded, as_head = await read_entry(visit.run)
    if (entry := loaded.entry) is None:
        return StateSnapshot({}, (), config, None, None, None, (), ())  # type: ignore[arg-type]
    try:
        found = visit.snapshot(entry, as_head=as_head, busy=loaded.busy)
    except StepRejected as rejection:
        raise rejection.error from rejection.error.__cause__
    if not subgraphs:
        return found
    tasks = []
    for task in found.tasks:
        notes = decode_plain(entry.outcomes[task.id]) if task.id in entry.outcomes else {}
        inner = [*paused, *notes.get("paused_at", ())]
        if task.state:
            task = task._replace(state=await state(graph, task.state, True, on_loop, inner))
        elif task.name != START:
            task = task._replace(state=await _called_by(graph, entry, task, on_loop, inner))
        tasks.append(task)
    return found._replace(tasks=tuple(tasks))


async def _called_by(
    root: Compiled, entry: Entry, task: PregelTask, on_loop: bool, paused: Sequence[str]
) -> StateSnapshot | None:
    """The state of a graph that `task` called, if only the thread knows that it did.

    Of several, it is the first that has not finished.
    """
    own = Namespace(entry.checkpoint.ns).of_task(task.name, task.id)
    stems = (f"{own.text}|", f"{own.without_task_ids().text}|")
    inside = sorted((ns for ns in paused if f"{ns}|".startswith(stems)), key=len)
    first = None
    for ns in dict.fromkeys([own.text, *inside]):
        config = {"configurable": {"thread_id": entry.thread, "checkpoint_ns": ns}}
        found = await state(root, config, True, on_loop, paused)
        if found.next:
            return found
        first = first or (found if found.metadata else None)
    return first


async def history(
    graph: Compiled,
    config: Config,
    wanted: Mapping[str, Any] | None,
    before: Config | None,
    limit: int | None,
    on_loop: bool,
) -> AsyncGenerator[StateSnapshot, None]:
    """`get_state_history`."""
    cursor = before["configurable"].get("checkpoint_id") if before else None
    visit = await _visit(graph, config, on_loop)
    async for entry in read_history(visit.run, wanted, cursor, limit):
        yield visit.snapshot(entry)


async def edit(
    graph: Compiled, config: Config, supersteps: Sequence[Sequence[StateUpdate]], on_loop: bool
) -> dict[str, Any]:
    """`bulk_update_state`."""
    run, has_graph = await _visit(graph, config, on_loop)
    if not has_graph:
        raise _no_graph(run.ns)
    try:
        checkpoint = await edit_thread(run, supersteps)
    except StepRejected as rejection:
        raise rejection.error from rejection.error.__cause__
    finally:
        run.driver.close()
    assert run.recorder is not None
    made: dict[str, Any] = checkpoint_config(run.recorder.thread.id, checkpoint, checkpoint.id)
    return made


async def _visit(root: Compiled, config: Config, on_loop: bool) -> _Visit:
    merged = configs.merge(root.config, config)
    thread, configurable = open_thread(root, merged), merged["configurable"]
    # A node's own config names its task, which has no state.
    is_a_nodes = configs.ATTEMPT_KEY in configurable
    ns = Namespace("" if is_a_nodes else configurable.get("checkpoint_ns") or "")
    graphs, is_sure = _graphs_at(root, ns)
    if graphs and not is_sure:
        head = (await thread.load(new_driver(on_loop), ns.text, None)).entry
        graphs = [each for each in graphs if head is None or _fits(each._plan, head.checkpoint)]
    graph = graphs[0] if graphs else root
    options = Options(
        merged, RunControl(), graph._plan.strict, store=root.store, output_keys=graph._stream_keys
    )
    run = new_visit(graph, options, on_loop, thread_recorder(graph, options, thread, ns))
    return _Visit(run, bool(graphs))


def graph_at(root: Compiled, ns: Namespace) -> Compiled:
    """The subgraph of `root` whose checkpoints are most likely those in the namespace `ns`."""
    for graph in _graphs_at(root, ns)[0]:
        return graph
    raise _no_graph(ns)


def _graphs_at(root: Compiled, ns: Namespace) -> tuple[list[Compiled], bool]:
    """The graphs that may have stored `ns`, the likeliest first; and whether there is no doubt.

    There is none for a graph that is a node. A function may call other graphs than it names.
    """
    graphs, is_sure = [root], True
    for depth, (name, call) in enumerate(ns.calls()):
        named = (each._plan.nodes.get(node_name(each._plan, name)) for each in graphs)
        callees = [node.callee for node in named if node and node.callee]
        if not callees and depth == 0:
            raise ValueError(
                f"The namespace {ns.text!r} begins with {name!r}, which is no node of the graph"
                f"{did_you_mean(name, root._plan.nodes)} Take checkpoint_ns from a snapshot's task."
            )
        is_sure &= all(isinstance(callee, Subgraph) for callee in callees)
        found = [graph for callee in callees for graph in callee.graphs()]
        graphs = list(dict.fromkeys([*found[call : call + 1], *found[:: -1 if call else 1]]))
    return graphs, is_sure


def _fits(plan: Plan, checkpoint: Checkpoint) -> bool:
    """Whether `plan` has the nodes that ran just before `checkpoint`, or those due after it."""
    sides = [{*checkpoint.actors} - {START}, {*checkpoint.next} - {START}]
    known = [all(plan.node(node_name(plan, name)) for name in side) for side in sides if side]
    return any(known) or not known


def _no_graph(ns: Namespace) -> ValueError:
    return ValueError(
        f"The subgraph at {ns.text!r} can be read but not edited: its reducers and edges are "
        "unknown, as its node is not that graph, and does not refer to it by a global or enclosed "
        "name. Make it one of those, or give the change to its node with Command(resume=...)."
    )
