"""Mistakes that a run can notice in passing, at next to no cost."""

from __future__ import annotations

from typing import TYPE_CHECKING

from foldgraph._engine.findings import report
from foldgraph._wording import listed

if TYPE_CHECKING:
    from foldgraph._engine.run import Run
    from foldgraph._engine.task import Task


def report_swallowed(task: Task) -> None:
    """Look at a node that has returned although one of its questions has no answer."""
    assert task.unanswered is not None
    text = (
        f"in node {task.name!r}, interrupt({task.unanswered.value!r:.60}) raised, but the node "
        "caught the exception, so the run went on without an answer. Move the call out of the "
        "`try`, or put `except GraphBubbleUp: raise` before the other handlers."
    )
    report(task.run, "swallowed-interrupt", text, place=task.acting.place, node=task.name)


def check_joins(run: Run) -> None:
    """Look at a run that has ended."""
    for key, seen in run.frontier.joins.items():
        join = run.plan.joins[key]
        missing = [source for source in join.sources if source not in seen]
        text = (
            f"the run ended while {join.target!r} still waited for {listed(missing)}: its join "
            f"had heard from {listed(sorted(seen))} only. Make every source run, or give "
            f"{join.target!r} separate edges and defer=True, so that it runs after those that did."
        )
        place = run.plan.nodes[join.target].place
        report(run, "half-filled-join", text, place=place, node=join.target)
