"""The contract of a channel."""

from __future__ import annotations

import enum
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Final, Generic, Self

from typing_extensions import TypeVar

from foldgraph.errors import EmptyChannelError

__all__ = ["MISSING", "BaseChannel", "EmptyChannelError"]

Value = TypeVar("Value", default=Any)
Update = TypeVar("Update", default=Any)
Stored = TypeVar("Stored", default=Any)


class _Missing(enum.Enum):
    MISSING = enum.auto()


MISSING: Final[Any] = _Missing.MISSING
"""The value, and the checkpoint, of a channel that holds nothing."""


class BaseChannel(ABC, Generic[Value, Update, Stored]):
    """One key of the state.

    The instance in a schema is a prototype: each run works on `from_checkpoint(...)` of it. After
    every step the engine calls `update` on a `copy()`, with no values if nothing was written.
    """

    def __init__(self, typ: Any, key: str = "") -> None:
        self.typ = typ
        self.key = key

    @property
    def ValueType(self) -> Any:
        """The type that nodes read."""
        return self.typ

    @property
    def UpdateType(self) -> Any:
        """The type that nodes write."""
        return self.typ

    @abstractmethod
    def update(self, values: Sequence[Update]) -> bool:
        """Take one step's writes, in fold order, and say whether the channel changed."""

    @abstractmethod
    def get(self) -> Value:
        """The current value. Raises `EmptyChannelError` if there is none."""

    @abstractmethod
    def from_checkpoint(self, checkpoint: Stored | Any) -> Self:
        """A new channel that holds `checkpoint`, or a fresh one if that is `MISSING`."""

    def checkpoint(self) -> Stored | Any:
        """What to store for this channel; `MISSING` stores nothing."""
        return self.get() if self.is_available() else MISSING

    def copy(self) -> Self:
        """A channel with the same contents, which can be updated without changing this one."""
        return self.from_checkpoint(self.checkpoint())

    def is_available(self) -> bool:
        """Whether `get` has a value to give."""
        try:
            self.get()
        except EmptyChannelError:
            return False
        return True

    def consume(self) -> bool:
        """Called once a node that subscribes to it has run. Says whether the channel changed."""
        return False

    def finish(self) -> bool:
        """Called when only deferred nodes are left to run. Says whether the channel changed."""
        return False
