"""Values to bytes and back. `docs/values.md` specifies the format."""

from foldgraph._codec.classes import declare, declare_home
from foldgraph._codec.decoding import decode, decode_repairable
from foldgraph._codec.encoding import encode, entry_sizes, header_of
from foldgraph._codec.plain import decode_plain
from foldgraph._codec.registry import register_type
from foldgraph._codec.sets import SetEncoder
from foldgraph._codec.wire import seal, seal_pieces, unseal

__all__ = [
    "SetEncoder",
    "declare",
    "declare_home",
    "decode",
    "decode_plain",
    "decode_repairable",
    "encode",
    "entry_sizes",
    "header_of",
    "register_type",
    "seal",
    "seal_pieces",
    "unseal",
]
