"""Allowances for what foldgraph does differently on purpose. Each name says what it does."""

from tests.differential import hiding
from tests.differential.allowances import SNAPSHOTS, allowance
from tests.differential.graphs import END, START, all_graphs, has_option, subgraphs
from tests.differential.keys import MANAGED, TRANSIENT, kind_of
from tests.differential.turns import head_tasks, heads, is_sent


@allowance()
def subgraphs_do_not_conflict_on_what_they_hand_back(turn):
    shares = any("graph" in node or "parent" in node for node in turn.nodes.values())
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
def the_fork_of_a_command_counts_in_remaining_steps(turn):
    counts = any(key in MANAGED for key in turn.case["graph"]["keys"])
    return turn.from_history and turn.does("answer", "command") and counts


@allowance()
def a_replay_inside_a_subgraph_keeps_its_namespace(turn):
    return turn.action.get("inside") and not turn.does("edit") and len(heads(turn.before)) > 2


@allowance()
def naming_a_paused_checkpoint_does_not_restart_its_tasks(turn):
    has_progress = any(subgraphs(turn.nodes.get(task["name"], {})) for task in turn.pending)
    was_paused = any(each.step_stayed for each in turn.same_step)
    was_paused |= turn.at_head or any(task["interrupts"] for task in turn.pending)
    has_progress |= was_paused and any(task["result"] is not None for task in turn.pending)
    continues = turn.does("answer", "command") or (turn.start and turn.start["source"] != "loop")
    return turn.from_history and has_progress and continues and not turn.does("edit", "input")


@allowance()
def an_answer_whose_node_failed_can_be_replaced(turn):
    answered = any(each.does("answer") and each.theirs["error"] for each in turn.same_step)
    return turn.does("answer") and answered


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
    commanded |= any(each.action.get("goto") for each in turn.earlier)
    return turn.is_unnamed_edit and commanded


@allowance()
def an_unnamed_edit_is_ambiguous_only_after_several_nodes(turn):
    several = len({task["name"] for task in turn.ran_last}) > 1
    return turn.is_unnamed_edit and turn.theirs["error"] == "InvalidUpdateError" and not several


@allowance()
def an_edit_as_start_takes_keys_outside_the_input_schema(turn):
    graph = turn.case["graph"]
    outside = set(turn.action.get("writes", ())) - set(graph.get("input", graph["keys"]))
    if turn.action.get("inside") and len(heads(turn.before)) > 2:
        return turn.does("edit") and any("input" in each for each in all_graphs(graph))
    return turn.does("edit") and turn.action.get("as_node", START) == START and bool(outside)


@allowance(only=SNAPSHOTS)
def a_deferred_node_waits_for_what_an_edit_schedules(turn):
    deferred = any(turn.node_has(task["name"], "defer") for task in turn.pending)
    state = turn.theirs.get("state")
    return turn.does("edit") and deferred and isinstance(state, dict) and len(state["next"]) > 1


@allowance(only=SNAPSHOTS)
def clearing_a_finished_thread_expires_short_lived_values(turn):
    held = any(kind_of(key) in TRANSIENT for key in turn.case["graph"]["keys"])
    return turn.action.get("as_node") == END and held and not turn.pending


@allowance()
def running_from_an_old_checkpoint_rewinds_what_subgraphs_remember(turn):
    remembers = has_option(turn.case["graph"], "checkpointer", True)
    return turn.from_history and not (turn.at_head or turn.does("edit")) and remembers
