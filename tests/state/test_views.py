import dataclasses
import functools
from typing import TypedDict

import pydantic
import pytest

from foldgraph.graph import END, START, StateGraph
from foldgraph.types import Send
from tests.support import Log, chain, fail, mark, parallel, raises, single, write


class Question(TypedDict):
    question: str


class Answer(TypedDict):
    answer: str


class Public(Question, Answer):
    pass


class Evidence(TypedDict):
    passage: str


@dataclasses.dataclass
class EvidenceData:
    passage: str


class EvidenceModel(pydantic.BaseModel):
    passage: str


def pipeline(last, **options):
    builder = StateGraph(Public, input_schema=Question, output_schema=Answer)
    builder.add_node("fetch", write(passage="P")).add_node("last", last, **options)
    return builder.add_edge(START, "fetch").add_edge("fetch", "last")


def narrow(state: Evidence, suffix=""):
    return {"answer": state}


class Agent:
    def __call__(self, state: Evidence):
        return {"answer": state}

    def method(self, state: Evidence):
        return {"answer": state}


@functools.wraps(narrow)
def decorated(*args, **kwargs):
    return narrow(*args, **kwargs)


@pytest.mark.parametrize(
    "node", [narrow, Agent(), Agent().method, decorated, functools.partial(narrow, suffix="!")]
)
def test_the_annotation_of_any_callable_is_its_view(api, node):
    assert api.invoke(pipeline(node), {"question": "q"}) == {"answer": {"passage": "P"}}


@pytest.mark.parametrize("view", [Evidence, EvidenceData, EvidenceModel])
def test_input_schema_sets_the_view_and_its_shape(view):
    graph = pipeline(lambda state: {"answer": state}, input_schema=view).compile()
    assert graph.invoke({"question": "q"}) == {"answer": view(passage="P")}


@pytest.mark.parametrize("hint", [dict, dict[str, object], object, "Unresolvable"])
def test_an_annotation_without_keys_sees_the_state_but_no_private_key(hint):
    def node(state: hint):
        return {"answer": state}

    graph = pipeline(node).add_node("declares", narrow).compile()
    assert graph.invoke({"question": "q"}) == {"answer": {"question": "q"}}


def test_private_keys_are_streamed_but_not_returned(api):
    graph = chain(Public, fetch=write(passage="P"), last=narrow)
    assert "passage" not in api.invoke(graph, {"question": "q"})
    assert api.stream(graph, {"question": "q"}, stream_mode="values")[-1]["passage"] == "P"


@pytest.mark.parametrize(
    ("view", "read", "kind"),
    [
        (Evidence, lambda state: state["question"], KeyError),
        (EvidenceData, lambda state: state.question, AttributeError),
        (EvidenceModel, lambda state: state.question, AttributeError),
    ],
)
def test_reading_a_hidden_key_names_the_node_the_view_and_the_fix(api, view, read, kind):
    with raises(kind, "node 'last'", f"Add `question: str` to {view.__name__}"):
        api.invoke(pipeline(read, input_schema=view), {"question": "q"})


def test_reading_a_key_that_nobody_wrote_says_so():
    with raises(KeyError, "'answer' had no value", "node 'a'"):
        single(Public, lambda state: state["answer"]).compile().invoke({"question": "q"})


def test_an_unrelated_key_error_gets_no_advice():
    with pytest.raises(KeyError) as caught:
        single(Public, lambda state: {}["question"]).compile().invoke({"question": "q"})
    assert not any("question" in note for note in caught.value.__notes__)


def test_an_annotated_router_has_its_own_view(api):
    def route(state: Evidence):
        return state["question"]

    with raises(KeyError, "router of 'last'", "Evidence"):
        api.invoke(pipeline(narrow).add_conditional_edges("last", route), {"question": "q"})


def test_a_router_without_annotation_sees_the_state_and_its_nodes_view(api):
    seen = []
    graph = pipeline(narrow).add_conditional_edges("last", lambda s: seen.append(set(s)) or END)
    api.invoke(graph, {"question": "q"})
    assert seen == [{"question", "answer", "passage"}]


def test_a_router_sees_a_private_key_that_its_node_has_just_written():
    seen = []
    graph = pipeline(narrow).add_conditional_edges("fetch", lambda s: seen.append(s) or END)
    graph.compile().invoke({"question": "q"})
    assert seen == [{"question": "q", "passage": "P"}]


def test_after_a_send_the_router_sees_the_state_and_not_the_argument(api):
    seen = []
    graph = StateGraph(Log).add_node("a", lambda arg: {"log": [arg["item"]]})
    graph.add_conditional_edges(START, lambda state: Send("a", {"item": 1}))
    graph.add_conditional_edges("a", lambda state: seen.append(state) or END)
    api.invoke(graph, {"log": [0]})
    assert seen == [{"log": [0, 1]}]


def test_one_name_is_one_channel_whichever_schema_has_the_reducer():
    class Plain(TypedDict):
        log: list

    def plain(state: Plain):
        return {"log": ["plain"]}

    def reducing(state: Log):
        return {"log": ["reducing"]}

    assert parallel(Log, a=plain, b=mark("b")).compile().invoke({}) == {"log": ["plain", "b"]}
    assert parallel(Plain, a=reducing, b=mark("b")).compile().invoke({})["log"] == ["reducing", "b"]


def test_the_older_names_of_the_schemas_work():
    builder = StateGraph(Public, input=Question, output=Answer).add_node("a", write(answer="A"))
    assert builder.set_entry_point("a").compile().invoke({"question": "q"}) == {"answer": "A"}


def test_assigning_to_the_view_changes_nothing():
    graph = chain(Public, a=lambda state: state.update(question="edited")).compile()
    assert graph.invoke({"question": "q"}) == {"question": "q"}


def test_a_handler_has_its_nodes_view_and_a_subgraph_gets_no_private_key():
    graph = pipeline(fail(OSError()), input_schema=Evidence, error_handler=lambda s: {"answer": s})
    assert graph.compile().invoke({"question": "q"}) == {"answer": {"passage": "P"}}

    class Child(Public, Evidence):
        pass

    graph = pipeline(single(Child, lambda s: {"answer": s}).compile()).add_node(narrow)
    assert graph.compile().invoke({"question": "q"}) == {"answer": {"question": "q"}}
