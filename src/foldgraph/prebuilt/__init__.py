"""Ready parts for agents that call tools. Needs the `langchain` extra."""

from foldgraph._extras import needs_extra

with needs_extra("langchain", "foldgraph.prebuilt"):
    from foldgraph.prebuilt.chat_agent_executor import create_react_agent
    from foldgraph.prebuilt.tool_node import (
        InjectedState,
        InjectedStore,
        ToolNode,
        ToolRuntime,
        tools_condition,
    )
    from foldgraph.prebuilt.tool_validator import ValidationNode

__all__ = [
    "InjectedState",
    "InjectedStore",
    "ToolNode",
    "ToolRuntime",
    "ValidationNode",
    "create_react_agent",
    "tools_condition",
]
