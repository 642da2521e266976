"""deepagents, langmem, an MCP server and ag-ui at work. Run as a module, it prints what they do."""

import asyncio
import json
import sys
import warnings
from pathlib import Path

from ag_ui.core import RunAgentInput
from ag_ui_langgraph import LangGraphAgent
from deepagents import create_deep_agent
from langchain.agents import create_agent, middleware
from langchain_core.messages import AIMessage
from langchain_mcp_adapters.client import MultiServerMCPClient
from langchain_mcp_adapters.tools import load_mcp_tools
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint
from langgraph.graph import StateGraph
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command
from langmem import (
    ReflectionExecutor,
    create_manage_memory_tool,
    create_memory_store_manager,
    create_search_memory_tool,
)

from tests.prebuilt.scripted import THREAD, Scripted, call, chunks, invoke, plain

GO = {"messages": [{"role": "user", "content": "go"}]}
APPROVE = {"decisions": [{"type": "approve"}]}


def model(*replies):
    return Scripted(replies=list(replies))


def add(a: int, b: int):
    """Add."""
    return a + b


def without_times(value):
    if isinstance(value, dict):
        return {key: without_times(each) for key, each in value.items() if key[-3:] != "_at"}
    return list(map(without_times, value)) if isinstance(value, list) else value


def deep_agent():
    """It writes a file, and a subagent reads and edits that, once the edit is approved."""
    edit = call("edit_file", "e", file_path="/plan.md", old_string="owls", new_string="larks")
    editor = {
        "name": "editor",
        "description": "Edits.",
        "system_prompt": "Edit.",
        "model": model([call("read_file", "r", file_path="/plan.md")], [edit], "edited"),
    }
    lead = model(
        [call("write_file", "w", file_path="/plan.md", content="count owls")],
        [call("task", "t", description="Edit the plan.", subagent_type="editor")],
        [call("read_file", "r2", file_path="/plan.md")],
        "all done",
    )
    options = {"interrupt_on": {"edit_file": True}, "checkpointer": InMemorySaver()}
    return create_deep_agent(lead, subagents=[editor], **options)


def deepagents():
    inputs, seen = [GO, Command(resume=APPROVE)], {}
    for on_loop in False, True:
        graph, streamed = deep_agent(), deep_agent()
        seen["async" if on_loop else "sync"] = {
            "results": [plain(invoke(graph, each, THREAD, on_loop=on_loop)) for each in inputs],
            "chunks": [chunks(streamed, each, THREAD, on_loop=on_loop) for each in inputs],
            "ids": len({each.id for each in graph.get_state(THREAD).values["messages"]} - {None}),
        }
    return without_times(seen)


def langmem():
    store, place = InMemoryStore(), ("memories", "{user}")
    config = {"configurable": {"user": "ada"}}
    tools = [create_manage_memory_tool(place), create_search_memory_tool(place)]
    replies = [call("manage_memory", content="likes owls")], [call("search_memory", "2", query="")]
    *_, found, _ = create_agent(model(*replies), tools, store=store).invoke(GO, config)["messages"]
    extractor = model([call("Memory", "m", content="lives in Bath")])
    manager = create_memory_store_manager(extractor, namespace=("extracted", "{user}"))

    with ReflectionExecutor(manager, store=store) as background:
        submitted = []

        @entrypoint(store=store)
        def reflect(messages):
            submitted.append(background.submit({"messages": messages}))

        reflect.invoke([AIMessage("Bath, is it?")], config)
        extracted = len(submitted[0].result())

    return {
        "found": [each["value"] for each in json.loads(found.content)],
        "extracted": extracted,
        "stored": sorted([each.namespace, each.value] for each in store.search(())),
    }


async def mcp():
    """An interceptor passes the run's context on to a tool of a server on stdio."""

    async def as_user(request, handler):
        return await handler(request.override(args=request.args | request.runtime.context))

    script = str(Path(__file__).with_name("mcp_server.py"))
    server = {"transport": "stdio", "command": sys.executable, "args": [script]}
    async with MultiServerMCPClient({"greeter": server}).session("greeter") as session:
        tools = await load_mcp_tools(session, tool_interceptors=[as_user])
        agent = create_agent(model([call("greet", word="hello")]), tools)
        result = await agent.ainvoke(GO, context={"user": "ada"})
    return [[each.type, each.text] for each in result["messages"]]


async def ag_ui():
    asking = middleware.HumanInTheLoopMiddleware({"add": True})
    replies = [call("add", a=1, b=2)], "it is three"
    graph = create_agent(model(*replies), [add], middleware=[asking], checkpointer=InMemorySaver())
    agent, runs = LangGraphAgent(name="clerk", graph=graph, emit_raw_events=False), []
    fields = {"thread_id": "t", "run_id": "r", "state": {}, "tools": [], "context": []}
    messages = [{"id": "first", "role": "user", "content": "add"}]
    for forwarded in {}, {"command": {"resume": APPROVE}}:
        given = RunAgentInput(**fields, messages=messages, forwarded_props=forwarded)
        events = [event.model_dump(mode="json") async for event in agent.run(given)]
        shown = ("type", "step_name", "name", "tool_call_name", "delta", "content", "message")
        runs.append([[each[key] for key in shown if each.get(key)] for each in events])
    return runs


def main():
    report = {"engine": StateGraph.__module__.partition(".")[0]}
    for app in deepagents, langmem, mcp, ag_ui:
        with warnings.catch_warnings(record=True, action="always") as caught:
            seen = asyncio.run(app()) if asyncio.iscoroutinefunction(app) else app()
        alarms = {str(each.message) for each in caught if each.category.__name__ == "StateWarning"}
        report[app.__name__] = {"seen": seen, "warnings": sorted(alarms)}
    print(json.dumps(report, default=repr))


if __name__ == "__main__":
    main()
