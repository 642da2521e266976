"""The graphs that the page is tried on."""

import asyncio
import enum
import operator
import threading
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Annotated, Any, Literal, TypedDict

from langchain_core.language_models import BaseChatModel, FakeMessagesListChatModel
from langchain_core.language_models.chat_models import generate_from_stream
from langchain_core.messages import AIMessage, AIMessageChunk, ToolMessage
from langchain_core.outputs import ChatGenerationChunk
from pydantic import BaseModel, Field, SecretStr, field_validator

from foldgraph.graph import END, START, MessagesState, StateGraph
from foldgraph.runtime import Runtime
from foldgraph.types import Send, interrupt
from tests.support import Log, ask, chain, mark, parallel, write

MARKUP = "<img src=x onerror=\"document.title='owned'\"><b>bold</b>&amp;</textarea>"
ODD_NAME = '<i>x</i> & "y" #?%'

gates = {name: threading.Event() for name in ("left", "right", "repaired", "sync", "token")}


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


def dropping(state):
    return {state["log"][0]: ["lost"]}  # only a run can tell that this is no key


class Colour(enum.Enum):
    RED = "red"


class Kinds(TypedDict, total=False):
    number: float
    by_rank: dict
    pair: tuple[int, str]
    several: list


def first_kinds(state):
    return {"number": 1, "pair": (1, "a"), "several": [{"id": "x", "at": (1, 2), "n": 1}]}


def second_kinds(state):
    several = [{"id": "x", "at": [1, 2], "n": 2}, {3}, date(2024, 2, 29), Decimal("1.50")]
    ranks = {10: "ten", 9: "nine", "9": "text"}
    return {"number": 1.0, "by_rank": ranks, "several": [*several, Colour.RED, b"x"]}


class Notes(TypedDict):
    notes: str


def noting(size):
    """A subgraph whose key `notes` peaks at `size` characters, and is then cut to a third."""
    steps = {"note": write(notes="x" * size), "trim": write(notes="x" * (size // 3))}
    return chain(Notes, **steps).compile()


SUB_AGENT = chain(MessagesState, read=write(messages=[("ai", "x" * 300_000)])).compile()


def delegate(state):
    SUB_AGENT.invoke({"messages": []})
    return {"messages": [("ai", "done")]}


sync_calls, sync_began = [], threading.Event()


def blocking(state):
    sync_calls.append("began")
    sync_began.set()
    gates["sync"].wait()
    sync_calls.append("ended")
    return {"log": ["sync"]}


def job(number):
    if number == 37:
        raise ZeroDivisionError("job 37 divides by zero")
    return None if number == 1 else {"log": [number]}


def fan_out(node, arguments):
    builder = StateGraph(Log).add_node("worker", node)
    sends = [Send("worker", each) for each in arguments]
    return builder.add_conditional_edges(START, lambda state: sends, ["worker"])


def refuse(current, written):
    raise ValueError("this reducer takes nothing")


class Refusing(TypedDict):
    log: Annotated[list, refuse]


def confirm_twice(state):
    answers = [interrupt(each, response_schema={"type": "boolean"}) for each in ("Pay?", "Again?")]
    return {"log": answers}


class Ticket(BaseModel):
    subject: str
    priority: int = Field(1, ge=1)

    @field_validator("subject")
    @classmethod
    def _known(cls, subject):
        if subject == "spam":
            raise ValueError("no spam")
        return subject


class Slow(BaseChatModel):
    """Says two words, and the rest once its gate is open."""

    @property
    def _llm_type(self):
        return "slow"

    def _generate(self, messages, stop=None, run_manager=None, **options):
        return generate_from_stream(self._stream(messages))

    def _stream(self, messages, stop=None, run_manager=None, **options):
        for word in ("You ", "said ", messages[-1].content):
            if word not in ("You ", "said "):
                gates["token"].wait()
            yield ChatGenerationChunk(message=AIMessageChunk(word))


def drafting(state):
    """Calls a model whose message never reaches the state."""
    usage = {"input_tokens": 1200, "output_tokens": 34, "total_tokens": 1234}
    reply = AIMessage("draft", usage_metadata=usage, response_metadata={"model_name": "tiny"})
    FakeMessagesListChatModel(responses=[reply]).invoke("write")
    return {"log": ["drafted"]}


class Paced(MessagesState):
    tree: dict


ticks = threading.Semaphore(0)


def tick(state):
    """Adds a message whenever a test lets it."""
    while not (ticks.acquire(timeout=0.01) or gates["sync"].is_set()):
        pass
    return {"messages": [("ai", f"tick {len(state['messages'])}")]}


def until_told(state):
    return END if gates["sync"].is_set() else "tick"


LONG_NAME = "HumanInTheLoopMiddleware.after_model_with_a_name_that_goes_on_and_on"

GRAPHS = {
    "dropping": chain(Log, dropping=dropping, echo=chain(Log, inner=mark("inner")).compile()),
    "kinds": chain(Kinds, first=first_kinds, second=second_kinds),
    "nested": chain(MessagesState, small=noting(300), large=noting(30_000), delegate=delegate),
    "blocking": chain(Log, blocking=blocking),
    "side_by_side": parallel(Log, left=gated("left"), right=gated("right")),
    "endless": chain(Log, again=mark("again")).add_edge("again", "again"),
    "jobs": fan_out(job, range(40)),
    "failing_calls": fan_out(chain(Log, fragile=fragile).compile(), [{"log": []}] * 2),
    "calls": fan_out(
        chain(Log, one=mark("one"), two=mark("two")).compile(),
        [{"log": [f"topic {number}"]} for number in range(50)],
    ),
    "drafting": chain(Log, draft=drafting, review=ask("Good?")),
    "secret": chain(Odd, sign=write(messages=[SecretStr("sk-hidden")])),
    "refusing": chain(Refusing, one=mark("one")),
    "twice": chain(Log, confirm=confirm_twice),
    "ticket": chain(Ticket, triage=write(priority=2), close=write(priority=3)).compile(
        interrupt_before=["close"]
    ),
    "breakpoint": chain(Log, left=gated("left")).compile(interrupt_before=["left"]),
    "echo": chain(
        MessagesState, model=lambda state: {"messages": Slow().invoke(state["messages"])}
    ),
    "paced": StateGraph(Paced)
    .add_node(tick)
    .add_edge(START, "tick")
    .add_conditional_edges("tick", until_told, ["tick", END]),
    "raw": chain(Odd, keep=lambda state: None),
    "asking": chain(MessagesState, ask=lambda state: {"messages": [interrupt("Sure?")]}),
    "keep": chain(MessagesState, keep=lambda state: None),
    "inner": chain(
        Log,
        team=chain(Log, one=mark("one"), two=lambda state: {"log": [len(state["log"])]}).compile(),
        last=ask("Done?"),
    ),
    "tall": chain(Log, **{f"n{at}": mark(at) for at in range(30)}, **{LONG_NAME: gated("left")}),
    "inbox": chain(
        Log,
        review=ask(
            [
                {
                    "action_request": {"action": "send", "args": {"to": "ann"}},
                    "config": {"allow_accept": True, "allow_ignore": True, "allow_edit": False},
                }
            ]
        ),
    ),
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
