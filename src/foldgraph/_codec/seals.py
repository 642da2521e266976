"""A checksum around stored bytes."""

from zlib import crc32

from foldgraph.errors import CorruptDataError

# Not zero: with the usual start value, a record wiped to four zero bytes would pass.
_START = 1
_SIZE = 4


def seal(data: bytes, context: bytes = b"") -> bytes:
    """`data` followed by the CRC-32 of `context` and it."""
    return data + crc32(data, crc32(context, _START)).to_bytes(_SIZE)


def unseal(sealed: bytes, context: bytes = b"") -> bytes:
    """The data that was sealed, if it is intact."""
    data = sealed[:-_SIZE]
    if crc32(data, crc32(context, _START)).to_bytes(_SIZE) != sealed[-_SIZE:]:
        raise CorruptDataError(
            f"A stored record of {len(sealed)} bytes is damaged: it does not match its checksum. "
            "Restore it from a backup."
        )
    return data
