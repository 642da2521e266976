"""`create_react_agent`: a model and its tools in a loop."""

import dataclasses
import types
from collections.abc import Callable, Collection, Sequence
from typing import Annotated, Any, Literal, NotRequired, TypeAlias

from langchain_core.messages import AIMessage, AnyMessage, BaseMessage, SystemMessage, ToolMessage
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool
from pydantic import BaseModel, create_model
from typing_extensions import TypedDict

from foldgraph.constants import END, START
from foldgraph.graph.message import add_messages
from foldgraph.graph.state import CompiledStateGraph, StateGraph
from foldgraph.managed import RemainingSteps
from foldgraph.prebuilt._common import read_key
from foldgraph.prebuilt._model_calls import ModelCalls, as_node, named_model, needs_binding
from foldgraph.prebuilt.tool_node import ToolNode
from foldgraph.store.base import BaseStore
from foldgraph.types import Checkpointer, Send

__all__ = [
    "AgentState",
    "AgentStatePydantic",
    "AgentStateWithStructuredResponse",
    "AgentStateWithStructuredResponsePydantic",
    "Prompt",
    "StateSchemaType",
    "StructuredResponse",
    "StructuredResponseSchema",
    "create_react_agent",
    "create_tool_calling_executor",
]

_Step: TypeAlias = Callable[..., Any] | Runnable[Any, Any]
Prompt: TypeAlias = SystemMessage | str | _Step
StateSchemaType: TypeAlias = type[Any]
StructuredResponse: TypeAlias = dict[str, Any] | BaseModel
StructuredResponseSchema: TypeAlias = dict[str, Any] | type[Any]

_PRE, _AGENT, _POST, _TOOLS = "pre_model_hook", "agent", "post_model_hook", "tools"
_RESPOND = "generate_structured_response"


class AgentState(TypedDict):
    """The state of an agent. Subclass it to add keys."""

    messages: Annotated[Sequence[BaseMessage], add_messages]
    remaining_steps: NotRequired[RemainingSteps]


class AgentStateWithStructuredResponse(AgentState):
    """The state of an agent that has a `response_format`."""

    structured_response: StructuredResponse


class AgentStatePydantic(BaseModel):
    """`AgentState` as a Pydantic model."""

    messages: Annotated[Sequence[BaseMessage], add_messages]
    remaining_steps: RemainingSteps = 25


class AgentStateWithStructuredResponsePydantic(AgentStatePydantic):
    """`AgentStateWithStructuredResponse` as a Pydantic model."""

    structured_response: StructuredResponse | None = None


def create_react_agent(
    model: str | _Step,
    tools: Sequence[BaseTool | Callable[..., Any] | dict[str, Any]] | ToolNode,
    *,
    prompt: Prompt | None = None,
    response_format: StructuredResponseSchema | tuple[str, StructuredResponseSchema] | None = None,
    pre_model_hook: _Step | None = None,
    post_model_hook: _Step | None = None,
    state_schema: StateSchemaType | None = None,
    context_schema: type[Any] | None = None,
    checkpointer: Checkpointer = None,
    store: BaseStore | None = None,
    interrupt_before: list[str] | None = None,
    interrupt_after: list[str] | None = None,
    debug: bool = False,
    version: Literal["v1", "v2"] = "v2",
    name: str | None = None,
    config_schema: type[Any] | None = None,
) -> CompiledStateGraph[Any, Any, Any, Any]:
    """A graph that calls `model`, runs the tools that it asks for, and repeats until it is done.

    Args:
        model: A chat model, its name for `init_chat_model`, or a function of `(state, runtime)`
            that chooses one for each call and binds the tools itself.
        tools: Tools or a `ToolNode`. A dict describes a tool that the model's provider runs.
        prompt: A system message, or a function or Runnable from the state to the model's input.
        response_format: A schema, or `(instruction, schema)`. One more call to the model then
            fills in "structured_response".
        pre_model_hook: A node before the model. It may write "llm_input_messages", which the
            model then reads in place of the conversation.
        post_model_hook: A node after the model. Calls that it answers or removes are not run.
        state_schema: A schema with the keys of `AgentState`, and others.
        context_schema: The type of each run's `context=`.
        checkpointer: As for `StateGraph.compile`.
        store: As for `StateGraph.compile`.
        interrupt_before: Nodes to pause before, such as "tools".
        interrupt_after: Nodes to pause after, such as "agent".
        debug: Print each update and state.
        version: With "v2" each tool call is a task of its own; with "v1" one task runs them all.
        name: The name of the graph, and of the model's messages.
        config_schema: The older name of `context_schema`.
    """
    if version not in ("v1", "v2"):
        raise ValueError(f"An agent's version is 'v1' or 'v2', not {version!r}")
    responds = response_format is not None
    graph = _empty_graph(state_schema, context_schema or config_schema, responds)
    listed = () if isinstance(tools, ToolNode) else tools
    built_in = [tool for tool in listed if isinstance(tool, dict)]
    own = [tool for tool in listed if not isinstance(tool, dict)]
    tool_node = tools if isinstance(tools, ToolNode) else ToolNode(own)
    runnable = list(tool_node.tools_by_name.values())
    calls = ModelCalls(_with_tools(model, runnable, built_in), prompt, response_format, name)

    view = _with_llm_input(graph.state_schema) if pre_model_hook else None
    graph.add_node(_AGENT, as_node(calls.call_model), input_schema=view)
    if runnable:
        graph.add_node(_TOOLS, tool_node)
    if pre_model_hook:
        graph.add_node(_PRE, pre_model_hook).add_edge(_PRE, _AGENT)
    if post_model_hook:
        graph.add_node(_POST, post_model_hook).add_edge(_AGENT, _POST)
    if responds:
        graph.add_node(_RESPOND, as_node(calls.generate_structured_response))

    first, last = _PRE if pre_model_hook else _AGENT, _RESPOND if responds else END
    graph.add_edge(START, first)
    direct = {tool.name for tool in runnable if tool.return_direct}
    routes = _Routes(first, last, direct, one_task=version == "v1")
    if not runnable:
        graph.add_edge(_POST if post_model_hook else _AGENT, last)
    elif post_model_hook:
        graph.add_conditional_edges(_POST, routes.post_model_hook_router, [first, _TOOLS, last])
    else:
        graph.add_conditional_edges(_AGENT, routes.should_continue, [_TOOLS, last])
    if direct:
        graph.add_conditional_edges(_TOOLS, routes.route_tool_responses, [first, END])
    elif runnable:
        graph.add_edge(_TOOLS, first)
    return graph.compile(
        checkpointer,
        store=store,
        interrupt_before=interrupt_before,
        interrupt_after=interrupt_after,
        debug=debug,
        name=name,
    )


create_tool_calling_executor = create_react_agent


@dataclasses.dataclass
class _Routes:
    """An agent's routers. `first` begins a turn, and `last` follows the final one."""

    first: str
    last: str
    return_direct: Collection[str]
    one_task: bool

    def should_continue(self, state: Any) -> Any:
        message = read_key(state, "messages")[-1]
        if not (isinstance(message, AIMessage) and message.tool_calls):
            return self.last
        return _TOOLS if self.one_task else self._sends(message.tool_calls)

    def post_model_hook_router(self, state: Any) -> Any:
        calls, answers = _last_turn(state)
        answered = {answer.tool_call_id for answer in answers}
        if pending := [call for call in calls if call["id"] not in answered]:
            return self._sends(pending)
        return self.first if isinstance(read_key(state, "messages")[-1], ToolMessage) else self.last

    def route_tool_responses(self, state: Any) -> str:
        calls, answers = _last_turn(state)
        names = [*(call["name"] for call in calls), *(answer.name for answer in answers)]
        return END if any(name in self.return_direct for name in names) else self.first

    def _sends(self, calls: Sequence[Any]) -> list[Send]:
        # The tools read the state from the graph. In each Send it would be stored again each turn.
        typed = [{**call, "type": "tool_call"} for call in calls]
        return [Send(_TOOLS, typed)] if self.one_task else [Send(_TOOLS, [call]) for call in typed]


def _last_turn(state: Any) -> tuple[Sequence[Any], list[ToolMessage]]:
    """The tool calls of the model's last message, and the answers that follow it."""
    answers: list[ToolMessage] = []
    for message in reversed(read_key(state, "messages")):
        if isinstance(message, AIMessage):
            return message.tool_calls, answers
        if isinstance(message, ToolMessage):
            answers.append(message)
    return (), answers


def _empty_graph(schema: Any, context: Any, responds: bool) -> StateGraph[Any, Any, Any, Any]:
    base = AgentStateWithStructuredResponse if responds else AgentState
    graph: StateGraph[Any, Any, Any, Any] = StateGraph(schema or base, context)
    if missing := base.__annotations__.keys() - graph.schemas[schema or base].keys():
        raise ValueError(
            f"The agent's state_schema lacks {missing}. Subclass {base.__name__}, from "
            "foldgraph.prebuilt.chat_agent_executor."
        )
    return graph


def _with_tools(model: Any, tools: Sequence[BaseTool], built_in: Sequence[Any]) -> Any:
    if isinstance(model, str):
        model = named_model(model)
    elif callable(model) and not isinstance(model, Runnable):
        return model
    elif not isinstance(model, Runnable):
        raise TypeError(f"model is a chat model, its name, or a function, not {model!r:.80}")
    if needs_binding(model, tools, len(built_in)) and (tools or built_in):
        return model.bind_tools([*tools, *built_in])
    return model


def _with_llm_input(schema: Any) -> Any:
    """`schema` with the private key in which a hook hands the model its messages."""
    name, key = schema.__name__, "llm_input_messages"
    kind: Any = list[AnyMessage] | None
    if issubclass(schema, BaseModel):
        return create_model(name, __base__=schema, llm_input_messages=(kind, None))
    if settings := getattr(schema, "__dataclass_params__", None):
        field = (key, kind, dataclasses.field(default=None, kw_only=True))
        return dataclasses.make_dataclass(name, [field], bases=(schema,), frozen=settings.frozen)
    return types.new_class(
        name, (schema,), {}, lambda body: body.update(__annotations__={key: kind})
    )
