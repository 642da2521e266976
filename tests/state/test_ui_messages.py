"""`graph.ui` streams and folds what LangGraph's does."""

import importlib
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage

from foldgraph.graph.ui import push_ui_message, ui_message_reducer
from tests.support import AT_ONCE, raises, single


def streamed(package, api, config):
    ui, graph = (importlib.import_module(f"{package}.graph{name}") for name in (".ui", ""))

    reducer = ui.ui_message_reducer

    class State(TypedDict):
        ui: Annotated[list, reducer]

    def show(state):
        ui.push_ui_message("chart", {"a": 1}, id="1", message=AIMessage("", id="m"))
        ui.push_ui_message("spinner", {}, id="2", metadata={"k": 1}, message={"id": "n"})
        ui.push_ui_message("toast", {}, id="3", state_key=None)

    def change(state):
        ui.push_ui_message("chart", {"b": 2}, id="1", merge=True)
        ui.delete_ui_message("2")

    builder = graph.StateGraph(State).add_sequence([show, change]).add_edge(graph.START, "show")
    return api.stream(builder.compile(), {}, config, stream_mode=["custom", "updates", "values"])


@pytest.mark.parametrize("config", [{}, {"tags": ["t"]}])
def test_same_as_langgraph(api, config):
    ours = streamed("foldgraph", api, config)
    assert ours == streamed("langgraph", api, config)
    assert [each["props"] for each in ours[-1][1]["ui"]] == [{"a": 1, "b": 2}]


def test_a_failed_attempt_leaves_nothing_in_the_state(api):
    class State(TypedDict):
        ui: Annotated[list, ui_message_reducer]

    made = []

    def show(state):
        made.append(push_ui_message("chart", {}))
        if len(made) == 1:
            raise ConnectionError

    assert api.invoke(single(State, show, retry_policy=AT_ONCE), {}) == {"ui": made[1:]}


def test_a_message_pushed_again_after_its_removal_keeps_its_place():
    one, two = ({"type": "ui", "id": id, "props": {}} for id in "12")
    assert ui_message_reducer([one, two], [{"type": "remove-ui", "id": "1"}, one]) == [one, two]


def test_removing_an_unknown_message_raises():
    with raises(ValueError, "'x'", "push_ui_message"):
        ui_message_reducer([], {"type": "remove-ui", "id": "x"})
