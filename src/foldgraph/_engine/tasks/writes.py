"""Reading what a node or router returned, or a caller passed in, as writes and targets."""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from foldgraph._engine.plan import Router
from foldgraph._engine.run import Attempt, Run
from foldgraph._engine.task import Target, WrittenTask
from foldgraph._engine.tasks.stale import keeping_the_edit, may_undo_an_edit
from foldgraph._findings import Mistake
from foldgraph._state.copying import same
from foldgraph._state.fold import Update, Write
from foldgraph._state.layout import Layout
from foldgraph._state.schema import ROOT, Viewed, is_model
from foldgraph._state.view import View
from foldgraph._value import NOTHING
from foldgraph._wording import Place, did_you_mean, listed, nearest, schema_name
from foldgraph.channels import AnyValue, EphemeralValue, LastValue, UntrackedValue
from foldgraph.constants import END, START
from foldgraph.errors import InvalidUpdateError, ParentCommand
from foldgraph.types import Command, Send

_REPLACING = (LastValue, AnyValue, EphemeralValue, UntrackedValue)


def read_result(attempt: Attempt, returned: Any) -> tuple[Update, Sequence[Target]]:
    """What a node's return value writes, and the targets that its `Command`s chose."""
    node, layout = attempt.node, attempt.run.plan.layout
    if node.callee and node.callee.as_writes:
        return Update(node.name, [*node.callee.as_writes(returned), *attempt.pushed]), ()
    writes: Sequence[Write]
    commanded: Sequence[Target]
    tools: Mapping[int, str]
    if type(returned) is dict and returned and layout.keys.issuperset(returned):
        writes = [*returned.items()]
        # Calls matter below only in a stored run, where they may hand back an edited key.
        has_calls = attempt.run.recorder and (attempt.subgraph_calls or attempt.background)
        if not (has_calls or attempt.pushed or layout.owners or layout.preparers):
            return Update(node.name, writes, NOTHING, attempt.subgraph_calls is not None), ()
        writes, commanded, tools = [*_pushed(attempt), *writes], (), NOTHING
    else:
        writes, commanded, tools = _read_commands(attempt, returned)
    if may_undo_an_edit(attempt):
        writes = keeping_the_edit(attempt.run, writes, attempt.notes)
    validated = _validated(attempt, returned, writes) if layout.owners else NOTHING
    if layout.preparers:
        with contextlib.suppress(Exception):  # the fold will fail too, and explain it
            writes = [(key, layout.prepared(key, value)) for key, value in writes]
    ran_subgraph = attempt.subgraph_calls is not None
    return Update(node.name, writes, validated, ran_subgraph, tools), commanded


def _read_commands(
    attempt: Attempt, returned: Any
) -> tuple[list[Write], list[Target], dict[int, str]]:
    """The writes and targets of any result, and which of the writes a tool's `Command` made."""
    name = attempt.node.name
    several = isinstance(returned, list | tuple) and any(
        isinstance(item, Command | Send) for item in returned
    )
    parts = returned if several else [returned]
    commands = [part for part in parts if isinstance(part, Command)]
    if upward := [each for each in commands if each.graph == Command.PARENT]:
        if attempt.run.caller is None:
            error = ParentCommand(*upward)
            error.add_note(f"Node {name!r} addressed Command.PARENT, but has no parent graph.")
            raise error
        raise ParentCommand(*(Command(update=each.update, goto=each.goto) for each in upward))
    writes = _pushed(attempt)
    commanded: list[Target] = []
    tools: dict[int, str] = {}
    for part in parts:
        if isinstance(part, Send):
            commanded += _targets(attempt, [part], attempt.node.place)
        elif not isinstance(part, Command):
            writes += node_writes(attempt, part)
        elif part.graph is not None:
            raise InvalidUpdateError(
                f"Node {name!r} returned Command(graph={part.graph!r}). "
                "Use graph=Command.PARENT, or leave it out."
            )
        else:
            own = node_writes(attempt, part.update, pairs_allowed=True)
            if tool := _answering_tool(own):
                tools |= dict.fromkeys(range(len(writes), len(writes) + len(own)), tool)
            writes += own
            commanded += goto_targets(attempt, part)
    return writes, commanded, tools


def _pushed(attempt: Attempt) -> list[Write]:
    pushed = attempt.pushed
    if not pushed or attempt.run.plan.layout.is_root:
        return list(pushed)
    return node_writes(attempt, pushed, pairs_allowed=True)


def _answering_tool(writes: Sequence[Write]) -> str | None:
    """The name of the tool whose `Command` these writes look like: it ends in its ToolMessage."""
    for _, value in writes:
        last = value[-1] if type(value) is list and value else value
        fields = last if type(last) is dict else getattr(last, "__dict__", NOTHING)
        if isinstance(call_id := fields.get("tool_call_id"), str):
            return fields.get("name") or call_id
    return None


def _validated(attempt: Attempt, returned: Any, writes: Sequence[Write]) -> dict[str, Any]:
    """The values among a node's writes that have passed their Pydantic field already."""
    run, child = attempt.run, attempt.subgraph
    layout = run.plan.layout
    is_view = type(getattr(returned, "__pydantic_fields_set__", None)) is Viewed
    known = {} if is_view else validated_fields(layout, returned)
    if child and child.plan.layout.owners and child.ending:
        state, fields = child.ending.position.state, child.plan.layout.fields
        known |= {
            key: value
            for key, value in state.decoded.items()
            if key not in state.unvalidated and layout.is_validated_by(fields[key].schema, key)
        }
    if child or is_view:
        state = run.position.state
        held = state.decoded
        known |= {
            key: value
            for key, value in writes
            if key in held and key not in state.unvalidated and same(value, held[key])
        }
    return known


def validated_fields(layout: Layout, instance: Any) -> dict[str, Any]:
    """The fields of a Pydantic instance that have passed the validators of their keys."""
    model = type(instance)
    if not is_model(model):
        return {}
    return {key: value for key, value in instance if layout.is_validated_by(model, key)}


def goto_targets(attempt: Attempt, command: Command[Any]) -> list[Target]:
    """The nodes and `Send`s that `command` schedules."""
    goto = command.goto
    if goto is None:
        return []
    return _targets(attempt, goto if isinstance(goto, list | tuple) else [goto], attempt.node.place)


def routed_targets(attempt: Attempt, router: Router, choice: Any) -> list[Target]:
    """The nodes and `Send`s that a router's return value stands for."""
    choices = choice if isinstance(choice, list | tuple) else [choice]
    if router.targets is not None:
        choices = [_mapped(attempt, router, each) for each in choices]
    for each in choices:
        if each is None or (isinstance(each, str) and each == START):
            raise ValueError(
                f"The router of {attempt.node.name!r} ({router.place}) returned {each!r}, which is "
                "not a valid destination. Return a node's name, a Send, a list of them, or END."
            )
    return _targets(attempt, choices, router.place, "the router of")


def _mapped(attempt: Attempt, router: Router, choice: Any) -> Any:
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
            f"The router of {attempt.node.name!r} ({router.place}) returned {choice!r}"
            f"{did_you_mean(choice, known)} Its path map has {listed(router.targets)}."
        )
        raise


def _targets(
    attempt: Attempt, choices: Iterable[Any], place: Place, who: str = "node"
) -> list[Target]:
    nodes = attempt.run.plan.nodes
    targets: list[Target] = []
    for choice in choices:
        sent = isinstance(choice, Send)
        name = choice.node if sent else choice
        if isinstance(name, str) and name in nodes:
            targets.append(choice if sent else nodes[name].name)
        elif not isinstance(name, str) or name != END:
            _report_target(attempt, name, place, who)
        elif sent:
            raise InvalidUpdateError(
                f"{who.capitalize()} {attempt.node.name!r} ({place}) made a Send to END, which is "
                "not a node. To end the branch, use END without Send."
            )
    return targets


def _report_target(attempt: Attempt, name: Any, place: Place, who: str) -> None:
    def describe() -> str:
        if isinstance(name, str) and name.upper() == "END":
            advice = "; did you mean the constant END, from foldgraph.graph?"
        else:
            advice = did_you_mean(name, attempt.run.plan.nodes)
        subject = (
            "the input"
            if attempt.node.name == START and who == "node"
            else f"{who} {attempt.node.name!r}"
        )
        return (
            f"{subject} chose {name!r:.80}{advice} No node has that name, so nothing runs for it."
        )

    attempt.run.report(
        Mistake("unknown-target", describe, place, attempt.node.name, f"{name!s:.80}")
    )


def node_writes(attempt: Attempt, update: Any, *, pairs_allowed: bool = False) -> list[Write]:
    """The writes in one update of a node."""
    run = attempt.run
    layout = run.plan.layout
    if pairs_allowed and not layout.is_root and _is_pairs(update):
        pairs = list(update)
    else:
        pairs = _pairs(run, update, f"Node {attempt.node.name!r} returned")
    writes, unknown = _sort_keys(run, pairs, layout.fields)
    if unknown and not writes and not isinstance(update, Mapping | list | tuple):
        example = "messages" if "messages" in layout.fields else next(iter(layout.fields))
        text = (
            f"node {attempt.node.name!r} returned an object of type {type(update).__name__}, which "
            f"has none of the state's keys, so it is dropped. Write {{{example!r}: ...}}."
        )
        run.report(Mistake("unknown-key", text, attempt.node.place, attempt.node.name))
        return []
    inner = attempt.subgraph.plan.layout if attempt.subgraph else layout
    for key in unknown:
        if key in inner.fields or key in inner.managed:
            continue  # a subgraph's own keys come up with its state, and rightly end here
        if isinstance(attempt.task, WrittenTask):
            _report_key(run, key, "the update has", None, None)
        else:
            _report_key(
                run, key, f"node {attempt.node.name!r} wrote", attempt.node.name, attempt.node.place
            )
    return writes


def input_writes(run: Run, given: Any, view: View | None = None) -> list[Write]:
    """The writes that input makes through `view`, by default the input schema."""
    view, layout = view or run.plan.input, run.plan.layout
    if run.plan.bare_input:
        return [(run.plan.bare_input, given)]
    if type(given) is dict and given.keys() <= view.key_set and not layout.is_root:
        writes = list(given.items())
    else:
        pairs = _pairs(run, given, "The input is")
        writes, unknown = _sort_keys(run, pairs, view.key_set)
        # Front ends add keys such as `"tools": []` to any graph's input. Nothing is lost there.
        empty = {key for key, value in pairs if type(value) is list and not value}
        for key in unknown:
            if key in empty and nearest(key, layout.fields) is None:
                continue
            # A subgraph is rightly handed its caller's whole state, and takes what it knows.
            if run.caller is None or not _handed_down(run, key):
                _report_key(run, key, "the input has", None, None)
    if is_model(view.schema):
        unchecked = view.key_set - layout.validated_as(view.schema, view.keys)
        keys = {key for key, _ in writes if key in unchecked and _is_whole_value(layout, key)}
        if keys:
            checked = layout.validator(view.schema).check(dict(writes), keys, NOTHING).changed
            writes = [(key, checked.get(key, value)) for key, value in writes]
    return writes


def _is_whole_value(layout: Layout, key: str) -> bool:
    """Whether a write to `key` is its new value, and not an item for a reducer or a topic."""
    field = layout.fields[key]
    return not field.reducer and isinstance(field.channel, _REPLACING)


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
            if key in declared or not hasattr(type(update), key)  # a cached property is no key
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

    run.report(Mistake("unknown-key", describe, place, node, str(key)))
