"""Where the two libraries may differ: on purpose, by a defect of LangGraph's, or by a race.

An allowance looks at one turn. From a turn that it applies to onward, it either hides the part
that differs, so that the rest is still compared, or lets the case end at the next difference,
which may be limited to `only` some parts of what is seen.
"""

from collections.abc import Callable
from dataclasses import dataclass

from tests.differential import hiding
from tests.differential.graphs import END, START, all_graphs, has_option, subgraphs
from tests.differential.turns import head_tasks, heads, is_sent

ALLOWANCES = []
SNAPSHOTS = ("state", "nested", "history")


@dataclass
class Allowance:
    applies: Callable
    hide: Callable | None
    only: tuple | None

    def excuses(self, part):
        return not self.hide and (self.only is None or part in self.only)


def allowance(hide=None, *, only=None):
    return lambda applies: ALLOWANCES.append(Allowance(applies, hide, only))


# What foldgraph does differently on purpose.


@allowance()
def subgraphs_do_not_conflict_on_what_they_hand_back(turn):
    shares = any("graph" in node for node in turn.nodes.values())
    return shares and turn.theirs["error"] == "InvalidUpdateError" and not turn.does("edit")


@allowance(hiding.handled_tasks)
def history_shows_the_result_of_a_handler(turn):
    return any(turn.node_has(name, "handler") for name, _ in turn.exits)


@allowance(only=SNAPSHOTS)
def a_handled_task_counts_as_finished(turn):
    failed = [task["name"] for task in head_tasks(turn.theirs) if task["failed"]]
    return any(turn.node_has(name, "handler") for name in failed)


@allowance(hiding.start_in_history)
def a_command_leaves_the_stored_checkpoint_alone(turn):
    return turn.changes_the_step


@allowance(only=SNAPSHOTS)
def an_update_to_a_finished_thread_gets_a_checkpoint(turn):
    return turn.does("command") and not (turn.pending or turn.action.get("goto"))


@allowance(only=SNAPSHOTS)
def running_from_history_always_stores_a_fork(turn):
    unforked = turn.does("answer", "command") or turn.action.get("durability") == "exit"
    return turn.from_history and unforked


@allowance()
def a_replay_inside_a_subgraph_keeps_its_namespace(turn):
    return turn.action.get("inside") and not turn.does("edit") and len(heads(turn.before)) > 2


@allowance()
def input_keeps_the_writes_that_get_state_showed(turn):
    return turn.does("input") and any(task["result"] for task in head_tasks(turn.before))


@allowance()
def input_empties_joins(turn):
    graph = turn.case["graph"]
    joins = any(isinstance(source, list) for g in all_graphs(graph) for source, _ in g["edges"])
    return turn.does("input") and turn.start is not None and joins


@allowance(only=SNAPSHOTS)
def an_edit_as_a_pending_node_keeps_its_finished_siblings(turn):
    named = turn.action.get("as_node") in [task["name"] for task in turn.pending]
    return named and turn.at_head and any(task["result"] is not None for task in turn.pending)


@allowance()
def an_unnamed_edit_follows_sends_and_keeps_gotos(turn):
    commanded = any(is_sent(task) or turn.node_has(task["name"], "goto") for task in turn.ran_last)
    return turn.is_unnamed_edit and commanded


@allowance()
def an_unnamed_edit_is_ambiguous_only_after_several_nodes(turn):
    several = len({task["name"] for task in turn.ran_last}) > 1
    return turn.is_unnamed_edit and turn.theirs["error"] == "InvalidUpdateError" and not several


@allowance()
def an_edit_as_start_takes_keys_outside_the_input_schema(turn):
    graph = turn.case["graph"]
    outside = set(turn.action.get("writes", ())) - set(graph.get("input", graph["keys"]))
    return turn.does("edit") and turn.action.get("as_node", START) == START and bool(outside)


@allowance(only=SNAPSHOTS)
def a_deferred_node_waits_for_what_an_edit_schedules(turn):
    deferred = any(turn.node_has(task["name"], "defer") for task in turn.pending)
    state = turn.theirs.get("state")
    return turn.does("edit") and deferred and isinstance(state, dict) and len(state["next"]) > 1


# Defects of LangGraph. Each name says what it does.


@allowance(only=SNAPSHOTS)
def rival_writes_spoil_the_thread(turn):
    conflict = turn.theirs["error"] == "InvalidUpdateError" and not turn.does("edit")
    return "saver" in turn.case and (conflict or isinstance(turn.theirs["state"], str))


@allowance(hiding.transient_keys)
def an_unfinished_step_is_shown_without_short_lived_values(turn):
    return any(task["result"] is not None for task in head_tasks(turn.theirs))


@allowance(hiding.transient_keys_of_inputs)
def input_that_drops_tasks_expires_values_a_checkpoint_early(turn):
    return turn.does("input") and bool(turn.pending)


@allowance(hiding.untracked_results)
def untracked_writes_show_only_in_some_results(turn):
    return any("untracked" in graph["keys"] for graph in all_graphs(turn.case["graph"]))


@allowance(hiding.start_in_history)
def history_credits_an_edit_to_some_pending_tasks(turn):
    names = [task["name"] for task in turn.pending]
    unclear = turn.same_step or turn.from_history or len(set(names)) < len(names)
    return turn.does("edit") and bool(unclear or not turn.action.get("writes"))


@allowance(hiding.empty_task_results)
def a_task_that_leaves_or_meets_a_breakpoint_never_ends_in_the_stream(turn):
    _, *inner = all_graphs(turn.case["graph"])
    stops = any("interrupt_before" in graph or "interrupt_after" in graph for graph in inner)
    return stops or _left_for_the_parent(turn)


@allowance(hiding.order_of_starts)
def tasks_start_in_another_order_after_an_edit(turn):
    return turn.start is not None and turn.start["source"] in ("update", "fork")


@allowance(hiding.updates_of_failing_nodes)
def an_answered_node_that_fails_streams_an_update(turn):
    return bool(turn.action.get("failing")) and turn.start is not None


@allowance()
def a_parent_command_drops_the_question_of_a_sibling(turn):
    return _left_for_the_parent(turn) and bool(head_tasks(turn.ours)) and not turn.ours["error"]


@allowance()
def a_bare_answer_also_answers_the_next_question(turn):
    def is_bare(turn):
        asked = any(task["interrupts"] for task in turn.pending)
        return turn.does("answer") and asked and "ids" not in turn.action

    goes_on = turn.does("continue", "answer", "command") and not is_bare(turn)
    return goes_on and any(map(is_bare, turn.same_step))


@allowance(only=SNAPSHOTS)
def an_answered_question_is_still_listed(turn):
    if not (turn.does("answer") and turn.step_stayed and isinstance(turn.ours["state"], dict)):
        return False
    extra = set(turn.theirs["state"]["interrupts"]) - set(turn.ours["state"]["interrupts"])
    return bool(extra & set(turn.start["interrupts"]))


@allowance()
def ids_never_match_in_a_subgraph_without_a_checkpointer(turn):
    return "ids" in turn.action and has_option(turn.case["graph"], "checkpointer", False)


@allowance(only=SNAPSHOTS)
def a_command_is_half_forgotten_if_its_step_stays_unfinished(turn):
    return turn.changes_the_step and turn.step_stayed


@allowance()
def a_command_on_an_empty_thread_is_applied_twice(turn):
    return turn.does("command") and turn.start is None and bool(turn.action.get("writes"))


@allowance()
def a_goto_to_a_deferred_node_alone_runs_nothing(turn):
    return any(turn.node_has(name, "defer") for name in turn.action.get("goto", ()))


@allowance()
def continuing_skips_a_subgraph_that_remembers(turn):
    begun = [task for task in turn.pending if task["interrupts"] or task["failed"]]
    names = [task["name"] for task in turn.pending if not (turn.at_head and task in begun)]
    names += turn.action.get("goto", ())
    children = [child for name in names for child in subgraphs(turn.nodes.get(name, {}))]
    remembering = [g for child in children for g in all_graphs(child) if g.get("checkpointer")]
    skipped = any(not turn.callers & graph["nodes"].keys() for graph in remembering)
    return turn.does("continue", "answer", "command") and skipped


@allowance(only=SNAPSHOTS)
def an_edit_as_a_deferred_or_joined_node_leaves_it_due(turn):
    name, edges = turn.action.get("as_node"), turn.case["graph"]["edges"]
    joined = any(target == name and isinstance(source, list) for source, target in edges)
    state = turn.theirs.get("state")
    due = isinstance(state, dict) and name in state["next"]
    return due and (joined or turn.node_has(name, "defer"))


@allowance()
def clearing_an_old_checkpoint_takes_in_its_results(turn):
    return turn.action.get("as_node") == END and turn.from_history and not turn.at_head


@allowance()
def the_router_of_an_edit_always_has_two_steps_left(turn):
    return turn.does("edit") and any("'remaining'" in call for call in turn.theirs["calls"])


@allowance()
def a_thread_of_empty_edits_does_not_exist(turn):
    values = turn.start and turn.start["values"]
    only_edits = bool(turn.earlier) and all(each.does("edit") for each in turn.earlier)
    return only_edits and not turn.pending and not any((values or {}).values())


@allowance()
def a_task_that_input_dropped_counts_as_the_last_to_run(turn):
    dropped = any(each.does("input") and each.pending for each in turn.earlier)
    return turn.is_unnamed_edit and dropped and turn.start["source"] != "loop"


# Races. A planned failure waits for its siblings; these cannot.


@allowance()
def two_tasks_cut_one_step_short(turn):
    steps = [step for _, step in turn.exits]
    fails = turn.theirs["error"] == "PlannedFailure"
    return len(steps) > 1 and (fails or len(set(steps)) < len(steps))


@allowance()
def a_subgraph_fails_while_its_siblings_run(turn):
    unplanned = turn.theirs["error"] in ("GraphRecursionError", "InvalidUpdateError")
    in_a_task = hasattr(turn.raised, "__notes__") and not turn.does("edit")
    return unplanned and in_a_task and turn.ours["error"] == turn.theirs["error"]


def _left_for_the_parent(turn):
    return any(turn.node_has(name, "parent") for name, _ in turn.exits)
