"""A typical user's program. It must pass strict mypy, and run.

Each `type: ignore` marks a mistake that mypy must catch: strict mode reports one that is unused.
"""

import asyncio
import operator
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypedDict, assert_type

from langchain_core.messages import AnyMessage
from langchain_core.runnables import RunnableConfig
from pydantic import BaseModel

from foldgraph import Limits
from foldgraph.checkpoint.base import BaseCheckpointSaver
from foldgraph.checkpoint.memory import InMemorySaver
from foldgraph.checkpoint.postgres import PostgresSaver
from foldgraph.checkpoint.sqlite import SqliteSaver
from foldgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from foldgraph.config import get_stream_writer
from foldgraph.func import entrypoint, task
from foldgraph.graph import END, START, Annotation, MessagesState, StateGraph, add_messages
from foldgraph.graph.state import CompiledStateGraph
from foldgraph.managed import RemainingSteps
from foldgraph.reducers import append, append_unique, keep_last, merge_dicts
from foldgraph.runtime import Runtime, get_runtime
from foldgraph.store.base import BaseStore
from foldgraph.store.memory import InMemoryStore
from foldgraph.types import (
    Command,
    RetryPolicy,
    Send,
    StateSnapshot,
    StreamPart,
    StreamWriter,
    interrupt,
)


@dataclass
class Context:
    user: str


class Input(TypedDict):
    topic: str


class State(Input, total=False):
    notes: Annotated[list[str], append]
    urls: Annotated[list[str], append_unique(key=str.lower)]
    recent: Annotated[list[str], keep_last(3)]
    scores: Annotated[dict[str, int], merge_dicts]
    budget: Annotated[int, Annotation(reducer=operator.add, default=lambda: 10)]
    messages: Annotated[list[AnyMessage], add_messages]
    remaining: RemainingSteps


def greet(state: State, config: RunnableConfig, writer: StreamWriter) -> dict[str, Any]:
    writer(config["configurable"]["thread_id"])
    get_stream_writer()(state["remaining"])
    return {"budget": -1}


def recall(state: State, runtime: Runtime[Context], *, store: BaseStore) -> dict[str, str]:
    assert_type(runtime.context.user, str)
    assert_type(get_runtime(Context).context, Context)
    store.put(("users",), runtime.context.user, {"topic": state["topic"]})
    return {"notes": runtime.context.user}


def fan_out(state: State) -> list[Send]:
    return [Send("study", {"topic": word}) for word in state["topic"].split()]


def study(state: Input) -> dict[str, list[str]]:
    return {"notes": [state["topic"]]}


def review(state: State) -> Command[Literal["greet", "__end__"]]:
    if interrupt("Again?"):
        return Command(goto="greet", update={"budget": -1})
    return Command(goto=END)


def astray(state: State) -> Command[Literal["greet"]]:
    return Command(goto="great")  # type: ignore[arg-type]


def route(state: State) -> Literal["review", "__end__"]:
    return "review" if state["budget"] else END


def read(both: StreamPart[State, Input], one: StreamPart[State]) -> None:
    if both["type"] == "values":
        assert_type(both["data"], Input)
    if both["type"] == "checkpoints":
        assert_type(both["data"]["values"], State)
    if one["type"] == "values":
        assert_type(one["data"], State)


def build(saver: BaseCheckpointSaver[Any]) -> CompiledStateGraph[State, Context, Input, State]:
    builder = StateGraph(State, Context, input_schema=Input)
    builder.add_sequence([greet, recall])
    builder.add_node("study", study, retry_policy=RetryPolicy(max_attempts=2))
    builder.add_node(review)
    builder.add_edge(START, "greet")
    builder.add_conditional_edges("recall", fan_out, ["study"])
    builder.add_conditional_edges("study", route)
    return builder.compile(saver, store=InMemoryStore(), limits=Limits(visits={"greet": 3}))


def on_postgres(url: str) -> None:
    with PostgresSaver.from_conn_string(url) as saver:
        saver.setup()
        build(saver)


def mistakes(builder: StateGraph[State]) -> None:
    builder.add_node("three", 3)  # type: ignore[call-overload]
    builder.compile(checkpointer="threads.db")  # type: ignore[arg-type]
    builder.compile().stream({"topic": ""}, stream_mode="value")  # type: ignore[call-overload]


class Model(BaseModel):
    count: int = 0


async def count(state: Model) -> Model:
    return Model(count=state.count + 1)


class Chat(MessagesState):
    summary: str


@task
def square(number: int) -> int:
    return number * number


@entrypoint()
def squares(numbers: list[int]) -> int:
    return sum(assert_type(square(number).result(), int) for number in numbers)


config: RunnableConfig = {"configurable": {"thread_id": "1"}}


async def main() -> None:
    builder = StateGraph(Model).add_node(count).add_edge(START, "count")
    async with AsyncSqliteSaver.from_conn_string(":memory:") as saver:
        graph = builder.compile(checkpointer=saver)
        assert (await graph.ainvoke(Model(), config))["count"] == 1
        assert [chunk async for chunk in graph.astream(Model(count=1), config)]


with SqliteSaver.from_conn_string(":memory:") as sqlite:
    for graph in (build(InMemorySaver()), build(sqlite)):
        graph.invoke({"topic": "a b"}, config, context=Context("ada"))
        assert assert_type(graph.get_state(config), StateSnapshot).next == ("review",)
        assert graph.invoke(Command(resume=False), config)["notes"] == ["ada", "a", "b"]

Root = Annotation.Root({"hits": Annotation(list[str], reducer=operator.add, default=list)})
StateGraph(Root).add_node("find", lambda state: {"hits": ["x"]})
StateGraph(Chat).add_node("inner", build(InMemorySaver()))
assert squares.invoke([2, 3]) == 13
asyncio.run(main())
