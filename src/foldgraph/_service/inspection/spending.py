"""The time and the tokens that a step and its tasks took."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import TypedDict

from foldgraph._codec import decode_plain
from foldgraph._storage.checkpoint import Checkpoint
from foldgraph._storage.outcome import LOG
from foldgraph.analysis import Cost
from foldgraph.analysis._stored import StoredThread


class Spent(TypedDict):
    """The time counts only while a node works, and so has no wait for a person in it."""

    ms: float
    input_tokens: int
    output_tokens: int


def costs_around(
    thread: StoredThread, checkpoint: Checkpoint, costs: list[Cost]
) -> tuple[list[Cost], list[Cost]]:
    """Divide a checkpoint's costs between the step that led to it and an unfinished next one."""
    if not costs or thread.heads[checkpoint.ns].id != checkpoint.id:
        return costs, []
    outcomes = thread.outcomes(checkpoint)
    logs = (decode_plain(blob) for task, blob in outcomes.items() if task.startswith(LOG))
    end = len(costs) - sum(len(log.get("costs", ())) for log in logs)
    return costs[:end], costs[end:]


def by_task(costs: Iterable[Cost]) -> dict[tuple[str, int | None], Spent]:
    """What all the attempts of each task took, by its node and its `Send`."""
    attempts = defaultdict(list)
    for cost in costs:
        attempts[cost.node, cost.send].append(cost)
    return {
        task: Spent(
            # The time of a node has that of its `@task` calls in it. Its tokens lack theirs.
            ms=round(1000 * sum(cost.seconds for cost in own if cost.task is None), 1),
            input_tokens=sum(use.input_tokens for cost in own for use in cost.models),
            output_tokens=sum(use.output_tokens for cost in own for use in cost.models),
        )
        for task, own in attempts.items()
    }


def of_step(costs: Iterable[Cost]) -> Spent | None:
    """A step's tasks run side by side, so it takes as long as the slowest."""
    tasks = by_task(costs).values()
    if not tasks:
        return None
    return Spent(
        ms=max(each["ms"] for each in tasks),
        input_tokens=sum(each["input_tokens"] for each in tasks),
        output_tokens=sum(each["output_tokens"] for each in tasks),
    )
