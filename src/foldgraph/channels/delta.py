"""The channel of a key whose reducer takes a whole step's writes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from foldgraph.channels.base import MISSING, Value
from foldgraph.channels.binop import BinaryOperatorAggregate

__all__ = ["DeltaChannel"]


class DeltaChannel(BinaryOperatorAggregate[Value]):
    """Merges a step's writes with `reducer(current, writes)`.

    Every key is stored as deltas, and rewritten whole when that pays, so `snapshot_frequency`
    has nothing left to tune.
    """

    def __init__(
        self,
        reducer: Callable[[Any, Sequence[Any]], Value],
        typ: Any = None,
        *,
        snapshot_frequency: int = 100,
    ) -> None:
        super().__init__(typ, reducer)
        self.reducer = reducer
        self.snapshot_frequency = snapshot_frequency
        self._fold_all = lambda current, writes: reducer(
            [] if current is MISSING else current, list(writes)
        )
