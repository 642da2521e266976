"""A graph's input, output and context as Pydantic models and JSON schemas."""

from __future__ import annotations

import dataclasses
import typing
from typing import Any, NotRequired, Required, get_args, get_origin

import pydantic
import typing_extensions

from foldgraph._state.schema import is_model


def as_model(schema: Any, name: str) -> type[pydantic.BaseModel]:
    """`schema` if it is a model; else a root model around it, called `name`."""
    if is_model(schema):
        return typing.cast("type[pydantic.BaseModel]", schema)
    return pydantic.create_model(name, __base__=pydantic.RootModel, root=(_readable(schema), ...))


def as_json_schema(schema: Any, name: str | None = None) -> dict[str, Any]:
    """The JSON schema of `schema`. `name` is its title, unless it is a model or a TypedDict."""
    result = pydantic.TypeAdapter(_readable(schema)).json_schema()
    if name is None or is_model(schema) or typing_extensions.is_typeddict(schema):
        return result
    if schema is not Any and not dataclasses.is_dataclass(schema):
        result["default"] = None  # a state without keys may be left out
    return result | {"title": name}


def _readable(schema: Any) -> Any:
    """Before Python 3.12, Pydantic takes only the TypedDict of `typing_extensions`."""
    if not typing.is_typeddict(schema):
        return schema
    hints = {}
    for key, hint in typing.get_type_hints(schema, include_extras=True).items():
        if get_origin(hint) not in (Required, NotRequired):
            hint = (Required if key in schema.__required_keys__ else NotRequired)[hint]
        hints[key] = get_origin(hint)[_readable(get_args(hint)[0])]
    make: Any = typing_extensions.TypedDict
    twin = make(schema.__name__, hints)
    twin.__doc__, twin.__module__ = schema.__doc__, schema.__module__
    return twin
