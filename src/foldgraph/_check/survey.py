"""Reading every node and router of one graph."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from foldgraph._check.actors import Actor, Route
from foldgraph._check.outcomes import Outcome, Target, choice, node_outcomes
from foldgraph._check.reading import read
from foldgraph._check.reading.source import Sources
from foldgraph._check.reading.trace import Read, Trace
from foldgraph._check.reading.values import NONE, UNKNOWN, Entry, Known, Record, Value, plain
from foldgraph._engine.callee import Callee, Function
from foldgraph._engine.plan import Compiled, Node, Plan, Router
from foldgraph._state.view import View
from foldgraph._wording import Place
from foldgraph.constants import END, START


class Survey:
    """What is known of one graph. `surveyed` holds the other graphs of the same check.

    Attributes:
        actors: START, the nodes and their error handlers.
        children: Each subgraph, with the node that is it or calls it.
    """

    def __init__(
        self, graph: Compiled, sources: Sources, surveyed: dict[Plan, Survey | None]
    ) -> None:
        self.plan = plan = graph._plan
        self.sources = sources
        self.has_breakpoints = bool(graph.interrupt_before_nodes or graph.interrupt_after_nodes)
        self.children: list[tuple[str, Survey]] = []
        self._surveyed = surveyed
        self._surely_after: dict[Actor, set[Actor]] = {}
        self._key_types = {key: field.annotation for key, field in plan.layout.fields.items()}
        surveyed[plan] = None  # a node may call its own graph
        start = plan.start
        if start.callee:  # an entrypoint is its own START
            start = Node(START, None, start.view, start.place, edges=[start.name])
        self.nodes: dict[Any, Actor] = {START: self._actor(start)}
        self.nodes |= {name: self._actor(node) for name, node in plan.nodes.items()}
        self.handlers = {
            name: self._actor(node.handler, node)
            for name, node in plan.nodes.items()
            if node.handler
        }
        self.actors = [*self.nodes.values(), *self.handlers.values()]
        self.readers: defaultdict[str, list[Actor]] = defaultdict(list)
        self.writers: defaultdict[str, list[Actor]] = defaultdict(list)
        for actor in self.actors:
            for key in actor.reads:
                self.readers[key].append(actor)
            for key in actor.writes:
                self.writers[key].append(actor)
        surveyed[plan] = self

    def _actor(self, node: Node, stands_in_for: Node | None = None) -> Actor:
        plan = self.plan
        if node.callee is None:
            trace, outcomes = Trace(NONE), [Outcome()]
        elif isinstance(node.callee.target, Compiled):
            trace, outcomes = self._subgraph(node, node.callee.target)
        else:
            trace = self._trace(node.callee, node.view, node.place)
            # What an entrypoint returns is a plain value, and no update.
            result = NONE if node.callee.as_writes else trace.result
            outcomes = node_outcomes(result, plan, node.place)
        upward = [each for each in outcomes if each.upward]
        outcomes = [each for each in outcomes if not each.upward]
        for graph in trace.graphs:
            outcomes += self._passed_up(node, graph, trace)
        for each in outcomes:
            each.writes = {plan.layout.aliases.get(key, key): e for key, e in each.writes.items()}
            if plan.layout.is_root:
                each.writes = {}
        routes = [Route(trace, outcomes, tuple(node.destinations) or None)]
        routes += [self._route(router) for router in node.routers]
        return Actor(node, trace, outcomes, upward, routes, stands_in_for)

    def _trace(self, callee: Callee, view: View, place: Place) -> Trace:
        function = _function_of(callee)
        if function is None:
            return Trace(reads_more=True, blind=True, graphs=list(callee.graphs()))
        given: Value = UNKNOWN
        if not self.plan.layout.is_root:
            shape = view.schema if view.build else None
            given = (Record(1, shape=shape, has_state=True, is_given=True),)
        return read(function, [given], self.sources, self._key_types, place)

    def _route(self, router: Router) -> Route:
        trace = self._trace(router.callee, router.view, router.place)
        # To return None is an error in a run, so a router is taken never to get there.
        returned = [a for a in trace.result if not (isinstance(a, Known) and a.value is None)]
        choices = [choice(atom, router.place) for atom in returned]
        if router.targets is None:
            return Route(trace, choices, None, router)
        route = Route(trace, choices, tuple(router.targets.values()), router)
        labels = {
            Known(label).key: end for label, end in router.targets.items() if Known(label).is_plain
        }
        labels.setdefault(END, END)
        if None in labels and len(returned) < len(trace.result):
            choices.append(Outcome(targets=[Target(None, router.place)]))
        for each in choices:
            lacking = [t for t in each.targets if not t.sent and t.name not in labels]
            route.unmapped += lacking
            each.routes_more |= bool(lacking)
            each.targets = [
                target if target.sent else dataclasses.replace(target, name=labels[target.name])
                for target in each.targets
                if target not in lacking
            ]
        return route

    def _child(self, graph: Compiled) -> Survey | None:
        if graph._plan not in self._surveyed:
            Survey(graph, self.sources, self._surveyed)
        return self._surveyed[graph._plan]

    def _subgraph(self, node: Node, graph: Compiled) -> tuple[Trace, list[Outcome]]:
        """A graph as a node reads and writes the keys that the two graphs share."""
        child, trace = self._child(graph), Trace(graphs=[graph])
        if child is None or child.plan.layout.is_root:
            trace.reads_more = True
            return trace, [Outcome(writes_more=True)]
        taken = child.plan.input.key_set & node.view.key_set
        trace.reads = [Read(key, node.place, "get", True) for key in taken if child.readers[key]]
        trace.reads_more = any(actor.reads_more for actor in child.actors)
        outcome = Outcome(writes_more=any(actor.writes_more for actor in child.actors))
        outcome.echoes = not node.passes_changes
        always = {
            key for each in child.surely_after(child.nodes[START]) for key in each.sure_writes
        }
        for key in child.plan.output.keys:
            starts = key in child.plan.layout.starts and key not in taken
            if key in self.plan.layout.fields and (child.writers[key] or starts):
                outcome.writes[key] = Entry(UNKNOWN, node.place, key in always, key not in always)
        return trace, [outcome]

    def _passed_up(self, node: Node, graph: Compiled, trace: Trace) -> Iterator[Outcome]:
        """What the nodes of a graph that runs within `node` send to `Command.PARENT`."""
        child = self._child(graph)
        if child is None:
            return
        self.children.append((node.name, child))
        trace.pauses |= child.may_pause
        for actor in child.actors:
            trace.stops |= actor.trace.stops
            if actor.upward:
                trace.sends += actor.trace.sends
                trace.assumed |= actor.trace.assumed
                yield from (dataclasses.replace(each, upward=False) for each in actor.upward)
        if any(each.routes_more for actor in child.actors for each in actor.outcomes):
            yield Outcome(writes_more=True, routes_more=True, sends_more=True, exceptional=True)

    @cached_property
    def may_pause(self) -> bool:
        """Whether a run may wait for someone, who can then edit the state."""
        return self.has_breakpoints or any(t.pauses for each in self.actors for t in each.traces)

    def surely_after(self, first: Actor) -> set[Actor]:
        """`first`, and the nodes that are sure to run after it."""
        if first not in self._surely_after:
            reached, pending = {first}, [first]
            while pending:
                new = {self.nodes.get(name) for name in pending.pop().surely_next} - reached
                pending += filter(None, new)
                reached.update(filter(None, new))
            self._surely_after[first] = reached
        return self._surely_after[first]

    def among_nodes(self, names: Iterable[object]) -> list[str]:
        """Those of `names` that are nodes, in order."""
        return sorted(str(name) for name in set(names) if name in self.plan.nodes)

    @cached_property
    def routes(self) -> list[Route]:
        """The routers and `Command`s of all nodes."""
        return [route for actor in self.actors for route in actor.routes]

    @cached_property
    def entered(self) -> set[object]:
        """The nodes that something is seen to run on the state."""
        names: set[object] = {join.target for join in self.plan.joins.values()}
        names.update(name for actor in self.actors for name in actor.node.edges)
        for route in self.routes:
            names.update(target.name for target in route.targets if not target.sent)
            if route.is_dynamic and not route.may_send_anywhere:
                names.update(route.declared or ())
        return names

    @cached_property
    def sent(self) -> dict[object, list[Value]]:
        """The argument of each `Send` to a node. It is `UNKNOWN` for one that is not seen."""
        arguments: defaultdict[object, list[Value]] = defaultdict(list)
        suspects: set[str] = set()
        for route in self.routes:
            for send in route.trace.sends:
                for name in plain(send.node) or ():
                    arguments[name.key].append(send.arg)
            if route.may_send_anywhere:
                suspects.update(route.declared or self.plan.nodes)
        for suspect in suspects - self.entered:
            arguments[suspect].append(UNKNOWN)
        return dict(arguments)

    def sees_state(self, actor: Actor) -> bool:
        """Whether `actor` is given its view of the state whenever it runs, and never a `Send`'s."""
        return (actor.stands_in_for or actor.node).name not in self.sent


def _function_of(callee: Callee) -> Any:
    """The function that is called with the state, if `callee` is one or plainly wraps one."""
    if isinstance(callee, Function):
        return callee.function
    kind = type(callee.target)
    if (kind.__module__.partition(".")[0], kind.__name__) == ("langchain_core", "RunnableLambda"):
        return vars(callee.target).get("func") or vars(callee.target).get("afunc")
    return None
