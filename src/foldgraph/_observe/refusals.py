"""Pydantic's `ValidationError` as plain data, and back.

It is written in Rust, so it cannot be stored as other errors are. Yet a replay has to raise that
very class, as it is what turns a tool's invalid arguments into a message for the model.
"""

from __future__ import annotations

import sys
from contextlib import suppress
from typing import Any


def taken_apart(error: BaseException) -> dict[str, Any] | None:
    """What `put_together` needs, if `error` is a `ValidationError`."""
    core = sys.modules.get("pydantic_core")
    if core is None or not isinstance(error, core.ValidationError):
        return None
    shows_input = "input_value=" in str(error)
    lines = error.errors(include_url=False, include_input=shows_input)
    for line in lines:
        if "error" in line.get("ctx", ()):  # a validator's own exception, of any class
            line["ctx"]["error"] = str(line["ctx"]["error"])
    return {"title": error.title, "lines": lines, "shows_input": shows_input}


def put_together(title: str, lines: list[dict[str, Any]], shows_input: bool) -> Exception:
    """A `ValidationError` that reads as the one which was taken apart."""
    from pydantic_core import PydanticCustomError, ValidationError

    def details(line: dict[str, Any]) -> Any:
        known: Any = {"input": None, **line, "loc": tuple(line["loc"])}
        # Pydantic words the errors of its own types itself, and adds a link to each.
        with suppress(KeyError, TypeError):
            if (
                ValidationError.from_exception_data(title, [known]).errors()[0]["msg"]
                == line["msg"]
            ):
                return known
        return known | {"type": PydanticCustomError(line["type"], line["msg"], line.get("ctx"))}

    return ValidationError.from_exception_data(
        title, list(map(details, lines)), hide_input=not shows_input
    )
