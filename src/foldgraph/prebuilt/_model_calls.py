"""The nodes of an agent that call its model."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Coroutine, Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, SystemMessage
from langchain_core.runnables import Runnable, RunnableBinding, RunnableSequence
from langchain_core.tools import BaseTool

from foldgraph._current import current_attempt
from foldgraph._engine.callee import is_async
from foldgraph._engine.drivers import finish
from foldgraph._interop import RunnableCallable
from foldgraph._interop.reports import is_heard
from foldgraph.prebuilt._common import invoke, read_key

_OUT_OF_STEPS = "Sorry, need more steps to process this request."


class ModelCalls:
    """Asks a model, or the one that a function chooses, for the next message or the final form."""

    def __init__(self, model: Any, prompt: Any, response_format: Any, name: str | None) -> None:
        self._model = model
        self._is_chosen = not isinstance(model, Runnable)
        self._name = name
        self._response_format = response_format
        self._preamble: list[SystemMessage] | None = None
        if prompt is None or isinstance(prompt, str | SystemMessage):
            system = SystemMessage(prompt) if isinstance(prompt, str) else prompt
            self._preamble = [] if system is None else [system]
            prompt = self._with_preamble
        if not (isinstance(prompt, Runnable) or callable(prompt)):
            raise ValueError(
                "prompt is a string, a SystemMessage, or a function or Runnable of the state, "
                f"not {prompt!r:.80}"
            )
        self._prompt: Runnable[Any, Any] = (
            prompt if isinstance(prompt, Runnable) else RunnableCallable(prompt, name="Prompt")
        )

    def _with_preamble(self, state: Any) -> list[Any]:
        return [*(self._preamble or ()), *read_key(state, "messages")]

    async def call_model(self, state: Any, on_loop: bool) -> dict[str, Any]:
        """Add the model's next message."""
        attempt = current_attempt("An agent's model")
        model = await self._model_for(state, on_loop)
        if chosen := read_key(state, "llm_input_messages"):
            state = _with_messages(state, chosen)
        _check_answered(read_key(state, "messages"))
        if self._preamble is None or is_heard(attempt):
            reply = await invoke(self._prompt | model, state, attempt.config, on_loop)
        else:  # nobody would see the prompt's run, which costs about as much as a model call
            reply = await invoke(model, self._with_preamble(state), None, on_loop)
        reply.name = self._name
        remaining = read_key(state, "remaining_steps")
        if remaining is not None and remaining < 2 and getattr(reply, "tool_calls", None):
            reply = AIMessage(_OUT_OF_STEPS, id=reply.id)
        return {"messages": [reply]}

    async def generate_structured_response(self, state: Any, on_loop: bool) -> dict[str, Any]:
        """Have the model restate the conversation's outcome in the response format."""
        messages, schema = read_key(state, "messages"), self._response_format
        if isinstance(schema, tuple):
            instruction, schema = schema
            messages = [SystemMessage(instruction), *messages]
        model = _chat_model(await self._model_for(state, on_loop)).with_structured_output(schema)
        config = current_attempt("An agent's model").config
        return {"structured_response": await invoke(model, messages, config, on_loop)}

    async def _model_for(self, state: Any, on_loop: bool) -> Any:
        if not self._is_chosen:
            return self._model
        if is_async(self._model) and not on_loop:
            raise RuntimeError(
                "The function that chooses the agent's model is async. Use ainvoke or astream."
            )
        model = self._model(state, current_attempt("An agent's model").runtime)
        return await model if inspect.isawaitable(model) else model


def as_node(step: Callable[[Any, bool], Coroutine[Any, Any, Any]]) -> RunnableCallable:
    """A node that runs `step` on a thread or on the event loop, as the run does."""

    async def on_loop(state: Any) -> Any:
        return await step(state, True)

    return RunnableCallable(lambda state: finish(step(state, False)), on_loop, name=step.__name__)


def named_model(name: str) -> Any:
    """The chat model that a string such as "openai:gpt-4.1" stands for."""
    try:
        from langchain.chat_models import init_chat_model
    except ModuleNotFoundError as error:
        error.add_note("A model given by name needs `pip install langchain`; or pass the object.")
        raise
    return init_chat_model(name)


def needs_binding(model: Any, tools: Sequence[BaseTool], num_builtin: int = 0) -> bool:
    """Whether `model` has yet to be told of its tools. Raises if it was told of other ones."""
    binding = _model_step(model)
    if not isinstance(binding, RunnableBinding) or "tools" not in binding.kwargs:
        return True
    bound = binding.kwargs["tools"]
    if len(bound) != len(tools) + num_builtin:
        raise ValueError(
            f"The model has {len(bound)} tools bound, and the agent {len(tools) + num_builtin}. "
            "Pass the model without tools; the agent binds them."
        )
    names = {read_key(read_key(each, "function", each), "name") for each in bound}
    if missing := {tool.name for tool in tools} - names:
        raise ValueError(
            f"The agent's tools {sorted(missing)} are not among those bound to its model. "
            "Pass the model without tools; the agent binds them."
        )
    return False


def _model_step(model: Any) -> Any:
    steps = model.steps if isinstance(model, RunnableSequence) else ()
    return next((s for s in steps if isinstance(s, RunnableBinding | BaseChatModel)), model)


def _chat_model(model: Any) -> Any:
    step = _model_step(model)
    return step.bound if isinstance(step, RunnableBinding) else step


def _with_messages(state: Any, messages: Any) -> Any:
    if isinstance(state, dict):
        return state | {"messages": messages}
    state = copy.copy(state)
    object.__setattr__(state, "messages", messages)
    return state


def _check_answered(messages: Sequence[Any] | None) -> None:
    if messages is None:
        raise ValueError("The agent was given no messages. Pass {'messages': [...]} as its input.")
    calls, answered = [], set()
    for message in messages:
        # On every turn this sees every message, and isinstance is slow on Pydantic models.
        kind = getattr(message, "type", None)
        if kind == "ai":
            calls += message.tool_calls
        elif kind == "tool":
            answered.add(message.tool_call_id)
    if unanswered := [call for call in calls if call["id"] not in answered]:
        raise ValueError(
            "Found AIMessages with tool_calls that do not have a corresponding ToolMessage: "
            f"{unanswered[:3]!r:.400}. Models refuse such a conversation. If a run stopped before "
            "its tools, continue it with invoke(None, config) or Command(resume=...); otherwise "
            "add the ToolMessages, or remove the calls."
        )
