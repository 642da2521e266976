"""create_react_agent gives LangGraph's messages, stream chunks and callback tree."""

import pytest
from langchain_core.messages import HumanMessage, SystemMessage, ToolMessage
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool

from tests.prebuilt.scripted import THREAD, Scripted, Tree, asks, call, chunks, invoke, plain


def add(a: int, b: int):
    """Add."""
    return a + b


@tool(return_direct=True)
def final():
    """End the run."""
    return "final"


def shorten(state):
    return {"llm_input_messages": [HumanMessage("in short")]}


def veto(state):
    last = state["messages"][-1]
    return {
        "messages": [ToolMessage("vetoed", tool_call_id=each["id"]) for each in last.tool_calls]
    }


def with_extra_keys(e):
    class State(e.AgentState):
        total: int

    def keep(a: int, b: int, runtime: e.ToolRuntime):
        """Add, and keep the sum."""
        runtime.stream_writer("keeping")
        answer = ToolMessage("kept", tool_call_id=runtime.tool_call_id)
        return e.Command(update={"total": a + b, "messages": [answer]})

    return {"tools": [tool("add")(keep)], "state_schema": State}


def with_agent_as_tool(e):
    inner = e.create_react_agent(Scripted(replies=["it is three"]), [], name="inner")

    def delegate(a: int, b: int):
        """Ask another agent."""
        return inner.invoke({"messages": ["add them"]})["messages"][-1].content

    return {"tools": [tool("add")(delegate)]}


TEMPLATE = ChatPromptTemplate([("system", "{remaining_steps} left"), ("placeholder", "{messages}")])
SUM = call("add", a=1, b=2)
AGENTS = {
    "plain": lambda e: {},
    "v1": lambda e: {"version": "v1"},
    "named, with a prompt": lambda e: {"prompt": "Be brief.", "name": "clerk"},
    "system message": lambda e: {"prompt": SystemMessage("Be brief.")},
    "prompt function": lambda e: {"prompt": lambda state, config: state["messages"][-1:]},
    "prompt template": lambda e: {"prompt": TEMPLATE},
    "no tools": lambda e: {"tools": []},
    "provider's tool": lambda e: {"tools": [add, {"name": "search", "parameters": {}}]},
    "tool node": lambda e: {"tools": e.ToolNode([final], handle_tool_errors=False)},
    "return direct": lambda e: {"tools": [tool("add", return_direct=True)(add), final]},
    "response format": lambda e: {"response_format": {"title": "Sum"}},
    "instructed format": lambda e: {"response_format": ("Restate.", {"title": "Sum"})},
    "pre hook": lambda e: {"pre_model_hook": shorten, "prompt": "Be brief."},
    "post hook": lambda e: {"post_model_hook": lambda state: None},
    "vetoing hook": lambda e: {"post_model_hook": veto, "response_format": {"title": "Sum"}},
    "hooks without tools": lambda e: {
        "tools": [],
        "post_model_hook": veto,
        "pre_model_hook": shorten,
    },
    "pydantic": lambda e: {"state_schema": e.AgentStatePydantic, "pre_model_hook": shorten},
    "extra keys": with_extra_keys,
    "agent as a tool": with_agent_as_tool,
    "bound model": lambda e: {"model": lambda model: model.bind_tools([add])},
    "chained model": lambda e: {"model": lambda m: RunnableLambda(list) | m.bind_tools([add])},
    "chosen model": lambda e: {"model": lambda model: lambda state, runtime: model},
}


def build(e, name):
    model, options = Scripted(replies=[[SUM], "it is three"]), AGENTS[name](e)
    wrapped = options.pop("model", lambda model: model)(model)
    return e.create_react_agent(wrapped, options.pop("tools", [add]), **options), model


@pytest.mark.parametrize("name", AGENTS)
def test_agents(on_both, on_loop, name):
    def scenario(e):
        given, tree = {"messages": ["1 + 2?"]}, Tree()
        agent, model = build(e, name)
        result = plain(invoke(agent, given, on_loop=on_loop))
        streamed = chunks(build(e, name)[0], given, on_loop=on_loop)
        invoke(build(e, name)[0], given, {"callbacks": [tree]}, on_loop=on_loop)
        # Before a post hook, LangGraph runs a router that has one destination. Here it is an edge.
        hooked = "post_model_hook" in agent.nodes
        runs = [run for run in tree.runs() if not (hooked and run[0].endswith("should_continue"))]
        edges = sorted((edge.source, edge.target) for edge in agent.get_graph().edges)
        return result, model.heard, streamed, runs, edges

    result, *_ = on_both(scenario)
    assert len(result["messages"]) > 1


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize("calls", [[SUM, call("add", "2", a=3, b=4)], [call("final", "2"), SUM]])
def test_parallel_calls(on_both, on_loop, version, calls):
    def scenario(e):
        agent = e.create_react_agent(Scripted(replies=[calls]), [add, final], version=version)
        return plain(invoke(agent, {"messages": ["go"]}, on_loop=on_loop))

    assert [each[2] for each in on_both(scenario)["messages"][2:4]] == [c["name"] for c in calls]


@pytest.mark.parametrize("limit", range(1, 7))
def test_running_out_of_steps(on_both, limit):
    def scenario(e):
        agent = e.create_react_agent(Scripted(replies=[[SUM], [call("add", "2", a=1, b=1)]]), [add])
        return plain(agent.invoke({"messages": ["go"]}, {"recursion_limit": limit}))

    result = on_both(scenario, raises="GraphRecursionError" if limit in (1, 3, 5) else None)
    assert ("need more steps" in str(result)) == (limit in (2, 4))


@pytest.mark.filterwarnings("ignore:Pydantic serializer")  # from LangGraph's ToolRuntime
@pytest.mark.parametrize("pause", ["breakpoint", "in the tool"])
def test_pausing_and_resuming(on_both, on_loop, pause):
    def scenario(e):
        def confirm(runtime: e.ToolRuntime):
            """Ask."""
            return [runtime.context, pause == "breakpoint" or e.interrupt("sure?")]

        agent = e.create_react_agent(
            Scripted(replies=[[call("confirm")]]),
            [confirm],
            checkpointer=e.InMemorySaver(),
            interrupt_before=["tools"] if pause == "breakpoint" else None,
        )
        first = chunks(agent, {"messages": ["go"]}, THREAD, on_loop=on_loop)
        waiting = agent.get_state(THREAD).next
        answer = None if pause == "breakpoint" else e.Command(resume="yes")
        return first, waiting, plain(invoke(agent, answer, THREAD, on_loop=on_loop, context="ctx"))

    _, waiting, result = on_both(scenario)
    assert waiting == ("tools",)
    assert "ctx" in result["messages"][2][1]


def test_the_tools_stream(on_both):
    def scenario(e):
        def count(runtime: e.ToolRuntime):
            """Count."""
            runtime.emit_output_delta("1")
            return "2"

        agent = e.create_react_agent(Scripted(replies=[[call("count")]]), [count])
        return plain(list(agent.stream({"messages": ["go"]}, stream_mode="tools")))

    events = [each["event"] for each in on_both(scenario)]
    assert events == ["tool-started", "tool-output-delta", "tool-finished"]


MISTAKES = {
    "schema": lambda e, model: e.create_react_agent(model, [], state_schema=e.MessagesState),
    "version": lambda e, model: e.create_react_agent(model, [], version="v3"),
    "prompt": lambda e, model: e.create_react_agent(model, [], prompt=3),
    "other tools": lambda e, model: e.create_react_agent(model.bind_tools([final]), [add]),
    "more tools": lambda e, model: e.create_react_agent(model.bind_tools([add, final]), [add]),
    "unanswered": lambda e, m: e.create_react_agent(m, [add]).invoke({"messages": [asks(SUM)]}),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_mistakes(on_both, mistake):
    on_both(lambda e: MISTAKES[mistake](e, Scripted(replies=[])), raises="ValueError")
