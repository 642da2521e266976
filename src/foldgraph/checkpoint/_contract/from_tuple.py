"""Pending writes, ours or LangGraph's, as the outcomes of a checkpoint's tasks."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from foldgraph._codec import encode
from foldgraph._storage.checkpoint import INPUT, Checkpoint
from foldgraph._storage.ids import interrupt_id
from foldgraph._storage.outcome import EDIT, Outcome
from foldgraph._storage.scheduled import Scheduled, scheduled
from foldgraph.checkpoint._contract import names
from foldgraph.checkpoint._contract.from_dict import from_dict, is_langgraphs, keep_id
from foldgraph.checkpoint._contract.names import ours
from foldgraph.checkpoint._contract.to_tuple import Write
from foldgraph.checkpoint.base import ERROR, INTERRUPT, RESUME, SCHEDULED, WRITES_IDX_MAP
from foldgraph.errors import FormatVersionError


class Converted(NamedTuple):
    """A checkpoint tuple in our terms.

    Attributes:
        results: Its finished tasks, in fold order, with their writes.
        strays: How many of LangGraph's tasks have writes but match no scheduled task.
    """

    checkpoint: Checkpoint
    outcomes: dict[str, bytes]
    results: Sequence[tuple[Scheduled, Sequence[Sequence[Any]]]]
    strays: int

    def record_results_in(self, successor: Checkpoint) -> None:
        """Make its results the step that led to `successor`."""
        successor.writers = [[*task, [key for key, _ in writes]] for task, writes in self.results]
        values = [value for _, writes in self.results for _, value in writes]
        successor.written = encode(values, "writes")


def from_tuple(found: Any, *, is_head: bool, paths: Mapping[str, str] | None = None) -> Converted:
    """Convert a `CheckpointTuple`. `paths` are the stored paths of its tasks, by id, if known."""
    stored, parent = found.checkpoint, found.parent_config
    foreign = is_langgraphs(stored)
    if foreign and stored["v"] != names.FORMAT:
        raise FormatVersionError(
            f"Checkpoint {stored['id']} is in LangGraph's format {stored['v']}, and foldgraph "
            f"reads its format {names.FORMAT}. Copy the values that LangGraph's get_state gives "
            "into a new thread with update_state."
        )
    metadata = {key: value for key, value in found.metadata.items() if key != "writes"}
    ns = found.config["configurable"].get("checkpoint_ns") or ""
    parent_id = parent["configurable"].get("checkpoint_id") if parent else None
    checkpoint = from_dict(ns, parent_id, stored, metadata)
    by_task: dict[str, list[Write]] = {}
    for task_id, channel, value in found.pending_writes or ():
        by_task.setdefault(task_id, []).append((channel, value))
    edit = _encoded(checkpoint, EDIT, None, by_task.pop(EDIT, ()), is_head)
    if foreign:
        _match_ids(checkpoint, edit, by_task, paths or {})
    tasks = scheduled(checkpoint, edit)
    outcomes = {EDIT: edit} if edit else {}
    for task_id, writes in by_task.items():
        if encoded := _encoded(checkpoint, task_id, tasks.get(task_id), writes, is_head):
            outcomes[task_id] = encoded
    results = [
        (task, _state_writes(by_task[task_id]))
        for task_id, task in tasks.items()
        if _has_result(by_task.get(task_id, ()))
    ]
    strays = len(by_task.keys() - tasks.keys()) if foreign else 0
    if foreign and checkpoint.next == [INPUT]:
        if results:
            # The input as given may have keys that the graph does not take.
            checkpoint.image[INPUT] = encode(results[0][1], "the input")
        elif strays and is_head:
            raise ValueError(
                "LangGraph stopped this thread inside an @entrypoint, whose @task results "
                "foldgraph cannot match to their calls. Finish that run with LangGraph first."
            )
        elif strays:  # an entrypoint's input is one value, even if it is a dict
            given = [[names.ROOT, stored["channel_values"][INPUT]]]
            checkpoint.image[INPUT] = encode(given, "the input")
    return Converted(checkpoint, outcomes, results, strays)


def describe_strays(count: int) -> str:
    """What it means that a paused step has `count` tasks that were not recognised."""
    return (
        f"its unfinished step has {count} saved result(s) or interrupt(s) that belong to no node, "
        "such as those of @task calls and error handlers; that work runs again on resume"
    )


def outcome_from(
    checkpoint: Checkpoint,
    task_id: str,
    task: Scheduled | None,
    writes: Sequence[Write],
    earlier: bytes | None = None,
) -> Outcome:
    """What a task's outcome is once `writes` have been added to the encoded `earlier` one."""
    special = dict(writes)
    if isinstance(special.get(SCHEDULED), bytes):
        return Outcome.decoded(special[SCHEDULED]) if special[SCHEDULED] else Outcome()
    outcome = Outcome.decoded(earlier) if earlier else Outcome()
    if _has_result(writes) and outcome.by is None:
        outcome.by, outcome.writes = task.node if task else INPUT, _state_writes(writes)
        targets = [
            ours(value) if channel == names.TASKS else channel.removeprefix(names.TRIGGER)
            for channel, value in writes
            if channel == names.TASKS or channel.startswith(names.TRIGGER)
        ]
        outcome.commanded, outcome.routed = (targets, ()) if task_id == EDIT else ((), targets)
    if task_id == EDIT:
        return outcome  # Its `__resume__` is a copy of an answer that a task has too.
    if ERROR in special:
        error = special[ERROR]
        outcome.error = error if isinstance(error, str) else repr(error)
    if INTERRUPT in special:
        asked = special[INTERRUPT]
        outcome.interrupts = [ours(each) for each in _as_list(asked)]
    if task and "ids" in checkpoint.extra:
        _take_answers(outcome, names.task_ns(checkpoint, task.node, task_id), special.get(RESUME))
    return outcome


def _take_answers(outcome: Outcome, ns: str, answers: Any) -> None:
    """LangGraph matches answers by position. Its open interrupt keeps the id that users know."""
    if answers is not None:
        outcome.answers = {interrupt_id(ns, at): each for at, each in enumerate(_as_list(answers))}
    position = len(outcome.answers)
    outcome.inherited = {}
    for interrupt in outcome.interrupts:
        # Any other was asked in a subgraph, whose own task inherits it.
        if getattr(interrupt, "id", None) in names.their_interrupt_ids(ns, position):
            outcome.inherited = {
                interrupt_id(ns, position): interrupt.id,
                interrupt.id: interrupt.id,
            }


def _encoded(
    checkpoint: Checkpoint,
    task_id: str,
    task: Scheduled | None,
    writes: Sequence[Write],
    is_head: bool,
) -> bytes | None:
    outcome = outcome_from(checkpoint, task_id, task, writes)
    if not is_head and task_id != EDIT:
        # As the engine leaves a step that is over: a replay must not find its tasks done.
        outcome = dataclasses.replace(outcome, by=None, writes=(), commanded=(), routed=())
    return None if outcome == Outcome() else outcome.encoded()


def _match_ids(
    checkpoint: Checkpoint,
    edit: bytes | None,
    by_task: Mapping[str, Sequence[Write]],
    paths: Mapping[str, str],
) -> None:
    """Find the tasks whose ids could not be derived from the checkpoint alone."""
    channels = [channel for writes in by_task.values() for channel, _ in writes]
    by_label = {names.label_in_path(path): theirs for theirs, path in paths.items()}
    for task_id, task in scheduled(checkpoint, edit).items():
        if task_id not in by_task:
            theirs = by_label.get(task.label) or names.their_task_id(checkpoint, task, channels)
            if theirs and theirs in by_task:
                keep_id(checkpoint, task, theirs)
    tasks = scheduled(checkpoint, edit)
    silent, unknown = tasks.keys() - by_task.keys(), by_task.keys() - tasks.keys()
    # An interrupt can only be that of the one task that has written nothing.
    is_one = len(silent) == len(unknown) == 1 and checkpoint.next != [INPUT]
    if is_one and INTERRUPT in dict(by_task[min(unknown)]):
        keep_id(checkpoint, tasks[min(silent)], min(unknown))


def _as_list(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else [value]


def _has_result(writes: Sequence[Write]) -> bool:
    return any(not _is_bookkeeping(channel) for channel, _ in writes)


def _is_bookkeeping(channel: str) -> bool:
    return channel in WRITES_IDX_MAP or channel.startswith("__error")


def _state_writes(writes: Sequence[Write]) -> list[list[Any]]:
    """The engine works out a finished task's joins again, from its node."""
    routing = (names.TRIGGER, names.JOIN, names.TASKS, names.NO_WRITES)
    return [
        [names.our_key(channel), ours(value)]
        for channel, value in writes
        if not (channel.startswith(routing) or _is_bookkeeping(channel))
    ]
