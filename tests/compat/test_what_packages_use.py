"""Small things that packages built on LangGraph rely on. Each test runs on both libraries."""

import asyncio
import copy
import dataclasses
import functools
import inspect
import uuid
from importlib import import_module
from typing import Annotated, Any, Generic, TypedDict, TypeVar
from unittest.mock import MagicMock

import pydantic
import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import InjectedToolArg, StructuredTool

from foldgraph._interop import RunnableCallable
from foldgraph._interop.messages import MessageTap
from foldgraph.channels._messages import add_batches
from foldgraph.graph import END, START
from tests.prebuilt.scripted import THREAD, Scripted, asks, call, engine, invoke, plain
from tests.support import Log, mark, write

T = TypeVar("T")


@pytest.fixture(params=["foldgraph", "langgraph"])
def e(request):
    names = engine(request.param)
    names.load = lambda path: import_module(f"{request.param}.{path}")
    names.RunnableCallable, names.add_batches = RunnableCallable, add_batches
    if request.param == "langgraph":
        names.RunnableCallable = names.load("_internal._runnable").RunnableCallable
        names.add_batches = names.load("graph.message")._messages_delta_reducer
    return names


def single(e, schema, node):
    return e.StateGraph(schema).add_node("a", node).add_edge(START, "a")


class Narrow(TypedDict, Generic[T]):
    a: T


class Wide(TypedDict):
    a: int
    b: int


def annotated(hint, returns=Any):
    def node(state):
        return {"b": len(state)}

    node.__annotations__ = {"state": hint, "return": returns}
    return node


@pytest.mark.parametrize(
    ("make", "keys_seen"),
    [
        (lambda e: annotated(Narrow), 1),
        (lambda e: annotated(Annotated[Narrow, "a note"]), 1),
        (lambda e: annotated(Narrow[Any]), 2),
        (lambda e: annotated(Narrow | None), 2),
        (lambda e: annotated(Narrow, returns="OnlyForTypeCheckers"), 2),
        (lambda e: functools.partial(annotated(Narrow)), 2),
        (lambda e: e.RunnableCallable(annotated(Narrow)), 2),
        (lambda e: RunnableLambda(annotated(Narrow)), 2),
    ],
)
def test_where_a_view_is_inferred(e, make, keys_seen):
    assert single(e, Wide, make(e)).compile().invoke({"a": 0, "b": 0})["b"] == keys_seen


def test_a_router_has_its_view_inside_a_runnable(e):
    seen = []

    def route(state: Narrow):
        seen.append(state)
        return END

    builder = single(e, Wide, write()).add_conditional_edges("a", e.RunnableCallable(route))
    builder.add_conditional_edges("a", RunnableLambda(route, name="other"))
    builder.compile().invoke({"a": 1, "b": 2})
    assert seen == [{"a": 1}] * 2


def answers(e, tool, **options):
    graph = single(e, e.MessagesState, e.ToolNode([tool], **options)).compile()
    return graph.invoke({"messages": [asks(call("look", "c1"))]})["messages"][-1].content


def test_a_parameter_named_runtime_gets_the_tool_runtime(e):
    def look(runtime: Annotated[object | None, InjectedToolArg()] = None, **arguments):
        return runtime.tool_call_id

    schema = {"type": "object", "properties": {}}
    tool = StructuredTool(name="look", description="Look.", func=look, args_schema=schema)
    assert answers(e, tool) == "c1"


@pytest.mark.parametrize("through", ["state", "runtime"])
def test_an_overridden_state_reaches_the_tool(e, through):
    def look(runtime: e.ToolRuntime, state: Annotated[dict, e.InjectedState]):
        """Look."""
        return runtime.state["k"] + state["k"]

    def wrap(request, execute):
        runtime = dataclasses.replace(request.runtime, state={"k": "x"})
        return execute(request.override(**{through: {"k": "x"} if through == "state" else runtime}))

    assert answers(e, look, wrap_tool_call=wrap) == "xx"


@pytest.mark.parametrize("handle", [{}, {"handle_tool_errors": True}])
def test_a_refused_answer_inside_a_tool_leaves_the_interrupt_pending(e, handle):
    class Verdict(pydantic.BaseModel):
        ok: bool

    inner = single(e, dict, lambda _: {"ok": e.interrupt("?", response_schema=Verdict).ok})

    def look():
        """Look."""
        return str(inner.compile().invoke({}))

    graph = single(e, e.MessagesState, e.ToolNode([look], **handle)).compile(e.InMemorySaver())
    graph.invoke({"messages": [asks(call("look"))]}, THREAD)
    with pytest.raises(pydantic.ValidationError):
        graph.invoke(e.Command(resume={"ok": "perhaps"}), THREAD)
    done = graph.invoke(e.Command(resume={"ok": True}), THREAD)
    assert done["messages"][-1].content == "{'ok': True}"


def test_messages_in_a_delta_channel_get_ids_once(e):
    def extend(current, writes):
        return [*current, *(item for each in writes for item in each)]

    class State(TypedDict):
        items: Annotated[list, e.load("channels").DeltaChannel(extend)]

    others = [("ai", "a pair"), {"k": 1}, {"role": "unknown", "content": ""}]
    reply = write(items=[{"role": "ai", "content": "yes"}, *others])
    graph = single(e, State, reply).compile(e.InMemorySaver())
    given = [{"role": "user", "content": "hi"}, HumanMessage("there")]
    [update] = graph.stream({"items": given}, THREAD)
    items = graph.get_state(THREAD).values["items"]
    assert [each.type for each in items[:3]] == ["human", "human", "ai"]
    assert len({each.id for each in items[:3]} - {None}) == 3
    assert update["a"]["items"][0].id == items[2].id
    assert [list(each) for each in items[3:]] == [list(each) for each in others]


def test_the_batch_reducer_of_messages(e):
    def said(*writes):
        return [each.content for each in e.add_batches([HumanMessage("a", id="1")], list(writes))]

    assert said([("ai", "b"), RemoveMessage("unknown")], HumanMessage("c", id="1")) == ["c", "b"]
    assert said([RemoveMessage("1")], "b") == ["b"]
    assert said(["b", RemoveMessage(e.REMOVE_ALL_MESSAGES)], [RemoveMessage("1"), "c"]) == ["c"]


def test_a_transcript_folds_as_add_messages_does(e):
    class State(TypedDict):
        messages: Annotated[list, e.load("channels.transcript").TranscriptChannel]

    def count(state):
        return {"messages": ("ai", str(len(state["messages"])))}

    graph = single(e, State, count).compile(e.InMemorySaver())
    [first] = graph.invoke({}, THREAD)["messages"]
    result = graph.invoke({"messages": [AIMessage("edited", id=first.id), "hi"]}, THREAD)
    assert [each.content for each in result["messages"]] == ["edited", "hi", "2"]


def test_a_managed_value_of_ones_own(e):
    class Progress(e.load("managed.base").ManagedValue):
        @staticmethod
        def get(scratchpad):
            return scratchpad.step, scratchpad.stop

    class State(Log):
        progress: Annotated[tuple, Progress]

    builder = single(e, State, lambda state: {"log": [list(state["progress"])]})
    graph, config = builder.compile(e.InMemorySaver()), THREAD | {"recursion_limit": 9}
    graph.invoke({}, config)
    assert graph.invoke({}, config) == {"log": [[1, 9], [4, 12]]}
    assert (builder.managed, list(builder.channels)) == ({"progress": Progress}, ["log"])


def test_a_copy_with_updates(e):
    builder = single(e, Log, mark("a")).add_node("b", mark("b")).add_edge("a", "b")
    graph = builder.compile(e.InMemorySaver(), interrupt_before=["b"])
    graph.invoke({"log": []}, THREAD)
    graph.update_state(THREAD, [({"log": ["edit"]}, "b")], as_node="__copy__")
    newest = graph.get_state_history(THREAD, limit=2)
    assert [(each.metadata["source"], each.values["log"], each.next) for each in newest] == [
        ("update", ["a", "edit"], ()),
        ("fork", ["a"], ("b",)),
    ]


def test_typed_checkpoint_chunks_hold_state_objects(e):
    class State(pydantic.BaseModel):
        a: int

    graph = single(e, State, write(a=2)).compile(e.InMemorySaver())
    parts = graph.stream({"a": 1}, THREAD, stream_mode="checkpoints", version="v2")
    assert [part["data"]["values"] for part in parts] == [{}, State(a=1), State(a=2)]


@pytest.mark.parametrize(("subgraphs", "heard"), [(True, ["hello"]), (False, [])])
def test_the_chunks_of_a_graph_on_a_thread_of_its_own(e, subgraphs, heard):
    def talk(state):
        return {"log": [Scripted(replies=["hello"]).invoke("hi").content]}

    inner = single(e, Log, talk).compile(e.InMemorySaver())
    graph = single(e, Log, lambda state: inner.invoke(state, THREAD)).compile()
    modes = ["messages", "updates"]
    *tokens, update = graph.stream({"log": []}, stream_mode=modes, subgraphs=subgraphs)
    assert [text for ns, _, (token, _) in tokens if ns == () and (text := token.content)] == heard
    assert update[-1] == {"a": {"log": ["hello"]}}


def test_the_ids_of_a_config_are_in_stream_metadata(e):
    ids = {"run_id": "r", "task_id": "k", "assistant_id": "s", "graph_id": "g"}
    graph = single(e, Log, lambda state: {"log": [AIMessage("hi")]}).compile(e.InMemorySaver())
    config = {"configurable": {"thread_id": "t", "user_id": "u", **ids}}
    task, (_, metadata), _ = (
        data for _, data in graph.stream({}, config, stream_mode=["tasks", "messages"])
    )
    assert task["metadata"] == ids
    assert metadata.items() >= (ids | {"thread_id": "t"}).items() and "user_id" not in metadata
    before = graph.get_state(THREAD).parent_config
    [(_, metadata)] = graph.stream(None, before, stream_mode="messages")
    assert metadata["checkpoint_id"] == before["configurable"]["checkpoint_id"]


def test_a_compiled_graph_can_be_inspected_and_mocked(e):
    graph = single(e, dict, mark("a")).compile(transformers=[len])
    assert "invoke" in dict(inspect.getmembers(graph)).keys() & dir(MagicMock(spec=type(graph)))
    assert list(graph.stream_transformers) == [len]


def test_a_runtime_in_a_config_reaches_runnables_in_a_graph_and_outside(e):
    module, said = e.load("runtime"), []
    runtime = module.Runtime(context="given", store=e.InMemoryStore(), stream_writer=said.append)
    supplied = {"__pregel_runtime": runtime}

    def look(_):
        e.get_stream_writer()(module.get_runtime().context)
        assert e.get_store() is runtime.store

    def node(state, config):
        config = {"configurable": config.get("configurable", {}) | supplied}
        RunnableLambda(look).invoke(state, config)
        e.RunnableCallable(lambda _, runtime: said.append(runtime.context)).invoke(state, config)

    node({}, {})
    single(e, Log, node).compile().invoke({}, context="the run's")
    assert said == ["given"] * 4


@pytest.mark.parametrize("nested", [False, True])
def test_the_handler_of_the_messages_stream_can_be_swapped_for_a_copy(e, nested):
    peer = import_module("langgraph.pregel._messages").StreamMessagesHandler

    def answer(state, config):
        callbacks = copy.copy(config["callbacks"])
        [own] = [each for each in callbacks.handlers if isinstance(each, MessageTap | peer)]

        def forward(chunk):
            path, mode, (message, metadata) = chunk
            own.stream((path, mode, (message, metadata | {"marked": len(twin.metadata)})))

        twin = type(own)(forward, own.subgraphs, parent_ns=own.parent_ns)
        callbacks.handlers = callbacks.inheritable_handlers = [twin]
        reply = Scripted(replies=["two words"]).invoke("hi", config | {"callbacks": callbacks})
        own.seen.update(twin.seen)
        return {"messages": [reply]}

    graph = single(e, e.MessagesState, answer).compile()
    graph = single(e, e.MessagesState, graph).compile() if nested else graph
    chunks = graph.stream({"messages": []}, stream_mode="messages", subgraphs=True)
    seen = [(len(ns), token.content, about["marked"]) for ns, (token, about) in chunks]
    assert seen[:2] == [(nested, "two ", 1), (nested, "words", 1)]
    assert [text for _, text, _ in seen[2:] if text] == []


@pytest.mark.parametrize("has_its_own", [False, True])
def test_a_saver_in_the_config_is_used_and_shown_to_nodes(e, has_its_own):
    saver, own, seen = e.InMemorySaver(), e.InMemorySaver(), []

    def look(state, config, runtime):
        entries = config["configurable"]
        assert entries["__pregel_task_id"] == runtime.execution_info.task_id
        seen.append((entries["__pregel_checkpointer"], entries["__pregel_durability"]))
        return {"log": ["a"]}

    graph = single(e, Log, single(e, Log, look).compile()).compile(own if has_its_own else None)
    entries = {"thread_id": "t", "__pregel_checkpointer": saver, "__pregel_durability": "exit"}
    graph.invoke({}, {"configurable": entries})
    assert seen == [(saver, "exit")]
    [stored] = graph.get_state_history({"configurable": entries})
    assert stored.values == {"log": ["a"]}
    assert own.get_tuple(THREAD) is None


@pytest.mark.parametrize("on_loop", [False, True])
@pytest.mark.parametrize("version", ["v1", "v2"])
def test_every_run_goes_through_a_stream_method_that_was_replaced(e, monkeypatch, on_loop, version):
    @dataclasses.dataclass
    class State:
        a: int
        b: int = 0

    def two_turns():
        inner = single(e, Wide, lambda state: {"b": e.interrupt("?")}).compile(name="inner")
        outer = single(e, State, inner).compile(e.InMemorySaver(), name="outer")
        turns = [{"a": 1, "b": 0}, e.Command(resume=2)]
        results = [invoke(outer, each, THREAD, on_loop=on_loop, version=version) for each in turns]
        alone = single(e, Wide, write(b=3)).compile(name="alone")
        batch = asyncio.run(alone.abatch([{"a": 1}])) if on_loop else alone.batch([{"a": 1}])
        return plain([results, batch]), type(getattr(results[1], "value", None))

    expected, seen, graph_class = two_turns(), [], e.load("pregel").Pregel
    method = "astream" if on_loop else "stream"
    original = getattr(graph_class, method)

    def traced(self, *args, **kwargs):
        seen.append(self.name)
        return original(self, *args, **kwargs)

    monkeypatch.setattr(graph_class, method, traced)
    assert two_turns() == expected
    assert seen == ["outer", "inner", "outer", "inner", "alone"]


def test_a_parent_and_a_batch_call_an_invoke_that_was_replaced(e):
    graph = single(e, Wide, write(b=1)).compile()
    original = graph.invoke
    graph.invoke = lambda *args, **kwargs: original(*args, **kwargs) | {"a": 9}
    assert single(e, Wide, graph).compile().invoke({"a": 0}) == {"a": 9, "b": 1}
    assert graph.batch([{"a": 0}]) == [{"a": 9, "b": 1}]


@pytest.mark.parametrize("is_delta", [False, True])
def test_the_ids_of_input_messages_derive_from_a_run_id(e, is_delta):
    channel = e.load("channels").DeltaChannel(e.add_batches) if is_delta else e.add_messages
    State = TypedDict("State", {"talk": Annotated[list, channel]})  # noqa: UP013
    run_id, derived = str(uuid.UUID(int=1)), e.load("graph.message").input_message_id
    assert derived(run_id, "messages", 0) == "3d39abde-350b-5ab0-8ef6-26cd3c9b46bd"
    graph = single(e, State, write()).compile(e.InMemorySaver())
    config = {"configurable": {"thread_id": "t", "run_id": run_id}}
    for _ in range(2):  # a run that is repeated adds nothing
        talk = [{"role": "user", "content": "a"}, HumanMessage("b", id="own")]
        talk = graph.invoke({"talk": [*talk, HumanMessage("c", id=None)]}, config)["talk"]
        ids = [each.id for each in talk]
        assert ids == [derived(run_id, "talk", 0), "own", derived(run_id, "talk", 2)]
