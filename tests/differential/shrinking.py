"""Making a failing case as small as it can be, for the message of its test."""

import copy
import time
from pprint import pformat

from tests.differential.cases import START, all_graphs, writable
from tests.differential.comparing import compare

REQUIRED = {
    "graph",
    "script",
    "limit",
    "do",
    "keys",
    "nodes",
    "edges",
    "routers",
    "after",
    "saver",
    "choices",
}


def explain(label, case, disagreement, plant=None):
    """The smallest case that shows `disagreement`, in a form that can be pasted and run."""

    def still_fails(smaller):
        nonlocal disagreement
        try:
            found = compare(smaller, plant).disagreement
        except (KeyError, ValueError):  # it no longer describes a graph that compiles
            return False
        if same := found is not None and found.kind == disagreement.kind:
            disagreement = found
        return same

    case = shrink(case | {"script": case["script"][: disagreement.action + 1]}, still_fails)
    return (
        f"{label}: {disagreement}\n\nfrom tests.differential.comparing import compare\n"
        f"case = {pformat(case, width=100, sort_dicts=False, compact=True)}\n"
        "print(compare(case).disagreement)"
    )


def shrink(case, still_fails, seconds=30):
    """Drop one part after another, for as long as `still_fails` holds."""
    deadline, shrunk = time.monotonic() + seconds, True
    while shrunk:
        shrunk, position = False, 0
        while position < len(steps := list(_steps(case))) and time.monotonic() < deadline:
            smaller = steps[position]()
            if smaller != case and _is_whole(smaller) and still_fails(smaller):
                case, shrunk = smaller, True
            else:
                position += 1
    return case


def _is_whole(case):
    """Whether no part has been emptied that the generator always fills."""
    graphs = list(all_graphs(case["graph"]))
    parts = [p for g in graphs for p in (g, *g["nodes"].values(), *g["routers"])]
    parts += case["script"]
    if not all(writable(graph["keys"]) for graph in graphs):
        return False
    if not all(source for graph in graphs for source, _ in graph["edges"]):
        return False
    commands = [action for action in case["script"] if action["do"] == "command"]
    if not all(action.get("writes") or action.get("goto") for action in commands):
        return False
    if any(node.get("goto") == [] for graph in graphs for node in graph["nodes"].values()):
        return False
    filled = ("keys", "nodes", "input", "output", "view", "choices", "stream", "ids")
    return all(part[name] for part in parts for name in filled if name in part)


def _steps(case):
    """Functions that each give a smaller case, the boldest first."""
    for at in reversed(range(len(case["script"]))):
        yield lambda at=at: _without(case, ("script", at))
    graphs = list(all_graphs(case["graph"]))
    for name in [name for graph in graphs for name in graph["nodes"]]:
        yield lambda name=name: _without_node(case, name)
    for key in sorted({key for graph in graphs for key in graph["keys"]}):
        yield lambda key=key: _without_word(case, key)
    if case.get("saver") == "sqlite":
        yield lambda: case | {"saver": "memory"}
    for path in _paths(case):
        yield lambda path=path: _without(case, path)


def _paths(value, path=()):
    """The parts that may go. A key, a node or an end of an edge cannot go alone."""
    if path[-1:] == ("keys",) or path[-2:-1] == ("edges",):
        return
    if isinstance(value, dict | list):
        for part in value if isinstance(value, dict) else range(len(value)):
            is_subgraph = part == "graph" and path
            if is_subgraph or not (part in REQUIRED or path[-1:] == ("nodes",)):
                yield (*path, part)
            yield from _paths(value[part], (*path, part))


def _without(case, path):
    holder = case = _unshared(case)
    for part in path[:-1]:
        holder = holder[part]
    del holder[path[-1]]
    return case


def _unshared(value):
    return _without_word(value, None)


def _without_word(value, word):
    if isinstance(value, dict):
        return {key: _without_word(each, word) for key, each in value.items() if key != word}
    if isinstance(value, list):
        return [_without_word(each, word) for each in value if each not in (word, f">{word}")]
    return value


def _without_node(case, name):
    """What came after the node now comes after what led to it."""
    case = copy.deepcopy(case)
    for graph in all_graphs(case["graph"]):
        before = next((source for source, target in graph["edges"] if target == name), START)
        edges = [[before if s == name else s, t] for s, t in graph["edges"] if t != name]
        graph["edges"] = [edge for at, edge in enumerate(edges) if edge not in edges[:at]]
        graph["routers"] = [router for router in graph["routers"] if router["after"] != name]
    return _without_word(case, name)
