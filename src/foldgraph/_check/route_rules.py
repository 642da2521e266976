"""Mistakes in where a run can go."""

from __future__ import annotations

from collections.abc import Iterator

from foldgraph._check.actors import Actor, Route, sure_names
from foldgraph._check.findings import finding
from foldgraph._check.reading.values import Known
from foldgraph._check.survey import Survey
from foldgraph._wording import did_you_mean, listed
from foldgraph.check import Finding
from foldgraph.constants import END, START


def unknown_targets(survey: Survey) -> Iterator[Finding]:
    """Routes to names that are not nodes, or that a path map lacks."""
    nodes = survey.plan.nodes
    mapped = {
        (route.router.place, Known(label).key)
        for route in survey.routes
        if route.router
        for label in route.router.targets or ()
        if Known(label).is_plain
    }
    for actor in survey.actors:
        for route in actor.routes:
            subject = actor.router_subject if route.router else actor.subject
            for target in route.targets:
                name = target.name
                if name not in nodes and name != END and name != "" and not target.doubtful:
                    message = (
                        f"{subject} goes to {name!r}{_suggestion(name, list(nodes))} No node has "
                        "that name, so nothing runs for it. Correct the name, or add the node."
                    )
                    yield finding("unknown-target", target.place, actor.name, str(name), message)
            labels = list(route.router.targets or ()) if route.router else []
            for target in route.unmapped:
                # A router made for several places may know ways that this map has no use for.
                configured = target.name in nodes and not target.literal
                shared = route.router and (route.router.place, target.name) in mapped
                if not (target.doubtful or configured or shared):
                    message = (
                        f"{subject} returns {target.name!r}{_suggestion(target.name, labels)} Its "
                        f"path map has only {listed(labels)}, so the run fails with KeyError. "
                        "Correct the value, or add it to the map."
                    )
                    key = str(target.name)
                    yield finding("unknown-target", target.place, actor.name, key, message)


def _suggestion(name: object, known: list[object]) -> str:
    if str(name).upper() == "END":
        return "; did you mean the constant END, from foldgraph.graph?"
    return did_you_mean(name, [each for each in known if isinstance(each, str)])


def gotos_beside_edges(survey: Survey) -> Iterator[Finding]:
    """Nodes that seem to expect `goto` to replace their edges."""
    for actor in survey.nodes.values():
        edges = actor.node.edges
        for outcome in actor.outcomes:
            chosen = [each for each in outcome.targets if not each.sent and not each.doubtful]
            others = [name for name in edges if name not in {each.name for each in chosen}]
            if chosen and others:
                goto = "END" if chosen[0].name == END else repr(chosen[0].name)
                message = (
                    f"{actor.subject} returns Command(goto={goto}), but also has an edge to "
                    f"{listed(others)}. A goto adds to the edges, so {others[0]!r} runs as well. "
                    "Remove the edge, and name the next node in each Command."
                )
                yield finding("goto-beside-edge", chosen[0].place, actor.name, None, message)
                break


def unreachable_nodes(survey: Survey) -> Iterator[Finding]:
    """Nodes that nothing leads to."""
    reached = reachable(survey)
    missed = {name: each for name, each in survey.nodes.items() if name not in reached}
    following = {name: set(_may_follow(survey, each)) - {name} for name, each in missed.items()}
    # Those that nothing at all leads to come first, and stand for what follows them.
    for name in sorted(missed, key=lambda name: any(name in each for each in following.values())):
        if name in reached:
            continue
        after = [each for each in reachable(survey, name) if each not in reached and each != name]
        reached += [name, *after]
        more = f", and neither does {listed(after)}" if after else ""
        message = (
            f"node {name!r} never runs{more}: no edge, router or Command leads there from START. "
            f"Add an edge to {name!r}, or remove it."
        )
        yield finding("unreachable-node", missed[name].node.place, name, None, message)


def reachable(survey: Survey, start: str = START) -> list[str]:
    """The nodes that a run may get to from `start`."""
    reached, seen = [start], {start}
    for name in reached:
        new = survey.among_nodes(set(_may_follow(survey, survey.nodes[name])) - seen)
        reached += new
        seen.update(new)
        if len(seen - {START}) == len(survey.plan.nodes):
            break
    return reached


def _may_follow(survey: Survey, actor: Actor) -> Iterator[object]:
    yield from actor.node.edges
    yield from (join.target for join in actor.node.joins)
    handler = survey.handlers.get(actor.name)
    for route in [*actor.routes, *(handler.routes if handler else ())]:
        yield from (target.name for target in route.targets)
        yield from route.declared or (survey.plan.nodes if route.is_dynamic else ())
        if route.is_dynamic:
            yield from survey.sent


def endless_cycles(survey: Survey) -> Iterator[Finding]:
    """Cycles that a run cannot leave, and in which it never waits for anyone."""
    if survey.has_breakpoints:
        return
    trapped = {name for name in reachable(survey)[1:] if not _may_stop(survey.nodes[name])}
    while free := {name for name in trapped if not _trapping(survey.nodes[name], trapped)}:
        trapped -= free
    done: set[str] = set()
    for name in [each for each in survey.nodes if each in trapped]:
        path: list[str] = []
        while name not in done:
            done.add(name)
            path.append(name)
            name = _trapping(survey.nodes[name], trapped)[0]
        if name in path and not _waits(survey, name):
            yield _endless(survey, path[path.index(name) :])


def _may_stop(actor: Actor) -> bool:
    unknown = any(each.routes_more for each in actor.outcomes) and actor.trace.blind
    stops = any(each.stops or each.pauses for each in actor.traces)
    return stops or unknown or bool(actor.upward or actor.node.handler)


def _waits(survey: Survey, name: str) -> bool:
    """Whether a branch off the cycle may end the run, or pause it."""
    actors = [survey.nodes[each] for each in reachable(survey, name)]
    return any(each.upward or any(t.pauses or t.stops for t in each.traces) for each in actors)


def _trapping(actor: Actor, trapped: set[str]) -> list[str]:
    """Nodes of `trapped`, one of which is sure to follow `actor`."""
    if following := [name for name in actor.node.edges if name in trapped]:
        return following
    return next(filter(None, (_always_into(route, trapped) for route in actor.routes)), [])


def _always_into(route: Route, trapped: set[str]) -> list[str]:
    each_choice = [trapped & sure_names(choice) for choice in route.choices]
    if route.is_dynamic or not all(each_choice):
        return []
    return sorted(name for names in each_choice for name in names)


def _endless(survey: Survey, cycle: list[str]) -> Finding:
    shown = [*map(repr, cycle), repr(cycle[0])]
    if len(shown) > 8:
        shown[5:-2] = ["..."]
    actors = [survey.nodes[name] for name in cycle]
    fix = "Replace one of its edges with a router that can return END."
    for actor, following in zip(actors, [*cycle[1:], cycle[0]], strict=True):
        if following in actor.node.edges and any(route.targets for route in actor.routes):
            fix = (
                f"Remove the edge from {actor.name!r} to {following!r}: it is followed whatever "
                "the router or Command chooses."
            )
    message = (
        f"the cycle {' -> '.join(shown)} has no way out, so a run goes on until the recursion "
        f"limit stops it. {fix}"
    )
    return finding("endless-cycle", actors[-1].node.place, cycle[-1], None, message)
