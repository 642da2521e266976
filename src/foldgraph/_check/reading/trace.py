"""What reading one node, router or reducer has shown."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from foldgraph._check.reading.values import UNKNOWN, Sending, Value
from foldgraph._wording import Place

Access = Literal["item", "get", "attribute"]


@dataclass(frozen=True, slots=True)
class Read:
    """A read of one key. It is `guarded` if the code allows for the key's absence."""

    key: str
    place: Place
    access: Access
    guarded: bool = False
    misspelt: bool = False
    """Whether it takes a dict for an object, or an object for a dict."""


@dataclass(slots=True)
class Edit:
    """A change to the given state: inside a key's value, or to the key itself.

    Attributes:
        read_back: Whether the assigned key is read afterwards.
        passed_on: Whether the state goes to other code afterwards.
    """

    key: str
    place: Place
    kind: Literal["inside", "assigned", "augmented"]
    read_back: bool = False
    passed_on: bool = False


@dataclass(slots=True)
class Trace:
    """The result of a function, and what it does on the way.

    Attributes:
        probed: The keys whose presence it tests.
        graphs: The compiled graphs that it uses.
        reads_more: Whether it may read keys besides `reads`.
        pauses: Whether it calls `interrupt`.
        stops: Whether it raises, exits or waits for the keyboard.
        blind: Whether it runs code of the user's that could not be followed.
        assumed: Whether a branch was left out because of a setting, which could change.
    """

    result: Value = UNKNOWN
    reads: list[Read] = field(default_factory=list)
    probed: set[str] = field(default_factory=set)
    edits: list[Edit] = field(default_factory=list)
    sends: list[Sending] = field(default_factory=list)
    graphs: list[Any] = field(default_factory=list)
    reads_more: bool = False
    pauses: bool = False
    stops: bool = False
    blind: bool = False
    assumed: bool = False

    @property
    def extent(self) -> int:
        """How much has been noted."""
        return len(self.reads) + len(self.edits) + len(self.sends) + len(self.graphs)
