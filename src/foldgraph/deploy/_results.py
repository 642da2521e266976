"""What the functions of `foldgraph.deploy` return, and how each reads as a report."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from foldgraph._reports import threads as reports
from foldgraph._reports.printable import Printable
from foldgraph._text import Line, counted, fold
from foldgraph.analysis import Edit, Step

_MOST_IDS = 8


@dataclass(frozen=True)
class Problem:
    """One way in which stored threads do not fit the code.

    Attributes:
        name: Its stable name, such as "stored-key-unknown", by which it can be silenced.
        severity: An "error" fails or loses data when the thread goes on. "advice" may.
        message: The cause and the fix, as found in the first of `threads`.
        subgraph: The nodes that lead to the graph it is in, as in "team/research"; "" at the top.
    """

    name: str
    severity: Literal["error", "advice"]
    message: str
    node: str | None
    key: str | None
    subgraph: str
    threads: list[str]


@dataclass(frozen=True)
class ThreadsReport(Printable):
    """How stored threads would fare under new code.

    Attributes:
        resume: How many can be continued.
        broken: How many have an error.
        outdated: How many of those that resume are to be migrated first.
        problems: Errors first, then advice, each with the most threads first.
        partial: How many of those that resume were only partly checked, as they hold the state of
            a subgraph that no node is seen to call.
    """

    resume: int
    broken: int
    outdated: int
    problems: list[Problem]
    partial: int = 0

    @property
    def ok(self) -> bool:
        """Whether no thread breaks."""
        return not self.broken

    def _lines(self, full: bool) -> Iterator[Line]:
        yield from _problem_lines(self.problems, full)
        verdict = f"{counted(self.resume, 'thread')} resume{'s' * (self.resume == 1)}"
        counts = {"after a migration": self.outdated, "only partly checked": self.partial}
        caveats = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
        verdict += f" ({caveats})" if caveats else ""
        verdict += f", {self.broken:,} break{'s' * (self.broken == 1)}."
        color = "yellow" if self.partial else "green"
        yield Line(verdict, color if self.ok else "red", bold=True)


@dataclass(frozen=True)
class Migrated(Printable):
    """What `migrate` did.

    Attributes:
        migrated: How many threads it has brought up to date, or in a dry run would.
        current: How many were up to date.
        running: Those left alone because a run is at work on them, or was when it crashed.
        broken: How many were left alone because of `problems`.
    """

    migrated: int
    current: int
    running: list[str]
    broken: int
    problems: list[Problem]
    dry_run: bool = False

    @property
    def ok(self) -> bool:
        """Whether every thread is now up to date."""
        return not (self.broken or self.running)

    def _lines(self, full: bool) -> Iterator[Line]:
        yield from _problem_lines(self.problems, full)
        if self.running:
            text = "In use, and left for their next run or another migrate:"
            yield Line(fold(f"{text} {_ids(self.running, full)}", rest="  "), "yellow")
        done = "would be migrated" if self.dry_run else "migrated"
        left = self.broken + len(self.running)
        told = f"{counted(self.migrated, 'thread')} {done}, {self.current:,} up to date already"
        yield Line(f"{told}, {left:,} left as they were.", "green" if self.ok else "red", True)


@dataclass(frozen=True)
class Difference:
    """Where new code first departs from a stored thread.

    Attributes:
        kind: Other nodes follow ("route"); the state differs ("state"); a call of a model, tool
            or task is not the recorded one ("request"); a live node pauses where it went on, or
            the reverse ("interrupt"); or the step raises, or no longer does ("error").
        step: The checkpoint that the step led to. If it never ended, the one that it began at.
        summary: What happens, in words that are the same for all threads that differ alike.
        detail: What else is known of this thread's case, such as an error's message.
        edits: What turns the recorded state, `Send`s or request into the new ones.
    """

    kind: Literal["route", "state", "request", "interrupt", "error"]
    step: Step
    summary: str
    detail: str
    edits: list[Edit]


@dataclass(frozen=True)
class Replay(Printable):
    """One thread's replay.

    Attributes:
        steps: How many were replayed, with the one that differs.
        skipped: How many could not be, by the reason.
    """

    thread: str
    steps: int
    skipped: dict[str, int]
    difference: Difference | None

    @property
    def ok(self) -> bool:
        """Whether there were steps to replay, and none differs."""
        return self.difference is None and self.steps > 0

    def _lines(self, full: bool) -> Iterator[Line]:
        if self.difference:
            yield from _difference_lines(self.thread, self.difference, full)
        elif self.steps:
            same = f"{counted(self.steps, 'step')} replayed, with no difference"
            yield Line(fold(f"Thread {self.thread}: {same}."), "green", bold=True)
        else:
            yield Line(fold(f"Thread {self.thread} has no step that can be replayed."), "red", True)
        for reason, count in self.skipped.items():
            yield Line(fold(f"{counted(count, 'step')} skipped: {reason}.", rest="  "), "yellow")


@dataclass(frozen=True)
class Group:
    """Threads whose first difference is alike. `example` is that of the first of them."""

    example: Difference
    threads: list[str]


@dataclass(frozen=True)
class Replays(Printable):
    """The replay of many threads.

    Attributes:
        same: How many have no difference.
        groups: The others by their first difference, the largest group first.
        partial: Those of `same` of which some steps were skipped.
        unreplayed: Those of which every step was skipped.
    """

    same: int
    groups: list[Group]
    partial: list[str]
    unreplayed: list[str]

    @property
    def total(self) -> int:
        """How many threads were replayed."""
        return self.same + sum(len(group.threads) for group in self.groups)

    @property
    def rerouted(self) -> int:
        """How many of them take another route."""
        return sum(len(each.threads) for each in self.groups if each.example.kind == "route")

    @property
    def ok(self) -> bool:
        """Whether there were threads to replay, and none differs."""
        return self.same > 0 and not self.groups

    def _lines(self, full: bool) -> Iterator[Line]:
        for group in self.groups:
            title = f"{counted(len(group.threads), 'thread')}: {_ids(group.threads, full)}"
            yield Line(fold(title, rest="  "), bold=True)
            yield from _difference_lines(group.threads[0], group.example, full)
            yield Line()
        for ids, what in ((self.partial, "Some"), (self.unreplayed, "All")):
            if ids:
                text = f"{what} steps were skipped in {counted(len(ids), 'thread')}"
                told = f"{text}; replay one to see why: {_ids(ids, full)}"
                yield Line(fold(told, rest="  "), "yellow")
        total, others = counted(self.total, "thread"), self.total - self.same - self.rerouted
        if self.rerouted:
            verdict = f"This change reroutes {self.rerouted:,} of {total}"
            verdict += f", and alters {others:,} more." if others else "."
        elif others:
            verdict = f"This change alters {others:,} of {total}, and reroutes none."
        else:
            verdict = (
                f"{total} replayed, with no difference." if self.ok else "Nothing was replayed."
            )
        yield Line(verdict, "green" if self.ok else "red", bold=True)


def _problem_lines(problems: Sequence[Problem], full: bool) -> Iterator[Line]:
    for each in problems:
        within = f" in subgraph {each.subgraph}" if each.subgraph else ""
        title = f"{counted(len(each.threads), 'thread')}: {each.severity} [{each.name}]{within}"
        yield Line(fold(title), "red" if each.severity == "error" else "yellow", bold=True)
        yield Line(fold(each.message, "  "))
        yield Line(fold(_ids(each.threads, full), "  Threads: "))
        yield Line()


def _difference_lines(thread: str, difference: Difference, full: bool) -> Iterator[Line]:
    yield Line(fold(f"Thread {thread} differs at {reports.place(difference.step)}."), "red", True)
    yield Line(fold(" ".join(filter(None, [difference.summary, difference.detail]))))
    if difference.edits:
        yield from reports.diff(difference.edits, full)


def _ids(threads: Sequence[str], full: bool) -> str:
    if full or len(threads) <= _MOST_IDS:
        return ", ".join(threads)
    return f"{', '.join(threads[:_MOST_IDS])} and {len(threads) - _MOST_IDS:,} more"
