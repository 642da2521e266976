"""The state, and the fold that makes the next state from a step's updates."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from operator import methodcaller
from typing import Any, Protocol

from foldgraph._state.copying import same
from foldgraph._state.layout import Layout
from foldgraph._state.schema import ROOT
from foldgraph._value import NOTHING, Value, frozen
from foldgraph._wording import listed, schema_name, type_name
from foldgraph.channels import BaseChannel
from foldgraph.channels._reducer import FoldAll
from foldgraph.channels._value import RivalWrites, overwritten
from foldgraph.channels.base import MISSING
from foldgraph.constants import START
from foldgraph.errors import InvalidUpdateError
from foldgraph.types import Overwrite

Write = tuple[str, Any]


@frozen
class Update(Value):
    """What one task wrote.

    Attributes:
        name: The node that wrote it.
        validated: The values among `writes` that have passed their Pydantic field already.
        ran_subgraph: Whether the node called a graph, which hands back keys that it never wrote.
        tools: For writes that tool calls made, the tool's name by the position of the write.
    """

    name: str
    writes: Sequence[Write]
    validated: Mapping[str, Any] = NOTHING
    ran_subgraph: bool = False
    tools: Mapping[int, str] = NOTHING

    def wrote(self, keys: Collection[str]) -> bool:
        """Whether it writes any of `keys`."""
        return any(key in keys for key, _ in self.writes)


class StepRejected(Exception):
    """A step's updates cannot be committed. `error` is for the user, and says why.

    The tasks `at_fault` run again when the thread is continued. The others' results are kept.
    """

    def __init__(self, error: Exception, at_fault: Sequence[Update]) -> None:
        super().__init__(error)
        self.error = error
        self.at_fault = at_fault


class Unread(Protocol):
    """A stored value that has not been decoded, because nothing has read it yet."""

    is_read: bool

    def read(self) -> Any:
        """The value. Every call gives the same object."""


class State:
    """The values of the keys between two steps. A fold makes a new one.

    Attributes:
        channels: The keys that live as channel objects. `values` has what those give to readers.
        written: The keys that the fold which made it wrote.
        unvalidated: The keys of a Pydantic state whose values each reader must have validated.
        settled: The validator, if any, whose model validators passed these values unchanged.
        unread: The keys that are still encoded. `values` and `holding` decode them.
        decoded: The values of the other keys.
    """

    __slots__ = (
        "layout",
        "channels",
        "written",
        "unvalidated",
        "settled",
        "unread",
        "decoded",
        "_folds",
    )

    def __init__(
        self,
        layout: Layout,
        values: dict[str, Any],
        channels: dict[str, BaseChannel],
        folds: Mapping[str, FoldAll],
        unvalidated: frozenset[str] = frozenset(),
        unread: Mapping[str, Unread] = NOTHING,
        written: Collection[str] = (),
    ) -> None:
        self.layout = layout
        self.channels = channels
        self.written = written
        self.unvalidated = unvalidated
        self.settled: object = None
        self.unread = unread
        self.decoded = values
        self._folds = folds

    @classmethod
    def restore(
        cls,
        layout: Layout,
        stored: Mapping[str, Any],
        unvalidated: frozenset[str] = frozenset(),
        unread: Mapping[str, Unread] = NOTHING,
    ) -> State:
        """The state that `stored()` gave; keys that it lacks begin at their start."""
        values = dict(stored)
        for key, start in layout.starts.items():
            if key not in stored and key not in unread:
                values[key] = start()
        for _, owned in layout.owners:
            # A reducer builds on its default, so that is validated with the first write.
            started = (owned & layout.accumulating & layout.starts.keys()) - stored.keys()
            unvalidated |= {key for key in started if type(values[key]) is list and values[key]}
        state = cls(layout, values, {}, layout.folds_for_a_run(), unvalidated, unread)
        for key, prototype in layout.prototypes.items():
            default = layout.fields[key].default
            contents = default() if default and key not in stored else stored.get(key, MISSING)
            state._install(key, prototype.from_checkpoint(contents))
        return state

    @property
    def values(self) -> dict[str, Any]:
        """The value of each key that has one."""
        return self.holding(self.unread) if self.unread else self.decoded

    def holding(self, keys: Iterable[str]) -> dict[str, Any]:
        """`values`, for a reader of `keys` alone: any other key may be missing from it."""
        if self.unread:
            for key in self.unread.keys() & keys:
                self.decoded.setdefault(key, self.unread[key].read())
        return self.decoded

    def picked(self, keys: Collection[str]) -> dict[str, Any]:
        """A new dict of those of `keys` that have a value."""
        values = self.holding(keys) if self.unread else self.decoded
        picked = {}
        for key in keys:  # a comprehension costs a call before Python 3.12
            if key in values:
                picked[key] = values[key]
        return picked

    def stored(self) -> dict[str, Any]:
        """What a checkpoint keeps of each key, but for those that nothing has read."""
        values = self.decoded
        if self.unread:
            self.holding([key for key, each in self.unread.items() if each.is_read])
        if not self.channels:
            return values
        contents = values | {key: each.checkpoint() for key, each in self.channels.items()}
        return {key: value for key, value in contents.items() if value is not MISSING}

    def replacing(
        self, values: Mapping[str, Any], channels: Mapping[str, BaseChannel] = NOTHING
    ) -> State:
        """A state with other values for some keys, past their reducers. `MISSING` removes one."""
        merged = self.decoded | dict(values)
        for key in [key for key, value in values.items() if value is MISSING]:
            del merged[key]
        return State(
            self.layout,
            merged,
            {**self.channels, **channels},
            self._folds,
            self.unvalidated,
            self.unread,
        )

    def fold(self, updates: Sequence[Update], step: int, *, ends_step: bool = True) -> State:
        """The state after `updates`, in that order. Only the end of a step expires values.

        Raises:
            StepRejected: A reducer, a channel or the schema refuses a write.
        """
        layout = self.layout
        grouped: dict[str, list[Any]] = {}
        for update in updates:
            for key, value in update.writes:
                if key in grouped:
                    grouped[key].append(value)
                else:
                    grouped[key] = [value]
        values = (self.holding(grouped) if self.unread else self.decoded).copy()
        channels = self.channels and self.channels.copy()
        after = State(layout, values, channels, self._folds, self.unvalidated, self.unread, grouped)
        if channels and ends_step and layout.triggers:
            heard = {key for each in updates for key in layout.triggers.get(each.name, ())}
            after._tell(heard & channels.keys(), methodcaller("consume"))
        for key, writes in grouped.items():
            if len(writes) == 1 and key in layout.replaced and type(writes[0]) is not Overwrite:
                values[key] = writes[0]
                continue
            try:
                after._take(key, writes)
            except RivalWrites as rivals:
                after._settle(key, updates, step, rivals)
            except Exception as error:
                kind = "reducer" if layout.fields[key].reducer else "channel"
                subject = f"The {kind} of {key!r} failed on what"
                raise _rejection(error, updates, [key], subject, f"in step {step}") from None
        if ends_step and channels:
            for key in channels.keys() - grouped.keys():
                after._take(key, [])
        if layout.owners:
            after._validate(self, updates, step)
        return after

    def finished(self) -> tuple[State, list[str]]:
        """This state once its channels know that no node is due, and the keys that they changed."""
        after = self.replacing(NOTHING)
        after.written = self.written
        return after, after._tell(self.layout.finishing, methodcaller("finish"))

    def _tell(self, keys: Iterable[str], news: Callable[[BaseChannel], bool]) -> list[str]:
        """Call `news` on a copy of each key's channel, and keep those that it changes."""
        copies = {key: self.channels[key].copy() for key in keys}
        changed = [key for key, channel in copies.items() if news(channel)]
        for key in changed:
            self._install(key, copies[key])
        return changed

    def _take(self, key: str, writes: list[Any]) -> None:
        fold = self._folds.get(key)
        if fold:
            self.decoded[key] = fold(self.decoded.get(key, MISSING), writes)
        else:
            channel = self.channels[key].copy()
            channel.update(writes)
            self._install(key, channel)

    def _install(self, key: str, channel: BaseChannel) -> None:
        self.channels[key] = channel
        if channel.is_available():
            self.decoded[key] = channel.get()
        else:
            self.decoded.pop(key, None)

    def _settle(self, key: str, updates: Sequence[Update], step: int, rivals: RivalWrites) -> None:
        """Take rival writes if all but one are subgraphs handing back the value they were given."""
        current = self.decoded.get(key, MISSING)
        real = [
            (update, at, value)
            for update in updates
            for at, (written, value) in enumerate(update.writes)
            if written == key
            and not (update.ran_subgraph and same(value, current))
            and not (rivals.overwrites and overwritten(value) is MISSING)
        ]
        if len(real) < 2:
            self._take(key, [real[0][2] if real else current])
            return
        who = _rivals([(update.name, update.tools.get(at)) for update, at, _ in real])
        error = InvalidUpdateError(self._conflict(key, who, len(real), step, rivals.overwrites))
        raise StepRejected(error, [update for update, _, _ in real]) from None

    def _conflict(self, key: str, who: str, count: int, step: int, overwrites: bool) -> str:
        if overwrites:
            return f"{who} wrote an Overwrite to {key!r} in step {step}. Only one may in a step."
        if key == ROOT:
            return (
                f"{who} replaced the whole state in step {step}: its schema has no keys.\n"
                "Use a TypedDict as the schema, so that each node writes its own keys."
            )
        if self.layout.triggers:
            return (
                f"{who} wrote {key!r} in step {step}, and its channel takes one write in a step.\n"
                "To keep all, make it a Topic or a BinaryOperatorAggregate."
            )
        field = self.layout.fields[key]
        kind = type_name(field.annotation)
        declared = {"lis": f"{kind}, operator.add", "dic": f"{kind}, operator.or_"}.get(
            kind[:3].lower(), f"list[{kind}], foldgraph.reducers.append"
        )
        return (
            f"{who} wrote {key!r} in step {step}, and {key!r} has no reducer.\n"
            f"To keep {'both' if count == 2 else 'all'}, declare it as Annotated[{declared}] "
            f"in {schema_name(field.schema, key)}."
        )

    def _validate(self, before: State, updates: Sequence[Update], step: int) -> None:
        """Validate the written keys of a state that is still being made."""
        layout, values, written = self.layout, self.decoded, set(self.written)
        trusted = {
            key
            for update in updates
            for key, value in update.validated.items()
            if values.get(key, MISSING) is value
        }
        for validator, owned in layout.owners:
            keys = owned & written
            if not keys:
                continue
            # A reducer of the user's may have edited the earlier value, which then proves nothing.
            provable = (keys & before.decoded.keys()) - layout.impure - before.unvalidated
            earlier = {key: before.decoded[key] for key in provable}
            try:
                changed, raw, is_settled = validator.check(values, keys - trusted, earlier)
                if validator.dependent:
                    changed |= validator.recheck(before.decoded, values | changed, keys)
            except Exception as error:
                details = error.errors() if hasattr(error, "errors") else []
                faulty = sorted(keys & {each["loc"][0] for each in details if each["loc"]} or keys)
                subject = f"{schema_name(validator.model)} refuses what"
                where = f"to {listed(faulty)} in step {step}"
                raise _rejection(error, updates, faulty, subject, where) from None
            values |= {key: changed[key] for key in changed if key in layout.folds}
            written |= changed.keys()
            self.settled = validator if is_settled and changed.keys() <= keys else None
            if raw or self.unvalidated:
                self.unvalidated = self.unvalidated - keys | raw
        self.written = written


def _rejection(
    error: Exception, updates: Sequence[Update], keys: Collection[str], subject: str, where: str
) -> StepRejected:
    at_fault = [update for update in updates if update.wrote(keys)]
    who = listed(update.name for update in at_fault).replace(repr(START), "the input")
    error.add_note(f"{subject} {who} wrote {where}. Nothing of that step was committed.")
    return StepRejected(error, at_fault)


def _rivals(writers: Sequence[tuple[str, str | None]]) -> str:
    """Who wrote, from the node of each write and the tool in it, if there was one."""
    names = [tool or node for node, tool in writers]
    both = " both" if len(names) == len(set(names)) == 2 else ""
    if nodes := dict.fromkeys(node for node, tool in writers if tool):
        if all(tool for _, tool in writers):
            return f"The tool calls {listed(names)} in {listed(nodes)}{both}"
        return f"{listed(names)} (with tool calls in {listed(nodes)}){both}"
    return listed(names) + both
