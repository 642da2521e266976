"""Paths such as `chapters[*].title`, which pick the texts to embed from a value."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

_TOKEN = re.compile(r"\{[^{}]*\}|\[[^\[\]]*\]|[^.][^.\[{]*")
_POSITION = re.compile(r"\[(-?\d+)\]")


def tokenize_path(path: str) -> list[str]:
    """Split a path into its steps: `a.b[0]` gives `["a", "b", "[0]"]`."""
    return _TOKEN.findall(path)


def get_text_at_path(obj: Any, path: str | list[str]) -> list[str]:
    """The texts that `path` selects in `obj`. Containers become JSON; None is left out.

    A step is a key, `[2]`, `[-1]`, `[*]` (each element), `*` (each element or value) or `{a,b.c}`
    (several paths). The path `$` is the whole of `obj`.
    """
    steps = tokenize_path(path) if isinstance(path, str) else path
    if steps in ([], ["$"]):
        return [_as_json(obj)]
    return [
        _as_json(found) if isinstance(found, Mapping | list | tuple) else str(found)
        for found in _follow(obj, steps)
        if found is not None
    ]


def _follow(obj: Any, steps: list[str]) -> list[Any]:
    found = [obj]
    for step in steps:
        found = [child for parent in found for child in _children(parent, step)]
    return found


def _children(parent: Any, step: str) -> Iterator[Any]:
    if step.startswith("{") and step.endswith("}"):
        for path in step[1:-1].split(","):
            if steps := tokenize_path(path.strip()):
                yield from _follow(parent, steps)
    elif isinstance(parent, Mapping):
        if step == "*":
            yield from parent.values()
        elif step in parent:
            yield parent[step]
    elif isinstance(parent, list | tuple):
        if step in ("*", "[*]"):
            yield from parent
        elif (match := _POSITION.fullmatch(step)) and -len(parent) <= int(match[1]) < len(parent):
            yield parent[int(match[1])]


def _as_json(value: Any) -> str:
    import json

    return json.dumps(value, sort_keys=True, ensure_ascii=False, default=str)
