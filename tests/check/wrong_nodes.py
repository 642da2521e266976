"""Nodes with mistakes, in the shapes that real programs have.

A line that ends in `# <- name key` must get that finding, and no other line may get any.
"""
# ruff: noqa: RET504

import asyncio
import copy
import dataclasses
import enum
import functools
import json
import logging
import operator
from typing import Annotated, TypedDict, cast

from langchain_core.runnables import RunnableLambda
from pydantic import BaseModel

from foldgraph.graph import END
from foldgraph.types import Command, Send

log = logging.getLogger(__name__)
NODES = []


def node(function):
    NODES.append(function)
    return function


class Profile(TypedDict):
    tags: list[str]


class State(TypedDict, total=False):
    question: str
    answer: str
    count: int
    items: list[dict]
    profile: Profile
    notes: Annotated[list[str], operator.add]


class Narrow(TypedDict):
    question: str


@dataclasses.dataclass
class Plain:
    question: str
    items: list[dict]

    def describe(self):
        return self.topic  # <- unknown-read topic


class Model(BaseModel):
    question: str
    items: list[dict]

    @property
    def loud(self):
        return self.questoin.upper()  # <- unknown-read questoin


class Key(enum.StrEnum):
    ANSWER = "anwser"


class Step(enum.Enum):
    NEXT = "nowhere"


RESULT = "result"
DEFAULTS = {"retries": 0}


@node
def literal(state):
    return {
        "answer": "",
        "anser": "",  # <- unknown-key anser
    }


@node
def through_a_variable(state):
    update = {"answer": ""}
    if state["count"]:
        update["cuont"] = 1  # <- unknown-key cuont
    update.update(note="")  # <- unknown-key note
    update.update({"item": 1})  # <- unknown-key item
    update |= {"more": 1}  # <- unknown-key more
    update.setdefault("less", 0)  # <- unknown-key less
    log.info("update: %s", json.dumps(update))
    result = update
    return result


@node
def dict_call(state):
    return dict(answer="", score=1)  # noqa: C408  # <- unknown-key score


@node
def typed_dict_call(state):
    return cast(State, State(answr=""))  # <- unknown-key answr


@node
def spreads(state):
    extra = {"extra": 1}  # <- unknown-key extra
    return {**state, **extra, **DEFAULTS} | {"answer": ""}  # <- unknown-key retries


@node
def constants(state):
    if state["count"]:
        return {RESULT: 1}  # <- unknown-key result
    return {Key.ANSWER: 1}  # <- unknown-key anwser


@node
def comprehension(state):
    return {key: None for key in ("answer", "reply")}  # noqa: C420  # <- unknown-key reply


@node
async def commands(state):
    await asyncio.sleep(0)
    if not state["question"]:
        return Command(goto="END")  # <- unknown-target END
    try:
        update = await fetch(state)
    except ConnectionError as error:
        return Command(update={"error": str(error)}, goto=END)  # <- unknown-key error
    return Command(update=update, goto=Step.NEXT.value)  # <- unknown-target nowhere


async def fetch(state):
    return {"fetched": state["url"]}  # <- unknown-key fetched; unknown-read url


@node
def list_of_commands(state):
    return [
        Command(update={"first": 1}),  # <- unknown-key first
        Send("wroker", {}),  # <- unknown-target wroker
    ]


def fill(update, *, value):
    update["filled"] = value  # <- unknown-key filled


def reply(text, **more):
    return {"answer": text, **more}


@node
def helpers(state):
    update = reply("", confidence=1)  # <- unknown-key confidence
    fill(update, value=2)
    return update


def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        result = function(*args, **kwargs)
        log.debug("%s", result)
        return result

    return wrapper


def timed(label):
    def decorate(function):
        def wrapper(state):
            return {**function(state), f"{label}_ms": 1}  # <- unknown-key search_ms

        return wrapper

    return decorate


@node
@logged
@timed("search")
@logged
def decorated(state):
    return {"hits": []}  # <- unknown-key hits


def make_writer(key):
    def write(state):
        return {key: 1}  # <- unknown-key made

    return write


def with_arguments(prefix, state, *, key):
    return {key: prefix}  # <- unknown-key bound


node(make_writer("made"))
node(make_writer("answer"))
node(functools.partial(with_arguments, "", key="bound"))
node(RunnableLambda(lambda state: {"wrapped": 1}))  # <- unknown-key wrapped
NODES += [lambda s: {"answer": 1}, lambda s: {"second": 1}, lambda s: {}]  # <- unknown-key second
node((lambda s: lambda s: {"inner": s["count"]})(0))  # <- unknown-key inner


class Base:
    def __init__(self, key):
        self.key = key

    def __call__(self, state):
        return self.work(state)

    def work(self, state):
        return {self.key: 1}  # <- unknown-key configured


class Agent(Base):
    def work(self, state):
        return super().work(state) | self.extras()

    @staticmethod
    def extras():
        return {"static": 1}  # <- unknown-key static

    @classmethod
    def judge(cls, state):
        return {"verdict": 1}  # <- unknown-key verdict


NODES += [Agent("configured"), Agent("answer").work, Agent.judge]


@node
def nested_function(state):
    update = {}

    def note(text):
        update["noted"] = text + state["prefix"]  # <- unknown-key noted; unknown-read prefix

    note("")
    return update


@node
def matching(state):
    match state["count"]:
        case 0:
            return {"zero": 0}  # <- unknown-key zero
        case _:
            return None


@node
def assigns_and_returns(state):
    state["summary"] = ""  # <- unknown-key summary
    return state


@node
def reads(state):
    text = f"{state['qestion']}"  # <- unknown-read qestion
    for _ in state.get("history", []):  # <- unknown-read history
        text += copy.deepcopy(state)["deep"]  # <- unknown-read deep
    try:
        text += dict(state)["broad"]  # <- unknown-read broad
    except Exception:
        log.exception("failed")
    return {"answer": text + state.question}  # <- unknown-read question


@node
def hidden(state: Narrow):
    return {"answer": state.get("count")}  # <- hidden-key count


@node
def dataclass_view(state: Plain):
    state.items.clear()  # <- in-place-edit items
    print(state.describe(), state["question"])  # <- unknown-read question
    return {"answer": state.count}  # <- hidden-key count


@node
def model_view(state: Model):
    state.question = "?"  # <- in-place-edit question
    return {"answer": state.loud}


@node
def model_copy(state: Model):
    return state.model_copy(update={"copied": 1})  # <- unknown-key copied


def remember(notes, text):
    notes.append(text)  # <- in-place-edit notes


@node
def edits(state):
    state["count"] += 1  # <- in-place-edit count
    remember(state.get("notes", []), "")
    tags = state["profile"]["tags"]
    tags += ["new"]  # <- in-place-edit profile
    for _, item in enumerate(state["items"]):
        item["seen"] = True  # <- in-place-edit items
    return {"answer": str(state["count"])}


@node
def edits_a_shallow_copy(state):
    mine = state.copy()
    mine["items"].sort()  # <- in-place-edit items
    del mine["profile"]["tags"]  # <- in-place-edit profile
    return {"answer": ""}


@node
async def with_a_chain(state):
    chain = RunnableLambda(str) | str.split
    items = state["items"]
    for word in await chain.ainvoke(state):
        items += [word]  # <- in-place-edit items
    return await asyncio.to_thread(lambda s: {"count": s["total"]}, state)  # <- unknown-read total


@node
def forgets_to_return(state):
    state["answer"] = "42"  # <- in-place-edit answer
    log.info("now %s", state)
    print(state["answer"])
