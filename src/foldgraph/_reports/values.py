"""Stored values, and edits of them, as short lines of text."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from foldgraph._text import WIDTH, Line, counted, fold, safe, shorten

if TYPE_CHECKING:
    from foldgraph.analysis._results import Edit

_MOST_LINES = 3
_MOST_ITEMS = 12
_SIGNS = {"added": "+", "extended": "+", "removed": "-", "replaced": "~", "reordered": "~"}
_COLORS = {"+": "green", "-": "red", "~": "yellow"}


def folded(lead: str, text: str, full: bool = False) -> str:
    """`text` after `lead`, wrapped, and unless `full` cut to a few lines."""
    if len(lead) + len(text) <= WIDTH and (lead + text).isascii() and (lead + text).isprintable():
        return (lead + text).rstrip()
    indent = len(lead) - len(lead.lstrip()) + 4
    if len(safe(lead)) > WIDTH // 3 + indent:
        return f"{fold(lead.strip(), ' ' * (indent - 4))}\n{folded(' ' * indent, text, full)}"
    start = text if full else text[: _MOST_LINES * WIDTH]
    lines = fold(start, lead).split("\n")
    if not full and (len(lines) > _MOST_LINES or start != text):
        size = f"... ({counted(len(text), 'character')})"
        last = shorten(lines[:_MOST_LINES][-1], WIDTH - len(size) + 3).removesuffix("...")
        lines = [*lines[:_MOST_LINES][:-1], shorten(last, WIDTH - len(size)) + size]
    return "\n".join(lines)


def compact(value: Any) -> str:
    """A value on one line: JSON, but with objects as `Name(field=...)` and messages as speech."""
    if isinstance(value, list):
        return f"[{', '.join(map(compact, value))}]"
    if not isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False)
    if _is_message(value):
        return _message(value)
    if "__class__" not in value:
        return "{" + ", ".join(f"{compact(k)}: {compact(v)}" for k, v in value.items()) + "}"
    fields = (f"{name}={compact(each)}" for name, each in value.items() if name != "__class__")
    return f"{str(value['__class__']).rpartition(':')[2].rpartition('.')[2]}({', '.join(fields)})"


def _is_message(value: dict[str, Any]) -> bool:
    if "__class__" in value:
        return "content" in value and str(value["__class__"]).startswith("langchain_core.messages")
    fields = {"role", "content", "id", "name"}
    return {"role", "content"} <= value.keys() <= fields and isinstance(value["role"], str)


def _message(message: dict[str, Any]) -> str:
    speaker = str(message.get("role") or message.get("type"))
    if message.get("name"):
        speaker += f" {message['name']}"
    if message.get("status") == "error":
        speaker += " (error)"
    if message.get("id"):
        speaker += f" #{str(message['id'])[-6:]}"  # ids often begin alike
    blocks = message["content"] if isinstance(message["content"], list) else [message["content"]]
    calls = (
        f"-> {call.get('name')}({compact(call.get('args'))})"
        for call in message.get("tool_calls", ())
        if isinstance(call, dict)
    )
    return " ".join(filter(None, [f"{speaker}:", *map(_block, blocks), *calls]))


def _block(block: Any) -> str:
    if isinstance(block, dict) and "type" in block:
        block = block.get("text", f"<{block['type']}>")
    return safe(block) if isinstance(block, str) else compact(block)


def value_lines(key: str, value: Any, full: bool) -> Iterator[Line]:
    """A key with its value: on one line if that fits, else an item to a line."""
    small = not isinstance(value, list | dict) or len(value) <= _MOST_ITEMS
    text = compact(value) if small else ""
    has_objects = isinstance(value, list) and any(isinstance(each, dict) for each in value)
    is_whole = not isinstance(value, list | dict) or (
        isinstance(value, dict) and _is_message(value)
    )
    if is_whole or (small and not has_objects and len(key) + len(text) + 2 <= WIDTH):
        yield Line(folded(f"{key}: ", text, full))
        return
    if isinstance(value, list):
        items = [(f"[{at}]", each) for at, each in enumerate(value)]
    else:
        items = [(f"{name}:", each) for name, each in value.items() if name != "__class__"]
    yield Line(folded("", f"{key}: {counted(len(items), 'item')}"))
    if not full and len(items) > _MOST_ITEMS:
        yield Line(f"  ... {len(items) - _MOST_ITEMS:,} earlier; --full shows all")
        items = items[-_MOST_ITEMS:]
    for name, each in items:
        yield Line(folded(f"  {name} ", compact(each), full))


def edits_lines(edits: list[Edit], full: bool) -> Iterator[Line]:
    """The edits of one key. Of very many, only the first and last."""
    half = _MOST_ITEMS // 2
    hidden = range(0) if full or len(edits) <= _MOST_ITEMS + 1 else range(half, len(edits) - half)
    for at, edit in enumerate(edits):
        if at not in hidden:
            yield from _edit_lines(edit, edit.path[1:], "  ", full)
        elif at == hidden.start:
            yield Line(f"  ... {len(hidden):,} more; --full shows all")


def _edit_lines(edit: Edit, path: tuple[str | int, ...], indent: str, full: bool) -> Iterator[Line]:
    sign = _SIGNS[edit.kind]
    place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path)
    place = place.removeprefix(".") + (":" if path and isinstance(path[-1], str) else "")
    lead = f"{indent}{sign} {place} " if place else f"{indent}{sign} "
    yield Line(folded(lead, _edit_text(edit, full), full), _COLORS[sign])
    for detail in edit.details if full else edit.details[:_MOST_ITEMS]:
        yield from _edit_lines(detail, detail.path, indent + "    ", full)


def _edit_text(edit: Edit, full: bool) -> str:
    if edit.kind == "reordered":
        return "the order changed"
    if edit.kind == "extended":
        return f"...{compact(edit.after)}"
    if edit.kind != "replaced" or edit.details:
        return compact(edit.before if edit.kind == "removed" else edit.after)
    before, after = compact(edit.before), compact(edit.after)
    if before == after:
        return f"{after} (its type or a hidden part changed)"
    if not full and len(before) + len(after) > WIDTH:
        # Start near the first difference, so that cutting the texts does not hide it.
        differing = (at for at, (a, b) in enumerate(zip(before, after, strict=False)) if a != b)
        same = max(next(differing, min(len(before), len(after))) - 16, 0)
        before, after = (shorten("..." * bool(same) + each[same:], 70) for each in (before, after))
    return f"{before} -> {after}"
