"""Checking what a person typed against a graph's schemas, before anything is stored.

Reducers and validators are called on a copy of the state. No node or router is. A run does not
enforce the types of a TypedDict, so a person may send the values in spite of what is found here.
"""

from __future__ import annotations

import dataclasses
import json
import typing
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias, TypeGuard

from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError
from typing_extensions import is_typeddict

from foldgraph._runs.factories import Graph
from foldgraph._wording import did_you_mean
from foldgraph.channels import LastValue
from foldgraph.channels.base import MISSING
from foldgraph.constants import START
from foldgraph.graph.state import CompiledStateGraph

_KeyedGraph: TypeAlias = CompiledStateGraph[Any, Any, Any, Any]

_ROOT = "__root__"


class Problem(NamedTuple):
    """A reason not to send something.

    Attributes:
        key: Which field it is about.
        quotes_an_error: Whether the message holds the text of an error of the app's own code.
    """

    message: str
    key: str | None = None
    quotes_an_error: bool = False

    def shown(self, hide_errors: bool) -> Problem:
        """The problem, as far as clients may know it."""
        if hide_errors and self.quotes_an_error:
            return Problem(
                f"{self.key or 'This'} is refused by a reducer or a validator.", self.key
            )
        return self


def unchecked(error: Exception) -> Problem:
    """A check that breaks down, as in a validator with a bug, must not bar the way."""
    return Problem(f"This could not be checked: {type(error).__name__}: {error}", None, True)


def input_problems(graph: Graph, given: Any, state: Mapping[str, Any]) -> list[Problem]:
    """What is wrong with `given` as the input of a thread that holds `state`."""
    if not _has_keys(graph):
        return []
    schema = graph.builder.input_schema
    if not isinstance(given, dict):
        return [Problem("The input must be a JSON object, with an entry for each key.")]
    names = _names_by_alias(schema)
    given = {names.get(key, key): value for key, value in given.items()}
    known = list(graph.builder.schemas[schema])
    missing = [key for key in _needed(graph, schema) if key not in given and key not in state]
    return [
        *_unknown(given, known, "the input"),
        *(Problem(f"{key} is required.", key) for key in missing),
        *_refusals(graph, schema, {key: given[key] for key in given if key in known}, state),
    ]


def update_problems(graph: Graph, update: Any, state: Mapping[str, Any]) -> list[Problem]:
    """What is wrong with `update` as an edit of `state`."""
    if not _has_keys(graph):
        return []
    if not isinstance(update, dict):
        return [Problem("The update must be a JSON object, with an entry for each key.")]
    known = {key: update[key] for key in update if key in graph.channels}
    return [
        *_unknown(update, list(graph.channels), "the state"),
        *_refusals(graph, graph.builder.state_schema, known, state),
    ]


def context_problems(graph: Graph, context: Any) -> list[Problem]:
    """What is wrong with `context` as a run's."""
    faults = _faults(graph.context_schema, context, strict=False) if graph.context_schema else []
    return [_problem("context", fault, "__context__") for fault in faults]


def with_declared_types(graph: Graph, update: Any) -> Any:
    """An update whose values have the types that JSON lacks, such as a tuple, where keys do."""
    if not (_has_keys(graph) and isinstance(update, dict)):
        return update
    converted = dict(update)
    for key, value in update.items():
        channel = graph.channels.get(key)
        if isinstance(channel, LastValue) and _faults(channel.ValueType, value):
            try:
                adapter = TypeAdapter(channel.ValueType)
                converted[key] = adapter.validate_json(json.dumps(value), strict=True)
            except ValidationError:
                continue  # `update_problems` says why
    return converted


def _has_keys(graph: Graph) -> TypeGuard[_KeyedGraph]:
    """An entrypoint takes one value, and so does a graph whose whole state is one channel."""
    return isinstance(graph, CompiledStateGraph) and _ROOT not in graph.channels


def _is_model(schema: Any) -> bool:
    return isinstance(schema, type) and issubclass(schema, BaseModel)


def _names_by_alias(schema: Any) -> dict[str, str]:
    fields = schema.model_fields if _is_model(schema) else {}
    return {field.alias: name for name, field in fields.items() if field.alias}


def _unknown(given: Mapping[str, Any], known: list[str], whose: str) -> Iterator[Problem]:
    for key in given:
        if key not in known:
            yield Problem(f"{key!r} is not a key of {whose}{did_you_mean(key, known)}", key)


def _needed(graph: _KeyedGraph, schema: Any) -> list[str]:
    """The keys that an input cannot do without."""
    required = [key for key in _required(schema) if isinstance(graph.channels.get(key), LastValue)]
    if not is_typeddict(schema) or schema is not graph.builder.state_schema or not required:
        return required
    # A TypedDict that is the whole state also "requires" what only the nodes are meant to write.
    report = graph.check()
    first = {target for source, target in graph.builder.edges if source == START}
    return [
        use.key
        for use in report.keys
        if use.key in required and not use.subgraph and use.readers
        if first.intersection(use.readers) or not (use.writers or report.unknown_writers)
    ]


def _required(schema: Any) -> list[str]:
    if _is_model(schema):
        return [name for name, field in schema.model_fields.items() if field.is_required()]
    if dataclasses.is_dataclass(schema):
        return [
            field.name
            for field in dataclasses.fields(schema)
            if field.default is field.default_factory  # both are MISSING
        ]
    if not is_typeddict(schema):
        return []
    # With postponed annotations, `__required_keys__` does not know of `NotRequired`.
    hints = typing.get_type_hints(schema, include_extras=True)
    optional = {key for key, hint in hints.items() if typing.get_origin(hint) is typing.NotRequired}
    return [key for key in hints if key in schema.__required_keys__ and key not in optional]


def _refusals(
    graph: Graph, schema: Any, given: Mapping[str, Any], state: Mapping[str, Any]
) -> Iterator[Problem]:
    """What the keys' reducers and types make of the values."""
    folded, were_sound = {}, set()
    for key, value in given.items():
        channel = graph.channels[key]
        # A state that already breaks its type says nothing about what is added to it.
        is_replaced = isinstance(channel, LastValue) or key not in state
        if is_replaced or not _faults(channel.ValueType, state[key]):
            were_sound.add(key)
        try:
            trial = channel.from_checkpoint(state.get(key, MISSING))
            trial.update([value])
            folded[key] = trial.get()
        except Exception as error:
            yield Problem(f"The reducer of {key} refuses this: {error}", key, True)
    if _is_model(schema):
        yield from _model_refusals(schema, state, folded)
        return
    for key in filter(were_sound.__contains__, folded):
        for fault in _faults(graph.channels[key].ValueType, folded[key])[:1]:
            yield _problem(key, fault, key)


def _model_refusals(
    model: Any, state: Mapping[str, Any], changed: Mapping[str, Any]
) -> Iterator[Problem]:
    names = _names_by_alias(model)
    kept = {key: value for key, value in state.items() if key in model.model_fields}
    for fault in _faults(model, {**kept, **changed}, strict=False):
        if not fault["loc"]:  # a validator of the whole model
            yield Problem(fault["msg"], None, True)
        elif (key := names.get(fault["loc"][0], fault["loc"][0])) in changed:
            yield _problem("", fault, key)


def _faults(hint: Any, value: Any, strict: bool = True) -> list[Any]:
    try:
        TypeAdapter(hint).validate_python(value, strict=strict, by_name=True)
    except ValidationError as error:
        return error.errors()[:5]
    except PydanticUserError:
        pass  # Pydantic cannot check this type, so nothing is known against the value
    return []


def _problem(name: str, fault: Any, key: str) -> Problem:
    place = ".".join(filter(None, [name, *map(str, fault["loc"])]))
    given = "" if fault["type"] == "missing" else f", not {fault['input']!r:.60}"
    message = f"{place}: {fault['msg'].replace('Input should', 'it should')}{given}."
    return Problem(message, key, fault["type"] in ("value_error", "assertion_error"))
