"""Results of either library as plain data, without ids or the finishing order within a step."""

from collections import Counter, defaultdict
from itertools import groupby

from tests.differential.building import canonical


def plain(value):
    match type(value).__name__, value:
        case "Interrupt", _:
            return f"Interrupt({value.value})"
        case "Overwrite", _:
            return {"Overwrite": plain(value.value)}
        case _, BaseException():
            return type(value).__name__
        case _, {"__interrupt__": list() | tuple() as questions}:
            rest = {key: each for key, each in value.items() if key != "__interrupt__"}
            return plain(rest) | {"__interrupt__": sorted(map(plain, questions))}
        case _, dict():
            return {key: plain(each) for key, each in value.items()}
        case _, list() | tuple():
            return [plain(each) for each in value]
    return value


def plain_stream(chunks):
    """The chunks of each namespace. A task's id becomes its name and its number among those."""
    labels, counts, streams = {}, Counter(), defaultdict(list)
    for namespace, mode, payload in chunks:
        where = "|".join(labels.get(part.partition(":")[2], part) for part in namespace)
        if mode == "tasks":
            if "input" in payload:
                mode = "start"
                counts[where, payload["name"]] += 1
                labels[payload["id"]] = f"{payload['name']}#{counts[where, payload['name']]}"
            else:
                payload = payload | {
                    "interrupts": sorted(e["value"] for e in payload["interrupts"])
                }
            payload = payload | {"id": labels.get(payload["id"])}
        streams[where].append((mode, plain(payload)))
    return {where: _in_fixed_order(events) for where, events in streams.items()}


def _in_fixed_order(events):
    def comes_as_tasks_finish(event):
        mode, payload = event
        return mode != "start" and (mode != "values" or "__interrupt__" in payload)

    ordered = []
    for unordered, group in groupby(events, comes_as_tasks_finish):
        lines = [f"{mode} {canonical(payload)}" for mode, payload in group]
        ordered += sorted(lines) if unordered else lines
    return ordered


def plain_snapshot(snapshot, ids):
    """`ids` are the thread's checkpoints, oldest first. Each is replaced by its position."""

    def position(config):
        found = config and config["configurable"].get("checkpoint_id")
        return ids.index(found) if found in ids else bool(found)

    metadata = snapshot.metadata or {}
    return {
        "values": plain(snapshot.values),
        "next": list(snapshot.next),
        "source": metadata.get("source"),
        "step": metadata.get("step"),
        "position": position(snapshot.config),
        "parent": position(snapshot.parent_config),
        "interrupts": sorted(plain(snapshot.interrupts)),
        "tasks": [_plain_task(task) for task in snapshot.tasks],
    }


def _plain_task(task):
    nested = hasattr(task.state, "values") and not isinstance(task.state, dict)
    return {
        "name": task.name,
        "path": list(task.path),
        "failed": task.error is not None,
        "interrupts": sorted(plain(task.interrupts)),
        "result": plain(task.result),
        "state": plain_snapshot(task.state, []) if nested else task.state is not None,
    }
