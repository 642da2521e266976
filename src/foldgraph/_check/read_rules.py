"""Mistakes in reading keys."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from foldgraph._check.actors import Actor, Route
from foldgraph._check.findings import finding
from foldgraph._check.reading.trace import Read
from foldgraph._check.reading.values import Record, either
from foldgraph._check.survey import Survey
from foldgraph._state.schema import ROOT, Field, is_model
from foldgraph._wording import (
    did_you_mean,
    listed,
    schema_name,
    type_name,
)
from foldgraph.channels import LastValue
from foldgraph.check import Finding


def bad_reads(survey: Survey) -> Iterator[Finding]:
    """Reads of keys that no schema has, or that the reader's view leaves out."""
    reads = [
        (actor, route, each, each.key in visible)
        for actor in survey.actors
        for route in actor.routes
        if (visible := _visible(survey, actor, route)) is not None
        for each in route.trace.reads
        if not each.guarded and each.key not in route.trace.probed
    ]
    # A helper that several nodes share may `.get` a key that only some of them see.
    served = {each for _, _, each, sees in reads if sees and each.access == "get"}
    for actor, route, each, sees in reads:
        if not sees and each not in served:
            yield _missing_key(survey, actor, route, each)
        elif each.misspelt:
            yield _wrong_spelling(actor, route, each)


def _visible(survey: Survey, actor: Actor, route: Route) -> set[str] | None:
    """The keys that a node or router is given, if that is known."""
    router = route.router
    if router is None:
        view = actor.node.view
        return {*view.keys, *view.managed} if survey.sees_state(actor) else None
    views = [router.view, router.wider or router.view]
    keys = {key for view in views for key in (*view.keys, *view.managed)}
    if router.annotated or router.view.build:
        return keys
    echoes_send = not survey.sees_state(actor) and any(each.echoes for each in actor.outcomes)
    return None if actor.writes_more or echoes_send else keys | actor.writes.keys()


def _missing_key(survey: Survey, actor: Actor, route: Route, each: Read) -> Finding:
    key, layout = each.key, survey.plan.layout
    view = route.router.view if route.router else actor.node.view
    subject = actor.router_subject if route.router else actor.subject
    effect = {
        "get": "`.get` never finds it",
        "item": "the read raises KeyError",
        "attribute": "the read raises AttributeError",
    }[each.access]
    if key in layout.fields or key in layout.managed:
        declared = (
            f"{key}: {type_name(layout.fields[key].annotation)}" if key in layout.keys else key
        )
        message = (
            f"{subject} reads {key!r}, but sees only the keys of {schema_name(view.schema)}, so "
            f"{effect}. Add `{declared}` to {view.schema.__name__}, or annotate its first "
            "parameter with a schema that has it."
        )
        return finding("hidden-key", each.place, actor.name, key, message)
    message = (
        f"{subject} reads {key!r}{did_you_mean(key, layout.fields)} No schema has that key, so "
        f"{effect}. Correct the name, or add it to {schema_name(view.schema)}."
    )
    return finding("unknown-read", each.place, actor.name, key, message)


def _wrong_spelling(actor: Actor, route: Route, each: Read) -> Finding:
    schema = (route.router.view if route.router else actor.node.view).schema
    if each.access == "attribute":
        cause, fix = "as an attribute, but its state is a dict", f"state[{each.key!r}]"
    else:
        cause, fix = f"as from a dict, but its state is a {schema.__name__}", f"state.{each.key}"
    subject = actor.router_subject if route.router else actor.subject
    message = f"{subject} reads {each.key!r} {cause}, so the read fails. Use `{fix}`."
    return finding("unknown-read", each.place, actor.name, each.key, message)


def unsent_keys(survey: Survey) -> Iterator[Finding]:
    """Reads by a node that only `Send`s run, of keys that none of them passes."""
    layout = survey.plan.layout
    for name in survey.among_nodes(survey.sent.keys() - survey.entered):
        arguments = either(survey.sent[name])
        dicts = [
            a for a in arguments if isinstance(a, Record) and not (a.shape or a.open or a.lent)
        ]
        if len(dicts) < len(arguments) or any(each.has_state for each in dicts):
            continue
        passed = list(dict.fromkeys(str(key) for each in dicts for key in each.entries))
        trace = survey.nodes[name].trace
        for each in trace.reads:
            needed = each.access == "item" and not each.guarded and each.key not in trace.probed
            if needed and each.key not in passed:
                end = "." if each.key in layout.fields else did_you_mean(each.key, passed)
                message = (
                    f"node {name!r} reads {each.key!r}{end} Its input is not the state but the "
                    f"argument of a Send, which has {listed(passed) or 'no keys'}, so the read "
                    f"raises KeyError. Pass {each.key!r} in the Send."
                )
                kind = "hidden-key" if each.key in layout.fields else "unknown-read"
                yield finding(kind, each.place, name, each.key, message)


def never_written(survey: Survey) -> Iterator[Finding]:
    """Keys that are read, but that neither a node nor the caller can give a value."""
    plan = survey.plan
    if survey.may_pause or any(each.writes_more or each.trace.assumed for each in survey.actors):
        return
    # A node that hands back the argument of its `Send` writes whatever that holds.
    if any(
        o.echoes for each in survey.actors if not survey.sees_state(each) for o in each.outcomes
    ):
        return
    for key, field in plan.layout.fields.items():
        if key == ROOT or key in plan.input.key_set or survey.writers[key] or _has_default(field):
            continue
        reads = [
            (actor, route, each)
            for actor in survey.readers[key]
            for route in actor.routes
            if key in (_visible(survey, actor, route) or ()) and key not in route.trace.probed
            for each in route.trace.reads
            if each.key == key and not each.guarded
        ]
        for actor, route, each in reads[:1]:
            message = (
                f"{actor.router_subject if route.router else actor.subject} reads {key!r}, but no "
                f"node writes it and the input schema {schema_name(plan.input.schema)} leaves it "
                "out. Return it from an earlier node, add it to the input, or give it a default."
            )
            yield finding("never-written", each.place, actor.name, key, message)


def _has_default(field: Field) -> bool:
    if is_model(field.schema):
        return not field.schema.model_fields[field.name].is_required()
    if declared := getattr(field.schema, "__dataclass_fields__", {}).get(field.name):
        missing = dataclasses.MISSING
        return not (declared.init and declared.default is declared.default_factory is missing)
    return field.default is not None or not (field.reducer or type(field.channel) is LastValue)
