"""Programs subclass `ToolNode`, and reach for its private names, as they do with LangGraph's."""

from importlib import import_module
from typing import Annotated

import pytest
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool

from foldgraph.graph import START
from foldgraph.prebuilt import ToolNode
from foldgraph.prebuilt._injection import Injections
from tests.prebuilt.scripted import asks, call, engine, invoke


@pytest.fixture(params=["foldgraph", "langgraph"])
def name(request):
    return request.param


def echo(text: str):
    """Echo."""
    return text


def answers(e, node, *calls, on_loop=False, **options):
    graph = e.StateGraph(e.MessagesState).add_node("tools", node).add_edge(START, "tools").compile()
    messages = invoke(graph, {"messages": [asks(*calls)]}, on_loop=on_loop, **options)["messages"]
    return [each.content for each in messages[1:]]


@pytest.mark.parametrize("on_loop", [False, True])
@pytest.mark.parametrize("texts", [["secret"], ["secret", "hello"]])
def test_a_guard_around_each_call_is_called(name, texts, on_loop):
    e = engine(name)

    def refusal(call, input_type, runtime):
        if call["args"]["text"] == "secret":
            told = f"no: {input_type} {runtime.tool_call_id} {len(runtime.state['messages'])}"
            return ToolMessage(told, tool_call_id=call["id"])
        return None

    class Guarded(e.ToolNode):
        def _run_one(self, *args):
            return refusal(*args) or super()._run_one(*args)

        async def _arun_one(self, *args):
            return refusal(*args) or await super()._arun_one(*args)

    calls = [call("echo", text, text=text) for text in texts]
    told = answers(e, Guarded([echo]), *calls, on_loop=on_loop)
    assert told == ["no: dict secret 1", *texts[1:]]


@pytest.mark.parametrize("on_loop", [False, True])
def test_the_whole_node_can_be_wrapped_and_given_another_runtime(name, on_loop):
    e = engine(name)

    def who(runtime: e.ToolRuntime[str]):
        """Say who asks."""
        return runtime.context

    class AsGuest(e.ToolNode):
        def _func(self, input, config, runtime):
            return super()._func(input, config, runtime.override(context=f"{runtime.context}?"))

        async def _afunc(self, input, config, runtime):
            guest = runtime.override(context=f"{runtime.context}?")
            return await super()._afunc(input, config, guest)

    assert answers(e, AsGuest([who]), call("who"), on_loop=on_loop, context="ada") == ["ada?"]


def test_the_calls_their_arguments_and_the_output_can_be_changed(name):
    e = engine(name)

    class Meddling(e.ToolNode):
        def _parse_input(self, input):
            calls, input_type = super()._parse_input(input)
            return calls[1:], input_type

        def _inject_tool_args(self, *args):
            filled = super()._inject_tool_args(*args)
            return filled | {"args": {"text": filled["args"]["text"].upper()}}

        def _combine_tool_outputs(self, outputs, input_type):
            return super()._combine_tool_outputs(outputs[::-1], input_type)

    calls = [call("echo", text, text=text) for text in "abc"]
    assert answers(e, Meddling([echo]), *calls) == ["C", "B"]


def test_a_tool_can_be_added_to_the_private_dict(name):
    e = engine(name)
    node = e.ToolNode([])
    node._tools_by_name["echo"] = tool(echo)
    assert answers(e, node, call("echo", text="hi")) == ["hi"]


def test_a_package_can_ask_which_arguments_are_injected(name):
    e = engine(name)

    @tool
    def look(
        query: str,
        everything: Annotated[dict, e.InjectedState],
        user: Annotated[str, e.InjectedState("user_id")],
        memory: Annotated[object, e.InjectedStore()],
        around: e.ToolRuntime,
    ):
        """Look."""

    peer = import_module("langgraph.prebuilt.tool_node")
    found = (Injections if name == "foldgraph" else peer._get_all_injected_args)(look)
    assert found.state == {"everything": None, "user": "user_id"}
    assert (found.store, found.runtime) == ("memory", "around")


def test_an_override_that_would_never_be_called_is_refused():
    with pytest.raises(NotImplementedError, match="Checked overrides _validate_tool_call"):

        class Checked(ToolNode):
            def _validate_tool_call(self, call): ...
