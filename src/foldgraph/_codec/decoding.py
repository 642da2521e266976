"""Decoding bytes into the program's own objects."""

from collections.abc import Callable
from typing import Any

from foldgraph._codec import objects, standard
from foldgraph._codec.arrays import build_array
from foldgraph._codec.classes import find_class
from foldgraph._codec.frames import build_pandas
from foldgraph._codec.messages import build_message
from foldgraph._codec.models import build_model, model_builder
from foldgraph._codec.plain import AS_DATA
from foldgraph._codec.registry import build_registered
from foldgraph._codec.wire import Builder, Mismatch, Tag, Unloadable, damaged, read
from foldgraph._collector import uncollected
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


def _or_plain(tag: Tag) -> Builder:
    def build(items: list[Any]) -> Any:
        try:
            return _BUILDERS[tag](items)
        except Mismatch:
            data = items[2] if tag is Tag.REGISTERED else AS_DATA[tag](*items[1:])
        if not isinstance(data, dict) or tag in (Tag.SUBCLASS, Tag.ENUM):
            return data
        data.pop("__class__", None)
        return Unloadable(items[1], data)

    return build


_OF_A_CLASS = [tag for tag in Tag if Tag.ENUM <= tag <= Tag.EXCEPTION]
_FORGIVING = _BUILDERS | {tag: _or_plain(tag) for tag in _OF_A_CLASS}


_LARGE = 4096


def _models() -> Builder:
    """Builds the models of one value, and looks each class up once."""
    builders: dict[str, Builder] = {}

    def build(items: list[Any]) -> Any:
        name = items[1]
        if name not in builders:
            builders[name] = model_builder(find_class(name))
        return builders[name](items)

    return build


def decode(blob: bytes, name: str = "value") -> Any:
    """The value that `encode` turned into `blob`. `name` is for errors."""
    if len(blob) < _LARGE:
        return _decoded(blob, name, _BUILDERS)
    return uncollected(_decoded, blob, name, _BUILDERS | {Tag.MODEL: _models()})


def decode_repairable(blob: bytes, name: str = "value") -> Any:
    """`decode`, but an object whose class no longer loads is its plain data, for a migration."""
    return _decoded(blob, name, _FORGIVING)


def _decoded(blob: bytes, name: str, builders: dict[Tag, Builder]) -> Any:
    try:
        return read(blob, builders)
    except Mismatch as mismatch:
        unknown = UnknownClassError(f"Cannot load {name!r}: it holds {mismatch}")
        unknown.key = name
        raise unknown from mismatch.__cause__
    except MemoryError:
        raise
    except Exception as error:
        raise damaged(f"The stored value of {name!r}", error) from error
