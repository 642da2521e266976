"""Every change of one key, and who made it."""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from foldgraph._codec import decode_plain
from foldgraph._reports import threads as reports
from foldgraph._reports.printable import Printable
from foldgraph._storage.checkpoint import RESERVED, Checkpoint
from foldgraph._text import Line
from foldgraph.analysis._edits import Path, id_of, key_edits
from foldgraph.analysis._encoded import content, split
from foldgraph.analysis._results import Cause, Change, Edit, Write
from foldgraph.analysis._steps import COMMAND, Timeline
from foldgraph.analysis._stored import Source, StoredThread, hint, read_thread
from foldgraph.constants import START


def why(source: Source, thread: str, key: str, *, item: str | int | None = None) -> list[Change]:
    """Every change of a key, oldest first, in subgraphs and abandoned forks too.

    Args:
        source: A saver, a SQLite path or a PostgreSQL URL.
        thread: The thread's id.
        key: The key of the state.
        item: Keeps only the edits of one list item or dict entry. A string is its id, dict key
            or value, or else a part of its id or text. An int is its position in the
            newest list.
    """
    return changes_of(Timeline(read_thread(source, thread)), key, item)


def changes_of(timeline: Timeline, key: str, item: str | int | None) -> list[Change]:
    """`why`, for a thread that has been read."""
    stored = timeline.thread
    changes, known = [], set[str]()
    for each in stored.outlines.values():
        checkpoint = stored.full(each)
        known.update(checkpoint.image)
        if change := _change(timeline, checkpoint, key):
            changes.append(change)
    if key not in (known := known - RESERVED):
        raise LookupError(f"Thread {stored.id!r} has no key {key!r}{hint(key, sorted(known))}")
    return _Changes(changes if item is None else _about(changes, stored, key, item))


class _Changes(Printable, list[Change]):
    """A list that prints as the command does."""

    def _lines(self, full: bool) -> Iterator[Line]:
        return reports.why(self, full)


def _change(timeline: Timeline, checkpoint: Checkpoint, key: str) -> Change | None:
    thread = timeline.thread
    parent = thread.parent(checkpoint)
    old = thread.full(parent).image.get(key) if parent else None
    new = checkpoint.image.get(key)
    if old == new:
        return None
    writers = list(dict.fromkeys(node for _, node, keys in checkpoint.writers if key in keys))
    cause = _cause(checkpoint, parent, writers, old, new)
    is_first = parent is None or parent.parent_id is None
    if checkpoint.ns and is_first and cause not in ("unknown", "migration"):
        # A subgraph starts from what it is passed. Only what its caller lacks is news.
        caller = timeline.caller(checkpoint)
        passed = thread.full(caller).image.get(key) if caller else None
        if passed and (START in writers or cause == "default"):
            edits = [] if cause == "default" else key_edits(key, passed, new)
            edits = [edit for edit in edits if edit.kind != "removed"]
            return _described(timeline, checkpoint, key, cause, writers, edits)
    return _described(timeline, checkpoint, key, cause, writers, key_edits(key, old, new))


def _described(
    timeline: Timeline,
    checkpoint: Checkpoint,
    key: str,
    cause: Cause,
    writers: list[str],
    edits: list[Edit],
) -> Change | None:
    if not edits:
        return None
    if cause == "unknown":
        writers = []
    elif writers:
        edits = attributed(edits, checkpoint, key)
    elif cause == "in-place":
        ran = tuple(dict.fromkeys(node for _, node, _ in checkpoint.writers))
        edits = [replace(edit, by=ran) for edit in edits]
    shared = writers and any(len(edit.by) > 1 for edit in edits)
    writes = writes_of(checkpoint, key) if shared else []
    return Change(timeline.step(checkpoint), cause, writers, edits, writes)


def _cause(
    checkpoint: Checkpoint,
    parent: Checkpoint | None,
    writers: list[str],
    old: bytes | None,
    new: bytes | None,
) -> Cause:
    if checkpoint.source == "migration":
        return "migration"
    ran = {node for _, node, _ in checkpoint.writers}
    whole_run = [None, START] in (
        list(each[:2]) for each in checkpoint.writers
    )  # durability="exit"
    if parent is None and checkpoint.step > 0 and not whole_run:
        return "unknown"
    if writers:
        if checkpoint.source == "update" or writers == [COMMAND]:
            return "edit"
        return "node" if writers != [START] else "caller" if checkpoint.ns else "input"
    if checkpoint.source == "update" and new is not None:
        return "edit"  # an imported one does not say as which node
    if old is None and (parent is None or ran or checkpoint.source == "input"):
        return "default"
    if new is None:
        return "cleared"
    return "in-place" if ran else "unknown"


def _about(changes: list[Change], thread: StoredThread, key: str, item: str | int) -> list[Change]:
    """The changes with only the edits of one item."""
    edits = [edit for change in changes for edit in change.edits]
    if isinstance(item, int):
        found = _at_position(edits, thread, key, item)
    else:
        found = [edit for edit in edits if item in _names(edit)] or [
            edit for edit in edits if any(item in text for text in _searched(edit))
        ]
    if not found:
        raise LookupError(f"No change of {key!r} concerns {item!r}. Try an id, or part of a text.")
    # An item with an id is followed through the edits in which it read differently.
    ids, chosen = {edit.id for edit in found} - {None}, set(map(id, found))
    narrowed = (
        replace(change, edits=[e for e in change.edits if e.id in ids or id(e) in chosen])
        for change in changes
    )
    return [change for change in narrowed if change.edits]


def _at_position(edits: list[Edit], thread: StoredThread, key: str, position: int) -> list[Edit]:
    blob = thread.full(thread.head).image.get(key)
    held = content(blob) if blob else None
    items = held.entries() if held and held.kind == "list" else []
    if not -len(items) <= position < len(items):
        raise LookupError(f"{key!r} has no position {position}: it holds {len(items)} list items.")
    item = decode_plain(items[position])
    if id_of(item) is not None:
        return [edit for edit in edits if edit.id == id_of(item)]
    return [edit for edit in edits if len(edit.path) > 1 and item in _versions(edit)]


def _versions(edit: Edit) -> list[Any]:
    return {"replaced": [edit.before, edit.after], "removed": [edit.before], "reordered": []}.get(
        edit.kind, [edit.after]
    )


def _names(edit: Edit) -> list[str]:
    """What an item is known by exactly: its dict keys, its id, or a plain value itself."""
    keys = [name for name in edit.path[1:] if isinstance(name, str)]
    return keys + [str(each) for each in (edit.id, *_versions(edit)) if isinstance(each, str | int)]


def _searched(edit: Edit) -> Iterator[str]:
    yield from _names(edit)
    yield from _texts(_versions(edit))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        value = [each for name, each in value.items() if name != "__class__"]
    if isinstance(value, list):
        for each in value:
            yield from _texts(each)
    elif value is not None:
        yield str(value)


# Which of the tasks of one step made which edit, judged by what each wrote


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
