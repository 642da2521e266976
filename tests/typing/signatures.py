"""What mypy and pyright must accept, infer and reject. It is checked, and never run.

Each `type: ignore` marks a mistake: both checkers are set to report one that is unused.
"""

import functools
from dataclasses import dataclass
from typing import Any, TypedDict, assert_type

from langchain_core.runnables import RunnableConfig, RunnableLambda
from pydantic import BaseModel

from foldgraph.channels import LastValue
from foldgraph.graph import MessagesState, StateGraph
from foldgraph.pregel import NodeBuilder, Pregel
from foldgraph.runtime import Runtime
from foldgraph.store.base import BaseStore
from foldgraph.types import Command, GraphOutput, StreamPart, StreamWriter


class Question(TypedDict):
    question: str


class Answer(TypedDict):
    answer: str


class State(Question, Answer):
    pass


class Private(BaseModel):
    note: str


@dataclass
class Context:
    user: str


@dataclass
class Other:
    tenant: int


class Agent:
    def __call__(self, state: State, config: RunnableConfig) -> None: ...
    async def method(self, state: Question, runtime: Runtime[Context]) -> None: ...


def plain(given: State) -> None: ...
def model_view(state: Private) -> None: ...
def dataclass_view(state: Other) -> None: ...
def untyped_view(state: dict[str, Any], tries: int = 3) -> None: ...
def with_extra(state: State, extra: int) -> None: ...
def without_state() -> None: ...
def takes_a_number(state: int) -> None: ...
def other_context(state: State, runtime: Runtime[Other]) -> None: ...
def everything(
    state: State,
    writer: StreamWriter,
    config: RunnableConfig,
    *,
    runtime: Runtime[Context],
    store: BaseStore,
) -> None: ...


builder = StateGraph(State, Context, input_schema=Question, output_schema=Answer)
graph = builder.compile()


def nodes() -> None:
    builder.add_node(plain).add_node(everything).add_node(untyped_view)
    builder.add_node("a", model_view).add_node("b", dataclass_view)
    builder.add_node("c", Agent()).add_node("d", Agent().method)
    builder.add_node("e", lambda state: {"answer": state["question"]})
    builder.add_node("f", lambda state, config: None)
    builder.add_node("g", functools.partial(with_extra, extra=1))
    builder.add_node("h", graph).add_node("i", RunnableLambda(plain))
    StateGraph(int).add_node(takes_a_number)
    StateGraph(Private).add_node("j", lambda state: {"note": state.note})

    builder.add_node(with_extra)  # type: ignore[arg-type]
    builder.add_node("k", without_state)  # type: ignore[arg-type]
    # mypy does not reliably infer a type variable through a union of callable protocols.
    builder.add_node(takes_a_number)  # pyright: ignore
    builder.add_node("l", takes_a_number)  # pyright: ignore
    builder.add_node(other_context)  # type: ignore[arg-type]


def input_and_context() -> None:
    graph.invoke({"question": "?"}, context=Context("ada"))
    graph.invoke(Command(resume=1))
    StateGraph(MessagesState).compile().invoke({"messages": [{"role": "user", "content": "hi"}]})
    graph.stream(None, stream_mode=["values", "updates"])

    graph.invoke({"question": 1})  # type: ignore[call-overload]
    graph.invoke({"qestion": "?"})  # type: ignore[call-overload]
    graph.stream("?")  # type: ignore[call-overload]
    graph.batch([{"question": 1}])  # type: ignore[list-item]
    graph.invoke(None, context=Other(1))  # type: ignore[call-overload]
    graph.astream(None, context="ada")  # type: ignore[call-overload]
    graph.invoke(None, version="v3")  # type: ignore[call-overload]


async def results() -> None:
    assert_type(graph.invoke(None, version="v2"), GraphOutput[Answer])
    assert_type((await graph.ainvoke(None, version="v2")).value["answer"], str)
    parts = graph.invoke(None, version="v2", stream_mode="updates")
    assert_type(parts, list[StreamPart[State, Answer]])
    for part in graph.stream(None, version="v2"):
        if part["type"] == "values":
            assert_type(part["data"], Answer)
    async for part in graph.astream(None, version="v2", stream_mode="checkpoints"):
        if part["type"] == "checkpoints":
            assert_type(part["data"]["values"], State)

    print(graph.invoke(None, version="v2").value["question"])  # type: ignore[typeddict-item]


def by_hand() -> None:
    nodes, channels = {"n": NodeBuilder().subscribe_only("a")}, {"a": LastValue[int](int)}
    Pregel(nodes=nodes, channels=channels, input_channels="a", output_channels=["a"]).invoke(1)

    Pregel(nodes=nodes, channels=channels)  # type: ignore[call-overload]
