"""How far one task got, kept until its step commits."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Final

from foldgraph._codec import decode, encode
from foldgraph.types import Interrupt, Send

EDIT: Final = "00000000-0000-0000-0000-000000000000"
"""The task id of what `Command(update=, goto=)` added to a paused step.

Its `writes` are the keys' folded values, unless `by` is set: LangGraph stores them unfolded.
"""

LOG: Final = "ffffffff-ffff-"
"""How the ids begin of the rows that are no task's progress, but tell what attempts did."""

EARLY_END: Final = LOG + "ffff-ffff-ffffffffffff"
"""The id of the row that says why a run ended before its step did, if no task is at fault.

It has an `error`, such as that of a limit, or is `cut_off`, as by a cancel or a closed stream.
"""


@dataclass
class Outcome:
    """The stored progress of a task.

    Attributes:
        by: Once it has finished: its node, or the error handler that stood in.
        writes: Its `[key, value]` pairs.
        commanded: The nodes and `Send`s that its `Command`s chose.
        routed: The nodes and `Send`s that its routers chose.
        validated: The keys whose written values have passed their Pydantic fields already.
        interrupts: Those that it last paused on.
        answers: The answers so far by interrupt id, its subgraphs' too. Outermost tasks only.
        paused_at: The checkpoint of each of its subgraphs, by namespace, when they paused.
        inherited: For an interrupt that LangGraph raised, its id there by the id that it has here.
            While no call has claimed it, that id also maps to itself.
        calls: How to know each `interrupt()`, `@task` or subgraph call again, by its id.
        shown: The ids of the interrupts that were pending when an edit began the step anew.
        rewritten: The keys that its subgraphs have written since a `Command` last edited them.
        before_migration: By key, the bytes that migrations have replaced since it began, oldest
            first. Its subgraphs may still hold those values.
        outdated: The ids of the answers that it failed on before an edit. They go by value alone.
        has_inner_results: Whether nodes of its subgraphs, or its `@task` calls, have finished.
        cut_off: Whether a run that was at work on it never came to rest.
        raised_at: The user's line that its `error` came from, as in "/app/nodes.py:12".
        replaces: The keys of `writes` that had no reducer, for a migration that drops them.
        given: For `EDIT`, the writes of each `Command` before they were folded, for a replay.
        finished_first: For `EDIT`, the labels of the tasks that had finished before it.
        costs: For a `LOG` row, what attempts took whose step did not commit.
        recording: For a `LOG` row, one attempt's calls of models, tools and `@task`s, encoded.
    """

    by: str | None = None
    writes: Sequence[Sequence[Any]] = ()
    commanded: Sequence[str | Send] = ()
    routed: Sequence[str | Send] = ()
    validated: Sequence[str] = ()
    ran_subgraph: bool = False
    error: str | None = None
    interrupts: Sequence[Interrupt] = ()
    answers: dict[str, Any] = field(default_factory=dict)
    paused_at: dict[str, str] = field(default_factory=dict)
    inherited: dict[str, str] = field(default_factory=dict)
    calls: dict[str, list[Any]] = field(default_factory=dict)
    shown: Sequence[str] = ()
    rewritten: Sequence[str] = ()
    before_migration: dict[str, list[bytes]] = field(default_factory=dict)
    outdated: Sequence[str] = ()
    has_inner_results: bool = False
    cut_off: bool = False
    raised_at: str | None = None
    replaces: Sequence[str] = ()
    given: Sequence[Sequence[Sequence[Any]]] = ()
    finished_first: Sequence[str | int] = ()
    costs: Sequence[Sequence[Any]] = ()
    recording: bytes = b""

    def fields(self) -> dict[str, Any]:
        """Those that are set, under their stored names."""
        return {name: value for name in _STORED_NAMES if (value := getattr(self, name))}

    def encoded(self) -> bytes:
        """`fields`, as one encoded dict."""
        return encode(self.fields(), "outcome")

    @classmethod
    def decoded(cls, blob: bytes) -> Outcome:
        """The reverse of `encoded`."""
        return cls(**decode(blob, "a task's saved result"))

    def without_result(self) -> Outcome:
        """What stays of it once its step has committed, or when its task is to run again."""
        return dataclasses.replace(
            self,
            by=None,
            writes=(),
            commanded=(),
            routed=(),
            validated=(),
            ran_subgraph=False,
            replaces=(),
        )


_STORED_NAMES: Final = (
    *("by", "writes", "commanded", "routed", "validated", "ran_subgraph", "error", "interrupts"),
    *("answers", "paused_at", "inherited", "calls", "shown", "has_inner_results", "cut_off"),
    *("raised_at", "rewritten", "before_migration", "outdated"),
    *("replaces", "given", "finished_first", "costs", "recording"),
)
"""These are in users' databases: a renamed field must still be stored under its old name."""
