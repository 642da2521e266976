"""The JSON that clients are sent."""

import json
import re
from typing import Any

from foldgraph._jsonable import jsonable

_ESCAPE = re.compile(r"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)")


def to_json(value: Any) -> str:
    """Any state value as one line of ASCII.

    Half a surrogate pair becomes U+FFFD, as the Python client refuses a whole response for one.
    """
    text = json.dumps(jsonable(value), separators=(",", ":"))
    if "\\ud" not in text:
        return text
    return _ESCAPE.sub(lambda found: "\\ufffd" if found[1] else found[0], text)
