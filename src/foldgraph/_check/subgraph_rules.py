"""Mistakes in the keys that a subgraph shares with its parent, and hands back whole."""

from __future__ import annotations

import operator
from collections.abc import Iterator

from foldgraph._check.actors import Actor
from foldgraph._check.findings import finding
from foldgraph._check.outcomes import is_overwrite
from foldgraph._check.survey import Survey
from foldgraph._observe.bytecode import usage_of
from foldgraph.check import Finding
from foldgraph.reducers import append

_APPENDING = (operator.add, operator.iadd, operator.concat, append)


def shared_keys(survey: Survey) -> Iterator[Finding]:
    """Keys with a reducer that go into a subgraph, and come back doubled or not trimmed."""
    layout = survey.plan.layout
    for name, child in survey.children:
        actor = survey.nodes.get(name)
        if actor is None or getattr(actor.node.bound, "_plan", None) is not child.plan:
            continue
        if actor.node.passes_changes or not survey.sees_state(actor):
            continue
        fix = f'Use add_node({name!r}, ..., merge="changes") to pass up only what it wrote.'
        shared = actor.node.view.key_set & child.plan.input.key_set & child.plan.output.key_set
        for key in sorted(shared & layout.accumulating & child.plan.layout.accumulating):
            if remover := _remover(child, key):
                message = (
                    f"node {remover.name!r} of the subgraph {name!r} removes items from {key!r}, "
                    "but a subgraph hands back only what is left, so the parent's reducer keeps "
                    f"what was removed. {fix}"
                )
                yield finding("lost-removal", actor.node.place, name, key, message)
            elif layout.fields[key].reducer in _APPENDING and (
                first := _filler(survey, actor, key)
            ):
                message = (
                    f"the subgraph {name!r} is given what {first.name!r} wrote to {key!r}, and "
                    f"hands it back, so the reducer adds it again. {fix}"
                )
                yield finding("state-echo", actor.node.place, name, key, message)


def _remover(child: Survey, key: str) -> Actor | None:
    """A node of the subgraph that removes items which the subgraph was given."""
    writers = child.writers[key]
    for actor in writers:
        if is_overwrite(actor.writes[key]):
            return actor
    # Where other nodes add messages, those may be all that it removes.
    removes = len(writers) == 1 and usage_of(writers[0].node).removes_messages
    return writers[0] if removes and key in child.plan.layout.preparers else None


def _filler(survey: Survey, subgraph: Actor, key: str) -> Actor | None:
    """A node that surely writes `key`, and is surely followed by `subgraph`."""
    for actor in survey.writers[key]:
        writes_it = actor is not subgraph and key in actor.sure_writes
        if writes_it and subgraph in survey.surely_after(actor):
            return actor
    return None
