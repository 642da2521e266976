"""Events that hold a thread's state, stored as references to the checkpoints that hold it already.

Stored whole, the `values` events of a conversation would grow with the square of its length. So
such an event is kept as a template: a list of pieces of JSON text, and of `[checkpoint id, key]`
pairs that stand for the JSON of a key's value. A live reader is given the full text.
"""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Container, Mapping
from typing import Any, NamedTuple, TypeAlias

from pydantic import BaseModel

from foldgraph import analysis
from foldgraph._runs.wire import to_json
from foldgraph.checkpoint._saver import Saver
from foldgraph.errors import UnknownClassError

_TEMPLATE = "@"  # no JSON begins with it
_WORTH_A_REFERENCE = 200


class _Piece(NamedTuple):
    """Some JSON text, and where else it can be found."""

    text: str
    source: tuple[str, str] | None = None


Pieces: TypeAlias = list[_Piece]


class Written(NamedTuple):
    """An event's data as readers get it, and as it is stored."""

    text: str
    stored: str

    @classmethod
    def whole(cls, data: Any) -> Written:
        text = to_json(data)
        return cls(text, text)


class References:
    """Writes the events of one attempt. `stored_keys` are those that checkpoints keep."""

    def __init__(self, stored_keys: Container[str]) -> None:
        self._stored_keys = stored_keys
        self._in_checkpoints: dict[str, _Piece] = {}
        self._texts: dict[str, tuple[Any, str]] = {}

    def state(self, values: Any, checkpoint_id: str | None) -> Written:
        """A state. If `checkpoint_id` is given, `values` must be exactly what that one holds."""
        self._texts = {}
        return _written(self._of_state(values, checkpoint_id))

    def around_state(self, data: Mapping[str, Any], *path: str) -> Written:
        """An event that has at `path` the state of the step that is about to begin."""
        return _written(self._of_object(data, path))

    def step_began(self) -> None:
        """From now on, nodes may have edited the objects whose text is remembered."""
        self._texts = {}

    def _of_object(self, data: Any, path: tuple[str, ...]) -> Pieces:
        if not path:
            return self._of_state(data, None)
        return _joined(
            {
                key: self._of_object(item, path[1:]) if key == path[0] else [_Piece(to_json(item))]
                for key, item in data.items()
            }
        )

    def _of_state(self, state: Any, checkpoint_id: str | None) -> Pieces:
        if isinstance(state, BaseModel):
            state = dict(state)
        elif dataclasses.is_dataclass(state):
            state = {each.name: getattr(state, each.name) for each in dataclasses.fields(state)}
        if not (isinstance(state, dict) and all(type(key) is str for key in state)):
            return [_Piece(to_json(state))]
        return _joined({key: [self._of_key(key, state[key], checkpoint_id)] for key in state})

    def _of_key(self, key: str, value: Any, checkpoint_id: str | None) -> _Piece:
        if key not in self._texts or self._texts[key][0] is not value:
            self._texts[key] = value, to_json(value)
        text = self._texts[key][1]
        if checkpoint_id and key in self._stored_keys and len(text) >= _WORTH_A_REFERENCE:
            self._in_checkpoints[key] = _Piece(text, (checkpoint_id, key))
        known = self._in_checkpoints.get(key)
        return known if known and known.text == text else _Piece(text)


def _joined(members: Mapping[str, Pieces]) -> Pieces:
    pieces = [_Piece("{")]
    for key, value in members.items():
        pieces += [_Piece(f"{',' if len(pieces) > 1 else ''}{to_json(key)}:"), *value]
    return [*pieces, _Piece("}")]


def _written(pieces: Pieces) -> Written:
    text = "".join(piece.text for piece in pieces)
    if not any(piece.source for piece in pieces):
        return Written(text, text)
    return Written(text, _TEMPLATE + json.dumps([each.source or each.text for each in pieces]))


class Resolver:
    """Gives the stored events of one thread their text back. It blocks."""

    def __init__(self, saver: Saver, thread_id: str) -> None:
        self._saver, self._thread_id = saver, thread_id
        self._loaded: tuple[str, Mapping[str, Any]] = ("", {})

    def text(self, stored: str) -> str | None:
        """`None` if the event's checkpoint has been pruned."""
        if not stored.startswith(_TEMPLATE):
            return stored
        texts = []
        for piece in json.loads(stored[1:]):
            if not isinstance(piece, str):
                checkpoint_id, key = piece
                if self._loaded[0] != checkpoint_id:
                    self._loaded = checkpoint_id, self._values(checkpoint_id)
                if key not in self._loaded[1]:
                    return None
                piece = to_json(self._loaded[1][key])
            texts.append(piece)
        return "".join(texts)

    def _values(self, checkpoint_id: str) -> Mapping[str, Any]:
        place = {"thread_id": self._thread_id, "checkpoint_id": checkpoint_id}
        try:
            found = self._saver.get_tuple({"configurable": place})
        except UnknownClassError:  # this process lacks the graph's code
            return analysis.show(self._saver, self._thread_id, checkpoint_id).values
        return found.checkpoint["channel_values"] if found else {}
