"""What a store returns, and how it is configured."""

from __future__ import annotations

import builtins
from datetime import datetime
from typing import Any

from typing_extensions import TypedDict

from foldgraph._codec.registry import register_type
from foldgraph.store.base.embed import Embed


class Item:
    """A stored value with its address and times."""

    __slots__ = ("namespace", "key", "value", "created_at", "updated_at")

    def __init__(
        self,
        *,
        value: builtins.dict[str, Any],
        key: str,
        namespace: tuple[str, ...],
        created_at: datetime | str,
        updated_at: datetime | str,
    ) -> None:
        self.namespace = tuple(namespace)
        self.key = key
        self.value = value
        self.created_at = _as_datetime(created_at)
        self.updated_at = _as_datetime(updated_at)

    def dict(self) -> builtins.dict[str, Any]:
        """The item as plain data, with its times in ISO format."""
        return {
            "namespace": list(self.namespace),
            "key": self.key,
            "value": self.value,
            "created_at": self.created_at.isoformat(),
            "updated_at": self.updated_at.isoformat(),
        }

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Item):
            return NotImplemented
        return all(getattr(self, name) == getattr(other, name) for name in Item.__slots__)

    def __hash__(self) -> int:
        return hash((self.namespace, self.key))

    def __repr__(self) -> str:
        return f"Item({', '.join(f'{name}={value!r}' for name, value in self.dict().items())})"


class SearchItem(Item):
    """An item that a search found. `score` is its similarity to the query, if one was ranked."""

    __slots__ = ("score",)

    def __init__(
        self,
        namespace: tuple[str, ...],
        key: str,
        value: builtins.dict[str, Any],
        created_at: datetime | str,
        updated_at: datetime | str,
        score: float | None = None,
    ) -> None:
        super().__init__(
            value=value, key=key, namespace=namespace, created_at=created_at, updated_at=updated_at
        )
        self.score = score

    def dict(self) -> builtins.dict[str, Any]:
        """The item as plain data, with its score."""
        return {**super().dict(), "score": self.score}


def _make_storable(cls: type[Item]) -> None:
    """Nodes put what a search found into the state."""
    name = f"foldgraph.store.base:{cls.__name__}"
    register_type(cls, encode=cls.dict, decode=lambda fields: cls(**fields), name=name)


_make_storable(Item)
_make_storable(SearchItem)


def _as_datetime(moment: datetime | str) -> datetime:
    return datetime.fromisoformat(moment) if isinstance(moment, str) else moment


class IndexConfig(TypedDict, total=False):
    """Turns on search by meaning.

    `embed` maps texts to vectors of length `dims`. `fields` lists the paths of the texts to embed
    in each value; the default, `["$"]`, embeds the whole value as JSON.
    """

    dims: int
    embed: Embed | str
    fields: list[str] | None


class TTLConfig(TypedDict, total=False):
    """When items expire. Times are in minutes.

    An item lives for `default_ttl` after its last write, or its last read unless `refresh_on_read`
    is false. It is then removed by the next sweep; `omit_expired` hides it in the meantime.
    """

    refresh_on_read: bool
    omit_expired: bool
    default_ttl: float | None
    sweep_interval_minutes: float | None
