"""Where foldgraph may differ from a peer: on purpose, by a defect of LangGraph's, or by a race.

An allowance is asked about one difference in one turn, and says whether it explains that. It names
its cause, the place of the difference and, where they can be known, the two values. After one that
`parts`, the two threads are no longer alike, and the peer leaves the case.

Where a cause makes the two sides run a step differently, all that comes of that step differs too.
Such an allowance covers the rest of that one action (`_follows_from`), and none of the checkpoints
before the step.
"""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from itertools import permutations, takewhile

from tests.differential.building import REDUCERS, update
from tests.differential.cases import (
    END,
    MANAGED,
    START,
    TRANSIENT,
    all_graphs,
    kind_of,
    nodes_under,
    subgraphs,
)
from tests.differential.turns import ABSENT, SNAPSHOTS, head_tasks, heads, is_sent

HEADS = ("state", "nested")


@dataclass(frozen=True)
class Allowance:
    explains: Callable
    parts: bool


OF_LANGGRAPH, OF_TWINS = [], []


def allowance(*, parts=False, is_race=False):
    def declare(explains):
        for allowances in [OF_LANGGRAPH, OF_TWINS] if is_race else [OF_LANGGRAPH]:
            allowances.append(Allowance(explains, parts))
            allowances.sort(key=lambda each: each.parts)  # a peer leaves only if it must
        return explains

    return declare


# Places.


def _in_start(turn, found):
    """Whether it lies in the history's entry for the checkpoint that the action started from."""
    return turn.start is not None and found.at("history", turn.start["position"])


def _in_newest(turn, found):
    """Whether it lies in the newest checkpoint, as `get_state` or the history shows that."""
    return found.at(HEADS) or found.at("history", len(turn.theirs.get("history") or ()) - 1)


def _in_schedule(found):
    """Whether it is about which tasks are due."""
    return found.field in (("next",), ("tasks",)) or found.field[2:] == ("path",)


def _in_values(found, keys):
    return found.field[:1] == ("values",) and found.field[1] in keys


def _in_task(found, *fields):
    return found.field[:1] == ("tasks",) and any(found.field[2:3] == (each,) for each in fields)


def _in_routing(turn, found):
    """Whether it is in what the router of an edit read, or in what that scheduled."""
    return found.at("calls") or (_in_newest(turn, found) and _in_schedule(found))


def _only_adds(turn, found, names):
    """Whether it is in the schedule, where LangGraph has no more than `names` beyond ours."""
    if not _in_schedule(found):
        return False
    ours, theirs = (
        Counter(_names(found.snapshot(seen)["tasks"])) for seen in (turn.ours, turn.theirs)
    )
    return ours <= theirs and set(theirs - ours) <= set(names)


def _in_progress_of_last_step(turn, found):
    """Whether it is about how far the tasks got, in a step that both sides failed to finish."""
    if found.at("stream", "", "values"):
        return "__interrupt__" in f"{found.path} {found.ours} {found.theirs}"
    if found.at("stream", ""):
        return found.at("stream", "", ("updates", "tasks", "custom"))
    if found.at("history"):
        return _in_newest(turn, found) and found.field[:1] in (("tasks",), ("interrupts",))
    return found.at(("calls", "stream")) or found.at(
        HEADS, ("values", "next", "tasks", "interrupts")
    )


def _follows_from(turn, found, position):
    """Whether it can come of the two sides running the step at this checkpoint differently.

    The checkpoint's own values cannot, nor can any other checkpoint made before that step.
    """
    if not found.at("history", ...):
        return True
    at = found.path[1]
    is_later = at >= turn.first_new and (at > position or len(found.path) == 2)
    return is_later or (at == position and found.field[:1] in (("tasks",), ("interrupts",)))


def _follows_from_start(turn, found):
    """The same for the action's first step, which runs from a fork if the action made one."""
    position = turn.start["position"] if turn.start else -1
    if not _in_start(turn, found) and _begins_with_a_fork(turn, turn.ours):
        position = turn.first_new
    return _follows_from(turn, found, position)


def _begins_with_a_fork(turn, seen):
    added = seen["history"][turn.first_new :]
    return bool(added) and added[0]["source"] == "fork"


def _follows_from_step_of(turn, found, names):
    """The same for the first step of the action in which one of these nodes runs, at any depth."""
    if "saver" not in turn.case:
        return True
    history, start = turn.ours["history"], turn.start["position"] if turn.start else -1
    for step in history[start : start + 1] + history[turn.first_new :]:
        has_every_step = not turn.action.get("goto") and turn.action.get("durability") != "exit"
        if has_every_step and any(_holds(turn, name, names) for name in _names(step["tasks"])):
            return _follows_from(turn, found, step["position"])
    return _follows_from(turn, found, start)


# Values.


def _is_fold_of(turn, found, updates):
    """Whether it is in a key whose value here is the start's, with `updates` folded in.

    Any order will do. Of a key without a reducer, it is only asked that it was written.
    """
    if found.field[:1] != ("values",) or found.at("nested", "tasks"):
        return False
    key = found.field[1]
    writes = [each[key] for each in updates if each and key in each]
    if not writes or kind_of(key) not in REDUCERS:
        return bool(writes)
    writes = [
        w for each in writes for w in (each["$writes"] if _wraps(each, "$writes") else [each])
    ]
    ours = found.snapshot(turn.ours)["values"].get(key)
    if overwrites := [each["Overwrite"] for each in writes if _wraps(each, "Overwrite")]:
        writes = [each for each in writes if not _wraps(each, "Overwrite")]
        return ours in overwrites or _folds_to(ours, key, overwrites[0], writes[-1:])
    stored = turn.earlier[-1].ours["history"][turn.start["position"]]["values"]
    return _folds_to(ours, key, stored.get(key), writes)


def _folds_to(value, key, start, writes):
    kind, reducer = REDUCERS[kind_of(key)]
    start = kind() if start is None and key != "joined" else start
    return any(reduce(reducer, order, start) == value for order in permutations(writes))


def _wraps(value, word):
    return isinstance(value, dict) and word in value


def _given(turn):
    """What the user has written on the step that the action starts from, and has not committed."""
    turns = [each for each in turn.same_step if each.changes_the_step] + [turn]
    return [update(each.action.get("writes", ()), "user", len(each.earlier)) for each in turns]


# Causes.


def _holds(turn, name, names):
    """Whether the node `name` is one of `names`, or has one in its subgraphs."""
    inner = [each for top in subgraphs(turn.nodes.get(name, {})) for each in all_graphs(top)]
    return name in names or any(node in names for graph in inner for node in graph["nodes"])


def _names(tasks):
    return [task["name"] for task in tasks]


def _asker(question):
    return question.removeprefix("Interrupt(").split()[0]


def _ran(seen, name):
    return sum(call.startswith(f"{name} read") for call in seen["calls"])


def _has_breakpoint(graph):
    return any(
        "interrupt_before" in each or "interrupt_after" in each for each in all_graphs(graph)
    )


def _fails_in_a_task(turn):
    return "During task with name" in turn.raised


def _left_for_the_parent(turn):
    return [name for name, _ in turn.exits if turn.node_has(name, "parent")]


# What foldgraph does differently on purpose. Each name says what it does.


def without_extra_fork(turn):
    """Running from history always stores a fork, which LangGraph leaves out in two cases.

    In those, this gives what we saw with our fork taken out, so that the rest can be compared.
    """
    if not (turn.from_history and turn.goes_on and turn.ours["history"] and turn.theirs["history"]):
        return None
    if not (turn.gives_a_command or turn.action.get("durability") == "exit"):
        return None
    fork, start, history = turn.first_new, turn.start["position"], turn.ours["history"]
    has_it_too = _begins_with_a_fork(turn, turn.theirs) and len(turn.theirs["history"]) == len(
        history
    )
    if has_it_too or not _begins_with_a_fork(turn, turn.ours):
        return None

    def moved(snapshot):
        if snapshot["position"] == fork:
            return snapshot | _pick(turn.start, "position", "parent", "step", "source")
        return snapshot | {
            "position": snapshot["position"] - 1,
            "parent": start if snapshot["parent"] == fork else snapshot["parent"] - 1,
            "step": snapshot["step"] - 1 if turn.gives_a_command else snapshot["step"],
        }

    aligned = history[:fork] + [moved(each) for each in history[fork + 1 :]]
    if turn.gives_a_command:
        aligned[start] = aligned[start] | _pick(history[fork], "tasks", "interrupts")
    if len(aligned) == fork and not turn.at_head:  # without the fork, the head has not moved
        return turn.ours | _pick(turn.earlier[-1].ours, *HEADS) | {"history": aligned}
    return turn.ours | {name: moved(turn.ours[name]) for name in HEADS} | {"history": aligned}


def _pick(values, *keys):
    return {key: values[key] for key in keys}


@allowance(parts=True)
def the_fork_of_a_command_counts_in_remaining_steps(turn, found):
    counts = any(f"'{key}'" in call for key in MANAGED for call in turn.theirs["calls"])
    return (
        turn.from_history and turn.gives_a_command and counts and _follows_from_start(turn, found)
    )


@allowance(parts=True)
def a_replay_inside_a_subgraph_keeps_its_namespace(turn, found):
    return turn.is_inside and turn.goes_on and _follows_from_start(turn, found)


@allowance(parts=True)
def only_a_fork_restarts_the_tasks_of_a_named_checkpoint(turn, found):
    """The libraries differ in when they fork: for a Command, and for a head made by an edit."""
    if not (turn.from_history and turn.goes_on):
        return False
    has_progress = any(
        task["result"] is not None or subgraphs(turn.nodes.get(task["name"], {}))
        for task in turn.pending
    )
    is_unforked = turn.gives_a_command or (turn.at_head and turn.start["source"] != "loop")
    return has_progress and is_unforked and _follows_from_start(turn, found)


@allowance(parts=True)
def an_edit_keeps_the_answers_that_its_step_had(turn, found):
    edits = list(takewhile(lambda each: each.does("edit"), reversed(turn.earlier)))
    if not (edits and turn.goes_on and any(each.answers for each in edits[-1].earlier)):
        return False
    was_waiting = {task["name"] for task in head_tasks(edits[-1].before)}
    is_due_again = any(task["name"] in was_waiting for task in turn.pending)
    return is_due_again and _follows_from_start(turn, found)


@allowance(parts=True)
def an_answer_whose_node_failed_can_be_replaced(turn, found):
    failed = any(task["failed"] and task["interrupts"] for task in turn.pending)
    was_answered = any(each.answers for each in turn.same_step)
    return turn.answers and failed and was_answered and _follows_from_start(turn, found)


@allowance(parts=True)
def running_from_an_old_checkpoint_rewinds_what_subgraphs_remember(turn, found):
    remembering = nodes_under(turn.case["graph"], checkpointer=True) & turn.callers
    has_forked = any(each.from_history and not each.at_head for each in (*turn.earlier, turn))
    if not (has_forked and remembering):
        return False
    return _follows_from_step_of(turn, found, remembering)


@allowance(parts=True)
def a_subgraph_that_remembers_starts_each_call_afresh(turn, found):
    """As on a thread, new input drops its unfinished step and empties its joins."""
    graphs = [each for each in all_graphs(turn.case["graph"]) if each.get("checkpointer")]
    names = {_asker(question) for question in turn.asked} if turn.does("input") else set()
    names &= nodes_under(turn.case["graph"], checkpointer=True)
    joins = [(s, target) for graph in graphs for s, target in graph["edges"] if isinstance(s, list)]
    names |= {target for _, target in joins if _ran(turn.theirs, target) > _ran(turn.ours, target)}
    return bool(names) and _follows_from_step_of(turn, found, names)


@allowance(parts=True)
def a_parent_command_waits_for_the_question_of_a_sibling(turn, found):
    """LangGraph drops the question, and goes on."""
    asking = {_asker(each) for head in heads(turn.ours) for each in head["interrupts"]}
    leavers = set()
    for graph in all_graphs(turn.case["graph"]):
        if any(_holds(turn, name, asking) for name in graph["nodes"]):
            leavers |= graph["nodes"].keys() & set(_left_for_the_parent(turn))
    return bool(leavers) and _follows_from_step_of(turn, found, leavers)


@allowance(parts=True)
def all_parent_commands_of_a_step_arrive(turn, found):
    steps = Counter(step for name, step in turn.exits if turn.node_has(name, "parent"))
    leavers = [name for name, step in turn.exits if steps[step] > 1]
    return bool(leavers) and _follows_from_step_of(turn, found, leavers)


@allowance(parts=True)
def an_edit_as_start_takes_keys_outside_the_input_schema(turn, found):
    top, *inner = all_graphs(turn.case["graph"])
    if turn.is_inside:
        graphs = inner
    elif turn.action.get("as_node", START) == START and set(_names(turn.ran_last)) <= {START}:
        graphs = [top]
    else:
        return False
    outside = {
        key for each in graphs for key in each["keys"] if key not in each.get("input", [key])
    }
    if not turn.is_inside:
        outside &= set(turn.action.get("writes", ()))
    if not (turn.does("edit") and outside):
        return False
    if _in_start(turn, found) and _in_task(found, "result"):
        return found.path[-1] in outside
    is_routed = f"the router of {START}" in turn.callers and _in_routing(turn, found)
    return is_routed or (_in_newest(turn, found) and _in_values(found, outside))


@allowance(parts=True)
def an_unnamed_edit_is_ambiguous_only_after_several_nodes(turn, found):
    is_refused = turn.is_unnamed_edit and turn.raised.startswith("Ambiguous update")
    if not is_refused or len({task["name"] for task in turn.ran_last}) > 1 or turn.ours["error"]:
        return False
    return found.at(("error", "calls", *HEADS)) or (
        found.at("history", turn.first_new) and _is_edit_of_start(turn)
    )


def _is_edit_of_start(turn):
    """Whether our new checkpoint has the start's lasting values, but for the keys edited."""
    values = turn.ours["history"][turn.first_new]["values"]
    kept = [key for key in turn.start["values"] if kind_of(key) not in (*TRANSIENT, *MANAGED)]
    edited = {
        *turn.action.get("writes", ()),
        *(key for task in turn.pending for key in task["result"] or ()),
    }
    return all(values.get(key) == turn.start["values"][key] for key in kept if key not in edited)


@allowance(parts=True)
def clearing_a_finished_thread_expires_short_lived_values(turn, found):
    clears = turn.action.get("as_node") == END and not turn.pending
    return clears and _in_newest(turn, found) and found.kind in TRANSIENT and not found.ours


@allowance(parts=True)
def an_edit_keeps_the_update_of_an_earlier_command(turn, found):
    written = [key for each in turn.commands for key in each.get("writes", ())]
    is_affected = _in_values(found, written) and _in_newest(turn, found)
    if is_affected and turn.does("edit"):
        results = [task["result"] for task in turn.pending]
        is_affected = any(_is_fold_of(turn, found, each + _given(turn)) for each in ([], results))
    is_routed = any(f"'{key}'" in call for key in written for call in turn.theirs["calls"])
    return turn.does("edit") and (is_affected or (is_routed and _in_routing(turn, found)))


@allowance(parts=True)
def subgraphs_do_not_conflict_on_what_they_hand_back(turn, found):
    """LangGraph stops at the conflict, so all that it did until then we must have done too."""
    if not (conflict := re.match(r"At key '(\w+)': Can receive only one", turn.raised)):
        return False
    children = {name: node["graph"] for name, node in turn.nodes.items() if "graph" in node}
    rivals = [
        name
        for name, child in children.items()
        if conflict[1] in child.get("output", child["keys"])
    ]
    if rivals and found.at(("calls", "stream")):
        return found.theirs is ABSENT or found.at("stream", ..., "tasks")
    return bool(rivals) and _follows_from_step_of(turn, found, rivals)


@allowance()
def history_shows_the_result_of_a_handler(turn, found):
    task = found.task(turn.theirs)
    if not (task and task["failed"] and turn.node_has(task["name"], "handler")):
        return False
    if _in_task(found, "result"):
        written = update(turn.nodes[task["name"]]["handler"], "handler", 0)
        shown = found.task(turn.ours)["result"] or {}
        return shown | {"untracked": None} == written | {"untracked": None}
    return _in_task(found, "failed") and found.task(turn.ours)["result"] is not None


@allowance()
def a_handled_task_counts_as_finished(turn, found):
    if not (found.at(HEADS) and found.field):
        return False
    failed = [task["name"] for task in found.snapshot(turn.theirs)["tasks"] if task["failed"]]
    handled = [name for name in failed if turn.node_has(name, "handler")]
    if found.field == ("next",):
        return bool(handled) and found.ours == [
            each for each in found.theirs if each not in handled
        ]
    return _in_values(found, [key for name in handled for key in turn.nodes[name]["handler"]])


@allowance()
def a_command_leaves_the_stored_checkpoint_alone(turn, found):
    if not (turn.commands and found.at("history") and found.field):
        return False
    is_fork = (
        found.at("history", turn.first_new) and found.snapshot(turn.theirs)["source"] == "fork"
    )
    if not (turn.start and (is_fork or _in_start(turn, found))):
        return False
    stored = turn.earlier[-1].ours["history"][turn.start["position"]]
    is_alone = found.snapshot(turn.ours)["values"] == stored["values"]
    is_scheduled = any(each.get("goto") for each in turn.commands) and _in_schedule(found)
    written = [key for each in turn.commands for key in each.get("writes", ())]
    return is_alone and (is_scheduled or _in_values(found, written))


@allowance(parts=True)
def an_update_to_a_finished_thread_gets_a_checkpoint(turn, found):
    if not turn.does("command") or turn.pending or turn.action.get("goto"):
        return False
    if found.at("history", turn.first_new):
        return found.theirs is ABSENT and found.ours["values"] == turn.ours["state"]["values"]
    return found.at(HEADS, ("source", "step", "position", "parent"))


@allowance(parts=True)
def an_edit_as_a_pending_node_keeps_its_finished_siblings(turn, found):
    name = turn.action.get("as_node")
    # Only we show the results of handlers.
    pending = turn.earlier[-1].ours["state"]["tasks"] if turn.start else []
    siblings = [task for task in pending if task["name"] != name and task["result"] is not None]
    if not (turn.at_head and siblings and name in _names(turn.pending)):
        return False
    updates = [task["result"] for task in siblings] + _given(turn)
    is_kept = _in_values(found, [key for task in siblings for key in task["result"]])
    is_folded = is_kept and _is_fold_of(turn, found, updates)
    is_routed = found.at("calls") and turn.callers == {f"the router of {name}"}
    return is_routed or (_in_newest(turn, found) and (is_folded or _in_schedule(found)))


@allowance(parts=True)
def an_unnamed_edit_follows_sends_and_keeps_gotos(turn, found):
    if not (turn.is_unnamed_edit and turn.start):
        return False
    if turn.is_inside:
        _, *inner = all_graphs(turn.case["graph"])
        return (
            found.at("nested")
            and _in_schedule(found)
            and any(mark in repr(inner) for mark in ("'goto'", "'>"))
        )
    commanders = [name for name, node in turn.nodes.items() if "goto" in node or "parent" in node]
    ran = any(is_sent(task) or _holds(turn, task["name"], commanders) for task in turn.ran_last)
    last_step = [
        each
        for each in turn.earlier
        if (each.start or {"position": 0})["position"] == turn.start["parent"]
    ]
    commanded = any(each.action.get("goto") for each in last_step)
    return (ran or commanded) and _in_newest(turn, found) and _in_schedule(found)


@allowance(parts=True)
def an_unnamed_edit_is_ambiguous_after_a_send_and_another_node(turn, found):
    is_ambiguous = any(map(is_sent, turn.ran_last)) and len(set(_names(turn.ran_last))) > 1
    if not (turn.is_unnamed_edit and is_ambiguous and turn.ours["error"] == "InvalidUpdateError"):
        return False
    return all(turn.ours[part] == turn.earlier[-1].ours[part] for part in SNAPSHOTS)


@allowance(parts=True)
def a_deferred_node_waits_for_what_an_edit_schedules(turn, found):
    if not (turn.does("edit") and _in_newest(turn, found) and _in_schedule(found)):
        return False
    ours, theirs = (found.snapshot(seen)["next"] for seen in (turn.ours, turn.theirs))
    return bool(ours) and ours == [name for name in theirs if not turn.node_has(name, "defer")]


# Defects of LangGraph. Each name says what LangGraph does.


@allowance(parts=True)
def rival_writes_spoil_the_thread(turn, found):
    is_spoiled = str(turn.theirs.get("state")).startswith("unreadable: InvalidUpdateError")
    return is_spoiled and found.at(SNAPSHOTS) and isinstance(turn.ours["state"], dict)


@allowance()
def an_unfinished_step_is_shown_without_short_lived_values(turn, found):
    if found.kind not in TRANSIENT or found.theirs:
        return False
    if found.at(HEADS) and found.field[0] == "values":
        return any(task["result"] is not None for task in found.snapshot(turn.theirs)["tasks"])
    is_partly_done = any(
        task["result"] is not None or task["failed"] for task in head_tasks(turn.theirs)
    )
    return is_partly_done and (found.at("result") or found.at("stream", ..., "values"))


@allowance()
def input_that_drops_tasks_expires_values_a_checkpoint_early(turn, found):
    is_in_input = found.at("history", turn.first_new, "values") and found.kind in TRANSIENT
    return turn.does("input") and bool(turn.pending) and is_in_input and not found.theirs


@allowance()
def a_task_shows_the_subgraph_that_its_code_does_not_name(turn, found):
    is_state = found.at("nested") and found.path[-3::2] == ("tasks", "state")
    return is_state and found.theirs is False and "'calls'" in repr(turn.case["graph"])


@allowance()
def untracked_writes_show_only_in_some_results(turn, found):
    return found.field[2:] == ("result", "untracked") and ABSENT in (found.ours, found.theirs)


@allowance()
def history_credits_an_edit_to_some_pending_tasks(turn, found):
    if not (found.at("history") and _in_task(found, "result")):
        return False
    name = found.task(turn.theirs)["name"]
    edits = [each for each in (*turn.earlier, turn) if each.does("edit") and _in_start(each, found)]
    return any(each.action.get("as_node", name) == name for each in edits)


@allowance()
def a_task_that_leaves_or_meets_a_breakpoint_never_ends_in_the_stream(turn, found):
    if not (found.at("stream", ..., "tasks") and found.theirs is ABSENT and len(found.path) == 3):
        return False
    name = found.ours["name"]
    stops = any(map(_has_breakpoint, subgraphs(turn.nodes.get(name, {}))))
    is_empty = not any(found.ours[part] for part in ("error", "result", "interrupts"))
    return is_empty and (stops or _holds(turn, name, _left_for_the_parent(turn)))


@allowance()
def tasks_start_in_another_order_after_an_edit(turn, found):
    if not (
        found.at("stream", "", "order")
        and turn.start
        and turn.start["source"] in ("update", "fork")
    ):
        return False
    return all(
        ours == theirs or ours[0] == theirs[0] == "start"
        for ours, theirs in zip(found.ours, found.theirs, strict=True)
    )


@allowance()
def an_answered_node_that_fails_streams_an_update(turn, found):
    if not (turn.goes_on and (turn.theirs["error"] or turn.action.get("failing"))):
        return False
    updates = [{name: None} for name in turn.callers if turn.node_has(name, "asks")]
    return found.at("stream", ..., "updates") and found.ours is ABSENT and found.theirs in updates


@allowance()
def an_answered_question_is_still_listed(turn, found):
    """That is so once its subgraph has gone on to a breakpoint, or its node has failed."""
    if not (turn.answers and _in_newest(turn, found) and found.field[-1:] == ("interrupts",)):
        return False
    extra = Counter(found.theirs) - Counter(found.ours)
    return set(extra) <= set(turn.asked) and not Counter(found.ours) - Counter(found.theirs)


@allowance()
def an_unfinished_step_shows_the_update_of_a_command_last(turn, found):
    """`get_state` folds it in after the writes of finished tasks, though the step does not."""
    written = {key for each in turn.commands for key in each.get("writes", ())}
    if not (written and turn.step_stayed and found.at(HEADS)):
        return False
    results = {key for task in turn.theirs["state"]["tasks"] for key in task["result"] or ()}
    return _in_values(found, written & results)


@allowance(parts=True)
def an_unfinished_step_omits_the_tasks_of_a_command(turn, found):
    added = {name.lstrip(">") for name in turn.action.get("goto", ())}
    stays = turn.step_stayed or (
        turn.from_history and len(turn.theirs["history"]) <= turn.first_new + 1
    )
    if not (added and stays and _in_newest(turn, found) and found.field):
        return False
    tasks = [task for task in turn.ours["state"]["tasks"] if task["name"] in added]
    if found.field == ("interrupts",):
        asked = {question for task in tasks for question in task["interrupts"]}
        return set(found.ours) - asked == set(found.theirs) - asked
    if found.field == ("next",):
        return [n for n in found.ours if n not in added] == [
            n for n in found.theirs if n not in added
        ]
    if found.field == ("tasks",):
        return {*_names(found.ours)} - added == {*_names(found.theirs)} - added
    return _in_values(found, [key for task in tasks for key in task["result"] or ()])


@allowance()
def a_command_on_an_empty_thread_is_shown_as_its_input(turn, found):
    is_first = turn.does("command") and turn.start is None
    return is_first and found.at(
        "history", 0, "tasks", 0, "result", tuple(turn.action.get("writes", ()))
    )


@allowance()
def a_command_on_an_empty_thread_streams_only_input_keys(turn, found):
    graph = turn.case["graph"]
    is_input = set(turn.action.get("writes", ())) & set(graph.get("input", graph["keys"]))
    if not (turn.does("command") and turn.start is None and not is_input):
        return False
    return (
        found.at("stream", "", "values")
        and ("values", found.ours) == turn.ours["stream"][""][0]
        and found.theirs is ABSENT
    )


@allowance(parts=True)
def a_command_on_an_empty_thread_is_applied_twice(turn, found):
    """The oracle's Overwrite mends that for the other kinds of key."""
    kinds = {kind_of(key) for key in turn.action.get("writes", ())}
    is_doubled = bool(kinds & {"joined", "archive", *TRANSIENT})
    is_first = turn.does("command") and turn.start is None
    return is_first and is_doubled and _follows_from_start(turn, found)


@allowance(parts=True)
def an_earlier_command_on_the_step_is_applied_again(turn, found):
    """The oracle forgets it in a replay, unless it was the thread's first input."""
    is_kept = turn.from_history and (turn.at_head or turn.start["position"] == 0)
    is_again = turn.changes_the_step or (turn.goes_on and is_kept)
    earlier = any(each.changes_the_step for each in turn.same_step)
    return is_again and earlier and _follows_from_start(turn, found)


@allowance(parts=True)
def a_commanded_send_is_mistaken_for_a_pending_one(turn, found):
    sends = any(name.startswith(">") for name in turn.action.get("goto", ()))
    return sends and any(map(is_sent, turn.pending)) and _follows_from_start(turn, found)


@allowance(parts=True)
def a_goto_to_a_deferred_node_is_not_run_in_its_step(turn, found):
    deferred = any(turn.node_has(name, "defer") for name in turn.action.get("goto", ()))
    return deferred and _follows_from_start(turn, found)


@allowance(parts=True)
def answers_go_astray_in_a_subgraph_without_a_checkpointer(turn, found):
    """No id matches there, and a bare answer is used again for the next question."""
    unsaved = nodes_under(turn.case["graph"], checkpointer=False)
    waits = any(_asker(question) in unsaved for question in turn.asked)
    by_id = turn.answers and "ids" in turn.action and len(turn.asked) > 1
    is_second = turn.goes_on and any(each.answers for each in turn.same_step)
    return waits and (by_id or is_second) and _follows_from_start(turn, found)


@allowance(parts=True)
def a_bare_answer_also_answers_the_next_question(turn, found):
    """The oracle answers by id, except after an edit inside a subgraph."""
    is_bare = any(each.does("edit") and "inside" in each.action for each in turn.earlier)
    was_answered = any(each.answers and "ids" not in each.action for each in turn.same_step)
    return is_bare and was_answered and turn.goes_on and _follows_from_start(turn, found)


@allowance(parts=True)
def an_answered_question_still_counts_against_a_bare_answer(turn, found):
    is_refused = turn.answers and turn.theirs["error"] == "RuntimeError" and not turn.ours["error"]
    is_alone = is_refused and len(turn.earlier[-1].ours["state"]["interrupts"]) == 1
    return is_alone and _follows_from_start(turn, found)


@allowance(parts=True)
def an_answered_node_skips_the_subgraph_that_met_a_breakpoint(turn, found):
    if not (turn.goes_on and any(each.answers for each in turn.same_step)):
        return False
    askers = [turn.nodes[name] for name in _names(turn.pending) if turn.node_has(name, "asks")]
    stops = any(_has_breakpoint(child) for node in askers for child in subgraphs(node))
    return stops and _follows_from_start(turn, found)


@allowance(parts=True)
def exit_durability_loses_the_progress_of_a_subgraph_at_its_limit(turn, found):
    last = turn.earlier[-1] if turn.goes_on else None
    if not (last and last.action.get("durability") == "exit" and _fails_in_a_task(last)):
        return False
    return last.theirs["error"] == "GraphRecursionError" and _follows_from_start(turn, found)


@allowance(parts=True)
def continuing_skips_a_subgraph_that_remembers(turn, found):
    remembering = nodes_under(turn.case["graph"], checkpointer=True)
    is_paused = turn.at_head and any(
        head["next"] and not any(t["failed"] for t in head["tasks"])
        for head in heads(turn.before)[2:]
    )
    due = _names(turn.pending) + list(turn.action.get("goto", ()))
    calls_one = any(_holds(turn, name, remembering) for name in due)
    return turn.goes_on and calls_one and not is_paused and _follows_from_start(turn, found)


@allowance(parts=True)
def untracked_input_is_stored(turn, found):
    if not (turn.from_history and turn.goes_on and turn.start["source"] == "input"):
        return False
    inputs = [each.action for each in turn.earlier if each.first_new == turn.start["position"]]
    is_given = any("untracked" in action.get("writes", ()) for action in inputs)
    return is_given and _follows_from_start(turn, found)


@allowance()
def exit_durability_stores_an_untracked_write(turn, found):
    is_exit = any(each.action.get("durability") == "exit" for each in (*turn.earlier, turn))
    is_shown = found.at((*HEADS, "result")) or found.at("stream", ..., ("values", "updates"))
    return is_exit and is_shown and found.path[-1] == "untracked" and found.ours is ABSENT


@allowance()
def a_handled_task_starts_again_in_the_stream(turn, found):
    failed = [task["name"] for task in head_tasks(turn.before) if task["failed"]]
    handled = [name for name in failed if turn.node_has(name, "handler")]
    if not (turn.goes_on and handled):
        return False
    if found.at("stream", ..., "order"):
        ours, theirs = (
            [chunk for chunk in side if chunk[0] != "start" or chunk[1]["name"] not in handled]
            for side in (found.ours, found.theirs)
        )
        return ours == theirs
    if found.at("stream", ..., "start", ("triggers", "input")):
        return True  # the node's next task is taken for the one that started again
    if found.at("stream", ..., ("start", "tasks")) and len(found.path) == 3:
        return (found.ours or found.theirs)["name"].removeprefix("__error_handler__") in handled
    return found.at("stream", ..., "updates", "__metadata__") and found.ours == {"cached": True}


@allowance(parts=True)
def rival_writes_spoil_the_next_run(turn, found):
    """It takes a subgraph with a conflict to have finished, and repeats a conflict of handlers."""
    if not (turn.goes_on and turn.same_step):
        return False
    last = turn.same_step[-1]
    is_hidden = _fails_in_a_task(last) or any(
        turn.node_has(name, "handler") for name, _ in last.exits
    )
    is_spoiled = last.theirs["error"] == "InvalidUpdateError" and is_hidden
    return is_spoiled and _follows_from_start(turn, found)


@allowance(parts=True)
def exit_durability_may_lose_the_checkpoint_of_an_ended_subgraph(turn, found):
    if not (turn.action.get("durability") == "exit" and found.at("nested", "tasks", ..., "state")):
        return False
    task = turn.theirs["nested"]["tasks"][found.path[2]]
    return task["result"] is not None or task["failed"]


@allowance(parts=True)
def a_pause_under_exit_durability_stores_later_topic_items_and_joins(turn, found):
    finished = [task for task in head_tasks(turn.theirs) if task["result"] is not None]
    if not (turn.action.get("durability") == "exit" and finished and _in_newest(turn, found)):
        return False
    joined = [
        target for sources, target in turn.case["graph"]["edges"] if isinstance(sources, list)
    ]
    return found.kind == "archive" or _only_adds(turn, found, joined)


@allowance(parts=True)
def an_edit_as_a_deferred_or_joined_node_leaves_it_due(turn, found):
    name, edges = turn.action.get("as_node"), turn.case["graph"]["edges"]
    joined = any(target == name and isinstance(source, list) for source, target in edges)
    return (
        (joined or turn.node_has(name, "defer"))
        and _in_newest(turn, found)
        and _only_adds(turn, found, [name])
    )


@allowance(parts=True)
def clearing_an_old_checkpoint_takes_in_its_results(turn, found):
    if not (turn.action.get("as_node") == END and turn.from_history and not turn.at_head):
        return False
    if found.field[:1] == ("values",):
        is_kept = (
            found.ours == turn.start["values"].get(found.field[1], ABSENT) or len(found.field) > 2
        )
        written = [key for task in turn.pending for key in task["result"] or ()]
        return _in_newest(turn, found) and (
            found.kind in TRANSIENT or (is_kept and _in_values(found, written))
        )
    is_cleared = all(turn.node_has(name, "defer") for name in turn.ours["state"]["next"])
    return _in_newest(turn, found) and _in_schedule(found) and is_cleared


@allowance()
def the_router_of_an_edit_always_has_two_steps_left(turn, found):
    if not (turn.does("edit") and found.at("calls")):
        return False
    told = [re.sub(r"'remaining': \d+", "'remaining': 2", call) for call in turn.ours["calls"]]
    return told == turn.theirs["calls"] and not any(map(is_sent, head_tasks(turn.theirs)))


@allowance(parts=True)
def the_router_of_an_edit_chooses_by_two_steps_left(turn, found):
    counts = turn.does("edit") and any("'remaining': 2" in call for call in turn.theirs["calls"])
    return counts and _in_routing(turn, found)


@allowance(parts=True)
def a_thread_of_empty_edits_does_not_exist(turn, found):
    is_empty = turn.goes_on and turn.start["source"] == "update" and not turn.pending
    is_refused = turn.theirs["error"] == "EmptyInputError" and not turn.ours["error"]
    return is_empty and is_refused and not turn.ours["calls"] and _follows_from_start(turn, found)


@allowance(parts=True)
def a_cleared_task_counts_as_the_last_to_run(turn, found):
    clearing = [
        each for each in turn.earlier if each.does("input") or each.action.get("as_node") == END
    ]
    dropped = any(each.pending for each in clearing)
    is_unclear = turn.is_unnamed_edit and dropped and turn.start["source"] != "loop"
    return is_unclear and _in_routing(turn, found)


# Races. A planned failure waits for its siblings, but these cannot.


@allowance(parts=True, is_race=True)
def two_tasks_cut_one_step_short(turn, found):
    failures = [name for name, _ in turn.exits if name in turn.action.get("failing", ())]
    unhandled = [name for name in failures if not turn.node_has(name, "handler")]
    steps = [step for _, step in turn.exits]
    is_raced = len(set(steps)) < len(steps) or (
        len(steps) > 1 and turn.theirs["error"] == "PlannedFailure"
    )
    names = [name for name, _ in turn.exits]
    if not (unhandled and is_raced):
        return False
    if (
        not _left_for_the_parent(turn)
        and turn.ours["error"] == turn.theirs["error"] == "PlannedFailure"
    ):
        return _in_progress_of_last_step(turn, found)
    return _follows_from_step_of(turn, found, names)


@allowance(parts=True, is_race=True)
def a_subgraph_fails_while_its_siblings_run(turn, found):
    is_unplanned = turn.theirs["error"] in ("GraphRecursionError", "InvalidUpdateError")
    if not (is_unplanned and _fails_in_a_task(turn) and turn.ours["error"] == turn.theirs["error"]):
        return False
    return _in_progress_of_last_step(turn, found)


# Which warnings a case can deserve. Any other is a false alarm.


def false_alarms(turn, warnings):
    return [str(warning) for warning in warnings if not _is_deserved(turn, warning)]


def _is_deserved(turn, warning):
    match warning.name:
        case "half-filled-join":
            return any(_may_be_half_filled(turn, each) for each in _joins(turn, warning.node))
        case "state-echo":
            child = turn.nodes[warning.node].get("graph")
            return child is not None and warning.key in child.get("output", child["keys"])
        case "dropped-interrupt":
            asking = [task["name"] for task in head_tasks(turn.before) if task["interrupts"]]
            # A subgraph that remembers may hold a question that its caller no longer shows.
            inner = warning.node not in turn.case["graph"]["nodes"]
            return inner or (turn.does("input", "edit") and warning.node in asking)
        case "dropped-nodes":
            return turn.does("input") and warning.node in _head_names(turn)
        case "repeated-work":
            return turn.does("edit") and warning.node in _head_names(turn)
    return False


def _head_names(turn):
    return [task["name"] for task in head_tasks(turn.before)]


def _joins(turn, node):
    edges = [edge for graph in all_graphs(turn.case["graph"]) for edge in graph["edges"]]
    return [sources for sources, target in edges if target == node and isinstance(sources, list)]


def _may_be_half_filled(turn, sources):
    """It cannot be in a plain run where each of its sources succeeded exactly once."""
    if "saver" in turn.case or turn.exits or not set(sources) <= set(turn.case["graph"]["nodes"]):
        return True
    callers = [call.partition(" read ")[0] for call in turn.theirs["calls"]]
    return any(callers.count(source) != 1 for source in sources)
