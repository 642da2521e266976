"""From what a node or router may return to the keys that it writes and the nodes that it picks."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace

from foldgraph._check.reading.values import (
    MADE_ELSEWHERE,
    UNKNOWN,
    Commanding,
    Entry,
    Item,
    Known,
    Record,
    Sending,
    Series,
    Value,
)
from foldgraph._engine.plan import Plan
from foldgraph._wording import Place
from foldgraph.types import Overwrite


@dataclass(frozen=True, slots=True)
class Target:
    """A name that a route gives. It is `sure` if it is there whenever its outcome is."""

    name: Hashable
    place: Place
    sure: bool = True
    doubtful: bool = False
    sent: bool = False
    many: bool = False
    literal: bool = False


@dataclass(slots=True)
class Outcome:
    """One way in which a node or a router ends.

    Attributes:
        echoes: Whether it returns the state that it was given, besides `writes`.
        writes_more: Whether it may write keys that are not known.
        routes_more: Whether it may pick nodes that are not known.
        sends_more: Whether those may be `Send`s, rather than names.
        upward: Whether it addresses the parent graph.
        exceptional: Whether it is the handling of a failure.
    """

    writes: dict[str, Entry] = field(default_factory=dict)
    targets: list[Target] = field(default_factory=list)
    echoes: bool = False
    writes_more: bool = False
    routes_more: bool = False
    sends_more: bool = False
    upward: bool = False
    exceptional: bool = False


def node_outcomes(result: Value, plan: Plan, place: Place) -> list[Outcome]:
    """The outcomes of a node that returns `result`."""
    return [outcome for atom in result for outcome in _outcomes(atom, plan, place)]


def _outcomes(atom: object, plan: Plan, place: Place) -> Iterator[Outcome]:
    if isinstance(atom, Commanding) and atom.upward is not None:
        for update, goto in itertools.product(atom.update, atom.goto):
            outcome = choice(goto, atom.place)
            _add_update(outcome, update)
            outcome.upward = atom.upward
            # Which update goes with which target is not known.
            if len(atom.update) > 1 and len(atom.goto) > 1:
                outcome.targets = [replace(target, sure=False) for target in outcome.targets]
            yield outcome
    elif isinstance(atom, Sending):
        yield choice(atom, place)
    elif isinstance(atom, Series) and not plan.layout.is_root:
        yield from _combined(atom, plan, place)
    elif isinstance(atom, Record) or (isinstance(atom, Known) and atom.is_plain):
        outcome = Outcome()
        _add_update(outcome, atom)
        yield outcome
    else:
        yield Outcome(writes_more=True, routes_more=True, sends_more=atom is MADE_ELSEWHERE)


def _combined(series: Series, plan: Plan, place: Place) -> Iterator[Outcome]:
    """A list of commands and updates as one outcome, and those for the parent graph apart."""
    whole = Outcome()
    for item in series.items:
        parts = node_outcomes(item.value, plan, place)
        sure = item.sure and len(parts) == 1
        for part in parts:
            if part.upward:
                yield part
                continue
            for key, entry in part.writes.items():
                whole.writes[key] = Entry(UNKNOWN, entry.place, sure and entry.sure, entry.doubtful)
            whole.targets += [_within(target, item, len(parts)) for target in part.targets]
            whole.echoes |= part.echoes
            whole.writes_more |= part.writes_more
            whole.routes_more |= part.routes_more
            whole.sends_more |= part.routes_more
    yield whole


def _add_update(outcome: Outcome, update: object) -> None:
    if isinstance(update, Record):
        outcome.writes = {key: e for key, e in update.entries.items() if isinstance(key, str)}
        outcome.echoes = update.has_state
        outcome.writes_more = update.open or update.lent
        outcome.exceptional = update.fallback
    elif not (isinstance(update, Known) and update.value is None):
        outcome.writes_more = True


def choice(atom: object, place: Place) -> Outcome:
    """The outcome of one value of `goto`, or of one that a router returns."""
    outcome = Outcome()
    items = atom.items if isinstance(atom, Series) else [Item((atom,))]
    for item in items:
        for each in item.value:
            sent = isinstance(each, Sending)
            names = each.node if isinstance(each, Sending) else (each,)
            for name in names:
                if not (isinstance(name, Known) and name.is_plain):
                    outcome.routes_more = True
                    outcome.sends_more |= sent or isinstance(atom, Series) or atom is MADE_ELSEWHERE
                elif name.value is not None:
                    target = Target(
                        name.key,
                        name.place or place,
                        sure=len(names) == 1,
                        doubtful=name.doubtful,
                        sent=sent,
                        literal=name.literal,
                    )
                    outcome.targets.append(_within(target, item, len(item.value)))
    return outcome


def _within(target: Target, item: Item, alternatives: int) -> Target:
    """`target` as one of the `alternatives` for an item of a list."""
    alone = target.sure and alternatives == 1
    return replace(target, sure=alone and item.sure, many=target.many or (item.many and alone))


def is_overwrite(entry: Entry) -> bool:
    """Whether the write may be an `Overwrite`, which settles a conflict."""
    return any(isinstance(atom, Known) and atom.value is Overwrite for atom in entry.value)


def is_reset(entry: Entry) -> bool:
    """Whether the write may be `None` or an empty list."""
    return any(
        (isinstance(atom, Series) and not atom.items)
        or (isinstance(atom, Known) and atom.value is None)
        for atom in entry.value
    )
