"""Which features a case really exercised, in the turns on which both libraries agreed."""

from tests.differential.graphs import all_graphs, subgraphs
from tests.differential.keys import kind_of
from tests.differential.turns import head_tasks, heads, is_sent


def exercised(turn):
    """The features of one turn: those of the nodes that ran, of the action and of its outcome."""
    callers = turn.callers
    found = {"async" if turn.case.get("async") else "sync", turn.theirs["error"]}
    for depth, graph in _by_depth(turn.case["graph"]):
        if ran := callers & graph["nodes"].keys():
            found |= {f"depth {depth}", *graph.keys(), *map(kind_of, graph["keys"])}
            found |= {feature for name in ran for feature in graph["nodes"][name]}
            found |= {"join" for s, target in graph["edges"] if target in ran and type(s) is list}
            found.add(f"checkpointer={graph.get('checkpointer')}" if depth else None)
    for node in turn.nodes.values():
        if "graph" in node and any(callers & g["nodes"].keys() for g in all_graphs(node["graph"])):
            found.add("subgraph as a node")
    marks = {"Send": "__pregel_push", "private key": "_private", "cached update": "'cached'"}
    found |= {name for name, mark in marks.items() if mark in repr(turn.theirs)}
    if any(caller.startswith("the router") for caller in callers):
        found.add("router")
    return found | (_of_thread(turn) if "saver" in turn.case else set())


def _by_depth(graph, depth=0):
    yield depth, graph
    for node in graph["nodes"].values():
        for child in subgraphs(node):
            yield from _by_depth(child, depth + 1)


def _of_thread(turn):
    action, asked = turn.action, [q for task in turn.pending for q in task["interrupts"]]
    inner = heads(turn.theirs)[2:]
    succeeded = turn.theirs["error"] is None
    conditions = {
        turn.case["saver"]: bool(turn.earlier),
        f"durability={action.get('durability')}": True,
        "bare answer": succeeded and turn.does("answer") and asked and "ids" not in action,
        "answer by id": succeeded and asked and "ids" in action,
        "second question": turn.does("answer") and asked and turn.step_stayed and succeeded,
        "parallel questions": len(turn.theirs["state"]["interrupts"]) > 1,
        "question in a subgraph": any(head["interrupts"] for head in inner),
        "breakpoint": "'__interrupt__': []" in repr(turn.theirs["stream"]),
        "retried thread": turn.at_head and succeeded and any(t["failed"] for t in turn.pending),
        "pending Send": any(map(is_sent, head_tasks(turn.theirs))),
        "new input": turn.does("input") and turn.start,
        "named edit": succeeded and "as_node" in action,
        "unnamed edit": succeeded and turn.is_unnamed_edit,
        "Command as input": turn.changes_the_step,
        "fork": succeeded and turn.does("edit") and turn.from_history and not turn.at_head,
        "replay": turn.does("continue") and turn.from_history and not turn.at_head,
    }
    return {name for name, holds in conditions.items() if holds}
