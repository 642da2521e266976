"""Folding messages into a conversation. It loads only in a program that has such a key."""

import functools
import operator
import threading
import uuid
from collections.abc import Mapping, Sequence
from typing import Any, Final, Literal, TypeAlias

from foldgraph._extras import needs_extra
from foldgraph._state.copying import same
from foldgraph.channels._reducer import folds_with
from foldgraph.channels.base import MISSING

with needs_extra("langchain", "A list of messages"):
    from langchain_core.messages import (
        BaseMessage,
        BaseMessageChunk,
        MessageLikeRepresentation,
        RemoveMessage,
        convert_to_messages,
        convert_to_openai_messages,
        message_chunk_to_message,
    )

Messages: TypeAlias = Sequence[MessageLikeRepresentation] | MessageLikeRepresentation

REMOVE_ALL_MESSAGES: Final = "__remove_all__"
"""`RemoveMessage(id=REMOVE_ALL_MESSAGES)` removes every message before it."""


_id_of = operator.attrgetter("id")


@functools.cache
def _is_whole_message(kind: type) -> bool:
    return issubclass(kind, BaseMessage) and not issubclass(kind, BaseMessageChunk)


def as_messages(given: Any) -> list[BaseMessage]:
    messages = list(given) if isinstance(given, list) else [given]
    if not all(map(_is_whole_message, set(map(type, messages)))):
        messages = [message_chunk_to_message(each) for each in convert_to_messages(messages)]
    if not all(map(_id_of, messages)):
        for message in messages:
            if message.id is None:
                message.id = str(uuid.uuid4())
    return messages


def input_message_id(run_id: str | uuid.UUID, key: str, index: int) -> str:
    """The id of the message at `index` under `key` in a run's input, if it has none of its own.

    A run gives such ids if its config has a UUID as `configurable["run_id"]`, as on a server.
    """
    return str(uuid.uuid5(uuid.UUID(str(run_id)), f"input:{key}:{index}"))


def with_input_id(item: Any, id: str, taken: Mapping[Any, Any]) -> Any:
    """An `item` of the input, given `id` if it spells a message that has none.

    If a `run_id` is used again, a message whose id is taken by a different one in `taken` is
    left to get a random id, so that it replaces nothing.
    """
    try:
        [message] = convert_to_messages([item])
    except (ValueError, KeyError, NotImplementedError):
        return item  # the reducer will say what is wrong with it
    if message.id is not None:
        return item
    if taken.get(id, message).content != message.content:
        return item
    if isinstance(item, dict) and "lc" not in item:
        return {**item, "id": id}
    return message.model_copy(update={"id": id})


def _add_messages(current: Any, writes: Sequence[Any]) -> list[BaseMessage]:
    if any(write is None for write in writes):
        raise ValueError("None is not a message. To add none, write [] or leave the key out.")
    merged = as_messages([] if current is None else current)
    batches = [as_messages(write) for write in writes]
    new = [message for batch in batches for message in batch]
    fresh = {message.id for message in new if message.type != "remove"}
    if len(fresh) == len(new) and fresh.isdisjoint(map(_id_of, merged)):
        return merged + new
    return _replaced_and_removed(merged, batches)


class _Conversation:
    """`_add_messages` for one run. It remembers the ids, so that appending need not read them."""

    _FOLDS_BEFORE_INDEXING = 2
    """A turn of a chat folds just twice, which would not repay the index."""

    def __init__(self) -> None:
        self._folds = 0
        self._messages: list[BaseMessage] = []
        # Their ids, and their addresses too: an old message may come back under another id.
        self._known: set[str | int | None] = set()
        self._lock = threading.Lock()  # the routers of parallel tasks fold too

    def __call__(self, current: Any, writes: Sequence[Any]) -> list[BaseMessage]:
        self._folds += 1
        is_plain = type(current) is list and all(type(write) is list for write in writes)
        if is_plain and self._folds > self._FOLDS_BEFORE_INDEXING:
            writes = [as_messages(write) for write in writes]
            new = [message for write in writes for message in write]
            marks = self._marks([message for message in new if message.type != "remove"])
            with self._lock:
                is_indexed = len(marks) == 2 * len(new) and self._follow(current)
                if is_indexed and self._known.isdisjoint(marks):
                    return [*current, *new]
        return _add_messages(None if current is MISSING else current, writes)

    def _follow(self, current: list[Any]) -> bool:
        """Index `current`, if it is the list that was indexed last, or a longer one."""
        added = as_messages(current[len(self._messages) :])
        self._messages += added
        self._known |= self._marks(added)
        if same(current, self._messages):
            return True
        self._folds, self._messages, self._known = 0, [], set()
        return False

    @staticmethod
    def _marks(messages: Sequence[BaseMessage]) -> set[str | int | None]:
        return {*map(_id_of, messages), *map(id, messages)}


def _replaced_and_removed(
    merged: list[BaseMessage], batches: Sequence[list[BaseMessage]]
) -> list[BaseMessage]:
    places = {message.id: place for place, message in enumerate(merged)}
    removed: set[str | None] = set()
    for batch in batches:
        for message in batch:
            if not isinstance(message, RemoveMessage):
                removed.discard(message.id)
                place = places.setdefault(message.id, len(merged))
                merged[place : place + 1] = [message]
            elif message.id == REMOVE_ALL_MESSAGES:
                merged, places = [], {}
            elif message.id in places:
                removed.add(message.id)
            else:
                raise ValueError(
                    f"Attempting to delete a message with an ID that doesn't exist "
                    f"({message.id!r}). Take the id from a message in the state."
                )
        if removed:
            merged = [message for message in merged if message.id not in removed]
            places = {message.id: place for place, message in enumerate(merged)}
            removed.clear()
    return merged


def _with_ids(write: Any) -> Any:
    """`write` as streams show it: each message has its id, and only dicts stay as they are."""
    given = write if isinstance(write, list) else [write]
    shown = [
        {**each, "id": message.id} if isinstance(each, dict) and "lc" not in each else message
        for each, message in zip(given, as_messages(given), strict=True)
    ]
    return shown if isinstance(write, list) else shown[0]


@folds_with(_add_messages, prepare=_with_ids, indexed=_Conversation)
def add_messages(
    left: Messages | None = None,
    right: Messages | None = None,
    *,
    format: Literal["langchain-openai"] | None = None,
) -> Any:
    """Append the messages of `right` to `left`; one with a known id replaces its namesake.

    Strings, `(role, text)` pairs and dicts become messages, each message gets an id, and a
    `RemoveMessage` deletes. `add_messages(format="langchain-openai")` is a reducer that also
    brings contents into OpenAI's form.
    """
    if format not in (None, "langchain-openai"):
        raise ValueError(f"format must be 'langchain-openai' or None, not {format!r}")
    if left is None and right is None:
        return functools.partial(add_messages, format=format)
    merged = _add_messages(left, [right])
    if format:
        return convert_to_messages(convert_to_openai_messages(merged, include_id=True))
    return merged


def add_batches(current: Any, writes: Sequence[Any]) -> list[BaseMessage]:
    """`add_messages` as a `DeltaChannel`'s reducer. Removing an unknown id does nothing."""
    merged = as_messages(current or [])
    new = [message for write in writes for message in as_messages(write)]
    known = {REMOVE_ALL_MESSAGES, *map(_id_of, merged)}
    kept = []
    for message in new:
        if message.type != "remove" or message.id in known:
            kept.append(message)
            known.add(message.id)
    places = [at for at, message in enumerate(kept) if message.id == REMOVE_ALL_MESSAGES]
    if places:
        return add_batches([], [kept[places[-1] + 1 :]])
    return _replaced_and_removed(merged, [kept])
