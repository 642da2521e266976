"""Decoding bytes into the program's own objects."""

from collections.abc import Callable
from typing import Any

from foldgraph._codec import objects, standard
from foldgraph._codec.arrays import build_array
from foldgraph._codec.classes import find_class
from foldgraph._codec.frames import build_pandas
from foldgraph._codec.messages import build_message
from foldgraph._codec.models import build_model
from foldgraph._codec.registry import build_registered
from foldgraph._codec.wire import Builder, Mismatch, Tag, damaged, read
from foldgraph.errors import UnknownClassError


def _by_class(build: Callable[[Any, list[Any]], Any]) -> Builder:
    # Looked up each time, never cached: a class can be replaced or deleted between two loads.
    return lambda items: build(find_class(items[1]), items)


_BUILDERS: dict[Tag, Builder] = {
    **standard.BUILDERS,
    Tag.ENUM: _by_class(objects.build_enum),
    Tag.FLAG: _by_class(objects.build_flag),
    Tag.NAMEDTUPLE: _by_class(objects.build_namedtuple),
    Tag.DATACLASS: _by_class(objects.build_dataclass),
    Tag.MODEL: _by_class(build_model),
    Tag.SUBCLASS: _by_class(objects.build_subclass),
    Tag.REGISTERED: _by_class(build_registered),
    Tag.EXCEPTION: _by_class(objects.build_exception),
    Tag.MESSAGE: build_message,
    Tag.ARRAY: build_array,
    Tag.ARRAY_SCALAR: build_array,
    Tag.PANDAS: build_pandas,
}


def decode(blob: bytes, name: str = "value") -> Any:
    """The value that `encode` turned into `blob`. `name` is for errors."""
    try:
        return read(blob, _BUILDERS)
    except Mismatch as mismatch:
        raise UnknownClassError(
            f"Cannot load {name!r}: it holds {mismatch}"
        ) from mismatch.__cause__
    except MemoryError:
        raise
    except Exception as error:
        raise damaged(f"The stored value of {name!r}", error) from error
