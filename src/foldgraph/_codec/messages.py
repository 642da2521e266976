"""A short, fast form for LangChain's common messages: their fields by position.

The layouts belong to the format, not to LangChain. A message that does not fit its layout, say
under a LangChain release with another field, is stored like any other Pydantic model.
"""

from collections.abc import Callable
from functools import cache
from operator import itemgetter
from typing import Any, NamedTuple

from foldgraph._codec.classes import find_class, stored_name
from foldgraph._codec.models import build_model, model_defaults, slot_setters
from foldgraph._codec.wire import MARKS, Builder, Lowerer, Tag


class Layout(NamedTuple):
    """A message class's stored name, and the order of its fields."""

    name: str
    fields: tuple[str, ...]


_COMMON = ("content", "additional_kwargs", "response_metadata", "type", "name", "id")
LAYOUTS = {
    0: Layout("langchain_core.messages.human:HumanMessage", _COMMON),
    1: Layout(
        "langchain_core.messages.ai:AIMessage",
        (*_COMMON, "tool_calls", "invalid_tool_calls", "usage_metadata"),
    ),
    2: Layout("langchain_core.messages.system:SystemMessage", _COMMON),
    3: Layout(
        "langchain_core.messages.tool:ToolMessage",
        (*_COMMON, "tool_call_id", "artifact", "status"),
    ),
}
_KINDS = {layout.name: kind for kind, layout in LAYOUTS.items()}


def _fits(cls: Any, layout: Layout) -> bool:
    return (
        tuple(model_defaults(cls) or ()) == layout.fields
        and cls.model_config.get("extra") == "allow"
        and not cls.__private_attributes__
    )


@cache
def _subsets(fields: tuple[str, ...]) -> dict[int, frozenset[str]]:
    """Every `model_fields_set` that a layout can have, by its bit mask."""
    subsets = [frozenset[str]()]
    for field in fields:
        subsets += [subset | {field} for subset in subsets]
    return dict(enumerate(subsets))


def message_lowerer(cls: type, lower_model: Lowerer) -> Lowerer | None:
    """How to lower a `cls`, if it has a layout."""
    kind = _KINDS.get(stored_name(cls))
    if kind is None or not _fits(cls, LAYOUTS[kind]):
        return None
    fields = LAYOUTS[kind].fields
    heads = {subset: (MARKS[Tag.MESSAGE], kind, mask) for mask, subset in _subsets(fields).items()}
    values, count = itemgetter(*fields), len(fields)

    def lower(message: Any) -> list[Any]:
        held = message.__dict__
        if len(held) != count or message.__pydantic_extra__:
            return lower_model(message)
        try:
            return [*heads[frozenset(message.__pydantic_fields_set__)], *values(held)]
        except KeyError:
            return lower_model(message)

    return lower


def build_message(items: list[Any]) -> Any:
    """A message from `[tag, kind, mask, *fields]`."""
    return _builder_for(items[1])(items)


@cache
def _builder_for(kind: int) -> Builder:
    name, fields = layout = LAYOUTS[kind]
    cls, subsets = find_class(name), _subsets(fields)

    def build_changed(items: list[Any]) -> Any:
        held = dict(zip(fields, items[3:], strict=True))
        unset = held.keys() - subsets[items[2]]
        return build_model(cls, [Tag.MODEL, name, held, {}, [], unset, None, None])

    if not _fits(cls, layout):
        return build_changed

    new: Callable[[type], Any] = object.__new__
    set_fields, set_fields_set, set_extra, set_private = slot_setters()

    def build(items: list[Any]) -> Any:
        message = new(cls)
        set_fields(message, dict(zip(fields, items[3:], strict=True)))
        set_fields_set(message, set(subsets[items[2]]))
        set_extra(message, {})
        set_private(message, None)
        return message

    return build
