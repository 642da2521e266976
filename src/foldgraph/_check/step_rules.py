"""Mistakes in what runs in the same step, or in two."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from foldgraph._check.actors import Actor, sure_names
from foldgraph._check.findings import finding
from foldgraph._check.outcomes import is_overwrite
from foldgraph._check.route_rules import reachable
from foldgraph._check.survey import Survey
from foldgraph._check.write_rules import add_reducer
from foldgraph._engine.schedule import Frontier, advance
from foldgraph._engine.task import Finished, Task
from foldgraph._state.fold import Update
from foldgraph._wording import listed
from foldgraph.channels import LastValue
from foldgraph.check import Finding


def _takes_one_write(survey: Survey, key: str) -> bool:
    field = survey.plan.layout.fields.get(key)
    channel = field and field.channel
    return type(channel) is LastValue or getattr(channel, "guard", False) is True


def fan_out_conflicts(survey: Survey) -> Iterator[Finding]:
    """`Send`s whose tasks all write a key that takes one write in a step."""
    choices = [(a, c) for a in survey.actors for route in a.routes for c in route.choices]
    for source, choice in choices:
        sent = [t for t in choice.targets if t.sent and not t.doubtful and (t.sure or t.many)]
        tasks = [t.name for t in sent for _ in range(1 + t.many) if t.name in survey.plan.nodes]
        writers: defaultdict[str, list[Actor]] = defaultdict(list)
        for actor in (survey.nodes[str(name)] for name in tasks):
            for key in actor.sure_writes:
                writers[key].append(actor)
        for key, actors in writers.items():
            if len(actors) > 1 and _takes_one_write(survey, key):
                message = (
                    f"several Sends from {source.name!r} ({sent[0].place}) run "
                    f"{listed(dict.fromkeys(each.name for each in actors))} in one step, and each "
                    f"writes {key!r}, which has no reducer, so the step fails. "
                    f"{_keep_all(survey, key, actors)}"
                )
                place = actors[0].sure_writes[key].place
                yield finding("write-conflict", place, actors[0].name, key, message)


def parallel_mistakes(survey: Survey) -> Iterator[Finding]:
    """Play the steps that surely follow each fork, to find rival writes and repeated nodes."""
    arrivals = Counter(name for actor in survey.actors for name in _named_by(actor))
    judged: set[tuple[Actor, ...]] = set()
    repeated: set[Actor] = set()
    passed: set[Actor] = set()  # what surely follows these has been played already
    for fork, branches in _forks(survey):
        if fork in passed and fork.surely_next.issuperset(branches):
            continue
        first_sources: dict[Actor, list[str]] = {}
        for step in _steps(survey, fork, branches):
            passed.update(first_sources)
            if tuple(step) not in judged:
                judged.add(tuple(step))
                yield from _conflicts(survey, list(step), arrivals)
            for actor, sources in step.items():
                first = first_sources.setdefault(actor, sources)
                if first is not sources and actor not in repeated:
                    following = survey.surely_after(actor)
                    repeated.update(following)
                    loops = any(each.name in sources for each in following)
                    if first and sources and first != sources and not loops:
                        yield _uneven(actor, fork, first, sources)


def _named_by(actor: Actor) -> set[object]:
    names: set[object] = {*actor.node.edges, *(join.target for join in actor.node.joins)}
    for route in actor.routes:
        names.update(route.declared or (), (target.name for target in route.targets))
    return names


def _forks(survey: Survey) -> Iterator[tuple[Actor, list[str]]]:
    """Each node that may start several others at once, with those others."""
    for fork in (survey.nodes[name] for name in reachable(survey)):
        options = [sure_names(each) for route in fork.routes for each in route.choices]
        for names in dict.fromkeys(frozenset(fork.surely_next | each) for each in options):
            if len(names) + len(fork.node.joins) > 1:
                yield fork, survey.among_nodes(names)


def _steps(survey: Survey, fork: Actor, branches: list[str]) -> Iterator[dict[Actor, list[str]]]:
    """The nodes that are sure to run in each step after `fork`, each with those that lead to it."""
    frontier, picks, ran = Frontier(survey.plan), {fork: branches}, set[Actor]()
    for _ in survey.nodes:
        # The engine's own scheduler knows about joins and deferred nodes.
        finished = [
            Finished(Task(actor.node), actor.node, Update(actor.name, ()), names)
            for actor, names in picks.items()
        ]
        frontier = advance(frontier, finished)
        sources = defaultdict(list)
        for actor, names in picks.items():
            for name in names:
                sources[name].append(actor.name)
        step = {survey.nodes[node.name]: sources[node.name] for node in frontier.nodes}
        if not step or fork in step:
            return
        yield step
        is_alone = len(step) == 1 and not (frontier.joins or frontier.deferred)
        if is_alone and ran.isdisjoint(survey.surely_after(*step)):
            return  # the branches have met, and any later fork is played in its turn
        ran.update(step)
        picks = {actor: survey.among_nodes(actor.surely_next) for actor in step}


def _conflicts(survey: Survey, step: list[Actor], arrivals: Counter[object]) -> Iterator[Finding]:
    writers: defaultdict[str, list[Actor]] = defaultdict(list)
    for actor in step:
        keys = dict.fromkeys(actor.sure_writes)
        if (
            arrivals[actor.name] == 1
        ):  # it runs in no other step, so each of its writes is made here
            keys |= {
                k: None for k, e in actor.writes.items() if not (e.doubtful or is_overwrite(e))
            }
        for key in keys:
            writers[key].append(actor)
    for key, actors in writers.items():
        sure = [each for each in actors if key in each.sure_writes]
        if len(actors) > 1 and sure and _takes_one_write(survey, key):
            names = [each.name for each in actors]
            message = (
                f"{listed(names)} run in the same step and {'both' if len(names) == 2 else 'all'} "
                f"write {key!r}, which has no reducer, so the step fails. "
                f"{_keep_all(survey, key, actors)}"
            )
            last = actors[-1]
            place = (last.sure_writes.get(key) or last.writes[key]).place
            yield finding("write-conflict", place, last.name, key, message)


def _keep_all(survey: Survey, key: str, actors: list[Actor]) -> str:
    for actor in actors:
        if key not in actor.writes:
            return f"Node {actor.name!r} returns its whole state: return only the keys it changes."
    return f"To keep every write, {add_reducer(survey.plan.layout.fields[key])}."


def _uneven(merge: Actor, fork: Actor, first: list[str], later: list[str]) -> Finding:
    origin = repr(fork.name) if fork.node.callee else "START"
    sources = [name for name in dict.fromkeys([*first, *later]) if name != fork.name]
    fix = "add it with defer=True"
    if len(sources) > 1:
        fix = f"replace its edges with add_edge({sources!r}, {merge.name!r}), or {fix}"
    message = (
        f"node {merge.name!r} runs twice, after {listed(first)} and again after {listed(later)}, "
        f"because the branches from {origin} differ in length. To run it once, {fix}."
    )
    return finding("uneven-merge", merge.node.place, merge.name, None, message)
