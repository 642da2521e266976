"""The graphs that the page is tried on."""

import asyncio
import operator
import threading
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypedDict

from langchain_core.messages import AIMessage, ToolMessage

from foldgraph.graph import END, START, MessagesState, StateGraph
from foldgraph.runtime import Runtime
from foldgraph.types import Send, interrupt
from tests.support import Log, ask, chain, mark, parallel

MARKUP = "<img src=x onerror=\"document.title='owned'\"><b>bold</b>&amp;</textarea>"
ODD_NAME = '<i>x</i> & "y" #?%'

gates = {name: threading.Event() for name in ("left", "right", "repaired")}


def gated(name):
    async def node(state):
        while not gates[name].is_set():
            await asyncio.sleep(0.01)
        return {"log": [name]}

    return node


def fragile(state):
    if not gates["repaired"].is_set():
        raise ValueError(f"out of order {MARKUP}")
    return {"log": ["repaired"]}


class Order(Log):
    customer: str
    amount: Any


@dataclass
class Shop:
    currency: str = "USD"


def price(state: Order):
    return {"amount": state["amount"] * 2, "log": ["priced"]}


def review(state: Order, runtime: Runtime[Shop]):
    agreed = interrupt(f"Pay {state['amount']}?", response_schema={"type": "boolean"})
    currency = (runtime.context or Shop()).currency
    return {"log": [f"paid {state['amount']} {currency}" if agreed else "declined"]}


def agent(state):
    if state["messages"][-1].type == "human":
        call = {"name": "weather", "args": {"city": state["messages"][-1].content}, "id": "1"}
        return {"messages": [AIMessage("", tool_calls=[call])]}
    return {"messages": [AIMessage("It is sunny.")]}


def tools(state):
    return {"messages": [ToolMessage("21 degrees", tool_call_id="1", name="weather")]}


def after_agent(state):
    return "calls" if state["messages"][-1].tool_calls else "done"


def misspelt(state: Log):
    return {"lgo": ["lost"]}


class Count(TypedDict):
    seen: Annotated[list, operator.add]


Odd = TypedDict("Odd", {MARKUP: Any, "__proto__": Any, "messages": list})


def odd(state):
    messages = [{"role": MARKUP, "content": MARKUP, "name": MARKUP}]
    return {MARKUP: {MARKUP: [MARKUP]}, "__proto__": 2**60 + 1, "messages": messages}


def until_2000(state):
    return "count" if len(state["seen"]) < 2000 else END


def tangled():
    """Loops, edges that skip layers, labels, a self-loop and subgraphs two deep."""
    innermost = parallel(Log, one=mark("1"), two=mark("2")).compile()
    builder = StateGraph(Log).add_node("team", chain(Log, lead=mark("l"), pair=innermost).compile())
    for name in ("plan", "search_the_whole_web", "critic", "write"):
        builder.add_node(name, mark(name))
    routes = {"delegate": "team", "look it up": "search_the_whole_web", "known": "write"}
    builder.add_conditional_edges("plan", lambda state: "known", routes)
    builder.add_conditional_edges("critic", lambda state: "ok", {"redo": "plan", "ok": "write"})
    builder.add_conditional_edges("write", lambda state: END, {"again": "write", END: END})
    builder.add_edge(["team", "search_the_whole_web"], "critic")
    return builder.add_edge(START, "plan")


class Settings(TypedDict):
    tone: Literal["warm", "dry"]
    brief: bool | None


GRAPHS = {
    "settings": chain(Settings, keep=lambda state: None),
    "order": StateGraph(Order, context_schema=Shop)
    .add_sequence([price, review])
    .add_edge(START, "price"),
    "gated": chain(Log, team=parallel(Log, left=gated("left"), right=gated("right")).compile()),
    "questions": parallel(
        Log, name=ask("Name?"), inner=chain(Log, age=ask({"field": "age"})).compile()
    ),
    "fragile": chain(Log, first=mark("first"), fragile=fragile),
    "chat": StateGraph(MessagesState)
    .add_sequence([tools, agent])
    .add_edge(START, "agent")
    .add_conditional_edges("agent", after_agent, {"calls": "tools", "done": END}),
    "mistaken": chain(Log, misspelt=misspelt),
    "fan": StateGraph(Log)
    .add_node("worker", lambda job: {"log": [job]})
    .add_conditional_edges(START, lambda state: [Send("worker", job) for job in "ab"], ["worker"]),
    "long": StateGraph(Count)
    .add_node("count", lambda state: {"seen": [f"item {len(state['seen'])}"]})
    .add_edge(START, "count")
    .add_conditional_edges("count", until_2000, ["count", END]),
    "tangled": tangled(),
    ODD_NAME: chain(Odd, **{MARKUP: odd, "constructor": lambda state: interrupt(MARKUP)}),
}
