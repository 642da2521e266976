"""The contract of a cache."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Generic, Protocol, TypeVar

from foldgraph._codec import decode, encode, seal, unseal
from foldgraph.errors import CorruptDataError

__all__ = ["BaseCache", "FullKey", "Namespace", "ValueT"]

ValueT = TypeVar("ValueT")
Namespace = tuple[str, ...]
FullKey = tuple[Namespace, str]


class Serializer(Protocol):
    """Turns a value into the name of a format and bytes, and back."""

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        """Encode a value."""

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        """Decode what `dumps_typed` returned."""


class _Codec:
    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        return "foldgraph", seal(encode(obj, "cached result"))

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        kind, blob = data
        if kind != "foldgraph":
            raise CorruptDataError(f"A cached result was written by another serde, as {kind!r}")
        return decode(unseal(blob), "cached result")


class BaseCache(ABC, Generic[ValueT]):
    """Values by namespace and key. `serde` encodes them; the default is foldgraph's codec."""

    serde: Serializer = _Codec()

    def __init__(self, *, serde: Serializer | None = None) -> None:
        if serde is not None:
            self.serde = serde

    @abstractmethod
    def get(self, keys: Sequence[FullKey]) -> dict[FullKey, ValueT]:
        """The values of those keys that are cached and have not expired."""

    @abstractmethod
    async def aget(self, keys: Sequence[FullKey]) -> dict[FullKey, ValueT]:
        """The async form of `get`."""

    @abstractmethod
    def set(self, pairs: Mapping[FullKey, tuple[ValueT, float | None]]) -> None:
        """Cache each key's value for a number of seconds, or for ever if that is None."""

    @abstractmethod
    async def aset(self, pairs: Mapping[FullKey, tuple[ValueT, float | None]]) -> None:
        """The async form of `set`."""

    @abstractmethod
    def clear(self, namespaces: Sequence[Namespace] | None = None) -> None:
        """Forget the values in exactly these namespaces, or all values."""

    @abstractmethod
    async def aclear(self, namespaces: Sequence[Namespace] | None = None) -> None:
        """The async form of `clear`."""
