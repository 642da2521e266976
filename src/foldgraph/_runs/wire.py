"""The JSON that clients are sent."""

import json
import re
import sys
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
    base = sys.modules.get("langchain_core.messages.base")
    items = value if type(value) is list else [value]
    if not (base and all(base.BaseMessage in type(item).__mro__ for item in items)):
        return None
    fields = [vars(item) | (item.__pydantic_extra__ or {}) for item in items]
    try:
        return _encode(fields if items is value else fields[0])
    except (TypeError, ValueError, RecursionError):
        return None
