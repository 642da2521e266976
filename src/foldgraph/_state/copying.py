"""Copying and comparing values of any kind, without ever failing."""

import copy
import io
from typing import Any

_ATOMS = frozenset({str, int, float, bool, bytes, type(None)})
_BYTES_PER_ITEM = 16_384
"""Past this, a new copy is cheaper than a look at the old one, as it shares text and bytes."""


def detached(value: Any, *, objects: bool = True) -> Any:
    """A deep copy that shares only the parts that cannot be copied, such as a lock.

    Without `objects`, only plain lists, dicts and sets are copied.
    """
    try:
        return _detached(value, {}, objects)
    except RecursionError:
        return copy.copy(value)


def _detached(value: Any, copies: dict[int, Any], objects: bool) -> Any:
    kind = type(value)
    if kind in _ATOMS:
        return value
    if id(value) in copies:
        return copies[id(value)]
    if kind is list:
        items = copies[id(value)] = list[Any]()
        items.extend(_detached(item, copies, objects) for item in value)
        return items
    if kind is dict:
        entries = copies[id(value)] = dict[Any, Any]()
        entries.update((key, _detached(item, copies, objects)) for key, item in value.items())
        return entries
    try:
        return copy.deepcopy(value) if objects or kind is set else value
    except Exception:
        return value


class Spare:
    """A deep copy that can tell whether it has been edited. `==` may be blind to that."""

    def __init__(self, value: Any) -> None:
        self.value = detached(value)
        self._made = self._image()

    def is_whole(self) -> bool:
        """Whether it is known to be as it was made."""
        return self._made is not None and self._image() == self._made

    def _image(self) -> bytes | None:
        import pickle  # only as a quick walk: the bytes are never loaded

        try:
            image = _Bounded(_BYTES_PER_ITEM * (len(self.value) + 1))
            pickle.dump(self.value, image)
        except Exception:
            return None
        return image.getvalue()


class _Bounded(io.BytesIO):
    def __init__(self, most: int) -> None:
        self._most = most

    def write(self, data: Any) -> int:
        if self.tell() + len(data) > self._most:
            raise OverflowError
        return super().write(data)


def same(one: Any, other: Any) -> bool:
    """Whether two values are known to be equal. Arrays, for one, refuse to say."""
    try:
        return one is other or (type(one) is type(other) and bool(one == other))
    except Exception:
        return False
