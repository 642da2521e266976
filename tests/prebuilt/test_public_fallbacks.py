"""Without the private names of langchain-core, an agent takes the public way to the same result."""

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langchain_core.runnables import ensure_config
from langchain_core.tracers.context import collect_runs

from foldgraph._interop import shortcuts
from foldgraph.graph import MessagesState
from foldgraph.prebuilt import ToolNode
from tests.support import Api, single


def where(number: int) -> str:
    """Say in which node this runs."""
    return f"{number} in {ensure_config()['metadata']['langgraph_node']}"


def answers(api, **config):
    calls = [{"name": "where", "args": {"number": at}, "id": str(at)} for at in (1, 2)]
    graph = single(MessagesState, ToolNode([where]))
    result = api.invoke(graph, {"messages": [AIMessage("", tool_calls=calls)]}, config)
    return [(each.content, each.name, each.tool_call_id) for each in result["messages"][1:]]


@pytest.mark.parametrize("are_gone", [False, True])
@pytest.mark.parametrize("form", ["sync", "async"])
def test_tools_configs_and_tracers_work_either_way(form, are_gone, monkeypatch):
    api = Api(form)
    if are_gone:
        monkeypatch.setattr(shortcuts, "_private", lambda module, name: None)
    wanted = [("1 in a", "where", "1"), ("2 in a", "where", "2")]
    assert answers(api) == answers(api, callbacks=[BaseCallbackHandler()]) == wanted
    with collect_runs() as collector:
        assert answers(api) == wanted
    [run] = collector.traced_runs
    assert [tool.name for node in run.child_runs for tool in node.child_runs] == ["where"] * 2
