"""Runnables in graphs, and graphs as Runnables."""

import asyncio
import copy
import dataclasses
import operator
import typing
from typing import Annotated, Literal, NotRequired

import pytest
from langchain_core.runnables import Runnable, RunnableBranch, RunnableLambda, RunnableParallel
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from foldgraph._interop import RunnableCallable
from foldgraph.store.memory import InMemoryStore
from tests.langchain_bridge.kit import Engine, Log, Recorder, collect, mark, on_both, paths

pytestmark = pytest.mark.filterwarnings("ignore:This API is in beta")


class Number(TypedDict):
    """A number."""

    x: Annotated[int, Field(description="The number")]


def adder(e):
    return e.chain(Number, add=lambda state: {"x": state["x"] + 1}).compile()


def test_runnables_and_dicts_as_nodes_and_routers(is_async):
    def program(e):
        builder = e.StateGraph(Log).add_node(RunnableLambda(mark("a"), name="named"))
        builder.add_node("dict", {"x": lambda state: len(state["log"])})
        builder.add_conditional_edges(
            "named", RunnableLambda(lambda state: 1, name="r"), {1: "dict"}
        )
        return e.invoke(builder.add_edge(e.START, "named").compile(), {})

    assert on_both(program, is_async) == {"log": ["a"], "x": 1}


def test_the_config_is_ambient_in_a_node_and_nowhere_else(is_async):
    def read(_, config):
        metadata = config["metadata"]
        return {"log": [metadata["langgraph_node"], metadata["m"], config["configurable"]["user"]]}

    def program(e):
        graph = e.chain(a=e.calling(RunnableLambda(read), None)).compile()
        result = e.invoke(graph, {}, {"configurable": {"user": "u"}, "metadata": {"m": 1}})
        return result, RunnableLambda(lambda _, config: config["configurable"]).invoke(None)

    assert on_both(program, is_async) == [{"log": ["a", 1, "u"]}, {}]


def test_get_config_is_a_real_dict():
    e = Engine("foldgraph")
    graph = e.chain(a=lambda state: {"log": [type(e.get_config())]}).compile()
    assert graph.invoke({}) == {"log": [dict]}


WRAPPINGS = {
    "binding": lambda graph: graph.bind(),
    "retry": lambda graph: graph.with_retry(),
    "fallback": lambda graph: RunnableLambda(dict).with_fallbacks([graph]),
    "sequence": lambda graph: RunnableLambda(dict) | graph | RunnableLambda(dict),
    "parallel": lambda graph: {"x": graph},
    "branch": lambda graph: RunnableBranch((bool, graph), dict),
    "lambda": lambda graph: RunnableLambda(lambda state: graph.invoke(state)),
    "callable": lambda graph: RunnableCallable(lambda state: graph.invoke(state)),
}


@pytest.mark.parametrize("wrap", WRAPPINGS.values(), ids=WRAPPINGS)
def test_graphs_are_found_inside_runnables(wrap):
    e = Engine("foldgraph")
    inner = adder(e)
    assert list(e.chain(Number, n=wrap(inner)).compile().get_subgraphs()) == [("n", inner)]


USES = {
    "pipe into": (lambda g: (lambda x: {"x": x["x"] * 10}) | g, {"x": 11}),
    "dict into": (lambda g: {"x": lambda given: 5} | g, {"x": 6}),
    "runnable into": (lambda g: RunnableLambda(dict) | g, {"x": 2}),
    "pipe out": (lambda g: g | (lambda state: state["x"]), 2),
    "graph into graph": (lambda g: g | g.pipe(g), {"x": 4}),
    "parallel": (lambda g: RunnableParallel(a=g), {"a": {"x": 2}}),
    "pick": (lambda g: g.pick("x"), 2),
    "assign": (lambda g: g.assign(y=lambda state: -state["x"]), {"x": 2, "y": -2}),
    "bind": (lambda g: g.bind(output_keys="x"), 2),
    "retry": (lambda g: g.with_retry().with_config(tags=["T"]), {"x": 2}),
    "fallback": (lambda g: RunnableLambda(lambda _: 1 / 0).with_fallbacks([g]), {"x": 2}),
    "with fallbacks": (lambda g: g.with_fallbacks([RunnableLambda(dict)]), {"x": 2}),
    "types": (lambda g: g.with_types(input_type=dict), {"x": 2}),
    "map": (lambda g: (lambda given: [given]) | g.map(), [{"x": 2}]),
    "tool": (lambda g: g.as_tool(name="add", description="Adds one."), {"x": 2}),
}


@pytest.mark.parametrize(("use", "expected"), USES.values(), ids=USES)
def test_a_graph_composes(use, expected, is_async):
    def program(e):
        recorder = Recorder()
        result = e.invoke(use(adder(e)), {"x": 1}, {"callbacks": [recorder]})
        return result, paths(recorder.events)

    assert on_both(program, is_async)[0] == expected


def test_the_other_ways_to_run():
    async def one(given):
        yield given

    def program(e):
        graph, heard = adder(e), []
        graph.with_listeners(on_end=lambda run: heard.append(run.outputs)).invoke({"x": 1})
        return (
            heard,
            list(graph.transform(iter([{"x": 1}]))),
            collect(graph.atransform(one({"x": 1}))),
            sorted(graph.batch_as_completed([{"x": 1}, {"x": 2}])),
            sorted(collect(graph.abatch_as_completed([{"x": 1}, {"x": 2}]))),
            (RunnableLambda(dict) | graph).batch([{"x": 1}, {"x": 2}]),
            list((RunnableLambda(dict) | graph).stream({"x": 1})),
            [graph.get_name(), graph.get_name("input"), graph.get_name("Input", name="own")],
            (graph.config_specs, graph.get_prompts(), graph.as_tool().args),
        )

    assert on_both(program)[3] == [[0, {"x": 2}], [1, {"x": 3}]]


def test_a_sequence_with_a_graph_can_be_drawn():
    sequence = RunnableLambda(dict, name="first") | adder(Engine("foldgraph"))
    assert "first --> add" in sequence.get_graph().draw_mermaid()


def test_a_graph_has_all_of_runnables_surface():
    graph = adder(Engine("foldgraph"))
    assert isinstance(graph, Runnable) and isinstance(copy.copy(graph), Runnable)
    assert [name for name in dir(Runnable) if name[0] != "_" and not hasattr(graph, name)] == []


class Model(BaseModel):
    x: int = 1


@dataclasses.dataclass
class Data:
    x: int
    note: str = ""


@pytest.mark.parametrize("schema", [Number, Log, Model, Data, dict, Annotated[list, operator.add]])
def test_schemas(schema):
    def program(e):
        builder = e.StateGraph(schema, context_schema=Data).add_node("a", lambda state: None)
        graph = builder.add_edge(e.START, "a").compile()
        return (
            graph.get_input_jsonschema(),
            graph.get_output_jsonschema(),
            graph.get_context_jsonschema(),
            graph.get_input_schema().model_json_schema(),
            graph.get_output_schema().model_json_schema(),
        )

    assert on_both(program)[2]["required"] == ["x"]


def test_input_and_output_schemas_are_the_callers_views():
    def program(e):
        builder = e.StateGraph(Log, input_schema=Number, output_schema=Data)
        graph = builder.add_node("a", mark("a")).add_edge(e.START, "a").compile()
        models = graph.input_schema, graph.output_schema
        return [each.model_json_schema() for each in models], graph.get_context_jsonschema()

    (given, result), context = on_both(program)
    assert (given["$ref"], [*result["properties"]]) == ("#/$defs/Number", ["note", "x"])
    assert context is None


def test_the_schemas_of_messages_and_entrypoints():
    def program(e):
        @e.entrypoint()
        def main(given: Number) -> e.entrypoint.final[Model, int]: ...

        chat = e.chain(e.MessagesState, a=lambda state: None).compile().get_input_jsonschema()
        return main.get_input_jsonschema(), main.get_output_jsonschema(), chat["properties"]

    assert [schema.get("title") for schema in on_both(program)] == ["LangGraphInput", "Model", None]


def test_the_standard_librarys_typeddict_has_a_schema():
    class Inner(typing.TypedDict):
        n: int

    class State(typing.TypedDict):
        inner: Inner
        _note: NotRequired[str]

    graph = Engine("foldgraph").chain(State, a=lambda state: None).compile()
    schema = graph.get_input_jsonschema()
    assert (list(schema["properties"]), schema["required"]) == (["inner", "_note"], ["inner"])
    assert list(graph.get_output_schema().model_json_schema()["properties"]) == ["inner", "_note"]


def test_runnable_callable_as_a_node_is_given_what_it_asks_for(is_async):
    e = Engine("foldgraph", is_async)

    def seen(form, state, config, runtime, store, writer, extra):
        writer([form, state, config["metadata"]["langgraph_node"], runtime.context, extra])
        store.put(("n",), "k", {})

    def work(state: Number, config, runtime, store, writer, extra):
        seen("sync", state, config, runtime, store, writer, extra)

    async def awork(state, config, runtime, store, writer, extra):
        seen("async", state, config, runtime, store, writer, extra)

    builder = e.StateGraph(Log).add_node(RunnableCallable(work, awork, extra=7))
    graph = builder.add_edge(e.START, "work").compile(store=InMemoryStore())
    expected = [["async" if is_async else "sync", {"log": [], "x": 1}, "work", "c", 7]]
    for config in None, {"callbacks": [Recorder()]}:
        assert e.stream(graph, {"x": 1}, config, context="c", stream_mode="custom") == expected
    assert graph.store.get(("n",), "k")


def test_runnable_callable_reports_a_run_only_if_traced(is_async):
    def route(state) -> Literal["b"]:
        return "b"

    def program(e):
        from langgraph._internal._runnable import RunnableCallable as Theirs

        wrap = RunnableCallable if e.Command.__module__.startswith("foldgraph") else Theirs
        builder = e.StateGraph(Log).add_edge(e.START, "a")
        builder.add_node("a", wrap(mark("a"), name="Traced", tags=["own"]))
        builder.add_node("b", wrap(lambda state: RunnableLambda(mark("b"), name="B"), trace=False))
        builder.add_conditional_edges("a", wrap(route, trace=False))
        recorder = Recorder()
        result = e.invoke(builder.compile(name="G"), {}, {"callbacks": [recorder]})
        return result, paths(recorder.events)

    assert on_both(program, is_async) == [
        {"log": ["a", "b"]},
        ["/G", "/G/a", "/G/a/Traced", "/G/b", "/G/b/B"],
    ]


def test_runnable_callable_outside_a_graph():
    async def later(given, config, store):
        return given, config["tags"], store

    assert RunnableCallable(lambda given, n: given + n).invoke(1, n=2) == 3
    assert asyncio.run(RunnableCallable(None, later).ainvoke(1, {"tags": ["T"]})) == (
        1,
        ["T"],
        None,
    )
    with pytest.raises(TypeError, match="Use ainvoke"):
        RunnableCallable(None, later).invoke(1)
    with pytest.raises(ValueError, match="needs a sync function"):
        RunnableCallable(None)
