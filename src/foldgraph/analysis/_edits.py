"""The differences between two encoded values. Only what differs is decoded."""

from __future__ import annotations

import json
from bisect import bisect
from collections.abc import Iterator
from typing import Any

import msgpack

from foldgraph._codec import decode_plain
from foldgraph.analysis._encoded import Content, content, key_and_value
from foldgraph.analysis._results import Edit

Path = tuple[str | int, ...]

_NONE = msgpack.packb(None)


def key_edits(key: str, old: bytes | None, new: bytes | None) -> list[Edit]:
    """How a key changed. A list or dict that comes or goes does so item by item."""
    if old == new:
        return []
    if old in (None, _NONE) and (empty := _emptied(new)):
        old = empty
    elif new in (None, _NONE) and (empty := _emptied(old)):
        new = empty
    return list(_edits((key,), old, new))


def id_of(item: Any) -> str | int | None:
    """The `id` of a message, dict or object."""
    found = item.get("id") if isinstance(item, dict) else None
    return found if isinstance(found, str | int) else None


def _emptied(blob: bytes | None) -> bytes | None:
    """An empty list or dict, if `blob` is a plain one with something in it."""
    held = content(blob) if blob else None
    if held is None or held.label or held.kind == "text" or not held.body:
        return None
    return bytes(msgpack.packb([] if held.kind == "list" else {}))


def _edits(path: Path, old: bytes | None, new: bytes | None) -> Iterator[Edit]:
    if old is None or new is None:
        before, after = (blob and decode_plain(blob) for blob in (old, new))
        yield Edit("added" if old is None else "removed", path, before, after)
        return
    inner: list[Edit] = []
    was, now = content(old), content(new)
    if was and now and (was.kind, was.label) == (now.kind, now.label):
        compare = {"list": _list_edits, "dict": _dict_edits, "text": _text_edits}[was.kind]
        inner += compare(path, was, now)
    yield from inner or [_replaced(path, decode_plain(old), decode_plain(new))]


def _replaced(path: Path, before: Any, after: Any, id: str | int | None = None) -> Edit:
    details: tuple[Edit, ...] = ()
    alike = type(before) is type(after) is dict and before.keys() & after.keys()
    if alike and before != after and before.get("__class__") == after.get("__class__"):
        # Packed again as plain data, a message's fields have names.
        details = tuple(_edits((), _packed(before), _packed(after)))
    return Edit("replaced", path, before, after, id, details)


def _packed(plain: Any) -> bytes:
    return bytes(msgpack.packb(plain, default=str))  # `default` is for an int beyond 64 bits


def _text_edits(path: Path, was: Content, now: Content) -> Iterator[Edit]:
    if was.body and len(now.body) > len(was.body) and now.blob.startswith(was.body, now.start):
        added = bytes(now.body[len(was.body) :])
        yield Edit("extended", path, after=added.decode(errors="backslashreplace"))


def _differing(was: Content, now: Content) -> tuple[int, list[bytes], list[bytes]]:
    """The entries between the start and the end that both share, and the position of the first."""
    size, position = was.shared_start(now)
    olds, news = was.entries(size), now.entries(size)
    while olds and news and olds[-1] == news[-1]:
        del olds[-1], news[-1]
    return position, olds, news


def _dict_edits(path: Path, was: Content, now: Content) -> Iterator[Edit]:
    _, old_entries, new_entries = _differing(was, now)
    same = set(old_entries).intersection(new_entries)
    olds = dict(key_and_value(entry) for entry in old_entries if entry not in same)
    news = dict(key_and_value(entry) for entry in new_entries if entry not in same)
    for key in olds | news:
        name = decode_plain(key)
        name = name if isinstance(name, str) else json.dumps(name, ensure_ascii=False)
        yield from _edits((*path, name), olds.get(key), news.get(key))
    if same and not (olds or news):
        yield Edit("reordered", path)


def _list_edits(path: Path, was: Content, now: Content) -> Iterator[Edit]:
    first, old_items, new_items = _differing(was, now)
    kept = _kept(old_items, new_items)
    staying = set(kept.values())
    olds = {at: decode_plain(item) for at, item in enumerate(old_items) if at not in staying}
    news = {at: decode_plain(item) for at, item in enumerate(new_items) if at not in kept}
    replacing = _replacing(olds, news)
    for at in sorted(olds.keys() - replacing.values()):
        yield Edit("removed", (*path, first + at), before=olds[at], id=id_of(olds[at]))
    for at, item in news.items():
        if at in replacing:
            yield _replaced((*path, first + at), olds[replacing[at]], item, id_of(item))
        else:
            yield Edit("added", (*path, first + at), after=item, id=id_of(item))
    origins = [origin for _, origin in sorted((kept | replacing).items())]
    if origins != sorted(origins):
        yield Edit("reordered", path)


def _kept(olds: list[bytes], news: list[bytes]) -> dict[int, int]:
    """The old position of each new item that is there unchanged. Equal items keep their order."""
    places: dict[bytes, list[int]] = {}
    for at, item in enumerate(olds):
        places.setdefault(item, []).append(at)
    kept, last = {}, -1
    for at, item in enumerate(news):
        if free := places.get(item):
            kept[at] = last = free.pop(bisect(free, last) % len(free))
    return kept


def _replacing(olds: dict[int, Any], news: dict[int, Any]) -> dict[int, int]:
    """The old position that each new item takes over: by id, or without ids by position."""
    by_id = {id_of(item): at for at, item in olds.items() if id_of(item) is not None}
    replacing = {}
    for at, item in news.items():
        if id_of(item) in by_id:
            replacing[at] = by_id.pop(id_of(item))
        elif id_of(item) is None and at in olds and id_of(olds[at]) is None:
            replacing[at] = at
    return replacing
