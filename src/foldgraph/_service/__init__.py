"""What clients can do with threads, runs, assistants, crons and the store.

Every method takes a `Principal`, and asks it what it may do before it touches anything. Requests
are Pydantic models, results have the shapes that LangGraph's clients expect, and what is not
granted raises a `Refused`. Nothing here knows of HTTP.
"""

from __future__ import annotations

from foldgraph._runs.hub import Hub, Runner
from foldgraph._service.assistants import Assistants
from foldgraph._service.commands import Commands
from foldgraph._service.crons import Crons
from foldgraph._service.inspection import Inspection
from foldgraph._service.principal import OPERATOR, Principal
from foldgraph._service.rules import Rules
from foldgraph._service.runs import Runs
from foldgraph._service.states import States
from foldgraph._service.store import Store
from foldgraph._service.streams import Streams
from foldgraph._service.subscriptions import Subscriptions
from foldgraph._service.threads import Threads

__all__ = ["OPERATOR", "Principal", "Rules", "Service"]


class Service:
    """The parts, for one database."""

    def __init__(self, hub: Hub, runner: Runner, rules: Rules) -> None:
        self.hub, self.rules = hub, rules
        self.assistants = Assistants(hub, rules)
        self.states = States(hub, rules, self.assistants)
        self.runs = Runs(hub, rules, runner, self.assistants)
        self.threads = Threads(hub, rules, self.states, self.runs)
        self.streams = Streams(hub, rules, self.states)
        self.commands = Commands(hub, self.runs, self.states)
        self.subscriptions = Subscriptions(hub, self.streams)
        self.crons = Crons(hub, rules, self.assistants, self.runs)
        self.store = Store(hub)
        self.inspection = Inspection(hub, rules, self.states, self.runs)
