"""A paused step's questions: which are open, answering them, and dropping them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from foldgraph._engine.findings import report
from foldgraph._engine.restoring import describe_gone, gone_nodes
from foldgraph._engine.run import Run
from foldgraph._engine.task import SHARED_DIGITS, Task
from foldgraph._wording import Place, caller_place, listed
from foldgraph.errors import ThreadConflictError
from foldgraph.types import Command, Interrupt

_INTERRUPT_ID = re.compile("[0-9a-f]{32}")


def open_questions(task: Task, *, busy: bool) -> Sequence[Interrupt]:
    """What a task waits to be told. An answer that came to nothing can be given again."""
    if task.done:
        return ()
    return [each for each in task.asked if not (busy and each.id in task.answers)]


def take_answers(
    run: Run, tasks: Sequence[Task], command: Command[Any], *, busy: bool
) -> list[Task]:
    """Give each answer to the task that asked, and say which tasks got one."""
    assert run.recorder is not None
    thread_id, resume = run.recorder.thread.id, command.resume
    waiting = {each.id: task for task in tasks for each in open_questions(task, busy=False)}
    if resume is None and not waiting and (command.update is not None or command.goto):
        return []
    if busy:
        raise ThreadConflictError(
            f"Thread {thread_id!r} is not waiting for an answer: another run is continuing it, so "
            "this answer was not used. If that run has died, continue with invoke(None, config)."
        )
    if _is_by_id(resume, waiting):
        answers = resume
        if stale := [each for each in answers if each not in waiting]:
            _report_unused(run, f"the answer to {listed(stale)}", waiting)
    elif len({each[:SHARED_DIGITS] for each in waiting}) > 1:
        raise RuntimeError(
            f"Thread {thread_id!r} has multiple pending interrupts, so an answer must say which it "
            f"is for: Command(resume={{interrupt.id: answer}}). The ids are {listed(waiting)}."
        )
    else:
        answers = dict.fromkeys(list(waiting)[:1], resume)
        run.root.spare = (resume, next(iter(waiting), None))
        run.takes_spare = not waiting
        if not tasks:
            _report_unused(run, f"the answer {resume!r:.60}", waiting)
    answered = [(waiting[each], each) for each in answers if each in waiting]
    for task, question in answered:
        task.answers[question] = task.top.answers[question] = answers[question]
    return [task for task, _ in answered]


def _is_by_id(resume: Any, waiting: dict[str, Task]) -> bool:
    return (
        isinstance(resume, dict)
        and bool(resume)
        and all(key in waiting or _INTERRUPT_ID.fullmatch(str(key)) for key in resume)
    )


def _report_unused(run: Run, subject: str, waiting: dict[str, Task]) -> None:
    assert run.recorder is not None
    text = (
        f"{subject} was not used: thread {run.recorder.thread.id!r} is waiting on "
        f"{listed(waiting) or 'no question'}. It may have been answered already, or "
        "dropped by an edit; then invoke(None, config) asks it again."
    )
    report(run, "unused-answer", text, once=False)


def warn_once_input_is_taken(run: Run, abandoned: Sequence[Task], busy: bool) -> None:
    """Input that is rejected drops nothing. In strict mode, the warning rejects it."""
    if not abandoned:
        return
    place = caller_place()
    if run.plan.start.callee:  # an entrypoint, whose one step ends only with the run
        report_dropped(run, abandoned, "new input", place, busy=busy)
        return

    def warn(start: Task) -> None:
        start.rejected = True
        report_dropped(run, abandoned, "new input", place, busy=busy)
        start.rejected = False

    run.on_input_taken = warn


def report_dropped(
    run: Run, tasks: Sequence[Task], cause: str, place: Place, *, busy: bool
) -> None:
    """Warn that `tasks`, which are being abandoned, had questions or had lost their nodes."""
    if gone := gone_nodes(run, tasks):
        report(run, "stored-node-unknown", lambda: describe_gone(run, gone), place=place)
    for task in tasks:
        for question in () if task.stored_error else open_questions(task, busy=busy):
            text = (
                f"{cause} dropped the question that node {task.name!r} was waiting on, "
                f"{question.value!r:.60}. To answer it, pass Command(resume=...); to drop it on "
                "purpose, first call update_state(config, None, as_node=END)."
            )
            report(run, "dropped-interrupt", text, place=place, node=task.name)
