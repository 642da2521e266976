"""The keys of one graph: the union of all its schemas, one channel per name."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from foldgraph._state.copying import same
from foldgraph._state.schema import ROOT, Field, ignored_default, is_model, schema_class
from foldgraph._wording import schema_name, type_name
from foldgraph.channels import (
    BaseChannel,
    BinaryOperatorAggregate,
    LastValue,
    UntrackedValue,
)
from foldgraph.channels._reducer import FoldAll, indexed_folding, is_pure
from foldgraph.channels._value import overwritten
from foldgraph.channels.base import MISSING

if TYPE_CHECKING:
    from foldgraph._state.validation import Validator


def merge_fields(known: dict[str, Field], fields: Mapping[str, Field]) -> None:
    """Add a schema's fields to `known`. A plain declaration defers to one with a channel."""
    for name, field in fields.items():
        first = known.setdefault(name, field)
        if first is field or (type(field.channel) is LastValue and not field.managed):
            continue
        if type(first.channel) is LastValue and not first.managed:
            known[name] = dataclasses.replace(
                first,
                channel=field.channel,
                managed=field.managed,
                default=first.default or field.default,
            )
        elif not _same_channel(first, field):
            raise ValueError(
                f"{schema_name(first.schema, name)} and {schema_name(field.schema, name)} give "
                f"{name!r} different reducers or channels, but one name is one channel. Declare "
                "the reducer in one of them only, or rename the key."
            )


def _same_channel(one: Field, other: Field) -> bool:
    if type(one.channel) is not type(other.channel):
        return False
    # Lambdas and reducers made by a call are new objects each time they are written down.
    names = [getattr(field.reducer, "__name__", None) for field in (one, other)]
    return names[0] == names[1] or "<lambda>" in names


def describe_ignored_default(field: Field, written: Any) -> str:
    """What it means that a TypedDict gives `field` the value `written`, and the fix."""
    reducer = "reducer=..., " if field.reducer else ""
    return (
        f"{field.schema.__name__} gives {field.name!r} the default {written!r:.60}, but a "
        "TypedDict has no defaults, so Python ignores it. Declare it as "
        f"Annotated[{type_name(field.annotation)}, Annotation({reducer}default=lambda: "
        f"{written!r:.60})], or make the state a dataclass."
    )


class Layout:
    """What folding needs to know about each key, worked out once.

    The common channels are folded as plain values by the functions in `folds`. The others, and
    any subclass, are in `prototypes` and live as objects in each state.

    Attributes:
        accumulating: The keys that have a reducer.
        replaced: The keys that simply take the last write.
        impure: The keys whose reducer or channel is the user's own, and so may edit its arguments.
        preparers: For a key whose reducer makes things up, such as ids, what fills them in early.
        ignored_defaults: What a TypedDict gives keys after `=`, where that is not their start.
        owners: The validator of each Pydantic schema, with the keys that it declares.
        triggers: In a graph without edges, the keys whose writes make each node due.
        finishing: The keys whose channels wait until only deferred nodes are left.
        signals: Whether there are any of these two: see `_engine/signals.py`.
    """

    def __init__(
        self, fields: Mapping[str, Field], triggers: Mapping[str, Sequence[str]] | None = None
    ) -> None:
        self.triggers = triggers or {}
        self.fields = {name: field for name, field in fields.items() if not field.managed}
        self.managed = {name: field.managed for name, field in fields.items() if field.managed}
        self.is_root = ROOT in fields
        self.keys = frozenset(self.fields) - {ROOT}
        self.accumulating = frozenset(name for name, each in self.fields.items() if each.reducer)
        self.replaced = {
            key for key, each in self.fields.items() if type(each.channel) is LastValue
        }
        self.folds: dict[str, FoldAll] = {}
        self.prototypes: dict[str, BaseChannel] = {}
        self.starts: dict[str, Callable[[], Any]] = {}
        self.aliases: dict[str, str] = {}
        self.preparers: dict[str, Callable[[Any], Any]] = {}
        self.impure: set[str] = set()
        self.untracked: set[str] = set()
        self._indexed: dict[str, Callable[[], FoldAll]] = {}
        self._validators: dict[Any, Validator] = {}
        for name, field in self.fields.items():
            self._add(name, field)
        self.finishing = [
            key
            for key, channel in self.prototypes.items()
            if type(channel).finish is not BaseChannel.finish
        ]
        self.signals = bool(self.triggers or self.finishing)
        self.defaulted = [
            field for name, field in self.fields.items() if field.default and name in self.folds
        ]
        self.ignored_defaults = {
            name: written
            for name, field in self.fields.items()
            if (written := ignored_default(field)) is not MISSING and written is not None
            if not (name in self.starts and same(written, self.starts[name]()))
        }
        self.computed = {
            name
            for field in self.fields.values()
            if is_model(field.schema)
            for name in field.schema.model_computed_fields
        }
        owners: dict[Any, set[str]] = {}
        for name, field in self.fields.items():
            if is_model(field.schema) or hasattr(field.schema, "__pydantic_validator__"):
                owners.setdefault(field.schema, set()).add(name)
        self.owners = [(self.validator(model), keys) for model, keys in owners.items()]

    def _add(self, name: str, field: Field) -> None:
        channel = field.channel
        is_built_in = type(channel).__module__.partition(".")[0] == "foldgraph"
        if is_built_in and isinstance(channel, LastValue | BinaryOperatorAggregate):
            self.folds[name] = channel._fold
            if field.default or channel._start() is not MISSING:
                self.starts[name] = field.default or channel._start
            if field.reducer and not is_pure(field.reducer):
                self.impure.add(name)
            if prepare := getattr(field.reducer, "_prepare", getattr(channel, "_prepare", None)):
                self.preparers[name] = prepare
            if field.reducer and (make := indexed_folding(field.reducer)):
                fold: Any = channel._fold
                self._indexed[name] = lambda: functools.partial(fold, fold_all=make())
        else:
            self.prototypes[name] = channel
            if not is_built_in:
                self.impure.add(name)
        if isinstance(channel, UntrackedValue):
            self.untracked.add(name)
        self.accept_aliases(field)

    def folds_for_a_run(self) -> Mapping[str, FoldAll]:
        """`folds`, of which some remember the last step, to spare a walk over a long value."""
        if not self._indexed:
            return self.folds
        return self.folds | {key: make() for key, make in self._indexed.items()}

    def accept_aliases(self, field: Field) -> None:
        """Let writes use the field's Pydantic aliases."""
        self.aliases |= {alias: field.name for alias in field.aliases if alias not in self.fields}

    def validator(self, model: Any) -> Validator:
        """The validator of a Pydantic model."""
        from foldgraph._state.validation import DataclassValidator, Validator

        if model not in self._validators:
            self._validators[model] = (
                Validator(model, self.accumulating)
                if is_model(model)
                else DataclassValidator(model)
            )
        return self._validators[model]

    def prepared(self, key: str, write: Any) -> Any:
        """`write` with what its reducer would make up, such as message ids, filled in."""
        if key not in self.preparers or overwritten(write) is not MISSING:
            return write
        return self.preparers[key](write)

    def is_validated_by(self, model: Any, key: str) -> bool:
        """Whether a value of `key` in an instance of `model` has passed the key's validators."""
        owner = self.fields[key].schema if key in self.fields else None
        return is_model(model) and is_model(owner) and issubclass(model, owner)  # type: ignore[arg-type]

    def validated_as(self, schema: Any, keys: Collection[str]) -> set[str]:
        """Those of `keys` whose writes already pass the field validators of `schema`."""
        model = schema_class(schema)
        owners = {key: self.fields[key].schema for key in keys}
        return {
            key for key, owner in owners.items() if is_model(owner) and issubclass(owner, model)
        }
