"""The state of subgraphs that no node's code names: a factory's, a dict's and a tool's."""

import pytest

from foldgraph.checkpoint.memory import InMemorySaver
from foldgraph.graph import MessagesState
from foldgraph.prebuilt import ToolNode
from tests.prebuilt.scripted import asks, call
from tests.support import Conversation, Log, api, ask, chain, mark, parallel, raises, single

__all__ = ["api"]


def worker(name="prepare", **options):
    return chain(Log, **{name: mark(name), f"{name}d": ask("ok?")}).compile(**options)


def paused(api, node, schema=Log, given=None):
    talk = Conversation(api, single(schema, node).compile(InMemorySaver()))
    talk.invoke(given or {"log": []})
    return talk, talk.state(subgraphs=True).tasks[0].state


def work():
    """Work."""
    return str(WORKERS["one"].invoke({"log": []}))


WORKERS = {"one": worker()}


@pytest.mark.parametrize(
    "node",
    [
        lambda state: WORKERS["one"].invoke(state),
        lambda state: worker().invoke(state),
        lambda state: worker(checkpointer=True).invoke(state),
        lambda state: worker().invoke(single(Log, lambda _: None).compile().invoke(state)),
    ],
)
def test_state_and_history(api, node):
    talk, inner = paused(api, node)
    assert (inner.values, inner.next) == ({"log": ["prepare"]}, ("prepared",))
    assert inner.interrupts == inner.tasks[0].interrupts == talk.state().interrupts
    talk.answer("yes")
    place = {**inner.config["configurable"], "checkpoint_id": None}
    history = talk.history(at={"configurable": place})
    assert [each.values["log"] for each in history[:3]] == [["prepare", "yes"], ["prepare"], []]
    assert history[1].tasks[0].result == {"log": ["yes"]}
    assert talk.state(at=history[1].config).next == ("prepared",)


@pytest.mark.parametrize("count", [1, 2])
def test_a_subgraph_of_a_tool(api, count):
    calls = [call("work", str(number)) for number in range(count)]
    _, inner = paused(api, ToolNode([work]), MessagesState, {"messages": [asks(*calls)]})
    assert (inner.values, inner.next) == ({"log": ["prepare"]}, ("prepared",))


def test_a_partly_done_step_and_a_subgraph_below_it(api):
    def middle():
        return parallel(Log, done=mark("done"), deeper=lambda s: worker().invoke(s)).compile()

    _, inner = paused(api, lambda state: middle().invoke(state))
    deeper, done = inner.tasks
    assert (inner.next, done.result) == (("deeper",), {"log": ["done"]})
    assert deeper.state.next == ("prepared",)


def test_of_two_graphs_that_a_node_names_the_one_that_ran_is_read_and_edited(api):
    first, second = worker("bake"), worker("brew")
    talk, inner = paused(api, lambda state: (first if state["log"] else second).invoke(state))
    talk.edit({"log": ["note"]}, at=inner.config)
    assert talk.answer("yes") == {"log": ["brew", "note", "yes"]}


def test_an_edit_needs_the_graph(api):
    talk, inner = paused(api, lambda state: WORKERS["one"].invoke(state))
    with raises(ValueError, "can be read but not edited", "Command(resume"):
        talk.edit({"log": ["note"]}, at=inner.config)


def test_a_node_that_called_no_graph_has_no_state(api):
    assert paused(api, ask("ok?"))[1] is None
