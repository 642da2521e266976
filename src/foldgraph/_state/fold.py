"""The state, and the fold that makes the next state from a step's writes."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any, Protocol

from foldgraph._state.copying import Spare, detached, same
from foldgraph._state.layout import Layout
from foldgraph._state.schema import ROOT
from foldgraph._wording import listed, schema_name, type_name
from foldgraph.channels import BaseChannel
from foldgraph.channels._value import RivalWrites, overwritten
from foldgraph.channels.base import MISSING
from foldgraph.constants import START
from foldgraph.errors import InvalidUpdateError
from foldgraph.types import Overwrite

Write = tuple[str, Any]


class Writer(Protocol):
    """A task, as the fold sees it."""

    writes: Sequence[Write]
    validated: Mapping[str, Any]
    ran_subgraph: bool
    rejected: bool
    """Set by the fold on the writers of a key that it could not take."""

    @property
    def name(self) -> str:
        """The node that wrote."""


class State:
    """The values of the keys between two steps. A fold makes a new one.

    `written` are the keys that the fold which made it wrote.
    """

    __slots__ = ("layout", "values", "channels", "written")

    def __init__(
        self,
        layout: Layout,
        values: dict[str, Any],
        channels: dict[str, BaseChannel],
        written: Collection[str] = (),
    ) -> None:
        self.layout = layout
        self.values = values
        self.channels = channels
        self.written = written

    @classmethod
    def restore(cls, layout: Layout, stored: Mapping[str, Any]) -> State:
        """The state that `stored()` gave; keys that it lacks begin at their start."""
        state = cls(layout, dict(stored), {})
        for key, start in layout.starts.items():
            if key not in stored:
                state.values[key] = start()
        for key, prototype in layout.prototypes.items():
            default = layout.fields[key].default
            contents = default() if default and key not in stored else stored.get(key, MISSING)
            state._install(key, prototype.from_checkpoint(contents))
        return state

    def stored(self) -> dict[str, Any]:
        """What a checkpoint keeps of each key."""
        if not self.channels:
            return self.values
        contents = self.values | {key: each.checkpoint() for key, each in self.channels.items()}
        return {key: value for key, value in contents.items() if value is not MISSING}

    def fold(self, writers: Sequence[Writer], step: int, *, ends_step: bool = True) -> State:
        """The state after `writers`, in that order. Only the end of a step expires values."""
        layout = self.layout
        grouped: dict[str, list[Any]] = {}
        for writer in writers:
            for key, value in writer.writes:
                if key in grouped:
                    grouped[key].append(value)
                else:
                    grouped[key] = [value]
        after = State(layout, self.values.copy(), self.channels and self.channels.copy(), grouped)
        for key, writes in grouped.items():
            if len(writes) == 1 and key in layout.replaced and type(writes[0]) is not Overwrite:
                after.values[key] = writes[0]
                continue
            try:
                after._take(key, writes)
            except RivalWrites as rivals:
                after._settle(key, writers, step, rivals)
            except Exception as error:
                error.add_note(
                    f"The {'reducer' if layout.fields[key].reducer else 'channel'} of {key!r} "
                    f"failed on what {_blame(writers, [key])} wrote in step {step}. "
                    "Nothing of that step was committed."
                )
                raise
        if ends_step and self.channels:
            for key in self.channels.keys() - grouped.keys():
                after._take(key, [])
        if layout.owners:
            after._validate(self, writers, step)
        return after

    def preview(self, writer: Writer, step: int, spares: list[tuple[State, Any]]) -> State:
        """The state after `writer` alone, leaving this state and its writes fit to fold again.

        A reducer that may edit its value is first tried on a deep copy. That is dear, so a copy
        that stayed whole goes into `spares`, for the step's other tasks.
        """
        impure, accumulating = self.layout.impure, self.layout.accumulating
        risky = {
            key
            for key, value in writer.writes
            # Folding uses an iterator up.
            if key in impure or (key in accumulating and hasattr(value, "__next__"))
        }
        if not (risky or impure & self.channels.keys()):
            return self.fold([writer], step)
        copies: dict[str, Spare] = {}
        with suppress(IndexError):  # popping is atomic, so no two threads hold one copy
            owner, kept = spares.pop()
            copies = kept if owner is self else copies
        held = {key: self.values[key] for key in risky - self.channels.keys() if key in self.values}
        copies |= {key: Spare(value) for key, value in held.items() if key not in copies}
        tried = self._fold_apart(writer, step, risky, {key: copies[key].value for key in held})
        if not (held and all(copies[key].is_whole() for key in held)):
            return tried
        spares.append((self, copies))
        return self._fold_apart(writer, step, risky, held)  # `tried` shares items with `copies`

    def _fold_apart(
        self, writer: Writer, step: int, risky: Collection[str], values: Mapping[str, Any]
    ) -> State:
        """Fold copies of the `risky` writes into containers of their own for `values`."""
        apart = State(self.layout, self.values.copy(), self.channels.copy())
        for key, value in values.items():
            apart.values[key] = value.copy() if type(value) in (list, dict, set) else value
        for key in self.layout.impure & self.channels.keys():
            apart.channels[key] = detached(apart.channels[key])
        writes = writer.writes
        writer.writes = [(key, detached(value) if key in risky else value) for key, value in writes]
        try:
            return apart.fold([writer], step)
        finally:
            writer.writes = writes

    def _take(self, key: str, writes: list[Any]) -> None:
        fold = self.layout.folds.get(key)
        if fold:
            self.values[key] = fold(self.values.get(key, MISSING), writes)
        else:
            channel = self.channels[key].copy()
            channel.update(writes)
            self._install(key, channel)

    def _install(self, key: str, channel: BaseChannel) -> None:
        self.channels[key] = channel
        if channel.is_available():
            self.values[key] = channel.get()
        else:
            self.values.pop(key, None)

    def _settle(self, key: str, writers: Sequence[Writer], step: int, rivals: RivalWrites) -> None:
        """Take rival writes if all but one are subgraphs handing back the value they were given."""
        current = self.values.get(key, MISSING)
        real = [
            (writer, value)
            for writer in writers
            for written, value in writer.writes
            if written == key
            and not (writer.ran_subgraph and same(value, current))
            and not (rivals.overwrites and overwritten(value) is MISSING)
        ]
        if len(real) < 2:
            self._take(key, [real[0][1] if real else current])
            return
        for writer, _ in real:
            writer.rejected = True
        names = [writer.name for writer, _ in real]
        raise InvalidUpdateError(self._conflict(key, names, step, rivals.overwrites)) from None

    def _conflict(self, key: str, names: list[str], step: int, overwrites: bool) -> str:
        who = listed(names) + (" both" if len(names) == len(set(names)) == 2 else "")
        if overwrites:
            return f"{who} wrote an Overwrite to {key!r} in step {step}. Only one may in a step."
        if key == ROOT:
            return (
                f"{who} replaced the whole state in step {step}: its schema has no keys.\n"
                "Use a TypedDict as the schema, so that each node writes its own keys."
            )
        field = self.layout.fields[key]
        kind = type_name(field.annotation)
        declared = {"lis": f"{kind}, operator.add", "dic": f"{kind}, operator.or_"}.get(
            kind[:3].lower(), f"list[{kind}], foldgraph.reducers.append"
        )
        return (
            f"{who} wrote {key!r} in step {step}, and {key!r} has no reducer.\n"
            f"To keep {'both' if len(names) == 2 else 'all'}, declare it as Annotated[{declared}] "
            f"in {schema_name(field.schema, key)}."
        )

    def _validate(self, before: State, writers: Sequence[Writer], step: int) -> None:
        written = set(self.written)
        trusted = {
            key
            for writer in writers
            for key, value in writer.validated.items()
            if self.values.get(key, MISSING) is value
        }
        for validator, owned in self.layout.owners:
            if keys := owned & written:
                try:
                    changed = validator.check(self.values, keys - trusted)
                    if validator.dependent:
                        validator.recheck(before.values, self.values | changed, keys)
                except Exception as error:
                    details = error.errors() if hasattr(error, "errors") else []
                    faulty = keys & {each["loc"][0] for each in details if each["loc"]} or keys
                    error.add_note(
                        f"{schema_name(validator.model)} refuses what {_blame(writers, faulty)} "
                        f"wrote to {listed(sorted(faulty))} in step {step}. "
                        "Nothing of that step was committed."
                    )
                    raise
                self.values |= {key: changed[key] for key in changed if key in self.layout.folds}
                written |= changed.keys()
        self.written = written


def _blame(writers: Sequence[Writer], keys: Collection[str]) -> str:
    """Mark the writers of `keys` as rejected, and name them."""
    culprits = [writer for writer in writers if any(key in keys for key, _ in writer.writes)]
    for writer in culprits:
        writer.rejected = True
    return listed(writer.name for writer in culprits).replace(repr(START), "the input")
