"""Ways to take a known difference out of what was `seen`, because of the action `cause`."""

from tests.differential.keys import TRANSIENT, kind_of
from tests.differential.turns import head_tasks, heads


def start_in_history(cause, seen):
    if cause.start and cause.start["position"] < len(seen["history"] or ()):
        seen["history"][cause.start["position"]] |= {"values": None, "next": [], "tasks": []}


def handled_tasks(cause, seen):
    for task in _all_tasks(seen):
        if cause.node_has(task["name"], "handler"):
            task["failed"] = task["result"] = None


def untracked_results(cause, seen):
    for task in _all_tasks(seen):
        task["result"] = _without(task["result"], ("untracked",)) or None


def transient_keys(cause, seen):
    for head in heads(seen):
        head["values"] = _without(head["values"], TRANSIENT)
    seen["result"] = _without(seen["result"], TRANSIENT)


def transient_keys_of_inputs(cause, seen):
    _drop_from_inputs(seen, TRANSIENT)


def topics_of_inputs(cause, seen):
    _drop_from_inputs(seen, ("archive",))


def empty_task_results(cause, seen):
    def is_empty(line):
        parts = ("tasks {'error': None", "'interrupts': []", "'result': {}}")
        return all(part in line for part in parts)

    _drop_chunks(seen, is_empty)


def updates_of_failing_nodes(cause, seen):
    false_updates = [f"updates {{{name!r}: None}}" for name in cause.action["failing"]]
    _drop_chunks(seen, false_updates.__contains__)


def order_of_starts(cause, seen):
    for lines in seen["stream"].values():
        places = [at for at, line in enumerate(lines) if line.startswith("start ")]
        for at, line in zip(places, sorted(lines[at] for at in places), strict=True):
            lines[at] = line


def _all_tasks(seen):
    return head_tasks(seen) + [task for each in seen.get("history") or () for task in each["tasks"]]


def _without(values, kinds):
    return {key: value for key, value in (values or {}).items() if kind_of(key) not in kinds}


def _drop_chunks(seen, unwanted):
    for lines in seen["stream"].values():
        lines[:] = [line for line in lines if not unwanted(line)]


def _drop_from_inputs(seen, kinds):
    for snapshot in seen["history"] or ():
        if snapshot["source"] == "input":
            snapshot["values"] = _without(snapshot["values"], kinds)
