"""The config and the context that a run's graph is given."""

from __future__ import annotations

import dataclasses
from collections.abc import Container, Mapping
from typing import Any

from pydantic import BaseModel, SecretStr

from foldgraph._runs.request import is_internal
from foldgraph._runs.sealing import Settings, field_types, secret_fields
from foldgraph._secrets import is_secret

_OF_THE_THREAD = ("thread_id", "checkpoint_id")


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
    if not (known := field_types(schema)):
        return (configurable or None) if context is None else context
    filled = {key: configurable[key] for key in known if key in configurable} | (context or {})
    filled = _with_secret_types(filled, secret_fields(schema))
    if not (dataclasses.is_dataclass(schema) or issubclass(schema, BaseModel)):
        return filled
    try:
        return schema(**filled)
    except (TypeError, ValueError):
        if context is None:
            return None  # A run may leave out a context that has required fields, as `invoke` may.
        raise


def _with_secret_types(values: dict[str, Any], names: Container[str]) -> dict[str, Any]:
    return {
        key: SecretStr(value) if key in names and isinstance(value, str) else value
        for key, value in values.items()
    }
