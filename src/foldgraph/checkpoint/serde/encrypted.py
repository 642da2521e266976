"""Encryption at rest."""

from collections.abc import Iterable
from typing import Any, Self

from foldgraph._codec.ciphers import (
    KEY_VARIABLES,
    AesGcm,
    CipherProtocol,
    decrypt,
    encrypt,
    keys_in_environment,
)
from foldgraph.checkpoint.serde.base import SerializerProtocol
from foldgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

__all__ = ["CipherProtocol", "EncryptedSerializer"]

_PLAIN = JsonPlusSerializer()
_SUFFIX = "+encrypted"
_PYCRYPTODOME_MODE_GCM = 11


class EncryptedSerializer(SerializerProtocol):
    """Given as `serde=`, makes a saver or a cache encrypt what it stores with `cipher`.

    What was stored unencrypted is still read. The built-in savers use only the cipher, on their
    own records, so with them `serde` must be left as it is.
    """

    def __init__(self, cipher: CipherProtocol, serde: SerializerProtocol = _PLAIN) -> None:
        if not isinstance(cipher, CipherProtocol) or isinstance(cipher, type):
            raise TypeError(
                f"The cipher is of type {type(cipher).__name__}, and needs to be an object with "
                "encrypt and decrypt. To give a key, use from_pycryptodome_aes(key=...)."
            )
        self.cipher = cipher
        self.serde = serde

    @classmethod
    def from_pycryptodome_aes(
        cls,
        serde: SerializerProtocol = _PLAIN,
        *,
        key: bytes | None = None,
        old_keys: Iterable[bytes] = (),
        mode: int = _PYCRYPTODOME_MODE_GCM,
    ) -> Self:
        """Encrypt with AES-GCM. The name is LangGraph's; the work is done by `cryptography`.

        Args:
            serde: Turns values into the bytes to encrypt.
            key: 16, 24 or 32 bytes. Without it, the keys in the environment are used.
            old_keys: Earlier keys, which only decrypt.
            mode: If it is given, it must be pycryptodome's `AES.MODE_GCM`.
        """
        if mode != _PYCRYPTODOME_MODE_GCM:
            raise ValueError(f"mode={mode!r} is not supported: the mode is GCM. Leave it out.")
        if isinstance(old_keys, bytes | str):
            raise TypeError("old_keys takes a list of keys: pass old_keys=[key]")
        keys = keys_in_environment() if key is None else [key]
        if not keys:
            raise ValueError(f"There is no key. Pass key=, or set {' or '.join(KEY_VARIABLES)}.")
        return cls(AesGcm(keys[0], [*keys[1:], *old_keys]), serde)

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        """The label of the format, and the encrypted bytes of `obj`."""
        label, data = self.serde.dumps_typed(obj)
        return label + _SUFFIX, encrypt(self.cipher, data)

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        """The value for which `dumps_typed`, or that of `serde`, returned `data`."""
        label, stored = data
        if label.endswith(_SUFFIX):
            stored = decrypt(self.cipher, bytes(stored), "A stored value")
        return self.serde.loads_typed((label.removesuffix(_SUFFIX), stored))
