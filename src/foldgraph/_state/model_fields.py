"""What the declaration of a Pydantic field says about how it is validated."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from types import UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

from pydantic import BaseModel
from typing_extensions import is_typeddict

from foldgraph._annotations import signature_of

_REBUILT = (list, dict, set, Sequence, Mapping)


class Hook(NamedTuple):
    """A validator function of a field, or of something inside it."""

    function: Any
    mode: str

    @property
    def takes_info(self) -> bool:
        """Whether Pydantic passes it `info`, as it does to a function with a parameter to spare."""
        try:
            parameters = signature_of(self.function).parameters.values()
        except (TypeError, ValueError):  # a built-in
            return False
        later = [each for each in parameters if each.kind < each.VAR_POSITIONAL][1:]
        return sum(each.default is each.empty for each in later) > (self.mode == "wrap")


def field_hooks(model: type[BaseModel], name: str) -> Iterator[Hook]:
    """The validators of a field, from decorators and from its annotation."""
    decorators: Any = model.__pydantic_decorators__
    for each in [*decorators.field_validators.values(), *decorators.validators.values()]:
        if {name, "*"}.intersection(each.info.fields):
            yield Hook(each.func, each.info.mode)
    field = model.model_fields[name]
    yield from hooks_in([field.annotation, *field.metadata])


def hooks_in(parts: Collection[Any], aliases: tuple[Any, ...] = ()) -> Iterator[Hook]:
    """The validators anywhere in these annotations. `aliases` are those that lead here."""
    for part in parts:
        if _is_validator(part):
            yield Hook(part.func, type(part).__name__.removesuffix("Validator").lower())
        elif _is_alias(part) and part not in aliases:
            yield from hooks_in([part.__value__, *get_args(part)], (*aliases, part))
        elif get_origin(part) is not Literal:
            yield from hooks_in(get_args(part), aliases)


def _is_alias(annotation: Any) -> bool:
    return type(get_origin(annotation) or annotation).__name__ == "TypeAliasType"


def _is_validator(mark: Any) -> bool:
    return type(mark).__name__.endswith("Validator") and hasattr(mark, "func")


def constraints_of(field: Any) -> list[Any]:
    """What limits a field's values besides its type and its validators. A reducer does not."""
    return [
        mark
        for mark in field.metadata
        if not _is_validator(mark)
        if type(mark).__module__.startswith(("annotated_types", "pydantic"))
        or hasattr(mark, "__get_pydantic_core_schema__")
    ]


def rebuilt_depth(annotation: Any, within: tuple[Any, ...] = ()) -> int:
    """How many levels of containers validation makes anew. It keeps what is `Any`, or an object."""
    kind, parts = get_origin(annotation) or annotation, get_args(annotation)
    if kind is Literal or any(annotation is each for each in within):
        return 0
    if _is_alias(annotation):
        parts = (annotation.__value__,)
    elif is_typeddict(kind):
        with contextlib.suppress(NameError):
            parts = tuple(get_type_hints(kind).values())
    parts = parts[:1] if kind is Annotated else parts
    inside = max((rebuilt_depth(each, (*within, annotation)) for each in parts), default=0)
    return inside + (is_typeddict(kind) or kind in _REBUILT)


def without_validators(annotation: Any) -> Any:
    """The bare type, with its constraints."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        # A union's discriminator and tags are part of its type.
        kept = [each for each in arguments[1:] if not _is_validator(each)]
        inner = without_validators(arguments[0])
        return Annotated[inner, *kept] if kept else inner
    if origin is None or origin is Literal or not arguments:
        return annotation
    bare = tuple(map(without_validators, arguments))
    if bare == arguments:
        return annotation
    return (Union if origin is UnionType else origin)[bare]
