"""Mistakes in writing keys."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any

from foldgraph._check.actors import Actor
from foldgraph._check.findings import finding
from foldgraph._check.outcomes import is_reset
from foldgraph._check.reading import hints, read
from foldgraph._check.reading.trace import Edit
from foldgraph._check.reading.values import Part
from foldgraph._check.survey import Survey
from foldgraph._engine.callee import name_of
from foldgraph._state.layout import describe_ignored_default
from foldgraph._state.schema import Field
from foldgraph._wording import (
    did_you_mean,
    function_place,
    key_place,
    listed,
    schema_name,
    type_name,
)
from foldgraph.channels import LastValue
from foldgraph.channels._reducer import is_pure
from foldgraph.check import Finding

_USUAL_REDUCERS: dict[Any, str] = {list: "operator.add", dict: "operator.or_", set: "operator.or_"}


def unknown_keys(survey: Survey) -> Iterator[Finding]:
    """Writes to keys that no schema has."""
    layout = survey.plan.layout
    known = {*layout.fields, *layout.managed, "__interrupt__"}
    for actor in survey.actors:
        # A router without an annotation sees what its node returned.
        routers = [each for each in actor.routes if each.router and not each.router.annotated]
        signals = {read.key for each in routers for read in each.trace.reads}
        signals = signals.union(*(each.trace.probed for each in routers))
        for key, entry in actor.all_writes():
            if key not in known and key not in signals and not entry.doubtful:
                message = (
                    f"{actor.subject} writes {key!r}{did_you_mean(key, layout.fields)} No schema "
                    "has that key, so the write is dropped. Correct the name, or add it to "
                    f"{schema_name(survey.plan.state.schema)}."
                )
                yield finding("unknown-key", entry.place, actor.name, key, message)


def in_place_edits(survey: Survey) -> Iterator[Finding]:
    """Edits of the given state that are not returned."""
    layout = survey.plan.layout
    tracked = layout.keys - layout.untracked
    for actor in survey.actors:
        outcomes = [*actor.outcomes, *actor.upward]
        returned = {key for each in outcomes for key in each.writes}
        silent = not returned and not any(each.targets for each in outcomes)
        if survey.sees_state(actor) and not any(o.echoes or o.writes_more for o in outcomes):
            for edit in actor.trace.edits:
                if edit.key in tracked - returned and not _is_scratch(edit, silent):
                    fix = f"Return the change instead, as in `return {{{edit.key!r}: ...}}`."
                    message = f"{actor.subject} {_edited(edit, ' but does not return it')} {fix}"
                    yield finding("in-place-edit", edit.place, actor.name, edit.key, message)
        for route in actor.routes[1:]:
            for edit in route.trace.edits:
                if edit.key in tracked and not _is_scratch(edit, silent=False):
                    fix = "A router cannot write: return the change from a node."
                    message = f"{actor.router_subject} {_edited(edit, '')} {fix}"
                    yield finding("in-place-edit", edit.place, actor.name, edit.key, message)


def _is_scratch(edit: Edit, silent: bool) -> bool:
    """Whether the function only sets the key for its own use, in a dict that is its own."""
    return edit.kind == "assigned" and (edit.passed_on or (edit.read_back and not silent))


def _edited(edit: Edit, aside: str) -> str:
    if edit.kind == "inside":
        return (
            f"edits {edit.key!r} in place{aside}. The change bypasses reducers and streams, and "
            "reaches whoever shares the object."
        )
    return f"sets {edit.key!r} in its copy of the state{aside}, so the change is lost."


def reducer_name(reducer: Any) -> str:
    """A reducer as it is written."""
    name = name_of(reducer)
    return f"operator.{name}" if getattr(operator, name, None) is reducer else name


def mutating_reducers(survey: Survey) -> Iterator[Finding]:
    """Reducers that edit what they are given."""
    for key, field in survey.plan.layout.fields.items():
        reducer = field.reducer
        if reducer is None or is_pure(reducer):
            continue
        place = function_place(reducer) or key_place(field.schema, key) or survey.plan.start.place
        arguments = ("the current value", "the written value")
        if reducer is operator.iadd or reducer is operator.ior:
            edits = [Edit(arguments[0], place, "inside")]
            edits *= hints.grows_in_place(field.annotation)
        else:
            given = [(Part(each, field.annotation),) for each in arguments]
            edits = read(reducer, list(given), survey.sources, {}, place).edits
        for edit in edits[:1]:
            message = (
                f"the reducer of {key!r}, {reducer_name(reducer)}, edits {edit.key} in place, "
                "which changes what was already streamed or given to a node. Build a new value "
                "instead, as in `return current + write`."
            )
            yield finding("mutating-reducer", edit.place, None, key, message)


def ignored_defaults(survey: Survey) -> Iterator[Finding]:
    """Defaults that are written in a TypedDict."""
    for key, written in survey.plan.layout.ignored_defaults.items():
        field = survey.plan.layout.fields[key]
        place = key_place(field.schema, key) or survey.plan.start.place
        yield finding("ignored-default", place, None, key, describe_ignored_default(field, written))


def overwritten_lists(survey: Survey) -> Iterator[Finding]:
    """Lists that one node surely replaces before anything has read what another wrote."""
    for key, field in survey.plan.layout.fields.items():
        if type(field.channel) is not LastValue or hints.class_of(field.annotation) is not list:
            continue
        blind = [
            each
            for each in survey.writers[key]
            if not _may_read(each, key) and not is_reset(each.writes[key])
        ]
        pairs = ((first, _replacer(survey, first, key, blind)) for first in blind)
        first, second = next((pair for pair in pairs if pair[1]), (None, None))
        if first and second:
            message = (
                f"{listed([first.name, second.name])} both write the list {key!r} without reading "
                f"it, and it has no reducer, so {second.name!r} replaces what {first.name!r} "
                f"wrote. To keep both, {add_reducer(field)}."
            )
            yield finding("overwritten-list", second.writes[key].place, second.name, key, message)


def _may_read(actor: Actor, key: str) -> bool:
    return key in actor.reads or actor.reads_more or actor.trace.pauses


def _replacer(survey: Survey, first: Actor, key: str, blind: list[Actor]) -> Actor | None:
    """The node of `blind` that edges alone lead to from `first`, before any reader."""
    seen, step = {first}, [first]
    while step and not any(route.targets or route.is_dynamic for a in step for route in a.routes):
        names = [name for actor in step for name in actor.node.edges]
        names += [join.target for actor in step for join in actor.node.joins]
        step = [
            each for name in survey.among_nodes(names) if (each := survey.nodes[name]) not in seen
        ]
        if any(_may_read(each, key) for each in step):
            return None
        for each in step:
            if each in blind and key in each.sure_writes:
                return each
        seen.update(step)
    return None


def add_reducer(field: Field) -> str:
    """The advice to give a key a reducer."""
    reducer = _USUAL_REDUCERS.get(hints.class_of(field.annotation), "a_reducer")
    return (
        f"declare it as Annotated[{type_name(field.annotation)}, {reducer}] in "
        f"{schema_name(field.schema, field.name)}"
    )
