import pytest

from foldgraph.errors import InvalidUpdateError, StateWarning
from foldgraph.graph import END, START
from foldgraph.types import Command, Overwrite, Send, StateUpdate
from tests.support import Log, ask, chain, fail, mark, parallel, raises, single

EDIT = {"log": ["edit"]}


def three_steps():
    return chain(Log, a=mark("a"), b=mark("b"), c=mark("c"))


def test_an_edit_acts_as_the_last_node_and_adds_a_checkpoint(thread_of):
    thread = thread_of(three_steps(), interrupt_before=["b"])
    thread.invoke({})
    before = thread.state()
    thread.edit({"log": [1]})
    config, state = thread.edit({"log": [2]}), thread.state()
    assert (state.config, state.next, state.metadata["source"]) == (config, ("b",), "update")
    assert state.metadata["step"] == before.metadata["step"] + 2
    assert thread.invoke(None) == {"log": ["a", 1, 2, "b", "c"]}


def test_an_edit_of_an_empty_thread_acts_as_start(thread_of):
    thread = thread_of(three_steps())
    thread.edit(EDIT)
    assert thread.invoke(None) == {"log": ["edit", "a", "b", "c"]}


def test_the_router_of_that_node_is_asked_again(thread_of):
    builder = single(Log, mark("b")).add_node("b", mark("B")).add_node("c", mark("C"))
    builder.add_conditional_edges("a", lambda state: state["log"][-1])
    thread = thread_of(builder, interrupt_after=["a"])
    thread.invoke({})
    thread.edit({"log": Overwrite(["c"])})
    assert thread.invoke(None) == {"log": ["c", "C"]}


def test_naming_the_pending_node_skips_it(thread_of):
    thread = thread_of(chain(Log, a=ask("?"), b=mark("b")))
    thread.invoke({})
    thread.edit(EDIT, as_node="a")
    assert (thread.questions, thread.invoke(None)) == ([], {"log": ["edit", "b"]})


def test_none_as_end_clears_what_is_pending(thread_of):
    thread = thread_of(parallel(Log, a=mark("a"), b=ask("?")))
    thread.invoke({})
    thread.edit(None, as_node=END)
    assert (thread.state().next, thread.questions, thread.log) == ((), [], ["a"])


def test_a_paused_node_sees_an_edit_and_takes_the_answer(thread_of):
    thread = thread_of(chain(Log, a=mark("a"), b=ask("?")))
    thread.invoke({})
    thread.edit(EDIT)
    assert thread.answer("yes") == {"log": ["a", "edit", "yes"]}


def test_after_an_edit_parallel_questions_are_asked_again_under_new_ids(thread_of):
    thread = thread_of(parallel(Log, p=ask("p"), q=ask("q")))
    stale = thread.invoke({})["__interrupt__"]
    thread.edit(EDIT)
    with pytest.warns(StateWarning, match="was not used"):
        asked = thread.answer({each.id: "stale" for each in stale})["__interrupt__"]
    assert thread.answer({each.id: each.value for each in asked}) == {"log": ["edit", "p", "q"]}


def test_an_edit_stands_in_for_a_paused_node_and_its_siblings_count(thread_of):
    builder = parallel(Log, a=mark("a"), b=ask("?")).add_node("z", mark("z"))
    thread = thread_of(builder.add_edge(["a", "b"], "z"))
    thread.invoke({})
    thread.edit(EDIT, as_node="b")
    assert thread.invoke(None) == {"log": ["a", "edit", "z"]}


def test_an_edit_as_one_paused_node_reports_the_question_of_another(thread_of):
    thread = thread_of(parallel(Log, p=ask("p"), q=ask("q")))
    thread.invoke({})
    with pytest.warns(StateWarning, match="node 'q'"):
        thread.edit(EDIT, as_node="p")


def test_an_edit_as_one_send_keeps_the_results_of_the_others(thread_of):
    builder = single(Log, mark("a")).add_node("w", lambda n: {"log": [n]} if n else ask("?")(n))
    thread = thread_of(builder.add_conditional_edges("a", lambda s: [Send("w", 1), Send("w", 0)]))
    thread.invoke({})
    assert thread.log == ["a", 1]
    thread.edit(EDIT, as_node="w", task_id=thread.state().tasks[1].id)
    assert thread.log == ["a", 1, "edit"]


@pytest.mark.parametrize(("goto", "logged"), [("w", {"log": ["edit"]}), (Send("w", 1), 1)])
def test_an_edit_keeps_what_a_command_scheduled(thread_of, goto, logged):
    builder = single(Log, lambda state: Command(goto=goto)).add_node("w", lambda s: {"log": [s]})
    thread = thread_of(builder, interrupt_before=["w"])
    thread.invoke({})
    thread.edit(EDIT)
    thread.edit({})
    assert thread.invoke(None) == {"log": ["edit", logged]}


def test_an_edit_keeps_a_join_that_has_fired_and_a_deferred_node(thread_of):
    builder = parallel(Log, a=mark("a"), b=mark("b")).add_node("c", mark("c")).add_edge("b", "c")
    builder.add_node("y", mark("y")).add_edge(["a", "c"], "y")
    builder.add_node("z", mark("z"), defer=True).add_edge("a", "z")
    thread = thread_of(builder, interrupt_before=["y", "z"])
    thread.invoke({})
    for _ in range(2):
        thread.edit(EDIT)
        thread.invoke(None)
    assert thread.log == ["a", "b", "c", "edit", "y", "edit", "z"]


def test_a_command_as_an_edit_chooses_what_is_next(thread_of):
    thread = thread_of(three_steps())
    thread.invoke({})
    thread.edit(Command(update=EDIT, goto="b"))
    assert thread.invoke(None) == {"log": ["a", "b", "c", "edit", "b", "c"]}


def test_an_edit_of_an_old_checkpoint_forks(thread_of):
    thread = thread_of(three_steps())
    thread.invoke({})
    earlier = thread.history()
    fork = thread.edit(EDIT, at=thread.before("b").config)
    assert thread.invoke(None, at=fork) == {"log": ["a", "edit", "b", "c"]}
    assert thread.history()[3:] == earlier


def test_an_edit_that_is_refused_leaves_no_trace(thread_of):
    builder = parallel(Log, left=mark("l"), right=mark("r")).add_node("bad", mark("bad"))
    thread = thread_of(builder.add_conditional_edges("bad", fail(OSError())))
    thread.invoke({})
    history = thread.history()
    with raises(InvalidUpdateError, "as_node", "'left' and 'right'"):
        thread.edit(EDIT)
    with raises(InvalidUpdateError, "did you mean 'right'?"):
        thread.edit(EDIT, as_node="rigth")
    with raises(TypeError, "'log'"):
        thread.edit({"log": "text"}, as_node="left")
    with raises(InvalidUpdateError, "'text'"):
        thread.edit("text", as_node="left")
    with pytest.raises(OSError):
        thread.bulk_edit([[StateUpdate(EDIT, "left")], [StateUpdate(EDIT, "bad")]])
    assert thread.history() == history


def test_bulk_edits_make_a_checkpoint_for_each_step(thread_of):
    thread = thread_of(three_steps())
    first = [StateUpdate({"log": ["in"]}, START)]
    second = [StateUpdate({"log": [1]}, "a"), StateUpdate({"log": [2]}, "b")]
    assert thread.bulk_edit([first, second]) == thread.state().config
    assert [(each.values["log"], each.next) for each in thread.history()] == [
        (["in", 1, 2], ("b", "c")),
        (["in"], ("a",)),
    ]
