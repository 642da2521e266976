"""Describing checkpoints: where each stands in its thread, and how far its next step got."""

from __future__ import annotations

from bisect import bisect
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from foldgraph._codec import decode_plain
from foldgraph._storage.checkpoint import Checkpoint
from foldgraph._storage.outcome import EARLY_END, EDIT, LOG
from foldgraph._storage.scheduled import scheduled
from foldgraph.analysis._results import Cost, Failure, ModelUse, Question, Status, Step, Write
from foldgraph.analysis._stored import Address, StoredThread

COMMAND = "__input__"
"""The writer of what `Command(update=)` brought."""


@dataclass
class Progress:
    """What became of the tasks that follow a checkpoint."""

    scheduled: list[str] = field(default_factory=list)
    unfinished: list[str] = field(default_factory=list)
    asked: list[Question] = field(default_factory=list)
    waiting: list[Question] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    held: list[Write] = field(default_factory=list)
    was_cut_off: bool = False

    def status(self, busy: bool) -> Status:
        """The thread's status, if this is its newest checkpoint."""
        if not self.scheduled:
            return "done"
        if busy:
            return "running"
        if self.failures:
            return "failed"
        return "stopped" if self.was_cut_off else "paused"


def progress(checkpoint: Checkpoint, outcomes: Mapping[str, bytes], busy: bool) -> Progress:
    """The progress that the outcomes of a full checkpoint record."""
    found, is_paused_inside = Progress(), False
    edit = outcomes.get(EDIT)
    for task, (label, node) in scheduled(checkpoint, edit).items():
        outcome = decode_plain(outcomes[task]) if task in outcomes else {}
        asked = [Question(node, one["id"], one["value"]) for one in outcome.get("interrupts", ())]
        found.scheduled.append(node)
        found.asked += asked
        if "by" in outcome:
            send = label if isinstance(label, int) else None
            found.held += [
                Write(node, key, value, send) for key, value in outcome.get("writes", ())
            ]
            continue
        found.unfinished.append(node)
        is_paused_inside |= "paused_at" in outcome
        answered = outcome.get("answers", ()) if busy else ()
        found.waiting += [question for question in asked if question.id not in answered]
        if "error" in outcome:
            found.failures.append(Failure(node, outcome["error"]))
    if edit:
        found.held += [Write(COMMAND, *pair) for pair in decode_plain(edit).get("writes", ())]
    # The row of an early end stays when the step is continued, so what tasks did since comes first.
    if EARLY_END in outcomes and found.unfinished and not (found.waiting or found.failures):
        end = decode_plain(outcomes[EARLY_END])
        found.was_cut_off = "cut_off" in end
        if "error" in end and not is_paused_inside:
            found.failures.append(Failure("", end["error"]))
    return found


def subgraph_path(ns: str) -> list[str]:
    """The nodes in a namespace, without the task ids and the numbers of repeated calls."""
    parts = ns.split("|") if ns else []
    return [part.partition(":")[0] for at, part in enumerate(parts) if not (at and part.isdigit())]


def calling_task(namespace: str) -> str | None:
    """The id of the task that called a subgraph. One that remembers its state has none."""
    parts = namespace.split("|")
    last = parts[-2] if len(parts) > 1 and parts[-1].isdigit() else parts[-1]
    return last.partition(":")[2] or None


class Timeline:
    """How a thread's checkpoints relate: which fork, which are current, who called whom."""

    def __init__(self, thread: StoredThread) -> None:
        self.thread = thread
        self._by_namespace: dict[str, list[Checkpoint]] = {}
        self._forks: set[Address] = set()
        self._first_children: dict[Address, Checkpoint] = {}
        for each in thread.outlines.values():
            self._first_children.setdefault((each.ns, each.parent_id or ""), each)
            earlier = self._by_namespace.setdefault(each.ns, [])
            if earlier and thread.parent(each) not in (None, earlier[-1]):
                self._forks.add((each.ns, each.id))
            earlier.append(each)
        self._sends: dict[str, dict[str, int]] = {}
        self._current: set[Address] = set()
        for ns, head in sorted(thread.heads.items()):
            if all((each.ns, each.id) in self._current for each in self._around(head)):
                self._current.update((ns, each.id) for each in thread.line(head))

    def caller(self, checkpoint: Checkpoint) -> Checkpoint | None:
        """The checkpoint that the enclosing graph was at when a subgraph made this one."""
        around = self._around(checkpoint)
        return around[0] if around and around[0].id < checkpoint.id else None

    def _around(self, checkpoint: Checkpoint) -> list[Checkpoint]:
        """The enclosing graph's checkpoints just before and after a subgraph's."""
        ns = checkpoint.ns
        while ns:
            ns = ns.rpartition("|")[0]
            if subgraph_path(ns) != subgraph_path(checkpoint.ns) and ns in self._by_namespace:
                outer = self._by_namespace[ns]
                at = bisect(outer, self.position(checkpoint), key=lambda each: each.id)
                return outer[max(at - 1, 0) : at + 1]
        return []

    def position(self, checkpoint: Checkpoint) -> str:
        """The id by which it is ordered among other graphs'. A migration moves no graph on."""
        while checkpoint.source == "migration" and (parent := self.thread.parent(checkpoint)):
            checkpoint = parent
        return checkpoint.id

    def costs(self, checkpoint: Checkpoint) -> list[Cost]:
        """What the attempts took that ended since its parent; at a head, the later ones too."""
        parent, stored = self.thread.parent(checkpoint), []
        if parent and self._first_children[parent.ns, parent.id].id == checkpoint.id:
            stored += self._costs_beside(parent)
        stored += checkpoint.extra.get("costs", ())
        if (checkpoint.ns, checkpoint.id) not in self._first_children:
            stored += self._costs_beside(checkpoint)
        return [
            Cost(node, task, send, seconds, [ModelUse(*each) for each in models])
            for _, node, task, send, seconds, models in sorted(stored, key=lambda each: each[0])
        ]

    def _costs_beside(self, checkpoint: Checkpoint) -> list[list[Any]]:
        outcomes = self.thread.outcomes(checkpoint)
        logs = (decode_plain(blob) for id, blob in outcomes.items() if id.startswith(LOG))
        return [cost for log in logs for cost in log.get("costs", ())]

    def _send_of(self, checkpoint: Checkpoint) -> int | None:
        """The position of the `Send` that started the call in which a subgraph made it."""
        task = calling_task(checkpoint.ns)
        caller = self.caller(self._by_namespace[checkpoint.ns][0]) if task else None
        if not (task and caller):
            return None
        if caller.id not in self._sends:
            due = scheduled(self.thread.full(caller), self.thread.outcomes(caller).get(EDIT))
            self._sends[caller.id] = {id: at for id, (at, _) in due.items() if isinstance(at, int)}
        return self._sends[caller.id].get(task)

    def is_current(self, checkpoint: Checkpoint) -> bool:
        return (checkpoint.ns, checkpoint.id) in self._current

    def step(self, checkpoint: Checkpoint) -> Step:
        """The public description of an outline."""
        outcomes = self.thread.outcomes(checkpoint)
        after = progress(self.thread.full(checkpoint), outcomes, False) if outcomes else Progress()
        wrote: dict[str, list[str]] = {}
        for _, node, keys in checkpoint.writers:
            wrote[node] = list(dict.fromkeys([*wrote.get(node, ()), *keys]))
        return Step(
            id=checkpoint.id,
            parent_id=checkpoint.parent_id,
            number=checkpoint.step,
            source=checkpoint.source,
            created_at=checkpoint.created_at,
            namespace=checkpoint.ns,
            subgraph=subgraph_path(checkpoint.ns),
            wrote=wrote,
            forked=(checkpoint.ns, checkpoint.id) in self._forks,
            current=self.is_current(checkpoint),
            questions=after.asked,
            failures=after.failures,
            version=checkpoint.version,
            costs=self.costs(checkpoint),
            send=self._send_of(checkpoint),
        )
