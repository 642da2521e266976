"""Reading what a node or router returned, or a caller passed in, as writes and targets."""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from foldgraph._engine.findings import report
from foldgraph._engine.plan import Router
from foldgraph._engine.run import Run
from foldgraph._engine.task import Task
from foldgraph._state.copying import same
from foldgraph._state.fold import Write
from foldgraph._state.schema import ROOT, Viewed, is_model
from foldgraph._state.view import View
from foldgraph._wording import Place, did_you_mean, listed, nearest, schema_name
from foldgraph.constants import END, START
from foldgraph.errors import InvalidUpdateError, ParentCommand
from foldgraph.types import Command, Send


def take_result(task: Task, result: Any) -> None:
    """Set the writes and commanded targets of `task` from its node's result."""
    layout = task.run.plan.layout
    if type(result) is dict and result and result.keys() <= layout.keys:
        task.writes = list(result.items())
        return
    several = isinstance(result, list | tuple) and any(
        isinstance(item, Command | Send) for item in result
    )
    parts = result if several else [result]
    commands = [part for part in parts if isinstance(part, Command)]
    if upward := [each for each in commands if each.graph == Command.PARENT]:
        if task.run.caller is None:
            error = ParentCommand(*upward)
            error.add_note(f"Node {task.name!r} addressed Command.PARENT, but has no parent graph.")
            raise error
        raise ParentCommand(*(Command(update=each.update, goto=each.goto) for each in upward))
    writes: list[Write] = []
    commanded: list[str | Send] = []
    for part in parts:
        if isinstance(part, Send):
            commanded += _targets(task, [part], task.acting.place)
        elif isinstance(part, Command):
            if part.graph is not None:
                raise InvalidUpdateError(
                    f"Node {task.name!r} returned Command(graph={part.graph!r}). "
                    "Use graph=Command.PARENT, or leave it out."
                )
            writes += node_writes(task, part.update, pairs_allowed=True)
            commanded += goto_targets(task, part)
        else:
            writes += node_writes(task, part)
    task.writes, task.commanded = writes, commanded


def finish_writes(task: Task, result: Any) -> None:
    """Note which writes need no validation, and fix what must be the same in every fold of them."""
    run, layout = task.run, task.run.plan.layout
    if layout.owners:
        child = task.subgraph
        is_view = type(getattr(result, "__pydantic_fields_set__", None)) is Viewed
        known = {} if is_view else validated_fields(run, result)
        if child and child.plan.layout.owners:
            owners = {key: field.schema for key, field in child.plan.layout.fields.items()}
            keys = [key for key in child.state.values if layout.is_validated_by(owners[key], key)]
            known |= {key: child.state.values[key] for key in keys}
        if child or is_view:
            held = run.state.values
            known |= {k: v for k, v in task.writes if k in held and same(v, held[k])}
        task.validated = known
    if layout.preparers and (run.modes or run.recorder or not task.alone or task.node.guarded):
        with contextlib.suppress(Exception):  # the fold will fail too, and explain it
            task.writes = [(key, layout.prepared(key, value)) for key, value in task.writes]


def validated_fields(run: Run, instance: Any) -> dict[str, Any]:
    """The fields of a Pydantic instance that have passed the validators of their keys."""
    model, layout = type(instance), run.plan.layout
    if not is_model(model):
        return {}
    return {key: value for key, value in instance if layout.is_validated_by(model, key)}


def goto_targets(task: Task, command: Command[Any]) -> list[str | Send]:
    """The nodes and `Send`s that `command` schedules."""
    goto = command.goto
    if goto is None:
        return []
    return _targets(task, goto if isinstance(goto, list | tuple) else [goto], task.acting.place)


def routed_targets(task: Task, router: Router, choice: Any) -> list[str | Send]:
    """The nodes and `Send`s that a router's return value stands for."""
    choices = choice if isinstance(choice, list | tuple) else [choice]
    if router.targets is not None:
        choices = [_mapped(task, router, each) for each in choices]
    for each in choices:
        if each is None or (isinstance(each, str) and each == START):
            raise ValueError(
                f"The router of {task.name!r} ({router.place}) returned {each!r}, which is not a "
                "valid destination. Return a node's name, a Send, a list of them, or END."
            )
    return _targets(task, choices, router.place, "the router of")


def _mapped(task: Task, router: Router, choice: Any) -> Any:
    assert router.targets is not None
    if isinstance(choice, Send):
        return choice
    try:
        return router.targets[choice]
    except (KeyError, TypeError) as error:
        if isinstance(choice, str) and choice == END:
            return END
        known = [each for each in router.targets if isinstance(each, str)]
        error.add_note(
            f"The router of {task.name!r} ({router.place}) returned {choice!r}"
            f"{did_you_mean(choice, known)} Its path map has {listed(router.targets)}."
        )
        raise


def _targets(
    task: Task, choices: Iterable[Any], place: Place, who: str = "node"
) -> list[str | Send]:
    nodes = task.run.plan.nodes
    targets: list[str | Send] = []
    for choice in choices:
        sent = isinstance(choice, Send)
        name = choice.node if sent else choice
        if isinstance(name, str) and name in nodes:
            targets.append(choice if sent else nodes[name].name)
        elif not isinstance(name, str) or name != END:
            _report_target(task, name, place, who)
        elif sent:
            raise InvalidUpdateError(
                f"{who.capitalize()} {task.name!r} ({place}) made a Send to END, which is not a "
                "node. To end the branch, use END without Send."
            )
    return targets


def _report_target(task: Task, name: Any, place: Place, who: str) -> None:
    def describe() -> str:
        if isinstance(name, str) and name.upper() == "END":
            advice = "; did you mean the constant END, from foldgraph.graph?"
        else:
            advice = did_you_mean(name, task.run.plan.nodes)
        subject = "the input" if task.name == START and who == "node" else f"{who} {task.name!r}"
        return (
            f"{subject} chose {name!r:.80}{advice} No node has that name, so nothing runs for it."
        )

    report(task.run, "unknown-target", describe, place=place, node=task.name, key=f"{name!s:.80}")


def node_writes(task: Task, update: Any, *, pairs_allowed: bool = False) -> list[Write]:
    """The writes in one update of a node."""
    run = task.run
    layout = run.plan.layout
    if pairs_allowed and not layout.is_root and _is_pairs(update):
        pairs = list(update)
    else:
        pairs = _pairs(run, update, f"Node {task.name!r} returned")
    writes, unknown = _sort_keys(run, pairs, layout.fields)
    if unknown and not writes and not isinstance(update, Mapping | list | tuple):
        example = "messages" if "messages" in layout.fields else next(iter(layout.fields))
        text = (
            f"node {task.name!r} returned an object of type {type(update).__name__}, which has "
            f"none of the state's keys, so it is dropped. Write {{{example!r}: ...}}."
        )
        report(run, "unknown-key", text, place=task.acting.place, node=task.name)
        return []
    inner = task.subgraph.plan.layout if task.subgraph else layout
    for key in unknown:
        if key in inner.fields or key in inner.managed:
            continue  # a subgraph's own keys come up with its state, and rightly end here
        if task.prepared or task.node.callee is None:
            _report_key(run, key, "the update has", None, None)
        else:
            _report_key(run, key, f"node {task.name!r} wrote", task.name, task.acting.place)
    return writes


def input_writes(run: Run, given: Any, view: View | None = None) -> list[Write]:
    """The writes that input makes through `view`, by default the input schema."""
    view, layout = view or run.plan.input, run.plan.layout
    if type(given) is dict and given.keys() <= view.key_set and not layout.is_root:
        writes = list(given.items())
    else:
        writes, unknown = _sort_keys(run, _pairs(run, given, "The input is"), view.key_set)
        for key in unknown:
            # A subgraph is rightly handed its caller's whole state, and takes what it knows.
            if run.caller is None or not _handed_down(run, key):
                _report_key(run, key, "the input has", None, None)
    if is_model(view.schema):
        unchecked = view.key_set - layout.validated_as(view.schema, view.keys)
        keys = {key for key, _ in writes if key in unchecked and not layout.fields[key].reducer}
        if keys:
            checked = layout.validator(view.schema).check(dict(writes), keys)
            writes = [(key, checked.get(key, value)) for key, value in writes]
    return writes


def _handed_down(run: Run, key: Any) -> bool:
    assert run.caller is not None
    above = run.caller.run.plan.layout
    return (
        key in above.fields
        or key in above.managed
        or key in run.plan.layout.fields
        or nearest(key, run.plan.input.keys) is None
    )


def _is_pairs(update: Any) -> bool:
    return isinstance(update, list | tuple) and all(
        isinstance(pair, list | tuple) and len(pair) == 2 for pair in update
    )


def _pairs(run: Run, update: Any, subject: str) -> list[Write]:
    layout = run.plan.layout
    if update is None:
        return []
    if inspect.isawaitable(update):
        getattr(update, "close", bool)()
        raise InvalidUpdateError(
            f"{subject} a coroutine. Make the node itself `async def`, and await the call in it."
        )
    if layout.is_root:
        return [(ROOT, update)]
    if isinstance(update, Mapping):
        return list(update.items())
    if is_model(type(update)):
        declared, chosen = type(update).model_fields, update.model_fields_set
        pairs = [
            (key, value)
            for key, value in update
            if value is not None or key in chosen or declared[key].default is not None
        ]
    elif dataclasses.is_dataclass(update) and not isinstance(update, type):
        pairs = [(field.name, getattr(update, field.name)) for field in dataclasses.fields(update)]
        pairs += _misspelt_attributes(update)
        chosen = ()
    else:
        example = next(iter(layout.fields))
        raise InvalidUpdateError(
            f"{subject} {update!r:.80}. Expected a dict of the keys to write, "
            f"such as {{{example!r}: ...}}, or a Command."
        )
    # A reducer already starts from its default: an instance must not add that a second time.
    return [pair for pair in pairs if pair[0] in chosen or not _is_own_start(run, *pair)]


def _misspelt_attributes(instance: Any) -> list[Write]:
    """What was assigned to a dataclass under a name that is close to a field's."""
    cls, fields = type(instance), instance.__dataclass_fields__
    if hasattr(cls, "__post_init__") or not cls.__dataclass_params__.init:
        return []  # it may set attributes of its own
    return [
        (name, value)
        for name, value in getattr(instance, "__dict__", {}).items()
        if not (name in fields or name[0] == "_" or hasattr(cls, name)) and nearest(name, fields)
    ]


def _is_own_start(run: Run, key: str, value: Any) -> bool:
    field = run.plan.layout.fields.get(key)
    if field is None or field.reducer is None or field.default is None:
        return False
    return same(value, field.default()) and not same(value, field.channel.checkpoint())


def _sort_keys(
    run: Run, pairs: Iterable[Write], allowed: Collection[str]
) -> tuple[list[Write], list[Any]]:
    """The writes to `allowed` keys, and the other keys. Derived keys belong to neither."""
    layout = run.plan.layout
    writes, unknown = [], []
    for key, value in pairs:
        key = layout.aliases.get(key, key)
        if key in allowed:
            writes.append((key, value))
        elif not (key in layout.managed or key in layout.computed or key == "__interrupt__"):
            unknown.append(key)
    return writes, unknown


def _report_key(run: Run, key: Any, subject: str, node: str | None, place: Place | None) -> None:
    plan = run.plan

    def describe() -> str:
        if key in plan.layout.fields:
            return (
                f"{subject} {key!r}, which the input schema {schema_name(plan.input.schema)} "
                "leaves out, so it is dropped. Add it there, or don't pass it."
            )
        return (
            f"{subject} {key!r}{did_you_mean(key, plan.layout.fields)} No schema has that key, so "
            f"it is dropped. Correct the name, or add it to {schema_name(plan.state.schema)}."
        )

    report(run, "unknown-key", describe, place=place, node=node, key=str(key))
