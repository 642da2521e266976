"""Where one stored checkpoint does not fit a graph. No node runs, and nothing is stored.

`load` and the schemas say most of it. What a node will ask of its input is known only from reading
its source, as `check` does. A read may stand in a branch that is not taken, so it is an error only
where something else shows that the code has changed, and is otherwise advice.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from foldgraph._check.actors import Actor
from foldgraph._check.reading.source import Sources
from foldgraph._check.reading.trace import Read
from foldgraph._check.reading.values import Record, either
from foldgraph._check.survey import Survey
from foldgraph._engine.plan import Compiled, Join
from foldgraph._engine.position import Position, describe_gone, gone_nodes
from foldgraph._engine.task import ArgumentTask, SendTask, Task
from foldgraph._engine.threads.load import load, refusals
from foldgraph._engine.threads.migrate import check_version
from foldgraph._lazy import lazy
from foldgraph._observe.strict import type_error
from foldgraph._state.fold import StepRejected
from foldgraph._state.schema import Field, is_model, read_fields
from foldgraph._storage.archive import Entry
from foldgraph._wording import listed, schema_name, type_name
from foldgraph.errors import MigrationError, NewerThreadError, UnknownClassError

NAMES = frozenset(
    {
        *("missing-migration", "failed-migration", "newer-thread", "unreadable-thread"),
        *("stored-class-unknown", "missing-key", "stored-send-misfit", "stuck-join"),
        *("stored-write-refused", "unchecked-subgraph"),
    }
)
"""The problems that only stored threads have. The others have the names of their warnings."""

_MIGRATE = "with a migration: compile(version=..., migrations={...})"


class Misfit(NamedTuple):
    """A problem of one thread. Its text is needed only for the first thread that has it."""

    name: str
    text: str | Callable[[], str]
    node: str | None = None
    key: str | None = None
    severity: Literal["error", "advice"] = "error"


class Fit:
    """Tries checkpoints on one graph."""

    def __init__(self, graph: Compiled) -> None:
        self.graph = graph
        self.plan = graph._plan

    @lazy
    def _survey(self) -> Survey:
        return Survey(self.graph, Sources(), {})

    def misfits(self, entry: Entry) -> Iterator[Misfit]:
        """All that is wrong with the newest checkpoint of a namespace."""
        try:
            check_version(self.plan, entry)
        except MigrationError as error:
            name = "newer-thread" if isinstance(error, NewerThreadError) else "missing-migration"
            yield Misfit(name, str(error))
            return
        try:
            position = load(self.plan, entry, is_head=True)
            assert position.restored is not None
            position.state.values  # noqa: B018 - this decodes the keys that a run would leave
            for each in position.restored.misfits:
                yield Misfit(each.name, each.text, each.node, each.key)
            yield from self._of_position(entry, position)
        except MigrationError as error:
            yield Misfit("failed-migration", str(error))
        except UnknownClassError as error:
            yield Misfit("stored-class-unknown", str(error), key=error.key)
        except StepRejected as rejection:
            yield Misfit("stored-write-refused", _told(rejection.error))

    def _of_position(self, entry: Entry, position: Position) -> Iterator[Misfit]:
        assert position.restored is not None
        for name in dict.fromkeys(gone := gone_nodes(position)):
            yield Misfit(
                "stored-node-unknown", describe_gone(self.plan, entry.thread, [name]), name
            )
        refused = list(self._values(position))
        yield from refused
        finished = position.restored.finished
        due = [task for task in position.frontier.tasks if task.label not in finished]
        for task in (task for task in due if task.node.callee):
            if isinstance(task, SendTask):
                yield from self._send(task)
            elif not (
                isinstance(task, ArgumentTask) or any(r.severity == "error" for r in refused)
            ):
                yield from self._input(task, position)
        if not gone:
            yield from self._joins(entry, position)
        if finished and not refused:
            updates = [each.update for each in finished.values()]
            position.state.fold(updates, position.step, ends_step=False)

    # Values

    def _values(self, position: Position) -> Iterator[Misfit]:
        fields, values = self.plan.layout.fields, position.state.values
        for key, reason in refusals(position.state):
            yield _wrong_type(fields[key], values[key], reason, "error")
        assert position.restored is not None
        # Python does not enforce these annotations, and None is often let into them.
        for key in position.restored.stored.keys() & values.keys():
            field, value = fields[key], values[key]
            if value is not None and type_error(field, _one_of_each_class(value)):
                yield _wrong_type(field, value, type_error(field, value) or "", "advice")

    def _input(self, task: Task, position: Position) -> Iterator[Misfit]:
        """What a node that is due, or one that is sure to follow it, needs and will not get."""
        node, values = task.node, position.state.values
        try:
            task.given(position.state, position.step, position.step + 1)
        except Exception as error:
            absent = [key for key in node.view.keys if key not in values]
            key = next((key for key in absent if key in str(error)), None)
            text = (
                f"node {node.name!r} is due, and its input cannot be made: {_told(error)}. Give "
                f"{repr(key) if key else 'the key'} a default, or a value {_MIGRATE}."
            )
            yield Misfit("missing-key" if key else "wrong-type", text, node.name, key)
            return
        survey = self._survey
        if node.name not in survey.nodes or node.view.build:
            return
        is_open = any(actor.writes_more for actor in survey.actors)
        for actor in survey.surely_after(survey.nodes[node.name]):
            for read in _sure_reads(actor) if survey.sees_state(actor) else ():
                key, view = read.key, actor.node.view
                if read.access != "item" or view.build or key in values or key not in view.key_set:
                    continue
                only_input_gives_it = not (survey.writers[key] or is_open)
                if only_input_gives_it or actor.node is node:
                    text = (
                        f"node {actor.name!r} reads {key!r} ({read.place}), and the thread has no "
                        f"value for it. Read it with .get({key!r}), or add it {_MIGRATE}."
                    )
                    severity: Any = "error" if only_input_gives_it else "advice"
                    yield Misfit("missing-key", text, actor.name, key, severity)

    # Sends

    def _send(self, task: SendTask) -> Iterator[Misfit]:
        node, argument, survey = task.node, task.argument, self._survey
        is_dict = isinstance(argument, Mapping)
        start = f"a stored Send gives node {node.name!r} {argument!r:.60}"
        fix = "A migration does not reach a Send: have the node accept the old argument too."
        sent = either(survey.sent.get(node.name, ()))
        always_sent = [set(each.entries) if isinstance(each, Record) else set() for each in sent]
        sent_today = set.intersection(*always_sent) if always_sent else set()
        for read in _sure_reads(survey.nodes[node.name]):
            if read.access == "item":
                is_misread = not hasattr(argument, "__getitem__") or isinstance(argument, Sequence)
                is_absent = is_dict and read.key not in argument
            else:
                is_misread = is_dict
                is_absent = not (is_dict or hasattr(argument, read.key))
            if is_misread or is_absent:
                text = f"{start}, and the node reads {read.key!r} of it ({read.place}). {fix}"
                severity: Any = "error" if is_misread or read.key in sent_today else "advice"
                yield Misfit("stored-send-misfit", text, node.name, read.key, severity)
        if is_dict and node.view is not self.plan.state:
            for key, field in read_fields(node.view.schema).items():
                if argument.get(key) is not None and (error := type_error(field, argument[key])):
                    text = f"{start}, whose {key!r} is declared as another type: {error}. {fix}"
                    yield Misfit("stored-send-misfit", text, node.name, key, "advice")

    # Joins

    def _joins(self, entry: Entry, position: Position) -> Iterator[Misfit]:
        """A join that has gained a source which the thread is already past."""
        frontier, stored = position.frontier, entry.checkpoint.extra.get("joins", {})
        for key, seen in frontier.joins.items() if frontier.tasks else ():
            join: Join = self.plan.joins[key]
            waited_for = {name for old in stored for name in old.split(":")[1].split("+")}
            waited_for |= {self.plan.renamed.get(name) for name in waited_for}
            new = set(join.sources) - seen - waited_for
            if new and (lost := new - self._ahead_of(position, join, unseen_too=False)):
                text = (
                    f"the join into {join.target!r} now waits for {listed(sorted(lost))} too, and "
                    f"the thread is past where that would run, so {join.target!r} never would. "
                    "Let the thread finish on the old code, or continue it with Command(goto=...)."
                )
                is_sure = lost - self._ahead_of(position, join, unseen_too=True)
                yield Misfit(
                    "stuck-join", text, join.target, None, "error" if is_sure else "advice"
                )

    def _ahead_of(self, position: Position, join: Join, *, unseen_too: bool) -> set[object]:
        """The nodes that may run before `join` fires. With `unseen_too`, unread code picks any."""
        survey, frontier = self._survey, position.frontier
        waiting: list[Any] = [*(task.node.name for task in frontier.tasks), *frontier.deferred]
        found = set[object]()
        while waiting:
            if (name := waiting.pop()) in found or name not in survey.nodes:
                continue
            found.add(name)
            actor = survey.nodes[name]
            waiting += [*actor.node.edges, *(j.target for j in actor.node.joins if j is not join)]
            for route in actor.routes:
                waiting += [target.name for target in route.targets]
                if route.is_dynamic:
                    waiting += route.declared or (self.plan.nodes if unseen_too else ())
        return found


def _sure_reads(actor: Actor) -> list[Read]:
    """A node's reads that fail if the key is absent."""
    reads = actor.trace.reads
    return [r for r in reads if not (r.guarded or r.access == "get" or r.key in actor.trace.probed)]


def _one_of_each_class(value: Any) -> Any:
    """A list of models, such as messages, is judged by their classes alone."""
    if type(value) is not list:
        return value
    samples = dict(zip(map(type, value), value, strict=True))
    return list(samples.values()) if all(map(is_model, samples)) else value


def _wrong_type(field: Field, value: Any, reason: str, severity: Any) -> Misfit:
    def text() -> str:
        return (
            f"the thread holds {value!r:.60} for {field.name!r}, which "
            f"{schema_name(field.schema, field.name)} declares as {type_name(field.annotation)}: "
            f"{reason}. Convert it {_MIGRATE}."
        )

    return Misfit("wrong-type", text, key=field.name, severity=severity)


def _told(error: BaseException) -> str:
    """An error and its notes, on one line."""
    if hasattr(error, "errors"):
        told = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
    else:
        told = f"{type(error).__name__}: {error}"
    return " ".join(" ".join([f"{told:.300}", *getattr(error, "__notes__", ())]).split())
