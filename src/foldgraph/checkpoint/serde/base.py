"""What a saver expects of a serializer."""

from typing import Any, Protocol, runtime_checkable

from foldgraph._codec.ciphers import CipherProtocol

__all__ = ["CipherProtocol", "SerializerProtocol"]


@runtime_checkable
class SerializerProtocol(Protocol):
    """Turns a value into bytes with a label for their format, and back."""

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        """The label and the bytes to store for `obj`."""
        ...

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        """The value for which `dumps_typed` returned `data`."""
        ...
