"""What a live node gets from the tools that it calls: their errors, pauses, writes and agents."""

import operator
import threading
from typing import Annotated

import pytest
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from pydantic import BaseModel, field_validator
from pydantic_core import PydanticCustomError

from foldgraph import analysis, deploy
from foldgraph.checkpoint.memory import InMemorySaver
from foldgraph.func import task
from foldgraph.graph import MessagesState
from foldgraph.prebuilt import ToolNode, ToolRuntime, create_react_agent
from foldgraph.types import interrupt
from tests.deploy.scripted import Scripted
from tests.support import Conversation, raises, single


def calling(name, *arguments):
    calls = [{"name": name, "args": each, "id": f"c{n}"} for n, each in enumerate(arguments)]
    return {"messages": [AIMessage("", tool_calls=calls)]}


def recorded(api, builder, given):
    thread = Conversation(api, builder.compile(InMemorySaver(), record=True))
    thread.invoke(given)
    return thread


def replayed(thread, live="*", graph=None):
    return deploy.replay(graph or thread.graph, thread.graph.checkpointer, "t", live=live)


def assert_same(thread, live="*"):
    result = replayed(thread, live)
    assert result.ok, str(result)
    return result


class Payment(BaseModel):
    cents: int

    @field_validator("cents")
    @classmethod
    def is_allowed(cls, cents):
        if cents == 0:
            raise PydanticCustomError("nothing", "{cents} is nothing", {"cents": cents})
        if cents < 0:
            raise ValueError("it is negative")
        return cents


@pytest.mark.parametrize("amount", ["x", None, 0, -1])
@pytest.mark.parametrize("in_tool_node", [True, False])
def test_a_validation_error_is_raised_again(api, amount, in_tool_node):
    ran, arguments = [], {} if amount is None else {"amount": amount}

    @tool
    def refund(amount: int, runtime: ToolRuntime = None):
        """Its arguments may be refused, or else the payment in its body."""
        ran.append(amount)
        return Payment(cents=amount)

    def by_hand(state):
        try:
            refund.invoke(arguments)
        except ValueError as error:
            return {"messages": f"{type(error).__name__}: {error}"}

    node = ToolNode([refund]) if in_tool_node else by_hand
    thread = recorded(api, single(MessagesState, node), calling("refund", arguments))
    ran.clear()
    assert_same(thread)
    assert ran == []


@pytest.mark.parametrize("where", ["tool", "task", "subgraph"])
def test_a_call_that_paused_pauses_again(api, where):
    ran = []

    def confirm(what: str):
        """Ask twice."""
        ran.append(what)
        return interrupt(f"{what}?") + interrupt("Sure?")

    node = ToolNode([tool(confirm)])
    if where == "task":
        node = lambda state: {"messages": task(confirm)("Pay").result()}  # noqa: E731
    elif where == "subgraph":
        node = single(MessagesState, node).compile()
    thread = recorded(api, single(MessagesState, node), calling("confirm", {"what": "Pay"}))
    for answer in ("yes", "very", None):
        ran.clear()
        assert_same(thread)
        assert ran == []
        if answer:
            thread.answer(answer)


@pytest.mark.parametrize("where", ["node", "tool node", "unstored subgraph"])
def test_what_a_tool_writes_on_the_way_is_written_again(api, where):
    class State(MessagesState):
        notes: Annotated[int, operator.add]

    ran, both_wrote = [], threading.Barrier(2, timeout=5)

    @tool
    def note(text: str, config: RunnableConfig):
        """Write to the state, while another call does."""
        ran.append(text)
        config["configurable"]["__pregel_send"]([("notes", 1)])
        both_wrote.wait()
        if text == "b":
            raise KeyError(text)
        return "noted"

    def by_hand(state):
        note.batch([{"text": "a"}, {"text": "b"}], return_exceptions=True)

    node = by_hand if where == "node" else ToolNode([note], handle_tool_errors=True)
    if where == "unstored subgraph":
        node = single(State, node).compile(False)
    thread = recorded(api, single(State, node), calling("note", {"text": "a"}, {"text": "b"}))
    assert analysis.show(thread.graph.checkpointer, "t").values["notes"] == 2
    assert_same(thread)
    assert len(ran) == 2


def delegating(model, prompt, ran):
    """A graph whose tool calls an agent, whose own tool asks a question."""

    @tool
    def weather(city: str):
        """The weather in a city."""
        ran.append("weather")
        return interrupt("Look it up?")

    @tool
    def research(question: str):
        """Hand a question to an agent."""
        ran.append("research")
        agent = create_react_agent(model, [weather], prompt=prompt)
        return agent.invoke({"messages": question})["messages"][-1].content

    return single(MessagesState, ToolNode([research]))


def test_an_agent_inside_a_tool_runs_only_if_the_tool_is_named(api):
    model, ran, live = Scripted(), [], ["a", "tool:research"]
    given = calling("research", {"question": "Oslo?"})
    thread = recorded(api, delegating(model, "Be brief.", ran), given)
    reworded = delegating(model, "Be kind.", ran).compile()
    for is_paused in (True, False):
        ran.clear(), model.calls.clear()
        [reason] = assert_same(thread, "*").skipped
        assert "--live a --live tool:NAME" in reason and ran == []
        assert assert_same(thread, live).skipped == {}
        found = replayed(thread, live, reworded).difference
        assert found.kind == "request" and found.edits[0].after["content"] == "Be kind."
        assert (ran, model.calls) == (["research"] * 2, [])
        if is_paused:
            thread.answer("sun")
    with raises(ValueError, "Make that node live too"):
        replayed(thread, "tool:research")


def test_the_gate_counts_a_thread_paused_inside_a_tools_agent(api):
    given = calling("research", {"question": "Oslo?"})
    thread = recorded(api, delegating(Scripted(), "Be brief.", []), given)
    report = deploy.check_threads(thread.graph, thread.graph.checkpointer)
    assert report.partial == 1
    assert str(report).endswith("1 thread resumes (1 only partly checked), 0 break.")
    thread.answer("sun")
    assert deploy.check_threads(thread.graph, thread.graph.checkpointer).partial == 0
