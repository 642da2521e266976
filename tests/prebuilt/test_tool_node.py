"""ToolNode gives what LangGraph's gives."""

from typing import Annotated, Any

import pytest
from langchain_core.messages import HumanMessage, RemoveMessage, ToolMessage
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import (
    BaseTool,
    InjectedToolArg,
    InjectedToolCallId,
    StructuredTool,
    ToolException,
    tool,
)
from pydantic import BaseModel

from tests.prebuilt.scripted import Tree, asks, call, invoke, plain


def add(a: int, b: int = 10):
    """Add."""
    return a + b


def fail(kind: str):
    """Fail."""
    raise {"value": ValueError, "key": KeyError, "tool": ToolException}[kind]("boom")


def output_of(e, node, given, on_loop, config=None, **options):
    """What `node` returns for `given` inside a graph."""
    outputs = []

    def sync(state):
        outputs.append(node.invoke(given))

    async def on_the_loop(state):
        outputs.append(await node.ainvoke(given))

    graph = e.StateGraph(e.MessagesState).add_node("caller", on_the_loop if on_loop else sync)
    app = graph.add_edge(e.START, "caller").compile(**options)
    invoke(app, {"messages": ["from the graph"]}, config, on_loop=on_loop)
    return plain(outputs[0])


class Conversation(BaseModel):
    messages: list


SUM = call("add", a=1, b=2)
INPUTS = {
    "state": {"messages": [asks(SUM, call("add", "2", a="5"))]},
    "model": Conversation(messages=[asks(SUM)]),
    "messages": [asks(SUM)],
    "older message": [asks(SUM), HumanMessage("later")],
    "calls": [SUM, call("add", "2", a=0)],
    "call with context": {"__type": "tool_call_with_context", "tool_call": SUM, "state": {}},
    "no calls": {"messages": [asks()]},
    "no messages": {"messages": []},
    "no AI message": [HumanMessage("hello")],
    "unknown tool": [call("subtract")],
    "bad arguments": [call("add", b="x")],
}


@pytest.mark.parametrize("form", INPUTS)
def test_input_forms(on_both, on_loop, form):
    raises = "ValueError" if form in ("no messages", "no AI message") else None
    on_both(lambda e: output_of(e, e.ToolNode([add]), INPUTS[form], on_loop), raises)


def test_another_messages_key(on_both, on_loop):
    output = on_both(
        lambda e: output_of(e, e.ToolNode([add], messages_key="log"), {"log": [asks(SUM)]}, on_loop)
    )
    assert output == {"log": [["tool", "3", "add", [], "success", None]]}


def value_or_key(error: ValueError | KeyError):
    return f"handled {error}"


def postponed(error: "ValueError"):
    return "postponed"


FAILURES = {
    "ValueError": {"kind": "value"},
    "KeyError": {"kind": "key"},
    "ToolException": {"kind": "tool"},
    "ToolInvocationError": {},
}


@pytest.mark.parametrize(
    ("setting", "handled"),
    [
        (None, ["ToolInvocationError"]),
        (True, FAILURES),
        (False, []),
        ("sorry", FAILURES),
        (ValueError, ["ValueError"]),
        ((KeyError, ToolException), ["KeyError", "ToolException", "ToolInvocationError"]),
        (value_or_key, ["ValueError", "KeyError"]),
        (postponed, ["ValueError"]),
        (repr, FAILURES),
    ],
)
def test_error_handling(on_both, on_loop, setting, handled):
    options = {} if setting is None else {"handle_tool_errors": setting}
    for error, args in FAILURES.items():
        calls = [call("fail", **args), call("add", "2", a=1)]
        on_both(
            lambda e, calls=calls: output_of(e, e.ToolNode([fail, add], **options), calls, on_loop),
            raises=None if error in handled else error,
        )


def test_injection(on_both, on_loop):
    def scenario(e):
        def state(
            all: Annotated[dict, e.InjectedState], user: Annotated[str, e.InjectedState("user")]
        ):
            """Read the state."""
            return [sorted(all), user]

        def optional(level: Annotated[int, e.InjectedState("level")] = 3):
            """Read a key that may be missing."""
            return level

        def memory(
            store: Annotated[Any, e.InjectedStore()], id: Annotated[str, InjectedToolCallId]
        ):
            """Use the store."""
            store.put(("calls",), id, {"seen": id})
            return store.get(("calls",), id).value

        def around(x: int, runtime: e.ToolRuntime):
            """Read the runtime."""
            return [
                runtime.state["user"],
                runtime.tool_call_id,
                len(runtime.tools),
                runtime.context,
            ]

        def untyped(runtime):
            """Read the runtime by name."""
            return type(runtime).__name__

        def hidden(secret: Annotated[str, InjectedToolArg] = "kept"):
            """Take nothing from the model."""
            return secret

        class OnlyX(BaseModel):
            x: int

        tools = [state, optional, memory, around, untyped, hidden]
        tools += [
            StructuredTool.from_function(around, name=name, args_schema=schema)
            for name, schema in (("described", OnlyX), ("json", OnlyX.model_json_schema()))
        ]
        forged = {"user": "forged", "level": 99, "secret": "forged", "x": 1}
        names = ["state", "optional", "memory", "around", "untyped", "hidden"]
        calls = [call(name, name, **forged) for name in names]
        calls += [call("described", "d", x=1), call("json", "j", x=1), call("around", "bad", x="x")]
        given = {"messages": [asks(*calls)], "user": "ada"}
        return output_of(e, e.ToolNode(tools), given, on_loop, store=e.InMemoryStore())

    contents = [message[1] for message in on_both(scenario)["messages"]]
    assert contents[:2] == ['[["messages", "user"], "ada"]', "3"]
    assert "forged" not in str(contents)


@pytest.mark.parametrize("form", ["calls", "messages"])
def test_the_state_that_a_list_input_injects(on_both, on_loop, form):
    def scenario(e):
        def first(messages: Annotated[list, e.InjectedState("messages")]):
            """Read the first message."""
            return messages[0].content

        given = [call("first")] if form == "calls" else [HumanMessage("given"), asks(call("first"))]
        return output_of(e, e.ToolNode([first]), given, on_loop)

    assert ("from the graph" if form == "calls" else "given") in str(on_both(scenario))


@pytest.mark.parametrize(("marker", "error"), [("store", "ValueError"), ("key", "KeyError")])
def test_what_cannot_be_injected_raises(on_both, marker, error):
    def scenario(e):
        def needy(
            x: Annotated[Any, e.InjectedStore if marker == "store" else e.InjectedState("k")],
        ):
            """Need something."""

        return output_of(e, e.ToolNode([needy], handle_tool_errors=True), [call("needy")], False)

    on_both(scenario, raises=error)


def answer(id="1"):
    return ToolMessage("done", tool_call_id=id)


RESULTS = {
    "dict": lambda e: {"a": "é"},
    "none": lambda e: None,
    "blocks": lambda e: [{"type": "text", "text": "a"}],
    "texts": lambda e: ["a", "b"],
    "message": lambda e: answer(),
    "command": lambda e: e.Command(update={"messages": [answer()], "n": 1}, goto="next"),
    "only goto": lambda e: e.Command(goto="next"),
    "for the parent": lambda e: e.Command(graph=e.Command.PARENT, update={"n": 1}),
    "clearing": lambda e: e.Command(update={"messages": [RemoveMessage(e.REMOVE_ALL_MESSAGES)]}),
    "no answer": lambda e: e.Command(update={"n": 1}),
    "another's answer": lambda e: e.Command(update={"messages": [answer("9")]}),
    "list update": lambda e: e.Command(update=[answer()]),
    "several": lambda e: [e.Command(update={"n": 1}), answer()],
    "several without answer": lambda e: [e.Command(update={"n": 1})],
    "two answers": lambda e: [answer(), answer()],
}
REFUSED = {"no answer", "another's answer", "several without answer", "two answers"}
REFUSED_FOR_A_DICT = {*REFUSED, "list update"}
REFUSED_FOR_A_LIST = {*REFUSED, "command", "for the parent", "clearing", "several"}


@pytest.mark.parametrize("result", RESULTS)
@pytest.mark.parametrize("as_list", [False, True])
def test_results(on_both, result, as_list):
    def scenario(e):
        give = StructuredTool.from_function(
            lambda: RESULTS[result](e), name="give", description="-"
        )
        messages = [asks(call("give"), call("add", "2", a=1))]
        given = messages if as_list else {"messages": messages}
        return output_of(e, e.ToolNode([give, add]), given, False)

    refused = REFUSED_FOR_A_LIST if as_list else REFUSED_FOR_A_DICT
    on_both(scenario, raises="ValueError" if result in refused else None)


def test_every_kind_of_tool_with_and_without_callbacks(on_both, on_loop):
    @tool(response_format="content_and_artifact")
    def with_artifact():
        """Give two things."""
        return "text", {"rows": 3}

    @tool
    def configured(settings: RunnableConfig):
        """Take the config."""
        return settings["configurable"]["user"]

    @tool
    def ambient():
        """Find the config."""
        return ensure_config()["configurable"]["user"]

    class Shout(BaseTool):
        name: str = "shout"
        description: str = "Shout."

        def _run(self, text: str):
            return text.upper()

    forgiving = StructuredTool.from_function(fail, handle_tool_error=True)
    tools = [with_artifact, configured, ambient, Shout(), forgiving, add]
    calls = [call(each, each) for each in ("with_artifact", "configured", "ambient")]
    calls += [call("shout", "s", text="hi"), call("fail", "f", kind="tool"), call("add", a="1")]

    def scenario(e):
        tree, config = Tree(), {"configurable": {"user": "ada"}}
        quiet = output_of(e, e.ToolNode(tools), calls, on_loop, config)
        heard = output_of(e, e.ToolNode(tools), calls, on_loop, config | {"callbacks": [tree]})
        assert quiet == heard
        return quiet, tree.runs()

    output, _ = on_both(scenario)
    assert [each[1] for each in output["messages"]] == ["text", "ada", "ada", "HI", "boom", "11"]


WRAPPERS = {
    "edits": lambda request: request.override(tool_call=request.tool_call | {"args": {"a": 5}}),
    "brings a tool": lambda request: request.override(tool=tool(add), tool_call=SUM),
    "answers": lambda request: ToolMessage(repr(request.tool is None), tool_call_id="1"),
    "raises": lambda request: fail("value"),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("form", ["sync", "both"])
def test_wrappers(on_both, on_loop, wrapper, form):
    def wrap(request, execute):
        changed = WRAPPERS[wrapper](request)
        return changed if isinstance(changed, ToolMessage) else execute(changed)

    async def awrap(request, execute):
        changed = WRAPPERS[wrapper](request)
        return changed if isinstance(changed, ToolMessage) else await execute(changed)

    def scenario(e):
        wrappers = {"wrap_tool_call": wrap, "awrap_tool_call": awrap if form == "both" else None}
        node = e.ToolNode([add], handle_tool_errors=True, **wrappers)
        return output_of(e, node, [SUM, call("unknown", "2")], on_loop)

    assert len(on_both(scenario)["messages"]) == 2


def test_tools_condition(on_both):
    states = [[asks(SUM)], {"messages": [asks()]}, Conversation(messages=[HumanMessage("hi")])]
    assert on_both(lambda e: list(map(e.tools_condition, states))) == ["tools", *["__end__"] * 2]
    assert on_both(lambda e: e.tools_condition({"log": [asks(SUM)]}, "log")) == "tools"
    on_both(lambda e: e.tools_condition({}), raises="ValueError")


def test_validation_node(on_both):
    class Point(BaseModel):
        x: int

    def scenario(e):
        calls = [call("Point", x="1"), call("Point", "2", x="far"), call("add", "3", a=1)]
        answers = e.ValidationNode([Point, add]).invoke({"messages": [asks(*calls)]})["messages"]
        return [(each.content, each.additional_kwargs) for each in answers]

    assert on_both(scenario)[0] == ('{"x":1}', {})
