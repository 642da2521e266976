"""One action of a case once two players have played it, and the differences in what they saw."""

from dataclasses import dataclass
from functools import cached_property

from tests.differential.cases import KINDS, all_nodes, kind_of

SNAPSHOTS = ("state", "nested", "history")


class _Absent:
    def __repr__(self):
        return "(absent)"

    def __bool__(self):
        return False


ABSENT = _Absent()


@dataclass
class Difference:
    """The two values at one `path` into what was seen. Either may be ABSENT.

    Examples of paths:
        ("calls",)                              a call that only one side made
        ("stream", "", "updates")               a chunk that only one side gave, by namespace
        ("stream", "", "values", "log")         one key of a chunk that both gave
        ("stream", "", "order")                 the same chunks in another order
        ("history", 2)                          a checkpoint that only one side has
        ("state", "tasks", 0, "result", "log")  one key of what a pending task wrote
    """

    path: tuple
    ours: object
    theirs: object

    def at(self, *pattern):
        """Whether the path starts so. A tuple stands for any of its items, and ... for anything."""
        return len(self.path) >= len(pattern) and all(
            wanted is ... or part == wanted or (isinstance(wanted, tuple) and part in wanted)
            for part, wanted in zip(self.path, pattern, strict=False)
        )

    @property
    def field(self):
        """The rest of the path inside the innermost snapshot, such as ("values", "log")."""
        if not self.at(SNAPSHOTS):
            return ()
        rest = self.path[2 if self.at("history") else 1 :]
        while rest[2:3] == ("state",) and rest[0] == "tasks" and len(rest) > 3:
            rest = rest[3:]
        return rest

    @property
    def kind(self):
        """The kind of state key that the path ends in or passes through."""
        kinds = [kind_of(part) for part in self.path[1:] if isinstance(part, str)]
        return next((kind for kind in kinds if kind in KINDS), None)

    def snapshot(self, seen):
        """The innermost snapshot that it lies in, on one side."""
        for part in self.path[: len(self.path) - len(self.field)]:
            seen = seen[part]
        return seen

    def task(self, seen):
        """The task that it lies in, on one side, or else an empty dict."""
        match self.field:
            case ("tasks", at, *_):
                return self.snapshot(seen)["tasks"][at]
        return {}

    def __str__(self):
        return "".join(f"[{part!r}]" for part in self.path)


def differences(ours, theirs):
    """Each smallest part in which the two things seen differ."""
    for part in ours:
        if part == "calls":
            only_ours, only_theirs = _unmatched(ours[part], theirs[part])
            yield from _one_sided((part,), only_ours, only_theirs)
        elif part == "stream":
            for where in ours[part] | theirs[part]:
                chunks = (each[part].get(where, []) for each in (ours, theirs))
                yield from _of_chunks((part, where), *chunks)
        elif part == "history" and None not in (ours[part], theirs[part]):
            yield from _of_values(
                (part,), *(dict(enumerate(each[part])) for each in (ours, theirs))
            )
        else:
            yield from _of_values((part,), ours[part], theirs[part])


def _of_values(path, ours, theirs):
    if ours == theirs:
        return
    if isinstance(ours, dict) and isinstance(theirs, dict):
        for key in ours | theirs:
            yield from _of_values((*path, key), ours.get(key, ABSENT), theirs.get(key, ABSENT))
    elif path[-1] == "tasks" and _names(ours) == _names(theirs):
        for at, pair in enumerate(zip(ours, theirs, strict=True)):
            yield from _of_values((*path, at), *pair)
    else:
        yield Difference(path, ours, theirs)


def _names(tasks):
    return [task["name"] for task in tasks]


def _of_chunks(path, ours, theirs):
    if ours == theirs:
        return
    only_ours, only_theirs = _unmatched(ours, theirs)
    for mode, about in dict.fromkeys(map(_subject, only_ours + only_theirs)):
        left, right = (
            [chunk[1] for chunk in each if _subject(chunk) == (mode, about)]
            for each in (only_ours, only_theirs)
        )
        if len(left) == len(right):
            for pair in zip(left, right, strict=True):
                yield from _of_values((*path, mode), *pair)
        else:
            yield from _one_sided((*path, mode), left, right)
    shared = _unmatched(ours, only_ours)[0], _unmatched(theirs, only_theirs)[0]
    if shared[0] != shared[1]:
        yield Difference((*path, "order"), *shared)


def _subject(chunk):
    """What two chunks must share to be taken for two versions of one."""
    match chunk:
        case "start" | "tasks", payload:
            return chunk[0], payload["id"]
        case "updates", payload:
            return "updates", next(iter(payload), None)
    return chunk[0], None


def _unmatched(ours, theirs):
    only_ours, only_theirs = [], list(theirs)
    for item in ours:
        if item in only_theirs:
            only_theirs.remove(item)
        else:
            only_ours.append(item)
    return only_ours, only_theirs


def _one_sided(path, only_ours, only_theirs):
    yield from (Difference(path, each, ABSENT) for each in only_ours)
    yield from (Difference(path, ABSENT, each) for each in only_theirs)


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
    """`ours` and `theirs` are what was seen. All else is told from their side, so that a fault of
    ours cannot bring about its own excuse.

    Attributes:
        earlier: The turns before this one.
        exits: The node and step of each planned failure and each Command.PARENT.
        raised: The text and notes of the action's exception.
    """

    case: dict
    action: dict
    ours: dict
    theirs: dict
    earlier: list
    exits: list
    raised: str

    @cached_property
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
    def asked(self):
        """The questions that were open at its start."""
        return [
            each for task in self.pending if task["result"] is None for each in task["interrupts"]
        ]

    @property
    def answers(self):
        """Whether it gives an answer. With no question open, an "answer" only continues."""
        return self.does("answer") and bool(self.asked)

    @property
    def gives_a_command(self):
        return self.does("command") or self.answers

    @property
    def changes_the_step(self):
        """Whether it is a Command with an update or a goto."""
        return self.gives_a_command and bool(self.action.get("writes") or self.action.get("goto"))

    @property
    def goes_on(self):
        """Whether it runs the step that it starts from."""
        return self.does("continue", "answer", "command") and self.start is not None

    @property
    def is_inside(self):
        """Whether it is aimed at a paused subgraph."""
        inner = [task["state"] for task in self.before.get("nested", {}).get("tasks", ())]
        return "inside" in self.action and any(
            isinstance(each, dict) and each["next"] for each in inner
        )

    @property
    def commands(self):
        """The actions that changed the step that it starts from, itself included."""
        return [turn.action for turn in (*self.same_step, self) if turn.changes_the_step]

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
        first = {"position": 0}  # the one that an action on an empty thread makes
        return [turn for turn in self.earlier if self._is_start(turn.start or first)]

    @property
    def ran_last(self):
        """The tasks of the step that led to `start`, if a run made it."""
        if not self.start or self.start["source"] != "loop" or self.start["parent"] is False:
            return []
        return self.before["history"][self.start["parent"]]["tasks"]

    @property
    def first_new(self):
        """The position of the first checkpoint that it can have added."""
        return len(self.before.get("history") or ())

    def _is_start(self, snapshot):
        known = self.start and isinstance(snapshot, dict)
        return bool(known) and snapshot["position"] == self.start["position"]
