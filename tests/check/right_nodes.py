"""Correct nodes that look like mistakes. Each runs on `INPUT` without a warning."""
# ruff: noqa: RET504

import contextlib
import copy
import dataclasses
import functools
import operator
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any, TypedDict

from pydantic import BaseModel, computed_field

from foldgraph.graph import END
from foldgraph.managed import RemainingSteps
from foldgraph.types import Command

NODES = []
RERANK = False


def node(function):
    NODES.append(function)
    return function


class Client:
    def update(self, text):
        return text

    def append(self, text):
        return text


class State(TypedDict, total=False):
    question: str
    answer: str
    count: int
    items: list[dict]
    client: Client
    anything: Any
    notes: Annotated[list[str], operator.add]
    remaining: RemainingSteps


INPUT = {"question": "?", "count": 1, "items": [{}], "client": Client(), "anything": Client()}


@dataclasses.dataclass
class Derived:
    question: str

    def __post_init__(self):
        self.words = self.question.split()


@dataclasses.dataclass
class Subscriptable:
    question: str

    def __getitem__(self, key):
        return getattr(self, key)

    def get(self, key, default=None):
        return getattr(self, key, default)


class Model(BaseModel):
    question: str
    _cache: dict = {}

    @computed_field
    @property
    def loud(self) -> str:
        return self.question.upper()


@node
def guarded_reads(state):
    if "legacy" in state:
        print(state["legacy"])
    try:
        print(state["older"])
    except KeyError:
        print("none")
    try:
        ancient = state["ancient"]
    except Exception:
        ancient = None
    with contextlib.suppress(KeyError):
        print(state["oldest"], ancient)
    state.pop("scratch", None)
    return {"answer": next(filter(None, [state.get(key) for key in ("query", "question")]))}


@node
def either_shape(state):
    if isinstance(state, dict) and state.get("kind") == "wrapped":
        state = state["inner"]
    return {"answer": state["question"] if isinstance(state, dict) else state.question}


@node
def managed_key(state):
    return {"count": state["remaining"], "remaining": 0}


@node
def derived_attribute(state: Derived):
    return {"count": len(state.words)}


@node
def own_getitem(state: Subscriptable):
    return {"answer": state["question"] + state.get("suffix", "")}


@node
def model_members(state: Model):
    state._cache["seen"] = getattr(state, "optional", None)
    return {"answer": state.loud + state.model_dump()["loud"] + state.model_dump_json()}


@node
def scratch_dicts(state):
    payload = {"prompt": state["question"]}
    variables = {**state, "style": "short"}
    variables["tone"] = "dry"
    return {"answer": payload["prompt"] + variables["style"] + variables["tone"]}


@node
def scratch_key(state):
    state["question"] = state["question"].strip()
    state["style"] = "short"
    return {"answer": "{question} {style}".format(**state) + state["style"]}


@node
def removed_before_returning(state):
    update = {"answer": "", "raw": 1, "debug": 2}
    del update["raw"]
    if state["count"]:
        update.pop("debug")
    return update


@node
def filtered(state):
    update = {"answer": "", "raw": 1}
    return {key: value for key, value in update.items() if key in State.__annotations__}


@node
def copied_if_present(state):
    update = {}
    for key in ("answer", "legacy"):
        if key in state:
            update[key] = state[key]
    return update


@node
def rebound(state):
    result = {"text": "draft"}
    result = {"answer": result["text"]}
    return result


@node
def name_reused(state):
    questions = [state["text"] for state in [{"text": ""}]]
    state = {"local": questions}
    state["local"].append("")
    return {"answer": state["local"][0]}


@node
def edits_copies(state):
    for items in (list(state["items"]), state["items"][:], state["items"].copy()):
        items.append({})
    joined = state["items"] + [{}]
    joined.append({})
    copy.deepcopy(state)["items"].append({})
    dict(state["items"][0])["seen"] = True
    count = state["count"]
    count += 1
    mine = state.copy()
    mine["count"] = count
    return {"answer": ""}


@node
def copies_if_there(state):
    notes = state.get("items")
    if notes:
        notes = list(notes)
    notes.append({})


@node
def edits_and_returns(state):
    state["count"] += 1
    return state


@node
def uses_resources(state):
    state["client"].update("")
    state["client"].append("")
    state["anything"].update("")


def call_service(question):
    try:
        return {"answer": question.upper()}
    except AttributeError as error:
        return {"error": str(error)}


@node
def tagged_result(state):
    result = call_service(state["question"])
    if "error" in result:
        return {"answer": result["error"]}
    return result


@node
def tagged_result_with_get(state):
    result = call_service(state["question"])
    if result.get("error"):
        raise ValueError(result["error"])
    return result


@node
def flagged_result(state):
    ok, result = (True, {"answer": ""}) if state["count"] else (False, {"reason": ""})
    return result if ok else {"answer": result["reason"]}


@node
def abandoned_update(state):
    update = {"answer": "", "unset": None}
    if state["count"] > 5:
        update["debug"] = True
        print(update)
        return {}
    return {key: value for key, value in update.items() if value is not None}


@node
def one_of_two_sources(state):
    source = state["items"][0] if state["count"] else state
    return {"answer": source.get("title")}


@node
def edits_its_own_item(state):
    prompt = [{"role": "system"}, *state["items"]]
    prompt[0]["content"] = ""


def make_answerer(structured):
    def answer(state):
        if structured:
            return {"structured": state["schema"]}
        return {"answer": ""}

    return answer


node(make_answerer(structured=False))


def build(answer, error=None):
    update = {"answer": answer}
    if error is not None:
        update["error"] = error
    return update


@node
def unused_option(state):
    return Command(update=build(""), goto="rerank" if RERANK else END)


@node
def placeholder_target(state):
    target = "none"
    if state["count"] > 5:
        target = END
    return Command(goto=target) if target != "none" else None


def renaming(function):
    @functools.wraps(function)
    def wrapper(state):
        result = function({"text": state["question"]})
        return {"answer": result["output"]}

    return wrapper


@node
@renaming
def adapted(state):
    return {"output": state["text"]}


def enrich(state):
    state["enriched"] = True


@node
def filled_elsewhere(state):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(enrich, state).result()
    return {"answer": str(state["enriched"])}


class Changing:
    def __init__(self):
        self.key = "unset"

    def prepare(self):
        self.key = "answer"

    def __call__(self, state):
        self.prepare()
        return {self.key: ""}


node(Changing())


def make_late():
    key = "unset"

    def choose():
        nonlocal key
        key = "answer"

    def write(state):
        choose()
        return {key: ""}

    return write


node(make_late())


def countdown(number):
    return countdown(number - 1) if number else {"count": 0}


node(lambda state: countdown(state["count"]))
node(eval("lambda state: {'answer': state['question']}"))
node(lambda state: Command(update=[("answer", "")]))
