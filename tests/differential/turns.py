"""One action of a case, once both libraries have played it."""

from dataclasses import dataclass

from tests.differential.graphs import all_nodes


def heads(seen):
    """The snapshots that `get_state` gave, with those of subgraphs."""
    found = [seen[name] for name in ("state", "nested") if isinstance(seen.get(name), dict)]
    for head in found:
        found += [task["state"] for task in head["tasks"] if isinstance(task["state"], dict)]
    return found


def head_tasks(seen):
    return [task for head in heads(seen) for task in head["tasks"]]


def is_sent(task):
    return task["path"][0] == "__pregel_push"


@dataclass
class Turn:
    """`ours` and `theirs` are what was seen. All else is told from LangGraph's side.

    Attributes:
        earlier: The turns before this one.
        exits: The node and step of each planned failure and each Command.PARENT.
        raised: The action's exception.
    """

    case: dict
    action: dict
    ours: dict
    theirs: dict
    earlier: list
    exits: list
    raised: Exception | None

    @property
    def nodes(self):
        return dict(all_nodes(self.case["graph"]))

    @property
    def callers(self):
        """The nodes and routers that ran."""
        return {call.partition(" read ")[0] for call in self.theirs["calls"]}

    def node_has(self, name, feature):
        return feature in self.nodes.get(name, {})

    def does(self, *kinds):
        return self.action["do"] in kinds

    @property
    def is_unnamed_edit(self):
        return self.does("edit") and "as_node" not in self.action

    @property
    def changes_the_step(self):
        """Whether it is a Command with an update or a goto."""
        changes = self.action.get("writes") or self.action.get("goto")
        return self.does("command", "answer") and bool(changes)

    @property
    def before(self):
        return self.earlier[-1].theirs if self.earlier else {}

    @property
    def start(self):
        """The snapshot that it started from, if the thread had one."""
        if not (history := self.before.get("history")):
            return None
        if "back" in self.action:
            return history[-1 - self.action["back"] % len(history)]
        return self.before["state"]

    @property
    def pending(self):
        return self.start["tasks"] if self.start else []

    @property
    def from_history(self):
        return "back" in self.action and self.start is not None

    @property
    def at_head(self):
        return self._is_start(self.before.get("state"))

    @property
    def step_stayed(self):
        """Whether the step that it started from is still unfinished."""
        return self.at_head and self._is_start(self.theirs.get("state"))

    @property
    def same_step(self):
        """The earlier turns that started from the same checkpoint."""
        return [turn for turn in self.earlier if self._is_start(turn.start)]

    @property
    def ran_last(self):
        """The tasks of the step that led to `start`, if a run made it."""
        if not self.start or self.start["source"] != "loop" or self.start["parent"] is False:
            return []
        return self.before["history"][self.start["parent"]]["tasks"]

    def _is_start(self, snapshot):
        known = self.start and isinstance(snapshot, dict)
        return bool(known) and snapshot["position"] == self.start["position"]
