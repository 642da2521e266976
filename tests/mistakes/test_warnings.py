"""Mistakes that every run reports, and the correct programs that look like them."""

import copy
import functools
import operator
import warnings
from dataclasses import dataclass, field
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage
from pydantic import BaseModel, computed_field

from foldgraph.checkpoint.memory import InMemorySaver
from foldgraph.errors import GraphBubbleUp, GraphRecursionError, LimitExceededError, StateWarning
from foldgraph.func import entrypoint, task
from foldgraph.graph import END, START, Limits, MessagesState, StateGraph
from foldgraph.reducers import append_unique, keep_last
from foldgraph.types import Command, Overwrite, RetryPolicy, interrupt
from tests.support import Log, mark, raises, single

THREAD = {"configurable": {"thread_id": "1"}}


class State(TypedDict, total=False):
    log: Annotated[list, operator.add]
    calls: Annotated[int, operator.add]
    note: str


def chain(schema=State, /, **nodes):
    return StateGraph(schema).add_sequence(list(nodes.items())).set_entry_point(next(iter(nodes)))


def reported(action):
    """The result of `action`, and the name, node and key of each warning."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = action()
    return result, [(each.message.name, each.message.node, each.message.key) for each in caught]


@dataclass
class Data:
    log: Annotated[list, operator.add] = field(default_factory=list)


class Model(BaseModel):
    log: Annotated[list, operator.add] = []


def extend_log(state, item="new"):
    return {"log": [*state["log"], item]}


class Extends:
    def __call__(self, state):
        return {"log": [*state["log"], "new"]}


@pytest.mark.parametrize(
    ("schema", "node"),
    [
        (State, lambda state: state),
        (State, lambda state: {**state, "note": "x"}),
        (State, lambda state: {"log": state["log"]}),
        (State, lambda state: {"log": [*state["log"], "new"]}),
        (State, lambda state: Command(update={"log": [*state.get("log"), "new"]})),
        (State, Extends()),
        (State, functools.partial(extend_log, item="other")),
        (State, lambda state: extend_log(state)),
        (State, lambda state: copy.deepcopy(state)),
        (Model, lambda state: state.model_dump()),
        (Data, lambda state: state),
        (Model, lambda state: state),
        (Model, lambda state: {"log": [*state.log, "new"]}),
    ],
)
def test_handing_the_state_back_doubles_it_and_warns(schema, node):
    result, found = reported(lambda: chain(schema, a=node).compile().invoke({"log": ["old"]}))
    assert result["log"][:2] == ["old", "old"]
    assert found == [("state-echo", "a", "log")]


def test_a_counter_that_is_handed_back_warns():
    result, found = reported(lambda: chain(a=lambda state: state).compile().invoke({"calls": 3}))
    assert (result["calls"], found) == (6, [("state-echo", "a", "calls")])


def test_a_window_that_hides_the_doubling_still_warns():
    class Window(TypedDict):
        log: Annotated[list, keep_last(3)]

    app = chain(Window, a=lambda state: state).compile()
    assert reported(lambda: app.invoke({"log": [1, 2]}))[1] == [("state-echo", "a", "log")]


def test_writing_the_same_thing_again_is_no_echo():
    def tick(state):
        return {"log": ["tick"], "calls": 1, "note": f"after {len(state['log'])}"}

    def longer(state):
        return {"log": ["tick", "tick", "tick", "tock"]}

    result = chain(a=tick, b=tick, c=longer).compile().invoke({})
    assert (len(result["log"]), result["calls"]) == (6, 2)


@pytest.mark.parametrize("reducer", [append_unique, lambda old, new: sorted({*old, *new})])
def test_a_reducer_that_absorbs_repeats_gets_no_warning(reducer):
    schema = TypedDict("schema", {"log": Annotated[list, reducer]})  # noqa: UP013
    assert chain(schema, a=lambda state: state).compile().invoke({"log": ["x"]}) == {"log": ["x"]}


def test_a_subgraph_that_shares_messages_gets_no_warning():
    child = chain(MessagesState, reply=lambda state: {"messages": [AIMessage("hi")]}).compile()
    result = chain(MessagesState, a=child, b=child).compile().invoke({"messages": ["hello"]})
    assert len(result["messages"]) == 3


def test_a_subgraph_echoes_as_a_node_and_when_called():
    child = chain(inner=lambda state: {"log": ["new"], "calls": 1}).compile()
    for node in (child, lambda state: child.invoke(state)):
        app = chain(sub=node).compile()
        result, found = reported(lambda app=app: app.invoke({"log": ["old"], "calls": 5}))
        assert result == {"log": ["old", "old", "new"], "calls": 11}
        assert found == [("state-echo", "sub", "log"), ("state-echo", "sub", "calls")]


def test_a_subgraph_that_was_not_given_the_key_does_not_echo():
    child = chain(inner=lambda state: {"log": ["x"]}).compile()
    app = chain(a=lambda state: child.invoke({}), b=lambda state: child.invoke({})).compile()
    assert app.invoke({})["log"] == ["x", "x"]


def as_changes(child):
    return StateGraph(State).add_node("sub", child, merge="changes").set_entry_point("sub")


def test_merge_changes_passes_up_each_write_and_the_last_plain_value():
    child = chain(
        a=lambda state: {"log": ["a"], "calls": 1, "note": "first"},
        b=lambda state: {"log": ["b"], "calls": 1, "note": "last"},
    )
    result = as_changes(child.compile()).compile().invoke({"log": ["old"], "calls": 5})
    assert result == {"log": ["old", "a", "b"], "calls": 7, "note": "last"}


def test_merge_changes_keeps_an_overwrite_and_what_follows_it():
    child = chain(a=lambda state: {"log": Overwrite(["a"])}, b=lambda state: {"log": ["b"]})
    assert as_changes(child.compile()).compile().invoke({"log": ["old"]})["log"] == ["a", "b"]


def test_merge_changes_survives_a_pause():
    child = chain(a=lambda state: {"log": ["a"]}, b=lambda state: {"log": [interrupt("?")]})
    app = as_changes(child.compile()).compile(InMemorySaver())
    app.invoke({"log": ["old"]}, THREAD)
    assert app.invoke(Command(resume="b"), THREAD)["log"] == ["old", "a", "b"]


def test_merge_changes_is_for_subgraphs():
    with pytest.raises(ValueError, match="for a subgraph"):
        as_changes(lambda state: state)


def test_a_half_filled_join_names_who_is_missing():
    graph = chain(left=lambda state: None).add_node("right", print).add_node("merge", print)
    with pytest.warns(StateWarning, match="'merge' still waited for 'right'.*defer=True"):
        graph.add_edge(["left", "right"], "merge").compile().invoke({})


def test_a_pause_with_a_half_filled_join_is_no_mistake():
    graph = chain(first=lambda state: None, ask=lambda state: {"note": interrupt("?")})
    graph.add_node("merge", lambda state: {"log": ["merged"]}).add_edge(["first", "ask"], "merge")
    app = graph.compile(InMemorySaver())
    app.invoke({}, THREAD)
    assert app.invoke(Command(resume="yes"), THREAD)["log"] == ["merged"]


def test_a_swallowed_interrupt_warns_and_a_reraised_one_does_not():
    def swallows(state):
        try:
            return {"note": interrupt("sure?")}
        except Exception:
            return {"note": "fallback"}

    def reraises(state):
        try:
            return {"note": interrupt("sure?")}
        except GraphBubbleUp:
            raise

    result, found = reported(lambda: chain(a=swallows).compile().invoke({}))
    assert (result["note"], found) == ("fallback", [("swallowed-interrupt", "a", None)])
    assert "__interrupt__" in chain(a=reraises).compile().invoke({})


def test_swallowing_a_subgraphs_interrupt_warns():
    child = chain(ask=lambda state: {"note": interrupt("sure?")}).compile()

    def swallows(state):
        try:
            return child.invoke({})
        except Exception:
            return None

    app = chain(a=swallows).compile()
    assert reported(lambda: app.invoke({}))[1] == [("swallowed-interrupt", "a", None)]


def test_new_input_that_drops_a_question_warns_unless_it_was_cleared():
    app = chain(ask=lambda state: {"note": interrupt("sure?")}).compile(InMemorySaver())
    app.invoke({}, THREAD)
    assert reported(lambda: app.invoke({}, THREAD))[1] == [("dropped-interrupt", "ask", None)]
    app.update_state(THREAD, None, as_node=END)
    assert "__interrupt__" in app.invoke({}, THREAD)


def test_in_strict_mode_new_input_leaves_the_question_pending():
    graph = chain(ask=lambda state: {"note": interrupt("sure?")})
    app = graph.compile(InMemorySaver(), strict=True)
    app.invoke({}, THREAD)
    with pytest.raises(StateWarning, match="dropped-interrupt"):
        app.invoke({}, THREAD)
    assert app.invoke(Command(resume="yes"), THREAD)["note"] == "yes"


def misspells(state):
    return {"nte": "x"}


def test_a_warning_comes_once_and_points_at_the_node():
    app = chain(a=misspells).compile()
    with pytest.warns(StateWarning, match="node 'a' wrote 'nte'; did you mean 'note'") as caught:
        app.batch([{}], {"max_concurrency": 1})
        app.invoke({})
    [warning] = caught
    assert (warning.filename, warning.lineno) == (__file__, misspells.__code__.co_firstlineno)


def test_silencing_by_name():
    def commented(state):  # foldgraph: ignore[unknown-key]
        return {"nte": "x"}

    child = chain(a=misspells).compile()
    assert chain(a=commented).compile(strict=True).invoke({"note": "n"})["note"] == "n"
    assert chain(sub=child).compile(ignore=["unknown-key"]).invoke({"note": "n"})["note"] == "n"
    with pytest.raises(ValueError, match="did you mean 'unknown-key'"):
        chain(a=misspells).compile(ignore=["unknown_key"])


def test_strict_mode_comes_from_the_environment_and_reaches_subgraphs(monkeypatch):
    child = chain(a=misspells).compile()
    monkeypatch.setenv("FOLDGRAPH_STRICT", "1")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        with pytest.raises(StateWarning):
            chain(sub=child).compile().invoke({})
        assert chain(sub=child).compile(strict=False).invoke({"note": "n"})["note"] == "n"


def test_a_strict_error_is_neither_retried_nor_handled():
    calls = []
    graph = StateGraph(State).set_entry_point("a")
    graph.add_node(
        "a",
        lambda state: calls.append(1) or {"nte": 1},
        retry_policy=RetryPolicy(initial_interval=0, jitter=False),
        error_handler=lambda state: {"note": "handled"},
    )
    with pytest.raises(StateWarning):
        graph.compile(strict=True).invoke({})
    assert calls == [1]


def test_a_bloating_state_stops_before_it_is_stored():
    graph = chain(grow=lambda state: {"log": ["x" * 400], "note": "small"}).add_edge("grow", "grow")
    app = graph.compile(InMemorySaver(), limits=Limits(state_bytes=1000))
    with pytest.raises(
        LimitExceededError, match=r"largest keys are 'log' \(1,2\d\d bytes\), 'note'"
    ):
        app.invoke({}, THREAD)
    assert len(app.get_state(THREAD).values["log"]) == 2


@pytest.mark.parametrize("limits", [None, Limits(visits={"think": 10})])
def test_a_runaway_loop_says_which_keys_stopped_changing(limits):
    class Agent(TypedDict):
        pending: list
        rounds: int

    graph = StateGraph(Agent).add_edge(START, "think").add_edge("think", "act")
    graph.add_node("think", lambda state: {"pending": ["search"], "rounds": state["rounds"] + 1})
    graph.add_node("act", lambda state: None).add_edge("act", "think")
    with pytest.raises(GraphRecursionError) as caught:
        graph.compile(limits=limits).invoke({"rounds": 0}, {"recursion_limit": 500})
    assert "think -> act -> think" in str(caught.value)
    assert "stopped changing: 'pending' = ['search']. " in str(caught.value)


def test_returning_a_bare_message_is_one_warning_with_the_fix():
    app = chain(MessagesState, a=lambda state: AIMessage("hi")).compile()
    with pytest.warns(
        StateWarning, match="returned an object of type AIMessage.*{'messages': ...}"
    ) as caught:
        app.invoke({})
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("node", "note"),
    [
        (lambda state: state.note, "write state['note']"),
        (lambda state: state["nte"], "mean 'note'"),
    ],
)
def test_a_wrong_way_to_read_a_key_is_explained(node, note):
    with pytest.raises((AttributeError, KeyError)) as caught:
        chain(a=node).compile().invoke({"note": "n"})
    assert note in caught.value.__notes__[0]


@pytest.mark.parametrize(
    ("node", "found"),
    [
        (lambda state: {"calls": state["calls"] + 1}, [("state-echo", "a", "calls")]),
        (lambda state: {"calls": state.get("calls", 0) + 1}, [("state-echo", "a", "calls")]),
        (lambda state: {"calls": state["calls"] + 1, "note": ""}, [("state-echo", "a", "calls")]),
        (lambda state: {"calls": len(dict(enumerate("ab", state["calls"] + 1)))}, []),
        (lambda state: {"calls": 2 if state["calls"] else 0}, []),
        (lambda state: {"calls": len(state) + 0, "note": str(state["calls"] + 5)}, []),
        (lambda state: {"calls": 1, "note": str(state["calls"] + 1)}, []),
    ],
)
def test_counting_up_a_key_that_adds(node, found):
    assert reported(lambda: chain(a=node).compile().invoke({"calls": 1}))[1] == found


@pytest.mark.parametrize(
    ("node", "found"),
    [
        (
            lambda state: Command(graph=Command.PARENT, update={"log": state["log"] + ["b"]}),
            [("state-echo", "child", "log")],
        ),
        (lambda state: Command(graph=Command.PARENT, update={"log": ["a", "b"]}), []),
        (lambda state: state["log"] and Command(graph=Command.PARENT, update={"log": ["a"]}), []),
    ],
)
def test_a_handoff_that_repeats_the_list(node, found):
    graph = chain(child=chain(a=node).compile()).compile()
    assert reported(lambda: graph.invoke({"log": ["a"]}))[1] == found


def test_an_edit_with_a_snapshots_values():
    graph = chain(a=lambda state: None).compile(InMemorySaver())
    graph.invoke({"log": ["a", "b"]}, THREAD)
    assert reported(lambda: graph.update_state(THREAD, {"log": ["a"]}))[1] == []
    found = reported(lambda: graph.update_state(THREAD, graph.get_state(THREAD).values))[1]
    assert found == [("state-echo", "a", "log")]


def test_a_misspelt_attribute_of_a_returned_dataclass():
    @dataclass
    class Order:
        total: int = 0

    def node(state):
        state.totl = state.scratch = 1
        return state

    graph = chain(Order, a=node).compile()
    assert reported(lambda: graph.invoke({}))[1] == [("unknown-key", "a", "totl")]


def test_a_dumped_computed_field_is_no_unknown_key():
    class Text(BaseModel):
        text: str

        @computed_field
        def size(self) -> int:
            return len(self.text)

    graph = chain(Text, a=lambda state: state.model_dump()).compile()
    assert reported(lambda: graph.invoke(Text(text="a").model_dump())) == ({"text": "a"}, [])


def test_new_input_drops_an_entrypoints_question():
    workflow = entrypoint(InMemorySaver())(lambda given: interrupt("ok?"))
    workflow.invoke(1, THREAD)
    [(name, _, _)] = reported(lambda: workflow.invoke(2, THREAD))[1]
    assert name == "dropped-interrupt"


def test_catching_the_first_of_several_task_errors_is_enough():
    @entrypoint()
    def workflow(given):
        futures = [task(lambda: 1 / 0)() for _ in range(2)]
        try:
            return [each.result() for each in futures]
        except ZeroDivisionError:
            return "fallback"

    assert reported(lambda: workflow.invoke(1)) == ("fallback", [])


def test_an_empty_list_under_a_foreign_name_in_the_input_is_no_mistake():
    graph = single(Log, mark("a")).compile()
    assert graph.invoke({"tools": []}) == {"log": ["a"]}
    for given in {"tools": ["search"]}, {"logs": []}:
        with raises(StateWarning, *given):
            graph.invoke(given)
