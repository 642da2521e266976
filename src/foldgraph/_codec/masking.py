"""Blanking parts of an encoded value, without building its objects.

Whatever is not blanked keeps its bytes, so a patch still finds it in a checkpoint.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

from msgpack import ExtType, packb, unpackb

from foldgraph._codec.messages import LAYOUTS
from foldgraph._codec.wire import TEXT_ERRORS, Tag
from foldgraph._secrets import is_secret

MASK = "**********"

_SECRET, _MESSAGE, _MODEL = (
    ExtType(tag.value, b"") for tag in (Tag.SECRET, Tag.MESSAGE, Tag.MODEL)
)
_FIELDS_FROM = 3
"""A message's fields follow its mark, its layout, and which of them were set."""


class _Map(dict[Any, Any]):
    """It may be part of another map's key."""

    __hash__ = object.__hash__  # type: ignore[assignment]


def without_secrets(blob: bytes, known: Collection[str]) -> bytes:
    """Mask secret types, texts under a secret's name, and each of `known` in any text."""

    def masked(part: Any) -> Any:
        if type(part) is str:
            for secret in known:
                part = part.replace(secret, MASK)
        elif type(part) is _Map:
            named = [
                key for key, item in part.items() if type(item) is str and is_secret(key, item)
            ]
            part.update(dict.fromkeys(named, MASK))
        elif type(part) is tuple and part[:1] == (_SECRET,):
            return *part[:-1], MASK.encode() if type(part[-1]) is bytes else MASK
        return part

    return _rewritten(blob, masked)


def comparable(blob: bytes) -> bytes:
    """Blank the ids of LangChain's messages, which each run makes up, and sort dicts by key."""
    return _rewritten(blob, _comparable)


def _comparable(part: Any) -> Any:
    if type(part) is _Map:
        return _Map(sorted(part.items(), key=lambda entry: repr(entry[0])))
    if type(part) is tuple and part[:1] == (_MESSAGE,):
        at = _FIELDS_FROM + LAYOUTS[part[1]].fields.index("id")
        return *part[:2], 0, *part[_FIELDS_FROM:at], None, *part[at + 1 :]
    if type(part) is tuple and part[:1] == (_MODEL,) and "langchain_core.messages" in part[1]:
        mark, name, fields, others, absent, _, *rest = part
        return mark, name, fields | {"id": None}, others, absent, (), *rest
    return part


def _rewritten(blob: bytes, change: Callable[[Any], Any]) -> bytes:
    """`blob` with `change` applied to each of its parts, from the leaves up."""

    def walk(part: Any) -> Any:
        if type(part) is tuple:
            part = tuple(map(walk, part))
        elif type(part) is _Map:
            part = _Map(zip(part, map(walk, part.values()), strict=True))
        return change(part)

    tree = unpackb(
        blob,
        use_list=False,
        object_pairs_hook=_Map,
        strict_map_key=False,
        unicode_errors=TEXT_ERRORS,
    )
    return bytes(packb(walk(tree), unicode_errors=TEXT_ERRORS))
