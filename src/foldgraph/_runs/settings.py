"""The config and the context that a run's graph is given."""

from __future__ import annotations

import dataclasses
from collections.abc import Container, Mapping
from typing import Any

from pydantic import BaseModel, SecretStr, ValidationError
from pydantic_core import PydanticCustomError

from foldgraph._runs.request import is_internal
from foldgraph._runs.sealing import Settings, field_names, secret_fields
from foldgraph._secrets import is_secret

_OF_THE_THREAD = ("thread_id", "checkpoint_id")


def layered(asked: Settings, defaults: Settings) -> Settings:
    """`asked`, with what its config and context lack taken from `defaults`."""
    config, context = asked.get("config", {}), asked.get("context")
    given_context = context if isinstance(context, dict) else {}
    # Either place may hold a setting, so one that is given overrides the defaults in both.
    given = given_context.keys() | config.get("configurable", {}).keys()
    configurable = _without(defaults["config"].get("configurable", {}), given)
    configurable |= config.get("configurable", {})
    if isinstance(defaults["context"], dict) and isinstance(context, dict | None):
        context = (_without(defaults["context"], given) | given_context) or context
    elif context is None:
        context = defaults["context"]
    config = defaults["config"] | config | {"configurable": configurable}
    return asked | {"config": config, "context": context}


def run_config(settings: Settings, schema: Any, ids: Mapping[str, Any]) -> dict[str, Any]:
    """The config, with the context in its `configurable` too. `ids` are the server's entries."""
    config = dict(settings.get("config") or {})
    context = settings.get("context")
    from_context = {
        key: value
        for key, value in (context.items() if isinstance(context, dict) else ())
        if not is_internal(key) and key not in _OF_THE_THREAD
    }
    configurable = from_context | config.get("configurable", {})
    # Where its name does not give a secret away, its type must keep it out of checkpoints.
    unnamed = {name for name in secret_fields(schema) if not is_secret(name)}
    config["configurable"] = _with_secret_types(configurable, unnamed) | dict(ids)
    config["metadata"] = config.get("metadata", {}) | settings.get("metadata", {})
    return config


def run_context(settings: Settings, schema: Any) -> Any:
    """The context, filled from `configurable` and then from the schema's defaults."""
    context = settings.get("context")
    if not isinstance(context, dict | None):
        return context
    configurable = (settings.get("config") or {}).get("configurable", {})
    if not (known := field_names(schema)):
        return (configurable or None) if context is None else context
    filled = {key: configurable[key] for key in known if key in configurable} | (context or {})
    filled = _with_secret_types(filled, secret_fields(schema))
    if not (dataclasses.is_dataclass(schema) or issubclass(schema, BaseModel)):
        return filled
    try:
        return schema(**filled)
    except (TypeError, ValueError) as error:
        if context is None:
            return None  # A run may leave out a context that has required fields, as `invoke` may.
        if isinstance(error, ValidationError):
            raise _without_input(error) from None
        raise


def _without_input(error: ValidationError) -> ValidationError:
    """The same faults. For a missing field, Pydantic quotes the whole context with its secrets."""
    faults: list[Any] = [
        {"type": PydanticCustomError(each["type"], each["msg"]), "loc": each["loc"], "input": None}
        for each in error.errors()
    ]
    return ValidationError.from_exception_data(error.title, faults, hide_input=True)


def _without(values: dict[str, Any], keys: set[str]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key not in keys}


def _with_secret_types(values: dict[str, Any], names: Container[str]) -> dict[str, Any]:
    return {
        key: SecretStr(value) if key in names and isinstance(value, str) else value
        for key, value in values.items()
    }
