"""Random cases: a graph and a script of actions, as plain data.

A case is {"graph", "script", "limit", "saver", "async"}. An action has "do", which is one of
    input       run with new values for `writes`
    continue    run with None
    answer      run with Command(resume=): bare, or for the pending interrupts that `ids` picks
    command     run with Command(update=, goto=)
    edit        update_state, perhaps `as_node`
It starts `back` so many checkpoints in the history, or `inside` a paused subgraph, or else at the
head. A run may `stream` these modes, and have a `durability` and `failing` nodes.
"""

from random import Random

from tests.differential.graphs import END, START, all_nodes, random_graph, some, subgraphs, writable

ALL_MODES = ["values", "updates", "custom", "tasks"]


def single_run(seed):
    """A graph without a checkpointer, invoked and streamed on the same input."""
    random = Random(f"run {seed}")
    graph = random_graph(random)
    start = _input(random, graph) | _failures(random, graph, 0.1)
    fewer_modes = ["values", *some(random, ["updates", "custom"], 0, 2)]
    script = [start, start | {"stream": ALL_MODES}, start | {"stream": fewer_modes}]
    return _case(random, graph, script)


def thread(seed):
    """A graph with a checkpointer, and several things done to one thread of it."""
    random = Random(f"thread {seed}")
    graph = random_graph(random, durable=True)
    first = _input if random.random() < 0.9 else random.choice([_edit, _command])
    later = random.choices(
        [_input, _continue, _answer, _command, _edit], [2, 4, 7, 1, 3], k=random.randint(3, 7)
    )
    script = [make(random, graph) for make in (first, *later)]
    for position, action in enumerate(script):
        if position and random.random() < (0.35 if action["do"] in ("continue", "edit") else 0.06):
            action["back"] = random.randint(0, 5)
        elif action["do"] in ("continue", "edit", "answer") and random.random() < 0.15:
            action["inside"] = True
        if action["do"] != "edit":
            action |= _failures(random, graph, 0.15)
            if random.random() < 0.5:
                action["stream"] = ALL_MODES
            if random.random() < 0.25:
                action["durability"] = random.choice(["sync", "async", "exit"])
    saver = "sqlite" if random.random() < 0.2 else "memory"
    return _case(random, graph, script) | {"saver": saver}


def _case(random, graph, script):
    case = {"graph": graph, "script": script, "limit": random.choice([3, 5, 8, 8, 10, 10])}
    return case | ({"async": True} if random.random() < 0.4 else {})


def _failures(random, graph, probability):
    functions = [name for name, node in all_nodes(graph) if "graph" not in node]
    handled = [name for name, node in all_nodes(graph) if "handler" in node]
    if handled and random.random() < 0.5:
        return {"failing": [random.choice(handled)]}
    return {"failing": [random.choice(functions)]} if random.random() < probability else {}


def _input(random, graph):
    return {
        "do": "input",
        "writes": some(random, writable(graph.get("input", graph["keys"])), 0, 3),
    }


def _continue(random, graph):
    return {"do": "continue"}


def _answer(random, graph):
    action = {"do": "answer"}
    if random.random() < 0.5:
        action["ids"] = some(random, range(4), 1, 4)
    if random.random() < 0.1:
        action["writes"] = some(random, writable(graph["keys"]), 1, 2)
    return action


def _command(random, graph):
    names = list(graph["nodes"])
    sends = [f">{name}" for name in names if not subgraphs(graph["nodes"][name])]
    goto = some(random, names + sends[-2:], 0, 2)
    writes = some(random, writable(graph["keys"]), 0 if goto else 1, 2)
    return {"do": "command", "writes": writes, "goto": goto}


def _edit(random, graph):
    action = {"do": "edit", "writes": some(random, writable(graph["keys"]), 0, 2)}
    if random.random() < 0.6:
        action["as_node"] = random.choice([*graph["nodes"], *graph["nodes"], START, END])
    return action
