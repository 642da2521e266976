"""The mistakes that lose or repeat work around a pause, in a subgraph, or in a default."""

import operator
import warnings
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, ToolMessage
from pydantic import Field

from foldgraph.checkpoint.memory import InMemorySaver
from foldgraph.errors import InvalidUpdateError, StateWarning
from foldgraph.func import task
from foldgraph.graph import END, START, MessagesState, StateGraph
from foldgraph.prebuilt import ToolNode, ToolRuntime, tools_condition
from foldgraph.types import Command, Overwrite, interrupt
from tests.support import Log, ask, chain, fail, mark, parallel, raises, single

THREAD = {"configurable": {"thread_id": "t"}}


def told(action):
    """The warnings that `action` gives."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        action()
    return [each.message for each in caught if each.category is StateWarning]


def found(graph):
    return [(each.name, each.key) for each in graph.check().findings]


@task
def fetch():
    return "fetched"


def after_a_task(state):
    return {"log": [fetch().result(), interrupt("Go on?")]}


@pytest.mark.parametrize(
    "builder",
    [
        lambda: parallel(Log, a=ask("Go on?"), b=mark("b")),
        lambda: single(Log, chain(Log, first=mark("first"), second=ask("Go on?")).compile()),
        lambda: single(Log, after_a_task),
    ],
)
def test_an_edit_that_repeats_work(builder):
    app = builder().compile(InMemorySaver())
    app.invoke({}, THREAD)
    [warning] = told(lambda: app.update_state(THREAD, {}))
    assert warning.name == "repeated-work"
    assert "Command(update=..., resume=...)" in str(warning)
    assert "test_paused_work.py" in str(warning)


@pytest.mark.parametrize("node", [ask("Go on?"), single(Log, ask("Go on?")).compile()])
def test_an_edit_before_any_work_is_no_mistake(node):
    app = single(Log, node).compile(InMemorySaver())
    app.invoke({}, THREAD)
    assert told(lambda: app.update_state(THREAD, {})) == []


def agent(tool):
    def model(state):
        call = {"name": tool.__name__, "args": {}, "id": "1"}
        return {"messages": [AIMessage("", tool_calls=[call])] * (len(state["messages"]) == 1)}

    graph = StateGraph(MessagesState).add_node(model).add_node(ToolNode([tool]))
    return graph.add_edge(START, "model").add_conditional_edges("model", tools_condition)


def test_new_input_that_leaves_a_tool_call_unanswered():
    def pay():
        """Pay."""

    app = agent(pay).compile(InMemorySaver(), interrupt_before=["tools"])
    app.invoke({"messages": ["Pay."]}, THREAD)
    [warning] = told(lambda: app.invoke({"messages": ["Hello?"]}, THREAD))
    assert (warning.name, warning.node) == ("dropped-nodes", "tools")
    assert "the tool 'pay' without a ToolMessage" in str(warning)


def test_dropping_nodes_on_purpose_or_for_the_moment_is_no_mistake():
    app = chain(Log, a=mark("a"), b=fail(OSError())).compile(InMemorySaver())
    with raises(OSError):
        app.invoke({}, THREAD)
    assert told(lambda: app.invoke({}, THREAD, interrupt_before=["b"])) == []  # "b" is due again
    app.update_state(THREAD, None, as_node=END)
    assert told(lambda: app.invoke({}, THREAD, interrupt_before=["a"])) == []


def redact(state):
    return {"messages": [RemoveMessage(id=state["messages"][0].id)]}


@pytest.mark.parametrize(
    ("schema", "node", "given"),
    [
        (MessagesState, redact, {"messages": [HumanMessage("secret"), HumanMessage("kept")]}),
        (Log, lambda state: {"log": Overwrite(["kept"])}, {"log": ["secret"]}),
    ],
)
def test_a_removal_that_stays_in_the_subgraph(schema, node, given):
    child, [key] = single(schema, node).compile(), given
    wrong = single(schema, child).compile()
    [warning] = told(lambda: wrong.invoke(given))
    assert [(warning.name, warning.key)] == found(wrong) == [("lost-removal", key)]
    assert 'merge="changes"' in str(warning)

    right = single(schema, child, merge="changes").compile(strict=True)
    assert "secret" not in str(right.invoke(given))
    assert found(right) == []


def test_a_removal_beside_a_pause():
    child = single(Log, lambda state: {"log": Overwrite([])}).compile()
    graph = parallel(Log, child=child, asks=ask("Go on?")).compile(InMemorySaver())
    [warning] = told(lambda: graph.invoke({"log": ["secret"]}, THREAD))
    assert warning.name == "lost-removal"


@pytest.mark.parametrize(("reducer", "given"), [(operator.add, 5), (operator.or_, {"tag"})])
def test_a_reset_that_stays_in_the_subgraph(reducer, given):
    class Held(TypedDict):
        held: Annotated[type(given), reducer]

    child = single(Held, lambda state: {"held": Overwrite(type(given)())}).compile()
    [warning] = told(lambda: single(Held, child).compile().invoke({"held": given}))
    assert warning.name == "lost-removal"


def test_a_tool_call_is_left_unanswered_though_its_node_runs_again():
    call = AIMessage("", tool_calls=[{"name": "pay", "args": {}, "id": "1"}])
    builder = chain(MessagesState, model=lambda state: {"messages": call}, tools=lambda state: None)
    graph = builder.compile(InMemorySaver(), interrupt_before=["tools"])
    graph.invoke({"messages": "Pay"}, THREAD)
    [warning] = told(lambda: graph.invoke({"messages": "Well?"}, THREAD))
    assert warning.name == "dropped-nodes"
    assert "'pay'" in str(warning)


def test_a_subgraph_may_remove_its_own_messages():
    def tidy(state):
        return {"messages": [RemoveMessage(id="note")]}

    def note(state):
        return {"messages": [AIMessage("", id="note")]}

    app = single(MessagesState, chain(MessagesState, note=note, tidy=tidy).compile()).compile()
    assert told(lambda: app.invoke({"messages": ["Hello."]})) == found(app) == []


def test_check_sees_a_subgraph_that_shares_an_appending_key():
    child = single(Log, mark("child")).compile()
    assert found(chain(Log, first=mark("first"), second=child)) == [("state-echo", "log")]
    assert found(chain(Log, first=child, second=mark("second"))) == []


def test_a_default_in_a_typed_dict():
    class State(TypedDict):
        tone: str = "formal"
        log: Annotated[list, operator.add] = []
        reply: str | None = None
        topic: str = Field(description="What it is about.")

    app = single(State, lambda state: None).compile()
    assert told(lambda: app.invoke({"tone": "warm"})) == []
    [warning] = told(lambda: app.invoke({}))
    assert [(warning.name, warning.key)] == found(app) == [("ignored-default", "tone")]
    assert "Annotation(default=lambda: 'formal')" in str(warning)


def test_a_task_that_edits_its_argument():
    @task
    def add_line(order):
        order["lines"].append(1)

    app = single(Log, lambda state: add_line({"lines": []}).result()).compile(strict=True)
    with raises(StateWarning, "task 'add_line' edited its argument", "['lines']", "in-place-edit"):
        app.invoke({})


def test_a_conflict_between_tool_calls_names_the_tools():
    class State(MessagesState):
        city: str

    def setting_the_city(name):
        def tool(runtime: ToolRuntime):
            """Set the city."""
            answer = ToolMessage("", tool_call_id=runtime.tool_call_id)
            return Command(update={"city": name, "messages": [answer]})

        tool.__name__ = name
        return tool

    calls = [{"name": name, "args": {}, "id": f"call-{name}"} for name in ("rome", "oslo")]
    app = single(State, ToolNode([setting_the_city("rome"), setting_the_city("oslo")])).compile()
    with raises(InvalidUpdateError, "tool calls 'rome' and 'oslo'", "'city'"):
        app.invoke({"messages": [AIMessage("", tool_calls=calls)]})


def test_a_mistake_of_an_installed_package_is_told_in_strict_mode_only(tmp_path):
    library = {}
    source = "def node(state):\n    return {'lgo': []}"
    exec(compile(source, str(tmp_path / "site-packages" / "library.py"), "exec"), library)
    assert told(lambda: single(Log, library["node"]).compile().invoke({})) == []
    with raises(StateWarning, "unknown-key"):
        single(Log, library["node"]).compile(strict=True).invoke({})


def test_a_warning_passes_over_the_frames_of_an_installed_package(tmp_path):
    library = {}
    source = "def run(graph):\n    graph.invoke({'lgo': [1]})"
    exec(compile(source, str(tmp_path / "site-packages" / "library.py"), "exec"), library)
    [warning] = told(lambda: library["run"](single(Log, mark("a")).compile()))
    assert "test_paused_work.py" in str(warning)
