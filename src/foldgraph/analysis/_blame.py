"""Which of the tasks of one step made which edit, judged by what each wrote."""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from foldgraph._codec import decode_plain
from foldgraph._storage.checkpoint import Checkpoint
from foldgraph.analysis._edits import Path, id_of
from foldgraph.analysis._encoded import split
from foldgraph.analysis._results import Edit, Write

_ABSENT = object()
_REMOVE_ALL = "__remove_all__"


def writes_of(checkpoint: Checkpoint, key: str | None = None) -> list[Write]:
    """The kept writes of the step that led to a full checkpoint, to one key or to all."""
    return [
        Write(node, written, decode_plain(blob), task if isinstance(task, int) else None)
        for task, node, writes in checkpoint.writes(read=lambda blob, _: split(blob))
        for written, blob in writes
        if key in (None, written)
    ]


def attributed(edits: Sequence[Edit], checkpoint: Checkpoint, key: str) -> list[Edit]:
    """The edits of a key that the step wrote, each with its author."""
    tasks = checkpoint.writers
    writers = tuple(dict.fromkeys(node for _, node, keys in tasks if key in keys))
    if len(tasks) == 1 or any(task is None and key in keys for task, _, keys in tasks):
        send = tasks[0][0] if isinstance(tasks[0][0], int) else None
        return [replace(edit, by=writers, send=send) for edit in edits]
    everyone = tuple(dict.fromkeys(node for _, node, _ in tasks))
    writes = writes_of(checkpoint, key)
    claims = _Claims(writes)
    found = []
    for edit in edits:
        author = claims.author(edit)
        if author is None and edit.after is not None and isinstance(edit.path[-1], int):
            # No write holds the item, so whoever ran may have edited it in place.
            found.append(replace(edit, by=everyone))
        elif author := author or (writes[0] if len(writes) == 1 else None):
            found.append(replace(edit, by=(author.node,), send=author.send))
        else:
            found.append(replace(edit, by=writers))
    return found


class _Claims:
    """What the writes hold at each path. An item that one accounts for is used up."""

    def __init__(self, writes: Sequence[Write]) -> None:
        self._overwrite = next((each for each in writes if _is_overwrite(each.value)), None)
        self._writes = writes
        self._indexes: dict[Path, dict[str, deque[Write]]] = {}

    def author(self, edit: Edit) -> Write | None:
        """The write that explains `edit`, if one does by itself."""
        if self._overwrite:
            return self._overwrite
        *above, last = edit.path
        if isinstance(last, int):
            return self._item_author(self._index(tuple(above)), edit)
        reaching = self._index(tuple(above)).get(f"key {last}", ()) if above else self._writes
        if len(reaching) == 1:
            return reaching[0]
        # Parts of a sum may equal it by chance; in a dict, the last write wins.
        equal = [each for each in reaching if above and _at(each.value, edit.path) == edit.after]
        return equal[-1] if equal else None

    def _item_author(self, index: dict[str, deque[Write]], edit: Edit) -> Write | None:
        if edit.kind == "removed":
            signs = [f"remove {edit.id}", f"remove {_REMOVE_ALL}", f"id {edit.id}"]
            return next((index[sign][0] for sign in signs if index.get(sign)), None)
        for sign in _signs(edit.after):
            if claimants := index.get(sign):
                # Of several versions of one item the last stands; equal new items come in order.
                return claimants[-1] if edit.kind == "replaced" else claimants.popleft()
        return None

    def _index(self, path: Path) -> dict[str, deque[Write]]:
        if path not in self._indexes:
            index = self._indexes[path] = {}
            for write in self._writes:
                for sign in _signs_within(_at(write.value, path)):
                    index.setdefault(sign, deque()).append(write)
        return self._indexes[path]


def _at(value: Any, path: Path) -> Any:
    """The part of a written value that lands at `path`."""
    for name in path[1:]:
        value = value.get(name, _ABSENT) if isinstance(value, dict) else _ABSENT
    return value


def _signs_within(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from (f"key {name}" for name in value)
    if value is not _ABSENT:
        for item in value if isinstance(value, list) else [value]:
            yield from _signs(item)


def _signs(item: Any) -> Iterator[str]:
    """What an item can be recognised by, surest first. A reducer may have converted it."""
    if isinstance(item, dict) and item.get("type") == "remove":
        yield f"remove {id_of(item)}"
        return
    yield f"whole {json.dumps(item)}"
    if id_of(item) is not None:
        yield f"id {id_of(item)}"
    if isinstance(item, dict):
        item = item.get("content")
    elif isinstance(item, list) and len(item) == 2:  # a message as (role, content)
        item = item[1]
    if isinstance(item, str | list):
        yield f"content {json.dumps(item)}"


def _is_overwrite(value: Any) -> bool:
    return isinstance(value, dict) and (
        value.get("__class__") == "foldgraph.types:Overwrite" or list(value) == ["__overwrite__"]
    )
