"""The JSON that clients are sent."""

import json
import re
import sys
from functools import lru_cache
from typing import Any

from foldgraph._jsonable import jsonable

_ESCAPE = re.compile(r"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)")
_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


def to_json(value: Any) -> str:
    """Any state value as one line of ASCII.

    Half a surrogate pair becomes U+FFFD, as the Python client refuses a whole response for one.
    """
    text = _of_messages(value) or _encode(jsonable(value))
    if "\\ud" not in text:
        return text
    return _ESCAPE.sub(lambda found: "\\ufffd" if found[1] else found[0], text)


def _of_messages(value: Any) -> str | None:
    """A message, or a list of them, if it holds JSON's types only, as nearly all do.

    They are most of what a server sends, and this is several times as fast as `jsonable`.
    """
    try:
        if type(value) is list:
            return _encode([_fields(item) for item in value])
        return _encode(_fields(value))
    except (TypeError, ValueError, RecursionError):
        return None


def _fields(message: Any) -> dict[str, Any]:
    kind: type = type(message)
    if not _is_message(kind):
        raise TypeError
    extra = message.__pydantic_extra__
    fields: dict[str, Any] = message.__dict__
    return fields | extra if extra else fields


@lru_cache(maxsize=256)
def _is_message(kind: type) -> bool:
    base = sys.modules.get("langchain_core.messages.base")
    return base is not None and base.BaseMessage in kind.__mro__
