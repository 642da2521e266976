"""The channel of a key whose reducer takes a whole step's writes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from foldgraph._extras import is_langchain_message
from foldgraph.channels.base import MISSING, Value
from foldgraph.channels.binop import BinaryOperatorAggregate

__all__ = ["DeltaChannel"]

_ROLES = frozenset({"user", "human", "assistant", "ai", "system", "developer", "tool", "function"})


class DeltaChannel(BinaryOperatorAggregate[Value]):
    """Merges a step's writes with `reducer(current, writes)`.

    Messages among the writes get ids first, and in a list, dicts that spell one become messages.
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
            [] if current is MISSING else current, list(map(self._prepare, writes))
        )

    @staticmethod
    def _prepare(write: Any) -> Any:
        """`write` with an id for each message, so that the reducer need not make any up."""
        if _is_message_dict(write):
            return write if write.get("id") else write | {"id": _new_id()}
        if type(write) is list:
            return list(map(_with_id, write))
        return _with_id(write)


def _is_message_dict(item: Any) -> bool:
    role = item.get("role", item.get("type")) if type(item) is dict else None
    return isinstance(role, str) and role in _ROLES and "content" in item


def spells_message(item: Any) -> bool:
    """Whether a `DeltaChannel` takes `item` for a message, as it takes no string or pair."""
    return _is_message_dict(item) or is_langchain_message(item)


def _new_id() -> str:
    import uuid  # it would add a twentieth to the start of every program

    return str(uuid.uuid4())


def _with_id(item: Any) -> Any:
    if _is_message_dict(item):
        from foldgraph.channels._messages import as_messages

        return as_messages([item])[0]
    if is_langchain_message(item) and item.id is None:
        item.id = _new_id()
    return item
