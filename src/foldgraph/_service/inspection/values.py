"""Stored values as JSON that keeps their Python types, for the page to draw.

Whatever a browser reads back unchanged stays plain JSON. An object is a dict with a `__class__`
entry. Anything else is a dict with a `__type__` entry and one of these:

    {"__type__": "Decimal", "text": "1.50"}
    {"__type__": "tuple", "items": [1, 2]}
    {"__type__": "dict", "entries": [[2, "b"], [1, "a"]]}

A dict takes the last form if a browser would re-sort its keys, or mistake it for one of the others.
"""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from typing import Any

import msgpack

from foldgraph._codec import decode_plain
from foldgraph._codec.messages import LAYOUTS
from foldgraph._codec.standard import spread
from foldgraph._codec.wire import TEXT_ERRORS, Builder, Tag, damaged, read
from foldgraph.analysis import Edit
from foldgraph.analysis._encoded import content, key_and_value

_LARGEST_SAFE_INTEGER = 2**53 - 1
_KINDS = ("__class__", "__type__", "type", "role")


def exact(blob: bytes) -> Any:
    """The value in `blob`, in the form that this module describes."""
    try:
        return _leaf(read(blob, _BUILDERS, _list, _map))
    except (ValueError, TypeError, LookupError) as error:
        raise damaged("A stored value", error) from error


def from_plain(plain: Any) -> Any:
    """The same form for what `decode_plain` gave, which has lost all types but those of numbers."""
    if isinstance(plain, list):
        return list(map(from_plain, plain))
    if not isinstance(plain, dict):
        return _leaf(plain)
    fields = {name: from_plain(item) for name, item in plain.items()}
    return fields if isinstance(plain.get("__class__"), str) else _map(fields.items())


def exact_edits(
    edits: Iterable[Edit], olds: Sequence[bytes | None], new: bytes | None
) -> list[dict[str, Any]]:
    """The edits of one key, from one of `olds` to `new`, with values that keep their types.

    An `Edit` holds plain data, in which a tuple is a list. So each of its values is looked up
    again in the bytes that it came from.
    """
    parts = cache(_parts)

    def candidates(blob: bytes, path: Sequence[str | int]) -> Iterator[bytes]:
        if not path:
            yield blob
            return
        for part in parts(blob).get(path[0], ()):
            yield from candidates(part, path[1:])
        if isinstance(path[0], int):  # a replaced item may have moved
            yield from (item for items in parts(blob).values() for item in items)

    def find(blobs: Sequence[bytes | None], path: Sequence[str | int], plain: Any) -> Any:
        found = (each for blob in blobs if blob for each in candidates(blob, path))
        for each in found:
            if _reads_as(each, plain):
                return exact(each)
        return from_plain(plain)

    def shown(edit: Edit) -> dict[str, Any]:
        path = edit.path[1:]
        values = {"after": edit.after} if edit.kind == "extended" else {}
        if edit.kind in ("removed", "replaced"):
            values["before"] = find(olds, path, edit.before)
        if edit.kind in ("added", "replaced"):
            values["after"] = find([new], path, edit.after)
        return {"kind": edit.kind, "path": edit.path, "by": edit.by, "send": edit.send, **values}

    return list(map(shown, edits))


def texts_in(plain: Any) -> Iterator[str]:
    """The texts and numbers in a value, leaving out what only says which kind of thing it is."""
    if isinstance(plain, dict):
        plain = [item for name, item in plain.items() if name not in _KINDS]
    if isinstance(plain, list | tuple):
        for item in plain:
            yield from texts_in(item)
    elif isinstance(plain, str | int | float) and not isinstance(plain, bool):
        yield str(plain)


def _parts(blob: bytes) -> dict[str | int, list[bytes]]:
    """A container's encoded items, by their names in an edit's path. 1 and "1" share a name."""
    held = content(blob)
    if held is None or held.kind == "text":
        return {}
    if held.kind == "list":
        return {at: [item] for at, item in enumerate(held.entries())}
    parts: dict[str | int, list[bytes]] = {}
    for key, item in map(key_and_value, held.entries()):
        name = decode_plain(key)
        name = name if isinstance(name, str) else json.dumps(name, ensure_ascii=False)
        parts.setdefault(name, []).append(item)
    return parts


def _reads_as(blob: bytes, plain: Any) -> bool:
    return repr(decode_plain(blob)) == repr(plain)  # `==` takes 1 for 1.0


def _typed(name: str, **held: Any) -> dict[str, Any]:
    return {"__type__": name.rpartition(":")[2], **held}


def _leaf(value: Any) -> Any:
    """Containers arrive finished; what they hold directly may not be."""
    if isinstance(value, float) and (value.is_integer() or not math.isfinite(value)):
        return _typed("float", text=repr(value))
    if isinstance(value, int) and abs(value) > _LARGEST_SAFE_INTEGER:
        return _typed("int", text=str(value))
    if isinstance(value, bytes):
        return _typed("bytes", text=repr(value))
    return value


def _list(items: Iterable[Any]) -> list[Any]:
    return list(map(_leaf, items))


def _map(pairs: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
    entries = [(_leaf(key), _leaf(item)) for key, item in pairs]
    if all(_is_ordinary_key(key) for key, _ in entries):
        return dict(entries)
    return _typed("dict", entries=entries)


def _is_ordinary_key(key: Any) -> bool:
    return isinstance(key, str) and not key.isdigit() and key not in ("__type__", "__class__")


def _entries(mapping: dict[str, Any]) -> list[Any]:
    return list(mapping["entries"] if "__type__" in mapping else mapping.items())


def _object(name: str, *groups: dict[str, Any] | None) -> dict[str, Any]:
    fields = {str(key): item for group in groups if group for key, item in _entries(group)}
    return {"__class__": name} | fields


def _message(kind: int, mask: int, *values: Any) -> dict[str, Any]:
    name, fields = LAYOUTS[kind]
    return _object(name, dict(zip(fields, _list(values), strict=True)))


def _plain(tag: Tag, *parts: Any) -> Any:
    """What `decode_plain` makes of a marked value."""
    marked = [msgpack.ExtType(tag, b""), *parts]
    return decode_plain(msgpack.packb(marked, unicode_errors=TEXT_ERRORS))


def _as_text(name: str, tag: Tag) -> Callable[..., Any]:
    return lambda *parts: _typed(name, text=str(_plain(tag, *parts)))


def _clock(name: str, tag: Tag) -> Callable[..., Any]:
    return lambda text, fold, zone: _as_text(name, tag)(text, fold, zone and zone["text"])


_SHOW: dict[Tag, Callable[..., Any]] = {
    Tag.TUPLE: lambda *items: _typed("tuple", items=_list(items)),
    Tag.SET: lambda items: _typed("set", items=items),
    Tag.FROZENSET: lambda items: _typed("frozenset", items=items),
    Tag.DEQUE: lambda maxlen, items: _typed("deque", items=items),
    Tag.ORDERED_DICT: lambda held: _typed("OrderedDict", entries=_entries(held)),
    Tag.COUNTER: lambda held: _typed("Counter", entries=_entries(held)),
    Tag.DEFAULTDICT: lambda factory, held: _typed("defaultdict", entries=_entries(held)),
    Tag.NAMESPACE: partial(_object, "types:SimpleNamespace"),
    Tag.BIG_INT: _as_text("int", Tag.BIG_INT),
    Tag.COMPLEX: _as_text("complex", Tag.COMPLEX),
    Tag.RANGE: lambda *bounds: _typed("range", items=_list(bounds)),
    Tag.PATTERN: _as_text("Pattern", Tag.PATTERN),
    Tag.TEXT: lambda name, text: _typed(name, text=text),
    Tag.SECRET: lambda name, secret: _as_text(name, Tag.SECRET)(name, secret),
    Tag.DATE: _as_text("date", Tag.DATE),
    Tag.TIME: _clock("time", Tag.TIME),
    Tag.DATETIME: _clock("datetime", Tag.DATETIME),
    Tag.TIMEDELTA: _as_text("timedelta", Tag.TIMEDELTA),
    Tag.TIMEZONE: _as_text("timezone", Tag.TIMEZONE),
    Tag.ZONE: _as_text("ZoneInfo", Tag.ZONE),
    Tag.ENUM: lambda name, member, value: _typed(name, text=member, json=value),
    Tag.FLAG: lambda name, bits: _typed(name, text=str(bits)),
    Tag.NAMEDTUPLE: _object,
    Tag.DATACLASS: lambda name, fields, others, absent: _object(name, fields, others),
    Tag.MODEL: lambda name, fields, others, absent, unset, extra, private: _object(
        name, fields, others, extra
    ),
    Tag.SUBCLASS: lambda name, held, others: _object(name, {"value": _leaf(held)}, others),
    Tag.REGISTERED: lambda name, data: _object(name, {"value": _leaf(data)}),
    Tag.MESSAGE: _message,
}
_BUILDERS: dict[Tag, Builder] = {tag: spread(_SHOW.get(tag) or partial(_plain, tag)) for tag in Tag}
