"""Decoding bytes into JSON-able data, for tools that lack the program's classes."""

import json
import math
import struct
from collections.abc import Iterable
from datetime import timedelta, timezone
from typing import Any

from foldgraph._codec.messages import LAYOUTS
from foldgraph._codec.standard import spread
from foldgraph._codec.wire import MAX_DEPTH, Builder, Tag, damaged, is_too_deep, read

# Python may refuse to print an int of more than 640 digits.
_MAX_PRINTABLE_BITS = 2000

# NumPy's kind and size, as a format of the struct module.
_ELEMENTS = {"b1": "?", "f2": "e", "f4": "f", "f8": "d"} | {
    f"{kind}{size}": code
    for kind, codes in (("i", "bhiq"), ("u", "BHIQ"))
    for size, code in zip((1, 2, 4, 8), codes, strict=True)
}


def decode_plain(blob: bytes) -> Any:
    """A picture of the value in `blob` that `json.dumps` accepts. It cannot be stored again."""
    try:
        if is_too_deep(blob):
            raise ValueError(f"nested more than {MAX_DEPTH} levels deep")
        return _leaf(read(blob, _BUILDERS, _list, _map))
    except MemoryError:
        raise
    except Exception as error:
        raise damaged("A stored value", error) from error


def _leaf(value: Any) -> Any:
    """Containers arrive finished; what they hold directly may still be unfit for JSON."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    if isinstance(value, float):
        return value if math.isfinite(value) else json.dumps(value)
    return value if value is None or isinstance(value, int | list | dict) else repr(value)


def _list(items: Iterable[Any]) -> list[Any]:
    return [_leaf(item) for item in items]


def _map(pairs: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
    shown: dict[str, Any] = {}
    for key, value in pairs:
        text = _key_text(_leaf(key))
        while text in shown:  # both 1 and "1", say
            text = f"{text} ({len(shown)})"
        shown[text] = _leaf(value)
    return shown


def _key_text(key: Any) -> str:
    if isinstance(key, str):
        return key
    # Without escapes, which would double at each level of keys within keys.
    return json.dumps(key, ensure_ascii=False).replace("\\", "").replace('"', "'")


def _object(name: str, *groups: dict[str, Any] | None) -> dict[str, Any]:
    shown = {"__class__": _leaf(name)}
    for group in groups:
        shown |= {key: item for key, item in (group or {}).items() if key != "__class__"}
    return shown


def _message(kind: int, mask: int, *values: Any) -> dict[str, Any]:
    name, fields = LAYOUTS[kind]
    return _object(name, dict(zip(fields, _list(values), strict=True)))


def _big_int(data: bytes) -> int | str:
    number = int.from_bytes(data, signed=True)
    return number if number.bit_length() <= _MAX_PRINTABLE_BITS else hex(number)


def _clock(text: str, fold: int, zone: Any) -> str:
    if zone is None:
        return text
    return f"{text}{zone}" if str(zone)[0] in "+-" else f"{text}[{zone}]"


def _offset(microseconds: int, name: str | None = None) -> str:
    return str(timezone(timedelta(microseconds=microseconds))).removeprefix("UTC") or "+00:00"


def _elements(dtype: Any, data: bytes) -> Any:
    code = _ELEMENTS.get(dtype[1:]) if isinstance(dtype, str) else None
    if code is None:
        return _leaf(data)
    order = ">" if dtype[0] == ">" else "<"
    return _list(element for (element,) in struct.iter_unpack(order + code, data))


def _array(dtype: Any, shape: list[int], data: bytes) -> dict[str, Any]:
    parts = {"dtype": dtype, "shape": shape, "data": _elements(dtype, data)}
    return _object("numpy:ndarray", _map(parts.items()))


def _array_scalar(dtype: Any, shape: list[int], data: bytes) -> Any:
    elements = _elements(dtype, data)
    return elements[0] if isinstance(elements, list) else _array(dtype, shape, data)


AS_DATA: dict[Tag, Any] = {
    Tag.TUPLE: lambda *items: _list(items),
    Tag.SET: _leaf,
    Tag.FROZENSET: _leaf,
    Tag.DEQUE: lambda maxlen, items: items,
    Tag.ORDERED_DICT: _leaf,
    Tag.COUNTER: _leaf,
    Tag.DEFAULTDICT: lambda factory, entries: entries,
    Tag.NAMESPACE: lambda attributes: _object("types:SimpleNamespace", attributes),
    Tag.BIG_INT: _big_int,
    Tag.COMPLEX: lambda real, imaginary: str(complex(real, imaginary)),
    Tag.RANGE: lambda start, stop, step: f"range({start}, {stop}, {step})",
    Tag.PATTERN: lambda pattern, flags: pattern,
    Tag.TEXT: lambda name, text: text,
    Tag.SECRET: lambda name, secret: "**********",
    Tag.DATE: _leaf,
    Tag.TIME: _clock,
    Tag.DATETIME: _clock,
    Tag.TIMEDELTA: lambda *parts: str(timedelta(*parts)),
    Tag.TIMEZONE: _offset,
    Tag.ZONE: _leaf,
    Tag.ENUM: lambda name, member, value: member if value is None else value,
    Tag.FLAG: lambda name, bits: bits,
    Tag.NAMEDTUPLE: _object,
    Tag.DATACLASS: lambda name, fields, others, absent: _object(name, fields, others),
    Tag.MODEL: lambda name, fields, others, absent, unset, extra, private: _object(
        name, fields, others, extra
    ),
    Tag.SUBCLASS: lambda name, content, others: content,
    Tag.REGISTERED: lambda name, data: _object(name, {"value": _leaf(data)}),
    Tag.EXCEPTION: lambda name, args, fields, others: _object(name, {"args": args}, fields, others),
    Tag.MESSAGE: _message,
    Tag.ARRAY: _array,
    Tag.ARRAY_SCALAR: _array_scalar,
    Tag.PANDAS: lambda kind, parts: _object(f"pandas:{kind}", parts),
}
_BUILDERS: dict[Tag, Builder] = {tag: spread(show) for tag, show in AS_DATA.items()}
