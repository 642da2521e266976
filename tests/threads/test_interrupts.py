import threading
from typing import Annotated

import pydantic
import pytest

from foldgraph.channels import EphemeralValue, Topic, UntrackedValue
from foldgraph.errors import EmptyInputError, NodeInterrupt, StateWarning, UnstorableValueError
from foldgraph.graph import END, START, StateGraph
from foldgraph.types import Command, Overwrite, Send, interrupt
from tests.support import (
    AT_ONCE,
    Log,
    ask,
    chain,
    fail,
    flaky,
    mark,
    parallel,
    raises,
    single,
    write,
)


def form(state):
    return {"log": [interrupt("name?"), interrupt("age?")]}


def ids(result):
    return {question.value: question.id for question in result["__interrupt__"]}


def test_a_pause_shows_its_question_and_the_node_restarts_from_its_top(thread_of):
    calls = []
    thread = thread_of(chain(Log, a=mark("a", calls), b=lambda s: calls.append("b") or ask("?")(s)))
    out, state = thread.invoke({}), thread.state()
    assert out == {"log": ["a"], "__interrupt__": list(state.interrupts)}
    assert (state.next, state.tasks[0].interrupts) == (("b",), state.interrupts)
    assert thread.invoke(None) == out
    assert thread.answer("yes") == {"log": ["a", "yes"]}
    assert (calls, thread.questions) == (["a", "b", "b", "b"], [])


def test_every_value_is_an_answer(thread_of):
    thread = thread_of(single(Log, ask("?")))
    answers = [False, 0, "", [], {}, None, (1,), {"approve": True}, {1: 2}]
    for answer in answers:
        thread.invoke({})
        thread.answer(answer)
    assert thread.log == answers


def test_a_dict_whose_keys_look_like_ids_can_be_given_by_id(thread_of):
    thread = thread_of(single(Log, ask("?")))
    answer = {"0123456789abcdef" * 2: "keep"}
    assert thread.answer({ids(thread.invoke({}))["?"]: answer}) == {"log": [answer]}


def test_answers_match_calls_by_position(thread_of):
    thread = thread_of(single(Log, form))
    first, second = ids(thread.invoke({})), ids(thread.answer("Ada"))
    assert first["name?"] != second["age?"]
    assert thread.questions == ["age?"]
    assert thread.answer(36) == {"log": ["Ada", 36]}


def test_a_loop_asks_anew_in_each_round(thread_of):
    builder = single(Log, ask("?"))
    thread = thread_of(builder.add_conditional_edges("a", lambda s: END if s["log"][-1] else "a"))
    assert ids(thread.invoke({})) != ids(thread.answer(False))
    assert thread.answer(True) == {"log": [False, True]}


def test_an_answer_sent_again_by_id_does_not_answer_the_next_question(thread_of):
    thread = thread_of(single(Log, form))
    answer = {ids(thread.invoke({}))["name?"]: "Ada"}
    thread.answer(answer)
    with pytest.warns(StateWarning, match="was not used"):
        assert list(ids(thread.answer(answer))) == ["age?"]


def test_parallel_questions_are_answered_by_id_some_at_a_time(thread_of):
    calls = []
    thread = thread_of(parallel(Log, q=ask("q"), p=ask("p"), done=mark("done", calls)))
    out = thread.invoke({})
    assert (out["log"], list(ids(out))) == (["done"], ["p", "q"])
    with raises(RuntimeError, *ids(out).values()):
        thread.answer("which?")
    assert ids(thread.answer({ids(out)["q"]: "Q"})) == {"p": ids(out)["p"]}
    assert (thread.state().next, thread.log) == (("p",), ["done", "Q"])
    assert (thread.answer("P"), calls) == ({"log": ["done", "P", "Q"]}, ["done"])


def test_equal_sends_ask_separately(thread_of):
    builder = StateGraph(Log).add_node("w", ask("?"))
    thread = thread_of(builder.add_conditional_edges(START, lambda state: [Send("w", 0)] * 3))
    asked = thread.invoke({})["__interrupt__"]
    assert thread.answer({each.id: n for n, each in enumerate(asked)}) == {"log": [0, 1, 2]}


def test_a_router_and_an_error_handler_may_ask(thread_of):
    builder = single(Log, mark("a")).add_conditional_edges("a", lambda s: interrupt("where?"))
    thread = thread_of(builder.add_node("b", fail(ValueError()), error_handler=ask("now what?")))
    thread.invoke({})
    assert list(ids(thread.answer("b"))) == ["now what?"]
    assert thread.answer("skip") == {"log": ["a", "skip"]}


def test_a_retry_gets_the_same_answer_unedited(thread_of):
    finish = flaky(lambda answer: {"log": answer}, ConnectionError())

    def node(state):
        answer = interrupt("?")
        answer.append("edited")
        return finish(answer)

    thread = thread_of(single(Log, node, retry_policy=AT_ONCE))
    thread.invoke({})
    assert thread.answer(["yes"]) == {"log": ["yes", "edited"]}


def test_an_answer_whose_node_failed_is_kept_until_it_is_replaced(thread_of):
    thread = thread_of(single(Log, lambda state: {"log": [interrupt("a"), 6 // interrupt("b")]}))
    thread.invoke({})
    thread.answer("first")
    for given in (Command(resume=0), None):
        with pytest.raises(ZeroDivisionError):
            thread.invoke(given)
        assert thread.questions == ["b"]
    assert thread.answer(2) == {"log": ["first", 3]}


def test_a_response_schema_is_shown_and_enforced(thread_of):
    class Approval(pydantic.BaseModel):
        amount: int

    thread = thread_of(single(Log, lambda s: {"log": [interrupt("?", response_schema=Approval)]}))
    thread.invoke({})
    assert thread.state().interrupts[0].response_schema == Approval.model_json_schema()
    with raises(pydantic.ValidationError, "amount"):
        thread.answer({"amount": "lots"})
    assert thread.answer({"amount": "5"}) == {"log": [Approval(amount=5)]}


def test_an_answer_that_cannot_be_stored_is_refused_and_the_question_stays(thread_of):
    thread = thread_of(single(Log, ask("?")))
    thread.invoke({})
    with raises(UnstorableValueError, "answer"):
        thread.answer(threading.Lock())
    assert thread.answer("yes") == {"log": ["yes"]}


def test_a_question_that_cannot_be_stored_names_its_node(thread_of):
    thread = thread_of(single(Log, ask(threading.Lock())))
    with raises(UnstorableValueError, "'a'", "interrupt"):
        thread.invoke({})
    assert thread.state().next == ("a",)


def test_an_answer_may_come_with_an_update_and_a_goto(thread_of):
    builder = single(Log, lambda state: {"log": [(*state["log"], interrupt(1), interrupt(2))]})
    thread = thread_of(builder.add_node("b", mark("b")))
    thread.invoke({})
    thread.invoke(Command(resume="x", update={"log": ["edit"]}, goto="b"))
    assert thread.log == ["edit", "b"]
    assert thread.answer("y") == {"log": ["edit", ("edit", "x", "y"), "b"]}


def test_an_answer_for_an_unknown_thread_runs_nothing(thread_of):
    thread = thread_of(single(Log, mark("a")))
    with raises(EmptyInputError, "'t'", "does not exist"):
        thread.answer("yes")
    assert thread.history() == []


def test_an_answer_for_a_finished_thread_is_reported(thread_of):
    thread = thread_of(single(Log, ask("?")))
    thread.invoke({})
    thread.answer("yes")
    with pytest.warns(StateWarning, match="no interrupt"):
        assert thread.answer("yes") == {"log": ["yes"]}


def test_without_a_saver_a_run_pauses_but_cannot_resume():
    graph = single(Log, ask("?")).compile()
    assert list(ids(graph.invoke({}))) == ["?"]
    with raises(RuntimeError, "checkpointer"):
        graph.invoke(Command(resume="yes"))


def test_new_input_drops_the_question_and_keeps_what_was_shown(thread_of):
    thread = thread_of(parallel(Log, a=mark("a"), b=ask("?")))
    thread.invoke({"log": [1]})
    with pytest.warns(StateWarning, match="node 'b' was waiting"):
        assert thread.invoke({"log": [2]})["log"] == [1, "a", 2, "a"]


def test_breakpoints_pause_before_and_after_nodes(thread_of):
    builder = chain(Log, a=mark("a"), b=mark("b"), c=mark("c"))
    thread = thread_of(builder, interrupt_after=["a"], interrupt_before=["c"])
    assert thread.stream({}) == [{"a": {"log": ["a"]}}, {"__interrupt__": ()}]
    assert (thread.invoke(None), thread.state().next) == ({"log": ["a", "b"]}, ("c",))
    assert thread.invoke(None) == {"log": ["a", "b", "c"]}


def test_a_run_may_set_its_own_breakpoints(thread_of):
    thread = thread_of(single(Log, mark("a")).add_edge("a", "a"))
    logs = [
        thread.invoke(given, interrupt_before="*")["log"] for given in ({"log": []}, None, None)
    ]
    assert logs == [[], ["a"], ["a", "a"]]


def test_a_node_interrupt_pauses_until_the_state_satisfies_it(thread_of):
    def node(state):
        if not state["log"]:
            raise NodeInterrupt("empty")

    thread = thread_of(single(Log, node))
    assert list(ids(thread.invoke({}))) == thread.questions == ["empty"]
    thread.edit({"log": ["filled"]})
    assert thread.invoke(None) == {"log": ["filled"]}


def test_parallel_node_interrupts_are_all_listed(thread_of):
    thread = thread_of(parallel(Log, a=fail(NodeInterrupt("a")), b=fail(NodeInterrupt("b"))))
    assert list(ids(thread.invoke({}))) == thread.questions == ["a", "b"]


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("mode", ["updates", "values"])
def test_a_question_may_be_answered_from_inside_the_streams_loop(saver, nested, mode):
    node = single(Log, ask("?")).compile() if nested else ask("?")
    graph, config = single(Log, node).compile(saver), {"configurable": {"thread_id": "t"}}
    for _, chunk in graph.stream({}, config, stream_mode=mode, subgraphs=True):
        if "__interrupt__" in chunk:
            graph.invoke(Command(resume="yes"), config)
            break
    assert graph.get_state(config).values == {"log": ["yes"]}


def test_each_kind_of_write_survives_a_siblings_pause(thread_of):
    class State(Log):
        brief: Annotated[str, EphemeralValue]
        topic: Annotated[list, Topic(str)]
        client: Annotated[object, UntrackedValue]

    first = write(log=Overwrite(["set"]), brief="b", topic="t", client=threading.Lock())
    builder = parallel(State, a=first, b=ask("?")).add_node(
        "c", lambda s: {"log": [interrupt(1), s]}
    )
    thread = thread_of(builder.add_edge("a", "c"))
    thread.invoke({"log": ["in"]})
    thread.answer("beaten")
    seen = {"log": ["set"], "brief": "b", "topic": ["t"]}
    assert thread.answer(1) == {"log": ["set", 1, seen]}
