"""Real programs, which are correct, get no finding."""

import importlib
import json
import subprocess
import sys
from pathlib import Path

import pytest
from langchain_core.tools import tool
from pydantic import BaseModel

from foldgraph.graph import START, MessagesState, StateGraph
from foldgraph.prebuilt import ToolNode, create_react_agent, tools_condition
from foldgraph.prebuilt.chat_agent_executor import AgentStatePydantic
from tests.prebuilt.scripted import Scripted

pytestmark = pytest.mark.long

ROOT = Path(__file__).parents[2]


@tool
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@tool(return_direct=True)
def finish() -> str:
    """End the conversation."""
    return "done"


class Total(BaseModel):
    total: int


@pytest.mark.parametrize("name", ["approval", "chat", "research", "router", "tool_loop"])
def test_examples(name, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    report = importlib.import_module(name).graph.check()
    assert (report.findings, report.unknown_writers) == ((), ())


def test_the_agent_example(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    assert importlib.import_module("agent").build(Scripted(replies=[]), None).check().findings == ()


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"tools": []},
        {"tools": [add, finish], "prompt": "Be brief."},
        {"response_format": Total},
        {"state_schema": AgentStatePydantic, "prompt": lambda state: state.messages},
        {"pre_model_hook": lambda state: {"llm_input_messages": state["messages"][-3:]}},
        {"post_model_hook": lambda state: None, "response_format": Total},
    ],
    ids=lambda options: "-".join(options),
)
def test_react_agents(options, version):
    agent = create_react_agent(Scripted(replies=[]), **{"tools": [add]} | options, version=version)
    assert agent.check().findings == ()


def test_a_hook_of_a_react_agent_is_checked():
    agent = create_react_agent(Scripted(replies=[]), [add], pre_model_hook=lambda s: {"msgs": []})
    assert [(each.name, each.key) for each in agent.check().findings] == [("unknown-key", "msgs")]


def test_a_tool_loop_built_by_hand():
    model = Scripted(replies=[])
    builder = StateGraph(MessagesState).add_node(ToolNode([add]))
    builder.add_node("agent", lambda state: {"messages": [model.invoke(state["messages"])]})
    builder.add_edge(START, "agent").add_edge("tools", "agent")
    report = builder.add_conditional_edges("agent", tools_condition).check()
    assert report.findings == ()
    assert [(key.type, key.reducer) for key in report.keys] == [
        ("list[AnyMessage]", "add_messages")
    ]


def test_agents_of_langchain_and_other_packages():
    command = [sys.executable, "-m", "foldgraph", "exec", "-m", "tests.check.agents"]
    found = json.loads(subprocess.run(command, cwd=ROOT, capture_output=True, check=True).stdout)
    (planted,) = found.pop("planted")
    assert "writes 'cuont'" in planted
    assert found == {name: [] for name in found}
