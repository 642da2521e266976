"""Encrypting stored bytes, with the user's cipher or with AES-GCM.

An encrypted record is the byte 0xC1, which starts no MessagePack, and then the cipher's name and
its output. So plain and encrypted records can lie side by side. There is a checksum outside the
encryption and another inside: if only the inner one fails, the record is intact and the key is
wrong, even for a cipher that would not notice.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Protocol, runtime_checkable

import msgpack

from foldgraph._codec.wire import seal, unseal
from foldgraph._extras import needs_extra
from foldgraph.errors import EncryptionKeyError

KEY_VARIABLES = ("FOLDGRAPH_AES_KEY", "LANGGRAPH_AES_KEY")
_OLD_KEY_PREFIX = "FOLDGRAPH_OLD_AES_KEY"
_MARK = b"\xc1"
_NONCE_BYTES = 12


@runtime_checkable
class CipherProtocol(Protocol):
    """Encrypts bytes. The name that it gives is stored with them, and may say which key it used."""

    def encrypt(self, plaintext: bytes) -> tuple[str, bytes]:
        """The name of the cipher, and the encrypted bytes."""
        ...

    def decrypt(self, ciphername: str, ciphertext: bytes) -> bytes:
        """The bytes for which `encrypt` returned these."""
        ...


class AesGcm:
    """AES-GCM with random nonces. It encrypts with `key`, and decrypts with `old_keys` too."""

    _NAME = "aesgcm"

    def __init__(self, key: bytes, old_keys: Iterable[bytes] = ()) -> None:
        with needs_extra("encryption", "Encryption"):
            from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        self._keys = [AESGCM(_checked(each, "An AES key")) for each in (key, *old_keys)]

    def encrypt(self, plaintext: bytes) -> tuple[str, bytes]:
        nonce = os.urandom(_NONCE_BYTES)
        return self._NAME, nonce + self._keys[0].encrypt(nonce, plaintext, None)

    def decrypt(self, ciphername: str, ciphertext: bytes) -> bytes:
        from cryptography.exceptions import InvalidTag

        if ciphername != self._NAME:
            raise ValueError(f"it was encrypted with the cipher {ciphername!r}, not with AES-GCM")
        for key in self._keys:
            try:
                return key.decrypt(ciphertext[:_NONCE_BYTES], ciphertext[_NONCE_BYTES:], None)
            except InvalidTag:
                continue
        raise ValueError("it was encrypted with another key")


def _checked(key: bytes, subject: str) -> bytes:
    if not isinstance(key, bytes | bytearray):
        raise TypeError(f"{subject} must be bytes, not {type(key).__name__}. Use key.encode().")
    if len(key) not in (16, 24, 32):
        raise ValueError(
            f"{subject} must be 16, 24 or 32 bytes long, and this one is {len(key)}. "
            "`openssl rand -base64 24` prints a good one."
        )
    return bytes(key)


def keys_in_environment() -> list[bytes]:
    """The key to encrypt with, and then those that only decrypt. It is empty if none is set."""
    current = [name for name in KEY_VARIABLES if os.environ.get(name)]
    old = sorted(
        name for name, key in os.environ.items() if key and name.startswith(_OLD_KEY_PREFIX)
    )
    if old and not current:
        raise ValueError(
            f"{old[0]} is set but {KEY_VARIABLES[0]} is not, so new data would be stored "
            f"unencrypted. Set {KEY_VARIABLES[0]} to the new key."
        )
    return [_checked(os.fsencode(os.environ[name]), f"The key in {name}") for name in current + old]


def cipher_from_environment() -> CipherProtocol | None:
    """AES-GCM with the keys in the environment, if there are any."""
    keys = keys_in_environment()
    return AesGcm(keys[0], keys[1:]) if keys else None


def encrypt(cipher: CipherProtocol | None, data: bytes) -> bytes:
    """`data` as an encrypted record; without a cipher, as it is.

    In that case it must not start with 0xC1, which neither MessagePack nor UTF-8 ever does.
    """
    if cipher is None:
        return data
    return seal(_MARK + msgpack.packb(cipher.encrypt(seal(data))))


def decrypt(cipher: CipherProtocol | None, record: bytes, subject: str) -> bytes:
    """The reverse of `encrypt`, with or without a cipher then. `subject` starts the error."""
    if record[:1] != _MARK:
        return record
    name, ciphertext = msgpack.unpackb(unseal(record)[1:])
    if cipher is None:
        raise EncryptionKeyError(
            f"{subject} is encrypted, and no key was given. Set {KEY_VARIABLES[0]} to the key, "
            "or give the saver the serde=EncryptedSerializer(...) that stored it."
        )
    try:
        return unseal(cipher.decrypt(name, ciphertext))
    except (OSError, MemoryError):  # A key service that is out of reach says nothing of the key.
        raise
    except Exception as error:
        raise EncryptionKeyError(
            f"{subject} is intact, but this key does not decrypt it. Use the key that stored it. "
            f"After a change of keys, keep the earlier one in {_OLD_KEY_PREFIX} or in old_keys=."
        ) from error
