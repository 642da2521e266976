"""Pydantic models, taken apart and put together without validation."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from foldgraph._codec.classes import stored_name
from foldgraph._codec.fields import (
    Default,
    fields_gone,
    fit_fields,
    per_class,
    split_fields,
    wrong_kind,
)
from foldgraph._codec.wire import MARKS, Builder, Lowerer, Tag

_set = object.__setattr__


@per_class
def model_defaults(cls: Any) -> dict[str, Default | None] | None:
    """The fields of `cls`, or None if it is not a model."""
    pydantic = sys.modules.get("pydantic.main")
    if pydantic is None or pydantic.BaseModel not in cls.__mro__:
        return None
    return {name: _default_of(field) for name, field in cls.model_fields.items()}


def _default_of(field: Any) -> Default | None:
    if field.is_required():
        return None
    return lambda earlier: field.get_default(call_default_factory=True, validated_data=earlier)


def model_lowerer(cls: type) -> Lowerer | None:
    """How to lower a `cls`, if it is a model."""
    defaults = model_defaults(cls)
    if defaults is None:
        return None
    mark, name, order = MARKS[Tag.MODEL], stored_name(cls), list(defaults)
    all_fields, no_others, none_absent = set(order), dict[str, Any](), list[str]()
    # The instances of one class mostly have the same fields set, so the last answer is kept.
    last: tuple[set[str], list[str]] = (all_fields, [])

    def lower(model: Any) -> list[Any]:
        nonlocal last
        held, fields_set = model.__dict__, model.__pydantic_fields_set__
        extra, private = model.__pydantic_extra__, model.__pydantic_private__
        # Most fields are set, so the difference that is stored is shorter than the set.
        if [*held] != order:
            fields, others, absent = split_fields(cls, defaults, held)
            unset = sorted(fields_set.symmetric_difference(fields))
            return [mark, name, fields, others, absent, unset, extra, private]
        known, unset = last
        if fields_set != known:
            _, unset = last = set(fields_set), sorted(fields_set ^ all_fields)
        return [mark, name, held, no_others, none_absent, unset, extra, private]

    return lower


def build_model(cls: Any, items: list[Any]) -> Any:
    """A model, matched to today's fields by name."""
    _, name, fields, others, absent, unset, extra, private = items
    defaults = model_defaults(cls)
    if defaults is None:
        raise wrong_kind(name, "a Pydantic model")
    fields_set = fields.keys() ^ unset
    allows_extra = cls.model_config.get("extra") == "allow"
    if extra:
        if promoted := extra.keys() & defaults.keys() - fields.keys():
            fields |= {field: extra.pop(field) for field in promoted}
        if extra and not allows_extra:
            raise fields_gone(name, extra)
    elif allows_extra:
        extra = {}

    model = object.__new__(cls)
    _set(model, "__dict__", fit_fields(name, defaults, fields, absent) | others)
    _set(model, "__pydantic_fields_set__", fields_set)
    if not cls.__pydantic_root_model__:  # there, these two are constants of the class
        _set(model, "__pydantic_extra__", extra)
        _set(model, "__pydantic_private__", private)
    if cls.__private_attributes__:
        _set(model, "__pydantic_private__", _with_new_defaults(model, private or {}))
    return model


def model_builder(cls: Any) -> Builder:
    """`build_model` for many instances. It is quicker for those that `cls` fits as they are."""
    defaults = model_defaults(cls)
    if defaults is None or cls.__private_attributes__ or cls.__pydantic_root_model__:
        return partial(build_model, cls)
    names, new, allows_extra = (
        defaults.keys(),
        object.__new__,
        cls.model_config.get("extra") == "allow",
    )
    set_fields, set_fields_set, set_extra, set_private = slot_setters()

    def build(items: list[Any]) -> Any:
        _, _, fields, others, _, unset, extra, private = items
        if others or extra or fields.keys() != names:
            return build_model(cls, items)
        model = new(cls)
        set_fields(model, fields)
        set_fields_set(model, names ^ unset if unset else set(fields))
        set_extra(model, {} if allows_extra else extra)
        set_private(model, private)
        return model

    return build


def slot_setters() -> list[Callable[[Any, Any], None]]:
    """What sets a model's fields, the names of those that are set, its extras, its private ones."""
    slots = vars(sys.modules["pydantic.main"].BaseModel)
    names = ("__dict__", "__pydantic_fields_set__", "__pydantic_extra__", "__pydantic_private__")
    return [slots[name].__set__ for name in names]


def _with_new_defaults(model: Any, private: dict[str, Any]) -> dict[str, Any]:
    undefined = sys.modules["pydantic_core"].PydanticUndefined
    for name, attribute in model.__private_attributes__.items():
        if name in private:
            continue
        if getattr(attribute, "default_factory_takes_validated_data", False):
            private[name] = attribute.default_factory(model.__dict__ | private)
        elif attribute.default_factory is not None:
            private[name] = attribute.default_factory()
        elif attribute.default is not undefined:
            private[name] = attribute.get_default()
    return private
