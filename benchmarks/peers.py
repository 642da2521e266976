"""The loop workload on two other graph libraries."""

from dataclasses import dataclass


def burr(size=1000):
    from burr.core import ApplicationBuilder, action, default, expr

    @action(reads=["count"], writes=["count"])
    def increment(state):
        return state.update(count=state["count"] + 1)

    @action(reads=[], writes=[])
    def finish(state):
        return state

    def run():
        builder = ApplicationBuilder().with_actions(increment, finish).with_state(count=0)
        builder = builder.with_transitions(
            ("increment", "increment", expr(f"count < {size}")), ("increment", "finish", default)
        )
        return builder.with_entrypoint("increment").build().run(halt_after=["finish"])[2]["count"]

    return run, size


def pydantic_graph(size=1000):
    from pydantic_graph import GraphBuilder

    @dataclass
    class Counter:
        count: int = 0

    builder = GraphBuilder(state_type=Counter, output_type=int, auto_instrument=False)

    @builder.step
    async def increment(context):
        context.state.count += 1
        return context.state.count

    again = builder.match(int, matches=lambda count: count < size).to(increment)
    router = builder.decision().branch(again).branch(builder.match(int).to(builder.end_node))
    builder.add(
        builder.edge_from(builder.start_node).to(increment), builder.edge_from(increment).to(router)
    )
    graph = builder.build()
    return lambda: graph.run_sync(state=Counter()), size
