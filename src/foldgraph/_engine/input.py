"""New input: the state that it meets and the task that writes it. Each default counts once."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from foldgraph._engine import configs
from foldgraph._engine.bounds import WATCHED_STEPS
from foldgraph._engine.events import StepAbandoned
from foldgraph._engine.plan import Plan
from foldgraph._engine.position import Position
from foldgraph._engine.run import Run
from foldgraph._engine.schedule import Frontier
from foldgraph._engine.signals import triggered
from foldgraph._engine.task import Finished
from foldgraph._engine.tasks.writes import input_writes, validated_fields
from foldgraph._findings import Mistake
from foldgraph._state.copying import same
from foldgraph._state.fold import State, StepRejected, Update, Write
from foldgraph._state.layout import describe_ignored_default
from foldgraph._state.schema import Field
from foldgraph._value import NOTHING, Value, frozen
from foldgraph._wording import key_place, listed
from foldgraph.channels._value import overwritten
from foldgraph.channels.base import MISSING
from foldgraph.channels.delta import DeltaChannel, spells_message
from foldgraph.errors import EmptyInputError
from foldgraph.types import Overwrite


class Abandons(NamedTuple):
    """The unfinished step at `position`, which new input replaces.

    Input that is rejected drops nothing, so the listeners are told only once it has been folded.
    """

    position: Position
    was_busy: bool

    def announce(self, run: Run, due: Frontier, took_input: Sequence[Finished]) -> None:
        """Tell the listeners. If they raise, as strict mode does, the input is rejected."""
        names = frozenset(task.node.name for task in due.tasks)
        tasks = self.position.frontier.tasks
        try:
            run.emit(StepAbandoned(self.position, tasks, names, None, self.was_busy))
        except Warning as error:
            raise StepRejected(error, [each.update for each in took_input]) from None


@frozen
class Start(Value):
    """Where a run begins.

    Attributes:
        last_step: The highest step that its recursion limit allows.
        took_input: The writing of the input, if that is done already and is no step.
    """

    position: Position
    last_step: int
    abandons: Abandons | None = None
    took_input: Sequence[Finished] = ()


def start_anew(run: Run) -> Start:
    """The start of a run that has no thread, or an empty one."""
    plan, given = run.plan, run.given
    if given is None:
        stored = f"thread {run.recorder.thread.id!r} has nothing stored" if run.recorder else None
        raise EmptyInputError(
            f"There is no input, and {stored or 'the graph has no checkpointer'} to continue "
            "from. Pass a dict of keys; it may be empty."
        )
    state = empty_state(run)
    writes = with_message_ids(run, state, input_writes(run, given))
    if plan.layout.defaulted:
        state, writes = _counting_defaults_once(run, state, writes)
    for key in plan.layout.ignored_defaults:
        if key not in dict(writes):
            _report_ignored_default(run, plan.layout.fields[key])
    changes, last_step = run.options.changes, configs.recursion_limit(run.options.config)
    if last_step > WATCHED_STEPS and (due := _after_unobserved_start(run)):
        state = state.fold([_input_update(plan, given, writes)], 0)
        return Start(Position(state, due, 1, changes), last_step)
    start = Start(Position(state, input_frontier(plan, given, writes), 0, changes), last_step)
    return with_input_written(start) if plan.layout.triggers else start


def _after_unobserved_start(run: Run) -> Frontier | None:
    """What START leads to, if that is known and nothing would store, hear or limit its step.

    Such a run begins with its input folded, which saves a tenth of a short one.
    """
    plan = run.plan
    if run.recorder or run.listeners.hear_steps or plan.limits or run.options.step_timeout:
        return None
    if plan.start.callee or plan.start.routers or plan.layout.signals:
        return None
    return plan.start.following.get(None)


def with_message_ids(run: Run, state: State, writes: list[Write]) -> list[Write]:
    """The input's `writes`, with ids for their messages that a client can derive from `run_id`."""
    layout, given = run.plan.layout, run.options.config["configurable"].get("run_id")
    if given is None or run.caller or not layout.preparers:
        return writes
    import uuid

    try:
        run_id = uuid.UUID(str(given))
    except ValueError:
        return writes

    def identified(key: str, write: Any) -> Any:
        items = write if isinstance(write, list) else [write]
        takes_any = not isinstance(layout.fields[key].channel, DeltaChannel)
        places = [at for at, item in enumerate(items) if takes_any or spells_message(item)]
        if not places:
            return write
        from foldgraph.channels._messages import input_message_id, with_input_id

        taken = {getattr(each, "id", None): each for each in state.holding((key,)).get(key) or ()}
        items = list(items)
        for at in places:
            items[at] = with_input_id(items[at], input_message_id(run_id, key, at), taken)
        return items if isinstance(write, list) else items[0]

    return [
        (key, identified(key, each) if key in layout.preparers else each) for key, each in writes
    ]


def with_input_written(start: Start) -> Start:
    """A graph without edges has no step for START: its input is written before the first one."""
    position = start.position
    plan, update = position.frontier.plan, position.frontier.input
    if update is None or not update.writes:
        raise EmptyInputError(f"The input has none of input_channels: {listed(plan.input.keys)}")
    state = position.state.fold([update], position.step - 1, ends_step=False)
    due = [plan.nodes[name] for name in sorted(triggered(state, state.written))]
    return start._replace(
        position=position._replace(state=state, frontier=Frontier(plan, due)),
        took_input=[Finished(position.frontier.tasks[0], plan.start, update)],
    )


def empty_state(run: Run) -> State:
    """The state before the first write."""
    if run.recorder is None:
        return State.restore(run.plan.layout, NOTHING)
    from foldgraph._engine.threads.load import storable_state

    return storable_state(run.plan.layout, NOTHING)


def input_frontier(plan: Plan, given: Any, writes: Sequence[Write]) -> Frontier:
    """The frontier at which START writes `writes`, which were read from `given`."""
    return Frontier(plan, [plan.start], input=_input_update(plan, given, writes))


def _input_update(plan: Plan, given: Any, writes: Sequence[Write]) -> Update:
    valid: Mapping[str, Any] = NOTHING
    if plan.layout.owners:
        keys = validated_fields(plan.layout, given)
        valid = {key: value for key, value in writes if key in keys}
    return Update(plan.start.name, writes, valid)


def _report_ignored_default(run: Run, field: Field) -> None:
    text = describe_ignored_default(field, run.plan.layout.ignored_defaults[field.name])
    run.report(
        Mistake("ignored-default", text, _declared_at(field.schema, field.name), key=field.name)
    )


_declared_at = functools.lru_cache(maxsize=256)(key_place)  # it reads the source


def _counting_defaults_once(
    run: Run, state: State, writes: list[Write]
) -> tuple[State, list[Write]]:
    """A first state and input, changed so that the input does not add to a default that it has."""
    layout, values, by_key, given = run.plan.layout, state.values, dict(writes), run.given
    whole: dict[str, Any] = {}
    emptied: dict[str, Any] = {}
    for field in layout.defaulted:
        key = field.name
        if not field.reducer or same(values[key], _empty(field)):
            continue
        if field.in_class and isinstance(given, field.schema) and key in run.plan.input.key_set:
            whole[key] = getattr(given, key)
        elif _parent_has_default(run, field, values[key]):
            if key in by_key:
                whole[key] = by_key[key]
            elif key in run.plan.output.key_set and _builds_up(run, field, values[key]):
                emptied[key] = _empty(field)
    for key, value in whole.items():
        if overwritten(value) is MISSING:
            # `add_messages` also converts what it is given.
            is_converted = key in layout.preparers and value is not None
            whole[key] = Overwrite(layout.folds[key](MISSING, [value]) if is_converted else value)
    state = state.replacing(emptied) if emptied else state
    return state, list((by_key | whole).items()) if whole else writes


def _empty(field: Field) -> Any:
    return field.channel.from_checkpoint(MISSING).checkpoint()


def _builds_up(run: Run, field: Field, default: Any) -> bool:
    """Whether the reducer can get from empty to `default`. A product cannot get from 0 to 1."""
    empty, folds = _empty(field), run.plan.layout.folds
    try:
        return empty is not MISSING and same(folds[field.name](empty, [default]), default)
    except Exception:
        return False


def _parent_has_default(run: Run, field: Field, default: Any) -> bool:
    """Whether this graph is a node of another, whose key starts from the same default."""
    caller = run.caller
    if caller is None or getattr(caller.node.bound, "_plan", None) is not run.plan:
        return False
    above = caller.run.plan.layout.fields.get(field.name)
    if above is None or above.reducer is None or above.default is None:
        return False
    return above.schema is field.schema or same(above.default(), default)
