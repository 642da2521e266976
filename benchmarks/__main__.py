"""Measure foldgraph beside its peers, and print Markdown tables.

Each figure is the least CPU time of several rounds. A round runs each engine in a fresh process,
in turn, and checks its result.
"""

import argparse
import json
import subprocess
import sys
import time
import tracemalloc

from benchmarks import agent_workload, large_states, peers, workloads

LARGE = {
    each.__name__: each
    for each in (
        large_states.unstored_messages,
        large_states.stored_messages,
        large_states.exit_durability,
        large_states.idle_documents,
        large_states.short_turns,
        large_states.routed_fanout,
        large_states.stored_subgraphs,
        large_states.heavy_validators,
        large_states.wide_schema,
        large_states.deep_dict,
        large_states.rewritten_records,
        large_states.rewritten_tuples,
        large_states.growing_set,
        large_states.set_of_tuples,
        large_states.big_arrays,
        large_states.async_agent,
    )
}
WORKLOADS = LARGE | {
    each.__name__: each
    for each in (
        workloads.cold_start,
        workloads.small_invoke,
        workloads.chain,
        workloads.loop,
        workloads.subgraphs,
        workloads.concurrent_runs,
        workloads.fanout,
        workloads.pydantic_state,
        agent_workload.agent,
        workloads.memory_checkpoints,
        workloads.chat_messages,
        workloads.chat_own_reducer,
    )
}
PEERS = {"burr": peers.burr, "pydantic-graph": peers.pydantic_graph}
OTHERS = ("peers", "scaling", "long_chat")
SCALED = {"chain": 1000, "loop": 1000, "fanout": 2000}
ONCE_A_PROCESS = ("cold_start", "chat_messages", "chat_own_reducer")


def measure_here(engine, name, size, with_memory):
    sized = {"size": size} if size else {}
    action, wanted = PEERS[engine]() if engine in PEERS else WORKLOADS[name](engine, **sized)
    times = []
    for _ in range(1 if name in ONCE_A_PROCESS else 3):
        began = time.process_time()
        result = action()
        times.append(time.process_time() - began)
        if result != wanted:
            raise SystemExit(f"{name} on {engine} gave {result!r:.100}, not {wanted!r:.100}")
    figures = {"seconds": min(times), "bytes": getattr(action, "stored_bytes", 0)}
    if with_memory:
        tracemalloc.start()
        WORKLOADS[name](engine, **sized)[0]()
        figures["memory"] = tracemalloc.get_traced_memory()[1]
    return figures


def measure(engines, name, rounds, size=0, with_memory=False):
    """The best figures of each engine."""
    samples = {engine: [] for engine in engines}
    for _ in range(rounds):
        for engine in engines:
            job = json.dumps([engine, name, size, with_memory])
            command = [sys.executable, "-m", "benchmarks", "--job", job]
            samples[engine].append(json.loads(subprocess.check_output(command)))
    return [{key: min(s[key] for s in each) for key in each[0]} for each in samples.values()]


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def heading(*cells):
    print()
    row(*cells)
    row("---", *["--:"] * (len(cells) - 1))


def ms(figures):
    seconds = figures["seconds"]
    return f"{seconds * 1000:,.{0 if seconds > 0.1 else 1}f} ms"


def beside_langgraph(names, rounds, size):
    heading("workload", "LangGraph", "foldgraph", "ratio")
    for name in names:
        theirs, ours = measure(["langgraph", "foldgraph"], name, rounds, size)
        row(name, ms(theirs), ms(ours), f"{theirs['seconds'] / ours['seconds']:.1f}x")
        if ours["bytes"]:
            sizes = (f"{each['bytes'] / 1e6:,.2f} MB" for each in (theirs, ours))
            row(f"{name}, on disk", *sizes, f"{theirs['bytes'] / ours['bytes']:.0f}x")


def beside_others(rounds):
    heading("library", "loop", "times foldgraph's")
    engines = ["foldgraph", *PEERS, "langgraph"]
    figures = measure(engines, "loop", rounds)
    for engine, each in zip(engines, figures, strict=True):
        row(engine, ms(each), f"{each['seconds'] / figures[0]['seconds']:.1f}x")


def scaling(rounds):
    heading("workload, at ten times the size", "time", "peak memory")
    for name, size in SCALED.items():
        [small], [large] = (
            measure(["foldgraph"], name, rounds, n, True) for n in (size, 10 * size)
        )
        row(name, *(f"{large[key] / small[key]:.1f}x" for key in ("seconds", "memory")))


def long_chat(rounds):
    heading("a step inside a run, after", "time")
    for turns in (200, 2000):
        seconds = min(large_states.step_in_a_long_chat("foldgraph", turns) for _ in range(rounds))
        row(f"{turns:,} turns", f"{seconds * 1000:.2f} ms")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of: {', '.join([*WORKLOADS, *OTHERS])}")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--size", type=int, default=0, help="steps, nodes, Sends or turns")
    parser.add_argument("--job", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job:
        print(json.dumps(measure_here(*json.loads(options.job))))
        return
    names = options.names or [*WORKLOADS, *OTHERS]
    if unknown := set(names) - {*WORKLOADS, *OTHERS}:
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")
    if chosen := [name for name in names if name in WORKLOADS]:
        beside_langgraph(chosen, options.rounds, options.size)
    if "peers" in names:
        beside_others(options.rounds)
    if "long_chat" in names:
        long_chat(options.rounds)
    if "scaling" in names:
        scaling(options.rounds)


main()
