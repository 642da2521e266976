"""Which warnings a random case can deserve. Any other is a false alarm."""

from tests.differential.graphs import all_graphs
from tests.differential.turns import head_tasks


def false_alarms(turn, warnings):
    return [str(warning) for warning in warnings if not _is_deserved(turn, warning)]


def _is_deserved(turn, warning):
    match warning.name:
        case "half-filled-join":
            return any(_may_be_half_filled(turn, each) for each in _joins(turn, warning.node))
        case "state-echo":
            child = turn.nodes[warning.node].get("graph")
            return child is not None and warning.key in child.get("output", child["keys"])
        case "dropped-interrupt":
            asking = [task["name"] for task in head_tasks(turn.before) if task["interrupts"]]
            # A subgraph that remembers may hold a question that its caller no longer shows.
            inner = warning.node not in turn.case["graph"]["nodes"]
            return inner or (turn.does("input", "edit") and warning.node in asking)
    return False


def _joins(turn, node):
    edges = [edge for graph in all_graphs(turn.case["graph"]) for edge in graph["edges"]]
    return [sources for sources, target in edges if target == node and isinstance(sources, list)]


def _may_be_half_filled(turn, sources):
    """It cannot be in a plain run where each of its sources succeeded exactly once."""
    if "saver" in turn.case or turn.exits or not set(sources) <= set(turn.case["graph"]["nodes"]):
        return True
    callers = [call.partition(" read ")[0] for call in turn.theirs["calls"]]
    return any(callers.count(source) != 1 for source in sources)
