"""Telling the user of a mistake, as a warning or in strict mode an error; and the cheap ones."""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Iterator, Sequence
from weakref import WeakKeyDictionary

from foldgraph._engine.configs import ON_WARNING_KEY
from foldgraph._engine.events import (
    EditKept,
    InterruptSwallowed,
    RunFinished,
    StepAbandoned,
    StepRestarted,
)
from foldgraph._engine.interrupts import pending_interrupts
from foldgraph._engine.plan import Plan
from foldgraph._engine.position import Position, describe_gone, gone_nodes
from foldgraph._engine.run import Attempt, Listener, Run
from foldgraph._engine.task import Task
from foldgraph._findings import Mistake, is_commented_out
from foldgraph._wording import is_installed, listed, users_place
from foldgraph.errors import StateWarning

_MOST_REMEMBERED = 10_000
"""Keys and targets can come from data, so the warnings that were given are not all remembered."""

_TO_DROP_IT = "to drop it on purpose, first call update_state(config, None, as_node=END)."


class Mistakes(Listener):
    """Reports each `Mistake`, and looks for those that can be seen at next to no cost."""

    def __init__(self) -> None:
        self._reported_by_run: WeakKeyDictionary[Run, set[Hashable]] = WeakKeyDictionary()
        self.handlers = {
            Mistake: self._report,
            InterruptSwallowed: _on_swallowed,
            EditKept: _on_edit_kept,
            RunFinished: _on_finished,
            StepAbandoned: _on_abandoned,
            StepRestarted: _on_restarted,
        }

    def _report(self, run: Run, mistake: Mistake) -> None:
        name, text, place, node, key, repeats = mistake
        is_strict = run.options.strict
        if is_silenced(run, name) or (place and not is_strict and is_installed(place.file)):
            return  # only the authors of that library could follow the advice
        # Under a server or the command line, no line of the user's has called the graph. Then
        # the text blames none, and the warning is filed under the line that compiled it.
        blamed = place or users_place()
        place = blamed or run.root.plan.start.place
        take = run.options.config["configurable"].get(ON_WARNING_KEY)
        reported = run.plan.experience.reported
        if take:  # each run has its own warnings, not just the first in the process
            reported = self._reported_by_run.setdefault(run.root, set())
        identity = (name, node, key, place)
        if (identity in reported and not (repeats or is_strict)) or is_commented_out(name, place):
            return
        text = text if isinstance(text, str) else text()
        warning = StateWarning(
            f"{text} [{name}, {place}]" if blamed else f"{text} [{name}]", name, node, key
        )
        if is_strict:
            raise warning
        if take:
            take(warning, run.checkpoint_id)
        else:
            warnings.warn_explicit(warning, StateWarning, place.file, place.line)
        if len(reported) < _MOST_REMEMBERED:
            reported.add(identity)


def is_silenced(run: Run, name: str) -> bool:
    """Whether this graph, or one around it, was compiled to ignore the mistake."""
    return name in run.plan.ignored or bool(run.caller and is_silenced(run.caller.run, name))


def _on_swallowed(attempt: Attempt, event: InterruptSwallowed) -> None:
    node = attempt.node
    text = (
        f"in node {node.name!r}, interrupt({event.interrupt.value!r:.60}) raised, but the node "
        "caught the exception, so the run went on without an answer. Move the call out of the "
        "`try`, or put `except GraphBubbleUp: raise` before the other handlers."
    )
    attempt.run.report(Mistake("swallowed-interrupt", text, node.place, node.name))


def _on_edit_kept(run: Run, event: EditKept) -> None:
    node, key = event.tasks[0].node, event.keys[0]
    text = (
        f"an old item of {key!r} was edited in place, by node {node.name!r} or in the steps just "
        f"before it. The edit is stored, so if {node.name!r} made it, it will make it twice when "
        "it runs again. Return a changed copy of the item instead."
    )
    run.report(Mistake("in-place-edit", text, node.place, node.name, key))


def _on_finished(run: Run, event: RunFinished) -> None:
    for key, seen in event.position.frontier.joins.items():
        join = run.plan.joins[key]
        missing = [source for source in join.sources if source not in seen]
        text = (
            f"the run ended while {join.target!r} still waited for {listed(missing)}: its join "
            f"had heard from {listed(sorted(seen))} only. Make every source run, or give "
            f"{join.target!r} separate edges and defer=True, so that it runs after those that did."
        )
        place = run.plan.nodes[join.target].place
        run.report(Mistake("half-filled-join", text, place, join.target))


# Steps that new input or an edit replaces


def _on_abandoned(run: Run, event: StepAbandoned) -> None:
    position, restored = event.position, event.position.restored
    if restored is None or run.recorder is None or not event.tasks:
        return
    if gone := gone_nodes(position):
        text = describe_gone(run.plan, run.recorder.thread.id, gone)
        run.report(Mistake("stored-node-unknown", text))
    cause = "new input" if event.edit_as is None else f"an edit as {event.edit_as!r}"
    not_waiting = []
    for task in (task for task in event.tasks if task.label not in restored.finished):
        notes, name = restored.notes.get(task.label), task.node.name
        waiting = [] if notes and notes.error else pending_interrupts(notes, busy=event.was_busy)
        for interrupt in waiting:
            text = (
                f"{cause} dropped the interrupt that node {name!r} was waiting on, "
                f"{interrupt.value!r:.60}. To answer it, pass Command(resume=...); {_TO_DROP_IT}"
            )
            run.report(Mistake("dropped-interrupt", text, node=name))
        if not waiting and task.node.callee and task.node is not run.plan.start:
            not_waiting.append(task)
    if not_waiting and event.edit_as is None:  # an edit as another node is how one skips a step
        _report_dropped_nodes(run, event, not_waiting)


def _report_dropped_nodes(run: Run, event: StepAbandoned, tasks: Sequence[Task]) -> None:
    sure_to_run = _with_their_edges(run.plan, event.due)
    unanswered = list(_unanswered_tool_calls(event.position))
    # A node that runs again anyway is not lost, but it will not answer the old tool calls.
    names = [task.node.name for task in tasks if unanswered or task.node.name not in sure_to_run]
    if not names:
        return
    effect = (
        f" That leaves the call of the tool {listed(unanswered)} without a ToolMessage, and "
        "models refuse such a conversation."
    )
    text = (
        f"new input dropped {listed(names)}, which the last run left due when it was cancelled, "
        f"failed or met a breakpoint.{effect if unanswered else ''} To finish that run first, "
        f"call invoke(None, config); {_TO_DROP_IT}"
    )
    run.report(Mistake("dropped-nodes", text, node=names[0]))


def _with_their_edges(plan: Plan, names: frozenset[str]) -> set[str]:
    found, waiting = set(names), list(names)
    while waiting:
        following = set(plan.nodes[waiting.pop()].edges) - found
        found |= following
        waiting += following
    return found


def _unanswered_tool_calls(position: Position) -> Iterator[str]:
    """The tools that the last model message of some conversation in the state still waits for."""
    for value in position.state.values.values():
        answered = set()
        for message in reversed(value) if type(value) is list else ():
            if getattr(message, "type", None) != "tool":
                calls = getattr(message, "tool_calls", None) or ()
                yield from (call["name"] for call in calls if call["id"] not in answered)
                break
            answered.add(message.tool_call_id)


def _on_restarted(run: Run, event: StepRestarted) -> None:
    for task in event.tasks:
        name = task.node.name
        if task.label in event.finished:
            work = f"node {name!r}, which has finished in the paused step, will run again"
        elif event.notes[task.label].has_inner_results:
            work = (
                f"the subgraph steps, tasks and tools that have finished in {name!r} will run again"
            )
        else:
            continue
        text = (
            f"update_state begins the step anew, so {work}. To change the state and keep that "
            "work, continue with Command(update=..., resume=...) instead."
        )
        run.report(Mistake("repeated-work", text, node=name))
