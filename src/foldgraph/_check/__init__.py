"""`graph.check()`: `reading` follows the source, `survey` sums it up, and the rules judge it."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterator

from foldgraph._check import read_rules, route_rules, step_rules, subgraph_rules, write_rules
from foldgraph._check.reading.source import Sources
from foldgraph._check.survey import Survey
from foldgraph._engine.plan import Compiled
from foldgraph._findings import FINDINGS, is_commented_out
from foldgraph._state.schema import ROOT, Field
from foldgraph._wording import Place, did_you_mean, type_name
from foldgraph.channels import LastValue
from foldgraph.check import Finding, KeyUse, Report

_RULES = (
    write_rules.unknown_keys,
    read_rules.bad_reads,
    read_rules.unsent_keys,
    read_rules.never_written,
    write_rules.in_place_edits,
    write_rules.mutating_reducers,
    write_rules.overwritten_lists,
    write_rules.ignored_defaults,
    subgraph_rules.shared_keys,
    route_rules.unknown_targets,
    route_rules.gotos_beside_edges,
    route_rules.unreachable_nodes,
    route_rules.endless_cycles,
    step_rules.fan_out_conflicts,
    step_rules.parallel_mistakes,
)


def check(graph: Compiled, ignore: Collection[str]) -> Report:
    """Check `graph` and its subgraphs."""
    ignored = frozenset([ignore] if isinstance(ignore, str) else ignore)
    for name in sorted(ignored - FINDINGS):
        raise ValueError(f"No finding is named {name!r}{did_you_mean(name, FINDINGS)}")
    findings: dict[object, Finding] = {}
    keys: list[KeyUse] = []
    readers: list[str] = []
    writers: list[str] = []
    for survey, path, silenced in _walk(Survey(graph, Sources(), {}), (), ignored, set()):
        subgraph = "/".join(path)
        rules = () if survey.plan.layout.triggers else _RULES  # they reason along edges
        for found in (each for rule in rules for each in rule(survey)):
            place = Place(found.file, found.line)
            if found.name not in silenced and not is_commented_out(found.name, place):
                # One line may serve many nodes, and is one mistake.
                identity = (found.name, place, found.key or found.node)
                findings.setdefault(identity, dataclasses.replace(found, subgraph=subgraph))
        keys += _table(survey, subgraph)
        if not survey.plan.layout.is_root:
            actors = {"/".join((*path, actor.name)): actor for actor in survey.actors}
            readers += [name for name, actor in actors.items() if actor.reads_more]
            writers += [name for name, actor in actors.items() if actor.writes_more]
    ordered = sorted(findings.values(), key=lambda f: (f.severity != "error", f.file, f.line))
    return Report(
        findings=tuple(ordered),
        keys=tuple(keys),
        unknown_readers=tuple(readers),
        unknown_writers=tuple(writers),
    )


def _walk(
    survey: Survey, path: tuple[str, ...], ignored: frozenset[str], seen: set[Survey]
) -> Iterator[tuple[Survey, tuple[str, ...], frozenset[str]]]:
    """Each graph once, with the nodes that lead to it and the names that are silenced in it."""
    if survey not in seen:
        seen.add(survey)
        ignored |= survey.plan.ignored
        yield survey, path, ignored
        for name, child in survey.children:
            yield from _walk(child, (*path, name), ignored, seen)


def _table(survey: Survey, subgraph: str) -> Iterator[KeyUse]:
    for key, field in survey.plan.layout.fields.items():
        if key != ROOT:
            yield KeyUse(
                key=key,
                type=type_name(field.annotation),
                reducer=_reducer(field),
                readers=tuple(dict.fromkeys(each.name for each in survey.readers[key])),
                writers=tuple(dict.fromkeys(each.name for each in survey.writers[key])),
                subgraph=subgraph,
            )


def _reducer(field: Field) -> str | None:
    if field.reducer:
        return write_rules.reducer_name(field.reducer)
    return None if type(field.channel) is LastValue else type(field.channel).__name__
