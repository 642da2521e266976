"""What one node does, with its routers: the facts that the rules go by."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from foldgraph._check.outcomes import Outcome, Target, is_overwrite
from foldgraph._check.reading.trace import Trace
from foldgraph._check.reading.values import Entry, plain
from foldgraph._engine.plan import Node, Router
from foldgraph.constants import END


@dataclass(eq=False)
class Route:
    """A router, or a node's `Command`s. A run takes one of its `choices`.

    Attributes:
        declared: The nodes that it says it may pick, if it says.
        unmapped: What a router returns that its path map lacks.
    """

    trace: Trace
    choices: list[Outcome]
    declared: tuple[str, ...] | None
    router: Router | None = None
    unmapped: list[Target] = field(default_factory=list)

    @property
    def targets(self) -> list[Target]:
        """All that it is seen to pick."""
        return [target for each in self.choices for target in each.targets]

    @property
    def is_dynamic(self) -> bool:
        """Whether it may pick more than `targets`."""
        return self.trace.assumed or any(each.routes_more for each in self.choices)

    @property
    def may_send_anywhere(self) -> bool:
        """Whether it may pick nodes with `Send`s that are not seen."""
        unseen = self.trace.blind or any(plain(send.node) is None for send in self.trace.sends)
        return any(each.sends_more or (unseen and each.routes_more) for each in self.choices)

    @cached_property
    def always(self) -> set[object]:
        """The names that every choice has."""
        if self.trace.assumed or not self.choices:
            return set()
        return set.intersection(*map(sure_names, self.choices))


def sure_names(outcome: Outcome) -> set[object]:
    """The nodes that `outcome` surely runs on the state."""
    return {each.name for each in outcome.targets if each.sure and not each.sent} - {END}


@dataclass(eq=False)
class Actor:
    """A node, an error handler or START.

    Attributes:
        upward: Its outcomes that address the parent graph.
        routes: Its `Command`s first, then its routers.
        stands_in_for: For an error handler, the node that failed.
    """

    node: Node
    trace: Trace
    outcomes: list[Outcome]
    upward: list[Outcome]
    routes: list[Route]
    stands_in_for: Node | None = None

    @property
    def name(self) -> str:
        """The node's name."""
        return self.node.name

    @property
    def subject(self) -> str:
        """How a message names it."""
        if self.stands_in_for:
            return f"the error handler of {self.stands_in_for.name!r}"
        return f"node {self.name!r}"

    @property
    def router_subject(self) -> str:
        """How a message names its router."""
        return f"the router of {self.name!r}" if self.node.callee else "the entry router"

    @property
    def traces(self) -> list[Trace]:
        """Its own, and those of its routers."""
        return [route.trace for route in self.routes]

    @cached_property
    def reads(self) -> set[str]:
        """The keys that it or its routers are seen to read."""
        traces = self.traces
        return {read.key for each in traces for read in each.reads}.union(
            *(each.probed for each in traces)
        )

    @property
    def reads_more(self) -> bool:
        """Whether it or its routers may read other keys."""
        return any(each.reads_more for each in self.traces)

    def all_writes(self) -> Iterator[tuple[str, Entry]]:
        """Each write of each outcome."""
        for outcome in self.outcomes:
            yield from outcome.writes.items()

    @cached_property
    def writes(self) -> dict[str, Entry]:
        """The keys that it is seen to write."""
        return dict(self.all_writes())

    @property
    def writes_more(self) -> bool:
        """Whether it may write other keys."""
        return any(each.writes_more for each in self.outcomes)

    @cached_property
    def sure_writes(self) -> dict[str, Entry]:
        """The keys that it writes whenever it succeeds, but for any `Overwrite`."""
        usual = [each for each in self.outcomes if not each.exceptional] or self.outcomes
        each_writes = [self._sure_writes(outcome) for outcome in usual]
        first = each_writes[0] if each_writes else {}
        return {key: e for key, e in first.items() if all(key in each for each in each_writes)}

    def _sure_writes(self, outcome: Outcome) -> dict[str, Entry]:
        writes = {}
        if outcome.echoes and not outcome.writes_more:  # it hands back at least what it needed
            needed = [r for r in self.trace.reads if r.access != "get" and not r.guarded]
            writes = {r.key: Entry((), r.place) for r in needed if r.key not in self.trace.probed}
        for key, entry in outcome.writes.items():
            if entry.sure and not entry.doubtful and not is_overwrite(entry):
                writes[key] = entry
        return writes

    @cached_property
    def surely_next(self) -> set[object]:
        """The nodes that follow it in any case. Joins are left out."""
        return set(self.node.edges).union(*(route.always for route in self.routes))
