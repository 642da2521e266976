"""Allowances for defects and races in LangGraph. Each name says what LangGraph does."""

from tests.differential import hiding
from tests.differential.allowances import SNAPSHOTS, allowance
from tests.differential.graphs import END, all_graphs, has_option, subgraphs
from tests.differential.keys import TRANSIENT, kind_of
from tests.differential.turns import head_tasks, heads, is_sent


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


@allowance(hiding.topics_of_inputs)
def an_input_checkpoint_is_stored_with_later_topic_items(turn):
    return turn.case.get("saver") == "sqlite"


@allowance(only=("stream",))
def an_unfinished_step_is_streamed_without_short_lived_values(turn):
    held = any(kind_of(key) in TRANSIENT for key in turn.case["graph"]["keys"])
    return held and any(task["result"] or task["failed"] for task in head_tasks(turn.theirs))


@allowance(only=("nested",))
def exit_durability_may_lose_the_checkpoint_of_a_finished_subgraph(turn):
    finished = [task for task in head_tasks(turn.theirs) if task["result"] is not None]
    return turn.action.get("durability") == "exit" and any(task["state"] for task in finished)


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
    needs_ids = "ids" in turn.action or any(each.does("answer") for each in turn.same_step)
    return needs_ids and has_option(turn.case["graph"], "checkpointer", False)


@allowance()
def untracked_input_is_stored(turn):
    given = any("untracked" in each.action.get("writes", ()) for each in turn.earlier)
    return turn.from_history and turn.start["source"] == "input" and given


@allowance(only=SNAPSHOTS)
def a_pause_under_exit_durability_stores_later_topic_items_and_joins(turn):
    graph = turn.case["graph"]
    paused = any(task["result"] is not None for task in head_tasks(turn.theirs))
    accumulates = "archive" in graph["keys"] or any(type(s) is list for s, _ in graph["edges"])
    return turn.action.get("durability") == "exit" and paused and accumulates


@allowance(only=SNAPSHOTS)
def a_command_is_half_forgotten_if_its_step_stays_unfinished(turn):
    return turn.changes_the_step and turn.step_stayed


@allowance()
def an_earlier_command_on_the_step_is_applied_again(turn):
    again = turn.changes_the_step or turn.from_history
    return again and any(each.changes_the_step for each in turn.same_step)


@allowance()
def a_commanded_send_is_mistaken_for_a_pending_one(turn):
    sends = any(name.startswith(">") for name in turn.action.get("goto", ()))
    return sends and any(map(is_sent, turn.pending))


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
    remembers = any(has_option(child, "checkpointer", True) for child in children)
    skipped = remembers and not any(head["next"] for head in heads(turn.before)[2:])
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
def a_cleared_task_counts_as_the_last_to_run(turn):
    clearing = [
        each for each in turn.earlier if each.does("input") or each.action.get("as_node") == END
    ]
    dropped = any(each.pending for each in clearing)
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
