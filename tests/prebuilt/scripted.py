"""A scripted chat model, and the means to compare what two engines make of it."""

import asyncio
import dataclasses
import json
import re
from importlib import import_module
from types import SimpleNamespace

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import RunnableLambda
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import BaseModel

THREAD = {"configurable": {"thread_id": "t"}}
_MODULES = (
    *("graph", "graph.message", "types", "checkpoint.memory", "store.memory", "config"),
    *("prebuilt.chat_agent_executor", "prebuilt"),
)


def engine(name):
    """The public names of "foldgraph" or "langgraph"."""
    names = {}
    for module in (import_module(f"{name}.{path}") for path in _MODULES):
        names |= {each: getattr(module, each) for each in getattr(module, "__all__", dir(module))}
    return SimpleNamespace(**names)


def call(name, id="1", /, **args):
    return {"name": name, "args": args, "id": id, "type": "tool_call"}


def asks(*calls):
    return AIMessage("", tool_calls=list(calls))


class Scripted(BaseChatModel):
    """Gives its replies in turn, each a text or a list of calls, and notes what it was sent."""

    replies: list
    heard: list = []

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **kwargs):
        return self.bind(tools=[convert_to_openai_tool(each) for each in tools])

    def with_structured_output(self, schema, **kwargs):
        return RunnableLambda(lambda messages: {"read": plain(messages)}, name="structured")

    def _reply(self, messages, tools):
        self.heard.append([plain(messages), tools])
        reply = self.replies.pop(0) if self.replies else "the end"
        return AIMessage(reply) if isinstance(reply, str) else asks(*reply)

    def _generate(self, messages, stop=None, run_manager=None, tools=None, **kwargs):
        return ChatResult(generations=[ChatGeneration(message=self._reply(messages, tools))])

    def _stream(self, messages, stop=None, run_manager=None, tools=None, **kwargs):
        reply = self._reply(messages, tools)
        for word in re.findall(r"\S+\s*", reply.content):
            yield ChatGenerationChunk(message=AIMessageChunk(word))
        for index, each in enumerate(reply.tool_calls):
            piece = {"name": each["name"], "id": each["id"], "args": json.dumps(each["args"])}
            chunk = AIMessageChunk("", tool_call_chunks=[piece | {"index": index}])
            yield ChatGenerationChunk(message=chunk)


def plain(value):
    """`value` as JSON's types, without random ids and without the engine's classes."""
    if isinstance(value, BaseMessage):
        calls = [[each["name"], plain(each["args"])] for each in getattr(value, "tool_calls", ())]
        extras = [getattr(value, name, None) for name in ("status", "artifact")]
        return [value.type, value.content, value.name, calls, *extras]
    if type(value).__name__ == "Interrupt":
        return ["Interrupt", plain(value.value)]
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, BaseModel):
        return [type(value).__name__, plain(vars(value))]
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value


class Tree(BaseCallbackHandler):
    """Notes each run as its path from the root, its tags, and its node and tool call."""

    run_inline = True

    def __init__(self):
        self._paths = {None: ""}
        self._runs = []

    def on_chain_start(self, serialized, given, *, run_id, parent_run_id=None, **details):
        name = details.get("name") or serialized["name"]
        self._paths[run_id] = path = f"{self._paths[parent_run_id]}/{name}"
        node = [details["metadata"].get(key, "") for key in ("langgraph_node", "lc_tool_call_id")]
        self._runs.append([path, sorted(details["tags"]), node])

    on_tool_start = on_chat_model_start = on_chain_start

    def runs(self):
        return sorted(self._runs)


def invoke(graph, given, config=None, *, on_loop=False, **options):
    if on_loop:
        return asyncio.run(graph.ainvoke(given, config, **options))
    return graph.invoke(given, config, **options)


def chunks(graph, given, config=None, *, on_loop=False):
    """The "updates", "custom" and "messages" chunks of a run, subgraphs included."""
    options = {"stream_mode": ["updates", "custom", "messages"], "subgraphs": True}

    async def collect():
        return [chunk async for chunk in graph.astream(given, config, **options)]

    streamed = asyncio.run(collect()) if on_loop else graph.stream(given, config, **options)
    return [
        [
            [part.partition(":")[0] for part in ns],
            mode,
            plain([data[0], data[1]["langgraph_node"]] if mode == "messages" else data),
        ]
        for ns, mode, data in streamed
    ]
