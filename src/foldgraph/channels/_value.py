"""The common part of the built-in channels: one value, and a pure rule for the next one."""

from __future__ import annotations

import copy
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Self

from foldgraph.channels.base import MISSING, BaseChannel, Value
from foldgraph.errors import EmptyChannelError, InvalidUpdateError
from foldgraph.types import Overwrite


class RivalWrites(InvalidUpdateError):
    """A step wrote a key more often than its channel allows. The fold adds who did."""

    def __init__(self, key: str, *, overwrites: bool = False) -> None:
        super().__init__(f"{key!r} takes one {'Overwrite' if overwrites else 'write'} in a step")
        self.overwrites = overwrites


class ValueChannel(BaseChannel[Value, Any, Any]):
    """A channel that is fully described by `_fold`."""

    value: Any = MISSING

    @abstractmethod
    def _fold(self, current: Any, writes: Sequence[Any]) -> Any:
        """The value after a step with at least one write."""

    def _idle(self, current: Any) -> Any:
        """The value after a step without writes."""
        return current

    def _start(self) -> Any:
        """The value before any write."""
        return MISSING

    def update(self, values: Sequence[Any]) -> bool:
        """Take one step's writes, in fold order, and say whether the channel changed."""
        before = self.value
        self.value = self._fold(before, values) if values else self._idle(before)
        return bool(values) or self.value is not before

    def get(self) -> Value:
        """The current value. Raises `EmptyChannelError` if there is none."""
        if self.value is MISSING:
            raise EmptyChannelError(f"{self.key!r} has no value")
        value: Value = self.value
        return value

    def checkpoint(self) -> Any:
        """What to store for this channel."""
        return self.value

    def from_checkpoint(self, checkpoint: Any) -> Self:
        """A new channel that holds `checkpoint`, or a fresh one if that is `MISSING`."""
        channel = copy.copy(self)
        channel.value = self._start() if checkpoint is MISSING else checkpoint
        return channel

    def copy(self) -> Self:
        """A channel with the same value."""
        return copy.copy(self)


def only_write(key: str, writes: Sequence[Any]) -> Any:
    """The value of a step's single write, or of its single `Overwrite`."""
    if len(writes) > 1:
        overwrites = [write for write in writes if type(write) is Overwrite]
        if len(overwrites) != 1:
            raise RivalWrites(key, overwrites=bool(overwrites))
        writes = overwrites
    write = writes[0]
    return write.value if type(write) is Overwrite else write


def overwritten(write: Any) -> Any:
    """The value that `write` sets past a reducer, in any spelling; else `MISSING`."""
    if type(write) is Overwrite:
        return write.value
    if type(write) is dict:
        if len(write) == 1:
            return write.get("__overwrite__", MISSING)
        kind = write.get("type")
        if type(kind) is str and kind == "__overwrite__":
            return write.get("value", MISSING)
    return MISSING
