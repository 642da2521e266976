import logging
import operator
from dataclasses import dataclass
from typing import Annotated, Any, TypedDict

from langgraph_sdk import get_client
from pydantic import SecretStr

from foldgraph.graph import START, StateGraph
from foldgraph.runtime import Runtime
from foldgraph.types import interrupt

made_early = get_client()  # as the module is imported, before there is a server


class State(TypedDict, total=False):
    log: Annotated[list[Any], operator.add]
    note: str


@dataclass
class Context:
    model: str = "small"
    max_tokens: int = 10
    api_key: str = ""
    pin: SecretStr | None = None


def chain(*nodes):
    builder = StateGraph(State, context_schema=Context).add_sequence(nodes)
    return builder.add_edge(START, nodes[0].__name__)


def say(state, config, runtime: Runtime[Context]):
    context, user = runtime.context, runtime.server_info.user
    assert config["configurable"]["langgraph_auth_user"].identity == user["identity"]
    said = {
        "user": [user.identity, user.plan],
        "model": [context.model, config["configurable"].get("model")],
        "lengths": [
            len(context.api_key),
            len(context.pin.get_secret_value()) if context.pin else 0,
        ],
    }
    return {"log": [said]}


def ask(state):
    return {"log": [interrupt("Go on?")]}


def leak(state, runtime: Runtime[Context]):
    key, token = runtime.context.api_key, runtime.server_info.user.access_token
    logging.getLogger("support").warning("Calling with %s\nand %s", key, token)
    raise ValueError(f"{key} and {runtime.context.pin.get_secret_value()} were refused")


async def call(state):
    found = await get_client().threads.search(limit=100)
    assert await made_early.threads.count() == len(found)
    return {"log": [thread["thread_id"] for thread in found]}


def misspell(state):
    return {"nite": "lost"}


echo = chain(say)
asking = chain(ask, say)
leaking = chain(leak)
calling = chain(call)
mistaken = chain(misspell)
