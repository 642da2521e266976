"""Reading and editing stored threads. A config's `checkpoint_ns` leads into a subgraph."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Mapping, Sequence
from typing import Any

from foldgraph._engine import configs
from foldgraph._engine.plan import Compiled
from foldgraph._engine.run import Options, Run
from foldgraph._engine.threads.edit import edit_thread
from foldgraph._engine.threads.load import node_name
from foldgraph._engine.threads.read import checkpoint_config, read_history, read_state
from foldgraph._state.fold import StepRejected
from foldgraph._storage.ids import Namespace
from foldgraph.pregel._launch import Config, new_visit, open_thread, thread_recorder
from foldgraph.runtime import RunControl
from foldgraph.types import StateSnapshot, StateUpdate


async def state(graph: Compiled, config: Config, subgraphs: bool, on_loop: bool) -> StateSnapshot:
    """`get_state`."""
    try:
        found = await read_state(_visit(graph, config, on_loop))
    except StepRejected as rejection:
        raise rejection.error from rejection.error.__cause__
    if found is None:
        return StateSnapshot({}, (), config, None, None, None, (), ())  # type: ignore[arg-type]
    if not subgraphs:
        return found
    tasks = [
        task._replace(state=await state(graph, task.state, True, on_loop)) if task.state else task
        for task in found.tasks
    ]
    return found._replace(tasks=tuple(tasks))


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
    async for snapshot in read_history(_visit(graph, config, on_loop), wanted, cursor, limit):
        yield snapshot


async def edit(
    graph: Compiled, config: Config, supersteps: Sequence[Sequence[StateUpdate]], on_loop: bool
) -> dict[str, Any]:
    """`bulk_update_state`."""
    run = _visit(graph, config, on_loop)
    try:
        checkpoint = await edit_thread(run, supersteps)
    except StepRejected as rejection:
        raise rejection.error from rejection.error.__cause__
    finally:
        run.driver.close()
    assert run.recorder is not None
    made: dict[str, Any] = checkpoint_config(run.recorder.thread.id, checkpoint, checkpoint.id)
    return made


def _visit(root: Compiled, config: Config, on_loop: bool) -> Run:
    """A run that stands in the config's namespace."""
    merged = configs.merge(root.config, config)
    thread, configurable = open_thread(root, merged), merged["configurable"]
    # A node's own config names its task, which has no state.
    is_a_nodes = configs.ATTEMPT_KEY in configurable
    ns = Namespace("" if is_a_nodes else configurable.get("checkpoint_ns") or "")
    graph = graph_at(root, ns)
    options = Options(
        merged, RunControl(), graph._plan.strict, store=root.store, output_keys=graph._stream_keys
    )
    return new_visit(graph, options, on_loop, thread_recorder(graph, options, thread, ns))


def graph_at(graph: Compiled, ns: Namespace) -> Compiled:
    """The subgraph of `graph` whose checkpoints are in the namespace `ns`."""
    for name, call in ns.calls():
        node = graph._plan.nodes.get(node_name(graph._plan, name))
        found = node.callee.graphs() if node and node.callee else ()
        if not found:
            raise ValueError(
                f"Subgraph {ns.text!r} not found: node {name!r} is not a graph, and refers to none "
                "by a global or enclosed name. Take checkpoint_ns from a snapshot's task."
            )
        graph = found[min(call, len(found) - 1)]
    return graph
