"""What a key's annotation says about the objects inside it. `Any` stands for not knowing."""

from __future__ import annotations

import dataclasses
from collections import abc
from types import NoneType, UnionType
from typing import Annotated, Any, NotRequired, Required, Union, get_args, get_origin

from typing_extensions import is_typeddict

from foldgraph._annotations import annotations_of
from foldgraph._state.schema import is_model


def bare(annotation: Any) -> Any:
    """An annotation without `Optional` and other wrappers."""
    origin = get_origin(annotation)
    if origin in (Annotated, Required, NotRequired):
        return bare(get_args(annotation)[0])
    if origin in (Union, UnionType):
        members = [each for each in get_args(annotation) if each is not NoneType]
        return bare(members[0]) if len(members) == 1 else Any
    return annotation


def class_of(annotation: Any) -> type | None:
    """The class of the annotated values."""
    annotation = bare(annotation)
    cls = dict if is_typeddict(annotation) else get_origin(annotation) or annotation
    return cls if isinstance(cls, type) and cls not in (Any, object) else None


def is_container(annotation: Any) -> bool:
    """Whether the values are lists, dicts, sets or the like."""
    cls = class_of(annotation)
    mutable = (abc.MutableSequence, abc.MutableMapping, abc.MutableSet)
    return cls is not None and (cls is abc.Sequence or issubclass(cls, mutable))


def grows_in_place(annotation: Any) -> bool:
    """Whether `+=` and the like edit the values. A `Sequence` may be a tuple."""
    return is_container(annotation) and class_of(annotation) is not abc.Sequence


def is_resource(annotation: Any) -> bool:
    """Whether the values are objects other than data, such as clients, which are there to use."""
    cls = class_of(annotation)
    return not (cls is None or is_container(cls) or is_model(cls) or dataclasses.is_dataclass(cls))


def inner(annotation: Any, name: object = None) -> Any:
    """The annotation of an item, or of the field `name`."""
    annotation = bare(annotation)
    if is_model(annotation):
        return getattr(annotation.model_fields.get(name), "annotation", Any)
    if is_typeddict(annotation) or dataclasses.is_dataclass(annotation):
        return annotations_of(annotation).get(str(name), Any)
    arguments = get_args(annotation)
    return arguments[-1] if arguments and is_container(annotation) else Any
