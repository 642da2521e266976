"""`ToolNode`, which runs the tools that a model asked for."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langchain_core.tools import tool as as_tool
from pydantic import ValidationError
from typing_extensions import TypedDict

from foldgraph._current import CURRENT_ATTEMPT
from foldgraph._engine.configs import ATTEMPT_KEY, RUNTIME_KEY
from foldgraph._engine.drivers import finish
from foldgraph._engine.run import Attempt
from foldgraph._extras import mark_as_tool_output
from foldgraph._findings import Mistake
from foldgraph._interop import RunnableCallable
from foldgraph._interop.shortcuts import call_directly, can_call_directly, plain_function
from foldgraph.errors import is_invalid_resume
from foldgraph.prebuilt._common import invoke, messages_in
from foldgraph.prebuilt._injection import InjectedState, InjectedStore, Injections, ToolRuntime
from foldgraph.prebuilt._parallel import perform_together
from foldgraph.prebuilt._tool_errors import (
    INVALID_TOOL_NAME_ERROR_TEMPLATE,
    TOOL_CALL_ERROR_TEMPLATE,
    TOOL_INVOCATION_ERROR_TEMPLATE,
    ErrorPolicy,
    ToolInvocationError,
    error_lines,
    explain_bad_arguments,
)
from foldgraph.prebuilt._tool_results import check_result, msg_content_output, node_output
from foldgraph.runtime import Runtime
from foldgraph.types import Command

__all__ = [
    "INVALID_TOOL_NAME_ERROR_TEMPLATE",
    "TOOL_CALL_ERROR_TEMPLATE",
    "TOOL_INVOCATION_ERROR_TEMPLATE",
    "AsyncToolCallWrapper",
    "InjectedState",
    "InjectedStore",
    "ToolCallRequest",
    "ToolCallWithContext",
    "ToolCallWrapper",
    "ToolInvocationError",
    "ToolNode",
    "ToolRuntime",
    "msg_content_output",
    "tools_condition",
]

mark_as_tool_output(Command)  # a tool may return one that was made before LangChain was imported


@dataclass
class ToolCallRequest:
    """A call as a wrapper sees it. `tool` is `None` if the node has none of that name."""

    tool_call: ToolCall
    tool: BaseTool | None
    state: Any
    runtime: ToolRuntime[Any, Any]

    def override(self, **overrides: Any) -> ToolCallRequest:
        """A copy with some fields replaced. Its `state` and its runtime's stay the same one."""
        runtime = overrides.get("runtime", self.runtime)
        if isinstance(runtime, ToolRuntime):
            if "state" in overrides:
                overrides["runtime"] = dataclasses.replace(runtime, state=overrides["state"])
            elif runtime.state is not getattr(self.runtime, "state", runtime.state):
                overrides["state"] = runtime.state
        return dataclasses.replace(self, **overrides)


ToolCallWithContext = TypedDict(
    "ToolCallWithContext",
    {"tool_call": ToolCall, "__type": Literal["tool_call_with_context"], "state": Any},
)
"""The argument of a `Send` to a `ToolNode`: one call, and the state that its tool is to see."""

_Result: TypeAlias = ToolMessage | Command[Any]
ToolCallWrapper: TypeAlias = Callable[
    [ToolCallRequest, Callable[[ToolCallRequest], _Result]], _Result
]
AsyncToolCallWrapper: TypeAlias = Callable[
    [ToolCallRequest, Callable[[ToolCallRequest], Awaitable[_Result]]], Awaitable[_Result]
]


class ToolNode(RunnableCallable):
    """A node that runs the tool calls of the last `AIMessage`, side by side, and answers each.

    Its input is a state, a list of messages, or a list of tool calls.

    Args:
        tools: LangChain tools, or functions with a docstring.
        name: Its name as a node.
        tags: Tags for the tools' runs.
        handle_tool_errors: Which errors are told to the model rather than raised. `True` or a
            message: all. Exception classes: those. A function: those that annotate its
            parameter, in the words that it returns. By default, only invalid arguments.
        messages_key: The key of the state that holds the conversation.
        wrap_tool_call: Called as `wrap(request, execute)` in place of each call. It may change
            the request, call `execute(request)` any number of times, or answer by itself.
        awrap_tool_call: The same as an async function, for async runs.
    """

    def __init__(
        self,
        tools: Sequence[BaseTool | Callable[..., Any]],
        *,
        name: str = "tools",
        tags: list[str] | None = None,
        handle_tool_errors: bool
        | str
        | Callable[..., Any]
        | tuple[type[Exception], ...] = explain_bad_arguments,
        messages_key: str = "messages",
        wrap_tool_call: ToolCallWrapper | None = None,
        awrap_tool_call: AsyncToolCallWrapper | None = None,
    ) -> None:
        super().__init__(self._on_thread, self._on_loop, name=name, tags=tags, trace=False)
        made = [each if isinstance(each, BaseTool) else as_tool(each) for each in tools]
        self._tools = {tool.name: tool for tool in made}
        self._injections = {tool.name: Injections(tool) for tool in made}
        self._plain = {tool.name: plain_function(tool) for tool in made}
        self._errors = ErrorPolicy(handle_tool_errors)
        # langgraph-supervisor reads these two by name when it copies a node.
        self._handle_tool_errors, self._messages_key = handle_tool_errors, messages_key
        self._wrap, self._awrap = wrap_tool_call, awrap_tool_call

    @property
    def tools_by_name(self) -> dict[str, BaseTool]:
        """Its tools, under the names that the model calls them by."""
        return self._tools

    def _on_thread(self, given: Any, config: RunnableConfig) -> Any:
        return finish(self._answer(given, config, False))

    async def _on_loop(self, given: Any, config: RunnableConfig) -> Any:
        return await self._answer(given, config, True)

    async def _answer(self, given: Any, config: Any, on_loop: bool) -> Any:
        attempt = _attempt_of(config)
        calls, state, key = self._read(given, attempt)
        if self.tags:
            config = {**config, "tags": [*config.get("tags", ()), *self.tags]}
        perform = functools.partial(self._perform, state, key)
        if len(calls) > 1:
            results = await perform_together(perform, calls, config, attempt, on_loop)
        else:
            results = [await perform(call, config, on_loop) for call in calls]
        return node_output(results, key)

    def _read(self, given: Any, attempt: Attempt | None) -> tuple[list[ToolCall], Any, str | None]:
        """The calls, the state, and the key to answer under: `None` to answer with a list."""
        key = self._messages_key
        if isinstance(given, dict) and given.get("__type") == "tool_call_with_context":
            return [given["tool_call"]], given["state"], key
        if isinstance(given, list) and given and _is_tool_call(given[-1]):
            return given, _state_of(attempt), key
        messages = messages_in(given, key)
        if not messages:
            raise ValueError(
                f"Node {self.name!r} got an empty conversation. Give it a list of messages, or a "
                f"state with some under {key!r}; messages_key= chooses another key."
            )
        for message in reversed(messages):
            if isinstance(message, AIMessage):
                return message.tool_calls, given, None if given is messages else key
        raise ValueError(
            f"The conversation that {self.name!r} got has no AIMessage, and so no tool call. "
            "Route to it only after the model, with tools_condition."
        )

    async def _perform(
        self, state: Any, key: str | None, call: ToolCall, config: Any, on_loop: bool
    ) -> Any:
        metadata = {**config.get("metadata", {}), "lc_tool_call_id": call["id"]}
        config = {**config, "metadata": metadata}
        tool = self._tools.get(call["name"])
        wrapped = self._wrap or self._awrap
        asks = wrapped or (tool and self._injections_of(tool).wanted)
        runtime: Any = self._runtime(call, state, config) if asks else None
        request = ToolCallRequest(call, tool, state, runtime)
        execute = functools.partial(self._execute, key, config)
        if not wrapped:
            return await execute(on_loop, request)
        if not (on_loop or self._wrap):
            raise TypeError(
                f"{self.name!r} has awrap_tool_call but no wrap_tool_call, so a sync run would "
                "skip the wrapper. Use ainvoke or astream, or give it both."
            )
        try:
            if on_loop and self._awrap:
                return await self._awrap(request, functools.partial(execute, True))
            assert self._wrap is not None
            wrap = functools.partial(self._wrap, request, lambda each: finish(execute(False, each)))
            if not on_loop:
                return wrap()
            import asyncio

            return await asyncio.to_thread(wrap)
        except Exception as error:
            if not self._errors.covers(error):
                raise
            return _failure(call, self._errors.describe(error))

    async def _execute(
        self, key: str | None, config: Any, on_loop: bool, request: ToolCallRequest
    ) -> Any:
        call = request.tool_call
        tool = request.tool or self._tools.get(call["name"])  # a wrapper may have mended the name
        if tool is None:
            names = {"requested_tool": call["name"], "available_tools": ", ".join(self._tools)}
            return _failure(call, INVALID_TOOL_NAME_ERROR_TEMPLATE.format_map(names))
        injections = self._injections_of(tool)
        args = {name: arg for name, arg in call["args"].items() if name not in injections.hidden}
        if injections.wanted:
            state = request.state
            state = {self._messages_key: state} if isinstance(state, list) else state
            injections.fill(args, request.runtime, state)
        try:
            try:
                filled = {**call, "args": args, "type": "tool_call"}
                if not on_loop and can_call_directly(tool, self._plain.get(tool.name), config):
                    result = call_directly(tool, filled, config)
                else:
                    result = await invoke(tool, filled, config, on_loop)
            except ValidationError as error:
                if is_invalid_resume(error):
                    raise
                raise _invalid_call(call, error, injections, _attempt_of(config)) from error
            check_result(result, call, key)
        except Exception as error:
            if not self._errors.covers(error):
                raise
            return _failure(call, self._errors.describe(error))
        return result

    def _injections_of(self, tool: BaseTool) -> Injections:
        known = self._injections.get(tool.name)
        # A wrapper may bring a tool of its own.
        return known if known and known.tool is tool else Injections(tool)

    def _runtime(self, call: ToolCall, state: Any, config: Any) -> ToolRuntime[Any, Any]:
        attempt = _attempt_of(config)
        given = config["configurable"].get(RUNTIME_KEY)
        around: Runtime[Any] = given or (attempt.runtime if attempt else Runtime())
        return ToolRuntime(
            state=state,
            context=around.context,
            config=config,
            stream_writer=around.stream_writer,
            tool_call_id=call["id"],
            store=around.store,
            tools=list(self._tools.values()),
            execution_info=around.execution_info,
            server_info=around.server_info,
        )


def tools_condition(state: Any, messages_key: str = "messages") -> Literal["tools", "__end__"]:
    """A router: to the node "tools" if the last message calls any, and else to END."""
    messages = messages_in(state, messages_key)
    if not messages:
        raise ValueError(
            f"tools_condition looked for a conversation under {messages_key!r}, and found none. "
            "For another key, use functools.partial(tools_condition, messages_key=...)."
        )
    return "tools" if getattr(messages[-1], "tool_calls", None) else "__end__"


def _is_tool_call(item: Any) -> bool:
    return isinstance(item, dict) and item.get("type") == "tool_call"


def _attempt_of(config: Any) -> Attempt | None:
    attempt: Attempt | None = config["configurable"].get(ATTEMPT_KEY) or CURRENT_ATTEMPT.get()
    return attempt


def _state_of(attempt: Attempt | None) -> Any:
    """The state of the graph that `attempt` runs in, whatever its task was sent."""
    if attempt is None:
        return {}
    run = attempt.run
    return attempt.node.view.read(run.position.state, *run.progress)


def _failure(call: ToolCall, content: Any) -> ToolMessage:
    return ToolMessage(content, name=call["name"], tool_call_id=call["id"], status="error")


def _invalid_call(
    call: ToolCall, error: ValidationError, injections: Injections, attempt: Attempt | None
) -> ToolInvocationError:
    """The model is told only of its own arguments; the program, of those that it injected."""
    errors = error.errors()
    injected = [each for each in errors if each["loc"] and each["loc"][0] in injections.wanted]
    if injected and attempt:
        text = (
            f"node {attempt.node.name!r} gave tool {call['name']!r} an injected value that its "
            f"annotation refuses ({error_lines(injected)}), so the tool did not run. Correct the "
            "annotation or the state."
        )
        name = str(injected[0]["loc"][0])
        attempt.run.report(Mistake("wrong-type", text, attempt.node.place, attempt.node.name, name))
    own = [each for each in errors if not (each["loc"] and each["loc"][0] in injections.hidden)]
    return ToolInvocationError(call["name"], error, call["args"], own)
