import dataclasses
import functools
from typing import TypedDict

import pydantic
import pytest

from foldgraph.config import get_config, get_store, get_stream_writer
from foldgraph.graph import END, START, StateGraph
from foldgraph.runtime import Runtime, get_runtime
from foldgraph.store.memory import InMemoryStore
from foldgraph.types import interrupt
from tests.support import Log, parallel, raises, single


@dataclasses.dataclass
class Data:
    user: str


class Model(pydantic.BaseModel):
    user: str


class Typed(TypedDict):
    user: str


def test_parameters_are_injected_by_name_in_any_order(api):
    def node(state, writer, runtime: Runtime, *, store, config):
        assert (config, runtime, store) == (get_config(), get_runtime(), get_store())
        writer((config["configurable"]["user"], runtime.context, store))

    store = InMemoryStore()
    graph = single(Log, node).compile(store=store)
    chunks = api.stream(graph, {}, {"configurable": {"user": "u"}}, context=1, stream_mode="custom")
    assert chunks == [("u", 1, store)]


def test_a_router_is_injected_too(api):
    graph = single(Log, lambda state: None)
    graph.add_conditional_edges("a", lambda state, runtime, writer: writer(runtime.context) or END)
    assert api.stream(graph, {}, context="c", stream_mode="custom") == ["c"]


def test_a_parameter_that_is_the_users_own_is_left_alone():
    def typed(state, config: int = 1, store: str = "shop", error=None):
        return {"log": [config, store, error]}

    def bound(state, config):
        return {"log": [config]}

    graph = parallel(Log, a=typed, b=functools.partial(bound, config="mine")).compile()
    assert graph.invoke({}) == {"log": [1, "shop", None, "mine"]}


@pytest.mark.parametrize("schema", [Data, Model, Typed])
@pytest.mark.parametrize("spelling", ["context_schema", "config_schema"])
def test_context_takes_the_shape_of_its_schema_and_reaches_subgraphs(api, schema, spelling):
    child = single(Log, lambda state: {"log": [get_runtime().context]}).compile()
    graph = StateGraph(Log, **{spelling: schema}).add_node("a", child).add_edge(START, "a")
    assert api.invoke(graph, {}, context={"user": "u"}) == {"log": [schema(user="u")]}
    assert api.invoke(graph, {}) == {"log": [None]}


def test_with_config_gives_defaults_and_leaves_the_graph_and_the_config_alone(api):
    graph = single(Log, lambda state, config: {"log": [config]}, metadata={"own": 1}).compile()
    bound = graph.with_config({"configurable": {"a": 1, "b": 1}}, tags=["bound"])
    given = {"configurable": {"b": 2}, "tags": ["given"], "metadata": {"m": 1}}
    [config] = api.invoke(bound, {}, given)["log"]
    assert (config["configurable"]["a"], config["configurable"]["b"]) == (1, 2)
    assert set(config["tags"]) >= {"bound", "given"}
    expected = {"m": 1, "own": 1, "langgraph_node": "a", "langgraph_step": 1}
    assert config["metadata"].items() >= expected.items()
    assert given == {"configurable": {"b": 2}, "tags": ["given"], "metadata": {"m": 1}}
    assert "a" not in api.invoke(graph, {})["log"][0]["configurable"]


@pytest.mark.parametrize("passes", [lambda config: None, lambda config: config, lambda config: {}])
def test_a_graph_called_in_a_node_inherits_the_config(api, passes):
    child = single(Log, lambda state, config: {"log": [config["configurable"]["user"]]}).compile()
    graph = single(Log, lambda state, config: child.invoke({}, passes(config)))
    assert api.invoke(graph, {}, {"configurable": {"user": "u"}}) == {"log": ["u"]}


def test_each_parallel_node_finds_its_own_config(api):
    def node(state):
        return {"log": [get_config()["metadata"]["langgraph_node"]]}

    assert api.invoke(parallel(Log, a=node, b=node), {}) == {"log": ["a", "b"]}


@pytest.mark.parametrize(
    "getter", [get_config, get_runtime, get_store, get_stream_writer, lambda: interrupt("?")]
)
def test_outside_a_node_the_getters_say_so(getter):
    single(Log, lambda state: None).compile().invoke({})
    with raises(RuntimeError, "outside"):
        getter()


def test_a_config_that_is_no_dict_gets_an_example():
    with raises(TypeError, "thread_id"):
        single(Log, lambda state: None).compile().invoke({}, "thread-1")


def test_a_nodes_config_always_has_callbacks_to_pass_on(api):
    graph = single(Log, lambda state, config: {"log": [config["callbacks"]]})
    assert api.invoke(graph, {}) == {"log": [None]}


@pytest.mark.parametrize("name", ["recursion_limit", "thread_id"])
def test_a_config_key_given_as_an_option_is_shown_its_place(name):
    with raises(TypeError, "belongs in the config", f"{{{name!r}: ...}}"):
        single(Log, print).compile().invoke({}, **{name: 5})
