"""Any state value as JSON's types, for a terminal or a client to read."""

import base64
import dataclasses
import datetime
import enum
import json
import math
from collections import deque
from collections.abc import Mapping, Set
from typing import Any

DEEPEST = 200


def jsonable(value: Any) -> Any:
    """Any state value as JSON's types, for reading: objects become dicts, oddities strings."""
    return _jsonable(value, set())


def _jsonable(value: Any, around: set[int]) -> Any:
    if isinstance(value, enum.Enum):
        return _jsonable(value.value, around)
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    if isinstance(value, int) and value.bit_length() > 10_000:
        return hex(value)  # Python refuses to write it in decimal
    if value is None or isinstance(value, str | int | float):
        return value
    if id(value) in around or len(around) >= DEEPEST:
        return "..."
    around.add(id(value))
    try:
        parts = _parts(value)
        if isinstance(parts, Mapping):
            return _json_object(parts, around)
        if isinstance(parts, list):
            return [_jsonable(item, around) for item in parts]
        return _jsonable(parts, around)
    finally:
        around.remove(id(value))


def _json_object(parts: Mapping[Any, Any], around: set[int]) -> dict[str, Any]:
    made: dict[str, Any] = {}
    for key, item in parts.items():
        plain = _jsonable(key, around)
        name = plain if isinstance(plain, str) else json.dumps(plain)
        if not isinstance(key, str) and (name in parts or name in made):
            name = f"{name} ({type(key).__name__})"  # keeps 1 and "1" apart
        made[name] = _jsonable(item, around)
    return made


def _parts(value: Any) -> Any:
    """What a value is made of, one level down."""
    if isinstance(value, type):
        return value.__qualname__
    if isinstance(value, Mapping):
        return value
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return value._asdict()
    if isinstance(value, list | tuple | deque):
        return list(value)
    if isinstance(value, Set):
        return sorted(value, key=repr)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, bytes | bytearray):
        return base64.b64encode(value).decode()
    if isinstance(value, BaseException):
        return repr(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    if hasattr(type(value), "model_dump") and hasattr(value, "__iter__"):
        return dict(iter(value))
    if hasattr(type(value), "tolist"):
        return value.tolist()
    try:
        return str(value)
    except Exception:
        return f"<{type(value).__name__}>"
