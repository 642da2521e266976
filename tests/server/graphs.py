"""The graphs that the tests serve. They may run in another process, so gates are files."""

import asyncio
import operator
import os
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypedDict

from foldgraph.checkpoint.sqlite import SqliteSaver
from foldgraph.config import get_config, get_store, get_stream_writer
from foldgraph.graph import END, START, MessagesState, StateGraph
from foldgraph.runtime import Runtime
from foldgraph.store.memory import InMemoryStore
from foldgraph.types import interrupt


class State(TypedDict, total=False):
    log: Annotated[list[Any], operator.add]
    gate: str
    count: int
    size: int


@dataclass
class Context:
    user: str = "nobody"


def chain(*nodes, schema=State, **options):
    builder = StateGraph(schema, **options).add_sequence(nodes)
    return builder.add_edge(START, nodes[0].__name__)


def around(subgraph):
    return StateGraph(State).add_node("inner", subgraph).add_edge(START, "inner")


def is_open(gate):
    return not gate or Path(gate, "open").exists()


def arrive(gate):
    if gate:
        with Path(gate, "arrivals").open("a") as file:
            file.write(".")


async def pass_through(gate):
    arrive(gate)
    while not is_open(gate):
        await asyncio.sleep(0.01)


async def first(state):
    get_stream_writer()({"at": "first"})
    return {"log": ["first"]}


async def hold(state):
    await pass_through(state.get("gate"))
    return {"log": ["hold"]}


def block(state):
    arrive(state.get("gate"))
    while not is_open(state.get("gate")):
        time.sleep(0.01)
    return {"log": ["block"]}


def last(state):
    return {"log": ["last"]}


async def ask(state):
    answer = interrupt({"question": "Go on?"})
    await pass_through(state.get("gate"))
    return {"log": [answer]}


def explode(state):
    raise ValueError("no luck")


async def leave(state):
    sys.exit(3)


def leave_in_a_thread(state):
    sys.exit(3)


async def drain(state, runtime: Runtime):
    runtime.control.request_drain("enough")
    return {"log": ["drain"]}


class Abort(BaseException):
    pass


class Unspeakable(Exception):
    def __str__(self):
        raise AttributeError("no words")


async def go_wrong(state):
    arrive(state["gate"])
    match state["log"]:
        case ["Abort"]:
            raise Abort
        case ["Unspeakable"]:
            raise Unspeakable
        case ["OperationalError"]:
            with SqliteSaver.from_conn_string(Path(state["gate"], "no such folder", "own.db")):
                pass


async def dawdle(state):
    await pass_through(state["gate"])
    await asyncio.sleep(0.5)  # long enough to be there when a run beside it crashes
    return {"log": ["dawdle"]}


async def crash(state):
    """End the process `count` times in each step."""
    deaths = Path(state["gate"], f"deaths in step {len(state['log'])}")
    with deaths.open("a") as file:
        file.write(".")
    if len(deaths.read_text()) <= state["count"]:
        os._exit(9)
    return {"log": ["survived"]}


async def count_up(state):
    return {"log": [len(state["log"])]}


async def flood(state):
    write, padding = get_stream_writer(), "x" * state.get("size", 0)
    for number in range(state["count"]):
        write({"number": number, "padding": padding})
        await asyncio.sleep(0)
    return {"log": ["flood"]}


def introspect(state, runtime: Runtime[Context]):
    config = get_config()
    told = {key: value for key, value in config["configurable"].items() if isinstance(value, str)}
    told |= {"user": runtime.context and runtime.context.user, "tags": config.get("tags")}
    return {"log": [told | {"topic": config["metadata"].get("topic")}]}


def remember(state):
    store = get_store()
    known = store.get(("notes",), "known")
    store.put(("notes",), "written", {"by": "remember"})
    return {"log": [known and known.value]}


async def reply(state):
    from langchain_core.language_models.fake_chat_models import GenericFakeChatModel

    question = state["messages"][-1].content
    if question == "ask":
        question = interrupt("What shall I say?")
    elif question.startswith("wait "):
        await pass_through(question.removeprefix("wait "))
        question = "wait"
    model = GenericFakeChatModel(messages=iter([f"You said {question}"]))
    return {"messages": [await model.ainvoke(state["messages"])]}


def agent():
    """A model that calls a tool, with its arguments in two pieces, and then answers."""
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessageChunk
    from langchain_core.outputs import ChatGenerationChunk

    from foldgraph.prebuilt import ToolNode, tools_condition

    def add(a: int, b: int):
        """Add two numbers."""
        return a + b

    class Model(BaseChatModel):
        _llm_type, _generate = "scripted", None

        async def _astream(self, messages, *arguments, **options):
            if messages[-1].type == "tool":
                chunks = [AIMessageChunk(text) for text in ("It ", "is ", messages[-1].text)]
            else:
                pieces = [{"name": "add", "id": "c1", "args": '{"a": 1,'}, {"args": ' "b": 2}'}]
                chunks = [AIMessageChunk("", tool_call_chunks=[p | {"index": 0}]) for p in pieces]
            for chunk in chunks:
                yield ChatGenerationChunk(message=chunk)

    async def model(state):
        return {"messages": [await Model().ainvoke(state["messages"], stream=True)]}

    builder = chain(model, schema=MessagesState).add_node("tools", ToolNode([add]))
    return builder.add_conditional_edges("model", tools_condition).add_edge("tools", "model")


steps = chain(first, hold, last)
blocking = chain(first, block, last)
asking = chain(first, ask, last)
failing = chain(first, explode)
exiting = chain(leave)
exiting_in_a_thread = chain(leave_in_a_thread)
dawdling = chain(dawdle)
draining = chain(first, drain, last)
going_wrong = chain(go_wrong)
crashing = chain(crash).add_conditional_edges(
    "crash", lambda state: "crash" if state["log"].count("survived") < 2 else END
)
counting = chain(count_up).add_conditional_edges(
    "count_up", lambda state: "count_up" if len(state["log"]) < state["count"] else END
)
flooding = chain(flood)
introspecting = chain(introspect, context_schema=Context)
remembering = chain(remember)
chat = chain(reply, schema=MessagesState)
nested = around(asking.compile())
nested_failing = around(failing.compile())
nested_steps = around(steps.compile())
after_a_subgraph = around(chain(first).compile()).add_node(hold).add_edge("inner", "hold")
nested_breakpoint = around(steps.compile(interrupt_before=["hold"]))

private_store = InMemoryStore()
private_store.put(("notes",), "known", {"from": "its own store"})
own_store = chain(remember).compile(store=private_store)
