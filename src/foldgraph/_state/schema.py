"""Reading a schema, in any spelling, into one description of its fields."""

from __future__ import annotations

import copy
import dataclasses
import functools
import inspect
import operator
import sys
import typing
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import FrameType, UnionType
from typing import Annotated, Any, ClassVar, Final, Union, get_args, get_origin

import typing_extensions

from foldgraph._annotations import signature_of
from foldgraph._state.annotation import Annotation
from foldgraph._wording import schema_name, type_name, user_frame
from foldgraph.channels import BaseChannel, BinaryOperatorAggregate, DeltaChannel, LastValue
from foldgraph.channels.base import MISSING
from foldgraph.managed.base import ManagedValueSpec, is_managed_value

ROOT: Final = "__root__"
"""The one key of a state that has no keys of its own, such as a plain `dict`."""

_QUALIFIERS = (typing.Required, typing.NotRequired, typing_extensions.ReadOnly, Final)


@dataclass(slots=True)
class Field:
    """One key, as one schema declares it. `in_class` says that `default` is its class's own."""

    name: str
    schema: Any
    annotation: Any
    channel: BaseChannel
    default: Callable[[], Any] | None = None
    managed: ManagedValueSpec | None = None
    aliases: tuple[str, ...] = ()
    in_class: bool = False

    @property
    def reducer(self) -> Callable[..., Any] | None:
        """The function that merges writes into this key, if it has one."""
        return self.channel.operator if isinstance(self.channel, BinaryOperatorAggregate) else None


class Viewed(set[str]):
    """The `model_fields_set` of an instance that a node was given, and of its `model_copy`s.

    Pydantic validates neither assignments to them nor `update=`.
    """


def is_model(schema: Any) -> bool:
    """Whether `schema` is a Pydantic model."""
    return (
        isinstance(schema, type)
        and hasattr(schema, "__pydantic_validator__")
        and (hasattr(schema, "model_fields"))
    )


def schema_class(schema: Any) -> Any:
    """The class behind `State[int]`; any other schema as it is."""
    origin = get_origin(schema)
    return origin if origin is not Annotated and isinstance(origin, type) else schema


def read_fields(schema: Any, *, may_be_empty: bool = False) -> dict[str, Field]:
    """The fields of `schema`. One that declares none is a single value, under `ROOT`.

    With `may_be_empty`, a TypedDict, dataclass or model without fields is just that.
    """
    cls = schema_class(schema)
    if is_model(cls):
        fields = dict(_model_fields(cls))
    elif isinstance(cls, type):
        if hasattr(cls, "__fields__") and hasattr(cls, "__config__"):
            raise TypeError(f"{cls.__name__} is a Pydantic 1 model. Use pydantic.BaseModel from 2.")
        fields = {name: _field(name, cls, hint) for name, hint in _hints(cls).items()}
        if dataclasses.is_dataclass(cls):
            fields = dict(_dataclass_fields(cls, fields))
    elif get_origin(cls) is not None or cls is Any:
        fields = {}
    else:
        raise TypeError(
            f"A schema is a class (a TypedDict, a dataclass, a Pydantic model or dict), not "
            f"{schema!r:.80}. To make one from a dict of keys, use Annotation.Root({{...}})."
        )
    is_record = is_model(cls) or dataclasses.is_dataclass(cls) or hasattr(cls, "__total__")
    if may_be_empty and is_record:
        return fields
    return fields or {ROOT: _field(ROOT, schema, schema)}


def ignored_default(field: Field) -> Any:
    """The value that a TypedDict gives the field after `=`, which Python ignores; or `MISSING`."""
    classes = [field.schema] if hasattr(field.schema, "__total__") else []
    for cls in classes:
        if field.name in vars(cls):
            written = vars(cls)[field.name]
            if hasattr(written, "is_required"):  # Pydantic's Field(...), often just a description
                return (
                    MISSING if written.is_required() or written.default_factory else written.default
                )
            return written
        classes += map(schema_class, vars(cls).get("__orig_bases__", ()))
    return MISSING


def _hints(cls: type) -> dict[str, Any]:
    try:
        hints = typing.get_type_hints(cls, include_extras=True)
    except NameError:
        # Postponed annotations of a class in a function may use that function's names.
        module = getattr(sys.modules.get(cls.__module__), "__dict__", {})
        names = {**user_frame().f_globals, **module, **enclosing_names(cls)}
        try:
            hints = typing.get_type_hints(cls, localns=names, include_extras=True)
        except NameError as error:
            error.add_note(
                f"The annotations of {schema_name(cls)} are read when the graph is built. Import "
                f"or define {error.name!r} at the top of its module, outside `if TYPE_CHECKING`."
            )
            raise
    return {name: hint for name, hint in hints.items() if get_origin(hint) is not ClassVar}


def enclosing_names(definition: Any) -> dict[str, Any]:
    """The local names of the running functions that a class or function was defined in."""
    names = dict(user_frame().f_locals)
    frame: FrameType | None = user_frame()
    while frame:
        inside = getattr(definition, "__qualname__", "")
        if inside.startswith(f"{frame.f_code.co_qualname}.<locals>."):
            names = {**frame.f_locals, **names}
        frame = frame.f_back
    return names


def _model_fields(model: Any) -> Iterator[tuple[str, Field]]:
    if not model.__pydantic_complete__:
        model.model_rebuild(raise_errors=False, _types_namespace=enclosing_names(model))
    for name, info in model.model_fields.items():
        hint = Annotated[info.annotation, *info.metadata] if info.metadata else info.annotation
        field = _field(name, model, hint)
        spellings = getattr(info.validation_alias, "choices", [info.validation_alias, info.alias])
        field.aliases = tuple(each for each in spellings if isinstance(each, str) and each != name)
        # A factory that takes the other fields' values is left to validation.
        if not (info.is_required() or getattr(info, "default_factory_takes_validated_data", False)):
            _adopt_default(field, info.default, info.default_factory)
        yield name, field


def _dataclass_fields(cls: Any, fields: dict[str, Field]) -> Iterator[tuple[str, Field]]:
    for declared in dataclasses.fields(cls):
        field = fields[declared.name]
        if declared.default_factory is not dataclasses.MISSING:
            _adopt_default(field, None, declared.default_factory)
        elif declared.default is not dataclasses.MISSING:
            _adopt_default(field, declared.default, None)
        yield declared.name, field


def _adopt_default(field: Field, value: Any, factory: Callable[[], Any] | None) -> None:
    """Put a class's default into the state where it matters; the class supplies the others.

    It matters to a reducer, which builds on it, and for a factory that could give each reader
    a different value.
    """
    if field.default:
        return
    if factory is None:
        if field.reducer and value is not None:
            field.default = functools.partial(copy.deepcopy, value)
    elif field.reducer or factory not in (list, dict, set, tuple, str, int):
        field.default = factory
    field.in_class = field.default is not None


def _field(name: str, schema: Any, hint: Any) -> Field:
    annotation, marks = _unwrap(hint)
    field = Field(name, schema, annotation, LastValue(annotation))
    for mark in marks:
        if isinstance(mark, Annotation):
            field.default = mark.default or field.default
            if mark.reducer:
                field.channel = _reducing(field, mark.reducer)
        elif is_managed_value(mark):
            field.managed = mark
        elif isinstance(mark, BaseChannel):
            field.channel = copy.copy(mark)
            if isinstance(mark, DeltaChannel) and mark.typ is None:
                field.channel.typ = annotation
        elif isinstance(mark, type):
            if issubclass(mark, BaseChannel):
                field.channel = mark(annotation)
        elif callable(mark) and (mark is marks[-1] or _takes_two(mark)):
            field.channel = _reducing(field, mark)
    field.channel.key = name
    return field


def _unwrap(hint: Any) -> tuple[Any, list[Any]]:
    """The bare type of `hint`, and the `Annotated` metadata around it, innermost first."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        annotation, marks = _unwrap(arguments[0])
        return annotation, [*marks, *arguments[1:]]
    if origin in _QUALIFIERS:
        return _unwrap(arguments[0])
    if origin in (Union, UnionType) and len(arguments) == 2 and type(None) in arguments:
        annotation, marks = _unwrap(arguments[arguments[0] is type(None)])
        if marks:
            return Union[annotation, None], marks  # noqa: UP007 - `|` fails on forward references
    if type(origin or hint).__name__ == "TypeAliasType":
        annotation, marks = _unwrap((origin or hint).__value__)
        return (annotation, marks) if marks else (hint, [])
    return hint, []


def _reducing(field: Field, reducer: Callable[..., Any]) -> BaseChannel:
    if inspect.iscoroutinefunction(reducer):
        raise ValueError(
            f"The reducer of {field.name!r} in {schema_name(field.schema, field.name)} is async. "
            "A reducer is a plain function; do the awaiting in a node."
        )
    if not _takes_two(reducer):
        raise ValueError(
            f"The reducer of {field.name!r} cannot take two arguments, in "
            f"{schema_name(field.schema, field.name)}: {getattr(reducer, '__name__', reducer)} "
            f"takes {signature_of(reducer)}. A reducer is called as reducer(current, write) "
            f"and returns the next {type_name(field.annotation)}."
        )
    return BinaryOperatorAggregate(field.annotation, reducer)


def _takes_two(function: Callable[..., Any]) -> bool:
    if isinstance(function, operator.itemgetter):
        return True
    try:
        signature_of(function).bind(None, None)
    except TypeError:
        return False
    except ValueError:  # a builtin without a signature, such as max
        pass
    return True
