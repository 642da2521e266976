"""How far one task got, kept until its step commits."""

from __future__ import annotations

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


@dataclass
class Outcome:
    """The stored progress of a task.

    Attributes:
        by: Once it has finished: its node, or the error handler that stood in.
        writes: Its `[key, value]` pairs.
        commanded: The nodes and `Send`s that its `Command`s chose.
        routed: The nodes and `Send`s that its routers chose.
        validated: The keys whose written values have passed their Pydantic fields already.
        answers: The answers so far by interrupt id, its subgraphs' too. Outermost tasks only.
        paused_at: The checkpoint of each of its subgraphs, by namespace, when they paused.
        inherited: For a question that LangGraph asked, its id there by the id that it has here.
            While no call has claimed it, that id also maps to itself.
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

    def encoded(self) -> bytes:
        """The fields that are set, as one encoded dict."""
        fields = {name: value for name, value in vars(self).items() if value}
        return encode(fields, "outcome")

    @classmethod
    def decoded(cls, blob: bytes) -> Outcome:
        """The reverse of `encoded`."""
        return cls(**decode(blob, "a task's saved result"))
