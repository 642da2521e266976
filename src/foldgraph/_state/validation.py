"""Pydantic schemas: each write is validated once, before it commits."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Collection, Mapping
from contextvars import ContextVar
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import (
    BaseModel,
    ConfigDict,
    PydanticUserError,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from foldgraph._state.copying import detached, same
from foldgraph._state.schema import Viewed
from foldgraph.channels.base import MISSING

# The values that were validated earlier, by field. Validation adds those that pass.
_VALID: ContextVar[dict[str, Any]] = ContextVar("foldgraph_valid")


class Validator:
    """Validates a model while trusting the fields that did not change.

    Field validators need not be idempotent (one that splits a string can't take its own list),
    so a value that passed once must not go through them again. There are two exceptions: those
    that look at other fields, and those of `reduced` keys, whose old items come round again.
    """

    def __init__(self, model: type[BaseModel], reduced: Collection[str] = ()) -> None:
        hooks_of = {name: _field_hooks(model, name) for name in model.model_fields}
        self.dependent = [name for name, hooks in hooks_of.items() if any(map(_reads_data, hooks))]
        self._refolded = {
            name
            for name, field in model.model_fields.items()
            if name in reduced
            and (hooks_of[name] or _without_validators(field.annotation) != field.annotation)
        }

        class Trusting(model):  # type: ignore[misc,valid-type]
            model_config = ConfigDict(
                populate_by_name=True, validate_by_name=True, title=model.__name__
            )

            @field_validator("*", mode="wrap")
            @classmethod
            def _foldgraph_once(
                cls, value: Any, validate: Callable[[Any], Any], info: ValidationInfo
            ) -> Any:
                valid, name = _VALID.get({}), info.field_name or ""
                if valid.get(name, MISSING) is not value:
                    value = valid[name] = validate(value)
                # The instance gets containers of its own, as validation would give it.
                return value.copy() if type(value) in (list, dict, set) else value

        self.model = model
        self._trusting = Trusting
        self._names = tuple(model.model_fields)
        hooks = model.__pydantic_decorators__.model_validators.values()
        self._has_hooks = bool(hooks or model.__pydantic_post_init__)
        self._has_early_hooks = any(hook.info.mode != "after" for hook in hooks)

    def build(self, values: Mapping[str, Any], trusted: Collection[str]) -> BaseModel:
        """An instance for a node to read."""
        raw = self._refolded and {key for key in self._refolded if not same(values.get(key), [])}
        valid = {key: values[key] for key in values if key in trusted and key not in raw}
        instance = self._validate(values, valid)
        object.__setattr__(instance, "__class__", self.model)
        object.__setattr__(instance, "__pydantic_fields_set__", Viewed(instance.model_fields_set))
        return instance

    def check(self, values: Mapping[str, Any], written: Collection[str]) -> dict[str, Any]:
        """The fields that validating the `written` ones changes, with their new values."""
        given = {name: values[name] for name in self._names if name in values}
        valid = {name: value for name, value in given.items() if name not in written}
        try:
            instance = self._validate(given, valid)
        except ValidationError as error:
            if not _only_lacks_keys(error):
                raise
        else:
            if self._has_hooks:
                valid = self._after_hooks(instance, given, valid)
        changed = {
            name: value for name, value in valid.items() if value is not given.get(name, MISSING)
        }
        for name in self._refolded & changed.keys():
            if not self._is_stable(given | valid, name):
                del changed[name]
        return changed

    def recheck(
        self, before: Mapping[str, Any], values: Mapping[str, Any], written: Collection[str]
    ) -> None:
        """Raise if a field that was not written no longer goes with those that were."""
        for name in self.dependent:
            if name in written or name not in before or not self._is_stable(before, name):
                continue  # a validator that converts its value cannot be asked again
            try:
                self._once_more(values, name, {})
            except ValidationError as error:
                if not _only_lacks_keys(error):
                    raise

    def _once_more(self, values: Mapping[str, Any], name: str, valid: dict[str, Any]) -> None:
        """Validate one field, and leave the outcome in `valid`."""
        valid |= {key: values[key] for key in self._names if key in values and key != name}
        self._validate(valid | {name: detached(values[name], objects=False)}, valid)

    def _is_stable(self, values: Mapping[str, Any], name: str) -> bool:
        """Whether validating this field's value once more leaves it as it is."""
        valid: dict[str, Any] = {}
        with contextlib.suppress(Exception):
            self._once_more(values, name, valid)
        return same(valid.get(name, MISSING), values[name])

    def _after_hooks(
        self, instance: BaseModel, given: dict[str, Any], by_field: dict[str, Any]
    ) -> dict[str, Any]:
        """Model validators run for each reader too, so keep their work only if it is stable."""
        made = {
            name: vars(instance)[name] for name in self._names if name in instance.model_fields_set
        }
        edited = [name for name in made if not same(made[name], by_field.get(name, MISSING))]
        if edited or self._has_early_hooks:
            again = vars(self._validate(made, dict(made)))
            if unstable := [name for name in made if not same(made[name], again[name])]:
                early = unstable if self._has_early_hooks else ()
                return {name: value for name, value in by_field.items() if name not in early}
        return by_field | {name: made[name] for name in edited}

    def conformed(self, values: Mapping[str, Any], keys: Collection[str]) -> dict[str, Any]:
        """The validated form of stored values that are not of their field's present type.

        The model may have changed since they were stored, or LangGraph may have stored them.
        """
        known = self._types.keys() & keys & values.keys()
        stale = [key for key in known if not self._fits(key, values[key])]
        with contextlib.suppress(Exception):  # the thread must stay readable
            return self.check(values, stale) if stale else {}
        return {}

    def _fits(self, key: str, value: Any) -> bool:
        try:
            return same(self._types[key].validate_python(value), value)
        except Exception:  # a nested model's own validator may raise anything
            return False

    @functools.cached_property
    def _types(self) -> dict[str, TypeAdapter[Any]]:
        types: dict[str, TypeAdapter[Any]] = {}
        for name, field in getattr(self.model, "model_fields", {}).items():
            with contextlib.suppress(PydanticUserError):  # an arbitrary class
                types[name] = TypeAdapter(_without_validators(field.annotation))
        return types

    def _validate(self, given: Mapping[str, Any], valid: dict[str, Any]) -> BaseModel:
        token = _VALID.set(valid)
        try:
            instance: BaseModel = self._trusting.model_validate(dict(given))
            return instance
        finally:
            _VALID.reset(token)


class DataclassValidator(Validator):
    """A Pydantic dataclass validates whenever it is built, as it is for each reader.

    So a write is replaced by its validated form only if validating that changes nothing more.
    """

    def __init__(self, model: Any) -> None:
        self.model = model
        self.dependent = []
        self._names = tuple(field.name for field in dataclasses.fields(model) if field.init)

    def check(self, values: Mapping[str, Any], written: Collection[str]) -> dict[str, Any]:
        given = {name: values[name] for name in self._names if name in values}
        try:
            instance = self.model(**given)
        except ValidationError as error:
            if not _only_lacks_keys(error):
                raise
            return {}
        changed = {key: getattr(instance, key) for key in given if key in written}
        with contextlib.suppress(Exception):
            if self.model(**given | changed) == instance:
                return changed
        return {}


def _field_hooks(model: type[BaseModel], name: str) -> list[Any]:
    """The field's own validator functions."""
    decorated = model.__pydantic_decorators__.field_validators.values()
    marks = model.model_fields[name].metadata
    return [each.func for each in decorated if {name, "*"}.intersection(each.info.fields)] + [
        mark.func
        for mark in marks
        if type(mark).__name__.endswith("Validator") and hasattr(mark, "func")
    ]


def _reads_data(hook: Any) -> bool:
    """Whether a validator may look at other fields, through `info.data`."""
    return hasattr(hook, "__code__") and "data" in hook.__code__.co_names


def _without_validators(annotation: Any) -> Any:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        # A union's discriminator and tags are part of its type.
        kept = [each for each in arguments[1:] if not type(each).__name__.endswith("Validator")]
        inner = _without_validators(arguments[0])
        return Annotated[inner, *kept] if kept else inner
    if origin is None or origin is Literal or not arguments:
        return annotation
    bare = tuple(map(_without_validators, arguments))
    if bare == arguments:
        return annotation
    return (Union if origin is UnionType else origin)[bare]


def _only_lacks_keys(error: ValidationError) -> bool:
    """A required key may be filled later; the node that reads it too early will say so."""
    return all(each["type"] == "missing" and len(each["loc"]) == 1 for each in error.errors())
