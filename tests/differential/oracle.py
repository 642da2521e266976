"""LangGraph's player, steered round the differences that have an exact equivalent.

Where LangGraph can be made to do in another way what foldgraph does on purpose, it is made to.
That is stricter than an allowance: nothing is excused, and the case goes on.
"""

from copy import deepcopy
from uuid import UUID

from langgraph.checkpoint.memory import InMemorySaver

from tests.differential.building import Library
from tests.differential.cases import REDUCED, TRANSIENT, kind_of, nodes_under, writable
from tests.differential.playing import Player

NO_TASK = str(UUID(int=0))  # the id under which LangGraph stores a Command that is given as input


class Oracle(Player):
    """It keeps one graph and one saver in memory, because its own storage is not under test.

    It plays each action before `subject`, the player that it is compared with.
    """

    library = Library("langgraph")

    def __init__(self, case, grace, subject):
        super().__init__(case | {"reload": False}, grace)
        self.subject, self.memory = subject, _Saver(case["graph"])
        self.has_stale_ids = False
        self.named_edits = {}  # by the position of the checkpoint that each one made
        self.unsaved = nodes_under(case["graph"], checkpointer=False)

    async def _open_saver(self):
        return self.memory if "saver" in self.case else None

    async def _act(self, action, number, chunks):
        if start := self.history and self.start_of(action):
            at_head = start.config == self.head.config
            if action["do"] == "input":
                self.memory.begin_input(self._shown_but_uncommitted() if at_head else {})
            # LangGraph would apply a step's earlier Commands again.
            self.memory.forgets_commands = action["do"] == "input" or (
                action["do"] != "edit" and not at_head
            )
        return await super()._act(self._equivalent(action), number, chunks)

    def _shown_but_uncommitted(self):
        """What an unfinished step has changed so far. The last action's comparison checked it."""
        shown, stored = self.subject.head.values, self.subject.history[0].values
        lasting = [key for key in writable(shown) if kind_of(key) not in TRANSIENT]
        return {key: deepcopy(shown[key]) for key in lasting if shown[key] != stored.get(key, ...)}

    def pending(self, action):
        """LangGraph may still list a question that has been answered."""
        still_open = [question.value for question in self.subject.pending(action)]
        return [question for question in super().pending(action) if question.value in still_open]

    def _equivalent(self, action):
        # An edit inside a subgraph outdates the ids that its caller lists.
        self.has_stale_ids |= action["do"] == "edit" and "inside" in action
        asked = self.pending(action)
        if action["do"] == "answer" and len(asked) == 1 and not self.has_stale_ids:
            # LangGraph uses a bare answer again for the node's next question, and no id matches
            # in a subgraph without a checkpointer.
            return action | {"by id": asked[0].value.split()[0] not in self.unsaved}
        if action["do"] == "edit" and "as_node" not in action and (name := self._sent_to(action)):
            self.named_edits[len(self.history)] = name
            return action | {"as_node": name}
        return action

    def _sent_to(self, action):
        """The one node that ran last, if a Send led to it. LangGraph would act as the sender."""
        start = self.start_of(action)
        for position, each in enumerate(reversed(self.history)):
            if each.config == start.config and position in self.named_edits:
                return self.named_edits[position]
        if not (start and start.parent_config and start.metadata["source"] == "loop"):
            return None
        [ran] = [each.tasks for each in self.history if each.config == start.parent_config]
        is_sent = any(task.path[0] == "__pregel_push" for task in ran)
        return ran[0].name if is_sent and len({task.name for task in ran}) == 1 else None

    def _input(self, action, writes, number):
        if action["do"] == "command" and not self.history:
            # LangGraph applies an update to an empty thread twice, which an Overwrite survives.
            reduced = [key for key in writes if kind_of(key) in REDUCED]
            writes = writes | {key: self.library.types.Overwrite(writes[key]) for key in reduced}
        return super()._input(action, writes, number)

    def _durability(self, action):
        """LangGraph's "async" may store a join's later progress in an earlier checkpoint.

        Its "sync" crashes a subgraph with checkpointer=False. They differ in nothing else.
        """
        if "saver" not in self.case or action.get("durability") == "exit":
            return super()._durability(action)
        return {"durability": "async" if self.unsaved else "sync"}


class _Saver(InMemorySaver):
    """Changes the next checkpoint that is loaded, which is the one that a run starts from."""

    def __init__(self, graph):
        super().__init__()
        self.deferred = [f"branch:to:{n}" for n, node in graph["nodes"].items() if "defer" in node]
        self.forgets_commands, self.to_load, self.to_store, self.changed = False, None, {}, []

    def begin_input(self, shown):
        """New input starts from what `get_state` showed, with no join or deferred node waiting."""
        self.to_load = shown

    def get_tuple(self, config):
        found = super().get_tuple(config)
        if self.forgets_commands:
            self.forgets_commands = False
            found.pending_writes[:] = [each for each in found.pending_writes if each[0] != NO_TASK]
        if self.to_load is not None:
            values, versions = (found.checkpoint[f"channel_{n}"] for n in ("values", "versions"))
            joins = {
                name: set() if isinstance(arrived, set) else [set(), False]  # a deferred node's
                for name, arrived in values.items()
                if name.startswith("join:")
            }
            waiting = [name for name in self.deferred if values.pop(name, None)]
            self.to_store, self.to_load = self.to_load | joins, None
            values |= deepcopy(self.to_store)
            self.changed = [*self.to_store, *waiting]
            for name in self.changed:
                versions[name] = self.get_next_version(versions.get(name), None)
        return found

    def put(self, config, checkpoint, metadata, new_versions):
        # This saver stores only the values whose versions it is told are new.
        if not config["configurable"]["checkpoint_ns"]:
            versions = checkpoint["channel_versions"]
            new_versions = new_versions | {name: versions[name] for name in self.changed}
            if metadata["source"] == "input":
                values = checkpoint["channel_values"] | self.to_store
                checkpoint = checkpoint | {"channel_values": values}
            self.to_store, self.changed = {}, []
        return super().put(config, checkpoint, metadata, new_versions)
