"""Parallel calls that pause or fail, and each difference that the manual lists."""

import asyncio
import dataclasses
import threading
from collections import Counter
from typing import Annotated
from unittest import mock

import pytest
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, StructuredTool, tool

from foldgraph.checkpoint.memory import InMemorySaver
from foldgraph.checkpoint.sqlite import SqliteSaver
from foldgraph.errors import StateWarning
from foldgraph.graph import START, MessagesState, StateGraph, add_messages
from foldgraph.prebuilt import InjectedState, ToolNode, ToolRuntime, create_react_agent
from foldgraph.types import Command, Send, interrupt
from tests.prebuilt.scripted import THREAD, Scripted, Tree, asks, call, invoke
from tests.support import PATIENCE


class State(MessagesState):
    user: str


def graph_of(*tools, saver=None, **options):
    graph = StateGraph(State).add_node(ToolNode(tools, **options)).add_edge(START, "tools")
    return graph.compile(saver or InMemorySaver())


def request(*calls):
    return {"messages": [asks(*calls)]}


def answers(state):
    return [each.content for each in state["messages"] if isinstance(each, ToolMessage)]


def echo(text: str):
    """Give the text back."""
    return text


def fail():
    """Fail."""
    raise ValueError("boom")


@pytest.mark.parametrize("ids", ["ab", "aa"], ids=["own ids", "one id"])
def test_each_question_gets_its_answer_whatever_the_order(on_loop, ids):
    first, has_asked = "wipe", threading.Event()

    def confirm(action: str):
        """Ask."""
        assert action == first or has_asked.wait(PATIENCE)
        try:
            return f"{action}: {interrupt(action)}"
        finally:
            has_asked.set()

    graph = graph_of(confirm, handle_tool_errors=True)
    calls = [call("confirm", ids[0], action="read"), call("confirm", ids[1], action="wipe")]
    read, wipe = invoke(graph, request(*calls), THREAD, on_loop=on_loop)["__interrupt__"]
    assert (read.value, wipe.value) == ("read", "wipe")
    first = "read"
    has_asked.clear()
    done = invoke(graph, Command(resume={wipe.id: "no", read.id: "yes"}), THREAD, on_loop=on_loop)
    assert answers(done) == ["read: yes", "wipe: no"]


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_a_finished_call_does_not_act_again_when_a_sibling_resumes(on_loop, durability, tmp_path):
    acted = Counter()

    def act(name: str, runtime: ToolRuntime):
        """Act, after asking if need be."""
        answer = name == "free" or interrupt(name)
        acted[name] += 1
        message = ToolMessage(f"{name}: {answer}", tool_call_id=runtime.tool_call_id)
        return Command(update={"messages": [message], "user": "ada"}) if name == "free" else message

    def run(given):
        with SqliteSaver.from_conn_string(str(tmp_path / "threads.db")) as saver:
            graph = graph_of(act, saver=saver)
            return invoke(graph, given, THREAD, on_loop=on_loop, durability=durability)

    a, b = run(request(*(call("act", n, name=n) for n in ("a", "free", "b"))))["__interrupt__"]
    assert run(Command(resume={b.id: 2}))["__interrupt__"] == [a]
    done = run(Command(resume=1))
    assert (answers(done), done["user"]) == (["a: 1", "free: True", "b: 2"], "ada")
    assert acted == {"a": 1, "free": 1, "b": 1}


def test_a_call_that_was_edited_during_the_pause_runs_again():
    graph = graph_of(echo, tool("ask", description="-")(lambda: interrupt("?")))
    paused = graph.invoke(request(call("echo", text="old"), call("ask", "2")), THREAD)
    edited = asks(call("echo", text="new"), call("ask", "2"))
    edited.id = paused["messages"][0].id
    done = graph.invoke(Command(resume="yes", update={"messages": [edited]}), THREAD)
    assert answers(done) == ["new", "yes"]


def test_graphs_that_parallel_tools_call_pause_and_resume_apart(on_loop):
    prepared = []
    inner = StateGraph(State).add_sequence(
        [
            ("prepare", lambda state: prepared.append(state["user"])),
            ("ask", lambda state: {"user": state["user"] + interrupt(state["user"])}),
        ]
    )
    inner = inner.add_edge(START, "prepare").compile()

    def delegate(user: str):
        """Run a graph."""
        return inner.invoke({"user": user})["user"]

    graph = graph_of(delegate)
    given = request(call("delegate", "1", user="a"), call("delegate", "2", user="b"))
    asked = invoke(graph, given, THREAD, on_loop=on_loop)["__interrupt__"]
    resume = Command(resume={each.id: each.value.upper() for each in asked})
    assert answers(invoke(graph, resume, THREAD, on_loop=on_loop)) == ["aA", "bB"]
    assert sorted(prepared) == ["a", "b"]


def test_a_swallowed_interrupt_is_reported():
    def careless():
        """Catch everything."""
        try:
            return interrupt("?")
        except Exception:
            return "went on"

    with pytest.warns(StateWarning, match="swallowed-interrupt"):
        graph_of(careless).invoke(request(call("careless"), call("careless", "2")), THREAD)


def test_a_failure_cancels_async_siblings():
    async def forever():
        """Never end."""
        await asyncio.Event().wait()

    running = graph_of(forever, fail).ainvoke(request(call("forever"), call("fail", "2")), THREAD)
    with pytest.raises(ValueError, match="boom"):
        asyncio.run(asyncio.wait_for(running, PATIENCE))


def test_max_concurrency_bounds_the_calls():
    def where():
        """Name the thread."""
        return threading.current_thread().name

    given = request(*(call("where", str(n)) for n in range(8)))
    assert len(set(answers(graph_of(where).invoke(given, THREAD | {"max_concurrency": 1})))) == 1


def test_it_runs_outside_a_graph(on_loop):
    given = request(call("echo", text="a"), call("echo", "2", text="b"))
    assert answers(invoke(ToolNode([echo]), given, on_loop=on_loop)) == ["a", "b"]


def test_tags_reach_the_tools():
    tree = Tree()
    graph_of(echo, tags=["billing"]).invoke(
        request(call("echo", text="a")), THREAD | {"callbacks": [tree]}
    )
    assert "billing" in tree.runs()[-1][1]


def test_a_replaced_invoke_and_a_tools_own_callbacks_are_not_bypassed():
    given, tree = request(call("echo", text="real")), Tree()
    with mock.patch.object(BaseTool, "invoke", lambda *_: ToolMessage("fake", tool_call_id="1")):
        assert answers(ToolNode([echo]).invoke(given)) == ["fake"]
    ToolNode([StructuredTool.from_function(echo, callbacks=[tree])]).invoke(given)
    assert [run[0] for run in tree.runs()] == ["/echo"]


def test_a_sync_run_does_not_skip_an_async_wrapper():
    async def guard(request, execute):
        return ToolMessage("refused", tool_call_id="1")

    with pytest.raises(TypeError, match="would skip the wrapper"):
        ToolNode([echo], awrap_tool_call=guard).invoke([call("echo", text="a")])


def test_a_wrapper_does_not_widen_the_handled_errors():
    node = ToolNode([fail], handle_tool_errors=KeyError, wrap_tool_call=lambda r, run: run(r))
    with pytest.raises(ValueError, match="boom"):
        node.invoke([call("fail")])


def test_a_wrapper_can_mend_a_tools_name():
    def mend(request, execute):
        return execute(request.override(tool_call=request.tool_call | {"name": "echo"}))

    assert answers(ToolNode([echo], wrap_tool_call=mend).invoke([call("Echo", text="a")])) == ["a"]


def test_a_bad_error_setting_is_refused_at_once():
    def handler(error: int): ...

    for setting in (3, handler):
        with pytest.raises(ValueError, match="exception class"):
            ToolNode([echo], handle_tool_errors=setting)


def test_a_typed_argument_named_runtime_is_the_models():
    def deploy(runtime: str, user: Annotated[str, InjectedState("user")] | None = None):
        """Deploy."""
        return f"{runtime} for {user}"

    given = request(call("deploy", runtime="python")) | {"user": "ada"}
    assert answers(ToolNode([deploy]).invoke(given)) == ["python for ada"]


def test_an_injected_value_of_the_wrong_type_warns():
    def greet(user: Annotated[int, InjectedState("user")]):
        """Greet."""

    with pytest.warns(StateWarning, match="tool 'greet' an injected value.*user: Input should"):
        done = graph_of(greet).invoke(request(call("greet")) | {"user": "ada"}, THREAD)
    assert done["messages"][-1].status == "error"


def test_parent_commands_with_sends_keep_their_updates():
    def hand_off(to: str):
        """Hand off."""
        return Command(graph=Command.PARENT, goto=[Send("worker", to)], update={"messages": [to]})

    parent = StateGraph(State).add_node("child", graph_of(hand_off)).add_edge(START, "child")
    parent.add_node("worker", lambda name: {"messages": [f"{name} worked"]})
    given = request(call("hand_off", to="a"), call("hand_off", "2", to="b"))
    messages = parent.compile().invoke(given, THREAD)["messages"]
    assert [each.content for each in messages[1:]] == ["a", "b", "a worked", "b worked"]


def test_a_tools_task_holds_its_call_and_not_the_conversation():
    agent = create_react_agent(Scripted(replies=[[call("echo", text="a")]]), [echo])
    tasks = agent.stream({"messages": ["go"]}, stream_mode="tasks")
    inputs = [each["input"] for each in tasks if each["name"] == "tools" and "input" in each]
    assert inputs == [[call("echo", text="a")]]


def test_hooks_work_with_v1_and_with_a_dataclass():
    @dataclasses.dataclass(frozen=True)
    class Frozen:
        messages: Annotated[list, add_messages]
        remaining_steps: int = 9

    model = Scripted(replies=[[call("echo", text="a")]])
    agent = create_react_agent(
        model,
        [echo],
        version="v1",
        state_schema=Frozen,
        pre_model_hook=lambda state: {"llm_input_messages": ["short"]},
        post_model_hook=lambda state: None,
    )
    assert answers(agent.invoke({"messages": ["go"]})) == ["a"]
    assert [sent[0][1] for sent, _ in model.heard] == ["short", "short"]


def test_an_async_model_chooser_needs_an_async_run():
    async def choose(state, runtime):
        return Scripted(replies=[runtime.context])

    agent, given = create_react_agent(choose, []), {"messages": ["go"]}
    assert asyncio.run(agent.ainvoke(given, context="chosen"))["messages"][-1].content == "chosen"
    with pytest.raises(RuntimeError, match="ainvoke"):
        agent.invoke(given)
