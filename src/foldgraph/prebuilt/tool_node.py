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
from foldgraph._engine.configs import ATTEMPT_KEY
from foldgraph._engine.drivers import finish
from foldgraph._engine.run import Attempt
from foldgraph._extras import mark_as_tool_output
from foldgraph._findings import Mistake
from foldgraph._interop import RunnableCallable
from foldgraph._interop.shortcuts import call_directly, can_call_directly, plain_function
from foldgraph.errors import is_invalid_resume
from foldgraph.prebuilt._common import invoke, messages_in
from foldgraph.prebuilt._injection import (
    InjectedState,
    InjectedStore,
    Injections,
    ToolRuntime,
    errors_of_the_model,
)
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

_InputType: TypeAlias = Literal["list", "dict", "tool_calls"]
_Runtime: TypeAlias = ToolRuntime[Any, Any]
_Result: TypeAlias = ToolMessage | Command[Any]
ToolCallWrapper: TypeAlias = Callable[
    [ToolCallRequest, Callable[[ToolCallRequest], _Result]], _Result
]
AsyncToolCallWrapper: TypeAlias = Callable[
    [ToolCallRequest, Callable[[ToolCallRequest], Awaitable[_Result]]], Awaitable[_Result]
]


_NEVER_CALLED = (
    "_execute_tool_async",
    "_execute_tool_sync",
    "_extract_state",
    "_normalize_tool_response",
    "_validate_tool_call",
    "_validate_tool_command",
    "_validate_tool_command_list",
)
"""Methods of LangGraph's `ToolNode` that ours lacks. A subclass may have put a guard in one."""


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
        super().__init__(self._func, self._afunc, name=name, tags=tags, trace=False)
        made = [each if isinstance(each, BaseTool) else as_tool(each) for each in tools]
        self._plain = {tool.name: plain_function(tool) for tool in made}
        self._errors = ErrorPolicy(handle_tool_errors)
        # Packages and their tests reach for the rest by these names.
        self._tools_by_name = {tool.name: tool for tool in made}
        self._injected_args = {tool.name: Injections(tool) for tool in made}
        self._handle_tool_errors, self._messages_key = handle_tool_errors, messages_key
        self._wrap_tool_call, self._awrap_tool_call = wrap_tool_call, awrap_tool_call

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name in _NEVER_CALLED:
            if hasattr(cls, name):
                raise NotImplementedError(
                    f"{cls.__name__} overrides {name}, which foldgraph's ToolNode would never "
                    "call. Pass wrap_tool_call and awrap_tool_call, or override _run_one and "
                    "_arun_one."
                )

    @property
    def tools_by_name(self) -> dict[str, BaseTool]:
        """Its tools, under the names that the model calls them by."""
        return self._tools_by_name

    # Subclasses and instrumentation replace these seven, so they have LangGraph's signatures.

    def _func(self, input: Any, config: RunnableConfig, runtime: Runtime[Any]) -> Any:
        return finish(self._answer(input, config, runtime, False))

    async def _afunc(self, input: Any, config: RunnableConfig, runtime: Runtime[Any]) -> Any:
        return await self._answer(input, config, runtime, True)

    def _parse_input(self, input: Any) -> tuple[list[ToolCall], _InputType]:
        if _is_call_with_state(input):
            return [input["tool_call"]], "tool_calls"
        if _is_list_of_calls(input):
            return input, "tool_calls"
        key = self._messages_key
        messages = messages_in(input, key)
        if not messages:
            raise ValueError(
                f"Node {self.name!r} got an empty conversation. Give it a list of messages, or a "
                f"state with some under {key!r}; messages_key= chooses another key."
            )
        for message in reversed(messages):
            if isinstance(message, AIMessage):
                return message.tool_calls, "list" if input is messages else "dict"
        raise ValueError(
            f"The conversation that {self.name!r} got has no AIMessage, and so no tool call. "
            "Route to it only after the model, with tools_condition."
        )

    def _run_one(self, call: ToolCall, input_type: _InputType, tool_runtime: _Runtime) -> Any:
        return finish(self._perform(call, input_type, tool_runtime, False))

    async def _arun_one(
        self, call: ToolCall, input_type: _InputType, tool_runtime: _Runtime
    ) -> Any:
        return await self._perform(call, input_type, tool_runtime, True)

    def _inject_tool_args(
        self, tool_call: ToolCall, tool_runtime: _Runtime, tool: BaseTool | None = None
    ) -> ToolCall:
        tool = tool or self.tools_by_name.get(tool_call["name"])
        if tool is None:
            return tool_call
        injections = self._injections_of(tool)
        args = {key: arg for key, arg in tool_call["args"].items() if key not in injections.hidden}
        if injections.wanted:
            state = tool_runtime.state
            state = {self._messages_key: state} if isinstance(state, list) else state
            injections.fill(args, tool_runtime, state)
        return {**tool_call, "args": args}

    def _combine_tool_outputs(self, outputs: list[Any], input_type: _InputType) -> Any:
        return node_output(outputs, self._answer_key(input_type))

    def _answer_key(self, input_type: _InputType) -> str | None:
        """The key to answer under, or `None` to answer with a list."""
        return None if input_type == "list" else self._messages_key

    async def _answer(self, given: Any, config: Any, around: Runtime[Any], on_loop: bool) -> Any:
        attempt = _attempt_of(config)
        calls, input_type = self._parse_input(given)
        state = _state_for_tools(given, attempt)
        if self.tags:
            config = {**config, "tags": [*config.get("tags", ()), *self.tags]}

        async def perform(call: ToolCall, config: Any, on_loop: bool) -> Any:
            runtime = self._runtime(call, state, config, around)
            if on_loop:
                return await self._arun_one(call, input_type, runtime)
            return self._run_one(call, input_type, runtime)

        if len(calls) > 1:
            results = await perform_together(perform, calls, config, attempt, on_loop)
        else:
            results = [await perform(call, config, on_loop) for call in calls]
        return self._combine_tool_outputs(results, input_type)

    async def _perform(
        self, call: ToolCall, input_type: _InputType, runtime: _Runtime, on_loop: bool
    ) -> Any:
        request = ToolCallRequest(
            call, self.tools_by_name.get(call["name"]), runtime.state, runtime
        )
        execute = functools.partial(self._execute, self._answer_key(input_type), runtime.config)
        wrap, awrap = self._wrap_tool_call, self._awrap_tool_call
        if not (wrap or awrap):
            return await execute(on_loop, request)
        if not (on_loop or wrap):
            raise TypeError(
                f"{self.name!r} has awrap_tool_call but no wrap_tool_call, so a sync run would "
                "skip the wrapper. Use ainvoke or astream, or give it both."
            )
        try:
            if on_loop and awrap:
                return await awrap(request, functools.partial(execute, True))
            assert wrap is not None
            work = functools.partial(wrap, request, lambda each: finish(execute(False, each)))
            if not on_loop:
                return work()
            import asyncio

            return await asyncio.to_thread(work)
        except Exception as error:
            if not self._errors.covers(error):
                raise
            return _failure(call, self._errors.describe(error))

    async def _execute(
        self, key: str | None, config: Any, on_loop: bool, request: ToolCallRequest
    ) -> Any:
        call = request.tool_call
        # A wrapper may have mended the name.
        tool = request.tool or self.tools_by_name.get(call["name"])
        if tool is None:
            names = {
                "requested_tool": call["name"],
                "available_tools": ", ".join(self.tools_by_name),
            }
            return _failure(call, INVALID_TOOL_NAME_ERROR_TEMPLATE.format_map(names))
        filled = self._inject_tool_args(call, _runtime_of(request), tool) | {"type": "tool_call"}
        try:
            try:
                if not on_loop and can_call_directly(tool, self._plain.get(tool.name), config):
                    result = call_directly(tool, filled, config)
                else:
                    result = await invoke(tool, filled, config, on_loop)
            except ValidationError as error:
                if is_invalid_resume(error):
                    raise
                injections = self._injections_of(tool)
                raise _invalid_call(call, error, injections, _attempt_of(config)) from error
            check_result(result, call, key)
        except Exception as error:
            if not self._errors.covers(error):
                raise
            return _failure(call, self._errors.describe(error))
        return result

    def _injections_of(self, tool: BaseTool) -> Injections:
        known = self._injected_args.get(tool.name)
        # A wrapper may bring a tool of its own.
        return known if known and known.tool is tool else Injections(tool)

    def _runtime(self, call: ToolCall, state: Any, config: Any, around: Runtime[Any]) -> _Runtime:
        metadata = {**config.get("metadata", {}), "lc_tool_call_id": call["id"]}
        config = {**config, "metadata": metadata}
        return ToolRuntime(
            state=state,
            context=around.context,
            config=config,
            stream_writer=around.stream_writer,
            tool_call_id=call["id"],
            store=around.store,
            tools=list(self.tools_by_name.values()),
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


def _is_call_with_state(given: Any) -> bool:
    return isinstance(given, dict) and given.get("__type") == "tool_call_with_context"


def _is_list_of_calls(given: Any) -> bool:
    last = given[-1] if isinstance(given, list) and given else None
    return isinstance(last, dict) and last.get("type") == "tool_call"


def _runtime_of(request: ToolCallRequest) -> _Runtime:
    """The request's runtime, with the request's state even if a wrapper assigned only that."""
    if getattr(request.runtime, "state", request.state) is request.state:
        return request.runtime
    return request.override(state=request.state).runtime


def _attempt_of(config: Any) -> Attempt | None:
    attempt: Attempt | None = config["configurable"].get(ATTEMPT_KEY) or CURRENT_ATTEMPT.get()
    return attempt


def _state_for_tools(given: Any, attempt: Attempt | None) -> Any:
    """The state that came with the calls, or else that of the graph that `attempt` runs in."""
    if _is_call_with_state(given):
        return given["state"]
    if not _is_list_of_calls(given):
        return given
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
    own = errors_of_the_model(error, injections)
    return ToolInvocationError(call["name"], error, call["args"], own)
