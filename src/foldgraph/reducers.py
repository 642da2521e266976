"""Ready reducers, for `Annotated[T, reducer]`. None of them edits its arguments."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from typing import Any, cast, overload

from foldgraph.channels._reducer import FoldAll, Reducer, folds_with

__all__ = ["append", "append_unique", "deep_merge", "keep_last", "merge_dicts", "replace_by_id"]

_Key = str | Callable[[Any], Any]


def _items(current: Any, writes: Sequence[Any]) -> Iterator[Any]:
    yield from current or ()
    for write in writes:
        if isinstance(write, list):
            yield from write
        else:
            yield write


def _append(current: Any, writes: Sequence[Any]) -> list[Any]:
    return list(_items(current, writes))


@folds_with(_append)
def append(current: list[Any] | None, write: Any) -> list[Any]:
    """Add an item, or each item of a list."""
    return _append(current, [write])


def keep_last(count: int) -> Reducer:
    """A reducer that appends like `append`, then keeps the last `count` items."""
    if not isinstance(count, int) or count < 1:
        raise ValueError(f"keep_last needs a count of 1 or more, as in keep_last(10): {count!r}")
    return _reducer(f"keep_last({count})", lambda *step: _append(*step)[-count:])


def _append_unique(current: Any, writes: Sequence[Any], key: _Key | None = None) -> list[Any]:
    first: dict[Hashable, Any] = {}
    for item in _items(current, writes):
        first.setdefault(_hashable(item if key is None else _key_of(item, key)), item)
    return list(first.values())


@overload
def append_unique(current: list[Any] | None, write: Any) -> list[Any]: ...
@overload
def append_unique(*, key: _Key) -> Reducer: ...
@folds_with(_append_unique)
def append_unique(current: Any = None, write: Any = None, *, key: _Key | None = None) -> Any:
    """Add the items that the list does not hold yet.

    `append_unique(key="url")` compares by a field, and `append_unique(key=str.lower)` by the
    result of a function.
    """
    if key is not None and current is None and write is None:
        return _reducer("append_unique", functools.partial(_append_unique, key=key))
    return _append_unique(current, [write], key)


def _replace_by_id(current: Any, writes: Sequence[Any], key: _Key = "id") -> list[Any]:
    return list({_hashable(_key_of(item, key)): item for item in _items(current, writes)}.values())


@overload
def replace_by_id(current: list[Any] | None, write: Any) -> list[Any]: ...
@overload
def replace_by_id(*, key: _Key) -> Reducer: ...
@folds_with(_replace_by_id)
def replace_by_id(current: Any = None, write: Any = None, *, key: _Key = "id") -> Any:
    """Put each dict or object in the place of the one with the same `id`, or else at the end.

    `replace_by_id(key="sku")` uses another field, or the result of a function.
    """
    if current is None and write is None:
        return _reducer("replace_by_id", functools.partial(_replace_by_id, key=key))
    return _replace_by_id(current, [write], key)


def _merge_dicts(current: Any, writes: Sequence[Any]) -> dict[Any, Any]:
    merged = dict(current or {})
    for write in writes:
        merged.update(_mapping(write))
    return merged


@folds_with(_merge_dicts)
def merge_dicts(current: Mapping[Any, Any] | None, write: Mapping[Any, Any]) -> dict[Any, Any]:
    """Set the keys that `write` has, and keep the others."""
    return _merge_dicts(current, [write])


def _deep_merge(current: Any, writes: Sequence[Any]) -> dict[Any, Any]:
    merged = dict(current or {})
    nested: dict[Any, list[Any]] = {}
    for write in writes:
        for name, value in _mapping(write).items():
            if isinstance(value, Mapping) and isinstance(merged.get(name), Mapping):
                nested.setdefault(name, []).append(value)
            else:
                merged[name] = value
                nested.pop(name, None)
    return merged | {name: _deep_merge(merged[name], more) for name, more in nested.items()}


@folds_with(_deep_merge)
def deep_merge(current: Mapping[Any, Any] | None, write: Mapping[Any, Any]) -> dict[Any, Any]:
    """Like `merge_dicts`, but where both sides hold a dict, merge those too."""
    return _deep_merge(current, [write])


def _reducer(name: str, fold_all: FoldAll) -> Reducer:
    @folds_with(fold_all)
    def reducer(current: Any, write: Any) -> Any:
        return fold_all(current, [write])

    reducer.__name__ = reducer.__qualname__ = name
    return reducer


def _mapping(write: Any) -> Mapping[Any, Any]:
    if not isinstance(write, Mapping):
        raise TypeError(f"Only a dict can be merged, not {write!r:.80}")
    return write


def _key_of(item: Any, key: _Key) -> Any:
    if callable(key):
        return key(item)
    found = item.get(key) if isinstance(item, Mapping) else getattr(item, key, None)
    if found is None:
        raise ValueError(f"{item!r:.80} has no {key!r}. Give it one, or choose another with key=.")
    return found


class _ByEquality:
    """Stands in a set for an object that can be compared but not hashed."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        # Equal Pydantic models have equal text fields; of other classes nothing is known.
        parts = vars(self.value).values() if hasattr(self.value, "model_fields_set") else ()
        return hash(frozenset(part for part in parts if isinstance(part, str)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ByEquality) and bool(self.value == other.value)


def _hashable(value: Any) -> Hashable:
    if isinstance(value, Mapping):
        return dict, frozenset((name, _hashable(item)) for name, item in value.items())
    if isinstance(value, list | tuple):
        return isinstance(value, list), *map(_hashable, value)
    if isinstance(value, set):
        return frozenset(value)
    with contextlib.suppress(TypeError):
        hash(value)
        return cast(Hashable, value)
    if is_dataclass(value):
        compared = [getattr(value, field.name) for field in fields(value) if field.compare]
        return id(type(value)), _hashable(compared)
    return _ByEquality(value)
