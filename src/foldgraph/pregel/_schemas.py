"""A graph's input, output and context as Pydantic models and JSON schemas."""

from __future__ import annotations

import dataclasses
import typing
from collections.abc import Mapping
from typing import Any, NotRequired, Required, get_args, get_origin

import pydantic
import typing_extensions

from foldgraph._state.schema import Field, is_model


def as_model(schema: Any, name: str) -> type[pydantic.BaseModel]:
    """`schema` if it is a model; else a root model around it, called `name`."""
    if is_model(schema):
        return typing.cast("type[pydantic.BaseModel]", schema)
    return pydantic.create_model(name, __base__=pydantic.RootModel, root=(_readable(schema), ...))


def as_partial_model(
    schema: Any, fields: Mapping[str, Field], name: str
) -> type[pydantic.BaseModel]:
    """A model called `name` of a result, in which any of `schema`'s keys may be missing."""
    hints = _hints(schema) if typing_extensions.is_typeddict(schema) else {}
    declared: dict[str, Any] = {}
    for key, field in fields.items():
        hint = get_args(hints[key])[0] if key in hints else field.annotation
        private = key.startswith("_")  # no field of a model may be called so
        declared[f"key{key}" if private else key] = (
            hint,
            pydantic.Field(None, alias=key) if private else None,
        )
    return pydantic.create_model(name, **declared)


def as_json_schema(schema: Any, name: str | None = None) -> dict[str, Any]:
    """The JSON schema of `schema`. `name` is its title, unless it is a model or a TypedDict."""
    result = pydantic.TypeAdapter(_readable(schema)).json_schema()
    if name is None or is_model(schema) or typing_extensions.is_typeddict(schema):
        return result
    if not dataclasses.is_dataclass(schema):
        result["default"] = None  # a state without keys may be left out
    return result | {"title": name}


def _readable(schema: Any) -> Any:
    """Before Python 3.12, Pydantic takes only the TypedDict of `typing_extensions`."""
    if not typing.is_typeddict(schema):
        return schema
    make: Any = typing_extensions.TypedDict
    twin = make(schema.__name__, _hints(schema))
    twin.__doc__, twin.__module__ = schema.__doc__, schema.__module__
    return twin


def _hints(schema: Any) -> dict[str, Any]:
    """A TypedDict's annotations, each within `Required` or `NotRequired`."""
    hints = {}
    for key, hint in typing.get_type_hints(schema, include_extras=True).items():
        if get_origin(hint) not in (Required, NotRequired):
            hint = (Required if key in schema.__required_keys__ else NotRequired)[hint]
        hints[key] = get_origin(hint)[_readable(get_args(hint)[0])]
    return hints
