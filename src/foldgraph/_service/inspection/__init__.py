"""What the inspector asks beyond the clients' API. Only its page may rely on these shapes."""

from __future__ import annotations

from foldgraph._runs.hub import Hub
from foldgraph._service.assistants import Assistants
from foldgraph._service.inspection.actions import Actions
from foldgraph._service.inspection.finding import Finder
from foldgraph._service.inspection.graphs import Descriptions
from foldgraph._service.inspection.reading import Reader
from foldgraph._service.inspection.replaying import Replayer
from foldgraph._service.rules import Rules
from foldgraph._service.runs import Runs
from foldgraph._service.states import States


class Inspection:
    """The parts, for one database."""

    def __init__(self, hub: Hub, rules: Rules, states: States, runs: Runs) -> None:
        assistants = Assistants(hub, rules)
        self.graphs = Descriptions(assistants)
        self.finder = Finder(hub, rules)
        self.reader = Reader(hub, rules, states)
        self.replayer = Replayer(hub, rules, assistants, runs)
        self.actions = Actions(hub, rules, assistants, states, runs)
