import itertools
import operator
from typing import Annotated

import pydantic
import pytest

from foldgraph.errors import EmptyInputError, GraphRecursionError
from foldgraph.graph import START, Annotation, Limits
from foldgraph.types import Send
from tests.support import Conversation, Log, ask, chain, grow, mark, raises, single, write


def two_steps(calls=None):
    return chain(Log, a=mark("a", calls), b=mark("b", calls))


def outline(history):
    """Oldest first."""
    return [(each.metadata["step"], each.metadata["source"], each.next) for each in history][::-1]


def test_steps_are_numbered_from_the_input_and_across_runs(thread_of):
    thread = thread_of(single(Log, mark("a")))
    thread.invoke({"log": [1]})
    assert thread.invoke({"log": [2]}) == {"log": [1, "a", 2, "a"]}
    history = thread.history()
    assert outline(history) == [
        (-1, "input", (START,)),
        (0, "loop", ("a",)),
        (1, "loop", ()),
        (2, "input", (START,)),
        (3, "loop", ("a",)),
        (4, "loop", ()),
    ]
    assert [len(each.values["log"]) for each in history] == [4, 3, 2, 2, 1, 0]
    assert [each.parent_config for each in history] == [e.config for e in history[1:]] + [None]
    assert history[0] == thread.state()
    assert [thread.state(at=each.config) for each in history] == history


def test_history_shows_what_each_task_wrote(thread_of):
    thread = thread_of(two_steps())
    thread.invoke({"log": [1]})
    results = [task.result for each in thread.history() for task in each.tasks]
    assert results == [{"log": ["b"]}, {"log": ["a"]}, {"log": [1]}]


def test_history_is_filtered_and_paged(thread_of):
    thread = thread_of(two_steps())
    for turn in range(12):
        thread.invoke({}, at=thread.config | {"metadata": {"turn": turn}})
    history = thread.history()
    assert [each.metadata["step"] for each in history] == list(range(46, -2, -1))
    assert thread.history(limit=3, before=history[9].config) == history[10:13]
    assert thread.history(filter={"turn": 0, "source": "loop"}, limit=2) == history[-4:-2]
    assert thread.history(limit=0) == []


def test_an_unknown_thread_is_empty_and_threads_are_separate(thread_of):
    thread = thread_of(two_steps())
    thread.invoke({})
    other = Conversation(thread.api, thread.graph, "other")
    assert (other.state().values, other.state().next, other.history()) == ({}, (), [])
    with raises(EmptyInputError, "'other'"):
        other.invoke(None)


def test_none_does_nothing_on_a_finished_thread(thread_of):
    thread = thread_of(two_steps())
    out, history = thread.invoke({}), thread.history()
    assert (thread.invoke(None), thread.history()) == (out, history)


def test_a_thread_needs_a_saver_and_an_id(saver):
    graph = two_steps().compile()
    with raises(ValueError, "InMemorySaver"):
        graph.get_state({"configurable": {"thread_id": 1}})
    graph.checkpointer = saver
    with raises(ValueError, "thread_id"):
        graph.invoke({})
    graph.invoke({}, {"configurable": {"thread_id": 1}})
    assert graph.get_state({"configurable": {"thread_id": "1"}}).values == {"log": ["a", "b"]}


def test_editing_a_result_or_a_snapshot_changes_nothing_stored(thread_of):
    thread = thread_of(single(Log, lambda state: {"log": [{"n": 1}]}))
    thread.invoke({})["log"][0]["n"] = 2
    thread.state().values["log"][0]["n"] = 3
    assert thread.log == [{"n": 1}]


def test_an_edit_in_place_reaches_later_checkpoints_only(thread_of):
    def edit(state):
        state["log"][0]["n"] += 1

    thread = thread_of(chain(Log, a=lambda state: {"log": [{"n": 1}]}, b=edit))
    assert thread.invoke({}) == thread.state().values == {"log": [{"n": 2}]}
    assert thread.before("b").values == {"log": [{"n": 1}]}


def test_a_mutating_reducer_leaves_history_alone(thread_of):
    schema = Annotation.Root({"log": Annotation(reducer=grow)})
    thread = thread_of(chain(schema, a=mark("a"), b=mark("b")))
    thread.invoke({"log": []})
    assert [each.values.get("log") for each in thread.history()] == [["a", "b"], ["a"], [], None]


def test_defaults_and_validators_act_once_per_thread(thread_of):
    numbers = itertools.count()

    class State(pydantic.BaseModel):
        ticket: int = pydantic.Field(default_factory=lambda: next(numbers))
        cents: Annotated[int, pydantic.AfterValidator(lambda euros: euros * 100)] = 0
        credits: Annotated[int, operator.add] = 10

    thread = thread_of(single(State, write(credits=-1)))
    first = thread.invoke({"cents": 2})
    thread.edit({"credits": -1})
    assert thread.invoke({}) == {"ticket": first["ticket"], "cents": 200, "credits": 7}


def test_a_replay_forks_reruns_and_becomes_the_head(thread_of):
    calls = []
    thread = thread_of(two_steps(calls))
    thread.invoke({})
    earlier, point = thread.history(), thread.before("b")
    assert thread.invoke(None, at=point.config) == {"log": ["a", "b"]}
    head, fork, *rest = thread.history()
    assert (calls, rest) == (["a", "b", "b"], earlier)
    assert (fork.metadata["source"], fork.parent_config) == ("fork", point.config)
    assert head == thread.state()


def test_a_replay_asks_again_and_takes_a_new_answer(thread_of):
    thread = thread_of(chain(Log, a=mark("a"), b=ask("?")))
    thread.invoke({})
    thread.answer("first")
    assert thread.invoke(None, at=thread.before("b").config)["__interrupt__"][0].value == "?"
    assert thread.answer("second") == {"log": ["a", "second"]}


def test_a_replay_of_the_input_checkpoint_and_of_sends_has_their_data(thread_of):
    builder = single(Log, mark("a")).add_node("w", lambda arg: {"log": [arg]})
    thread = thread_of(builder.add_conditional_edges("a", lambda s: [Send("w", (1,))] * 2))
    out = thread.invoke({"log": ["in"]})
    for point in thread.history():
        assert thread.invoke(None, at=point.config) == out


def test_new_input_at_an_old_checkpoint_branches_from_it(thread_of):
    thread = thread_of(single(Log, mark("a")))
    thread.invoke({"log": [1]})
    point = thread.state().config
    thread.invoke({"log": [2]})
    assert thread.invoke({"log": [3]}, at=point)["log"] == thread.log == [1, "a", 3, "a"]


def test_a_resume_gets_two_steps_more_than_the_limit(thread_of):
    thread = thread_of(single(Log, mark("a")).add_edge("a", "a"))
    for given, total in (({}, 3), (None, 8)):
        with pytest.raises(GraphRecursionError):
            thread.invoke(given, at=thread.config | {"recursion_limit": 3})
        assert (len(thread.log), thread.state().next) == (total, ("a",))


def test_limits_count_anew_in_each_run(thread_of):
    thread = thread_of(single(Log, mark("a")).add_edge("a", "a"), limits=Limits(visits={"a": 2}))
    for given, total in (({}, 2), (None, 4)):
        with pytest.raises(GraphRecursionError):
            thread.invoke(given)
        assert len(thread.log) == total


def test_new_input_empties_a_half_filled_join(thread_of):
    builder = single(Log, mark("a")).add_node("b", mark("b")).add_node("c", mark("c"))
    builder.add_node("z", mark("z")).add_edge(["b", "c"], "z")
    builder.add_conditional_edges("a", lambda state: state["log"][-2])
    thread = thread_of(builder, ignore=["half-filled-join"])
    thread.invoke({"log": ["b"]})
    assert "z" not in thread.invoke({"log": ["c"]})["log"]


def test_the_checkpoints_stream_is_the_history(thread_of):
    thread = thread_of(two_steps())
    chunks = thread.stream({}, stream_mode="checkpoints")
    assert [(c["config"], c["values"], c["metadata"], tuple(c["next"])) for c in chunks] == [
        (each.config, each.values, each.metadata, each.next) for each in reversed(thread.history())
    ]


def test_the_debug_stream_wraps_checkpoints_and_tasks(thread_of):
    chunks = thread_of(single(Log, mark("a"))).stream({}, stream_mode="debug")
    assert [(chunk["step"], chunk["type"]) for chunk in chunks] == [
        (-1, "checkpoint"),
        (0, "checkpoint"),
        (1, "task"),
        (1, "task_result"),
        (1, "checkpoint"),
    ]


def test_plain_config_values_are_stored_but_context_and_underscored_names_are_not(thread_of):
    thread = thread_of(single(Log, mark("a")))
    config = {"configurable": {"thread_id": "t", "user": "ada", "__key": "secret"}}
    thread.invoke({}, at=config, context={"key": "secret"})
    assert thread.state().metadata["user"] == "ada"
    assert "secret" not in repr(thread.history())
