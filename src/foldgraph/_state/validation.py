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
from collections.abc import Callable, Collection, Mapping
from contextvars import ContextVar
from typing import Annotated, Any, NamedTuple, get_origin

from pydantic import (
    BaseModel,
    ConfigDict,
    PydanticUserError,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from foldgraph._collector import uncollected
from foldgraph._state.copying import begins_with, detached, same
from foldgraph._state.model_fields import (
    constraints_of,
    field_hooks,
    hooks_in,
    rebuilt_depth,
    without_validators,
)
from foldgraph._state.schema import Viewed
from foldgraph.channels.base import MISSING

# The values that were validated earlier, by field. Validation adds those that pass.
_VALID: ContextVar[dict[str, Any]] = ContextVar("foldgraph_valid")


_CONTAINERS = frozenset({list, dict, set})
_DICTS = frozenset({dict})
_LIMITS_IN_CONFIG = ("str_min_length", "str_max_length", "allow_inf_nan")

_set = object.__setattr__


class Checked(NamedTuple):
    """What validation made of some keys.

    Attributes:
        changed: The keys that it gave another value, with that value.
        unvalidated: The keys that stay as they are, and that each reader must have validated.
        is_settled: Whether the model's own validators changed nothing, so no reader needs them.
    """

    changed: dict[str, Any]
    unvalidated: frozenset[str] = frozenset()
    is_settled: bool = False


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
        hooks_of = {name: list(field_hooks(model, name)) for name in fields}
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
        self._depths = {name: rebuilt_depth(field.annotation) for name, field in fields.items()}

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
                return _own_containers(value, depths.get(name, 1))

        self.model = model
        self._trusting = Trusting
        self._names = tuple(fields)
        decorators: Any = model.__pydantic_decorators__
        hooks = [*decorators.model_validators.values(), *decorators.root_validators.values()]
        self._has_hooks = bool(hooks or model.__pydantic_post_init__)
        depths = self._depths if self._has_hooks else {}  # what a model validator could edit
        self._has_early_hooks = any(hook.info.mode != "after" for hook in hooks)
        self._is_all_fields = not (
            model.__pydantic_post_init__
            or model.__pydantic_custom_init__
            or model.__pydantic_root_model__
        )
        self._is_plain = self._is_all_fields and not self._has_hooks
        self._allows_extra = model.model_config.get("extra") == "allow"
        # The reduced lists that nothing judges as a whole: each item needs validating only once.
        self._itemwise = {
            name
            for name, field in fields.items()
            if self._is_plain and not self.dependent and name in reduced and not hooks_of[name]
            if (get_origin(field.annotation) or field.annotation) is list
            if not constraints_of(field)
        }
        self._defaults = {
            name: field
            for name, field in fields.items()
            if not (field.is_required() or field.default_factory_takes_validated_data)
            if not (field.validate_default or model.model_config.get("validate_default"))
        }

    def build(
        self, values: Mapping[str, Any], unvalidated: frozenset[str], is_settled: bool = False
    ) -> BaseModel:
        """An instance for a node to read. Only the `unvalidated` values meet their validators."""
        needs_pydantic = (
            not (self._is_plain or is_settled)
            or not unvalidated.isdisjoint(values)
            or not all(name in values or name in self._defaults for name in self._names)
        )
        if needs_pydantic:
            depths = {} if self._has_hooks else self._depths
            trusted = values.keys() - unvalidated
            valid = {key: _own_containers(values[key], depths.get(key, 0)) for key in trusted}
            instance = self._validate({**values, **valid}, valid)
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
            checked = self._check({**values, **new_items}, written)
        except ValidationError:
            if not new_items:
                raise
            new_items = {}
        else:
            changed = checked.changed
            for name in changed.keys() & old_items.keys():
                # Validation rebuilds each dict. The old objects are kept, as their bytes are known.
                old, value = old_items[name], changed[name]
                if name in new_items:
                    changed[name] = old + value
                elif type(value) is list and same(value[: len(old)], old):
                    changed[name] = old + value[len(old) :]
            return checked
        return self._check(values, written)  # so that the error has the item's place in the whole

    def _check(self, values: Mapping[str, Any], written: Collection[str]) -> Checked:
        given = {name: values[name] for name in self._names if name in values}
        valid = {name: value for name, value in given.items() if name not in written}
        # A validator that edits its list in place must not hide that it changes it.
        refolded = self._refolded.intersection(written, given)
        copies = {name: _own_containers(given[name]) for name in refolded}
        is_settled = False
        try:
            instance = self._validate(given | copies, valid)
        except ValidationError as error:
            if not _only_lacks_keys(error):
                raise
        else:
            is_settled = self._has_hooks and self._holds_just(instance, given)
            if self._has_hooks and not is_settled:
                valid = self._after_hooks(instance, given, valid)
        changed = {
            name: value for name, value in valid.items() if value is not given.get(name, MISSING)
        }
        unstable = frozenset(
            name
            for name in self._refolded & changed.keys()
            if not (same(changed[name], given.get(name)) or self._is_stable(given | valid, name))
        )
        stable = {key: changed[key] for key in changed if key not in unstable}
        return Checked(stable, unstable, is_settled)

    def _holds_just(self, instance: BaseModel, given: Mapping[str, Any]) -> bool:
        """Whether validation has made an instance that is nothing but the `given` values."""
        held = vars(instance)
        if not self._is_all_fields or instance.model_extra or len(held) != len(self._names):
            return False
        expected = self._with_defaults(given)
        return len(expected) == len(held) and all(same(held[name], expected[name]) for name in held)

    def _with_defaults(self, values: Mapping[str, Any]) -> dict[str, Any]:
        absent = self._defaults.keys() - values.keys()
        defaults = {
            name: self._defaults[name].get_default(call_default_factory=True) for name in absent
        }
        return defaults | dict(values)

    def recheck(
        self, before: Mapping[str, Any], values: Mapping[str, Any], written: Collection[str]
    ) -> dict[str, Any]:
        """Validate the fields that depend on the written ones, and give those that this changes."""
        changed: dict[str, Any] = {}
        for name in self.dependent:
            seen = self._names[: self._names.index(name)]  # all that `info.data` has
            if name in written or name not in before or {*written, *changed}.isdisjoint(seen):
                continue
            valid: dict[str, Any] = {}
            # Only the objection of a validator that took this value as it is before counts.
            try:
                self._once_more({**values, **changed}, name, valid)
            except Exception as error:
                is_early = isinstance(error, ValidationError) and _only_lacks_keys(error)
                if not is_early and self._is_stable(before, name):
                    raise
            now = valid.get(name, values[name])
            if not same(now, values[name]) and self._is_stable(before, name):
                changed[name] = now
        return changed

    def _once_more(self, values: Mapping[str, Any], name: str, valid: dict[str, Any]) -> None:
        """Validate one field, and leave the outcome in `valid`."""
        valid |= {key: values[key] for key in self._names if key in values and key != name}
        # A validator may edit what it is given. One that comes after Pydantic's own work gets
        # that work's containers, and the items of a long, reduced key are not copied.
        copy = _own_containers if name in self._refolded or name in self._judged else _plain_copy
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
            annotation = without_validators(field.annotation)
            # Constraints are on what goes into a converting validator, not on what is stored.
            if name not in self._converted and (constraints := constraints_of(field)):
                annotation = Annotated[annotation, *constraints]
            config: Any = {"arbitrary_types_allowed": True}
            config |= {} if name in self._converted else limits
            # An alias keeps its validators, and a forward reference may lead nowhere.
            if not any(hooks_in([annotation])):
                with contextlib.suppress(PydanticUserError):
                    # In a list, because an adapter of a model refuses a config.
                    types[name] = TypeAdapter(list[annotation], config=config)  # type: ignore[valid-type]
        return types

    def _validate(self, given: Mapping[str, Any], valid: dict[str, Any]) -> BaseModel:
        token = _VALID.set(valid)
        try:
            instance: BaseModel = uncollected(self._trusting.model_validate, dict(given))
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
            instance = uncollected(lambda: self.model(**given))
        except ValidationError as error:
            if not _only_lacks_keys(error):
                raise
            return Checked({})
        changed = {key: getattr(instance, key) for key in given if key in written}
        is_unchanged = all(same(value, given[key]) for key, value in changed.items())
        with contextlib.suppress(Exception):
            if is_unchanged or self.model(**given | changed) == instance:
                return Checked(changed)
        return Checked({})

    def conformed(self, values: Mapping[str, Any], keys: Collection[str]) -> Conformed:
        return Conformed({}, frozenset(), [])

    def vouches_for(self, key: str, value: Any) -> bool:
        return True


def _own_containers(value: Any, depth: int = 1) -> Any:
    """`value` with `depth` levels of containers of its own, as validation would give it."""
    kind = type(value)
    if depth > 1 and kind is list:
        if depth == 2 and _DICTS.issuperset(map(type, value)):  # the usual case: records
            return uncollected(list, map(dict.copy, value))
        return [_own_containers(each, depth - 1) for each in value]
    if depth > 1 and kind is dict:
        return {key: _own_containers(each, depth - 1) for key, each in value.items()}
    return value.copy() if kind in _CONTAINERS else value


_plain_copy = functools.partial(detached, objects=False)


def _only_lacks_keys(error: ValidationError) -> bool:
    """A required key may be filled later; the node that reads it too early will say so."""
    return all(each["type"] == "missing" and len(each["loc"]) == 1 for each in error.errors())
