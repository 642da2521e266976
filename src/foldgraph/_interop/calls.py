"""Letting a run see the calls that its nodes make of LangChain's models and tools.

Callbacks would not do: they cannot answer a call, and a node that passes a config of its own loses
them. So the public methods that every model and tool goes through are wrapped, once, when a run
first needs that. Outside such a run, a wrapper reads one context variable and steps aside.
"""

from __future__ import annotations

import functools
import inspect
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing, closing, contextmanager
from typing import Any

from langchain_core.language_models import BaseChatModel, BaseLLM
from langchain_core.messages import AIMessageChunk, convert_to_messages, message_chunk_to_message
from langchain_core.messages.ai import add_ai_message_chunks
from langchain_core.outputs import ChatGeneration, Generation, LLMResult
from langchain_core.prompt_values import PromptValue
from langchain_core.tools import BaseTool

from foldgraph._observe.recording import WATCH, Call, Kind, Watch
from foldgraph._state.fold import Write

_SETTINGS = ("temperature", "top_p", "max_tokens", "reasoning_effort", "seed")
"""The attributes of a model that are part of its requests. The others may hold credentials."""
_NOT_ASKED = ("self", "config", "callbacks", "tags", "metadata", "run_name", "run_id", "kwargs")

_installing = threading.Lock()


def watch_models() -> None:
    """Have the calls of models reach `WATCH`."""
    for base in (BaseChatModel, BaseLLM):
        _wrap(base, "generate", _Generation, _plain)
        _wrap(base, "agenerate", _Generation, _awaited)
        _wrap(base, "stream", _Streaming, _iterated)
        _wrap(base, "astream", _Streaming, _iterated_async)


def watch_tools() -> None:
    """Have the calls of tools reach `WATCH`."""
    _wrap(BaseTool, "run", _ToolRun, _plain)
    _wrap(BaseTool, "arun", _ToolRun, _awaited)


_wrapped: set[tuple[type, str]] = set()


def _wrap(base: type, name: str, kind: type[_Exchange], form: Callable[..., Any]) -> None:
    if (base, name) in _wrapped:
        return
    with _installing:
        if (base, name) not in _wrapped:
            method = getattr(base, name)
            signature = inspect.signature(method)

            def begin(args: Any, kwargs: Any) -> _Exchange | None:
                watch = WATCH.get()
                if watch is None or not (watch.tape or (watch.meter and kind.kind == "model")):
                    return None
                return kind(watch, args[0], lambda: signature.bind(*args, **kwargs).arguments)

            setattr(base, name, functools.wraps(method)(form(method, begin)))
            _wrapped.add((base, name))


# The four forms of a method

_Begin = Callable[[Any, Any], "_Exchange | None"]


def _plain(method: Any, begin: _Begin) -> Any:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if (exchange := begin(args, kwargs)) is None:
            return method(*args, **kwargs)
        if exchange.recorded:
            return exchange.replayed()
        with exchange.inside():
            result = method(*args, **kwargs)
        return exchange.ended(result)

    return wrapper


def _awaited(method: Any, begin: _Begin) -> Any:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        if (exchange := begin(args, kwargs)) is None:
            return await method(*args, **kwargs)
        if exchange.recorded:
            return exchange.replayed()
        with exchange.inside():
            result = await method(*args, **kwargs)
        return exchange.ended(result)

    return wrapper


def _iterated(method: Any, begin: _Begin) -> Any:
    def wrapper(*args: Any, **kwargs: Any) -> Iterator[Any]:
        if (exchange := begin(args, kwargs)) is None:
            yield from method(*args, **kwargs)
        elif exchange.recorded:
            yield exchange.replayed()
        else:
            with exchange.collecting() as seen, closing(method(*args, **kwargs)) as chunks:
                while True:
                    with exchange.inside():
                        chunk = next(chunks, None)
                    if chunk is None:
                        return
                    seen.append(chunk)
                    yield chunk

    return wrapper


def _iterated_async(method: Any, begin: _Begin) -> Any:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        exchange = begin(args, kwargs) or _Unwatched()
        if exchange.recorded:
            yield exchange.replayed()
            return
        with exchange.collecting() as seen:
            async with aclosing(method(*args, **kwargs)) as chunks:
                while True:
                    with exchange.inside():
                        chunk = await anext(chunks, None)
                    if chunk is None:
                        return
                    seen.append(chunk)
                    yield chunk

    return wrapper


# The kinds of call


class _Exchange:
    """One call, from its request to its response.

    Attributes:
        recorded: The call that stands in for it, in a replay.
    """

    kind: Kind
    recorded: Call | None = None

    def __init__(self, watch: Watch, target: Any, arguments: Callable[[], dict[str, Any]]) -> None:
        self.watch, self.target, self.arguments = watch, target, arguments
        self.started = time.perf_counter()
        self.pushed: list[Write] = []
        if watch.tape:
            watch.tape.guard(target)
            self.call = watch.tape.begin(self.kind, *self.request())
            self.recorded = watch.tape.answer(self.call)

    def request(self) -> tuple[str, Any]:
        """The name of what is called, and all that its response depends on."""
        raise NotImplementedError

    def replayed(self) -> Any:
        assert self.recorded is not None
        return self.recorded.result()

    def ended(self, result: Any) -> Any:
        if self.watch.tape:
            self.watch.tape.returned(self.call, result, self.pushed)
        return result

    def watch_inside(self) -> Watch:
        """Who is told of what the call does. A model that calls another is not counted twice."""
        meter, tape, pushed = self.watch
        if tape and tape.looks_into(self.call):
            return self.watch
        return Watch(meter if self.kind == "tool" else None, None, self.pushed if tape else pushed)

    @contextmanager
    def inside(self) -> Iterator[None]:
        """Around the call's own code."""
        token = WATCH.set(self.watch_inside())
        try:
            yield
        except BaseException as error:
            if self.watch.tape:
                self.watch.tape.raised(self.call, error, self.pushed)
            raise
        finally:
            WATCH.reset(token)

    @contextmanager
    def collecting(self) -> Iterator[list[Any]]:
        """Around a stream. What its reader took is the response, even if that was not all."""
        seen: list[Any] = []
        try:
            yield seen
        except GeneratorExit:
            self.ended(seen)
            raise
        self.ended(seen)


class _Unwatched(_Exchange):
    kind = "model"

    def __init__(self) -> None:
        self.watch = Watch()


class _ToolRun(_Exchange):
    kind = "tool"

    def request(self) -> tuple[str, Any]:
        given = self.arguments()["tool_input"]
        if isinstance(given, dict) and (declared := self.target.args):
            given = {name: given[name] for name in declared if name in given}  # not the injected
        return self.target.name, {"input": given, "id": self.arguments().get("tool_call_id")}


class _Generation(_Exchange):
    """A model's response is kept as a list of answers for each prompt, and its other output."""

    kind = "model"

    def prompts(self, arguments: dict[str, Any]) -> list[Any]:
        return list(arguments.pop("messages", None) or arguments.pop("prompts"))

    def request(self) -> tuple[str, Any]:
        arguments, model = self.arguments(), self.target
        arguments |= arguments.get("kwargs", {})
        prompts = self.prompts(arguments)
        asked: dict[str, Any] = (
            {"messages": prompts[0]} if len(prompts) == 1 else {"batch": prompts}
        )
        settings = {name: getattr(model, name, None) for name in _SETTINGS} | arguments
        asked["model"] = _name_of(model)
        for name in sorted(settings.keys() - {*_NOT_ASKED}):
            if settings[name] is not None and not name.startswith("ls_"):
                asked[name] = settings[name]
        return _name_of(model) or type(model).__name__, asked

    def replayed(self) -> Any:
        answers, output = super().replayed()
        generations = [[_generation(*answer) for answer in each] for each in answers]
        return LLMResult(generations=generations, llm_output=output)

    def ended(self, result: Any) -> Any:
        answers = [
            [[getattr(each, "message", each.text), each.generation_info] for each in of_prompt]
            for of_prompt in result.generations
        ]
        self.keep(answers, result.llm_output)
        return result

    def keep(self, answers: list[list[list[Any]]], output: Any) -> None:
        super().ended([answers, output])
        if self.watch.meter is None:
            return
        seconds = (time.perf_counter() - self.started) / max(len(answers), 1)
        # Several answers to one prompt each carry the usage of the whole call.
        for answer, _ in (each[0] for each in answers if each):
            told = getattr(answer, "response_metadata", {})
            name = told.get("model_name") or told.get("model") or _name_of(self.target)
            tokens = _tokens(getattr(answer, "usage_metadata", None), output)
            self.watch.meter.calls.append(
                (str(name or type(self.target).__name__), seconds, *tokens)
            )
            output = None  # it holds the sum for all prompts


class _Streaming(_Generation):
    """It is kept as if it had not been streamed, so either way of calling gets the response."""

    def prompts(self, arguments: dict[str, Any]) -> list[Any]:
        given = arguments.pop("input")
        is_chat = isinstance(self.target, BaseChatModel)
        if isinstance(given, PromptValue):
            return [given.to_messages() if is_chat else given.to_string()]
        if isinstance(given, str) and not is_chat:
            return [given]
        return [convert_to_messages([given] if isinstance(given, str) else given)]

    def replayed(self) -> Any:
        first = super().replayed().generations[0][0]
        if not isinstance(first, ChatGeneration):
            return first.text
        fields = {name: value for name, value in first.message if name != "type"}
        return AIMessageChunk(**fields, chunk_position="last")

    def ended(self, result: Any) -> Any:
        if all(isinstance(each, str) for each in result):
            whole: Any = "".join(result)
        else:  # a model that cannot stream gives one whole message
            merged = add_ai_message_chunks(*result) if len(result) > 1 else result[0]
            whole = message_chunk_to_message(merged)
        self.keep([[[whole, None]]], None)
        return result


def _generation(answer: Any, info: Any) -> Any:
    if isinstance(answer, str):
        return Generation(text=answer, generation_info=info)
    return ChatGeneration(message=answer, generation_info=info)


def _name_of(model: Any) -> str | None:
    names = (getattr(model, name, None) for name in ("model_name", "model", "model_id"))
    return next((each for each in names if isinstance(each, str)), None)


def _tokens(usage: Any, output: Any) -> tuple[int, int, int]:
    """In, out and cached. A model of plain text has no message to carry them, but may tell them."""
    if usage:
        cached = (usage.get("input_token_details") or {}).get("cache_read") or 0
        return usage["input_tokens"], usage["output_tokens"], cached
    told = (output or {}).get("token_usage")
    told = told if isinstance(told, dict) else {}
    return told.get("prompt_tokens") or 0, told.get("completion_tokens") or 0, 0
