"""Pydantic schemas: each write is validated once, before it commits.

A field validator need not be idempotent: one that splits a string cannot take its own list. So a
value that has passed once must not go through its validators again. To validate a model while
trusting some fields, a subclass of it wraps every field in a validator that lets those through.

A key with a reducer is the hard case, because its old items come round again with each write. If
validating its value twice would change it again, the state keeps the raw value and notes the key as
unvalidated, and each reader gets it validated once.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextvars import ContextVar
from types import UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

from pydantic import (
    BaseModel,
    ConfigDict,
    PydanticUserError,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from typing_extensions import is_typeddict

from foldgraph._annotations import signature_of
from foldgraph._state.copying import begins_with, detached, same
from foldgraph._state.schema import Viewed
from foldgraph.channels.base import MISSING

# The values that were validated earlier, by field. Validation adds those that pass.
_VALID: ContextVar[dict[str, Any]] = ContextVar("foldgraph_valid")


_CONTAINERS = frozenset({list, dict, set})
_REBUILT = (*_CONTAINERS, Sequence, Mapping)
_LIMITS_IN_CONFIG = ("str_min_length", "str_max_length", "allow_inf_nan")

_set = object.__setattr__


class Checked(NamedTuple):
    """What validation made of some keys.

    Attributes:
        changed: The keys that it gave another value, with that value.
        unvalidated: The keys that stay as they are, and that each reader must have validated.
    """

    changed: dict[str, Any]
    unvalidated: frozenset[str] = frozenset()


class Conformed(NamedTuple):
    """How stored values fit today's model.

    Attributes:
        changed: The values that it converts, such as "3" for a field that has become an `int`.
        unvalidated: As in `Checked`. A value that the model refuses is among them, so that it
            fails the node that reads it, and an edit can still replace it.
        doubtful: The values that it refuses, but that its own validators may have made.
    """

    changed: dict[str, Any]
    unvalidated: frozenset[str]
    doubtful: list[str]


class Validator:
    """Validates a model while trusting the fields that did not change.

    Attributes:
        dependent: The fields with a validator that takes `info`, and so can see other fields.
    """

    def __init__(self, model: type[BaseModel], reduced: Collection[str] = ()) -> None:
        fields = model.model_fields
        hooks_of = {name: list(_field_hooks(model, name)) for name in fields}
        self.dependent = [
            name for name in fields if any(hook.takes_info for hook in hooks_of[name])
        ]
        self._hooked = {name for name in fields if hooks_of[name]}
        self._refolded = self._hooked.intersection(reduced)
        # What comes out of these need not be of the annotated type.
        self._converted = {
            name for name in fields if any(hook.mode != "before" for hook in hooks_of[name])
        }
        # These take a value of the annotated type, so they can be asked about a stored one.
        self._judged = {
            name
            for name in self._hooked - self._refolded
            if all(hook.mode == "after" for hook in hooks_of[name])
        }
        self._depths = {name: _depth(field.annotation) for name, field in fields.items()}
        depths = self._depths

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
                return _own_containers(value, depths[name])

        self.model = model
        self._trusting = Trusting
        self._names = tuple(fields)
        decorators: Any = model.__pydantic_decorators__
        hooks = [*decorators.model_validators.values(), *decorators.root_validators.values()]
        self._has_hooks = bool(hooks or model.__pydantic_post_init__)
        self._has_early_hooks = any(hook.info.mode != "after" for hook in hooks)
        self._is_plain = not (
            self._has_hooks or model.__pydantic_custom_init__ or model.__pydantic_root_model__
        )
        self._allows_extra = model.model_config.get("extra") == "allow"
        # The reduced lists that nothing judges as a whole: each item needs validating only once.
        self._itemwise = {
            name
            for name, field in fields.items()
            if self._is_plain and not self.dependent and name in reduced and not hooks_of[name]
            if (get_origin(field.annotation) or field.annotation) is list
            if not _constraints(field)
        }
        self._defaults = {
            name: field
            for name, field in fields.items()
            if not (field.is_required() or field.default_factory_takes_validated_data)
            if not (field.validate_default or model.model_config.get("validate_default"))
        }

    def build(self, values: Mapping[str, Any], unvalidated: frozenset[str]) -> BaseModel:
        """An instance for a node to read. Only the `unvalidated` values meet their validators."""
        needs_pydantic = (
            not self._is_plain
            or not unvalidated.isdisjoint(values)
            or not all(name in values or name in self._defaults for name in self._names)
        )
        if needs_pydantic:
            valid = {key: values[key] for key in values.keys() - unvalidated}
            instance = self._validate(values, valid)
            _set(instance, "__class__", self.model)
            _set(instance, "__pydantic_fields_set__", Viewed(instance.model_fields_set))
            return instance
        held = {
            name: _own_containers(values[name], self._depths[name])
            if name in values
            else self._defaults[name].get_default(call_default_factory=True)
            for name in self._names
        }
        instance = object.__new__(self.model)
        _set(instance, "__dict__", held)
        _set(instance, "__pydantic_fields_set__", Viewed(values))
        _set(instance, "__pydantic_extra__", {} if self._allows_extra else None)
        _set(instance, "__pydantic_private__", None)
        return instance

    def check(
        self, values: Mapping[str, Any], written: Collection[str], earlier: Mapping[str, Any]
    ) -> Checked:
        """Validate the `written` keys of `values`. `earlier` has valid values that they had."""
        old_items = {
            name: old
            for name, old in earlier.items()
            if name in written and type(old) is type(values.get(name)) is list and old
            if begins_with(values[name], old)
        }
        new_items = {
            name: values[name][len(old_items[name]) :] for name in self._itemwise & old_items.keys()
        }
        try:
            changed, unvalidated = self._check({**values, **new_items}, written)
        except ValidationError:
            if not new_items:
                raise
            new_items = {}
        else:
            for name in changed.keys() & old_items.keys():
                # Validation rebuilds each dict. The old objects are kept, as their bytes are known.
                old, value = old_items[name], changed[name]
                if name in new_items:
                    changed[name] = old + value
                elif type(value) is list and same(value[: len(old)], old):
                    changed[name] = old + value[len(old) :]
            return Checked(changed, unvalidated)
        return self._check(values, written)  # so that the error has the item's place in the whole

    def _check(self, values: Mapping[str, Any], written: Collection[str]) -> Checked:
        given = {name: values[name] for name in self._names if name in values}
        valid = {name: value for name, value in given.items() if name not in written}
        # A validator that edits its list in place must not hide that it changes it.
        refolded = self._refolded.intersection(written, given)
        copies = {name: _own_containers(given[name]) for name in refolded}
        try:
            instance = self._validate(given | copies, valid)
        except ValidationError as error:
            if not _only_lacks_keys(error):
                raise
        else:
            if self._has_hooks:
                valid = self._after_hooks(instance, given, valid)
        changed = {
            name: value for name, value in valid.items() if value is not given.get(name, MISSING)
        }
        unstable = frozenset(
            name
            for name in self._refolded & changed.keys()
            if not (same(changed[name], given.get(name)) or self._is_stable(given | valid, name))
        )
        return Checked({key: changed[key] for key in changed if key not in unstable}, unstable)

    def recheck(
        self, before: Mapping[str, Any], values: Mapping[str, Any], written: Collection[str]
    ) -> dict[str, Any]:
        """Validate the fields that depend on the written ones, and give those that this changes."""
        changed: dict[str, Any] = {}
        for name in self.dependent:
            if name in written or name not in before or not self._is_stable(before, name):
                continue  # a validator that converts its value cannot be asked again
            valid: dict[str, Any] = {}
            try:
                self._once_more({**values, **changed}, name, valid)
            except ValidationError as error:
                if not _only_lacks_keys(error):
                    raise
            if not same(valid.get(name, values[name]), values[name]):
                changed[name] = valid[name]
        return changed

    def _once_more(self, values: Mapping[str, Any], name: str, valid: dict[str, Any]) -> None:
        """Validate one field, and leave the outcome in `valid`."""
        valid |= {key: values[key] for key in self._names if key in values and key != name}
        # A validator may edit what it is given. The items of a long, reduced key are not copied.
        copy = _own_containers if name in self._refolded else _plain_copy
        self._validate(valid | {name: copy(values[name])}, valid)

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

    def conformed(self, values: Mapping[str, Any], keys: Collection[str]) -> Conformed:
        """Fit stored values to the model, which may have changed since they were stored.

        It raises nothing, because the thread must stay readable.
        """
        present = [key for key in self._names if key in keys and key in values]
        misfits = [key for key in present if not self._fits(key, values[key])]
        changed: dict[str, Any] = {}
        unvalidated = set[str]()
        judged = [key for key in present if key in self._judged and key not in misfits]
        doubtful = [key for key in judged if self._is_refused(values, key)]
        for key in self._refolded.intersection(present).difference(misfits):
            if not self._is_stable(values, key):
                unvalidated.add(key)  # it was stored raw
        for key in misfits:
            try:
                checked = self._check(values, [key])
            except Exception:  # a validator may raise anything
                if key in self._converted and key not in self._refolded:
                    doubtful.append(key)
                else:
                    unvalidated.add(key)
            else:
                changed |= checked.changed
                unvalidated |= checked.unvalidated
        return Conformed(changed, frozenset(unvalidated), doubtful)

    def vouches_for(self, key: str, value: Any) -> bool:
        """Whether `value`, which passed the field of an earlier model, still counts as valid."""
        return key in self._converted or self._fits(key, value)

    def _is_refused(self, values: Mapping[str, Any], key: str) -> bool:
        try:
            self._once_more(values, key, {})
        except ValidationError as error:
            return any(each["loc"][:1] == (key,) for each in error.errors())
        except Exception:  # not a verdict, but a validator that cannot take its own result
            return False
        return False

    def _fits(self, key: str, value: Any) -> bool:
        try:
            return key not in self._types or same(
                self._types[key].validate_python([value]), [value]
            )
        except Exception:  # a nested model's own validator may raise anything
            return False

    @functools.cached_property
    def _types(self) -> dict[str, TypeAdapter[Any]]:
        """For each field, what validates a list of its values without the user's validators."""
        types: dict[str, TypeAdapter[Any]] = {}
        limits = {k: v for k, v in self.model.model_config.items() if k in _LIMITS_IN_CONFIG}
        for name, field in self.model.model_fields.items():
            annotation = _without_validators(field.annotation)
            # Constraints are on what goes into a converting validator, not on what is stored.
            if name not in self._converted and (constraints := _constraints(field)):
                annotation = Annotated[annotation, *constraints]
            config: Any = {"arbitrary_types_allowed": True}
            config |= {} if name in self._converted else limits
            # An alias keeps its validators, and a forward reference may lead nowhere.
            if not any(_hooks_in([annotation])):
                with contextlib.suppress(PydanticUserError):
                    # In a list, because an adapter of a model refuses a config.
                    types[name] = TypeAdapter(list[annotation], config=config)  # type: ignore[valid-type]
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

    def check(
        self, values: Mapping[str, Any], written: Collection[str], earlier: Mapping[str, Any]
    ) -> Checked:
        given = {name: values[name] for name in self._names if name in values}
        try:
            instance = self.model(**given)
        except ValidationError as error:
            if not _only_lacks_keys(error):
                raise
            return Checked({})
        changed = {key: getattr(instance, key) for key in given if key in written}
        with contextlib.suppress(Exception):
            if self.model(**given | changed) == instance:
                return Checked(changed)
        return Checked({})

    def conformed(self, values: Mapping[str, Any], keys: Collection[str]) -> Conformed:
        return Conformed({}, frozenset(), [])

    def vouches_for(self, key: str, value: Any) -> bool:
        return True


class _Hook(NamedTuple):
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


def _field_hooks(model: type[BaseModel], name: str) -> Iterator[_Hook]:
    decorators: Any = model.__pydantic_decorators__
    for each in [*decorators.field_validators.values(), *decorators.validators.values()]:
        if {name, "*"}.intersection(each.info.fields):
            yield _Hook(each.func, each.info.mode)
    field = model.model_fields[name]
    yield from _hooks_in([field.annotation, *field.metadata])


def _hooks_in(parts: Collection[Any], aliases: tuple[Any, ...] = ()) -> Iterator[_Hook]:
    for part in parts:
        if _is_validator(part):
            yield _Hook(part.func, type(part).__name__.removesuffix("Validator").lower())
        elif _is_alias(part) and part not in aliases:
            yield from _hooks_in([part.__value__, *get_args(part)], (*aliases, part))
        elif get_origin(part) is not Literal:
            yield from _hooks_in(get_args(part), aliases)


def _is_alias(annotation: Any) -> bool:
    return type(get_origin(annotation) or annotation).__name__ == "TypeAliasType"


def _is_validator(mark: Any) -> bool:
    return type(mark).__name__.endswith("Validator") and hasattr(mark, "func")


def _constraints(field: Any) -> list[Any]:
    """What limits a field's values besides its type and its validators. A reducer does not."""
    return [
        mark
        for mark in field.metadata
        if not _is_validator(mark)
        if type(mark).__module__.startswith(("annotated_types", "pydantic"))
        or hasattr(mark, "__get_pydantic_core_schema__")
    ]


def _depth(annotation: Any, within: tuple[Any, ...] = ()) -> int:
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
    inside = max((_depth(each, (*within, annotation)) for each in parts), default=0)
    return inside + (is_typeddict(kind) or kind in _REBUILT)


def _own_containers(value: Any, depth: int = 1) -> Any:
    """`value` with `depth` levels of containers of its own, as validation would give it."""
    kind = type(value)
    if depth > 1 and kind is list:
        if depth == 2:  # the usual case, a list of records, without a call for each
            return [each.copy() if type(each) in _CONTAINERS else each for each in value]
        return [_own_containers(each, depth - 1) for each in value]
    if depth > 1 and kind is dict:
        return {key: _own_containers(each, depth - 1) for key, each in value.items()}
    return value.copy() if kind in _CONTAINERS else value


_plain_copy = functools.partial(detached, objects=False)


def _without_validators(annotation: Any) -> Any:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        # A union's discriminator and tags are part of its type.
        kept = [each for each in arguments[1:] if not _is_validator(each)]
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
