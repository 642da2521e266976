"""foldgraph's value format, for savers that do their own storing."""

from typing import Any

from foldgraph._codec import decode, encode, seal, unseal
from foldgraph.checkpoint.serde.base import SerializerProtocol
from foldgraph.errors import EncryptionKeyError, FormatVersionError

__all__ = ["JsonPlusSerializer"]

_LABEL = "foldgraph1"


class JsonPlusSerializer(SerializerProtocol):
    """Stores values as the built-in savers do, each with a checksum.

    Loading never unpickles, and never imports or calls what the data names. So there is nothing
    for an allowlist to guard, and asking for one, or for pickle, raises.
    """

    def __init__(
        self,
        *,
        pickle_fallback: bool = False,
        allowed_json_modules: object = None,
        allowed_msgpack_modules: object = None,
    ) -> None:
        if pickle_fallback:
            raise ValueError(
                "pickle_fallback=True is not supported: it lets stored data run code. Describe "
                "the type with foldgraph.checkpoint.serde.register_type(cls, encode=, decode=)."
            )
        if allowed_json_modules is not None or allowed_msgpack_modules is not None:
            raise ValueError(
                "allowed_json_modules= and allowed_msgpack_modules= are not supported: foldgraph "
                "loads the classes that the program has imported, without calling them. "
                "Remove the argument."
            )

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        """The label of the format, and the bytes of `obj`."""
        return _LABEL, seal(encode(obj))

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        """The value for which `dumps_typed` returned `data`."""
        label, sealed = data
        if label == f"{_LABEL}+encrypted":
            raise EncryptionKeyError(
                "A stored value is encrypted, and no key was given. "
                "Use the serde=EncryptedSerializer(...) that stored it."
            )
        if label != _LABEL:
            raise FormatVersionError(
                f"Cannot load a value in the format {label!r}: this release reads {_LABEL!r}. "
                "Load it with the library or the release that stored it."
            )
        return decode(unseal(bytes(sealed)))  # some database drivers return a memoryview
